//! Counts the cycles that code takes, and improves its order by local search.
//!
//! A list scheduler never takes a choice back, and sees neither the next trip of a loop nor what its pressure will
//! cost. Here an order is simply run, on the description's own tables, and then annealed: an instruction moves, the
//! few cycles that this disturbs are run again, and the move stays if it is not much worse. The seed is fixed and the
//! budget counts steps, so the result repeats.

mod anneal;
mod clock;
mod load;
mod moves;
pub(crate) mod random;
mod region;
#[cfg(test)]
mod tests;
mod timeline;

use index_vec::IndexVec;

use crate::analysis::Cfg;
use crate::code::{Block, BlockId, Function, Space};
use crate::list;
use crate::pressure::Planner;
use load::Load;
pub(crate) use load::Thrift;
pub(crate) use random::Random;
use region::Region;
use timeline::Timeline;

/// Time, in parts of a cycle.
pub(crate) type Cost = i64;

/// One cycle.
pub(crate) const CYCLE: Cost = 1 << 10;

/// How long to search.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// The steps for each instruction of the hottest code. Colder code gets fewer.
    pub(crate) per_inst: u64,
    /// The most steps for the whole function.
    pub(crate) total: u64,
    pub(crate) seed: u64,
}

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
        let timeline = Timeline::exact(function, &region.body(function), region.is_loop);
        region.parts(function).for_each(|(block, positions)| times[block] = timeline.time_of(positions));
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

/// Improves the order of `function` before allocation, charging for pressure as `thrift` says.
pub(crate) fn improve_order(function: &mut Function<'_>, thrift: Thrift, effort: Effort) {
    let planner = Planner::of_valid(function);
    let search = |(region, steps): (Region, u64)| {
        let body = region.body(function);
        let graph = region.graph(function, &body);
        let ranges = planner.ranges(region.last(), &graph);
        let load = Load::new(&ranges, planner.limits(region.last()), region.is_loop, thrift);
        let mut timeline = Timeline::new(function, &body, region.is_loop);
        let order = anneal::anneal(&region, &graph, &mut timeline, Some(load), steps, effort.seed);
        (region, timeline.cycles_of(&order), order)
    };
    let orders: Vec<_> = Region::funded(function, effort).into_iter().map(search).collect();
    orders.into_iter().for_each(|(region, cycles, order)| region.arrange(function, &order, &cycles));
}

/// Improves the schedule of `function`, which has its registers and its cycles, on a machine that takes any order.
pub(crate) fn improve_schedule(function: &mut Function<'_>, effort: Effort) {
    for (region, steps) in Region::funded(function, effort) {
        let body = region.body(function);
        let mut timeline = Timeline::new(function, &body, region.is_loop);
        let order = anneal::anneal(&region, &region.graph(function, &body), &mut timeline, None, steps, effort.seed);
        region.arrange(function, &order, &timeline.cycles_of(&order));
        region.blocks.iter().for_each(|&block| list::time_block(function, block));
    }
}
