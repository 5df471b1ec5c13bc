//! Chooses the regions that go to memory, so that no point needs more units than there are.
//!
//! For one block and equal prices, Belady's rule is the best possible: at a point that is over the limit, spill what
//! is needed again last. This generalises it. The blocks are swept from the hottest down, and the region that is spilled
//! is the one that covers the most crowded points still ahead for its price. So what only lives through a loop goes
//! first, then constants and what is stored already. A greedy choice can be made needless by later ones, so at the end
//! each region that now fits is taken back.

use std::cmp::Reverse;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use log::trace;
use pipewright_mdl::RegSet;

use super::points::Point;
use super::ranges::{Ranges, RegionId, SegmentId, TiedId, UseId};
use crate::code::Function;

/// What each point that a region reaches ahead is worth, beside the frequency of each crowded one. It is so small that
/// it only decides between regions which cover the same crowded points.
const REACH_WORTH: f64 = 1.0 / 1024.0;
/// A wide subrange is worth its lanes, but no more than this many times the lanes that are missing. The rest may help
/// at the next point, or be wasted. It was tuned on the corpus's NEON kernels.
const MAX_OVERSHOOT: f64 = 2.0;

/// What is in memory. Where tied uses are, so are the segments that meet there.
#[derive(Clone, Debug)]
pub(super) struct Spills {
    regions: IndexVec<RegionId, bool>,
    pub segments: IndexVec<SegmentId, bool>,
    pub tied: IndexVec<TiedId, bool>,
}

impl Spills {
    /// Spills `region` and its outer regions. Returns those that were not spilled before.
    pub fn spill(&mut self, ranges: &Ranges, region: RegionId) -> Vec<RegionId> {
        let (mut pending, mut spilled) = (vec![region], Vec::new());
        while let Some(region) = pending.pop() {
            if !self.regions[region] {
                self.set(ranges, region, true);
                spilled.push(region);
                pending.extend(&ranges[region].outer);
            }
        }
        spilled
    }

    fn set(&mut self, ranges: &Ranges, region: RegionId, is_spilled: bool) {
        self.regions[region] = is_spilled;
        for &segment in &ranges[region].segments {
            self.segments[segment] = is_spilled;
        }
        for &tied in &ranges[region].tied {
            self.tied[tied] = is_spilled;
        }
    }
}

/// Spills until every point fits, or until only what needs a register there is left. Assignment finds out which.
pub(super) fn choose_spills(function: &Function<'_>, ranges: &Ranges) -> Spills {
    let spills = Spills {
        regions: index_vec![false; ranges.regions.len()],
        segments: index_vec![false; ranges.uses.len()],
        tied: index_vec![false; ranges.tied.len()],
    };
    let pools = pools(function, ranges).into_iter().map(|units| Pool::of(ranges, units, &spills));
    let crowded: Vec<Pool> = pools.filter(|pool| pool.room.iter().any(|&room| room < 0)).collect();
    let mut blocks: Vec<_> = function.layout().map(|block| ranges.program.extents[block]).collect();
    blocks.sort_by_key(|extent| Reverse(extent.frequency));

    let mut spiller = Spiller { ranges, spills, is_stored: index_vec![false; ranges.uses.len()], chosen: Vec::new() };
    for pool in &crowded {
        trace!("a pool of {} units lacks up to {}", pool.units.len(), -pool.room.iter().min().unwrap_or(&0));
        let crowding = Crowding::of(ranges, pool);
        for extent in blocks.iter().filter(|extent| crowding.within(extent.points()) > 0.0) {
            spiller.sweep(pool, &crowding, extent.points());
        }
    }
    let mut relieved: Vec<Pool> = crowded.iter().map(|pool| Pool::of(ranges, pool.units, &spiller.spills)).collect();
    spiller.take_back(&mut relieved);
    spiller.spills
}

/// The sets of units for which subranges compete: those that some subrange is confined to, and the banks around them.
/// The smallest come first, since a spill that relieves one relieves the larger ones too.
fn pools(function: &Function<'_>, ranges: &Ranges) -> Vec<RegSet> {
    let mut wanted: Vec<RegSet> = Vec::new();
    for subrange in ranges.subranges.iter().filter(|subrange| !subrange.hull.is_empty()) {
        if !wanted.contains(&subrange.units) {
            wanted.push(subrange.units);
        }
    }
    for bank in function.machine.registers.banks.iter().map(|bank| bank.units & function.allocatable) {
        if !wanted.contains(&bank) && wanted.iter().any(|&units| (units - bank).is_empty()) {
            wanted.push(bank);
        }
    }
    wanted.sort_by_key(RegSet::len);
    wanted
}

