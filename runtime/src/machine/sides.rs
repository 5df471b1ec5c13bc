//! The sides of a clustered machine. Each has its own registers and units, and reaches the others' only at a price.

use pipewright_mdl::{Machine, RegClassId, RegSet, Side};

/// A set of sides. A machine without clusters has just side 0, and a description has at most 16.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sides(u16);

impl Sides {
    pub fn only(side: Side) -> Self {
        Self(1u16.unbounded_shl(side.0.into()))
    }

    pub fn all(machine: &Machine) -> Self {
        Self(u16::MAX >> (u16::BITS - u32::from(machine.sides).clamp(1, u16::BITS)))
    }

    /// The sides that have one of `units`. A bank without a side belongs to them all.
    pub fn of(machine: &Machine, units: RegSet) -> Self {
        let banks = machine.registers.banks.iter().filter(|bank| !(bank.units & units).is_empty());
        Self(banks.fold(0, |all, bank| all | bank.side.map_or(Self::all(machine), Self::only).0))
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The lowest member.
    #[inline]
    pub fn first(self) -> Side {
        Side(self.0.trailing_zeros() as _)
    }

    /// Each member, as a set of one.
    pub fn iter(self) -> impl Iterator<Item = Self> + Clone {
        (0..u16::BITS - self.0.leading_zeros()).map(|side| Self(1 << side)).filter(move |&side| self.meets(side))
    }
}

/// The part of `class` on `side`, if it spans the sides.
pub(crate) fn class_on(machine: &Machine, class: RegClassId, side: Side) -> RegClassId {
    machine[class].by_side.get(side.index()).copied().unwrap_or(class)
}
