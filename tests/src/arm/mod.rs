//! Generated ARM code: whole programs, and every instruction form.

mod control;
mod forms;
mod frame;
mod memory;
mod operands;
mod program;

pub use forms::Shape;
pub use program::{HEAD, Program};

/// Cortex-A8 and Cortex-A9.
pub fn cores() -> [&'static pipewright::Machine; 2] {
    ["cortex-a8", "cortex-a9"].map(|name| pipewright_targets::named(name).expect("a shipped core"))
}
