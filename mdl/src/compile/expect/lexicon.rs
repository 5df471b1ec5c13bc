//! The assembly language of expectations: the description's register names, numbers, and labels.

use crate::{Expression, Lexicon, RegClassId, Register, Registers};

pub struct Plain<'r>(pub &'r Registers);

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$')
}

impl Plain<'_> {
    /// The register with the longest name that `text` starts with, among those that are `wanted`.
    fn longest<'t>(&self, text: &'t str, wanted: impl Fn(Register) -> bool) -> Option<(Register, &'t str)> {
        let found = self.0.names.iter().filter_map(|entry| {
            let (head, rest) = text.split_at_checked(entry.name.len())?;
            let is_whole = || !rest.starts_with(|next| next != '.' && is_word_character(next));
            (head.eq_ignore_ascii_case(&entry.name) && is_whole() && wanted(entry.register))
                .then_some((entry.register, rest))
        });
        found.min_by_key(|(_, rest)| rest.len())
    }
}

impl Lexicon for Plain<'_> {
    type Register = Register;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Register, &'t str)> {
        self.longest(text, |register| self.0.classes[class.index()].contains(register))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let rest = unsigned.trim_start_matches(is_word_character);
        let word = &unsigned[..unsigned.len() - rest.len()];
        if word.is_empty() || self.0.named(word).is_some() {
            return None;
        }
        let magnitude = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i64::from_str_radix(digits, 16));
        let value = magnitude.ok().map(|magnitude| if text.starts_with('-') { -magnitude } else { magnitude });
        Some((Expression { text: text[..text.len() - rest.len()].to_owned(), value }, rest))
    }

    fn number(&self, register: &Register, class: RegClassId) -> Option<usize> {
        self.0.classes[class.index()].starts.iter().position(|first| first == register.first)
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Register> {
        let class = &self.0.classes[class.index()];
        class.starts.iter().nth(number).map(|first| Register { first, lanes: class.lanes })
    }
}
