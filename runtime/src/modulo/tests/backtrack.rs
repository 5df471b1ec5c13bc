//! The design of the backtracking scheduler, point by point. What holds of any kernel is asked of both schedulers.

use super::*;
use crate::check::Fault;
use crate::modulo::body::{Body, Copies, statements};
use crate::modulo::context::IiContext;
use crate::modulo::{Attempt, Failure, Order};

const BOTH: [Algorithm; 2] = [Algorithm::Backtrack, Algorithm::Iterative];

fn backtrack<'m>(machine: &'m Machine, text: &str) -> Outcome<'m> {
    pipeline(body(machine, text), Algorithm::Backtrack, |_| {})
}

/// The names of the units that `kernel` takes, in order.
fn units(machine: &Machine, kernel: &Kernel) -> Vec<String> {
    let ways = kernel.iterations[0]
        .iter()
        .map(|inst| &machine[inst.class].reservation.alternatives[usize::from(inst.alternative)]);
    let mut names: Vec<_> =
        ways.flat_map(|way| way.uses.iter()).map(|slot| machine[slot.unit].name.to_string()).collect();
    names.sort();
    names
}

#[test]
fn the_dot_product_pipelines_at_an_interval_of_one() {
    let machine = clustered();
    for algorithm in BOTH {
        let outcome = pipeline(body(&machine, DOT_PRODUCT), algorithm, |_| {});
        assert_eq!((outcome.interval(), outcome.kernel().stages()), (1, 8));
        assert_eq!([0, 1, 2, 3].map(|position| outcome.cycle(position)), [0, 0, 5, 7]);
    }
}

#[test]
fn no_unit_is_reserved_twice() {
    let machine = clustered();
    let outcome = backtrack(&machine, DOT_PRODUCT);
    let mut units = units(&machine, outcome.kernel());
    assert!(["D1", "D2", "T1", "T2"].iter().all(|unit| units.contains(&unit.to_string())), "{units:?}");
    units.dedup();
    assert_eq!(
        units.iter().map(|unit| unit.replace('S', "L").remove(0)).filter(|&kind| kind != 'T').count(),
        5,
        "{units:?}"
    );

    // With both loads' data on one side they meet on its path.
    let mut kernel = outcome.kernel().clone();
    let path = |inst: &Inst| machine[inst.class].reservation.alternatives[0].uses.last().copied();
    let [first, second, ..] = &mut kernel.iterations[0][..] else { unreachable!() };
    let meets =
        |variant: &Variant| machine[variant.class].reservation.alternatives[0].uses.last().copied() == path(first);
    let other = second.variants().iter().position(|variant| meets(variant) && variant.class != first.class).unwrap();
    second.select(other);
    let data = second.operands[1];
    let mut moved = Outcome {
        function: outcome.function.clone(),
        kernel: Ok(kernel.clone()),
        report: Report::default(),
        ..outcome
    };
    moved.function[data.part.value].class = data.class.unwrap();
    kernel.iterations[0].truncate(2);
    assert!(matches!(moved.run(&kernel, 1).unwrap_err().fault, Fault::UnitClash(_, unit) if unit.starts_with('T')));
}

#[test]
fn no_value_outlives_the_interval() {
    let machine = vliw(16, "");
    let outcome = backtrack(&machine, DOT_PRODUCT);
    let mut kernel = outcome.kernel().clone();
    kernel.iterations[0][2..].iter_mut().for_each(|inst| inst.cycle += 1);
    assert_eq!(outcome.run(&kernel, 1), Ok(()));
    assert_eq!(outcome.run(&kernel, 2).unwrap_err().fault, Fault::WrongValue(Origin::Source(InstId::new(2))));
}

#[test]
fn an_updated_pointer_is_ready_in_one_cycle() {
    let machine = vliw(16, "");
    for (algorithm, offset) in BOTH.into_iter().flat_map(|algorithm| [(algorithm, 0), (algorithm, 4)]) {
        let mut function = body(&machine, "a = load [p++]; sum = add sum a; keep sum");
        function[Function::ENTRY].insts[0].memory.as_mut().unwrap().address = Some(Formula::operand(0).plus(offset));
        assert_eq!(pipeline(function, algorithm, |_| {}).interval(), 1);
    }
}

#[test]
fn accesses_to_memory_are_told_apart() {
    let machine = vliw(16, "");
    for algorithm in BOTH {
        let outcome = |text| pipeline(body(&machine, text), algorithm, |_| {});
        let ahead = outcome("a = load [p++]; b = mul a a; store b [p+-8]");
        let behind = outcome("a = load [p++]; b = mul a a; store b [p+0]");
        assert_eq!((behind.interval(), behind.report.bounds.through_memory), (8, true));
        assert_eq!(behind.report.bounds.cycle, [0, 1, 2]);
        assert!(ahead.interval() < 8 && ahead.report.bounds.interval() == 1, "{:?}", ahead.report);
    }
}

