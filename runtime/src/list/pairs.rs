//! Pairs of nodes at a fixed distance: pinning the follower, foreseeing a miss, and going back after one.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::packet::Admission;
use super::rank::Heuristic;
use super::scheduler::Scheduler;
use crate::graph::{Node, Pair};

/// The most nodes that one estimate looks at. Beyond them it stays a lower bound. It is the size of the
/// largest loop body, so an estimate can see one whole iteration.
const ESTIMATE_BUDGET: u32 = 400;

/// The pairs of one block. Its tables are empty until there is one.
#[derive(Default)]
pub(super) struct Pairs {
    led_by: IndexVec<Node, SmallVec<[Pair; 2]>>,
    following: IndexVec<Node, Option<Pair>>,
    /// The pairs whose lead has issued and whose follower's cycle has not ended, each with that cycle.
    pins: Vec<(Pair, u32)>,
    feeds_pin: IndexVec<Node, bool>,
    /// Leads that were put back after a miss: how many instructions had issued, the lead, and its earliest cycle.
    holds: Vec<(usize, Node, u32)>,
    /// Estimates, each with the number of the question that it answers.
    estimates: IndexVec<Node, (u32, u32)>,
    questions: u32,
}

impl Pairs {
    pub(super) fn add(&mut self, pair: Pair, nodes: usize) {
        if self.is_empty() {
            self.led_by = index_vec![SmallVec::new(); nodes];
            self.following = index_vec![None; nodes];
            self.feeds_pin = index_vec![false; nodes];
            self.estimates = index_vec![(0, 0); nodes];
        }
        self.led_by[pair.lead].push(pair);
        self.following[pair.follower] = Some(pair);
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.following.is_empty()
    }

    #[inline]
    pub(super) fn is_follower(&self, node: Node) -> bool {
        self.following.get(node).is_some_and(Option::is_some)
    }

    #[inline]
    pub(super) fn feeds_pin(&self, node: Node) -> bool {
        self.feeds_pin.get(node) == Some(&true)
    }

    pub(super) fn has_pins(&self) -> bool {
        !self.pins.is_empty()
    }

    /// Keeps `lead` from issuing before `cycle`, however far the scheduler goes back.
    pub(super) fn hold(&mut self, lead: Node, cycle: u32) {
        self.holds.push((0, lead, cycle));
    }

    /// The cycle before which each lead that has missed may not issue.
    pub(super) fn holds(&self) -> impl Iterator<Item = (Node, u32)> + '_ {
        self.holds.iter().map(|&(_, lead, cycle)| (lead, cycle))
    }

    /// The first lead of the chain of pairs that `node` belongs to. Only that one is free to move.
    fn root(&self, mut node: Node) -> Node {
        while let Some(pair) = self.following[node] {
            node = pair.lead;
        }
        node
    }
}

impl Scheduler<'_> {
    /// Pins the followers of `lead`, which issues now, and favours what they wait for.
    pub(super) fn pin_followers(&mut self, lead: Node, heuristic: &impl Heuristic) {
        for pair in self.pairs.led_by[lead].clone() {
            self.pairs.pins.push((pair, self.now + pair.distance));
            self.release(pair.follower, pair.distance, heuristic);
            // Everything that the follower still waits for becomes urgent, however indirectly.
            let mut pending = vec![pair.follower];
            while let Some(node) = pending.pop() {
                if self.states[node].cycle.is_none() && !std::mem::replace(&mut self.pairs.feeds_pin[node], true) {
                    pending.extend(self.graph.predecessors(node).iter().map(|edge| edge.node));
                }
            }
        }
    }

    /// The cycles by which some follower of `lead` is bound to be late, if `lead` issues now.
    pub(super) fn foreseen_miss(&mut self, lead: Node) -> u32 {
        if self.pairs.is_empty() || self.pairs.is_follower(lead) {
            return 0;
        }
        let width = u32::from(self.graph.function().machine.issue_width.max(1));
        let pairs = self.pairs.led_by[lead].clone();
        let lateness = |pair: Pair| {
            // More predecessors than there are issue slots until then need no closer look.
            if self.states[pair.follower].waiting > (pair.distance + 1) * width + 1 {
                return 1;
            }
            self.pairs.questions += 1;
            self.pairs.estimates[lead] = (self.pairs.questions, self.now);
            self.estimate(pair.follower, &mut { ESTIMATE_BUDGET }).saturating_sub(self.now + pair.distance)
        };
        pairs.into_iter().map(lateness).max().unwrap_or(0)
    }

    /// The earliest cycle that dependences alone allow `node`.
    fn estimate(&mut self, node: Node, budget: &mut u32) -> u32 {
        let (question, estimate) = self.pairs.estimates[node];
        if question == self.pairs.questions {
            return estimate;
        }
        self.work += 1;
        let mut earliest = self.states[node].tick.max(self.now);
        let edges = self.graph.predecessors(node).iter().map(|edge| (edge.node, edge.latency));
        for (before, latency) in edges.chain(self.pairs.following[node].map(|pair| (pair.lead, pair.distance))) {
            if self.states[before].cycle.is_none() && *budget > 0 {
                *budget -= 1;
                earliest = earliest.max(self.estimate(before, budget).saturating_add(latency));
            }
        }
        self.pairs.estimates[node] = (self.pairs.questions, earliest);
        earliest
    }

    /// Closes the cycle with the shadows that are due. If a pin was missed, gives the oldest lead to blame.
    pub(super) fn close_cycle(&mut self) -> Option<Node> {
        let mut missed = SmallVec::<[Node; 4]>::new();
        for (pair, _) in self.pairs.pins.extract_if(.., |pin| pin.1 == self.now) {
            let state = &mut self.states[pair.follower];
            // A shadow takes no unit, so it "issues" here if its dependences allow. An instruction has done so, or missed.
            if pair.follower.index() >= self.graph.inst_count() && state.waiting == 0 && state.tick <= self.now {
                state.cycle = Some(self.now);
            } else if state.cycle.is_none() {
                missed.push(pair.lead);
            }
        }
        missed.into_iter().map(|lead| self.pairs.root(lead)).min_by_key(|&lead| (self.states[lead].cycle, lead))
    }

    /// Goes back to just before `lead` issued, and holds it for a cycle. Replaying costs less than saving states.
    pub(super) fn rewind(&mut self, lead: Node, heuristic: &impl Heuristic) {
        let mut history: Vec<_> = self.order.iter().map(|&node| (node, self.states[node].cycle.unwrap_or(0))).collect();
        let kept = history.iter().position(|issue| issue.0 == lead).unwrap_or(0);
        let resume = self.states[lead].cycle.unwrap_or(0);
        history.truncate(kept);
        log::trace!("cycle {}: a pin is missed; back to cycle {resume}, without {lead:?}", self.now);
        // Holds that were placed after that point answered choices that are now undone.
        self.pairs.holds.retain(|hold| hold.0 <= kept);
        self.pairs.holds.push((kept, lead, resume + 1));
        self.pairs.pins.clear();
        self.pairs.feeds_pin.raw.fill(false);
        self.restart(heuristic);
        for (node, cycle) in history {
            self.skip_to(cycle);
            self.issue(node, Admission::default(), heuristic);
        }
        self.skip_to(resume);
    }

    fn skip_to(&mut self, cycle: u32) {
        while self.now < cycle {
            self.close_cycle();
            self.advance();
        }
    }
}
