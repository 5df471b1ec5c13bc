//! Applies the effects of an instruction and of the cases that a form takes.

use super::{Draft, Env, Frame, Node, Slot, Subject};
use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::resolve::Scope;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{Effect, EffectKind, Expr, ExprKind, Name, Reference};
use crate::{Control, Direction, FieldKind, Formula, Transfer};

/// What a form does, beyond reading and writing its fields.
pub struct Effects {
    pub results: Vec<(u8, Formula)>,
    pub difference: Option<Formula>,
    pub memory: Option<Transfer>,
    pub control: Control,
    pub swaps: Option<(u8, u8)>,
    pub early: Option<u8>,
    pub reach: Option<u32>,
    pub sizes: Vec<(u8, Option<Formula>)>,
}

impl<'a> Draft<'a> {
    /// Adds the tags and the implied registers to the draft, and returns the other effects.
    pub fn apply_effects(&mut self, scope: &Scope<'a>) -> Outcome<Effects> {
        let mut all: Vec<(Option<usize>, &'a Effect)> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            if let Some(case) = node.case.filter(|case| !case.effects.is_empty()) {
                all.extend(case.effects.iter().map(|effect| (Some(index), effect)));
            }
        }
        all.extend(scope.insns[self.insn].effects.iter().map(|effect| (None, effect)));
        scope.budget.spend(self.mnemonic.span, all.len())?;
        // Tags are labels and implied registers are operands, so the others may depend on them.
        all.sort_by_key(|(_, effect)| match effect.kind {
            EffectKind::Tags(_) => 0,
            EffectKind::Implied { .. } => 1,
            _ => 2,
        });

        let (results, difference, memory, swaps, early, reach, sizes) = Default::default();
        let mut effects =
            Effects { results, difference, memory, control: Control::Continue, swaps, early, reach, sizes };
        for (node, effect) in all {
            let env = self.env_at(scope, node);
            if !env.allows(&effect.condition)? {
                continue;
            }
            match &effect.kind {
                EffectKind::Tags(tags) => {
                    scope.budget.spend(effect.span, tags.len() * (1 + self.tags.len()))?;
                    let new = tags.iter().map(|tag| &*tag.value).filter(|tag| !self.tags.contains(tag));
                    self.tags.extend(new.collect::<Vec<_>>());
                }
                EffectKind::Implied { direction, registers, name } => {
                    self.imply(scope, node, registers, *direction, name.as_ref())?;
                }
                _ => effects.add(&env, effect)?,
            }
        }
        Ok(effects)
    }

    fn imply(
        &mut self,
        scope: &Scope<'a>,
        within: Option<usize>,
        registers: &'a [Reference],
        direction: Direction,
        shared_name: Option<&'a Name>,
    ) -> Outcome<()> {
        for (index, reference) in registers.iter().enumerate() {
            let name = Some(&*shared_name.unwrap_or(&reference.name).value);
            let members = match scope.registers.register(&reference.name.value) {
                Some(register) if reference.side.is_none() && reference.arguments.is_empty() => vec![register],
                _ => scope.registers.members(self.env_at(scope, within).register_class(reference)?).collect(),
            };
            if index == 0 || shared_name.is_none() {
                let (frame, first_field) = (Frame { side: self.side, arguments: (0, 0) }, self.fields.len());
                self.nodes.push(Node { name, case: None, parent: None, frame, first_field, end_field: first_field });
            }
            for register in members {
                self.add_field(
                    scope,
                    Slot { name, kind: FieldKind::Implied(register, direction) },
                    reference.name.span,
                )?;
            }
            if let Some(node) = self.nodes.last_mut() {
                node.end_field = self.fields.len();
            }
        }
        Ok(())
    }
}

