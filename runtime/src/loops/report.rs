//! What became of each loop, and why.

use super::Pipeline;
use crate::code::{BlockId, InstId};

/// What became of one innermost loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopReport {
    /// The block at its head, in the input and in the result.
    pub block: BlockId,
    /// How it was pipelined, or why not.
    pub outcome: Result<Overlap, Refusal>,
}

/// The shape of a pipelined loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overlap {
    /// The scheduler that found the kernel.
    pub algorithm: Pipeline,
    /// The block that holds the kernel.
    pub kernel: BlockId,
    /// The initiation interval.
    pub interval: u32,
    /// The iterations of the input that start in each interval.
    pub iterations: u32,
    /// The intervals over which one iteration is spread.
    pub stages: u32,
    /// The copies added to each interval, to lengthen a lifetime or to cross sides.
    pub copies: u32,
    /// Whether the loop buffer runs it. If not, it has a prologue and an epilogue of its own.
    pub is_buffered: bool,
    /// Whether interrupts are off while it runs.
    pub masks_interrupts: bool,
}

/// Why a loop stays plain. It displays as a clause, such as `it contains a call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{obstacle}")]
#[non_exhaustive]
pub struct Refusal {
    /// What is in the way.
    pub obstacle: Obstacle,
    /// The instruction at fault, if one is.
    pub inst: Option<InstId>,
}

/// What keeps a loop from being pipelined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// [`Pipeline::Off`].
    #[error("pipelining is off")]
    Off,
    /// A call.
    #[error("it contains a call")]
    Call,
}

impl Obstacle {
    /// What the author could change, as a clause.
    pub fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Off => None,
            Self::Call => Some("write the callee's code in the loop"),
        }
    }
}
