//! Processors known at compile time.

use pipewright_mdl::Machine;

/// A processor whose description was compiled by `machine!`.
pub trait Target {
    /// Its tables.
    fn machine() -> &'static Machine;
}
