//! Decides which atoms share an automaton.
//!
//! The finest split is usually the smallest, but it can be the worst. A write port that is booked 64 cycles after a
//! divide has 2⁶⁴ states alone, because nothing there says that divides are 64 cycles apart. With the divider it has
//! a few thousand. So an atom that does not come out small is also tried with the atoms that *throttle* it, and the
//! smaller result wins. A throttle may serve several automata: asking it twice changes no answer.
//!
//! All atoms get a small budget before any gets a large one, so that a hopeless atom cannot starve the others.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::explore::explore;
use super::layout::{Restricted, View, restrict};
use super::part::{Dfa, Part};
use crate::{Bitsets, Constraint, Reservation, UnitId};

/// How much work the builder may do, in the steps of a [`Budget`].
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// For one automaton, in each round.
    pub rounds: [u64; 3],
    /// For the whole machine.
    pub total: u64,
    /// An automaton of at most this many bytes is not worth improving.
    pub small: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self { rounds: [100_000, 1_500_000, 20_000_000], total: 80_000_000, small: 1024 };
}

/// The most throttles that one atom is joined with.
const MAX_THROTTLES: usize = 3;

/// The automata that were built, and the atoms that none of them covers.
pub(super) fn factor(
    limits: Limits,
    atoms: &[Vec<UnitId>],
    reservations: &[&Reservation],
    constraints: &[Constraint],
) -> (Vec<Part>, Vec<View>) {
    let mut builder = Builder { limits, atoms, reservations, constraints, known: FxHashMap::default(), loads: None };
    let mut parts: Vec<Part> = Vec::new();
    let mut pending: Vec<usize> = (0..atoms.len()).collect();
    for allowance in limits.rounds {
        let covered = |parts: &[Part], atom: usize| parts.iter().any(|part| part.units.contains(&atoms[atom][0]));
        for &atom in &pending {
            if !covered(&parts, atom)
                && let Some(part) = builder.smallest(atom, allowance)
            {
                parts.retain(|other| !other.units.iter().all(|unit| part.units.contains(unit)));
                parts.push(part);
            }
        }
        pending.retain(|&atom| !covered(&parts, atom));
    }
    (parts, pending.into_iter().map(|atom| View::new(atoms[atom].clone(), reservations, constraints)).collect())
}

struct Builder<'a> {
    /// What is left of them.
    limits: Limits,
    atoms: &'a [Vec<UnitId>],
    reservations: &'a [&'a Reservation],
    constraints: &'a [Constraint],
    /// Each attempt's DFA, or the allowance that was too small for it. Mirror images meet here.
    known: FxHashMap<Bitsets, Result<Rc<Dfa>, u64>>,
    /// By atom and reservation, once needed.
    loads: Option<Vec<Vec<Option<Load>>>>,
}

impl Builder<'_> {
    /// The smallest automaton that covers `atom`, alone or with ever more of its throttles.
    fn smallest(&mut self, atom: usize, allowance: u64) -> Option<Part> {
        let mut group = vec![atom];
        let mut best = self.attempt(&group, allowance);
        while group.len() <= MAX_THROTTLES
            && self.limits.total > 0
            && best.as_ref().is_none_or(|best| best.dfa.bytes() > self.limits.small)
            && let Some(throttle) = self.throttle(&group)
        {
            group.push(throttle);
            // A join that pays has fewer states, so it needs no more work than the automaton in hand did.
            let cells = best.as_ref().map_or(u64::MAX, |best| (best.dfa.bytes() * Budget::ARC) as u64);
            match (self.attempt(&group, allowance.min(cells)), &best) {
                (Some(joined), Some(apart)) if joined.dfa.bytes() >= apart.dfa.bytes() => break,
                (Some(joined), _) => best = Some(joined),
                (None, Some(_)) => break,
                (None, None) => {}
            }
        }
        best
    }

    fn attempt(&mut self, group: &[usize], allowance: u64) -> Option<Part> {
        let mut units: Vec<_> = group.iter().flat_map(|&atom| self.atoms[atom].iter().copied()).collect();
        units.sort();
        let View { units, bitsets, need_of } = View::new(units, self.reservations, self.constraints);
        let allowance = allowance.min(self.limits.total);
        let dfa = match self.known.get(&bitsets) {
            Some(Ok(dfa)) => Rc::clone(dfa),
            Some(&Err(tried)) if tried >= allowance => return None,
            _ => {
                let mut budget = Budget(allowance);
                let dfa = explore(&bitsets, &mut budget).ok().and_then(|graph| Dfa::new(&graph)).map(Rc::new);
                self.limits.total -= allowance - budget.0;
                self.known.insert(bitsets, dfa.clone().ok_or(allowance));
                dfa?
            }
        };
        Some(Part::new(units, dfa, &need_of))
    }

    /// The atom that most reduces what can be in flight on `group`.
    ///
    /// A reservation that books `reach` cycles ahead and can repeat every `interval` leaves `reach / interval` marks
    /// in a table, and the states are exponential in those. An atom that it holds for longer leaves fewer. One that
    /// it merely shares, such as an issue slot, helps a little, by keeping different reservations out of one cycle.
    fn throttle(&mut self, group: &[usize]) -> Option<usize> {
        let loads = self.loads.get_or_insert_with(|| {
            self.atoms.iter().map(|units| Load::all(&restrict(units, self.reservations))).collect()
        });
        let present = |reservation: usize| {
            let each = group.iter().filter_map(|&atom| loads[atom][reservation]);
            each.reduce(|a, b| Load { reach: a.reach.max(b.reach), interval: a.interval.max(b.interval) })
        };
        let present: Vec<_> = (0..self.reservations.len()).filter_map(|index| Some((index, present(index)?))).collect();
        let relief = |atom: usize| -> f32 {
            let shared = present.iter().filter_map(|&(index, own)| Some((own, loads[atom][index]?)));
            shared
                .map(|(own, other)| own.reach / own.interval - 0.95 * own.reach / own.interval.max(other.interval))
                .sum()
        };
        let candidates = (0..loads.len()).filter(|atom| !group.contains(atom)).map(|atom| (relief(atom), atom));
        candidates.filter(|&(relief, _)| relief > 0.0).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, atom)| atom)
    }
}

/// How one reservation weighs on one atom.
#[derive(Clone, Copy)]
struct Load {
    /// The cycles from the first in which anything takes the atom to the last in which this does.
    reach: f32,
    /// Roughly, the cycles between two of these in a steady stream.
    interval: f32,
}

impl Load {
    fn all(seen: &[Option<Restricted>]) -> Vec<Option<Self>> {
        let first = seen.iter().flatten().flatten().flatten().map(|slot| slot.cycle).min().unwrap_or(0);
        let load = |alternatives: &Restricted| {
            let last = alternatives.iter().flatten().map(|slot| slot.cycle).max().unwrap_or(first);
            let mut cycles: Vec<_> = alternatives[0].iter().map(|slot| slot.cycle).collect();
            cycles.dedup();
            Self { reach: f32::from(last - first), interval: cycles.len().max(1) as f32 / alternatives.len() as f32 }
        };
        seen.iter().map(|seen| seen.as_ref().map(load)).collect()
    }
}
