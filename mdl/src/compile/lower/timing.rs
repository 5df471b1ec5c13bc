//! Applies the timing rules to one form.

use super::Lowering;
use super::rules::{Action, Rule};
use crate::compile::diagnostic::{Outcome, Problem, Reported, some_of};
use crate::compile::expand::Env;
use crate::compile::limits::MAX_CYCLES;
use crate::compile::resolve::choose;
use crate::compile::syntax::ast::{self, Name, ReservationKind, Statement, StatementKind};
use crate::{PortId, Purpose, RegClassId, Reservation, Timing};

pub enum Verdict<'a> {
    Unsupported,
    Timed(Timed<'a>),
}

/// All that tells one class of an instruction from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Timed<'a> {
    pub reservation: Reservation,
    pub traits: Traits<'a>,
}

/// The timing of a form, but for its units.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Traits<'a> {
    pub default: Timing,
    pub ports: Vec<(PortId, Timing)>,
    pub delay_slots: u8,
    pub writeback: Option<(u16, u16)>,
    pub is_stepwise: bool,
    pub provides: Vec<(Purpose, Option<RegClassId>)>,
    /// The bypasses that start here, each with its operand.
    pub produces: Vec<(usize, Option<PortId>)>,
    pub consumes: Vec<(usize, Option<PortId>)>,
    /// For a `class`, the operands that its timing names.
    pub declared: Vec<&'a str>,
}

/// The statements that make up a form's reservation. Those that a later `use` replaces are never multiplied out.
#[derive(Default)]
struct Uses<'a> {
    first: Option<&'a ast::Reservation>,
    also: Vec<&'a ast::Reservation>,
}

const PURPOSES: [(&str, Purpose); 7] = [
    ("copy", Purpose::Copy),
    ("spill", Purpose::Spill),
    ("reload", Purpose::Reload),
    ("arithmetic", Purpose::Arithmetic),
    ("branch", Purpose::Branch),
    ("loop_start", Purpose::LoopStart),
    ("loop_end", Purpose::LoopEnd),
];

