//! Each test makes a good result by hand, and then spoils it in one way.

use std::sync::LazyLock;

use pipewright_mdl::{Formula, Machine, RegSet, RegUnit};

use super::*;
use crate::code::{Flow, Inst, InstId, Origin, Pipelined, Reason, Replay, Space, Value};

static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let text = "cpu vliw {
        exposed;  issue 4;  read_limit 2;  loop_buffer interval 4, length 16;
        bank R: 32 = r0..r15;
        unit alu0, alu1, memory, multiplier;
        class add    { use alu0 | alu1; }
        class load   { use memory;  latency 3, base = 1; }
        class store  { use memory; }
        class mul    { use multiplier;  latency 2; }
        class jump   { use alu0;  delay 2; }
        class marker { use nothing; }
    }";
    pipewright_mdl::compile::text("vliw.mdl", text).into_machine().unwrap()
});

fn inst(class: &str) -> Inst {
    Inst::new(MACHINE.class_named(class).unwrap())
}

/// A function whose values `0..inputs` are inputs, with eight values in all.
fn function(inputs: usize) -> (Function<'static>, [Value; 8]) {
    let mut function = Function::new(&MACHINE);
    let class = MACHINE.registers.class_named("R").unwrap();
    let values =
        std::array::from_fn(|index| if index < inputs { function.input(class) } else { function.value(class) });
    (function, values)
}

fn load(to: Value, base: Value, offset: i64) -> Inst {
    inst("load").write(to).read(base).loads(Formula::operand(1).plus(offset), 4, Space::Any)
}

fn store(from: Value, base: Value, offset: i64) -> Inst {
    inst("store").read(from).read(base).stores(Formula::operand(1).plus(offset), 4, Space::Any)
}

fn step(value: Value, by: i64) -> Inst {
    inst("add").modify(value).computes(0, Formula::operand(0).plus(by))
}

fn added(function: &Function<'_>, mut inst: Inst, reason: Reason, cycle: u32) -> Inst {
    inst.operands.iter_mut().for_each(|operand| operand.part = function.whole(operand.part.value));
    Inst { origin: Origin::Added(reason), cycle, ..inst }
}

/// `source` with value `n` in register `n`, and each block timed as `(length, the cycle of each instruction)`.
fn timed(source: &Function<'static>, blocks: &[(u32, &[u32])]) -> Function<'static> {
    let mut result = source.clone();
    result.values.iter_mut().zip(0..).for_each(|(value, unit)| value.register = Some(RegUnit(unit)));
    for (block, &(length, cycles)) in result.blocks.iter_mut().zip(blocks) {
        block.cycles = Some(length);
        block.insts.iter_mut().zip(cycles).for_each(|(inst, &cycle)| inst.cycle = cycle);
        block.insts.sort_by_key(|inst| inst.cycle);
    }
    result
}

fn fault(source: &Function<'_>, result: &Function<'_>) -> Option<Fault> {
    check(source, result).err().map(|violation| violation.fault)
}

fn source(id: usize) -> Origin {
    Origin::Source(InstId::new(id))
}

/// `p[1] = p[0] × p[0]`, and then a load of `p[offset / 4]` that is an output.
fn square(offset: i64) -> Function<'static> {
    let (mut function, [p, x, y, z, ..]) = function(1);
    function.push(load(x, p, 0));
    function.push(inst("mul").write(y).read(x).read(x));
    function.push(store(y, p, 4));
    function.push(load(z, p, offset));
    function.output(z);
    function
}

#[test]
fn a_read_before_the_result_lands_is_refused() {
    let square = square(8);
    assert_eq!(fault(&square, &timed(&square, &[(6, &[0, 3, 5, 1])])), None);
    let early = timed(&square, &[(6, &[0, 2, 5, 1])]);
    assert_eq!(fault(&square, &early), Some(Fault::Interruptible(source(1), "r1".into())));
    let together = timed(&square, &[(6, &[0, 0, 5, 1])]);
    assert_eq!(fault(&square, &together), Some(Fault::WrongValue(source(1))));
}

#[test]
fn only_accesses_that_cannot_overlap_change_places() {
    for (offset, expected) in [(8, None), (0, None), (6, Some(Fault::Reordered(source(2), source(3))))] {
        let square = square(offset);
        assert_eq!(fault(&square, &timed(&square, &[(6, &[0, 3, 5, 1])])), expected);
    }
}

#[test]
fn repeats_of_a_load_are_alike_unless_a_store_may_come_between() {
    for (offset, expected) in [(8, None), (0, Some(Fault::WrongValue(source(0))))] {
        let (mut twice, [p, x, y, ..]) = function(1);
        [load(x, p, 0), store(p, p, offset), load(y, p, 0)].into_iter().for_each(|inst| _ = twice.push(inst));
        twice.blocks[0].insts[2].origin = source(0);
        twice.output(x);
        twice.output(y);
        assert_eq!(fault(&twice, &timed(&twice, &[(5, &[2, 1, 0])])), expected);
    }
}

