//! pest's pairs, with the questions that building a syntax tree asks of them.
//!
//! The grammar guarantees what each rule contains. The builders still return `Option` rather than assume it.

use pest::iterators::Pair;

use super::Rule;
use super::ast::{Name, Number, Spanned};
use crate::compile::diagnostic::Reporter;
use crate::compile::limits::MAX_DOC_CHARACTERS;
use crate::compile::sources::{FileId, Span};

/// The file being parsed.
pub struct Context<'t> {
    pub file: FileId,
    pub text: &'t str,
    pub reporter: &'t Reporter,
}

impl Context<'_> {
    pub fn span(&self, start: usize, end: usize) -> Span {
        Span { file: self.file, start: start as u32, end: end as u32 }
    }
}

/// One matched rule.
pub struct Tree<'t> {
    pub rule: Rule,
    /// Without the white space that pest counts to a rule whose last part is optional.
    pub span: Span,
    pub children: Vec<Tree<'t>>,
    pub context: &'t Context<'t>,
}

impl<'t> Tree<'t> {
    pub fn new(pair: Pair<'t, Rule>, context: &'t Context<'t>) -> Self {
        let (rule, matched) = (pair.as_rule(), pair.as_span());
        let pairs = pair.into_inner();
        // Most have one child, for which `collect` would make room for four.
        let mut children = Vec::with_capacity(pairs.len());
        children.extend(pairs.map(|child| Self::new(child, context)));
        let end = children.last().map_or(matched.end(), |last| last.span.end as usize);
        Self { rule, span: context.span(matched.start(), end), children, context }
    }

    pub fn text(&self) -> &'t str {
        &self.context.text[self.span.range()]
    }

    pub fn all(&self, rule: Rule) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.rule == rule)
    }

    pub fn get(&self, rule: Rule) -> Option<&Self> {
        self.all(rule).next()
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.get(rule).is_some()
    }

    /// The child that follows the keyword or sign `rule`.
    pub fn after(&self, rule: Rule) -> Option<&Self> {
        self.children.iter().skip_while(|child| child.rule != rule).nth(1)
    }

    /// The children of `rule`, each with the child before it, which in a chain is its operator.
    pub fn joined(&self, rule: Rule) -> impl Iterator<Item = (Option<&Self>, &Self)> {
        let before = std::iter::once(None).chain(self.children.iter().map(Some));
        before.zip(&self.children).filter(move |(_, child)| child.rule == rule)
    }

    /// What `build` makes of each child of `rule`.
    pub fn each<T>(&self, rule: Rule, build: impl Fn(&Self) -> Option<T>) -> Option<Vec<T>> {
        self.all(rule).map(build).collect()
    }

    pub fn spanned<T>(&self, value: T) -> Spanned<T> {
        Spanned { value, span: self.span }
    }

    pub fn word(&self) -> Name {
        self.spanned(self.text().to_owned())
    }

    /// Its first name.
    pub fn name(&self) -> Option<Name> {
        self.get(Rule::name).map(Self::word)
    }

    pub fn names(&self) -> Vec<Name> {
        self.all(Rule::name).map(Self::word).collect()
    }

    pub fn number(&self) -> Number {
        let parsed = match self.text().strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16),
            None => self.text().parse(),
        };
        self.spanned(parsed.unwrap_or_else(|_| {
            self.context.reporter.error(self.span, "this number does not fit in 64 bits");
            0
        }))
    }

    /// The contents of a string, or of a template's literal.
    pub fn string(&self) -> Name {
        let text = self.text();
        let mut characters = if self.rule == Rule::string { &text[1..text.len() - 1] } else { text }.chars();
        let unescaped = std::iter::from_fn(|| match characters.next()? {
            '\\' => characters.next(),
            other => Some(other),
        });
        self.spanned(unescaped.collect())
    }

    /// The comment lines directly above it, or else the comment that ends its first line.
    pub fn doc(&self) -> String {
        /// Comments are looked for only this near, so that a file of one long line is not searched again and again.
        const REACH: usize = 400;
        let (before, after) = self.context.text.split_at(self.span.start as usize);
        let mut lines = before.trim_end_matches([' ', '\t']).strip_suffix('\n').unwrap_or("").rsplit('\n');
        let mut above: Vec<_> = std::iter::from_fn(|| lines.next()?.trim().strip_prefix("//")).collect();
        above.reverse();
        if above.is_empty() {
            let length = after.char_indices().take(REACH).find(|&(_, character)| character == '\n');
            above.extend(length.and_then(|(length, _)| Some(after[..length].split_once("//")?.1)));
        }
        let lines: Vec<_> = above.iter().map(|line| line.trim_start_matches('/').trim()).collect();
        lines.join("\n").chars().take(MAX_DOC_CHARACTERS).collect()
    }
}
