//! The registers, and what the procedure call standard (AAPCS) says of them.

use std::ops::Range;

use pipewright::code::{Part, Value};
use pipewright_mdl::{Machine, RegClassId, RegSet, RegUnit, Register};
use rustc_hash::FxHashMap;

pub(super) const FP: u8 = 11;
pub(super) const IP: u8 = 12;
pub(super) const SP: u8 = 13;
pub(super) const LR: u8 = 14;
pub(super) const PC: u8 = 15;
/// The frame pointer of Thumb code.
pub(super) const THUMB_FP: u8 = 7;

/// Until an instruction joins a function, its registers are parts of this value, whose lanes are the machine's units.
pub(super) const MACHINE: Value = Value::from_raw_unchecked(0);

/// `register` as a part of [`MACHINE`].
pub(super) fn part(register: Register) -> Part {
    Part { value: MACHINE, lane: register.first.0 as u8, lanes: register.lanes }
}

/// The first unit of a part of [`MACHINE`].
pub(super) fn first(part: Part) -> RegUnit {
    RegUnit(part.lane.into())
}

/// The units of `part`; none unless it is a part of [`MACHINE`].
pub(super) fn units(part: Part) -> RegSet {
    part.range().filter(|_| part.value == MACHINE).map(|lane| RegUnit(lane.into())).collect()
}

/// Whether the two sets share a unit.
pub(super) fn meet(left: RegSet, right: RegSet) -> bool {
    !(left & right).is_empty()
}

/// A machine of the ARM family. A unit of the vector bank is 32 bits: an S register, or half of a D register.
pub(super) struct Arm<'m> {
    pub machine: &'m Machine,
    pub r_class: RegClassId,
    pub d_class: RegClassId,
    pub q_class: RegClassId,
    pub s_class: RegClassId,
    pub flags_class: RegClassId,
    /// The flags that conditions test: N and Z, C, V.
    pub nz_c_v: [Register; 3],
    r0: RegUnit,
    s0: RegUnit,
    /// By name in lower case.
    names: FxHashMap<String, Register>,
}

impl<'m> Arm<'m> {
    /// `None` if `machine` lacks the registers of `armv7`.
    pub fn new(machine: &'m Machine) -> Option<Self> {
        let registers = &machine.registers;
        Some(Self {
            machine,
            r_class: registers.class_named("R")?,
            d_class: registers.class_named("D")?,
            q_class: registers.class_named("Q")?,
            s_class: registers.class_named("S")?,
            flags_class: registers.class_named("Flags")?,
            nz_c_v: [registers.named("NZ")?, registers.named("C")?, registers.named("V")?],
            r0: registers.named("r0")?.first,
            s0: registers.named("s0")?.first,
            names: registers.names.iter().map(|entry| (entry.name.to_ascii_lowercase(), entry.register)).collect(),
        })
    }

    /// The register that assembly text calls `name`. The flags have no name there.
    pub fn named(&self, name: &str) -> Option<Register> {
        let mut lower = [0; 3];
        let lower = lower.get_mut(..name.len())?;
        lower.copy_from_slice(name.as_bytes());
        lower.make_ascii_lowercase();
        let register = *self.names.get(str::from_utf8(lower).ok()?)?;
        (!self.flags().contains(register.first)).then_some(register)
    }

    /// The own name of `register`.
    pub fn name(&self, register: Register) -> &'m str {
        self.machine.registers.name(register).unwrap_or("?")
    }

    /// The name of the core register or the D register that `unit` belongs to.
    pub fn name_of_unit(&self, unit: RegUnit) -> &'m str {
        self.name(self.vector_lane(unit).map_or(Register { first: unit, lanes: 1 }, |lane| self.d(lane / 2)))
    }

    pub fn r(&self, number: u8) -> Register {
        Register { first: self.r0.plus(number), lanes: 1 }
    }

    pub fn d(&self, number: u8) -> Register {
        self.vector(2 * number, 2)
    }

    /// So many units of the vector bank, from the one at `lane`.
    pub fn vector(&self, lane: u8, lanes: u8) -> Register {
        Register { first: self.s0.plus(lane), lanes }
    }

    /// The number of the core register `unit`, if it is one.
    pub fn core_number(&self, unit: RegUnit) -> Option<u8> {
        unit.0.checked_sub(self.r0.0).filter(|&number| number <= PC.into()).map(|number| number as u8)
    }

    /// The position of `unit` in the vector bank, if it is there.
    pub fn vector_lane(&self, unit: RegUnit) -> Option<u8> {
        unit.0.checked_sub(self.s0.0).filter(|&lane| lane < 64).map(|lane| lane as u8)
    }

    /// The number of the core register that a part of [`MACHINE`] names, if it names one.
    pub fn core_of(&self, part: Part) -> Option<u8> {
        self.core_number(first(part)).filter(|_| part.value == MACHINE)
    }

    /// The class of `register`, or else of its bank.
    pub fn class_of(&self, register: Register) -> RegClassId {
        let classes = [self.q_class, self.s_class, self.d_class];
        match self.vector_lane(register.first) {
            Some(_) => {
                classes.into_iter().find(|&class| self.machine[class].contains(register)).unwrap_or(self.d_class)
            }
            None if self.core_number(register.first).is_some() => self.r_class,
            None => self.flags_class,
        }
    }

    pub fn cores(&self, numbers: impl IntoIterator<Item = u8>) -> RegSet {
        numbers.into_iter().map(|number| self.r0.plus(number)).collect()
    }

    /// The units of these D registers.
    pub fn doubles(&self, numbers: Range<u8>) -> RegSet {
        self.vector(2 * numbers.start, 2 * numbers.len() as u8).units().collect()
    }

    pub fn vectors(&self) -> RegSet {
        self.doubles(0..32)
    }

    pub fn flags(&self) -> RegSet {
        self.machine[self.flags_class].starts
    }

    /// What a function must leave as it found it, sp aside.
    pub fn callee_saved(&self) -> RegSet {
        self.cores(4..=FP) | self.doubles(8..16)
    }

    /// What a call may change.
    pub fn caller_saved(&self) -> RegSet {
        self.everything() - self.callee_saved() - self.cores([SP])
    }

    /// What a call may read. A nested function gets its parent's frame in ip.
    pub fn arguments(&self) -> RegSet {
        self.cores([0, 1, 2, 3, IP]) | self.doubles(0..8)
    }

    /// All but pc.
    pub fn everything(&self) -> RegSet {
        self.cores(0..PC) | self.vectors() | self.flags()
    }

    /// `set` as runs of consecutive units, none of which spans two banks.
    pub fn runs(&self, set: RegSet) -> Vec<Register> {
        let mut runs: Vec<Register> = Vec::new();
        for unit in set.iter() {
            let starts_bank = unit == self.r0 || unit == self.s0 || self.flags().contains(unit);
            match runs.last_mut() {
                Some(run) if run.first.plus(run.lanes) == unit && !starts_bank => run.lanes += 1,
                _ => runs.push(Register { first: unit, lanes: 1 }),
            }
        }
        runs
    }
}
