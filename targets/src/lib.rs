//! The shipped targets, and the assembly dialect of each family.

mod arm;
mod c6x;
mod dialect;
mod expression;
mod gnu;
mod limits;
pub mod report;
mod shipped;
mod text;

pub use dialect::{Memory, Message, Output, Progress, Settings, Severity, Syntax};
use gnu::quirks::{Quirks, Regular};
use pipewright::assembly::statements as instruction;
use pipewright::code::Function;
use pipewright::{Error, Machine, Options, Schedule};
pub use shipped::*;

/// Schedules an assembly file for `machine`: linear assembly for the C6000, and GNU assembly for any other.
///
/// # Errors
///
/// Every message about the file, if one of them is an error.
pub fn schedule(machine: &Machine, source: &[u8], settings: &Settings) -> Result<Output, Vec<Message>> {
    let source = text::decode(source).map_err(|message| vec![message])?;
    settings.reserved_units(machine).map_err(|message| vec![message])?;
    match is_of(machine, "c6000") {
        true => c6x::schedule(machine, &source, settings),
        false if settings.syntax == Syntax::Ti => {
            let text = format!("TI's syntax is for the C6000, and the target is {}", machine.name);
            Err(vec![Message::new(Severity::Error, text).with_help("leave out `--syntax`")])
        }
        false => gnu::schedule(machine, quirks(machine), &source, settings).map(|mut output| {
            let idle = "`--speculate-loads` has no effect on this target: its loops read nothing ahead";
            output.messages.extend((settings.speculate_loads > 0).then(|| Message::new(Severity::Note, idle)));
            output
        }),
    }
}

/// Like [`pipewright::schedule`], and on the C6000 with its copies, its loop buffer and the frame of its EABI, which no
/// description can give.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule_function<'m>(function: &Function<'m>, options: &Options) -> Result<Schedule<'m>, Error> {
    match is_of(function.machine, "c6000") {
        true => c6x::schedule_function(function, options),
        false => pipewright::schedule(function, options),
    }
}

/// One of the two files that [`verify`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// The one that is taken to be right.
    Before,
    /// The one that is in question.
    After,
}

/// Checks that each function of the GNU assembly `after` does what it does in `before`, under the promises and the
/// demands of their settings. Returns how many functions there are.
///
/// # Errors
///
/// What differs or cannot be decided, each with the file that its line is in.
pub fn verify(
    machine: &Machine,
    before: (&[u8], &Settings),
    after: (&[u8], &Settings),
) -> Result<usize, Vec<(Version, Message)>> {
    let decode = |version: Version, source: &[u8]| text::decode(source).map_err(|message| vec![(version, message)]);
    let (old, new) = (decode(Version::Before, before.0)?, decode(Version::After, after.0)?);
    gnu::verify(machine, quirks(machine), (&old, before.1), (&new, after.1))
}

/// What `pipewright compare` is built on. It may change.
#[doc(hidden)]
pub mod calibration {
    pub use crate::gnu::probes::{Issue, Probe};
    use crate::{Machine, Message, Settings, gnu, quirks, text};

    /// The probes for each timing class of `machine`.
    pub fn probes(machine: &Machine) -> Vec<Probe> {
        gnu::probes::probes(machine)
    }

    /// When each instruction of `source` issues, if they run `repeats` times over with no branch taken.
    pub fn timeline(
        machine: &Machine,
        source: &[u8],
        settings: &Settings,
        repeats: usize,
    ) -> Result<Vec<Issue>, Message> {
        gnu::probes::timeline(machine, quirks(machine), &text::decode(source)?, settings, repeats)
    }
}

fn is_of(machine: &Machine, family: &str) -> bool {
    machine.isa.families.iter().any(|own| own == family)
}

fn quirks(machine: &Machine) -> &'static dyn Quirks {
    if is_of(machine, "armv7") { &arm::Arm } else { &Regular }
}
