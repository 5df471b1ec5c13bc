//! When each instruction of a sequence issues, on a machine that takes them in order.
//!
//! After a change only the cycles that it disturbs are run again: once the pipeline is in the state that it was in
//! before, and every result on its way is as far along, the rest merely shifts. A loop is followed by the start of its
//! next trip, and its cost is the distance between the two.

use std::ops::Range;

use index_vec::IndexVec;
use pipewright_mdl::{Alternative, Choice, Reservation};

use super::dfa::{LazyDfa, State};
use super::{CYCLE, Cost};
use crate::analysis::alias::Addresses;
use crate::code::{Function, Inst};
use crate::graph::{Graph, Mode, Node};
use crate::machine::latency::Latencies;

/// The cycles of a loop's second trip that are run, at most. By then it has mostly settled.
const OVERLAP: u32 = 10;

/// A short loop takes several trips to settle, so at least this many of its instructions are run first.
const SETTLING: usize = 24;

/// What the timing of one instruction depends on.
#[derive(Clone)]
struct Timing {
    /// Its part of [`InOrderSimulator::waits`].
    waits: Range<u32>,
    /// The cycles after its issue for which it can hold up another, or the end of its block.
    reach: u32,
    /// The bank of memory that it accesses, as a number that is equal only for the same bank. Zero if that is unknown.
    bank: u32,
    /// Empty unless the run is [pessimistic](InOrderSimulator::pessimistic).
    units: IssueUnits,
    class: u16,
}

/// The units that an instruction takes as it issues, as bits.
#[derive(Clone, Copy, Default)]
struct IssueUnits {
    /// The units that every alternative of its reservation takes.
    certain: u32,
    /// The units that only some take. Empty if the scheduler picks the alternative, and not the hardware.
    possible: u32,
}

impl IssueUnits {
    fn of(reservation: &Reservation) -> Self {
        let bits = |alternative: &Alternative| {
            let at_issue = alternative.uses.iter().filter(|taken| taken.cycle == 0);
            at_issue.fold(0, |bits, taken| bits | 1u32.unbounded_shl(taken.unit.index() as u32))
        };
        let (certain, all) =
            reservation.alternatives.iter().map(bits).fold((!0, 0), |(and, or), own| (and & own, or | own));
        Self { certain, possible: if reservation.choice == Choice::FirstFit { all & !certain } else { 0 } }
    }
}

/// The pipeline just after an instruction has issued.
#[derive(Clone, Copy, Default)]
struct Moment {
    cycle: u32,
    state: State,
    /// The first cycle on which nothing so far has a bearing.
    horizon: u32,
    /// The [`Timing::bank`] of the last access in this cycle.
    bank: u32,
    /// The units that the instruction [may have taken](IssueUnits::possible), on which the next cannot count.
    possible: u32,
}

pub(crate) struct InOrderSimulator<'m> {
    dfa: LazyDfa<'m>,
    /// The number of instructions in one trip. Node `n + trip` is `n` in the next.
    trip: usize,
    timings: IndexVec<Node, Timing>,
    /// Predecessors with their latencies, except where order is enough.
    waits: Vec<(Node, u32)>,
    cycles: IndexVec<Node, u32>,
    /// The moment before the first instruction, and after each.
    moments: Vec<Moment>,
    /// The moments that the last trial changed, which start after position `trial_start`.
    trial: Vec<Moment>,
    trial_start: usize,
    /// How much later the trial makes the rest.
    shift: i32,
    /// What an issue slot counts for.
    slot: Cost,
    is_exposed: bool,
    /// The instructions that have been run.
    steps: u64,
}

impl<'m> InOrderSimulator<'m> {
    /// A run of `body`, in the order that it has. An exposed pipeline's branch is taken to issue early enough
    /// for its delay slots to cover the end of the block.
    pub(crate) fn new(function: &Function<'m>, body: &[Inst], is_loop: bool) -> Self {
        let repeats = if is_loop { 1 + SETTLING / body.len().max(1) } else { 0 };
        let mut simulator = Self::prepare(function, body, 1 + repeats, true);
        // Run far enough into the next trip for every result that is carried there to have had its effect.
        let second_trip = simulator.timings.iter().skip(body.len()).take(body.len());
        let waits = second_trip.flat_map(|timing| simulator.waits_of(timing));
        let longest =
            waits.filter(|(from, _)| from.index() < body.len()).map(|&(_, latency)| latency).max().unwrap_or(0);
        let overlap = (longest.min(OVERLAP) + 2) as usize * usize::from(function.machine.issue_width.clamp(1, 8));
        simulator.start(repeats.max(1) * body.len() + overlap);
        simulator
    }

    /// A run with the branch last too, and enough whole trips of a loop for the last to be like all that follow.
    pub(crate) fn exact(function: &Function<'m>, body: &[Inst], is_loop: bool) -> Self {
        let repeats = if is_loop { 2 + 2 * SETTLING / body.len().max(1) } else { 0 };
        let mut simulator = Self::prepare(function, body, 1 + repeats, false);
        simulator.start(usize::MAX);
        simulator
    }

