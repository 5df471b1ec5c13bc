//! Improves the order of code by simulated annealing.
//!
//! A list scheduler never takes a choice back, and sees neither the next trip of a loop nor what its pressure will
//! cost. Here an order is simply run, on the description's own tables, and then annealed: an instruction moves, the
//! few cycles that this disturbs are run again, and the move stays if it is not much worse. The seed is fixed and the
//! budget counts steps, so the result repeats.

mod budget;
mod moves;
mod order;
mod pressure_cost;
mod slack;
#[cfg(test)]
mod tests;

use crate::code::Function;
use crate::cost::{self, Cost, InOrderSimulator, Region};
use crate::graph::Node;
use crate::list;
use crate::pressure::Planner;
use pressure_cost::PressureCost;
pub(crate) use pressure_cost::SpillWeight;
use slack::LateRun;

/// How long to search.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// The steps for each instruction of the hottest code. Colder code gets fewer.
    pub(crate) per_inst: u64,
    /// The most steps for the whole function.
    pub(crate) total: u64,
    pub(crate) seed: u64,
}

/// Improves the order of `function` before allocation, charging for pressure as `weight` says. Returns what that
/// charge comes to in one call.
pub(crate) fn improve_order(function: &mut Function<'_>, weight: SpillWeight, effort: Effort) -> Cost {
    let planner = Planner::of_valid(function);
    let (mut orders, mut charged) = (Vec::new(), 0 as Cost);
    for (region, steps) in budget::funded(function, effort) {
        let body = region.body(function);
        let graph = region.graph(function, &body);
        let ranges = planner.ranges(region.last(), &graph);
        let pressure = || PressureCost::new(&ranges, planner.limits(region.last()), region.is_loop, weight);
        let mut simulator = InOrderSimulator::new(function, &body, region.is_loop);
        let late = LateRun::of(function, &region, &body);
        let order = order::anneal(&region, &graph, &mut simulator, Some(pressure()), late, steps, effort.seed);
        let spills = pressure().attempt(&order, 0..order.len());
        charged = charged.saturating_add(cost::weighted(spills, planner.cfg(), region.last()));
        orders.push((region, simulator.cycles_of(&order), order));
    }
    function.mark_ordered();
    for (region, cycles, order) in orders {
        arrange(function, &region, &order, &cycles);
    }
    charged
}

/// Improves the schedule of `function`, which has its registers and its cycles, on a machine that takes any order.
pub(crate) fn improve_schedule(function: &mut Function<'_>, effort: Effort) -> Result<(), crate::Error> {
    for (region, steps) in budget::funded(function, effort) {
        let body = region.body(function);
        let mut simulator = InOrderSimulator::new(function, &body, region.is_loop);
        let late = LateRun::of(function, &region, &body);
        let order =
            order::anneal(&region, &region.graph(function, &body), &mut simulator, None, late, steps, effort.seed);
        arrange(function, &region, &order, &simulator.cycles_of(&order));
        for &block in &region.blocks {
            list::time_block(function, block)?;
        }
    }
    Ok(())
}

/// Gives the instructions of `region` their `cycles`, counted anew in each block, and puts them in `order`.
fn arrange(function: &mut Function<'_>, region: &Region, order: &[Node], cycles: &[u32]) {
    for (block, positions) in region.parts(function) {
        let first = cycles[positions.clone()].iter().copied().min().unwrap_or(0);
        let order: Vec<_> = order[positions.clone()].iter().map(|&node| node - positions.start).collect();
        let cycles: Vec<_> = cycles[positions].iter().map(|cycle| cycle - first).collect();
        list::arrange(&mut function[block].insts, &order, &cycles);
    }
}
