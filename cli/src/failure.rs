//! How a command ends badly.

use std::io::{self, Write};
use std::process::ExitCode;

/// Why a command did not do its job.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The input is bad, and the messages that say so have been printed.
    #[error("")]
    Reported,
    /// The input is bad.
    #[error("{0}")]
    Input(String),
    /// The command line is.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read or written.
    #[error("cannot {action} {path}: {cause}")]
    File { action: &'static str, path: String, cause: io::Error },
}

impl Failure {
    /// Says what happened, and gives the exit status for it.
    pub fn report(self) -> ExitCode {
        if !matches!(self, Self::Reported) {
            say(format_args!("error: {self}"));
        }
        ExitCode::from(if matches!(self, Self::Usage(_)) { 2 } else { 1 })
    }
}

/// Prints a line on standard error. If that is closed, there is nobody to tell.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
