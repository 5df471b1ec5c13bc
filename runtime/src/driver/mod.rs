//! Runs the phases, and keeps the best checked result.

mod options;
mod validate;

pub use options::{Options, Pressure};
pub(crate) use validate::validate;

use crate::check::Violation;
use crate::code::Function;
use crate::loops::LoopReport;
use crate::{Described, Error, Frame, Lowering};

/// A checked result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule<'m> {
    /// The code: every value has a register, and every instruction a cycle and its units.
    pub function: Function<'m>,
    /// What the code needs of the stack frame.
    pub frame: Frame,
    /// What became of each innermost loop.
    pub loops: Vec<LoopReport>,
    /// Why the checker refused other candidates. Each is a fault in Pipewright or in the [`Lowering`].
    pub refused: Vec<Violation>,
}

/// Schedules `function` and gives its values registers, adding only what the description provides.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule<'m>(function: &Function<'m>, options: &Options) -> Result<Schedule<'m>, Error> {
    schedule_with(function, options, &Described)
}

/// Like [`schedule`], with `lowering` to write the copies, spills, loop control and frame.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule_with<'m>(
    function: &Function<'m>,
    _options: &Options,
    _lowering: &dyn Lowering,
) -> Result<Schedule<'m>, Error> {
    validate::validate(function)?;
    Err(Error::NotProvided("an allocator"))
}
