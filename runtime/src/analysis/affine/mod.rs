//! Affine expressions, and an evaluator that runs instructions on them.
//!
//! An instruction may declare a formula for its result. As far as those formulas are linear, the [`Evaluator`] knows
//! each register as a constant plus multiples of [symbols](Symbol). That tells addresses apart, and finds the
//! counters, strides and constants of loops.

mod condition;
mod evaluator;

pub(crate) use condition::{Comparison, Predicate};
pub(crate) use evaluator::Evaluator;
use pipewright_mdl::{Operator, wrap};
use smallvec::{SmallVec, smallvec};

use crate::code::Part;

/// The most symbols in a result that is followed, which keeps the work for an instruction constant. Four hold an
/// element of a matrix, which has a base, a row and a column, with one to spare.
const MAX_TERMS: usize = 4;

/// A name for a word that the evaluator knows nothing of. The kind of name decides which words can have one.
pub(crate) trait Symbol: Copy + Ord {
    /// The name for what `part` holds, if it can have one. `is_initial` says that no instruction has written it, and
    /// `serial` is a number that no other name was offered.
    fn name(part: Part, is_initial: bool, serial: u32) -> Option<Self>;
}

/// A part stands for what it held before the first instruction, so a sum of parts can be computed there. Only parts
/// of one lane are named, since those cannot overlap in part.
impl Symbol for Part {
    fn name(part: Part, is_initial: bool, _serial: u32) -> Option<Self> {
        (is_initial && part.lanes == 1).then_some(part)
    }
}

/// A name that any word can have, a loaded one included. Sums of these can be compared, but not computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueNumber(u32);

impl Symbol for ValueNumber {
    fn name(_part: Part, _is_initial: bool, serial: u32) -> Option<Self> {
        Some(Self(serial))
    }
}

/// Symbols with their factors: sorted by symbol, and without a factor of zero.
pub(crate) type Terms<S> = SmallVec<[(S, i64); 2]>;

/// `constant + Σ factor × symbol`, in wrapping words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Affine<S = Part> {
    pub terms: Terms<S>,
    pub constant: i64,
}

impl<S: Symbol> Affine<S> {
    pub fn number(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn symbol(symbol: S) -> Self {
        Self { terms: smallvec![(symbol, 1)], constant: 0 }
    }

    pub fn as_number(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor × other`, in words of so many `bits`.
    pub fn plus(mut self, factor: i64, other: &Self, bits: u8) -> Self {
        let add = |sum: i64, addend: i64| wrap(sum.wrapping_add(factor.wrapping_mul(addend)), bits);
        self.constant = add(self.constant, other.constant);
        for &(symbol, times) in &other.terms {
            match self.terms.binary_search_by_key(&symbol, |term| term.0) {
                Ok(at) => self.terms[at].1 = add(self.terms[at].1, times),
                Err(at) => self.terms.insert(at, (symbol, add(0, times))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// `self operator right`, if that is affine too.
    fn apply(self, operator: Operator, right: Self, bits: u8) -> Option<Self> {
        let zero = Self::number(0);
        let result = match (operator, self.as_number(), right.as_number()) {
            (_, Some(left), Some(right)) => Self::number(operator.apply(left, right, bits)),
            (Operator::Add, ..) => self.plus(1, &right, bits),
            (Operator::Subtract, ..) => self.plus(-1, &right, bits),
            (Operator::Multiply, Some(factor), _) => zero.plus(factor, &right, bits),
            (Operator::Multiply, _, Some(factor)) => zero.plus(factor, &self, bits),
            (Operator::ShiftLeft, _, Some(count)) => zero.plus(operator.apply(1, count, bits), &self, bits),
            _ => return None,
        };
        (result.terms.len() <= MAX_TERMS).then_some(result)
    }
}
