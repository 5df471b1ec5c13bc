//! `pipewright schedule`.

use std::path::PathBuf;

use crate::failure::Failure;
use crate::files;
use crate::job::Job;

/// Schedule an assembly file
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: Job,
    /// Where to write the result, which may be the input [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    files::write(args.output.as_deref(), &args.job.run()?.text)
}
