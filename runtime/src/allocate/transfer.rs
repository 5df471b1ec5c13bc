//! Asks the lowering for instructions that move a part of a value, in halves where the machine has none so wide.

use crate::code::{Function, Inst, Part};
use crate::{Error, Lowering, sides};

/// The instructions that copy `from` to `to`.
pub(crate) fn copy(function: &Function<'_>, lowering: &dyn Lowering, to: Part, from: Part) -> Result<Vec<Inst>, Error> {
    let source = |part: Part| Part { lane: from.lane + (part.lane - to.lane), lanes: part.lanes, ..from };
    let insts = in_pieces(function, to, &|part, _| lowering.copy(function, part, source(part)));
    insts.ok_or(Error::NotProvided("a copy between two registers"))
}

/// What `write` gives for `part`, or else for its halves. It is told how many bytes into `part` each starts.
pub(super) fn in_pieces(
    function: &Function<'_>,
    part: Part,
    write: &dyn Fn(Part, u32) -> Option<Vec<Inst>>,
) -> Option<Vec<Inst>> {
    let fits = |insts: &Vec<Inst>| !insts.is_empty() && insts.iter().all(|inst| sides::can_fit(function, inst));
    write(part, 0).filter(fits).or_else(|| {
        let low = Part { lanes: part.lanes.checked_next_power_of_two().unwrap_or(u8::MAX) / 2, ..part };
        let high = Part { lane: low.range().end, lanes: part.lanes - low.lanes, ..part };
        let mut insts = (low.lanes > 0).then(|| in_pieces(function, low, write))??;
        insts.extend(in_pieces(function, high, &|part, offset| write(part, offset + u32::from(function.bytes(low))))?);
        Some(insts)
    })
}
