//! Matches each instruction against the description's forms, and complains of those that fit none.

use std::collections::BTreeMap;

use index_vec::IndexVec;
use pipewright_mdl::{Argument, Control, Expression, Machine, Piece, RegClassId, Register, Statement};

use super::source::{Item, ItemId, Kind, Source, Symbol, Symbols, register_named};
use super::style::Style;
use crate::expression::Parsed;
use crate::gnu::words::{self, word};
use crate::{Message, Severity};

/// A file with more unknown instructions than this for each known one is for another processor.
const FOREIGN: usize = 4;

/// For each item, the ways to read it. There are none unless it is a known instruction.
pub(super) struct Decoded(IndexVec<ItemId, Vec<Statement<Register>>>);

impl Decoded {
    pub fn of(machine: &Machine, source: &Source<'_>) -> Self {
        let lexicon = Lexicon { machine, symbols: &source.symbols };
        let read = |item: &Item<'_>| {
            if item.kind != Kind::Instruction || calls_macro(source, item) {
                return Vec::new();
            }
            let mut statements = machine.read(item.name, item.operands, &lexicon);
            // Unless the units are written out, it is the assembler that chooses the encoding.
            let choices = statements.iter().take_while(|statement| names_units(machine, statement)).count();
            statements.truncate(choices.max(1));
            statements
        };
        Self(source.items.iter().map(read).collect())
    }

    pub fn statements(&self, id: ItemId) -> &[Statement<Register>] {
        &self.0[id]
    }

    /// Where the item branches to or calls, if it does and the text says so.
    pub fn target(&self, machine: &Machine, id: ItemId) -> Option<&Expression> {
        let statement = self.0[id].first()?;
        let (Control::Branch { target, .. } | Control::Call(target)) = machine[statement.form].control else {
            return None;
        };
        let Argument::Expression(expression) = statement.arguments.get(usize::from(target))? else { return None };
        Some(expression)
    }

    /// A warning for each mnemonic that is not always known. These are errors where the hardware does not wait.
    pub fn complaints(
        &self,
        machine: &Machine,
        style: &Style<'_>,
        source: &Source<'_>,
    ) -> Result<Vec<Message>, Vec<Message>> {
        let is_seen = |&(id, item): &(ItemId, &Item<'_>)| {
            item.kind == Kind::Instruction && !style.is_padding(item) && source.unseen.is_none_or(|first| id < first)
        };
        let (known, unknown): (Vec<_>, Vec<_>) =
            source.items.iter_enumerated().filter(is_seen).partition(|&(id, _)| !self.0[id].is_empty());
        let strangers: Vec<_> = unknown.iter().filter(|(_, item)| !calls_macro(source, item)).collect();
        if let Some((_, first)) = strangers.first().filter(|_| strangers.len() > FOREIGN * known.len().max(1)) {
            let (name, mnemonic) = (&machine.name, first.name);
            let text = format!(
                "this is not assembly for `{name}`: most instructions are unknown, the first being `{mnemonic}`"
            );
            let help = "choose the target that the file was written for, or describe its instructions with `insn`";
            return Err(vec![Message::error(first.line, text).with_help(help)]);
        }

        let mut by_mnemonic: BTreeMap<String, (&Item<'_>, usize)> = BTreeMap::new();
        for (_, item) in unknown {
            by_mnemonic.entry(item.name.to_ascii_lowercase()).or_insert((item, 0)).1 += 1;
        }
        let mut messages: Vec<_> =
            by_mnemonic.into_values().map(|(item, count)| complaint(machine, source, item, count)).collect();
        if source.items.iter().all(|item| item.kind != Kind::Instruction) {
            messages.push(Message::new(Severity::Warning, "the file has no instructions to schedule"));
        }
        Ok(messages)
    }
}

/// Whether the text of `statement` says which units it takes.
pub(super) fn names_units<R>(machine: &Machine, statement: &Statement<R>) -> bool {
    machine[statement.form].template.contains(&Piece::Unit)
}

fn calls_macro(source: &Source<'_>, item: &Item<'_>) -> bool {
    !source.macros.is_empty() && source.macros.contains(&item.name.to_ascii_lowercase())
}

