//! Modulo scheduling: from the body of one loop to a kernel.
//!
//! `body` renames the loop's variables and finds its dependences, and `bounds` gives the least interval worth trying.
//! For each interval, a `period`, one of two schedulers fills in a `layout`. `emit` fits that into registers.

mod backtrack;
mod body;
mod bounds;
mod emit;
mod iterative;
mod kernel;
mod layout;
mod period;
mod report;
mod request;
#[cfg(test)]
mod tests;

pub use kernel::{Kernel, Move};
pub use report::{Attempt, Failure, Refusal, Report};
pub use request::{Algorithm, Limits, Loop, Pin};

pub use crate::analysis::alias::Conflict;
pub use crate::cost::bounds::{Bounds, Ratio};
pub use crate::graph::Order;

use self::body::{Body, Copies};
use self::emit::Draft;
use crate::code::Function;
use crate::machine::latency::Latencies;
use crate::{Described, Lowering};

/// The greatest interval that is ever tried.
const MAX_INTERVAL: u32 = 1 << 12;

/// The bounds on the interval of `request`'s body, without scheduling it.
///
/// # Errors
///
/// If the body is not one that can be pipelined.
pub fn bounds(function: &Function<'_>, request: &Loop<'_>) -> Result<Bounds, Refusal> {
    let statements = body::statements(function, request)?;
    Ok(bounds::of(&Body::new(function, request, &statements, Copies::Routed(&Described))?))
}

/// Modulo-schedules one loop. It adds the kernel's values to `function`, and changes nothing else there.
pub fn schedule(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    request: &Loop<'_>,
) -> (Result<Kernel, Refusal>, Report) {
    let mut report = Report::default();
    let draft = search(function, lowering, request, &mut report);
    (draft.map(|draft| draft.adopt(function)), report)
}

fn search(
    function: &Function<'_>,
    lowering: &dyn Lowering,
    request: &Loop<'_>,
    report: &mut Report,
) -> Result<Draft, Refusal> {
    let statements = body::statements(function, request)?;
    let body = Body::new(function, request, &statements, Copies::Routed(lowering))?;
    report.bounds = bounds::of(&body);

    let least = report.bounds.interval().max(request.limits.min_interval);
    let intervals = least..=serial_length(&body).max(least).min(request.limits.max_interval).min(MAX_INTERVAL);
    let draft = match request.algorithm {
        Algorithm::Iterative => iterative::Search { function, lowering, request, statements: &statements, body: &body }
            .run(intervals, report),
        Algorithm::Backtrack => backtrack::search(function, request, &statements, intervals, report)?,
    };
    draft.ok_or(Refusal::NoInterval)
}

/// The cycles that an iteration takes if nothing in it overlaps, with one to spare after each instruction.
fn serial_length(body: &Body<'_>) -> u32 {
    let latencies = Latencies::new(body.machine, body.mode);
    let held = |op: &body::Op| {
        let ways = body.machine[op.inst.class].reservation.alternatives.iter();
        ways.filter_map(|way| way.uses.last()).map(|slot| u32::from(slot.cycle)).max().unwrap_or(0)
    };
    body.ops.iter().map(|op| latencies.own(&op.inst).max(held(op)) + 1).sum()
}
