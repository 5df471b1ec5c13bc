//! Software pipelining of whole loops: finding them, counting their trips, and the code around a kernel.
//!
//! The [modulo scheduler](crate::modulo) turns one body into a kernel. This module does everything round it:
//!
//! 1. `prepare` makes a loop one block, by rotating it and turning its branches into predicates.
//! 2. `info` and `counter` find out what lives through it, and how often it runs.
//! 3. `body` takes away its control and its invariants, and offers it unrolled, or with a pointer for each access.
//! 4. `plan` has these scheduled, for the loop buffer or without it, and keeps the fastest.
//! 5. `emit` writes the blocks: the count, the kernel, a prologue and an epilogue, and a plain loop for what is left.
//! 6. `overlap` overlaps the ends of the loop with their neighbours, once those are scheduled.

mod body;
mod builder;
mod counter;
mod emit;
mod info;
mod overlap;
mod plan;
mod predicate;
mod prepare;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use overlap::overlap;
pub(crate) use prepare::prepare;
pub use report::{LoopReport, Obstacle, Overlap, Refusal, Search};

use self::builder::Builder;
use self::emit::Boundary;
use self::info::LoopInfo;
use self::plan::Planner;
use crate::Lowering;
use crate::analysis::{Cfg, Liveness};
use crate::code::{BlockId, Function};

/// A kernel that needs more iterations than this leaves too many of the usual trip counts to a plain loop.
const DEEP: u32 = 6;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    /// The scheduler.
    pub algorithm: Pipeline,
    /// Whether interrupts must stay on throughout.
    pub interruptible: bool,
    /// How hard to search for a kernel, in percent of the usual.
    pub effort: u16,
}

/// Pipelines the innermost loops, and says what became of each, in the order of their heads. Those at the headers
/// `kept` have been found quicker as they are.
pub(crate) fn pipeline(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    settings: &Settings,
    kept: &[BlockId],
) -> Vec<LoopReport> {
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    let mut infos = Vec::new();
    for natural in cfg.loops().iter().filter(|natural| natural.is_innermost) {
        let info = match settings.algorithm {
            Pipeline::Off => Err(Obstacle::Off.into()),
            _ if kept.contains(&natural.header) => Err(Obstacle::Slower.into()),
            _ => LoopInfo::of(function, &cfg, &liveness, natural),
        };
        infos.push((natural.header, info));
    }
    infos.sort_by_key(|&(head, _)| head);

    let mut pipeliner = Pipeliner { function, lowering, settings, boundaries: Vec::new() };
    let report = |(block, info): (BlockId, Result<LoopInfo, Refusal>)| {
        let (trips, mut search) = (pipeliner.function[block].trips, None);
        LoopReport { block, trips, outcome: info.and_then(|info| pipeliner.replace(&info, &mut search)), search }
    };
    let reports = infos.into_iter().map(report).collect();
    emit::stitch(pipeliner.function, pipeliner.boundaries);
    reports
}

struct Pipeliner<'a, 'm> {
    function: &'a mut Function<'m>,
    lowering: &'a dyn Lowering,
    settings: &'a Settings,
    boundaries: Vec<Boundary>,
}

impl Pipeliner<'_, '_> {
    /// Pipelines the loop at `info`. The search that decided is left in `search`.
    fn replace(&mut self, info: &LoopInfo, search: &mut Option<Search>) -> Result<Overlap, Refusal> {
        let plan = Planner::new(Builder::new(self.function, self.lowering), info, self.settings).run(search)?;
        let (mut overlap, boundary) =
            emit::emit(Builder::new(self.function, self.lowering), info, &plan).ok_or(Obstacle::Control)?;
        let short = boundary.rest.filter(|_| info.min_interval == 1 && overlap.least_trips > DEEP);
        self.boundaries.push(boundary);
        let second = short.and_then(|short| self.replace_short(short, plan.choice.kernel.length()));
        overlap.masks_interrupts |= second.is_some_and(|second| second.masks_interrupts);
        Ok(overlap)
    }

    /// Pipelines the loop at `head`, which takes the counts that are too low for a deep kernel whose iterations last
    /// `length` cycles. Its own kernel is slower, so that a third of those counts fill it.
    fn replace_short(&mut self, head: BlockId, length: u32) -> Option<Overlap> {
        let cfg = Cfg::of(self.function);
        let natural = &cfg.loops()[cfg.loop_of(head)?];
        let info = LoopInfo::of(self.function, &cfg, &Liveness::with_cfg(self.function, &cfg), natural).ok()?;
        let min_interval = (3 * length).div_ceil(info.trips.max?).max(2);
        self.replace(&LoopInfo { min_interval, preheader: None, ..info }, &mut None).ok()
    }
}
