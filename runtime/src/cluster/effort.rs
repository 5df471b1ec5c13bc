//! How many moves each block gets.
//!
//! A *sweep* is one move for each instruction of a block. Sweeps go where the time is spent, a short block has few
//! choices to try, and one budget for the whole function keeps a long one from taking long. The figures were
//! tuned on the C6X corpus.

use index_vec::IndexVec;

use crate::analysis::Cfg;
use crate::code::{BlockId, Function};

/// The sweeps of one search at the default effort. Beyond this, starting again with another seed gains more.
const SWEEPS: u64 = 1500;
/// The moves of all searches together: two on a function of 600 instructions.
const MOVES: u64 = 1_800_000;
/// Each search costs an allocation too, and only the best is kept.
const MAX_SEARCHES: u64 = 3;
/// A block gets no more sweeps than this for each of its instructions.
const SWEEPS_PER_INST: u64 = 30;
/// A block counts as running at least once in this many runs of the hottest, since loops are often short.
const COLDEST: u64 = 8;
/// With fewer sweeps than this the seed keeps most of its conflicts, so no budget takes them away.
const LEAST_SWEEPS: u64 = 8;

/// How long to search.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// The sweeps of the hottest block.
    pub(super) sweeps: u64,
    /// The moves for the whole function.
    pub(super) moves: u64,
    pub(super) seed: u64,
    /// Whether values start on the [sides that their author gave them](crate::code::ValueInfo::side).
    pub(super) follows_hints: bool,
}

impl Effort {
    /// Enough to balance the sides, for code that another algorithm will order.
    pub(crate) const BALANCE: Self = Self { sweeps: 50, moves: 200_000, seed: 0, follows_hints: false };

    /// The searches that `percent` of the default effort pays for. A short function gets several, with different seeds.
    pub(crate) fn searches(function: &Function<'_>, percent: u16) -> impl Iterator<Item = Self> + use<> {
        let scaled = |amount: u64| amount * u64::from(percent) / 100;
        let effort = Self { sweeps: scaled(SWEEPS), moves: scaled(MOVES), ..Self::BALANCE };
        let cost = moves(function, &effort.wishes(function, &Cfg::of(function)));
        (0..(effort.moves / cost.max(1)).clamp(1, MAX_SEARCHES)).map(move |seed| Self { seed, ..effort })
    }

    /// The same search from the author's sides, if `function` has any outside its kernels. They may be good or bad, so it
    /// is made as well as the others, and the cost decides.
    pub(crate) fn hinted(self, function: &Function<'_>) -> Option<Self> {
        let blocks = function.layout().map(|block| &function[block]).filter(|block| block.pipelined.is_none());
        let mut operands = blocks.flat_map(|block| &block.insts).flat_map(|inst| &inst.operands);
        let has_hints =
            function.machine.sides > 1 && operands.any(|operand| function[operand.part.value].side.is_some());
        has_hints.then_some(Self { follows_hints: true, ..self })
    }

    /// The effort for planning again after allocation, when only the added code has to be fitted in.
    pub(crate) fn for_refining(self) -> Self {
        Self { sweeps: self.sweeps / 2, moves: self.moves / 2, ..self }
    }

    /// The sweeps of each block.
    pub(super) fn share_out(self, function: &Function<'_>, cfg: &Cfg) -> IndexVec<BlockId, u64> {
        let wishes = self.wishes(function, cfg);
        let wanted = moves(function, &wishes).max(self.moves).max(1);
        wishes.into_iter().map(|wish| (wish * self.moves / wanted).max(LEAST_SWEEPS)).collect()
    }

    /// The sweeps that each block would get if there were no budget.
    fn wishes(self, function: &Function<'_>, cfg: &Cfg) -> IndexVec<BlockId, u64> {
        let hottest = function.layout().map(|block| cfg.frequency(block)).fold(1, u64::max);
        let wish = |block: BlockId| {
            let sweeps = self.sweeps.min(SWEEPS_PER_INST * function[block].insts.len() as u64);
            (sweeps * cfg.frequency(block) / hottest).max(sweeps / COLDEST).max(Self::BALANCE.sweeps)
        };
        function.blocks.indices().map(wish).collect()
    }
}

/// The moves that `sweeps` come to.
fn moves(function: &Function<'_>, sweeps: &IndexVec<BlockId, u64>) -> u64 {
    function.plain_blocks().into_iter().map(|block| sweeps[block] * function[block].insts.len() as u64).sum()
}
