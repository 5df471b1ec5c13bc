//! The choice among the registers that are free for a piece.
//!
//! A register that is written soon after its last use ties the two instructions together, and the next scheduling
//! pass can no longer reorder them. That is charged by how close they are, in the cycles of the first pass, and weighed
//! against the copies that a choice leaves in place and the preserved registers that it makes the function save.

use pipewright_mdl::{RegUnit, Register};

use super::piece::{PieceId, Span};
use super::{Assigner, Passage, Style};
use crate::allocate::price;
use crate::allocate::ranges::{Affinity, CopyEnd};
use crate::allocate::timeline::{PHASES, Point, Position};
use crate::code::Function;

/// Prices are multiplied by this, to leave room for smaller matters.
const SCALE: u64 = 256;
/// The charge for a false dependence within one cycle: half of a copy.
const ADJACENT: u64 = SCALE * price::COPY / 2;
/// An instruction that takes over the register of its own input is tied to that input's other readers alone.
const REUSE_DISTANCE: u64 = 8;
/// The cycles at each end of a function over which saves and restores are best spread.
const FRAME_CYCLES: u64 = 12;
/// How far to look for a register's neighbouring uses.
const HORIZON: Point = 128 * PHASES;

impl Assigner<'_, '_> {
    /// The best free register for `piece`.
    pub(super) fn choose(&self, piece: PieceId) -> Option<RegUnit> {
        let hint = self.hint(piece);
        let free = self.pieces[piece].starts.iter().filter(|&first| self.fits(piece, first));
        free.min_by_key(|&first| (self.charge(piece, first), Some(first) != hint))
    }

    fn charge(&self, id: PieceId, first: RegUnit) -> u64 {
        let piece = &self.pieces[id];
        let must_save =
            piece.spans.iter().flat_map(|span| span.register(first).units()).any(|unit| self.unsaved.contains(unit));
        let price = self.copy_price(id, first) + self.cut_price(id, first) + if must_save { price::SAVE } else { 0 };
        let fit = |span| match self.style {
            Style::Spread => self.closeness(span, first),
            Style::Packed | Style::Hinted => self.looseness(span, first),
        };
        price * SCALE + piece.spans.iter().map(fit).sum::<u64>()
    }

    /// The nearest points before and after `span`, within its blocks, at which others hold the register.
    fn neighbours(&self, span: &Span, first: RegUnit) -> (Option<Point>, Option<Point>) {
        let (timeline, register, (start, end)) =
            (&self.ranges.timeline, span.register(first), (span.points.start, span.points.end));
        let earliest = timeline.extent(start).head.end().max(start.saturating_sub(HORIZON));
        let latest = timeline.extent(end - 1).foot.points().start.min(end + HORIZON);
        (self.occupancy.last_taken(register, earliest..start), self.occupancy.first_taken(register, end..latest))
    }

    fn closeness(&self, span: &Span, first: RegUnit) -> u64 {
        let timeline = &self.ranges.timeline;
        let charge = |from: Point, to: Point| {
            let is_reuse = Position::of(from) == Position::of(to);
            let distance = if is_reuse { REUSE_DISTANCE } else { (timeline.cycle(to) - timeline.cycle(from)).into() };
            timeline.frequency(to) * ADJACENT / (1 + distance)
        };
        let (before, after) = self.neighbours(span, first);
        let own = before.map_or(0, |before| charge(before, span.points.start))
            + after.map_or(0, |after| charge(span.points.end - 1, after));
        own + if self.function.preserved.contains(first) { self.frame_closeness(span) } else { 0 }
    }

    /// A preserved register is stored at the start of the function and loaded at its end, and a use near either waits.
    fn frame_closeness(&self, span: &Span) -> u64 {
        let (timeline, start, end) = (&self.ranges.timeline, span.points.start, span.points.end - 1);
        let since = (timeline.block(start) == Function::ENTRY).then(|| timeline.cycle(start));
        let is_last = self.function[timeline.block(end)].next.is_none();
        let until = is_last.then(|| timeline.cycle(timeline.extent(end).foot.points().start) - timeline.cycle(end));
        since.into_iter().chain(until).map(|cycles| FRAME_CYCLES.saturating_sub(cycles.into()) * ADJACENT / 4).sum()
    }

    /// The free stretch after `span` that a longer piece could have used.
    fn looseness(&self, span: &Span, first: RegUnit) -> u64 {
        let (_, after) = self.neighbours(span, first);
        (after.map_or(HORIZON, |after| after - span.points.end) / PHASES).into()
    }

    fn affinities(&self, piece: PieceId) -> impl Iterator<Item = (u8, &Affinity)> {
        let piece = &self.pieces[piece];
        let knots = if piece.has_copies { &piece.knots[..] } else { &[] };
        knots.iter().flat_map(|&knot| &self.ranges[knot].copies).map(|copy| (copy.lane - piece.part.lane, copy))
    }

    /// The price of the copies that stay if `piece` lies at `first`.
    pub(super) fn copy_price(&self, piece: PieceId, first: RegUnit) -> u64 {
        let vanishes = |unit: RegUnit, other: CopyEnd| match (self.assignment.unit(self.ranges, other), other) {
            (Some(known), _) => known == unit,
            (None, CopyEnd::Stop(stop)) => self.piece_of[self.ranges[stop].knot].is_some_and(|partner| {
                let lane = self.ranges.part(stop).lane - self.pieces[partner].part.lane;
                minus(unit, lane).is_some_and(|first| self.fits(partner, first))
            }),
            (None, CopyEnd::Fixed(_)) => false,
        };
        let staying = self.affinities(piece).filter(|(lane, copy)| !vanishes(first.plus(*lane), copy.other));
        staying.map(|(_, copy)| copy.price).sum()
    }

    /// The price of getting through the cuts that lead to placed pieces, if `piece` lies at `first`.
    fn cut_price(&self, piece: PieceId, first: RegUnit) -> u64 {
        let (ranges, piece) = (self.ranges, &self.pieces[piece]);
        let prices = piece.cuts.iter().filter_map(|&(gap, own, other)| {
            let part = ranges.part(own);
            let here = Register { first: first.plus(part.lane - piece.part.lane), lanes: part.lanes };
            let there = self.assignment.register(ranges, other)?;
            Some(match if own == gap { self.passage(gap, there, here) } else { self.passage(gap, here, there) } {
                Passage::Spilled => self.spill_price(gap),
                Passage::Bridged(Some(_)) => ranges.frequency(gap) * price::COPY,
                _ => 0,
            })
        });
        prices.sum()
    }

    /// Where `piece` was in the input.
    pub(super) fn hint(&self, piece: PieceId) -> Option<RegUnit> {
        let part = self.pieces[piece].part;
        Some(self.function[part.value].hint?.plus(part.lane))
    }

    /// Where `piece` must lie for its dearest copy to or from a machine register to vanish.
    pub(super) fn convention(&self, piece: PieceId) -> Option<RegUnit> {
        let wishes = self.affinities(piece).filter_map(|(lane, copy)| match copy.other {
            CopyEnd::Fixed(unit) => Some((copy.price, minus(unit, lane)?)),
            CopyEnd::Stop(_) => None,
        });
        wishes.filter(|&(_, first)| self.fits(piece, first)).max().map(|(_, first)| first)
    }
}

fn minus(unit: RegUnit, lanes: u8) -> Option<RegUnit> {
    unit.0.checked_sub(lanes.into()).map(RegUnit)
}
