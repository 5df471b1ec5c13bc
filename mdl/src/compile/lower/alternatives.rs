//! Drops the alternatives that can never be chosen, and warns of an option that leads only to such.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::expand::{Env, Way, Ways};
use crate::compile::resolve::{Allowance, Scope};
use crate::compile::sources::Span;
use crate::{Alternative, Choice, Constraint, ConstraintKind, Reservation};

/// With more alternatives than this, only equal ones are compared.
const MAX_COMPARED: usize = 64;

/// Every option of a choice that has been met, with whether some form can take it.
#[derive(Default)]
pub struct Options {
    chosen: BTreeMap<Span, bool>,
}

impl Options {
    /// `span` is that of the `use`.
    pub fn settle(
        &mut self,
        env: &Env<'_, '_>,
        ways: Ways,
        span: Span,
        constraints: &[Constraint],
    ) -> Outcome<Reservation> {
        let Env { scope, draft, .. } = *env;
        if let (true, Some(unit)) = (ways.all.is_empty(), ways.clash) {
            let (name, unit) = (&scope.insns[draft.insn].name.value, &scope.units.table[unit.index()].name);
            let problem = Problem::error(span, format!("`{name}` can never issue"));
            return Err(scope.reporter.report(problem.label(format!("it takes `{unit}` twice in one cycle"))));
        }
        let size: usize = ways.all.iter().map(|way| 1 + way.uses.len() + way.options.len()).sum();
        let compared = if ways.all.len() <= MAX_COMPARED { ways.all.len() } else { 0 };
        scope.budget.spend(span, size * (1 + compared / 8) + constraints.len() / 8)?;
        for &option in &ways.options {
            self.chosen.entry(option).or_insert(false);
        }

        // Where a presence asks for units, taking more of them can be what lets an instruction issue.
        let fewer_is_easier = compared > 1 && constraints.iter().all(|rule| rule.kind == ConstraintKind::Absence);
        let mut kept: Vec<&Way> = Vec::new();
        let mut by_uses = FxHashMap::default();
        for way in &ways.all {
            let twin: &Way = by_uses.entry(&way.uses).or_insert(way);
            let is_new = std::ptr::eq(twin, way);
            let is_shadowed = is_new && fewer_is_easier && kept.iter().any(|earlier| is_part(earlier, way));
            // `(a | b) + (a | b)` comes to the same twice, with no option to spare.
            let is_symmetric =
                !is_new && way.options.iter().zip(&twin.options).filter(|(own, other)| own != other).count() > 1;
            if is_new && !is_shadowed {
                kept.push(way);
            }
            if is_new && !is_shadowed || is_symmetric {
                self.chosen.extend(way.options.iter().map(|&option| (option, true)));
            }
        }
        let choice = ways.choice.as_ref().filter(|_| kept.len() > 1).map_or(Choice::FirstFit, |choice| choice.value);
        Ok(Reservation {
            choice,
            alternatives: kept.iter().map(|way| Alternative { uses: way.uses.clone().into() }).collect(),
        })
    }

    /// Returns how many warnings that makes.
    pub fn report_unchosen(&self, scope: &Scope<'_>) -> usize {
        if scope.settings.allows(Allowance::DeadAlternatives) {
            return 0;
        }
        let (mut count, mut reported) = (0, 0);
        for (&span, _) in self.chosen.iter().filter(|(span, is_chosen)| !**is_chosen && span.is_in_main_file()) {
            if span.start >= reported {
                let problem = Problem::warning(span, "this alternative can never be chosen");
                scope.reporter.report(problem.label("an earlier one is free whenever it is, or it takes a unit twice"));
                (count, reported) = (count + 1, span.end);
            }
        }
        count
    }
}

/// Whether `whole` takes every unit that `part` does.
fn is_part(part: &Way, whole: &Way) -> bool {
    part.uses.len() < whole.uses.len() && part.uses.iter().all(|slot| whole.uses.binary_search(slot).is_ok())
}
