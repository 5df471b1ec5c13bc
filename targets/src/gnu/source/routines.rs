//! Finds the parts of a file that are scheduled as one.

use std::ops::Range;

use super::{ItemId, Kind, Source};

/// A function, or code that nothing declares to be one.
#[derive(Clone, Debug)]
pub(crate) struct Routine {
    /// From its first label to its `.size`, or else to the next routine.
    pub items: Range<ItemId>,
    /// From its first instruction to its last. Whatever is [`Kind::Opaque`] before the first counts as one.
    pub code: Range<ItemId>,
    /// The label that is global or declared to be a function, if one comes before its code.
    pub entry: Option<ItemId>,
}

pub(crate) fn find(source: &Source<'_>) -> Vec<Routine> {
    let mut routines = Vec::new();
    let mut open: Option<Routine> = None;
    for (id, item) in source.items.iter_enumerated() {
        let is_entry = item.kind == Kind::Label && source.symbols.is_entry(item.name);
        let ends = open.as_ref().is_some_and(|routine| {
            let (first, is_empty) = (&source[routine.items.start], routine.code.is_empty());
            let is_here = item.mode.section == first.mode.section;
            let is_sized = |entry: ItemId| super::word(item.operands).0 == source[entry].name;
            let is_over = match item.kind {
                Kind::Label if is_empty => !is_here,
                Kind::Label => is_entry && is_here,
                Kind::Instruction => !is_here,
                Kind::Data => is_empty && is_here,
                Kind::Directive => item.is(".size") && routine.entry.is_some_and(is_sized),
                _ => false,
            };
            is_over || is_entry && !is_here && starts_code(source, id)
        });
        if ends {
            routines.extend(open.take().map(|routine| Routine { items: routine.items.start..id, ..routine }));
        }
        if open.is_none() && (item.kind == Kind::Instruction || item.kind == Kind::Label && starts_code(source, id)) {
            open = Some(Routine { items: id..source.items.next_idx(), code: id..id, entry: None });
        }
        if let Some(routine) = open.as_mut().filter(|routine| is_entry && routine.code.is_empty()) {
            routine.entry.get_or_insert(id);
        }
        if let Some(Routine { code, .. }) = &mut open
            && (item.kind == Kind::Instruction || matches!(item.kind, Kind::Opaque(_)) && code.start == code.end)
        {
            *code = if code.start == code.end { id } else { code.start }..id + 1;
        }
    }
    routines.extend(open);
    routines.retain(|routine| {
        !routine.code.is_empty() && (routine.entry.is_some() || source[routine.code.end - 1].kind == Kind::Instruction)
    });
    routines
}

/// Whether an instruction follows the label at `id` before any data does. It looks only a little way ahead.
fn starts_code(source: &Source<'_>, id: ItemId) -> bool {
    let label = &source[id];
    if label.mode.is_debug {
        return false;
    }
    let mut following = source.items[id..].iter().filter(|item| item.kind != Kind::Blank).take(256);
    let next = following.find(|item| matches!(item.kind, Kind::Instruction | Kind::Data | Kind::Opaque(_)));
    next.is_none_or(|item| item.kind != Kind::Data && item.mode.section == label.mode.section)
}
