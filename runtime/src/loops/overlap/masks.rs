//! Moves a loop's set-up into the cycles in which the loop buffer reads its body.
//!
//! While the pipeline fills, most units are free, and much of the set-up has no reader yet: an accumulator is first needed
//! a load and a product later. A [masked](Inst::is_masked) instruction runs there once, and is not stored. Each has a
//! deadline, so the block before the loop is scheduled again, earliest deadline first, for an ever earlier start.

use index_vec::{IndexVec, index_vec};

use super::entry::{opening, record_reads};
use super::length;
use crate::code::{BlockId, Function, Inst};
use crate::graph::{Bookings, Graph, Node, State};

/// Starts the loop whose first block is `first` before cycle `limit` of `before`, if that can be done, and says so.
pub(super) fn overlap(function: &mut Function<'_>, before: BlockId, first: BlockId, limit: u32) -> bool {
    let takes_masks = |&body: &BlockId| function[body].pipelined.as_ref().is_some_and(|own| own.takes_masks);
    let Some(body) = function[first].next.filter(takes_masks) else { return false };
    let Some((start, insts)) = earliest_schedule(function, before, first, body, limit) else { return false };
    log::debug!("with masks, the loop at {first:?} starts {} cycles sooner", limit - start);

    function[before].insts.clear();
    function[before].cycles = Some(start);
    let read_from = length(function, first) as i32;
    for (inst, cycle) in insts {
        let (block, cycle) = match cycle {
            ..0 => (before, cycle + start as i32),
            _ if cycle < read_from => (first, cycle),
            _ => (body, cycle - read_from),
        };
        if block != before {
            record_reads(function, first, &inst);
        }
        let (insts, cycle) = (&mut function[block].insts, cycle as u32);
        let at = insts.partition_point(|other| other.cycle <= cycle);
        insts.insert(at, Inst { cycle, is_masked: block == body, ..inst });
    }
    true
}

/// The fewest cycles below `limit` that `before` can keep, and its instructions with their cycles from the start of `first`.
fn earliest_schedule(
    function: &Function<'_>,
    before: BlockId,
    first: BlockId,
    body: BlockId,
    limit: u32,
) -> Option<(u32, Vec<(Inst, i32)>)> {
    let (graph, exit) = (Graph::of(function, &function[before].insts), opening(function, first));
    debug_assert!(graph.shadows().is_empty(), "only a branch can issue before what it depends on");
    // The mask needs a slot in its packet, and cannot share one with the mark at the end of the body.
    let read_from = length(function, first);
    let packets = function[body].packets().take(length(function, body).saturating_sub(1) as usize);
    let room: Vec<usize> =
        packets.map(|packet| usize::from(function.machine.issue_width).saturating_sub(packet.len() + 1)).collect();
    let last = (read_from + room.len() as u32).checked_sub(1)?;

    let mut deadlines: IndexVec<Node, i32> = index_vec![0; graph.inst_count()];
    for node in graph.nodes().rev() {
        // The buffer's count must not change while it runs, and an interrupt needs the stack pointer.
        let mut written = graph.inst(node).outputs().filter_map(|output| function.register(output.part));
        let is_reserved = written.any(|register| function.machine.registers.reserved.contains(register.first));
        let own = -graph.lead_time(&exit, node, if is_reserved { 0 } else { last });
        let inherited = graph.successors(node).iter().map(|edge| deadlines[edge.node] - edge.latency as i32);
        deadlines[node] = inherited.fold(own, i32::min);
    }
    let setup = SetUp { graph, exit, deadlines, read_from, room };
    (0..limit).rev().map_while(|start| Some((start, setup.schedule(start)?))).last()
}

/// The block before a loop. Cycles count from the start of the loop's first block.
struct SetUp<'a> {
    graph: Graph<'a>,
    exit: State<'a>,
    /// The last cycle in which each instruction can issue.
    deadlines: IndexVec<Node, i32>,
    /// The cycle in which the body starts, and how many masked instructions each of its packets can take.
    read_from: u32,
    room: Vec<usize>,
}

impl SetUp<'_> {
    /// Its instructions in order of issue, each with its cycle, if all meet their deadlines with a `lead` of so many cycles.
    fn schedule(&self, lead: u32) -> Option<Vec<(Inst, i32)>> {
        // No instruction is due before one that it depends on, and a tie keeps them in order.
        let mut waiting: Vec<Node> = self.graph.nodes().collect();
        waiting.sort_by_key(|&node| self.deadlines[node]);
        let mut cycles: IndexVec<Node, Option<i32>> = index_vec![None; waiting.len()];
        let (mut bookings, mut issued) = (Bookings::new(self.graph.function(), &self.exit), Vec::new());
        let mut now = -(lead as i32);
        while let Some(&most_urgent) = waiting.first() {
            if self.deadlines[most_urgent] < now {
                return None;
            }
            let in_body = usize::try_from(now - self.read_from as i32).ok();
            let mut room = in_body.map_or(usize::MAX, |cycle| self.room.get(cycle).copied().unwrap_or(0));
            for node in std::mem::take(&mut waiting) {
                let mut sources = self.graph.predecessors(node).iter();
                let is_ready = sources.all(|edge| cycles[edge.node].is_some_and(|at| at + edge.latency as i32 <= now));
                let inst = self.graph.inst(node);
                let Some(alternative) = (is_ready && room > 0).then(|| bookings.free_alternative(inst, now)).flatten()
                else {
                    waiting.push(node);
                    continue;
                };
                let inst = Inst { alternative, ..inst.clone() };
                bookings.book(&inst, now);
                issued.push((inst, now));
                (cycles[node], room) = (Some(now), room - 1);
            }
            now += 1;
        }
        Some(issued)
    }
}
