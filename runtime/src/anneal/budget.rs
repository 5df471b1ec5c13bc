//! Shares the steps of a search among the regions of a function.

use super::Effort;
use crate::analysis::Cfg;
use crate::code::Function;
use crate::cost::Region;

/// Code outside loops is searched as if it ran this many times less often than an innermost loop.
const LOOP_WEIGHT: u64 = 16;

/// The regions that have something to move, each with its share of `effort`.
pub(super) fn funded(function: &Function<'_>, effort: Effort) -> Vec<(Region, u64)> {
    let cfg = Cfg::of(function);
    let mut regions = Region::all(function, &cfg);
    regions.retain(|region| region.movable.iter().any(|positions| positions.len() > 1));
    let frequency = |region: &Region| u128::from(cfg.frequency(region.blocks[0]));
    let straight = u128::from(cfg.frequency(Function::ENTRY)) * u128::from(LOOP_WEIGHT);
    let hottest = regions.iter().map(frequency).fold(straight.max(1), u128::max);
    // A few instructions have few orders, and are soon done with.
    let wanted = |region: &Region| {
        let count = region.movable.iter().map(|positions| positions.len() as u128).sum::<u128>();
        u128::from(effort.per_inst) * count * count.min(64) / 64 * frequency(region) / hottest
    };
    let sum = regions.iter().map(wanted).sum::<u128>().max(effort.total.into()).max(1);
    let share = |region: Region| {
        let steps = wanted(&region) * u128::from(effort.total) / sum;
        (region, steps as u64)
    };
    regions.into_iter().map(share).filter(|funded| funded.1 > 0).collect()
}
