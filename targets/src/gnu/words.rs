//! What the GNU assembler reads alike on every target: words, numbers, comments, labels and statements.

use std::ops::Range;

use pipewright_mdl::{Machine, Mark, Piece};
use rustc_hash::FxHashMap;

use crate::expression::{Parsed, Syntax};
use crate::{Message, limits, text};

pub(crate) const EXPRESSIONS: Syntax = Syntax {
    levels: &[
        &["||"],
        &["&&"],
        &["==", "!=", "<>", "<", "<=", ">", ">="],
        &["+", "-"],
        &["|", "&", "^"],
        &["*", "/", "%", "<<", ">>"],
    ],
    truth: -1,
};

/// Directives that name a symbol without making anything depend on its address.
pub(crate) const DECLARATIONS: &[&str] =
    &[".size", ".type", ".global", ".globl", ".weak", ".hidden", ".protected", ".section", ".file", ".ident"];

const DATA: &[&str] = &[
    ".byte", ".short", ".hword", ".2byte", ".word", ".long", ".int", ".4byte", ".quad", ".8byte", ".octa", ".float",
    ".single", ".double", ".ascii", ".asciz", ".string", ".space", ".skip", ".zero", ".fill", ".incbin", ".uleb128",
    ".sleb128", ".ltorg", ".pool", ".half", ".xword", ".dword",
];
const PREPROCESSOR: &[&str] = &["include", "define", "if", "ifdef", "ifndef"];

/// The marks that differ from target to target. `//`, `/* */`, and `#` at the start of a line make a comment on all.
#[derive(Clone, Copy)]
pub(crate) struct Marks<'m> {
    /// Starts a comment.
    pub comment: &'m str,
    /// Ends a statement as a line end does.
    pub separator: Option<&'m str>,
}

impl<'m> Marks<'m> {
    /// Without a word from the description, `#` starts a comment unless some operand has it.
    pub fn of(machine: &'m Machine) -> Self {
        let isa = &machine.isa;
        let has_hash = |piece: &Piece| matches!(piece, Piece::Literal(text) if text.contains('#'));
        let is_taken =
            || isa.mark(Mark::Immediate).is_some() || isa.forms.iter().any(|form| form.template.iter().any(has_hash));
        let comment = isa.mark(Mark::Comment).unwrap_or_else(|| if is_taken() { "//" } else { "#" });
        Self { comment, separator: isa.mark(Mark::Separator) }
    }
}

/// A statement, a label or a line without code. Together they cover the file.
pub(crate) struct Cut {
    /// All of it, with its comments and whatever ends it.
    pub span: Range<usize>,
    /// Its code. A label's is without the colon.
    pub code: Range<usize>,
    pub is_label: bool,
}

pub(crate) fn is_symbol_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$') || !character.is_ascii()
}

/// `text` cut after the symbol or the number that it starts with.
pub(crate) fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character| !is_symbol_char(character)).unwrap_or(text.len()))
}

/// `source` with spaces for its comments and a line end for each separator, so that every offset stays the same.
pub(crate) fn without_comments(source: &str, marks: Marks<'_>) -> Result<String, Message> {
    let mut code = String::with_capacity(source.len());
    let (mut rest, mut separators) = (source, 0);
    let first = |mark: Option<&str>| mark.and_then(|mark| mark.chars().next()).unwrap_or('/');
    let specials = [first(Some(marks.comment)), first(marks.separator), '/', '#', '"', '\''];
    while let Some(special) = rest.find(specials) {
        push_code(&mut code, &rest[..special], source)?;
        rest = &rest[special..];
        let line = || rest.find('\n').unwrap_or(rest.len());
        let starts_line = || code.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|last| last == '\n');
        let separator = marks.separator.filter(|separator| rest.starts_with(separator));
        let (length, is_comment) = match rest.as_bytes() {
            // In a macro, `\@` counts the calls.
            [b'@', ..] if code.ends_with('\\') => (1, false),
            _ if rest.starts_with(marks.comment) || rest.starts_with("//") => (line(), true),
            [b'#', ..] if starts_line() => (line(), true),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(inside) => (inside + 4, true),
                None => {
                    let line = source[..code.len()].matches('\n').count() + 1;
                    let message = Message::error(line, "the file ends inside the comment that starts here");
                    return Err(message.with_help("close it with `*/`, or see whether the file was cut off"));
                }
            },
            [b'"', ..] => (string_length(rest), false),
            [b'\'', ..] => (character_length(rest), false),
            _ => (separator.map_or(1, str::len), false),
        };
        separators += usize::from(separator.is_some() && !is_comment);
        limits::admit_statements(separators)?;
        match &rest[..length] {
            _ if is_comment => code.extend(std::iter::repeat_n(' ', length)),
            _ if separator.is_some() => code.extend(std::iter::repeat_n(' ', length - 1).chain(['\n'])),
            kept => code.push_str(kept),
        }
        rest = &rest[length..];
    }
    push_code(&mut code, rest, source)?;
    Ok(code)
}

