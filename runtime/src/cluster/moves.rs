//! The small changes that annealing tries.
//!
//! Near the shortest length almost every slot is taken, so a lone move would nearly always make a clash. Whoever loses
//! a unit therefore looks for another place within the same move.

use std::ops::RangeInclusive;

use pipewright_mdl::{Alternative, Side};
use smallvec::SmallVec;

use super::board::{Board, Change, Slot, uses};
use super::price;
use super::problem::{Encoding, VarId, VersionId};
use crate::graph::Node;
use crate::random::Random;

/// How many cycles an instruction moves at once, at most.
const REACH: i32 = 3;
/// How many instructions in a row may lose their place in one move.
const EVICTIONS: usize = 2;
/// A variable with no more mentions than this changes sides whenever it is picked.
const CHEAP_FLIP: usize = 6;
/// How many instructions one move may push along their dependences.
const PUSHES: usize = 4;
/// One move in this many starts at a fault, or next to one.
const FOCUS: usize = 3;

pub(super) struct Mover<'p> {
    pub board: Board<'p>,
    random: Random,
    /// What undoes the present move.
    journal: Vec<Change>,
}

impl<'p> Mover<'p> {
    pub fn new(board: Board<'p>, random: Random) -> Self {
        Self { board, random, journal: Vec::new() }
    }

    /// Tries as many moves as there are instructions, when a fault costs `fault`. Some of them go to where the faults are.
    pub fn sweep(&mut self, temperature: i64, fault: i32) {
        let (tasks, faulty): (_, Vec<_>) = (&self.board.problem.tasks, self.board.faulty().collect());
        for _ in 0..tasks.len() {
            let mut node = Node::new(self.random.below(tasks.len()));
            if let Some(suspect) = (self.random.below(FOCUS) == 0).then(|| self.pick(&faulty)).flatten() {
                let neighbours = [&[][..], &tasks[suspect].before, &tasks[suspect].after][self.random.below(3)];
                node = self.pick(neighbours).map_or(suspect, |edge| edge.0);
            }
            self.step(node, temperature, fault);
        }
    }

    /// Makes one move, and takes it back if it costs more than `temperature` allows this time.
    fn step(&mut self, node: Node, temperature: i64, fault: i32) {
        let total = |board: &Board<'_>| i64::from(board.faults) * i64::from(fault) + i64::from(board.price);
        let before = total(&self.board);
        let is_sound = match self.random.below(16) {
            0..6 => self.shift(node),
            6..8 => self.push(node),
            8..10 => self.recode(node),
            10 => self.shift_copy(node),
            _ => self.flip(node),
        };
        if !is_sound || total(&self.board) - before > self.random.exponential(temperature) {
            while let Some(change) = self.journal.pop() {
                self.board.apply(change);
            }
        }
        self.journal.clear();
    }

