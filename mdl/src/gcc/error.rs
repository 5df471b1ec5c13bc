//! Why a port cannot be read.

use std::path::{Path, PathBuf};

/// A mistake in a port, with its file and line.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map_or_else(String::new, |line| format!(":{line}")))]
pub struct Error {
    path: PathBuf,
    line: Option<usize>,
    problem: Problem,
}

impl Error {
    pub(super) fn in_file(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), line: None, problem }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("cannot read it: {0}")]
    Unreadable(std::io::Error),
    #[error("cannot include `{0}`: {1}; includes are found from the directory of the port's top file")]
    Include(String, std::io::Error),
    #[error("this file is binary or UTF-16; save it as UTF-8")]
    NotText,
    #[error("this file is empty; give the port's top file")]
    Empty,
    #[error("expected `(` to start a form, as in a GCC machine description")]
    NotAForm,
    #[error("this {0} is never closed")]
    Unclosed(&'static str),
    #[error("expected `({0} {1})`")]
    Shape(String, &'static str),
    #[error("no `define_cpu_unit` or `define_insn_reservation` here or in the includes; give the port's top file")]
    NoPipeline,
    #[error("in the reservation, expected {0} before {1}")]
    Syntax(&'static str, String),
    #[error("no {0} is called `{1}`; declare it, or give the port's top file, which includes the others")]
    Unknown(&'static str, String),
    #[error("`{0}` is declared twice, first at {1}; rename one")]
    Duplicate(String, String),
    #[error("the reservation `{0}` is defined in terms of itself")]
    Cyclic(String),
    #[error("{0} exceeds the limit of {1}")]
    Limit(&'static str, usize),
    #[error("the automaton `{0}` is too large as the port splits it; import the port, and `check` will factor it")]
    Explodes(String),
}

/// A line of one of a port's files.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub file: usize,
    pub line: usize,
}

impl Place {
    pub fn error(self, files: &[PathBuf], problem: Problem) -> Error {
        Error { path: files[self.file].clone(), line: Some(self.line), problem }
    }
}

/// A stated limit, and what it limits.
#[derive(Clone, Copy)]
pub(super) struct Limit(pub &'static str, pub usize);

impl Limit {
    pub fn admit(self, amount: usize) -> Result<(), Problem> {
        if amount <= self.1 { Ok(()) } else { Err(Problem::Limit(self.0, self.1)) }
    }
}