    /// The same run of `body` on hardware that is worse than described, in two ways.
    ///
    /// Each latency is what `late` makes of it, which must keep them in their order. And the hardware may take any
    /// alternative that fits, so an instruction cannot count on a unit that the one before it may have taken.
    pub(crate) fn pessimistic(mut self, function: &Function<'_>, body: &[Inst], late: impl Fn(u32) -> u32) -> Self {
        self.waits.iter_mut().for_each(|(_, latency)| *latency = late(*latency));
        for (timing, inst) in self.timings.iter_mut().zip(body.iter().cycle()) {
            timing.reach = late(timing.reach);
            timing.units = IssueUnits::of(&function.machine[inst.class].reservation);
        }
        let length = self.moments.split_off(1).len();
        self.start(length);
        self
    }

    fn prepare(function: &Function<'m>, body: &[Inst], copies: usize, fills_slots: bool) -> Self {
        let machine = function.machine;
        let graph = Graph::unrolled(function, body, copies, Mode::Sequence);
        let latencies = Latencies::new(machine, Mode::Sequence);
        // The automaton's table has a column only for the classes that are here.
        let mut classes: Vec<_> = body.iter().map(|inst| inst.class).collect();
        classes.sort_unstable();
        classes.dedup();
        let mut waits = Vec::new();
        let mut addresses =
            machine.isa.banks.filter(|_| !machine.is_exposed()).map(|banks| (banks, Addresses::new(function)));
        let timing = |node: Node| {
            let (inst, start) = (graph.inst(node), waits.len() as u32);
            let is_hidden = fills_slots && inst.is_terminator() && machine.is_exposed();
            let edges = graph.predecessors(node).iter().filter(|edge| edge.latency > 0 && !is_hidden);
            waits.extend(edges.map(|edge| (edge.node, edge.latency)));
            let span = if machine.is_exposed() && !is_hidden { latencies.span(inst) } else { 0 };
            let reach = graph.successors(node).iter().map(|edge| edge.latency).fold(span, u32::max);
            Timing {
                waits: start..waits.len() as u32,
                reach,
                bank: addresses.as_mut().and_then(|(banks, addresses)| addresses.step(inst)?.bank(*banks)).unwrap_or(0),
                units: IssueUnits::default(),
                class: classes.partition_point(|&class| class < inst.class) as u16,
            }
        };
        let timings: IndexVec<_, _> = graph.nodes().map(timing).collect();
        Self {
            dfa: LazyDfa::new(machine, classes),
            trip: body.len(),
            cycles: index_vec::index_vec![0; timings.len()],
            timings,
            waits,
            moments: vec![Moment::default()],
            trial: Vec::new(),
            trial_start: 0,
            shift: 0,
            slot: CYCLE / Cost::from(machine.issue_width.max(1)),
            is_exposed: machine.is_exposed(),
            steps: 0,
        }
    }

    /// Runs the first `length` instructions, or as many as there are.
    fn start(&mut self, length: usize) {
        for position in 0..length.min(self.timings.len()) {
            let moment = self.run(self.moments[position], Node::new(position));
            self.moments.push(moment);
        }
    }

    /// The time that the sequence takes, or one trip of a loop.
    pub(crate) fn cost(&self) -> Cost {
        self.cost_by(|index| self.moments[index])
    }

    /// The part of the cost of an [exact](Self::exact) run that is spent at `positions`.
    pub(crate) fn time_of(&self, positions: Range<usize>) -> Cost {
        let length = self.moments.len() - 1;
        if length == self.trip {
            let end = self.moments[positions.end];
            return CYCLE
                * Cost::from(if self.is_exposed { end.horizon } else { end.cycle + u32::from(self.trip > 0) });
        }
        // Quick and slow trips may take turns, so average over as many as it takes for the units to be in the same state.
        let trip_ago = |trips: usize| &self.moments[length - trips * self.trip..];
        let period =
            (1..length / self.trip).find(|&trips| trip_ago(trips)[0].state == self.moments[length].state).unwrap_or(1);
        let times =
            (1..=period).map(trip_ago).map(|trip| self.time(trip[positions.end]) - self.time(trip[positions.start]));
        times.sum::<Cost>() / period as Cost
    }

    /// The cycle of each instruction in a first trip that follows `order`. No attempt can come after this.
    pub(crate) fn cycles_of(mut self, order: &[Node]) -> Vec<u32> {
        let mut moment = Moment::default();
        for &node in order {
            moment = self.run(moment, node);
        }
        self.cycles.raw
    }

    /// The work done so far, or `None` if no more can be.
    pub(crate) fn steps(&self) -> Option<u64> {
        // A new state of the automaton takes about as long to build as this many instructions take to run.
        const STEPS_PER_STATE: u64 = 100;
        (!self.dfa.is_full()).then(|| self.steps + STEPS_PER_STATE * self.dfa.size() as u64)
    }

