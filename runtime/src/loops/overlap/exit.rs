//! Schedules the block after a loop into the loop's epilogue.

use super::{MAX_INSTS, register_gap, span};
use crate::analysis::alias::{Addresses, Reference, are_same_access};
use crate::code::{BlockId, Flow, Function, Inst, Replay};
use crate::machine::reservations::{Sparse, Table};

/// What a loop still does after some point.
struct InFlight<'a> {
    /// The last instance of each instruction, with its cycle counted from that point.
    insts: Vec<(&'a Inst, i32)>,
    table: Table<'a, Sparse>,
    /// When the last of them is over.
    end: i32,
}

/// Overlaps `after` with the loop whose last two blocks are `kernel` and `last`.
pub(super) fn overlap(function: &mut Function<'_>, kernel: BlockId, last: BlockId, after: BlockId) -> Option<()> {
    let mut insts = function[after].insts.clone();
    if insts.len() > MAX_INSTS
        || insts.iter().any(|inst| function.moves_stack(inst) && !inst.is_terminator())
        || insts.iter().any(|inst| !matches!(inst.flow, Flow::Continue | Flow::Branch { .. } | Flow::Return))
    {
        return None;
    }
    // The order of issue is one in which they could run one by one, once the branch is last again.
    insts.sort_by_key(Inst::is_terminator);
    let separate = function[last].cycles? + function[after].cycles?;

    let (insts, cycles) = match function[kernel].pipelined.as_ref()?.replay {
        Some(replay) => {
            let resumed = (0..=replay.resume).rev().filter_map(|resume| {
                let in_flight = in_flight_from_buffer(function, kernel, Replay { resume, ..replay })?;
                Some((resume, place(function, in_flight, &insts)?))
            });
            let (resume, placed) = resumed.min_by_key(|(resume, (_, cycles))| resume + cycles)?;
            (resume + placed.1 < replay.resume + separate).then_some(())?;
            function[kernel].pipelined.as_mut()?.replay = Some(Replay { resume, ..replay });
            function[last].cycles = Some(0);
            placed
        }
        None => {
            // From here on, nothing that the kernel issued is under way.
            let settled = function[kernel].insts.iter().map(|inst| span(function, inst) as u32 - 1).max()?;
            let (own, cycles) = place(function, in_flight_in_epilogue(function, last, settled)?, &insts)?;
            (settled + cycles < separate).then_some(())?;
            let epilogue = &mut function[last].insts;
            let late = epilogue.split_off(epilogue.partition_point(|inst| inst.cycle < settled));
            function[last].cycles = Some(settled);
            let mut insts: Vec<Inst> =
                late.into_iter().map(|inst| Inst { cycle: inst.cycle - settled, ..inst }).chain(own).collect();
            insts.sort_by_key(|inst| inst.cycle);
            (insts, cycles)
        }
    };
    (function[after].insts, function[after].cycles) = (insts, Some(cycles));
    Some(())
}

/// What the loop buffer still issues once it has let the next block start.
///
/// After few iterations that block starts later, because the body has to be read first. The last iteration is then
/// further ahead, so dependences are no tighter, but other units are busy.
fn in_flight_from_buffer<'a>(
    function: &'a Function<'a>,
    kernel: BlockId,
    Replay { interval, resume }: Replay,
) -> Option<InFlight<'a>> {
    let length = function[kernel].cycles?;
    let body = || function[kernel].insts.iter().filter(|inst| inst.flow != Flow::LoopEnd);
    let end = body().map(|inst| inst.cycle as i32 + span(function, inst)).fold(length as i32, i32::max);
    let mut table = Table::sparse(function.machine);
    for count in 1..=end as u32 / interval + 1 {
        let start =
            (count * interval + resume).max(length.next_multiple_of(interval)).min((count - 1) * interval + length);
        let mut own = Table::sparse(function.machine);
        for (iteration, inst) in (0..count).flat_map(|iteration| body().map(move |inst| (iteration, inst))) {
            let cycle = (iteration * interval + inst.cycle) as i32 - start as i32;
            if cycle + span(function, inst) > 0 {
                own.book_inst(function, inst, cycle);
            }
        }
        table.allow_for(&own);
    }
    let ahead = (interval + resume) as i32;
    Some(InFlight { insts: body().map(|inst| (inst, inst.cycle as i32 - ahead)).collect(), table, end: end - ahead })
}

/// What the `epilogue` does from its cycle `start` on.
fn in_flight_in_epilogue<'a>(function: &'a Function<'a>, epilogue: BlockId, start: u32) -> Option<InFlight<'a>> {
    let insts: Vec<_> = function[epilogue].insts.iter().map(|inst| (inst, inst.cycle as i32 - start as i32)).collect();
    let mut table = Table::sparse(function.machine);
    insts.iter().for_each(|&(inst, cycle)| table.book_inst(function, inst, cycle));
    Some(InFlight { insts, table, end: function[epilogue].cycles?.checked_sub(start)? as i32 })
}

/// `insts`, each in the first cycle that `in_flight` and those before it allow, and the cycles until all is over.
fn place(function: &Function<'_>, mut in_flight: InFlight<'_>, insts: &[Inst]) -> Option<(Vec<Inst>, u32)> {
    let mut addresses = Addresses::new(function);
    let references: Vec<_> = insts.iter().map(|inst| addresses.step(inst)).collect();
    let mut placed: Vec<Inst> = Vec::new();
    let mut end = in_flight.end.max(0);
    for (inst, &later) in insts.iter().zip(&references) {
        let ready = |earlier: &Inst, cycle: i32, memory: Option<i32>| {
            let twin = are_same_access(earlier, inst).then_some(1);
            Some(cycle + register_gap(function, earlier, inst).max(memory).max(twin)?)
        };
        let after_loop = in_flight.insts.iter().filter_map(|&(earlier, cycle)| {
            let pair = Reference::of(function, earlier, None).zip(later);
            let pair = pair.filter(|&(first, second)| first.conflicts_if_overlapping(function, second));
            ready(earlier, cycle, pair.map(|(first, second)| first.latency(second)))
        });
        let after_own = placed.iter().zip(&references).filter_map(|(earlier, &first)| {
            let pair = first.zip(later).filter(|&(first, second)| first.conflict(function, second).is_some());
            ready(earlier, earlier.cycle as i32, pair.map(|(first, second)| first.latency(second)))
        });
        let lands_last = inst.is_terminator().then(|| end - span(function, inst));
        let earliest = after_loop.chain(after_own).chain(lands_last).fold(0, i32::max);
        let (cycle, alternative) = (earliest..=earliest.max(end))
            .find_map(|cycle| Some((cycle, in_flight.table.free_alternative(function, inst, cycle)?)))?;
        let inst = Inst { cycle: cycle as u32, alternative, ..inst.clone() };
        in_flight.table.book_inst(function, &inst, cycle);
        end = end.max(cycle + span(function, &inst));
        placed.push(inst);
    }
    placed.sort_by_key(|inst| inst.cycle);
    Some((placed, end as u32))
}
