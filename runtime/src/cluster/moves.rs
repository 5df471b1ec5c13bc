//! The small changes that annealing tries.
//!
//! Near the shortest length almost every unit is taken, so a lone move would nearly always make a clash. Whoever loses
//! a unit therefore looks for another place within the same move.

use std::ops::RangeInclusive;

use pipewright_mdl::{Alternative, Side};
use smallvec::SmallVec;

use super::price;
use super::problem::{PricedEncoding, VarId, VersionId};
use super::seed::{earliest, latest};
use super::state::{Change, Placement, State, uses};
use crate::graph::Node;
use crate::random::Random;

// The figures here were tuned on the blocks of the C6X corpus. Each trades the reach of a move against its time.

/// How many cycles an instruction moves at once, at most. Further off, its neighbours seldom leave it room.
const REACH: i32 = 3;
/// One shift in this many reaches this many times as far, for an instruction with much slack.
const LONG_SHIFT: usize = 8;
/// How many instructions in a row may lose their place in one move.
const EVICTIONS: usize = 2;
/// A variable with no more mentions than this changes sides whenever it is picked.
const CHEAP_FLIP: usize = 6;
/// How many instructions one move may push along their dependences.
const PUSHES: usize = 4;
/// One move in this many starts at a conflict, or next to one. The others make room elsewhere.
const FOCUS: usize = 3;

#[derive(Clone, Copy)]
enum Move {
    Shift,
    Push,
    Recode,
    ShiftCopy,
    Flip,
}

/// A move is drawn from these. Most change a cycle or a side, which are the two things that are searched for.
const MIX: [Move; 16] = {
    use Move::*;
    [Shift, Shift, Shift, Shift, Shift, Shift, Push, Push, Recode, Recode, ShiftCopy, Flip, Flip, Flip, Flip, Flip]
};

/// Makes random moves on a state. A method that makes one returns whether it kept the dependences and the results' sides.
pub(super) struct Annealer<'p> {
    pub state: State<'p>,
    random: Random,
    /// What undoes the present move.
    journal: Vec<Change>,
}

impl<'p> Annealer<'p> {
    pub fn new(state: State<'p>, random: Random) -> Self {
        Self { state, random, journal: Vec::new() }
    }

    /// Tries as many moves as there are instructions, when a conflict costs `penalty`. Some of them go to where the conflicts are.
    pub fn sweep(&mut self, temperature: i64, penalty: i32) {
        let (ops, conflicting): (_, Vec<_>) = (&self.state.problem.ops, self.state.conflicting().collect());
        for _ in 0..ops.len() {
            let mut node = Node::new(self.random.below(ops.len()));
            if let Some(suspect) = (self.random.below(FOCUS) == 0).then(|| self.pick(&conflicting)).flatten() {
                let neighbours = [&[][..], &ops[suspect].before, &ops[suspect].after][self.random.below(3)];
                node = self.pick(neighbours).map_or(suspect, |edge| edge.0);
            }
            self.step(node, temperature, penalty);
        }
    }

    /// Makes one move, and takes it back if it costs more than `temperature` allows this time.
    fn step(&mut self, node: Node, temperature: i64, penalty: i32) {
        let total = |state: &State<'_>| i64::from(state.conflicts) * i64::from(penalty) + i64::from(state.price);
        let before = total(&self.state);
        let is_sound = match MIX[self.random.below(MIX.len())] {
            Move::Shift => self.shift(node),
            Move::Push => self.push(node),
            Move::Recode => self.recode(node),
            Move::ShiftCopy => self.shift_copy(node),
            Move::Flip => self.flip(node),
        };
        if !is_sound || total(&self.state) - before > self.random.exponential(temperature) {
            while let Some(change) = self.journal.pop() {
                self.state.apply(change);
            }
            debug_assert_eq!(total(&self.state), before, "undoing a move restores the price");
        }
        self.journal.clear();
    }