impl<'a> Lowering<'_, 'a> {
    pub(super) fn time(&mut self, env: &Env<'_, 'a>) -> Outcome<Verdict<'a>> {
        let all = self.rules.of(env.draft.insn);
        self.scope.budget.spend(env.draft.mnemonic.span, 16 + all.len())?;
        if is_unsupported(env, &all)? {
            return Ok(Verdict::Unsupported);
        }
        let (ports, provides, produces, consumes, declared, writeback, is_stepwise) = Default::default();
        let default = Timing { read: 0, last_read: 0, first_ready: 1, ready: 1 };
        let mut traits =
            Traits { default, ports, delay_slots: 0, writeback, is_stepwise, provides, produces, consumes, declared };
        let (mut uses, mut outcome) = (Uses::default(), Ok(()));
        for rule in all.iter() {
            let Action::Time(statements) = rule.action else { continue };
            if rule.applies(env)? {
                for statement in statements {
                    outcome = self.statement(env, rule, statement, &mut traits, &mut uses).and(outcome);
                }
            }
        }
        for rule in all.iter() {
            outcome = self.bypass(env, rule, &mut traits).and(outcome);
        }
        let Some(first) = uses.first else {
            let labels = some_of(env.draft.labels());
            let form =
                format!("`{}`{}{labels}", env.draft.title(self.scope), if labels.is_empty() { "" } else { " with " });
            self.untimed.extend(outcome.map(|()| (env.draft.insn, form)));
            return Err(Reported);
        };
        let ways = uses.also.iter().try_fold(env.ways(first)?, |ways, more| env.add(ways, more))?;
        let reservation = self.options.settle(env, ways, first.span, &self.constraints)?;
        traits.ports.retain(|&(_, timing)| timing != traits.default);
        traits.ports.sort_by_key(|&(port, _)| port);
        outcome.map(|()| Verdict::Timed(Timed { reservation, traits }))
    }

    /// Classes get an error each. Instructions share one, since a new `cpu` may lack a hundred.
    pub(super) fn report_untimed(&self) {
        const SHOWN: usize = 4;
        let (scope, cpu) = (self.scope, &self.scope.lineage.cpu.name);
        let untimed = self.untimed.iter().filter(|_| !scope.is_doubtful).map(|(insn, form)| (scope.insns[*insn], form));
        let (classes, insns): (Vec<_>, Vec<_>) = untimed.partition(|(insn, _)| insn.is_class());
        for (class, _) in classes {
            let problem =
                Problem::error(class.name.span, format!("`{}` does not say which units it takes", class.name.value));
            scope.reporter.report(problem.help("add `use UNIT;`, or `use nothing;`"));
        }
        let Some((first, _)) = insns.first() else { return };
        let (names, them) =
            (some_of(insns.iter().map(|(insn, _)| &*insn.name.value)), if insns.len() == 1 { "it" } else { "them" });
        let problem =
            Problem::error(cpu.span, format!("`{}` neither times {names} nor declares {them} unsupported", cpu.value))
                .help(format!("add `time {0} {{ use …; }}` or `unsupported {0};`", first.name.value));
        let point = |problem: Problem, (insn, form): &(&ast::Insn, _)| {
            problem.related(insn.name.span, format!("no `use` applies to {form}"))
        };
        scope.reporter.report(insns.iter().take(SHOWN).fold(problem, point));
    }

    fn statement(
        &mut self,
        env: &Env<'_, 'a>,
        rule: &Rule<'a>,
        statement: &'a Statement,
        traits: &mut Traits<'a>,
        uses: &mut Uses<'a>,
    ) -> Outcome<()> {
        self.scope.budget.spend(statement.span, 1)?;
        if !env.allows(&statement.condition)? {
            return Ok(());
        }
        match &statement.kind {
            StatementKind::Use(written) => {
                if let Some(first) = applicable(env, written)? {
                    *uses = Uses { first: Some(first), also: Vec::new() };
                }
            }
            StatementKind::Also(more) => uses.also.push(more),
            StatementKind::Read(moves) | StatementKind::Write(moves) => {
                for (operands, window) in moves {
                    let (first, last) = env.window(window, 0..=MAX_CYCLES, "a cycle")?;
                    let (first, last) = (first as u16, last as u16);
                    let change = |timing: &mut Timing| match statement.kind {
                        StatementKind::Read(_) => (timing.read, timing.last_read) = (first, last),
                        _ => (timing.first_ready, timing.ready) = (first + 1, last + 1),
                    };
                    operands.iter().try_for_each(|operand| self.retime(env, rule, Some(operand), traits, change))?;
                }
            }
            StatementKind::Latency(latencies) => {
                for (operand, cycles) in latencies {
                    let cycles = env.within(cycles, 0..=MAX_CYCLES, "a latency")? as u16;
                    let change = |timing: &mut Timing| (timing.first_ready, timing.ready) = (cycles, cycles);
                    self.retime(env, rule, operand.as_ref(), traits, change)?;
                }
            }
            StatementKind::Delay(slots) => traits.delay_slots = env.within(slots, 0..=255, "the delay slots")? as u8,
            StatementKind::Writeback(window) => {
                let (first, last) = env.window(window, 0..=MAX_CYCLES, "a cycle")?;
                traits.writeback = Some((first as u16, last as u16));
            }
            StatementKind::Stepwise => traits.is_stepwise = true,
            StatementKind::Provides(purposes, class) => {
                let class = class.as_ref().map(|class| env.register_class(class)).transpose()?;
                for purpose in purposes {
                    self.scope.budget.spend(purpose.span, 1)?;
                    traits
                        .provides
                        .push((choose(purpose, &PURPOSES, "purpose", self.scope.reporter).ok_or(Reported)?, class));
                }
            }
        }
        Ok(())
    }

    /// Applies `change` to the timing of the operands that `selector` names, or of all without one.
    fn retime(
        &mut self,
        env: &Env<'_, 'a>,
        rule: &Rule<'a>,
        selector: Option<&'a Name>,
        traits: &mut Traits<'a>,
        change: impl Fn(&mut Timing),
    ) -> Outcome<()> {
        self.scope.budget.spend(env.draft.mnemonic.span, 1 + traits.ports.len())?;
        let Some(selector) = selector.filter(|selector| selector.value != "*") else {
            change(&mut traits.default);
            traits.ports.iter_mut().for_each(|(_, timing)| change(timing));
            return Ok(());
        };
        if self.scope.insns[env.draft.insn].is_class() && !traits.declared.contains(&&*selector.value) {
            traits.declared.push(&selector.value);
        }
        for port in self.select(env, rule, selector, traits)? {
            let position = traits.ports.iter().position(|&(own, _)| own == port).unwrap_or_else(|| {
                traits.ports.push((port, traits.default));
                traits.ports.len() - 1
            });
            change(&mut traits.ports[position].1);
        }
        Ok(())
    }

    fn bypass(&mut self, env: &Env<'_, 'a>, rule: &Rule<'a>, traits: &mut Traits<'a>) -> Outcome<()> {
        let Action::Bypass { index, end, is_producer } = rule.action else { return Ok(()) };
        if !rule.applies(env)? {
            return Ok(());
        }
        self.rules.note_applied(rule);
        let ports = match &end.operand {
            Some(selector) => self.select(env, rule, selector, traits)?.into_iter().map(Some).collect(),
            None => vec![None],
        };
        let ends = if is_producer { &mut traits.produces } else { &mut traits.consumes };
        ends.extend(ports.into_iter().map(|port| (index, port)));
        Ok(())
    }

    /// The ports of the registers that `selector` names.
    fn select(
        &mut self,
        env: &Env<'_, 'a>,
        rule: &Rule<'a>,
        selector: &'a Name,
        traits: &Traits<'a>,
    ) -> Outcome<Vec<PortId>> {
        self.scope.budget.spend(selector.span, env.draft.size() / 4 + traits.declared.len())?;
        let name = &*selector.value;
        let names = if name == "guard" || traits.declared.contains(&&*selector.value) {
            vec![Some(name)]
        } else if let Some(slots) = env.draft.select(name) {
            slots.iter().filter(|slot| slot.kind.direction().is_some()).map(|slot| slot.name).collect()
        } else {
            let operands = env.draft.nodes.iter().flat_map(|node| node.name.into_iter().chain(node.labels()));
            self.rules.note_missing(rule, selector, operands.chain(traits.declared.iter().copied()));
            return Ok(Vec::new());
        };
        self.rules.note_found(rule, selector);
        names.into_iter().map(|name| self.ports.id(env, name)).collect()
    }
}

/// Whether the last word on the form is `unsupported`, and not `use`.
fn is_unsupported(env: &Env<'_, '_>, rules: &[Rule<'_>]) -> Outcome<bool> {
    let Some(first) = rules.iter().position(|rule| matches!(rule.action, Action::Unsupported)) else {
        return Ok(false);
    };
    for rule in rules[first..].iter().rev() {
        match rule.action {
            Action::Unsupported if rule.applies(env)? => return Ok(true),
            Action::Time(statements) if rule.applies(env)? => {
                for statement in statements {
                    if let StatementKind::Use(written) = &statement.kind
                        && applicable(env, written)?.is_some()
                    {
                        return Ok(false);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(false)
}

/// What a `use` takes, or `None` if it ends in a condition that is false.
fn applicable<'a>(env: &Env<'_, '_>, written: &'a ast::Reservation) -> Outcome<Option<&'a ast::Reservation>> {
    if let ReservationKind::If(arms) = &written.value { env.arm(arms) } else { Ok(Some(written)) }
}
