//! What a modulo scheduler returns.

use crate::code::{Inst, Part, Value};

/// A modulo schedule: iteration `k` issues `iterations[k % unroll]`, each at `k × interval + cycle`.
///
/// It is right for any number of whole iterations from 1 up, and never stalls. Apart from machine registers it names
/// only new values, each on one side. They need a register each, and there are enough to go round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The initiation interval.
    pub interval: u32,
    /// One iteration, sorted by cycle, with variants and alternatives chosen. An unrolled kernel has several, which
    /// differ only in their values. Copies may have been added, and unguarded ones removed.
    pub iterations: Vec<Vec<Inst>>,
    /// For each instruction of an iteration, its position in the body; `None` for one that was added.
    pub positions: Vec<Option<usize>>,
    /// The copies that must have landed before iteration 0 starts, from the loop's values to the kernel's.
    pub entry: Vec<Move>,
    /// The copies that put live-out values back once every result has landed, by the last iteration's `k % unroll`.
    pub exits: Vec<Vec<Move>>,
    /// Every value that it names.
    pub values: Vec<Value>,
}

/// A copy that the code round a kernel has to make. No move writes what another of its list reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// The destination.
    pub to: Part,
    /// The source.
    pub from: Part,
}

impl Kernel {
    /// How many iterations pass before the same registers are used again.
    pub fn unroll(&self) -> usize {
        self.iterations.len()
    }

    /// The cycles from an iteration's cycle 0 to its last issue, inclusive.
    pub fn length(&self) -> u32 {
        self.iterations.first().and_then(|insts| insts.last()).map_or(0, |inst| inst.cycle + 1)
    }

    /// How many instructions of an iteration were added.
    pub fn copies(&self) -> usize {
        self.positions.iter().filter(|position| position.is_none()).count()
    }

    /// How many iterations are in progress at once.
    pub fn stages(&self) -> u32 {
        self.length().div_ceil(self.interval)
    }
}
