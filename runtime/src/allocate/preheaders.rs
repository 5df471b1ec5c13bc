//! Blocks between loops, where spill code runs once rather than on every trip.

use crate::analysis::Cfg;
use crate::code::{BlockId, Function};

/// Adds an empty preheader wherever one loop falls straight into another. Returns the new graph, and the blocks that
/// precede the added ones.
pub(super) fn add(function: &mut Function<'_>) -> (Cfg, Vec<BlockId>) {
    let cfg = Cfg::of(function);
    let falls_into_loop = |&block: &BlockId| {
        let Some(next) = function[block].next.filter(|_| function[block].falls_through()) else { return false };
        let enters = cfg.loop_of(next).is_some_and(|id| !cfg.contains(id, block));
        let leaves = cfg.loop_of(block).is_some_and(|id| !cfg.contains(id, next));
        enters && leaves && function[block].pipelined.is_none() && function[next].pipelined.is_none()
    };
    let before: Vec<_> = function.layout().filter(falls_into_loop).collect();
    for &block in &before {
        function.insert_block(block);
    }
    (if before.is_empty() { cfg } else { Cfg::of(function) }, before)
}

/// Removes the preheaders that received no code.
pub(super) fn remove_empty(function: &mut Function<'_>, before: &[BlockId]) {
    for &block in before {
        if let Some(preheader) = function[block].next.filter(|&preheader| function[preheader].insts.is_empty()) {
            function[block].next = function[preheader].next;
        }
    }
}
