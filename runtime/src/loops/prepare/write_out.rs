//! Writes out inner loops of a few fixed trips, so that the loop round them can be pipelined.
//!
//! Such a loop spends most of its time filling and draining its pipeline, once in each trip of the outer loop.

use crate::Lowering;
use crate::analysis::{Cfg, Liveness, Loop, split_webs};
use crate::code::{Function, Inst, Trips};
use crate::loops::body::Body;
use crate::loops::builder::{Builder, Word};
use crate::loops::info::LoopInfo;
use crate::loops::{LoopReport, Obstacle};

/// The most trips, and the most instructions in all of them. Beyond these a kernel's ends hardly count.
const MAX_TRIPS: i64 = 16;
const MAX_INSTS: usize = 96;

/// Writes out each such loop of `function`, and reports on those.
pub(crate) fn write_out(function: &mut Function<'_>, lowering: &dyn Lowering) -> Vec<LoopReport> {
    let cfg = Cfg::of(function);
    let inner: Vec<&Loop> = cfg.loops().iter().filter(|own| own.is_innermost && own.parent.is_some()).collect();
    if inner.is_empty() {
        return Vec::new();
    }
    let liveness = Liveness::with_cfg(function, &cfg);
    let infos: Vec<LoopInfo> =
        inner.into_iter().filter_map(|own| LoopInfo::of(function, &cfg, &liveness, own).ok()).collect();
    let mut reports = Vec::new();
    for info in infos {
        let Some((count, insts)) = straight(&mut Builder::new(function, lowering), &info) else { continue };
        // The source passes the head in every trip, so the two no longer meet there.
        (function[info.head].insts, function[info.head].is_anchor) = (insts, false);
        let trips = Trips { min: count, max: Some(count), factor: count };
        reports.push(LoopReport { block: info.head, trips, outcome: Err(Obstacle::WrittenOut.into()), search: None });
    }
    if !reports.is_empty() {
        split_webs(function);
    }
    reports
}

/// The trip count of the loop, and all its iterations.
fn straight(builder: &mut Builder<'_, '_>, info: &LoopInfo) -> Option<(u32, Vec<Inst>)> {
    let Word::Number(count @ 1..=MAX_TRIPS) =
        info.counter.as_ref()?.count(builder, info.trips.min, &info.known).ok()?
    else {
        return None;
    };
    builder.insts.clear();
    let single = Body::counted(builder, info).ok().filter(|body| count as usize * body.insts.len() <= MAX_INSTS)?;
    Some((count as u32, [single.repeated(count as u32, &[]).insts, single.finish].concat()))
}
