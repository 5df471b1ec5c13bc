//! Reasons about low bits: two numbers that differ there are not equal.
//!
//! That is why an unrolled loop may leave out tests. Once it has seen that the low bits of its counter agree with those of
//! its limit, they cannot agree again for a few steps, and so the loop cannot end there.

use pipewright_mdl::Operator;

use super::terms::{Condition, Kind, Term, Terms};

/// Whether the low bits show that `one` and `other` cannot both be so.
pub(super) fn are_contradictory(one: Condition, other: Condition, terms: &mut Terms) -> bool {
    let (Some(one), Some(other)) = (zero(one, terms), zero(other, terms)) else { return false };
    [(one, other), (other, one)].into_iter().any(|(masked, plain)| {
        let mut mask = None;
        let unmasked = unmasked(masked, &mut mask, terms);
        // Both are zero in the bits of the mask, and then so are their sum and their difference.
        [Operator::Add, Operator::Subtract].into_iter().any(|operator| {
            let combined = terms.apply(operator, unmasked, plain);
            terms.linear(combined).as_constant().zip(mask).is_some_and(|(number, mask)| number & mask != 0)
        })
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

/// A term that has the same bits as `term` within `mask`. That becomes the first mask of low bits that `term` applies.
fn unmasked(term: Term, mask: &mut Option<i64>, terms: &mut Terms) -> Term {
    let mut strip = |term: Term, terms: &Terms| {
        let node = terms.get(term.node);
        let (Kind::Apply(Operator::And), &[bits, inner]) = (node.kind, &node.children[..]) else { return term };
        let is_low = |&bits: &i64| bits > 0 && bits & bits.wrapping_add(1) == 0 && *mask.get_or_insert(bits) == bits;
        if bits.as_constant().filter(is_low).is_some() { terms.plus(inner, term.offset) } else { term }
    };
    let node = terms.get(term.node);
    let (Kind::Apply(Operator::Subtract), &[left, right]) = (node.kind, &node.children[..]) else {
        return strip(term, terms);
    };
    let (left, right) = (strip(left, terms), strip(right, terms));
    let difference = terms.apply(Operator::Subtract, left, right);
    terms.plus(difference, term.offset)
}
