//! Pipewright's machine model, and the compiler from `.mdl` text to it.
//!
//! The model is always present: plain tables, and the questions that a scheduler asks of them. The same types hold
//! the static tables that `machine!` emits and a description loaded at run time. The `compile` feature adds what
//! builds them: the language, the automaton builder and the GCC importer.
//!
//! This crate is a part of `pipewright`, which re-exports what its users need. Depend on that one.

mod model;

#[cfg(feature = "compile")]
pub mod automata;
#[cfg(feature = "compile")]
pub mod compile;
#[cfg(feature = "compile")]
pub mod gcc;

pub use model::*;
