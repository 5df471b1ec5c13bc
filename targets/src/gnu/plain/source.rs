//! A file as a list of items, and the names that it defines.

use std::ops::Range;

use index_vec::IndexVec;
use pipewright_mdl::{Machine, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::Lexicon;
use crate::Message;
use crate::gnu::words::{self, Labels, mentions, word};

const SECTIONS: &[&str] =
    &[".section", ".text", ".data", ".bss", ".subsection", ".previous", ".pushsection", ".popsection"];
const ASSIGNMENTS: &[&str] = &[".set", ".equ", ".equiv", ".eqv"];

index_vec::define_index_type! {
    /// An [`Item`], numbered in the order of the file.
    pub(super) struct ItemId = u32;
}

#[derive(Default)]
pub(super) struct Source<'s> {
    pub items: IndexVec<ItemId, Item<'s>>,
    pub labels: Labels<'s, ItemId>,
    /// The names that are declared to be functions, or visible to other files.
    pub entries: FxHashSet<&'s str>,
    pub symbols: Symbols<'s>,
    /// In lower case.
    pub macros: FxHashSet<String>,
    /// Whether some macro writes data that depends on its arguments, or on the numeric labels round its call.
    pub has_macro_with_addresses: bool,
    /// The first `.include` or preprocessor line, after which any word may mean anything.
    pub unseen: Option<ItemId>,
}

pub(super) type Symbols<'s> = FxHashMap<&'s str, Symbol>;

/// What assignments make of a name, throughout the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symbol {
    /// Its value, if that is known and never changes.
    Number(Option<i64>),
    /// It may stand for a register.
    Alias,
}

/// A label, a statement or a line without code.
pub(super) struct Item<'s> {
    /// All of it, as it was written. The file is these, one after another.
    pub text: &'s str,
    /// The part of `text` that is neither comment nor space around it.
    pub code: Range<usize>,
    /// The label, the mnemonic or the directive.
    pub name: &'s str,
    pub operands: &'s str,
    pub line: usize,
    pub kind: Kind,
    /// Whether its section is for debuggers only.
    pub is_debug: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Nothing but comments, if those.
    Blank,
    Label,
    /// An instruction, known or not, or the call of a macro.
    Instruction,
    /// `.loc`
    Location,
    /// Describes what the instruction before it did to the frame.
    Unwind,
    /// Ends the code, by changing the section or putting data in it.
    Break,
    /// Any other directive, or a line of a macro's definition.
    Directive,
}

impl<'s> Source<'s> {
    /// Reads `text`, of which `code` is the same [without comments](words::without_comments).
    pub fn read(machine: &Machine, text: &'s str, code: &'s str) -> Result<Self, Message> {
        let mut scanner =
            Scanner { machine, source: Self::default(), open_macros: 0, open_conditions: 0, is_debug: false };
        let newlines = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count();
        let mut line = 1;
        for words::Cut { span, code: own, is_label } in words::cuts(text, code)? {
            let statement = &code[own.clone()];
            let (name, operands) = match word(statement) {
                // It starts with a sign, such as that of a predicate. Any word of it may be a label.
                ("", _) => (statement.split_ascii_whitespace().next().unwrap_or_default(), statement),
                parts => parts,
            };
            let mut item = Item {
                text: &text[span.clone()],
                code: own.start - span.start..own.end - span.start,
                name,
                operands: operands.trim_ascii_start(),
                line: line + newlines(&text[span.start..own.start]),
                kind: if is_label { Kind::Label } else { Kind::Blank },
                is_debug: scanner.is_debug,
            };
            line += newlines(item.text);
            item.kind = scanner.classify(&item);
            scanner.source.items.push(item);
        }
        Ok(scanner.source)
    }

    /// The items in `range`, each with its id.
    pub fn within(&self, range: Range<ItemId>) -> impl Iterator<Item = (ItemId, &Item<'s>)> {
        (range.start.index()..).map(ItemId::new).zip(&self.items[range])
    }
}

impl<'s> std::ops::Index<ItemId> for Source<'s> {
    type Output = Item<'s>;

    fn index(&self, id: ItemId) -> &Item<'s> {
        &self.items[id]
    }
}

/// The register that `name` spells, with or without the `$` that a template may put before it.
pub(super) fn register_named(machine: &Machine, name: &str) -> Option<Register> {
    machine.registers.named(name.trim_start_matches('$'))
}

