//! Values, and the operands that name them.

use pipewright_mdl::{PortId, RegClassId, RegUnit, Side};

index_vec::define_index_type! {
    /// A variable that needs a register. It may be written any number of times.
    pub struct Value = u32;
    DEBUG_FORMAT = "v{}";
}

/// What is known about a [`Value`].
///
/// A value is a run of *lanes*, each the size of a register unit, that are allocated together and live apart. That is
/// how register pairs, lists of consecutive registers and the halves of a vector are all expressed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// It starts at a register of this class, and lies within the class's units. Its operands may ask for more.
    pub class: RegClassId,
    /// Its size in register units.
    pub lanes: u8,
    /// Its first unit: set beforehand for a machine register, and for every value by allocation. Values that are
    /// given overlapping registers are names for the same storage.
    pub register: Option<RegUnit>,
    /// The first unit that it would like best, such as the one that it had in the input.
    pub hint: Option<RegUnit>,
    /// On a clustered machine, the side that its author would give it. One search for sides starts there.
    #[doc(hidden)]
    pub side: Option<Side>,
    /// The value of the input that it was split or copied from; itself, if it is one.
    pub root: Value,
}

/// Consecutive lanes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    /// The value.
    pub value: Value,
    /// The first lane.
    pub lane: u8,
    /// The number of lanes.
    pub lanes: u8,
}

impl Part {
    /// The lane numbers that it covers.
    #[inline]
    pub fn range(self) -> std::ops::Range<u8> {
        self.lane..self.lane.saturating_add(self.lanes)
    }

    /// Whether the two share a lane.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.value == other.value && self.lane < other.range().end && other.lane < self.range().end
    }
}

/// An instruction's use of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operand {
    /// What it names. In an instruction that is not yet in a function, no lanes stands for the whole value.
    pub part: Part,
    /// What the instruction does to it.
    pub role: Role,
    /// The name by which the timing class knows it.
    pub port: PortId,
    /// The class that its register must be in, beyond the value's own.
    pub class: Option<RegClassId>,
    /// Whether it keeps its distance from the operand before it, which is a part of the same value: a register list.
    pub is_joined: bool,
    /// For a result: whether it must avoid the registers of the instruction's inputs, even those that die there.
    pub is_early: bool,
}

impl Operand {
    /// An operand with the default timing and no constraint.
    pub fn new(part: Part, role: Role) -> Self {
        let port = if role == Role::Guard { PortId::GUARD } else { PortId::DEFAULT };
        Self { part, role, port, class: None, is_joined: false, is_early: false }
    }
}

/// What an instruction does to an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Reads it.
    Read,
    /// Tests it, to decide whether to run.
    Guard,
    /// Writes it. Nobody wants the old value, even if the guard fails.
    Write,
    /// Writes it under a guard, and keeps the old value if that fails.
    Merge,
    /// Reads it and writes it, in one register.
    Modify,
    /// Writes something that nobody reads, so two such writes can change places in an interlocked pipeline.
    Clobber,
}

impl Role {
    /// Whether the old value has to be in the register.
    #[inline]
    pub fn needs_value(self) -> bool {
        !matches!(self, Self::Write | Self::Clobber)
    }

    /// Whether the register may change.
    #[inline]
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::Guard)
    }
}
