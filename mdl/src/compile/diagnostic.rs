//! Errors and warnings: how they are collected, and how they are shown.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use rustc_hash::FxHashSet;

use super::limits::MAX_DIAGNOSTICS;
use super::sources::{Source, Span};
use crate::automata::distinct;

/// Places further apart than this get an excerpt each, since the renderer reads all of one.
const MAX_EXCERPT_BYTES: usize = 32 << 10;

/// An error or a warning. It prints as rustc's do, with the file, the line and a caret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stops the compilation.
    pub severity: Severity,
    /// Its first line, without the word for the severity.
    pub message: String,
    plain: String,
    coloured: String,
}

/// How bad a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// There is no machine.
    Error,
    /// Something is probably not what was meant.
    Warning,
}

impl Diagnostic {
    /// The same text as it prints, in colours for a terminal.
    pub fn coloured(&self) -> &str {
        &self.coloured
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.plain)
    }
}

/// A diagnostic before it is rendered.
#[derive(Debug)]
pub struct Problem {
    severity: Severity,
    message: String,
    /// The main place first.
    labels: Vec<(Span, String)>,
    notes: Vec<(Level<'static>, String)>,
}

impl Problem {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { labels: vec![(span, String::new())], ..Self::without_place(message) }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(span, message) }
    }

    pub fn without_place(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), labels: Vec::new(), notes: Vec::new() }
    }

    /// Puts `text` beside the main caret.
    pub fn label(mut self, text: impl Into<String>) -> Self {
        match self.labels.first_mut() {
            Some((_, label)) => *label = text.into(),
            None => self.notes.push((Level::HELP, text.into())),
        }
        self
    }

    /// Points at a second place.
    pub fn related(mut self, span: Span, text: impl Into<String>) -> Self {
        if self.labels.iter().all(|&(other, _)| other != span) {
            self.labels.push((span, text.into()));
        }
        self
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push((Level::NOTE, text.into()));
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.notes.push((Level::HELP, text.into()));
        self
    }

    /// Offers the one of `known` that `wrong` was probably meant to be, if there is one.
    pub fn suggest<'k>(self, wrong: &str, known: impl IntoIterator<Item = &'k str>) -> Self {
        match closest(wrong, known) {
            Some(right) => self.label(format!("did you mean `{right}`?")),
            None => self,
        }
    }

    pub fn render(self, sources: &[Source]) -> Diagnostic {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message));
        let neighbourhood = |span: &Span| (span.file, span.range().start / MAX_EXCERPT_BYTES);
        for place in distinct(self.labels.iter().map(|(span, _)| neighbourhood(span))).0 {
            let labels: Vec<_> = self.labels.iter().filter(|(span, _)| neighbourhood(span) == place).collect();
            group = group.element(excerpt(&sources[place.0], &labels, self.labels[0].0));
        }
        let report = [group.elements(self.notes.iter().map(|(level, text)| level.clone().message(text)))];
        let (plain, coloured) = (Renderer::plain().render(&report), Renderer::styled().render(&report));
        Diagnostic { severity: self.severity, message: self.message.clone(), plain, coloured }
    }
}

