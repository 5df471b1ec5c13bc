//! List scheduling of unrolled copies.

use super::body::Statement;
use super::emit::Draft;
use super::{Loop, Refusal, Report};
use crate::Lowering;
use crate::code::Function;

pub(super) fn search(
    _: &Function<'_>,
    _: &dyn Lowering,
    _: &Loop<'_>,
    _: Vec<Statement>,
    _: std::ops::RangeInclusive<u32>,
    _: &mut Report,
) -> Result<Option<Draft>, Refusal> {
    Ok(None)
}
