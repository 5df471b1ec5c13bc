//! Why a function could not be scheduled.

use crate::check::Violation;
use crate::code::{BlockId, Origin, Value};

/// Why a function could not be scheduled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The function breaks a rule of its representation.
    #[error("{inst} is malformed: {reason}")]
    Malformed {
        /// The instruction.
        inst: Origin,
        /// The rule.
        reason: &'static str,
    },
    /// A block's link to the next leads nowhere, or back to an earlier one.
    #[error("the block after {0:?} does not exist, or comes before it")]
    Layout(BlockId),
    /// No register meets all that a value's class and operands ask.
    #[error("no register suits {0:?}: its class and an instruction's constraint have none in common")]
    WrongClass(Value),
    /// No variant of an instruction fits the registers that its operands can have.
    #[error("{0} has no encoding for the registers that its operands can have")]
    NoEncoding(Origin),
    /// An instruction's class cannot issue even into an empty pipeline.
    #[error("{0} can never issue: its class finds no units free, even in an empty pipeline")]
    CannotIssue(Origin),
    /// More values of a class are needed at once than it has registers, and they cannot be spilled.
    #[error("there are too few registers of class `{0}`, and no way to spill them")]
    TooFewRegisters(String),
    /// The schedule needs an instruction that the [`Lowering`](crate::Lowering) does not provide.
    #[error("the schedule needs {0}, which the target does not provide")]
    NotProvided(&'static str),
    /// Text that was to become an instruction is none.
    #[error("`{text}` is refused: {reason}")]
    Assembly {
        /// The text.
        text: String,
        /// Why.
        reason: &'static str,
    },
    /// No choice of units was found for a schedule that the automata accepted. This is a fault in Pipewright.
    #[error("no units were found for {0} in the cycle that it was given")]
    NoUnits(Origin),
    /// The checker refused every candidate. This is a fault in Pipewright or in a `Lowering`.
    #[error(transparent)]
    Refused(#[from] Violation),
}

impl Error {
    /// Whether the fault lies with the scheduler, and not with its input.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::NoUnits(_))
    }
}
