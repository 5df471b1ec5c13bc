//! The `pipewright` command.

mod check;
mod failure;
mod files;
mod import_gcc;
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
    Check(check::Args),
    /// List the shipped targets
    Targets,
    ImportGcc(import_gcc::Args),
}

const EXAMPLES: &str = "\
Examples:
  pipewright schedule --target c674x dotp16.sa -o dotp16.s
  pipewright schedule --target cortex-a8 --no-alias filter.s -o filter.s
  pipewright check my-core.mdl
  pipewright import-gcc gcc/config/arm/arm.md -o arm.mdl

Exit status: 0 done, 1 bad input, 2 bad usage.";

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Schedule(args) => schedule::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Targets => target::list(),
        Command::ImportGcc(args) => import_gcc::run(&args),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
