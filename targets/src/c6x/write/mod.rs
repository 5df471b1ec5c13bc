//! Writes assembly. Both assemblers take GNU's spelling of an instruction, so only directives and labels differ.

mod directives;
mod procedure;
mod remarks;
mod scheduled;
mod ti;

use self::directives::Sections;
pub(super) use self::procedure::{is_in_reach, procedure};
use super::Context;
use crate::{Message, Syntax};

/// The columns at which a statement and a comment start.
const STATEMENT: usize = 8;
const COMMENT: usize = 52;

/// Lines of assembly, laid out in columns.
#[derive(Default)]
struct Listing(String);

impl Listing {
    fn label(&mut self, name: &str) {
        if !name.is_empty() {
            self.0.extend([name, ":\n"]);
        }
    }

    fn comment(&mut self, text: &str) {
        self.row(String::new(), text);
    }

    fn directive(&mut self, text: impl AsRef<str>) {
        self.row(format!("{:STATEMENT$}{}", "", text.as_ref()), "");
    }

    /// One instruction. `bars` are those that join it to the one before, and `guard` is without its brackets.
    fn instruction(&mut self, bars: &str, guard: &str, mnemonic: &str, operands: &str, comment: &str) {
        let guard = if guard.is_empty() { String::new() } else { format!("[{guard}]") };
        let (unit, operands) = match operands.split_once(' ') {
            Some((unit, rest)) if unit.starts_with('.') => (unit, rest),
            _ => ("", operands),
        };
        let width = (STATEMENT - 1).saturating_sub(bars.len());
        self.row(format!("{bars}{guard:>width$} {mnemonic:8} {unit:5} {operands}"), comment);
    }

    /// `comment` is the source's text, which must not end the line whatever it holds.
    fn row(&mut self, code: String, comment: &str) {
        let (code, comment) = (code.trim_ascii_end(), comment.replace(|c: char| c.is_ascii_control(), " "));
        match (code, comment.trim_ascii_end()) {
            (_, "") => self.0 += code,
            ("", comment) => self.0.extend([";", comment]),
            (_, comment) => self.0 += &format!("{code:<0$} ;{comment}", COMMENT - 1),
        }
        self.0.push('\n');
    }
}

/// The whole file, with the text of each of its procedures in its place.
pub(super) fn file(
    context: &Context<'_>,
    mut texts: impl Iterator<Item = String>,
    messages: &mut Vec<Message>,
) -> String {
    let outline = &context.outline;
    let mut out = Listing::default();
    let mut sections = (context.settings.syntax != Syntax::Ti).then(|| Sections::of(outline));
    for (position, lines) in outline.outside.iter().enumerate() {
        let procedure = outline.procedures.get(position);
        let mut rest = &lines[..];
        while let Some(&line) = rest.first() {
            let length = if line.is_instruction() { scheduled::packet_length(rest) } else { 1 };
            let written = match (line.is_instruction(), &mut sections) {
                (true, Some(sections)) => scheduled::packet(context, &rest[..length], sections.code(&mut out, line)),
                (false, Some(sections)) => sections.directive(line, &mut out, messages),
                (true, None) => {
                    ti::packet(&rest[..length], &mut out);
                    Ok(())
                }
                (false, None) => ti::directive(line, outline, &mut out),
            };
            messages.extend(written.err().map(|message| line.at.place(message)));
            rest = &rest[length..];
        }
        if let Some(procedure) = procedure {
            match &mut sections {
                Some(sections) => _ = sections.code(&mut out, procedure.head),
                None => ti::start(procedure, &mut out),
            }
            out.0.extend(texts.next());
        }
    }
    out.0
}
