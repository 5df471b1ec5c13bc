//! The shipped targets, and the assembly dialect of each family.

mod arm;
mod c6x;
mod dialect;
mod expression;
mod generic;
mod gnu;
mod instruction;
mod limits;
pub mod report;
mod shipped;
mod text;

pub use dialect::{Memory, Message, Output, Progress, Settings, Severity};
use pipewright::Machine;
pub use shipped::*;

/// Schedules an assembly file for `machine`, in the dialect of its family, or else in a generic GNU-style one.
///
/// # Errors
///
/// Every message about the file, if one of them is an error.
pub fn schedule(machine: &Machine, source: &[u8], settings: &Settings) -> Result<Output, Vec<Message>> {
    let source = text::decode(source).map_err(|message| vec![message])?;
    settings.reserved_units(machine).map_err(|message| vec![message])?;
    let dialect = machine.isa.families.iter().find_map(|family| match &**family {
        "armv7" => Some(arm::schedule as fn(&_, &_, &_) -> _),
        "c6000" => Some(c6x::schedule),
        _ => None,
    });
    dialect.unwrap_or(generic::schedule)(machine, &source, settings)
}
