//! `pipewright verify`.

use std::path::PathBuf;

use pipewright_targets::Version;

use crate::failure::{Failure, say};
use crate::input::{self, Reading};
use crate::target;

/// Check that one assembly file does what another does
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The file that is taken to be right
    before: PathBuf,
    /// The same after scheduling, or after an edit
    after: PathBuf,
}

const EXAMPLES: &str = "\
Examples:
  pipewright verify --target cortex-a55 kernel.s kernel.tuned.s
  pipewright verify --target cortex-a8 --no-alias filter.s filter.scheduled.s

Exit status: 0 they do the same, 1 they do not or that cannot be decided, 2 bad usage.";

pub fn run(args: &Args) -> Result<(), Failure> {
    let (machine, _) = target::machine(&args.reading.target)?;
    let (before, after) = (args.reading.read(&args.before)?, args.reading.read(&args.after)?);
    match pipewright_targets::verify(&machine, (&before.0, &before.1), (&after.0, &after.1)) {
        Ok(1) => say("1 function does the same in both files"),
        Ok(count) => say(format_args!("{count} functions do the same in both files")),
        Err(findings) => {
            for (version, message) in findings {
                input::tell(if version == Version::Before { &args.before } else { &args.after }, &message);
            }
            return Err(Failure::Reported);
        }
    }
    Ok(())
}