/// The lines of `source` that `labels` point into, or only the place of the first if they are too long to show.
fn excerpt<'s>(source: &'s Source, labels: &[&'s (Span, String)], main: Span) -> Element<'s> {
    let text = &source.text;
    let (first, last) = (labels.iter().map(|(span, _)| span.range()))
        .fold((text.len(), 0), |(first, last), range| (first.min(range.start), last.max(range.end)));
    let start = text[..first].rfind('\n').map_or(0, |newline| newline + 1);
    let end = text[last..].find('\n').map_or(text.len(), |newline| last + newline + 1);
    let line = text[..start].matches('\n').count() + 1;
    if end - start > 2 * MAX_EXCERPT_BYTES {
        return Origin::path(&source.name).line(line).char_column(text[start..first].chars().count() + 1).into();
    }
    let annotations = labels.iter().map(|(span, label)| {
        let kind = if *span == main { AnnotationKind::Primary } else { AnnotationKind::Context };
        let Range { start: from, end: to } = span.range();
        kind.span(from - start..to - start).label((!label.is_empty()).then_some(label.as_str()))
    });
    Snippet::source(&text[start..end]).line_start(line).path(&source.name).annotations(annotations).into()
}

/// The one of `known` that is nearest to `wrong`, if it is near enough to be a slip.
pub fn closest<'k>(wrong: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let (lower, tolerance) = (wrong.to_ascii_lowercase(), (wrong.len() + 1) / 3);
    let near = |name: &&str| *name != wrong && name.len().abs_diff(wrong.len()) <= tolerance && name.len() < 100;
    // Of `r0` to `r7`, the last is the likeliest for `r8`.
    let gap = |name: &str| name.bytes().last().zip(wrong.bytes().last()).map(|(own, other)| own.abs_diff(other));
    let score = |name: &'k str| (strsim::osa_distance(&lower, &name.to_lowercase()), gap(name), name);
    known
        .into_iter()
        .filter(near)
        .map(score)
        .filter(|&(distance, ..)| distance <= tolerance)
        .min()
        .map(|(.., name)| name)
}

/// `a, b or c`
pub fn either(phrases: &[String]) -> String {
    match phrases {
        [init @ .., last] if !init.is_empty() => format!("{} or {last}", init.join(", ")),
        _ => phrases.concat(),
    }
}

/// `1 cycle`, `2 cycles`
pub fn counted<N: fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first few of `names`, quoted, and a count of the rest.
pub fn some_of<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Stands for an error that the user has been told about. Whoever gets it gives up without saying more.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Outcome<T> = Result<T, Reported>;

/// Collects problems, one for each place: a mistake in a rule is met again with every form that it applies to.
#[derive(Default)]
pub struct Reporter {
    problems: RefCell<Vec<Problem>>,
    errors: Cell<usize>,
    is_full: Cell<bool>,
    /// The subjects of the mistakes that show in many places, such as a name that was never declared.
    subjects: RefCell<FxHashSet<String>>,
}

impl Reporter {
    pub fn report(&self, problem: Problem) -> Reported {
        let is_error = problem.severity == Severity::Error;
        self.errors.set(self.errors.get() + usize::from(is_error));
        if self.is_full() {
            return Reported;
        }
        let mut problems = self.problems.borrow_mut();
        let place = |problem: &Problem| (problem.severity, problem.labels.first().map(|&(span, _)| span));
        let alike = problems.iter().filter(|other| other.severity == problem.severity).count();
        if alike < MAX_DIAGNOSTICS && problems.iter().all(|other| place(other) != place(&problem)) {
            problems.push(problem);
            self.is_full.set(is_error && alike + 1 == MAX_DIAGNOSTICS);
        }
        Reported
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Reported {
        self.report(Problem::error(span, message))
    }

    /// Counts an error about `subject`, and returns whether it is the first, and so worth reporting.
    pub fn is_first(&self, subject: &str) -> bool {
        self.errors.set(self.errors.get() + 1);
        !self.is_full() && self.subjects.borrow_mut().insert(subject.to_owned())
    }

    /// Reports `problem` unless there has been one about `subject`.
    pub fn report_once(&self, subject: &str, problem: Problem) -> Reported {
        if self.is_first(subject) { self.report(problem) } else { Reported }
    }

    /// The errors so far, repeats included, so that a phase can tell whether it met any.
    pub fn errors(&self) -> usize {
        self.errors.get()
    }

    /// Whether further errors would go unshown.
    pub fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// Everything reported, in the order of the text.
    pub fn finish(self, sources: &[Source]) -> Vec<Diagnostic> {
        let is_full = self.is_full();
        let mut problems = self.problems.into_inner();
        problems.sort_by_key(|problem| problem.labels.first().map(|&(span, _)| span));
        problems.extend(is_full.then(|| Problem::without_place(format!("stopping after {MAX_DIAGNOSTICS} errors"))));
        problems.into_iter().map(|problem| problem.render(sources)).collect()
    }
}
