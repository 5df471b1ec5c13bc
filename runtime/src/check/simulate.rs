//! Runs the result a cycle at a time: packets, delay slots, results in flight and the loop buffer.

use std::collections::VecDeque;

use pipewright_mdl::{Machine, PortId, RegUnit};
use rustc_hash::FxHashMap;

use super::execute::{Context, End, Exit, Moment, Run, Runs, Write, reads};
use super::hazards::{self, Busy, Producer, Reservations, Underway};
use super::path::Halt;
use super::store::Place;
use super::terms::{Condition, Term, TermList};
use super::{Fault, Violation};
use crate::code::{Block, BlockId, Flow, Inst, Operand, Replay};

/// A write that has issued on an exposed machine, and that some reader might not yet see.
#[derive(Clone, Copy, Debug)]
struct Flight {
    write: Write,
    producer: Producer,
    /// The first cycles in which a reader sees some of it, and all of it.
    lands: (u64, u64),
}

/// A branch, call or return that is taken once its delay slots have passed.
#[derive(Debug)]
struct Transfer<'a> {
    inst: &'a Inst,
    due: u64,
    operands: TermList,
    guard: Option<Condition>,
}

/// What happens after a cycle or an instruction.
enum Next<'a> {
    Continue,
    Block(BlockId),
    Exit(Exit<'a>),
}

pub(super) struct Simulation<'a, 's, 'c> {
    run: &'s mut Run<'a>,
    context: &'s mut Context<'c>,
    machine: &'a Machine,
    now: u64,
    moment: Moment,
    /// The cycles and blocks that may still pass; a result that outlasts them has left the source's path.
    fuel: u64,
    reservations: Reservations,
    flights: Vec<Flight>,
    /// The last result to have landed in each register, and until when it is read.
    producers: FxHashMap<RegUnit, Producer>,
    busy: FxHashMap<RegUnit, Busy>,
    transfers: Vec<Transfer<'a>>,
    masked: bool,
    /// What the loop buffer will issue, from this cycle on.
    buffer: VecDeque<Vec<&'a Inst>>,
    /// When the loop buffer was started, and for how many iterations.
    started: Option<(u64, Option<i64>)>,
    /// Whether an interrupt drains the loop buffer after its first iteration.
    is_cut: bool,
}

/// Whether the operands of `inst` are for a caller or a callee, who reads them once the delay slots have passed.
pub(super) fn hands_over(inst: &Inst) -> bool {
    matches!(inst.flow, Flow::Call(_) | Flow::Return)
}

impl<'a, 's, 'c> Simulation<'a, 's, 'c> {
    pub fn new(
        run: &'s mut Run<'a>,
        context: &'s mut Context<'c>,
        underway: &Underway,
        fuel: u64,
        is_cut: bool,
    ) -> Self {
        Self {
            machine: run.function.machine,
            run,
            context,
            now: 0,
            moment: Moment::default(),
            fuel,
            reservations: Reservations::new(underway),
            flights: Vec::new(),
            producers: FxHashMap::default(),
            busy: underway.busy.iter().map(|(&unit, &busy)| (unit, busy)).collect(),
            transfers: Vec::new(),
            masked: underway.masked,
            buffer: VecDeque::new(),
            started: None,
            is_cut,
        }
    }

    /// Runs from `anchor` to the next anchor, or out of the function.
    pub fn run(mut self, anchor: BlockId) -> Result<(End<'a>, Underway), Halt> {
        let function = self.run.function;
        let mut id = anchor;
        loop {
            self.spend(1)?;
            (self.moment.block, self.moment.cycle) = (id.raw(), 0);
            let block = &function[id];
            let next = match (block.cycles, block.pipelined.as_ref().and_then(|pipelined| pipelined.replay)) {
                (Some(cycles), Some(replay)) => self.replay(block, cycles, replay)?,
                (Some(cycles), None) => self.timed(block, cycles)?,
                (None, _) => self.in_order(block)?,
            };
            id = match (next, block.next) {
                (Next::Block(next), _) | (Next::Continue, Some(next)) => next,
                (Next::Exit(exit), _) => return Ok((End::Exit(exit), self.underway()?)),
                (Next::Continue, None) => {
                    self.require_landed()?;
                    return Ok((End::Exit(Exit { inst: None, operands: TermList::new() }), self.underway()?));
                }
            };
            if function[id].is_anchor {
                return Ok((End::Anchor(id), self.underway()?));
            }
        }
    }

