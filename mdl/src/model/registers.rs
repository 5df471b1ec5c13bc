//! Register files, as runs of register units.
//!
//! Two registers overlap exactly when they share a unit, so pairs and ARM's S, D and Q views need no rule of their own.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub};

use super::{BankId, RegClassId, RegUnit, Side, Table, Text};

/// All of a machine's registers.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    /// By [`BankId`].
    pub banks: Table<Bank>,
    /// By [`RegClassId`].
    pub classes: Table<RegClass>,
    /// Every name. A register's own name comes before its aliases.
    pub names: Table<RegisterName>,
    /// Units that an allocator never hands out.
    pub reserved: RegSet,
}

/// A register file. Banks share no unit, and pressure is counted for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bank {
    /// Its name, with the side's label appended if it exists once per side.
    pub name: Text,
    /// Its units, which are consecutive.
    pub units: RegSet,
    /// The size of each unit.
    pub unit_bits: u16,
    /// The side that it belongs to.
    pub side: Option<Side>,
}

/// A set of registers of one width.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegClass {
    /// Its name, with the side's label appended if it is one side's part of a class.
    pub name: Text,
    /// The description's comment on it.
    pub doc: Text,
    /// The units in each register.
    pub lanes: u8,
    /// The first unit of each register.
    pub starts: RegSet,
    /// For a class that spans the sides, its part on each, by [`Side`]; otherwise empty.
    pub by_side: Table<RegClassId>,
    /// The first units of the members that go by a second name in this class, for each such naming.
    pub namings: Table<(Naming, RegSet)>,
    /// For a narrow view, how many low bits of its register it shows. A write through it clears the others.
    pub low_bits: Option<u16>,
}

/// A register: consecutive units of one bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    /// The lowest unit.
    pub first: RegUnit,
    /// The number of units.
    pub lanes: u8,
}

/// How assembly text spells a register.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegisterName {
    /// The spelling; letter case does not matter in assembly text.
    pub name: Text,
    /// The register.
    pub register: Register,
    /// The series of names that it belongs to. An alias has that of the name which it stands for.
    pub naming: Naming,
    /// Whether it is a second name that only the classes with its naming accept.
    pub is_exclusive: bool,
}

/// Tells apart the series of names that the same registers have, such as `x0..x30` and `w0..w30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Naming(#[doc(hidden)] pub u16);

impl Naming {
    /// The names that registers are given first.
    pub const OWN: Self = Self(0);
}

impl Register {
    /// Its units, lowest first.
    pub fn units(self) -> impl Iterator<Item = RegUnit> + Clone {
        (0..self.lanes).map(move |lane| self.first.plus(lane))
    }
}

impl RegClass {
    /// Whether `register` is a member.
    pub fn contains(&self, register: Register) -> bool {
        self.lanes == register.lanes && self.starts.contains(register.first)
    }

    /// The series of names by which the member `register` goes in this class.
    pub fn naming(&self, register: Register) -> Naming {
        let second = self.namings.iter().find(|(_, starts)| starts.contains(register.first));
        second.map_or(Naming::OWN, |&(naming, _)| naming)
    }

    /// Whether `entry` names a member, in the way that this class spells it.
    pub fn accepts(&self, entry: &RegisterName) -> bool {
        let naming = self.naming(entry.register);
        self.contains(entry.register) && (naming == entry.naming || naming == Naming::OWN && !entry.is_exclusive)
    }

    /// How many members come before `register`, if it starts where one does.
    pub fn position(&self, register: Register) -> Option<usize> {
        self.starts.iter().position(|first| first == register.first)
    }

    /// The member at `position`.
    pub fn member(&self, position: usize) -> Option<Register> {
        self.starts.iter().nth(position).map(|first| Register { first, lanes: self.lanes })
    }

    /// Every unit that some member covers.
    pub fn units(&self) -> RegSet {
        self.starts.iter().flat_map(|first| Register { first, lanes: self.lanes }.units()).collect()
    }
}

