//! Macros: their parameters, and the text that a call stands for.

use super::arguments::{next, scrubbed};
use super::statements::Statement;
use crate::gnu::words::{is_symbol_char, word};

pub(super) struct Macro {
    parameters: Vec<Parameter>,
    pub body: Vec<Statement>,
}

struct Parameter {
    name: String,
    default: String,
    is_required: bool,
    /// Whether it takes all the arguments that are left.
    is_rest: bool,
}

/// What each parameter stands for in one call.
pub(super) struct Bindings {
    pub values: Vec<(String, String)>,
    /// How many calls came before this one, for `\@`.
    pub serial: usize,
    pub is_alternate: bool,
}

impl Macro {
    /// `header` is what follows the name. The error is the reason.
    pub fn new(header: &str, body: Vec<Statement>, is_alternate: bool) -> Result<Self, String> {
        let header = scrubbed(header);
        let (mut parameters, mut rest) = (Vec::new(), header.trim_start_matches(','));
        while !rest.is_empty() {
            let (name, after) = word(rest);
            let (quality, after) = after.strip_prefix(':').map_or(("", after), word);
            if name.is_empty() || !["", "req", "vararg"].contains(&quality) {
                return Err(format!("`{rest}` is no list of parameters"));
            }
            let default;
            (default, rest) = match after.strip_prefix('=') {
                Some(value) => next(value, is_alternate),
                None => (String::new(), after.strip_prefix([',', ' ']).unwrap_or(after)),
            };
            parameters.push(Parameter {
                name: name.to_owned(),
                default,
                is_required: quality == "req",
                is_rest: quality == "vararg",
            });
        }
        Ok(Self { parameters, body })
    }

    /// The value of each parameter in a call with these `operands`. `evaluate` works out an argument such as `%(n + 1)`.
    pub fn bind(
        &self,
        operands: &str,
        is_alternate: bool,
        evaluate: impl Fn(&str) -> Result<i64, String>,
    ) -> Result<Vec<(String, String)>, String> {
        let operands = scrubbed(operands);
        let (mut given, mut rest, mut position) = (vec![String::new(); self.parameters.len()], &*operands, 0);
        while !rest.is_empty() {
            let (name, after) = word(rest);
            let named = self.parameters.iter().position(|parameter| parameter.name == name);
            let (own, text) =
                named.zip(after.strip_prefix('=').filter(|value| !value.starts_with('='))).unwrap_or((position, rest));
            let parameter = self.parameters.get(own).ok_or("this call has too many arguments")?;
            position += usize::from(text.len() == rest.len());
            (given[own], rest) = if parameter.is_rest { (text.to_owned(), "") } else { next(text, is_alternate) };
            if is_alternate && text.starts_with('%') && !parameter.is_rest {
                given[own] = evaluate(&given[own][1..])?.to_string();
            }
        }
        let bind = |(parameter, value): (&Parameter, String)| match value.is_empty() {
            true if parameter.is_required => Err(format!("this call has no value for `{}`", parameter.name)),
            true => Ok((parameter.name.clone(), parameter.default.clone())),
            false => Ok((parameter.name.clone(), value)),
        };
        self.parameters.iter().zip(given).map(bind).collect()
    }
}

impl Bindings {
    fn get(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    /// The name at the start of `text`, and the rest. In the alternate syntax an `&` after a name only ends it.
    fn name<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        let (name, rest) = if text.starts_with(|first: char| first.is_ascii_digit()) { ("", text) } else { word(text) };
        (
            name,
            rest.strip_prefix('&')
                .filter(|after| self.is_alternate && !name.is_empty() && !after.starts_with('&'))
                .unwrap_or(rest),
        )
    }

    /// `text` with values for `\name`, for `&name`, and in the alternate syntax for a bare name. `None` beyond `limit` bytes.
    pub fn apply(&self, mut text: &str, limit: usize) -> Option<String> {
        let mut result = String::new();
        while let Some(first) = text.chars().next() {
            let after = &text[first.len_utf8()..];
            let (piece, rest): (&str, &str) = match first {
                '\\' if after.starts_with("()") => ("", &after[2..]),
                '\\' if after.starts_with('@') => (&self.serial.to_string(), &after[1..]),
                '\\' => match self.name(after) {
                    (name, rest) if self.get(name).is_some() => (self.get(name)?, rest),
                    // It may be a parameter of a macro or a repetition within this one.
                    (name, _) => text.split_at(1 + name.len()),
                },
                '&' if after.starts_with('&') => text.split_at(2),
                '&' => match self.name(after) {
                    (name, rest) if self.get(name).is_some() => {
                        (self.get(name)?, rest.strip_prefix('&').unwrap_or(rest))
                    }
                    _ => ("&", after),
                },
                _ if self.is_alternate && is_symbol_char(first) && !first.is_ascii_digit() => {
                    let (name, rest) = self.name(text);
                    (self.get(name).unwrap_or(name), rest)
                }
                _ => text.split_at(first.len_utf8()),
            };
            result += piece;
            text = (result.len() <= limit).then_some(rest)?;
        }
        Some(result)
    }
}
