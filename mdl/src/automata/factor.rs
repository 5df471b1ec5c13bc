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
use super::part::{Dfa, Part};
use super::throttle::Throttles;
use super::view::{Demands, View};
use crate::{Bitsets, UnitId};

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
pub(super) fn factor(limits: Limits, atoms: &[Vec<UnitId>], demands: &Demands) -> (Vec<Part>, Vec<View>) {
    let mut builder = Builder { limits, atoms, demands, known: FxHashMap::default(), throttles: None };
    let mut parts: Vec<Part> = Vec::new();
    let mut covered = vec![false; demands.takers.len()];
    for allowance in limits.rounds {
        for (atom, units) in atoms.iter().enumerate() {
            if !covered[units[0].index()]
                && let Some(part) = builder.smallest(atom, allowance)
            {
                if part.units.len() > units.len() {
                    parts.retain(|other| !other.units.iter().all(|unit| part.units.binary_search(unit).is_ok()));
                }
                part.units.iter().for_each(|unit| covered[unit.index()] = true);
                parts.push(part);
            }
        }
    }
    let unbuilt = atoms.iter().filter(|units| !covered[units[0].index()]);
    (parts, unbuilt.map(|units| demands.view(units.clone())).collect())
}

struct Builder<'a> {
    /// What is left of them.
    limits: Limits,
    atoms: &'a [Vec<UnitId>],
    demands: &'a Demands<'a>,
    /// Each attempt's DFA, or the allowance that was too small for it. Mirror images meet here.
    known: FxHashMap<Bitsets, Result<Rc<Dfa>, u64>>,
    throttles: Option<Throttles>,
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
        let View { units, bitsets, needs } = self.demands.view(units);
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
        Some(Part::new(units, dfa, needs))
    }

    fn throttle(&mut self, group: &[usize]) -> Option<usize> {
        self.throttles.get_or_insert_with(|| Throttles::new(self.atoms, self.demands)).best(group)
    }
}
