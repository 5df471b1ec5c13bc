//! The checker.

mod violation;

pub use violation::{Fault, Violation};
