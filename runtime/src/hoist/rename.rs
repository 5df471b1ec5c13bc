//! Gives a short-lived result another register.
//!
//! The allocator reuses a register as soon as it is free, so the first results of a block tend to lie where the test
//! before it did. Only that keeps them from being computed earlier.

use pipewright_mdl::{RegSet, Register};

use super::units;
use crate::code::{Flow, Function, Inst, Operand, Part, Role};

/// `insts` with the result of the first in one of the `free` units, if it dies among them. They leave `live_out` to the
/// next block, and only those that are `is_flexible` can take any register of their classes.
pub(super) fn renamed(
    function: &mut Function<'_>,
    insts: &[Inst],
    free: RegSet,
    live_out: RegSet,
    is_flexible: impl Fn(&Inst) -> bool,
) -> Option<Vec<Inst>> {
    let first = insts.first()?;
    let result =
        first.operands.iter().position(|own| own.role == Role::Write).filter(|_| first.outputs().count() == 1)?;
    let (old, like) = (function.register(first.operands[result].part)?, first.operands[result].part.value);
    let old_units: RegSet = old.units().collect();
    let touches = |operand: &Operand| !(units(function, [operand]) & old_units).is_empty();

    // Each operand that has to change, by the positions of its instruction and within that.
    let (mut mentions, mut is_dead) = (vec![(0, result)], false);
    for (position, inst) in insts.iter().enumerate().skip(1) {
        matches!(inst.flow, Flow::Continue | Flow::Branch { .. } | Flow::Return).then_some(())?;
        for (at, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| touches(operand)) {
            (function.register(operand.part) == Some(old) && !operand.is_joined).then_some(())?;
            match operand.role {
                Role::Read | Role::Guard if is_flexible(inst) => mentions.push((position, at)),
                Role::Write if inst.guard.is_none() => is_dead = true,
                _ => return None,
            }
        }
        if is_dead {
            break;
        }
    }
    (is_dead || (old_units & live_out).is_empty()).then_some(())?;

    // An operand without a class is one that has to be where it is.
    let mut starts = free;
    for &(position, at) in &mentions {
        starts &= function.machine[insts[position].operands[at].class?].starts;
    }
    let is_free = |first: &_| Register { first: *first, ..old }.units().all(|unit| free.contains(unit));
    let new = function.fixed(insts[0].operands[result].class?, starts.iter().find(is_free)?);
    (function[new].lanes, function[new].root) = (old.lanes, function[like].root);
    let mut insts = insts.to_vec();
    for (position, at) in mentions {
        insts[position].operands[at].part = Part { value: new, lane: 0, lanes: old.lanes };
    }
    Some(insts)
}
