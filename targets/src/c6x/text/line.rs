//! One line of TI assembly, split into its fields.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::{Message, Severity};

/// Where a line was written. A line that a macro produced is at the macro's call.
#[derive(Clone, Debug, Default)]
pub(in crate::c6x) struct Location {
    /// The included file; `None` for the source itself.
    pub file: Option<Arc<Path>>,
    pub line: usize,
}

impl Location {
    /// `message`, placed here unless it already has a place.
    pub fn place(&self, message: Message) -> Message {
        if message.line.is_some() { message } else { self.move_here(message) }
    }

    pub fn move_here(&self, message: Message) -> Message {
        Message { file: self.file.as_deref().map(Path::to_owned), ..message.at(self.line) }
    }

    pub fn note(&self, text: impl AsRef<str>) -> Message {
        self.place(Message::new(Severity::Note, text))
    }

    pub fn warning(&self, text: impl AsRef<str>) -> Message {
        self.place(Message::new(Severity::Warning, text))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.file.as_deref().and_then(Path::file_name) {
            write!(out, "{}:", name.as_encoded_bytes().escape_ascii())?;
        }
        write!(out, "{}", self.line)
    }
}

/// `label: || [guard] word .unit operands ; comment`. A field that is absent is empty.
#[derive(Clone, Debug, Default)]
pub(in crate::c6x) struct Line {
    pub at: Location,
    pub label: String,
    /// `||`, or `||^` in a loop buffer's body.
    pub parallel: &'static str,
    /// What stands between the square brackets.
    pub guard: String,
    /// The mnemonic, the macro, or the directive with its dot, as written.
    pub word: String,
    /// The unit or the side, with its dot, in lower case.
    pub unit: String,
    pub operands: String,
    /// Without its `;`.
    pub comment: String,
}

impl Line {
    /// Splits `code`, which has no comment.
    pub fn parse(at: Location, code: &str, comment: &str) -> Self {
        let mut line = Self { at, comment: comment.to_owned(), ..Self::default() };
        let (first, after) = take_word(code.trim_ascii_start());
        let in_column_one = !first.is_empty() && code.starts_with(first) && !first.starts_with('.');
        let mut rest = code;
        if in_column_one || (!first.is_empty() && after.starts_with(':')) {
            line.label = first.to_owned();
            rest = after.trim_ascii_start().strip_prefix(':').unwrap_or(after);
        }
        rest = rest.trim_ascii();
        if let Some(bars) = ["||^", "||"].into_iter().find(|bars| rest.starts_with(bars)) {
            (line.parallel, rest) = (bars, rest[bars.len()..].trim_ascii_start());
        }
        if let Some((guard, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (line.guard, rest) = (guard.split_ascii_whitespace().collect(), after.trim_ascii_start());
        }
        let (word, after) = take_word(rest);
        let glued = word.find('.').filter(|&dot| dot > 0 && is_unit(&word[dot..]));
        line.word = word[..glued.unwrap_or(word.len())].to_owned();
        rest = if glued.is_some() { &rest[line.word.len()..] } else { after.trim_ascii_start() };

        let (unit, after) = take_word(rest);
        if !line.is_directive() && is_unit(unit) && after.starts_with([' ', '\t', '*']) {
            (line.unit, rest) = (unit.to_ascii_lowercase(), after.trim_ascii_start());
        }
        line.operands = rest.to_owned();
        line
    }

    /// The word in lower case, since mnemonics and directives ignore it.
    pub fn keyword(&self) -> String {
        self.word.to_ascii_lowercase()
    }

    pub fn is_directive(&self) -> bool {
        self.word.starts_with('.')
    }

    /// Whether there is anything after the label but a comment.
    pub fn has_statement(&self) -> bool {
        !(self.word.is_empty() && self.operands.is_empty() && self.guard.is_empty())
    }

    /// Whether the word is a mnemonic.
    pub fn is_instruction(&self) -> bool {
        self.has_statement() && !self.is_directive()
    }

    /// Whether it imports or exports the names in its list.
    pub fn is_linkage(&self) -> bool {
        matches!(&*self.keyword(), ".global" | ".globl" | ".def" | ".ref" | ".export" | ".import" | ".weak")
    }

    /// Whether it is an `MVC` to the register that makes pointers circular.
    pub fn writes_amr(&self) -> bool {
        self.keyword() == "mvc" && self.list().last().is_some_and(|to| to.eq_ignore_ascii_case("amr"))
    }

    /// Whether it tells TI's linker to keep a section that nothing refers to.
    pub fn keeps_section(&self) -> bool {
        matches!(&*self.keyword(), ".retain" | ".retainrefs" | ".symdepend")
    }

    /// Whether it only shapes TI's listing, remarks or debugging output, or gives a hint that GNU's linker does without.
    pub fn is_for_listing(&self) -> bool {
        let keyword = self.keyword();
        let name = keyword.strip_prefix('.').unwrap_or_default();
        matches!(name, "title" | "page" | "length" | "width" | "tab" | "option" | "asmfunc" | "endasmfunc")
            || matches!(name, "remark" | "noremark" | "clink" | "elfsym" | "battr" | "compiler_opts")
            || matches!(
                name.strip_prefix("dw"),
                Some("tag" | "endtag" | "attr" | "psn" | "cfi" | "cfa" | "cie" | "fde" | "endentry")
            )
            || matches!(
                name.strip_suffix("list"),
                Some("" | "no" | "m" | "mno" | "fc" | "fcno" | "ss" | "ssno" | "dr" | "drno")
            )
    }

    /// Whether it has nothing to do with the code around it. In a procedure, it counts as standing before that.
    pub fn stands_apart(&self) -> bool {
        self.is_linkage()
            || self.is_for_listing()
            || self.keeps_section()
            || matches!(&*self.keyword(), ".set" | ".usect" | ".bss" | ".text" | ".sect")
    }

    pub fn list(&self) -> Vec<&str> {
        split_list(&self.operands)
    }

    /// The predicate's name, and whether it is negated.
    pub fn predicate(&self) -> Option<(&str, bool)> {
        (!self.guard.is_empty()).then(|| (self.guard.trim_start_matches('!'), self.guard.starts_with('!')))
    }
}

/// The statement, without its label, unit and comment.
impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.guard.is_empty() {
            write!(out, "[{}] ", self.guard)?;
        }
        out.write_str(format!("{} {}", self.word, self.list().join(", ")).trim_ascii())
    }
}

