//! Finds numbers for a loop's counter that make it run a given number of times.
//!
//! A pipelined loop counts in its own way, so symbols cannot show that it stops when the source does. Numbers can.
//! Those chosen lie at the edges of the range that gives the trip count, where rounding goes wrong.

use std::collections::BTreeSet;

use pipewright_mdl::Operator;

use super::join::State;
use super::store::Side;
use super::terms::{Condition, Kind, NodeId, Substitution, Term, Terms};

/// Where counters are put while another is solved for: far from zero and from overflow.
const ASIDE: i64 = 1 << 12;

/// The distances from a comparison's turning point that are tried. The far ones only suit a single trip.
const NEAR: [i64; 5] = [0, 1, -1, 1000, -1000];

/// Assignments to the values on which `tests` depend, under each of which they all come out as they did. There are
/// none if they depend on data, or on nothing.
pub(super) fn solve(tests: &[Condition], state: &State, terms: &mut Terms) -> Vec<Vec<(NodeId, Term)>> {
    let known = state.places.iter().filter(|((side, _), _)| *side == Side::Source).map(|(_, term)| term.node).collect();
    let Some((counters, turns)) = dissect(tests, &known, terms) else { return Vec::new() };
    for unknown in 0..counters.len() {
        let assign = |number: i64, terms: &Terms| -> Vec<(NodeId, Term)> {
            let value = |index: usize| if index == unknown { number } else { ASIDE * (index as i64 + 1) };
            counters.iter().enumerate().map(|(index, &node)| (node, terms.constant(value(index)))).collect()
        };
        let evaluate = |term: Term, number: i64, terms: &mut Terms| {
            let mut substitution: Substitution = assign(number, terms).into_iter().collect();
            terms.substitute(term, &mut substitution, true).as_constant()
        };
        let mut candidates = BTreeSet::new();
        for &turn in &turns {
            let [here, next] = [0, 1].map(|step| evaluate(turn, 4 * ASIDE + step, terms));
            let root = here.zip(next).and_then(|(here, next)| here.checked_div(next.checked_sub(here)?));
            candidates.extend(root.iter().flat_map(|root| NEAR.map(|near| (4 * ASIDE + near).wrapping_sub(*root))));
        }
        let mut fits = |&number: &i64| {
            let mut substitution: Substitution = assign(number, terms).into_iter().collect();
            let mut outcome = |term: Term| terms.substitute(term, &mut substitution, true).as_constant();
            tests.iter().rev().all(|test| outcome(test.term).is_some_and(|number| (number != 0) == test.holds))
        };
        let fitting: Vec<i64> = candidates.into_iter().filter(&mut fits).collect();
        if !fitting.is_empty() {
            return fitting.into_iter().map(|number| assign(number, terms)).collect();
        }
    }
    Vec::new()
}

/// Whether no number makes all of `tests` come out as they did. That is decided only if each compares the same node,
/// plus an offset, with a constant: such a test changes only beside that constant and where the sum wraps round.
pub(super) fn is_impossible(tests: &[Condition], bits: u8, terms: &mut Terms) -> bool {
    let compared = |test: &Condition| {
        let node = terms.get(test.term.node);
        match (node.kind, &node.children[..], test.term.offset) {
            (Kind::Apply(Operator::Equal | Operator::Less | Operator::LessUnsigned), &[left, right], 0) => {
                right.as_constant().map(|limit| (left, limit)).or(left.as_constant().map(|limit| (right, limit)))
            }
            _ => Some((test.term, 0)),
        }
    };
    let Some(compared) = tests.iter().map(compared).collect::<Option<Vec<(Term, i64)>>>() else { return false };
    let Some(node) = compared.first().map(|(term, _)| term.node) else { return false };
    if compared.iter().any(|(term, _)| term.node != node) {
        return false;
    }
    let edges = compared
        .iter()
        .flat_map(|&(term, limit)| [limit, 0, 1 << (bits.clamp(1, 64) - 1)].map(|edge| edge.wrapping_sub(term.offset)));
    let candidates: BTreeSet<i64> = edges.flat_map(|edge| [-1, 0, 1].map(|near| edge.wrapping_add(near))).collect();
    candidates.into_iter().all(|number| {
        let mut substitution: Substitution = [(node, terms.constant(number))].into_iter().collect();
        let mut outcome = |term: Term| terms.substitute(term, &mut substitution, false).as_constant();
        tests.iter().rev().any(|test| outcome(test.term).is_some_and(|number| (number != 0) != test.holds))
    })
}

/// The `known` nodes from which `tests` are computed, and terms that are zero where one of the last tests turns.
fn dissect(tests: &[Condition], known: &BTreeSet<NodeId>, terms: &mut Terms) -> Option<(Vec<NodeId>, Vec<Term>)> {
    let last = &tests[tests.len().saturating_sub(4)..];
    let mut turns: Vec<Term> = last.iter().map(|test| test.term).collect();
    let (mut counters, mut seen) = (Vec::new(), BTreeSet::from([Term::ZERO.node]));
    let mut pending: Vec<NodeId> = turns.iter().map(|term| term.node).collect();
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        let node = terms.get(id).clone();
        match (node.kind, &node.children[..]) {
            (Kind::Unit(_), _) => counters.push(id),
            _ if known.contains(&id) => counters.push(id),
            (Kind::Apply(Operator::Equal | Operator::Less | Operator::LessUnsigned), &[left, right]) => {
                turns.push(terms.apply(Operator::Subtract, left, right));
                pending.extend([left.node, right.node]);
            }
            (Kind::Apply(_) | Kind::Select | Kind::Literal(_), children) => {
                pending.extend(children.iter().map(|child| child.node))
            }
            _ => return None,
        }
    }
    Some((counters, turns))
}
