//! The limits that docs/limits.md states for assembly of every dialect.
//!
//! They are tested while a file is cut up, before any instruction is decoded, so that a refusal comes at once.

use crate::{Message, Severity};

/// The largest source file, in bytes.
pub(crate) const MAX_BYTES: usize = 64 << 20;
/// Of a file's lines, and of its statements and labels.
const MAX_STATEMENTS: usize = 2_000_000;
/// The most instructions with no label between them.
const MAX_BLOCK: usize = 200_000;
/// The longest instruction, in bytes. Data may be longer.
const MAX_INSTRUCTION: usize = 1 << 16;

/// Refuses a file that has come to `count` lines, or statements and labels.
pub(crate) fn admit_statements(count: usize) -> Result<(), Message> {
    refuse_above(MAX_STATEMENTS, count, "the file has", "lines or statements", "split it into several files")
}

/// The number of instructions since the last label.
#[derive(Default)]
pub(crate) struct Block(usize);

impl Block {
    /// Counts one more instruction, of `bytes` bytes. The message has no line yet.
    pub fn admit(&mut self, bytes: usize) -> Result<(), Message> {
        self.0 += 1;
        refuse_above(MAX_INSTRUCTION, bytes, "this instruction has", "characters", "name its parts with `.set`")?;
        refuse_above(MAX_BLOCK, self.0, "this block has", "instructions", "split it with a label, or into functions")
    }
}

fn refuse_above(limit: usize, count: usize, subject: &str, things: &str, help: &str) -> Result<(), Message> {
    if count <= limit {
        return Ok(());
    }
    Err(Message::new(Severity::Error, format!("{subject} more than {limit} {things}")).with_help(help))
}
