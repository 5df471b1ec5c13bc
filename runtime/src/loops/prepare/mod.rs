//! Gives loops the shape that can be pipelined: one block, with the test at the bottom.

mod if_convert;
mod paths;

use self::if_convert::Converted;
use self::paths::Paths;
use super::builder::Builder;
use crate::Lowering;
use crate::analysis::{Cfg, Liveness, Loop};
use crate::code::{BlockId, Function, Trips};

/// The most instructions in a head that is duplicated to rotate its loop.
const MAX_DUPLICATED: usize = 24;

/// Makes each innermost loop one block with its test at the bottom, where that is possible and the loop is small.
///
/// A test at the top is repeated at the bottom, and stays where it was to guard the first iteration. Branches within
/// the body become predicates. So do early exits: the loop ends at its bottom, and branches there say which it took.
/// The loops at the headers `kept` stay as they are.
pub(crate) fn prepare(function: &mut Function<'_>, lowering: &dyn Lowering, kept: &[BlockId]) {
    let cfg = Cfg::of(function);
    let mut candidates = cfg
        .loops()
        .iter()
        .filter(|natural| natural.is_innermost && natural.blocks.len() > 1 && !kept.contains(&natural.header))
        .peekable();
    if candidates.peek().is_none() {
        return;
    }
    let liveness = Liveness::with_cfg(function, &cfg);
    for natural in candidates {
        reshape(Builder::new(function, lowering), &cfg, &liveness, natural);
    }
}

/// Reshapes one loop; `None` if it has to stay as it is.
fn reshape(mut builder: Builder<'_, '_>, cfg: &Cfg, liveness: &Liveness, natural: &Loop) -> Option<()> {
    let is_entered = |&block: &BlockId| cfg.predecessors(block).iter().any(|from| !natural.blocks.contains(from));
    if cfg.successors(natural.header).contains(&natural.header) || natural.blocks[1..].iter().any(is_entered) {
        return None;
    }
    let leaves = |&block: &BlockId| cfg.successors(block).iter().any(|next| !natural.blocks.contains(next));
    let is_rotated = leaves(&natural.header)
        && !natural.latches.iter().any(leaves)
        && builder.function[natural.header].insts.len() <= MAX_DUPLICATED;
    let mut blocks = natural.blocks.clone();
    blocks.rotate_left(is_rotated.into());
    let head = blocks[0];

    let paths = Paths::of(builder.function, &blocks)?;
    let Converted { insts, exits } = if_convert::if_convert(&mut builder, liveness, &blocks, &paths)?;
    let mut jumps = Vec::new();
    // The branches after the loop take each exit as often as the loop did.
    let flow = |to: BlockId| blocks.iter().map(|&from| cfg.edge_frequency(from, to)).sum::<f64>();
    for (position, &(target, predicate)) in exits.iter().enumerate() {
        builder.branch(target, predicate)?;
        let remaining: f64 = exits[position..].iter().map(|&(later, _)| flow(later)).sum();
        let branch = builder.insts.pop()?.taken((flow(target) / remaining) as f32);
        builder.insts.push(branch);
        jumps.push(builder.take());
    }

    let function = builder.function;
    function[head].insts = insts;
    if is_rotated {
        // A promise at the test may count its last pass, which runs no body.
        let Trips { min, max, .. } = function[natural.header].trips;
        function[head].trips = Trips { min: min.saturating_sub(1).max(1), max, factor: 1 };
        function[head].usual_trips = function[natural.header].usual_trips;
    }
    let merged = &blocks[1..blocks.len() - usize::from(is_rotated)];
    let layout: Vec<BlockId> = function.layout().filter(|block| !merged.contains(block)).collect();
    for (position, &block) in layout.iter().enumerate() {
        function[block].next = layout.get(position + 1).copied();
    }
    if function[head].next == paths.exits.last().copied() {
        jumps.pop();
    }
    for jump in jumps.into_iter().rev() {
        let block = function.insert_block(head);
        function[block].insts = jump;
    }
    Some(())
}
