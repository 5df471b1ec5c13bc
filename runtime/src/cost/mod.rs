//! The one cost by which all results are compared: the expected time of one call.
//!
//! It is the sum over the blocks of their cycles times their [frequencies](Cfg::frequency), with a little added for
//! what no description shows: each access to memory may miss the cache, and so may each byte of code, and in a program each
//! instruction takes a slot in which something else would have run. It knows nothing
//! of branch prediction, and starts each block with an empty pipeline, but for loops that have one way round.

pub(crate) mod bounds;
mod dfa;
mod region;
mod simulator;

use index_vec::IndexVec;

use crate::Lowering;
use crate::analysis::Cfg;
use crate::code::{Block, BlockId, Function, Inst, Workload};
use crate::machine::can_keep_order;
pub use bounds::source::{of_block as block_bounds, of_loop as loop_bounds};
pub(crate) use region::Region;
pub(crate) use simulator::InOrderSimulator;

/// Time, in parts of a cycle.
pub type Cost = i64;

/// One cycle.
pub const CYCLE: Cost = 1 << 10;

/// What a load or a store costs beyond its cycles. It is enough to keep a spill out of a free slot when a register would
/// do, and too little to give up a cycle for.
const ACCESS: Cost = CYCLE / 8;

/// What any instruction of a program costs beyond its cycles. A slot that seems free in a block by itself is often one in
/// which the block before it, or after it, would have gone on.
const ISSUE: Cost = CYCLE / 4;

/// The cost of `function` as it stands. A block that is not scheduled runs in the order that it has.
///
/// This compares with [`Schedule::cost`](crate::Schedule::cost), also between two readings of the same source.
pub fn of(function: &Function<'_>, lowering: &dyn Lowering) -> Cost {
    sum(&by_block(function, lowering))
}

/// The cost of a function, from those of its blocks.
pub(crate) fn sum(costs: &IndexVec<BlockId, Cost>) -> Cost {
    costs.iter().copied().fold(0, Cost::saturating_add)
}

/// The cycles of each block of `function` as it stands, as [`BlockReport`](crate::BlockReport) gives them.
pub fn cycles(function: &Function<'_>, cfg: &Cfg) -> IndexVec<BlockId, u32> {
    // Trips that overlap may take a fraction of a cycle. Carrying each block's fraction on to the next rounds the
    // whole trip up, so that it is never reported as quicker than it is.
    let whole = |time: Cost| u32::try_from((time + CYCLE - 1) / CYCLE).unwrap_or(u32::MAX);
    let times = times(function, cfg);
    let mut cycles: IndexVec<BlockId, u32> = times.iter().copied().map(whole).collect();
    for natural in cfg.loops() {
        let mut elapsed = 0;
        for &block in &natural.blocks {
            cycles[block] = whole(elapsed + times[block]) - whole(elapsed);
            elapsed += times[block];
        }
    }
    cycles
}

/// The cycle in which each of `insts` issues, if they run in this order.
pub fn issue_cycles(function: &Function<'_>, insts: &[Inst]) -> Vec<u32> {
    InOrderSimulator::exact(function, insts, false)
        .cycles_of(&Vec::from_iter((0..insts.len()).map(crate::graph::Node::new)))
}

/// Each block's part of the cost of `function`.
pub(crate) fn by_block(function: &Function<'_>, lowering: &dyn Lowering) -> IndexVec<BlockId, Cost> {
    let cfg = Cfg::of(function);
    let times = times(function, &cfg);
    let mut costs = index_vec::index_vec![0; function.blocks.len()];
    let issue = if function.workload == Workload::Program { ISSUE } else { 0 };
    for id in function.layout() {
        let block = &function[id];
        let accesses = block.insts.iter().filter(|inst| inst.memory.is_some()).count();
        // The loop buffer drains once for all the runs of its block.
        let replay = block.pipelined.as_ref().and_then(|pipelined| pipelined.replay);
        let draining = replay.map_or(0.0, |replay| CYCLE as f32 * replay.resume as f32 / block.expected_trips(1));
        let sizes = block.insts.iter().map(|inst| Cost::from(lowering.size(function, inst))).filter(|&bytes| bytes > 0);
        let (issued, bytes) = sizes.fold((0, 0), |(issued, bytes), own| (issued + issue, bytes + own));
        let each_run = times[id] + ACCESS * accesses as Cost + issued + draining as Cost;
        costs[id] = weighted(each_run, &cfg, id).saturating_add(of_bytes(function, bytes));
    }
    costs
}

/// A lower bound for [`by_block`], over all results in which the loops of `function` keep their shape. A loop whose trips
/// overlap has all of its bound at its head.
pub(crate) fn least_by_block(function: &Function<'_>) -> IndexVec<BlockId, Cost> {
    let cfg = Cfg::of(function);
    let mut costs = index_vec::index_vec![0; function.blocks.len()];
    for region in Region::all(function, &cfg) {
        let bounds = match cfg.loop_of(region.last()).filter(|_| region.is_loop) {
            Some(id) => loop_bounds(function, &cfg, id, None).map(|(bounds, _)| bounds),
            None => block_bounds(function, region.last()),
        };
        let least = bounds.unwrap_or_default().greatest();
        let rarest = region.blocks.iter().copied().min_by_key(|&block| cfg.frequency(block)).unwrap_or(region.last());
        costs[region.blocks[0]] =
            weighted(CYCLE * Cost::from(least.cycles) / Cost::from(least.iterations), &cfg, rarest);
    }
    costs
}

/// What it costs to have `insts` in the code, whether or not they run.
pub(crate) fn of_code(function: &Function<'_>, lowering: &dyn Lowering, insts: &[Inst]) -> Cost {
    of_bytes(function, insts.iter().map(|inst| Cost::from(lowering.size(function, inst))).sum())
}

fn of_bytes(function: &Function<'_>, bytes: Cost) -> Cost {
    bytes * (CYCLE / Cost::from(function.workload.bytes_per_cycle()))
}

/// What it costs to spend `time` in each run of `block`.
pub(crate) fn weighted(time: Cost, cfg: &Cfg, block: BlockId) -> Cost {
    (i128::from(time) * i128::from(cfg.frequency(block)) / i128::from(Cfg::ONCE)).try_into().unwrap_or(Cost::MAX)
}

/// The time of one run of each block. Those that are not scheduled run in order, and loops in their steady state.
pub(crate) fn times(function: &Function<'_>, cfg: &Cfg) -> IndexVec<BlockId, Cost> {
    let scheduled = |block: &Block| {
        let replay = block.pipelined.as_ref().and_then(|pipelined| pipelined.replay);
        CYCLE * Cost::from(replay.map(|replay| replay.interval).or(block.cycles).unwrap_or(0))
    };
    let mut times: IndexVec<BlockId, Cost> = function.blocks.iter().map(scheduled).collect();
    // The list scheduler knows nothing of banks, so its cycles would flatter a block.
    let has_banks = function.machine.isa.banks.is_some() && can_keep_order(function.machine);
    for region in Region::all(function, cfg) {
        if region.is_loop || has_banks || function[region.last()].cycles.is_none() {
            let simulator = InOrderSimulator::exact(function, &region.body(function), region.is_loop);
            for (block, positions) in region.parts(function) {
                times[block] = simulator.time_of(positions);
            }
        }
    }
    times
}
