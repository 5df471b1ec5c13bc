//! Schedules the block after a loop into the loop's epilogue.

use super::{MAX_INSTS, length};
use crate::code::{BlockId, Flow, Function, Inst, Replay};
use crate::graph::{Graph, Mode, State};
use crate::list;
use crate::machine::latency::Latencies;

/// Overlaps `after` with the loop whose last two blocks are `kernel` and `last`, if that saves a cycle.
pub(super) fn overlap(function: &mut Function<'_>, kernel: BlockId, last: BlockId, after: BlockId) {
    let mut insts = function[after].insts.clone();
    let is_barrier = |inst: &Inst| !matches!(inst.flow, Flow::Continue | Flow::Branch { .. } | Flow::Return);
    if insts.len() > MAX_INSTS || insts.iter().any(is_barrier) {
        return;
    }
    // The order of issue is one in which they could run one by one, once the branch is last again.
    insts.sort_by_key(Inst::is_terminator);
    let graph = Graph::of(function, &insts);
    let separate = length(function, last) + length(function, after);

    let (insts, cycles) = if let Some(replay) = function[kernel].pipelined.as_ref().and_then(|kernel| kernel.replay) {
        // The buffer drains by itself, and can let the next block start at any time. The earliest is not always the
        // best: the units are busiest then, and after few iterations the start is put off in any case.
        let (mut best, mut total) = (None, replay.resume + separate);
        // One that tests a flag does not drain, and leaves no choice.
        let earliest = if replay.is_tested { replay.resume } else { 0 };
        for resume in (earliest..=replay.resume).rev() {
            let entry = match replay.is_tested {
                true => cut_off(function, kernel, replay.interval),
                false => in_flight(function, kernel, Replay { resume, ..replay }),
            };
            if let Some((insts, cycles)) = list::schedule_from(&graph, &entry, total - resume) {
                (best, total) = (Some((Replay { resume, ..replay }, insts)), resume + cycles);
            }
        }
        let (Some((replay, insts)), Some(pipelined)) = (best, &mut function[kernel].pipelined) else { return };
        pipelined.replay = Some(replay);
        function[last].cycles = Some(0);
        (insts, total - replay.resume)
    } else {
        // An epilogue is ordinary code from the cycle on in which nothing that the kernel issued is under way. That
        // part of it moves to `after`, whose own instructions are scheduled round it.
        let latencies = Latencies::new(function.machine, Mode::Block);
        let settled = function[kernel].insts.iter().map(|inst| latencies.span(inst) - 1).max().unwrap_or(0);
        let Some(rest) = length(function, last).checked_sub(settled) else { return };
        let epilogue = function[last].insts.iter().map(|inst| (inst, inst.cycle as i32 - settled as i32));
        let entry = State::of(function, epilogue.collect(), rest as i32);
        let Some((mut insts, cycles)) = list::schedule_from(&graph, &entry, separate - settled) else { return };

        let epilogue = &mut function[last].insts;
        let late = epilogue.split_off(epilogue.partition_point(|inst| inst.cycle < settled));
        function[last].cycles = Some(settled);
        insts.splice(..0, late.into_iter().map(|inst| Inst { cycle: inst.cycle - settled, ..inst }));
        insts.sort_by_key(|inst| inst.cycle);
        (insts, cycles)
    };
    log::debug!("{after:?} starts during the epilogue of {kernel:?}, and takes {cycles} cycles");
    (function[after].insts, function[after].cycles) = (insts, Some(cycles));
}

/// What the loop buffer still has in flight once it has let the next block start.
fn in_flight<'a>(function: &'a Function<'a>, kernel: BlockId, Replay { interval, resume, .. }: Replay) -> State<'a> {
    let (length, latencies) = (length(function, kernel), Latencies::new(function.machine, Mode::Block));
    let body = || function[kernel].insts.iter().filter(|inst| inst.flow != Flow::LoopEnd);
    let over = body().map(|inst| inst.cycle + latencies.span(inst)).fold(length, u32::max);

    // Dependences are tightest on the last iteration of a long loop, which started this many cycles before.
    let ahead = (interval + resume) as i32;
    let last_iteration = body().map(|inst| (inst, inst.cycle as i32 - ahead)).collect();
    let mut state = State::of(function, last_iteration, over as i32 - ahead);
    // After few iterations the next block starts later, because the body has to be read first. Other units are busy
    // then, so allow for every count up to one that fills the pipeline.
    for count in 1..=over / interval + 1 {
        let start =
            (count * interval + resume).max(length.next_multiple_of(interval)).min((count - 1) * interval + length);
        let issues = (0..count).flat_map(|iteration| body().map(move |inst| (inst, iteration * interval + inst.cycle)));
        let under_way = issues.filter(|&(inst, cycle)| cycle + latencies.span(inst) > start);
        let insts = under_way.map(|(inst, cycle)| (inst, cycle as i32 - start as i32)).collect();
        state.table.allow_for(&State::of(function, insts, 0).table);
    }
    state
}

/// What is in flight once the loop buffer has stopped dead. Its pipeline was full, and an interval had just ended.
fn cut_off<'a>(function: &'a Function<'a>, kernel: BlockId, interval: u32) -> State<'a> {
    let latencies = Latencies::new(function.machine, Mode::Block);
    let (mut issues, mut end) = (Vec::new(), 0);
    for inst in function[kernel].insts.iter().filter(|inst| inst.flow != Flow::LoopEnd) {
        let (last, span) = ((inst.cycle % interval) as i32 - interval as i32, latencies.span(inst) as i32);
        issues.extend((0..=span).step_by(interval as usize).map(|earlier| (inst, last - earlier)));
        end = end.max(last + span);
    }
    State::of(function, issues, end)
}
