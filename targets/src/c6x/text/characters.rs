//! The characters beyond ASCII that get into code when it is pasted from a manual or a web page.
//!
//! The text has one character for each byte, so these are sequences: UTF-8, Latin-1, GBK or Shift JIS.

use std::borrow::Cow;

use super::line::{split_comment, unquoted};
use crate::Message;
use crate::c6x::error;

/// `line` with plain spaces for the unusual ones, and without invisible characters. Strings and the comment stay.
pub(super) fn with_plain_spaces(line: &str) -> Cow<'_, str> {
    if line.is_ascii() && !line.contains('\x0b') {
        return line.into();
    }
    let (mut plain, mut copied, mut seen) = (String::new(), 0, 0);
    for (at, _) in unquoted(split_comment(line).0) {
        if at < seen {
            continue;
        }
        let (character, length) = first_character(&line[at..]);
        seen = at + length;
        let replacement = match character {
            // The soft hyphen, the spaces and joiners of no width, the marks of direction, and the byte-order mark.
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "",
            _ if character.is_whitespace() && !character.is_ascii_whitespace() => " ",
            _ => continue,
        };
        plain.extend([&line[copied..at], replacement]);
        copied = seen;
    }
    (plain + &line[copied..]).into()
}

/// Refuses a character beyond ASCII outside the strings of `code`, by its number: it may look just like another.
pub(super) fn require_ascii(code: &str) -> Result<(), Message> {
    let Some((at, _)) = unquoted(code).find(|(_, byte)| !byte.is_ascii()) else { return Ok(()) };
    let (character, length) = first_character(&code[at..]);
    let (shown, number) = (&code[at..at + length], u32::from(character));
    Err(error(format!("the character `{shown}` (U+{number:04X}) can stand only in a comment or a string"))
        .with_help("type it again in ASCII; pasted dashes, commas and quotes often differ from the plain ones"))
}

/// The character that `text` starts with, and how much of `text` it takes.
fn first_character(text: &str) -> (char, usize) {
    let bytes: Vec<u8> = text.chars().take(4).map(|byte| byte as u8).collect();
    let in_utf8 = bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    let (character, count) = match (in_utf8, &bytes[..]) {
        (Some(character), _) => (character, character.len_utf8()),
        // The ideographic space of GBK, and of Shift JIS.
        (None, [0xa1, 0xa1, ..] | [0x81, 0x40, ..]) => ('\u{3000}', 2),
        (None, _) => (text.chars().next().unwrap_or_default(), 1),
    };
    (character, text.chars().take(count).map(char::len_utf8).sum())
}
