//! Cuts a file into statements as the GNU assembler does, without losing a byte.

use std::ops::Range;

use crate::Message;

/// A statement, a label or a line without code. Together they cover the file.
pub(super) struct Cut {
    /// All of it, with its comments and whatever ends it.
    pub span: Range<usize>,
    /// Its code. A label's is without the colon.
    pub code: Range<usize>,
    pub is_label: bool,
}

pub(in crate::arm) fn is_symbol_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$') || !character.is_ascii()
}

/// `text` cut after the symbol or the number that it starts with.
pub(in crate::arm) fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character| !is_symbol_char(character)).unwrap_or(text.len()))
}

/// `source` with spaces for its comments and a line end for each `;`, so that every offset stays the same.
pub(in crate::arm) fn without_comments(source: &str) -> Result<String, Message> {
    let mut code = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(special) = rest.find(['@', '/', '#', ';', '"', '\'']) {
        code.push_str(&rest[..special]);
        rest = &rest[special..];
        let line = || rest.find('\n').unwrap_or(rest.len());
        let starts_line = || code.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|last| last == '\n');
        let (length, is_comment) = match rest.as_bytes() {
            [b'@', ..] | [b'/', b'/', ..] => (line(), true),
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
            _ => (1, false),
        };
        match &rest[..length] {
            _ if is_comment => code.extend(std::iter::repeat_n(' ', length)),
            ";" => code.push('\n'),
            kept => code.push_str(kept),
        }
        rest = &rest[length..];
    }
    Ok(code + rest)
}

/// The length of the string at the start of `text`. One that is not closed ends with its line.
pub(super) fn string_length(text: &str) -> usize {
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
pub(in crate::arm) fn character_length(text: &str) -> usize {
    let body = text[1..].strip_prefix('\\').unwrap_or(&text[1..]);
    let after = body.strip_prefix(|character| character != '\n').unwrap_or(body);
    text.len() - after.strip_prefix('\'').unwrap_or(after).len()
}

/// The cuts of `code`, which [`without_comments`] gave.
pub(super) fn cuts(code: &str) -> Vec<Cut> {
    let mut cuts = Vec::new();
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
            cuts.push(cut);
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(source: &str) -> Vec<String> {
        let code = without_comments(source).unwrap();
        let cuts = cuts(&code);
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
        assert_eq!(without_comments("nop\n/* a\n").unwrap_err().line, Some(2));
    }
}
