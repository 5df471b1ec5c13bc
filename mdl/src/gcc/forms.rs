//! Follows a port's includes, and keeps the forms that describe its pipelines.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::{Error, Limit, Place, Problem};
use super::scanner::{Argument, Form, Scanner, one_line};
use crate::ConstraintKind;

const PORT_BYTES: Limit = Limit("the size of the port in bytes", 32 << 20);
const PIPELINE_BYTES: Limit = Limit("the size of the port's pipeline forms in bytes", 2 << 20);
const FORM_BYTES: Limit = Limit("the size of the form in bytes", 1 << 20);
const FILES: Limit = Limit("the number of included files", 4096);
const INCLUDE_DEPTH: Limit = Limit("the depth of includes", 32);
const LATENCY: Limit = Limit("the latency", 4096);

/// A port's pipeline forms in order, with names still as text.
#[derive(Default)]
pub(super) struct Forms {
    /// The top file comes first.
    pub files: Vec<PathBuf>,
    pub declarations: Vec<(Origin, Declaration)>,
    bytes: usize,
    pipeline_bytes: usize,
}

/// Where a declaration stands, and the comment above it.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub place: Place,
    pub comment: Vec<String>,
}

pub(super) enum Declaration {
    Automata(Vec<String>),
    Option(String),
    Units { names: Vec<String>, automaton: Option<String>, queried: bool },
    Named { name: String, expression: String },
    Class { name: String, latency: usize, condition: String, expression: String },
    Bypass { latency: usize, producers: Vec<String>, consumers: Vec<String>, guard: Option<String> },
    Rule { kind: RuleKind, units: Vec<String>, patterns: Vec<String> },
}

/// Which of the five sets.
#[derive(Clone, Copy, Debug)]
pub(super) enum RuleKind {
    Exclusion,
    Directed { kind: ConstraintKind, includes_own: bool },
}

pub(super) fn collect(top: &Path, text: &[u8]) -> Result<Forms, Error> {
    if text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii().is_empty() {
        return Err(Error::in_file(top, Problem::Empty));
    }
    let mut forms = Forms::default();
    forms.add_file(top.to_owned(), text, 0)?;
    Ok(forms)
}

