//! The back end of a very small compiler: its own SSA IR in, assembly for a VLIW out.
//!
//! `cargo run -p pipewright-tests --example ssa` prints a block that needs more registers than there are, and a
//! software-pipelined loop.

use pipewright::code::{Flow, Function, Inst, Origin, Reason, Role, Space, Value};
use pipewright::{Error, Formula, Options, Schedule, Step, Target};

pipewright::machine!(
    text = "cpu vliw {
        exposed;
        issue 4;
        bank R: 32 = r0..r11;
        unit alu0, alu1, multiplier, memory, sequencer;

        // `provides` names the class for each kind of instruction that the scheduler may add.
        class add      { use alu0 | alu1;  provides copy, arithmetic; }
        class multiply { use multiplier;  latency 2; }
        class load     { use memory;  latency 3;  provides reload; }
        class store    { use memory;  provides spill; }
        class jump     { use sequencer;  delay 1;  provides branch; }
    }"
);
use vliw::Class;
use vliw::RegClass::R;

/// The result of the operation at this position.
type Id = usize;

#[derive(Clone, Copy)]
enum Op {
    Parameter,
    Add(Id, Id),
    Offset(Id, i64),
    Multiply(Id, Id),
    /// `array` tells apart pointers that never reach the same memory.
    Load {
        pointer: Id,
        offset: i64,
        array: u32,
    },
    Store {
        value: Id,
        pointer: Id,
        offset: i64,
        array: u32,
    },
    /// `first` on entry, and `next` of the trip before from then on. A loop starts with its φs, and none is
    /// the `next` of another.
    Phi {
        first: Id,
        next: Id,
    },
    /// Ends the loop, which goes round again unless this is zero.
    Repeat(Id),
}

/// Adds the sum of 14 words to each of them, so that all are live at once.
fn add_total() -> Vec<Op> {
    let mut ops = vec![Op::Parameter];
    ops.extend((0..14).map(|word| Op::Load { pointer: 0, offset: 4 * word, array: 0 }));
    ops.push(Op::Add(1, 2));
    (3..=14).for_each(|word| ops.push(Op::Add(ops.len() - 1, word)));
    let total = ops.len() - 1;
    for (word, offset) in (1..=14).zip((0..).step_by(4)) {
        ops.extend([Op::Add(word, total), Op::Store { value: ops.len(), pointer: 0, offset, array: 0 }]);
    }
    ops
}

/// `do *y++ = *x++ * gain; while (--n);`
fn scale() -> Vec<Op> {
    let (x, y, n, gain) = (0, 1, 2, 3);
    let mut ops = vec![Op::Parameter; 4];
    ops.extend([
        /*  4 */ Op::Phi { first: x, next: 10 },
        /*  5 */ Op::Phi { first: y, next: 11 },
        /*  6 */ Op::Phi { first: n, next: 12 },
        /*  7 */ Op::Load { pointer: 4, offset: 0, array: 0 },
        /*  8 */ Op::Multiply(7, gain),
        /*  9 */ Op::Store { value: 8, pointer: 5, offset: 0, array: 1 },
        /* 10 */ Op::Offset(4, 4),
        /* 11 */ Op::Offset(5, 4),
        /* 12 */ Op::Offset(6, -1),
        /* 13 */ Op::Repeat(12),
    ]);
    ops
}

/// Says of each operation only what a scheduler needs: its class, its values, and what it does to memory or a counter.
fn lower(ops: &[Op]) -> Function<'static> {
    let mut function = Function::new(Vliw::machine());
    let new = |op: &Op| if matches!(op, Op::Parameter) { function.input(R) } else { function.value(R) };
    let values: Vec<Value> = ops.iter().map(new).collect();
    let copy = |to: Value, from: Value| Inst::new(Class::Add).copies(to, from);
    let (mut head, mut carried) = (None, Vec::new());

    for (&op, &own) in ops.iter().zip(&values) {
        if !carried.is_empty() && !matches!(op, Op::Phi { .. }) {
            head.get_or_insert_with(|| function.block());
        }
        let inst = match op {
            Op::Parameter => continue,
            Op::Add(a, b) => Inst::new(Class::Add).write(own).reads([values[a], values[b]]),
            Op::Offset(a, number) => Inst::new(Class::Add).adds(own, values[a], number),
            Op::Multiply(a, b) => Inst::new(Class::Multiply).write(own).reads([values[a], values[b]]),
            Op::Load { pointer, offset, array } => {
                Inst::new(Class::Load).write(own).loads_from(values[pointer], offset, 4).within(Space::Object(array))
            }
            Op::Store { value, pointer, offset, array } => {
                let store = Inst::new(Class::Store).read(values[value]);
                store.stores_to(values[pointer], offset, 4).within(Space::Object(array))
            }
            // A φ is a value that each way into the loop copies to. Pipewright removes the copies.
            Op::Phi { first, next } => {
                carried.push((own, values[next]));
                copy(own, values[first])
            }
            Op::Repeat(test) => {
                carried.drain(..).for_each(|(phi, next)| _ = function.push(copy(phi, next)));
                function
                    .push(Inst::new(Class::Jump).branches(head.take().expect("a φ opens the loop")).when(values[test]));
                function.block();
                continue;
            }
        };
        function.push(inst);
    }
    function
}

