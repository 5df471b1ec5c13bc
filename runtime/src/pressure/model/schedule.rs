//! The model schedule: an order that keeps pressure low, and knows nothing of units or of how many registers there are.
//!
//! It finishes what it has begun. The worklist puts first whatever continues the deepest chain, and it also holds
//! instructions that are not ready: to pick one of those is to make everything that it waits for urgent.

use std::cmp::Reverse;

use index_vec::IndexVec;

use crate::graph::{Graph, Kind, Node};
use crate::pressure::live::Live;
use crate::pressure::sets::Counts;

/// How many entries of the worklist a pick looks at.
const REACH: usize = 100;

/// An instruction's place in the worklist. The greatest is the head.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    urgency: u32,
    /// Its depth, plus the edges on the longest path from it.
    length: u32,
    /// The longest chain of true edges into it from instructions that are placed.
    depth: u32,
    priority: u32,
    node: Reverse<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unseen,
    Listed,
    Placed,
}

struct Entry {
    standing: Standing,
    stage: Stage,
    /// Its predecessors that are not placed.
    waiting: u32,
}

struct Builder<'a> {
    graph: &'a Graph<'a>,
    live: Live<'a>,
    entries: IndexVec<Node, Entry>,
    /// Sorted, with the head last, which is where most changes are.
    worklist: Vec<Standing>,
    /// The highest urgency so far.
    urgency: u32,
    unvisited: Vec<Node>,
}

/// The model schedule, and the change in pressure at each of its positions.
pub(crate) fn build<'a>(graph: &'a Graph<'a>, live: Live<'a>) -> (Vec<Node>, Vec<Counts>) {
    let mut builder = Builder::new(graph, live);
    let (mut order, mut changes) = (Vec::with_capacity(graph.inst_count()), Vec::with_capacity(graph.inst_count()));
    while let Some(node) = builder.pick() {
        if builder.entries[node].waiting == 0 {
            order.push(node);
            changes.push(builder.live.changes[node]);
            builder.place(node);
        } else {
            builder.promote(node);
        }
    }
    (order, changes)
}

impl<'a> Builder<'a> {
    fn new(graph: &'a Graph<'a>, live: Live<'a>) -> Self {
        let entry = |node: Node| {
            let standing =
                Standing { urgency: 0, length: 0, depth: 0, priority: graph.priority(node), node: Reverse(node) };
            let waiting = graph.predecessors(node).len() as u32;
            Entry { standing, stage: if waiting == 0 { Stage::Listed } else { Stage::Unseen }, waiting }
        };
        let mut entries: IndexVec<Node, Entry> = graph.nodes().map(entry).collect();
        for node in graph.nodes().rev() {
            let tails = graph.successors(node).iter().map(|edge| entries[edge.node].standing.length + 1);
            entries[node].standing.length = tails.max().unwrap_or(0);
        }
        let mut worklist: Vec<_> = entries.iter().filter(|entry| entry.waiting == 0).map(|it| it.standing).collect();
        worklist.sort_unstable();
        Self { graph, live, entries, worklist, urgency: 0, unvisited: Vec::new() }
    }

    /// A ready instruction that does not grow the pressure, or else one worth making ready, or else the head.
    fn pick(&self) -> Option<Node> {
        let head = self.worklist.last()?;
        let mut shrinking = None;
        for standing in self.worklist.iter().rev().take(REACH) {
            let (node, change) = (standing.node.0, self.live.changes[standing.node.0].0);
            if change.iter().fold(false, |grows, &lanes| grows | (lanes > 0)) {
                continue;
            }
            if self.entries[node].waiting == 0 {
                return Some(node);
            }
            if shrinking.is_none() && standing.urgency == head.urgency && change.iter().sum::<i32>() < 0 {
                shrinking = Some(node);
            }
        }
        shrinking.or(Some(head.node.0))
    }

    fn place(&mut self, node: Node) {
        self.unlist(node);
        self.entries[node].stage = Stage::Placed;
        self.live.place(node, |_, _| {});
        let depth = self.entries[node].standing.depth + 1;
        for edge in self.graph.successors(node) {
            self.entries[edge.node].waiting -= 1;
            let Entry { standing, stage, waiting } = self.entries[edge.node];
            if edge.kind == Kind::True && depth > standing.depth {
                self.list(Standing { depth, length: standing.length - standing.depth + depth, ..standing });
            } else if stage == Stage::Unseen && (edge.kind == Kind::True || waiting == 0) {
                self.list(standing);
            }
        }
    }

    /// Puts `node` above all others, and what it waits for above that.
    fn promote(&mut self, node: Node) {
        self.list(Standing { urgency: self.urgency + 1, ..self.entries[node].standing });
        self.urgency += 2;
        self.unvisited.push(node);
        while let Some(node) = self.unvisited.pop() {
            for edge in self.graph.predecessors(node) {
                let entry = &mut self.entries[edge.node];
                let standing = Standing { urgency: self.urgency, ..entry.standing };
                match entry.stage {
                    _ if standing == entry.standing => {}
                    Stage::Placed => {}
                    Stage::Listed => self.list(standing),
                    Stage::Unseen => {
                        entry.standing = standing;
                        self.unvisited.push(edge.node);
                    }
                }
            }
        }
    }

    /// Puts an instruction on the worklist, or moves it there.
    fn list(&mut self, standing: Standing) {
        let node = standing.node.0;
        self.unlist(node);
        (self.entries[node].standing, self.entries[node].stage) = (standing, Stage::Listed);
        self.worklist.insert(self.worklist.partition_point(|other| *other < standing), standing);
    }

    fn unlist(&mut self, node: Node) {
        let entry = &self.entries[node];
        if entry.stage == Stage::Listed {
            self.worklist.remove(self.worklist.partition_point(|other| *other < entry.standing));
        }
    }
}
