//! What to do for a bundle that finds no register free.
//!
//! The remedies are tried from the cheapest up. Moving others aside adds no code. A split adds copies or reloads. Only a
//! bundle that cannot be made smaller throws others out, which then look for a remedy of their own.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use log::trace;
use pipewright_mdl::{RegSet, RegUnit};
use smallvec::SmallVec;

use super::bundle::{BundleId, starts_for};
use super::{Assigner, Occupant, Route};
use crate::Error;
use crate::allocate::ranges::{SegmentId, TiedId, UseId};

/// The most bundles that are moved aside for one: enough to clear a register of four lanes.
const MAX_MOVED: usize = 4;
/// How often a bundle that cannot be split may be thrown out before allocation gives up. It only has to end a cycle of
/// bundles that throw each other out; the value is not critical.
const MAX_EVICTIONS: u32 = 16;

/// What it costs to throw out each kind of occupant. Only their order matters: a split just goes back to memory, a
/// divisible bundle can always be served, and the last outweighs any number of the others that can be in the way.
const SPLIT_WEIGHT: u64 = 1;
const DIVISIBLE_WEIGHT: u64 = 2;
const INDIVISIBLE_WEIGHT: u64 = 1024;

impl Assigner<'_, '_> {
    /// Places the bundle, or replaces it by smaller ones.
    pub(super) fn resolve_conflict(&mut self, id: BundleId) -> Result<(), Error> {
        // Most functions have no conflict, so who holds each unit is only recorded from the first one on.
        if self.occupants.is_empty() {
            debug_assert!(self.splits.is_empty(), "until now only bundles have taken units");
            self.occupants = vec![BTreeMap::new(); RegSet::CAPACITY];
            for bundle in self.bundles.indices() {
                if let Some(first) = self.bundles[bundle].first {
                    self.place(bundle, first);
                }
            }
        }
        if self.move_aside(id) {
            return Ok(());
        }
        if self.bundles[id].is_divisible {
            self.split(id);
        } else if let Some(region) = self.ranges[self.bundles[id].tied[0]].region {
            // It only joins blocks, and can do that in memory.
            self.spill(region);
        } else {
            return self.evict_for(id);
        }
        // Its members form new bundles, without the segments that are no longer held.
        let members = std::mem::take(&mut self.bundles[id].tied);
        for &tied in &members {
            self.bundle_of[tied] = None;
        }
        self.enqueue(members);
        Ok(())
    }

    /// Those that keep `bundle` from `first`; `None` if they are more than `limit`, or a machine register is one.
    fn obstacles(&self, bundle: BundleId, first: RegUnit, limit: usize) -> Option<SmallVec<[Occupant; MAX_MOVED]>> {
        let mut obstacles = SmallVec::new();
        for span in &self.bundles[bundle].spans {
            if !self.fixed.is_free(span.register(first), span.points.clone()) {
                return None;
            }
            for unit in span.register(first).units() {
                // A unit's occupants do not overlap, so those that leave after the span starts are in order of arrival.
                let later = self.occupants[unit.index()].range((Excluded(span.points.start), Unbounded));
                for (_, &(_, occupant)) in later.take_while(|(_, (arrival, _))| *arrival < span.points.end) {
                    if !obstacles.contains(&occupant) {
                        (obstacles.len() < limit).then(|| obstacles.push(occupant))?;
                    }
                }
            }
        }
        Some(obstacles)
    }

    /// Places `bundle` where the few bundles in its way can all go elsewhere. Returns whether there is such a place.
    fn move_aside(&mut self, bundle: BundleId) -> bool {
        // Moving a bundle with a split at its edge would change that split's route, and could add a reload.
        let movable = |occupant: &Occupant| match *occupant {
            Occupant::Bundle(other) if self.bundles[other].splits.is_empty() => {
                Some((other, self.bundles[other].first?))
            }
            _ => None,
        };
        let option = |first| {
            let obstacles = self.obstacles(bundle, first, MAX_MOVED)?;
            Some((first, obstacles.iter().map(movable).collect::<Option<SmallVec<[_; MAX_MOVED]>>>()?))
        };
        let starts = self.bundles[bundle].starts.iter().filter(|_| self.moves_left > 0);
        let mut options: Vec<_> = starts.filter_map(option).collect();
        options.sort_by_key(|(_, others)| others.len());

        for (first, others) in options {
            self.moves_left = self.moves_left.saturating_sub(others.len());
            for &(other, _) in &others {
                self.unplace(other);
            }
            self.place(bundle, first);
            if others.iter().all(|&(other, _)| self.choose(other).map(|free| self.place(other, free)).is_some()) {
                return true;
            }
            // One of them found nothing free, so all go back to where they were.
            for placed in others.iter().map(|&(other, _)| other).chain([bundle]) {
                self.unplace(placed);
            }
            for (other, home) in others {
                self.place(other, home);
            }
        }
        false
    }

