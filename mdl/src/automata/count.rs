//! Counts the states of an automaton whose units somebody else has chosen, by the rules of GCC's `genautomata`.

use rustc_hash::FxHashSet;

use super::budget::{Budget, OverBudget};
use super::collapse::collapsing;
use super::explore::{self, Graph};
use super::interner::Interner;
use super::layout::{Layout, Restricted, restrict};
use super::minimize::minimize;
use crate::{Choice, Constraint, Reservation, UnitId, Use};

/// One automaton of a hand-made split. It chooses among alternatives by itself, whether or not that is exact.
pub(crate) struct Given<'a> {
    /// Sorted.
    pub units: &'a [UnitId],
    /// States that differ in whether one of these is taken in the present cycle are never merged.
    pub queried: &'a [UnitId],
    pub choice: Choice,
    /// Whether open choices must be settled, by a symbol of its own, before the next cycle.
    pub collapse: bool,
}

impl Given<'_> {
    /// The states of the minimal automaton.
    pub fn states(
        &self,
        reservations: &[&Reservation],
        constraints: &[Constraint],
        budget: &mut Budget,
    ) -> Result<usize, OverBudget> {
        let slots = reservations.iter().flat_map(|reservation| reservation.alternatives.iter());
        budget.spend(slots.map(|alternative| alternative.uses.len() + 1).sum())?;
        let seen = merge_reordered(restrict(self.units, reservations));
        let layout = Layout::new(seen.iter(), constraints, self.queried);
        budget.spend(layout.size(&seen))?;
        let bitsets = layout.bitsets(seen.iter().map(|seen| layout.need(seen, self.choice)).collect());
        let (graph, tables) = explore::tables(&bitsets, budget)?;

        budget.spend(self.queried.len() * graph.states * bitsets.lasting.len())?;
        let holders = |&unit: &UnitId| holders(&tables, &layout.table([Use { cycle: 0, unit }]));
        let holders: Vec<_> = self.queried.iter().map(holders).collect();
        if !bitsets.needs.iter().any(|need| need.open) {
            let apart: Vec<_> = holders.iter().map(|holds| states_where(&graph, |table| holds[table])).collect();
            return Ok(minimize(&graph, &apart).count);
        }

        let (graph, sets) = if self.collapse { collapsing(&graph, budget)? } else { explore::subsets(&graph, budget)? };
        budget.spend(self.queried.len() * graph.states)?;
        let any_member =
            |holds: &Vec<bool>| states_where(&graph, |set| sets.get(set).iter().any(|&table| holds[table as usize]));
        Ok(minimize(&graph, &holders.iter().map(any_member).collect::<Vec<_>>()).count)
    }
}

/// Reservations with the same alternatives are one symbol, with the order of the first.
fn merge_reordered(seen: Vec<Option<Restricted>>) -> Vec<Restricted> {
    let mut known = FxHashSet::default();
    let is_new = |alternatives: &Restricted| {
        let mut sorted = alternatives.clone();
        sorted.sort();
        known.insert(sorted)
    };
    seen.into_iter().flatten().filter(is_new).collect()
}

/// By table, whether it has a bit of `mask`.
fn holders(tables: &Interner, mask: &[u64]) -> Vec<bool> {
    (0..tables.len()).map(|table| tables.get(table).iter().zip(mask).any(|(held, bit)| held & bit != 0)).collect()
}

fn states_where(graph: &Graph, test: impl Fn(usize) -> bool) -> Vec<u32> {
    (0..graph.states).filter(|&state| test(state)).map(|state| state as u32).collect()
}
