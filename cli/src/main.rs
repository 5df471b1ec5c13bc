//! The `pipewright` command.

mod failure;
mod files;
mod job;
mod schedule;
mod target;

use std::process::ExitCode;

use clap::Parser;

/// Schedules assembly for a described processor
#[derive(Debug, Parser)]
#[command(name = "pipewright", version, after_help = EXAMPLES)]
enum Command {
    Schedule(schedule::Args),
    /// List the shipped targets
    Targets,
}

const EXAMPLES: &str = "\
Examples:
  pipewright schedule --target c674x dotp16.sa -o dotp16.s
  pipewright schedule --target cortex-a8 --no-alias filter.s -o filter.s
  pipewright check my-core.mdl

Exit status: 0 done, 1 bad input, 2 bad usage.";

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Schedule(args) => schedule::run(&args),
        Command::Targets => target::list(),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
