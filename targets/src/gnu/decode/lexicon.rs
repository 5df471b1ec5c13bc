//! Registers and expressions, as the GNU assembler writes them.

use pipewright::code::Part;
use pipewright_mdl::{Expression, RegClassId, RegUnit, Register};

use crate::expression::Parsed;
use crate::gnu::registers::{self, Core, Name};
use crate::gnu::source::{ItemId, Symbols, symbolic};
use crate::gnu::words::{EXPRESSIONS, character, integer, mentions, word};

/// The words of a file at one item.
pub(crate) struct Lexicon<'a> {
    pub core: &'a Core<'a>,
    pub symbols: &'a Symbols<'a>,
    pub at: ItemId,
}

impl Lexicon<'_> {
    /// The register called `name`, by the machine or by an alias.
    pub fn named(&self, name: &str) -> Option<Name> {
        self.core.named(name).or_else(|| self.symbols.register(name, self.at))
    }

    /// The register that `text` starts with, and the rest, which may be a suffix such as `.4s`.
    pub fn leading<'t>(&self, text: &'t str) -> Option<(Name, &'t str)> {
        let name = symbolic::leading(text).filter(|_| !self.core.symbolic.is_empty()).unwrap_or(word(text).0);
        let stem = || name.split_once('.').map(|(stem, _)| stem);
        [Some(name), stem()].into_iter().flatten().find_map(|name| Some((self.named(name)?, &text[name.len()..])))
    }

    /// The value of `text`, if all of it is an expression that has one.
    pub fn value(&self, text: &str) -> Option<i64> {
        let (value, rest) = EXPRESSIONS.parse(text, &|text| self.atom(text, true))?;
        value.filter(|_| rest.trim_ascii().is_empty())
    }

    /// A number, a character, or a symbol. That may have a relocation: `name(GOT)`, `name@plt` or `%hi(name)`.
    ///
    /// An alias hides a symbol that differs from it only in letter case, unless the expression `is_immediate` for sure.
    fn atom<'t>(&self, text: &'t str, is_immediate: bool) -> Option<Parsed<'t>> {
        if text.starts_with('\'') {
            return Some(character(text));
        } else if let Some(inside) = text.strip_prefix('%').and_then(|name| word(name).1.strip_prefix('(')) {
            // Relocations do not nest, which bounds the recursion. A symbol in one may have the name of a register.
            let symbol = |text: &'t str| Some(word(text)).filter(|own| !own.0.is_empty()).map(|own| (None, own.1));
            let (_, rest): Parsed<'t> = EXPRESSIONS.parse(inside, &symbol)?;
            return Some((None, rest.trim_ascii_start().strip_prefix(')')?));
        }
        let (name, rest) = word(text);
        let is_number = is_immediate && self.symbols.number(name, self.at).is_some();
        if name.is_empty() || (self.leading(text).is_some() && !is_number) {
            return None;
        }
        if !name.starts_with(|first: char| first.is_ascii_digit()) {
            let bracketed = || rest.strip_prefix('(').filter(|inside| self.leading(inside).is_none());
            let relocation = match rest.strip_prefix('@') {
                Some(suffix) => Some(word(suffix).1),
                None => bracketed().and_then(|inside| word(inside).1.strip_prefix(')')),
            };
            return Some(relocation.map_or((self.symbols.number(name, self.at), rest), |rest| (None, rest)));
        }
        // What is no integer is a numeric label or a floating-point number. The latter's exponent reads as a sum.
        Some((integer(name), rest))
    }
}

impl pipewright_mdl::Lexicon for Lexicon<'_> {
    type Register = Part;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Part, &'t str)> {
        let (machine, (name, rest)) = (self.core.machine, self.leading(text)?);
        machine[class].accepts(&machine.registers.names[name.entry]).then(|| (registers::part(name.register), rest))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        // Where the mark of an immediate is no option, the form has matched it already.
        let mark = self.core.machine.isa.mark(pipewright_mdl::Mark::Immediate);
        let marked = mark.map_or(Some(text), |mark| text.strip_prefix(mark));
        let (text, is_immediate) = (marked.unwrap_or(text).trim_ascii_start(), marked.is_some());
        // A relocation such as `:lower16:`.
        let relocated = text.strip_prefix(':').and_then(|name| word(name).1.strip_prefix(':'));
        let (value, rest) = EXPRESSIONS.parse(relocated.unwrap_or(text), &|text| self.atom(text, is_immediate))?;
        let (written, value) = (&text[..text.len() - rest.len()], value.filter(|_| relocated.is_none()));
        // The instruction may move to where a name has another value.
        let changes = || mentions(written).any(|(name, _)| self.symbols.is_local(name));
        let text = value.filter(|_| changes()).map_or_else(|| written.to_owned(), |value| value.to_string());
        Some((Expression { text, value }, rest))
    }

    fn number(&self, register: &Part, class: RegClassId) -> Option<usize> {
        let (class, first) = (&self.core.machine[class], registers::first(*register));
        let symbolic = || symbolic::NUMBERS + first.index() / usize::from(class.lanes.max(1));
        class.position(registers::register(*register)).or_else(|| Some(symbolic()))
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Part> {
        let first: RegUnit = self.core.machine[class].starts.iter().nth(number)?;
        Some(registers::part(Register { first, lanes: self.core.machine[class].lanes }))
    }
}
