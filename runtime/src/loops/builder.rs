//! Writes the arithmetic round a loop, folding what is constant.

use pipewright_mdl::{Formula, Operator, RegClassId, wrap};

use super::Cause;
use crate::Lowering;
use crate::analysis::affine::Affine;
use crate::code::{Function, Inst, Origin, Part, Reason};

/// An operand of the code that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Number(i64),
    Register(Part),
}

impl Word {
    pub fn register(self) -> Option<Part> {
        if let Self::Register(part) = self { Some(part) } else { None }
    }
}

impl From<Part> for Word {
    fn from(part: Part) -> Self {
        Self::Register(part)
    }
}

impl From<i64> for Word {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

const NO_ARITHMETIC: Cause = "the target provides no instruction for some arithmetic that is needed";

/// A run of new instructions. A method fails if the machine has no instruction for it.
pub(super) struct Builder<'a, 'm> {
    pub function: &'a mut Function<'m>,
    pub lowering: &'a dyn Lowering,
    /// What the instructions that it makes are for.
    pub reason: Reason,
    pub insts: Vec<Inst>,
}

impl<'a, 'm> Builder<'a, 'm> {
    pub fn new(function: &'a mut Function<'m>, lowering: &'a dyn Lowering) -> Self {
        Self { function, lowering, reason: Reason::LoopControl, insts: Vec::new() }
    }

    /// The instructions since the last call.
    pub fn take(&mut self) -> Vec<Inst> {
        std::mem::take(&mut self.insts)
    }

    /// Adds what the lowering gave. If it gave nothing, that is the `cause` of the failure.
    pub fn add(&mut self, insts: Option<Vec<Inst>>, cause: Cause) -> Result<(), Cause> {
        let origin = Origin::Added(self.reason);
        let insts = insts.filter(|insts| !insts.is_empty()).ok_or(cause)?;
        self.insts.extend(insts.into_iter().map(|inst| Inst { origin, ..inst }));
        Ok(())
    }

    /// Says how likely the branch that was just added is to be taken.
    pub fn expect(&mut self, probability: f32) {
        let branch = self.insts.pop().map(|branch| branch.taken(probability));
        self.insts.extend(branch);
    }

    /// A new value of the widest class that holds such things as `like`.
    pub fn temporary(&mut self, like: Part) -> Part {
        let machine = self.function.machine;
        let narrow = self.function[like.value].class;
        let units = machine[narrow].units();
        let wider = (0..).map(RegClassId).zip(machine.registers.classes.iter());
        let wider = wider.filter(|(_, class)| class.lanes == like.lanes && (units - class.units()).is_empty());
        let widest = wider.min_by_key(|(_, class)| std::cmp::Reverse(class.starts.len()));
        let value = self.function.value(widest.map_or(narrow, |(id, _)| id));
        self.function.whole(value)
    }

    /// `to = from`.
    pub fn assign(&mut self, to: Part, from: Word) -> Result<(), Cause> {
        match from {
            Word::Register(from) => {
                self.add(self.lowering.copy(self.function, to, from), "the target provides no copy")
            }
            Word::Number(number) => {
                let insts = self.lowering.compute(self.function, to, &Formula::constant(number), &[]);
                self.add(insts, NO_ARITHMETIC)
            }
        }
    }

    /// The one instruction that does `to = from`, which is not added.
    pub fn copy(&self, to: Part, from: Part) -> Option<Inst> {
        let [copy] = self.lowering.copy(self.function, to, from)?.try_into().ok()?;
        Some(Inst { origin: Origin::Added(Reason::Copy), ..copy })
    }

    /// Sets each lane of `part` to zero.
    pub fn clear(&mut self, part: Part) -> Result<(), Cause> {
        part.range().try_for_each(|lane| self.assign(Part { lane, lanes: 1, ..part }, Word::Number(0)))
    }

    /// `word` in a register: its own, or a new one like `like`.
    pub fn register(&mut self, word: Word, like: Part) -> Result<Part, Cause> {
        if let Word::Register(part) = word {
            return Ok(part);
        }
        let part = self.temporary(like);
        self.assign(part, word).map(|()| part)
    }

    /// `to = left operator right`.
    pub fn compute(&mut self, to: Part, operator: Operator, left: Word, right: Word) -> Result<(), Cause> {
        if let Some(word) = self.fold(operator, left, right) {
            return self.assign(to, word);
        }
        let mut inputs = Vec::new();
        let [left, right] = [left, right].map(|word| match word {
            Word::Number(number) => Formula::constant(wrap(number, self.function.machine.word_bits)),
            Word::Register(part) => {
                inputs.push(part);
                Formula::operand(inputs.len() as u8 - 1)
            }
        });
        let insts = self.lowering.compute(self.function, to, &left.apply(operator, right), &inputs);
        self.add(insts, NO_ARITHMETIC)
    }

    /// `part += step`.
    pub fn advance(&mut self, part: Part, step: i64) -> Result<(), Cause> {
        self.compute(part, Operator::Add, part.into(), step.into())
    }

