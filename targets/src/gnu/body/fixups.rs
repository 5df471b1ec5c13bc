//! Instructions that a table names by their address.
//!
//! A table of fix-ups lists the accesses that may fault, and a table of call sites the ranges that may throw. The
//! handler finds its entry by the address of the instruction, and goes on with the registers as they then are. So such
//! an instruction stays on its label, and nothing moves across it.

use pipewright::code::Flow;

use super::{Bailout, Control, Op};
use crate::gnu::source::{ItemId, Kind, Routine, Source, ids, mentions};

/// Makes a barrier of each of `ops` that a table may mean. Returns why the routine then has to keep its registers.
///
/// # Errors
///
/// If the label of such an instruction could not stay on it.
pub(crate) fn pin(
    source: &Source<'_>,
    routine: &Routine,
    ops: &mut [Op],
    has_prefixes: bool,
) -> Result<Option<Bailout>, Bailout> {
    let section = source[routine.code.start].mode.section;
    let has_jump_table = ops.iter().any(Op::is_indirect_jump);
    let mut caution = None;
    for label in ids(routine.items.start..routine.code.end) {
        if source[label].kind != Kind::Label || source[label].mode.section != section || !marks_code(source, label) {
            continue;
        }
        let next = ops.partition_point(|op| op.item < label);
        for entry in source.symbols.uses(label).iter().map(|used| used.item) {
            // Jump tables and distances from pc are no such tables.
            let is_own = (has_jump_table && may_be_case(source, entry, label))
                || ops.get(next).is_some_and(|op| op.label == Some(label));
            if source[entry].kind != Kind::Data || is_own || (next == 0 && is_plain_pointer(source, label, entry)) {
                continue;
            }
            let bailout = |what: &str| Bailout::new(source[entry].line, format!("`{}` {what}", source[label].name));
            if has_prefixes && ops.get(next).is_some_and(is_conditional_access) {
                return Err(bailout("is named by a table, and marks an instruction of an `it` block"));
            }
            caution.get_or_insert_with(|| bailout("is named by a table, which may need the registers as they are"));

            // A label may mean the instruction after it or the one before, and a range any access within it.
            let first = start_of_range(source, entry).map_or(next, |start| ops.partition_point(|op| op.item < start));
            for (position, op) in ops.iter_mut().enumerate().take(next + 1).skip(first.min(next.saturating_sub(1))) {
                if op.control == Control::Continue && (position + 1 >= next || op.inst.memory.is_some()) {
                    op.inst.flow = Flow::Barrier;
                }
            }
        }
    }
    Ok(caution)
}

/// Whether `entry`, which names `label`, is data that a jump table could have.
pub(super) fn may_be_case(source: &Source<'_>, entry: ItemId, label: ItemId) -> bool {
    let mode = source[entry].mode;
    source[entry].kind == Kind::Data && (mode.is_data || mode.section == source[label].mode.section)
}

/// Whether `op` is a conditional access. A new prefix would come between it and its label.
fn is_conditional_access(op: &Op) -> bool {
    op.inst.guard.is_some() && op.control == Control::Continue && op.inst.memory.is_some()
}

/// Whether an instruction, and no data, comes next after `label`.
fn marks_code(source: &Source<'_>, label: ItemId) -> bool {
    let next = source.items[label..].iter().find(|item| matches!(item.kind, Kind::Instruction | Kind::Data));
    next.is_some_and(|item| item.kind == Kind::Instruction)
}

/// The labels that the statement at `entry` names.
fn labels<'a>(source: &'a Source<'_>, entry: ItemId) -> impl Iterator<Item = ItemId> + 'a {
    mentions(source[entry].operands).filter_map(move |(name, _)| source.symbols.label(name, entry))
}

/// Whether `entry` takes `label`, which is at the top of a routine, for the function and not for its first instruction.
fn is_plain_pointer(source: &Source<'_>, label: ItemId, entry: ItemId) -> bool {
    let is_function = |label: ItemId| source.symbols.is_entry(source[label].name);
    if !is_function(label) {
        // Offsets within a function count from a local label at its top.
        return labels(source, entry).next() != Some(label);
    }
    let is_inline = source[entry].mode.section == source[label].mode.section;
    is_inline || !labels(source, entry).any(|other| !is_function(other) && marks_code(source, other))
}

/// The label at which a range starts, if `entry` is its length in a table of call sites and it has a landing pad.
///
/// A row of that table is `start - function`, `end - start`, and `pad - function` or 0.
fn start_of_range(source: &Source<'_>, entry: ItemId) -> Option<ItemId> {
    let is_data = |id: &ItemId| source[*id].kind == Kind::Data;
    let before = ids(ItemId::new(0)..entry).rfind(is_data)?;
    let after = ids(entry + 1..source.items.next_idx()).find(is_data)?;
    let start = labels(source, entry).nth(1)?;
    (labels(source, before).next() == Some(start) && labels(source, after).next().is_some()).then_some(start)
}
