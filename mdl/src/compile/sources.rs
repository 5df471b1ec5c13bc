//! Finds, reads and parses a description and all that it imports.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::diagnostic::{Problem, Reporter, some_of};
use super::limits::{MAX_DEPTH, MAX_IMPORTS, MAX_TEXT_BYTES, MAX_TOKENS};
use super::syntax::{self, ast};
use crate::Blank;

/// A position in [`Program::sources`].
pub type FileId = usize;

/// A stretch of a file, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Whether it lies in the description itself, and not in an import.
    pub fn is_in_main_file(self) -> bool {
        self.file == 0
    }

    /// From the start of this to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}

/// Where a description comes from.
pub enum Origin<'o> {
    /// `path` is read, and `shown` is what messages call it.
    File {
        path: PathBuf,
        shown: PathBuf,
    },
    Shipped(&'o str),
    /// Its imports are relative to `directory`.
    Text {
        name: &'o str,
        text: &'o str,
        directory: &'o Path,
    },
}

/// One file's text.
pub struct Source {
    /// What messages call it.
    pub name: String,
    pub text: String,
    /// What tells it from others: its canonical path or its shipped name.
    identity: Identity,
}

#[derive(PartialEq)]
enum Identity {
    File(PathBuf),
    Shipped(&'static str),
    Text,
}

/// A description with its imports.
#[derive(Default)]
pub struct Program {
    /// The description itself comes first.
    pub sources: Vec<Source>,
    /// Each after those that its file imports.
    pub blocks: Vec<ast::Block>,
}

impl Program {
    pub fn load(origin: Origin<'_>, reporter: &Reporter) -> Self {
        let mut loader =
            Loader { program: Self::default(), open: Vec::new(), imports_left: MAX_IMPORTS, tokens: 0, reporter };
        loader.load(origin, None);
        loader.program
    }

    /// The files that were read from the disk.
    pub fn paths(&self) -> Vec<PathBuf> {
        let path =
            |source: &Source| if let Identity::File(path) = &source.identity { Some(path.clone()) } else { None };
        self.sources.iter().filter_map(path).collect()
    }
}

struct Loader<'r> {
    program: Program,
    /// The chain of imports that is being followed.
    open: Vec<FileId>,
    imports_left: usize,
    /// The words and signs so far.
    tokens: usize,
    reporter: &'r Reporter,
}

impl Loader<'_> {
    fn load(&mut self, origin: Origin<'_>, import: Option<Span>) {
        let problem = |message: String| match import {
            Some(span) => Problem::error(span, message),
            None => Problem::without_place(message),
        };
        let admitted = read(&origin, problem).and_then(|source| self.admit(source).map_err(problem));
        match admitted {
            Ok(Some(file)) => self.parse(file, &origin),
            Ok(None) => {}
            Err(problem) => drop(self.reporter.report(problem)),
        }
    }

    /// Adds `source`, unless it is there already.
    fn admit(&mut self, source: Source) -> Result<Option<FileId>, String> {
        let sources = &mut self.program.sources;
        if let Some(known) = sources.iter().position(|known| known.identity == source.identity) {
            let cycle: Vec<_> =
                self.open.iter().skip_while(|&&file| file != known).map(|&file| &*sources[file].name).collect();
            return match cycle.is_empty() {
                true => Ok(None),
                false => Err(format!("imports form a cycle: {} -> {}", cycle.join(" -> "), sources[known].name)),
            };
        }
        if self.open.len() > MAX_DEPTH {
            return Err(format!("imports nest more than {MAX_DEPTH} deep"));
        }
        if sources.iter().chain([&source]).map(|source| source.text.len()).sum::<usize>() > MAX_TEXT_BYTES {
            self.imports_left = 0;
            let fault = if sources.is_empty() { "is" } else { "makes the description" };
            return Err(format!("`{}` {fault} larger than {} MiB", source.name, MAX_TEXT_BYTES >> 20));
        }
        if let Some(fault) = encoding_fault(&source.text) {
            return Err(format!("`{}` is {fault}; a description is UTF-8 text", source.name));
        }
        sources.push(source);
        Ok(Some(sources.len() - 1))
    }

    fn parse(&mut self, file: FileId, origin: &Origin<'_>) {
        let syntax = syntax::parse(file, &self.program.sources[file].text, &mut self.tokens, self.reporter);
        self.open.push(file);
        for import in &syntax.imports {
            let (ast::Import::Shipped(name) | ast::Import::Path(name)) = import;
            if self.imports_left == 0 || self.tokens > MAX_TOKENS {
                if self.reporter.errors() == 0 {
                    self.reporter.error(name.span, format!("there are more than {MAX_IMPORTS} imports"));
                }
                break;
            }
            self.imports_left -= 1;
            match import {
                ast::Import::Shipped(name) => self.load(Origin::Shipped(&name.value), Some(name.span)),
                ast::Import::Path(path) => self.load(origin.sibling(&path.value), Some(path.span)),
            }
        }
        self.open.pop();
        self.program.blocks.extend(syntax.blocks);
    }
}

