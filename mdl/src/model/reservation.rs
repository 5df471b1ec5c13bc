//! Reservation tables: the definition of which instructions can overlap.

use std::collections::BTreeSet;

use super::{Table, Text, UnitId};

/// A resource that one instruction at a time can hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unit {
    /// Its name, with the side's label appended if it exists once per side.
    pub name: Text,
    /// What it adds to `{unit}` in assembly text; empty for most.
    pub spelling: Text,
    /// The description's comment on it.
    pub doc: Text,
    /// Whether it has no name in Rust.
    pub is_private: bool,
}

/// The ways in which an instruction can take its units.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reservation {
    /// Who picks among the alternatives.
    pub choice: Choice,
    /// In order of preference. There is at least one, which may be empty.
    pub alternatives: Table<Alternative>,
}

/// Who picks among a reservation's alternatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    /// The hardware takes the first that fits, for good.
    FirstFit,
    /// The scheduler takes whichever suits the instructions that follow.
    Open,
}

/// One way to take units.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alternative {
    /// Sorted, and without repeats.
    pub uses: Table<Use>,
}

/// One unit, taken for one cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Use {
    /// Cycles after issue.
    pub cycle: u16,
    /// The unit.
    pub unit: UnitId,
}

/// A condition on taking `unit`, tested in each cycle in which an incoming instruction takes it.
///
/// An exclusion between two units is an absence in each direction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    /// The unit being taken.
    pub unit: UnitId,
    /// Whether some pattern must match, or none may.
    pub kind: ConstraintKind,
    /// Whether the incoming instruction's own units count towards a match.
    pub includes_own: bool,
    /// A pattern matches when all of its units are taken in that cycle.
    pub patterns: Table<Table<UnitId>>,
}

/// The sense of a [`Constraint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConstraintKind {
    /// Some pattern must match.
    Presence,
    /// No pattern may match.
    Absence,
}

impl Alternative {
    /// The spellings of its units, in the order of their declaration.
    pub(crate) fn spelling(&self, units: &[Unit]) -> String {
        let spelt = self.uses.iter().map(|slot| slot.unit.index()).filter(|&unit| !units[unit].spelling.is_empty());
        spelt.collect::<BTreeSet<_>>().into_iter().map(|unit| &*units[unit].spelling).collect()
    }

    /// Whether an instruction can take these units, when `taken` says what earlier ones hold.
    pub fn fits(&self, constraints: &[Constraint], taken: impl Fn(Use) -> bool) -> bool {
        let allows = |constraint: &Constraint, cycle: u16| {
            let held = |&unit: &UnitId| {
                let slot = Use { cycle, unit };
                taken(slot) || (constraint.includes_own && self.uses.contains(&slot))
            };
            let matched = constraint.patterns.iter().any(|pattern| pattern.iter().all(held));
            matched == (constraint.kind == ConstraintKind::Presence)
        };
        self.uses.iter().all(|&slot| {
            !taken(slot) && constraints.iter().all(|rule| rule.unit != slot.unit || allows(rule, slot.cycle))
        })
    }
}