    /// The cost of `order`, which differs from the last that was accepted only within `window`. It must be followed
    /// by [`Self::accept`] or [`Self::reject`].
    pub(crate) fn attempt(&mut self, order: &[Node], window: Range<usize>) -> Cost {
        let length = self.moments.len() - 1;
        // The change comes again in the next trip, if that is run as far.
        let last_change = if window.start + self.trip < length { length } else { window.end };
        let mut moment = self.moments[window.start];
        // The horizons, new and old, of everything that has not shifted as the latest instruction has.
        let mut unsettled = (0, 0);
        self.trial.clear();
        self.trial_start = window.start;
        for position in window.start..length {
            let (before, old) = (moment, self.moments[position + 1]);
            moment = self.run(before, self.node_at(order, position));
            self.trial.push(moment);
            let shift = moment.cycle.wrapping_sub(old.cycle) as i32;
            if position < last_change {
                unsettled = (moment.horizon, old.horizon);
            } else if shift != self.shift {
                unsettled = (before.horizon, self.moments[position].horizon);
            }
            self.shift = shift;
            // With the same units taken and no unsettled result on its way, the rest runs as it did, only shifted.
            let has_settled = (moment.state, moment.bank, moment.possible) == (old.state, old.bank, old.possible)
                && unsettled.0 <= moment.cycle
                && unsettled.1 <= old.cycle;
            if position + 1 >= last_change && has_settled {
                break;
            }
        }
        self.steps += self.trial.len() as u64;
        self.cost_by(|index| match index.checked_sub(self.trial_start + 1) {
            None => self.moments[index],
            Some(offset) => self.trial.get(offset).copied().unwrap_or_else(|| self.shifted(self.moments[index])),
        })
    }

    /// Makes `order`, which was attempted last, the present one.
    pub(crate) fn accept(&mut self, order: &[Node]) {
        let end = self.trial_start + self.trial.len();
        self.moments[self.trial_start + 1..=end].copy_from_slice(&self.trial);
        if self.shift != 0 {
            for position in end..self.moments.len() - 1 {
                let (node, moment) = (self.node_at(order, position), self.shifted(self.moments[position + 1]));
                (self.cycles[node], self.moments[position + 1]) = (moment.cycle, moment);
            }
            // Shifting an instruction is about a quarter of the work of running it.
            self.steps += (self.moments.len() - end) as u64 / 4;
        }
    }

    /// Forgets the last attempt. `order` is the present one again.
    pub(crate) fn reject(&mut self, order: &[Node]) {
        for position in self.trial_start..self.trial_start + self.trial.len() {
            let node = self.node_at(order, position);
            self.cycles[node] = self.moments[position + 1].cycle;
        }
    }

    #[inline]
    fn run(&mut self, before: Moment, node: Node) -> Moment {
        let timing = &self.timings[node];
        let arrivals = self.waits_of(timing).iter().map(|&(from, latency)| self.cycles[from].saturating_add(latency));
        let bank_is_busy = timing.bank != 0 && timing.bank == before.bank;
        let is_held = bank_is_busy || before.possible & timing.units.certain != 0;
        let wait = (arrivals.fold(before.cycle, u32::max) - before.cycle).max(is_held.into());
        let (passed, state) = self.dfa.issue(before.state, wait, timing.class);
        let cycle = before.cycle.saturating_add(passed);
        self.cycles[node] = cycle;
        let bank = if passed == 0 && timing.bank == 0 { before.bank } else { timing.bank };
        let horizon = before.horizon.max(cycle.saturating_add(timing.reach));
        Moment { cycle, state, bank, horizon, possible: timing.units.possible }
    }

    #[inline]
    fn waits_of(&self, timing: &Timing) -> &[(Node, u32)] {
        &self.waits[timing.waits.start as usize..timing.waits.end as usize]
    }

    #[inline]
    fn node_at(&self, order: &[Node], position: usize) -> Node {
        order.get(position).copied().unwrap_or_else(|| {
            let within_trip = position % self.trip;
            order[within_trip] + (position - within_trip)
        })
    }

    fn shifted(&self, moment: Moment) -> Moment {
        let later = |cycle: u32| cycle.wrapping_add_signed(self.shift);
        Moment { cycle: later(moment.cycle), horizon: later(moment.horizon), ..moment }
    }

    /// Issue slots count as parts of a cycle, which tells apart orders that are otherwise level.
    #[inline]
    fn time(&self, at: Moment) -> Cost {
        CYCLE * Cost::from(at.cycle) + self.slot * Cost::from(self.dfa.slots(at.state))
    }

    #[inline]
    fn cost_by(&self, moment: impl Fn(usize) -> Moment) -> Cost {
        let length = self.moments.len() - 1;
        let end = moment(length);
        if self.is_exposed {
            CYCLE * Cost::from(end.horizon)
        } else {
            self.time(end) - self.time(moment(length - self.trip))
        }
    }
}