/// Points of one block over which some units are taken: a segment, a use point, or the life of a machine register.
#[derive(Clone, Debug)]
struct Interval {
    points: Range<Point>,
    units: u8,
    /// The region whose spill would free them.
    region: Option<RegionId>,
}

/// Units that some subranges cannot do without.
struct Pool {
    units: RegSet,
    /// The units left over at each point. A point is *crowded* if this is negative.
    room: Vec<i32>,
}

impl Pool {
    /// The pool of `units`, with the room that `spills` leave in it.
    fn of(ranges: &Ranges, units: RegSet, spills: &Spills) -> Self {
        let in_registers = |interval: &Interval| !interval.region.is_some_and(|region| spills.regions[region]);
        let taken = intervals(ranges, units).filter(in_registers).map(|interval| (interval.points, interval.units));
        Self { units, room: ranges.program.room(units.len(), taken) }
    }
}

/// Whether the subrange of `at` can lie nowhere but in `pool`.
fn is_confined(ranges: &Ranges, at: UseId, pool: RegSet) -> bool {
    (ranges.subrange(at).units - pool).is_empty()
}

/// All that takes units of `pool` before anything is spilled.
fn intervals(ranges: &Ranges, pool: RegSet) -> impl Iterator<Item = Interval> + '_ {
    let fixed = ranges.fixed.iter().filter(move |(unit, _)| pool.contains(*unit));
    let fixed = fixed.map(|(_, points)| Interval { points: points.clone(), units: 1, region: None });
    let values = ranges.uses.indices().filter(move |&at| is_confined(ranges, at, pool)).flat_map(|at| {
        let units = ranges.part(at).lanes;
        let segment = Interval { points: ranges.segment(at), units, region: ranges[at].region };
        [segment, Interval { points: ranges[at].points.clone(), units, region: ranges[ranges[at].tied].region }]
    });
    fixed.chain(values).filter(|interval| !interval.points.is_empty())
}

/// Where a pool is crowded before anything is spilled. Each crowded point weighs the frequency of its block.
struct Crowding {
    /// The pool's intervals, by their starts.
    intervals: Vec<Interval>,
    /// The weight of the crowded points before each point.
    before: Vec<f64>,
    /// The weight of those that each region covers.
    covered: IndexVec<RegionId, f64>,
}

impl Crowding {
    fn of(ranges: &Ranges, pool: &Pool) -> Self {
        let mut intervals: Vec<_> = intervals(ranges, pool.units).collect();
        intervals.sort_by_key(|interval| interval.points.start);
        let weights =
            (0..).zip(&pool.room).map(|(point, &room)| if room < 0 { ranges.program.frequency(point) } else { 0 });
        let before = weights.scan(0.0, |sum, weight| Some(std::mem::replace(sum, *sum + weight as f64))).collect();
        let mut crowding = Self { intervals: Vec::new(), before, covered: index_vec![0.0; ranges.regions.len()] };
        for (region, interval) in intervals.iter().filter_map(|interval| Some((interval.region?, interval))) {
            crowding.covered[region] += crowding.within(interval.points.clone());
        }
        Self { intervals, ..crowding }
    }

    /// The weight of the crowded ones among `points`.
    fn within(&self, points: Range<Point>) -> f64 {
        self.before[points.end as usize] - self.before[points.start as usize]
    }
}

struct Spiller<'a> {
    ranges: &'a Ranges,
    spills: Spills,
    /// The writes that some spill already has to store.
    is_stored: IndexVec<UseId, bool>,
    /// The spilled regions, each with the point that it was spilled for.
    chosen: Vec<(RegionId, Point)>,
}

