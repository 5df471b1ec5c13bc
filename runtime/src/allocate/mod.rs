//! Register allocation over register units, for code in the order that the first scheduling pass gave it.
//!
//! The decisions are made on live ranges, and only the last phase names registers in the code:
//!
//! 1. [`ranges`] divides each value's life into the *use points* at which it is named and the *segments* between them.
//! 2. [`spill`] sends segments to memory until no point needs more registers than there are.
//! 3. [`assign`] gives a register to each *bundle* that still hangs together, and splits a bundle that finds none.
//! 4. [`spare`] turns spills into copies where a clustered machine has other registers free, and the phases start again.
//! 5. [`rewrite`] names the registers, adds the copies, stores and reloads, and drops copies that do nothing.
//!
//! [`coalesce`] is a pass of its own, to run before scheduling. `docs/allocation.md` has a worked example and a
//! glossary.

mod abi_copies;
mod assign;
mod coalesce;
mod constraints;
mod occupancy;
mod points;
mod preheaders;
mod ranges;
mod remat;
mod rewrite;
mod spare;
mod spill;
mod stores;

pub(crate) use coalesce::coalesce;

use crate::analysis::Liveness;
use crate::code::{Function, Phase};
use crate::{Error, Frame, Lowering};
use ranges::Ranges;

/// How often spills are turned into copies. Each time costs another allocation, whose own spills are far fewer.
const SPARE_ROUNDS: u32 = 4;

/// Gives a register to every value that `function` names, within the constraints of the variants now selected, and
/// returns what the code then needs of the stack frame.
///
/// Values may be split, so operands, inputs and outputs can name new ones afterwards. If no pass has ordered the
/// function yet and the hints are a valid allocation, they are followed. After an error the function is of no use.
pub(crate) fn allocate(function: &mut Function<'_>, lowering: &dyn Lowering) -> Result<Frame, Error> {
    abi_copies::shorten_fixed_ranges(function);
    let (cfg, before_preheaders) = preheaders::add(function);
    let mut rounds_left = if function.machine.sides > 1 { SPARE_ROUNDS } else { 0 };
    let (ranges, assignment) = loop {
        let ranges = Ranges::of(function, &cfg, &Liveness::with_cfg(function, &cfg));
        let spills = spill::choose_spills(function, &ranges);
        let assignment = assign::assign(function, &ranges, spills)?;
        if rounds_left == 0 || !spare::spill_to_registers(function, &ranges, &assignment, lowering) {
            break (ranges, assignment);
        }
        rounds_left -= 1;
    };
    let frame = rewrite::rewrite(function, &ranges, &assignment, lowering)?;
    preheaders::remove_empty(function, &before_preheaders);
    function.phase = Phase::Allocated;
    Ok(frame)
}

/// What each added instruction is taken to cost. A price is one of these times the frequency of its block.
///
/// They come from no description: they are round numbers that put the remedies in the usual order, and were tuned on
/// the corpus's kernels. They only choose among remedies, since the driver counts the real cycles of each result.
mod price {
    /// One issue slot, which is the unit of the others. It is 2 so that they can be halves.
    pub const COPY: u64 = 2;
    /// Each instruction of a constant. One is cheaper than a reload, and two are cheaper than a store and a reload.
    pub const REMAT: u64 = 3;
    /// A slot on a memory port, and a latency that its reader may have to wait for.
    pub const RELOAD: u64 = 5;
    /// A slot on a memory port, which nothing waits for.
    pub const STORE: u64 = 4;
    /// Saving and restoring a preserved register, times its frequency: it happens once in each call. It is less than a
    /// store and a reload, since a frame often moves several registers with one instruction.
    pub const SAVE: u64 = 4 * crate::analysis::Cfg::ONCE;
}

#[cfg(test)]
mod tests;
