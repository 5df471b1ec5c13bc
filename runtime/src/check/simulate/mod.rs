//! Runs the result a cycle at a time: packets, delay slots, results in flight and the loop buffer.

mod buffer;
mod exposed;
mod interlocked;
mod transfer;

use std::collections::VecDeque;

use pipewright_mdl::{Machine, RegUnit};
use rustc_hash::FxHashMap;
pub(super) use transfer::hands_over;

use self::buffer::Start;
use self::exposed::Flight;
use self::transfer::{Transfer, destination};
use super::execute::{Context, End, Exit, Moment, Run, Runs};
use super::hazards::{Busy, Interrupts, Producer, Reservations, Underway};
use super::path::Halt;
use super::store::Place;
use super::terms::{Term, TermList};
use super::{Fault, Violation};
use crate::code::{Block, BlockId, Flow, Inst};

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
    interrupts: Interrupts,
    /// What the loop buffer will issue, from this cycle on.
    buffer: VecDeque<Vec<&'a Inst>>,
    started: Option<Start<'a>>,
    /// After how many iterations an interrupt drains the loop buffer, if one does.
    cut: Option<u32>,
}

impl<'a, 's, 'c> Simulation<'a, 's, 'c> {
    pub fn new(
        run: &'s mut Run<'a>,
        context: &'s mut Context<'c>,
        underway: &Underway,
        fuel: u64,
        cut: Option<u32>,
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
            interrupts: underway.interrupts,
            buffer: VecDeque::new(),
            started: None,
            cut,
        }
    }

    /// Runs from `anchor` to the next anchor, or out of the function.
    pub fn run(mut self, anchor: BlockId) -> Result<(End<'a>, Underway), Halt> {
        let function = self.run.function;
        let mut id = anchor;
        loop {
            self.spend(1)?;
            (self.moment.block, self.moment.cycle) = (id.raw(), 0);
            self.run.trail.push(id);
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

    /// Issues `packet` together with what the loop buffer has for this cycle, and moves to the next.
    fn cycle(&mut self, packet: &'a [Inst]) -> Result<Next<'a>, Halt> {
        self.spend(1)?;
        let replayed = self.buffer.pop_front().unwrap_or_default();
        let insts = replayed.iter().map(|&inst| (inst, true)).chain(packet.iter().map(|inst| (inst, false)));
        if replayed.len() + packet.len() > usize::from(self.machine.issue_width) {
            return Err(self.fail(Fault::TooWide).into());
        } else if packet.iter().any(|inst| inst.is_masked) {
            return Err(self.fail(Fault::Shape("an instruction is masked outside the body of a buffered loop")).into());
        }
        let is_protected = self.interrupts == Interrupts::Off || !self.transfers.is_empty();
        let mut stores = Vec::new();
        for (inst, is_replayed) in insts {
            self.reservations.take(self.machine, inst, self.now).map_err(|fault| self.fail(fault))?;
            self.reservations.take_ports(self.run.function, inst, self.now).map_err(|fault| self.fail(fault))?;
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

    /// What `inst` does to the loop buffer and to interrupts.
    fn control(&mut self, inst: &'a Inst, operands: &[Term]) {
        match inst.flow {
            Flow::LoopStart => {
                let count = operands.first().and_then(|&count| self.context.path.number(count, self.context.terms));
                self.started = Some(Start { inst, time: self.now, count });
            }
            Flow::Interrupts { enabled } => self.interrupts = if enabled { Interrupts::On } else { Interrupts::Off },
            _ => {}
        }
    }

    fn require_landed(&self) -> Result<(), Violation> {
        let is_quiet = self.flights.is_empty() && self.transfers.is_empty() && self.buffer.is_empty();
        let is_quiet = is_quiet && self.busy.values().all(|busy| busy.writing <= self.now);
        match (is_quiet, self.interrupts != Interrupts::On) {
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
        Ok(Underway { uses: self.reservations.from(self.now), busy: busy.collect(), interrupts: self.interrupts })
    }

    fn spend(&mut self, fuel: u64) -> Result<(), Violation> {
        self.fuel = self.fuel.checked_sub(fuel).ok_or_else(|| self.fail(Fault::WrongPath))?;
        Ok(())
    }

    fn fail(&self, fault: Fault) -> Violation {
        fault.at(BlockId::from_raw(self.moment.block), self.moment.cycle)
    }
}
