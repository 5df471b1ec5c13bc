//! `pipewright schedule`.

use std::path::PathBuf;

use crate::failure::{Failure, say};
use crate::files;
use crate::job::Job;

/// Schedule an assembly file
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    job: Job,
    /// Where to write the result, which may be the input [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Leave out the line for each function on standard error
    #[arg(short, long)]
    quiet: bool,
}

const EXAMPLES: &str = "\
Examples:
  pipewright schedule --target c674x dotp16.sa -o dotp16.s
  arm-linux-gnueabihf-gcc -O2 -S -o - filter.c | pipewright schedule --target cortex-a8 - -o filter.s
  pipewright schedule --target my-core.mdl --pressure model kernel.s";

pub fn run(args: &Args) -> Result<(), Failure> {
    let output = args.job.run(false, args.output.as_deref())?.output;
    files::write(args.output.as_deref(), &output.text)?;
    output.functions.iter().filter(|_| !args.quiet).for_each(say);
    Ok(())
}
