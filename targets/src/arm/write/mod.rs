//! Writes a file back: the scheduled routines, and all else as it was.

mod reach;
mod routine;
mod unwind;

use pipewright_mdl::Expression;
pub(super) use reach::keep_in_reach;
pub(super) use routine::Writer;
pub(super) use unwind::can_be_rewritten;

use super::source::{ItemId, Source};

/// What starts the comments that Pipewright writes. Those of an earlier run are dropped.
const SIGNATURE: &str = "@ pipewright:";

/// A part of the output.
#[derive(Clone, Debug)]
pub(super) enum Piece {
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
pub(super) struct Code {
    mnemonic: String,
    operands: String,
    comments: String,
    /// The last operand, if it is a label or a literal that has to be near.
    reference: Option<Reference>,
    /// How often a branch directly after it would run; `None` if nothing may come there.
    gap: Option<u64>,
}

impl Code {
    /// Whether it is `adr`, perhaps with a condition, and not `adrl`.
    fn is_adr(&self) -> bool {
        self.mnemonic.strip_prefix("adr").is_some_and(|rest| rest.len() % 2 == 0)
    }

    /// Puts `label` in the place of its last operand.
    fn refer_to(&mut self, label: &str) {
        if let Some(comma) = self.operands.rfind(", ") {
            self.operands.replace_range(comma + 2.., label);
        }
    }
}

#[derive(Clone, Debug)]
struct Reference {
    /// The statement that has it.
    item: ItemId,
    expression: Expression,
    /// The bytes that are loaded, if they are constant.
    bytes: Option<u16>,
    /// The number of the island with a copy of them that is nearer.
    island: Option<usize>,
}

/// Makes labels that the file does not have.
pub(super) struct Labels {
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
pub(super) fn render(source: &Source<'_>, rewritten: &[Option<Vec<Piece>>]) -> String {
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
