//! Keeps machine registers for as short a time as the copies of the calling convention allow.
//!
//! A scheduler sees no harm in copying a result to its register early, or an argument from its register late. But both
//! ends of the copy are then live together, and it can no longer vanish.

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::RegSet;

use crate::code::{Function, Inst, Part};
use crate::graph::{Graph, Node};
use crate::list;
use crate::machine::latency::Mode;

/// Moves each copy from a machine register up, and each copy to one down, as far as it can go in its block.
pub(super) fn shorten_fixed_ranges(function: &mut Function<'_>) {
    for block in function.plain_blocks() {
        let insts = &function[block].insts;
        let is_fixed = |part: Part| function[part.value].register.is_some();
        // Whether a copy's destination and its source are machine registers.
        let fixed_ends = |inst: &Inst| inst.as_copy().map(|(to, from)| (is_fixed(to), is_fixed(from)));
        if insts.iter().filter_map(fixed_ends).all(|(to, from)| to == from) {
            continue;
        }
        // Only copies move, so the dependences through memory are left out.
        let graph = Graph::ordered(function, insts, 1, Mode::Sequence, &[], Some(&[]));
        let mut cycles: IndexVec<Node, u32> = insts.iter().map(|inst| inst.cycle).collect();

        // Each instruction gets a rank, and a copy that moves gets that of the last one which it has to follow. A stable
        // sort then puts it directly after that one. Nor does it pass another reader of its machine register: that
        // stays live until it is read, so an earlier copy would only take a second register.
        let mut ranks: IndexVec<Node, usize> = index_vec![0; insts.len()];
        let mut last_named = [0; RegSet::CAPACITY];
        for (node, inst) in graph.nodes().zip(insts) {
            let registers = inst.operands.iter().filter_map(|operand| function.register(operand.part));
            let units = registers.flat_map(|register| register.units());
            ranks[node] = node.index() + 1;
            if fixed_ends(inst) == Some((false, true)) {
                let awaited = graph.predecessors(node).iter().map(|edge| ranks[edge.node]);
                ranks[node] = awaited.chain(units.clone().map(|unit| last_named[unit.index()])).fold(0, usize::max);
                cycles[node] = 0;
            }
            for unit in units {
                last_named[unit.index()] = last_named[unit.index()].max(ranks[node]);
            }
        }
        let mut order: Vec<Node> = graph.nodes().collect();
        order.sort_by_key(|&node| ranks[node]);

        // The same backwards: a copy to a machine register goes directly before the first that waits for it.
        for (position, &node) in order.iter().enumerate().rev() {
            let first_waiting = graph.successors(node).iter().map(|edge| ranks[edge.node]).min();
            let sinks = fixed_ends(graph.inst(node)) == Some((true, false));
            ranks[node] = if sinks { first_waiting.unwrap_or(insts.len()) } else { position };
        }
        order.sort_by_key(|&node| ranks[node]);
        list::arrange(&mut function[block].insts, &order, &cycles.raw);
    }
}
