//! Why a loop has the interval that it has.

use pipewright_mdl::{RegClassId, UnitId};

use super::Conflict;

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

/// Lower bounds on the cycles that an iteration takes, with registers renamed at will and unguarded copies free.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// Demand over supply for the busiest set of units.
    pub resource: Ratio,
    /// That set; empty if the issue width is the limit.
    pub units: Vec<UnitId>,
    /// Latency over distance for the slowest cycle of dependences.
    pub recurrence: Ratio,
    /// The positions in the body of that cycle's instructions, each feeding the next.
    pub cycle: Vec<usize>,
    /// Whether that cycle passes through memory.
    pub through_memory: bool,
    /// If it does, the reason for one of its dependences there: the one that is easiest to remove.
    pub conflict: Option<Conflict>,
}

impl Bounds {
    /// The least whole interval that both bounds allow.
    pub fn interval(&self) -> u32 {
        self.resource.ceil().max(self.recurrence.ceil()).max(1)
    }
}

/// So many cycles for so many iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    /// The numerator.
    pub cycles: u32,
    /// The denominator, at least 1.
    pub iterations: u32,
}

impl Default for Ratio {
    fn default() -> Self {
        Self { cycles: 0, iterations: 1 }
    }
}

impl Ratio {
    /// In lowest terms.
    pub(crate) fn new(cycles: u32, iterations: u32) -> Self {
        let (mut divisor, mut rest) = (iterations.max(1), cycles);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { cycles: cycles / divisor, iterations: iterations.max(1) / divisor }
    }

    /// Rounded up.
    pub fn ceil(self) -> u32 {
        self.cycles.div_ceil(self.iterations.max(1))
    }

    /// Whether it is greater than `other`.
    pub fn exceeds(self, other: Self) -> bool {
        u64::from(self.cycles) * u64::from(other.iterations) > u64::from(other.cycles) * u64::from(self.iterations)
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
