//! Finds out whether a loop runs until a counter equals its limit.

use pipewright_mdl::{Formula, Node, Operator};

use super::induction::stride;
use crate::analysis::{LiveSet, Place};
use crate::code::{Flow, Function, Inst, Part, Role, Trips};

/// The checker runs a loop that counts from one constant to another to its end, so that must not be far.
const MAX_FIXED_TRIPS: u64 = 512;

/// A loop's test: it goes on while `counter + offset` differs from `limit`, or without one from zero.
pub(super) struct Test {
    /// The position of the instruction that compares, which may be the branch.
    pub position: usize,
    pub counter: Part,
    pub offset: i64,
    pub limit: Option<Part>,
    /// What an iteration adds to the counter in all, and before the comparison.
    pub stride: i64,
    pub stepped: i64,
}

impl Test {
    /// That of the loop `insts`, if it can be unrolled. `live_in` is what is live at its top.
    pub fn of(function: &Function<'_>, insts: &[Inst], live_in: LiveSet<'_>) -> Option<Self> {
        let (position, difference) = comparison(function, insts, live_in)?;
        // Numbers that differ in their low bits do so in the low 32 too.
        let (sum, _) = difference.as_truncated_sum(function.machine.word_bits)?;
        let mut terms = Vec::new();
        for &(operand, factor) in &sum.terms {
            let part = insts[position].operands.get(usize::from(operand))?.part;
            terms.push((part, factor, stride(function, insts, part.value)?));
        }
        terms.sort_by_key(|&(_, _, stride)| stride == 0);
        let (counter, sign, stride, limit) = match terms[..] {
            [(counter, sign, stride)] => (counter, sign, stride, None),
            [(counter, sign, stride), (limit, other, 0)] if other == -sign => (counter, sign, stride, Some(limit)),
            _ => return None,
        };
        // Steps that add up to nothing still move a limit, and a machine register can be written under another name.
        let mut outputs = insts.iter().flat_map(Inst::outputs);
        let is_invariant = limit.is_none_or(|limit| !outputs.any(|own| Place::is_shared(function, own.part, limit)));
        let is_plain = is_invariant && sign.abs() == 1 && stride != 0 && function[counter.value].register.is_none();
        (is_plain && (sum.constant.unsigned_abs() + Trips::MAX_FOLDED) / stride.unsigned_abs() <= MAX_FIXED_TRIPS)
            .then_some(())?;
        let stepped = super::induction::stride(function, &insts[..position], counter.value)?;
        Some(Self { position, counter, offset: sign * sum.constant, limit, stride, stepped })
    }

    /// How often the loop runs, if its counter and its limit start as `known` constants.
    pub fn trips(&self, known: &[(Part, i64)]) -> Option<u32> {
        let number = |part: Part| known.iter().find(|constant| constant.0 == part).map(|constant| constant.1);
        let first = number(self.counter)?.checked_add(self.stepped)?.checked_add(self.offset)?;
        let distance = self.limit.map_or(Some(0), number)?.checked_sub(first)?;
        let more = (distance.checked_rem(self.stride)? == 0).then(|| distance / self.stride)?;
        u32::try_from(more).ok()?.checked_add(1)
    }
}

/// The instruction that decides whether the loop `insts` goes on, and the number that is zero if it does not.
fn comparison(function: &Function<'_>, insts: &[Inst], live_in: LiveSet<'_>) -> Option<(usize, Formula)> {
    let (branch, body) = insts.split_last()?;
    if !branch.is_if_unequal {
        let Flow::Branch { condition: Some(condition), .. } = &branch.flow else { return None };
        (branch.guard.is_none() && branch.outputs().next().is_none()).then_some(())?;
        return Some((body.len(), unless_zero(condition)?));
    }
    let meets = |inst: &Inst, part: Part| inst.outputs().any(|own| Place::is_shared(function, own.part, part));
    let position = body.iter().rposition(|inst| branch.inputs().any(|flag| meets(inst, flag.part)))?;
    let test = &body[position];
    // The comparison is left out of most iterations and added before some, so its flags must be the branch's alone.
    let mut flags = test.outputs().filter_map(|output| function.register(output.part)).flat_map(|own| own.units());
    let is_flag = |part: Part| function.register(part).is_some() && meets(test, part);
    let is_private = !flags.any(|unit| live_in.units().contains(unit))
        && !body[position + 1..].iter().flat_map(|inst| &inst.operands).any(|operand| is_flag(operand.part));
    let is_plain = test.is_pure() && test.guard.is_none() && test.operands.iter().all(|own| own.role != Role::Modify);
    (is_private && is_plain).then_some((position, *test.difference.clone()?))
}

/// The number for which `condition` holds unless it is zero.
fn unless_zero(condition: &Formula) -> Option<Formula> {
    enum Truth {
        NonZero(Formula),
        Zero(Formula),
        /// Like the first, but its own value is 1 or 0.
        Unequal(Formula),
    }
    let truth = condition.fold(|node| match node {
        Node::Operand(position) => Some(Truth::NonZero(Formula::operand(position))),
        Node::Constant(number) => Some(Truth::NonZero(Formula::constant(number))),
        Node::Apply(Operator::Equal, Truth::NonZero(number), Truth::NonZero(zero)) if zero == Formula::constant(0) => {
            Some(Truth::Zero(number))
        }
        Node::Apply(Operator::Equal, Truth::NonZero(left), Truth::NonZero(right)) => {
            Some(Truth::Zero(left.apply(Operator::Subtract, right)))
        }
        Node::Apply(Operator::Equal, Truth::Zero(number), Truth::NonZero(zero))
        | Node::Apply(Operator::Equal, Truth::NonZero(zero), Truth::Zero(number)) => {
            (zero == Formula::constant(0)).then_some(Truth::Unequal(number))
        }
        Node::Apply(Operator::And, Truth::NonZero(number), Truth::NonZero(mask)) => {
            Some(Truth::NonZero(number.apply(Operator::And, mask)))
        }
        Node::Apply(..) => None,
    })?;
    // A bare operand is what a client puts for a test that it does not know.
    if let Truth::Unequal(number) = truth { Some(number) } else { None }
}
