//! Generated C6X code: whole programs of linear assembly, and every instruction form.

pub mod forms;
mod frame;
mod loops;
mod memory;
mod program;

pub use program::Program;

/// The C64x+ and the C674x.
pub fn cores() -> [&'static pipewright::Machine; 2] {
    ["c64x+", "c674x"].map(|name| pipewright_targets::named(name).expect("a shipped core"))
}