impl Registers {
    /// The register called `name`, in any letter case.
    pub fn named(&self, name: &str) -> Option<Register> {
        self.names.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)).map(|entry| entry.register)
    }

    /// The member of `class` with the longest name that `text` starts with, and the text after that name.
    pub fn read<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Register, &'t str)> {
        let found = self.names.iter().filter_map(|entry| {
            let (head, rest) = text.split_at_checked(entry.name.len())?;
            let is_whole = || !rest.starts_with(|next: char| next.is_ascii_alphanumeric() || matches!(next, '_' | '$'));
            let is_member = || self.classes[class.index()].accepts(entry);
            (head.eq_ignore_ascii_case(&entry.name) && is_whole() && is_member()).then_some((entry.register, rest))
        });
        found.min_by_key(|(_, rest)| rest.len())
    }

    /// The own name of `register`.
    pub fn name(&self, register: Register) -> Option<&str> {
        self.names.iter().find(|entry| entry.register == register).map(|entry| &*entry.name)
    }

    /// The name by which `register` goes in `class`. That is its own, unless the class gives it a second one.
    pub fn name_in(&self, register: Register, class: RegClassId) -> Option<&str> {
        let class = self.classes.get(class.index()).filter(|class| class.contains(register));
        let naming = class.map_or(Naming::OWN, |class| class.naming(register));
        self.names.iter().find(|entry| (entry.register, entry.naming) == (register, naming)).map(|entry| &*entry.name)
    }

    /// Makes the second names of the classes of `operands` exclusive.
    ///
    /// Where an instruction asks for `w0` and not `x0`, the name says something, such as the width of an access. Second
    /// names that no instruction asks for say nothing, and serve as aliases.
    #[cfg(feature = "compile")]
    pub(crate) fn keep_names_apart(&mut self, operands: impl IntoIterator<Item = RegClassId>) {
        // An operand that is one fixed register, such as `sp`, makes no choice among names.
        let classes =
            operands.into_iter().map(|class| &self.classes[class.index()]).filter(|class| class.starts.len() > 1);
        let namings = classes.flat_map(|class| class.namings.iter());
        let asked_for: std::collections::BTreeSet<_> = namings.map(|&(naming, _)| naming).collect();
        for entry in self.names.to_mut() {
            entry.is_exclusive = asked_for.contains(&entry.naming);
        }
    }

    /// Lets every name of a register stand wherever that register can.
    #[cfg(feature = "compile")]
    pub(crate) fn mix_names(&mut self) {
        self.keep_names_apart([]);
        for class in self.classes.to_mut() {
            class.namings = Table::default();
        }
    }

    /// The register class called `name`.
    pub fn class_named(&self, name: &str) -> Option<RegClassId> {
        self.classes.iter().position(|class| class.name == name).map(|index| RegClassId(index as u16))
    }

    /// The bank that holds `unit`.
    pub fn bank_of(&self, unit: RegUnit) -> Option<BankId> {
        self.banks.iter().position(|bank| bank.units.contains(unit)).map(|index| BankId(index as u16))
    }

    /// The side on which all of `class` lies, if there is one.
    pub fn side_of(&self, class: RegClassId) -> Option<Side> {
        let starts = self.classes[class.index()].starts;
        self.banks.iter().find(|bank| (starts - bank.units).is_empty()).and_then(|bank| bank.side)
    }
}

/// A set of register units.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet(#[doc(hidden)] pub [u64; 4]);

impl RegSet {
    /// The most register units that a machine can have.
    pub const CAPACITY: usize = 256;
    /// The empty set.
    pub const EMPTY: Self = Self([0; 4]);

    /// Whether `unit` is a member.
    #[inline]
    pub fn contains(&self, unit: RegUnit) -> bool {
        self.0.get(unit.index() / 64).is_some_and(|word| word >> (unit.index() % 64) & 1 != 0)
    }

    /// Adds `unit`, unless it lies beyond [`Self::CAPACITY`].
    #[inline]
    pub fn insert(&mut self, unit: RegUnit) {
        if let Some(word) = self.0.get_mut(unit.index() / 64) {
            *word |= 1 << (unit.index() % 64);
        }
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is no member.
    #[inline]
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// The units that lie `lanes` below a member.
    #[inline]
    pub fn shifted_down(self, lanes: u8) -> Self {
        let word = |index: usize| u128::from(self.0.get(index + usize::from(lanes / 64)).copied().unwrap_or(0));
        Self(std::array::from_fn(|index| ((word(index + 1) << 64 | word(index)) >> (lanes % 64)) as u64))
    }

    /// The members, lowest first.
    pub fn iter(self) -> impl Iterator<Item = RegUnit> + Clone {
        (0..).zip(self.0).flat_map(|(index, word): (u16, u64)| {
            std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0)
                .map(move |rest| RegUnit(index * 64 + rest.trailing_zeros() as u16))
        })
    }

    #[inline]
    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])))
    }
}

impl BitOr for RegSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.combine(other, |left, right| left | right)
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combine(other, |left, right| left & right)
    }
}

impl Sub for RegSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine(other, |left, right| left & !right)
    }
}

impl BitOrAssign for RegSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAndAssign for RegSet {
    #[inline]
    fn bitand_assign(&mut self, other: Self) {
        *self = *self & other;
    }
}

impl FromIterator<RegUnit> for RegSet {
    fn from_iter<I: IntoIterator<Item = RegUnit>>(units: I) -> Self {
        let mut set = Self::EMPTY;
        units.into_iter().for_each(|unit| set.insert(unit));
        set
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.iter().map(RegUnit::index)).finish()
    }
}
