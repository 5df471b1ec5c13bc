//! Whole loops on small machines. The checker runs each result against its source at every short trip count.

mod counters;
mod refusals;
mod shapes;

use pipewright_mdl::{Formula, Machine, Operator};

use super::{Obstacle, Overlap, Refusal};
use crate::check::{Fault, check};
use crate::code::{BlockId, Flow, Function, Inst, InstId, Origin, Part, Pipelined, Value};
use crate::fixtures::{code, machine, superscalar};
use crate::{Described, Lowering, Options, Schedule, schedule_with};

const DOT_PRODUCT: &str = "loop; a = load [p++]; b = load [q++]; c = mul a b; sum = add sum c; keep sum";

/// An exposed VLIW with guards, and with `more` in its description.
fn vliw(more: &str) -> Machine {
    machine(&format!(
        "cpu vliw {{
            exposed;
            bank R: 32 = r0..r47;
            bank Count: 32 = count;
            reserved count;
            guards R;
            unit alu0, alu1, alu2, multiplier, memory0, memory1, control;
            {more}
            class add    {{ use alu0 | alu1 | alu2;  provides copy, arithmetic; }}
            class mul    {{ use multiplier;  latency 2; }}
            class load   {{ use memory0 | memory1;  latency 5, base = 1;  provides reload; }}
            class store  {{ use memory0 | memory1;  provides spill; }}
            class jump   {{ use control;  delay 5;  provides branch; }}
            class set    {{ use alu0;  latency 4; }}
            class marker {{ use nothing;  provides loop_start, loop_end; }}
        }}"
    ))
}

fn buffered() -> Machine {
    vliw("loop_buffer interval 14, length 48;")
}

/// One machine of each kind.
fn machines() -> [Machine; 3] {
    [buffered(), vliw(""), superscalar(32)]
}

/// A machine whose loop buffer takes its count from a register of its own, and which can switch interrupts off.
struct Controls;

impl Lowering for Controls {
    fn start_loop(&self, function: &mut Function<'_>, count: Part) -> Option<Vec<Inst>> {
        let registers = &function.machine.registers;
        let held = function.fixed(registers.class_named("Count")?, registers.named("count")?.first);
        let mut set = vec![
            inst(function, "set").write(held).read(count.value).computes(0, Formula::operand(1)),
            Inst { flow: Flow::LoopStart, ..inst(function, "marker").read(held) },
        ];
        set.iter_mut().flat_map(|inst| &mut inst.operands).for_each(|operand| operand.part.lanes = 1);
        Some(set)
    }

    fn interrupts(&self, function: &Function<'_>, enabled: bool) -> Option<Inst> {
        Some(Inst { flow: Flow::Interrupts { enabled }, ..inst(function, "marker") })
    }
}

fn inst(function: &Function<'_>, class: &str) -> Inst {
    Inst::new(function.machine.class_named(class).unwrap())
}

fn input(function: &mut Function<'_>) -> Value {
    function.input(function.machine.registers.class_named("R").unwrap())
}

/// `to = formula`, over `inputs`.
fn compute(function: &Function<'_>, to: Value, formula: Formula, inputs: &[Value]) -> Inst {
    let reading = inputs.iter().fold(inst(function, "add"), |inst, &input| inst.read(input));
    reading.write(to).computes(inputs.len() as u8, formula)
}

fn step(function: &Function<'_>, counter: Value, by: i64) -> Inst {
    compute(function, counter, Formula::operand(0).plus(by), &[counter])
}

/// A new value that says whether `left relation right`.
fn compare(function: &mut Function<'_>, left: Value, relation: Operator, right: Value) -> Value {
    let flag = function.value_like(left);
    function.push(compute(function, flag, Formula::operand(0).apply(relation, Formula::operand(1)), &[left, right]));
    flag
}

const HEAD: BlockId = BlockId::from_raw_unchecked(1);

fn jump(function: &Function<'_>, target: BlockId) -> Inst {
    inst(function, "jump").branches(target)
}

/// `body`, closed by a counter that runs down to zero: from `count`, or else from an input.
fn counted<'m>(machine: &'m Machine, body: &str, count: Option<i64>) -> Function<'m> {
    let mut function = code(machine, body);
    let counter = input(&mut function);
    if let Some(count) = count {
        function.push(compute(&function, counter, Formula::constant(count), &[]));
        let set = function[HEAD].insts.pop();
        function[Function::ENTRY].insts.extend(set);
    }
    function.push(step(&function, counter, -1));
    function.push(jump(&function, HEAD).when(counter));
    function.block();
    function
}

