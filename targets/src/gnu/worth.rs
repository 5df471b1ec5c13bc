//! How much work a routine is worth.
//!
//! Allocating registers anew takes most of our time, as much for each instruction in a test before a call as in a hot loop.
//! It gains only in [dense](dense_insts) code. So a routine that has little of that, as most in a whole program do, gets
//! just a new order. The shares below were tuned on real programs, for about a compiler's own time.

use pipewright::Schedule;
use pipewright::analysis::dense_insts;
use pipewright::cost::Cost;
use rustc_hash::FxHashSet;

use super::body::{Body, Control, StackUse};
use super::lift::Lifted;

/// A routine of more instructions than this is slow to allocate, even without calls.
const LARGE: usize = 300;

/// The greatest product of slots and blocks for which a frame is built anew. Time and memory grow with that.
const MAX_SLOT_BLOCKS: usize = 200_000;

/// In a routine that is under half dense, new registers have to save one part in so many of its cost.
const MARGIN: Cost = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Order,
    Registers,
    /// Its loops may be cut into stages too. Those of a routine that is mostly other code seldom run long enough for that.
    Stages,
}

pub(super) fn of(lifted: &Lifted<'_>) -> Worth {
    let (body, all) = (&lifted.body, lifted.function.insts().count());
    // Calls and tables tie most values to their registers.
    let is_tied = !body.cases.is_empty() || body.ops().any(|op| matches!(op.control, Control::Call(_)));
    match 100 * dense_insts(&lifted.function) / all.max(1) {
        ..33 if all > LARGE => Worth::Order,
        ..10 if is_tied => Worth::Order,
        ..20 => Worth::Registers,
        _ => Worth::Stages,
    }
}

/// Whether the new registers of `schedule` gain too little to be believed, against the cost that `source` had `before`.
///
/// They move spills and copies from one path to another, and in code that is mostly branches it is a guess which is hotter.
/// A pipelined loop has passed such a test of its own.
pub(super) fn is_marginal(source: &Lifted<'_>, before: Cost, schedule: &Schedule<'_>) -> bool {
    schedule.cost > before - before / MARGIN
        && schedule.loops.iter().all(|report| report.outcome.is_err())
        && 2 * dense_insts(&source.function) < source.function.insts().count()
}

/// Whether following each slot of the frame through each block would take too long.
pub(super) fn has_too_many_slots(body: &Body) -> bool {
    let offsets =
        body.ops().filter_map(|op| if let StackUse::Access { offset, .. } = op.stack { Some(offset) } else { None });
    offsets.collect::<FxHashSet<i32>>().len() * body.blocks.len() > MAX_SLOT_BLOCKS
}
