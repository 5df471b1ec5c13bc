//! Gives a register to each *bundle*: the tied uses that hang together through segments which stay in registers.
//!
//! Spilling has left enough units at every point, but a bundle needs the same ones throughout. Bundles with the least
//! choice go first: narrow classes, then those that cross blocks, then wide before narrow. The rest go in the order of
//! the code, which cannot fail for equal intervals. A bundle that finds no register moves others aside, or is split, and
//! a copy joins the parts where one fits.
//!
//! Spreading the bundles over many registers leaves the next scheduling pass most freedom, but packing them fails less
//! often. So each [`Policy`] is tried in turn until one needs no split, and the cheapest wins.

mod bundle;
mod choose;
mod conflict;
mod split_copy;

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use log::debug;
use pipewright_mdl::{RegSet, RegUnit, Register};

use super::occupancy::Occupancy;
use super::points::{Point, Position};
use super::price;
use super::ranges::{Ranges, SegmentId, TiedId, UseId};
use super::remat::written_units;
use super::spill::Spills;
use crate::Error;
use crate::code::{Function, Phase};
use bundle::{Bundle, BundleId};

/// How many times in all bundles may be moved aside, in any function and for each use point. The second keeps the time
/// linear, and the first is large enough that a small function is not held back by it.
const MOVES: usize = 4096;
const MOVES_PER_USE: usize = 4;

/// Where every subrange is, at every point.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    /// The unit of the first lane of each group of tied uses, unless it is in memory.
    pub units: IndexVec<TiedId, Option<RegUnit>>,
    pub routes: IndexVec<SegmentId, Route>,
}

/// How a subrange gets through a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// In one register, within one bundle.
    Held,
    /// In memory.
    Spilled,
    /// From one bundle to another, with a copy before this position unless they have the same register.
    Split(Option<Position>),
}

impl Assignment {
    /// The register of `at`, unless it is in memory.
    pub fn register(&self, ranges: &Ranges, at: UseId) -> Option<Register> {
        let (tied, part) = (ranges[at].tied, ranges.part(at));
        Some(Register { first: self.units[tied]?.plus(part.lane - ranges[tied].part.lane), lanes: part.lanes })
    }
}

/// How a bundle chooses among the registers that are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Policy {
    /// The one that others use furthest from it.
    Spread,
    /// The one that it fits most tightly.
    Packed,
    /// The one that it had in the input, and where that is taken, as for `Packed`.
    Hinted,
}

/// The cheapest assignment that some policy finds, or else why the last one found none.
pub(super) fn assign(function: &Function<'_>, ranges: &Ranges, spills: Spills) -> Result<Assignment, Error> {
    // The input's registers suit the input's order. Under a new one they are only the last resort.
    let (has_hints, is_ordered) =
        (function.values.iter().any(|info| info.hint.is_some()), function.phase == Phase::Ordered);
    let policies: &[Policy] = match (has_hints, is_ordered) {
        (false, _) => &[Policy::Spread, Policy::Packed],
        (true, true) => &[Policy::Spread, Policy::Packed, Policy::Hinted],
        (true, false) => &[Policy::Hinted, Policy::Spread, Policy::Packed],
    };
    let start = Assigner::new(function, ranges, spills);
    let mut best: Result<(u64, Assigner<'_, '_>), Error> = Err(Error::NotProvided("registers"));
    for &policy in policies {
        let mut assigner = Assigner { policy, ..start.clone() };
        if let Err(error) = assigner.run() {
            debug!("{policy:?} assignment fails: {error}");
            best = best.or(Err(error));
            continue;
        }
        let (price, splits) = (assigner.price(), assigner.splits.len());
        debug!("{policy:?} assignment has {splits} splits, and the price {price}");
        if !best.as_ref().is_ok_and(|(least, _)| *least <= price) {
            best = Ok((price, assigner));
        }
        if splits == 0 {
            break;
        }
    }
    // A winner that was chosen only because it fits may have room to spread. The input as it came stays as it is.
    let (_, mut winner) = best?;
    if winner.policy == Policy::Packed || (winner.policy == Policy::Hinted && is_ordered) {
        winner.spread_out();
    }
    // Tied uses that were spilled after their bundle had been placed still have its register.
    for (unit, &is_spilled) in winner.assignment.units.iter_mut().zip(&winner.spills.tied) {
        debug_assert!(unit.is_some() || is_spilled, "what is not in memory has a register");
        unit.take_if(|_| is_spilled);
    }
    Ok(winner.assignment)
}

/// What has taken a unit, other than the function itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Occupant {
    Bundle(BundleId),
    /// A segment between two bundles, on its way to or from the copy.
    Split(SegmentId),
}

