//! The bounds, and what the iterative scheduler does to reach them.

use super::*;
use crate::code::Reason;
use crate::fixtures::{random_block, superscalar};
use crate::modulo::{Failure, Ratio};

/// `a` has to wait for five cycles.
const LONG_LIFE: &str = "a = load [p++]; b = mul a a; c = mul b b; d = add c a; sum = add sum d; keep sum";

fn iterative<'m>(machine: &'m Machine, text: &str) -> Outcome<'m> {
    pipeline(body(machine, text), Algorithm::Iterative, |_| {})
}

#[test]
fn the_resource_bound_names_the_busiest_units() {
    let machine = clustered();
    let bounds = iterative(&machine, "b = mul a a; c = mul b b; d = mul c c; keep d").report.bounds;
    assert_eq!(bounds.resource, Ratio { cycles: 3, iterations: 2 });
    assert_eq!(bounds.units.iter().map(|&unit| &*machine[unit].name).collect::<Vec<_>>(), ["M1", "M2"]);

    let machine = superscalar(16);
    let bounds = iterative(&machine, "a = load [p+0]; b = add a a; c = add b b; keep c").report.bounds;
    assert_eq!((bounds.resource, bounds.units), (Ratio { cycles: 3, iterations: 2 }, Vec::new()));
}

#[test]
fn the_recurrence_bound_names_its_cycle_and_counts_iterations() {
    let machine = vliw(16, "");
    let bounds =
        iterative(&machine, "n = add n; t = mul older k; older = mv old; old = add t k; keep old").report.bounds;
    assert_eq!((bounds.recurrence, bounds.through_memory), (Ratio { cycles: 3, iterations: 2 }, false));
    assert_eq!(bounds.cycle, [1, 3, 2]);
}

#[test]
fn a_long_life_is_split_by_copies() {
    let machine = vliw(16, "");
    let outcome = iterative(&machine, LONG_LIFE);
    assert_eq!((outcome.interval(), outcome.copies(), outcome.kernel().unroll()), (2, 2, 1));
}

#[test]
fn with_no_room_for_copies_the_kernel_is_unrolled() {
    let machine = vliw(16, "issue 3;");
    let text = format!("m = add m; {LONG_LIFE}");
    let rolled = iterative(&machine, &text);
    assert_eq!((rolled.interval(), rolled.report.attempts[0].failure), (3, Some(Failure::Lifetime)));
    let unrolled = pipeline(body(&machine, &text), Algorithm::Iterative, |request| request.limits.max_unroll = 4);
    assert_eq!((unrolled.interval(), unrolled.copies(), unrolled.kernel().unroll()), (2, 0, 3));
}

#[test]
fn a_guarded_write_gets_a_register_of_its_own_if_the_next_value_would_land_on_it() {
    let machine = vliw(16, "");
    let outcome = iterative(&machine, "v = load [p++]; over = add v k; v = add k ?over; sum = add sum v; keep sum");
    assert_eq!((outcome.interval(), outcome.copies()), (2, 1));
}

#[test]
fn writes_under_opposite_guards_do_not_wait_for_each_other() {
    let machine = vliw(16, "");
    let interval = |text, is_opposite| {
        let mut function = body(&machine, text);
        function[Function::ENTRY].insts.last_mut().unwrap().guard.as_mut().unwrap().negated = is_opposite;
        pipeline(function, Algorithm::Iterative, |_| {}).interval()
    };
    let update = "c = load [p++]; v = add v j ?c; v = add v k ?c; keep v";
    assert_eq!([interval(update, true), interval(update, false)], [1, 2]);
    // A guard that changes in between is no opposite.
    assert_eq!(interval("v = add v j ?c; c = load [p++]; v = add v k ?c; keep v", true), 2);
}

