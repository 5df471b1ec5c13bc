//! Random functions with one field spoilt, as by a client's mistake: the library never panics, and never takes the blame.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use pipewright::check::check;
use pipewright::code::{
    BlockId, Flow, Function, Guard, Inst, Operand, Origin, Pipelined, Reason, Role, Space, Test, Trips, Value, Variant,
};
use pipewright::{
    ClassId, Formula, Machine, Options, Pipeline, PortId, Pressure, RegClassId, RegSet, RegUnit, Register,
};
use pipewright_tests::random::{self, Shape};

/// What is spoilt, and how.
type Mistake<T> = (&'static str, fn(&mut T, &mut Rng));

/// Mostly small, so that it may name something, and otherwise far too large.
fn index(rng: &mut Rng) -> u16 {
    [rng.u16(..4), rng.u16(..12), rng.u16(..40), 255, u16::MAX][rng.usize(..5)]
}

fn value(rng: &mut Rng) -> Value {
    Value::new(index(rng).into())
}

fn block(rng: &mut Rng) -> BlockId {
    BlockId::new(index(rng).into())
}

fn register(rng: &mut Rng) -> Register {
    Register { first: RegUnit(index(rng)), lanes: rng.u8(..3) }
}

fn set(rng: &mut Rng) -> RegSet {
    (0..rng.usize(..12)).map(|_| RegUnit(index(rng))).collect()
}

fn any<'a, T>(items: &'a mut [T], rng: &mut Rng) -> &'a mut T {
    &mut items[rng.usize(..items.len())]
}

const OF_OPERANDS: &[Mistake<Operand>] = &[
    ("value", |operand, rng| operand.part.value = value(rng)),
    ("lane", |operand, rng| operand.part.lane = index(rng) as u8),
    ("lanes", |operand, rng| operand.part.lanes = index(rng) as u8),
    ("port", |operand, rng| operand.port = PortId(index(rng))),
    ("constraint", |operand, rng| operand.class = Some(RegClassId(index(rng)))),
    ("joined", |operand, _| operand.is_joined = true),
    ("early", |operand, _| operand.is_early = true),
    ("role", |operand, rng| {
        operand.role = *any(&mut [Role::Read, Role::Guard, Role::Write, Role::Merge, Role::Modify, Role::Clobber], rng)
    }),
];

const OF_INSTS: &[Mistake<Inst>] = &[
    ("class", |inst, rng| inst.class = ClassId(index(rng))),
    ("operand twice", |inst, _| inst.operands.extend(inst.operands.first().copied())),
    ("operand lost", |inst, _| _ = inst.operands.pop()),
    ("guard", |inst, rng| inst.guard = rng.bool().then_some(Guard { test: Test::Code(0), negated: false })),
    ("result", |inst, rng| inst.results.push((rng.u8(..2), Formula::operand(rng.u8(..3))))),
    ("access", |inst, rng| {
        let space = *any(&mut [Space::Frame, Space::Constant, Space::Volatile, Space::Independent(0)], rng);
        *inst = inst.clone().stores(Formula::operand(rng.u8(..2)), index(rng), space);
    }),
    ("return", |inst, _| inst.flow = Flow::Return),
    ("loop start", |inst, _| inst.flow = Flow::LoopStart),
    ("loop end", |inst, _| inst.flow = Flow::LoopEnd),
    ("interrupts", |inst, rng| inst.flow = Flow::Interrupts { enabled: rng.bool() }),
    ("call", |inst, rng| inst.flow = Flow::Call(Box::new(set(rng)))),
    ("branch", |inst, rng| inst.flow = Flow::Branch { target: block(rng), condition: None }),
    ("added", |inst, rng| inst.origin = Origin::Added(*any(&mut [Reason::Copy, Reason::Frame], rng))),
    ("origin", |inst, rng| inst.origin = Origin::Source(usize::from(index(rng)).into())),
    ("variants", |inst, rng| {
        let operands: Vec<_> = (0..rng.usize(..5)).map(|_| (PortId(rng.u16(..3)), None)).collect();
        inst.variants = Some([Variant::new(ClassId(rng.u16(..4)), operands)].into());
    }),
    ("variant", |inst, rng| inst.variant = index(rng)),
    ("cycle", |inst, rng| inst.cycle = *any(&mut [0, 3, 100, u32::MAX], rng)),
    ("alternative", |inst, rng| inst.alternative = index(rng)),
];

