//! Which timing rules and bypasses can apply to each instruction, and which of them never did.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::Adjustment;
use crate::compile::diagnostic::{Outcome, Problem, some_of};
use crate::compile::expand::Env;
use crate::compile::limits::MAX_CYCLES;
use crate::compile::resolve::{Allowance, InsnId, Scope, within};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{End, Item, Name, Set, Statement};

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    /// Its position among all rules.
    pub id: usize,
    /// Its set, if that may hold only some forms of an instruction.
    condition: Option<&'a Set>,
    pub action: Action<'a>,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Time(&'a [Statement]),
    Unsupported,
    /// One end of the bypass at a position in [`Rules::bypasses`].
    Bypass {
        index: usize,
        end: &'a End,
        is_producer: bool,
    },
}

pub struct Rules<'a> {
    /// By [`InsnId`], in the order in which they apply.
    by_insn: Vec<Rc<Vec<Rule<'a>>>>,
    pub bypasses: Vec<Adjustment>,
    /// By [`Rule::id`].
    records: Vec<Record<'a>>,
}

/// What a rule has met so far.
struct Record<'a> {
    action: Action<'a>,
    has_applied: bool,
    /// Whether it covers an instruction that is unsupported or at fault, which might have been its purpose.
    is_excused: bool,
    /// The operands that it names, by their places, each with whether some form had it.
    selectors: BTreeMap<Span, (&'a str, bool)>,
    /// The operands of the forms that lacked one.
    seen: BTreeSet<&'a str>,
}

impl Rule<'_> {
    pub fn applies(&self, env: &Env<'_, '_>) -> Outcome<bool> {
        self.condition.map_or(Ok(true), |set| env.belongs(set))
    }
}

impl<'a> Rules<'a> {
    pub fn new(scope: &Scope<'a>) -> Outcome<Self> {
        let by_insn = scope.insns.iter().map(|_| Rc::default()).collect();
        let mut rules = Self { by_insn, bypasses: Vec::new(), records: Vec::new() };
        for (id, insn) in scope.insns.iter().enumerate().filter(|(_, insn)| insn.is_class()) {
            rules.add(&[id], None, Action::Time(&insn.timing));
        }
        for block in &scope.lineage.blocks {
            // Within a block, `unsupported` has the last word wherever it stands.
            let (last, first): (Vec<_>, _) =
                block.items.iter().partition(|item| matches!(item.value, Item::Unsupported(_)));
            for item in first.into_iter().chain(last) {
                match &item.value {
                    Item::Time(set, statements) => rules.add_for(scope, set, Action::Time(statements))?,
                    Item::Unsupported(set) => rules.add_for(scope, set, Action::Unsupported)?,
                    Item::Bypass(bypass) => {
                        let cycles =
                            within(&bypass.cycles, 0..=MAX_CYCLES, "a latency", scope.reporter).unwrap_or(0) as u16;
                        let index = rules.bypasses.len();
                        rules.bypasses.push(if bypass.is_stall {
                            Adjustment::Stall(cycles)
                        } else {
                            Adjustment::Fixed(cycles)
                        });
                        for (ends, is_producer) in [(&bypass.from, true), (&bypass.to, false)] {
                            for end in ends {
                                rules.add_for(scope, &end.set, Action::Bypass { index, end, is_producer })?;
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(rules)
    }

    fn add_for(&mut self, scope: &Scope<'a>, set: &'a Set, action: Action<'a>) -> Outcome<()> {
        let members = scope.members(set)?;
        scope.budget.spend(set.span, 2 * members.insns.len())?;
        self.add(&members.insns, members.is_conditional.then_some(set), action);
        Ok(())
    }

    fn add(&mut self, insns: &[InsnId], condition: Option<&'a Set>, action: Action<'a>) {
        let rule = Rule { id: self.records.len(), condition, action };
        let (selectors, seen) = Default::default();
        self.records.push(Record { action, has_applied: false, is_excused: false, selectors, seen });
        insns.iter().for_each(|&insn| Rc::make_mut(&mut self.by_insn[insn]).push(rule));
    }

    pub fn of(&self, insn: InsnId) -> Rc<Vec<Rule<'a>>> {
        self.by_insn[insn].clone()
    }

    pub fn excuse(&mut self, insn: InsnId) {
        self.by_insn[insn].iter().for_each(|rule| self.records[rule.id].is_excused = true);
    }

    pub fn note_applied(&mut self, rule: &Rule<'a>) {
        self.records[rule.id].has_applied = true;
    }

    pub fn note_found(&mut self, rule: &Rule<'a>, selector: &'a Name) {
        self.records[rule.id].selectors.insert(selector.span, (&selector.value, true));
    }

    /// Notes that a form has only the operands `others`.
    pub fn note_missing(&mut self, rule: &Rule<'a>, selector: &'a Name, others: impl Iterator<Item = &'a str>) {
        let record = &mut self.records[rule.id];
        if !record.selectors.entry(selector.span).or_insert((&selector.value, false)).1 {
            record.seen.extend(others);
        }
    }

    /// Reports the bypasses that match nothing, and the operands that no form has.
    pub fn report_unmatched(&self, scope: &Scope<'a>) {
        for record in self.records.iter().filter(|record| !record.is_excused) {
            if let Action::Bypass { end, .. } = record.action
                && !(record.has_applied || scope.is_doubtful || scope.settings.allows(Allowance::DeadBypasses))
            {
                scope.reporter.report(
                    Problem::error(end.set.span, "this bypass matches nothing").label("no form is in this set"),
                );
            }
            for (&span, &(name, _)) in record.selectors.iter().filter(|(_, (_, is_found))| !is_found) {
                let seen = || record.seen.iter().copied();
                let problem =
                    Problem::error(span, format!("no instruction here has an operand `{name}`")).suggest(name, seen());
                scope.reporter.report(match record.seen.is_empty() {
                    true => problem.help(format!("a `class` declares an operand by timing it, as in `read {name}@0;`")),
                    false => problem.note(format!("there are {}", some_of(seen()))),
                });
            }
        }
    }
}
