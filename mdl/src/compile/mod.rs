//! The compiler from `.mdl` text to a [`Machine`].
//!
//! Files are parsed into blocks. For each `cpu`, its names are resolved, its instructions are expanded into forms,
//! those are lowered to tables, the automata are built, and its expectations are tested. A phase reports all that it
//! finds, and later ones pass over what is at fault in silence.
//!
//! ```
//! let text = "cpu toy { unit alu;  class add { use alu; } }";
//! let machine = pipewright_mdl::compile::text("toy.mdl", text).into_machine()?;
//! assert!(machine.class_named("add").is_some());
//! # Ok::<(), pipewright_mdl::compile::Error>(())
//! ```

mod budget;
mod diagnostic;
mod expand;
mod expect;
mod idioms;
mod limits;
mod lower;
mod resolve;
mod sources;
mod syntax;

use std::fmt;
use std::path::{Path, PathBuf};

use self::budget::Budget;
pub use self::diagnostic::{Diagnostic, Severity};
use self::diagnostic::{Outcome, Problem, Reporter, some_of};
use self::limits::MAX_CPUS;
use self::lower::Lowered;
use self::resolve::{Blocks, Scope};
use self::sources::{Origin, Program};
use self::syntax::ast::{Block, BlockKind};
use crate::{Machine, automata};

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
    let is_own_cpu = |block: &&Block| block.kind == BlockKind::Cpu && block.name.span.is_in_main_file();
    let cpus: Vec<_> = program.blocks.iter().filter(is_own_cpu).collect();
    let mut machines = Vec::new();
    if reporter.errors() == 0 && check_count(&program, &cpus, &reporter).is_ok() {
        let (blocks, budget) = (Blocks::new(&program.blocks, &reporter), Budget::new(&reporter));
        let scopes = cpus.iter().filter_map(|cpu| Scope::new(blocks.lineage(cpu).ok()?, &reporter, &budget).ok());
        // All are lowered before any automaton is built, so that a description that is too large is refused at once.
        let mut lowered: Vec<_> = scopes.filter_map(|scope| Some((lower::lower(&scope).ok()?, scope))).collect();
        lower::patterns::report(lowered.iter_mut().map(|(lowered, _)| lowered), &reporter);
        let sound = lowered.into_iter().filter(|(lowered, _)| !lowered.is_doubtful && !budget.is_spent());
        machines.extend(sound.map(|(lowered, scope)| finish(&scope, lowered)));
    }
    if reporter.errors() > 0 {
        machines.clear();
    }
    let cpus = cpus.iter().map(|cpu| cpu.name.value.clone()).collect();
    Compilation { machines, cpus, files: program.paths(), diagnostics: reporter.finish(&program.sources) }
}

/// Builds the automata, reads the idioms, and tests the expectations.
fn finish(scope: &Scope<'_>, mut lowered: Lowered) -> Machine {
    let machine = &mut lowered.machine;
    let reservations: Vec<_> = machine.classes.iter().map(|class| &class.reservation).collect();
    machine.automata = automata::build(machine.units.len(), &reservations, &machine.constraints);
    lowered.machine.isa.idioms = idioms::read(scope, &lowered).into();
    expect::check(scope, &lowered);
    lowered.machine
}

/// Refuses a file with no `cpu` to compile, or with too many.
fn check_count(program: &Program, cpus: &[&Block], reporter: &Reporter) -> Outcome<()> {
    let (source, last) = (&program.sources[0], program.blocks.last().filter(|block| block.name.span.is_in_main_file()));
    let problem = match (cpus, last) {
        ([], Some(block)) => Problem::error(block.name.span, format!("`{}` describes no processor", source.name))
            .label("this can only be built on")
            .help("add a `cpu` that is not `abstract`"),
        ([], None) => {
            let fault = if source.text.trim().is_empty() { "is empty" } else { "describes no processor" };
            Problem::without_place(format!("`{}` {fault}", source.name)).help("a description has a `cpu NAME { … }`")
        }
        _ if cpus.len() > MAX_CPUS => {
            Problem::error(cpus[MAX_CPUS].name.span, format!("there are more than {MAX_CPUS} `cpu`s"))
        }
        _ => return Ok(()),
    };
    Err(reporter.report(problem))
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