/// The state of one attempt.
#[derive(Clone)]
struct Assigner<'a, 'm> {
    function: &'a Function<'m>,
    ranges: &'a Ranges,
    policy: Policy,
    spills: Spills,
    assignment: Assignment,
    bundles: IndexVec<BundleId, Bundle>,
    bundle_of: IndexVec<TiedId, Option<BundleId>>,
    /// The bundles that wait for a register; the last goes next.
    queue: Vec<BundleId>,
    /// The segments that were split although spilling had left room for them.
    splits: Vec<SegmentId>,
    occupancy: Occupancy,
    /// The same, for what the function itself holds.
    fixed: Occupancy,
    /// For each unit, its occupants by the point at which they leave, each with the point at which it came. It is empty
    /// until the first conflict needs it.
    occupants: Vec<BTreeMap<Point, (Point, Occupant)>>,
    /// The preserved units that nothing has needed yet.
    unsaved: RegSet,
    /// How many more bundles may be moved aside.
    moves_left: usize,
}

impl<'a, 'm> Assigner<'a, 'm> {
    /// The state in which every bundle waits.
    fn new(function: &'a Function<'m>, ranges: &'a Ranges, spills: Spills) -> Self {
        let units = function.allocatable.iter().last().map_or(0, |unit| unit.index() + 1);
        let mut fixed = Occupancy::new(units, ranges.program.end());
        for (first, points) in ranges.fixed.iter().filter(|(unit, _)| function.allocatable.contains(*unit)) {
            fixed.set(Register { first: *first, lanes: 1 }, points.clone(), true);
        }
        let routes = spills.segments.iter().map(|&is_spilled| if is_spilled { Route::Spilled } else { Route::Held });
        let mut assigner = Self {
            function,
            ranges,
            policy: Policy::Spread,
            assignment: Assignment { units: index_vec![None; ranges.tied.len()], routes: routes.collect() },
            spills,
            bundles: IndexVec::new(),
            bundle_of: index_vec![None; ranges.tied.len()],
            queue: Vec::new(),
            splits: Vec::new(),
            occupancy: fixed.clone(),
            fixed,
            occupants: Vec::new(),
            unsaved: function.preserved - written_units(function),
            moves_left: MOVES + MOVES_PER_USE * ranges.uses.len(),
        };
        assigner.enqueue(ranges.tied.indices());
        assigner
    }

    fn run(&mut self) -> Result<(), Error> {
        // Bundles that want one register in particular get it first, before others can take it by chance.
        for bundle in self.queue.clone().into_iter().rev() {
            let wanted = if self.policy == Policy::Hinted { self.hint(bundle) } else { self.abi_register(bundle) };
            if let Some(first) = wanted.filter(|&first| self.fits(bundle, first)) {
                self.place(bundle, first);
            }
        }
        while let Some(bundle) = self.queue.pop() {
            if self.bundles[bundle].first.is_none() {
                match self.choose(bundle) {
                    Some(first) => self.place(bundle, first),
                    None => self.resolve_conflict(bundle)?,
                }
            }
        }
        self.connect_the_rest();
        Ok(())
    }

    /// Lets each bundle choose again, now with an eye to false dependences. Its own register is free for it at least.
    fn spread_out(&mut self) {
        self.policy = Policy::Spread;
        for bundle in self.bundles.indices() {
            let is_free_to_move = |_: &RegUnit| self.bundles[bundle].splits.is_empty() && !self.is_connected(bundle);
            if let Some(first) = self.bundles[bundle].first.filter(is_free_to_move) {
                self.unplace(bundle);
                self.place(bundle, self.choose(bundle).unwrap_or(first));
            }
        }
    }

    /// The price of the reloads, stores and copies that differ from one policy to the next.
    fn price(&self) -> u64 {
        // A segment that ends in memory has no reload.
        let splits = self.splits.iter().map(|&segment| (segment, self.assignment.routes[segment]));
        let splits = splits.filter(|&(end, route)| route != Route::Spilled || !self.spills.tied[self.ranges[end].tied]);
        let placed = self.bundles.iter_enumerated().filter_map(|(id, bundle)| Some((id, bundle.first?)));
        splits.map(|(segment, route)| self.route_price(segment, route)).sum::<u64>()
            + placed.map(|(bundle, first)| self.copy_price(bundle, first)).sum::<u64>()
    }

    /// The price of getting through `segment` by `route`.
    fn route_price(&self, segment: SegmentId, route: Route) -> u64 {
        match route {
            Route::Spilled => self.ranges.reload_price(segment) + self.ranges.store_for(segment).1,
            Route::Split(Some(_)) => self.ranges.frequency(segment) * price::COPY,
            Route::Split(None) | Route::Held => 0,
        }
    }
}
