//! Basic blocks.

use super::{Flow, Inst, Value};

index_vec::define_index_type! {
    /// A basic block. Passes add blocks, and never renumber them.
    pub struct BlockId = u32;
    DEBUG_FORMAT = "b{}";
}

/// Instructions that run from first to last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Block {
    /// In program order, with any branch last. Once scheduled, in order of issue.
    pub insts: Vec<Inst>,
    /// The block after it in the code, which it falls into unless it always branches or returns.
    pub next: Option<BlockId>,
    /// For the head of a loop, what is promised about its trip count.
    pub trips: Trips,
    /// Its length in cycles, delay slots and padding included, once it is scheduled.
    pub cycles: Option<u32>,
    /// Set if it is a part of a software-pipelined loop. Later passes only give its values registers.
    pub pipelined: Option<Box<Pipelined>>,
    /// Whether its start is a point of the input too, under the same id, with nothing moved across it but
    /// computations in registers. The checker compares the two programs from one such point to the next.
    pub is_anchor: bool,
    /// For the head of a loop or a kernel, how often it is taken to run each time that it is entered, once that is settled.
    pub(crate) usual_trips: Option<f32>,
}

/// A promise about how often a loop's body runs each time that the loop is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trips {
    /// At least this often.
    pub min: u32,
    /// At most this often.
    pub max: Option<u32>,
    /// A multiple of this.
    pub factor: u32,
}

impl Trips {
    /// The greatest constant that a pass may fold into a trip count. A loop that a larger one counts takes too long to
    /// run, so the checker puts smaller numbers in its place, and the count has to be computed from the register.
    pub(crate) const MAX_FOLDED: u64 = 127;
}

impl Default for Trips {
    fn default() -> Self {
        Self { min: 1, max: None, factor: 1 }
    }
}

impl Trips {
    /// The count that is nearest to `guess` and within the promise.
    pub(crate) fn clamp(self, guess: f32) -> f32 {
        guess.min(self.max.unwrap_or(u32::MAX) as f32).max(self.min.max(1) as f32)
    }
}

/// What other passes need to know of a block in which iterations overlap.
///
/// They treat it as one instruction that needs `reads` at its start and may write `writes` at any time. All of these
/// values need registers of their own, apart from each other and from whatever lives across the block.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pipelined {
    /// The values that must be in their registers at its start.
    pub reads: Vec<Value>,
    /// The values that it changes, or sets aside for a later block of the loop.
    pub writes: Vec<Value>,
    /// Set if the block is one iteration, which the loop buffer repeats.
    pub replay: Option<Replay>,
    /// Whether the client can write [masked](Inst::is_masked) instructions in that block.
    pub(crate) takes_masks: bool,
}

/// How the loop buffer runs a block. Iteration `k` issues the block's cycle `c` at `k × interval + c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replay {
    /// The initiation interval.
    pub interval: u32,
    /// After `n` iterations the next block starts at `n × interval + resume`: not before the first multiple of the
    /// interval at which the whole block has been read, and in any case once the last iteration has issued.
    pub resume: u32,
    /// How many more iterations it runs than the [`Flow::LoopStart`] is given.
    pub bias: u32,
    /// Whether it has no count, and starts iterations for as long as the guard of the [`Flow::LoopStart`] is met. It then
    /// stops dead, and the next block starts at once. `resume` only says how long after its interval the last whole
    /// iteration is expected to end. A client gets such a loop only if its [`Lowering`](crate::Lowering) offers one.
    #[doc(hidden)]
    pub is_tested: bool,
}

impl Block {
    /// Once it is scheduled, the instructions that issue in each of its cycles. An empty packet is a stall, or on an
    /// exposed pipeline a NOP.
    pub fn packets(&self) -> impl Iterator<Item = &[Inst]> {
        let start = |cycle: u32| self.insts.partition_point(|inst| inst.cycle < cycle);
        (0..self.cycles.unwrap_or(0))
            .map(move |cycle| self.insts.get(start(cycle)..start(cycle + 1)).unwrap_or_default())
    }

    /// How often the loop at its head is taken to run, if most such loops run `usual` times.
    pub(crate) fn expected_trips(&self, usual: u32) -> f32 {
        self.usual_trips.unwrap_or_else(|| self.trips.clamp(usual as f32))
    }

    /// Whether control can run off its end.
    pub fn falls_through(&self) -> bool {
        let always_leaves = |inst: &Inst| {
            inst.guard.is_none() && matches!(inst.flow, Flow::Branch { condition: None, .. } | Flow::Return)
        };
        // A pipelined block's branch may land in a later block.
        self.pipelined.is_some() || !self.insts.iter().rev().any(always_leaves)
    }

    /// The blocks that can run after it: branch targets, and then the one that it falls into.
    pub fn successors(&self) -> impl Iterator<Item = BlockId> + '_ {
        let targets = self.insts.iter().filter_map(|inst| match inst.flow {
            Flow::Branch { target, .. } => Some(target),
            _ => None,
        });
        targets.chain(self.next.filter(|_| self.falls_through()))
    }
}
