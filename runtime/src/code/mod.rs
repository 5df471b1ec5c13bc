//! The code that is scheduled: functions, blocks, instructions and values.
//!
//! A client makes a [`Function`], and pushes an [`Inst`] for each of its own instructions. A [`Value`] may be written
//! more than once, so a φ of SSA is a value that each predecessor [copies](Inst::copies) to.
//!
//! One representation serves from the client's input to the checked result. Passes rewrite it in place: they narrow
//! values to a side and then to a register, give instructions a cycle, and add instructions and blocks.

mod block;
mod build;
mod display;
mod function;
mod inst;
mod memory;
mod validate;
mod value;

pub use block::*;
pub use function::*;
pub use inst::*;
pub use memory::*;
pub(crate) use validate::{check_indices, oddity, validate};
pub use value::*;
