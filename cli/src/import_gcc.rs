//! `pipewright import-gcc`: from a GCC port to a description, or to the sizes of its automata.

use std::path::PathBuf;

use pipewright_mdl::gcc::{Port, Translation};
use serde_json::json;

use crate::failure::{Failure, say};
use crate::files;

/// Turn the pipeline description of a GCC port into an .mdl file
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port's top file, such as gcc/config/arm/arm.md, or - for standard input
    #[arg(value_name = "TOP.md")]
    top: PathBuf,
    /// Where to write the description [default: standard output]
    #[arg(short, long, value_name = "OUT.mdl")]
    output: Option<PathBuf>,
    /// Print, as JSON, the minimal number of states of each automaton as GCC splits them
    #[arg(long, conflicts_with = "output")]
    automata: bool,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let refused = |error: pipewright_mdl::gcc::Error| Failure::Input(error.to_string());
    let port = Port::parse(&args.top, &files::read(&args.top)?).map_err(refused)?;
    if args.automata {
        let automata = port.automata().map_err(refused)?;
        let rows: Vec<_> = automata.iter().map(|size| json!({ "name": size.name, "states": size.states })).collect();
        return files::print(format!("{:#}\n", json!({ "automata": rows })));
    }
    files::protect(args.output.as_deref(), port.files(), "a file of the port")?;
    let translation = port.translate();
    files::write(args.output.as_deref(), translation.text.as_bytes())?;
    warn_of_omissions(&translation);
    Ok(())
}

fn warn_of_omissions(translation: &Translation) {
    if !translation.omissions.is_empty() {
        say("warning: these have no equivalent, and are kept as comments that start with `GCC:`");
    }
    for (omission, count) in &translation.omissions {
        say(format_args!("  {omission}: {count}"));
    }
}
