//! Names the units that scheduled instructions take.
//!
//! An automaton knows that some choice of units fits, but not which. A search over the reservation tables finds one.
//! It goes back straight to an instruction that is in the way, so the choices of one side of a machine are never
//! retried for the sake of the other.

use pipewright_mdl::{Choice, ClassId, Machine};

use crate::machine::reservations::{Cells, Holder, Table};

/// The most tries for each instruction, on average. Almost all take one: this only ends a search that has gone wrong.
const TRIES: usize = 10_000;

/// The instructions before one that are in its way: bit `n` is the one `n + 1` places back. The last bit also stands
/// for all that are further back.
type Culprits = u128;

/// The alternative that each of `issues`, a class and a cycle in order of issue, takes in `table`, which is empty.
///
/// Fails with the position of the last instruction that the search reached.
pub(crate) fn alternatives<C: Cells>(
    machine: &Machine,
    table: Table<'_, C>,
    issues: &[(ClassId, i32)],
) -> Result<Vec<u16>, usize> {
    let mut search = UnitSearch { machine, issues, table };
    // For each instruction so far, its alternative and whoever kept it from the ones before that.
    let mut chosen: Vec<(u16, Culprits)> = Vec::with_capacity(issues.len());
    let (mut next, mut culprits, mut furthest) = (0, 0, 0);
    for _ in 0..=TRIES * issues.len() {
        if chosen.len() == issues.len() {
            return Ok(chosen.into_iter().map(|(alternative, _)| alternative).collect());
        }
        furthest = furthest.max(chosen.len());
        if let Some(alternative) = search.claim(chosen.len(), next, &mut culprits) {
            chosen.push((alternative, culprits));
            (next, culprits) = (0, 0);
            continue;
        }
        // Nothing fits, and only another choice by a culprit can change that. Undo everything back to the nearest one.
        // If there is none, this runs out of choices to undo.
        let back = if culprits == 0 { u32::MAX } else { culprits.trailing_zeros() + 1 };
        let mut undone = (0, 0);
        for _ in 0..back {
            undone = chosen.pop().ok_or(furthest)?;
            search.book(chosen.len(), undone.0, -1);
        }
        // It goes on to its next alternative, and inherits the other culprits in case it has none left.
        (next, culprits) = (undone.0 + 1, undone.1 | culprits.unbounded_shr(back));
    }
    Err(furthest)
}

struct UnitSearch<'a, C> {
    machine: &'a Machine,
    issues: &'a [(ClassId, i32)],
    /// Its holders are positions in `issues`.
    table: Table<'a, C>,
}

impl<C: Cells> UnitSearch<'_, C> {
    /// Takes the first alternative from `next` on that fits, and adds whoever stood in the way to `culprits`.
    fn claim(&mut self, index: usize, next: u16, culprits: &mut Culprits) -> Option<u16> {
        let (class, cycle) = self.issues[index];
        let reservation = &self.machine[class].reservation;
        // Where the hardware takes the first alternative that fits, there is no second choice to try.
        let is_spent = reservation.choice == Choice::FirstFit && next > 0;
        // A unit may also be refused, or forced on an instruction, because another is free. Anyone can be to blame then.
        if is_spent || !self.machine.constraints.is_empty() {
            *culprits = Culprits::MAX;
        }
        for (alternative, units) in (0..).zip(reservation.alternatives.iter()).skip(next.into()).filter(|_| !is_spent) {
            if let Some(holder) = units.uses.iter().find_map(|&unit| self.table.holder(cycle, unit)) {
                *culprits |= 1 << (index as u32 - holder - 1).min(Culprits::BITS - 1);
            } else if self.table.fits_next(cycle, units) {
                // In a modulo table, an instruction can be in its own way.
                if self.book(index, alternative, 1) == 0 {
                    return Some(alternative);
                }
                self.book(index, alternative, -1);
            }
        }
        None
    }

    fn book(&mut self, index: usize, alternative: u16, sign: i16) -> i32 {
        let (class, cycle) = self.issues[index];
        let units = &self.machine[class].reservation.alternatives[usize::from(alternative)];
        self.table.book(index as Holder, cycle, &units.uses, sign)
    }
}
