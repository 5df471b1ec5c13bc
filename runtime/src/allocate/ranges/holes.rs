//! Groups gaps into the holes that go to memory together.
//!
//! Spilling a gap that reaches the end of its block is of most use if the atom stays in memory until it is next named.
//! But pressure outside a loop must not put a reload inside it. So each gap has a level, the depth of the innermost
//! loop around it that names the atom, and a hole spreads over edges only within one level. An atom that merely lives
//! through a loop has one hole from before it to after it.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{AtomId, Hole, HoleId, KnotId, Ranges, StopId, StopKind};
use crate::analysis::{Cfg, LoopId, UnionFind};
use crate::code::{BlockId, Function};

/// How many of the loops around a block are looked at, so that a deep nest takes linear time. Written code has fewer.
const MAX_NESTING: usize = 16;

pub(super) fn find(function: &Function<'_>, cfg: &Cfg, ranges: &mut Ranges) {
    let mentions = Mentions::of(cfg, ranges);
    mark_entries(function, cfg, &mentions, ranges);
    let is_open = |stop: &StopId| ranges[*stop].previous.is_some() && !ranges.gap(*stop).is_empty();
    for gap in ranges.stops.indices().filter(is_open).collect::<Vec<_>>() {
        ranges.stops[gap].hole = Some(HoleId::new(0));
    }

    let mut sets = UnionFind::default();
    ranges.stops.iter().for_each(|_| _ = sets.add());
    let (optional, mut outer) = (optional_knots(ranges), Vec::new());
    for &knot in &optional {
        let first = ranges[knot].stops[0];
        let gaps = || ranges[knot].stops.iter().flat_map(|&stop| ranges.gaps_at(stop)).map(|(gap, _)| gap);
        let level =
            |gap: StopId| mentions.level(cfg, ranges[gap].atom, ranges.timeline.block(ranges[gap].points.start));
        let deepest = gaps().map(level).max();
        // The knot takes part under the number of a new member.
        let member = sets.add();
        for gap in gaps() {
            if Some(level(gap)) == deepest { sets.union(member, gap.index()) } else { outer.push((first, gap)) }
        }
    }

    let mut holes: Vec<Option<HoleId>> = vec![None; sets.len()];
    let mut hole_of = |member: usize, ranges: &mut Ranges| {
        *holes[sets.find(member)].get_or_insert_with(|| ranges.holes.push(Hole::default()))
    };
    for (&knot, member) in optional.iter().zip(ranges.stops.len()..) {
        let hole = hole_of(member, ranges);
        ranges.knots[knot].hole = Some(hole);
        ranges.holes[hole].knots.push(knot);
    }
    for gap in ranges.stops.indices() {
        if ranges[gap].hole.is_some() {
            let hole = hole_of(gap.index(), ranges);
            let price = if ranges[ranges[gap].knot].hole == Some(hole) { 0 } else { ranges.reload_price(gap) };
            ranges.stops[gap].hole = Some(hole);
            ranges.holes[hole].gaps.push(gap);
            ranges.holes[hole].price += price;
        }
    }
    for (stop, gap) in outer {
        if let (Some(inner), Some(outer)) = (ranges[ranges[stop].knot].hole, ranges[gap].hole) {
            ranges.holes[inner].outer.push(outer);
        }
    }
}

/// The knots that only join blocks.
fn optional_knots(ranges: &Ranges) -> Vec<KnotId> {
    let mut is_needed: IndexVec<KnotId, bool> = index_vec![false; ranges.knots.len()];
    ranges.ends.iter().for_each(|&stop| is_needed[ranges[stop].knot] = true);
    ranges.stops.iter().filter(|stop| stop.kind == StopKind::Operand).for_each(|stop| is_needed[stop.knot] = true);
    is_needed.indices().filter(|&knot| !is_needed[knot]).collect()
}

/// Decides at which entries a store stops on its way up to the writes: after a loop that keeps writing the atom, and
/// after a write that no store can follow.
fn mark_entries(function: &Function<'_>, cfg: &Cfg, mentions: &Mentions, ranges: &mut Ranges) {
    let mut is_sealed: IndexVec<KnotId, bool> = index_vec![false; ranges.knots.len()];
    for stop in ranges.stops.iter().filter(|stop| stop.writes && stop.kind == StopKind::Operand) {
        let extent = ranges.timeline.extent(stop.points.start);
        is_sealed[stop.knot] |= stop.points.end > extent.tail.points().start;
    }
    for stop in ranges.stops.iter_mut().filter(|stop| matches!(stop.kind, StopKind::Entry { .. })) {
        let block = ranges.timeline.block(stop.points.start);
        let writes = |id: LoopId| mentions.0.get(&(stop.atom, id)) == Some(&true);
        let leaves_writer =
            |&from: &BlockId| cfg.loop_of(from).is_some_and(|id| !cfg.contains(id, block) && writes(id));
        let follows_writes = is_sealed[stop.knot] || cfg.predecessors(block).iter().any(leaves_writer);
        let takes_store = follows_writes && function[block].pipelined.is_none();
        stop.kind = StopKind::Entry { takes_store, varies: cfg.loop_of(block).is_some_and(writes) };
    }
}

/// The loops that name each atom which lives across blocks, and whether they write it.
struct Mentions(FxHashMap<(AtomId, LoopId), bool>);

impl Mentions {
    fn of(cfg: &Cfg, ranges: &Ranges) -> Self {
        let mut is_global: IndexVec<AtomId, bool> = index_vec![false; ranges.atoms.len()];
        ranges.stops.iter().filter(|stop| stop.kind != StopKind::Operand).for_each(|stop| is_global[stop.atom] = true);
        let mut mentions = FxHashMap::default();
        for stop in ranges.stops.iter().filter(|stop| stop.kind == StopKind::Operand && is_global[stop.atom]) {
            for id in loops_around(cfg, ranges.timeline.block(stop.points.start)) {
                *mentions.entry((stop.atom, id)).or_default() |= stop.writes;
            }
        }
        Self(mentions)
    }

    fn level(&self, cfg: &Cfg, atom: AtomId, block: BlockId) -> u32 {
        let home = loops_around(cfg, block).find(|&id| self.0.contains_key(&(atom, id)));
        home.map_or(0, |id| cfg.depth(cfg.loops()[id].header))
    }
}

fn loops_around(cfg: &Cfg, block: BlockId) -> impl Iterator<Item = LoopId> + '_ {
    std::iter::successors(cfg.loop_of(block), |&id| cfg.loops()[id].parent).take(MAX_NESTING)
}
