//! Lower bounds on cycles: by the busiest units, and by the slowest chain of dependences.
//!
//! [`resource`] and [`recurrence`] have the two methods. The modulo scheduler applies them to the body that it is given,
//! to know where to start. [`source`] applies them to the input, to know how good any result can be.

pub(crate) mod recurrence;
pub(crate) mod resource;
pub(super) mod source;

use pipewright_mdl::UnitId;

use self::recurrence::Arc;
use crate::analysis::alias::Conflict;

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
    /// The bounds with the `chain` of dependences that gives `recurrence`. `position` finds its nodes in the body.
    pub(crate) fn new<N: Copy>(
        (resource, units): (Ratio, Vec<UnitId>),
        recurrence: Ratio,
        chain: &[Arc<N, Option<Conflict>>],
        position: impl Fn(N) -> Option<usize>,
    ) -> Self {
        let conflict = chain.iter().filter_map(|arc| arc.label).min();
        let cycle = chain.iter().filter_map(|arc| position(arc.from)).collect();
        Self { resource, units, recurrence, cycle, through_memory: conflict.is_some(), conflict }
    }

    /// The greater of the two.
    pub(crate) fn greatest(&self) -> Ratio {
        if self.recurrence.exceeds(self.resource) { self.recurrence } else { self.resource }
    }

    /// The least whole interval that both bounds allow.
    pub fn interval(&self) -> u32 {
        self.greatest().ceil().max(1)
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
