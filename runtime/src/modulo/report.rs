//! Why a loop has the interval that it has.

use pipewright_mdl::{RegClassId, UnitId};

use super::Bounds;

use crate::code::Value;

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
    pub(super) fn note<T>(&mut self, interval: u32, outcome: Result<T, Cause>) -> Option<T> {
        let cause = outcome.as_ref().err();
        log::debug!("interval {interval}: {cause:?}");
        // An interval above one that has a kernel is of no more interest.
        self.attempts.retain(|known| known.interval < interval || (known.interval > interval && cause.is_some()));
        let position = self.attempts.partition_point(|known| known.interval < interval);
        let (failure, long_lived) = (cause.map(|cause| cause.failure), cause.and_then(|cause| cause.long_lived));
        self.attempts.insert(position, Attempt { interval, failure, long_lived });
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
    /// For a [`Failure::Lifetime`], the value that was most at fault.
    pub long_lived: Option<LongLived>,
}

/// A value that an interval could not keep until its last use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LongLived {
    /// The value of the input that it stands for: its [`root`](crate::code::ValueInfo::root).
    pub value: Value,
    /// The position in the body of the instruction that writes it, unless that is a copy which was added.
    pub writer: Option<usize>,
}

/// A [`Failure`], with what an [`Attempt`] says beside it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cause {
    pub failure: Failure,
    pub long_lived: Option<LongLived>,
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self { failure, long_lived: None }
    }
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
    /// The backtracking scheduler missed more fixed-delay pairs than it may, or ran out of work.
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
