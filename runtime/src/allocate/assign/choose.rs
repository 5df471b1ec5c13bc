//! The choice among the registers that are free for a bundle.
//!
//! A register that is written soon after its last use ties the two instructions together, and the next scheduling
//! pass can no longer reorder them. That is charged by how close they are, in the cycles of the first pass, and weighed
//! against the copies that a choice leaves in place and the preserved registers that it makes the function save.
//!
//! The charges are guesses at what the next pass will want, and their sizes were tuned on the corpus's ARM kernels.

use pipewright_mdl::RegUnit;

use super::bundle::{BundleId, Span};
use super::{Assigner, Policy};
use crate::allocate::points::{Point, Position, SLOTS};
use crate::allocate::price;
use crate::allocate::ranges::{Affinity, CopyEnd};
use crate::code::Function;

/// Prices are multiplied by this, so that a fraction of a copy is still a whole number.
const SCALE: u64 = 256;
/// The charge for a false dependence within one cycle: half of a copy, since it may cost nothing at all. It falls with
/// the distance.
const ADJACENT: u64 = SCALE * price::COPY / 2;
/// An instruction that takes over the register of its own input is tied to that input's other readers alone. So it is
/// charged as if it were this many cycles away, and not none.
const REUSE_DISTANCE: u64 = 8;
/// The cycles at each end of a function over which saves and restores are best spread: about as long as a frame of
/// all the preserved registers takes.
const FRAME_CYCLES: u64 = 12;
/// The charge for each of those cycles in which a preserved register is used.
const FRAME_CYCLE: u64 = ADJACENT / 4;
/// How far to look for a register's neighbouring uses. It bounds the time of a choice, and a false dependence so many
/// instructions away is charged next to nothing.
const HORIZON: Point = 128 * SLOTS;

impl Assigner<'_, '_> {
    /// The best free register for `bundle`, by its first unit. Of equals, it is the one that it had in the input.
    pub(super) fn choose(&self, bundle: BundleId) -> Option<RegUnit> {
        let hint = self.hint(bundle);
        let free = self.bundles[bundle].starts.iter().filter(|&first| self.fits(bundle, first));
        let mut best: Option<((u64, bool), RegUnit)> = None;
        for first in free {
            let key = (self.charge(bundle, first), hint.is_some_and(|hint| hint != first));
            best = best.filter(|&(least, _)| least <= key).or(Some((key, first)));
            // Nothing beats a register against which nothing speaks, and most bundles soon find one.
            if key == (0, false) {
                break;
            }
        }
        best.map(|(_, first)| first)
    }

    /// What speaks against the register at `first`: the instructions that it makes needed, and the policy's objection.
    fn charge(&self, id: BundleId, first: RegUnit) -> u64 {
        let spans = &self.bundles[id].spans;
        let must_save =
            spans.iter().flat_map(|span| span.register(first).units()).any(|unit| self.unsaved.contains(unit));
        let price = self.copy_price(id, first) + self.split_price(id, first) + if must_save { price::SAVE } else { 0 };
        let objection = |span| match self.policy {
            Policy::Spread => self.false_dependences(span, first),
            Policy::Packed | Policy::Hinted => self.wasted_room(span, first),
        };
        price * SCALE + spans.iter().map(objection).sum::<u64>()
    }

    /// The nearest points before and after `span`, within its blocks, at which others hold the register.
    fn neighbours(&self, span: &Span, first: RegUnit) -> (Option<Point>, Option<Point>) {
        let (program, register) = (&self.ranges.program, span.register(first));
        let std::ops::Range { start, end } = span.points;
        let earliest = program.extent(start).head.end().max(start.saturating_sub(HORIZON));
        let latest = program.extent(end - 1).foot.points().start.min(end + HORIZON);
        (self.occupancy.last_taken(register, earliest..start), self.occupancy.first_taken(register, end..latest))
    }

    /// The charge for tying `span` to its neighbours in the register, and to the frame.
    fn false_dependences(&self, span: &Span, first: RegUnit) -> u64 {
        let program = &self.ranges.program;
        let charge = |from: Point, to: Point| {
            let is_reuse = Position::of(from) == Position::of(to);
            let distance = if is_reuse { REUSE_DISTANCE } else { (program.cycle(to) - program.cycle(from)).into() };
            program.frequency(to) * ADJACENT / (1 + distance)
        };
        let (before, after) = self.neighbours(span, first);
        before.map_or(0, |before| charge(before, span.points.start))
            + after.map_or(0, |after| charge(span.points.end - 1, after))
            + if self.function.preserved.contains(first) { self.frame_dependences(span) } else { 0 }
    }

