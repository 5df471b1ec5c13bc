//! Bundles: how they are made and ordered, and how they take and give up their registers.

use std::cmp::Reverse;
use std::ops::Range;

use log::trace;
use pipewright_mdl::{RegSet, RegUnit, Register};
use smallvec::{SmallVec, smallvec};

use super::{Assigner, Occupant, Route};
use crate::allocate::points::Point;
use crate::allocate::ranges::{Ranges, SegmentId, TiedId, UseId, UseKind};
use crate::code::Part;

index_vec::define_index_type! { pub(super) struct BundleId = u32; }

/// A bundle that can lie in no more than one in this many units of its bank is narrow, and goes before all others. That
/// takes in predicates and the registers of a scalar operand, and leaves out the half of a bank that S registers have.
const NARROW_SHARE: usize = 4;

/// Tied uses of one value that get their registers together.
#[derive(Clone, Debug)]
pub(super) struct Bundle {
    pub tied: SmallVec<[TiedId; 4]>,
    /// The lanes that they span.
    pub part: Part,
    /// Where the first of those lanes may lie.
    pub starts: RegSet,
    /// When it takes which lanes.
    pub spans: SmallVec<[Span; 1]>,
    /// The split segments at its edges, each with the use point in this bundle and the one at its other end.
    pub splits: Vec<(SegmentId, UseId, UseId)>,
    /// Whether it is an end of some copy.
    pub has_copies: bool,
    /// Whether it has a segment at which it could be split.
    pub is_divisible: bool,
    /// How often others have thrown it out.
    pub evictions: u32,
    /// The unit of its first lane, once it is placed.
    pub first: Option<RegUnit>,
}

/// Some lanes of a bundle, counted from its first, and an unbroken run of points over which they are taken.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub lane: u8,
    pub lanes: u8,
    pub points: Range<Point>,
}

impl Span {
    /// Its register, if the bundle lies at `first`.
    #[inline]
    pub fn register(&self, first: RegUnit) -> Register {
        Register { first: first.plus(self.lane), lanes: self.lanes }
    }
}

impl Bundle {
    /// The register of `part`, which is some of its lanes, if it lies at `first`.
    pub fn register(&self, part: Part, first: RegUnit) -> Register {
        Register { first: first.plus(part.lane - self.part.lane), lanes: part.lanes }
    }
}

/// Where a bundle that spans `part` may start, as far as `tied` is concerned.
pub(super) fn starts_for(ranges: &Ranges, tied: TiedId, part: Part) -> RegSet {
    ranges[tied].starts.shifted_down(ranges[tied].part.lane - part.lane)
}

impl Assigner<'_, '_> {
    /// Makes bundles of those of `groups` that are in none, and not in memory. They are placed next.
    pub(super) fn enqueue(&mut self, groups: impl IntoIterator<Item = TiedId>) {
        let known = self.bundles.len();
        for tied in groups {
            if self.bundle_of[tied].is_none() && !self.spills.tied[tied] {
                let members = self.gather(tied);
                let bundle = self.describe(members);
                self.bundles.push(bundle);
            }
        }
        let mut new: Vec<_> = self.bundles.indices().skip(known).collect();
        new.sort_by_cached_key(|&bundle| Reverse((self.priority(&self.bundles[bundle]), bundle)));
        self.queue.extend(new);
    }

    /// All that held segments connect with `seed`, marked as the members of the next bundle.
    fn gather(&mut self, seed: TiedId) -> SmallVec<[TiedId; 4]> {
        let (ranges, id) = (self.ranges, self.bundles.next_idx());
        let (mut members, mut done): (SmallVec<[TiedId; 4]>, _) = (smallvec![seed], 0);
        self.bundle_of[seed] = Some(id);
        while let Some(&tied) = members.get(done) {
            done += 1;
            for (segment, other) in ranges[tied].uses.iter().flat_map(|&at| ranges.segments_at(at)) {
                let other = ranges[other].tied;
                if self.assignment.routes[segment] == Route::Held && self.bundle_of[other].replace(id).is_none() {
                    members.push(other);
                }
            }
        }
        members
    }

    /// The bundle that `tied` make up.
    fn describe(&self, tied: SmallVec<[TiedId; 4]>) -> Bundle {
        let ranges = self.ranges;
        let part = tied.iter().fold(ranges[tied[0]].part, |hull, &member| hull.hull(ranges[member].part));
        let starts = tied.iter().map(|&member| starts_for(ranges, member, part));
        let starts = starts.reduce(|common, allowed| common & allowed).unwrap_or_default();

        // Each use point takes its lanes for its own points, and for the segment before it if that is held.
        let (mut spans, mut splits, mut is_divisible) = (SmallVec::<[Span; 8]>::new(), Vec::new(), false);
        for at in ranges.uses_of(&tied) {
            let (is_held, Part { lane, lanes, .. }) = (self.is_held(at), ranges.part(at));
            let start = if is_held { ranges.segment(at).start } else { ranges[at].points.start };
            spans.push(Span { lane: lane - part.lane, lanes, points: start..ranges[at].points.end });
            is_divisible |= is_held;
            let split = ranges.segments_at(at).filter(|&(segment, _)| self.is_split(segment));
            splits.extend(split.map(|(segment, other)| (segment, at, other)));
        }
        // Spans of the same lanes that touch become one, so that most bundles are tested with one question.
        spans.sort_unstable_by_key(|span| (span.lane, span.points.start));
        spans.dedup_by(|next, last| {
            let continues = next.lane == last.lane && next.points.start <= last.points.end;
            if continues {
                last.points.end = last.points.end.max(next.points.end);
            }
            continues
        });
        let has_copies = tied.iter().any(|&member| !ranges[member].copies.is_empty());
        let spans = spans.into_iter().collect();
        Bundle { tied, part, starts, spans, splits, has_copies, is_divisible, evictions: 0, first: None }
    }

