//! A table of names, each declared once.

use rustc_hash::FxHashMap;

use crate::compile::diagnostic::{Problem, Reporter};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::Name;

pub struct Namespace<T> {
    entries: FxHashMap<String, Entry<T>>,
}

struct Entry<T> {
    /// `None` once the definition has been found to be at fault.
    meaning: Option<T>,
    span: Span,
    /// For a name that an extension may declare again, its keyword and the position of its block in the lineage.
    origin: Option<(&'static str, usize)>,
}

impl<T> Default for Namespace<T> {
    fn default() -> Self {
        Self { entries: FxHashMap::default() }
    }
}

impl<T: Copy> Namespace<T> {
    /// Returns whether the name was new.
    pub fn declare(&mut self, name: &Name, meaning: T, reporter: &Reporter) -> bool {
        self.insert(name, Entry { meaning: Some(meaning), span: name.span, origin: None }, reporter)
    }

    /// Declares a name that may replace one that another block declared with the same `keyword`.
    pub fn redeclare(&mut self, name: &Name, meaning: T, keyword: &'static str, block: usize, reporter: &Reporter) {
        let origin = self.entries.get(&name.value).and_then(|entry| entry.origin);
        if origin.is_some_and(|origin| origin.0 == keyword && origin.1 != block) {
            self.entries.remove(&name.value);
        }
        self.insert(name, Entry { meaning: Some(meaning), span: name.span, origin: Some((keyword, block)) }, reporter);
    }

    fn insert(&mut self, name: &Name, entry: Entry<T>, reporter: &Reporter) -> bool {
        let first = self.declaration(&name.value);
        match first {
            Some(first) => drop(reporter.report(duplicate(name, first))),
            None => drop(self.entries.insert(name.value.clone(), entry)),
        }
        first.is_none()
    }

    pub fn get(&self, name: &str) -> Option<T> {
        self.entries.get(name)?.meaning
    }

    /// Where `name` is declared.
    pub fn declaration(&self, name: &str) -> Option<Span> {
        self.entries.get(name).map(|entry| entry.span)
    }

    /// Leaves `name` declared, but without a meaning.
    pub fn spoil(&mut self, name: &str) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.meaning = None;
        }
    }

    /// In no particular order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }
}

pub fn duplicate(name: &Name, first: Span) -> Problem {
    Problem::error(name.span, format!("`{}` is declared twice", name.value)).related(first, "first declared here")
}
