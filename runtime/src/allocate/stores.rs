//! Decides where spilled atoms are stored, and in which slots.
//!
//! A store goes directly after the write whose result is needed in memory, so it is made once however often the atom
//! is reloaded, and outside any loop that only reads it. It stops short of a loop that keeps writing the atom.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use index_vec::{IndexVec, index_vec};

use super::assign::{Assignment, Passage};
use super::ranges::{AtomId, Ranges, StopId, StopKind};
use super::timeline::Point;
use crate::code::Function;

/// The greatest alignment of a slot, in bytes.
const MAX_ALIGNMENT: u32 = 8;

/// The stops after which an atom is stored, and the stops before which it is reloaded, each in the order of the code.
pub(super) fn transfers(ranges: &Ranges, assignment: &Assignment) -> (Vec<StopId>, Vec<StopId>) {
    let is_spilled = |gap: StopId| assignment.gaps[gap] == Passage::Spilled;
    let is_held = |stop: StopId| assignment.units[ranges[stop].knot].is_some();
    let reloads = ranges.stops.indices().filter(|&gap| is_spilled(gap) && is_held(gap)).collect();

    let spilled = ranges.stops.indices().filter(|&gap| is_spilled(gap) && ranges[ranges[gap].atom].recipe.is_empty());
    let mut pending: Vec<_> = spilled.filter_map(|gap| ranges[gap].previous).filter(|&stop| is_held(stop)).collect();
    let mut is_seen: IndexVec<StopId, bool> = index_vec![false; ranges.stops.len()];
    let mut stores = Vec::new();
    while let Some(id) = pending.pop() {
        let stop = &ranges[id];
        match stop.kind {
            _ if std::mem::replace(&mut is_seen[id], true) => {}
            _ if stop.writes => stores.push(id),
            StopKind::Entry { takes_store: true, .. } => stores.push(id),
            StopKind::Entry { .. } => pending.extend(ranges.exits_before(id)),
            _ => pending.extend(stop.previous.filter(|_| !is_spilled(id))),
        }
    }
    stores.sort_unstable();
    (stores, reloads)
}

/// The offset of each of `atoms` in the spill area, and the size of that area.
///
/// Atoms of one size share a slot if their lives do not overlap. The slot that has been free the longest is reused, to
/// keep the false dependences far apart. The widest slots come first, where short offset fields reach them.
pub(super) fn slots(function: &Function<'_>, ranges: &Ranges, mut atoms: Vec<AtomId>) -> (IndexVec<AtomId, u32>, u32) {
    let bytes = |atom: AtomId| u32::from(function.bytes(ranges[atom].part));
    atoms.sort_by_cached_key(|&atom| (Reverse(bytes(atom)), ranges[atom].hull.start, atom));
    atoms.dedup();
    let (mut offsets, mut size) = (index_vec![0; ranges.atoms.len()], 0_u32);
    for alike in atoms.chunk_by(|&left, &right| bytes(left) == bytes(right)) {
        let mut taken: BinaryHeap<Reverse<(Point, u32)>> = BinaryHeap::new();
        for &atom in alike {
            let free = taken.peek().is_some_and(|Reverse((end, _))| *end <= ranges[atom].hull.start);
            offsets[atom] = if let Some(Reverse((_, offset))) = free.then(|| taken.pop()).flatten() {
                offset
            } else {
                let offset = size.next_multiple_of(bytes(atom).next_power_of_two().min(MAX_ALIGNMENT));
                size = offset + bytes(atom);
                offset
            };
            taken.push(Reverse((ranges[atom].hull.end, offsets[atom])));
        }
    }
    (offsets, size)
}
