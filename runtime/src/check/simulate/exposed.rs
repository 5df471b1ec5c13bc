//! Issue on a machine that does not wait: each result is in flight until its cycle, and readers get what is there.

use super::transfer::is_handed_over;
use super::{Simulation, hands_over};
use crate::check::execute::{Runs, Write, reads};
use crate::check::hazards::{self, Producer};
use crate::check::path::Halt;
use crate::check::store::Place;
use crate::check::terms::{Condition, Term, TermList};
use crate::check::{Fault, Violation};
use crate::code::{Inst, Operand};

/// A write that has issued on an exposed machine, and that some reader might not yet see.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub write: Write,
    producer: Producer,
    /// The first cycles in which a reader sees some of it, and all of it.
    pub lands: (u64, u64),
}

impl<'a> Simulation<'a, '_, '_> {
    /// Issues `inst` on an exposed machine. Its writes to the frame are left in `stores`, for the end of the cycle.
    pub(super) fn issue(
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
        self.depart(inst, &operands, guard);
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
    pub(super) fn read(
        &mut self,
        inst: &Inst,
        operand: &Operand,
        is_replayed: bool,
        missed: &mut Vec<Flight>,
    ) -> Result<Term, Violation> {
        let consumer = (inst.class, operand.port);
        let timing = self.machine[inst.class].timing(operand.port);
        let [first_read, last_read] = [timing.read, timing.last_read].map(|stage| self.now + u64::from(stage));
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
            let mut is_torn = busy.writing > first_read;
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
    pub(super) fn land(&mut self, cycle: u64) {
        for flight in self.flights.drain(..self.flights.partition_point(|flight| flight.lands.1 <= cycle)) {
            self.run.land(flight.write, self.context.terms);
            if let Place::Unit(unit) = flight.write.place {
                self.producers.insert(unit, flight.producer);
            }
        }
    }
}

/// Whether at most one of two guards can be met.
fn exclude(first: Option<Condition>, second: Option<Condition>) -> bool {
    first.zip(second).is_some_and(|(first, second)| first.term == second.term && first.holds != second.holds)
}
