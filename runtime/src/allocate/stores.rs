//! Decides where spilled subranges are stored, and in which slots.
//!
//! A store goes directly after the write whose result is needed in memory, so it is made once however often the subrange
//! is reloaded, and outside any loop that only reads it. It stops short of a loop that keeps writing the subrange.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use index_vec::{IndexVec, index_vec};

use super::assign::{Assignment, Route};
use super::points::Point;
use super::ranges::{Ranges, SegmentId, SubRangeId, UseId, UseKind};
use crate::code::Function;

/// The greatest alignment of a slot, in bytes, unless one register unit is wider. It is what [`Frame::spill_bytes`](crate::Frame::spill_bytes) promises.
const MAX_ALIGNMENT: u32 = 8;

/// The use points after which a subrange is stored, and those before which it is reloaded, each in the order of the
/// code.
pub(super) fn transfers(ranges: &Ranges, assignment: &Assignment) -> (Vec<UseId>, Vec<UseId>) {
    let is_spilled = |segment: SegmentId| assignment.routes[segment] == Route::Spilled;
    let has_register = |at: UseId| assignment.units[ranges[at].tied].is_some();
    let spilled = ranges.uses.indices().filter(|&segment| is_spilled(segment));
    let reloads = spilled.clone().filter(|&end| has_register(end)).collect();

    // Memory has to be up to date wherever a subrange leaves its register, unless it is a constant. Walk back from each
    // such place to the writes that reach it.
    let stored = spilled.filter(|&segment| ranges.subrange(segment).remat.is_empty());
    let mut pending: Vec<_> =
        stored.filter_map(|segment| ranges[segment].previous).filter(|&at| has_register(at)).collect();
    let mut is_seen: IndexVec<UseId, bool> = index_vec![false; ranges.uses.len()];
    let mut stores = Vec::new();
    while let Some(at) = pending.pop() {
        match ranges[at].kind {
            _ if std::mem::replace(&mut is_seen[at], true) => {}
            _ if ranges[at].writes => stores.push(at),
            UseKind::Entry { takes_store: true, .. } => stores.push(at),
            UseKind::Entry { .. } => pending.extend(ranges.exits_before(at)),
            // What has just been reloaded is in memory still.
            _ => pending.extend(ranges[at].previous.filter(|_| !is_spilled(at))),
        }
    }
    debug_assert!(stores.iter().all(|&at| has_register(at)), "only a register can be stored");
    stores.sort_unstable();
    (stores, reloads)
}

/// The offset of each of `spilled` in the spill area, and the size of that area.
///
/// Subranges of one size share a slot if their lives do not overlap. The slot that has been free the longest is reused,
/// to keep the false dependences far apart. The widest slots come first, where short offset fields reach them.
pub(super) fn slots(
    function: &Function<'_>,
    ranges: &Ranges,
    mut spilled: Vec<SubRangeId>,
) -> (IndexVec<SubRangeId, u32>, u32) {
    let bytes = |id: SubRangeId| u32::from(function.bytes(ranges[id].part));
    spilled.sort_by_cached_key(|&id| (Reverse(bytes(id)), ranges[id].hull.start, id));
    spilled.dedup();
    let (mut offsets, mut size) = (index_vec![0; ranges.subranges.len()], 0_u32);
    for same_size in spilled.chunk_by(|&left, &right| bytes(left) == bytes(right)) {
        // A linear scan, with the slots of this size by the point at which each becomes free.
        let mut slots: BinaryHeap<Reverse<(Point, u32)>> = BinaryHeap::new();
        for &id in same_size {
            match slots.peek() {
                Some(&Reverse((free_from, offset))) if free_from <= ranges[id].hull.start => {
                    offsets[id] = offset;
                    slots.pop();
                }
                _ => {
                    let greatest = MAX_ALIGNMENT.max(bytes(id) / u32::from(ranges[id].part.lanes));
                    offsets[id] = size.next_multiple_of(bytes(id).next_power_of_two().min(greatest));
                    size = offsets[id] + bytes(id);
                }
            }
            slots.push(Reverse((ranges[id].hull.end, offsets[id])));
        }
    }
    (offsets, size)
}