    /// Splits the bundle around its conflicts in the register that keeps most of it for the least price.
    fn split(&mut self, id: BundleId) {
        let (ranges, bundle) = (self.ranges, &self.bundles[id]);
        // If its members have no register in common, any that suits one of them is worth a look.
        let any_member =
            || bundle.tied.iter().fold(RegSet::EMPTY, |any, &tied| any | starts_for(ranges, tied, bundle.part));
        let starts = if bundle.starts.is_empty() { any_member() } else { bundle.starts };
        let plans = starts.iter().filter_map(|first| self.plan_splits(id, first));
        let best = plans.reduce(|best, plan| if plan.0 > best.0 { plan } else { best });
        // If no member can stay anywhere, every segment is split. Either way the new bundles are smaller.
        let segments = best.map_or_else(|| self.held_segments(id).collect(), |(_, segments)| segments);
        trace!("{id:?} finds no register, and is split at {segments:?}");
        for segment in segments {
            match ranges[segment].region {
                // In a loop that does not name the subrange, one reload costs more than all those after the loop.
                Some(region) if ranges[region].price < ranges.reload_price(segment) => self.spill(region),
                _ if self.assignment.routes[segment] == Route::Held => {
                    self.assignment.routes[segment] = Route::Spilled;
                    self.splits.push(segment);
                }
                _ => {}
            }
        }
    }

    fn held_segments(&self, bundle: BundleId) -> impl Iterator<Item = SegmentId> + '_ {
        self.ranges.uses_of(&self.bundles[bundle].tied).filter(|&segment| self.is_held(segment))
    }

    /// The segments to split so that the members which fit at `first` can stay there, after the merit of doing so: the
    /// points that keep the register, by frequency, over the price of the splits. `None` if that splits nothing.
    fn plan_splits(&self, id: BundleId, first: RegUnit) -> Option<(f64, Vec<SegmentId>)> {
        let (ranges, bundle) = (self.ranges, &self.bundles[id]);
        let register = |at: UseId| bundle.register(ranges.part(at), first);
        let stays = |&tied: &TiedId| {
            starts_for(ranges, tied, bundle.part).contains(first)
                && ranges[tied].uses.iter().all(|&at| self.occupancy.is_free(register(at), ranges[at].points.clone()))
        };
        let mut staying: Vec<_> = bundle.tied.iter().copied().filter(stays).collect();
        staying.sort_unstable();

        // `kept` starts above zero, so that plans which keep no point still differ by their price.
        let (mut segments, mut kept, mut price) = (Vec::new(), 1.0, 0.0);
        for segment in self.held_segments(id) {
            let ends_stay =
                [ranges[segment].previous?, segment].map(|at| staying.binary_search(&ranges[at].tied).is_ok());
            let (points, register) = (ranges.segment(segment), register(segment));
            // A segment keeps the register from an end that stays as far as the conflict, where a copy can take over.
            let free = match ends_stay {
                [false, false] => continue,
                [true, _] => self.occupancy.first_taken(register, points.clone()).unwrap_or(points.end) - points.start,
                [false, true] => {
                    points.end - self.occupancy.last_taken(register, points.clone()).unwrap_or(points.start)
                }
            };
            kept += ranges.frequency(segment) as f64 * f64::from(free);
            if ends_stay != [true, true] || free < points.end - points.start {
                price += ranges.reload_price(segment).min(ranges[ranges[segment].region?].price).max(1) as f64;
                segments.push(segment);
            }
        }
        (!segments.is_empty()).then_some((kept / price, segments))
    }

    /// Throws out whatever is least in the way of the bundle, which cannot be made smaller.
    fn evict_for(&mut self, id: BundleId) -> Result<(), Error> {
        // Each eviction doubles the weight of an indivisible bundle, so that the next conflict tries another register.
        let weight = |occupant: &Occupant| match *occupant {
            Occupant::Split(_) => SPLIT_WEIGHT,
            Occupant::Bundle(other) if self.bundles[other].is_divisible => DIVISIBLE_WEIGHT,
            Occupant::Bundle(other) => INDIVISIBLE_WEIGHT << self.bundles[other].evictions.min(MAX_EVICTIONS),
        };
        let bundle = &self.bundles[id];
        let options = bundle.starts.iter().filter_map(|first| Some((first, self.obstacles(id, first, usize::MAX)?)));
        let best = options.min_by_key(|(_, obstacles)| obstacles.iter().map(weight).sum::<u64>());
        let (first, obstacles) = best.filter(|_| bundle.evictions < MAX_EVICTIONS).ok_or_else(|| self.failure(id))?;
        trace!("{id:?} cannot be split, and evicts {obstacles:?}");
        for occupant in obstacles {
            match occupant {
                Occupant::Split(segment) => self.disconnect(segment),
                Occupant::Bundle(other) => {
                    self.unplace(other);
                    self.bundles[other].evictions += 1;
                    self.queue.push(other);
                }
            }
        }
        debug_assert!(self.fits(id, first), "all that was in the way has left");
        self.place(id, first);
        Ok(())
    }

    /// Why `bundle` can have no register. A shortage is blamed on the narrowest class that holds all of its choices.
    fn failure(&self, bundle: BundleId) -> Error {
        let (function, bundle) = (self.function, &self.bundles[bundle]);
        let info = &function[bundle.part.value];
        let declared = &function.machine[info.class];
        if bundle.starts.is_empty() && !(declared.units() & function.allocatable).is_empty() {
            return Error::WrongClass(info.root);
        }
        let classes = function.machine.registers.classes.iter();
        let holding =
            classes.filter(|class| class.lanes == declared.lanes && (bundle.starts - class.starts).is_empty());
        let narrowest = holding.filter(|_| !bundle.starts.is_empty()).min_by_key(|class| class.starts.len());
        Error::TooFewRegisters(narrowest.unwrap_or(declared).name.to_string())
    }
}
