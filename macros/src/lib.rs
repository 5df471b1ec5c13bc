//! The `machine!` macro. Use it through the `pipewright` crate.
