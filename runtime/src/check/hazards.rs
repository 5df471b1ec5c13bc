//! The rules of the machine: units, issue slots, read ports, and results on their way.

use std::collections::{BTreeMap, BTreeSet};

use pipewright_mdl::{Adjustment, ClassId, Machine, PortId, RegUnit, Register, UnitId, Use};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Fault;
use crate::code::{Function, Inst, Origin, Role};

/// What is still going on at an anchor, in cycles from its start. What it writes counts as having landed already.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Underway {
    /// The units that are taken.
    pub uses: BTreeSet<(u64, UnitId)>,
    /// When each register has its result, and has been read for the last time.
    pub busy: BTreeMap<RegUnit, Busy>,
    pub interrupts: Interrupts,
}

/// Whether interrupts can be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Interrupts {
    #[default]
    On,
    Off,
    /// It depends on the path.
    Either,
}

/// Until when a register is in use, exclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Busy {
    pub writing: u64,
    pub reading: u64,
}

impl Underway {
    /// Assumes the worse of two paths.
    pub fn merge(&mut self, other: &Self) {
        self.uses.extend(&other.uses);
        if self.interrupts != other.interrupts {
            self.interrupts = Interrupts::Either;
        }
        for (&unit, busy) in &other.busy {
            let own = self.busy.entry(unit).or_default();
            *own = Busy { writing: own.writing.max(busy.writing), reading: own.reading.max(busy.reading) };
        }
    }
}

/// The instruction that wrote a register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Producer {
    pub issue: u64,
    pub class: ClassId,
    pub port: PortId,
}

impl Producer {
    /// The first cycle in which `consumer` can issue and get this result: without waiting, or at all.
    pub fn reaches(self, machine: &Machine, consumer: (ClassId, PortId), without_waiting: bool) -> u64 {
        let producer = (self.class, self.port);
        let stall = match machine.bypass(producer, consumer) {
            Some(Adjustment::Stall(cycles)) if !without_waiting => cycles.into(),
            _ => 0,
        };
        self.issue + u64::from(machine.latency(producer, consumer) - stall)
    }
}

/// The units that issued instructions hold, by absolute cycle.
#[derive(Debug, Default)]
pub(super) struct Reservations {
    taken: FxHashSet<(u64, UnitId)>,
    /// How often each register is read, on a machine that limits that.
    reads: FxHashMap<(u64, RegUnit), u8>,
}

impl Reservations {
    pub fn new(underway: &Underway) -> Self {
        Self { taken: underway.uses.iter().copied().collect(), reads: FxHashMap::default() }
    }

    /// Takes the units of `inst`, which issues at `now`.
    pub fn take(&mut self, machine: &Machine, inst: &Inst, now: u64) -> Result<(), Fault> {
        let alternative = machine[inst.class].reservation.alternatives.get(usize::from(inst.alternative));
        let alternative =
            alternative.ok_or(Fault::Shape("an instruction takes units that its class does not offer"))?;
        let at = |slot: Use| (now + u64::from(slot.cycle), slot.unit);
        if !alternative.fits(&machine.constraints, |slot| self.taken.contains(&at(slot))) {
            let clash =
                alternative.uses.iter().find(|&&slot| self.taken.contains(&at(slot))).or(alternative.uses.first());
            let name = clash.map(|slot| machine[slot.unit].name.to_string()).unwrap_or_default();
            return Err(Fault::UnitClash(inst.origin, name));
        }
        self.taken.extend(alternative.uses.iter().copied().map(at));
        Ok(())
    }

    /// Takes a read port for each operand of `inst`, which issues at `now`, in each cycle in which it is read.
    pub fn take_ports(&mut self, function: &Function<'_>, inst: &Inst, now: u64) -> Result<(), Fault> {
        let machine = function.machine;
        let Some(limit) = machine.read_limit.filter(|_| !super::simulate::hands_over(inst)) else { return Ok(()) };
        for operand in inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify)) {
            let timing = machine[inst.class].timing(operand.port);
            for unit in function.register(operand.part).into_iter().flat_map(Register::units) {
                for cycle in timing.read..=timing.last_read {
                    let count = self.reads.entry((now + u64::from(cycle), unit)).or_default();
                    if *count == limit {
                        return Err(Fault::TooManyReads(name(machine, unit)));
                    }
                    *count += 1;
                }
            }
        }
        Ok(())
    }

    /// The uses from `now` on, counted from there.
    pub fn from(&self, now: u64) -> BTreeSet<(u64, UnitId)> {
        self.taken.iter().filter_map(|&(cycle, unit)| Some((cycle.checked_sub(now)?, unit))).collect()
    }
}

/// The name of the narrowest register that starts at `unit`.
pub(super) fn name(machine: &Machine, unit: RegUnit) -> String {
    let names = machine.registers.names.iter().filter(|entry| entry.register.units().any(|own| own == unit));
    names.min_by_key(|entry| entry.register.lanes).map_or_else(|| format!("{unit:?}"), |entry| entry.name.to_string())
}

/// The fault of touching `unit` while a result is on its way there.
pub(super) fn interruptible(machine: &Machine, origin: Origin, unit: RegUnit) -> Fault {
    Fault::Interruptible(origin, name(machine, unit))
}
