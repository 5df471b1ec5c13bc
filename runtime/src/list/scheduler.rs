//! The scheduling loop.

use index_vec::IndexVec;

use super::packet::{Admission, Packet};
use super::pairs::Pairs;
use super::rank::{Candidate, Heuristic, Key, Rank, SourceOrder};
use super::ready::{Entry, Ready};
use crate::code::Inst;
use crate::graph::{self, Graph, Kind, Mode, Node, Pair};
use crate::machine::latency::Latencies;

/// The most ready instructions that are candidates at once. Far fewer fit in registers, and the limit keeps a
/// wide block linear.
const MAX_CANDIDATES: usize = 100;

/// The [work](Scheduler::work) of issuing an instruction or closing a cycle, beside 1 for looking at a node.
const ISSUE_WORK: u64 = 8;

/// When to give up on pairs that may be impossible.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The most times to go back after a missed pin.
    pub(crate) misses: u32,
    /// The last cycle for an instruction that follows no other.
    pub(crate) last_cycle: u32,
    /// The most [work](Scheduler::work).
    pub(crate) work: u64,
}

/// Which of the [`Limits`] was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The misses, or the work.
    Misses,
    Late,
}

/// When each node issues.
#[derive(Clone, Debug)]
pub(crate) struct Timetable {
    /// The instructions, in order of issue.
    pub(crate) order: Vec<Node>,
    /// By node, shadows included.
    pub(crate) cycles: IndexVec<Node, u32>,
    /// The instructions that need another variant, each with its position.
    pub(crate) variants: Vec<(Node, usize)>,
}

/// How far one node has come.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// Its predecessors that have not issued, a pair's lead included.
    pub(super) waiting: u32,
    /// The earliest cycle that those which have issued allow, or that it was put back to.
    pub(super) tick: u32,
    pub(super) cycle: Option<u32>,
    /// How closely it depends on a predecessor, and how many instructions had issued with that one.
    pub(super) dependence: (u8, u32),
    /// The keys that never change.
    pub(super) rank: Rank,
}

