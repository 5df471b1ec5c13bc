//! Generated code for AArch64 and RISC-V, made from the forms of their descriptions.

mod family;
mod program;
mod shapes;

pub use family::{AARCH64, Family, RISCV64};
pub use program::Program;
pub use shapes::Shape;