impl Origin<'_> {
    /// The file that this one means by `relative`.
    fn sibling(&self, relative: &str) -> Origin<'static> {
        let (path, shown) = match self {
            Self::File { path, shown } => (path.with_file_name(relative), shown.with_file_name(relative)),
            Self::Text { directory, .. } => (directory.join(relative), relative.into()),
            Self::Shipped(_) => (relative.into(), relative.into()),
        };
        Origin::File { path, shown }
    }
}

/// What `text` is, if it is not text. A comment may hold any bytes.
fn encoding_fault(text: &str) -> Option<&'static str> {
    let is_in_code = |line: &str| line.split("//").next().is_some_and(|code| code.contains('\0'));
    if !text.contains('\0') || !text.lines().any(is_in_code) {
        return None;
    }
    // Past a byte-order mark, every other byte of UTF-16 is zero.
    let start: Vec<_> =
        text.trim_start_matches(char::REPLACEMENT_CHARACTER).bytes().take(4).map(|byte| byte == 0).collect();
    Some(if let [false, true, false, true] | [true, false, true, false] = start[..] { "UTF-16" } else { "binary" })
}

/// `text` as an editor shows it: with one kind of line end and of space, and without what has no width.
fn as_it_looks(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if text.is_ascii() {
        return text;
    }
    let plain = |character| match Blank::of(character) {
        Some(Blank::Space) => Some(' '),
        Some(Blank::ZeroWidth) => None,
        None => Some(character),
    };
    text.chars().filter_map(plain).collect()
}

fn read(origin: &Origin<'_>, problem: impl Fn(String) -> Problem) -> Result<Source, Problem> {
    let source = |name: String, text: &str, identity| Source { name, text: as_it_looks(text), identity };
    match *origin {
        Origin::Text { name, text, .. } => Ok(source(name.to_owned(), text, Identity::Text)),
        Origin::Shipped(name) => {
            let known = || pipewright_descriptions::ALL.iter().map(|&(name, _)| name);
            let found = pipewright_descriptions::ALL.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
            found.map(|&(name, text)| source(format!("{name}.mdl"), text, Identity::Shipped(name))).ok_or_else(|| {
                (problem(format!("there is no shipped description `{name}`")).suggest(name, known()))
                    .note(format!("those shipped are {}", some_of(known())))
            })
        }
        Origin::File { ref path, ref shown } => {
            let read = || -> io::Result<Source> {
                // Opening a pipe or a terminal would wait for ever.
                if !path.metadata()?.is_file() {
                    return Err(io::Error::other("it is not a regular file"));
                }
                let mut bytes = Vec::new();
                File::open(path)?.take(2 * MAX_TEXT_BYTES as u64 + 4).read_to_end(&mut bytes)?;
                let identity = Identity::File(path.canonicalize().unwrap_or_else(|_| path.clone()));
                Ok(source(shown.display().to_string(), &String::from_utf8_lossy(&bytes), identity))
            };
            read().map_err(|error| problem(format!("cannot read `{}`: {error}", shown.display())))
        }
    }
}
