//! Pieces: how they are made, ordered, placed and lifted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use pipewright_mdl::{RegSet, RegUnit, Register};
use smallvec::{SmallVec, smallvec};

use super::{Assigner, Passage, Tenant};
use crate::allocate::ranges::{KnotId, StopId, StopKind};
use crate::allocate::timeline::Point;
use crate::code::Part;

index_vec::define_index_type! { pub(super) struct PieceId = u32; }

/// Knots of one value that get their registers together.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub knots: SmallVec<[KnotId; 4]>,
    /// The lanes that they span.
    pub part: Part,
    /// Where the first of those lanes may lie.
    pub starts: RegSet,
    pub spans: SmallVec<[Span; 1]>,
    /// The cut gaps at its edges, each with its own stop and the other one.
    pub cuts: Vec<(StopId, StopId, StopId)>,
    pub has_copies: bool,
    /// Whether it has a gap at which it could be cut.
    pub is_divisible: bool,
    /// How often others have thrown it out.
    pub evictions: u32,
    /// The unit of its first lane, once it is placed.
    pub first: Option<RegUnit>,
}

/// Some lanes of a piece, counted from its first, and an unbroken stretch over which they are taken.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub lane: u8,
    pub lanes: u8,
    pub points: Range<Point>,
}

impl Span {
    #[inline]
    pub fn register(&self, first: RegUnit) -> Register {
        Register { first: first.plus(self.lane), lanes: self.lanes }
    }
}

/// A class with no more than this share of a bank is narrow.
const NARROW_SHARE: usize = 4;

impl Assigner<'_, '_> {
    /// Makes pieces of those of `knots` that have none, to be placed next.
    pub(super) fn enqueue(&mut self, knots: impl IntoIterator<Item = KnotId>) {
        let first = self.pieces.len();
        for knot in knots {
            if self.piece_of[knot].is_none() && !self.residence.is_spilled(self.ranges[knot].hole) {
                let knots = self.gather(knot);
                let piece = self.describe(knots);
                self.pieces.push(piece);
            }
        }
        let mut new: Vec<_> = self.pieces.indices().skip(first).collect();
        new.sort_by_cached_key(|&piece| Reverse((self.urgency(&self.pieces[piece]), piece)));
        self.queue.extend(new);
    }

    /// The knots that hang together with `knot`, marked as those of the next piece.
    fn gather(&mut self, knot: KnotId) -> SmallVec<[KnotId; 4]> {
        let (ranges, id) = (self.ranges, self.pieces.next_idx());
        let mut knots: SmallVec<[KnotId; 4]> = smallvec![knot];
        self.piece_of[knot] = Some(id);
        let mut done = 0;
        while let Some(&knot) = knots.get(done) {
            done += 1;
            for (gap, other) in ranges[knot].stops.iter().flat_map(|&stop| ranges.gaps_at(stop)) {
                if self.assignment.gaps[gap] == Passage::Held && self.piece_of[ranges[other].knot].replace(id).is_none()
                {
                    knots.push(ranges[other].knot);
                }
            }
        }
        knots
    }

    fn describe(&self, knots: SmallVec<[KnotId; 4]>) -> Piece {
        let ranges = self.ranges;
        let part = knots.iter().fold(ranges[knots[0]].part, |hull, &knot| hull.hull(ranges[knot].part));
        let starts_of = |&knot: &KnotId| ranges[knot].starts.shifted_down(ranges[knot].part.lane - part.lane);
        let starts = knots.iter().map(starts_of).reduce(|all, own| all & own).unwrap_or_default();
        let (mut spans, mut cuts, mut is_divisible) = (SmallVec::<[Span; 8]>::new(), Vec::new(), false);
        for &stop in knots.iter().flat_map(|&knot| &ranges[knot].stops) {
            let is_held = ranges[stop].hole.is_some() && self.assignment.gaps[stop] == Passage::Held;
            let start = if is_held { ranges.gap(stop).start } else { ranges[stop].points.start };
            let own = ranges.part(stop);
            spans.push(Span { lane: own.lane - part.lane, lanes: own.lanes, points: start..ranges[stop].points.end });
            is_divisible |= is_held;
            cuts.extend(
                ranges.gaps_at(stop).filter(|&(gap, _)| self.is_cut(gap)).map(|(gap, other)| (gap, stop, other)),
            );
        }
        spans.sort_unstable_by_key(|span| (span.lane, span.points.start));
        spans.dedup_by(|next, last| {
            let continues = next.lane == last.lane && next.points.start <= last.points.end;
            if continues {
                last.points.end = last.points.end.max(next.points.end);
            }
            continues
        });
        let has_copies = knots.iter().any(|&knot| !ranges[knot].copies.is_empty());
        let spans = spans.into_iter().collect();
        Piece { knots, part, starts, spans, cuts, has_copies, is_divisible, evictions: 0, first: None }
    }

