//! One set of choices for a window, with a price that is kept up to date as they change.
//!
//! Dependences always hold on the board. Units may be taken twice, an operand that crosses sides may be late, and there
//! may be too few registers: all that has a price. An instruction that wants an operand on a side other than its own
//! reads a copy, and a copy exists for as long as something reads it.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{Alternative, Side, Use};

use super::geography::Route;
use super::price;
use super::problem::{Encoding, PoolId, Problem, VarId, VersionId};
use crate::graph::Node;
use crate::machine::reservations::{Straight, Table};

/// When and how an instruction or a copy runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Slot {
    pub cycle: i32,
    pub encoding: u16,
    pub way: u16,
}

/// The choices.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// The cycles in the window.
    pub length: i32,
    pub sides: IndexVec<VarId, Side>,
    pub slots: IndexVec<Node, Slot>,
    /// The copy of each version to each side, whether or not anything reads it. See [`Problem::copy`].
    pub copies: Vec<Slot>,
}

/// One choice.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Slot(Node, Slot),
    Side(VarId, Side),
    Copy(VersionId, Side, Slot),
}

/// What a reader now asks of a version.
#[derive(Clone, Copy, Default)]
struct Demand {
    side: Option<Side>,
    issue: i32,
    /// The last cycle for the writer to issue in.
    due: i32,
    until: i32,
}

/// A version's time in a register of one side.
#[derive(Clone, Default)]
struct Stay<'p> {
    cycles: Range<i32>,
    pools: &'p [PoolId],
    /// The cycle and the units of the copy that brings it there.
    copy: Option<(i32, &'p [Use])>,
}

pub(super) struct Board<'p> {
    pub problem: &'p Problem<'p>,
    pub plan: Plan,
    pub bookings: Table<'p, Straight>,
    /// The units taken twice and the cycles by which operands are late.
    pub faults: i32,
    /// The price of everything else.
    pub price: i32,
    demands: IndexVec<VersionId, Vec<Demand>>,
    stays: Vec<Stay<'p>>,
    /// Each version's share of `faults` and `price`.
    shares: IndexVec<VersionId, (i32, i32)>,
    /// The registers in use in each cycle.
    pressure: IndexVec<PoolId, Vec<i32>>,
}

impl Problem<'_> {
    /// The position in [`Plan::copies`] of the copy of `version` to `side`.
    #[inline]
    pub fn copy(&self, version: VersionId, side: Side) -> usize {
        version.index() * usize::from(self.machine.sides) + side.index()
    }
}

/// The units of one of `ways`, unless there are none because the instruction will vanish.
#[inline]
pub(super) fn uses(ways: &[Alternative], way: u16) -> Option<&[Use]> {
    ways.get(usize::from(way)).or(ways.first()).map(|way| &*way.uses)
}

impl<'p> Board<'p> {
    pub fn new(problem: &'p Problem<'p>, plan: Plan) -> Self {
        let mut board = Self {
            problem,
            bookings: Table::straight(problem.machine),
            faults: 0,
            price: 0,
            demands: problem.versions.iter().map(|version| vec![Demand::default(); version.reads.len()]).collect(),
            stays: vec![Stay::default(); plan.copies.len()],
            shares: index_vec![(0, 0); problem.versions.len()],
            pressure: index_vec![vec![0; plan.length as usize]; problem.pools.len()],
            plan,
        };
        problem.tasks.indices().for_each(|node| board.enter(node));
        problem.versions.indices().for_each(|version| board.refresh(version));
        board
    }