/// Schedules one graph from the top, cycle by cycle.
pub(crate) struct Scheduler<'a> {
    pub(super) graph: &'a Graph<'a>,
    pub(super) states: IndexVec<Node, State>,
    pub(super) order: Vec<Node>,
    pub(super) now: u32,
    pub(super) pairs: Pairs,
    pub(super) packet: Packet<'a>,
    pub(super) ready: Ready,
    pub(super) candidates: Vec<Candidate>,
    /// A count that grows with the time spent.
    pub(crate) work: u64,
    limits: Limits,
    misses: u32,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(graph: &'a Graph<'a>) -> Self {
        let mut pairs = Pairs::default();
        for &pair in graph.shadows() {
            pairs.add(pair, graph.node_count());
        }
        Self {
            graph,
            states: IndexVec::with_capacity(graph.node_count()),
            order: Vec::with_capacity(graph.inst_count()),
            now: 0,
            pairs,
            packet: Packet::new(graph),
            // A lead that is out of view could make another pair miss for ever. One shadow is only the branch's.
            ready: Ready::new(if graph.shadows().len() > 1 { usize::MAX } else { MAX_CANDIDATES }),
            candidates: Vec::with_capacity(32),
            work: 0,
            limits: Limits { misses: u32::MAX, last_cycle: u32::MAX, work: u64::MAX },
            misses: 0,
        }
    }

    /// Makes `follower` issue exactly `distance` cycles after `lead`, a lower node. Both are copies of one
    /// instruction, so from now on none changes its variant.
    pub(crate) fn tie(mut self, lead: Node, follower: Node, distance: u32) -> Self {
        self.pairs.add(Pair { lead, follower, distance }, self.graph.node_count());
        self.packet.keep_variants();
        self.ready = Ready::new(usize::MAX);
        self
    }

    /// Keeps `lead` from issuing before `cycle`, because its followers would be bound to miss.
    pub(crate) fn hold(mut self, lead: Node, cycle: u32) -> Self {
        self.pairs.hold(lead, cycle);
        self
    }

    pub(crate) fn limit(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Schedules a graph without ties, which cannot fail.
    pub(crate) fn complete(mut self, heuristic: &mut impl Heuristic) -> Timetable {
        let outcome = self.fill_cycles(heuristic);
        debug_assert_eq!(outcome, Ok(()));
        self.timetable()
    }

    /// Issues the instructions of a graph without pairs in the order that they have, each as soon as it can.
    pub(crate) fn keep_order(mut self) -> Timetable {
        self.ready = Ready::new(1);
        self.complete(&mut SourceOrder)
    }

    /// Schedules the graph from the state `entry`, within the limits. Gives the instructions in order of issue, each
    /// with its cycle and its units.
    pub(super) fn run_from(
        mut self,
        entry: &'a graph::State<'a>,
        heuristic: &mut impl Heuristic,
    ) -> Result<Vec<Inst>, Failure> {
        self.packet.start_from(entry);
        for node in self.graph.nodes() {
            self.pairs.hold(node, self.graph.release_time(entry, node));
        }
        self.fill_cycles(heuristic).map(|()| self.packet.issued)
    }

    /// Schedules the graph within the limits.
    pub(crate) fn run(&mut self, heuristic: &mut impl Heuristic) -> Result<Timetable, Failure> {
        self.fill_cycles(heuristic).map(|()| self.timetable())
    }

    fn fill_cycles(&mut self, heuristic: &mut impl Heuristic) -> Result<(), Failure> {
        self.restart(heuristic);
        while self.order.len() < self.graph.inst_count() || self.pairs.has_pins() {
            while let Some((node, admission)) = self.choose(heuristic) {
                self.issue(node, admission, heuristic);
                heuristic.issued(node);
            }
            match self.close_cycle() {
                _ if self.work > self.limits.work => return Err(Failure::Misses),
                Some(_) if self.misses == self.limits.misses => return Err(Failure::Misses),
                Some(lead) => {
                    self.misses += 1;
                    self.rewind(lead, heuristic);
                }
                None if self.now == self.limits.last_cycle && self.has_unpinned() => return Err(Failure::Late),
                None => self.advance(),
            }
        }
        Ok(())
    }

    pub(super) fn issue(&mut self, node: Node, admission: Admission, heuristic: &impl Heuristic) {
        debug_assert!(self.states[node].waiting == 0 && self.states[node].cycle.is_none(), "{node:?} is ready");
        self.work += ISSUE_WORK;
        self.packet.issue(node, admission);
        self.ready.remove(node);
        self.states[node].cycle = Some(self.now);
        self.order.push(node);
        for edge in self.graph.successors(node) {
            // For `Key::LastIssued`: a latency of one costs nothing to follow, and a true dependence costs the most.
            let closeness = if edge.latency == 1 { 0 } else { 1 + u8::from(edge.kind == Kind::True) };
            self.states[edge.node].dependence = (closeness, self.order.len() as u32);
            self.release(edge.node, edge.latency, heuristic);
        }
        if !self.pairs.is_empty() {
            self.pin_followers(node, heuristic);
        }
    }

    /// Tells `node` that a predecessor issues now.
    #[inline]
    pub(super) fn release(&mut self, node: Node, latency: u32, heuristic: &impl Heuristic) {
        let state = &mut self.states[node];
        state.tick = state.tick.max(self.now.saturating_add(latency));
        state.waiting -= 1;
        if state.waiting == 0 {
            self.make_ready(node, heuristic);
        }
    }

    fn make_ready(&mut self, node: Node, heuristic: &impl Heuristic) {
        if node.index() < self.graph.inst_count() {
            let (precedence, priority) = (heuristic.precedence(self.graph, node), self.graph.priority(node));
            self.ready.insert(Entry { precedence, node, priority });
        }
    }

    pub(super) fn advance(&mut self) {
        self.packet.advance();
        self.now += 1;
        self.work += ISSUE_WORK;
    }

    /// Goes to cycle 0, with nothing issued.
    pub(super) fn restart(&mut self, heuristic: &impl Heuristic) {
        let graph = self.graph;
        let latencies = Latencies::new(graph.function().machine, Mode::Block);
        self.states.clear();
        self.states.extend((0..graph.node_count()).map(Node::new).map(|node| {
            let is_follower = self.pairs.is_follower(node);
            let waiting = graph.predecessors(node).len() as u32 + u32::from(is_follower);
            State { waiting, rank: Rank::default().high(Key::Pinned, is_follower.into()), ..State::default() }
        }));
        for (lead, cycle) in self.pairs.holds() {
            self.states[lead].tick = cycle;
        }
        self.order.clear();
        self.ready.clear();
        self.packet.reset();
        self.now = 0;
        for node in graph.nodes() {
            let state = &mut self.states[node];
            state.rank = (state.rank.high(Key::Priority, graph.priority(node)))
                .low(Key::ModelOrder, heuristic.position(node).unwrap_or(0))
                .high(Key::Successors, graph.successors(node).len() as u32)
                .high(Key::Latency, latencies.own(graph.inst(node)))
                .low(Key::SourceOrder, node.raw());
            if state.waiting == 0 {
                self.make_ready(node, heuristic);
            }
        }
    }

    fn has_unpinned(&self) -> bool {
        self.graph.nodes().any(|node| self.states[node].cycle.is_none() && !self.pairs.is_follower(node))
    }

    fn timetable(&mut self) -> Timetable {
        let cycles = self.states.iter().map(|state| state.cycle.unwrap_or(self.now)).collect();
        Timetable { order: std::mem::take(&mut self.order), cycles, variants: self.packet.changed_variants() }
    }
}
