//! Registers and expressions, as the GNU assembler writes them.

use pipewright::code::Part;
use pipewright_mdl::{Expression, RegClassId, Register};

use crate::arm::registers::{self, Arm};
use crate::arm::source::{ItemId, Symbols, mentions, word};
use crate::expression::Parsed;
use crate::gnu::{EXPRESSIONS, character, integer};

/// The words of a file at one item.
pub(in crate::arm) struct Lexicon<'a> {
    pub arm: &'a Arm<'a>,
    pub symbols: &'a Symbols<'a>,
    pub at: ItemId,
}

impl Lexicon<'_> {
    /// The register called `name`, by the machine or by an alias.
    pub fn named(&self, name: &str) -> Option<Register> {
        self.arm.named(name).or_else(|| self.symbols.register(name, self.at))
    }

    /// The value of `text`, if all of it is an expression that has one.
    pub fn value(&self, text: &str) -> Option<i64> {
        let (value, rest) = EXPRESSIONS.parse(text, &|text| self.atom(text))?;
        value.filter(|_| rest.trim_ascii().is_empty())
    }

    fn atom<'t>(&self, text: &'t str) -> Option<Parsed<'t>> {
        if text.starts_with('\'') {
            return Some(character(text));
        }
        let (name, rest) = word(text);
        if name.is_empty() || self.named(name).is_some() {
            return None;
        }
        if !name.starts_with(|first: char| first.is_ascii_digit()) {
            let relocation = rest.strip_prefix('(').and_then(|inside| word(inside).1.strip_prefix(')'));
            return Some(relocation.map_or((self.symbols.number(name, self.at), rest), |rest| (None, rest)));
        }
        // What is no integer is a numeric label or a floating-point number. The latter's exponent reads as a sum.
        Some((integer(name), rest))
    }
}

impl pipewright_mdl::Lexicon for Lexicon<'_> {
    type Register = Part;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Part, &'t str)> {
        let (name, rest) = word(text);
        let register = self.named(name).filter(|&register| self.arm.machine[class].contains(register))?;
        Some((registers::part(register), rest))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        // A relocation such as `:lower16:`.
        let relocated = text.strip_prefix(':').and_then(|name| word(name).1.strip_prefix(':'));
        let (value, rest) = EXPRESSIONS.parse(relocated.unwrap_or(text), &|text| self.atom(text))?;
        let (written, value) = (&text[..text.len() - rest.len()], value.filter(|_| relocated.is_none()));
        // The instruction may move to where a name has another value.
        let changes = || mentions(written).any(|(name, _)| self.symbols.is_local(name));
        let text = value.filter(|_| changes()).map_or_else(|| written.to_owned(), |value| value.to_string());
        Some((Expression { text, value }, rest))
    }

    fn number(&self, register: &Part, class: RegClassId) -> Option<usize> {
        self.arm.machine[class].starts.iter().position(|start| start == registers::first(*register))
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Part> {
        let class = &self.arm.machine[class];
        Some(registers::part(Register { first: class.starts.iter().nth(number)?, lanes: class.lanes }))
    }
}