/// Reads no more than it takes to see that a file is too large.
pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(PORT_BYTES.1 as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Forms {
    fn add_file(&mut self, path: PathBuf, bytes: &[u8], depth: usize) -> Result<(), Error> {
        self.bytes += bytes.len();
        let readable =
            PORT_BYTES.admit(self.bytes).and(if bytes.contains(&0) { Err(Problem::NotText) } else { Ok(()) });
        readable.map_err(|problem| Error::in_file(&path, problem))?;
        let file = self.files.len();
        self.files.push(path);

        let text = String::from_utf8_lossy(bytes);
        let mut scanner = Scanner::new(text.trim_start_matches('\u{feff}'));
        while let Some(form) =
            scanner.form().map_err(|problem| Place { file, line: scanner.line() }.error(&self.files, problem))?
        {
            let place = Place { file, line: form.line };
            if form.head == "include" {
                let (path, bytes) = self.include(&form, depth).map_err(|problem| place.error(&self.files, problem))?;
                self.add_file(path, &bytes, depth + 1)?;
            } else if let Some(declaration) = self.admit(&form).map_err(|problem| place.error(&self.files, problem))? {
                self.declarations.push((Origin { place, comment: form.comment() }, declaration));
            }
        }
        Ok(())
    }

    /// Like [`declaration`], within the limit. A form is measured before it is taken apart, which multiplies its size.
    fn admit(&mut self, form: &Form) -> Result<Option<Declaration>, Problem> {
        let size = form.head.len() + form.arguments.iter().map(|argument| argument.0.len()).sum::<usize>();
        FORM_BYTES.admit(size)?;
        let Some(declaration) = declaration(form)? else { return Ok(None) };
        self.pipeline_bytes += size;
        PIPELINE_BYTES.admit(self.pipeline_bytes).map(|()| Some(declaration))
    }

    fn include(&self, form: &Form, depth: usize) -> Result<(PathBuf, Vec<u8>), Problem> {
        INCLUDE_DEPTH.admit(depth + 1)?;
        FILES.admit(self.files.len())?;
        let name = Arguments::of(form, "\"FILE\"", 1)?.string(0)?;
        let path = self.files[0].parent().unwrap_or(Path::new("")).join(&name);
        // Opening a pipe or a terminal would wait for ever.
        let bytes = path.metadata().and_then(|metadata| match metadata.is_file() {
            true => read_file(&path),
            false => Err(io::Error::other("it is not a regular file")),
        });
        Ok((path, bytes.map_err(|cause| Problem::Include(name, cause))?))
    }
}

/// `None` for a form that has nothing to do with pipelines.
fn declaration(form: &Form) -> Result<Option<Declaration>, Problem> {
    let directed = |kind| RuleKind::Directed { kind, includes_own: form.head.starts_with("final_") };
    let rule = |kind| {
        let arguments = Arguments::of(form, "\"UNITS\" \"UNITS\"", 2)?;
        Ok(Declaration::Rule { kind, units: arguments.list(0)?, patterns: arguments.list(1)? })
    };
    Ok(Some(match form.head {
        "define_automaton" => Declaration::Automata(Arguments::of(form, "\"NAMES\"", 1)?.list(0)?),
        "automata_option" => Declaration::Option(one_line(&Arguments::of(form, "\"OPTION\"", 1)?.string(0)?)),
        "define_cpu_unit" | "define_query_cpu_unit" => {
            let arguments = Arguments::of(form, "\"NAMES\" [\"AUTOMATON\"]", 2)?;
            let queried = form.head == "define_query_cpu_unit";
            Declaration::Units { names: arguments.list(0)?, automaton: arguments.optional(1)?, queried }
        }
        "define_reservation" => {
            let arguments = Arguments::of(form, "\"NAME\" \"RESERVATION\"", 2)?;
            Declaration::Named { name: one_line(&arguments.string(0)?), expression: arguments.string(1)? }
        }
        "define_insn_reservation" => {
            let arguments = Arguments::of(form, "\"NAME\" LATENCY CONDITION \"RESERVATION\"", 4)?;
            let (name, latency) = (one_line(&arguments.string(0)?), arguments.latency(1)?);
            Declaration::Class {
                name,
                latency,
                condition: one_line(arguments.get(2)?.0),
                expression: arguments.string(3)?,
            }
        }
        "define_bypass" => {
            let arguments = Arguments::of(form, "LATENCY \"PRODUCERS\" \"CONSUMERS\" [\"GUARD\"]", 4)?;
            let (producers, consumers) = (arguments.list(1)?, arguments.list(2)?);
            Declaration::Bypass { latency: arguments.latency(0)?, producers, consumers, guard: arguments.optional(3)? }
        }
        "exclusion_set" => rule(RuleKind::Exclusion)?,
        "presence_set" | "final_presence_set" => rule(directed(ConstraintKind::Presence))?,
        "absence_set" | "final_absence_set" => rule(directed(ConstraintKind::Absence))?,
        _ => return Ok(None),
    }))
}

/// A form's arguments, and how they ought to look.
struct Arguments<'a> {
    form: &'a Form<'a>,
    shape: &'static str,
}

impl<'a> Arguments<'a> {
    fn of(form: &'a Form<'a>, shape: &'static str, most: usize) -> Result<Self, Problem> {
        let arguments = Self { form, shape };
        if form.arguments.len() > most { Err(arguments.misshapen()) } else { Ok(arguments) }
    }

    fn misshapen(&self) -> Problem {
        Problem::Shape(self.form.head.to_owned(), self.shape)
    }

    fn get(&self, index: usize) -> Result<Argument<'a>, Problem> {
        self.form.arguments.get(index).copied().ok_or_else(|| self.misshapen())
    }

    fn string(&self, index: usize) -> Result<String, Problem> {
        self.get(index)?.string().ok_or_else(|| self.misshapen())
    }

    fn optional(&self, index: usize) -> Result<Option<String>, Problem> {
        let text = if index < self.form.arguments.len() { one_line(&self.string(index)?) } else { String::new() };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn list(&self, index: usize) -> Result<Vec<String>, Problem> {
        let items: Vec<_> = self.string(index)?.split(',').map(one_line).filter(|item| !item.is_empty()).collect();
        if items.is_empty() { Err(self.misshapen()) } else { Ok(items) }
    }

    fn latency(&self, index: usize) -> Result<usize, Problem> {
        let latency = self.get(index)?.0.parse().map_err(|_| self.misshapen())?;
        LATENCY.admit(latency).map(|()| latency)
    }
}
