//! Makes one timing class for each distinct outcome of an instruction's rules, and names it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::numbered;
use super::rules::Rules;
use super::timing::Timed;
use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::expand::Draft;
use crate::compile::limits::{MAX_CONSTRAINT_TESTS, MAX_ENTRIES};
use crate::compile::resolve::{Allowance, InsnId, Scope};
use crate::{Alternative, Bypass, Class, ClassId, Constraint, ConstraintKind, Idiom, Reservation, Side, UnitId, Use};

#[derive(Default)]
pub struct Classes<'a> {
    all: Vec<Entry<'a>>,
    ids: FxHashMap<(InsnId, Option<Side>, Timed<'a>), ClassId>,
}

struct Entry<'a> {
    insn: InsnId,
    side: Option<Side>,
    timed: Timed<'a>,
    /// Those that all of its forms have.
    labels: Vec<&'a str>,
}

impl<'a> Classes<'a> {
    pub fn is_full(&self) -> bool {
        self.all.len() > MAX_ENTRIES
    }

    pub fn intern(&mut self, scope: &Scope<'a>, draft: &Draft<'a>, timed: Timed<'a>) -> Outcome<ClassId> {
        let Draft { insn, side, .. } = *draft;
        let labels: Vec<_> = draft.labels().collect();
        scope.budget.spend(draft.mnemonic.span, labels.len() * labels.len())?;
        let id = *self.ids.entry((insn, side, timed)).or_insert_with_key(|(_, _, timed)| {
            let distinct = labels.iter().enumerate().filter(|(index, label)| !labels[..*index].contains(label));
            self.all.push(Entry {
                insn,
                side,
                timed: timed.clone(),
                labels: distinct.map(|(_, label)| *label).collect(),
            });
            ClassId(self.all.len() as u16 - 1)
        });
        self.all[id.index()].labels.retain(|label| labels.contains(label));
        if self.is_full() { Err(scope.too_many("classes", draft.mnemonic.span)) } else { Ok(id) }
    }

    pub fn reservation(&self, class: ClassId) -> &Reservation {
        &self.all[class.index()].timed.reservation
    }

    pub fn origins(&self) -> Vec<(InsnId, Vec<String>)> {
        let declared = |entry: &Entry<'_>| entry.timed.traits.declared.iter().map(|&name| name.to_owned()).collect();
        self.all.iter().map(|entry| (entry.insn, declared(entry))).collect()
    }

    pub fn idioms(&self) -> Vec<Idiom> {
        let mut idioms = Vec::new();
        for (class, entry) in numbered(&self.all) {
            idioms.extend(entry.timed.traits.provides.iter().map(|&(purpose, registers)| Idiom {
                purpose,
                registers,
                class,
            }));
        }
        idioms
    }

