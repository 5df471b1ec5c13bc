//! The assembly language of expectations: the description's register names, numbers, and labels.

use crate::{Expression, Lexicon, RegClassId, Register, Registers};

pub struct Plain<'r>(pub &'r Registers);

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$')
}

impl Lexicon for Plain<'_> {
    type Register = Register;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Register, &'t str)> {
        self.0.read(text, class)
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
        self.0.classes[class.index()].position(*register)
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Register> {
        self.0.classes[class.index()].member(number)
    }
}