fn of_functions<'m>() -> Vec<Mistake<Function<'m>>> {
    vec![
        ("value's class", |function, rng| any(&mut function.values.raw, rng).class = RegClassId(index(rng))),
        ("value's lanes", |function, rng| any(&mut function.values.raw, rng).lanes = index(rng) as u8),
        ("register", |function, rng| any(&mut function.values.raw, rng).register = Some(RegUnit(index(rng)))),
        ("hint", |function, rng| any(&mut function.values.raw, rng).hint = Some(RegUnit(index(rng)))),
        ("root", |function, rng| any(&mut function.values.raw, rng).root = value(rng)),
        ("input", |function, rng| function.inputs.push(value(rng))),
        ("no inputs", |function, _| function.inputs.clear()),
        ("output", |function, rng| function.outputs.push(value(rng))),
        ("allocatable", |function, rng| function.allocatable = set(rng)),
        ("preserved", |function, rng| function.preserved = set(rng)),
        ("link", |function, rng| function.link = Some(register(rng))),
        ("stack", |function, rng| function.stack = Some(register(rng))),
        ("next", |function, rng| any(&mut function.blocks.raw, rng).next = rng.bool().then(|| block(rng))),
        ("cycles", |function, rng| any(&mut function.blocks.raw, rng).cycles = rng.bool().then(|| index(rng).into())),
        ("anchor", |function, rng| any(&mut function.blocks.raw, rng).is_anchor ^= true),
        ("inserted", |function, rng| {
            let block = function.insert_block(Function::ENTRY);
            function[block].is_anchor = rng.bool();
        }),
        ("trips", |function, rng| {
            let mut count = || *any(&mut [0, 1, 3, 1000, u32::MAX], rng);
            let trips = Trips { min: count(), max: Some(count()).filter(|&max| max != 1000), factor: count() };
            function.blocks.iter_mut().for_each(|block| block.trips = trips);
        }),
        ("pipelined", |function, rng| {
            let mut pipelined = Pipelined::default();
            pipelined.reads.push(value(rng));
            any(&mut function.blocks.raw, rng).pipelined = Some(Box::new(pipelined));
        }),
    ]
}

/// Makes one mistake in `function`, and says which.
fn spoil(function: &mut Function<'_>, rng: &mut Rng) -> &'static str {
    fn make<T>(mistakes: &[Mistake<T>], item: &mut T, rng: &mut Rng) -> &'static str {
        let (name, mistake) = mistakes[rng.usize(..mistakes.len())];
        mistake(item, rng);
        name
    }
    let insts = function.blocks.iter_mut().flat_map(|block| &mut block.insts);
    let mut insts: Vec<_> = insts.filter(|inst| !inst.operands.is_empty()).collect();
    match rng.u8(..5) {
        0 if !insts.is_empty() => make(OF_OPERANDS, any(&mut any(&mut insts, rng).operands, rng), rng),
        1 | 2 if !insts.is_empty() => make(OF_INSTS, insts.swap_remove(rng.usize(..insts.len())), rng),
        _ => make(&of_functions(), function, rng),
    }
}

/// Gives `attempt` small functions and their machines' random numbers, and fails with all that it objects to.
///
/// `SPOILT_SEEDS` is the number of machines.
fn try_all(attempt: impl Fn(&Function<'_>, &mut Rng, &mut dyn FnMut(&str, &dyn Fn() -> Option<String>))) {
    let mut faults = Vec::new();
    for seed in 0..std::env::var("SPOILT_SEEDS").map_or(24, |count| count.parse().unwrap()) {
        let machine: Machine =
            pipewright_mdl::compile::text("random.mdl", &random::description(seed)).into_machine().unwrap();
        let function = random::function(&machine, [Shape::Block, Shape::Loop, Shape::Nest][seed as usize % 3], 4, seed);
        attempt(&function, &mut Rng::with_seed(seed), &mut |mistake, run| {
            let fault = catch_unwind(AssertUnwindSafe(run)).unwrap_or(Some("it panicked".into()));
            faults.extend(fault.map(|fault| format!("{mistake}: {fault} (seed {seed})")));
        });
    }
    faults.sort();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn options(rng: &mut Rng) -> Options {
    let mut options = Options::default();
    (options.effort, options.pressure) = (0, *any(&mut [Pressure::Best, Pressure::None, Pressure::Model], rng));
    options.pipeline = if rng.u8(..6) == 0 { Pipeline::Iterative } else { Pipeline::Off };
    options
}

#[test]
fn a_spoilt_function_is_scheduled_or_its_fault_is_named() {
    try_all(|function, rng, observe| {
        for _ in 0..20 {
            let (mut spoilt, options) = (function.clone(), options(rng));
            observe(spoil(&mut spoilt, rng), &|| {
                _ = (pipewright::list::schedule(&mut spoilt.clone()), spoilt.to_string());
                match pipewright::schedule(&spoilt, &options) {
                    Ok(schedule) => schedule.refused.first().map(ToString::to_string),
                    Err(error) => error.is_internal().then(|| error.to_string()),
                }
            });
        }
    });
}

#[test]
fn the_checker_gives_a_verdict_on_any_two_functions() {
    try_all(|function, rng, observe| {
        let result = pipewright::schedule(function, &options(rng)).unwrap().function;
        for _ in 0..40 {
            let mut pair = [function.clone(), result.clone()];
            observe(spoil(any(&mut pair, rng), rng), &|| {
                _ = check(&pair[0], &pair[1]);
                None
            });
        }
    });
}
