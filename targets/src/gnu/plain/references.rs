//! What depends on where instructions are.
//!
//! A new order keeps the size of each stretch, so every label and every instruction that stays in place keeps its
//! address. What breaks is an address that is worked out, such as `.+8`, and a label that means one instruction, as
//! that of `%pcrel_lo(label)` does.

use std::collections::BTreeMap;
use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{Control, Machine};

use super::decode::{Decoded, relocated};
use super::source::{Item, ItemId, Kind, Source};
use super::style::Style;
use crate::gnu::words::{DECLARATIONS, mentions, word};

pub(super) struct References {
    /// For each label, whether anything but debug information can refer to it.
    pub is_used: IndexVec<ItemId, bool>,
    /// For each instruction, whether something needs it to stay where it is.
    pub is_pinned: IndexVec<ItemId, bool>,
    troubles: BTreeMap<ItemId, Trouble>,
    unseen: Option<(ItemId, Trouble)>,
}

/// Why no instruction near some item can move.
#[derive(Clone, Copy)]
pub(super) struct Trouble {
    pub line: usize,
    pub reason: &'static str,
    pub help: &'static str,
}

impl References {
    pub fn of(machine: &Machine, style: &Style<'_>, source: &Source<'_>, decoded: &Decoded) -> Self {
        let unseen = source.unseen.map(|id| {
            let (reason, help) =
                ("this line may change what words mean", "run the preprocessor, and expand `.include`");
            (id, Trouble { line: source[id].line, reason, help })
        });
        // A macro can put a label's name together.
        let is_used = source.items.iter().map(|item| !item.name.starts_with(".L") || !source.macros.is_empty());
        let (is_used, is_pinned) = (is_used.collect(), beside_directives(source, decoded));
        let mut references = Self { is_used, is_pinned, troubles: BTreeMap::new(), unseen };
        let code = code_after(source);
        for first in named_out_of_sight(machine, source, decoded).filter_map(|label| code[label]) {
            references.is_pinned[first] = true;
        }

        for (id, item) in source.items.iter_enumerated().filter(|(_, item)| can_refer(item)) {
            let mut counts = |at: ItemId, reason| {
                let help = "put a label where it leads, and use that as it is";
                references.troubles.entry(at).or_insert(Trouble { line: item.line, reason, help });
            };
            let target = decoded.target(machine, id);
            let is_name = |text: &str| word(text).1.is_empty() || word(text).1.starts_with('@');
            if target.is_some_and(|target| target.value.is_some() || !is_name(&target.text)) {
                counts(id, "it branches to an address that is worked out");
            }
            for (name, offset) in mentions(item.operands) {
                if name == "." && (item.kind == Kind::Instruction || offset != 0 && code[id].is_some()) {
                    counts(id, "an address is counted from `.`");
                }
                let Some(label) = source.labels.resolve(name, id) else { continue };
                references.is_used[label] = true;
                let Some(first) = code[label] else { continue };
                let is_branch = target.is_some_and(|target| word(&target.text).0 == name);
                references.is_pinned[first] |= !is_branch;
                let is_taken = !is_branch && !decoded.statements(id).is_empty() && !source.entries.contains(name);
                if offset != 0 {
                    counts(first, "an address is counted from one of its labels");
                } else if is_taken && !style.is_timed && !has_relocation(&source[first]) {
                    counts(first, "the address of a label in it is taken, and may be added to");
                }
            }
        }
        references
    }

    /// The first reason to leave `items` alone.
    pub fn trouble(&self, items: Range<ItemId>) -> Option<Trouble> {
        let unseen = self.unseen.filter(|&(id, _)| id < items.end).map(|(_, trouble)| trouble);
        unseen.or_else(|| self.troubles.range(items).next().map(|(_, &trouble)| trouble))
    }
}

fn can_refer(item: &Item<'_>) -> bool {
    !item.is_debug
        && item.kind != Kind::Location
        && !DECLARATIONS.iter().any(|name| item.name.eq_ignore_ascii_case(name))
}

/// The labels that a table of fix-ups may name without this file's text showing it.
///
/// A macro that writes data may name any label. Another file may name a global one; where control falls into that, it
/// marks a place within a function, and is no entry.
fn named_out_of_sight(machine: &Machine, source: &Source<'_>, decoded: &Decoded) -> impl Iterator<Item = ItemId> {
    let mut falls_in = false;
    source.items.iter_enumerated().filter_map(move |(id, item)| {
        if item.kind == Kind::Instruction {
            let control = decoded.statements(id).first().map(|statement| &machine[statement.form].control);
            falls_in = !matches!(control, Some(Control::Branch { .. }));
        } else if item.kind == Kind::Break || item.name.eq_ignore_ascii_case(".size") {
            falls_in = false;
        }
        let is_named = source.has_macro_with_addresses || falls_in && source.entries.contains(item.name);
        (item.kind == Kind::Label && is_named).then_some(id)
    })
}

/// Whether the linker completes `item`, so that a label on it can be there for the other half of the address.
fn has_relocation(item: &Item<'_>) -> bool {
    item.operands.match_indices('%').any(|(start, _)| relocated(&item.operands[start..]).is_some())
}

/// For each item, the instruction that has its address, if one does.
fn code_after(source: &Source<'_>) -> IndexVec<ItemId, Option<ItemId>> {
    let (mut code, mut next) = (index_vec![None; source.items.len()], None);
    for (id, item) in source.items.iter_enumerated().rev() {
        match item.kind {
            Kind::Instruction => next = Some(id),
            Kind::Break => next = None,
            _ => {}
        }
        code[id] = next;
    }
    code
}

/// The instructions that a neighbour may be about: an unwind directive describes the one before it, and any other
/// directive, like an unknown instruction, may be a prefix of the one after it.
fn beside_directives(source: &Source<'_>, decoded: &Decoded) -> IndexVec<ItemId, bool> {
    let mut is_pinned = index_vec![false; source.items.len()];
    let (mut last, mut is_prefixed) = (None, false);
    for (id, item) in source.items.iter_enumerated() {
        match item.kind {
            Kind::Instruction => {
                is_pinned[id] = std::mem::replace(&mut is_prefixed, decoded.statements(id).is_empty());
                last = Some(id);
            }
            Kind::Unwind => last.take().into_iter().for_each(|last| is_pinned[last] = true),
            Kind::Break | Kind::Directive => (last, is_prefixed) = (None, may_be_prefix(item)),
            Kind::Blank | Kind::Label | Kind::Location => {}
        }
    }
    is_pinned
}

fn may_be_prefix(directive: &Item<'_>) -> bool {
    const HARMLESS: &[&str] = &[".text", ".align", ".p2align", ".balign", ".option"];
    !directive.name.is_empty()
        && !HARMLESS.iter().chain(DECLARATIONS).any(|name| directive.name.eq_ignore_ascii_case(name))
}
