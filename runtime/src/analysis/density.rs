//! Where in a function the choice of an order, and of registers, makes a difference.

use super::Cfg;
use crate::code::{BlockId, Flow, Function};

/// A block of this many instructions has orders enough to be worth a search, also outside a loop.
const LONG_BLOCK: usize = 24;

/// How many instructions of `function` lie in *dense* code, which has no calls: a long block, or an innermost loop with
/// one way round. Most of a whole program is short blocks between calls and tests, which all algorithms order alike.
pub fn dense_insts(function: &Function<'_>) -> usize {
    let cfg = Cfg::of(function);
    let calls = |&block: &BlockId| function[block].insts.iter().any(|inst| matches!(inst.flow, Flow::Call(_)));
    let mut is_dense = index_vec::index_vec![false; function.blocks.len()];
    let innermost = cfg.loops().iter_enumerated().filter(|(_, natural)| natural.is_innermost);
    for blocks in innermost.filter_map(|(id, _)| cfg.only_way_round(id)).filter(|blocks| !blocks.iter().any(calls)) {
        blocks.into_iter().for_each(|block| is_dense[block] = true);
    }
    let counts = |block: &BlockId| is_dense[*block] || (function[*block].insts.len() >= LONG_BLOCK && !calls(block));
    function.layout().filter(counts).map(|block| function[block].insts.len()).sum()
}
