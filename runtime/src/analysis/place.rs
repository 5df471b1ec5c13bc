//! The storage behind an operand, whether or not it has a register yet.

use pipewright_mdl::RegUnit;

use crate::code::{Function, Part, Value};

/// The storage of one lane. Values with overlapping registers share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Unit(RegUnit),
    Lane(Value, u8),
}

impl Place {
    /// The places of `part`, lowest first.
    pub fn of(function: &Function<'_>, part: Part) -> impl Iterator<Item = Self> + Clone + use<> {
        let first = function[part.value].register;
        part.range().map(move |lane| first.map_or(Self::Lane(part.value, lane), |first| Self::Unit(first.plus(lane))))
    }

    /// Whether the two parts share storage.
    pub fn is_shared(function: &Function<'_>, first: Part, second: Part) -> bool {
        Self::of(function, first).any(|place| Self::of(function, second).any(|other| other == place))
    }
}
