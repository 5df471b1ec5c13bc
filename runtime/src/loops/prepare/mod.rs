//! Gives loops the shape that can be pipelined: one block, with the test at the bottom.

mod if_convert;
mod paths;
mod write_out;

use self::if_convert::Converted;
use self::paths::Paths;
pub(crate) use self::write_out::write_out;
use super::builder::Builder;
use super::{Cause, Obstacle, Refusal, Setback};
use crate::Lowering;
use crate::analysis::{Cfg, Liveness, Loop};
use crate::code::{BlockId, Function, Trips};

/// The most instructions in a head that is duplicated to rotate its loop. It is a judgement on code size: a test
/// at the top is seldom longer.
const MAX_DUPLICATED: usize = 24;

/// Makes each innermost loop one block with its test at the bottom, where that is possible and the loop is small.
///
/// A test at the top is repeated at the bottom, and stays where it was to guard the first iteration. Branches within
/// the body become predicates. So do early exits: the loop ends at its bottom, and branches there say which it took.
/// The loops at the headers `kept` stay as they are. For any other that does, the result says why.
pub(crate) fn prepare(function: &mut Function<'_>, lowering: &dyn Lowering, kept: &[BlockId]) -> Vec<Setback> {
    let cfg = Cfg::of(function);
    let (mut liveness, mut setbacks) = (None, Vec::new());
    for natural in cfg.loops() {
        if natural.is_innermost && natural.blocks.len() > 1 && !kept.contains(&natural.header) {
            // Reshaping one loop leaves what is live round the others as it is.
            let liveness = liveness.get_or_insert_with(|| Liveness::with_cfg(function, &cfg));
            if let Err(cause) = reshape(Builder::new(function, lowering), &cfg, liveness, natural) {
                setbacks.push((natural.header, Refusal::from(Obstacle::Branch).because(cause)));
            }
        }
    }
    setbacks
}

/// Reshapes one loop. If that fails, no block has changed.
fn reshape(mut builder: Builder<'_, '_>, cfg: &Cfg, liveness: &Liveness, natural: &Loop) -> Result<(), Cause> {
    let is_entered = |&block: &BlockId| cfg.predecessors(block).iter().any(|from| !natural.blocks.contains(from));
    if cfg.successors(natural.header).contains(&natural.header) {
        // The header is a loop of one block within this one, and can be pipelined as it is.
        return Ok(());
    } else if natural.blocks[1..].iter().any(is_entered) {
        return Err("the loop can be entered in the middle");
    }
    // To rotate a loop is to take its header as its last block. The header also stays in place, as the first test.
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
        builder.expect((flow(target) / remaining) as f32);
        jumps.push(builder.take());
    }

    // Nothing can fail from here on. The head takes all the instructions, and the other blocks leave the layout.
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
    // The jumps to the exits follow the loop, but for one to the block that it falls into anyway.
    if function[head].next == paths.exits.last().copied() {
        jumps.pop();
    }
    for jump in jumps.into_iter().rev() {
        let block = function.insert_block(head);
        function[block].insts = jump;
    }
    Ok(())
}