fn scheduled_with<'m>(function: &Function<'m>, options: Options, lowering: &dyn Lowering) -> Schedule<'m> {
    let schedule = schedule_with(function, &Options { effort: 0, ..options }, lowering).unwrap();
    assert_eq!(schedule.refused, [], "on {}:\n{function}", function.machine.name);
    schedule
}

fn scheduled<'m>(function: &Function<'m>) -> Schedule<'m> {
    scheduled_with(function, Options::default(), &Described)
}

fn overlap(schedule: &Schedule<'_>) -> Overlap {
    let outcome = schedule.loops[0].outcome.clone();
    outcome.unwrap_or_else(|refusal| panic!("on {}: {refusal}\n{}", schedule.function.machine.name, schedule.function))
}

#[test]
fn the_count_is_loaded_some_cycles_ahead() {
    let machine = buffered();
    let source = counted(&machine, DOT_PRODUCT, None);
    let mut result = scheduled_with(&source, Options::default(), &Controls).function;
    assert_eq!(result[Function::ENTRY].cycles, Some(4));
    result[Function::ENTRY].cycles = Some(3);
    assert!(check(&source, &result).is_err());
}

#[test]
fn each_instruction_of_an_explicit_kernel_knows_its_stage() {
    let machine = superscalar(32);
    let schedule = scheduled(&counted(&machine, DOT_PRODUCT, None));
    let Overlap { kernel, stages, .. } = overlap(&schedule);
    let insts = &schedule.function[kernel].insts;
    let stage = |id| insts.iter().find(|inst| inst.origin == Origin::Source(InstId::new(id))).unwrap().stage;
    assert!(stage(0) < stage(3), "the sum is that of an older iteration than the load");
    assert_eq!(insts.iter().map(|inst| u32::from(inst.stage) + 1).max(), Some(stages));
}

#[test]
fn what_every_iteration_computes_alike_is_computed_once() {
    for machine in &machines() {
        let body = "loop; square = mul k k; a = load [p++]; b = mul a square; sum = add sum b; keep sum";
        let schedule = scheduled(&counted(machine, body, None));
        let kernel = &schedule.function[overlap(&schedule).kernel];
        assert!(kernel.insts.iter().all(|inst| inst.origin != Origin::Source(InstId::new(0))), "{}", schedule.function);
    }
}

#[test]
fn the_buffer_replays_the_body_and_fills_and_drains_it() {
    let machine = buffered();
    let options = Options { pipeline: super::Pipeline::Iterative, ..Options::default() };
    for count in [1, 2, 7, 8, 9, 100] {
        let source = counted(&machine, DOT_PRODUCT, Some(count));
        let schedule = scheduled_with(&source, options, &Described);
        let Overlap { kernel, interval: 1, stages: 8, is_buffered: true, .. } = overlap(&schedule) else {
            panic!("{}", schedule.function)
        };
        // The sum shares the last cycle with the end of the body, and is a part of the loop.
        let mut result = schedule.function;
        assert_eq!(result[kernel].insts.iter().filter(|inst| inst.cycle == 7).count(), 2);
        assert_eq!(check(&source, &result), Ok(()));
        result[kernel].insts.retain(|inst| inst.cycle < 7 || inst.flow == Flow::LoopEnd);
        assert!(check(&source, &result).is_err());
    }
}

#[test]
fn outside_the_buffer_only_masked_code_touches_a_register_with_a_write_in_flight() {
    let machine = vliw("");
    let source = counted(&machine, DOT_PRODUCT, None);
    let schedule = scheduled_with(&source, Options::default(), &Controls);
    assert!(overlap(&schedule).masks_interrupts);
    let mut exposed = schedule.function;
    exposed
        .blocks
        .iter_mut()
        .for_each(|block| block.insts.retain(|inst| !matches!(inst.flow, Flow::Interrupts { .. })));
    assert!(matches!(check(&source, &exposed).map_err(|violation| violation.fault), Err(Fault::Interruptible(..))));

    let schedule = scheduled_with(&source, Options { interruptible: true, ..Options::default() }, &Controls);
    assert!(!overlap(&schedule).masks_interrupts);
    assert!(schedule.function.insts().all(|inst| !matches!(inst.flow, Flow::Interrupts { .. })));
}