#[test]
fn five_reads_of_one_register_never_share_a_cycle() {
    let text = "a = add a k; b = add b k; c = add c k; d = mul k e; store k [p++]; keep a b c d";
    for algorithm in BOTH {
        let interval = |limit| pipeline(body(&vliw(16, limit), text), algorithm, |_| {}).interval();
        assert_eq!([interval("read_limit 5;"), interval("read_limit 4;")], [1, 2]);
    }
}

#[test]
fn every_value_has_a_side_and_every_instruction_its_units() {
    let machine = clustered();
    let outcome = backtrack(&machine, "t = load [p++]; u = mul t k; t = load [q++]; v = mul t k; w = add u v; keep w");
    let kernel = outcome.kernel();
    assert!(kernel.values.iter().all(|&value| machine.registers.side_of(outcome.function[value].class).is_some()));
    assert_eq!(units(&machine, kernel).iter().filter(|unit| !unit.starts_with('X')).count(), 7);
    assert_eq!((kernel.interval, outcome.copies()), (1, 0), "the two uses of `t` get a register each");
}

#[test]
fn unrolled_copies_are_tied_an_interval_apart() {
    let machine = vliw(16, "");
    let function = body(&machine, "a = load [p++]; b = mul a a; c = mul b k; sum = add sum c; keep sum");
    let request = Loop::new(&function[Function::ENTRY].insts, []);
    let body = Body::new(&function, &request, &statements(&function, &request).unwrap(), Copies::AsWritten).unwrap();
    let budget = &mut crate::modulo::budget::Budget::new(1 << 20, 100);
    let context = IiContext::new(&body, 2, 1, budget).unwrap();
    let timetable = crate::modulo::backtrack::schedule_copies(&context, &request, budget).unwrap();
    assert!(timetable.order.len() >= 5 * 4);
    for node in timetable.order.iter().map(|node| node.index()) {
        assert_eq!(timetable.cycles[node], timetable.cycles[node % 4] + 2 * (node / 4) as u32);
    }
}

#[test]
fn an_interval_may_be_impossible() {
    let machine = vliw(16, "");
    for algorithm in BOTH {
        let limited = |most| {
            let function = body(&machine, "b = mul a k; a = add b k; keep a");
            pipeline(function, algorithm, |request| request.limits.max_interval = most)
                .kernel
                .map(|kernel| kernel.interval)
        };
        assert_eq!([1, 2, 3].map(limited), [Err(Refusal::NoInterval), Err(Refusal::NoInterval), Ok(3)]);
    }
}

#[test]
fn backtracking_helps_and_is_bounded() {
    let machine = vliw(16, "");
    // The load of `b` is ready at once, but `b` would then be overwritten before the busy multiplier has made `d`.
    let text = "a = load [p++]; b = load [q++]; c = mul a a; d = mul c c; e = add d b; keep e";
    let with = |misses| pipeline(body(&machine, text), Algorithm::Backtrack, |request| request.limits.misses = misses);
    let (patient, hasty) = (with(40), with(0));
    assert_eq!(patient.interval(), 2);
    assert_eq!(hasty.report.attempts[0], Attempt { interval: 2, failure: Some(Failure::Misses), long_lived: None });
    assert!(hasty.interval() > 2);
}

#[test]
fn renaming_into_the_other_side_halves_the_interval() {
    let machine = clustered();
    let mut confined = body(&machine, DOT_PRODUCT);
    confined.values.iter_mut().for_each(|value| value.class = machine.registers.class_named("R1").unwrap());
    assert_eq!(pipeline(confined, Algorithm::Backtrack, |_| {}).interval(), 2);
    assert_eq!(backtrack(&machine, DOT_PRODUCT).interval(), 1);
}

#[test]
fn orders_and_pins_are_kept() {
    let machine = vliw(16, "");
    for algorithm in BOTH {
        let outcome =
            pipeline(body(&machine, "a = add a k; b = add b k; c = mul c k; keep a b c"), algorithm, |request| {
                request.orders.push(Order { earlier: 0, later: 1, latency: 2, distance: 0 });
                request.orders.push(Order { earlier: 1, later: 0, latency: 1, distance: 1 });
                request.pins.push(crate::modulo::Pin { inst: 1, before_end: 5 });
            });
        assert_eq!((outcome.interval(), outcome.cycle(1) - outcome.cycle(0), outcome.cycle(1) % 3), (3, 2, 1));
    }
}