impl Effects {
    fn add(&mut self, env: &Env<'_, '_>, effect: &Effect) -> Outcome<()> {
        let second = |what: &str| {
            let message = format!("`{}` has a second {what}", env.draft.title(env.scope));
            Err(env.scope.reporter.error(effect.span, message))
        };
        let control = match &effect.kind {
            EffectKind::Result(name, value) => return self.add_result(env, name, value),
            EffectKind::Transfer { .. } if self.memory.is_some() => return second("access to memory"),
            EffectKind::Transfer { is_store, bytes, address } => {
                let bytes = env.within(bytes, 1..=u16::MAX.into(), "the bytes of an access")? as u16;
                let address = address.as_ref().map_or(Ok(None), |address| env.formula(address))?;
                self.memory = Some(Transfer { is_store: *is_store, address, bytes });
                return Ok(());
            }
            EffectKind::Swaps(left, right) => {
                // A register that is shifted or negated on its way in cannot change places with one that is not.
                let plain = |name: &Name| {
                    let value = env.value(env.operand(&name.value, name.span)?, name.span)?;
                    Ok(value.and_then(|value| value.as_operand()))
                };
                self.swaps = plain(left)?.zip(plain(right)?);
                return Ok(());
            }
            EffectKind::Early(name) => {
                self.early = Some(written(env, name)? as u8);
                return Ok(());
            }
            EffectKind::Compares(difference) => {
                self.difference = env.formula(difference)?;
                return Ok(());
            }
            EffectKind::Reach(bytes) => {
                self.reach = Some(env.within(bytes, 1..=u32::MAX.into(), "a reach")? as u32);
                return Ok(());
            }
            EffectKind::Size(bytes, test) => {
                let bytes = env.within(bytes, 0..=u8::MAX.into(), "a size")? as u8;
                let encoding = Env { subject: Subject::Encoding, ..*env };
                self.sizes.push((bytes, test.as_ref().map(|test| required(&encoding, test)).transpose()?));
                return Ok(());
            }
            EffectKind::Branch(name, condition) => {
                let condition = condition.as_ref().map(|condition| required(env, condition)).transpose()?;
                Control::Branch { target: target(env, name)?, condition }
            }
            EffectKind::Call(name) => Control::Call(target(env, name)?),
            EffectKind::Barrier => Control::Barrier,
            EffectKind::Tags(_) | EffectKind::Implied { .. } => return Ok(()),
        };
        if self.control != Control::Continue && self.control != control {
            return second("effect on control flow");
        }
        self.control = control;
        Ok(())
    }

    fn add_result(&mut self, env: &Env<'_, '_>, name: &Name, value: &Expr) -> Outcome<()> {
        let applies = if let ExprKind::If(arms) = &value.value { env.arm(arms)? } else { Some(value) };
        let Some(value) = applies else { return Ok(()) };
        let field = written(env, name)?;
        self.results.retain(|&(own, _)| usize::from(own) != field);
        self.results.extend(env.formula(value)?.map(|formula| (field as u8, env.narrowed(formula, field))));
        Ok(())
    }
}

/// The field of the operand `name`, which has to be one register that the form writes.
fn written(env: &Env<'_, '_>, name: &Name) -> Outcome<usize> {
    let is_written = |&field: &usize| match env.draft.fields[field].kind {
        FieldKind::Register(_, direction) | FieldKind::Implied(_, direction) => direction != Direction::In,
        _ => false,
    };
    let mut fields = env.draft.nodes[env.operand(&name.value, name.span)?].fields().filter(is_written);
    match (fields.next(), fields.next()) {
        (Some(field), None) => Ok(field),
        _ => refuse(
            env,
            name.span,
            format!("`{}` is not one written register", name.value),
            "a result is declared with `out`, `inout`, `writes` or `updates`",
        ),
    }
}

pub(super) fn required(env: &Env<'_, '_>, condition: &Expr) -> Outcome<Formula> {
    match env.formula(condition)? {
        Some(formula) => Ok(formula),
        None => refuse(
            env,
            condition.span,
            "this test needs an operand that has no value".into(),
            "give its case one with `=>`",
        ),
    }
}

fn target(env: &Env<'_, '_>, name: &Name) -> Outcome<u8> {
    match env.draft.nodes[env.operand(&name.value, name.span)?].fields().next() {
        Some(field) => Ok(field as u8),
        None => refuse(env, name.span, format!("`{}` is only text", name.value), "a target is an `expr` or a register"),
    }
}

fn refuse<T>(env: &Env<'_, '_>, span: Span, message: String, help: &str) -> Outcome<T> {
    Err(env.scope.reporter.report(Problem::error(span, message).help(help)))
}