/// The scheduled code, one packet to a line.
fn assembly(function: &Function<'_>) -> String {
    let mut text = String::new();
    for block in function.layout() {
        text += &format!("{block:?}:\n");
        for packet in function[block].packets() {
            let statements: Vec<_> = packet.iter().map(|inst| statement(function, inst)).collect();
            text += &format!("    {}\n", if packet.is_empty() { "nop".to_owned() } else { statements.join("  ||  ") });
        }
    }
    text
}

/// One instruction, ours or added. A larger compiler would find its own by [`Inst::source`].
fn statement(function: &Function<'_>, inst: &Inst) -> String {
    let register = |position: usize| function.register_name(inst.operands[position].part).expect("it is allocated");
    let with_role =
        |role: Role| (0..inst.operands.len()).filter(move |&at| inst.operands[at].role == role).map(register);
    let spell = |formula: &Formula| {
        let step = |step: &Step| match *step {
            Step::Operand(position) => register(position.into()).to_owned(),
            Step::Constant(number) => number.to_string(),
            Step::Apply(operator) => format!("{operator:?}").to_lowercase(),
        };
        match &formula.steps.iter().map(step).collect::<Vec<_>>()[..] {
            [left, right, operator] => format!("{operator}({left}, {right})"),
            alone => alone.concat(),
        }
    };
    let address = inst.memory.as_ref().and_then(|access| access.address.as_ref()).map(spell);

    let action = match (&inst.flow, inst.origin, address, &inst.results[..]) {
        (Flow::Branch { target, .. }, ..) => format!("goto {target:?}"),
        (_, Origin::Added(Reason::Spill), Some(slot), _) => format!("stack[{slot}] = {}", register(0)),
        (_, Origin::Added(Reason::Reload), Some(slot), _) => format!("{} = stack[{slot}]", register(0)),
        (.., Some(address), _) if inst.outputs().next().is_none() => format!("[{address}] = {}", register(0)),
        (.., Some(address), _) => format!("{} = [{address}]", register(0)),
        (.., [(result, formula)]) => format!("{} = {}", register((*result).into()), spell(formula)),
        _ => {
            let inputs: Vec<_> = with_role(Role::Read).collect();
            format!("{} = {}({})", register(0), function.machine[inst.class].name, inputs.join(", "))
        }
    };
    match inst.guard.zip(with_role(Role::Guard).next()) {
        Some((guard, test)) => format!("{} {test}: {action}", if guard.negated { "unless" } else { "if" }),
        None => action,
    }
}

fn compile(ops: &[Op]) -> Result<Schedule<'static>, Error> {
    let mut options = Options::default();
    options.effort = 0; // No local search: a JIT would choose this too.
    pipewright::schedule(&lower(ops), &options)
}

fn main() -> Result<(), Error> {
    let block = compile(&add_total())?;
    let (report, registers) = (&block.blocks[0], &block.blocks[0].registers[0]);
    print!("{}", assembly(&block.function));
    println!(
        "; {} cycles. {} values were live in {} registers, so {} are spilled.\n",
        report.cycles, registers.peak_before, registers.limit, registers.spills
    );

    let pipelined = compile(&scale())?;
    print!("{}", assembly(&pipelined.function));
    match &pipelined.loops[0].outcome {
        Ok(overlap) => println!("; An iteration starts every {} cycles.", overlap.interval / overlap.iterations),
        Err(refusal) => println!("; The loop stays plain: {refusal}."),
    }
    Ok(())
}

#[test]
fn the_block_fits_its_registers_with_a_few_spills() {
    let schedule = compile(&add_total()).unwrap();
    let registers = &schedule.blocks[0].registers[0];
    assert!(registers.peak_before > 12 && registers.peak() <= 12 && (1..=6).contains(&registers.spills));
    assert_eq!(assembly(&schedule.function).matches("stack[").count() as u32, registers.spills + registers.reloads);
}

#[test]
fn the_loop_keeps_the_memory_port_busy() {
    let schedule = compile(&scale()).unwrap();
    let overlap = schedule.loops[0].outcome.as_ref().unwrap();
    assert_eq!(overlap.interval, 2 * overlap.iterations);
    main().unwrap();
}