    /// A preserved register is stored at the start of the function and loaded at its end, and a use near either waits.
    fn frame_dependences(&self, span: &Span) -> u64 {
        let (program, start, end) = (&self.ranges.program, span.points.start, span.points.end - 1);
        let since = (program.block(start) == Function::ENTRY).then(|| program.cycle(start));
        let is_last = self.function[program.block(end)].next.is_none();
        let until = is_last.then(|| program.cycle(program.extent(end).foot.points().start) - program.cycle(end));
        since.into_iter().chain(until).map(|cycles| FRAME_CYCLES.saturating_sub(cycles.into()) * FRAME_CYCLE).sum()
    }

    /// The free positions after `span`, which a longer bundle could have used.
    fn wasted_room(&self, span: &Span, first: RegUnit) -> u64 {
        let (_, after) = self.neighbours(span, first);
        (after.map_or(HORIZON, |after| after - span.points.end) / SLOTS).into()
    }

    /// The copies that `bundle` is an end of, each with its lane there.
    fn affinities(&self, bundle: BundleId) -> impl Iterator<Item = (u8, &Affinity)> {
        let bundle = &self.bundles[bundle];
        let members = if bundle.has_copies { &bundle.tied[..] } else { &[] };
        members.iter().flat_map(|&tied| &self.ranges[tied].copies).map(|copy| (copy.lane - bundle.part.lane, copy))
    }

    /// The price of the copies that stay if `bundle` lies at `first`.
    pub(super) fn copy_price(&self, bundle: BundleId, first: RegUnit) -> u64 {
        let vanishes = |unit: RegUnit, other: CopyEnd| match other {
            CopyEnd::Fixed(fixed) => fixed == unit,
            CopyEnd::Use(at) => match self.assignment.register(self.ranges, at) {
                Some(register) => register.first == unit,
                // The other end has no register yet. If it could follow, it is trusted to.
                None => self.bundle_of[self.ranges[at].tied].is_some_and(|partner| {
                    let lane = self.ranges.part(at).lane - self.bundles[partner].part.lane;
                    minus(unit, lane).is_some_and(|first| self.fits(partner, first))
                }),
            },
        };
        let staying = self.affinities(bundle).filter(|(lane, copy)| !vanishes(first.plus(*lane), copy.other));
        staying.map(|(_, copy)| copy.price).sum()
    }

    /// The price of getting through the splits that lead to placed bundles, if `bundle` lies at `first`.
    fn split_price(&self, bundle: BundleId, first: RegUnit) -> u64 {
        let (ranges, bundle) = (self.ranges, &self.bundles[bundle]);
        let prices = bundle.splits.iter().filter_map(|&(segment, near, far)| {
            let (here, there) = (bundle.register(ranges.part(near), first), self.assignment.register(ranges, far)?);
            // A segment goes by the use point that ends it.
            let (from, to) = if near == segment { (there, here) } else { (here, there) };
            Some(self.route_price(segment, self.best_route(segment, from, to)))
        });
        prices.sum()
    }

    /// Where `bundle` was in the input.
    pub(super) fn hint(&self, bundle: BundleId) -> Option<RegUnit> {
        let part = self.bundles[bundle].part;
        Some(self.function[part.value].hint?.plus(part.lane))
    }

    /// Where `bundle` must lie for its dearest copy to or from a machine register to vanish.
    pub(super) fn abi_register(&self, bundle: BundleId) -> Option<RegUnit> {
        let wanted = self.affinities(bundle).filter_map(|(lane, copy)| match copy.other {
            CopyEnd::Fixed(unit) => Some((copy.price, minus(unit, lane)?)),
            CopyEnd::Use(_) => None,
        });
        wanted.filter(|&(_, first)| self.fits(bundle, first)).max().map(|(_, first)| first)
    }
}

fn minus(unit: RegUnit, lanes: u8) -> Option<RegUnit> {
    unit.0.checked_sub(lanes.into()).map(RegUnit)
}
