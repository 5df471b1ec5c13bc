//! Carries a subrange through a segment between two bundles in registers, with a copy if they differ.
//!
//! A segment that is split starts out in memory, which always works. To *connect* it is to find it a route through
//! registers instead.

use std::cmp::Reverse;

use log::trace;
use pipewright_mdl::Register;

use super::{Assigner, Occupant, Route};
use crate::allocate::points::{Position, Slot};
use crate::allocate::ranges::{RegionId, SegmentId, UseId};

impl Assigner<'_, '_> {
    /// The best way through `segment`, from the register `from` to the register `to`.
    pub(super) fn best_route(&self, segment: SegmentId, from: Register, to: Register) -> Route {
        let points = self.ranges.segment(segment);
        let must_leave = self.occupancy.first_taken(from, points.clone());
        if from == to {
            return if must_leave.is_none() { Route::Split(None) } else { Route::Spilled };
        }
        // The copy has to come after the last occupant of `to` has left, and before the next one of `from` arrives.
        let may_arrive = self.occupancy.last_taken(to, points.clone()).map_or(points.start, |taken| taken + 1);
        let first = Position::of(may_arrive.saturating_sub(1)).0 + 1;
        let last = must_leave.unwrap_or(points.end).checked_sub(1).map(|point| Position::of(point).0);
        // A wide copy may be made in halves, which would go wrong between registers that overlap.
        let overlaps = from.units().any(|unit| to.units().any(|other| other == unit));
        match last {
            // Halfway, the copy is furthest from the instructions that it depends on.
            Some(last) if first <= last && !overlaps => Route::Split(Some(Position(first.midpoint(last)))),
            _ => Route::Spilled,
        }
    }

    /// Takes `segment` out of memory, if both of its ends have registers and there is a way between them.
    pub(super) fn connect(&mut self, segment: SegmentId) {
        let is_in_memory = |at: UseId| self.spills.tied[self.ranges[at].tied];
        let has_end_in_memory = is_in_memory(segment) || self.ranges[segment].previous.is_some_and(is_in_memory);
        if let (Route::Spilled, Some((from, to)), false) =
            (self.assignment.routes[segment], self.ends(segment), has_end_in_memory)
        {
            self.assignment.routes[segment] = self.best_route(segment, from, to);
            trace!("segment {segment:?} goes from {from:?} to {to:?}: {:?}", self.assignment.routes[segment]);
            self.occupy_route(segment, Some(Occupant::Split(segment)));
        }
    }

    /// Puts `segment` in memory, and frees what its route held.
    pub(super) fn disconnect(&mut self, segment: SegmentId) {
        self.occupy_route(segment, None);
        self.assignment.routes[segment] = Route::Spilled;
    }

    /// Connects what can be connected now that every bundle is placed, and tidies up what cannot.
    pub(super) fn connect_the_rest(&mut self) {
        // Even a segment that spilling chose may find registers free after all. The hottest get the first pick. A
        // constant of one instruction is left alone, since computing it again costs about what a copy does.
        let ranges = self.ranges;
        let is_worth_it = |&segment: &SegmentId| ranges.subrange(segment).remat.len() != 1 || self.is_split(segment);
        let spilled = ranges.uses.indices().filter(|&segment| self.assignment.routes[segment] == Route::Spilled);
        let mut segments: Vec<_> = spilled.filter(is_worth_it).collect();
        segments.sort_by_key(|&segment| Reverse(ranges.frequency(segment)));
        for segment in segments {
            self.connect(segment);
        }

        // Each split that stays in memory has a reload of its own. If those of one region cost more together than the
        // reloads at the region's ends, all of it is better off in memory.
        let mut regions: Vec<_> = self.splits.iter().filter_map(|&segment| ranges[segment].region).collect();
        regions.sort_unstable();
        regions.dedup();
        for region in regions {
            let reloaded = ranges[region].segments.iter().filter(|&&end| self.assignment.routes[end] == Route::Spilled);
            if reloaded.map(|&segment| ranges.reload_price(segment)).sum::<u64>() > ranges[region].price {
                self.spill(region);
            }
        }
    }

    /// Sends `region` to memory. Placed bundles keep the units that they took for it.
    pub(super) fn spill(&mut self, region: RegionId) {
        let ranges = self.ranges;
        for &segment in self.spills.spill(ranges, region).iter().flat_map(|&spilled| &ranges[spilled].segments) {
            if self.assignment.routes[segment] == Route::Held {
                self.splits.push(segment);
            }
            self.disconnect(segment);
        }
    }

    /// The registers before and after `segment`.
    fn ends(&self, segment: SegmentId) -> Option<(Register, Register)> {
        let register = |at: UseId| self.assignment.register(self.ranges, at);
        Some((register(self.ranges[segment].previous?)?, register(segment)?))
    }

    /// Gives `occupant` the registers that the route of `segment` needs between its two bundles, or frees them.
    fn occupy_route(&mut self, segment: SegmentId, occupant: Option<Occupant>) {
        let points = self.ranges.segment(segment);
        match (self.assignment.routes[segment], self.ends(segment)) {
            (Route::Split(None), Some((register, _))) => self.occupy(register, points, occupant),
            (Route::Split(Some(position)), Some((from, to))) => {
                let copy = position.at(Slot::Move);
                self.occupy(from, points.start..copy + 1, occupant);
                self.occupy(to, copy..points.end, occupant);
            }
            _ => {}
        }
    }
}
