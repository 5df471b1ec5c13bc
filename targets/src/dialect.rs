//! What every assembly dialect takes and gives.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pipewright::{Machine, Options, RegSet, Schedule};

use crate::report::Report;

/// How to schedule a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The choice of algorithms.
    pub options: Options,
    /// Promises that memory reached through different pointer arguments does not overlap.
    pub no_alias: bool,
    /// Promises that so many bytes past either end of any buffer may be read. Only linear assembly makes use of it.
    pub speculate_loads: u32,
    /// The names of registers that must never be written, not even saved and restored.
    pub reserve: Vec<String>,
    /// How freely accesses to memory may be rearranged.
    pub memory: Memory,
    /// Whether the code handles secrets: stores to the frame and the clearing of registers stay, and no spill and no
    /// branch on data is added.
    pub secrets: bool,
    /// The assembler that C6X output is for.
    pub syntax: Syntax,
    /// Symbols for the assembler's own conditionals and macros, each with the text of its value.
    pub defines: Vec<(String, String)>,
    /// Where to look for included files that are not beside the source.
    pub include_folders: Vec<PathBuf>,
    /// Where the source came from, so that the files it includes can be found.
    pub path: Option<PathBuf>,
    /// Whether the source is what a C preprocessor wrote, whose marks say which file and line each part came from.
    pub is_preprocessed: bool,
    /// The functions to schedule; all if there is none. The others are written as they came.
    pub only: Vec<String>,
    /// The options to record, after our version, in a comment on the first line of GNU assembly.
    pub heading: Option<String>,
    /// Whether [`Output::functions`] should have instructions, and the bounds of blocks, which take time to work out.
    pub explain: bool,
    /// Who is told how far the work has got.
    pub progress: Option<Progress>,
}

impl Settings {
    /// Whether the function called `name` is to be scheduled.
    pub(crate) fn picks(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|picked| *picked == crate::text::readable(name))
    }

    /// An error for each of [`Self::only`] that is not among the file's `functions`.
    pub(crate) fn unknown_picks<'n>(&self, functions: impl Iterator<Item = &'n str> + Clone) -> Vec<Message> {
        let unknown =
            self.only.iter().filter(|&picked| functions.clone().all(|name| crate::text::readable(name) != *picked));
        let refuse = |name: &String| {
            Message::new(Severity::Error, format!("`--only` names `{name}`, and the file has no such function"))
        };
        unknown
            .map(|name| refuse(name).with_help("give the label at which a function starts, in its own letter case"))
            .collect()
    }

    /// Our version and [`Self::heading`], in characters that cannot end a comment or change under any encoding.
    pub(crate) fn heading_line(&self) -> Option<String> {
        let options = self.heading.as_ref()?.chars().map(|own| {
            if own.is_ascii_graphic() || own == ' ' { own.to_string() } else { own.escape_default().to_string() }
        });
        Some(format!("{} {}", env!("CARGO_PKG_VERSION"), options.collect::<String>()))
    }

    /// The units of the registers that [`Self::reserve`] names.
    pub(crate) fn reserved_units(&self, machine: &Machine) -> Result<RegSet, Message> {
        let mut units = RegSet::EMPTY;
        for name in &self.reserve {
            let register = machine.registers.named(name).ok_or_else(|| {
                Message::new(
                    Severity::Error,
                    format!("`{name}` cannot be reserved: {} has no such register", machine.name),
                )
                .with_help("name each register as the assembler does, with commas between them")
            })?;
            units |= register.units().collect();
        }
        Ok(units)
    }
}

/// How freely accesses to memory may be rearranged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Accesses may change places, or be taken apart, where one thread cannot tell the difference.
    #[default]
    Relaxed,
    /// All accesses but the function's own spills keep their order and their width, as devices and other threads need.
    Ordered,
}

/// The assembler that C6X output is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// GNU as.
    #[default]
    Gnu,
    /// TI's, for the EABI or for COFF. Names stay as the source has them.
    Ti,
}

/// A callback that is given the number of functions done, and of all the file's functions. Any thread may call it.
#[derive(Clone)]
pub struct Progress(Arc<dyn Fn(usize, usize) + Send + Sync>);

impl Progress {
    /// Wraps `callback`.
    pub fn new(callback: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Progress")
    }
}

/// A scheduled file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// The assembly text.
    pub text: Vec<u8>,
    /// Warnings and notes, in the order of the source.
    pub messages: Vec<Message>,
    /// What became of each function that was scheduled.
    pub functions: Vec<Report>,
    /// The files that the source includes, as far as they were read.
    pub included: Vec<PathBuf>,
}

/// Something to tell the author of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// How much it matters.
    pub severity: Severity,
    /// The included file that it is about; `None` for the source itself.
    pub file: Option<PathBuf>,
    /// The line that it is about, counted from 1; `None` for the whole file.
    pub line: Option<usize>,
    /// What is the matter.
    pub text: String,
    /// What to do about it.
    pub help: Option<String>,
}

/// How much a [`Message`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// The output is as asked.
    Note,
    /// The output is correct, but something was left unscheduled.
    Warning,
    /// There is no output.
    Error,
    /// The checker refused a candidate, which is a fault in Pipewright. Any output is another, checked, candidate.
    Internal,
}

impl Message {
    /// A message about the whole file. `text` may quote the source as [`crate::text::decode`] gave it.
    pub(crate) fn new(severity: Severity, text: impl AsRef<str>) -> Self {
        Self { severity, file: None, line: None, text: crate::text::brief(text.as_ref()), help: None }
    }

    pub(crate) fn error(line: usize, text: impl AsRef<str>) -> Self {
        Self::new(Severity::Error, text).at(line)
    }

    pub(crate) fn warning(line: usize, text: impl AsRef<str>) -> Self {
        Self::new(Severity::Warning, text).at(line)
    }

    pub(crate) fn at(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn with_help(self, help: impl AsRef<str>) -> Self {
        Self { help: Some(crate::text::readable(help.as_ref())), ..self }
    }

    /// One message for each candidate that the checker refused, in the function that starts at `line`.
    pub(crate) fn refusals(line: usize, schedule: &Schedule<'_>) -> impl Iterator<Item = Self> {
        schedule.refused.iter().map(move |violation| Self::new(Severity::Internal, violation.to_string()).at(line))
    }

    /// Why the function that starts at `line` has no schedule: `severity`, unless the fault is ours.
    pub(crate) fn failure(severity: Severity, line: usize, error: &pipewright::Error) -> Self {
        let severity = if error.is_internal() { Severity::Internal } else { severity };
        Self::new(severity, error.to_string()).at(line)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Internal => "internal error",
        })
    }
}

/// `work` applied to each of a file's functions, on all cores. The results keep their order.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    functions: &[T],
    settings: &Settings,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let tell = |done: usize| settings.progress.iter().for_each(|progress| progress.0(done, functions.len()));
    tell(0);
    let take_turns = || -> Vec<(usize, R)> {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        turns
            .map_while(|index| Some((index, work(functions.get(index)?))))
            .inspect(|_| tell(done.fetch_add(1, Ordering::Relaxed) + 1))
            .collect()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(functions.len());
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
