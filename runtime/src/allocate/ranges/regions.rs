//! Groups segments into the regions that are sent to memory together.
//!
//! Spilling a segment that reaches the end of its block is of most use if the subrange stays in memory until it is next
//! named. But pressure outside a loop must not put a reload inside it. So each segment has a *level*, the depth of the
//! innermost loop around it that names the subrange, and a region spreads over edges only within one level. A subrange
//! that merely lives through a loop has one region from before the loop to after it.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{Ranges, RegionId, SegmentId, SpillRegion, SubRangeId, TiedId, UseKind};
use crate::analysis::{Cfg, LoopId, UnionFind};
use crate::code::{BlockId, Function};

/// How many of the loops around a block are looked at, so that a deep nest takes linear time. Written code has fewer.
const MAX_NESTING: usize = 16;

/// Makes the regions of `ranges`, whose uses are tied already.
pub(super) fn find(function: &Function<'_>, cfg: &Cfg, ranges: &mut Ranges) {
    let mentions = Mentions::of(cfg, ranges);
    mark_entries(function, cfg, &mentions, ranges);
    // Every segment with room for code will have a region. Until it is known, any marks the segment as such.
    for segment in ranges.uses.indices() {
        ranges.uses[segment].region = (!ranges.segment(segment).is_empty()).then_some(RegionId::new(0));
    }

    // The sets hold the segments, under their own numbers, and after them the tied uses that only join blocks. These
    // go with the deepest of the segments that meet there. The shallower ones are in outer regions.
    let mut sets = UnionFind::with_len(ranges.uses.len());
    let (joins, mut outer) = (joins(ranges), Vec::new());
    for &tied in &joins {
        let segments = || ranges[tied].uses.iter().flat_map(|&at| ranges.segments_at(at)).map(|(segment, _)| segment);
        let level = |segment: SegmentId| {
            mentions.level(cfg, ranges[segment].subrange, ranges.program.block(ranges[segment].points.start))
        };
        let (deepest, member) = (segments().map(level).max(), sets.add());
        for segment in segments() {
            if Some(level(segment)) == deepest {
                sets.union(member, segment.index())
            } else {
                outer.push((tied, segment))
            }
        }
    }

    // Each set becomes a region.
    let mut regions: Vec<Option<RegionId>> = vec![None; sets.len()];
    let mut region_of = |member: usize, ranges: &mut Ranges| {
        *regions[sets.find(member)].get_or_insert_with(|| ranges.regions.push(SpillRegion::default()))
    };
    for (&tied, member) in joins.iter().zip(ranges.uses.len()..) {
        let region = region_of(member, ranges);
        ranges.tied[tied].region = Some(region);
        ranges.regions[region].tied.push(tied);
    }
    for segment in ranges.uses.indices() {
        if ranges[segment].region.is_some() {
            let region = region_of(segment.index(), ranges);
            // A segment needs a reload at its end unless the region goes on from there.
            let goes_on = ranges[ranges[segment].tied].region == Some(region);
            ranges.regions[region].price += if goes_on { 0 } else { ranges.reload_price(segment) };
            ranges.regions[region].segments.push(segment);
            ranges.uses[segment].region = Some(region);
        }
    }
    for (tied, segment) in outer {
        if let (Some(inner), Some(outer)) = (ranges[tied].region, ranges[segment].region) {
            ranges.regions[inner].outer.push(outer);
        }
    }
}

/// The tied uses that only join blocks: no operand, input or output is among them.
fn joins(ranges: &Ranges) -> Vec<TiedId> {
    let mut needs_register: IndexVec<TiedId, bool> = index_vec![false; ranges.tied.len()];
    let operands = ranges.uses.iter().filter(|at| at.kind == UseKind::Operand);
    for at in operands.chain(ranges.inputs_and_outputs.iter().map(|&at| &ranges[at])) {
        needs_register[at.tied] = true;
    }
    needs_register.indices().filter(|&tied| !needs_register[tied]).collect()
}

/// Decides at which entries a store stops on its way up to the writes: after a loop that keeps writing the subrange,
/// and after a write that no store can follow.
fn mark_entries(function: &Function<'_>, cfg: &Cfg, mentions: &Mentions, ranges: &mut Ranges) {
    // A write by a terminator or a pipelined block leaves no room in its block. It is tied to the entries that follow.
    let mut is_written_last: IndexVec<TiedId, bool> = index_vec![false; ranges.tied.len()];
    for at in ranges.uses.iter().filter(|at| at.writes && at.kind == UseKind::Operand) {
        is_written_last[at.tied] |= at.points.end > ranges.program.extent(at.points.start).tail.points().start;
    }
    for entry in ranges.uses.iter_mut().filter(|at| matches!(at.kind, UseKind::Entry { .. })) {
        let block = ranges.program.block(entry.points.start);
        let writes = |id: LoopId| mentions.0.get(&(entry.subrange, id)) == Some(&true);
        let leaves_writer =
            |&from: &BlockId| cfg.loop_of(from).is_some_and(|id| !cfg.contains(id, block) && writes(id));
        let follows_writes = is_written_last[entry.tied] || cfg.predecessors(block).iter().any(leaves_writer);
        let takes_store = follows_writes && function[block].pipelined.is_none();
        entry.kind = UseKind::Entry { takes_store, varies: cfg.loop_of(block).is_some_and(writes) };
    }
}

/// The loops that name each subrange which lives across blocks, and whether they write it.
struct Mentions(FxHashMap<(SubRangeId, LoopId), bool>);

impl Mentions {
    fn of(cfg: &Cfg, ranges: &Ranges) -> Self {
        let mut is_global: IndexVec<SubRangeId, bool> = index_vec![false; ranges.subranges.len()];
        for at in &ranges.uses {
            is_global[at.subrange] |= at.kind != UseKind::Operand;
        }
        let mut mentions = FxHashMap::default();
        for at in ranges.uses.iter().filter(|at| at.kind == UseKind::Operand && is_global[at.subrange]) {
            for id in loops_around(cfg, ranges.program.block(at.points.start)) {
                *mentions.entry((at.subrange, id)).or_default() |= at.writes;
            }
        }
        Self(mentions)
    }

    /// The depth of the innermost loop around `block` that names `subrange`.
    fn level(&self, cfg: &Cfg, subrange: SubRangeId, block: BlockId) -> u32 {
        let naming = loops_around(cfg, block).find(|&id| self.0.contains_key(&(subrange, id)));
        naming.map_or(0, |id| cfg.depth(cfg.loops()[id].header))
    }
}

/// The loops around `block`, from the innermost out.
fn loops_around(cfg: &Cfg, block: BlockId) -> impl Iterator<Item = LoopId> + '_ {
    std::iter::successors(cfg.loop_of(block), |&id| cfg.loops()[id].parent).take(MAX_NESTING)
}