#[test]
fn a_unit_is_taken_once() {
    let square = square(8);
    let result = timed(&square, &[(6, &[0, 3, 5, 0])]);
    assert_eq!(fault(&square, &result), Some(Fault::UnitClash(source(3), "memory".into())));
}

#[test]
fn results_land_before_the_function_ends() {
    let square = square(4);
    assert_eq!(fault(&square, &timed(&square, &[(9, &[0, 3, 5, 6])])), None);
    assert_eq!(fault(&square, &timed(&square, &[(8, &[0, 3, 5, 6])])), Some(Fault::InFlight));
}

#[test]
fn two_live_values_cannot_share_a_register() {
    let square = square(4);
    let mut result = timed(&square, &[(9, &[0, 3, 5, 6])]);
    result.values[2].register = result.values[1].register;
    assert_eq!(fault(&square, &result), None);
    result.values[2].register = result.values[0].register;
    assert_eq!(fault(&square, &result), Some(Fault::WrongValue(source(2))));
}

#[test]
fn an_effect_happens_exactly_once() {
    let square = square(8);
    let mut result = timed(&square, &[(7, &[0, 3, 5, 1])]);
    let store = result.blocks[0].insts.pop().unwrap();
    assert_eq!(fault(&square, &result), Some(Fault::Missing(source(2))));
    result.blocks[0].insts.extend([store.clone(), Inst { cycle: 6, ..store }]);
    assert_eq!(fault(&square, &result), Some(Fault::Extra(source(2))));
}

#[test]
fn a_value_is_followed_through_the_frame() {
    let (mut source, [a, b, ..]) = function(2);
    source.output(a);
    let through = |offset: i64| {
        let mut result = timed(&source, &[(4, &[])]);
        let spill = inst("store").read(a).stores(Formula::constant(0), 4, Space::Frame);
        let reload = inst("load").write(b).loads(Formula::constant(offset), 4, Space::Frame);
        result.blocks[0].insts =
            vec![added(&result, spill, Reason::Spill, 0), added(&result, reload, Reason::Reload, 1)];
        result.outputs = vec![b];
        fault(&source, &result)
    };
    assert_eq!([through(0), through(2), through(4)], [None, Some(Fault::WrongOutput(0)), Some(Fault::WrongOutput(0))]);
}

#[test]
fn the_frame_is_reached_only_through_the_stack_pointer() {
    let (mut source, [a, b, c, ..]) = function(3);
    source.stack = source.machine.registers.named("r1");
    let through = |base: Value| {
        let mut result = timed(&source, &[(1, &[])]);
        let spill = inst("store").read(a).read(base).stores(Formula::operand(1), 4, Space::Frame);
        result.blocks[0].insts = vec![added(&result, spill, Reason::Spill, 0)];
        fault(&source, &result)
    };
    assert_eq!([through(b), through(c)], [None, Some(Fault::WrongRegister(Origin::Added(Reason::Spill), "r2".into()))]);
}

#[test]
fn a_spill_below_the_stack_pointer_is_lost() {
    let (mut source, [a, sp, b, ..]) = function(2);
    source.stack = source.machine.registers.named("r1");
    source.output(a);
    let through = |offset: i64| {
        let mut result = timed(&source, &[(4, &[])]);
        let slot = Formula::operand(1).plus(offset);
        let spill = inst("store").read(a).read(sp).stores(slot.clone(), 4, Space::Frame);
        let reload = inst("load").write(b).read(sp).loads(slot, 4, Space::Frame);
        result.blocks[0].insts =
            vec![added(&result, spill, Reason::Spill, 0), added(&result, reload, Reason::Reload, 1)];
        result.outputs = vec![b];
        fault(&source, &result)
    };
    assert_eq!([through(0), through(-4)], [None, Some(Fault::WrongOutput(0))]);
}

#[test]
fn no_access_crosses_a_move_of_the_stack_pointer() {
    let (mut late, [pointer, sp, loaded, ..]) = function(2);
    late.inputs.pop();
    late[sp].register = Some(RegUnit(1));
    late.stack = late.machine.registers.named("r1");
    late.push(load(loaded, pointer, 0));
    late.push(step(sp, 8));
    assert_eq!(fault(&late, &timed(&late, &[(3, &[0, 1])])), None);
    assert_eq!(fault(&late, &timed(&late, &[(4, &[1, 0])])), Some(Fault::Reordered(source(0), source(1))));
}

#[test]
fn a_reserved_register_holds_no_value_just_because_the_source_names_it() {
    let mut square = square(8);
    square.allocatable = square.allocatable - RegSet::from_iter([RegUnit(1)]);
    square.fixed(MACHINE.registers.class_named("R").unwrap(), RegUnit(1));
    let result = timed(&square, &[(6, &[0, 3, 5, 1])]);
    assert_eq!(fault(&square, &result), Some(Fault::WrongRegister(source(0), "r1".into())));
}