    /// `left operator right`, in a new register if it needs one.
    pub fn apply(&mut self, operator: Operator, left: Word, right: Word) -> Result<Word, Cause> {
        if let Some(folded) = self.fold(operator, left, right) {
            return Ok(folded);
        }
        let to = self.temporary(left.register().or(right.register()).ok_or(NO_ARITHMETIC)?);
        self.compute(to, operator, left, right).map(|()| to.into())
    }

    /// `left operator number`.
    pub fn with(&mut self, left: Word, operator: Operator, number: i64) -> Result<Word, Cause> {
        self.apply(operator, left, Word::Number(number))
    }

    /// What `sum` comes to here.
    pub fn sum(&mut self, sum: &Affine) -> Result<Word, Cause> {
        // Adding first means that a subtraction seldom has to start from zero.
        let (added, subtracted): (Vec<_>, Vec<_>) = sum.terms.iter().partition(|term| term.1 > 0);
        let mut total = Word::Number(sum.constant);
        for &(part, factor) in added.into_iter().chain(subtracted) {
            let term = self.times(part.into(), factor.wrapping_abs())?;
            total = if factor > 0 {
                self.apply(Operator::Add, term, total)
            } else {
                self.apply(Operator::Subtract, total, term)
            }?;
        }
        Ok(total)
    }

    /// What `sum` comes to here, in a new register like `like`.
    pub fn sum_anew(&mut self, sum: &Affine, like: Part) -> Result<Part, Cause> {
        let before = self.insts.len();
        match self.sum(sum)? {
            Word::Register(part) if self.insts.len() > before => Ok(part),
            word => {
                let part = self.temporary(like);
                self.assign(part, word).map(|()| part)
            }
        }
    }

    /// `word × factor`.
    pub fn times(&mut self, word: Word, factor: i64) -> Result<Word, Cause> {
        if factor.count_ones() == 1 {
            self.with(word, Operator::ShiftLeft, factor.trailing_zeros().into())
        } else {
            self.with(word, Operator::Multiply, factor)
        }
    }

    /// `word / divisor`, where `divisor` is known to divide it. The inverse of an odd number does that in one product.
    pub fn divide_exactly(&mut self, word: Word, divisor: u32) -> Result<Word, Cause> {
        let odd = i64::from(divisor >> divisor.trailing_zeros());
        // Each of Newton's steps doubles the number of bits that are right. An odd number is its own inverse in the
        // lowest three, so five steps give more than 64.
        let inverse = (0..5).fold(odd, |guess, _| guess.wrapping_mul(2_i64.wrapping_sub(odd.wrapping_mul(guess))));
        let shifted = self.with(word, Operator::ShiftRightUnsigned, divisor.trailing_zeros().into())?;
        self.times(shifted, inverse)
    }

    /// `word / divisor`, unsigned and rounded down, with no instruction that divides or gives a double word.
    ///
    /// The high word of the product with the reciprocal, put together from half words, falls short by less than 4.
    /// What that leaves over is small enough to divide with one product.
    pub fn divide(&mut self, word: Word, divisor: u32) -> Result<Word, Cause> {
        use Operator::{Add, And, ShiftRightUnsigned as Shift, Subtract};
        if divisor.is_power_of_two() {
            return self.divide_exactly(word, divisor);
        }
        let half = self.function.machine.word_bits / 2;
        // The remainder is below 4 × divisor. With this many bits after the point, rounding the reciprocal up adds less
        // than 1 / divisor to their product, which therefore has the right whole part. It has to fit in a word.
        let precision = 2 * (divisor.ilog2() + 1) + 2;
        if precision + 3 > 2 * u32::from(half) {
            return Err("the counter's step is too large to divide by");
        }
        let (reciprocal, mask) = (((1_u128 << (2 * half)) / u128::from(divisor)) as i64, (1_i64 << half) - 1);

        // Of the four products of half words, the lowest is left out, and the middle two lose their low halves.
        let (high, low) = (self.with(word, Shift, half.into())?, self.with(word, And, mask)?);
        let mut estimate = self.times(high, reciprocal >> half)?;
        for (part, factor) in [(high, reciprocal & mask), (low, reciprocal >> half)] {
            let product = self.times(part, factor)?;
            let carried = self.with(product, Shift, half.into())?;
            estimate = self.apply(Add, estimate, carried)?;
        }

        let covered = self.times(estimate, divisor.into())?;
        let rest = self.apply(Subtract, word, covered)?;
        let scaled = self.times(rest, (1_i64 << precision) / i64::from(divisor) + 1)?;
        let correction = self.with(scaled, Shift, precision.into())?;
        self.apply(Add, estimate, correction)
    }

    /// The result, if it takes no instruction.
    fn fold(&self, operator: Operator, left: Word, right: Word) -> Option<Word> {
        use Operator::*;
        match (operator, left, right) {
            (_, Word::Number(left), Word::Number(right)) => {
                Some(Word::Number(operator.apply(left, right, self.function.machine.word_bits)))
            }
            (Add | Subtract | ShiftLeft | ShiftRightUnsigned, word, Word::Number(0))
            | (Add, Word::Number(0), word)
            | (And, word, Word::Number(-1)) => Some(word),
            (And | Multiply, _, Word::Number(0)) => Some(Word::Number(0)),
            _ => None,
        }
    }
}
