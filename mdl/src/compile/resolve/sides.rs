//! The sides of a clustered machine, and what `[s]`, `[~s]` and `[2]` mean.

use super::Lineage;
use super::namespace::Namespace;
use crate::Side;
use crate::compile::diagnostic::{Outcome, Problem, Reported, Reporter};
use crate::compile::limits::MAX_SIDES;
use crate::compile::syntax::ast::{self, Item, SideRef};

pub struct Sides<'a> {
    declared: Option<&'a ast::Sides>,
    reporter: &'a Reporter,
}

impl<'a> Sides<'a> {
    pub fn new(lineage: &Lineage<'a>, reporter: &'a Reporter) -> Outcome<Self> {
        let mut all = lineage.items().filter_map(|(_, item)| match &item.value {
            Item::Sides(sides) => Some((sides, item.span)),
            _ => None,
        });
        let first = all.next();
        if let Some((sides, span)) = first {
            let mut names = Namespace::default();
            if sides.labels.len() > MAX_SIDES {
                return Err(reporter.error(span, format!("there are more than {MAX_SIDES} sides")));
            }
            if !sides.labels.iter().chain([&sides.variable]).all(|name| names.declare(name, (), reporter)) {
                return Err(Reported);
            }
            for (_, again) in all {
                reporter.report(Problem::error(again, "sides are declared twice").related(span, "first declared here"));
            }
        }
        Ok(Self { declared: first.map(|(sides, _)| sides), reporter })
    }

    /// 1 for a machine without sides.
    pub fn count(&self) -> usize {
        self.declared.map_or(1, |sides| sides.labels.len())
    }

    pub fn all(&self) -> impl Iterator<Item = Side> + use<> {
        (0..self.count() as u16).map(Side)
    }

    /// The `s` of `[s]`.
    pub fn variable(&self) -> &'a str {
        self.declared.map_or("s", |sides| &sides.variable.value)
    }

    /// Empty for no side.
    pub fn label(&self, side: Option<Side>) -> &'a str {
        self.declared.zip(side).map_or("", |(sides, side)| &sides.labels[side.index()].value)
    }

    /// Whether a declaration with this `mark` exists once per side.
    pub fn is_each(&self, mark: Option<&SideRef>) -> bool {
        self.declared.is_some() && mark.is_some_and(|mark| mark.label.value == self.variable())
    }

    /// The sides on which a declaration with this `mark` exists.
    pub fn instances(&self, mark: Option<&SideRef>) -> Outcome<Vec<Option<Side>>> {
        match mark {
            None => Ok(vec![None]),
            Some(mark) if mark.opposite => Err(self.reporter.error(mark.label.span, "a declaration cannot have `~`")),
            Some(_) if self.is_each(mark) => Ok(self.all().map(Some).collect()),
            Some(mark) => Ok(vec![Some(self.resolve(mark, None)?)]),
        }
    }

    /// The side that `mark` means to something on the side `own`.
    pub fn resolve(&self, mark: &SideRef, own: Option<Side>) -> Outcome<Side> {
        let label = &mark.label.value;
        let problem = |message: String| Problem::error(mark.label.span, message);
        let Some(sides) = self.declared else {
            let problem = problem("this `cpu` has no sides".into()).help("declare them with `sides s = 1 | 2;`");
            return Err(self.reporter.report_once("sides", problem));
        };
        let side =
            match sides.labels.iter().position(|known| known.value == *label) {
                Some(index) => Ok(Side(index as u16)),
                None if *label == sides.variable.value => own.ok_or_else(|| {
                    problem(format!("`{label}` is used for something that has no side"))
                        .help(format!("mark the `insn` or `class` with `[{label}]`, or name a side here"))
                }),
                None => Err(problem(format!("unknown side `{label}`"))
                    .related(sides.variable.span, "the sides are declared here")),
            };
        let side = side.and_then(|side| match (mark.opposite, sides.labels.len()) {
            (false, _) => Ok(side),
            (true, 2) => Ok(Side(1 - side.0)),
            (true, count) => Err(problem(format!("`~` needs two sides, and there are {count}"))),
        });
        side.map_err(|problem| self.reporter.report(problem))
    }
}
