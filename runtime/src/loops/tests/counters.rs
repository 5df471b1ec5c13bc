//! The ways to count a loop. The checker tries the counts at which each of them rounds.

use pipewright_mdl::Operator::{Equal, Less, LessUnsigned};

use super::*;
use crate::analysis::affine::{Affine, Evaluator};
use crate::loops::builder::Builder;

/// Checks that the dot product runs from the loop buffer when `close` ends it, whether or not its counter lives on.
fn is_counted(close: impl Fn(&mut Function<'_>, Value) -> Inst) {
    let machine = buffered();
    for (lives_on, least) in [(false, 1), (true, 1), (false, 2)] {
        let mut function = code(&machine, DOT_PRODUCT);
        let counter = input(&mut function);
        let branch = close(&mut function, counter);
        function.push(branch);
        function.block();
        function.outputs.extend(lives_on.then_some(counter));
        function[HEAD].trips.min = least;
        assert!(overlap(&scheduled(&function)).is_buffered, "{function}");
    }
}

#[test]
fn a_counter_may_run_to_zero_in_any_step() {
    for by in [-1, -4, -6, 1, 3] {
        is_counted(|function, counter| {
            function.push(step(function, counter, by));
            jump(function, HEAD).when(counter)
        });
    }
}

#[test]
fn a_counter_may_run_up_or_down_to_a_limit() {
    for (by, relation, holds) in [
        (1, Less, true),
        (4, LessUnsigned, true),
        (3, Less, true),
        (-1, Less, false),
        (-5, LessUnsigned, false),
        (2, Equal, false),
    ] {
        is_counted(|function, counter| {
            let limit = input(function);
            function.push(step(function, counter, by));
            let flag = compare(function, counter, relation, limit);
            if holds { jump(function, HEAD).when(flag) } else { jump(function, HEAD).unless(flag) }
        });
    }
}

#[test]
fn a_counter_may_be_tested_before_its_step() {
    is_counted(|function, counter| {
        let limit = input(function);
        let flag = compare(function, limit, Less, counter);
        function.push(step(function, counter, -2));
        jump(function, HEAD).when(flag)
    });
}

#[test]
fn a_counter_may_be_its_own_predicate() {
    is_counted(|function, counter| {
        function.push(step(function, counter, -1).when(counter));
        jump(function, HEAD).when(counter)
    });
}

#[test]
fn a_branch_may_do_the_counting() {
    for is_guarded in [false, true] {
        is_counted(|function, counter| {
            let condition = Formula::operand(0).apply(Less, Formula::constant(0)).apply(Equal, Formula::constant(0));
            let counting = inst(function, "jump").modify(counter).computes(0, Formula::operand(0).plus(-1));
            let branch = Inst { flow: Flow::Branch { target: HEAD, condition: Some(condition) }, ..counting };
            if is_guarded { branch.when(counter) } else { branch }
        });
    }
}

#[test]
fn a_counter_that_moves_away_from_its_limit_counts_nothing() {
    let machine = superscalar(32);
    let mut function = code(&machine, DOT_PRODUCT);
    let [counter, limit] = [(); 2].map(|()| input(&mut function));
    function.push(step(&function, counter, -1));
    let flag = compare(&mut function, counter, Less, limit);
    let branch = function.push(jump(&function, HEAD).when(flag));
    let refusal = scheduled(&function).loops[0].outcome.clone().unwrap_err();
    assert_eq!((refusal.obstacle, refusal.inst), (Obstacle::Uncounted, Some(branch)));
}

#[test]
fn division_by_a_step_is_exact_for_every_word() {
    let machine = buffered();
    for divisor in [3, 5, 6, 7, 12, 100, 641, 4095] {
        let mut function = Function::new(&machine);
        let value = input(&mut function);
        let dividend = function.whole(value);
        let mut builder = Builder::new(&mut function, &Described);
        let quotient = builder.divide(dividend.into(), divisor).unwrap();
        let (quotient, insts) = (builder.register(quotient, dividend).unwrap(), builder.take());

        let multiples =
            (0..=u32::MAX / divisor).rev().step_by((u32::MAX / divisor / 100) as usize).map(|times| times * divisor);
        for number in multiples.flat_map(|multiple| [multiple, multiple.wrapping_sub(1)]).chain([0, 1, u32::MAX]) {
            let mut evaluator = Evaluator::<Part>::new(&function);
            evaluator.set(dividend, Some(Affine::number(number.cast_signed().into())));
            insts.iter().for_each(|inst| evaluator.step(inst));
            assert_eq!(
                evaluator.sum(quotient).unwrap().as_number(),
                Some((number / divisor).into()),
                "{number} / {divisor}"
            );
        }
    }
}