    /// Reports the classes that constraints keep from ever issuing.
    ///
    /// A presence needs units that others hold, so the units that can be held at all grow to a fixed point.
    pub fn report_dead(&self, scope: &Scope<'a>, constraints: &[Constraint]) -> Outcome<()> {
        if constraints.is_empty() || scope.settings.allows(Allowance::DeadClasses) {
            return Ok(());
        }
        let mut by_unit = vec![Vec::new(); scope.units.table.len()];
        constraints.iter().for_each(|rule| by_unit[rule.unit.index()].push(rule));
        let size = |way: &Alternative| {
            let rules = way.uses.iter().flat_map(|slot| &by_unit[slot.unit.index()]);
            1 + way.uses.len() + rules.map(|rule| rule.patterns.len()).sum::<usize>()
        };
        let mut can_be_held = vec![false; by_unit.len()];
        let mut blocked: Vec<_> = self.all.iter().map(|entry| (entry, None)).collect();
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (entry, culprit) in &mut blocked {
                let mut is_live = false;
                for way in entry.timed.reservation.alternatives.iter() {
                    scope.budget.spend(scope.insns[entry.insn].name.span, size(way))?;
                    *culprit = obstacle(way, &by_unit, &can_be_held);
                    if culprit.is_none() {
                        is_live = true;
                        way.uses.iter().for_each(|slot| {
                            has_grown |= !std::mem::replace(&mut can_be_held[slot.unit.index()], true)
                        });
                    }
                }
                *culprit = culprit.filter(|_| !is_live);
            }
        }
        for (entry, unit) in blocked.into_iter().filter_map(|(entry, culprit)| Some((entry, culprit?))) {
            let (name, unit) = (&scope.insns[entry.insn].name, &scope.units.table[unit.index()].name);
            let problem = Problem::error(name.span, format!("`{}` can never issue", name.value));
            scope.reporter.report(problem.label(format!("it can never meet the constraint on `{unit}`")));
        }
        Ok(())
    }

    /// Refuses constraints that would make the tables huge: each use of a unit carries all the patterns on that unit.
    pub fn limit_tests(&self, scope: &Scope<'a>, constraints: &[Constraint]) -> Outcome<()> {
        let mut patterns = vec![0; scope.units.table.len()];
        constraints.iter().for_each(|rule| patterns[rule.unit.index()] += rule.patterns.len());
        let reservations: FxHashSet<_> = self.all.iter().map(|entry| &entry.timed.reservation).collect();
        let uses = reservations.iter().flat_map(|own| own.alternatives.iter()).flat_map(|way| way.uses.iter());
        let tests = uses.fold(0, |tests: usize, slot| tests.saturating_add(patterns[slot.unit.index()]));
        let span = scope.lineage.cpu.name.span;
        if tests > MAX_CONSTRAINT_TESTS {
            let message = format!("the constraints need more than {MAX_CONSTRAINT_TESTS} tests");
            let problem = Problem::error(span, message).label(format!("its reservations test {tests} patterns"));
            return Err(scope.reporter.report(problem.help("let the classes that exclude each other share a unit")));
        }
        scope.budget.spend(span, 16 * tests)
    }

    /// Unless the machine `is_complete`, a unit that is mentioned may have been meant for what is missing.
    pub fn report_unused_units(&self, scope: &Scope<'a>, is_complete: bool) {
        if scope.settings.allows(Allowance::UnusedUnits) {
            return;
        }
        let ways = self.all.iter().flat_map(|entry| entry.timed.reservation.alternatives.iter());
        let mut is_taken = vec![false; scope.units.table.len()];
        ways.flat_map(|way| way.uses.iter()).for_each(|slot| is_taken[slot.unit.index()] = true);
        for ((unit, declared), is_taken) in scope.units.table.iter().zip(&scope.units.declared).zip(is_taken) {
            let is_mentioned = || scope.mentioned.contains(&declared.value) || scope.mentioned.contains(&*unit.name);
            if !is_taken && declared.span.is_in_main_file() && (is_complete || !is_mentioned()) {
                scope
                    .reporter
                    .report(Problem::warning(declared.span, format!("nothing takes the unit `{}`", unit.name)));
            }
        }
    }

    pub fn finish(self, scope: &Scope<'a>, rules: &Rules<'a>) -> Outcome<(Vec<Class>, Vec<Bypass>)> {
        let mut consumers = vec![Vec::new(); rules.bypasses.len()];
        for (class, entry) in numbered(&self.all) {
            entry.timed.traits.consumes.iter().for_each(|&(bypass, port)| consumers[bypass].push((class, port)));
        }
        for to in &mut consumers {
            to.sort_unstable();
            to.dedup();
        }
        let (span, mut bypasses, mut positions) = (scope.lineage.cpu.name.span, Vec::new(), BTreeMap::new());
        let mut classes = Vec::new();
        for (name, Entry { insn, timed: Timed { reservation, traits }, .. }) in
            self.names(scope).into_iter().zip(self.all)
        {
            let mut own = Vec::new();
            // In a description the last bypass holds, and in a class the first.
            for &(index, from) in traits.produces.iter().rev().filter(|&&(index, _)| !consumers[index].is_empty()) {
                let position = *positions.entry((index, from)).or_insert(bypasses.len());
                if position == MAX_ENTRIES {
                    return Err(scope.too_many("bypasses", span));
                } else if position == bypasses.len() {
                    scope.budget.spend(span, consumers[index].len())?;
                    bypasses.push(Bypass { from, to: consumers[index].clone().into(), latency: rules.bypasses[index] });
                }
                own.push(position as u16);
            }
            own.dedup();
            classes.push(Class {
                name: name.into(),
                doc: scope.insns[insn].doc.clone().into(),
                reservation,
                default: traits.default,
                ports: traits.ports.into(),
                delay_slots: traits.delay_slots,
                bypasses: own.into(),
                writeback: traits.writeback,
                is_stepwise: traits.is_stepwise,
            });
        }
        Ok((classes, bypasses))
    }

    /// The instruction's name, its side, the labels that set the class apart, and a number if that is not enough.
    fn names(&self, scope: &Scope<'a>) -> Vec<String> {
        let mut common: FxHashMap<_, Vec<&str>> = FxHashMap::default();
        for entry in &self.all {
            let labels = common.entry((entry.insn, entry.side)).or_insert_with(|| entry.labels.clone());
            labels.retain(|label| entry.labels.contains(label));
        }
        let mut taken = FxHashSet::default();
        let mut repeats: FxHashMap<String, usize> = FxHashMap::default();
        let name = |entry: &Entry<'a>| {
            let insn = scope.insns[entry.insn];
            let side = scope.sides.label(entry.side.filter(|_| scope.sides.is_each(insn.side.as_ref())));
            let labels = entry.labels.iter().filter(|label| !common[&(entry.insn, entry.side)].contains(label));
            let stem = labels.fold(format!("{}{side}", insn.name.value), |stem, label| stem + "_" + label);
            let mut name = stem.clone();
            let is_anothers = |name: &String| *name != insn.name.value && scope.values.get(name).is_some();
            while is_anothers(&name) || !taken.insert(name.clone()) {
                let number = repeats.entry(stem.clone()).or_insert(1);
                *number += 1;
                name = format!("{stem}_v{number}");
            }
            name
        };
        self.all.iter().map(name).collect()
    }
}

/// A unit of `way` with a constraint that cannot be met, when only the units that `can_be_held` are ever held.
fn obstacle(way: &Alternative, by_unit: &[Vec<&Constraint>], can_be_held: &[bool]) -> Option<UnitId> {
    let forbids = |rule: &Constraint, cycle| {
        let is_own = |&unit: &UnitId| way.uses.binary_search(&Use { cycle, unit }).is_ok();
        let is_possible = |unit: &UnitId| if is_own(unit) { rule.includes_own } else { can_be_held[unit.index()] };
        match rule.kind {
            ConstraintKind::Presence => !rule.patterns.iter().any(|pattern| pattern.iter().all(is_possible)),
            ConstraintKind::Absence => {
                rule.includes_own && rule.patterns.iter().any(|pattern| pattern.iter().all(is_own))
            }
        }
    };
    way.uses
        .iter()
        .find(|slot| by_unit[slot.unit.index()].iter().any(|rule| forbids(rule, slot.cycle)))
        .map(|slot| slot.unit)
}
