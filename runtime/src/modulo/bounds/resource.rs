//! The set of units with the most demand for its size.
//!
//! However an instruction is encoded, it takes at least so many cycles of any set of units. Summed over the body and
//! divided by the size of the set, that bounds the interval. The sets worth trying are the smallest that some
//! instruction cannot avoid, and their unions.

use std::collections::{BTreeMap, BTreeSet};

use pipewright_mdl::{Alternative, ClassId, Machine, UnitId};

use crate::modulo::Ratio;

/// The most sets that are tried for one kind of instruction, and in all. With fewer the bound is weaker, but true.
const MAX_UNAVOIDABLE: usize = 32;
const MAX_SETS: usize = 600;

pub(in crate::modulo) type Units = BTreeSet<UnitId>;

/// The bound for instructions that can each have any of some classes, and the units that give it. There are none if
/// the issue width does.
pub(in crate::modulo) fn busiest(
    machine: &Machine,
    insts: impl Iterator<Item = BTreeSet<ClassId>>,
) -> (Ratio, Vec<UnitId>) {
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    insts.for_each(|classes| *counts.entry(classes).or_default() += 1);
    let seeds = needed_sets(machine, counts.keys());
    let mut sets = seeds.clone();
    for seed in &seeds {
        let room = MAX_SETS.saturating_sub(sets.len());
        sets.extend(sets.iter().map(|set| set | seed).filter(|set| !sets.contains(set)).take(room).collect::<Vec<_>>());
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(Units::len);

    let mut busiest = (Ratio::default(), Vec::new());
    for set in sets {
        let least =
            |classes: &BTreeSet<ClassId>| classes.iter().map(|&class| demand(machine, class, &set)).min().unwrap_or(0);
        let demand = counts.iter().map(|(classes, count)| count * least(classes)).sum();
        let ratio = Ratio::new(demand, set.len() as u32);
        if ratio.exceeds(busiest.0) {
            busiest = (ratio, set.into_iter().collect());
        }
    }
    let width = Ratio::new(counts.values().sum(), machine.issue_width.into());
    if width.exceeds(busiest.0) { (width, Vec::new()) } else { busiest }
}

/// The cycles of `units` that an instruction of `class` takes at least.
pub(in crate::modulo) fn demand(machine: &Machine, class: ClassId, units: &Units) -> u32 {
    let taken = |way: &Alternative| way.uses.iter().filter(|slot| units.contains(&slot.unit)).count() as u32;
    machine[class].reservation.alternatives.iter().map(taken).min().unwrap_or(0)
}

/// The smallest sets of units that one of `kinds` of instruction cannot avoid, whichever of its classes it has.
pub(in crate::modulo) fn needed_sets<'a>(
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
