//! Choosing the next instruction of a cycle.
//!
//! By definition every ready instruction is assessed and ranked. Mostly the choice is plain from the few with the
//! highest priority, so those are looked at first.

use smallvec::SmallVec;

use super::lookahead;
use super::packet::Admission;
use super::rank::{Candidate, Hazards, Heuristic, Key, Rank};
use super::scheduler::Scheduler;
use crate::graph::Node;

impl Scheduler<'_> {
    /// The next instruction of this cycle, or `None` to end it.
    pub(super) fn choose(&mut self, heuristic: &mut impl Heuristic) -> Option<(Node, Admission)> {
        if self.packet.free_slots() == 0 {
            return None;
        }
        loop {
            let chosen = self.plain_choice(heuristic).or_else(|| self.full_choice(heuristic))?;
            let lateness = self.foreseen_miss(chosen.node);
            if lateness == 0 {
                heuristic.preferred(self.now, chosen, || self.rival(chosen));
                return (chosen.delay == 0).then(|| (chosen.node, self.packet.admit(chosen.node).unwrap_or_default()));
            }
            self.states[chosen.node].tick = self.now.saturating_add(lateness);
        }
    }

    /// The choice, if those of the highest priority that can issue now are all free: no other can then rank above
    /// them. Look-ahead over two slots needs the best two, unless it finds that the second should go first.
    fn plain_choice(&mut self, heuristic: &impl Heuristic) -> Option<Candidate> {
        let (hazards, mut floor) = (heuristic.hazards(), 0);
        let wanted = if self.looks_ahead(hazards) { self.packet.free_slots() } else { 1 };
        if wanted > 2 || self.pairs.has_pins() {
            return None;
        }
        self.candidates.clear();
        for (priority, node) in self.ready.by_priority() {
            if priority < floor {
                break;
            }
            if self.states[node].tick <= self.now {
                if !heuristic.is_free(node) {
                    return None;
                } else if self.packet.admit(node).is_some() {
                    self.candidates.push(Candidate { node, delay: 0, cost: 0 });
                    floor = if self.candidates.len() == wanted { priority } else { floor };
                } else {
                    self.states[node].tick = self.now + 1;
                }
            }
        }
        if wanted == 1 {
            self.best()
        } else {
            self.look_ahead().filter(|&first| first == 0).map(|_| self.candidates[0])
        }
    }

    /// The choice among all that are ready. Whatever finds a unit busy is put back a cycle.
    fn full_choice(&mut self, heuristic: &mut impl Heuristic) -> Option<Candidate> {
        let hazards = heuristic.hazards();
        self.candidates.clear();
        for (_, node) in self.ready.by_priority() {
            let tick = &mut self.states[node].tick;
            if *tick <= self.now && hazards != Hazards::IgnoreUnits && self.packet.admit(node).is_none() {
                *tick = self.now + 1;
            }
            let delay = tick.saturating_sub(self.now);
            if delay == 0 || hazards != Hazards::Prune {
                self.candidates.push(Candidate { node, delay, cost: 0 });
            }
        }
        heuristic.assess(&mut self.candidates);
        if self.looks_ahead(hazards) { self.look_ahead().map(|first| self.candidates[first]) } else { self.best() }
    }

    /// Looking ahead would undo a heuristic's deliberate stalls, and is of no use where the automata keep the choice
    /// of units open.
    fn looks_ahead(&self, hazards: Hazards) -> bool {
        hazards == Hazards::Prune && !self.graph.function().machine.is_exposed() && self.packet.free_slots() > 1
    }

    /// Ranks the candidates, and gives the position of the one to issue first.
    fn look_ahead(&mut self) -> Option<usize> {
        if self.candidates.len() < 2 {
            return self.candidates.len().checked_sub(1);
        }
        let mut candidates = std::mem::take(&mut self.candidates);
        candidates.sort_unstable_by_key(|&candidate| self.rank(candidate));
        self.candidates = candidates;
        let class = |candidate: &Candidate| self.packet.class(candidate.node, Admission::default());
        let classes: SmallVec<[_; 32]> = self.candidates.iter().map(class).collect();
        let (automata, slots) = (&self.graph.function().machine.automata, self.packet.free_slots());
        Some(lookahead::first_of_best_packet(automata, self.packet.occupancy(), &classes, slots))
    }

    /// The candidate that ranks first. They are in falling order of priority, and few tie on it and on their price.
    fn best(&self) -> Option<Candidate> {
        let all = self.candidates.iter().copied();
        if self.pairs.has_pins() {
            return all.min_by_key(|&candidate| self.rank(candidate));
        }
        let price = |candidate: &Candidate| (i64::from(candidate.cost) + i64::from(candidate.delay), candidate.delay);
        let (position, first) = all.clone().enumerate().min_by_key(|(_, candidate)| price(candidate))?;
        let level = all.skip(position).take_while(|it| self.graph.priority(it.node) == self.graph.priority(first.node));
        level.filter(|candidate| price(candidate) == price(&first)).min_by_key(|&candidate| self.rank(candidate))
    }

    #[inline]
    fn rank(&self, Candidate { node, delay, cost }: Candidate) -> Rank {
        let state = &self.states[node];
        let (closeness, when) = state.dependence;
        (state.rank.costing(cost, delay).high(Key::FeedsPin, self.pairs.feeds_pin(node).into()))
            .low(Key::LastIssued, if when as usize == self.order.len() { closeness.into() } else { 0 })
    }

    /// The best candidate other than `chosen`, and the key that decided against it.
    fn rival(&self, chosen: Candidate) -> Option<(Node, Key)> {
        let others = self.candidates.iter().filter(|other| other.node != chosen.node);
        let ((rank, node), own) = (others.map(|&other| (self.rank(other), other.node)).min()?, self.rank(chosen));
        Some((node, if rank < own { Key::LookAhead } else { own.deciding_key(rank) }))
    }
}
