//! Assembly files as text, without losing a byte.
//!
//! Assemblers read bytes, and comments come in any encoding. So each byte becomes the character of the same number,
//! and goes back the same way.

use crate::{Message, Severity};

/// The largest source file, in bytes.
const MAX_BYTES: usize = 64 << 20;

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
    if source.contains(&0) {
        return refuse("the file holds NUL bytes, so it is binary or UTF-16", "give assembly source, saved as UTF-8");
    }
    if source.trim_ascii().is_empty() {
        return refuse("the file is empty", "give assembly source");
    }
    let text: String = source.iter().copied().map(char::from).collect();
    Ok(text.lines().flat_map(|line| [line, "\n"]).collect())
}

/// The bytes of text that came from [`decode`]. Whatever a writer adds to it must be ASCII.
pub(crate) fn encode(text: &str) -> Vec<u8> {
    text.chars().map(|character| u8::try_from(character).unwrap_or(b'?')).collect()
}

/// Text that came from [`decode`], as a terminal should show it.
pub(crate) fn readable(text: &str) -> String {
    String::from_utf8_lossy(&encode(text)).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_bytes_survive_and_line_ends_do_not() {
        let text = decode(b"\xef\xbb\xbfnop ; \xb5s\r\n\r\nnop").unwrap();
        assert_eq!(encode(&text), b"nop ; \xb5s\n\nnop\n");
    }

    #[test]
    fn what_is_no_source_is_named() {
        for (source, cause) in [(&b" \r\n"[..], "empty"), (b"\xff\xfen\0", "UTF-16"), (b"\x7fELF\0", "binary")] {
            assert!(decode(source).unwrap_err().text.contains(cause));
        }
    }
}
