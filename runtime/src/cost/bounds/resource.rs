//! The set of units with the most demand for its size.
//!
//! However an instruction is encoded, it takes at least so many cycles of any set of units. Summed over the body and
//! divided by the size of the set, that bounds its cycles. The sets worth trying are the smallest that some
//! instruction cannot avoid, and their unions.

use std::collections::{BTreeMap, BTreeSet};

use pipewright_mdl::{Alternative, ClassId, Machine, UnitId};

use super::Ratio;

/// The most sets that are tried for one kind of instruction, and in all. With fewer the bound is weaker, but true.
const MAX_UNAVOIDABLE: usize = 32;
const MAX_SETS: usize = 600;

pub(crate) type Units = BTreeSet<UnitId>;

/// The bound for a loop of instructions that can each have any of some classes, and the units that give it. There are
/// none if the issue width does.
pub(crate) fn busiest(machine: &Machine, insts: impl Iterator<Item = BTreeSet<ClassId>>) -> (Ratio, Vec<UnitId>) {
    tightest(machine, insts, false)
}

/// The same in whole cycles for instructions that run once, from the first issue to the end of their block.
pub(super) fn busiest_once(machine: &Machine, insts: impl Iterator<Item = BTreeSet<ClassId>>) -> (Ratio, Vec<UnitId>) {
    // A block on an exposed pipeline waits until its units are free. Any other ends with its last issue.
    let (ratio, units) = tightest(machine, insts, !machine.is_exposed());
    (Ratio::new(ratio.ceil(), 1), units)
}

/// With `may_overhang`, the cycles for which a unit stays busy after the last issue do not count.
fn tightest(
    machine: &Machine,
    insts: impl Iterator<Item = BTreeSet<ClassId>>,
    may_overhang: bool,
) -> (Ratio, Vec<UnitId>) {
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    for classes in insts {
        *counts.entry(classes).or_default() += 1;
    }
    let seeds = needed_sets(machine, counts.keys());
    let mut sets = seeds.clone();
    for seed in &seeds {
        let room = MAX_SETS.saturating_sub(sets.len());
        sets.extend(sets.iter().map(|set| set | seed).filter(|set| !sets.contains(set)).take(room).collect::<Vec<_>>());
    }
    // Of two sets with one bound, the smaller says more.
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(Units::len);

    let mut busiest = (Ratio::default(), Vec::new());
    for set in sets {
        let least =
            |classes: &BTreeSet<ClassId>| classes.iter().map(|&class| demand(machine, class, &set)).min().unwrap_or(0);
        let demand: u32 = counts.iter().map(|(classes, count)| count * least(classes)).sum();
        let overhang = if may_overhang { spread(machine, counts.keys().flatten(), &set) } else { 0 };
        let ratio = Ratio::new(demand.saturating_sub(overhang * set.len() as u32), set.len() as u32);
        if ratio.exceeds(busiest.0) {
            busiest = (ratio, set.into_iter().collect());
        }
    }
    let width = Ratio::new(counts.values().sum(), machine.issue_width.into());
    if width.exceeds(busiest.0) { (width, Vec::new()) } else { busiest }
}

/// The cycles from the earliest to the latest use of `units`, counted from the issue of any of `classes`. The units have
/// that many more cycles to work in than the instructions have to issue in.
fn spread<'a>(machine: &Machine, classes: impl Iterator<Item = &'a ClassId> + Clone, units: &Units) -> u32 {
    let uses =
        classes.flat_map(|&class| machine[class].reservation.alternatives.iter()).flat_map(|way| way.uses.iter());
    let cycles = uses.filter(|slot| units.contains(&slot.unit)).map(|slot| u32::from(slot.cycle));
    cycles.clone().max().unwrap_or(0) - cycles.min().unwrap_or(0)
}

/// The cycles of `units` that an instruction of `class` takes at least.
pub(crate) fn demand(machine: &Machine, class: ClassId, units: &Units) -> u32 {
    let taken = |way: &Alternative| way.uses.iter().filter(|slot| units.contains(&slot.unit)).count() as u32;
    machine[class].reservation.alternatives.iter().map(taken).min().unwrap_or(0)
}

/// The smallest sets of units that one of `kinds` of instruction cannot avoid, whichever of its classes it has.
pub(crate) fn needed_sets<'a>(
    machine: &Machine,
    kinds: impl Iterator<Item = &'a BTreeSet<ClassId>>,
) -> BTreeSet<Units> {
    let ways = |classes: &BTreeSet<ClassId>| {
        classes.iter().flat_map(|&class| machine[class].reservation.alternatives.iter()).collect()
    };
    let kinds: Vec<Vec<&Alternative>> = kinds.map(ways).collect();
    let units = telling_units(&kinds.concat());
    kinds.iter().flat_map(|ways| unavoidable(ways, &units)).collect()
}

/// The units of `ways`, without any that is only ever taken together with another, such as a unit's own write port.
fn telling_units(ways: &[&Alternative]) -> Units {
    let all: Units = ways.iter().flat_map(|way| way.uses.iter()).map(|slot| slot.unit).collect();
    let cycles = |way: &Alternative, unit: UnitId| way.uses.iter().filter(|slot| slot.unit == unit).count();
    let is_within = |unit, other| ways.iter().all(|way| cycles(way, unit) <= cycles(way, other));
    let hides = |other, unit| is_within(unit, other) && (other < unit || !is_within(other, unit));
    all.iter().copied().filter(|&unit| !all.iter().any(|&other| hides(other, unit))).collect()
}

/// The smallest subsets of `units` from which each of `ways` takes something.
fn unavoidable(ways: &[&Alternative], units: &Units) -> Vec<Units> {
    let mut sets = vec![Units::new()];
    for way in ways {
        let taken: Units = way.uses.iter().map(|slot| slot.unit).filter(|unit| units.contains(unit)).collect();
        let (mut meeting, missing): (Vec<_>, Vec<_>) = sets.into_iter().partition(|set| !set.is_disjoint(&taken));
        for grown in missing.iter().flat_map(|set| taken.iter().map(move |&unit| set | &Units::from([unit]))) {
            if meeting.len() < MAX_UNAVOIDABLE && !meeting.iter().any(|set| set.is_subset(&grown)) {
                meeting.push(grown);
            }
        }
        sets = meeting;
    }
    sets
}
