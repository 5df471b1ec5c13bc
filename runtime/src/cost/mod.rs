//! Counts the cycles that code takes.

mod dfa;
mod region;
mod simulator;

use index_vec::IndexVec;

use crate::analysis::Cfg;
use crate::code::{Block, BlockId, Function, Space};
pub(crate) use region::Region;
pub(crate) use simulator::InOrderSimulator;

/// Time, in parts of a cycle.
pub(crate) type Cost = i64;

/// One cycle.
pub(crate) const CYCLE: Cost = 1 << 10;

/// What a load or store of the frame costs beyond its cycles: code size, and traffic that no description shows.
const FRAME_ACCESS: Cost = CYCLE / 8;

/// `time`, to the nearest cycle.
pub(crate) fn whole_cycles(time: Cost) -> u32 {
    ((time + CYCLE / 2) / CYCLE).try_into().unwrap_or(u32::MAX)
}

/// The time that each block takes. Those that are not scheduled run in order, and loops count in their steady state.
pub(crate) fn times(function: &Function<'_>, cfg: &Cfg) -> IndexVec<BlockId, Cost> {
    let scheduled = |block: &Block| {
        let interval = block.pipelined.as_ref().and_then(|it| it.replay).map(|replay| replay.interval);
        CYCLE * Cost::from(interval.or(block.cycles).unwrap_or(0))
    };
    let mut times: IndexVec<BlockId, Cost> = function.blocks.iter().map(scheduled).collect();
    for region in Region::all(function, cfg).iter().filter(|it| it.is_loop || function[it.last()].cycles.is_none()) {
        let simulator = InOrderSimulator::exact(function, &region.body(function), region.is_loop);
        region.parts(function).for_each(|(block, positions)| times[block] = simulator.time_of(positions));
    }
    times
}

/// The time that one call of `function` is expected to take.
pub(crate) fn estimate(function: &Function<'_>) -> Cost {
    let cfg = Cfg::of(function);
    let times = times(function, &cfg);
    let weighted = |block: BlockId| {
        let accesses = function[block].insts.iter().filter_map(|inst| inst.memory.as_ref());
        let traffic = FRAME_ACCESS * accesses.filter(|access| access.space == Space::Frame).count() as Cost;
        (times[block] + traffic).saturating_mul(cfg.frequency(block).try_into().unwrap_or(Cost::MAX))
    };
    function.layout().map(weighted).fold(0, Cost::saturating_add)
}
