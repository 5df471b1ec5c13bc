//! Carries an atom through a gap between two pieces in registers, with a copy if they differ.

use std::ops::Range;

use pipewright_mdl::Register;

use super::{Assigner, Passage, Tenant};
use crate::allocate::ranges::{HoleId, StopId};
use crate::allocate::timeline::{Phase, Point, Position};

impl Assigner<'_, '_> {
    /// The best way through `gap`, from the register `from` to the register `to`.
    pub(super) fn passage(&self, gap: StopId, from: Register, to: Register) -> Passage {
        let points = self.ranges.gap(gap);
        let must_leave = self.occupancy.first_taken(from, points.clone());
        if from == to {
            return if must_leave.is_none() { Passage::Bridged(None) } else { Passage::Spilled };
        }
        let may_arrive = self.occupancy.last_taken(to, points.clone()).map_or(points.start, |taken| taken + 1);
        let Some(last) = must_leave.unwrap_or(points.end).checked_sub(1).map(Position::of) else {
            return Passage::Spilled;
        };
        let first = Position(Position::of(may_arrive.saturating_sub(1)).0 + 1);
        let overlaps = from.units().any(|unit| to.units().any(|other| other == unit));
        // Halfway, the copy is furthest from the instructions that it depends on.
        if first <= last && !overlaps {
            Passage::Bridged(Some(Position(first.0.midpoint(last.0))))
        } else {
            Passage::Spilled
        }
    }

    /// Takes `gap` out of memory, if both of its ends have registers and there is a way between them.
    pub(super) fn bridge(&mut self, gap: StopId) {
        let ranges = self.ranges;
        let is_in_memory = |stop: StopId| self.residence.is_spilled(ranges[ranges[stop].knot].hole);
        let ends = self.ends(gap).filter(|_| !is_in_memory(gap) && !ranges[gap].previous.is_some_and(is_in_memory));
        if let (Passage::Spilled, Some((from, to))) = (self.assignment.gaps[gap], ends) {
            self.assignment.gaps[gap] = self.passage(gap, from, to);
            self.supports(gap).for_each(|(register, points)| self.take(register, points, Tenant::Bridge(gap)));
        }
    }

    pub(super) fn unbridge(&mut self, gap: StopId) {
        self.supports(gap).for_each(|(register, points)| self.release(register, points));
        self.assignment.gaps[gap] = Passage::Spilled;
    }

    /// Bridges what can be bridged now that every piece is placed, dearest first. Where reloads remain at the ends of
    /// blocks, spills their whole hole if that is cheaper.
    pub(super) fn bridge_the_rest(&mut self) {
        let ranges = self.ranges;
        let is_worth_it = |&gap: &StopId| ranges[ranges[gap].atom].recipe.len() != 1 || self.is_cut(gap);
        let spilled = ranges.stops.indices().filter(|&gap| self.assignment.gaps[gap] == Passage::Spilled);
        let mut gaps: Vec<_> = spilled.filter(is_worth_it).collect();
        gaps.sort_by_key(|&gap| std::cmp::Reverse(ranges.frequency(gap)));
        gaps.into_iter().for_each(|gap| self.bridge(gap));

        let mut holes: Vec<_> = self.cuts.iter().filter_map(|&gap| ranges[gap].hole).collect();
        holes.sort_unstable();
        holes.dedup();
        for hole in holes {
            let reloaded = ranges[hole].gaps.iter().filter(|&&gap| self.assignment.gaps[gap] == Passage::Spilled);
            if reloaded.map(|&gap| ranges.reload_price(gap)).sum::<u64>() > ranges[hole].price {
                self.spill(hole);
            }
        }
    }

    /// Sends `hole` to memory. Placed pieces keep the units that they took for it.
    pub(super) fn spill(&mut self, hole: HoleId) {
        let ranges = self.ranges;
        for &gap in self.residence.spill(ranges, hole).iter().flat_map(|&hole| &ranges[hole].gaps) {
            if self.assignment.gaps[gap] == Passage::Held {
                self.cuts.push(gap);
            }
            self.unbridge(gap);
        }
    }

    /// The registers before and after `gap`.
    fn ends(&self, gap: StopId) -> Option<(Register, Register)> {
        let ranges = self.ranges;
        let register = |stop: StopId| self.assignment.register(ranges, stop);
        Some((register(ranges[gap].previous?)?, register(gap)?))
    }

    /// The registers that a bridge over `gap` holds, and when.
    fn supports(&self, gap: StopId) -> impl Iterator<Item = (Register, Range<Point>)> + use<> {
        let points = self.ranges.gap(gap);
        let supports = match (self.assignment.gaps[gap], self.ends(gap)) {
            (Passage::Bridged(None), Some((register, _))) => [Some((register, points)), None],
            (Passage::Bridged(Some(position)), Some((from, to))) => {
                let copy = position.at(Phase::Move);
                [Some((from, points.start..copy + 1)), Some((to, copy..points.end))]
            }
            _ => [None, None],
        };
        supports.into_iter().flatten()
    }
}
