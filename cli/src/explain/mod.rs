//! `pipewright explain`: the scheduler's reasons, for a terminal, a program or a browser.

mod chart;
mod facts;
mod page;
mod table;

use std::path::PathBuf;

use serde_json::json;

use crate::failure::Failure;
use crate::files;
use crate::job::Job;

/// Say why each loop and hot block takes the cycles that it does
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    job: Job,
    /// Also write a self-contained page, with charts of the units and the registers
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  pipewright explain --target c674x fir.sa
  pipewright explain --target cortex-a8 filter.s --html filter.html";

pub fn run(args: &Args) -> Result<(), Failure> {
    let done = args.job.run(true, args.html.as_deref())?;
    let (file, functions) = (args.job.name().display().to_string(), &done.output.functions);
    if let Some(path) = &args.html {
        let source = String::from_utf8_lossy(&done.source);
        files::write(Some(path), page::page(&file, &done.machine, &source, functions).into_string().as_bytes())?;
        if files::is_standard(path) {
            return Ok(());
        }
    }
    if args.json {
        files::print(format!("{:#}\n", json!({ "target": &*done.machine.name, "file": file, "functions": functions })))
    } else {
        files::print(table::table(&file, &done.machine.name, functions))
    }
}
