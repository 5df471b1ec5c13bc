//! The changes that a search tries.
//!
//! One instruction moves up or down. In a tight order it seldom gets far alone, so it may take along whatever it
//! depends on, or whatever depends on it.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use crate::graph::{Graph, Node};
use crate::random::Random;

/// The longest moves pass two to this power instructions.
const MAX_SCALE: usize = 6;

/// An order that obeys a graph, with the means to change it and to change it back.
pub(super) struct Sequence<'a> {
    graph: &'a Graph<'a>,
    /// For each position, those that its instruction may move among.
    bounds: Vec<Range<u32>>,
    pub(super) order: Vec<Node>,
    /// The last move in which each instruction was tied to one that moved.
    tied: IndexVec<Node, u64>,
    moves: u64,
    /// What the last move replaced.
    replaced: Vec<Node>,
    carried: Vec<Node>,
    passed: Vec<Node>,
}

impl<'a> Sequence<'a> {
    /// The order of `graph` as it is. Each stays within its part of `movable`, if it is in one.
    pub(super) fn new(graph: &'a Graph<'a>, movable: &[Range<usize>]) -> Self {
        let mut bounds: Vec<_> = graph.nodes().map(|node| node.raw()..node.raw() + 1).collect();
        for part in movable {
            bounds[part.clone()].fill(part.start as u32..part.end as u32);
        }
        let (order, tied) = (graph.nodes().collect(), index_vec![0; graph.node_count()]);
        Self { graph, bounds, order, tied, moves: 0, replaced: Vec::new(), carried: Vec::new(), passed: Vec::new() }
    }

    /// Makes a move, and gives the positions that changed. There may be none.
    pub(super) fn step(&mut self, random: &mut Random) -> Range<usize> {
        // Each power of two is as likely a range for the distance. One move in four takes its dependences along.
        let from = random.below(self.order.len());
        let scale = 2 << random.below(MAX_SCALE);
        let (distance, coins) = (1 + random.below(scale), random.next());
        let (is_up, carries) = (coins & 1 == 0, coins & 6 == 0);
        let bounds = &self.bounds[from];
        let room = if is_up { from - bounds.start as usize } else { bounds.end as usize - 1 - from };

        let reached = self.partition(from, distance.min(room), is_up, carries);
        let window = if is_up { from - reached..from + 1 } else { from..from + reached + 1 };
        self.replaced.clear();
        if self.passed.is_empty() {
            return from..from;
        }
        self.replaced.extend(&self.order[window.clone()]);
        // Both lists run away from `from`, so for a move up the window is written backwards.
        let slots = &mut self.order[window.clone()];
        let (passed, carried) = slots.split_at_mut(self.passed.len());
        passed.copy_from_slice(&self.passed);
        carried.copy_from_slice(&self.carried[..carried.len()]);
        if is_up {
            slots.reverse();
        }
        window
    }

    /// Walks up to `distance` positions away from `from`, and parts the instructions into those that move and those
    /// that they pass, each in the order met. Gives the distance to the last that is passed.
    fn partition(&mut self, from: usize, distance: usize, is_up: bool, carries: bool) -> usize {
        self.moves += 1;
        self.carried.clear();
        self.passed.clear();
        self.tied[self.order[from]] = self.moves;
        let mut reached = 0;
        for offset in 0..=distance {
            let node = self.order[if is_up { from - offset } else { from + offset }];
            if self.tied[node] != self.moves {
                self.passed.push(node);
                reached = offset;
            } else if carries || offset == 0 {
                self.carried.push(node);
                let edges = if is_up { self.graph.predecessors(node) } else { self.graph.successors(node) };
                for edge in edges {
                    self.tied[edge.node] = self.moves;
                }
            } else {
                break;
            }
        }
        reached
    }

    /// Takes back the last move, which changed `window`.
    pub(super) fn undo(&mut self, window: Range<usize>) {
        self.order[window].copy_from_slice(&self.replaced);
    }
}
