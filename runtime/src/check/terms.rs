//! Symbolic values.
//!
//! A term is a node plus an offset, and equal nodes are stored once. So two computations gave the same value if their
//! terms are equal, and two addresses with one node are a known distance apart.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use pipewright_mdl::{Operator, RegUnit, wrap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::store::Side;
use crate::code::{BlockId, InstId};

/// The greatest constant that stays a plain number in a function with pipelined loops. See [`Kind::Literal`].
const SMALL: u64 = crate::code::Trips::MAX_FOLDED;

/// The most summands of an address that are put in order.
const MAX_SUMMANDS: usize = 64;

index_vec::define_index_type! {
    pub(super) struct NodeId = u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    pub node: NodeId,
    pub offset: i64,
}

pub(super) type TermList = SmallVec<[Term; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The node of every constant.
    Zero,
    /// A large constant, kept as a symbol so that a loop which it counts can be run with a smaller one.
    Literal(i64),
    /// What a register unit held on entry.
    Unit(RegUnit),
    /// What the frame held on entry at the child's address.
    Slot,
    /// The value that some places share at an anchor, whichever path led there.
    Joined(BlockId, u32),
    /// A value that equals no other.
    Junk(Side, BlockId, u32),
    /// The lanes of a wide value.
    Tuple,
    /// One lane of the child.
    Lane(u8),
    Apply(Operator),
    /// The second child if the first is not zero, and otherwise the third.
    Select,
    /// A client's own test of the children.
    Test(u8),
    /// The nth opaque result of an instruction, given the children.
    Result(InstId, u8),
    /// The nth time since an anchor that an instruction had its effect, at the child's address.
    Effect(BlockId, InstId, u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub kind: Kind,
    pub children: TermList,
}

/// Whether a term is not zero or, if `holds` is false, whether it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub term: Term,
    pub holds: bool,
}

/// Terms to put in place of nodes, together with all that has been rewritten so far.
pub(super) type Substitution = FxHashMap<NodeId, Term>;

pub(super) struct Terms {
    nodes: IndexVec<NodeId, Node>,
    ids: FxHashMap<Node, NodeId>,
    /// The nodes of addresses, each as a sum of others with their factors.
    sums: FxHashMap<NodeId, BTreeMap<NodeId, i64>>,
    /// For flags, the number that is zero if they say "equal".
    pub differences: FxHashMap<Term, Term>,
    bits: u8,
    keeps_literals: bool,
}

impl Term {
    pub const ZERO: Self = Self { node: NodeId::from_raw_unchecked(0), offset: 0 };

    pub fn as_constant(self) -> Option<i64> {
        (self.node == Self::ZERO.node).then_some(self.offset)
    }

    fn base(self) -> Self {
        Self { offset: 0, ..self }
    }
}

impl Terms {
    pub fn new(bits: u8, keeps_literals: bool) -> Self {
        let mut terms = Self {
            nodes: IndexVec::new(),
            ids: FxHashMap::default(),
            sums: FxHashMap::default(),
            differences: FxHashMap::default(),
            bits,
            keeps_literals,
        };
        terms.node(Kind::Zero, &[]);
        terms
    }

    pub fn get(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }

    pub fn node(&mut self, kind: Kind, children: &[Term]) -> Term {
        let entry = self.ids.entry(Node { kind, children: TermList::from_slice(children) });
        Term { node: *entry.or_insert_with_key(|node| self.nodes.push(node.clone())), offset: 0 }
    }

    pub fn constant(&self, number: i64) -> Term {
        self.plus(Term::ZERO, number)
    }

    /// What an instruction that loads the constant `term` gives.
    pub fn literal(&mut self, term: Term) -> Term {
        match term.as_constant() {
            Some(number) if self.keeps_literals && number.unsigned_abs() > SMALL => {
                self.node(Kind::Literal(number), &[])
            }
            _ => term,
        }
    }

    pub fn plus(&self, term: Term, number: i64) -> Term {
        Term { offset: wrap(term.offset.wrapping_add(number), self.bits), ..term }
    }

    /// How far `to` lies above `from`, if that is known.
    pub fn distance(&self, from: Term, to: Term) -> Option<i64> {
        (from.node == to.node).then(|| wrap(to.offset.wrapping_sub(from.offset), self.bits))
    }

