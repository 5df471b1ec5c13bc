//! Bounds the work and the recursion of one compilation.

use std::cell::Cell;

use super::diagnostic::{Outcome, Problem, Reported, Reporter};
use super::limits::{MAX_RECURSION, MAX_WORK};
use super::sources::Span;

pub struct Budget<'r> {
    reporter: &'r Reporter,
    spent: Cell<usize>,
    depth: Cell<u32>,
}

impl<'r> Budget<'r> {
    pub fn new(reporter: &'r Reporter) -> Self {
        Self { reporter, spent: Cell::new(0), depth: Cell::new(0) }
    }

    /// Work also ends when its errors would go unshown.
    pub fn is_spent(&self) -> bool {
        self.spent.get() > MAX_WORK || self.reporter.is_full()
    }

    /// Accounts for `steps` of work on what is written at `span`.
    pub fn spend(&self, span: Span, steps: usize) -> Outcome<()> {
        if self.is_spent() {
            return Err(Reported);
        }
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.is_spent() {
            let problem = Problem::error(span, "the description takes too much work to expand");
            return Err(self.reporter.report(problem.label(format!("the last of {MAX_WORK} steps went on this"))));
        }
        Ok(())
    }

    /// Runs `work` one level deeper.
    pub fn nested<T>(&self, span: Span, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.spend(span, 1)?;
        let depth = self.depth.get();
        if depth >= MAX_RECURSION {
            let message = format!("definitions and operators nest more than {MAX_RECURSION} deep");
            return Err(self.reporter.report_once(&message, Problem::error(span, &message)));
        }
        self.depth.set(depth + 1);
        let outcome = work();
        self.depth.set(depth);
        outcome
    }
}
