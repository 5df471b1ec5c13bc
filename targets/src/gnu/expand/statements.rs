//! Cuts text into the labels and statements that the expander works on.

use std::path::PathBuf;
use std::sync::Arc;

use super::Origin;
use crate::gnu::words::{Marks, without_comments, word};
use crate::{Message, Severity};

#[derive(Clone, Debug)]
pub(super) struct Statement {
    /// As it was written, with its comments and a line end.
    pub text: String,
    /// Without those.
    pub code: String,
    pub origin: Origin,
}

impl Statement {
    /// Its mnemonic or directive in lower case, and its operands.
    pub fn parts(&self) -> (String, &str) {
        let (name, operands) = word(&self.code);
        (name.to_ascii_lowercase(), operands.trim_ascii())
    }

    /// The label that it defines, if it is one.
    pub fn label(&self) -> Option<&str> {
        self.code.strip_suffix(':').filter(|name| word(name).1.is_empty())
    }

    pub fn error(&self, text: impl AsRef<str>) -> Message {
        self.origin.place(Message::new(Severity::Error, text))
    }
}

/// The statements of `text`, which starts at `origin`. With `has_marks`, a preprocessor's marks say where each line is from.
pub(super) fn split(
    text: &str,
    marks: Marks<'_>,
    mut origin: Origin,
    has_marks: bool,
) -> Result<Vec<Statement>, Message> {
    let is_source = origin.file.is_none() && origin.call.is_none();
    let code = without_comments(text, marks).map_err(|message| {
        Origin { line: origin.line + message.line.unwrap_or(1) - 1, ..origin.clone() }.place(message)
    })?;
    let (mut statements, mut start, mut source_name) = (Vec::new(), 0, None);
    for line in code.split_inclusive('\n') {
        let end = start + line.len();
        if let Some((number, name)) = line_mark(&text[start..end]).filter(|_| has_marks) {
            let is_included = *source_name.get_or_insert(name) != name;
            (origin.line, origin.file) =
                (number, is_included.then(|| Arc::new(PathBuf::from(crate::text::readable(name)))));
            start = end;
        }
        while start < end {
            // A label is a statement by itself, so that a call or a directive may follow it.
            let rest = code[start..end].trim_ascii_start();
            let after_label = word(rest)
                .1
                .strip_prefix(':')
                .filter(|after| !word(rest).0.is_empty() && !after.trim_ascii().is_empty());
            let stop = end - after_label.map_or(0, str::len);
            let is_separated = stop == end && !text[..end].ends_with('\n') && code[..end].ends_with('\n');
            let separator = marks.separator.filter(|_| is_separated).unwrap_or("\n");
            let own = text[start..stop].strip_suffix(separator).unwrap_or(&text[start..stop]);
            if is_source && origin.file.is_none() {
                origin.outermost = origin.line;
            }
            statements.push(Statement {
                text: format!("{own}\n"),
                code: code[start..stop].trim_ascii().to_owned(),
                origin: origin.clone(),
            });
            origin.line += text[start..stop].matches('\n').count();
            start = stop;
        }
    }
    Ok(statements)
}

/// The number and the file of a line such as `# 12 "file.S"`.
fn line_mark(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    Some((number.parse::<u32>().ok()? as usize, rest.rsplit_once('"')?.0))
}
