//! Software pipelining of whole loops: finding them, counting their trips, and the code around a kernel.
//!
//! The [modulo scheduler](crate::modulo) turns one body into a kernel. This module does everything round it:
//!
//! 1. [`prepare`] makes a loop one block, by rotating it and turning its branches into predicates.
//! 2. `site` and `counter` find out what lives through it, and how often it runs.
//! 3. `body` takes its control away, and offers it unrolled, or with a pointer for each access.
//! 4. `plan` has these scheduled, for the loop buffer or without it, and keeps the fastest.
//! 5. `emit` writes the blocks: the count, the kernel, a prologue and an epilogue, and a plain loop for what is left.
//! 6. [`tighten`] overlaps the ends of the loop with their neighbours, once those are scheduled.

mod affine;
mod body;
mod builder;
mod counter;
mod emit;
mod plan;
mod predicate;
mod prepare;
mod report;
mod site;
#[cfg(test)]
mod tests;
mod tighten;

pub use prepare::prepare;
pub use report::*;
pub use tighten::tighten;

use self::builder::Builder;
use self::plan::Planner;
use self::site::Site;
use crate::Lowering;
use crate::analysis::{Cfg, Liveness};
use crate::code::{BlockId, Function};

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

/// Pipelines the innermost loops, and says what became of each, in the order of their heads.
pub fn pipeline(function: &mut Function<'_>, lowering: &dyn Lowering, settings: &Settings) -> Vec<LoopReport> {
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    let mut sites = Vec::new();
    for natural in cfg.loops().iter().filter(|natural| natural.is_innermost) {
        let site = match settings.algorithm {
            Pipeline::Off => Err(Obstacle::Off.into()),
            _ => Site::of(function, &cfg, &liveness, natural),
        };
        sites.push((natural.header, site));
    }
    sites.sort_by_key(|&(head, _)| head);

    let mut seams = Vec::new();
    let report = |(block, site): (BlockId, Result<Site, Refusal>)| {
        let (trips, mut search) = (function[block].trips, None);
        let outcome = site.and_then(|site| {
            let plan = Planner::new(Builder::new(function, lowering), &site, settings).run(&mut search)?;
            let (overlap, seam) =
                emit::emit(Builder::new(function, lowering), &site, &plan).ok_or(Obstacle::Control)?;
            seams.push(seam);
            Ok(overlap)
        });
        LoopReport { block, trips, outcome, search }
    };
    let reports = sites.into_iter().map(report).collect();
    emit::stitch(function, seams);
    reports
}
