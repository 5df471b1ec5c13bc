//! Modulo scheduling: from the body of one loop to a kernel.

mod kernel;
mod report;
mod request;

pub use kernel::{Kernel, Move};
pub use report::{Attempt, Bounds, Failure, Ratio, Refusal, Report};
pub use request::{Algorithm, Limits, Loop, Order, Pin};

use crate::Lowering;
use crate::code::Function;

/// The bounds on the interval of `request`'s body, without scheduling it.
pub fn bounds(_function: &Function<'_>, _request: &Loop<'_>) -> Result<Bounds, Refusal> {
    Err(Refusal::Empty)
}

/// Modulo-schedules one loop. It adds the kernel's values to `function`, and changes nothing else there.
pub fn schedule(
    _function: &mut Function<'_>,
    _lowering: &dyn Lowering,
    _request: &Loop<'_>,
) -> (Result<Kernel, Refusal>, Report) {
    (Err(Refusal::Empty), Report::default())
}
