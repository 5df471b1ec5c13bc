//! Software pipelining of whole loops: finding them, counting their trips, and the code around a kernel.

mod report;

pub use report::*;

use crate::Lowering;
use crate::code::Function;

/// Which algorithm pipelines loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pipeline {
    /// Tries both schedulers, and unrolling, and keeps what is fastest. That may be the plain loop.
    #[default]
    Best,
    /// List scheduling of unrolled copies, with backtracking.
    Backtrack,
    /// Iterative modulo scheduling.
    Iterative,
    /// Leaves every loop plain.
    Off,
}

/// What [`pipeline`] may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The scheduler.
    pub algorithm: Pipeline,
    /// Whether interrupts must stay on throughout.
    pub interruptible: bool,
}

/// Gives loops the shape that can be pipelined: one block, with the test at the bottom.
pub fn prepare(_function: &mut Function<'_>, _lowering: &dyn Lowering) {}

/// Pipelines the innermost loops, and says what became of each.
pub fn pipeline(_function: &mut Function<'_>, _lowering: &dyn Lowering, _settings: &Settings) -> Vec<LoopReport> {
    Vec::new()
}

/// Overlaps the code round pipelined loops with them. It runs last, when every block has its registers and its cycles.
pub fn tighten(_function: &mut Function<'_>) {}
