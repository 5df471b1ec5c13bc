//! Overlaps the code round pipelined loops with them.
//!
//! The list scheduler works a block at a time, and lets every result land before a block ends. At the ends of a
//! pipelined loop that wastes the most, because few units are busy there and short loops are little else. An
//! interlocked machine overlaps blocks by itself; on an exposed one, this pass does. It describes the loop to the
//! block's dependence graph as an entry or an exit [state](crate::graph::State).

mod entry;
mod exit;
mod masks;

use crate::analysis::Cfg;
use crate::code::{BlockId, Function};

/// The most instructions in a block that is overlapped. Each is compared with each of the loop's, for every cycle in
/// which the block might start. Beside a longer block, the few cycles to be gained hardly count.
const MAX_INSTS: usize = 256;

/// Overlaps the code round pipelined loops with them. It runs last, when every block has its registers and its cycles.
pub(crate) fn overlap(function: &mut Function<'_>) {
    let machine = function.machine;
    if !machine.is_exposed() || function.blocks.iter().all(|block| block.pipelined.is_none()) {
        return;
    }
    let cfg = Cfg::of(function);
    let layout: Vec<BlockId> = function.layout().collect();
    let is_pipelined = |function: &Function<'_>, position: usize| function[layout[position]].pipelined.is_some();
    let falls_into = |position: usize| position > 0 && cfg.predecessors(layout[position]) == [layout[position - 1]];

    // An exit is overlapped if the block after the loop is reached in no other way, and the checker does not stop there.
    for position in 2..layout.len() {
        let ends = is_pipelined(function, position - 2) && is_pipelined(function, position - 1);
        if ends && !is_pipelined(function, position) && falls_into(position) && !function[layout[position]].is_anchor {
            exit::overlap(function, layout[position - 2], layout[position - 1], layout[position]);
        }
    }
    for position in 1..layout.len() {
        if !is_pipelined(function, position) || is_pipelined(function, position - 1) {
            continue;
        }
        // Look back past blocks that take no time, as far as control can only have fallen through them.
        let mut chain =
            (0..position).rev().take_while(|&earlier| falls_into(earlier + 1) && !is_pipelined(function, earlier));
        let Some(before) = chain.find(|&earlier| length(function, layout[earlier]) > 0) else { continue };
        // A block that overlaps the end of another loop has to last until that is over.
        if before == 0 || !is_pipelined(function, before - 1) || function[layout[before]].is_anchor {
            entry::overlap(function, layout[before], layout[position]);
        }
    }
}

/// The cycles of `block`.
fn length(function: &Function<'_>, block: BlockId) -> u32 {
    debug_assert!(function[block].cycles.is_some(), "every block is scheduled");
    function[block].cycles.unwrap_or(0)
}
