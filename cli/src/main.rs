//! The `pipewright` command.

mod check;
mod compare;
mod explain;
mod failure;
mod files;
mod import_gcc;
mod input;
mod job;
mod schedule;
mod target;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Schedules assembly for a described processor
#[derive(Debug, Parser)]
#[command(name = "pipewright", version, after_help = EXAMPLES)]
enum Command {
    Schedule(schedule::Args),
    Explain(explain::Args),
    Verify(verify::Args),
    Check(check::Args),
    Compare(compare::Args),
    /// List the shipped targets
    Targets,
    ImportGcc(import_gcc::Args),
    /// Print a script that completes this command's arguments
    #[command(after_help = "Example:\n  source <(pipewright completions bash)")]
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}

const EXAMPLES: &str = "\
Examples:
  pipewright schedule --target c674x dotp16.sa -o dotp16.s
  pipewright schedule --target cortex-a8 --no-alias filter.s -o filter.s
  pipewright explain --target c674x fir.sa --html fir.html
  pipewright verify --target cortex-a55 kernel.s kernel.tuned.s
  pipewright check my-core.mdl
  pipewright import-gcc gcc/config/arm/arm.md -o arm.mdl

Exit status: 0 done, 1 bad input, 2 bad usage.";

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Schedule(args) => schedule::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Targets => target::list(),
        Command::ImportGcc(args) => import_gcc::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "pipewright", &mut script);
            files::print(script)
        }
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
