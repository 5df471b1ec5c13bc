//! The compiler from `.mdl` text to a [`Machine`](crate::Machine).
