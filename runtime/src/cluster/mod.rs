//! Chooses a side for each value on a clustered machine, and an encoding for each instruction.
//!
//! Whether a choice of sides is good depends on when things run: on which units and cross paths are idle in that cycle,
//! and on which side has a register to spare. So sides are chosen together with a trial schedule. Blocks are taken from
//! the hottest down, a window of instructions at a time, and a value keeps the side that its first window gives it.
//!
//! 1. [`problem`] lists what can be chosen in a window.
//! 2. [`state`] holds one set of choices and its price. A broken rule, or *conflict*, is allowed there, but dear.
//! 3. [`anneal`] starts from a greedy [`seed`], and looks for the shortest schedule in which [`moves`] can remove every
//!    conflict.
//! 4. [`rewrite`] selects the variants and adds the copies. Its code is right whatever was chosen: the trial schedule is
//!    only advice to the allocator and the list scheduler.
//!
//! `docs/cluster.md` has a worked example and a glossary.

mod anneal;
mod effort;
mod moves;
mod problem;
mod rewrite;
mod seed;
mod state;
#[cfg(test)]
mod tests;
mod topology;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub(crate) use effort::Effort;

use crate::analysis::{Cfg, Lane, Lanes, Liveness};
use crate::code::{BlockId, Function, Inst, Phase};
use crate::machine::variants::{Encoding, select_fitting};
use crate::{Error, Lowering};
use problem::Problem;
use topology::Topology;

/// The most instructions that are planned together. A move takes time in proportion to the lifetimes that it changes, so
/// this keeps a long block linear. It is about twice the longest block of the corpus.
const WINDOW: usize = 1024;

/// What each flaw costs, relative to the others. The reasons fix their order; the figures were tuned on the blocks of
/// the C6X corpus.
mod price {
    /// A conflict, at the start of a round: an overbooked unit or issue slot, or an operand that is a cycle late.
    pub const CONFLICT: i32 = 100;
    /// A cycle of the finished schedule, which outweighs a good many copies.
    pub const CYCLE: i32 = 800;
    /// A conflict that is left in it. The list scheduler mostly needs a cycle to resolve one, but not always.
    pub const LASTING_CONFLICT: i32 = 600;
    /// A unit beyond those of the instruction's leanest encoding, such as a cross path.
    pub const UNIT: i32 = 16;
    /// A copy. It takes a cross path too, and also a unit and a register.
    pub const COPY: i32 = 48;
    /// A result that is made on the wrong side. The copy that brings it home is not in the trial schedule, so this has to
    /// stand for the conflicts that it may cause.
    pub const WRONG_SIDE: i32 = 400;
    /// As good as forbidden: more than all else that one instruction can cost.
    pub const LAST_RESORT: i32 = WRONG_SIDE * COPY;
    /// A register that the machine does not have, for one cycle.
    pub const SHORTAGE: i32 = 16;
    /// A register that has to be saved, for one cycle. It also draws pressure down before that becomes a shortage.
    pub const PRESERVED: i32 = 3;
}

/// Narrows every value to one side, selects a variant of every instruction that suits those sides, and adds the copies
/// that this takes. Each block comes out in the order of its trial schedule, with those cycles.
///
/// Pipelined blocks stay as they are. On a machine without sides this only selects variants.
pub(crate) fn assign(function: &mut Function<'_>, lowering: &dyn Lowering, effort: Effort) -> Result<(), Error> {
    if function.machine.sides < 2 {
        return function.plain_blocks().into_iter().try_for_each(|block| select_variants(function, block));
    }
    plan_blocks(function, lowering, effort)?;
    function.phase = Phase::Ordered;
    Ok(())
}

/// Plans the cycles and the variants again, for a function that has its registers, its spills and its frame.
pub(crate) fn refine(function: &mut Function<'_>, lowering: &dyn Lowering, effort: Effort) -> Result<(), Error> {
    debug_assert_eq!(function.phase, Phase::Allocated);
    plan_blocks(function, lowering, effort)?;
    function.phase = Phase::Reordered;
    Ok(())
}

fn plan_blocks(function: &mut Function<'_>, lowering: &dyn Lowering, effort: Effort) -> Result<(), Error> {
    let mut blocks = function.plain_blocks();
    let topology = Topology::of(function, lowering);
    topology.settle_pipelined(function);
    topology.settle_confined(function);
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    // The hottest block chooses first, while the most values are still free to go anywhere.
    blocks.sort_by_key(|&block| Reverse((cfg.frequency(block), function[block].insts.len())));

    let sweeps = effort.share_out(function, &cfg);
    for block in blocks {
        let mut insts = std::mem::take(&mut function[block].insts);
        let leaving = live_after_windows(&insts, liveness.live_out(block).lanes(), liveness.lanes());
        for (window, live) in insts.chunks_mut(WINDOW).zip(leaving) {
            // Dependences are to have the least latency of any encoding, and the leanest waits for no cross path.
            for inst in window.iter_mut() {
                let leanest = Encoding::all(inst).min_by_key(|encoding| encoding.units_taken(function.machine));
                inst.select(leanest.map_or(0, |encoding| encoding.variant));
            }
            let problem = Problem::of(function, &topology, window, liveness.lanes(), &live)?;
            let trial = anneal::search(&problem, sweeps[block], effort);
            log::debug!("{block:?}: {} instructions in {} cycles", window.len(), trial.length);
            let start = function[block].insts.last().map_or(0, |last| last.cycle + 1);
            let placed = rewrite::rewrite(function, lowering, &problem, &trial, window)?;
            function[block].insts.extend(placed.into_iter().map(|inst| Inst { cycle: start + inst.cycle, ..inst }));
        }
    }
    Ok(())
}

fn select_variants(function: &mut Function<'_>, block: BlockId) -> Result<(), Error> {
    let mut insts = std::mem::take(&mut function[block].insts);
    insts.iter_mut().try_for_each(|inst| select_fitting(function, inst))?;
    function[block].insts = insts;
    Ok(())
}

/// The lanes that are live after each window of `insts`, when `leaving` are after the last.
fn live_after_windows(insts: &[Inst], leaving: &[Lane], lanes: &Lanes) -> Vec<Vec<Lane>> {
    let mut live: BTreeSet<Lane> = leaving.iter().copied().collect();
    let mut sets = vec![leaving.to_vec()];
    for window in insts.chunks(WINDOW).skip(1).rev() {
        for inst in window.iter().rev() {
            for lane in inst.outputs().flat_map(|output| lanes.of_part(output.part)) {
                live.remove(&lane);
            }
            live.extend(inst.inputs().flat_map(|input| lanes.of_part(input.part)));
        }
        sets.push(live.iter().copied().collect());
    }
    sets.reverse();
    sets
}
