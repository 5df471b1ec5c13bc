//! Reasons about low bits: two numbers that differ there are not equal.
//!
//! That is why an unrolled loop may leave out tests. Once it has seen that the low bits of its counter agree with those of
//! its limit, they cannot agree again for a few steps, and so the loop cannot end there.

use pipewright_mdl::Operator;

use super::terms::{Condition, Kind, Term, Terms};

/// How far into a term to look: a truncated difference of two numbers that are masked, and were truncated before.
const DEPTH: u32 = 5;

/// Whether the low bits show that `one` and `other` cannot both be so.
pub(super) fn are_contradictory(one: Condition, other: Condition, terms: &mut Terms) -> bool {
    let (Some(one), Some(other)) = (zero(one, terms), zero(other, terms)) else { return false };
    let mut bits = None;
    let [one, other] = [one, other].map(|term| untruncated(term, &mut bits, DEPTH, terms));
    // Both are zero in the bits that every truncation keeps, and then so are their sum and their difference.
    [Operator::Add, Operator::Subtract].into_iter().any(|operator| {
        let combined = terms.apply(operator, one, other);
        terms.linear(combined).as_constant().zip(bits).is_some_and(|(number, bits)| number.trailing_zeros() < bits)
    })
}

/// The term that `fact` says is zero, if any.
fn zero(fact: Condition, terms: &mut Terms) -> Option<Term> {
    let node = terms.get(fact.term.node);
    match (node.kind, &node.children[..], fact.term.offset, fact.holds) {
        (Kind::Apply(Operator::Equal), &[left, right], 0, true) => Some(terms.apply(Operator::Subtract, left, right)),
        _ => (!fact.holds).then_some(fact.term),
    }
}

/// `term` without its truncations, down to `depth`. It is the same in as many low `bits` as the narrowest of them keeps.
fn untruncated(term: Term, bits: &mut Option<u32>, depth: u32, terms: &mut Terms) -> Term {
    let Some(depth) = depth.checked_sub(1) else { return term };
    if let Some((inner, kept)) = terms.truncation(term) {
        *bits = Some(bits.map_or(kept, |bits| bits.min(kept)));
        return untruncated(inner, bits, depth, terms);
    }
    let node = terms.get(term.node);
    let (Kind::Apply(operator @ (Operator::Add | Operator::Subtract)), &[left, right]) =
        (node.kind, &node.children[..])
    else {
        return term;
    };
    let [left, right] = [left, right].map(|own| untruncated(own, bits, depth, terms));
    let sum = terms.apply(operator, left, right);
    terms.plus(sum, term.offset)
}