    /// The instructions that share a unit, or write or read something that is late.
    pub fn faulty(&self) -> impl Iterator<Item = Node> + '_ {
        self.problem
            .tasks
            .iter_enumerated()
            .filter(|&(node, task)| {
                let slot = self.plan.slots[node];
                let mut versions = task.writes.iter().chain(task.reads.iter().map(|read| &read.0));
                uses(self.encoding(node).ways, slot.way)
                    .and_then(|uses| self.bookings.rival(node.raw(), slot.cycle, uses))
                    .is_some()
                    || versions.any(|&version| self.shares[version].0 > 0)
            })
            .map(|(node, _)| node)
    }

    #[inline]
    pub fn encoding(&self, node: Node) -> &'p Encoding<'p> {
        &self.problem.tasks[node].encodings[usize::from(self.plan.slots[node].encoding)]
    }

    /// Whether something reads a copy of `version` on `side`.
    #[inline]
    pub fn is_copied(&self, version: VersionId, side: Side) -> bool {
        self.stays[self.problem.copy(version, side)].copy.is_some()
    }

    #[inline]
    pub fn route(&self, version: VersionId, to: Side) -> Option<&'p Route<'p>> {
        let var = self.problem.versions[version].var;
        let family = &self.problem.geography.families[self.problem.vars[var].family];
        family.routes[self.plan.sides[var].index()][to.index()].as_ref()
    }

    /// The cycles in which a copy of `version` to `side` is neither too early nor too late for its readers.
    pub fn copy_window(&self, version: VersionId, side: Side) -> Range<i32> {
        let readers = self.demands[version].iter().filter(|demand| demand.side == Some(side));
        let first = readers.map(|demand| demand.issue).min().unwrap_or(self.plan.length);
        self.born(version).1 + self.problem.versions[version].leaves
            ..first + 1 - self.route(version, side).map_or(1, |route| route.latency)
    }

    /// Makes `change`, and returns the one that undoes it.
    pub fn apply(&mut self, change: Change) -> Change {
        let problem = self.problem;
        match change {
            Change::Slot(node, slot) => {
                self.book(node, -1);
                let old = std::mem::replace(&mut self.plan.slots[node], slot);
                self.enter(node);
                if (old.cycle, old.encoding) != (slot.cycle, slot.encoding) {
                    let task = &problem.tasks[node];
                    task.reads
                        .iter()
                        .map(|read| &read.0)
                        .chain(&task.writes)
                        .for_each(|&version| self.refresh(version));
                }
                Change::Slot(node, old)
            }
            Change::Side(var, side) => {
                let old = std::mem::replace(&mut self.plan.sides[var], side);
                problem.vars[var].versions.iter().for_each(|&version| self.refresh(version));
                Change::Side(var, old)
            }
            Change::Copy(version, side, slot) => {
                let old = std::mem::replace(&mut self.plan.copies[problem.copy(version, side)], slot);
                self.refresh(version);
                Change::Copy(version, side, old)
            }
        }
    }

    /// Takes the units of `node`, or with a `sign` of -1 gives them back.
    #[inline]
    pub fn book(&mut self, node: Node, sign: i16) {
        let (slot, encoding) = (self.plan.slots[node], self.encoding(node));
        self.faults +=
            uses(encoding.ways, slot.way).map_or(0, |uses| self.bookings.book(node.raw(), slot.cycle, uses, sign));
        self.price += encoding.price * i32::from(sign);
    }

    fn enter(&mut self, node: Node) {
        self.book(node, 1);
        let (Slot { cycle, encoding, .. }, sides) = (self.plan.slots[node], &self.encoding(node).sides);
        for &(version, index) in &self.problem.tasks[node].reads {
            let read = &self.problem.versions[version].reads[index];
            let due = cycle - i32::from(read.latencies[usize::from(encoding)]);
            self.demands[version][index] =
                Demand { side: sides[read.operand], issue: cycle, due, until: cycle + read.lasts };
        }
    }

    /// The cycle from which `version` has a register, and the one from which its latencies count.
    #[inline]
    fn born(&self, version: VersionId) -> (i32, i32) {
        let version = &self.problem.versions[version];
        let Some((node, _)) = version.writer else { return (0, 0) };
        let cycle = self.plan.slots[node].cycle;
        (cycle, if self.encoding(node).ways.is_empty() { cycle - version.leaves } else { cycle })
    }

    /// Prices `id` again: its copies, its lateness and its registers.
    fn refresh(&mut self, id: VersionId) {
        let (problem, version) = (self.problem, &self.problem.versions[id]);
        let (var, home, (start, born)) = (&problem.vars[version.var], self.plan.sides[version.var], self.born(id));
        let made_on = version.writer.and_then(|(node, operand)| self.encoding(node).sides[operand]);
        let (mut faults, mut price) = (0, if made_on.is_some_and(|side| side != home) { price::DETOUR } else { 0 });
        let mut until = if version.is_live_out { self.plan.length } else { born + version.lands };
        let mut is_wanted_abroad = false;
        for demand in &self.demands[id] {
            if demand.side.is_none_or(|side| side == home) {
                (faults, until) = (faults + (born - demand.due).max(0), until.max(demand.until));
            } else {
                is_wanted_abroad = true;
            }
        }
        for side in (0..problem.machine.sides.into()).map(Side).filter(|&side| side != home) {
            let readers = || self.demands[id].iter().filter(|demand| demand.side == Some(side));
            let mut stay = Stay::default();
            if let Some(last) = is_wanted_abroad.then(|| readers().map(|demand| demand.until).max()).flatten() {
                let (Slot { cycle, way, .. }, route) = (self.plan.copies[problem.copy(id, side)], self.route(id, side));
                let landed = cycle + route.map_or(1, |route| route.latency);
                faults += (born + version.leaves - cycle).max(0)
                    + readers().map(|demand| landed - demand.issue).fold(0, i32::max);
                price += if route.is_some() { price::COPY } else { price::DETOUR * price::COPY };
                until = until.max(cycle);
                let (pools, ways) = (&var.pools[side.index()], route.map_or(&[][..], |route| route.ways));
                stay = Stay {
                    cycles: cycle..last.max(landed),
                    pools: &pools[..pools.len().min(1)],
                    copy: Some((cycle, uses(ways, way).unwrap_or_default())),
                };
            } else if self.stays[problem.copy(id, side)].pools.is_empty() && !self.is_copied(id, side) {
                continue;
            }
            self.settle(problem.copy(id, side), stay);
        }
        self.settle(problem.copy(id, home), Stay { cycles: start..until, pools: &var.pools[home.index()], copy: None });
        let old = std::mem::replace(&mut self.shares[id], (faults, price));
        (self.faults, self.price) = (self.faults + faults - old.0, self.price + price - old.1);
    }

    fn settle(&mut self, index: usize, new: Stay<'p>) {
        let old = std::mem::replace(&mut self.stays[index], new.clone());
        for (copy, sign) in [(old.copy, -1), (new.copy, 1)] {
            if let Some((cycle, uses)) = copy {
                self.faults += self.bookings.book((self.problem.tasks.len() + index) as u32, cycle, uses, sign);
            }
        }
        let (from, to) = (old.cycles, new.cycles);
        if std::ptr::eq(old.pools, new.pools) && from.start.max(to.start) < from.end.min(to.end) {
            if from.start != to.start {
                self.press(
                    new.pools,
                    from.start.min(to.start)..from.start.max(to.start),
                    (from.start - to.start).signum(),
                );
            }
            if from.end != to.end {
                self.press(new.pools, from.end.min(to.end)..from.end.max(to.end), (to.end - from.end).signum());
            }
        } else {
            self.press(old.pools, from, -1);
            self.press(new.pools, to, 1);
        }
    }

    /// Takes one register of each of `pools` in `cycles`, or with a `sign` of -1 gives it back.
    fn press(&mut self, pools: &[PoolId], cycles: Range<i32>, sign: i32) {
        let clamp = |cycle: i32| cycle.clamp(0, self.plan.length) as usize;
        let cycles = clamp(cycles.start)..clamp(cycles.end.max(cycles.start));
        for &id in pools {
            let (pool, mut price) = (&self.problem.pools[id], 0);
            for count in &mut self.pressure[id][cycles.clone()] {
                let top = *count + sign.max(0);
                *count += sign;
                price +=
                    i32::from(top > pool.unsaved) * price::PRESERVED + i32::from(top > pool.size) * price::SHORTAGE;
            }
            self.price += sign * price;
        }
    }
}
