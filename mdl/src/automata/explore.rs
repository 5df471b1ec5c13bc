//! Finds the reachable states: first the tables, then the sets of tables that open choices leave.
//!
//! The inner loops index slices in `while` loops, because inside `machine!` they run unoptimised.

use super::budget::{Budget, OverBudget};
use super::interner::{Interner, mix};
use crate::{Bitsets, Claim, Condition};

/// The symbol for the next cycle. Symbol `n + 1` issues need `n`.
pub(super) const ADVANCE: usize = 0;

/// An automaton in which every state accepts, and state 0 is the start.
pub(super) struct Graph {
    pub states: usize,
    pub symbols: usize,
    /// In any order, except that [`tables`] sorts them by source, then by symbol.
    pub arcs: Vec<Arc>,
}

#[derive(Clone, Copy)]
pub(super) struct Arc {
    pub from: u32,
    pub symbol: u32,
    pub to: u32,
}

/// A deterministic automaton for `bitsets`.
pub(super) fn explore(bitsets: &Bitsets, budget: &mut Budget) -> Result<Graph, OverBudget> {
    let (graph, _) = tables(bitsets, budget, 1)?;
    if bitsets.needs.iter().any(|need| need.open) { Ok(subsets(&graph, budget)?.0) } else { Ok(graph) }
}

/// The automaton whose states are tables. An open choice has an arc for each claim that fits.
///
/// Testing whether a claim fits takes time and no memory, so a caller with time to spare may have several
/// `tests_per_step` of the budget.
pub(super) fn tables(
    bitsets: &Bitsets,
    budget: &mut Budget,
    tests_per_step: usize,
) -> Result<(Graph, Interner), OverBudget> {
    let needs: Vec<(bool, &[Claim])> = bitsets.needs.iter().map(|need| (need.open, &*need.claims)).collect();
    let (needs, words) = (needs.as_slice(), bitsets.lasting.len());
    let tests: usize = needs.iter().flat_map(|(_, claims)| *claims).map(|claim| claim.takes.len().max(1)).sum();
    let mut table = vec![0; words];
    let table = table.as_mut_slice();
    let (mut known, mut arcs) = (Interner::new(), Vec::new());
    known.intern(table);

    let mut from = 0;
    while (from as usize) < known.len() {
        let mut work = tests;
        table.copy_from_slice(known.get(from as usize));
        bitsets.advance(table);
        arcs.push(Arc { from, symbol: ADVANCE as u32, to: known.intern(table) });
        table.copy_from_slice(known.get(from as usize));
        let mut symbol = 0;
        while symbol < needs.len() {
            let (open, mut claims) = needs[symbol];
            symbol += 1;
            while let [claim, rest @ ..] = claims {
                claims = rest;
                if claim.is_free(table) && is_allowed(&claim.conditions, table, &mut work) {
                    budget.spend(Budget::ARC + words)?;
                    claim.toggle(table);
                    arcs.push(Arc { from, symbol: symbol as u32, to: known.intern(table) });
                    claim.toggle(table);
                    if !open {
                        break;
                    }
                }
            }
        }
        budget.spend(work / tests_per_step + Budget::ARC + words)?;
        from += 1;
    }
    Ok((Graph { states: known.len(), symbols: needs.len() + 1, arcs }, known))
}

#[inline]
fn is_allowed(mut conditions: &[Condition], table: &[u64], work: &mut usize) -> bool {
    while let [condition, rest @ ..] = conditions {
        *work += condition.patterns.len();
        if !condition.holds(table) {
            return false;
        }
        conditions = rest;
    }
    true
}

/// The subset construction. Also returns the members of each set, in no order.
pub(super) fn subsets(graph: &Graph, budget: &mut Budget) -> Result<(Graph, Interner), OverBudget> {
    let mut sets = Subsets::new(graph);
    let mut arcs = Vec::new();
    let mut from = 0;
    while from < sets.known.len() {
        budget.spend(sets.expand(from as u32, ADVANCE, &mut arcs))?;
        from += 1;
    }
    Ok((Graph { states: from, symbols: graph.symbols, arcs }, sets.known))
}

/// Sets are never sorted: their hash ignores order, and they are compared by marking the members of one.
pub(super) struct Subsets<'a> {
    graph: &'a Graph,
    pub known: Interner,
    /// The arcs of a state and symbol start at `starts[state * symbols + symbol]`.
    starts: Vec<u32>,
    /// By state of `graph`, the last value of `round` in which it was a successor.
    marks: Vec<u32>,
    round: u32,
    members: Vec<u64>,
    successors: Vec<u64>,
}

impl<'a> Subsets<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let mut starts = Vec::with_capacity(graph.states * graph.symbols + 1);
        for (index, arc) in graph.arcs.iter().enumerate() {
            starts.resize(arc.from as usize * graph.symbols + arc.symbol as usize + 1, index as u32);
        }
        starts.resize(graph.states * graph.symbols + 1, graph.arcs.len() as u32);
        let (marks, successors) = (vec![0; graph.states], vec![0; graph.states]);
        let mut sets = Self { graph, known: Interner::new(), starts, marks, round: 0, members: Vec::new(), successors };
        sets.single(0);
        sets
    }

    /// The arcs that leave `state` of the graph by `symbol`.
    pub fn arcs(&self, state: usize, symbol: usize) -> &[Arc] {
        let cell = state * self.graph.symbols + symbol;
        &self.graph.arcs[self.starts[cell] as usize..self.starts[cell + 1] as usize]
    }

    /// The set whose only member is `state`.
    pub fn single(&mut self, state: u64) -> u32 {
        self.known.intern_by(mix(state + 1), &[state], |set| set == [state])
    }

    /// Adds the arcs that leave set `from` by `first_symbol` and those after it, and returns the work done.
    pub fn expand(&mut self, from: u32, first_symbol: usize, out: &mut Vec<Arc>) -> usize {
        self.members.clear();
        self.members.extend_from_slice(self.known.get(from as usize));
        let (members, starts, arcs) = (self.members.as_slice(), self.starts.as_slice(), self.graph.arcs.as_slice());
        let (marks, successors) = (self.marks.as_mut_slice(), self.successors.as_mut_slice());
        let (mut symbol, mut work) = (first_symbol, members.len() * self.graph.symbols / 4);
        while symbol < self.graph.symbols {
            self.round += 1;
            let (round, mut count, mut hash, mut rest) = (self.round, 0, 0, members);
            while let [member, others @ ..] = rest {
                rest = others;
                let cell = *member as usize * self.graph.symbols + symbol;
                let mut arc = starts[cell] as usize;
                while arc < starts[cell + 1] as usize {
                    let to = arcs[arc].to as usize;
                    if marks[to] != round {
                        (marks[to], successors[count]) = (round, to as u64);
                        hash ^= mix(to as u64 + 1);
                        count += 1;
                    }
                    (arc, work) = (arc + 1, work + 1);
                }
            }
            if count > 0 {
                let equals = |set: &[u64]| set.len() == count && all_marked(set, marks, round);
                let to = self.known.intern_by(hash, &successors[..count], equals);
                out.push(Arc { from, symbol: symbol as u32, to });
                work += Budget::ARC;
            }
            symbol += 1;
        }
        work
    }
}

#[inline]
fn all_marked(mut set: &[u64], marks: &[u32], round: u32) -> bool {
    while let [member, rest @ ..] = set {
        if marks[*member as usize] != round {
            return false;
        }
        set = rest;
    }
    true
}