#[test]
fn a_read_counts_towards_the_limit_in_the_cycles_in_which_it_happens() {
    let text = "a = add a k; b = slow b k; keep a b";
    let cycles = |read: &str| {
        let machine = vliw(16, &format!("read_limit 1;  class slow {{ use multiplier;  read *@{read};  write *@1; }}"));
        let outcome = pipeline(body(&machine, text), Algorithm::Iterative, |request| request.limits.min_interval = 2);
        (outcome.interval(), outcome.cycle(0).abs_diff(outcome.cycle(1)) % 2)
    };
    assert_eq!([cycles("0"), cycles("1")], [(2, 1), (2, 0)]);
    assert_eq!(cycles("0..1").0, 3);
}

#[test]
fn copies_are_left_out_unless_they_delay_a_value() {
    let machine = vliw(16, "");
    let outcome = iterative(
        &machine,
        "x = load [p++]; y = mv x; s = add y x1; t = add s x2; x2 = mv x1; x1 = mv y; keep t x1 x2",
    );
    let mut kept: Vec<_> = outcome.kernel().positions.iter().flatten().copied().collect();
    kept.sort_unstable();
    assert_eq!(kept, [0, 2, 3, 4]);
}

#[test]
fn a_pointer_is_copied_to_the_side_whose_port_is_free() {
    let machine = clustered();
    let outcome = iterative(&machine, "a = load [p+4]; b = load [p+8]; c = load [p+12]; d = load [p++]; keep a b c d");
    assert_eq!(outcome.interval(), 2);
    assert!(outcome.kernel().iterations[0].iter().any(|inst| inst.origin == Origin::Added(Reason::Crossing)));
}

#[test]
fn the_interval_grows_until_the_registers_suffice() {
    let machine = vliw(4, "");
    let outcome = iterative(&machine, LONG_LIFE);
    assert!(matches!(outcome.report.attempts[0].failure, Some(Failure::Registers(_))), "{:?}", outcome.report);
    assert!(outcome.interval() > 2 && outcome.kernel().values.len() <= 4);
    assert_eq!(iterative(&vliw(2, ""), LONG_LIFE).kernel.err(), Some(Refusal::NoInterval));
}

#[test]
fn an_interruptible_kernel_lets_each_result_land_before_it_reuses_the_register() {
    let machine = vliw(32, "");
    let with = |unroll| {
        let adjust =
            |request: &mut Loop<'_>| (request.limits.interruptible, request.limits.max_unroll) = (true, unroll);
        pipeline(body(&machine, DOT_PRODUCT), Algorithm::Iterative, adjust).interval()
    };
    assert_eq!([with(1), with(8)], [5, 1]);
}

#[test]
fn bodies_that_cannot_be_pipelined_are_refused() {
    let machine = vliw(16, "");
    assert_eq!(iterative(&machine, "").kernel.err(), Some(Refusal::Empty));
    assert_eq!(iterative(&machine, &"a = add a;".repeat(401)).kernel.err(), Some(Refusal::TooLarge(400)));
    let mut function = body(&machine, DOT_PRODUCT);
    function[Function::ENTRY].insts[2].flow = Flow::Barrier;
    assert_eq!(pipeline(function, Algorithm::Iterative, |_| {}).kernel.err(), Some(Refusal::Instruction(2)));
}

#[test]
fn random_loops_get_correct_kernels_on_every_kind_of_machine() {
    for machine in [vliw(32, "read_limit 3;"), clustered(), superscalar(32)] {
        for seed in 0..24 {
            // Every name can be carried round the loop, and some by copies.
            let text = random_block(seed, 3 + seed as usize % 10).replace("keep", "v1 = mv v0; v0 = mv p; keep v1");
            let algorithm = if seed % 4 == 3 { Algorithm::Backtrack } else { Algorithm::Iterative };
            let outcome = pipeline(body(&machine, &text), algorithm, |request| {
                (request.limits.interruptible, request.limits.max_unroll) = (seed % 3 == 0, 1 + seed as u32 % 5);
                request.limits.effort = 2;
            });
            assert!(outcome.interval() >= outcome.report.bounds.interval());
        }
    }
}

