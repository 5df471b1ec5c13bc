//! The symbols that are defined so far, and the conditions that test them.

use rustc_hash::FxHashMap;

use super::arguments::scrubbed;
use super::statements::Statement;
use crate::gnu::words::{EXPRESSIONS, character, integer, string_length, word};

/// Each symbol, with its value if that is a number.
#[derive(Default)]
pub(super) struct Symbols(FxHashMap<String, Option<i64>>);

impl Symbols {
    /// Takes note of any symbol that `statement` defines.
    pub fn follow(&mut self, statement: &Statement) {
        let (directive, operands) = statement.parts();
        let (name, value) = match (statement.label(), operands.strip_prefix('=')) {
            (Some(label), _) => (label, None),
            (_, Some(value)) => (word(&statement.code).0, self.value(value.trim_start_matches('=')).ok()),
            _ if [".set", ".equ", ".equiv"].contains(&&*directive) => {
                (word(operands).0, operands.split_once(',').and_then(|(_, value)| self.value(value).ok()))
            }
            _ if [".eqv", ".comm", ".lcomm", ".thumb_set"].contains(&&*directive) => (word(operands).0, None),
            _ => return,
        };
        self.0.insert(name.to_owned(), value);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The error is the reason.
    pub fn value(&self, text: &str) -> Result<i64, String> {
        let parsed = EXPRESSIONS.parse(text, &|text: &str| match word(text) {
            _ if text.starts_with('\'') => Some(character(text)),
            ("", _) => None,
            (name, rest) => Some((self.0.get(name).copied().flatten().or_else(|| integer(name)), rest)),
        });
        let value = parsed.and_then(|(value, rest): (Option<i64>, _)| value.filter(|_| rest.trim_ascii().is_empty()));
        value.ok_or_else(|| format!("the value of `{}` is not known here", text.trim_ascii()))
    }

    /// Whether the condition holds that the `directive`, such as `.ifc`, puts on its `operands`.
    pub fn holds(&self, directive: &str, operands: &str) -> Result<bool, String> {
        let are_equal = || {
            let text = scrubbed(operands);
            let comma = if text.starts_with('"') { Some(string_length(&text)) } else { text.find(',') };
            let (left, right) = text.split_at(comma.ok_or("this comparison has only one string")?);
            Ok::<_, String>(left.trim_matches('\'') == right.trim_start_matches(',').trim_matches('\''))
        };
        Ok(match directive {
            ".if" | ".ifne" | ".elseif" => self.value(operands)? != 0,
            ".ifeq" => self.value(operands)? == 0,
            ".ifgt" => self.value(operands)? > 0,
            ".ifge" => self.value(operands)? >= 0,
            ".iflt" => self.value(operands)? < 0,
            ".ifle" => self.value(operands)? <= 0,
            ".ifdef" => self.has(operands),
            ".ifndef" | ".ifnotdef" => !self.has(operands),
            ".ifb" => operands.is_empty(),
            ".ifnb" => !operands.is_empty(),
            ".ifc" | ".ifeqs" => are_equal()?,
            ".ifnc" | ".ifnes" => !are_equal()?,
            _ => return Err(format!("`{directive}` is no conditional")),
        })
    }
}
