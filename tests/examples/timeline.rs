//! Prints the cycle in which each instruction of a file issues, if they run as one straight line.
//!
//! `cargo run --example timeline TARGET FILE.s`, where the target is a shipped core or an `.mdl` file.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::path::Path;

use pipewright_mdl::compile;
use pipewright_targets::{Settings, calibration};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [target, file] = &arguments[..] else { return Err("usage: timeline TARGET FILE.s".into()) };
    let machine = match pipewright_targets::named(target) {
        Some(shipped) => shipped.clone(),
        None => compile::file(Path::new(target)).into_machine().map_err(|error| error.to_string())?,
    };
    let issues = calibration::timeline(&machine, &std::fs::read(file)?, &Settings::default(), 1);
    let mut output = BufWriter::new(std::io::stdout());
    for issue in issues.map_err(|message| message.text)? {
        writeln!(output, "{}\t{}", issue.cycle, issue.text)?;
    }
    Ok(output.flush()?)
}
