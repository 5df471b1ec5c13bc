//! Takes the arguments of a call apart.

use crate::gnu::words::{is_symbol_char, string_length};

/// Whether white space next to `character` can part two arguments. The assembler drops it beside an operator.
fn is_wordlike(character: char) -> bool {
    is_symbol_char(character) || "\"'\\#[]{}".contains(character)
}

/// `text` without the white space that the assembler drops, and with one space for any other.
pub(super) fn scrubbed(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text.trim_ascii());
    while let Some(first) = rest.chars().next() {
        let length = if first == '"' { string_length(rest) } else { first.len_utf8() };
        if first.is_ascii_whitespace() {
            rest = rest.trim_ascii_start();
            result.extend((result.ends_with(is_wordlike) && rest.starts_with(is_wordlike)).then_some(' '));
        } else {
            result += &rest[..length];
            rest = &rest[length..];
        }
    }
    result
}

/// The first argument of `text`, which is [`scrubbed`], and the text from the next one on.
///
/// In the alternate syntax, `<` and `>` quote too, and a string keeps its quotes.
pub(super) fn next(text: &str, is_alternate: bool) -> (String, &str) {
    let (argument, rest) = match text.as_bytes() {
        [b'"', ..] => {
            let (string, rest) = text.split_at(string_length(text));
            let inside = string[1..].strip_suffix('"').unwrap_or(&string[1..]);
            (if is_alternate { string } else { inside }.to_owned(), rest)
        }
        [b'<', ..] if is_alternate => bracketed(text),
        _ => {
            let (argument, rest) = text.split_at(bare_length(text));
            (argument.to_owned(), rest)
        }
    };
    let rest = rest.trim_ascii_start();
    (argument, rest.strip_prefix(',').unwrap_or(rest))
}

/// A comma always ends an argument, and a space does outside brackets.
fn bare_length(text: &str) -> usize {
    let (mut depth, mut is_quoted) = (0_usize, false);
    for (at, character) in text.char_indices() {
        match character {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            ',' => return at,
            ' ' if depth == 0 => return at,
            _ => {}
        }
    }
    text.len()
}

/// What lies between the `<` at the start of `text` and its `>`, in which `!` quotes the next character.
fn bracketed(text: &str) -> (String, &str) {
    let (mut inside, mut depth, mut characters) = (String::new(), 0, text[1..].chars());
    while let Some(character) = characters.next() {
        match character {
            '!' => inside.extend(characters.next()),
            '>' if depth == 0 => break,
            _ => {
                depth += i32::from(character == '<') - i32::from(character == '>');
                inside.push(character);
            }
        }
    }
    (inside, characters.as_str())
}