/// Why `item`, the first of `count` with its mnemonic, is unknown.
fn complaint(machine: &Machine, source: &Source<'_>, item: &Item<'_>, count: usize) -> Message {
    let (name, core) = (item.name, &machine.name);
    let forms = machine.isa.mnemonic(name).map(|index| &machine.isa.mnemonics[usize::from(index)].forms[..]);
    let (cause, help) = match forms {
        _ if calls_macro(source, item) => (format!("`{name}` is a macro"), "expand the file's macros first".to_owned()),
        _ if name.starts_with('.') => (format!("`{name}` hides an instruction"), "write it by its name".to_owned()),
        None => (format!("`{core}` has no instruction `{name}`"), "describe it with `insn`".to_owned()),
        Some([]) => (format!("`{name}` is `unsupported` on `{core}`"), "give it a `use` with `time`".to_owned()),
        Some(&[form, ..]) => {
            let help = match item.operands.contains(';') {
                true => "say what `;` is, with `assembly comment \";\";` or `assembly separator \";\";`".to_owned(),
                false if machine.registers.names.iter().any(|entry| entry.is_exclusive) => format!(
                    "add a template to `insn {}`; an operand takes only the names of its own class, and their aliases",
                    machine[form].name
                ),
                false => format!("add a template to `insn {}`, or widen one of its operands", machine[form].name),
            };
            (format!("no form of `{name}` takes the operands `{}`", item.operands), help)
        }
    };
    let more = if count > 1 { format!(" ({count} lines with this mnemonic)") } else { String::new() };
    let message = match machine.is_exposed() {
        true => Message::error(item.line, format!("{cause}, and an exposed pipeline needs its timing{more}")),
        false => Message::warning(item.line, format!("{cause}, so nothing moves across it{more}")),
    };
    message.with_help(help)
}

/// Registers as the description names them, and expressions as the GNU assembler writes them.
pub(super) struct Lexicon<'a> {
    pub machine: &'a Machine,
    pub symbols: &'a Symbols<'a>,
}

impl Lexicon<'_> {
    /// The value of `text`, if all of it is an expression that has one.
    pub fn value(&self, text: &str) -> Option<i64> {
        let (value, rest) = self.parse(text)?;
        value.filter(|_| rest.trim_ascii().is_empty())
    }

    fn parse<'t>(&self, text: &'t str) -> Option<Parsed<'t>> {
        words::EXPRESSIONS.parse(text, &|text| self.atom(text))
    }

    /// A number, a character, a symbol, `symbol@plt` or `%hi(symbol)`.
    fn atom<'t>(&self, text: &'t str) -> Option<Parsed<'t>> {
        if text.starts_with('\'') {
            return Some(words::character(text));
        }
        if let Some(inside) = relocated(text) {
            // Relocations do not nest, which bounds the recursion.
            let (_, rest) = words::EXPRESSIONS.parse(inside, &|text| self.symbol(text))?;
            return Some((None, rest.trim_ascii_start().strip_prefix(')')?));
        }
        self.symbol(text)
    }

    fn symbol<'t>(&self, text: &'t str) -> Option<Parsed<'t>> {
        let (name, rest) = word(text);
        let value = match self.symbols.get(name) {
            _ if name.is_empty() || register_named(self.machine, name).is_some() => return None,
            Some(Symbol::Alias) => return None,
            Some(&Symbol::Number(value)) => value,
            None => words::integer(name),
        };
        Some(rest.strip_prefix('@').map_or((value, rest), |suffix| (None, word(suffix).1)))
    }
}

/// The text after `%name(`, if `text` starts so.
pub(super) fn relocated(text: &str) -> Option<&str> {
    word(text.strip_prefix('%')?).1.strip_prefix('(')
}

impl pipewright_mdl::Lexicon for Lexicon<'_> {
    type Register = Register;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Register, &'t str)> {
        self.machine.registers.read(text, class).filter(|_| !self.symbols.contains_key(word(text).0))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        let (value, rest) = self.parse(text)?;
        Some((Expression { text: text[..text.len() - rest.len()].to_owned(), value }, rest))
    }

    fn number(&self, register: &Register, class: RegClassId) -> Option<usize> {
        self.machine[class].position(*register)
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Register> {
        self.machine[class].member(number)
    }
}