#[test]
fn a_loop_with_a_call_keeps_its_decrement_and_branch() {
    let machine = buffered();
    let mut source = counted(&machine, "loop; a = load [p++]; mul a", None);
    source[HEAD].insts[1].flow = Flow::Call(Box::default());
    let schedule = scheduled(&source);
    let refusal = schedule.loops[0].outcome.clone().unwrap_err();
    assert_eq!(refusal, Refusal { obstacle: Obstacle::Call, inst: Some(InstId::new(1)), cause: None });
    assert!(refusal.obstacle.remedy().is_some());
    let origins = |function: &Function<'_>| function[HEAD].insts.iter().map(|inst| inst.origin).collect::<Vec<_>>();
    assert!(origins(&source).iter().all(|origin| origins(&schedule.function).contains(origin)));
    assert!(schedule.function.blocks.iter().all(|block| block.pipelined.is_none()));
}

#[test]
fn a_loop_that_waits_for_its_own_store_stays_plain_and_says_why() {
    let machine = buffered();
    let schedule = scheduled(&counted(&machine, "loop; a = load [p++]; b = mul a a; store b [q++]", None));
    let refusal = schedule.loops[0].outcome.clone().unwrap_err();
    assert_eq!(refusal, Refusal { obstacle: Obstacle::Memory, inst: Some(InstId::new(2)), cause: None });
    let search = schedule.loops[0].search.as_ref().unwrap();
    assert_eq!((search.report.bounds.interval(), search.plain_cycles), (8, 8));
}

#[test]
fn a_count_too_low_for_the_kernel_takes_a_plain_loop_unless_it_is_ruled_out() {
    for machine in &machines()[1..] {
        let mut source = counted(machine, DOT_PRODUCT, None);
        let is_plain = |block: &&crate::code::Block| {
            block.pipelined.is_none() && block.insts.iter().any(|inst| inst.memory.is_some())
        };
        let schedule = scheduled(&source);
        assert_eq!(schedule.function.blocks.iter().filter(is_plain).count(), 1);

        let Overlap { least_trips, iterations, .. } = overlap(&schedule);
        assert!(least_trips > 1);
        (source[HEAD].trips.min, source[HEAD].trips.factor) = (least_trips, iterations);
        assert_eq!(scheduled(&source).function.blocks.iter().filter(is_plain).count(), 0);
    }
}

#[test]
fn a_fractional_bound_is_reached_by_taking_iterations_together() {
    let machine = buffered();
    let source = counted(
        &machine,
        "loop; a = load [p++]; b = load [q++]; c = load [r++]; x = add a b; y = add x c; s = add s y; keep s p",
        None,
    );
    let Overlap { interval, iterations, .. } = overlap(&scheduled(&source));
    assert_eq!((interval, iterations), (3, 2));
}

#[test]
fn the_code_round_a_loop_overlaps_it_whatever_rules_hold_between_units() {
    for rule in ["", "exclusion alu1: multiplier;", "absence alu0: memory1;", "presence alu2: alu1;"] {
        let machine = vliw(&format!("loop_buffer interval 14, length 48;  {rule}"));
        let mut source = counted(&machine, &format!("k = load [r+0]; {DOT_PRODUCT} k"), None);
        let other = input(&mut source);
        for _ in 0..4 {
            source.push(inst(&source, "add").modify(other));
        }
        source.output(other);
        let schedule = scheduled(&source);
        let (result, Overlap { kernel, interval, .. }) = (&schedule.function, overlap(&schedule));
        let Some(Pipelined { replay: Some(replay), .. }) = result[kernel].pipelined.as_deref() else {
            panic!("{result}")
        };
        // The load before the loop takes five cycles, and the loop does not wait for it.
        assert!(result[Function::ENTRY].cycles.unwrap() < 5, "{rule}\n{result}");
        // The code after it takes no longer than the last iteration does anyway.
        let after = replay.resume + result[result.layout().last().unwrap()].cycles.unwrap();
        assert_eq!(after, result[kernel].cycles.unwrap() - interval, "{rule}\n{result}");
    }
}
