//! The subset construction under GCC's option `collapse-ndfa`.
//!
//! Only single tables advance to the next cycle, and one more symbol takes a set to one of its members. Which member
//! follows from the order in which `genautomata` happens to work, and changes the minimal size. So this visits states
//! in the same order: last in, first out, with the symbols as declared and the next cycle after them.

use super::budget::{Budget, OverBudget};
use super::explore::{ADVANCE, Arc, Graph, Subsets};
use super::interner::Interner;

/// The deterministic automaton for `graph`, and the members of each of its states.
pub(super) fn collapsing(graph: &Graph, budget: &mut Budget) -> Result<(Graph, Interner), OverBudget> {
    let mut sets = Subsets::new(graph);
    let births = births(graph, &sets);
    let oldest = |tables: &mut dyn Iterator<Item = &u64>| tables.copied().min_by_key(|&table| births[table as usize]);
    let mut expanded = vec![false; graph.states];
    // By set, the member that it collapses to, which is settled when the set is first met.
    let mut chosen = vec![0];
    let (mut stack, mut arcs) = (vec![0], Vec::new());

    while let Some(from) = stack.pop() {
        let (first_arc, members) = (arcs.len(), sets.known.get(from as usize));
        let (is_single, eldest) = (members.len() == 1, oldest(&mut members.iter()).unwrap_or(0));
        budget.spend(sets.expand(from, if is_single { ADVANCE } else { ADVANCE + 1 }, &mut arcs))?;
        arcs[first_arc..].rotate_left(usize::from(is_single));
        let (eldest, to) = (sets.single(eldest), sets.single(chosen[from as usize]));

        let first_new = chosen.len();
        for set in first_new..sets.known.len() {
            let members = sets.known.get(set);
            let done = oldest(&mut members.iter().filter(|&&table| expanded[table as usize]));
            chosen.extend(done.or_else(|| oldest(&mut members.iter())));
        }
        let mut is_new = vec![true; chosen.len() - first_new];
        for set in arcs[first_arc..].iter().map(|arc| arc.to).chain([eldest]) {
            if (set as usize).checked_sub(first_new).is_some_and(|new| std::mem::take(&mut is_new[new])) {
                stack.push(set);
            }
        }
        arcs.push(Arc { from, symbol: graph.symbols as u32, to });
        expanded[chosen[from as usize] as usize] |= is_single;
    }
    Ok((Graph { states: sets.known.len(), symbols: graph.symbols + 1, arcs }, sets.known))
}

/// By table, when `genautomata` creates it. The alternatives come first, and those of one reservation backwards.
fn births(graph: &Graph, sets: &Subsets) -> Vec<usize> {
    let issues = ADVANCE + 1..graph.symbols;
    let mut order: Vec<_> =
        issues.clone().flat_map(|symbol| sets.arcs(0, symbol).iter().rev().map(|arc| arc.to)).collect();
    let (mut stack, mut queued) = (vec![0], vec![false; graph.states]);
    queued[0] = true;
    while let Some(table) = stack.pop() {
        for arc in issues.clone().chain([ADVANCE]).flat_map(|symbol| sets.arcs(table as usize, symbol)) {
            if !std::mem::replace(&mut queued[arc.to as usize], true) {
                stack.push(arc.to);
                order.push(arc.to);
            }
        }
    }
    let mut births = vec![0; graph.states];
    order.iter().enumerate().rev().for_each(|(birth, &table)| births[table as usize] = birth + 1);
    births
}
