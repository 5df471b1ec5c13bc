//! Dense numbers for all the storage that a function names.

use index_vec::IndexVec;
use pipewright_mdl::{RegSet, RegUnit};

use crate::code::{Function, Part, Value};

index_vec::define_index_type! {
    /// A register unit, or one lane of a value that has no register.
    pub struct Lane = u32;
    DEBUG_FORMAT = "l{}";
}

/// Numbers the lanes of a function, for side tables. Values with overlapping registers share their lanes.
#[derive(Clone, Debug)]
pub struct Lanes {
    firsts: IndexVec<Value, Lane>,
    /// The value of each lane above the register units.
    owners: Vec<Value>,
}

impl Lanes {
    /// The numbering for the values that `function` has now.
    pub fn of(function: &Function<'_>) -> Self {
        let mut owners = Vec::new();
        let firsts = function.values.iter_enumerated().map(|(value, info)| {
            info.register.map(Self::of_unit).unwrap_or_else(|| {
                let first = Lane::new(RegSet::CAPACITY + owners.len());
                owners.extend(std::iter::repeat_n(value, info.lanes.into()));
                first
            })
        });
        Self { firsts: firsts.collect(), owners }
    }

    /// The size of a table that has an entry for each lane.
    pub fn count(&self) -> usize {
        RegSet::CAPACITY + self.owners.len()
    }

    /// The lanes of `part`, lowest first.
    #[inline]
    pub fn of_part(&self, part: Part) -> impl Iterator<Item = Lane> + Clone + use<> {
        let first = self.firsts[part.value];
        part.range().map(move |lane| first + usize::from(lane))
    }

    /// The lane that is `unit`.
    #[inline]
    pub fn of_unit(unit: RegUnit) -> Lane {
        Lane::new(unit.index())
    }

    /// The register unit that `lane` is, if it is one.
    #[inline]
    pub fn unit(lane: Lane) -> Option<RegUnit> {
        (lane.index() < RegSet::CAPACITY).then_some(RegUnit(lane.index() as u16))
    }

    /// `lane` as a part of a value, unless it is a register unit.
    #[inline]
    pub fn part(&self, lane: Lane) -> Option<Part> {
        let value = *self.owners.get(lane.index().checked_sub(RegSet::CAPACITY)?)?;
        Some(Part { value, lane: (lane.index() - self.firsts[value].index()) as u8, lanes: 1 })
    }
}