    /// `left operator right`, with offsets drawn out of sums and products.
    pub fn apply(&mut self, operator: Operator, left: Term, right: Term) -> Term {
        use Operator::*;
        // A truncation is left out if none of the bits that it changes can reach the result.
        let (left, right) = match (operator, left.as_constant(), right.as_constant()) {
            (And, Some(_), None) => return self.apply(And, right, left),
            (And, None, Some(mask)) => (self.untruncated(left, 64 - mask.leading_zeros()), right),
            (Multiply, None, Some(factor)) => {
                (self.untruncated(left, u32::from(self.bits).saturating_sub(factor.trailing_zeros())), right)
            }
            _ => (left, right),
        };
        let offset = operator.apply(left.offset, right.offset, self.bits);
        let base = match (operator, left.as_constant(), right.as_constant()) {
            (_, Some(_), Some(_)) => Term::ZERO,
            (Subtract | Equal, ..) if left.node == right.node => Term::ZERO,
            (Add | Subtract, _, Some(_)) => left.base(),
            (Add, Some(_), _) => right.base(),
            (Add, ..) => self.commuted(Add, left.base(), right.base()),
            (Subtract, ..) => self.node(Kind::Apply(Subtract), &[left.base(), right.base()]),
            (Multiply, Some(_), _) => return self.apply(Multiply, right, left),
            (Multiply, _, Some(0)) => Term::ZERO,
            (Multiply, _, Some(1)) => left.base(),
            (Multiply, _, Some(_)) => self.commuted(Multiply, left.base(), right),
            (ShiftLeft, _, Some(count)) => {
                return self.apply(Multiply, left, self.constant(ShiftLeft.apply(1, count, self.bits)));
            }
            (Multiply | And | Or | Equal, ..) => return self.commuted(operator, left, right),
            _ => return self.node(Kind::Apply(operator), &[left, right]),
        };
        self.plus(base, offset)
    }

    /// If the node of `term` is another with only its low bits kept, and the rest zeros or their sign: a term with the same
    /// low bits, and how many those are.
    pub fn truncation(&self, term: Term) -> Option<(Term, u32)> {
        let node = &self.nodes[term.node];
        let (inner, bits) = match (node.kind, &node.children[..]) {
            (Kind::Apply(Operator::And), &[mask, inner]) => {
                let mask = mask.as_constant().filter(|&mask| mask > 0 && mask & mask.wrapping_add(1) == 0)?;
                (inner, mask.count_ones())
            }
            (Kind::Apply(Operator::ShiftRight), &[raised, count]) => {
                let count = count.as_constant().filter(|count| (1..i64::from(self.bits) - 1).contains(count))?;
                let [(node, factor)] = self.summands(raised.node)[..] else { return None };
                (factor == 1 << count && raised.offset % factor == 0).then_some(())?;
                (Term { node, offset: raised.offset >> count }, u32::from(self.bits) - count as u32)
            }
            _ => return None,
        };
        Some((self.plus(inner, term.offset), bits))
    }

    /// `term`, for a reader of only so many of its low `bits`. A narrower mask stays: without it, the test before an unrolled
    /// loop could become one of the source's, and be answered by a path that cannot be taken.
    fn untruncated(&self, term: Term, bits: u32) -> Term {
        self.truncation(term).filter(|&(_, kept)| kept >= bits.max(32)).map_or(term, |(inner, _)| inner)
    }

    fn commuted(&mut self, operator: Operator, left: Term, right: Term) -> Term {
        self.node(Kind::Apply(operator), &[left.min(right), left.max(right)])
    }

    /// `address` with its sums and differences in one order, so that `p + 2 × (i + j)` is `(p + 2 × j) + 2 × i`.
    pub fn linear(&mut self, address: Term) -> Term {
        let mut stack = vec![address.node];
        while let Some(&id) = stack.last() {
            let (parts, waiting) = (self.summands(id), stack.len());
            stack.extend(parts.iter().map(|part| part.0).filter(|part| !self.sums.contains_key(part)));
            if stack.len() == waiting && stack.pop().is_some() && !self.sums.contains_key(&id) {
                let mut sum: BTreeMap<NodeId, i64> = BTreeMap::new();
                for &(part, factor) in &parts {
                    for (&node, &times) in &self.sums[&part] {
                        let total = sum.entry(node).or_default();
                        *total = total.wrapping_add(factor.wrapping_mul(times));
                    }
                }
                self.sums.insert(id, if (1..=MAX_SUMMANDS).contains(&sum.len()) { sum } else { [(id, 1)].into() });
            }
        }
        self.sums[&address.node].clone().into_iter().fold(self.constant(address.offset), |sum, (node, factor)| {
            let product = self.apply(Operator::Multiply, Term { node, offset: 0 }, self.constant(factor));
            self.apply(Operator::Add, sum, product)
        })
    }

    /// What `id` is the sum of, with factors; nothing if it is no sum.
    fn summands(&self, id: NodeId) -> SmallVec<[(NodeId, i64); 2]> {
        match (self.nodes[id].kind, &self.nodes[id].children[..]) {
            (Kind::Apply(Operator::Add), [left, right]) => [(left.node, 1), (right.node, 1)].into(),
            (Kind::Apply(Operator::Subtract), [left, right]) => [(left.node, 1), (right.node, -1)].into(),
            (Kind::Apply(Operator::Multiply), [scale, other]) if scale.as_constant().is_some() => {
                smallvec::smallvec![(other.node, scale.offset)]
            }
            _ => SmallVec::new(),
        }
    }

