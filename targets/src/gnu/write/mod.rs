//! Writes a file back: the scheduled routines, and all else as it was.

pub(crate) mod reach;
mod routine;
mod unwind;

use pipewright_mdl::Expression;
pub(crate) use reach::keep_in_reach;
pub(crate) use routine::Writer;
pub(crate) use unwind::can_be_rewritten;

use super::source::{ItemId, Source};
use super::words::Marks;
use crate::Settings;

/// What follows the comment mark in the comments that Pipewright writes. Those of an earlier run are dropped.
const SIGNATURE: &str = " pipewright:";

/// A part of the output.
#[derive(Clone, Debug)]
pub(crate) enum Piece {
    /// As the source has it.
    Item(ItemId),
    /// Whole lines that take no room in the section.
    Text(String),
    /// Whole lines of at most so many bytes.
    Sized(String, u32),
    Code(Box<Code>),
    /// Copies of literals, with a number, at most so many bytes, and any branch over them.
    Island(usize, u32, String),
}

/// A scheduled instruction.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub mnemonic: String,
    pub operands: String,
    comments: String,
    /// The last operand, if it is a label or a literal that has to be near.
    pub reference: Option<Reference>,
    /// How often a branch directly after it would run; `None` if nothing may come there.
    pub gap: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Reference {
    /// The statement that has it.
    pub item: ItemId,
    pub expression: Expression,
    /// The bytes that are loaded, if they are constant.
    pub bytes: Option<u16>,
    /// The number of the island with a copy of them that is nearer.
    pub island: Option<usize>,
}

/// Makes labels that the file does not have.
pub(crate) struct Labels {
    prefix: String,
}

impl Labels {
    pub fn new(source: &Source<'_>) -> Self {
        let mut prefix = String::from(".Lpw");
        while source.symbols.has_label_like(&prefix) {
            prefix.push('_');
        }
        Self { prefix }
    }

    /// The label of kind `letter` and this `number`, in the routine that starts at `routine`.
    fn name(&self, routine: ItemId, letter: char, number: usize) -> String {
        format!("{}{}{letter}{number}", self.prefix, routine.index())
    }
}

/// The text of the file, given the pieces of each routine that is rewritten.
pub(crate) fn render(source: &Source<'_>, rewritten: &[Option<Vec<Piece>>]) -> String {
    let mut text = String::new();
    let mut next = ItemId::new(0);
    let mut add = |piece: &Piece| {
        // A label may share its line with the item after it, but with nothing else.
        let is_next = matches!(piece, Piece::Item(id) if *id == next);
        if !is_next && !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        match piece {
            Piece::Item(id) => {
                text.push_str(source[*id].text);
                next = *id + 1;
            }
            Piece::Text(lines) | Piece::Sized(lines, _) | Piece::Island(_, _, lines) => text.push_str(lines),
            Piece::Code(code) => {
                let tab = if code.operands.is_empty() { "" } else { "\t" };
                text.extend(["\t", &code.mnemonic, tab, &code.operands, &code.comments, "\n"]);
            }
        }
    };
    let mut done = ItemId::new(0);
    for (routine, pieces) in source.routines.iter().zip(rewritten) {
        let Some(pieces) = pieces else { continue };
        super::source::ids(done..routine.items.start).for_each(|id| add(&Piece::Item(id)));
        pieces.iter().for_each(&mut add);
        done = routine.items.end;
    }
    super::source::ids(done..source.items.next_idx()).for_each(|id| add(&Piece::Item(id)));
    text
}

/// `text` under a comment with the heading that `settings` ask for, which takes the place of that of an earlier run.
pub(crate) fn headed(marks: Marks<'_>, settings: &Settings, text: &str) -> String {
    let Some(heading) = settings.heading_line() else { return text.to_owned() };
    let start = format!("{} pipewright ", marks.comment);
    let earlier = text.strip_prefix(&start).filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    let rest = earlier.and_then(|rest| rest.split_once('\n')).map_or(text, |(_, rest)| rest);
    format!("{start}{heading}\n{rest}")
}
