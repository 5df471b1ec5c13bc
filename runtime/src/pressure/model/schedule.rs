//! The model schedule: an order that keeps pressure low, and knows nothing of units or of how many registers there are.
//!
//! It finishes what it has begun. The worklist puts first whatever continues the deepest chain, and it also holds
//! instructions that are not ready: to pick one of those is to make everything that it waits for urgent.

use std::cmp::Reverse;

use index_vec::IndexVec;

use crate::graph::{Graph, Kind, Node};
use crate::pressure::live::Live;
use crate::pressure::sets::Counts;

/// How many entries of the worklist a pick looks at. It keeps the time linear in a very wide block, and is as many as
/// the list scheduler has candidates.
const REACH: usize = 100;

/// An instruction's place in the worklist. The greatest is the head.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WorklistKey {
    /// Raised by [`Builder::promote`]; the latest promotion comes first.
    urgency: u32,
    /// Its depth, plus the edges on the longest path from it.
    length: u32,
    /// The longest chain of true edges into it from instructions that are placed.
    depth: u32,
    /// Its [`Graph::priority`].
    priority: u32,
    node: Reverse<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Not on the worklist yet: no input of it has been computed, and it is not ready.
    Unseen,
    Listed,
    Placed,
}

struct Entry {
    key: WorklistKey,
    stage: Stage,
    /// Its predecessors that are not placed.
    waiting: u32,
}

struct Builder<'a> {
    graph: &'a Graph<'a>,
    live: Live<'a>,
    entries: IndexVec<Node, Entry>,
    /// Sorted, with the head last, which is where most changes are.
    worklist: Vec<WorklistKey>,
    /// The highest urgency so far.
    urgency: u32,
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
            let key =
                WorklistKey { urgency: 0, length: 0, depth: 0, priority: graph.priority(node), node: Reverse(node) };
            let waiting = graph.predecessors(node).len() as u32;
            Entry { key, stage: if waiting == 0 { Stage::Listed } else { Stage::Unseen }, waiting }
        };
        let mut entries: IndexVec<Node, Entry> = graph.nodes().map(entry).collect();
        // Every edge leads to a higher node, so one pass backwards finds the longest paths.
        for node in graph.nodes().rev() {
            let tails = graph.successors(node).iter().map(|edge| entries[edge.node].key.length + 1);
            entries[node].key.length = tails.max().unwrap_or(0);
        }
        let mut worklist: Vec<_> = entries.iter().filter(|entry| entry.waiting == 0).map(|entry| entry.key).collect();
        worklist.sort_unstable();
        Self { graph, live, entries, worklist, urgency: 0 }
    }

    /// A ready instruction that does not grow the pressure, or else one worth making ready, or else the head.
    fn pick(&self) -> Option<Node> {
        let head = self.worklist.last()?;
        let mut shrinking = None;
        for key in self.worklist.iter().rev().take(REACH) {
            let (node, change) = (key.node.0, self.live.changes[key.node.0].0);
            if change.iter().fold(false, |grows, &lanes| grows | (lanes > 0)) {
                continue;
            }
            if self.entries[node].waiting == 0 {
                return Some(node);
            }
            // One that frees registers is worth making ready, but not at the expense of a promotion under way.
            if shrinking.is_none() && key.urgency == head.urgency && change.iter().sum::<i32>() < 0 {
                shrinking = Some(node);
            }
        }
        shrinking.or(Some(head.node.0))
    }

    /// Appends `node` to the model schedule.
    fn place(&mut self, node: Node) {
        self.unlist(node);
        self.entries[node].stage = Stage::Placed;
        self.live.place(node, |_, _| {});
        let depth = self.entries[node].key.depth + 1;
        for edge in self.graph.successors(node) {
            self.entries[edge.node].waiting -= 1;
            let Entry { key, stage, waiting } = self.entries[edge.node];
            // A reader of the result continues this chain, and is listed even if it still waits for others. Any other
            // successor is listed only once it is ready.
            if edge.kind == Kind::True && depth > key.depth {
                self.list(WorklistKey { depth, length: key.length - key.depth + depth, ..key });
            } else if stage == Stage::Unseen && (edge.kind == Kind::True || waiting == 0) {
                self.list(key);
            }
        }
    }

    /// Puts `node` above all others, and what it waits for above that.
    fn promote(&mut self, node: Node) {
        self.list(WorklistKey { urgency: self.urgency + 1, ..self.entries[node].key });
        self.urgency += 2;
        let mut unvisited = vec![node];
        // Walk back to the instructions on the worklist that it waits for, through those that are not on it yet.
        while let Some(node) = unvisited.pop() {
            for edge in self.graph.predecessors(node) {
                let entry = &mut self.entries[edge.node];
                let key = WorklistKey { urgency: self.urgency, ..entry.key };
                match entry.stage {
                    _ if key == entry.key => {}
                    Stage::Placed => {}
                    Stage::Listed => self.list(key),
                    Stage::Unseen => {
                        entry.key = key;
                        unvisited.push(edge.node);
                    }
                }
            }
        }
    }

    /// Puts an instruction on the worklist, or moves it there.
    fn list(&mut self, key: WorklistKey) {
        let node = key.node.0;
        self.unlist(node);
        (self.entries[node].key, self.entries[node].stage) = (key, Stage::Listed);
        self.worklist.insert(self.worklist.partition_point(|other| *other < key), key);
    }

    fn unlist(&mut self, node: Node) {
        let entry = &self.entries[node];
        if entry.stage == Stage::Listed {
            self.worklist.remove(self.worklist.partition_point(|other| *other < entry.key));
        }
    }
}
