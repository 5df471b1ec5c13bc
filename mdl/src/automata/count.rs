//! Counts the states of an automaton whose units somebody else has chosen, by the rules of GCC's `genautomata`.

use rustc_hash::FxHashSet;

use super::budget::{Budget, OverBudget};
use super::collapse::collapsing;
use super::explore::{self, Graph};
use super::interner::Interner;
use super::layout::Layout;
use super::minimize::minimize;
use super::view::{ByReservation, Demands, Restricted};
use crate::{Choice, UnitId, Use};

/// The price of a mask, in the steps of a [`Budget`]. It is high, to bound their memory.
const MASK_COST: usize = 64;

/// Here the budget is there to bound memory, and nothing stands in for an automaton that exceeds it. Tests need none,
/// and can be many: a reservation of IBM's z10 has 256 alternatives, each under 20 patterns of `absence_set`.
const TESTS_PER_STEP: usize = 8;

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
    pub fn states(&self, demands: &Demands, budget: &mut Budget) -> Result<usize, OverBudget> {
        let seen = demands.restrict(self.units);
        let scanned = seen.iter().flat_map(|&(index, _)| demands.reservations[index].alternatives.iter());
        budget.spend(scanned.map(|alternative| alternative.uses.len() + Budget::ARC).sum())?;
        let seen = merge_reordered(seen);
        let layout = Layout::new(seen.iter(), demands.constraints, self.queried);
        budget.spend(layout.size(&seen).saturating_mul(MASK_COST))?;
        let bitsets = layout.bitsets(seen.iter().map(|seen| layout.need(seen, self.choice)).collect());
        let (graph, tables) = explore::tables(&bitsets, budget, TESTS_PER_STEP)?;

        budget.spend(self.queried.len() * graph.states)?;
        let holders = |&unit: &UnitId| holders(&tables, &layout.mask([Use { cycle: 0, unit }]));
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
fn merge_reordered(seen: ByReservation<Restricted>) -> Vec<Restricted> {
    let mut known = FxHashSet::default();
    let is_new = |alternatives: &Restricted| {
        let mut sorted = alternatives.clone();
        sorted.sort();
        known.insert(sorted)
    };
    seen.into_iter().map(|(_, alternatives)| alternatives).filter(is_new).collect()
}

/// By table, whether it has a bit of `mask`.
fn holders(tables: &Interner, mask: &[(usize, u64)]) -> Vec<bool> {
    (0..tables.len()).map(|table| mask.iter().any(|&(word, bit)| tables.get(table)[word] & bit != 0)).collect()
}

fn states_where(graph: &Graph, test: impl Fn(usize) -> bool) -> Vec<u32> {
    (0..graph.states).filter(|&state| test(state)).map(|state| state as u32).collect()
}
