//! Units, and the constraints between them.

use super::{Resource, Scope};
use crate::compile::diagnostic::{Outcome, Problem, Reported};
use crate::compile::limits::MAX_UNITS;
use crate::compile::syntax::ast::{self, Item, Name, Reference};
use crate::{Constraint, ConstraintKind, Side, Table, Unit, UnitId};

/// Two tables by [`UnitId`].
#[derive(Default)]
pub struct Units {
    pub table: Vec<Unit>,
    /// The names as they are declared, without a side.
    pub declared: Vec<Name>,
}

impl Scope<'_> {
    pub(super) fn declare_unit(&mut self, unit: &ast::Unit) -> Outcome<()> {
        let next = |units: &Units| UnitId(units.table.len() as u16);
        let is_each = self.sides.is_each(unit.side.as_ref());
        let meaning = if is_each { Resource::Units(next(&self.units)) } else { Resource::Unit(next(&self.units)) };
        if !self.resources.declare(&unit.name, meaning, self.reporter) {
            return Ok(());
        }
        let Ok(sides) = self.sides.instances(unit.side.as_ref()) else {
            self.resources.spoil(&unit.name.value);
            return Ok(());
        };
        for side in sides {
            if self.units.table.len() == MAX_UNITS {
                return Err(self.reporter.error(unit.name.span, format!("there are more than {MAX_UNITS} units")));
            }
            let (label, mut name) = (self.sides.label(side), unit.name.clone());
            if is_each {
                name.value += label;
                self.resources.declare(&name, Resource::Unit(next(&self.units)), self.reporter);
            }
            let spelling = unit.spelling.replace(&format!("{{{}}}", self.sides.variable()), label);
            self.units.table.push(Unit {
                name: name.value.into(),
                spelling: spelling.into(),
                doc: unit.doc.clone().into(),
                is_private: unit.is_private,
            });
            self.units.declared.push(unit.name.clone());
        }
        Ok(())
    }

    /// The unit that `reference` means to something on the side `own`.
    pub fn unit(&self, reference: &Reference, own: Option<Side>) -> Outcome<UnitId> {
        let name = &reference.name.value;
        let problem = |message: String| Problem::error(reference.name.span, message);
        let problem = match (self.resources.get(name).ok_or(Reported)?, &reference.side) {
            (Resource::Let(_), _) => problem(format!("`{name}` is a reservation, not a unit")),
            _ if !reference.arguments.is_empty() => problem(format!("the unit `{name}` takes no arguments")),
            (Resource::Unit(unit), None) => return Ok(unit),
            (Resource::Units(first), Some(mark)) => return Ok(UnitId(first.0 + self.sides.resolve(mark, own)?.0)),
            (Resource::Unit(_), Some(_)) => problem(format!("there is only one `{name}`")).label("leave the side out"),
            (Resource::Units(_), None) => problem(format!("there is one `{name}` on each side"))
                .label(format!("say which, as in `{name}[{}]`", self.sides.variable())),
        };
        Err(self.reporter.report(problem))
    }

    /// Those that are not at fault.
    pub fn constraints(&self) -> Vec<Constraint> {
        let mut all = Vec::new();
        for (_, item) in self.lineage.items() {
            let Item::Constraint(rule) = &item.value else { continue };
            let mut references = rule.units.iter().chain(rule.patterns.iter().flatten());
            let size = rule.units.len() * rule.patterns.iter().map(Vec::len).sum::<usize>();
            let sides = match references.any(|reference| self.sides.is_each(reference.side.as_ref())) {
                true => self.sides.all().map(Some).collect(),
                false => vec![None],
            };
            for side in sides {
                let constraints = self.budget.spend(item.span, 4 * size).and_then(|()| self.constraint(rule, side));
                all.extend(constraints.unwrap_or_default());
            }
        }
        all
    }

    fn constraint(&self, rule: &ast::Constraint, side: Option<Side>) -> Outcome<Vec<Constraint>> {
        let list = |list: &Vec<Reference>| list.iter().map(|unit| self.unit(unit, side)).collect::<Outcome<Vec<_>>>();
        let (units, patterns) = (list(&rule.units)?, rule.patterns.iter().map(list).collect::<Outcome<Vec<_>>>()?);
        let constraint = |unit: UnitId, patterns: &[Vec<UnitId>]| Constraint {
            unit,
            kind: rule.kind.unwrap_or(ConstraintKind::Absence),
            includes_own: rule.includes_own,
            patterns: patterns.iter().cloned().map(Table::from).collect(),
        };
        let mut all: Vec<_> = units.iter().map(|&unit| constraint(unit, &patterns)).collect();
        if rule.kind.is_none() {
            if let Some([first, .., last]) = rule.patterns.iter().map(Vec::as_slice).find(|pattern| pattern.len() > 1) {
                let problem =
                    Problem::error(first.name.span.to(last.name.span), "an exclusion is between single units");
                return Err(self.reporter.report(problem.help("`absence` can forbid a combination")));
            }
            let reverse: Vec<_> = units.iter().map(|&unit| vec![unit]).collect();
            all.extend(patterns.iter().flatten().map(|&unit| constraint(unit, &reverse)));
        }
        Ok(all)
    }
}
