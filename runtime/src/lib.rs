//! Instruction scheduling, software pipelining and register allocation for any described processor.

// The code that `machine!` generates names this crate, in its own tests too.
extern crate self as pipewright;

mod allocate;
pub mod analysis;
pub mod check;
pub mod code;
mod driver;
mod error;
#[cfg(test)]
mod fixtures;
pub mod graph;
pub mod list;
pub mod loops;
mod lowering;
pub mod modulo;
pub mod pressure;
mod search;
mod sides;
mod target;

pub use driver::{BlockReport, Options, Pressure, RegisterReport, Schedule, Strategy, schedule, schedule_with};
pub use error::Error;
pub use loops::Pipeline;
pub use lowering::{Described, Frame, Lowering};
pub use pipewright_macros::machine;
pub use pipewright_mdl::{ClassId, Formula, Machine, Operator, PortId, RegClassId, RegSet, RegUnit, Register, UnitId};
pub use target::Target;

/// What the code that `machine!` generates refers to. Not for direct use.
#[doc(hidden)]
pub mod __private {
    pub use pipewright_mdl::*;
}
