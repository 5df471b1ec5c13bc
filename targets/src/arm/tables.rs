//! Jump tables.
//!
//! A computed jump can be followed if all that it may come to is named: by the labels of a table, or by a row of
//! branches whose length a comparison has just checked.

use pipewright::code::Role;

use super::condition::Condition;
use super::mode::is_thumb;
use crate::gnu::body::{Bailout, COMPUTED, Control, Op, union};
use crate::gnu::decode;
use crate::gnu::registers::{Core, meet};
use crate::gnu::source::{ItemId, Kind, Source, ids, mentions};

/// Sets [`Op::holds_next`] from each jump that is relative to pc up to the end of its table.
///
/// # Errors
///
/// If such a jump has no table.
pub(crate) fn attach(core: &Core<'_>, source: &Source<'_>, ops: &mut [Op]) -> Result<(), Bailout> {
    for position in 0..ops.len() {
        let jump = &ops[position];
        let reads_pc = meet(union(decode::read(&jump.inst)), core.counter);
        if jump.control == Control::Computed && reads_pc {
            let length = row_of_branches(core, ops, position).or_else(|| table_of_labels(source, &ops[position..]));
            let length = length.ok_or_else(|| Bailout::new(source[jump.item].line, COMPUTED))?;
            ops[position..=position + length].iter_mut().for_each(|op| op.holds_next = true);
        }
    }
    Ok(())
}

/// The number of branches after `cmp r0, #n` and `addls pc, pc, r0, lsl #2`: one for each case, and the default.
fn row_of_branches(core: &Core<'_>, ops: &[Op], position: usize) -> Option<usize> {
    let (jump, index) = (&ops[position], union(decode::read(&ops[position].inst)) - core.counter);
    let tested = union(jump.inst.operands.iter().filter(|operand| operand.role == Role::Guard));
    let test =
        ops[..position].iter().rfind(|op| op.control != Control::Continue || meet(op.written(), tested | index))?;
    let is_checked = test.operation() == Some("cmp")
        && test.inst.guard.is_none()
        && Condition::of(jump.inst.guard).map(Condition::name) == Some("ls")
        && jump.inst.operands.get(2).map(|index| index.part) == Some(test.inst.operands[0].part);
    let constant = |op: &Op| decode::expressions(&op.inst).next()?.value;
    let has_constant = decode::read(&test.inst).count() == 1;
    let length = usize::try_from(constant(test)?).ok()?.checked_add(2)?;
    let is_branch = |op: &Op| matches!(op.control, Control::TailCall(_)) && op.inst.operands.is_empty();
    let is_row = ops[position + 1..].get(..length)?.iter().all(is_branch);
    (is_checked && has_constant && jump.operation() == Some("add") && constant(jump) == Some(2) && is_row)
        .then_some(length)
}

/// The number of instructions between the load or the `tbb` that starts `ops`, and a table in which every entry
/// names a label. In ARM state pc is two instructions ahead, which leaves room for a branch to the default.
fn table_of_labels(source: &Source<'_>, ops: &[Op]) -> Option<usize> {
    let (jump, between) = (ops.first()?, usize::from(!is_thumb(source[ops.first()?.item].mode)));
    let last = ops.get(between).filter(|last| !last.falls_through())?;
    let following = ids(last.item + 1..source.items.next_idx());
    let content = following.filter(|&id| !matches!(source[id].kind, Kind::Label | Kind::Blank | Kind::Location));
    let is_data = |id: &ItemId| source[*id].kind == Kind::Data;
    let mut table = content.skip_while(|&id| source[id].kind == Kind::Directive).take_while(is_data).peekable();
    let names_label = |id, entry| mentions(entry).any(|(name, _)| source.symbols.label(name, id).is_some());
    let is_table =
        table.peek().is_some() && table.all(|id| source[id].operands.split(',').all(|own| names_label(id, own)));
    (is_table && matches!(jump.operation(), Some("ldr" | "tbb" | "tbh"))).then_some(between)
}
