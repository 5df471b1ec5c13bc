//! Modulo scheduling of one loop body.
