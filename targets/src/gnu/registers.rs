//! A described core's registers, sorted by what its calling convention says of them.

use pipewright::code::{Part, Value};
use pipewright_mdl::{Abi, Machine, Naming, RegClass, RegClassId, RegSet, RegUnit, Register, Task};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::quirks::Quirks;

/// Until an instruction joins a function, its registers are parts of this value, whose lanes are the machine's units.
pub(crate) const MACHINE: Value = Value::from_raw_unchecked(0);

/// The symbolic general registers that one routine can have. The other banks share the unit numbers that remain.
const SYMBOLIC_GENERAL: u16 = 48;

/// `register` as a part of [`MACHINE`].
pub(crate) fn part(register: Register) -> Part {
    Part { value: MACHINE, lane: register.first.0 as u8, lanes: register.lanes }
}

/// The register that a part of [`MACHINE`] stands for.
pub(crate) fn register(part: Part) -> Register {
    Register { first: first(part), lanes: part.lanes }
}

/// The first unit of a part of [`MACHINE`].
pub(crate) fn first(part: Part) -> RegUnit {
    RegUnit(part.lane.into())
}

/// The units of `part`; none unless it is a part of [`MACHINE`].
pub(crate) fn units(part: Part) -> RegSet {
    part.range().filter(|_| part.value == MACHINE).map(|lane| RegUnit(lane.into())).collect()
}

/// The register of just `unit`.
pub(crate) fn single(unit: RegUnit) -> Register {
    Register { first: unit, lanes: 1 }
}

/// The set of just `unit`.
pub(crate) fn only(unit: RegUnit) -> RegSet {
    RegSet::from_iter([unit])
}

/// Whether the two sets share a unit.
pub(crate) fn meet(left: RegSet, right: RegSet) -> bool {
    !(left & right).is_empty()
}

/// A bank whose registers can be copied, and so allocated.
pub(crate) struct Bank {
    pub units: RegSet,
    /// Units beyond the machine's own, which stand for the symbolic registers of this bank until allocation.
    pub symbolic: RegSet,
    pub unit_bytes: u8,
    /// The largest class of its widest registers.
    pub class: RegClassId,
}

/// A register, as the text names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub register: Register,
    /// The position of the name in the machine's table. For a symbolic register, that of a real one of its kind.
    pub entry: usize,
}

/// A machine with a calling convention.
pub(crate) struct Core<'m> {
    pub machine: &'m Machine,
    pub abi: &'m Abi,
    pub quirks: &'static dyn Quirks,
    pub banks: Vec<Bank>,
    pub sp: RegUnit,
    pub link: RegUnit,
    /// The program counter and the zero register, where there are such.
    pub counter: RegSet,
    pub zero: RegSet,
    /// The bank of the stack pointer, the other [`Self::banks`], and the rest. Symbolic registers count too.
    pub general: RegSet,
    pub vectors: RegSet,
    pub flags: RegSet,
    pub symbolic: RegSet,
    /// By name in lower case.
    names: FxHashMap<Vec<u8>, usize>,
    /// For each unit that is general or preserved, its position among those.
    places: Vec<Option<u8>>,
}

impl<'m> Core<'m> {
    /// `None` if `machine` has no convention, or no way to copy its general registers.
    pub fn new(machine: &'m Machine, quirks: &'static dyn Quirks, has_symbolic: bool) -> Option<Self> {
        let (abi, registers) = (machine.isa.abi.as_ref()?, &machine.registers);
        let sp = abi.stack.first;
        let mut banks: Vec<Bank> = registers.banks.iter().filter_map(|bank| Bank::of(machine, bank)).collect();
        let general = banks.iter().position(|bank| bank.units.contains(sp))?;
        banks.swap(0, general);
        let real = registers.banks.iter().fold(RegSet::EMPTY, |all, bank| all | bank.units);
        if has_symbolic {
            add_symbolic(&mut banks, real.len() as u16);
        }
        let all = |banks: &[Bank]| banks.iter().fold(RegSet::EMPTY, |all, bank| all | bank.units | bank.symbolic);
        let (general, vectors) = (all(&banks[..1]), all(&banks[1..]));
        let mut places = vec![None; RegSet::CAPACITY];
        (general | abi.preserved).iter().zip(0..=u8::MAX).for_each(|(unit, place)| places[unit.index()] = Some(place));
        let lower =
            |(entry, own): (usize, &pipewright_mdl::RegisterName)| (own.name.as_bytes().to_ascii_lowercase(), entry);
        let named = |register: Option<Register>| register.into_iter().flat_map(Register::units).collect();
        Some(Self {
            machine,
            abi,
            quirks,
            sp,
            link: abi.link.first,
            counter: named(abi.counter),
            zero: named(abi.zero),
            general,
            vectors,
            flags: real - general - vectors,
            symbolic: (general | vectors) - real,
            names: registers.names.iter().enumerate().map(lower).collect(),
            places,
            banks,
        })
    }

    /// The register that assembly text calls `name`. The flags have no name there.
    pub fn named(&self, name: &str) -> Option<Name> {
        let lower: SmallVec<[u8; 16]> = name.bytes().map(|byte| byte.to_ascii_lowercase()).collect();
        let entry = *self.names.get(&lower[..])?;
        let register = self.machine.registers.names[entry].register;
        (!self.flags.contains(register.first)).then_some(Name { register, entry })
    }

