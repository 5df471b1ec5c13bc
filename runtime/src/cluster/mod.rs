//! Chooses a side for each value on a clustered machine, and an encoding for each instruction.
//!
//! Whether a choice of sides is good depends on when things run: on which units and cross paths are idle in that cycle,
//! and on which side has a register to spare. So sides are chosen together with a trial schedule. Blocks are taken from
//! the hottest down, a window of instructions at a time, and a value keeps the side that its first window gives it.
//!
//! 1. [`problem`] lists what can be chosen in a window.
//! 2. [`board`] holds one set of choices and its price, in which a broken rule is merely dear.
//! 3. [`anneal`] starts from a [`draft`], and looks for the shortest schedule in which [`moves`] can mend every rule.
//! 4. [`rewrite`] selects the variants and adds the copies. Its code is right whatever was chosen.

mod anneal;
mod board;
mod draft;
mod effort;
mod geography;
mod moves;
mod problem;
mod rewrite;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub(crate) use effort::Effort;

use crate::analysis::{Cfg, Lane, Lanes, Liveness};
use crate::code::{BlockId, Function, Inst, Phase};
use crate::machine::variants::{Encoding, select_fitting};
use crate::{Error, Lowering};
use geography::Geography;
use problem::Problem;

/// The most instructions that are planned together.
const WINDOW: usize = 1024;

/// What the operands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Values,
    /// Allocation is over, so nothing can be copied and nothing needs counting.
    Registers,
}

/// Estimates of what each flaw costs, relative to one another.
mod price {
    /// A unit that is taken twice, or an operand that is a cycle late.
    pub const FAULT: i32 = 100;
    /// A cycle of the finished plan, and a fault that is left in it, which mostly costs one.
    pub const CYCLE: i32 = 800;
    pub const LASTING_FAULT: i32 = 600;
    /// A unit beyond those of the instruction's leanest encoding, such as a cross path.
    pub const UNIT: i32 = 16;
    pub const COPY: i32 = 48;
    /// A result that is made on the wrong side, and has to be copied home.
    pub const DETOUR: i32 = 400;
    /// A register that the machine does not have, for one cycle.
    pub const SHORTAGE: i32 = 16;
    /// A register that has to be saved, for one cycle.
    pub const PRESERVED: i32 = 1;
}

/// Narrows every value to one side, selects a variant of every instruction that suits those sides, and adds the copies
/// that this takes. Each block comes out in the order of its trial schedule, with those cycles.
///
/// Pipelined blocks stay as they are. On a machine without sides this only selects variants.
pub(crate) fn assign(function: &mut Function<'_>, lowering: &dyn Lowering, effort: Effort) -> Result<(), Error> {
    if function.machine.sides < 2 {
        return function.plain_blocks().into_iter().try_for_each(|block| select_variants(function, block));
    }
    plan_blocks(function, lowering, effort, Stage::Values)
}

/// Plans the cycles and the variants again, for a function that has its registers, its spills and its frame.
pub(crate) fn refine(function: &mut Function<'_>, lowering: &dyn Lowering, effort: Effort) -> Result<(), Error> {
    plan_blocks(function, lowering, effort, Stage::Registers)
}

fn plan_blocks(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    effort: Effort,
    stage: Stage,
) -> Result<(), Error> {
    let mut blocks = function.plain_blocks();
    let geography = Geography::of(function, lowering);
    geography.settle_pipelined(function);
    geography.settle_confined(function);
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    blocks.sort_by_key(|&block| Reverse((cfg.frequency(block), function[block].insts.len())));

    let sweeps = effort.share_out(function, &cfg);
    for block in blocks {
        let mut insts = std::mem::take(&mut function[block].insts);
        let leaving = live_after_windows(&insts, liveness.live_out(block).lanes(), liveness.lanes());
        for (window, live) in insts.chunks_mut(WINDOW).zip(leaving) {
            for inst in window.iter_mut() {
                let leanest = Encoding::all(inst).min_by_key(|encoding| encoding.units_taken(function.machine));
                inst.select(leanest.map_or(0, |encoding| encoding.variant));
            }
            let problem = Problem::of(function, &geography, window, liveness.lanes(), &live, stage)?;
            let plan = anneal::plan(&problem, sweeps[block], effort.seed);
            let start = function[block].insts.last().map_or(0, |last| last.cycle + 1);
            let placed = rewrite::rewrite(function, lowering, &problem, &plan, window)?;
            function[block].insts.extend(placed.into_iter().map(|inst| Inst { cycle: start + inst.cycle, ..inst }));
        }
    }
    function.phase = if stage == Stage::Values { Phase::Ordered } else { Phase::Reordered };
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
            inst.outputs().flat_map(|output| lanes.of_part(output.part)).for_each(|lane| _ = live.remove(&lane));
            live.extend(inst.inputs().flat_map(|input| lanes.of_part(input.part)));
        }
        sets.push(live.iter().copied().collect());
    }
    sets.reverse();
    sets
}