    /// Whether `segment` has room for code, and lies within one bundle.
    pub(super) fn is_held(&self, segment: SegmentId) -> bool {
        self.ranges[segment].region.is_some() && self.assignment.routes[segment] == Route::Held
    }

    /// Whether `segment` was split, and has not gone to memory with its region since.
    pub(super) fn is_split(&self, segment: SegmentId) -> bool {
        self.assignment.routes[segment] != Route::Held && !self.spills.segments[segment]
    }

    /// The key by which bundles are placed, the least first: narrow ones, then those that cross blocks from the hottest
    /// down, then wide ones, and then the order of the code.
    fn priority(&self, bundle: &Bundle) -> (bool, Reverse<u64>, Reverse<u8>, Point) {
        let (ranges, machine) = (self.ranges, self.function.machine);
        let bank = bundle.starts.iter().next().and_then(|unit| machine.registers.bank_of(unit));
        let choice = bundle.starts.len() * usize::from(bundle.part.lanes);
        let is_narrow = bank.is_none_or(|bank| choice * NARROW_SHARE <= machine[bank].units.len());
        let uses = ranges.uses_of(&bundle.tied);
        let is_global = uses.clone().any(|at| ranges[at].kind != UseKind::Operand)
            || self.function[ranges.program.block(bundle.spans[0].points.start)].pipelined.is_some();
        let frequency = if is_global { uses.map(|at| ranges.frequency(at)).max().unwrap_or(0) } else { 0 };
        let start = bundle.spans.iter().map(|span| span.points.start).min().unwrap_or(0);
        (!is_narrow, Reverse(frequency), Reverse(bundle.part.lanes), start)
    }

    /// Whether `bundle` can lie at `first`.
    #[inline]
    pub(super) fn fits(&self, bundle: BundleId, first: RegUnit) -> bool {
        let bundle = &self.bundles[bundle];
        bundle.starts.contains(first)
            && bundle.spans.iter().all(|span| self.occupancy.is_free(span.register(first), span.points.clone()))
    }

    /// Whether some segment leads from `bundle` to another through registers.
    pub(super) fn is_connected(&self, bundle: BundleId) -> bool {
        let mut segments = self.ranges.uses_of(&self.bundles[bundle].tied).flat_map(|at| self.ranges.segments_at(at));
        segments.any(|(segment, _)| matches!(self.assignment.routes[segment], Route::Split(_)))
    }

    /// The segments at the edges of `bundle` that are still split.
    fn splits_of(&self, bundle: BundleId) -> Vec<SegmentId> {
        let segments = self.bundles[bundle].splits.iter().map(|&(segment, ..)| segment);
        segments.filter(|&segment| self.is_split(segment)).collect()
    }

    /// Gives the bundle the register at `first`, and connects it with its placed neighbours where that is possible.
    pub(super) fn place(&mut self, id: BundleId, first: RegUnit) {
        trace!("{id:?}, of {:?}, takes {first:?}", self.bundles[id].part);
        self.set_units(id, Some(first));
        for span in self.bundles[id].spans.clone() {
            self.occupy(span.register(first), span.points, Some(Occupant::Bundle(id)));
        }
        for segment in self.splits_of(id) {
            self.connect(segment);
        }
    }

    /// Undoes [`Self::place`], if the bundle has a register.
    pub(super) fn unplace(&mut self, id: BundleId) {
        let Some(first) = self.bundles[id].first else { return };
        for segment in self.splits_of(id) {
            self.disconnect(segment);
        }
        for span in self.bundles[id].spans.clone() {
            self.occupy(span.register(first), span.points, None);
        }
        self.set_units(id, None);
    }

    fn set_units(&mut self, id: BundleId, first: Option<RegUnit>) {
        self.bundles[id].first = first;
        let bundle = &self.bundles[id];
        for &tied in &bundle.tied {
            self.assignment.units[tied] = first.map(|first| bundle.register(self.ranges[tied].part, first).first);
        }
    }

    /// Gives `register` to `occupant` over `points`. Without one, it becomes free there.
    pub(super) fn occupy(&mut self, register: Register, points: Range<Point>, occupant: Option<Occupant>) {
        if occupant.is_some() && register.units().any(|unit| self.unsaved.contains(unit)) {
            self.unsaved = self.unsaved - register.units().collect();
        }
        for unit in register.units() {
            match (self.occupants.get_mut(unit.index()), occupant) {
                (Some(occupants), Some(occupant)) => occupants.insert(points.end, (points.start, occupant)),
                (Some(occupants), None) => occupants.remove(&points.end),
                (None, _) => break,
            };
        }
        self.occupancy.set(register, points, occupant.is_some());
    }
}