/// Follows the directives from the top of the file to its end.
struct Scanner<'m, 's> {
    machine: &'m Machine,
    source: Source<'s>,
    open_macros: usize,
    open_conditions: usize,
    is_debug: bool,
}

impl<'s> Scanner<'_, 's> {
    fn classify(&mut self, item: &Item<'s>) -> Kind {
        let id = self.source.items.next_idx();
        if item.name.is_empty() {
            let remark = item.text.trim_ascii().strip_prefix('#');
            if remark.is_some_and(words::is_for_preprocessor) {
                self.source.unseen.get_or_insert(id);
            }
            // A compiler puts these round an `asm` statement, which may be there to keep accesses apart.
            return if matches!(remark, Some("APP" | "NO_APP")) { Kind::Directive } else { Kind::Blank };
        }
        let kind = if item.kind == Kind::Label {
            self.source.labels.define(item.name, id);
            Kind::Label
        } else if let Some((name, value)) = assignment(item) {
            self.assign(name, value, id);
            Kind::Directive
        } else if item.name.starts_with('.') {
            self.directive(item, id)
        } else {
            Kind::Instruction
        };
        if self.open_macros > 0 { Kind::Directive } else { kind }
    }

    fn assign(&mut self, name: &'s str, value: &'s str, id: ItemId) {
        let symbols = &mut self.source.symbols;
        let is_alias = |name: &str| symbols.get(name) == Some(&Symbol::Alias);
        let names_register = |(name, _): (&str, i64)| is_alias(name) || register_named(self.machine, name).is_some();
        let symbol = if is_alias(name) || value.contains('\\') || mentions(value).any(names_register) {
            Symbol::Alias
        } else {
            let is_certain = self.open_macros + self.open_conditions == 0 && !symbols.contains_key(name);
            Symbol::Number(Lexicon { machine: self.machine, symbols }.value(value).filter(|_| is_certain))
        };
        symbols.insert(name, symbol);
        if mentions(value).any(|(name, _)| name == ".") {
            self.source.labels.define(name, id);
        }
    }

    fn directive(&mut self, item: &Item<'s>, id: ItemId) -> Kind {
        let (name, first) = (&*item.name.to_ascii_lowercase(), word(item.operands).0);
        match name {
            ".loc" => return Kind::Location,
            ".insn" | ".inst" => return Kind::Instruction,
            _ if name.starts_with(".cfi_") => return Kind::Unwind,
            _ if words::is_data(name) || name == ".comm" => {
                let is_numeric = |(name, _): (&str, i64)| words::numeric_reference(name).is_some();
                self.source.has_macro_with_addresses |=
                    self.open_macros > 0 && (item.operands.contains('\\') || mentions(item.operands).any(is_numeric));
                return Kind::Break;
            }
            _ if SECTIONS.contains(&name) => {
                self.is_debug = first.starts_with(".debug");
                return Kind::Break;
            }
            ".macro" => {
                self.source.macros.insert(first.to_ascii_lowercase());
                self.open_macros += 1;
            }
            ".endm" => self.open_macros = self.open_macros.saturating_sub(1),
            _ if name.starts_with(".if") => self.open_conditions += 1,
            ".endif" => self.open_conditions = self.open_conditions.saturating_sub(1),
            ".include" => _ = self.source.unseen.get_or_insert(id),
            ".global" | ".globl" | ".weak" => self.source.entries.extend(mentions(item.operands).map(|(name, _)| name)),
            ".type" if item.operands.contains("function") => _ = self.source.entries.insert(first),
            _ if self.source.macros.contains(name) => return Kind::Instruction,
            _ => {}
        }
        Kind::Directive
    }
}

/// The name and the value of `name = value`, `name .req value` or `.set name, value`.
fn assignment<'s>(item: &Item<'s>) -> Option<(&'s str, &'s str)> {
    let (first, rest) = word(item.operands);
    if let Some(value) = item.operands.strip_prefix('=') {
        Some((item.name, value.trim_start_matches('=')))
    } else if first.eq_ignore_ascii_case(".req") {
        Some((item.name, rest))
    } else if ASSIGNMENTS.iter().any(|name| item.name.eq_ignore_ascii_case(name)) {
        Some((first, rest.trim_ascii_start().strip_prefix(',')?))
    } else {
        None
    }
}
