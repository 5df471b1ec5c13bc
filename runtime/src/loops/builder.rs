//! Writes the arithmetic round a loop, folding what is constant.

use pipewright_mdl::{Formula, Operator, RegClassId, wrap};

use crate::Lowering;
use crate::analysis::affine::Affine;
use crate::code::{Function, Inst, Origin, Part, Reason};

/// An operand of the code that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    Number(i64),
    Register(Part),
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

/// A run of new instructions. A method gives `None` if the machine has no instruction for it.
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

    /// Adds what the lowering gave.
    pub fn add(&mut self, insts: Option<Vec<Inst>>) -> Option<()> {
        let origin = Origin::Added(self.reason);
        let insts = insts.filter(|insts| !insts.is_empty())?;
        self.insts.extend(insts.into_iter().map(|inst| Inst { origin, ..inst }));
        Some(())
    }

    /// A new value of the widest class that holds such things as `like`.
    pub fn temporary(&mut self, like: Part) -> Part {
        let machine = self.function.machine;
        let own = self.function[like.value].class;
        let units = machine[own].units();
        let wider = (0..).map(RegClassId).zip(machine.registers.classes.iter());
        let wider = wider.filter(|(_, class)| class.lanes == like.lanes && (units - class.units()).is_empty());
        let widest = wider.min_by_key(|(_, class)| std::cmp::Reverse(class.starts.len()));
        let value = self.function.value(widest.map_or(own, |(id, _)| id));
        self.function.whole(value)
    }

    /// `to = from`.
    pub fn assign(&mut self, to: Part, from: Word) -> Option<()> {
        let insts = match from {
            Word::Register(from) => self.lowering.copy(self.function, to, from),
            Word::Number(number) => self.lowering.compute(self.function, to, &Formula::constant(number), &[]),
        };
        self.add(insts)
    }

    /// The one instruction that does `to = from`, which is not added.
    pub fn copy(&self, to: Part, from: Part) -> Option<Inst> {
        let [copy] = self.lowering.copy(self.function, to, from)?.try_into().ok()?;
        Some(Inst { origin: Origin::Added(Reason::Copy), ..copy })
    }

    /// Sets each lane of `part` to zero.
    pub fn clear(&mut self, part: Part) -> Option<()> {
        part.range().try_for_each(|lane| self.assign(Part { lane, lanes: 1, ..part }, Word::Number(0)))
    }

    /// `word` in a register: its own, or a new one like `like`.
    pub fn register(&mut self, word: Word, like: Part) -> Option<Part> {
        if let Word::Register(part) = word {
            return Some(part);
        }
        let part = self.temporary(like);
        self.assign(part, word).map(|()| part)
    }

    /// `to = left operator right`.
    pub fn compute(&mut self, to: Part, operator: Operator, left: Word, right: Word) -> Option<()> {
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
        self.add(insts)
    }

    /// `part += step`.
    pub fn advance(&mut self, part: Part, step: i64) -> Option<()> {
        self.compute(part, Operator::Add, part.into(), step.into())
    }

    /// `left operator right`, in a new register if it needs one.
    pub fn apply(&mut self, operator: Operator, left: Word, right: Word) -> Option<Word> {
        match (self.fold(operator, left, right), left, right) {
            (None, Word::Register(like), _) | (None, _, Word::Register(like)) => {
                let to = self.temporary(like);
                self.compute(to, operator, left, right).map(|()| to.into())
            }
            (folded, ..) => folded,
        }
    }

    /// `left operator number`.
    pub fn with(&mut self, left: Word, operator: Operator, number: i64) -> Option<Word> {
        self.apply(operator, left, Word::Number(number))
    }

    /// What `sum` comes to here.
    pub fn sum(&mut self, sum: &Affine) -> Option<Word> {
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
        Some(total)
    }

    /// What `sum` comes to here, in a new register like `like`.
    pub fn sum_anew(&mut self, sum: &Affine, like: Part) -> Option<Part> {
        let before = self.insts.len();
        match self.sum(sum)? {
            Word::Register(part) if self.insts.len() > before => Some(part),
            word => {
                let part = self.temporary(like);
                self.assign(part, word).map(|()| part)
            }
        }
    }

    /// `word × factor`.
    pub fn times(&mut self, word: Word, factor: i64) -> Option<Word> {
        if factor.count_ones() == 1 {
            self.with(word, Operator::ShiftLeft, factor.trailing_zeros().into())
        } else {
            self.with(word, Operator::Multiply, factor)
        }
    }

    /// `word / divisor`, where `divisor` is known to divide it. The inverse of an odd number does that in one product.
    pub fn divide_exactly(&mut self, word: Word, divisor: u32) -> Option<Word> {
        let odd = i64::from(divisor >> divisor.trailing_zeros());
        // Each of Newton's steps doubles the number of bits that are right, and three are to begin with.
        let inverse = (0..5).fold(odd, |guess, _| guess.wrapping_mul(2_i64.wrapping_sub(odd.wrapping_mul(guess))));
        let shifted = self.with(word, Operator::ShiftRightUnsigned, divisor.trailing_zeros().into())?;
        self.times(shifted, inverse)
    }

    /// `word / divisor`, unsigned and rounded down, with no instruction that divides or gives a double word.
    ///
    /// The high word of the product with the reciprocal, put together from half words, falls short by less than 4.
    /// What that leaves over is small enough to divide with one product.
    pub fn divide(&mut self, word: Word, divisor: u32) -> Option<Word> {
        use Operator::{Add, And, ShiftRightUnsigned as Shift, Subtract};
        if divisor.is_power_of_two() {
            return self.divide_exactly(word, divisor);
        }
        let half = self.function.machine.word_bits / 2;
        let precision = 2 * (divisor.ilog2() + 1) + 2;
        if precision + 3 > 2 * u32::from(half) {
            return None;
        }
        let (reciprocal, mask) = (((1_u128 << (2 * half)) / u128::from(divisor)) as i64, (1_i64 << half) - 1);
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