#[test]
fn a_value_that_lives_too_long_is_named() {
    let machine = vliw(16, "issue 3;");
    for algorithm in [Algorithm::Iterative, Algorithm::Backtrack] {
        let outcome = pipeline(body(&machine, &format!("m = add m; {LONG_LIFE}")), algorithm, |_| {});
        let load = &outcome.function[Function::ENTRY].insts[1];
        let a = load.operands.iter().find(|operand| operand.role == Role::Write).unwrap().part.value;
        let blamed = outcome.report.attempts[0].long_lived.map(|blamed| (blamed.value, blamed.writer));
        assert_eq!(blamed, Some((a, Some(1))), "{:?}", outcome.report);
    }
}

#[test]
fn an_absence_binds_only_the_instruction_that_issues_later() {
    // The three fit in one cycle in this order and in no other, whichever of them is placed first.
    let machine = vliw(
        16,
        "unit x, y, z;  absence x: y | z;  absence y: z;
        class first { use x; }  class second { use y; }  class third { use z; }",
    );
    let text = "a = first a; b = second b; c = third c; keep a b c";
    let hasty = |text| pipeline(body(&machine, text), Algorithm::Iterative, |request| request.limits.effort = 0);
    assert_eq!(hasty(text).interval(), 1);
    // Written the other way round, they still fit if each is an iteration ahead of the next.
    let reversed = iterative(&machine, "c = third c; b = second b; a = first a; keep a b c");
    assert_eq!((reversed.interval(), reversed.kernel().stages()), (1, 3));
}

#[test]
fn a_hazard_costs_the_same_as_an_absence_and_as_a_unit() {
    // For two cycles after a slow product has left the multiplier, no plain one may enter.
    let by_absence = "unit late;  absence multiplier: late;  class slow { use slow_path + late@1..2; }";
    let by_unit = "class slow { use slow_path + multiplier@1..2; }";
    let text =
        "a = load [p++]; b = slow a; c = mul b a; d = mul c k; e = slow d; f = mul e k; sum = add sum f; keep sum";
    let interval = |hazard| iterative(&vliw(32, &format!("unit slow_path;  {hazard}")), text).interval();
    assert_eq!([by_absence, by_unit].map(interval), [7, 7]);
}

#[test]
fn random_loops_keep_the_constraints_from_prologue_to_epilogue() {
    let rules = [
        "absence multiplier: alu1;  absence alu0: memory1;",
        "exclusion multiplier: memory0;  absence alu2: alu0 + alu1;",
        "presence alu1: alu0;  presence alu2: alu1;  presence memory1: memory0;",
    ];
    for (seed, rule) in (0..18).zip(rules.into_iter().cycle()) {
        let machine = vliw(32, rule);
        let text = random_block(seed, 4 + seed as usize % 8);
        let outcome = pipeline(body(&machine, &text), Algorithm::Iterative, |request| request.limits.effort = 2);
        assert!(outcome.interval() >= outcome.report.bounds.interval());
    }
}

#[test]
fn a_long_loop_tries_few_intervals() {
    // The multiplier allows an interval of 300, but the registers suffice only where iterations hardly overlap.
    let machine = vliw(5, "");
    let text = format!("t = load [p++]; u = load [q++]; {} keep t", "t = mul t u;".repeat(300));
    let outcome = iterative(&machine, &text);
    assert!(outcome.report.attempts.len() < 12, "{:?}", outcome.report.attempts);
    assert!(outcome.interval() > 500);
}

#[test]
fn accesses_that_may_all_overlap_keep_their_order_when_implied_dependences_are_dropped() {
    let machine = vliw(16, "");
    let outcome = iterative(&machine, &"a = load [p++]; store a [q++];".repeat(30));
    assert_eq!(outcome.report.bounds.recurrence, Ratio { cycles: 30 * 6, iterations: 1 });
    assert_eq!(outcome.interval(), 30 * 6);
}
