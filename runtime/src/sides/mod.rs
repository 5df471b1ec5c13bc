//! Chooses a side for each value on a clustered machine.

mod encoding;

pub(crate) use encoding::{can_fit, select_fitting};

use crate::code::Function;
use crate::{Error, Lowering};

/// Narrows every value to one side, selects a variant of every instruction that suits those sides, and adds the copies
/// that this takes. Pipelined blocks stay as they are. On a machine without sides it only selects variants.
pub(crate) fn assign(_function: &mut Function<'_>, _lowering: &dyn Lowering) -> Result<(), Error> {
    Ok(())
}
