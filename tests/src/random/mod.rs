//! Seeded generators of machines, and of functions for them, through the public API alone.

mod function;
mod machine;
pub mod saved;

pub use function::{Shape, function};
pub use machine::description;