    /// Whether `term` is not zero, looking through comparisons with zero.
    pub fn condition(&self, mut term: Term, mut holds: bool) -> Condition {
        while let (Kind::Apply(Operator::Equal), &[Term::ZERO, other], 0) =
            (self.nodes[term.node].kind, &self.nodes[term.node].children[..], term.offset)
        {
            (term, holds) = (other, !holds);
        }
        Condition { term, holds }
    }

    /// `new` if `condition` is met, and otherwise `old`.
    pub fn select(&mut self, condition: Condition, new: Term, old: Term) -> Term {
        let (yes, no) = if condition.holds { (new, old) } else { (old, new) };
        let given = |term: Term, truth: bool| self.given(term, |asked| (asked == condition.term).then_some(truth));
        let (yes, no) = (given(yes, true), given(no, false));
        match condition.term.as_constant() {
            Some(0) => no,
            None if yes != no => self.node(Kind::Select, &[condition.term, yes, no]),
            _ => yes,
        }
    }

    /// `term` without the outer selections that `truth` settles.
    pub fn given(&self, mut term: Term, truth: impl Fn(Term) -> Option<bool>) -> Term {
        while let (Kind::Select, &[asked, yes, no]) = (self.nodes[term.node].kind, &self.nodes[term.node].children[..])
            && let Some(truth) = truth(asked)
        {
            term = self.plus(if truth { yes } else { no }, term.offset);
        }
        term
    }

    /// One term for all of `lanes`.
    pub fn pack(&mut self, lanes: &[Term]) -> Term {
        if let [only] = *lanes { only } else { self.node(Kind::Tuple, lanes) }
    }

    /// The inverse of [`Self::pack`].
    pub fn unpack(&mut self, term: Term, lanes: u8) -> TermList {
        let node = &self.nodes[term.node];
        match lanes {
            1 => smallvec::smallvec![term],
            _ if node.kind == Kind::Tuple && term.offset == 0 && node.children.len() == usize::from(lanes) => {
                node.children.clone()
            }
            _ => (0..lanes).map(|lane| self.node(Kind::Lane(lane), &[term])).collect(),
        }
    }

    /// `term` under `substitution`, simplified again. With `literals`, those become plain numbers.
    pub fn substitute(&mut self, term: Term, substitution: &mut Substitution, literals: bool) -> Term {
        self.rewrite(term, substitution, |terms, kind, _| match kind {
            Kind::Literal(number) if literals => Some(terms.constant(number)),
            _ => None,
        })
    }

    /// `term` without the selections that `fact` settles, however deep they lie. `done` is what has been rewritten so far.
    pub fn assuming(&mut self, term: Term, fact: Condition, done: &mut Substitution) -> Term {
        self.rewrite(term, done, |_, kind, children| match (kind, children) {
            (Kind::Select, &[asked, yes, no]) if asked == fact.term => Some(if fact.holds { yes } else { no }),
            _ => None,
        })
    }

    /// Builds `term` again from its leaves up. `rule` is shown each node with its new children, and may replace it.
    fn rewrite(
        &mut self,
        term: Term,
        substitution: &mut Substitution,
        rule: impl Fn(&Self, Kind, &[Term]) -> Option<Term>,
    ) -> Term {
        let mut stack = vec![term.node];
        while let Some(&id) = stack.last() {
            let waiting = stack.len();
            if !substitution.contains_key(&id) {
                let Node { kind, children } = self.nodes[id].clone();
                stack.extend(children.iter().map(|child| child.node).filter(|child| !substitution.contains_key(child)));
                if stack.len() > waiting {
                    continue;
                }
                let new: TermList =
                    children.iter().map(|child| self.plus(substitution[&child.node], child.offset)).collect();
                let rewritten = rule(self, kind, &new).unwrap_or_else(|| match (kind, &new[..]) {
                    _ if new == children => Term { node: id, offset: 0 },
                    (Kind::Apply(operator), &[left, right]) => self.apply(operator, left, right),
                    (Kind::Select, &[asked, yes, no]) => self.select(self.condition(asked, true), yes, no),
                    _ => self.node(kind, &new),
                });
                substitution.insert(id, rewritten);
            }
            stack.pop();
        }
        self.plus(substitution[&term.node], term.offset)
    }

    /// The earliest instruction that saw different values, on the way to `expected` and to `found`.
    pub fn culprit(&self, mut expected: Term, mut found: Term) -> Option<InstId> {
        let mut culprit = None;
        loop {
            let (left, right) = (&self.nodes[expected.node], &self.nodes[found.node]);
            let difference = left.children.iter().zip(&right.children).find(|(left, right)| left != right);
            let Some((&first, &second)) = difference.filter(|_| left.kind == right.kind) else { return culprit };
            if let Kind::Result(inst, _) = left.kind {
                culprit = Some(inst);
            }
            (expected, found) = (first, second);
        }
    }
}
