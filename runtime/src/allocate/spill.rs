//! Chooses the holes that go to memory, so that no point needs more units than there are.
//!
//! For one block and equal prices, Belady's rule is the best possible: at a point that is over the limit, spill what
//! is needed again last. This generalises it. The blocks are swept from the hottest down, and the hole that is spilled
//! is the one that covers the most crowded points still ahead for its price. So what only lives through a loop goes
//! first, then constants and what is stored already. A greedy choice can be made needless by later ones, so at the end
//! each hole that now fits is taken back.

use std::cmp::Reverse;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::RegSet;

use super::ranges::{HoleId, Ranges, StopId};
use super::timeline::Point;
use crate::code::Function;

/// Which holes are in memory.
#[derive(Clone, Debug)]
pub(super) struct Residence {
    is_spilled: IndexVec<HoleId, bool>,
}

impl Residence {
    /// Whether `hole` is one that is in memory.
    pub fn is_spilled(&self, hole: Option<HoleId>) -> bool {
        hole.is_some_and(|hole| self.is_spilled[hole])
    }

    /// Spills `hole` and what must go with it. Returns those that were not spilled before.
    pub fn spill(&mut self, ranges: &Ranges, hole: HoleId) -> Vec<HoleId> {
        let (mut pending, mut spilled) = (vec![hole], Vec::new());
        while let Some(hole) = pending.pop() {
            if !std::mem::replace(&mut self.is_spilled[hole], true) {
                spilled.push(hole);
                pending.extend(&ranges[hole].outer);
            }
        }
        spilled
    }
}

pub(super) fn relieve(function: &Function<'_>, ranges: &Ranges) -> Residence {
    let residence = Residence { is_spilled: index_vec![false; ranges.holes.len()] };
    let mut spiller =
        Spiller { ranges, residence, is_stored: index_vec![false; ranges.stops.len()], chosen: Vec::new() };
    let pools = pools(function, ranges).into_iter().map(|units| Pool::of(ranges, units));
    let mut pools: Vec<_> = pools.filter(|pool| pool.room.iter().any(|&room| room < 0)).collect();
    let mut blocks: Vec<_> = function.layout().map(|block| ranges.timeline.extents[block]).collect();
    blocks.sort_by_key(|extent| Reverse(extent.frequency));
    for pool in &pools {
        let survey = Survey::of(ranges, pool);
        blocks.iter().for_each(|extent| spiller.sweep(pool, &survey, extent.points()));
    }
    for pool in &mut pools {
        pool.count(ranges, Some(&spiller.residence));
    }
    spiller.take_back(&mut pools);
    spiller.residence
}

