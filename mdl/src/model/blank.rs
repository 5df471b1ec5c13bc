//! The characters that look like a space, or like nothing, in text that was pasted from a manual or a web page.

/// A character outside ASCII that cannot be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blank {
    /// It looks like a space, as the no-break space does.
    Space,
    /// It takes no room: a zero-width space, a byte-order mark, a soft hyphen or a mark of direction.
    ZeroWidth,
}

impl Blank {
    /// What kind `character` is, if it is one. The joiners U+200C and U+200D are not: some scripts spell with them.
    pub fn of(character: char) -> Option<Self> {
        match character {
            '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' => Some(Self::ZeroWidth),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some(Self::ZeroWidth),
            _ => (!character.is_ascii() && character.is_whitespace()).then_some(Self::Space),
        }
    }
}
