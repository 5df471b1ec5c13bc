//! The runs of code that are timed and searched as one.

use std::borrow::Cow;
use std::ops::Range;

use crate::analysis::Cfg;
use crate::code::{BlockId, Function, Inst};
use crate::graph::{Graph, Mode};
use crate::machine::can_keep_order;

/// One block, or on an interlocked machine an innermost loop with one way round. Instructions stay in their blocks.
pub(crate) struct Region {
    /// In the order in which they run.
    pub(crate) blocks: Vec<BlockId>,
    /// Whether one trip overlaps the next.
    pub(crate) is_loop: bool,
    /// For each block, the positions in the body of the instructions that can move.
    pub(crate) movable: Vec<Range<usize>>,
}

impl Region {
    /// Regions for all the blocks that can run, except those that are software-pipelined.
    pub(crate) fn all(function: &Function<'_>, cfg: &Cfg) -> Vec<Self> {
        let mut is_taken = index_vec::index_vec![false; function.blocks.len()];
        let mut regions = Vec::new();
        let trips_overlap = can_keep_order(function.machine);
        let innermost = cfg.loops().iter_enumerated().filter(|(_, natural)| trips_overlap && natural.is_innermost);
        for blocks in innermost.filter_map(|(id, _)| cfg.only_way_round(id)) {
            if blocks.iter().all(|&block| function[block].pipelined.is_none()) {
                for &block in &blocks {
                    is_taken[block] = true;
                }
                regions.push(Self::new(function, blocks, true));
            }
        }
        let rest = cfg.order().iter().filter(|&&block| !is_taken[block] && function[block].pipelined.is_none());
        regions.extend(rest.map(|&block| Self::new(function, vec![block], false)));
        regions
    }

    fn new(function: &Function<'_>, blocks: Vec<BlockId>, is_loop: bool) -> Self {
        let mut end = 0;
        let movable = blocks.iter().map(|&block| {
            let (insts, start) = (&function[block].insts, end);
            end += insts.len();
            start..end - usize::from(insts.last().is_some_and(Inst::is_terminator))
        });
        Self { movable: movable.collect(), blocks, is_loop }
    }

    pub(crate) fn last(&self) -> BlockId {
        self.blocks[self.blocks.len() - 1]
    }

    /// The instructions of its blocks, end to end.
    pub(crate) fn body<'a>(&self, function: &'a Function<'_>) -> Cow<'a, [Inst]> {
        match self.blocks[..] {
            [block] => Cow::Borrowed(&function[block].insts),
            _ => self.blocks.iter().flat_map(|&block| &function[block].insts).cloned().collect(),
        }
    }

    pub(crate) fn graph<'a>(&self, function: &'a Function<'a>, body: &'a [Inst]) -> Graph<'a> {
        Graph::unrolled(function, body, 1, Mode::Sequence)
    }

    /// Each block with its positions in the body.
    pub(crate) fn parts(&self, function: &Function<'_>) -> impl Iterator<Item = (BlockId, Range<usize>)> + use<> {
        let part = |(&block, movable): (&BlockId, &Range<usize>)| {
            (block, movable.start..movable.start + function[block].insts.len())
        };
        self.blocks.iter().zip(&self.movable).map(part).collect::<Vec<_>>().into_iter()
    }
}