#[test]
fn preserved_registers_survive() {
    let mut square = square(8);
    square.preserved = [RegUnit(2)].into_iter().collect();
    assert_eq!(fault(&square, &timed(&square, &[(6, &[0, 3, 5, 1])])), Some(Fault::NotPreserved("r2".into())));
}

#[test]
fn read_ports_are_limited() {
    let (mut source, [a, b, c, ..]) = function(1);
    source.push(inst("mul").write(b).read(a).read(a));
    source.push(inst("add").write(c).read(a));
    assert_eq!(fault(&source, &timed(&source, &[(2, &[0, 1])])), None);
    assert_eq!(fault(&source, &timed(&source, &[(2, &[0, 0])])), Some(Fault::TooManyReads("r0".into())));
}

/// `do sum = f(sum, *p++) while (--n)`, with the sum and the counter as outputs.
fn reduction() -> (Function<'static>, [Value; 8]) {
    let (mut function, values @ [p, n, sum, x, ..]) = function(3);
    let body = function.block();
    function.push(load(x, p, 0));
    function.push(step(p, 4));
    function.push(inst("add").modify(sum).read(x));
    function.push(step(n, -1));
    function.push(inst("jump").branches(body).when(n));
    function.block();
    function.outputs = vec![sum, n];
    (function, values)
}

#[test]
fn delay_slots_belong_to_the_iteration() {
    let (source, _) = reduction();
    let plain = |cycles: &[u32]| fault(&source, &timed(&source, &[(0, &[]), (5, cycles), (0, &[])]));
    assert_eq!(plain(&[0, 1, 3, 0, 2]), None);
    // The branch lands before the sum has its last term.
    assert!(plain(&[0, 2, 4, 0, 1]).is_some());
    // The branch sees the counter of the iteration before.
    assert!(plain(&[0, 1, 3, 4, 2]).is_some());
}

/// The reduction in the loop buffer, with `count` added to the counter and `sum` issued at the given cycle.
fn buffered(count: i64, sum: u32, last: i64) -> Option<Fault> {
    let (source, [_, n, ..]) = reduction();
    let mut result = timed(&source, &[(1, &[]), (1, &[0, 0, sum, 9, 9]), (1, &[])]);
    let marker = |flow: Flow| Inst { flow, ..inst("marker") };
    let kernel = result.insert_block(BlockId::new(1));
    let mut body = std::mem::take(&mut result.blocks[1].insts);
    body.truncate(3);
    body[1].alternative = 1;
    body.push(added(&result, marker(Flow::LoopEnd), Reason::LoopControl, sum));
    result[kernel].insts = body;
    result[kernel].cycles = Some(sum + 1);
    let replay = Some(Replay { interval: 1, resume: 16, bias: 0, is_tested: false });
    result[kernel].pipelined = Some(Box::new(Pipelined { replay, ..Pipelined::default() }));

    result.blocks[0].insts = vec![added(&result, step(n, count), Reason::LoopControl, 0)];
    let finish = inst("add").write(n).computes(0, Formula::constant(last));
    let mut start = [finish, marker(Flow::LoopStart).read(n)].map(|inst| added(&result, inst, Reason::LoopControl, 0));
    start.reverse();
    result.blocks[1].insts = start.into();
    fault(&source, &result)
}

#[test]
fn a_loop_in_the_buffer_is_run_at_each_trip_count() {
    assert_eq!(buffered(0, 3, 0), None);
    assert_eq!(buffered(-1, 3, 0), Some(Fault::Missing(source(0))));
    assert_eq!(buffered(1, 3, 0), Some(Fault::Extra(source(0))));
    assert_eq!(buffered(0, 3, 1), Some(Fault::WrongOutput(1)));
}

#[test]
fn no_value_outlives_the_interval() {
    assert_eq!(buffered(0, 4, 0), Some(Fault::WrongOutput(0)));
}

#[test]
fn a_path_is_dropped_only_if_its_facts_contradict_each_other() {
    use terms::{Condition, Kind, Term};
    let mut terms = Terms::new(32, false);
    let [exits, test] = [0, 1].map(|unit| terms.node(Kind::Unit(RegUnit(unit)), &[]));
    let is = |term, holds| Condition { term, holds };
    let goes_on = terms.select(is(exits, true), Term::ZERO, test);
    // Whether the loop went on, whether it took its early exit, and what then follows for the test at its bottom.
    for (went_on, exited, expected) in [
        (true, true, None),
        (true, false, Some(Some(true))),
        (false, true, Some(None)),
        (false, false, Some(Some(false))),
    ] {
        let path = path::Path::default().with_fact(is(goes_on, went_on), &mut terms).unwrap();
        let path = path.with_fact(is(exits, exited), &mut terms);
        assert_eq!(path.map(|mut path| path.decide(is(test, true), &mut terms)), expected);
    }
}
