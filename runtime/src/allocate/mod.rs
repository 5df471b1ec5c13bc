//! Register allocation over register units, for code in the order that the first scheduling pass gave it.
//!
//! The decisions are made on a picture of the function, and only the last phase changes the code:
//!
//! 1. [`ranges`] cuts each value's life into the *stops* at which it is named and the *gaps* between them.
//! 2. [`spill`] sends gaps to memory until no point needs more registers than there are.
//! 3. [`assign`] gives a register to each piece that still hangs together, and cuts a piece that finds none.
//! 4. [`rewrite`] names the registers, adds the copies, stores and reloads, and drops copies that do nothing.
//!
//! [`coalesce`] is a pass of its own, to run before scheduling.

mod assign;
mod coalesce;
mod constraints;
mod handover;
mod landings;
mod occupancy;
mod ranges;
mod recipes;
mod rewrite;
mod spill;
mod stores;
mod timeline;

pub(crate) use coalesce::coalesce;

use crate::analysis::Liveness;
use crate::code::{Function, Phase};
use crate::{Error, Frame, Lowering};
use ranges::Ranges;

/// Gives a register to every value that `function` names, within the constraints of the variants now selected, and
/// returns what the code then needs of the stack frame.
///
/// Values may be split, so operands, inputs and outputs can name new ones afterwards. If no pass has ordered the
/// function yet and the hints are a valid allocation, they are followed. After an error the function is of no use.
pub(crate) fn allocate(function: &mut Function<'_>, lowering: &dyn Lowering) -> Result<Frame, Error> {
    handover::tighten(function);
    let (cfg, landings) = landings::add(function);
    let ranges = Ranges::of(function, &cfg, &Liveness::with_cfg(function, &cfg));
    let residence = spill::relieve(function, &ranges);
    let assignment = assign::assign(function, &ranges, &residence)?;
    let frame = rewrite::rewrite(function, &ranges, &assignment, lowering)?;
    landings::remove_empty(function, &landings);
    function.phase = Phase::Allocated;
    Ok(frame)
}

/// Estimates of what each added instruction costs, relative to one another.
mod price {
    pub const COPY: u64 = 2;
    pub const RECOMPUTE: u64 = 3;
    pub const RELOAD: u64 = 5;
    pub const STORE: u64 = 4;
    /// Saving and restoring a preserved register, times its frequency: it happens once in each call.
    pub const SAVE: u64 = 4 * crate::analysis::Cfg::ONCE;
}

#[cfg(test)]
mod tests;
