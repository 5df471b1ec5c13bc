//! Replaces instructions whose encodings tie their registers down with others that do not.

use pipewright::code::{Flow, Space};

use crate::arm::body::{Body, Control, Op};
use crate::arm::decode;
use crate::arm::registers::{Arm, PC, SP, meet};
use crate::arm::restrictions::Restrictions;

/// The most registers of a transfer that is taken apart. A longer one saves more slots than its freedom is worth.
const SHORT_LIST: usize = 4;

/// Needs [`Op::live_after`]. Returns whether there are more instructions now.
pub(super) fn run(arm: &Arm<'_>, body: &mut Body, restrictions: &Restrictions) -> bool {
    let mut has_grown = false;
    body.rewrite(|op, ops| {
        let is_free =
            op.is_pinned && op.control == Control::Continue && !op.is_described && op.inst.flow == Flow::Continue;
        match is_free.then(|| singles(arm, &op, restrictions).or_else(|| plain_multiply(arm, &op))).flatten() {
            Some(parts) => {
                has_grown |= parts.len() > 1;
                ops.extend(parts);
            }
            None => ops.push(op),
        }
        Some(())
    });
    has_grown
}

/// A load or a store for each register of a short `ldm`, `stm`, `ldrd` or `strd` at a constant offset.
fn singles(arm: &Arm<'_>, op: &Op, restrictions: &Restrictions) -> Option<Vec<Op>> {
    let (inst, access) = (&op.inst, op.inst.memory.as_ref()?);
    let may_be_atomic = restrictions.keeps_pairs && matches!(op.operation(), Some("ldrd" | "strd"));
    if may_be_atomic || access.space == Space::Volatile || !decode::has_tag(arm, inst, "verbatim") {
        return None;
    }
    let (position, offset) = access.address.as_ref()?.as_sum(32)?.as_offset()?;
    let base = arm.core_of(inst.operands[usize::from(position)].part)?;
    let numbers: Vec<u8> = decode::data(inst).map(|operand| arm.core_of(operand.part)).collect::<Option<_>>()?;
    if !inst.results.is_empty() || !(2..=SHORT_LIST).contains(&numbers.len()) || meet(op.named(), arm.cores([SP, PC])) {
        return None;
    }
    let mut transfers: Vec<(u8, i64)> = numbers.into_iter().zip((offset..).step_by(4)).collect();
    transfers.sort_by_key(|&(number, _)| number == base);
    let operation = if access.is_store { "str" } else { "ldr" };
    let single = |(number, offset): (u8, i64)| {
        let mut single = decode::assemble(arm, &format!("{operation} r{number}, [r{base}, #{offset}]"), &[])?;
        single.memory.as_mut()?.space = access.space;
        Some(op.replaced(arm, single))
    };
    transfers.into_iter().map(single).collect()
}

/// `mul` for a `muls` whose flags nobody reads. Thumb has the latter only in 16 bits.
fn plain_multiply(arm: &Arm<'_>, op: &Op) -> Option<Vec<Op>> {
    if op.operation() != Some("muls") || meet(op.written(), op.live_after & arm.flags()) {
        return None;
    }
    let parts: Vec<_> = op.inst.operands.iter().map(|operand| operand.part).collect();
    Some(vec![op.replaced(arm, decode::assemble(arm, "mul r0, r0, r0", &parts)?)])
}
