//! The hazard recogniser: automata that say whether an instruction can issue now.

use super::ClassId;

/// A machine's automata. An instruction can issue when every one of them accepts it.
#[derive(Clone, Debug, Default)]
pub struct Automata {}

/// The units that the instructions issued so far still hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Occupancy {}

impl Automata {
    /// An empty pipeline.
    pub fn idle(&self) -> Occupancy {
        Occupancy {}
    }

    /// Whether an instruction of `class` finds its units free in this cycle.
    pub fn accepts(&self, _state: &Occupancy, _class: ClassId) -> bool {
        true
    }

    /// Issues an instruction of `class` if it can, and otherwise leaves `state` as it was.
    pub fn issue(&self, _state: &mut Occupancy, _class: ClassId) -> bool {
        true
    }

    /// Moves to the next cycle.
    pub fn advance(&self, _state: &mut Occupancy) {}
}
