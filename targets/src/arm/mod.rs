//! The arm dialect.

use pipewright::Machine;

use crate::{Message, Output, Settings};

/// Schedules a file, given as [`crate::text::decode`] returns it.
pub(crate) fn schedule(_machine: &Machine, _source: &str, _settings: &Settings) -> Result<Output, Vec<Message>> {
    Err(Vec::new())
}
