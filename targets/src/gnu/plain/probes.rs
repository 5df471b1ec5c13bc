//! Keeps the probes of a large frame in order.
//!
//! Probes touch one page after another from the top down, so that a stack which is too small meets its guard page
//! before anything beyond that is written. Nothing tells a probe from any other access. So in a function that may
//! reach far down the stack, all accesses to the stack keep their order.

use pipewright::code::{Function, Inst, Operand, Space};
use pipewright_mdl::{Formula, RegSet};

use super::lift::units;

/// A step down the stack of fewer bytes than this is not made for a probe: no page is so small.
const FAR: i64 = 1024;

/// Makes the accesses through the `stack` pointer, and through registers made from it, volatile if some may be probes.
///
/// Those registers are followed in the order of the code, in which a compiler sets them before their use.
pub(super) fn keep_in_order(function: &mut Function<'_>, stack: RegSet) {
    let (mut pointers, mut accesses, mut reaches_far) = (stack, Vec::new(), false);
    for (block, contents) in function.blocks.iter_enumerated() {
        for (position, inst) in contents.insts.iter().enumerate() {
            let is_pointer = |operand: &Operand| !(units(function, operand) & pointers).is_empty();
            let written = inst.outputs().fold(RegSet::EMPTY, |all, output| all | units(function, output));
            let is_on_stack = inst.inputs().any(is_pointer);
            if is_on_stack && inst.memory.is_some() {
                accesses.push((block, position));
            }
            reaches_far |= is_on_stack && !stays_near(inst, function.machine.word_bits);
            pointers =
                if is_on_stack && inst.memory.is_none() { pointers | written } else { pointers - written } | stack;
        }
    }
    for (block, position) in accesses.into_iter().filter(|_| reaches_far) {
        if let Some(access) = &mut function[block].insts[position].memory {
            access.space = Space::Volatile;
        }
    }
}

/// Whether the address of `inst`, or else each of its results, is known to lie above one register or close below it.
fn stays_near(inst: &Inst, word_bits: u8) -> bool {
    let is_near = |formula: Option<&Formula>| {
        let sum = formula.and_then(|formula| formula.as_sum(word_bits));
        sum.is_some_and(|sum| matches!(sum.terms[..], [(_, 1)]) && sum.constant > -FAR)
    };
    match &inst.memory {
        Some(access) => is_near(access.address.as_ref()),
        None => {
            let mut results = inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes());
            results.all(|(position, _)| is_near(inst.result(position)))
        }
    }
}