impl Spiller<'_> {
    /// Goes through the points of `block`, and spills wherever the pool is still crowded.
    fn sweep(&mut self, pool: &Pool, crowding: &Crowding, block: Range<Point>) {
        // No interval crosses the end of a block, and pressure can only rise where one starts.
        let starting_before = |point: Point| crowding.intervals.partition_point(|other| other.points.start < point);
        let intervals = &crowding.intervals[starting_before(block.start)..starting_before(block.end)];
        let mut active: Vec<&Interval> = Vec::new();
        for starting in intervals.chunk_by(|left, right| left.points.start == right.points.start) {
            let point = starting[0].points.start;
            active.extend(starting);
            // The room was counted before any spill, so it only says where to look. The active intervals say how
            // much is still missing.
            if pool.room[point as usize] < 0 {
                let is_spilled =
                    |interval: &Interval| interval.region.is_some_and(|region| self.spills.regions[region]);
                active.retain(|interval| interval.points.end > point && !is_spilled(interval));
                let taken: usize = active.iter().map(|interval| usize::from(interval.units)).sum();
                if taken > pool.units.len() {
                    self.make_room(crowding, &active, point, taken - pool.units.len());
                }
            }
        }
    }

    /// Frees `missing` units at `point`, by spilling the `active` regions that are worth most for their price.
    fn make_room(&mut self, crowding: &Crowding, active: &[&Interval], point: Point, mut missing: usize) {
        let worth = |interval: &Interval, region: RegionId| {
            // The crowded points that the sweep has passed fit already, so a spill gains nothing there.
            let ahead = crowding.covered[region] - crowding.within(interval.points.start..point);
            // Of regions that cover the same, the one that ends later leaves its reload more room.
            let reach = f64::from(interval.points.end - point) * REACH_WORTH;
            let lanes = f64::from(interval.units).min(missing as f64 * MAX_OVERSHOOT);
            (ahead + reach) * lanes / self.price(region).max(1) as f64
        };
        let candidate = |interval: &&Interval| interval.region.map(|id| (worth(interval, id), id, interval.units));
        let mut candidates: Vec<_> = active.iter().filter_map(candidate).collect();
        candidates.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
        for (worth, region, units) in candidates {
            trace!("point {point} lacks {missing} units: spill {region:?}, which is worth {worth:.3}");
            for spilled in self.spills.spill(self.ranges, region) {
                self.chosen.push((spilled, point));
                for &segment in &self.ranges[spilled].segments {
                    self.is_stored[self.ranges.store_for(segment).0] = true;
                }
            }
            missing = missing.saturating_sub(units.into());
            if missing == 0 {
                break;
            }
        }
    }

    /// The price of spilling `region` now: its reloads, and the stores that no earlier spill has paid for.
    fn price(&self, region: RegionId) -> u64 {
        let ranges = self.ranges;
        let enters = |&segment: &SegmentId| {
            ranges[segment].previous.is_some_and(|start| ranges[ranges[start].tied].region != Some(region))
        };
        let stores = ranges[region].segments.iter().copied().filter(enters).map(|segment| ranges.store_for(segment));
        let unpaid = stores.filter(|&(source, _)| !self.is_stored[source]);
        ranges[region].price + unpaid.map(|(_, price)| price).sum::<u64>()
    }

    /// Keeps in registers after all each spilled region that fits, dearest first.
    fn take_back(&mut self, pools: &mut [Pool]) {
        let ranges = self.ranges;
        self.chosen.sort_by_key(|&(region, _)| Reverse(ranges[region].price));
        for &(id, cause) in &self.chosen {
            let (segments, uses) = (ranges[id].segments.iter().copied(), ranges.uses_of(&ranges[id].tied));
            let Some(sample) = segments.clone().chain(uses.clone()).next() else { continue };
            let points = segments.clone().map(|segment| ranges.segment(segment));
            let points = points.chain(uses.map(|at| ranges[at].points.clone()));
            let units = i32::from(ranges.part(sample).lanes);

            // An outer region has to stay in memory as long as an inner one that it meets is there.
            let mut ends = segments.flat_map(|segment| [Some(segment), ranges[segment].previous]).flatten();
            let is_bound =
                ends.any(|end| self.spills.tied[ranges[end].tied] && ranges[ranges[end].tied].region != Some(id));
            // The point that it was spilled for is the likeliest to be full, so that is asked first.
            let fits = |pool: &Pool| {
                let has_room = |point: Point| pool.room[point as usize] >= units;
                (has_room(cause) || !points.clone().any(|points| points.contains(&cause)))
                    && points.clone().flatten().all(has_room)
            };
            if !is_bound && pools.iter().filter(|pool| is_confined(ranges, sample, pool.units)).all(fits) {
                trace!("{id:?} fits after all");
                self.spills.set(ranges, id, false);
                for pool in pools.iter_mut().filter(|pool| is_confined(ranges, sample, pool.units)) {
                    for point in points.clone().flatten() {
                        pool.room[point as usize] -= units;
                    }
                }
            }
        }
    }
}