/// Adds `piece`, the next part of `source`, to `code`, unless it holds what only comments and strings may.
fn push_code(code: &mut String, piece: &str, source: &str) -> Result<(), Message> {
    if piece.contains('\0') || !piece.is_ascii() {
        for (offset, line) in piece.split('\n').enumerate() {
            if let Some(message) = text::stray_character(line) {
                return Err(message.at(source[..code.len()].matches('\n').count() + offset + 1));
            }
        }
    }
    code.push_str(piece);
    Ok(())
}

/// The length of the string at the start of `text`. One that is not closed ends with its line.
pub(crate) fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    for (offset, character) in text.char_indices() {
        match character {
            '\n' => return offset,
            '"' if !is_escaped => return offset + 1,
            _ => is_escaped = character == '\\' && !is_escaped,
        }
    }
    text.len()
}

/// The length of the character constant at the start of `text`: `'a`, `'a'` or `'\n'`.
fn character_length(text: &str) -> usize {
    let body = text[1..].strip_prefix('\\').unwrap_or(&text[1..]);
    let after = body.strip_prefix(|character| character != '\n').unwrap_or(body);
    text.len() - after.strip_prefix('\'').unwrap_or(after).len()
}

/// Reads the character constant at the start of `text`. An escape is left to the assembler.
pub(crate) fn character(text: &str) -> Parsed<'_> {
    let (constant, rest) = text.split_at(character_length(text));
    (constant.chars().nth(1).filter(|&character| character != '\\').map(|plain| plain as i64), rest)
}

/// The cuts of `code`, which [`without_comments`] gave for `source`, if it is within the [`limits`].
pub(crate) fn cuts(source: &str, code: &str) -> Result<Vec<Cut>, Message> {
    let (mut cuts, mut block) = (Vec::new(), limits::Block::default());
    let mut start = 0;
    for statement in code.split_inclusive('\n') {
        let end = start + statement.len();
        while start < end {
            let text = code[start..end].trim_ascii_start();
            let at = if text.is_empty() { start } else { end - text.len() };
            let (name, rest) = word(text);
            let cut = match rest.trim_ascii_start().strip_prefix(':').filter(|_| !name.is_empty()) {
                Some(rest) => {
                    let stop = if rest.trim_ascii_start().is_empty() { end } else { end - rest.len() };
                    Cut { span: start..stop, code: at..at + name.len(), is_label: true }
                }
                None => Cut { span: start..end, code: at..at + text.trim_ascii_end().len(), is_label: false },
            };
            start = cut.span.end;
            if cut.is_label {
                block = limits::Block::default();
            } else if !text.is_empty() && !text.starts_with('.') {
                block.admit(cut.code.len()).map_err(|message| message.at(source[..at].matches('\n').count() + 1))?;
            }
            cuts.push(cut);
            limits::admit_statements(cuts.len())?;
        }
    }
    Ok(cuts)
}

/// Where each label is defined, in order. Only a numeric one has several places.
pub(crate) struct Labels<'s, Place>(FxHashMap<&'s str, Vec<Place>>);

