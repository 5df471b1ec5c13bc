//! Spills to spare registers instead of memory, on a clustered machine.
//!
//! A subrange is spilled because the registers that it can have are all taken: those of its side, or the few that can be a
//! predicate. Others may be free all the while. A copy to one of them is quicker than a store and a reload, and needs no
//! frame, which some functions cannot have. So the stores and reloads of an assignment become copies to and from a new
//! value, the *spare*, wherever one side has room for it. The function is then allocated again, spares and all.
//!
//! A spare stays on one side for all its life, so it finds no room if each side is full at some point of that.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use log::debug;
use pipewright_mdl::{RegClassId, RegSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::assign::{Assignment, Route};
use super::points::Point;
use super::ranges::{Ranges, SubRangeId, UseId, UseKind};
use super::{rewrite, stores};
use crate::Lowering;
use crate::analysis::split_webs;
use crate::code::{Function, Inst, Origin, Part, Reason};
use crate::machine::{copies, variants};

/// The use points after which one subrange is stored, and those before which it is reloaded. Each list is sorted.
#[derive(Default)]
struct Transfers {
    stores: Vec<UseId>,
    reloads: Vec<UseId>,
}

/// Adds copies in place of the stores and reloads of each subrange that `assignment` spills, if there are registers to spare.
/// Returns whether it added any. The ranges and the assignment are then out of date.
pub(super) fn spill_to_registers(
    function: &mut Function<'_>,
    ranges: &Ranges,
    assignment: &Assignment,
    lowering: &dyn Lowering,
) -> bool {
    let mut rooms: FxHashMap<RegClassId, Room> = FxHashMap::default();
    let mut added = Vec::new();
    for (id, transfers) in spilled(ranges, assignment) {
        let (part, life) = (ranges[id].part, life_of_spare(ranges, &transfers));
        // Its own side comes first: a copy there needs no cross path, and vanishes where the subrange is not confined.
        let mut classes = spare_classes(function, part);
        classes.sort_by_key(|&class| (function.machine[class].units() & ranges[id].units).is_empty());
        for class in classes {
            let units = function.machine[class].units() & function.allocatable;
            let room = rooms.entry(class).or_insert_with(|| Room::of(ranges, assignment, units));
            if room.holds(&life, part.lanes)
                && let Some(copies) = copies_for(function, ranges, lowering, (part, class), &transfers)
            {
                debug!("{part:?} is spilled to a register of {}", function.machine[class].name);
                room.take(&life, part.lanes);
                added.extend(copies);
                break;
            }
        }
    }
    if added.is_empty() {
        return false;
    }
    rewrite::splice(function, ranges, added, |_, _, _| true);
    // What is left of a subrange falls into pieces, and only those that are a predicate, say, need be confined like one.
    split_webs(function);
    true
}

/// The subranges that `assignment` stores and reloads, those that do so most often first.
fn spilled(ranges: &Ranges, assignment: &Assignment) -> Vec<(SubRangeId, Transfers)> {
    let (stores, reloads) = stores::transfers(ranges, assignment);
    let mut spilled: BTreeMap<SubRangeId, Transfers> = BTreeMap::new();
    for at in stores {
        spilled.entry(ranges[at].subrange).or_default().stores.push(at);
    }
    for at in reloads.into_iter().filter(|&at| ranges.subrange(at).remat.is_empty()) {
        spilled.entry(ranges[at].subrange).or_default().reloads.push(at);
    }
    let mut spilled: Vec<_> = spilled.into_iter().collect();
    spilled.sort_by_cached_key(|(_, Transfers { stores, reloads })| {
        Reverse(stores.iter().chain(reloads).map(|&at| ranges.frequency(at)).sum::<u64>())
    });
    spilled
}

/// The points at which a spare is live: from each reload back to the stores that reach it.
fn life_of_spare(ranges: &Ranges, transfers: &Transfers) -> Vec<Range<Point>> {
    let (mut life, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), transfers.reloads.clone());
    // The spare is live where each pending use point starts.
    while let Some(at) = pending.pop() {
        if !seen.insert(at) {
            continue;
        }
        life.push(ranges.segment(at));
        let is_entry = matches!(ranges[at].kind, UseKind::Entry { .. });
        let exits = is_entry.then(|| ranges.exits_before(at)).into_iter().flatten();
        for earlier in exits.chain(ranges[at].previous) {
            if transfers.stores.binary_search(&earlier).is_err() {
                life.push(ranges[earlier].points.clone());
                pending.push(earlier);
            }
        }
    }
    // An exit that leads to several entries was met once for each.
    life.sort_unstable_by_key(|points| (points.start, points.end));
    life.dedup();
    life
}

/// For each side, the widest choice of registers that tile `part`, in the file that holds it.
fn spare_classes(function: &Function<'_>, part: Part) -> Vec<RegClassId> {
    let own = function.machine[function[part.value].class].units();
    let spanning = function.machine.registers.classes.iter().filter(|class| {
        !class.by_side.is_empty() && part.lanes.checked_rem(class.lanes) == Some(0) && (own - class.units()).is_empty()
    });
    spanning.max_by_key(|class| class.starts.len()).map_or(Vec::new(), |class| class.by_side.to_vec())
}

/// The copies between `part` and new values of `class`, each with its point; `None` if the machine lacks one of them.
fn copies_for(
    function: &mut Function<'_>,
    ranges: &Ranges,
    lowering: &dyn Lowering,
    (part, class): (Part, RegClassId),
    transfers: &Transfers,
) -> Option<Vec<(Point, Inst)>> {
    let (lanes, mut added) = (function.machine[class].lanes, Vec::new());
    for lane in part.range().step_by(lanes.into()) {
        let value = function.value(class);
        function[value].root = function[part.value].root;
        let (own, spare) = (Part { lane, lanes, ..part }, function.whole(value));
        let stores = transfers.stores.iter().map(|&at| (ranges[at].points.end - 1, spare, own));
        let reloads = transfers.reloads.iter().map(|&at| (ranges[at].points.start, own, spare));
        for (point, to, from) in stores.chain(reloads) {
            for mut inst in copies::copy(function, lowering, to, from).ok()? {
                (inst.origin, inst.cycle) = (Origin::Added(Reason::Copy), ranges.program.cycle(point));
                variants::select_fitting(function, &mut inst).ok()?;
                added.push((point, inst));
            }
        }
    }
    Some(added)
}

/// How many of some units are free at each point.
struct Room(Vec<i32>);

impl Room {
    /// What `assignment` leaves of `units`.
    fn of(ranges: &Ranges, assignment: &Assignment, units: RegSet) -> Self {
        let fixed = ranges.fixed.iter().filter(|(unit, _)| units.contains(*unit));
        let mut taken: Vec<_> = fixed.map(|(_, points)| (points.clone(), 1)).collect();
        for at in ranges.uses.indices() {
            if let Some(register) = assignment.register(ranges, at).filter(|register| units.contains(register.first)) {
                taken.push((ranges[at].points.clone(), register.lanes));
                taken.extend((assignment.routes[at] != Route::Spilled).then(|| (ranges.segment(at), register.lanes)));
            }
        }
        Self(ranges.program.room(units.len(), taken))
    }

    fn holds(&self, life: &[Range<Point>], lanes: u8) -> bool {
        life.iter().cloned().flatten().all(|point| self.0[point as usize] >= lanes.into())
    }

    fn take(&mut self, life: &[Range<Point>], lanes: u8) {
        for point in life.iter().cloned().flatten() {
            self.0[point as usize] -= i32::from(lanes);
        }
    }
}