    fn apply(&mut self, change: Change) {
        self.journal.push(self.board.apply(change));
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.random.below(items.len())).copied()
    }

    fn within(&mut self, cycles: &RangeInclusive<i32>) -> i32 {
        cycles.start() + self.random.below((cycles.end() - cycles.start() + 1).max(0) as usize) as i32
    }

    /// The cycles near its own that the dependences of `node` allow.
    fn window(&self, node: Node, reach: i32) -> RangeInclusive<i32> {
        let (task, plan) = (&self.board.problem.tasks[node], &self.board.plan);
        let now = plan.slots[node].cycle;
        if task.is_last {
            return now..=now;
        }
        let earliest = task.before.iter().map(|&(other, latency)| plan.slots[other].cycle + latency).fold(0, i32::max);
        let latest = task.after.iter().map(|&(other, latency)| plan.slots[other].cycle - latency);
        earliest.max(now - reach)..=latest.fold(plan.length - task.span, i32::min).min(now + reach)
    }

    /// Moves `node` to another cycle.
    fn shift(&mut self, node: Node) -> bool {
        let reach = if self.random.below(8) == 0 { 8 * REACH } else { REACH };
        let cycle = self.within(&self.window(node, reach));
        self.place(node, self.board.plan.slots[node].encoding, cycle..=cycle, EVICTIONS);
        true
    }

    /// Moves `node` by one cycle, with the instructions that leave it no slack.
    fn push(&mut self, node: Node) -> bool {
        let (tasks, step) = (&self.board.problem.tasks, 2 * self.random.below(2) as i32 - 1);
        let mut group: SmallVec<[Node; PUSHES]> = smallvec::smallvec![node];
        let mut done = 0;
        while let Some(&node) = group.get(done) {
            let (task, plan) = (&tasks[node], &self.board.plan);
            if task.is_last || !(0..=plan.length - task.span).contains(&(plan.slots[node].cycle + step)) {
                return false;
            }
            for &(other, latency) in if step > 0 { &task.after } else { &task.before } {
                if step * (plan.slots[other].cycle - plan.slots[node].cycle) == latency && !group.contains(&other) {
                    if group.len() == PUSHES {
                        return false;
                    }
                    group.push(other);
                }
            }
            done += 1;
        }
        for &node in &group {
            let Slot { cycle, encoding, .. } = self.board.plan.slots[node];
            self.place(node, encoding, cycle + step..=cycle + step, 0);
        }
        group.into_iter().for_each(|node| self.evict_rival(node, 1));
        true
    }

    /// Gives `node` any encoding that leaves its results where they are.
    fn recode(&mut self, node: Node) -> bool {
        let encodings = &self.board.problem.tasks[node].encodings;
        let encoding = self.random.below(encodings.len());
        let is_sound = self.detours(node, &encodings[encoding]) <= self.detours(node, self.board.encoding(node));
        if is_sound {
            self.place(node, encoding as u16, self.window(node, 1), EVICTIONS);
        }
        is_sound
    }

    /// Takes a result of `node` to another side, or one of its operands that nothing here writes.
    fn flip(&mut self, node: Node) -> bool {
        let problem = self.board.problem;
        let entering = self.pick(&problem.tasks[node].reads).filter(|read| problem.versions[read.0].writer.is_none());
        let entering = entering.map(|read| read.0).filter(|_| self.random.below(2) == 0);
        let Some(version) = entering.or_else(|| self.pick(&problem.tasks[node].writes)) else {
            return self.shift(node);
        };
        let var = problem.versions[version].var;
        // A variable that is named often is picked often, and is slow to move.
        if self.random.below(problem.vars[var].mentions) >= CHEAP_FLIP {
            return self.shift(node);
        }
        let others: SmallVec<[Side; 2]> =
            problem.vars[var].sides.iter().copied().filter(|&side| side != self.board.plan.sides[var]).collect();
        let Some(side) = self.pick(&others) else { return self.push(node) };
        self.apply(Change::Side(var, side));
        self.follow(var);
        true
    }

    /// Encodes the instructions that name `var` to suit its new side.
    fn follow(&mut self, var: VarId) {
        let problem = self.board.problem;
        for &id in &problem.vars[var].versions {
            let version = &problem.versions[id];
            for node in version.writer.iter().map(|writer| writer.0).chain(version.reads.iter().map(|read| read.node)) {
                let encoding = self.best_encoding(node);
                if encoding != self.board.plan.slots[node].encoding {
                    self.place(node, encoding, self.window(node, 2), 1);
                }
            }
            for side in (0..problem.machine.sides.into()).map(Side) {
                if self.board.is_copied(id, side) {
                    self.place_copy(id, side);
                }
            }
        }
    }

    /// Moves a copy that `node` reads.
    fn shift_copy(&mut self, node: Node) -> bool {
        let copies: SmallVec<[_; 2]> = self.copies_read(node, self.board.encoding(node)).collect();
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
        encoding: &'a Encoding<'_>,
    ) -> impl Iterator<Item = (VersionId, Side)> + 'a {
        let problem = self.board.problem;
        problem.tasks[node].reads.iter().filter_map(move |&(id, index)| {
            let version = &problem.versions[id];
            Some((
                id,
                encoding.sides[version.reads[index].operand]
                    .filter(|&side| side != self.board.plan.sides[version.var])?,
            ))
        })
    }

    /// The results that `encoding` makes on a side that is not their own.
    fn detours(&self, node: Node, encoding: &Encoding<'_>) -> i32 {
        let problem = self.board.problem;
        let written = problem.tasks[node].writes.iter().map(|&version| &problem.versions[version]);
        let sides = written
            .filter_map(|version| Some((encoding.sides[version.writer?.1]?, self.board.plan.sides[version.var])));
        sides.filter(|(made_on, home)| made_on != home).count() as i32
    }

    /// The cheapest encoding of `node` for the sides as they are; of equals, any.
    fn best_encoding(&mut self, node: Node) -> u16 {
        let (encodings, mut noise) = (&self.board.problem.tasks[node].encodings, self.random.next());
        let charge = |(_, encoding): &(u16, &Encoding<'_>)| {
            let copy = |(version, side)| if self.board.is_copied(version, side) { price::UNIT } else { price::COPY };
            noise = noise.rotate_right(3);
            let copies: i32 = self.copies_read(node, encoding).map(copy).sum();
            encoding.price + copies + self.detours(node, encoding) * price::DETOUR * price::COPY + (noise & 7) as i32
        };
        (0..).zip(encodings).min_by_key(charge).map_or(0, |(position, _)| position)
    }

    /// The cycle and the one of `ways` with the fewest clashes; of equals, any.
    fn best_way(&mut self, ways: &[Alternative], cycles: RangeInclusive<i32>) -> (i32, u16) {
        let (mut best, mut noise) = ((i32::MAX, *cycles.start(), 0), self.random.next());
        for cycle in cycles {
            for way in 0..ways.len().max(1) as u16 {
                noise = noise.rotate_right(5);
                best = best.min((
                    uses(ways, way).map_or(0, |uses| self.board.bookings.clashes(cycle, uses)) << 8
                        | (noise & 0xff) as i32,
                    cycle,
                    way,
                ));
            }
        }
        (best.1, best.2)
    }

    /// Puts `node` in the best of `cycles` with `encoding`. Up to `evictions` others make way in turn.
    fn place(&mut self, node: Node, encoding: u16, cycles: RangeInclusive<i32>, evictions: usize) {
        let chosen = &self.board.problem.tasks[node].encodings[usize::from(encoding)];
        self.board.book(node, -1);
        let (cycle, way) = self.best_way(chosen.ways, cycles);
        self.board.book(node, 1);
        let slot = Slot { cycle, encoding, way };
        if slot != self.board.plan.slots[node] {
            let is_stale = |&(version, side): &(VersionId, Side)| !self.board.is_copied(version, side);
            let stale: SmallVec<[_; 2]> = self.copies_read(node, chosen).filter(is_stale).collect();
            self.apply(Change::Slot(node, slot));
            stale.into_iter().for_each(|(version, side)| self.place_copy(version, side));
            self.evict_rival(node, evictions);
        }
    }

    fn evict_rival(&mut self, node: Node, evictions: usize) {
        let slot = self.board.plan.slots[node];
        let rival = uses(self.board.encoding(node).ways, slot.way)
            .and_then(|uses| self.board.bookings.rival(node.raw(), slot.cycle, uses));
        if let Some(rival) =
            rival.filter(|&rival| evictions > 0 && (rival as usize) < self.board.plan.slots.len()).map(Node::from_raw)
        {
            self.place(rival, self.board.plan.slots[rival].encoding, self.window(rival, REACH), evictions - 1);
        }
    }

    fn place_copy(&mut self, version: VersionId, side: Side) {
        let (window, last) = (self.board.copy_window(version, side), self.board.plan.length - 1);
        let end = (window.end - 1).clamp(0, last);
        let start = self.within(&(window.start.clamp(0, end)..=end));
        let (cycle, way) = self
            .best_way(self.board.route(version, side).map_or(&[], |route| route.ways), start..=end.min(start + REACH));
        self.apply(Change::Copy(version, side, Slot { cycle, encoding: 0, way }));
    }
}
