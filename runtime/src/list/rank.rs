//! The order in which candidates are preferred, and the interface through which a heuristic has its say.

use index_vec::{IndexVec, index_vec};

use crate::code::{Origin, Phase, Reason};
use crate::graph::{Graph, Node};

/// What a list scheduler asks of the algorithm that guides it.
pub(crate) trait Heuristic {
    /// What becomes of a candidate that cannot issue now.
    fn hazards(&self) -> Hazards;

    /// Where `node` stands in the model schedule, if there is one.
    fn position(&self, _node: Node) -> Option<u32> {
        None
    }

    /// When too many instructions are ready, those with the lowest of this are the candidates.
    fn precedence(&self, graph: &Graph<'_>, node: Node) -> u32 {
        self.position(node).unwrap_or(u32::MAX - graph.priority(node))
    }

    /// What issuing `node` now would cost, in cycles.
    fn cost(&self, _node: Node) -> i32 {
        0
    }

    /// Revises the costs, in view of all the candidates.
    fn revise(&self, _candidates: &mut [Candidate]) {}

    /// Promises that revised costs are never negative, and that a candidate is of no account
    /// - if its cost is positive, and no lower than that of one with a higher priority that can issue now;
    /// - if its priority is more than this far below that of a free one that can issue now.
    ///
    /// It only saves time: `None` is always right.
    fn reach(&self) -> Option<u32> {
        None
    }

    /// Learns that `node` has issued. A heuristic that keeps count cannot be used with pairs, which undo issues.
    fn issued(&mut self, _node: Node) {}

    /// Learns that `chosen` is preferred in `cycle`. `rival` gives the best of the others, and the key that decided.
    fn preferred(&mut self, _cycle: u32, _chosen: Candidate, _rival: impl FnOnce() -> Option<(Node, Key)>) {}
}

/// What becomes of an instruction whose predecessors have issued, but which cannot issue now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hazards {
    /// It is no candidate.
    Prune,
    /// It is a candidate with a delay: the wait for its operands, or 1 if a unit is busy. To choose it is to stall.
    Delay,
    /// Likewise, but units are never busy.
    IgnoreUnits,
}

/// Prefers the longest path to the end of the block, whatever that does to registers.
pub(crate) struct CriticalPath;

impl Heuristic for CriticalPath {
    fn hazards(&self) -> Hazards {
        Hazards::Prune
    }

    fn reach(&self) -> Option<u32> {
        Some(0)
    }
}

/// Prefers what comes first.
pub(super) struct SourceOrder;

impl Heuristic for SourceOrder {
    fn hazards(&self) -> Hazards {
        Hazards::Prune
    }

    fn position(&self, node: Node) -> Option<u32> {
        Some(node.raw())
    }
}

/// When an instruction that no pass has planned is due: after all others, with room to subtract latencies.
const UNPLANNED: i32 = i32::MAX / 2;

/// Prefers what is due first: in the cycle that an earlier pass planned for it, or sooner for a successor's sake.
pub(super) struct Planned(IndexVec<Node, i32>);

impl Planned {
    pub(super) fn of(graph: &Graph<'_>) -> Self {
        let mut due = index_vec![UNPLANNED; graph.node_count()];
        for node in graph.nodes().rev() {
            let inst = graph.inst(node);
            let is_new = inst.origin == Origin::Added(Reason::Frame) && graph.function().phase == Phase::Allocated;
            let planned = if is_new { UNPLANNED } else { inst.cycle as i32 };
            due[node] =
                graph.successors(node).iter().map(|edge| due[edge.node] - edge.latency as i32).fold(planned, i32::min);
        }
        Self(due)
    }
}

impl Heuristic for Planned {
    fn hazards(&self) -> Hazards {
        Hazards::Prune
    }

    fn precedence(&self, _graph: &Graph<'_>, node: Node) -> u32 {
        self.0[node].max(0) as u32
    }

    fn revise(&self, candidates: &mut [Candidate]) {
        let first = candidates.iter().map(|candidate| self.0[candidate.node]).min().unwrap_or(0);
        for candidate in candidates {
            candidate.cost = self.0[candidate.node] - first;
        }
    }
}

/// An instruction that could be chosen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) node: Node,
    pub(crate) priority: u32,
    /// The cycles until it can issue.
    pub(crate) delay: u32,
    /// What the heuristic charges for issuing it now, in cycles.
    pub(crate) cost: i32,
}

/// The keys by which candidates are compared, the most important first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// It is pinned to this cycle.
    Pinned,
    /// The sum of its excess cost and its delay is lower.
    Cost,
    /// Its delay is shorter.
    Delay,
    /// A pinned instruction waits for it.
    FeedsPin,
    /// Its path to the end of the block is longer.
    Priority,
    /// It depends less on the instruction that issued last.
    LastIssued,
    /// It comes earlier in the model schedule.
    ModelOrder,
    /// More instructions wait for it.
    Successors,
    /// Its latency is longer.
    Latency,
    /// It comes earlier in the source.
    SourceOrder,
    /// The other ranks higher, but more instructions fit in the cycle if this one goes first.
    LookAhead,
}

/// Each key with its width in a [`Rank`]. They fill its 128 bits, and a value that is too large saturates.
const FIELDS: [(Key, u32); 10] = [
    (Key::Pinned, 1),
    (Key::Cost, 18),
    (Key::Delay, 16),
    (Key::FeedsPin, 1),
    (Key::Priority, 24),
    (Key::LastIssued, 2),
    (Key::ModelOrder, 24),
    (Key::Successors, 10),
    (Key::Latency, 8),
    (Key::SourceOrder, 24),
];

impl Key {
    /// The number of bits below each key's.
    const SHIFTS: [u32; FIELDS.len()] = {
        let mut shifts = [0; FIELDS.len()];
        let mut index = FIELDS.len() - 1;
        while index > 0 {
            shifts[index - 1] = shifts[index] + FIELDS[index].1;
            index -= 1;
        }
        shifts
    };

    #[inline]
    fn limit(self) -> u32 {
        (1 << FIELDS[self as usize].1) - 1
    }
}

/// All of a candidate's keys in one number, so that one comparison ranks two. The lower is preferred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u128);

impl Rank {
    /// Sets a key of which less is better.
    #[inline]
    pub(super) fn low(self, key: Key, value: u32) -> Self {
        Self(self.0 | u128::from(value.min(key.limit())) << Key::SHIFTS[key as usize])
    }

    /// Sets a key of which more is better.
    #[inline]
    pub(super) fn high(self, key: Key, value: u32) -> Self {
        self.low(key, key.limit().saturating_sub(value))
    }

    /// Sets the keys that a heuristic decides.
    #[inline]
    pub(super) fn costing(self, cost: i32, delay: u32) -> Self {
        let biased = (Key::Cost.limit() / 2).saturating_add(delay).saturating_add_signed(cost);
        self.low(Key::Cost, biased).low(Key::Delay, delay)
    }

    /// The first key in which the two differ.
    pub(super) fn deciding_key(self, other: Self) -> Key {
        let differs = |&key: &Key| (self.0 ^ other.0) >> Key::SHIFTS[key as usize] != 0;
        FIELDS.iter().map(|field| field.0).find(differs).unwrap_or(Key::SourceOrder)
    }
}
