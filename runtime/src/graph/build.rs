//! One pass over the instructions, which asks registers, memory and control what each one waits for.

use index_vec::{IndexVec, index_vec};

use super::memory::References;
use super::places::Places;
use super::registers::Registers;
use super::{Edge, Kind, Node, Order, Pair};
use crate::analysis::alias::{Addresses, Dependence, Reference};
use crate::code::{Flow, Function, Inst};
use crate::lists::Lists;
use crate::machine::latency::Latencies;

/// The predecessors of every node of `copies` of `body`, and the shadows among those nodes.
pub(super) fn dependences(
    function: &Function<'_>,
    body: &[Inst],
    copies: usize,
    places: &Places,
    latencies: Latencies<'_>,
    orders: &[Order],
    memory: Option<&[Dependence]>,
) -> (Lists<Edge>, Vec<Pair>) {
    let count = body.len() * copies;
    let mut edges = Edges::new(count);
    let mut registers = Registers::new(places.count(), count, latencies);
    let mut references = References::new(function);
    // Among plain loads alone there is nothing to order, so their addresses are not worth following.
    let orders_memory =
        |inst| Reference::of(function, inst, None).is_some_and(|reference| reference.may_follow_loads(function));
    let mut addresses = (memory.is_none() && body.iter().any(orders_memory)).then(|| Addresses::new(function));
    let mut given: Vec<(Order, Kind)> = orders.iter().map(|&order| (order, Kind::Control)).collect();
    for &Dependence { earlier, later, latency, distance, .. } in memory.unwrap_or_default() {
        given.push((Order { earlier, later, latency, distance }, Kind::Memory));
    }
    let inst_at = |node: Node| &body[node.index() % body.len()];
    // The last call, barrier or branch, with the cycles for which it holds back what follows.
    let mut barrier: Option<(Node, i32)> = None;

    for (node, (position, inst)) in (0..count).map(Node::new).zip(body.iter().enumerate().cycle()) {
        registers.visit(node, inst, places.operands(position, inst), &mut edges);
        if let Some(reference) = addresses.as_mut().and_then(|addresses| addresses.step(inst)) {
            references.visit(node, reference, &mut edges);
        }
        for &(order, kind) in given.iter().filter(|(order, _)| order.later == position) {
            // The earlier end lies `distance` copies back, which may be before the first.
            let from = (node.index() - position + order.earlier).checked_sub(order.distance as usize * body.len());
            if let Some(from) = from.filter(|&from| from < node.index()) {
                edges.add(Node::new(from), order.latency, kind);
            }
        }
        if let Some((barrier, latency)) = barrier {
            edges.add(barrier, latency, Kind::Control);
        }
        if inst.flow != Flow::Continue {
            // What came before the last barrier is held back through that one, and needs no edge of its own.
            let first = barrier.map_or(0, |(barrier, _)| barrier.index() + 1);
            for earlier in (first..node.index()).map(Node::new) {
                edges.add(earlier, latencies.control(inst_at(earlier), inst), Kind::Control);
            }
            barrier = Some((node, latencies.resume(inst)));
            references.clear();
        }
        edges.close(node);
    }
    edges.finish()
}

/// Collects the edges into one node after another, and keeps one for each pair of nodes.
pub(super) struct Edges {
    /// The edges into the current node.
    open: Vec<(Node, i32, Kind)>,
    /// Where in `open` the edge from each node would be. A stale entry is harmless, since the edge there names its node.
    slots: IndexVec<Node, u32>,
    closed: Lists<Edge>,
    shadows: Vec<Pair>,
    /// The edges into each shadow.
    delayed: Vec<Vec<Edge>>,
}

impl Edges {
    fn new(count: usize) -> Self {
        let closed = Lists::with_capacity(count + 1, 3 * count);
        Self { open: Vec::new(), slots: index_vec![0; count], closed, shadows: Vec::new(), delayed: Vec::new() }
    }

    /// Makes the current node wait for `from`, which comes before it.
    #[inline]
    pub(super) fn add(&mut self, from: Node, latency: i32, kind: Kind) {
        debug_assert!(from.index() < self.closed.len(), "an edge leads to a higher node");
        match self.open.get_mut(self.slots[from] as usize) {
            Some(edge) if edge.0 == from => *edge = (from, edge.1.max(latency), edge.2.max(kind)),
            _ => {
                self.slots[from] = self.open.len() as u32;
                self.open.push((from, latency, kind));
            }
        }
    }

    /// Ends the edges into `node`. Those with a negative latency go to a shadow, late enough to make it zero.
    fn close(&mut self, node: Node) {
        let distance = self.open.iter().fold(0, |distance, edge| distance.max(-edge.1));
        let mut delayed = Vec::new();
        for (from, latency, kind) in self.open.drain(..) {
            match u32::try_from(latency) {
                Ok(latency) => self.closed.add(Edge { node: from, latency, kind }),
                Err(_) => delayed.push(Edge { node: from, latency: (latency + distance) as u32, kind }),
            }
        }
        self.closed.close([]);
        if distance > 0 {
            let follower = Node::new(self.slots.len() + self.shadows.len());
            self.shadows.push(Pair { lead: node, follower, distance: distance as u32 });
            self.delayed.push(delayed);
        }
    }

    fn finish(mut self) -> (Lists<Edge>, Vec<Pair>) {
        for edges in self.delayed {
            self.closed.close(edges);
        }
        (self.closed, self.shadows)
    }
}
