//! Why a loop has the interval that it has.

use pipewright_mdl::{RegClassId, UnitId};

use super::Bounds;

/// What a search found out, whether or not it found a kernel.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The bounds on the interval.
    pub bounds: Bounds,
    /// The intervals tried, rising.
    pub attempts: Vec<Attempt>,
}

impl Report {
    /// Records what became of `interval`, in place of any earlier attempt at it.
    pub(super) fn note<T>(&mut self, interval: u32, outcome: Result<T, Failure>) -> Option<T> {
        // An interval above one that has a kernel is of no more interest.
        self.attempts.retain(|own| own.interval < interval || (own.interval > interval && outcome.is_err()));
        let position = self.attempts.partition_point(|own| own.interval < interval);
        self.attempts.insert(position, Attempt { interval, failure: outcome.as_ref().err().copied() });
        outcome.ok()
    }
}

/// One interval that was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The interval.
    pub interval: u32,
    /// What stood in the way; `None` if it gave the kernel.
    pub failure: Option<Failure>,
}

/// What stood in the way of an interval. Only [`Failure::Recurrence`] proves that no schedule exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// A cycle of dependences is longer than the interval.
    #[error("a recurrence is longer than the interval")]
    Recurrence,
    /// Instructions kept competing for this unit, or for issue slots or read ports if there is none.
    #[error("instructions compete for a unit")]
    Resources(Option<UnitId>),
    /// A value would be overwritten before its last use, and there was no room for a copy.
    #[error("a value lives too long")]
    Lifetime,
    /// The values did not fit in the registers of this class.
    #[error("too few registers")]
    Registers(RegClassId),
    /// An iteration took longer than [`Limits::max_length`](super::Limits::max_length).
    #[error("an iteration is too long")]
    Length,
    /// The backtracking scheduler missed more fixed-delay pairs than it may.
    #[error("the budget for backtracking was spent")]
    Misses,
}

/// Why a loop has no kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Its body does nothing.
    #[error("the loop is empty")]
    Empty,
    /// Its body has more instructions than this.
    #[error("the loop has more than {0} instructions")]
    TooLarge(usize),
    /// The instruction at this position is a call or a barrier, or has no encoding that suits its registers.
    #[error("instruction {0} of the loop cannot be pipelined")]
    Instruction(usize),
    /// Every interval within the limits failed, or the bounds lie beyond them; the [`Report`] says which.
    #[error("no schedule was found within the limits")]
    NoInterval,
}
