//! One processor, whole.

use std::ops::Index;

use super::*;

/// Everything that is known about one processor.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The name of the `cpu` in its description.
    pub name: Text,
    /// The description's comment on it.
    pub doc: Text,
    /// Whether the hardware waits for operands.
    pub pipeline: Pipeline,
    /// The most instructions that issue in one cycle.
    pub issue_width: u8,
    /// The number of sides; 1 for a machine without clusters.
    pub sides: u8,
    /// The width at which a [`Formula`]'s arithmetic wraps.
    pub word_bits: u8,
    /// How often one register can be read in one cycle, guards aside.
    pub read_limit: Option<u8>,
    /// The buffer that replays a software-pipelined loop, if there is one.
    pub loop_buffer: Option<LoopBuffer>,
    /// By [`UnitId`].
    pub units: Table<Unit>,
    /// Rules between units, beyond their being taken once.
    pub constraints: Table<Constraint>,
    /// By [`ClassId`].
    pub classes: Table<Class>,
    /// Operand names, by [`PortId`].
    pub ports: Table<Text>,
    /// Exceptions to the latencies that stages give. [`Class::bypasses`] indexes this.
    pub bypasses: Table<Bypass>,
    /// The classes of the instructions that a scheduler may add.
    pub idioms: Table<Idiom>,
    /// The register files.
    pub registers: Registers,
    /// The instruction forms; empty when the description has only timing classes.
    pub isa: Isa,
    /// The hazard recogniser, derived from the classes' reservations.
    pub automata: Automata,
}

/// What happens when an instruction reads a result that is not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pipeline {
    /// The hardware waits. Any order is correct, and the schedule decides only the speed.
    Interlocked,
    /// It gets the old value. The schedule is part of the program's meaning.
    Exposed,
}

/// Hardware that is given one iteration of a loop, and starts it again every interval.
///
/// It fills and drains the pipeline itself, holds interrupts until that is safe, and cannot stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopBuffer {
    /// The longest initiation interval.
    pub max_interval: u16,
    /// The most cycles from an iteration's first issue to its last, inclusive.
    pub max_length: u16,
    /// If it can run for as long as a predicate holds, the cycles from its look at that to the start of the next interval.
    pub test_lead: Option<u16>,
    /// Whether the body can hold instructions that run once, while it is being read, and are not stored.
    pub has_masks: bool,
}

/// Names the class to use when a scheduler adds an instruction of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Idiom {
    /// What the instruction is for.
    pub purpose: Purpose,
    /// The registers that it serves; `None` for all.
    pub registers: Option<RegClassId>,
    /// Its class.
    pub class: ClassId,
}

/// The kinds of instruction that a scheduler adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Register to register.
    Copy,
    /// Register to stack.
    Spill,
    /// Stack to register.
    Reload,
    /// A constant, a sum, a shift or a comparison, for a loop's count.
    Arithmetic,
    /// A branch, guarded or not.
    Branch,
    /// Starts the loop buffer.
    LoopStart,
    /// Ends the body in the loop buffer.
    LoopEnd,
}

impl Machine {
    /// Whether results land late without the hardware waiting for them.
    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.pipeline == Pipeline::Exposed
    }

    /// The timing class called `name`.
    pub fn class_named(&self, name: &str) -> Option<ClassId> {
        self.classes.iter().position(|class| class.name == name).map(|index| ClassId(index as u16))
    }

    /// The operand called `name`.
    pub fn port_named(&self, name: &str) -> Option<PortId> {
        self.ports.iter().position(|port| port == name).map(|index| PortId(index as u16))
    }
}

macro_rules! index {
    ($($id:ty => $item:ty: $($field:ident).+;)*) => {$(
        impl Index<$id> for Machine {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$($field).+[id.index()]
            }
        }
    )*};
}

index! {
    UnitId => Unit: units;
    ClassId => Class: classes;
    BankId => Bank: registers.banks;
    RegClassId => RegClass: registers.classes;
    FormId => Form: isa.forms;
}