/// The code of a line, and its comment without the `;` or `*` that starts it.
pub(super) fn split_comment(text: &str) -> (&str, &str) {
    // Old editors end a file with Ctrl-Z.
    let text = text.trim_ascii_end().trim_end_matches('\x1a');
    let start = if text.starts_with('*') { Some(0) } else { unquoted(text).find(|&(_, c)| c == ';').map(|(at, _)| at) };
    start.map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

/// The items between the commas that are outside quotes and brackets.
pub(in crate::c6x) fn split_list(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0i32);
    for (at, character) in unquoted(text) {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth <= 0 => {
                items.push(text[start..at].trim_ascii());
                start = at + 1;
            }
            _ => {}
        }
    }
    if !text.trim_ascii().is_empty() {
        items.push(text[start..].trim_ascii());
    }
    items
}

/// The characters outside `"strings"` and `'c'` constants, with their positions.
pub(super) fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    text.char_indices().filter(move |&(_, character)| {
        let was_outside = quote.is_none();
        match quote {
            None if matches!(character, '"' | '\'') => quote = Some(character),
            Some(open) if open == character => quote = None,
            _ => {}
        }
        was_outside && quote.is_none()
    })
}

/// `text` without the double quotes around it, if it has them.
pub(in crate::c6x) fn unquote(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// The name or number at the start of `text`, and the rest.
pub(in crate::c6x) fn take_word(text: &str) -> (&str, &str) {
    let is_part = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '.' | '?');
    text.split_at(text.find(|character| !is_part(character)).unwrap_or(text.len()))
}

pub(in crate::c6x) fn is_name(text: &str) -> bool {
    take_word(text).1.is_empty() && text.starts_with(|first: char| !first.is_ascii_digit())
}

/// Whether `word` is `.L`, `.1`, `.M1X`, `.D1T2` or the like.
fn is_unit(word: &str) -> bool {
    let Some(rest) = word.strip_prefix('.').filter(|rest| !rest.is_empty()) else { return false };
    let rest = rest.to_ascii_lowercase();
    let rest = rest.strip_prefix(['l', 's', 'd', 'm']).unwrap_or(&rest);
    matches!(rest.strip_prefix(['1', '2']).unwrap_or(rest), "" | "x" | "t1" | "t2")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(text: &str) -> [String; 6] {
        let (code, comment) = split_comment(text);
        let line = Line::parse(Location::default(), code, comment);
        [line.label, line.guard, line.word, line.unit, line.operands, line.comment]
    }

    #[test]
    fn only_column_one_is_special() {
        assert_eq!(fields("again"), ["again", "", "", "", "", ""]);
        assert_eq!(fields("_f\t.cproc\ta,b"), ["_f", "", ".cproc", "", "a,b", ""]);
        assert_eq!(fields("[ !n ]b\tagain ;why"), ["", "!n", "b", "", "again", "why"]);
        assert_eq!(fields("* a ; b"), ["", "", "", "", "", " a ; b"]);
        assert_eq!(fields("  l: MVK ';', x"), ["l", "", "MVK", "", "';', x", ""]);
    }

    #[test]
    fn a_unit_may_be_apart_or_glued_on() {
        assert_eq!(fields(" ADD.L2X a, b, c"), ["", "", "ADD", ".l2x", "a, b, c", ""]);
        assert_eq!(fields(" LDW .D1T2 *p, v"), ["", "", "LDW", ".d1t2", "*p, v", ""]);
        assert_eq!(fields(" b .L1"), ["", "", "b", "", ".L1", ""]);
    }
}
