//! List scheduling, driven by the machine's automata.
//!
//! One loop serves every use. A `Heuristic` tells it what each candidate costs, and pairs of nodes at a fixed
//! distance give it delay slots and the stages of a software pipeline.

mod choose;
mod lookahead;
mod packet;
mod pairs;
mod rank;
mod ready;
mod scheduler;
#[cfg(test)]
mod tests;
pub(crate) mod units;

pub use rank::Key;
pub(crate) use rank::{Candidate, CriticalPath, Hazards, Heuristic};
pub(crate) use scheduler::{Failure, Limits, Scheduler, Timetable};

use crate::Error;
use crate::code::{BlockId, Function, Inst, Phase};
use crate::graph::{Graph, Mode, Node, State};
use crate::machine::can_keep_order;
use crate::machine::latency::Latencies;
use crate::machine::reservations::Table;

/// Gives every instruction of `function` a cycle and its units, and fills delay slots. It leaves registers as they are,
/// so it suits a compiler that has allocated them already.
///
/// # Errors
///
/// If the function is malformed.
pub fn schedule(function: &mut Function<'_>) -> Result<(), Error> {
    crate::code::validate(function)?;
    schedule_function(function)
}

/// Gives every instruction a cycle and its units, except in blocks that are software-pipelined.
pub(crate) fn schedule_function(function: &mut Function<'_>) -> Result<(), Error> {
    for block in function.plain_blocks() {
        let timetable = Scheduler::new(&Graph::of(function, &function[block].insts)).complete(&mut CriticalPath);
        commit(function, block, &timetable)?;
    }
    function.phase = Phase::Scheduled;
    Ok(())
}

/// Like [`schedule_function`], but moves nothing if the machine [allows that](can_keep_order). Otherwise it follows the
/// cycles that the instructions were planned for.
pub(crate) fn time_function(function: &mut Function<'_>) -> Result<(), Error> {
    for block in function.plain_blocks() {
        time_block(function, block)?;
    }
    function.phase = Phase::Scheduled;
    Ok(())
}

/// Gives the instructions of `block` their cycles and units, in the order that they have.
pub(crate) fn time_block(function: &mut Function<'_>, block: BlockId) -> Result<(), Error> {
    let graph = Graph::of(function, &function[block].insts);
    let scheduler = Scheduler::new(&graph);
    let timetable = if can_keep_order(function.machine) {
        scheduler.keep_order()
    } else {
        scheduler.complete(&mut rank::Planned::of(&graph))
    };
    commit(function, block, &timetable)
}

/// The instructions of `graph`, scheduled from the state `entry`, and the cycles until they and that are over; `None`
/// unless those are fewer than `limit`.
pub(crate) fn schedule_from(graph: &Graph<'_>, entry: &State<'_>, limit: u32) -> Option<(Vec<Inst>, u32)> {
    let scheduler = Scheduler::new(graph).limit(Limits { misses: u32::MAX, last_cycle: limit, work: u64::MAX });
    let insts = scheduler.run_from(entry, &mut CriticalPath).ok()?;
    let latencies = Latencies::new(graph.function().machine, Mode::Block);
    let cycles = insts.iter().map(|inst| inst.cycle + latencies.span(inst)).fold(entry.end.max(0) as u32, u32::max);
    (cycles < limit).then_some((insts, cycles))
}

/// Rewrites `block` to follow `timetable`.
fn commit(function: &mut Function<'_>, block: BlockId, timetable: &Timetable) -> Result<(), Error> {
    let machine = function.machine;
    let block = &mut function[block];
    for &(node, variant) in &timetable.variants {
        block.insts[node.index()].select(variant);
    }
    arrange(&mut block.insts, &timetable.order, &timetable.cycles.raw);

    let issues: Vec<_> = block.insts.iter().map(|inst| (inst.class, inst.cycle as i32)).collect();
    let alternatives = units::alternatives(machine, Table::sparse(machine), &issues)
        .map_err(|position| Error::NoUnits(block.insts[position].origin))?;
    for (inst, alternative) in block.insts.iter_mut().zip(alternatives) {
        inst.alternative = alternative;
    }

    let latencies = Latencies::new(machine, Mode::Block);
    block.cycles = Some(block.insts.iter().map(|inst| inst.cycle + latencies.span(inst)).max().unwrap_or(0));
    Ok(())
}

/// Gives `insts` their `cycles`, and then puts them in `order`, which names each of them once.
pub(crate) fn arrange(insts: &mut [Inst], order: &[Node], cycles: &[u32]) {
    for (inst, &cycle) in insts.iter_mut().zip(cycles) {
        inst.cycle = cycle;
    }
    let mut targets = vec![0; order.len()];
    for (target, node) in order.iter().enumerate() {
        targets[node.index()] = target;
    }
    // Instructions are large, so permute them in place: each swap puts one where it belongs.
    for position in 0..targets.len() {
        while targets[position] != position {
            let target = targets[position];
            insts.swap(position, target);
            targets.swap(position, target);
        }
    }
}
