//! Assembly files as text, without losing a byte.
//!
//! Assemblers read bytes, and comments come in any encoding. So each byte becomes the character of the same number,
//! and goes back the same way.

use pipewright_mdl::Blank;

use crate::limits::{self, MAX_BYTES};
use crate::{Message, Severity};

/// A message keeps so many characters at each end, however long the source that it quotes.
const SHOWN: usize = 300;

/// `source` with one character for each byte, without a byte-order mark, and with every line ending in `\n`.
pub(crate) fn decode(source: &[u8]) -> Result<String, Message> {
    let refuse = |cause: &str, help: &str| Err(Message::new(Severity::Error, cause).with_help(help));
    let source = source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source);
    if source.len() > MAX_BYTES {
        return refuse("the file is larger than 64 MiB", "split it into several files");
    }
    if source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff") {
        return refuse("the file is in UTF-16, which assemblers do not read", "save it as UTF-8");
    }
    // A comment or a string may hold a NUL, and each starts with a sign. The readers refuse one anywhere else.
    let is_wide = source.len() >= 4 && matches!(source[..4], [0, _, 0, _] | [_, 0, _, 0]);
    if is_wide || source.iter().take_while(|byte| !byte.is_ascii_punctuation()).any(|&byte| byte == 0) {
        return refuse("the file holds NUL bytes, so it is binary or UTF-16", "give assembly source, saved as UTF-8");
    }
    if source.trim_ascii().is_empty() {
        return refuse("the file is empty", "give assembly source");
    }
    let line_end = if source.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut text = String::with_capacity(source.len() + 1);
    for (line, count) in source.strip_suffix(&[line_end]).unwrap_or(source).split(|&byte| byte == line_end).zip(1..) {
        limits::admit_statements(count)?;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        match str::from_utf8(line) {
            Ok(plain) if plain.is_ascii() => text.push_str(plain),
            _ => text.extend(line.iter().copied().map(char::from)),
        }
        text.push('\n');
    }
    Ok(text)
}

/// The text of the included file at `path`, as [`decode`] gives it. It may be empty. The error is the cause.
pub(crate) fn read_included(path: &std::path::Path) -> Result<String, String> {
    let about = std::fs::metadata(path).map_err(|cause| cause.to_string())?;
    if !about.is_file() || about.len() > MAX_BYTES as u64 {
        return Err(format!("it is not a plain file of at most {} MiB", MAX_BYTES >> 20));
    }
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    if bytes.trim_ascii().is_empty() { Ok(String::new()) } else { decode(&bytes).map_err(|cause| cause.text) }
}

/// The error for `code`, which has no comment or string, if it holds a NUL or a character that only looks blank.
///
/// An assembler takes the latter for a part of a word, and then complains of that word.
pub(crate) fn stray_character(code: &str) -> Option<Message> {
    if code.contains('\0') {
        let message = Message::new(Severity::Error, "this line holds a NUL byte, so the file is binary or damaged");
        return Some(message.with_help("give assembly source, saved as UTF-8"));
    }
    if code.is_ascii() {
        return None;
    }
    // A byte that is no part of a UTF-8 sequence is taken for Latin-1.
    let bytes = encode(code);
    let chunks = bytes.utf8_chunks();
    let mut characters =
        chunks.flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&byte| char::from(byte))));
    let (character, blank) = characters.find_map(|character| Some((character, Blank::of(character)?)))?;
    let (what, help) = match blank {
        Blank::Space if character == '\u{a0}' => ("a no-break space", "replace each with a plain space"),
        Blank::Space => ("a non-ASCII space", "replace each with a plain space"),
        Blank::ZeroWidth => ("an invisible non-ASCII character", "delete it, or type the line again"),
    };
    let text = format!("this line holds {what} (U+{:04X}), which assemblers do not read", u32::from(character));
    Some(Message::new(Severity::Error, text).with_help(help))
}

/// The bytes of text that came from [`decode`]. Whatever a writer adds to it must be ASCII.
pub(crate) fn encode(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap_or(b'?')).collect()
}

/// Text that came from [`decode`], as a terminal should show it.
pub(crate) fn readable(text: &str) -> String {
    String::from_utf8_lossy(&encode(text)).replace(char::is_control, " ")
}

/// Like [`readable`], without the middle of a very long text.
pub(crate) fn brief(text: &str) -> String {
    let (head, tail) = (text.char_indices().nth(SHOWN), text.char_indices().nth_back(SHOWN));
    match head.zip(tail) {
        Some(((head, _), (tail, _))) if head < tail => {
            format!("{} ... {}", readable(&text[..head]), readable(&text[tail..]))
        }
        _ => readable(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_bytes_survive_and_line_ends_do_not() {
        let text = decode(b"\xef\xbb\xbfnop ; \xb5s\r\n\r\nnop").unwrap();
        assert_eq!(encode(&text), b"nop ; \xb5s\n\nnop\n");
        assert_eq!(decode(b"; old Mac\r\rnop\r").unwrap(), "; old Mac\n\nnop\n");
    }

    #[test]
    fn a_long_message_keeps_both_its_ends() {
        let shown = brief(&format!("`{}` is no number", "(".repeat(60_000)));
        assert!(shown.len() < 3 * SHOWN && shown.starts_with("`(((") && shown.ends_with("` is no number"), "{shown}");
    }

    #[test]
    fn what_is_no_source_is_named() {
        for (source, cause) in [(&b" \r\n"[..], "empty"), (b"\xff\xfen\0", "UTF-16"), (b"\x7fELF\0", "binary")] {
            assert!(decode(source).unwrap_err().text.contains(cause));
        }
    }
}