    /// The own name of `register`.
    pub fn name(&self, register: Register) -> &'m str {
        self.machine.registers.name(register).unwrap_or("?")
    }

    /// The name of the register that a message would call `unit` by: the one that is saved to preserve it.
    pub fn name_of_unit(&self, unit: RegUnit) -> &'m str {
        let pushed = self.idioms(Task::Push).filter_map(|idiom| self.covering(idiom.class?, unit)).next();
        self.name(pushed.unwrap_or(single(unit)))
    }

    /// The member of `class` that has `unit`.
    pub fn covering(&self, class: RegClassId, unit: RegUnit) -> Option<Register> {
        let class = &self.machine[class];
        let first = class.starts.iter().find(|first| (first.0..first.plus(class.lanes).0).contains(&unit.0))?;
        Some(Register { first, lanes: class.lanes })
    }

    /// The description's idioms for `task`, in its order.
    pub fn idioms(&self, task: Task) -> impl Iterator<Item = &'m pipewright_mdl::AsmIdiom> + use<'m> {
        self.machine.isa.idioms.iter().filter(move |idiom| idiom.task == task)
    }

    /// The first idiom for `task` that moves so many `bytes` of a register which has `lanes` units of the bank of `unit`.
    pub fn mover(&self, task: Task, unit: RegUnit, lanes: u8, bytes: i32) -> Option<&'m pipewright_mdl::AsmIdiom> {
        let bank = self.bank_of(unit)?;
        let moves = |class: &RegClass| {
            let own = class.low_bits.map_or(i32::from(bank.unit_bytes) * i32::from(lanes), |bits| i32::from(bits / 8));
            meet(class.starts, bank.units) && (class.lanes, own) == (lanes, bytes)
        };
        self.idioms(task).find(|idiom| idiom.class.is_some_and(|class| moves(&self.machine[class])))
    }

    pub fn bank_of(&self, unit: RegUnit) -> Option<&Bank> {
        self.banks.iter().find(|bank| bank.units.contains(unit) || bank.symbolic.contains(unit))
    }

    /// Whether `part` is a general register of [`MACHINE`].
    pub fn is_general(&self, part: Part) -> bool {
        part.value == MACHINE && self.general.contains(first(part))
    }

    /// The position of `unit` among those that are general or preserved, which the analyses follow.
    pub fn place(&self, unit: RegUnit) -> Option<usize> {
        self.places.get(unit.index())?.map(usize::from)
    }

    /// How many such positions there are.
    pub fn places(&self) -> usize {
        (self.general | self.abi.preserved).len()
    }

    /// The bytes of a general register.
    pub fn word_bytes(&self) -> i32 {
        self.banks[0].unit_bytes.into()
    }

    /// The largest class that has `register`, or else one that has its first unit.
    pub fn class_of(&self, register: Register) -> RegClassId {
        let rank = |class: &RegClass| {
            (class.contains(register), class.starts.contains(register.first), has_own_names(class), class.starts.len())
        };
        let classes = self.machine.registers.classes.iter().enumerate().rev();
        RegClassId(classes.max_by_key(|(_, class)| rank(class)).map_or(0, |(index, _)| index as u16))
    }

    /// What a call may change, in whole or in part.
    pub fn caller_saved(&self) -> RegSet {
        self.everything() - (self.abi.preserved - self.abi.partly_preserved) - only(self.sp)
    }

    /// All real registers that can hold a value.
    pub fn everything(&self) -> RegSet {
        (self.general | self.vectors | self.flags) - self.counter - self.zero - self.symbolic
    }

    /// `set` as runs of consecutive units, none of which spans two banks.
    pub fn runs(&self, set: RegSet) -> Vec<Register> {
        let (registers, mut runs) = (&self.machine.registers, Vec::<Register>::new());
        for unit in set.iter() {
            let continues = |run: &&mut Register| {
                run.first.plus(run.lanes) == unit
                    && !self.flags.contains(unit)
                    && registers.bank_of(run.first) == registers.bank_of(unit)
            };
            match runs.last_mut().filter(continues) {
                Some(run) => run.lanes += 1,
                None => runs.push(single(unit)),
            }
        }
        runs
    }
}

/// Whether `class` shows whole registers, under their first names.
fn has_own_names(class: &RegClass) -> bool {
    class.low_bits.is_none() && class.namings.iter().all(|&(naming, _)| naming == Naming::OWN)
}

impl Bank {
    fn of(machine: &Machine, bank: &pipewright_mdl::Bank) -> Option<Self> {
        let is_within = |class: &RegClass| meet(class.starts, bank.units);
        let mut copies = machine.isa.idioms.iter().filter(|idiom| idiom.task == Task::Copy);
        copies.find(|idiom| idiom.class.is_some_and(|class| is_within(&machine[class])))?;
        let classes = machine.registers.classes.iter().enumerate().rev().filter(|(_, class)| is_within(class));
        let (class, _) = classes.max_by_key(|(_, class)| (class.lanes, has_own_names(class), class.starts.len()))?;
        let unit_bytes = u8::try_from(bank.unit_bits / 8).ok()?;
        Some(Self { units: bank.units, symbolic: RegSet::EMPTY, unit_bytes, class: RegClassId(class as u16) })
    }
}

/// Shares out the unit numbers from `next` on. A vector bank gets whole copies of itself, so that lists fit as they do there.
fn add_symbolic(banks: &mut [Bank], mut next: u16) {
    let (last, others) = (RegSet::CAPACITY as u16 - 1, banks.len().saturating_sub(1).max(1) as u16);
    let share = last.saturating_sub(next + SYMBOLIC_GENERAL) / others;
    for (position, bank) in banks.iter_mut().enumerate() {
        let count = if position == 0 { SYMBOLIC_GENERAL } else { share - share % bank.units.len() as u16 };
        bank.symbolic = (next..last.min(next + count)).map(RegUnit).collect();
        next += count;
    }
}
