//! The calling convention, and the instructions that a scheduler writes itself.

use super::{RegClassId, RegSet, Register, Text};

/// What functions promise each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Abi {
    /// What a call may read, besides the stack.
    pub arguments: RegSet,
    /// What a caller may read after a return.
    pub results: RegSet,
    /// What a function leaves as it found it, the stack pointer aside.
    pub preserved: RegSet,
    /// Those of `preserved` of which only the low [`Self::part_bits`] are kept.
    pub partly_preserved: RegSet,
    /// How much is kept of each of those.
    pub part_bits: u16,
    /// The stack pointer. The stack grows downwards, and an interrupt may overwrite what lies below it.
    pub stack: Register,
    /// What the stack pointer is a multiple of at each call, in bytes.
    pub alignment: u16,
    /// Where a call leaves the return address.
    pub link: Register,
    /// A register that reads as zero, and forgets what is written to it.
    pub zero: Option<Register>,
    /// The program counter, if instructions can name it.
    pub counter: Option<Register>,
    /// The registers that compilers use as a frame pointer.
    pub frame: RegSet,
    /// Registers that some systems keep for themselves and others leave to the compiler.
    pub platform: RegSet,
}

/// The text of an instruction that a scheduler may add, with a `{hole}` for each operand that varies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AsmIdiom {
    /// What it is for.
    pub task: Task,
    /// The registers that it moves; `None` for a task that moves none.
    pub class: Option<RegClassId>,
    /// Its mnemonic and operands.
    pub text: Text,
}

/// What an [`AsmIdiom`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// Copies `{from}` to `{to}`.
    Copy,
    /// Stores `{value}` at `{base}` plus `{offset}`.
    Spill,
    /// Loads it from there.
    Reload,
    /// Stores `{value}`, and `{second}` above it.
    SpillPair,
    /// Loads both.
    ReloadPair,
    /// Stores a `{list}` below the stack pointer, and moves that down.
    Push,
    /// Undoes a push.
    Pop,
    /// Sets `{to}` to `{from}` plus `{number}`. It also moves the stack pointer.
    Add,
    /// The same, less `{number}`.
    Subtract,
    /// Sets `{to}` to the bits that `{from}` shares with `{number}`, which is a few low bits.
    Mask,
    /// Branches to `{label}`.
    Jump,
    /// Returns to the caller.
    Return,
}

impl Task {
    /// The holes that an idiom for it has.
    pub fn holes(self) -> &'static [&'static str] {
        match self {
            Self::Copy => &["to", "from"],
            Self::Spill | Self::Reload => &["value", "base", "offset"],
            Self::SpillPair | Self::ReloadPair => &["value", "second", "base", "offset"],
            Self::Push | Self::Pop => &["list"],
            Self::Add | Self::Subtract | Self::Mask => &["to", "from", "number"],
            Self::Jump => &["label"],
            Self::Return => &[],
        }
    }
}

impl AsmIdiom {
    /// Its mnemonic and its operands, with `words` in its holes, in the order of [`Task::holes`].
    pub fn spell(&self, words: &[&str]) -> (&str, String) {
        let (mnemonic, operands) = self.text.split_once(' ').unwrap_or((&self.text, ""));
        let fill = |text: String, (hole, word): (&&str, &&str)| text.replace(&format!("{{{hole}}}"), word);
        (mnemonic, self.task.holes().iter().zip(words).fold(operands.to_owned(), fill))
    }
}
