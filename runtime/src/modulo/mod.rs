//! Modulo scheduling: from the body of one loop to a kernel.
//!
//! `body` renames the loop's variables and finds its dependences, and `bounds` gives the least interval worth trying.
//! For each interval, `context` works out what follows from it, and one of two schedulers fills in a `partial`
//! schedule. `emit` fits that into registers. `docs/modulo.md` has a worked example and a glossary.

mod backtrack;
mod body;
mod bounds;
mod budget;
mod context;
mod emit;
mod iterative;
mod kernel;
mod partial;
mod report;
mod request;
#[cfg(test)]
mod tests;

pub use kernel::{Kernel, Move};
pub use report::{Attempt, Failure, LongLived, Refusal, Report};
pub use request::{Algorithm, Limits, Loop, Pin};

pub use crate::analysis::alias::Conflict;
pub use crate::cost::bounds::{Bounds, Ratio};
pub use crate::graph::Order;

use self::body::{Body, Copies};
use self::emit::PendingKernel;
use crate::code::Function;
use crate::machine::latency::Latencies;
use crate::machine::reservations::last_held;
use crate::{Described, Lowering};

/// The greatest interval that is ever tried. It is the longest reservation that a description may have.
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
    let kernel = search(function, lowering, request, &mut report);
    (kernel.map(|kernel| kernel.adopt(function)), report)
}

fn search(
    function: &Function<'_>,
    lowering: &dyn Lowering,
    request: &Loop<'_>,
    report: &mut Report,
) -> Result<PendingKernel, Refusal> {
    let statements = body::statements(function, request)?;
    let body = Body::new(function, request, &statements, Copies::Routed(lowering))?;
    report.bounds = bounds::of(&body);

    let least = report.bounds.interval().max(request.limits.min_interval);
    let intervals = least..=serial_length(&body).max(least).min(request.limits.max_interval).min(MAX_INTERVAL);
    log::debug!("{} operations, {:?}, intervals {intervals:?}", body.ops.len(), request.algorithm);
    match request.algorithm {
        Algorithm::Iterative => {
            iterative::search(&body, lowering, request, &statements, intervals, report).ok_or(Refusal::NoInterval)
        }
        Algorithm::Backtrack => backtrack::search(function, request, &statements, intervals, report),
    }
}

/// The cycles that an iteration takes if nothing in it overlaps, with one to spare after each instruction.
fn serial_length(body: &Body<'_>) -> u32 {
    let latencies = Latencies::new(body.machine, body.mode);
    let held = |op: &body::Op| last_held(&body.machine[op.inst.class]).map_or(0, u32::from);
    body.ops.iter().map(|op| latencies.own(&op.inst).max(held(op)) + 1).sum()
}