    fn apply(&mut self, change: Change) {
        self.journal.push(self.state.apply(change));
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.random.below(items.len())).copied()
    }

    fn within(&mut self, cycles: &RangeInclusive<i32>) -> i32 {
        cycles.start() + self.random.below((cycles.end() - cycles.start() + 1).max(0) as usize) as i32
    }

    /// The cycles near its own that the dependences of `node` allow.
    fn window(&self, node: Node, reach: i32) -> RangeInclusive<i32> {
        let (op, trial) = (&self.state.problem.ops[node], &self.state.trial);
        let now = trial.placements[node].cycle;
        if op.is_last {
            return now..=now;
        }
        earliest(op, &trial.placements, (now - reach).max(0))
            ..=latest(op, &trial.placements, trial.length).min(now + reach)
    }

    /// Moves `node` to another cycle.
    fn shift(&mut self, node: Node) -> bool {
        let reach = if self.random.below(LONG_SHIFT) == 0 { LONG_SHIFT as i32 * REACH } else { REACH };
        let cycle = self.within(&self.window(node, reach));
        self.place(node, self.state.trial.placements[node].encoding, cycle..=cycle, EVICTIONS);
        true
    }

    /// Moves `node` by one cycle, with the instructions that leave it no slack.
    fn push(&mut self, node: Node) -> bool {
        let (ops, step) = (&self.state.problem.ops, 2 * self.random.below(2) as i32 - 1);
        // Gather the neighbours in that direction that are exactly their latency away, and then theirs.
        let mut group: SmallVec<[Node; PUSHES]> = smallvec::smallvec![node];
        let mut done = 0;
        while let Some(&node) = group.get(done) {
            let (op, trial) = (&ops[node], &self.state.trial);
            if op.is_last || !(0..=trial.length - op.span).contains(&(trial.placements[node].cycle + step)) {
                return false;
            }
            for &(other, latency) in if step > 0 { &op.after } else { &op.before } {
                if step * (trial.placements[other].cycle - trial.placements[node].cycle) == latency
                    && !group.contains(&other)
                {
                    if group.len() == PUSHES {
                        return false;
                    }
                    group.push(other);
                }
            }
            done += 1;
        }
        // All move before any evicts, since one may take the unit that another leaves.
        for &node in &group {
            let Placement { cycle, encoding, .. } = self.state.trial.placements[node];
            self.place(node, encoding, cycle + step..=cycle + step, 0);
        }
        for node in group {
            self.evict_rival(node, 1);
        }
        true
    }

    /// Gives `node` any encoding that leaves its results where they are.
    fn recode(&mut self, node: Node) -> bool {
        let encodings = &self.state.problem.ops[node].encodings;
        let encoding = self.random.below(encodings.len());
        let is_sound = self.misplaced_results(node, &encodings[encoding])
            <= self.misplaced_results(node, self.state.encoding(node));
        if is_sound {
            self.place(node, encoding as u16, self.window(node, 1), EVICTIONS);
        }
        is_sound
    }

    /// Takes a result of `node` to another side, or one of its operands that nothing here writes.
    fn flip(&mut self, node: Node) -> bool {
        let problem = self.state.problem;
        let entering = self.pick(&problem.ops[node].reads).filter(|read| problem.versions[read.0].writer.is_none());
        let entering = entering.map(|read| read.0).filter(|_| self.random.below(2) == 0);
        let Some(version) = entering.or_else(|| self.pick(&problem.ops[node].writes)) else {
            return self.shift(node);
        };
        let var = problem.versions[version].var;
        // A variable that is named often is picked often, and is slow to move.
        if self.random.below(problem.vars[var].mentions) >= CHEAP_FLIP {
            return self.shift(node);
        }
        let others: SmallVec<[Side; 2]> =
            problem.vars[var].sides.iter().copied().filter(|&side| side != self.state.trial.sides[var]).collect();
        let Some(side) = self.pick(&others) else { return self.push(node) };
        self.apply(Change::Side(var, side));
        self.follow(var);
        true
    }

    /// Encodes the instructions that name `var` to suit its new side.
    fn follow(&mut self, var: VarId) {
        let problem = self.state.problem;
        for &id in &problem.vars[var].versions {
            let version = &problem.versions[id];
            for node in version.writer.iter().map(|writer| writer.0).chain(version.reads.iter().map(|read| read.node)) {
                let encoding = self.best_encoding(node);
                if encoding != self.state.trial.placements[node].encoding {
                    self.place(node, encoding, self.window(node, 2), 1);
                }
            }
            for side in (0..problem.machine.sides.into()).map(Side) {
                if self.state.is_copied(id, side) {
                    self.place_copy(id, side);
                }
            }
        }
    }

    /// Moves a copy that `node` reads.
    fn shift_copy(&mut self, node: Node) -> bool {
        let copies: SmallVec<[_; 2]> = self.copies_read(node, self.state.encoding(node)).collect();
        let Some((version, side)) = self.pick(&copies) else {
            return self.shift(node);
        };
        self.place_copy(version, side);
        true
    }

    /// The copies that `node` reads in `encoding`.
    fn copies_read<'a>(
        &'a self,
        node: Node,
        encoding: &'a PricedEncoding<'_>,
    ) -> impl Iterator<Item = (VersionId, Side)> + 'a {
        let problem = self.state.problem;
        problem.ops[node].reads.iter().filter_map(move |&(id, index)| {
            let version = &problem.versions[id];
            Some((
                id,
                encoding.sides[version.reads[index].operand]
                    .filter(|&side| side != self.state.trial.sides[version.var])?,
            ))
        })
    }

    /// The results that `encoding` makes on a side that is not their own.
    fn misplaced_results(&self, node: Node, encoding: &PricedEncoding<'_>) -> i32 {
        let problem = self.state.problem;
        let written = problem.ops[node].writes.iter().map(|&version| &problem.versions[version]);
        let sides = written
            .filter_map(|version| Some((encoding.sides[version.writer?.1]?, self.state.trial.sides[version.var])));
        sides.filter(|(made_on, home)| made_on != home).count() as i32
    }

    /// The cheapest encoding of `node` for the sides as they are; of equals, any.
    fn best_encoding(&mut self, node: Node) -> u16 {
        let (encodings, mut noise) = (&self.state.problem.ops[node].encodings, self.random.next());
        let charge = |(_, encoding): &(u16, &PricedEncoding<'_>)| {
            let copy = |(version, side)| if self.state.is_copied(version, side) { price::UNIT } else { price::COPY };
            noise = noise.rotate_right(3);
            let copies: i32 = self.copies_read(node, encoding).map(copy).sum();
            encoding.price + copies + self.misplaced_results(node, encoding) * price::LAST_RESORT + (noise & 7) as i32
        };
        (0..).zip(encodings).min_by_key(charge).map_or(0, |(position, _)| position)
    }

    /// The cycle and the one of `alternatives` with the fewest clashes; of equals, any.
    fn least_crowded(&mut self, alternatives: &[Alternative], cycles: RangeInclusive<i32>) -> (i32, u16) {
        let (mut best, mut noise) = ((i32::MAX, *cycles.start(), 0), self.random.next());
        for cycle in cycles {
            for alternative in 0..alternatives.len().max(1) as u16 {
                noise = noise.rotate_right(5);
                best = best.min((
                    uses(alternatives, alternative).map_or(0, |uses| self.state.table.clashes(cycle, uses)) << 8
                        | (noise & 0xff) as i32,
                    cycle,
                    alternative,
                ));
            }
        }
        (best.1, best.2)
    }

    /// Puts `node` in the best of `cycles` with `encoding`. Up to `evictions` others make way in turn.
    fn place(&mut self, node: Node, encoding: u16, cycles: RangeInclusive<i32>, evictions: usize) {
        let chosen = &self.state.problem.ops[node].encodings[usize::from(encoding)];
        // Its own units must not count against the places that it could go to.
        self.state.book(node, -1);
        let (cycle, alternative) = self.least_crowded(chosen.alternatives, cycles);
        self.state.book(node, 1);
        let placement = Placement { cycle, encoding, alternative };
        if placement != self.state.trial.placements[node] {
            // A copy that nothing has read until now has a cycle that means nothing, so it is placed too.
            let is_stale = |&(version, side): &(VersionId, Side)| !self.state.is_copied(version, side);
            let stale: SmallVec<[_; 2]> = self.copies_read(node, chosen).filter(is_stale).collect();
            self.apply(Change::Placement(node, placement));
            for (version, side) in stale {
                self.place_copy(version, side);
            }
            self.evict_rival(node, evictions);
        }
    }

    /// Moves the instruction that shares a unit with `node`, if `evictions` allows. Holders past the last are copies.
    fn evict_rival(&mut self, node: Node, evictions: usize) {
        let rival = self.state.rival(node);
        if let Some(rival) = rival
            .filter(|&rival| evictions > 0 && (rival as usize) < self.state.trial.placements.len())
            .map(Node::from_raw)
        {
            self.place(rival, self.state.trial.placements[rival].encoding, self.window(rival, REACH), evictions - 1);
        }
    }

    /// Puts the copy of `version` to `side` in a free place near a random cycle of its window.
    fn place_copy(&mut self, version: VersionId, side: Side) {
        let (window, last) = (self.state.copy_window(version, side), self.state.trial.length - 1);
        let end = (window.end - 1).clamp(0, last);
        let start = self.within(&(window.start.clamp(0, end)..=end));
        let (cycle, alternative) = self.least_crowded(
            self.state.route(version, side).map_or(&[], |route| route.alternatives),
            start..=end.min(start + REACH),
        );
        self.apply(Change::Copy(version, side, Placement { cycle, encoding: 0, alternative }));
    }
}
