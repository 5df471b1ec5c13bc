//! One set of choices for a window, with a price that is kept up to date as they change.
//!
//! Dependences always hold in a state. Units may be overbooked, an operand that crosses sides may be late, and there may
//! be too few registers: all that has a price. An instruction that wants an operand on a side other than its own reads a
//! copy, and a copy exists for as long as something reads it.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{Alternative, Side, Use};

use super::price;
use super::problem::{PricedEncoding, Problem, SetId, VarId, VersionId};
use super::topology::Route;
use crate::graph::Node;
use crate::machine::reservations::{Holder, Straight, Table};

/// When and how an instruction or a copy runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Placement {
    pub cycle: i32,
    /// Positions among the instruction's encodings, and among the alternatives of that encoding's reservation.
    pub encoding: u16,
    pub alternative: u16,
}

/// The choices.
#[derive(Clone, Debug)]
pub(super) struct TrialSchedule {
    /// The cycles in the window.
    pub length: i32,
    pub sides: IndexVec<VarId, Side>,
    pub placements: IndexVec<Node, Placement>,
    /// The copy of each version to each side, whether or not anything reads it. See [`Problem::copy`].
    pub copies: Vec<Placement>,
}

/// One choice.
#[derive(Clone, Copy)]
pub(super) enum Change {
    Placement(Node, Placement),
    Side(VarId, Side),
    Copy(VersionId, Side, Placement),
}

/// Where and when a reader, as it is now placed, needs a version.
#[derive(Clone, Copy, Default)]
struct UsePoint {
    side: Option<Side>,
    issue: i32,
    /// The last cycle for the writer to issue in.
    due: i32,
    /// The last cycle in which the register is read.
    until: i32,
}

/// A version's time in a register of one side.
#[derive(Clone, Default)]
struct LiveInterval<'p> {
    cycles: Range<i32>,
    /// The pressure sets that it counts against.
    sets: &'p [SetId],
    /// The cycle and the units of the copy that brings it there.
    copy: Option<(i32, &'p [Use])>,
}

pub(super) struct State<'p> {
    pub problem: &'p Problem<'p>,
    pub trial: TrialSchedule,
    /// Its holders are the instructions, and after them the copies.
    pub table: Table<'p, Straight>,
    /// The overbookings in the table, and the cycles by which operands are late.
    pub conflicts: i32,
    /// The price of everything else.
    pub price: i32,
    use_points: IndexVec<VersionId, Vec<UsePoint>>,
    /// For each version on each side, as [`TrialSchedule::copies`].
    intervals: Vec<LiveInterval<'p>>,
    /// Each version's share of `conflicts` and of `price`, apart from its units and its registers.
    shares: IndexVec<VersionId, (i32, i32)>,
    /// The registers in use in each cycle.
    pressure: IndexVec<SetId, Vec<i32>>,
}

impl Problem<'_> {
    /// The position in [`TrialSchedule::copies`] of the copy of `version` to `side`.
    #[inline]
    pub fn copy(&self, version: VersionId, side: Side) -> usize {
        version.index() * usize::from(self.machine.sides) + side.index()
    }
}

/// The units of the alternative at `position`, unless there is none because the instruction will vanish. A copy keeps
/// its position when its route changes, so any that is too large stands for the first.
#[inline]
pub(super) fn uses(alternatives: &[Alternative], position: u16) -> Option<&[Use]> {
    alternatives.get(usize::from(position)).or(alternatives.first()).map(|alternative| &*alternative.uses)
}

impl<'p> State<'p> {
    pub fn new(problem: &'p Problem<'p>, trial: TrialSchedule) -> Self {
        let mut state = Self {
            problem,
            table: Table::straight(problem.machine),
            conflicts: 0,
            price: 0,
            use_points: problem.versions.iter().map(|version| vec![UsePoint::default(); version.reads.len()]).collect(),
            intervals: vec![LiveInterval::default(); trial.copies.len()],
            shares: index_vec![(0, 0); problem.versions.len()],
            pressure: index_vec![vec![0; trial.length as usize]; problem.sets.len()],
            trial,
        };
        for node in problem.ops.indices() {
            state.enter(node);
        }
        for version in problem.versions.indices() {
            state.reprice(version);
        }
        state
    }

