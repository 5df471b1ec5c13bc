//! Reasons about low bits: two numbers that differ there are not equal.
//!
//! That is why an unrolled loop may leave out tests. Once it has seen that the low bits of its counter agree with those of
//! its limit, they cannot agree again for a few steps, and so the loop cannot end there.

use std::ops::RangeInclusive;

use pipewright_mdl::Operator;

use super::terms::{Condition, Kind, Term, Terms};

/// How many sums and differences within each other are looked into.
const DEPTH: u32 = 2;

/// The numbers of low bits that are compared. A test before an unrolled loop looks at no more than a byte.
const WIDTHS: RangeInclusive<u32> = 1..=8;

/// Whether the low bits show that `one` and `other` cannot both be so.
pub(super) fn are_contradictory(one: Condition, other: Condition, terms: &mut Terms) -> bool {
    let (Some(one), Some(other)) = (zero(one, terms), zero(other, terms)) else { return false };
    WIDTHS.into_iter().any(|bits| {
        let [one, other] = [one, other].map(|term| untruncated(term, bits, DEPTH, terms));
        // Both are zero in so many bits, and then so are their sum and their difference.
        [Operator::Add, Operator::Subtract].into_iter().any(|operator| {
            let combined = terms.apply(operator, one, other);
            terms.linear(combined).as_constant().is_some_and(|number| number.trailing_zeros() < bits)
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

/// A term with the same low `bits` as `term`, and none of the truncations that leave those alone, down to `depth`.
fn untruncated(mut term: Term, bits: u32, depth: u32, terms: &mut Terms) -> Term {
    while let Some((inner, _)) = terms.truncation(term).filter(|&(_, kept)| kept >= bits) {
        term = inner;
    }
    let node = terms.get(term.node);
    let (Kind::Apply(operator @ (Operator::Add | Operator::Subtract)), &[left, right], 1..) =
        (node.kind, &node.children[..], depth)
    else {
        return term;
    };
    let [left, right] = [left, right].map(|own| untruncated(own, bits, depth - 1, terms));
    let sum = terms.apply(operator, left, right);
    terms.plus(sum, term.offset)
}
