//! Software pipelining of whole loops: finding them, counting their trips, and the code around a kernel.
//!
//! The [modulo scheduler](crate::modulo) turns one body into a kernel. This module does everything round it:
//!
//! 1. `prepare` makes a loop one block, by rotating it, turning its branches into predicates, and writing out short loops in it.
//! 2. `info` and `counter` find out what lives through it, and how often it runs.
//! 3. `body` takes away its control and its invariants, and offers it unrolled, or with a pointer for each access.
//! 4. `plan` has these scheduled, for the loop buffer or without it, and keeps the fastest.
//! 5. `emit` writes the blocks: the count, the kernel, a prologue and an epilogue, and a plain loop for what is left.
//! 6. `overlap` overlaps the ends of the loop with their neighbours, once those are scheduled.
//!
//! A client whose loops keep their own tests gets `staged` in place of all that.
//!
//! `docs/loops.md` follows one loop through these steps, and has a glossary.

mod banks;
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
pub(crate) mod staged;
#[cfg(test)]
mod tests;

pub(crate) use overlap::overlap;
pub(crate) use prepare::{prepare, write_out};
pub(crate) use report::Cause;
pub use report::{LoopReport, Obstacle, Overlap, Refusal, Search};

use self::builder::Builder;
use self::emit::Boundary;
use self::info::LoopInfo;
use self::plan::Planner;
use crate::Lowering;
use crate::analysis::{Cfg, Liveness};
use crate::code::{BlockId, Function};

/// A kernel that needs more iterations than this leaves too many of the usual trip counts to a plain loop, so that loop
/// is pipelined too. The value is a judgement, made with the kernels of the corpus at hand.
const DEEP: u32 = 6;

/// The kernel of that second loop has about one stage for so many of the counts that it takes, so most of them reach it.
const COUNTS_PER_STAGE: u32 = 3;

/// The most kernels that are tried for one loop before it is abandoned. Each may cost a schedule of the whole function.
/// Four reach a second form with both schedulers.
const MAX_KERNELS: usize = 4;

/// A refusal that an earlier step met with, and the head of its loop.
pub(crate) type Setback = (BlockId, Refusal);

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
/// `kept` have been found quicker as they are. A loop gets its next best kernel for each of `setbacks` that abandons one.
pub(crate) fn pipeline(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    settings: &Settings,
    kept: &[BlockId],
    setbacks: &[Setback],
) -> Vec<LoopReport> {
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    // Survey every loop first, since pipelining one outdates the analyses.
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

    let mut pipeliner = Pipeliner { function, lowering, settings, setbacks, boundaries: Vec::new() };
    let mut reports = Vec::new();
    for (block, info) in infos {
        let (trips, mut search) = (pipeliner.function[block].trips, None);
        let outcome = match info {
            Ok(info) => pipeliner.replace(&info, &mut search),
            // If a branch is still there, `prepare` knows why.
            Err(refusal) => {
                let earlier =
                    setbacks.iter().find(|setback| (setback.0, setback.1.obstacle) == (block, refusal.obstacle));
                Err(Refusal { cause: earlier.map_or(refusal.cause, |setback| setback.1.cause), ..refusal })
            }
        };
        log::debug!("the loop at {block:?}: {outcome:?}");
        reports.push(LoopReport { block, trips, outcome, search });
    }
    emit::stitch(pipeliner.function, pipeliner.boundaries);
    reports
}

struct Pipeliner<'a, 'm> {
    function: &'a mut Function<'m>,
    lowering: &'a dyn Lowering,
    settings: &'a Settings,
    setbacks: &'a [Setback],
    boundaries: Vec<Boundary>,
}

impl Pipeliner<'_, '_> {
    /// Pipelines the loop of `info` with the best kernel that is of use. The search that decided is left in `search`.
    fn replace(&mut self, info: &LoopInfo, search: &mut Option<Search>) -> Result<Overlap, Refusal> {
        let mut planner = Planner::new(Builder::new(self.function, self.lowering), info, self.settings)?;
        let mut abandoned = self.setbacks.iter().filter(|setback| setback.0 == info.head).map(|setback| setback.1);
        // Why the best kernel was given up. That says more than why the others were, or why there are no more.
        let mut first_refusal = None;
        for _ in 0..MAX_KERNELS {
            let choice = planner.next_best(search).map_err(|refusal| first_refusal.unwrap_or(refusal))?;
            let emitted = abandoned.next().map_or(Ok(()), Err).and_then(|()| {
                let builder = Builder::new(planner.builder.function, self.lowering);
                let emitted = emit::emit(builder, info, planner.counting.as_ref(), &choice);
                emitted.map_err(|cause| Refusal::from(Obstacle::Control).because(cause))
            });
            match emitted {
                Ok((mut overlap, boundary)) => {
                    let short = boundary.rest.filter(|_| info.min_interval == 1 && overlap.least_trips > DEEP);
                    self.boundaries.push(boundary);
                    let second = short.and_then(|short| self.replace_short(short, choice.kernel.length()));
                    overlap.masks_interrupts |= second.is_some_and(|second| second.masks_interrupts);
                    return Ok(overlap);
                }
                Err(refusal) => {
                    log::debug!("a kernel for {:?} is given up: {refusal}", info.head);
                    first_refusal.get_or_insert(refusal);
                }
            }
        }
        Err(first_refusal.unwrap_or(Obstacle::Abandoned.into()))
    }

    /// Pipelines the loop at `head`, which takes the counts that are too low for a deep kernel whose iterations last
    /// `length` cycles. If that fails, it stays a plain loop.
    fn replace_short(&mut self, head: BlockId, length: u32) -> Option<Overlap> {
        let cfg = Cfg::of(self.function);
        let natural = &cfg.loops()[cfg.loop_of(head)?];
        // An interval above 1 also marks this as the second loop, which gets no third.
        let min_interval = (COUNTS_PER_STAGE * length).div_ceil(self.function[head].trips.max?).max(2);
        let info = LoopInfo::of(self.function, &cfg, &Liveness::with_cfg(self.function, &cfg), natural);
        let outcome =
            info.and_then(|info| self.replace(&LoopInfo { min_interval, preheader: None, ..info }, &mut None));
        outcome.inspect_err(|refusal| log::debug!("the loop for low counts stays plain: {refusal}")).ok()
    }
}