    /// The instructions that share a unit, or write or read something that is late.
    pub fn conflicting(&self) -> impl Iterator<Item = Node> + '_ {
        self.problem.ops.indices().filter(|&node| {
            self.rival(node).is_some() || self.problem.ops[node].versions().any(|version| self.shares[version].0 > 0)
        })
    }

    /// The one other holder of a unit of `node`, if there is just one.
    #[inline]
    pub fn rival(&self, node: Node) -> Option<Holder> {
        let Placement { cycle, alternative, .. } = self.trial.placements[node];
        self.table.rival(node.raw(), cycle, uses(self.encoding(node).alternatives, alternative)?)
    }

    #[inline]
    pub fn encoding(&self, node: Node) -> &'p PricedEncoding<'p> {
        &self.problem.ops[node].encodings[usize::from(self.trial.placements[node].encoding)]
    }

    /// Whether something reads a copy of `version` on `side`.
    #[inline]
    pub fn is_copied(&self, version: VersionId, side: Side) -> bool {
        self.intervals[self.problem.copy(version, side)].copy.is_some()
    }

    /// How `version` gets from its own side to `to`, if the machine has such a copy.
    #[inline]
    pub fn route(&self, version: VersionId, to: Side) -> Option<&'p Route<'p>> {
        let var = self.problem.versions[version].var;
        let file = &self.problem.topology.files[self.problem.vars[var].file];
        file.routes[self.trial.sides[var].index()][to.index()].as_ref()
    }

    /// The cycles in which a copy of `version` to `side` is neither too early nor too late for its readers.
    pub fn copy_window(&self, version: VersionId, side: Side) -> Range<i32> {
        let first_reader = self.readers_on(version, side).map(|reader| reader.issue).min().unwrap_or(self.trial.length);
        let latency = self.route(version, side).map_or(1, |route| route.latency);
        self.definition(version).1 + self.problem.versions[version].copy_latency..first_reader + 1 - latency
    }

    /// Makes `change`, and returns the one that undoes it.
    pub fn apply(&mut self, change: Change) -> Change {
        let problem = self.problem;
        match change {
            Change::Placement(node, new) => {
                self.book(node, -1);
                let old = std::mem::replace(&mut self.trial.placements[node], new);
                self.enter(node);
                // Other units alone change nothing for its operands.
                if (old.cycle, old.encoding) != (new.cycle, new.encoding) {
                    for version in problem.ops[node].versions() {
                        self.reprice(version);
                    }
                }
                Change::Placement(node, old)
            }
            Change::Side(var, side) => {
                let old = std::mem::replace(&mut self.trial.sides[var], side);
                for &version in &problem.vars[var].versions {
                    self.reprice(version);
                }
                Change::Side(var, old)
            }
            Change::Copy(version, side, new) => {
                let old = std::mem::replace(&mut self.trial.copies[problem.copy(version, side)], new);
                self.reprice(version);
                Change::Copy(version, side, old)
            }
        }
    }

    /// Takes the units of `node`, or with a `sign` of -1 gives them back.
    #[inline]
    pub fn book(&mut self, node: Node, sign: i16) {
        let (placement, encoding) = (self.trial.placements[node], self.encoding(node));
        if let Some(uses) = uses(encoding.alternatives, placement.alternative) {
            self.conflicts += self.table.book(node.raw(), placement.cycle, uses, sign);
        }
        self.price += encoding.price * i32::from(sign);
    }

    /// Books `node`, and notes where and when it needs its operands.
    fn enter(&mut self, node: Node) {
        self.book(node, 1);
        let (Placement { cycle, encoding, .. }, sides) = (self.trial.placements[node], &self.encoding(node).sides);
        for &(version, index) in &self.problem.ops[node].reads {
            let read = &self.problem.versions[version].reads[index];
            let due = cycle - i32::from(read.latencies[usize::from(encoding)]);
            self.use_points[version][index] =
                UsePoint { side: sides[read.operand], issue: cycle, due, until: cycle + read.lasts };
        }
    }

    #[inline]
    fn readers_on(&self, version: VersionId, side: Side) -> impl Iterator<Item = &UsePoint> {
        self.use_points[version].iter().filter(move |reader| reader.side == Some(side))
    }

    /// The cycle from which `version` has a register, and the one from which its latencies count. They differ for the
    /// result of a copy that will vanish, which is there at once.
    #[inline]
    fn definition(&self, version: VersionId) -> (i32, i32) {
        let version = &self.problem.versions[version];
        let Some((node, _)) = version.writer else { return (0, 0) };
        let cycle = self.trial.placements[node].cycle;
        (cycle, if self.encoding(node).alternatives.is_empty() { cycle - version.copy_latency } else { cycle })
    }

    /// Works out again all that depends on version `id`, after its writer, a reader, a copy or its side has changed:
    /// which copies of it exist, how late its readers get it, and for how long it takes a register on each side.
    fn reprice(&mut self, id: VersionId) {
        let (problem, version) = (self.problem, &self.problem.versions[id]);
        let (var, home) = (&problem.vars[version.var], self.trial.sides[version.var]);
        let (start, written) = self.definition(id);

        // A writer whose encoding puts the result on another side will need a copy to bring it home.
        let made_on = version.writer.and_then(|(node, operand)| self.encoding(node).sides[operand]);
        let mut price = if made_on.is_some_and(|side| side != home) { price::WRONG_SIDE } else { 0 };

        // Readers on the home side use its own register, and keep that live. Dependences have the least latency of any
        // encoding, so one that reads over a cross path can still be too early: each cycle of that is a conflict.
        let mut until = if version.is_live_out { self.trial.length } else { written + version.latency };
        let (mut conflicts, mut has_remote_reader) = (0, false);
        for reader in &self.use_points[id] {
            if reader.side.is_none_or(|side| side == home) {
                conflicts += (written - reader.due).max(0);
                until = until.max(reader.until);
            } else {
                has_remote_reader = true;
            }
        }

        // The readers on each other side share one copy.
        for side in (0..problem.machine.sides.into()).map(Side).filter(|&side| side != home) {
            let index = problem.copy(id, side);
            let last_read = has_remote_reader.then(|| self.readers_on(id, side).map(|reader| reader.until).max());
            let Some(last_read) = last_read.flatten() else {
                // There are none, so drop what an earlier state had on this side.
                if !self.intervals[index].sets.is_empty() || self.is_copied(id, side) {
                    self.replace_interval(index, LiveInterval::default());
                }
                continue;
            };
            let (Placement { cycle, alternative, .. }, route) = (self.trial.copies[index], self.route(id, side));
            let landed = cycle + route.map_or(1, |route| route.latency);
            // The copy may issue before the value is ready, and land after its first reader has issued.
            conflicts += (written + version.copy_latency - cycle).max(0);
            conflicts += self.readers_on(id, side).map(|reader| landed - reader.issue).fold(0, i32::max);
            price += if route.is_some() { price::COPY } else { price::LAST_RESORT };
            until = until.max(cycle);
            // Its result can be in any register of the file, so it counts against the first set only.
            let sets = var.sets[side.index()].get(..1).unwrap_or_default();
            let units = route.and_then(|route| uses(route.alternatives, alternative)).unwrap_or_default();
            let cycles = cycle..last_read.max(landed);
            self.replace_interval(index, LiveInterval { cycles, sets, copy: Some((cycle, units)) });
        }
        let at_home = LiveInterval { cycles: start..until, sets: &var.sets[home.index()], copy: None };
        self.replace_interval(problem.copy(id, home), at_home);

        let (old_conflicts, old_price) = std::mem::replace(&mut self.shares[id], (conflicts, price));
        self.conflicts += conflicts - old_conflicts;
        self.price += price - old_price;
    }

    /// Makes `new` the interval at `index`, and moves its copy's units and its pressure to match.
    fn replace_interval(&mut self, index: usize, new: LiveInterval<'p>) {
        let old = std::mem::replace(&mut self.intervals[index], new.clone());
        for (copy, sign) in [(old.copy, -1), (new.copy, 1)] {
            if let Some((cycle, uses)) = copy {
                self.conflicts += self.table.book((self.problem.ops.len() + index) as Holder, cycle, uses, sign);
            }
        }
        let (from, to) = (old.cycles, new.cycles);
        // Most moves shift one end of a long interval a little, so only the cycles between old and new end are visited.
        if std::ptr::eq(old.sets, new.sets) && from.start.max(to.start) < from.end.min(to.end) {
            if from.start != to.start {
                let between = from.start.min(to.start)..from.start.max(to.start);
                self.add_pressure(new.sets, between, (from.start - to.start).signum());
            }
            if from.end != to.end {
                self.add_pressure(new.sets, from.end.min(to.end)..from.end.max(to.end), (to.end - from.end).signum());
            }
        } else {
            self.add_pressure(old.sets, from, -1);
            self.add_pressure(new.sets, to, 1);
        }
    }

    /// Takes one register of each of `sets` in `cycles`, or with a `sign` of -1 gives it back.
    fn add_pressure(&mut self, sets: &[SetId], cycles: Range<i32>, sign: i32) {
        let clamp = |cycle: i32| cycle.clamp(0, self.trial.length) as usize;
        let cycles = clamp(cycles.start)..clamp(cycles.end.max(cycles.start));
        for &id in sets {
            let (set, mut price) = (&self.problem.sets[id], 0);
            for count in &mut self.pressure[id][cycles.clone()] {
                // The register that comes or goes is the last of this many.
                let rank = *count + sign.max(0);
                *count += sign;
                price +=
                    i32::from(rank > set.unsaved) * price::PRESERVED + i32::from(rank > set.size) * price::SHORTAGE;
            }
            self.price += sign * price;
        }
    }
}
