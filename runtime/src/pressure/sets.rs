//! The sets of registers in which pressure is counted.
//!
//! Each bank is one, counted in lanes, so that a wide value weighs as much as the narrow ones that it overlaps. A class
//! that has at most half of a bank, such as the predicates, is another: its values count in both.

use std::ops::{Add, AddAssign, Neg};

use index_vec::IndexVec;
use pipewright_mdl::{RegClassId, RegSet, RegUnit};

use crate::code::{Function, Value};

/// The most sets that are counted. Banks come first. [`Membership`] has a bit for each, and [`Counts`] is then one or
/// two vector registers of the host. A set that is left out is only not heeded in the order.
pub(crate) const MAX_SETS: usize = 8;

/// A number of lanes for each set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts(pub(crate) [i32; MAX_SETS]);

/// Some of the sets, one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Membership(u8);

impl Membership {
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// `lanes` in each of these sets.
    #[inline]
    pub(crate) fn weigh(self, lanes: i32) -> Counts {
        // A mask in place of a branch, so that all sets are done in one vector operation.
        Counts(std::array::from_fn(|set| lanes & -i32::from(i32::from(self.0) & (1 << set) != 0)))
    }
}

impl Counts {
    /// The greater of the two in each set.
    pub(crate) fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|set| self.0[set].max(other.0[set])))
    }
}

impl Add for Counts {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|set| self.0[set] + other.0[set]))
    }
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Neg for Counts {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(self.0.map(|count| -count))
    }
}

/// The sets that one function's values compete for.
#[derive(Debug)]
pub(crate) struct Sets {
    /// The allocatable units of each.
    units: Vec<RegSet>,
    preserved: RegSet,
    memberships: IndexVec<Value, Membership>,
}

impl Sets {
    pub(crate) fn of(function: &Function<'_>) -> Self {
        let (choices, choice_of) = choices(function);
        let banks = function.machine.registers.banks.iter().map(|bank| bank.units & function.allocatable);
        let mut units: Vec<_> =
            banks.filter(|&bank| choices.iter().any(|&choice| !(choice & bank).is_empty())).collect();
        // A choice of more than half of a bank runs out at about the same time as the bank, and needs no set.
        let is_apart =
            |choice: RegSet| !units.iter().any(|&bank| within(choice, bank) && 2 * choice.len() > bank.len());
        let others: Vec<_> = choices.iter().filter(|&&choice| !choice.is_empty() && is_apart(choice)).collect();
        units.extend(others);
        units.truncate(MAX_SETS);

        let mut sets = Self { units, preserved: function.preserved, memberships: IndexVec::new() };
        let memberships: Vec<_> = choices.iter().map(|&choice| sets.containing(choice)).collect();
        sets.memberships = choice_of.iter().map(|&choice| memberships[choice]).collect();
        sets
    }

    /// The number of sets.
    pub(crate) fn count(&self) -> usize {
        self.units.len()
    }

    /// The sets that `value`, which has no register, counts in.
    #[inline]
    pub(crate) fn of_value(&self, value: Value) -> Membership {
        self.memberships[value]
    }

    /// The sets that `unit` counts in.
    pub(crate) fn of_unit(&self, unit: RegUnit) -> Membership {
        self.containing(std::iter::once(unit).collect())
    }

    /// The lanes that a block can have for nothing. A preserved register is saved once for each entry to the
    /// function, so it is free only to a block that runs much more often.
    pub(crate) fn limits(&self, entries: u64, frequency: u64) -> Counts {
        let mut limits = Counts::default();
        for (limit, &units) in limits.0.iter_mut().zip(&self.units) {
            let saved = ((units & self.preserved).len() as u64).saturating_mul(entries) / frequency.max(entries).max(1);
            *limit = units.len() as i32 - saved as i32;
        }
        limits
    }

    /// The sets that hold all of `choice`.
    fn containing(&self, choice: RegSet) -> Membership {
        let bits = self.units.iter().rev().map(|&units| u8::from(!choice.is_empty() && within(choice, units)));
        Membership(bits.fold(0, |mask, bit| mask << 1 | bit))
    }
}

fn within(inner: RegSet, outer: RegSet) -> bool {
    (inner - outer).is_empty()
}

/// The distinct sets of units that values may get, and which of them each value has. The first is empty.
fn choices(function: &Function<'_>) -> (Vec<RegSet>, IndexVec<Value, usize>) {
    let classes = &function.machine.registers.classes;
    let mut cache = vec![None; classes.len()];
    let mut units_of = |class: RegClassId| {
        *cache[class.index()].get_or_insert_with(|| classes[class.index()].units() & function.allocatable)
    };
    let allowed =
        |info: &crate::code::ValueInfo| if info.register.is_some() { RegSet::EMPTY } else { units_of(info.class) };
    let mut allowed: IndexVec<Value, RegSet> = function.values.iter().map(allowed).collect();
    // Each operand narrows its value's choice. One that would leave nothing is served by a copy, and does not count.
    for operand in function.insts().flat_map(|inst| &inst.operands) {
        let narrowed = operand.class.map(|class| allowed[operand.part.value] & units_of(class));
        if let Some(units) = narrowed.filter(|units| !units.is_empty()) {
            allowed[operand.part.value] = units;
        }
    }
    let mut choices = vec![RegSet::EMPTY];
    let position = |units: &RegSet| {
        choices.iter().position(|known| known == units).unwrap_or_else(|| {
            choices.push(*units);
            choices.len() - 1
        })
    };
    let choice_of = allowed.iter().map(position).collect();
    (choices, choice_of)
}
