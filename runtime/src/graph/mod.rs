//! The dependence graph of a run of instructions.
//!
//! An edge from `p` to `x` with latency `ℓ` demands `t(x) ≥ t(p) + ℓ`. No latency in a graph is negative. Where an
//! exposed pipeline lets `x` issue before `p`, as a branch does before the instructions in its delay slots, `x` gets
//! a *shadow*: a node that stands for its delayed effect, a fixed distance later, and takes those edges in its place.
//!
//! A graph stands for its instructions alone. Where they overlap other code, an entry or an exit `State` describes that.

mod build;
mod memory;
pub(crate) mod places;
mod registers;
mod state;
#[cfg(test)]
mod tests;

use index_vec::{IndexVec, index_vec};

use crate::analysis::alias::Dependence;
use crate::code::{Function, Inst};
use crate::lists::Lists;
use crate::machine::latency::Latencies;
pub(crate) use crate::machine::latency::Mode;
use places::Places;
pub(crate) use registers::latency_between;
pub(crate) use state::{Bookings, State};

index_vec::define_index_type! {
    /// An instruction, by its position, or a shadow. Shadows are numbered after the instructions.
    pub struct Node = u32;
    DEBUG_FORMAT = "n{}";
}

/// A dependence, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The other end.
    pub node: Node,
    /// The fewest cycles from the earlier end to the later.
    pub latency: u32,
    /// The strongest of the reasons for it.
    pub kind: Kind,
}

/// Why one instruction depends on another, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// One of the two is a barrier, a call or the block's branch.
    Control,
    /// They may touch the same memory.
    Memory,
    /// The later overwrites what the earlier reads.
    Anti,
    /// Both write one register.
    Output,
    /// The later reads what the earlier writes.
    True,
}

/// Two nodes that issue exactly `distance` cycles apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pair {
    /// The earlier.
    pub lead: Node,
    /// The later.
    pub follower: Node,
    /// The cycles between them.
    pub distance: u32,
}

/// Makes `later`, in the iteration `distance` on, issue at least `latency` cycles after `earlier`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// A position in the body.
    pub earlier: usize,
    /// A position in the body.
    pub later: usize,
    /// In cycles.
    pub latency: i32,
    /// In iterations.
    pub distance: u32,
}

/// The dependences among a run of instructions. Every edge leads to a higher node.
#[derive(Clone, Debug)]
pub struct Graph<'a> {
    function: &'a Function<'a>,
    body: &'a [Inst],
    places: Places,
    predecessors: Lists<Edge>,
    successors: Lists<Edge>,
    shadows: Vec<Pair>,
    priorities: IndexVec<Node, u32>,
}

impl<'a> Graph<'a> {
    /// The graph of `insts`, which are one block of `function` in program order. Any schedule that obeys it fills the
    /// branch's delay slots, and is safe under interrupts.
    pub fn of(function: &'a Function<'a>, insts: &'a [Inst]) -> Self {
        Self::unrolled(function, insts, 1, Mode::Block)
    }

    /// The graph of `copies` of `body`, one after another. Instruction `i` of copy `k` is node `k × body.len() + i`.
    pub(crate) fn unrolled(function: &'a Function<'a>, body: &'a [Inst], copies: usize, mode: Mode) -> Self {
        Self::ordered(function, body, copies, mode, &[], None)
    }

    /// The same with `orders` too, but for any that leads backwards within one copy. If the dependences through
    /// `memory` are given, they replace those that the addresses would suggest.
    pub(crate) fn ordered(
        function: &'a Function<'a>,
        body: &'a [Inst],
        copies: usize,
        mode: Mode,
        orders: &[Order],
        memory: Option<&[Dependence]>,
    ) -> Self {
        let latencies = Latencies::new(function.machine, mode);
        let places = Places::of(function, body);
        let (predecessors, shadows) = build::dependences(function, body, copies, &places, latencies, orders, memory);
        let successors = predecessors
            .transposed(predecessors.len(), |to, edge| (edge.node.index(), Edge { node: Node::new(to), ..edge }));
        let mut graph = Self { function, body, places, predecessors, successors, shadows, priorities: IndexVec::new() };
        graph.priorities = graph.longest_paths(latencies);
        graph
    }

    /// The function that the instructions belong to.
    pub fn function(&self) -> &'a Function<'a> {
        self.function
    }

    /// The number of instructions.
    pub fn inst_count(&self) -> usize {
        self.node_count() - self.shadows.len()
    }

    /// The number of instructions and shadows.
    pub fn node_count(&self) -> usize {
        self.predecessors.len()
    }

    /// The instructions, in program order.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Node> + ExactSizeIterator + Clone + use<> {
        (0..self.inst_count()).map(Node::new)
    }

    /// The instruction that `node`, which is no shadow, stands for.
    #[inline]
    pub fn inst(&self, node: Node) -> &'a Inst {
        &self.body[self.position(node)]
    }

    /// What `node` waits for.
    #[inline]
    pub fn predecessors(&self, node: Node) -> &[Edge] {
        self.predecessors.of(node.index())
    }

    /// What waits for `node`.
    #[inline]
    pub fn successors(&self, node: Node) -> &[Edge] {
        self.successors.of(node.index())
    }

    /// Each shadow with its instruction, in order.
    pub fn shadows(&self) -> &[Pair] {
        &self.shadows
    }

    /// The length of the longest path from `node` to the last result.
    #[inline]
    pub fn priority(&self, node: Node) -> u32 {
        self.priorities[node]
    }

    /// The storage that the instructions name.
    pub(crate) fn places(&self) -> &Places {
        &self.places
    }

    /// The position of `node` in the body that was unrolled.
    #[inline]
    pub(crate) fn position(&self, node: Node) -> usize {
        if node.index() < self.body.len() { node.index() } else { node.index() % self.body.len() }
    }

    /// The priority of every node. Every edge leads to a higher node, so one pass backwards finds them.
    fn longest_paths(&self, latencies: Latencies<'_>) -> IndexVec<Node, u32> {
        let mut priorities = index_vec![0u32; self.node_count()];
        let mut shadows = self.shadows.iter().rev().peekable();
        for node in self.nodes().rev() {
            let paths = self.successors(node).iter().map(|edge| edge.latency.saturating_add(priorities[edge.node]));
            priorities[node] = paths.max().unwrap_or_else(|| latencies.own(self.inst(node)));
            if let Some(pair) = shadows.next_if(|pair| pair.lead == node) {
                priorities[pair.follower] = priorities[node].saturating_sub(pair.distance);
            }
        }
        priorities
    }
}
