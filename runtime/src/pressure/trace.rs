//! The reason for each of a scheduler's choices.

use std::fmt;

use crate::graph::{Graph, Node};
use crate::list::{Candidate, Hazards, Heuristic, Key};

/// One time that an instruction was preferred to all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The cycle.
    pub cycle: u32,
    /// The instruction.
    pub node: Node,
    /// What the algorithm charged it for registers.
    pub cost: i32,
    /// The cycles until it could issue. If there are any, the scheduler stalled for it and chose again next cycle.
    pub delay: u32,
    /// The best of the other candidates, and the key that decided against it.
    pub rival: Option<(Node, Key)>,
}

impl fmt::Display for Choice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.delay == 0 { "issue" } else { "stall for" };
        write!(out, "cycle {}: {verb} {:?} (cost {}, delay {})", self.cycle, self.node, self.cost, self.delay)?;
        self.rival.map_or(Ok(()), |(rival, key)| write!(out, ", ahead of {rival:?} by {key:?}"))
    }
}

/// A heuristic whose choices are written down. It claims no reach, so that every rival is looked at.
pub(super) struct Traced<'a, H> {
    pub(super) heuristic: H,
    pub(super) choices: &'a mut Vec<Choice>,
}

impl<H: Heuristic> Heuristic for Traced<'_, H> {
    fn hazards(&self) -> Hazards {
        self.heuristic.hazards()
    }

    fn position(&self, node: Node) -> Option<u32> {
        self.heuristic.position(node)
    }

    fn precedence(&self, graph: &Graph<'_>, node: Node) -> u32 {
        self.heuristic.precedence(graph, node)
    }

    fn cost(&self, node: Node) -> i32 {
        self.heuristic.cost(node)
    }

    fn revise(&self, candidates: &mut [Candidate]) {
        self.heuristic.revise(candidates);
    }

    fn issued(&mut self, node: Node) {
        self.heuristic.issued(node);
    }

    fn preferred(&mut self, cycle: u32, chosen: Candidate, rival: impl FnOnce() -> Option<(Node, Key)>) {
        self.choices.push(Choice { cycle, node: chosen.node, cost: chosen.cost, delay: chosen.delay, rival: rival() });
    }
}