    /// A block that is not scheduled.
    fn in_order(&mut self, block: &'a Block) -> Result<Next<'a>, Halt> {
        for (position, inst) in block.insts.iter().enumerate() {
            self.moment.cycle = position as u32;
            if let next @ (Next::Block(_) | Next::Exit(_)) = self.complete(inst)? {
                return Ok(next);
            }
        }
        Ok(Next::Continue)
    }

    fn timed(&mut self, block: &'a Block, cycles: u32) -> Result<Next<'a>, Halt> {
        if !self.machine.is_exposed() {
            // The hardware waits for whatever the block before left going on.
            self.reservations = Reservations::default();
            self.producers.clear();
        }
        let mut rest = &block.insts[..];
        for cycle in 0..cycles {
            self.moment.cycle = cycle;
            let packet;
            (packet, rest) = rest.split_at(rest.iter().take_while(|inst| inst.cycle == cycle).count());
            if let next @ (Next::Block(_) | Next::Exit(_)) = self.cycle(packet)? {
                return Ok(next);
            }
        }
        Ok(Next::Continue)
    }

    /// A block that the loop buffer repeats.
    fn replay(&mut self, block: &'a Block, cycles: u32, Replay { interval, resume }: Replay) -> Result<Next<'a>, Halt> {
        let Some((_, count)) = self.started.take().filter(|&(started, _)| started + 1 == self.now) else {
            return Err(self.fail(Fault::Shape("the loop buffer is not started in the cycle before its body")).into());
        };
        let count = count.and_then(|count| u64::try_from(count).ok()).filter(|&count| count <= self.fuel);
        let mut count = count.ok_or_else(|| self.fail(Fault::WrongPath))?;
        let (cycles, interval) = (u64::from(cycles), u64::from(interval));
        if self.is_cut && count > 1 {
            self.load(block, 1, interval)?;
            while !self.buffer.is_empty() || !self.flights.is_empty() {
                self.cycle(&[])?;
            }
            count -= 1;
        }
        self.load(block, count, interval)?;
        let loaded = cycles.next_multiple_of(interval);
        let last_issue = count.checked_sub(1).map_or(loaded, |earlier| earlier * interval + cycles);
        for cycle in 0..(count * interval + u64::from(resume)).max(loaded).min(last_issue) {
            self.moment.cycle = cycle.min(cycles.saturating_sub(1)) as u32;
            if let next @ (Next::Block(_) | Next::Exit(_)) = self.cycle(&[])? {
                return Ok(next);
            }
        }
        Ok(Next::Continue)
    }

    /// Queues `count` iterations of `block`.
    fn load(&mut self, block: &'a Block, count: u64, interval: u64) -> Result<(), Violation> {
        if !self.buffer.is_empty() {
            return Err(self.fail(Fault::Shape("a loop starts while the loop buffer is still draining")));
        }
        for iteration in 0..count {
            for inst in block.insts.iter().filter(|inst| inst.flow != Flow::LoopEnd) {
                let cycle = (iteration * interval + u64::from(inst.cycle)) as usize;
                self.buffer.resize_with(self.buffer.len().max(cycle + 1), Vec::new);
                self.buffer[cycle].push(inst);
            }
        }
        Ok(())
    }

    /// Issues `packet` together with what the loop buffer has for this cycle, and moves to the next.
    fn cycle(&mut self, packet: &'a [Inst]) -> Result<Next<'a>, Halt> {
        self.spend(1)?;
        let replayed = self.buffer.pop_front().unwrap_or_default();
        let insts = || replayed.iter().map(|&inst| (inst, true)).chain(packet.iter().map(|inst| (inst, false)));
        if replayed.len() + packet.len() > usize::from(self.machine.issue_width) {
            return Err(self.fail(Fault::TooWide).into());
        }
        hazards::check_reads(self.run.function, insts().map(|(inst, _)| inst)).map_err(|fault| self.fail(fault))?;
        let is_protected = self.masked || !self.transfers.is_empty();
        let mut stores = Vec::new();
        for (inst, is_replayed) in insts() {
            self.reservations.take(self.machine, inst, self.now).map_err(|fault| self.fail(fault))?;
            if self.machine.is_exposed() {
                self.issue(inst, is_replayed, is_protected || is_replayed, &mut stores)?;
            } else if let next @ (Next::Block(_) | Next::Exit(_)) = self.issue_interlocked(inst)? {
                self.now += 1;
                return Ok(next);
            }
        }
        stores.into_iter().for_each(|write| self.run.land(write, self.context.terms));
        self.now += 1;
        self.land(self.now);
        Ok(self.transfer()?)
    }

    /// Runs `inst` with its results landing at once, as an interlocked machine makes it seem.
    fn complete(&mut self, inst: &'a Inst) -> Result<Next<'a>, Halt> {
        let operands = self.run.operands(inst, self.context);
        let runs = self.context.runs(inst, &operands)?;
        if runs == Runs::Never {
            return Ok(Next::Continue);
        }
        self.moment.time += 1;
        self.run.complete(inst, &operands, runs.guard(), self.moment, self.context);
        self.control(inst, &operands);
        Ok(destination(inst, operands))
    }

    fn issue_interlocked(&mut self, inst: &'a Inst) -> Result<Next<'a>, Halt> {
        let units = |operand: &Operand| {
            self.run.function.register(operand.part).into_iter().flat_map(|register| register.units())
        };
        for operand in inst.operands.iter().filter(|operand| reads(operand.role) && !hands_over(inst)) {
            let mut producers = units(operand).filter_map(|unit| self.producers.get(&unit));
            if producers.any(|producer| producer.reaches(self.machine, (inst.class, operand.port), true) > self.now) {
                return Err(self.fail(Fault::Stall(inst.origin)).into());
            }
        }
        if matches!(inst.flow, Flow::Barrier | Flow::Call(_)) {
            self.producers.clear();
        } else {
            for operand in inst.outputs() {
                let producer = Producer { issue: self.now, class: inst.class, port: operand.port };
                self.producers.extend(units(operand).map(|unit| (unit, producer)));
            }
        }
        match (self.complete(inst)?, self.machine[inst.class].delay_slots) {
            (Next::Block(_), slots @ 1..) => {
                let due = self.now + 1 + u64::from(slots);
                self.transfers.push(Transfer { inst, due, operands: TermList::new(), guard: None });
                Ok(Next::Continue)
            }
            (next, _) => Ok(next),
        }
    }

    /// Issues `inst` on an exposed machine. Its writes to the frame are left in `stores`, for the end of the cycle.
    fn issue(
        &mut self,
        inst: &'a Inst,
        is_replayed: bool,
        is_protected: bool,
        stores: &mut Vec<Write>,
    ) -> Result<(), Halt> {
        let mut operands = TermList::new();
        let mut touched = Vec::new();
        for operand in &inst.operands {
            let is_read_now = reads(operand.role) && !is_handed_over(inst, operand);
            operands.push(if is_read_now { self.read(inst, operand, is_replayed, &mut touched)? } else { Term::ZERO });
        }
        let runs = self.context.runs(inst, &operands)?;
        if runs == Runs::Never {
            return Ok(());
        }
        let guard = runs.guard();
        let is_hazard = |flight: &&Flight| !is_protected && !exclude(flight.write.guard, guard);
        if let Some(Place::Unit(unit)) = touched.iter().find(is_hazard).map(|flight| flight.write.place) {
            return Err(self.fail(hazards::interruptible(self.machine, inst.origin, unit)).into());
        }
        self.control(inst, &operands);
        if hands_over(inst) || matches!(inst.flow, Flow::Branch { .. }) {
            let due = self.now + 1 + u64::from(self.machine[inst.class].delay_slots);
            self.transfers.push(Transfer { inst, due, operands: operands.clone(), guard });
        }
        if hands_over(inst) {
            return Ok(());
        }
        // Within a cycle, loads see memory as it was before its stores.
        self.moment.time = 2 * self.now + u64::from(inst.memory.as_ref().is_none_or(|access| access.is_store));
        for write in self.run.execute(inst, &operands, guard, self.moment, self.context) {
            match write.operand {
                Some(position) => self.launch(inst, &inst.operands[position], write, is_protected)?,
                None => stores.push(write),
            }
        }
        Ok(())
    }

    /// What `inst` sees in `operand`. Results that issued earlier and that it misses are added to `missed`.
    fn read(
        &mut self,
        inst: &Inst,
        operand: &Operand,
        is_replayed: bool,
        missed: &mut Vec<Flight>,
    ) -> Result<Term, Violation> {
        let consumer = (inst.class, operand.port);
        let last_read = self.now + u64::from(self.machine[inst.class].timing(operand.port).last_read);
        let mut lanes = TermList::new();
        for place in Place::of(self.run.function, operand.part) {
            let mut term = self.run.store.get(place, self.context.terms);
            let Place::Unit(unit) = place else {
                lanes.push(term);
                continue;
            };
            let mut producer = self.producers.get(&unit).copied();
            let busy = self.busy.entry(unit).or_default();
            busy.reading = busy.reading.max(last_read + 1);
            let mut is_torn = busy.writing > self.now;
            for flight in self.flights.iter().filter(|flight| flight.write.place == place) {
                if flight.producer.reaches(self.machine, consumer, false) <= self.now {
                    let new = flight.write.term;
                    term = flight.write.guard.map_or(new, |guard| self.context.terms.select(guard, new, term));
                    producer = Some(flight.producer);
                } else if flight.lands.0 <= last_read {
                    is_torn = true;
                } else if flight.producer.issue < self.now {
                    missed.push(*flight);
                }
            }
            if is_replayed && producer.is_some_and(|producer| producer.reaches(self.machine, consumer, true) > self.now)
            {
                return Err(self.fail(Fault::Stall(inst.origin)));
            }
            lanes.push(if is_torn { self.run.store.junk(self.context.terms) } else { term });
        }
        Ok(self.context.terms.pack(&lanes))
    }

    /// Sends a result on its way.
    fn launch(&mut self, inst: &Inst, operand: &Operand, write: Write, is_protected: bool) -> Result<(), Violation> {
        let timing = self.machine[inst.class].timing(operand.port);
        let lands = (self.now + u64::from(timing.first_ready), self.now + u64::from(timing.ready));
        if let Place::Unit(unit) = write.place {
            let busy = self.busy.get(&unit).copied().unwrap_or_default();
            let mut others = self
                .flights
                .iter()
                .filter(|other| other.write.place == write.place && !exclude(other.write.guard, write.guard));
            if busy.reading > lands.0.max(self.now + 1) {
                return Err(self.fail(Fault::WrongValue(inst.origin)));
            } else if busy.writing >= lands.0.max(1)
                || others.clone().any(|other| other.lands.0 <= lands.1 && lands.0 <= other.lands.1)
            {
                return Err(self.fail(Fault::WritesCollide(hazards::name(self.machine, unit))));
            } else if !is_protected && others.any(|other| other.lands.1 > lands.1 && other.producer.issue < self.now) {
                return Err(self.fail(hazards::interruptible(self.machine, inst.origin, unit)));
            }
        }
        let producer = Producer { issue: self.now, class: inst.class, port: operand.port };
        let position = self.flights.partition_point(|other| other.lands.1 <= lands.1);
        self.flights.insert(position, Flight { write, producer, lands });
        Ok(())
    }

    /// Lets the results land that are ready by `cycle`.
    fn land(&mut self, cycle: u64) {
        for flight in self.flights.drain(..self.flights.partition_point(|flight| flight.lands.1 <= cycle)) {
            self.run.land(flight.write, self.context.terms);
            if let Place::Unit(unit) = flight.write.place {
                self.producers.insert(unit, flight.producer);
            }
        }
    }

    /// What `inst` does to the loop buffer and to interrupts.
    fn control(&mut self, inst: &Inst, operands: &[Term]) {
        match inst.flow {
            Flow::LoopStart => {
                let count = operands.first().and_then(|&count| self.context.path.number(count, self.context.terms));
                self.started = Some((self.now, count));
            }
            Flow::Interrupts { enabled } => self.masked = !enabled,
            _ => {}
        }
    }

    /// Takes the branch, call or return whose delay slots have just passed.
    fn transfer(&mut self) -> Result<Next<'a>, Violation> {
        let Some(position) = self.transfers.iter().position(|transfer| transfer.due == self.now) else {
            return Ok(Next::Continue);
        };
        let Transfer { inst, mut operands, guard, .. } = self.transfers.remove(position);
        if self.transfers.iter().any(|other| other.due == self.now) {
            return Err(self.fail(Fault::Shape("two branches are taken in one cycle")));
        } else if !self.buffer.is_empty() {
            return Err(self.fail(Fault::Shape("a branch cuts off the loop buffer")));
        }
        if hands_over(inst) {
            self.require_landed()?;
            let late = self.run.operands(inst, self.context);
            for (position, operand) in inst.operands.iter().enumerate() {
                if is_handed_over(inst, operand) {
                    operands[position] = late[position];
                }
            }
            self.moment.time = 2 * self.now - 1;
            self.run.complete(inst, &operands, guard, self.moment, self.context);
        }
        Ok(destination(inst, operands))
    }

    fn require_landed(&self) -> Result<(), Violation> {
        let is_quiet = self.flights.is_empty() && self.transfers.is_empty() && self.buffer.is_empty();
        let is_quiet = is_quiet && self.busy.values().all(|busy| busy.writing <= self.now);
        match (is_quiet, self.masked) {
            (false, _) => Err(self.fail(Fault::InFlight)),
            (_, true) => Err(self.fail(Fault::Shape("interrupts are still off when control leaves the function"))),
            _ => Ok(()),
        }
    }

    /// Sums up what is still going on, and lets every result land.
    fn underway(&mut self) -> Result<Underway, Violation> {
        if !self.transfers.is_empty() || !self.buffer.is_empty() || self.started.is_some() {
            return Err(self.fail(Fault::Shape("a branch or the loop buffer is still under way at an anchor")));
        } else if !self.machine.is_exposed() {
            return Ok(Underway::default());
        }
        for flight in &self.flights {
            if let Place::Unit(unit) = flight.write.place {
                self.busy.entry(unit).or_default().writing = flight.lands.1;
            }
        }
        self.land(u64::MAX);
        let left = |busy: &Busy| Busy {
            writing: busy.writing.saturating_sub(self.now),
            reading: busy.reading.saturating_sub(self.now),
        };
        let busy =
            self.busy.iter().map(|(&unit, busy)| (unit, left(busy))).filter(|(_, busy)| *busy != Busy::default());
        Ok(Underway { uses: self.reservations.from(self.now), busy: busy.collect(), masked: self.masked })
    }

    fn spend(&mut self, fuel: u64) -> Result<(), Violation> {
        self.fuel = self.fuel.checked_sub(fuel).ok_or_else(|| self.fail(Fault::WrongPath))?;
        Ok(())
    }

    fn fail(&self, fault: Fault) -> Violation {
        fault.at(BlockId::from_raw(self.moment.block), self.moment.cycle)
    }
}

/// Whether `operand` is no part of the encoding of `inst`, but what it passes to a caller or a callee.
fn is_handed_over(inst: &Inst, operand: &Operand) -> bool {
    hands_over(inst) && operand.port == PortId::DEFAULT
}

/// Whether at most one of two guards can be met.
fn exclude(first: Option<Condition>, second: Option<Condition>) -> bool {
    first.zip(second).is_some_and(|(first, second)| first.term == second.term && first.holds != second.holds)
}

/// Where control goes once `inst` has run.
fn destination<'a>(inst: &'a Inst, operands: TermList) -> Next<'a> {
    match inst.flow {
        Flow::Branch { target, .. } => Next::Block(target),
        Flow::Return => Next::Exit(Exit { inst: Some(inst), operands }),
        _ => Next::Continue,
    }
}
