//! Replaces instructions whose encodings tie their registers down with others that do not.

use pipewright::code::{Flow, Space};

use super::{PC, SP, core_of, cores};
use crate::gnu::body::{Body, Control, Op};
use crate::gnu::decode;
use crate::gnu::registers::{Core, meet};
use crate::gnu::restrictions::Restrictions;

/// The most registers of a transfer that is taken apart. A longer one saves more slots than its freedom is worth.
const SHORT_LIST: usize = 4;

/// Needs [`Op::live_after`]. Returns whether there are more instructions now.
pub(crate) fn run(core: &Core<'_>, body: &mut Body, restrictions: &Restrictions) -> bool {
    let mut has_grown = false;
    body.rewrite(|op, ops| {
        let is_free =
            op.is_pinned && op.control == Control::Continue && !op.is_described && op.inst.flow == Flow::Continue;
        match is_free.then(|| singles(core, &op, restrictions).or_else(|| plain_multiply(core, &op))).flatten() {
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
fn singles(core: &Core<'_>, op: &Op, restrictions: &Restrictions) -> Option<Vec<Op>> {
    let (inst, access) = (&op.inst, op.inst.memory.as_ref()?);
    let may_be_atomic = restrictions.keeps_pairs && matches!(op.operation(), Some("ldrd" | "strd"));
    if may_be_atomic || access.space == Space::Volatile || !decode::is_verbatim(core, inst) {
        return None;
    }
    let (position, offset) = access.address.as_ref()?.as_sum(32)?.as_offset()?;
    let base = core_of(core, inst.operands[usize::from(position)].part)?;
    let numbers: Vec<u8> = decode::data(inst).map(|operand| core_of(core, operand.part)).collect::<Option<_>>()?;
    if !inst.results.is_empty() || !(2..=SHORT_LIST).contains(&numbers.len()) || meet(op.named(), cores(core, [SP, PC]))
    {
        return None;
    }
    let mut transfers: Vec<(u8, i64)> = numbers.into_iter().zip((offset..).step_by(4)).collect();
    transfers.sort_by_key(|&(number, _)| number == base);
    let operation = if access.is_store { "str" } else { "ldr" };
    let single = |(number, offset): (u8, i64)| {
        let mut single = decode::assemble(core, operation, &format!("r{number}, [r{base}, #{offset}]"))?;
        single.memory.as_mut()?.space = access.space;
        Some(op.replaced(single))
    };
    transfers.into_iter().map(single).collect()
}

/// `mul` for a `muls` whose flags nobody reads. Thumb has the latter only in 16 bits.
fn plain_multiply(core: &Core<'_>, op: &Op) -> Option<Vec<Op>> {
    if op.operation() != Some("muls") || meet(op.written(), op.live_after & core.flags) {
        return None;
    }
    let mut plain = decode::assemble(core, "mul", "r0, r0, r0")?;
    plain.operands.iter_mut().zip(&op.inst.operands).for_each(|(own, old)| own.part = old.part);
    Some(vec![op.replaced(plain)])
}
