//! Overlaps the code round pipelined loops with them.
//!
//! The list scheduler works a block at a time, and lets every result land before a block ends. At the ends of a
//! pipelined loop that wastes the most, because few units are busy there and short loops are little else. An
//! interlocked machine overlaps blocks by itself; on an exposed one, this pass does.

mod entry;
mod exit;

use crate::analysis::Cfg;
use crate::code::{BlockId, Flow, Function, Inst};
use crate::graph::Mode;
use crate::machine::latency::Latencies;

/// The most instructions in a block that is overlapped. Each is compared with each.
const MAX_INSTS: usize = 256;

/// Overlaps the code round pipelined loops with them. It runs last, when every block has its registers and its cycles.
pub(crate) fn overlap(function: &mut Function<'_>) {
    let machine = function.machine;
    if !machine.is_exposed() || function.blocks.iter().all(|block| block.pipelined.is_none()) {
        return;
    }
    let cfg = Cfg::of(function);
    let layout: Vec<BlockId> = function.layout().collect();
    let is_pipelined = |function: &Function<'_>, position: usize| function[layout[position]].pipelined.is_some();
    let falls_into = |position: usize| position > 0 && cfg.predecessors(layout[position]) == [layout[position - 1]];
    for position in 2..layout.len() {
        let ends = is_pipelined(function, position - 2) && is_pipelined(function, position - 1);
        if ends && !is_pipelined(function, position) && falls_into(position) && !function[layout[position]].is_anchor {
            exit::overlap(function, layout[position - 2], layout[position - 1], layout[position]);
        }
    }
    for position in 1..layout.len() {
        if !is_pipelined(function, position) || is_pipelined(function, position - 1) {
            continue;
        }
        let chain = (1..=position).rev().take_while(|&own| falls_into(own)).map(|own| own - 1);
        let before =
            chain.take_while(|&own| !is_pipelined(function, own)).find(|&own| function[layout[own]].cycles != Some(0));
        // A block that overlaps the end of another loop has to last until that is over.
        if let Some(before) =
            before.filter(|&own| own == 0 || !is_pipelined(function, own - 1) || function[layout[own]].is_anchor)
        {
            entry::overlap(function, layout[before], layout[position]);
        }
    }
}

/// The fewest cycles from `earlier` to `later` that their registers allow; `None` if they share none.
fn register_gap(function: &Function<'_>, earlier: &Inst, later: &Inst) -> Option<i32> {
    use crate::code::Role::{Guard, Modify, Read};
    let latencies = Latencies::new(function.machine, Mode::Block);
    let mut gap = None;
    for first in &earlier.operands {
        for second in
            later.operands.iter().filter(|second| crate::analysis::Place::is_shared(function, first.part, second.part))
        {
            let (from, to) = ((earlier.class, first.port), (later.class, second.port));
            let [first_reads, second_reads] =
                [first, second].map(|operand| matches!(operand.role, Read | Guard | Modify));
            let flow = (first.role.writes() && second_reads && !is_handed_over(later, second.port))
                .then(|| latencies.flow(from, to));
            let anti = (first_reads && second.role.writes()).then(|| latencies.anti(from, to));
            let output = (first.role.writes() && second.role.writes()).then(|| latencies.output(from, to));
            gap = gap.max(flow).max(anti).max(output);
        }
    }
    gap
}

/// Whether an operand at `port` is read by the caller, once the return's delay slots have passed.
fn is_handed_over(inst: &Inst, port: pipewright_mdl::PortId) -> bool {
    inst.flow == Flow::Return && port == pipewright_mdl::PortId::DEFAULT
}

/// The cycles from the issue of `inst` until nothing of it is left.
fn span(function: &Function<'_>, inst: &Inst) -> i32 {
    Latencies::new(function.machine, Mode::Block).span(inst) as i32
}
