//! The command, as a user runs it. These tests are one program, so that they are linked once.

mod bad_input;
mod check;
mod common;
mod gnu;
mod limits;
#[cfg(unix)]
mod output;
mod schedule;
