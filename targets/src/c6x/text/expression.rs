//! TI's numbers and expressions.

use pipewright_mdl::wrap;

use super::line::take_word;
use super::symbols::replace_words;
use crate::Message;
use crate::c6x::error;
use crate::expression::{Parsed, Syntax, Term};

const SYNTAX: Syntax = Syntax {
    levels: &[
        &["||"],
        &["&&"],
        &["|"],
        &["^"],
        &["&"],
        &["==", "=", "!="],
        &["<", "<=", ">", ">="],
        &["<<", ">>"],
        &["+", "-"],
        &["*", "/", "%"],
    ],
    truth: 1,
};

/// The value of an expression as a signed word, or `None` if it mentions a symbol.
pub(in crate::c6x) fn evaluate(text: &str) -> Result<Option<i64>, Message> {
    match SYNTAX.parse(text, &atom) {
        Some((Some(value), rest)) if rest.trim_ascii().is_empty() => match value {
            -0x1_0000_0000..=0xffff_ffff => Ok(Some(wrap(value, 32))),
            _ => Err(error(format!("`{text}` does not fit in 32 bits"))),
        },
        Some((None, rest)) if rest.trim_ascii().is_empty() => match names(text).is_empty() {
            true => Err(error(format!("`{text}` has no value")).with_help("look for a division by zero")),
            false => Ok(None),
        },
        _ if text.is_empty() => Err(error("an operand is missing")),
        _ => Err(error(format!("`{text}` is not an expression"))),
    }
}

/// The value of an expression that has to be known now.
pub(in crate::c6x) fn constant(text: &str) -> Result<i64, Message> {
    evaluate(text)?.ok_or_else(|| {
        error(format!("the value of `{text}` is not known here"))
            .with_help("define its names with `.set` first, or with `-D`")
    })
}

/// An expression as the GNU assembler wants it.
pub(in crate::c6x) fn for_gnu(text: &str) -> Result<String, Message> {
    if let Some(value) = evaluate(text)? {
        return Ok(value.to_string());
    }
    let respelt = SYNTAX.parse(text, &|text| {
        let (value, rest) = atom(text)?;
        let symbol = match &text[..text.len() - rest.len()] {
            "$" => ".",
            symbol => symbol,
        };
        Some((value.map_or_else(|| Gnu::Symbol(symbol.to_owned()), Gnu::Number), rest))
    });
    respelt.map(|(term, _)| term.text()).ok_or_else(|| error(format!("`{text}` is not an expression")))
}

/// An expression for the GNU assembler. That ranks the operators otherwise, so each operation gets brackets.
enum Gnu {
    Number(i64),
    Symbol(String),
    /// A sum or a difference, to which more can be added without brackets.
    Sum(String),
    Operation(String),
}

impl Gnu {
    fn value(&self) -> Option<i64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    fn text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Symbol(text) | Self::Sum(text) | Self::Operation(text) => text,
        }
    }

    fn operand(self) -> String {
        match self {
            Self::Number(0..) | Self::Symbol(_) => self.text(),
            _ => format!("({})", self.text()),
        }
    }
}

impl Term for Gnu {
    fn prefixed(self, operator: char) -> Self {
        let value = self.value().prefixed(operator);
        value.map_or_else(|| Self::Operation(format!("{operator}{}", self.operand())), Self::Number)
    }

    fn joined(self, operator: &'static str, right: Self, truth: i64) -> Self {
        if let Some(number) = self.value().joined(operator, right.value(), truth) {
            return Self::Number(number);
        }
        let right = right.operand();
        match (operator, self) {
            ("+" | "-", Self::Sum(left)) => Self::Sum(format!("{left} {operator} {right}")),
            ("+" | "-", left) => Self::Sum(format!("{} {operator} {right}", left.operand())),
            // A comparison that holds gives -1 there.
            ("=" | "==" | "!=" | "<" | "<=" | ">" | ">=", left) => {
                let operator = if operator == "=" { "==" } else { operator };
                Self::Operation(format!("-({} {operator} {right})", left.operand()))
            }
            (_, left) => Self::Operation(format!("{} {operator} {right}", left.operand())),
        }
    }
}

/// The names that `text` mentions.
pub(in crate::c6x) fn names(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    replace_words(text, |word| {
        names.extend(super::is_name(word).then(|| word.to_owned()));
        None
    });
    names
}

fn atom(text: &str) -> Option<Parsed<'_>> {
    if let Some(rest) = text.strip_prefix('\'') {
        let character = rest.chars().next()?;
        let rest = &rest[character.len_utf8()..];
        return Some((
            Some(u32::from(character).into()),
            rest.strip_prefix(if character == '\'' { "''" } else { "'" })?,
        ));
    }
    let (word, rest) = take_word(text);
    match word.bytes().next()? {
        b'0'..=b'9' => Some((Some(number(word)?), rest)),
        // A relocation, such as `$DPR_byte(x)`.
        b'$' if rest.starts_with('(') => Some((None, rest.split_once(')')?.1)),
        _ => Some((None, rest)),
    }
}

/// `255`, `0xFF`, `0FFh`, `377q`, `0377`, `11111111b` or `0b11111111`.
fn number(word: &str) -> Option<i64> {
    let word = word.starts_with(|first: char| first.is_ascii_digit()).then(|| word.to_ascii_lowercase())?;
    let spellings = [
        (word.strip_prefix("0x"), 16),
        (word.strip_suffix('h'), 16),
        (word.strip_suffix('b'), 2),
        (word.strip_prefix("0b"), 2),
        (word.strip_suffix('q'), 8),
        (word.strip_prefix('0'), 8),
        (Some(&*word), 10),
    ];
    spellings.into_iter().find_map(|(digits, radix)| i64::from_str_radix(digits?, radix).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_ti_writes_them() {
        for text in ["99", "0x63", "63h", "143q", "0143", "1100011b", "0b1100011", "'c'", "0X63"] {
            assert_eq!(constant(text), Ok(99), "{text}");
        }
        assert_eq!(constant("0bh"), Ok(11));
        assert_eq!(constant("0FFFFFFFFh"), Ok(-1));
    }

    #[test]
    fn precedence_is_that_of_c() {
        assert_eq!(constant("0x5<<28|0xA5"), Ok(0x5000_00a5));
        assert_eq!(constant("1 << 2 + 1"), Ok(8));
    }

    #[test]
    fn symbols_are_left_to_the_assembler() {
        assert_eq!(for_gnu("table + 10h"), Ok("table + 16".into()));
        assert_eq!(for_gnu("table + (3+1<<2) - -1"), Ok("table + 16 - (-1)".into()));
        assert_eq!(for_gnu("$ - table >> 1 + 1 & 'c'"), Ok("((. - table) >> 2) & 99".into()));
        assert_eq!(for_gnu("end - table = 8"), Ok("-((end - table) == 8)".into()));
        assert!(evaluate("1/0").is_err());
    }
}
