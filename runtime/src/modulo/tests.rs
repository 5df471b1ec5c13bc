//! Tests of the modulo schedulers.
