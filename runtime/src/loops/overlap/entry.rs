//! Starts a loop before the results of the block before it have landed.

use super::{MAX_INSTS, length, masks};
use crate::code::{BlockId, Flow, Function, Inst};
use crate::graph::{Bookings, Graph, Mode, State};
use crate::machine::latency::Latencies;

/// Shortens `before` as far as the loop whose first block is `first` allows. Its last packet may move into that block.
pub(super) fn overlap(function: &mut Function<'_>, before: BlockId, first: BlockId) {
    let insts = &function[before].insts;
    if insts.len() > MAX_INSTS || insts.iter().any(|inst| inst.flow != Flow::Continue) {
        return;
    }
    let start = earliest_start(function, before, first);
    if masks::overlap(function, before, first, start.unwrap_or(length(function, before))) {
        return;
    }
    let Some(start) = start else { return };
    log::debug!("the loop at {first:?} starts {} cycles sooner", length(function, before) - start);
    let insts = &mut function[before].insts;
    let moved = insts.split_off(insts.partition_point(|inst| inst.cycle < start));
    debug_assert!(moved.iter().all(|inst| inst.cycle == start && inst.is_pure()));
    function[before].cycles = Some(start);
    moved.iter().for_each(|inst| record_reads(function, first, inst));
    let insts = &mut function[first].insts;
    let at = insts.partition_point(|inst| inst.cycle == 0);
    insts.splice(at..at, moved.into_iter().map(|inst| Inst { cycle: 0, ..inst }));
}

/// Adds what `inst` reads to the summary of the loop's `first` block, which is all that liveness sees of code in the loop.
pub(super) fn record_reads(function: &mut Function<'_>, first: BlockId, inst: &Inst) {
    if let Some(pipelined) = &mut function[first].pipelined {
        pipelined.reads.extend(inst.inputs().map(|input| input.part.value));
    }
}

/// The first cycle of `before` in which `first` can start, if there is one.
fn earliest_start(function: &Function<'_>, before: BlockId, first: BlockId) -> Option<u32> {
    let insts = &function[before].insts;
    let (graph, exit) = (Graph::of(function, insts), opening(function, first));
    // A prologue of no cycles has no first packet to take anything in.
    let least_lead = u32::from(length(function, first) == 0);
    let least = graph
        .nodes()
        .map(|node| graph.inst(node).cycle + (graph.lead_time(&exit, node, 0) as u32).max(least_lead))
        .max()?;

    // From there on the dependences hold. Whatever is still under way must also leave the loop its units.
    let latencies = Latencies::new(function.machine, Mode::Block);
    let fits = |&start: &u32| {
        let mut bookings = Bookings::new(function, &exit);
        for inst in insts {
            let cycle = inst.cycle as i32 - start as i32;
            if inst.cycle + latencies.span(inst) > start && !bookings.fits(inst, inst.alternative, cycle) {
                return false;
            }
            bookings.book(inst, cycle);
        }
        true
    };
    (least..length(function, before)).find(fits)
}

/// What may issue from the start of `first` on: that block, and the loop buffer for as long as it reads its body.
pub(super) fn opening<'a>(function: &'a Function<'a>, first: BlockId) -> State<'a> {
    let mut insts: Vec<_> = function[first].insts.iter().map(|inst| (inst, inst.cycle as i32)).collect();
    let mut end = length(function, first);
    if let Some(second) = function[first].next
        && let Some(replay) = function[second].pipelined.as_ref().and_then(|pipelined| pipelined.replay)
    {
        // The count is unknown, so allow for every iteration that can start in that time.
        let cycles = length(function, second);
        for start in (0..cycles).step_by(replay.interval as usize) {
            let early =
                function[second].insts.iter().filter(|inst| start + inst.cycle < cycles && inst.flow != Flow::LoopEnd);
            insts.extend(early.map(|inst| (inst, (end + start + inst.cycle) as i32)));
        }
        end += cycles;
    }
    State::of(function, insts, end as i32)
}
