//! Loops that are not one counted block as they are written.

use super::*;
use crate::code::Space;
use crate::fixtures::random_block;

#[test]
fn a_test_at_the_top_is_rotated_to_the_bottom() {
    for machine in &machines() {
        let mut function = code(machine, "loop");
        let [counter, limit, pointer, sum] = [(); 4].map(|()| input(&mut function));
        let flag = compare(&mut function, counter, Operator::Less, limit);
        function.push(jump(&function, HEAD + 2).unless(flag));
        function.block();
        let item = function.value_like(sum);
        function.push(inst(&function, "load").read(pointer).write(item).loads(Formula::operand(0), 4, Space::Any));
        function.push(inst(&function, "add").modify(sum).read(item));
        function.push(step(&function, counter, 1));
        function.push(jump(&function, HEAD));
        function.block();
        function.outputs.extend([sum, counter]);
        let schedule = scheduled(&function);
        assert_eq!(schedule.loops[0].block, HEAD + 1);
        assert!(overlap(&schedule).stages > 1);
    }
}

/// The dot product, then a branch on its product to `target`, then a load, and last the counter in a block of its own.
fn branching(machine: &Machine, target: BlockId) -> (Function<'_>, InstId) {
    let mut function = code(machine, DOT_PRODUCT);
    let [counter, last] = [(); 2].map(|()| input(&mut function));
    let product = function[HEAD].insts[2].outputs().next().unwrap().part.value;
    let branch = function.push(jump(&function, target).when(product));
    function.block();
    function.push(inst(&function, "load").read(product).write(last).loads(Formula::operand(0), 4, Space::Any));
    function.block();
    function.push(step(&function, counter, -1));
    function.push(jump(&function, HEAD).when(counter));
    function.block();
    function.outputs.extend([last, counter]);
    (function, branch)
}

#[test]
fn a_branch_in_the_body_becomes_a_predicate() {
    let machine = buffered();
    let Overlap { is_buffered, interval, .. } = overlap(&scheduled(&branching(&machine, HEAD + 2).0));
    assert!(is_buffered && interval <= 3);
}

#[test]
fn without_predicates_that_branch_is_named() {
    let machine = superscalar(32);
    let (function, branch) = branching(&machine, HEAD + 2);
    let refusal = scheduled(&function).loops[0].outcome.clone().unwrap_err();
    assert_eq!(
        refusal,
        Refusal { obstacle: Obstacle::Branch, inst: Some(branch), cause: Some("the machine has no predicates") }
    );
}

#[test]
fn an_early_exit_reads_nothing_that_the_source_does_not() {
    let machine = buffered();
    let Overlap { is_buffered, stages, .. } = overlap(&scheduled(&branching(&machine, HEAD + 3).0));
    assert!(!is_buffered && stages > 1);
}

#[test]
fn exits_may_lead_to_different_places() {
    let machine = buffered();
    let (mut function, _) = branching(&machine, HEAD + 4);
    let sum = function.outputs[0];
    function.push(inst(&function, "mul").modify(sum));
    function.block();
    assert!(overlap(&scheduled(&function)).stages > 1);
}

#[test]
fn a_search_does_not_wait_for_its_branch() {
    let machine = buffered();
    let function = code(&machine, "loop; c = load [p++]; n = add n; jump ?c; keep n p");
    let schedule = scheduled(&function);
    assert_eq!((overlap(&schedule).interval, schedule.loops[0].search.as_ref().unwrap().plain_cycles), (6, 11));
}

#[test]
fn random_bodies_are_right_on_every_kind_of_machine() {
    let mut pipelined = 0;
    for (seed, machine) in (0..24).zip(machines().iter().cycle()) {
        let function = counted(machine, &format!("loop\n{}", random_block(seed, 3 + seed as usize % 8)), None);
        pipelined += usize::from(scheduled_with(&function, Options::default(), &Controls).loops[0].outcome.is_ok());
    }
    assert!(pipelined >= 8, "{pipelined}");
}
