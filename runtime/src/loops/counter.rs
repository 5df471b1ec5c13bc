//! Recognises the counter of a loop, and works out the trip count before the loop starts.
//!
//! A loop is counted if its branch compares two linear sums, of which one moves towards the other by the same step in
//! every iteration. A counter is taken not to wrap round on its way.

use pipewright_mdl::Operator;

use super::Cause;
use super::builder::{Builder, Word};
use crate::analysis::affine::{Affine, Comparison, Evaluator};
use crate::code::{Inst, Part};

/// The greatest step. A counter that takes larger ones may well be meant to wrap round, as the phase of an
/// oscillator is. The limit is a judgement: it lets a pointer step through pages, or the rows of an image.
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

/// One thing that a loop's branch asks.
#[derive(Clone)]
struct Test {
    /// What it asks in the first iteration.
    comparison: Comparison,
    /// By how much its left and its right grow in each.
    strides: [i64; 2],
}

/// What `branch` asks after `evaluator` has run `body`, if both sides of each comparison have a constant stride.
fn tests(mut evaluator: Evaluator<'_>, body: &[Inst], branch: &Inst) -> Option<Vec<Test>> {
    for inst in body {
        evaluator.step(inst);
    }
    let comparisons = evaluator.conditions(branch)?;
    evaluator.step(branch);
    let mut stride = |sum: &Affine| evaluator.stride(sum)?.as_number();
    let test = |comparison: Comparison| {
        Some(Test { strides: [stride(&comparison.left)?, stride(&comparison.right)?], comparison })
    };
    comparisons.into_iter().map(test).collect()
}

impl Counter {
    /// The counter of the loop that runs `body` and then `branch`. `start` knows the constants that it does not change.
    pub fn of(start: &Evaluator<'_>, body: &[Inst], branch: &Inst) -> Option<Self> {
        if let Some(counter) = tests(start.clone(), body, branch).and_then(|tests| Self::from_tests(&tests)) {
            return Some(counter);
        }
        // The counter may be stepped under a guard, as in `[n] SUB n, 1, n`, which leaves it unknown. Try each guard of
        // an instruction with a formula. It can be taken to hold in every iteration if, whenever it fails, the branch
        // asks the same and so ends the loop.
        let mut evaluator = start.clone();
        body.iter().find_map(|inst| {
            let guard = evaluator.guard(inst).filter(|_| !inst.results.is_empty());
            evaluator.step(inst);
            let guard = guard?;
            let if_failed = tests(start.clone().assuming(guard.clone().negated()), body, branch)?;
            let if_held = tests(start.clone().assuming(guard.clone()), body, branch)?;
            let ends_loop = if_failed.iter().any(|test| test.comparison == guard);
            Self::from_tests(&if_held).filter(|_| ends_loop)?.under(&guard)
        })
    }

    /// The counter of a loop that goes on while all of `tests` hold.
    fn from_tests(tests: &[Test]) -> Option<Self> {
        let Test { comparison: test, strides: [left, right] } = match tests {
            [only] => only.clone(),
            // A branch that counts may ask for "not negative" under a guard that asks for "not zero". Together that is
            // `0 < counter`.
            [Test { comparison: guard, strides: [step, _] }, Test { comparison: sign, .. }] => {
                let is_not_negative = sign.relation == Operator::Less && !sign.holds && sign.right == guard.right;
                let is_positive = is_not_negative && *guard == Comparison::non_zero(sign.left.clone());
                let comparison =
                    Comparison { left: sign.right.clone(), right: sign.left.clone(), holds: true, ..*sign };
                is_positive.then_some(Test { comparison, strides: [0, *step] })?
            }
            _ => return None,
        };
        let step = left.checked_sub(right).filter(|step| (1..=MAX_STEP.into()).contains(&step.unsigned_abs()))?;
        // A loop that goes on while two sums differ ends when they meet. One that goes on while they are in order
        // needs a fixed limit, and a step towards it.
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
    pub fn count(&self, builder: &mut Builder<'_, '_>, least: u32, known: &[(Part, i64)]) -> Result<Word, Cause> {
        let bits = builder.function.machine.word_bits;
        let with_constants = |sum: &Affine| {
            sum.terms.iter().fold(Affine::number(sum.constant), |total, &(part, factor)| {
                let number = known.iter().find(|constant| constant.0 == part);
                total.plus(factor, &number.map_or(Affine::symbol(part), |constant| Affine::number(constant.1)), bits)
            })
        };
        let (left, right) = (with_constants(&self.test.left), with_constants(&self.test.right));
        let (towards, size) = (self.step.signum(), self.step.unsigned_abs() as u32);
        // What the counter has yet to cover after the first iteration, plus `more`.
        let distance = |more: i64| Affine::number(more).plus(towards, &right, bits).plus(-towards, &left, bits);

        if self.test.relation == Operator::Equal {
            // The counter meets its limit exactly, so the whole distance is a multiple of the step.
            let whole = builder.sum(&distance(size.into()))?;
            let count = builder.divide_exactly(whole, size)?;
            if !self.saturates || least > 1 {
                return Ok(count);
            }
            // A counter that starts at its limit and stays there still runs the body once.
            let is_spent = builder.with(whole, Operator::Equal, 0)?;
            return builder.apply(Operator::Add, count, is_spent);
        }
        // Suppose that the first test passes, with `slack` to spare. Then `slack / size` more pass, and one fails. This
        // computes `more + slack / size`; without a division, `more` goes into the constant of the sum.
        let passes = |builder: &mut Builder<'_, '_>, more: i64| {
            let (within, after) = if size == 1 { (more, 0) } else { (0, more) };
            let slack = builder.sum(&distance(within - i64::from(self.test.holds)))?;
            let steps = builder.divide(slack, size)?;
            builder.with(steps, Operator::Add, after)
        };
        if least > 1 {
            // The promise of a second iteration says that the first test does pass.
            return passes(builder, 2);
        }
        // Otherwise the iterations after the first count only if it does. A mask of all ones or none avoids a branch.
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
