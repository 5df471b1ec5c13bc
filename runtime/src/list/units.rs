//! Names the units that scheduled instructions take.
//!
//! An automaton knows that some choice of units fits, but not which. A search over the reservation tables finds one.
//! It goes back straight to an instruction that is in the way, so the choices of one side of a machine are never
//! retried for the sake of the other.

use std::cell::Cell;

use pipewright_mdl::{Choice, ClassId, Machine, Use};
use rustc_hash::FxHashMap;

/// The most tries for each instruction, on average.
const TRIES: usize = 10_000;

/// The instructions before one that are in its way: bit `n` is the one `n + 1` places back.
type Culprits = u128;

/// The alternative that each of `issues`, a class and a cycle in order of issue, takes. With a `period`, cycles that
/// are a multiple of it apart share their units.
pub(crate) fn alternatives(machine: &Machine, issues: &[(ClassId, u32)], period: Option<u32>) -> Option<Vec<u16>> {
    let mut table = Table { machine, issues, period, owners: FxHashMap::default() };
    let mut chosen: Vec<(u16, Culprits)> = Vec::with_capacity(issues.len());
    let (mut next, mut culprits) = (0, 0);
    for _ in 0..=TRIES * issues.len() {
        let index = chosen.len();
        if index == issues.len() {
            return Some(chosen.into_iter().map(|choice| choice.0).collect());
        }
        if let Some(alternative) = table.claim(index, next, &mut culprits) {
            chosen.push((alternative, culprits));
            (next, culprits) = (0, 0);
            continue;
        }
        let back = (culprits != 0).then(|| culprits.trailing_zeros() + 1)?;
        for _ in 1..back {
            table.free(chosen.len().checked_sub(1)?, chosen.pop()?.0);
        }
        let (alternative, own) = chosen.pop()?;
        table.free(chosen.len(), alternative);
        (next, culprits) = (alternative + 1, own | culprits.unbounded_shr(back));
    }
    None
}

/// Which instruction holds each unit in each cycle.
struct Table<'a> {
    machine: &'a Machine,
    issues: &'a [(ClassId, u32)],
    period: Option<u32>,
    owners: FxHashMap<(u32, u16), usize>,
}

impl Table<'_> {
    /// Takes the first alternative from `next` on that fits, and adds whoever stood in the way to `culprits`.
    fn claim(&mut self, index: usize, next: u16, culprits: &mut Culprits) -> Option<u16> {
        let reservation = &self.machine[self.issues[index].0].reservation;
        let is_forced = reservation.choice == Choice::FirstFit;
        // A unit may also be refused, or forced on an instruction, because another is free.
        if !self.machine.constraints.is_empty() || (is_forced && next > 0) {
            *culprits = Culprits::MAX;
        }
        if is_forced && next > 0 {
            return None;
        }
        let found = Cell::new(*culprits);
        let taken = |slot: Use| {
            let owner = self.owners.get(&self.key(index, slot));
            owner.inspect(|&owner| found.set(found.get() | 1 << (index - owner - 1).min(127))).is_some()
        };
        let clashes_with_itself = |uses: &[Use]| {
            let repeats = |(at, &slot)| uses[..at].iter().any(|&own| self.key(index, own) == self.key(index, slot));
            self.period.is_some() && uses.iter().enumerate().any(repeats)
        };
        let mut untried = (0..).zip(reservation.alternatives.iter()).skip(next.into());
        let fitting =
            untried.find(|(_, way)| way.fits(&self.machine.constraints, taken) && !clashes_with_itself(&way.uses));
        *culprits = found.get();
        let (alternative, way) = fitting?;
        for &slot in way.uses.iter() {
            self.owners.insert(self.key(index, slot), index);
        }
        Some(alternative)
    }

    fn free(&mut self, index: usize, alternative: u16) {
        for &slot in self.machine[self.issues[index].0].reservation.alternatives[usize::from(alternative)].uses.iter() {
            self.owners.remove(&self.key(index, slot));
        }
    }

    fn key(&self, index: usize, slot: Use) -> (u32, u16) {
        let cycle = self.issues[index].1 + u32::from(slot.cycle);
        (self.period.map_or(cycle, |period| cycle % period.max(1)), slot.unit.0)
    }
}
