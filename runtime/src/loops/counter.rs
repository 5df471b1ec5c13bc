//! Recognises the counter of a loop, and works out the trip count before the loop starts.
//!
//! A loop is counted if its branch compares two linear sums, of which one moves towards the other by the same step in
//! every iteration. A counter is taken not to wrap round on its way.

use pipewright_mdl::Operator;

use super::builder::{Builder, Word};
use crate::analysis::affine::{Affine, Comparison, Evaluator};
use crate::code::{Inst, Part};

/// The greatest step. A counter that takes larger ones may well be meant to wrap round.
const MAX_STEP: u32 = 1 << 12;

/// How a counted loop ends.
#[derive(Clone, Debug)]
pub(super) struct Counter {
    /// What the first iteration's branch asks, in terms of what the registers hold before the loop.
    test: Comparison,
    /// By how much the left of the test gains on its right in each iteration.
    step: i64,
    /// Whether a counter that starts at its final value stays there, as it does under its own predicate.
    saturates: bool,
    /// A register that the test depends on.
    pub register: Part,
}

impl Counter {
    /// The counter of the loop that runs `body` and then `branch`. `start` knows the constants that it does not change.
    pub fn of(start: &Evaluator<'_>, body: &[Inst], branch: &Inst) -> Option<Self> {
        let run = |mut evaluator: Evaluator<'_>| {
            body.iter().for_each(|inst| evaluator.step(inst));
            let tests = evaluator.conditions(branch)?;
            evaluator.step(branch);
            let mut stride = |sum: &Affine| evaluator.stride(sum)?.as_number();
            let strides = |test: Comparison| Some((stride(&test.left)?, stride(&test.right)?, test));
            tests.into_iter().map(strides).collect::<Option<Vec<_>>>()
        };
        if let Some(counter) = run(start.clone()).and_then(|tests| Self::from_tests(&tests)) {
            return Some(counter);
        }
        // A predicated counter: its guard can be taken to hold, if the loop ends as soon as it does not.
        let mut evaluator = start.clone();
        body.iter().find_map(|inst| {
            let guard = evaluator.guard(inst).filter(|_| !inst.results.is_empty());
            evaluator.step(inst);
            let guard = guard?;
            let stopped = run(start.clone().assuming(guard.clone().negated()))?;
            let tests = run(start.clone().assuming(guard.clone()))?;
            let counter = Self::from_tests(&tests).filter(|_| stopped.iter().any(|test| test.2 == guard))?;
            counter.under(&guard)
        })
    }

    /// The counter of a loop that goes on while all of `tests` hold. Each comes with the strides of its two sides.
    fn from_tests(tests: &[(i64, i64, Comparison)]) -> Option<Self> {
        let (left, right, test) = match tests {
            [only] => only.clone(),
            // Not zero, and not negative.
            [(step, _, first), (.., second)] if *first == Comparison::non_zero(second.left.clone()) => {
                let is_sign = second.relation == Operator::Less && !second.holds && second.right == first.right;
                let positive = Comparison { left: second.right.clone(), right: second.left.clone(), ..second.clone() };
                is_sign.then(|| (0, *step, positive.negated()))?
            }
            _ => return None,
        };
        let step = left.checked_sub(right).filter(|step| (1..=MAX_STEP.into()).contains(&step.unsigned_abs()))?;
        let ends = match test.relation {
            Operator::Equal => !test.holds,
            _ => (left == 0 || right == 0) && (step > 0) == test.holds,
        };
        let register = test.left.terms.iter().chain(&test.right.terms).next()?.0;
        ends.then_some(Self { test, step, saturates: false, register })
    }

    /// This counter, in a loop that also ends when `guard` fails: the test itself, or that of the iteration before.
    fn under(self, guard: &Comparison) -> Option<Self> {
        let before = Affine { constant: self.test.left.constant.wrapping_sub(self.step), ..self.test.left.clone() };
        if *guard == self.test {
            Some(self)
        } else {
            let saturates = self.test.relation == Operator::Equal && *guard == Comparison::non_zero(before);
            saturates.then_some(Self { saturates, ..self })
        }
    }

    /// Computes the trip count, which is at least `least`. `known` gives the registers that hold a constant.
    pub fn count(&self, builder: &mut Builder<'_, '_>, least: u32, known: &[(Part, i64)]) -> Option<Word> {
        let bits = builder.function.machine.word_bits;
        let settle = |sum: &Affine| {
            sum.terms.iter().fold(Affine::number(sum.constant), |total, &(part, factor)| {
                let number = known.iter().find(|constant| constant.0 == part);
                total.plus(factor, &number.map_or(Affine::symbol(part), |constant| Affine::number(constant.1)), bits)
            })
        };
        let (left, right) = (settle(&self.test.left), settle(&self.test.right));
        let (towards, size) = (self.step.signum(), self.step.unsigned_abs() as u32);
        // What the counter has yet to cover after the first iteration, plus `more`.
        let distance = |more: i64| Affine::number(more).plus(towards, &right, bits).plus(-towards, &left, bits);

        if self.test.relation == Operator::Equal {
            let whole = builder.sum(&distance(size.into()))?;
            let count = builder.divide_exactly(whole, size)?;
            if !self.saturates || least > 1 {
                return Some(count);
            }
            let is_spent = builder.with(whole, Operator::Equal, 0)?;
            return builder.apply(Operator::Add, count, is_spent);
        }
        // If the first test passes, `more + slack / size` iterations follow the first, for `more` = 1.
        let passes = |builder: &mut Builder<'_, '_>, more: i64| {
            let (within, after) = if size == 1 { (more, 0) } else { (0, more) };
            let slack = builder.sum(&distance(within - i64::from(self.test.holds)))?;
            let steps = builder.divide(slack, size)?;
            builder.with(steps, Operator::Add, after)
        };
        if least > 1 {
            return passes(builder, 2);
        }
        let further = passes(builder, 1)?;
        let (left, right) = (builder.sum(&left)?, builder.sum(&right)?);
        let is_less = builder.apply(self.test.relation, left, right)?;
        let mask = if self.test.holds {
            builder.apply(Operator::Subtract, Word::Number(0), is_less)?
        } else {
            builder.with(is_less, Operator::Add, -1)?
        };
        let further = builder.apply(Operator::And, further, mask)?;
        builder.with(further, Operator::Add, 1)
    }
}
