//! Shares the steps of a search among the regions of a function.
//!
//! A cycle saved is worth as much as its region runs often, so steps go by frequency and by length.

use super::Effort;
use crate::analysis::Cfg;
use crate::code::Function;
use crate::cost::Region;

/// A function without loops gets this many times fewer steps: its caller may be hot, but nothing says so.
const WITHOUT_LOOPS: u64 = 16;

/// A region with fewer instructions than this has so few orders that it needs fewer steps for each of them.
const FULL_LENGTH: u128 = 64;

/// The regions that have something to move, each with its share of `effort`.
pub(super) fn funded(function: &Function<'_>, effort: Effort) -> Vec<(Region, u64)> {
    let cfg = Cfg::of(function);
    let mut regions = Region::all(function, &cfg);
    regions.retain(|region| region.movable.iter().any(|positions| positions.len() > 1));
    let has_loops = regions.iter().any(|region| cfg.loop_of(region.last()).is_some());
    let frequency = |region: &Region| u128::from(cfg.frequency(region.blocks[0]));
    let least = if has_loops { Cfg::ONCE } else { Cfg::ONCE * WITHOUT_LOOPS };
    let hottest = regions.iter().map(frequency).fold(least.into(), u128::max);
    let wanted = |region: &Region| {
        let count = region.movable.iter().map(|positions| positions.len() as u128).sum::<u128>();
        u128::from(effort.per_inst) * count * count.min(FULL_LENGTH) / FULL_LENGTH * frequency(region) / hottest
    };
    // If they want more than there is, all are cut back in proportion.
    let sum = regions.iter().map(wanted).sum::<u128>().max(effort.total.into()).max(1);
    let share = |region: Region| {
        let steps = wanted(&region) * u128::from(effort.total) / sum;
        (region, steps as u64)
    };
    regions.into_iter().map(share).filter(|&(_, steps)| steps > 0).collect()
}
