//! The compiler from `.mdl` text to a [`Machine`].
//!
//! ```
//! let text = "cpu toy { unit alu;  class add { use alu; } }";
//! let machine = pipewright_mdl::compile::text("toy.mdl", text).into_machine()?;
//! assert!(machine.class_named("add").is_some());
//! # Ok::<(), pipewright_mdl::compile::Error>(())
//! ```

#![allow(dead_code)]

mod diagnostic;
mod limits;
mod sources;
mod syntax;

use std::fmt;
use std::path::{Path, PathBuf};

pub use self::diagnostic::{Diagnostic, Severity};
use self::diagnostic::{Problem, Reporter, some_of};
use self::sources::{Origin, Program};
use crate::Machine;

/// What came of compiling a description.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compilation {
    /// One for each `cpu` of the file itself that is not abstract. There is at least one, unless there is an error.
    pub machines: Vec<Machine>,
    /// The names of those `cpu`s, even when errors left them without a machine.
    pub cpus: Vec<String>,
    /// The errors and warnings, in the order of the text.
    pub diagnostics: Vec<Diagnostic>,
    /// The files that were read from the disk, by their canonical paths.
    pub files: Vec<PathBuf>,
}

/// The errors that kept a description from giving a machine. It prints all of them.
#[derive(Clone)]
#[non_exhaustive]
pub struct Error {
    /// At least one.
    pub diagnostics: Vec<Diagnostic>,
}

/// Compiles `text`, which messages call `name`. Its imports are relative to the working directory.
pub fn text(name: &str, text: &str) -> Compilation {
    text_in(Path::new(""), name, text)
}

/// Compiles `text`, which messages call `name`, as if it were a file in `directory`.
pub fn text_in(directory: &Path, name: &str, text: &str) -> Compilation {
    compile(Origin::Text { name, text, directory })
}

/// Compiles the file at `path`.
pub fn file(path: impl AsRef<Path>) -> Compilation {
    file_in(Path::new(""), path)
}

/// Compiles the file at `path`, relative to `directory`. Messages leave `directory` out.
pub fn file_in(directory: &Path, path: impl AsRef<Path>) -> Compilation {
    compile(Origin::File { path: directory.join(&path), shown: path.as_ref().to_owned() })
}

/// Compiles a description that Pipewright ships, such as `cortex-a8`.
pub fn shipped(name: &str) -> Compilation {
    compile(Origin::Shipped(name))
}

fn compile(origin: Origin<'_>) -> Compilation {
    let reporter = Reporter::default();
    let program = Program::load(origin, &reporter);
    reporter.report(Problem::without_place("the description compiler is not finished"));
    Compilation {
        machines: Vec::new(),
        cpus: Vec::new(),
        files: program.paths(),
        diagnostics: reporter.finish(&program.sources),
    }
}

impl Compilation {
    /// The diagnostics that are not mere warnings.
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// The machine of a description that has exactly one. Warnings are dropped.
    pub fn into_machine(self) -> Result<Machine, Error> {
        let mut diagnostics: Vec<_> = self.errors().cloned().collect();
        let names = some_of(self.machines.iter().map(|machine| &*machine.name));
        if let Ok([machine]) = <[Machine; 1]>::try_from(self.machines) {
            return Ok(machine);
        }
        if diagnostics.is_empty() {
            let problem = Problem::without_place(format!("expected one `cpu`, found {names}"));
            diagnostics
                .push(problem.help("mark the others `abstract`, or move them to a file of their own").render(&[]));
        }
        Err(Error { diagnostics })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

/// The same as it prints, so that `unwrap` shows the file, the line and the caret.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{self}")
    }
}

impl std::error::Error for Error {}