    /// Whether `gap` was cut, and has not gone to memory with its hole since.
    pub(super) fn is_cut(&self, gap: StopId) -> bool {
        self.assignment.gaps[gap] != Passage::Held && !self.residence.is_spilled(self.ranges[gap].hole)
    }

    /// The lesser goes first.
    fn urgency(&self, piece: &Piece) -> (bool, Reverse<u64>, Reverse<u8>, Point) {
        let (ranges, machine) = (self.ranges, self.function.machine);
        let bank = piece.starts.iter().next().and_then(|unit| machine.registers.bank_of(unit));
        let choice = piece.starts.len() * usize::from(piece.part.lanes);
        let is_narrow = bank.is_none_or(|bank| choice * NARROW_SHARE <= machine[bank].units.len());
        let stops = || piece.knots.iter().flat_map(|&knot| &ranges[knot].stops).copied();
        let is_global = stops().any(|stop| ranges[stop].kind != StopKind::Operand)
            || self.function[ranges.timeline.block(piece.spans[0].points.start)].pipelined.is_some();
        let heat = if is_global { stops().map(|stop| ranges.frequency(stop)).max().unwrap_or(0) } else { 0 };
        let start = piece.spans.iter().map(|span| span.points.start).min().unwrap_or(0);
        (!is_narrow, Reverse(heat), Reverse(piece.part.lanes), start)
    }

    /// Whether `piece` can lie at `first`.
    #[inline]
    pub(super) fn fits(&self, piece: PieceId, first: RegUnit) -> bool {
        let piece = &self.pieces[piece];
        piece.starts.contains(first)
            && piece.spans.iter().all(|span| self.occupancy.is_free(span.register(first), span.points.clone()))
    }

    /// Whether `piece` can change registers without disturbing a bridge.
    pub(super) fn is_movable(&self, piece: PieceId) -> bool {
        self.pieces[piece].cuts.is_empty()
    }

    /// Whether a bridge starts or ends at `piece`.
    pub(super) fn is_bridged(&self, piece: PieceId) -> bool {
        let stops = self.pieces[piece].knots.iter().flat_map(|&knot| &self.ranges[knot].stops);
        stops
            .flat_map(|&stop| self.ranges.gaps_at(stop))
            .any(|(gap, _)| matches!(self.assignment.gaps[gap], Passage::Bridged(_)))
    }

    /// The gaps at the edges of `piece` that are still cut.
    fn cuts_of(&self, piece: PieceId) -> Vec<StopId> {
        self.pieces[piece].cuts.iter().map(|&(gap, ..)| gap).filter(|&gap| self.is_cut(gap)).collect()
    }

    pub(super) fn place(&mut self, id: PieceId, first: RegUnit) {
        self.set_units(id, Some(first));
        for span in self.pieces[id].spans.clone() {
            self.take(span.register(first), span.points, Tenant::Piece(id));
        }
        self.cuts_of(id).into_iter().for_each(|gap| self.bridge(gap));
    }

    pub(super) fn lift(&mut self, id: PieceId) {
        let Some(first) = self.pieces[id].first else { return };
        self.cuts_of(id).into_iter().for_each(|gap| self.unbridge(gap));
        for span in self.pieces[id].spans.clone() {
            self.release(span.register(first), span.points);
        }
        self.set_units(id, None);
    }

    fn set_units(&mut self, id: PieceId, first: Option<RegUnit>) {
        let piece = &mut self.pieces[id];
        piece.first = first;
        for &knot in &piece.knots {
            self.assignment.units[knot] = first.map(|first| first.plus(self.ranges[knot].part.lane - piece.part.lane));
        }
    }

    pub(super) fn take(&mut self, register: Register, points: Range<Point>, tenant: Tenant) {
        if register.units().any(|unit| self.unsaved.contains(unit)) {
            self.unsaved = self.unsaved - register.units().collect();
        }
        if let Some(tenants) = &mut self.tenants {
            register.units().for_each(|unit| _ = tenants[unit.index()].insert(points.end, (points.start, tenant)));
        }
        self.occupancy.take(register, points);
    }

    pub(super) fn release(&mut self, register: Register, points: Range<Point>) {
        if let Some(tenants) = &mut self.tenants {
            register.units().for_each(|unit| _ = tenants[unit.index()].remove(&points.end));
        }
        self.occupancy.release(register, points);
    }

    /// Starts to keep track of who holds each unit. There is no bridge before the first conflict.
    pub(super) fn track_tenants(&mut self) {
        if self.tenants.is_none() {
            self.tenants = Some(vec![BTreeMap::new(); RegSet::CAPACITY]);
            for piece in self.pieces.indices() {
                self.pieces[piece].first.inspect(|&first| self.place(piece, first));
            }
        }
    }
}
