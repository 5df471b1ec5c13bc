//! Choosing the next instruction of a cycle.
//!
//! By definition every ready instruction is priced and ranked. Mostly the choice is plain from the few with the
//! highest priority, so those are looked at first.

use std::cmp::{Ordering, Reverse};

use smallvec::SmallVec;

use super::lookahead;
use super::packet::{Admission, Packet};
use super::rank::{Candidate, Hazards, Heuristic, Key, Rank};
use super::scheduler::{Scheduler, State};
use crate::graph::Node;

impl Scheduler<'_> {
    /// The next instruction of this cycle, or `None` to end it.
    pub(super) fn choose(&mut self, heuristic: &mut impl Heuristic) -> Option<(Node, Admission)> {
        if self.packet.free_slots() == 0 {
            return None;
        }
        loop {
            let chosen = self.preferred(heuristic)?;
            // A lead whose follower is bound to miss would only make the scheduler come back here, so it waits instead.
            let lateness = self.foreseen_miss(chosen.node);
            if lateness == 0 {
                heuristic.preferred(self.now, chosen, || self.rival(chosen));
                return (chosen.delay == 0).then(|| (chosen.node, self.packet.admit(chosen.node).unwrap_or_default()));
            }
            log::trace!("cycle {}: {:?} is held for {lateness}, since a follower would be late", self.now, chosen.node);
            self.states[chosen.node].tick = self.now.saturating_add(lateness);
        }
    }

    /// The candidate that `heuristic` prefers, if one is ready. Where that is bound to be a stall, it may be `None`.
    #[inline]
    fn preferred(&mut self, heuristic: &impl Heuristic) -> Option<Candidate> {
        let slots = if self.looks_ahead(heuristic.hazards()) { self.packet.free_slots() } else { 1 };
        // The short way. With one slot, the best candidate goes. With two it goes as well, unless the second best could
        // only share the cycle by going first. A pin outranks priority, so with pins every candidate has to be seen.
        if slots <= 2
            && !self.pairs.has_pins()
            && let Some(reach) = heuristic.reach()
        {
            if !self.shortlist(heuristic, slots, reach) {
                return None;
            }
            heuristic.revise(&mut self.candidates);
            let best = self.best(None)?;
            if slots == 1 || !self.best(Some(best.node)).is_some_and(|second| self.must_lead(second.node, best.node)) {
                return Some(best);
            }
        }
        self.gather(heuristic);
        heuristic.revise(&mut self.candidates);
        if slots > 1 { self.look_ahead() } else { self.best(None) }
    }

    /// Lists every candidate.
    fn gather(&mut self, heuristic: &impl Heuristic) {
        self.candidates.clear();
        for (priority, node) in self.ready.by_priority() {
            if let Some(delay) = self.states[node].delay(node, self.now, &self.packet, heuristic.hazards()) {
                self.candidates.push(Candidate { node, priority, delay, cost: heuristic.cost(node) });
            }
            self.work += 1;
        }
    }

    /// Lists the candidates that have a bearing on which are the best `wanted`. Returns `false` if a stall is certain.
    #[inline]
    fn shortlist(&mut self, heuristic: &impl Heuristic, mut wanted: usize, reach: u32) -> bool {
        let (now, hazards) = (self.now, heuristic.hazards());
        if hazards != Hazards::Prune {
            let can_issue =
                |(_, node): (u32, Node)| self.states[node].delay(node, now, &self.packet, hazards) == Some(0);
            if !self.ready.by_priority().any(can_issue) {
                return false;
            }
        }
        self.candidates.clear();
        // Walk down by priority, and use the two promises of `Heuristic::reach`. Once enough free candidates can issue,
        // nothing below `floor` matters. Nor does one that costs no less than `cheapest`, which has a higher priority.
        let (mut floor, mut cheapest) = (0, (i32::MAX, 0));
        for (priority, node) in self.ready.by_priority() {
            if priority < floor {
                break;
            }
            let cost = heuristic.cost(node);
            if cost > 0 && cost >= cheapest.0 && priority < cheapest.1 {
                continue;
            }
            let Some(delay) = self.states[node].delay(node, now, &self.packet, hazards) else { continue };
            self.candidates.push(Candidate { node, priority, delay, cost });
            if delay == 0 && cost < cheapest.0 {
                cheapest = (cost, priority);
            }
            if delay == 0 && cost <= 0 && wanted > 0 {
                wanted -= 1;
                floor = if wanted == 0 { priority.saturating_sub(reach) } else { 0 };
            }
        }
        true
    }

    /// Whether `second` can share this cycle with `best` only by going first.
    fn must_lead(&self, second: Node, best: Node) -> bool {
        let (automata, state) = (&self.graph.function().machine.automata, self.packet.occupancy());
        let [second, best] = [second, best].map(|node| self.packet.class(node, Admission::default()));
        let pair = |first, next| {
            let mut state = state.clone();
            automata.issue(&mut state, first) && automata.accepts(&state, next)
        };
        second != best && !pair(best, second) && pair(second, best)
    }

    /// Looking ahead would undo a heuristic's deliberate stalls, and is of no use where the automata keep the choice
    /// of units open.
    fn looks_ahead(&self, hazards: Hazards) -> bool {
        hazards == Hazards::Prune && !self.graph.function().machine.is_exposed() && self.packet.free_slots() > 1
    }

    /// Ranks the candidates, and gives the one to issue first.
    fn look_ahead(&mut self) -> Option<Candidate> {
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.sort_unstable_by_key(|&candidate| self.rank(candidate));
        self.candidates = candidates;
        let class = |candidate: &Candidate| self.packet.class(candidate.node, Admission::default());
        let classes: SmallVec<[_; 32]> = self.candidates.iter().map(class).collect();
        let (automata, slots) = (&self.graph.function().machine.automata, self.packet.free_slots());
        self.candidates
            .get(lookahead::first_of_best_packet(automata, self.packet.occupancy(), &classes, slots))
            .copied()
    }

    /// The candidate that ranks first, but for `excluded`. Few tie on their price and their priority, so few are ranked.
    #[inline]
    fn best(&self, excluded: Option<Node>) -> Option<Candidate> {
        let has_pins = self.pairs.has_pins();
        let price = |&Candidate { cost, delay, priority, .. }: &Candidate| {
            (cost.saturating_add_unsigned(delay), delay, Reverse(priority))
        };
        let mut others = self.candidates.iter().filter(|candidate| Some(candidate.node) != excluded);
        let (mut best, mut best_rank) = (others.next()?, None);
        for candidate in others {
            match if has_pins { Ordering::Equal } else { price(candidate).cmp(&price(best)) } {
                Ordering::Less => (best, best_rank) = (candidate, None),
                Ordering::Equal => {
                    let rank = self.rank(*candidate);
                    if rank < *best_rank.get_or_insert_with(|| self.rank(*best)) {
                        (best, best_rank) = (candidate, Some(rank));
                    }
                }
                Ordering::Greater => {}
            }
        }
        Some(*best)
    }

    #[inline]
    fn rank(&self, Candidate { node, delay, cost, .. }: Candidate) -> Rank {
        let state = &self.states[node];
        let (closeness, when) = state.dependence;
        (state.rank.costing(cost, delay).high(Key::FeedsPin, self.pairs.feeds_pin(node).into()))
            .low(Key::LastIssued, if when as usize == self.order.len() { closeness.into() } else { 0 })
    }

    /// The best candidate other than `chosen`, and the key that decided against it.
    fn rival(&self, chosen: Candidate) -> Option<(Node, Key)> {
        let others = self.candidates.iter().filter(|other| other.node != chosen.node);
        let ((rank, node), winner) = (others.map(|&other| (self.rank(other), other.node)).min()?, self.rank(chosen));
        Some((node, if rank < winner { Key::LookAhead } else { winner.deciding_key(rank) }))
    }
}

impl State {
    /// The cycles until `node`, whose state this is, can issue, or `None` if it is no candidate. If it finds a unit
    /// busy, it is put back a cycle.
    #[inline(always)]
    fn delay(&mut self, node: Node, now: u32, packet: &Packet<'_>, hazards: Hazards) -> Option<u32> {
        if self.tick <= now && hazards != Hazards::IgnoreUnits && packet.admit(node).is_none() {
            self.tick = now + 1;
        }
        Some(self.tick.saturating_sub(now)).filter(|&delay| delay == 0 || hazards != Hazards::Prune)
    }
}
