//! Instruction scheduling, software pipelining and register allocation for any described processor.
//!
//! Describe the processor, say what each instruction reads and writes, and get back cycles, units and registers:
//!
//! ```
//! use pipewright::code::{Function, Inst};
//! use pipewright::{Options, Target};
//!
//! pipewright::machine!(text = "cpu toy {
//!     issue 2;
//!     bank R: 32 = r0..r7;
//!     unit alu, memory;
//!     class add  { use alu; }
//!     class load { use memory;  latency 3; }
//! }");
//! use toy::{Class, RegClass::R};
//!
//! # fn main() -> Result<(), pipewright::Error> {
//! // (p[0] + p[0]) + p[1], in an order that waits for each load.
//! let mut function = Function::new(Toy::machine());
//! let p = function.input(R);
//! let x = function.define(R, Inst::new(Class::Load).loads_from(p, 0, 4));
//! let twice = function.define(R, Inst::new(Class::Add).reads([x, x]));
//! let y = function.define(R, Inst::new(Class::Load).loads_from(p, 4, 4));
//! let sum = function.define(R, Inst::new(Class::Add).reads([twice, y]));
//! function.output(sum);
//!
//! let schedule = pipewright::schedule(&function, &Options::default())?;
//! assert_eq!((schedule.blocks[0].cycles_before, schedule.blocks[0].cycles), (Some(7), 5));
//! for inst in schedule.function.insts() {
//!     let registers = inst.operands.iter().map(|operand| schedule.function.register_name(operand.part));
//!     println!("cycle {}: {:?} {:?}", inst.cycle, inst.source(), Vec::from_iter(registers.flatten()));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The same call pipelines loops, spills where registers run out, and proves the result equal to its source. Where a
//! description has instructions, as the shipped ones do, build them from their text with
//! [`Function::emit`](code::Function::emit), and print the result with [`Function::assembly`](code::Function::assembly). In the
//! repository, `docs/library.md` is the guide, and `tests/examples/aarch64.rs` is a whole back end.
//!
//! # Where things are
//!
//! | To | Use |
//! |---|---|
//! | compile a description | [`machine!`], which gives a [`Target`] and enums for its classes |
//! | build the input, and read the result | [`code`]: [`Function`](code::Function), [`Inst`](code::Inst), [`Block::packets`](code::Block::packets) |
//! | load one at run time | `load`, with the feature of that name |
//! | schedule, pipeline and allocate | [`schedule`], with [`Options`]; it returns a [`Schedule`] |
//! | do so in a JIT | [`Options::jit`] |
//! | read the result as a list | [`Schedule::placements`], [`Schedule::edits`] |
//! | write your own copies, spills and frame | [`schedule_with`] and a [`Lowering`] |
//! | learn what became of a loop | [`Schedule::loops`], in the types of [`loops`] |
//! | run one phase in your own pipeline | [`list`] after allocation, [`pressure`] before it, [`modulo`] for a kernel |
//! | prove a transformation of your own | [`check`] |
//!
//! What these pages show stays compatible from release to release. What they hide serves Pipewright's other crates, and
//! may change; so may the layout of a [`Machine`]'s tables, which only [`machine!`] is meant to build.

// The code that `machine!` generates names this crate, in its own tests too.
extern crate self as pipewright;

mod allocate;
#[doc(hidden)]
pub mod analysis;
mod anneal;
#[doc(hidden)]
pub mod assembly;
pub mod check;
mod cluster;
pub mod code;
#[doc(hidden)]
pub mod cost;
mod driver;
mod error;
#[cfg(test)]
mod fixtures;
#[doc(hidden)]
pub mod graph;
mod hoist;
#[cfg(test)]
mod layers;
pub mod list;
mod lists;
#[cfg(feature = "load")]
mod load;
pub mod loops;
mod lowering;
mod machine;
pub mod modulo;
pub mod pressure;
mod random;
mod target;

pub use driver::{
    BlockReport, Options, Placement, Pressure, RegisterReport, Schedule, Strategy, schedule, schedule_with,
};
pub use error::Error;
pub use index_vec::IndexVec;
#[cfg(feature = "load")]
pub use load::{LoadError, load, load_text};
pub use loops::Pipeline;
pub use lowering::{Described, Frame, Lowering};
pub use pipewright_macros::machine;
pub use pipewright_mdl::{
    BankId, ClassId, Formula, Machine, Operator, PortId, RegClassId, RegSet, RegUnit, Register, Step, UnitId,
};
pub use smallvec::SmallVec;
pub use target::Target;

/// What the code that `machine!` generates refers to. Not for direct use.
#[doc(hidden)]
pub mod __private {
    pub use pipewright_mdl::*;
}