impl<Place> Default for Labels<'_, Place> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<'s, Place: Copy + Ord> Labels<'s, Place> {
    pub fn define(&mut self, name: &'s str, at: Place) {
        self.0.entry(name).or_default().push(at);
    }

    pub fn names(&self) -> impl Iterator<Item = &'s str> {
        self.0.keys().copied()
    }

    /// How many labels called `name` come before `label`.
    pub fn ordinal(&self, name: &str, label: Place) -> usize {
        self.0.get(name).map_or(0, |definitions| definitions.partition_point(|&defined| defined < label))
    }

    /// The label that `name` refers to at `at`.
    pub fn resolve(&self, name: &str, at: Place) -> Option<Place> {
        let Some((number, is_forward)) = numeric_reference(name) else {
            let is_number = name.starts_with(|first: char| first.is_ascii_digit());
            return self.0.get(name).filter(|_| !is_number)?.first().copied();
        };
        let definitions = self.0.get(number)?;
        let next = definitions.partition_point(|&defined| defined < at);
        definitions.get(if is_forward { next } else { next.checked_sub(1)? }).copied()
    }
}

/// The label of `1b` or `1f`, and whether it lies ahead.
pub(crate) fn numeric_reference(name: &str) -> Option<(&str, bool)> {
    let number = name.strip_suffix(['b', 'f'])?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then(|| (number, name.ends_with('f')))
}

/// The words of `operands` outside strings, each with what is added to it: [`i64::MAX`] if that is no plain number.
pub(crate) fn mentions(operands: &str) -> impl Iterator<Item = (&str, i64)> {
    let mut rest = operands;
    std::iter::from_fn(move || {
        loop {
            rest =
                &rest[rest.find(|character| is_symbol_char(character) || character == '"' || character == '\'')?..];
            match rest.as_bytes()[0] {
                b'"' => rest = &rest[string_length(rest)..],
                b'\'' => rest = &rest[character_length(rest)..],
                _ => break,
            }
        }
        let name;
        (name, rest) = word(rest);
        let after = rest.trim_ascii_start();
        let number = || word(after[1..].trim_ascii_start()).0.parse::<i64>().ok();
        let offset = match after.bytes().next() {
            Some(b'+') => number().unwrap_or(i64::MAX),
            Some(b'-') => number().map_or(0, |number| -number),
            _ => 0,
        };
        Some((name, offset))
    })
}

/// Whether a line that has `text` after its `#` is for the C preprocessor, and no comment.
pub(crate) fn is_for_preprocessor(text: &str) -> bool {
    let (directive, rest) = word(text.trim_ascii_start());
    let is_prose =
        text.starts_with([' ', '\t']) && rest.trim_ascii_start().starts_with(|first: char| first.is_ascii_lowercase());
    PREPROCESSOR.contains(&directive) && (!is_prose || rest.contains("defined"))
}

/// Whether the directive `name`, in lower case, puts bytes in its section.
pub(crate) fn is_data(name: &str) -> bool {
    DATA.contains(&name) || name.starts_with(".dc") || name.starts_with(".ds")
}

/// The value of `word`, if it is an integer.
pub(crate) fn integer(word: &str) -> Option<i64> {
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', _, ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|number| number as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARKS: Marks<'_> = Marks { comment: "@", separator: Some(";") };

    fn codes(source: &str) -> Vec<String> {
        let code = without_comments(source, MARKS).unwrap();
        let cuts = cuts(source, &code).unwrap();
        assert_eq!(cuts.iter().map(|cut| &source[cut.span.clone()]).collect::<String>(), source);
        cuts.into_iter().map(|cut| code[cut.code].to_owned()).collect()
    }

    #[test]
    fn labels_and_separators_cut_a_line() {
        assert_eq!(codes("a: 1: nop; bx lr @ done; yes\n# 1 \"f.S\"\n"), ["a", "1", "nop", "bx lr", ""]);
    }

    #[test]
    fn strings_and_characters_hide_what_they_hold() {
        assert_eq!(codes(".ascii \"a@\\\";\" // \u{b5}\ncmp r0, #'@'\n"), [".ascii \"a@\\\";\"", "cmp r0, #'@'"]);
    }

    #[test]
    fn a_comment_can_span_lines() {
        assert_eq!(codes("/* a\nb: */ nop\n"), ["nop"]);
        assert_eq!(without_comments("nop\n/* a\n", MARKS).unwrap_err().line, Some(2));
    }
}