/// The sets of units for which atoms compete, smallest first.
fn pools(function: &Function<'_>, ranges: &Ranges) -> Vec<RegSet> {
    let mut wanted: Vec<RegSet> = Vec::new();
    for atom in ranges.atoms.iter().filter(|atom| !atom.hull.is_empty()) {
        if !wanted.contains(&atom.units) {
            wanted.push(atom.units);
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

/// A stretch of one block over which some units are taken.
#[derive(Clone, Debug)]
struct Claim {
    points: Range<Point>,
    units: u8,
    hole: Option<HoleId>,
}

/// Units that some atoms cannot do without.
struct Pool {
    units: RegSet,
    /// The units left over at each point.
    room: Vec<i32>,
}

impl Pool {
    fn of(ranges: &Ranges, units: RegSet) -> Self {
        let mut pool = Self { units, room: Vec::new() };
        pool.count(ranges, None);
        pool
    }

    fn holds(&self, ranges: &Ranges, stop: StopId) -> bool {
        (ranges[ranges[stop].atom].units - self.units).is_empty()
    }

    fn claims<'a>(&'a self, ranges: &'a Ranges) -> impl Iterator<Item = Claim> + 'a {
        let fixed = ranges.fixed.iter().filter(|(unit, _)| self.units.contains(*unit));
        let stops = ranges.stops.indices().filter(|&stop| self.holds(ranges, stop));
        let own = stops.flat_map(|stop| [gap_claim(ranges, stop), stop_claim(ranges, stop)]);
        let fixed = fixed.map(|(_, points)| Claim { points: points.clone(), units: 1, hole: None });
        fixed.chain(own).filter(|claim| !claim.points.is_empty())
    }

    fn count(&mut self, ranges: &Ranges, residence: Option<&Residence>) {
        let mut room = vec![0; ranges.timeline.end() as usize + 1];
        self.claims(ranges).filter(|claim| !residence.is_some_and(|now| now.is_spilled(claim.hole))).for_each(
            |claim| {
                room[claim.points.start as usize] -= i32::from(claim.units);
                room[claim.points.end as usize] += i32::from(claim.units);
            },
        );
        room.iter_mut().fold(self.units.len() as i32, |before, change| {
            *change += before;
            *change
        });
        self.room = room;
    }
}

fn gap_claim(ranges: &Ranges, gap: StopId) -> Claim {
    Claim { points: ranges.gap(gap), units: ranges.part(gap).lanes, hole: ranges[gap].hole }
}

fn stop_claim(ranges: &Ranges, stop: StopId) -> Claim {
    Claim { points: ranges[stop].points.clone(), units: ranges.part(stop).lanes, hole: ranges[ranges[stop].knot].hole }
}

/// A pool's claims in order, and where it is crowded before anything is spilled.
struct Survey {
    claims: Vec<Claim>,
    /// The crowded points before each point, weighted by frequency.
    crowding: Vec<f64>,
    /// The crowding that each hole covers.
    covered: IndexVec<HoleId, f64>,
}

impl Survey {
    fn of(ranges: &Ranges, pool: &Pool) -> Self {
        let mut claims: Vec<_> = pool.claims(ranges).collect();
        claims.sort_by_key(|claim| claim.points.start);
        let weights =
            (0..).zip(&pool.room).map(|(point, &room)| if room < 0 { ranges.timeline.frequency(point) } else { 0 });
        let crowding = weights.scan(0.0, |sum, weight| Some(std::mem::replace(sum, *sum + weight as f64))).collect();
        let mut survey = Self { claims: Vec::new(), crowding, covered: index_vec![0.0; ranges.holes.len()] };
        for (hole, claim) in claims.iter().filter_map(|claim| Some((claim.hole?, claim))) {
            survey.covered[hole] += survey.between(claim.points.clone());
        }
        Self { claims, ..survey }
    }

    fn between(&self, points: Range<Point>) -> f64 {
        self.crowding[points.end as usize] - self.crowding[points.start as usize]
    }
}

struct Spiller<'a> {
    ranges: &'a Ranges,
    residence: Residence,
    /// The writes that some spill already has to store.
    is_stored: IndexVec<StopId, bool>,
    /// The spilled holes, each with the point that it was spilled for.
    chosen: Vec<(HoleId, Point)>,
}

impl Spiller<'_> {
    fn sweep(&mut self, pool: &Pool, survey: &Survey, block: Range<Point>) {
        if survey.between(block.clone()) == 0.0 {
            return;
        }
        let limit = pool.units.len();
        let mut active: Vec<&Claim> = Vec::new();
        let claims = &survey.claims[survey.claims.partition_point(|claim| claim.points.start < block.start)..];
        for starting in claims.chunk_by(|left, right| left.points.start == right.points.start) {
            let point = starting[0].points.start;
            if point >= block.end {
                break;
            }
            active.extend(starting);
            if pool.room[point as usize] >= 0 {
                continue;
            }
            active.retain(|claim| claim.points.end > point && !self.residence.is_spilled(claim.hole));
            let taken: usize = active.iter().map(|claim| usize::from(claim.units)).sum();
            if taken > limit {
                self.make_room(survey, &active, point, taken - limit);
            }
        }
    }

    fn make_room(&mut self, survey: &Survey, active: &[&Claim], point: Point, mut excess: usize) {
        let worth = |claim: &Claim, hole: HoleId| {
            let ahead = survey.covered[hole] - survey.between(claim.points.start..point);
            // Of holes that cover the same, the one that ends later leaves its reload more room.
            let reach = f64::from(claim.points.end - point) / 1024.0;
            (ahead + reach) * f64::from(claim.units).min(excess as f64 * 2.0) / self.price(hole).max(1) as f64
        };
        let candidate = |claim: &&Claim| claim.hole.map(|hole| (worth(claim, hole), hole, claim.units));
        let mut candidates: Vec<_> = active.iter().filter_map(candidate).collect();
        candidates.sort_unstable_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(&right.1)));
        for (_, hole, units) in candidates {
            for spilled in self.residence.spill(self.ranges, hole) {
                self.chosen.push((spilled, point));
                self.ranges[spilled].gaps.iter().for_each(|&gap| self.is_stored[self.ranges.store_for(gap).0] = true);
            }
            excess = excess.saturating_sub(units.into());
            if excess == 0 {
                break;
            }
        }
    }

    fn price(&self, hole: HoleId) -> u64 {
        let ranges = self.ranges;
        let starts_it =
            |gap: &&StopId| ranges[**gap].previous.is_some_and(|stop| ranges[ranges[stop].knot].hole != Some(hole));
        let stores = ranges[hole].gaps.iter().filter(starts_it).map(|&gap| ranges.store_for(gap));
        ranges[hole].price + stores.filter(|&(source, _)| !self.is_stored[source]).map(|(_, price)| price).sum::<u64>()
    }

    /// Keeps in registers after all each spilled hole that fits, dearest first.
    fn take_back(&mut self, pools: &mut [Pool]) {
        let ranges = self.ranges;
        self.chosen.sort_by_key(|&(hole, _)| Reverse(ranges[hole].price));
        for &(hole, reason) in &self.chosen {
            let stops = || ranges[hole].knots.iter().flat_map(|&knot| &ranges[knot].stops).copied();
            let Some(sample) = ranges[hole].gaps.iter().copied().chain(stops()).next() else { continue };
            let gaps = || ranges[hole].gaps.iter().map(|&gap| ranges.gap(gap));
            let points = || gaps().chain(stops().map(|stop| ranges[stop].points.clone()));
            let units = i32::from(ranges.part(sample).lanes);
            let is_bound =
                ranges[hole].gaps.iter().flat_map(|&gap| [Some(gap), ranges[gap].previous]).flatten().any(|end| {
                    let inner = ranges[ranges[end].knot].hole;
                    inner != Some(hole) && self.residence.is_spilled(inner)
                });
            let fits = |pool: &Pool| {
                let has_room = |point: Point| pool.room[point as usize] >= units;
                (has_room(reason) || !points().any(|points| points.contains(&reason)))
                    && points().flatten().all(has_room)
            };
            if !is_bound && pools.iter().filter(|pool| pool.holds(ranges, sample)).all(fits) {
                self.residence.is_spilled[hole] = false;
                for pool in pools.iter_mut().filter(|pool| pool.holds(ranges, sample)) {
                    points().flatten().for_each(|point| pool.room[point as usize] -= units);
                }
            }
        }
    }
}
