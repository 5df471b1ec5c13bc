//! Starts a loop before the results of the block before it have landed.

use super::{MAX_INSTS, register_gap, span};
use crate::code::{BlockId, Flow, Function, Inst};
use crate::machine::reservations::Table;

/// Shortens `before` as far as the loop whose first block is `first` allows. Its last packet may move into that block.
pub(super) fn overlap(function: &mut Function<'_>, before: BlockId, first: BlockId) {
    let Some(start) = earliest_start(function, before, first) else { return };
    let insts = &mut function[before].insts;
    let moved = insts.split_off(insts.partition_point(|inst| inst.cycle < start));
    function[before].cycles = Some(start);
    let insts = &mut function[first].insts;
    let at = insts.partition_point(|inst| inst.cycle == 0);
    insts.splice(at..at, moved.into_iter().map(|inst| Inst { cycle: 0, ..inst }));
}

/// The first cycle of `before` in which `first` can start.
fn earliest_start(function: &Function<'_>, before: BlockId, first: BlockId) -> Option<u32> {
    let insts = &function[before].insts;
    if insts.len() > MAX_INSTS || insts.iter().any(|inst| inst.flow != Flow::Continue) {
        return None;
    }
    let (opening, horizon) = opening(function, first)?;
    let mut table = Table::sparse(function.machine);
    opening.iter().for_each(|&(inst, cycle)| table.book_inst(function, inst, cycle));

    // Only computations in registers may cross the head of a loop.
    let issued = insts.iter().map(|inst| {
        (inst.cycle + u32::from(!inst.is_pure() || function.moves_stack(inst) || function[first].cycles == Some(0)))
            as i32
    });
    let landed = insts.iter().map(|inst| inst.cycle as i32 + span(function, inst) - horizon);
    let ready = insts.iter().flat_map(|inst| {
        let gap = move |&(later, cycle): &(&Inst, i32)| {
            Some(inst.cycle as i32 + register_gap(function, inst, later)? - cycle)
        };
        opening.iter().filter_map(gap)
    });
    let least = issued.chain(landed).chain(ready).max()?;
    let fits = |&start: &i32| {
        let mut table = table.clone();
        insts.iter().all(|inst| {
            let cycle = inst.cycle as i32 - start;
            let fits = table.inst_fits(function, inst, inst.alternative, cycle);
            table.book_inst(function, inst, cycle);
            fits
        })
    };
    (least.max(0)..function[before].cycles? as i32).find(fits).map(|start| start as u32)
}

/// What may issue from the start of `first` on, and when; and for how many cycles that is all that may.
fn opening<'a>(function: &'a Function<'_>, first: BlockId) -> Option<(Vec<(&'a Inst, i32)>, i32)> {
    let mut opening: Vec<_> = function[first].insts.iter().map(|inst| (inst, inst.cycle as i32)).collect();
    let (cycles, second) = (function[first].cycles? as i32, &function[function[first].next?]);
    let Some(replay) = second.pipelined.as_ref()?.replay else { return Some((opening, cycles)) };
    let length = second.cycles?;
    for start in (0..length).step_by(replay.interval as usize) {
        let early = second.insts.iter().filter(|inst| start + inst.cycle < length && inst.flow != Flow::LoopEnd);
        opening.extend(early.map(|inst| (inst, cycles + (start + inst.cycle) as i32)));
    }
    Some((opening, cycles + length as i32))
}
