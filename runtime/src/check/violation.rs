//! What the checker can find wrong.

use crate::code::{BlockId, Origin};

/// A rule that a result breaks: who, where and when.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in {block:?}, cycle {cycle}: {fault}")]
#[non_exhaustive]
pub struct Violation {
    /// The block of the result that was running.
    pub block: BlockId,
    /// The cycle within it, or the position if it is not scheduled.
    pub cycle: u32,
    /// What went wrong.
    pub fault: Fault,
}

/// What went wrong. Units and registers are given by name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An instruction does not see the value that it saw in the source.
    #[error("{0} does not see the values that it saw in the source")]
    WrongValue(Origin),
    /// One of the function's outputs, by position, does not end with the value that it had in the source.
    #[error("output {0} does not end with the value that it had in the source")]
    WrongOutput(usize),
    /// An access, a call or a barrier of the source does not happen.
    #[error("{0} runs less often than in the source")]
    Missing(Origin),
    /// An access, a call or a barrier happens that is not in the source.
    #[error("{0} runs more often than in the source")]
    Extra(Origin),
    /// Two effects changed places, and nothing proves that harmless.
    #[error("{1} overtakes {0}, which it may depend on")]
    Reordered(Origin, Origin),
    /// Control does not go where it went in the source.
    #[error("control does not go where it goes in the source")]
    WrongPath,
    /// A register that the caller relies on has changed.
    #[error("{0} is not preserved")]
    NotPreserved(String),
    /// An instruction takes a unit that another holds.
    #[error("{0} needs {1}, which is taken")]
    UnitClash(Origin, String),
    /// A cycle issues more instructions than the machine can.
    #[error("too many instructions issue together")]
    TooWide,
    /// A register is read more often in one cycle than the machine can.
    #[error("{0} is read too often in one cycle")]
    TooManyReads(String),
    /// Two results reach one register in one cycle.
    #[error("two results land in {0} together")]
    WritesCollide(String),
    /// An instruction touches a register that has a result on its way, where an interrupt would let that land first.
    #[error("{0} touches {1} while a result is on its way there, which an interrupt would upset")]
    Interruptible(Origin, String),
    /// An instruction would have to wait for an operand: in the loop buffer, or in an interlocked pipeline.
    #[error("{0} issues before an operand is ready")]
    Stall(Origin),
    /// An operand's register is not one that the instruction can encode, or that allocation may use.
    #[error("{0} cannot have {1} as an operand")]
    WrongRegister(Origin, String),
    /// Control leaves the function or enters a callee before every result has landed.
    #[error("results are still on their way when control leaves the function")]
    InFlight,
    /// A block or a loop does not have the shape that the machine needs.
    #[error("{0}")]
    Shape(&'static str),
    /// A pipelined loop has constants for its counter, and goes round too often to be followed. It may well be right.
    #[error("a loop with a constant counter runs too long to be checked")]
    TooLong,
    /// One of the two functions breaks a rule of its representation, so it cannot be run.
    #[error("{0}")]
    Malformed(String),
}

impl Fault {
    pub(super) fn at(self, block: BlockId, cycle: u32) -> Violation {
        Violation { block, cycle, fault: self }
    }
}
