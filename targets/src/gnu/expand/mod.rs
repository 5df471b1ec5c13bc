//! Expands macros, repetitions, conditionals and includes, as the GNU assembler does.
//!
//! All else passes through, so the result is assembly for the same assembler. If something cannot be worked out, such as
//! a condition on the distance between two labels, the file is not expanded at all, and the functions that it affects
//! are left as they are.

mod arguments;
mod conditions;
mod macros;
mod run;
mod statements;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use super::words::{Marks, word};
use crate::{Message, Settings, Severity};

/// How the directives start that call for an expansion.
const DIRECTIVES: [&str; 6] = [".macro", ".rept", ".irp", ".if", ".include", ".altmacro"];

/// A file with nothing left to expand.
#[derive(Default)]
pub(crate) struct Expansion<'t> {
    pub text: Cow<'t, str>,
    /// One for each of its lines; none if it is the file itself.
    origins: Vec<Origin>,
    /// What was assumed, or why the file is not expanded.
    pub messages: Vec<Message>,
    pub included: Vec<PathBuf>,
}

/// Where a statement was written.
#[derive(Clone, Debug, Default)]
struct Origin {
    /// `None` for the source itself.
    file: Option<Arc<PathBuf>>,
    line: usize,
    /// The line of the source itself that led to it, through any calls and includes.
    outermost: usize,
    /// The macro that the source's line calls.
    call: Option<Arc<str>>,
}

impl Origin {
    fn place(&self, mut message: Message) -> Message {
        if let Some(name) = &self.call {
            let caller = if self.file.is_some() { " of the source" } else { "" };
            message.text +=
                &format!(" (through the call of `{}` on line {}{caller})", crate::text::brief(name), self.outermost);
        }
        Message { file: self.file.as_deref().cloned(), ..message.at(self.line) }
    }
}

impl<'t> Expansion<'t> {
    /// Expands `text`, of which `code` is the same without comments.
    pub fn of(text: &'t str, code: &str, marks: Marks<'_>, settings: &Settings) -> Self {
        let is_directive = |(at, _): (usize, &str)| {
            let name = word(&code[at..]).0.as_bytes();
            DIRECTIVES
                .iter()
                .any(|start| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start.as_bytes())))
        };
        let plain = Self { text: text.into(), ..Self::default() };
        if settings.defines.is_empty() && !settings.is_preprocessed && !code.match_indices('.').any(is_directive) {
            return plain;
        }
        let mut expander = run::Expander::new(marks, settings);
        let outcome = expander.expand(text);
        let Expansion { text, origins, messages, included } = expander.output;
        match outcome {
            Ok(()) => Self { text, origins, messages, included },
            Err(cause) => {
                let text = format!("macros and conditionals are not expanded: {}", cause.text);
                Self { messages: vec![Message { severity: Severity::Warning, text, ..cause }], included, ..plain }
            }
        }
    }

    /// Whether it is the file itself.
    pub fn is_identity(&self) -> bool {
        matches!(self.text, Cow::Borrowed(_))
    }

    /// The line of the source that its `line` came from.
    pub fn line(&self, line: usize) -> usize {
        self.origins.get(line.wrapping_sub(1)).map_or(line, |origin| origin.outermost)
    }

    /// `message`, which has one of its lines, with the file and the line where that was written.
    pub fn locate(&self, message: Message) -> Message {
        match message.line.and_then(|line| self.origins.get(line.wrapping_sub(1))) {
            Some(origin) => origin.place(message),
            None => message,
        }
    }
}
