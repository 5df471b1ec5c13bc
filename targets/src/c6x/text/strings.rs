//! The strings of `.cstring`, which alone have C's escapes.

use std::iter::Peekable;
use std::str::Chars;

use crate::Message;
use crate::c6x::error;

/// `line` with each `\"` in octal, so that whatever splits the line can take every quote for the end of a string.
pub(super) fn without_escaped_quotes(line: &str) -> String {
    let pieces: Vec<String> = line.split("\\\\").map(|piece| piece.replace("\\\"", "\\042")).collect();
    pieces.join("\\\\")
}

/// The bytes of `text`, which stood between quotes.
pub(in crate::c6x) fn unescape(text: &str) -> Result<Vec<u32>, Message> {
    let text = text.replace("\"\"", "\"");
    let (mut characters, mut bytes) = (text.chars().peekable(), Vec::new());
    while let Some(character) = characters.next() {
        let byte = match character {
            '\\' => escape(&mut characters).filter(|&byte| byte <= 0xff),
            _ => Some(character.into()),
        };
        bytes.push(byte.ok_or_else(|| {
            error(format!("an escape in \"{text}\" stands for no byte"))
                .with_help("write a byte as `\\377` or `\\xFF`, and a backslash as `\\\\`")
        })?);
    }
    Ok(bytes)
}

/// Reads what follows a backslash.
fn escape(characters: &mut Peekable<Chars<'_>>) -> Option<u32> {
    if characters.peek()?.is_digit(8) {
        return digits(characters, 8, 3);
    }
    Some(match characters.next()? {
        'x' => digits(characters, 16, usize::MAX)?,
        'a' => 7,
        'b' => 8,
        't' => 9,
        'n' => 10,
        'v' => 11,
        'f' => 12,
        'r' => 13,
        other => other.into(),
    })
}

/// Reads a number of at least one digit and at most `most`.
fn digits(characters: &mut Peekable<Chars<'_>>, radix: u32, most: usize) -> Option<u32> {
    let digits: String = std::iter::from_fn(|| characters.next_if(|next| next.is_digit(radix))).take(most).collect();
    u32::from_str_radix(&digits, radix).ok()
}
