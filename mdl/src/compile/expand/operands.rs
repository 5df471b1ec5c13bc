//! Expands templates, taking each case of each operand in turn.

use super::effects::required;
use super::{Draft, Env, Frame, Mnemonic, Node, Part, Slot, Subject};
use crate::compile::diagnostic::{Outcome, Problem, Reported};
use crate::compile::limits::{MAX_ENTRIES, MAX_OPERANDS};
use crate::compile::resolve::{InsnId, Scope};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{Case, Reference, TemplatePart, Type};
use crate::{Direction, FieldKind, Side};

/// Where an operand stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Its own name.
    name: Option<&'a str>,
    /// The name that its fields get.
    port: Option<&'a str>,
    direction: Direction,
    parent: Option<usize>,
    frame: Frame,
}

/// The forms of one mnemonic of `insn` on one side, as yet without their effects. A `class` has one.
pub fn drafts<'a>(
    scope: &Scope<'a>,
    insn: InsnId,
    mnemonic: &'a Mnemonic<'a>,
    side: Option<Side>,
) -> Outcome<Vec<Draft<'a>>> {
    let (parts, fields, nodes, tags, arguments) = Default::default();
    let empty = Draft { insn, side, mnemonic, parts, fields, nodes, tags, arguments, words: 0 };
    if scope.insns[insn].is_class() {
        return Ok(vec![empty]);
    }
    let frame = Frame { side, arguments: (0, 0) };
    let place = Place { name: None, port: None, direction: Direction::In, parent: None, frame };
    let mut expansion = Expansion { scope, done: Vec::new() };
    expansion.cases(&empty, &scope.insns[insn].syntaxes, place)?;
    Ok(expansion.done)
}

/// Each method continues a draft in every way that it can, and adds the results to `done`.
struct Expansion<'e, 'a> {
    scope: &'e Scope<'a>,
    done: Vec<Draft<'a>>,
}

impl<'a> Expansion<'_, 'a> {
    fn cases(&mut self, draft: &Draft<'a>, cases: &'a [Case], place: Place<'a>) -> Outcome<()> {
        let budget = self.scope.budget;
        for case in cases {
            if !draft.env_in(self.scope, place.frame, place.parent).allows(&case.condition)? {
                continue;
            }
            budget.spend(case.span, draft.size())?;
            let (mut draft, node, start) = (draft.clone(), draft.nodes.len(), self.done.len());
            let Place { name, parent, frame, .. } = place;
            let first_field = draft.fields.len();
            draft.words += case.labels.len() + if let Type::Words(words) = &case.kind { words.len() } else { 0 };
            draft.nodes.push(Node { name, case: Some(case), parent, frame, first_field, end_field: first_field });
            budget.nested(case.span, || self.case(draft, case, Place { name: None, parent: Some(node), ..place }))?;
            for draft in &mut self.done[start..] {
                draft.nodes[node].end_field = draft.fields.len();
            }
            if self.done.len() > MAX_ENTRIES {
                let name = &self.scope.insns[self.done[0].insn].name;
                let message = format!("`{}` has more than {MAX_ENTRIES} forms", name.value);
                return Err(self.scope.reporter.error(name.span, message));
            }
        }
        Ok(())
    }

    fn case(&mut self, draft: Draft<'a>, case: &'a Case, place: Place<'a>) -> Outcome<()> {
        let env = draft.env_in(self.scope, place.frame, place.parent);
        let kind = match &case.kind {
            Type::Template(parts) => return self.template(draft, parts, place),
            Type::Named(reference) if self.scope.operands.declaration(&reference.name.value).is_some() => {
                return self.operand(draft, reference, place);
            }
            Type::Named(reference) => FieldKind::Register(env.register_class(reference)?, place.direction),
            Type::Expression => FieldKind::Expression,
            Type::Tested(test) => FieldKind::Tested(required(&Env { subject: Subject::Immediate, ..env }, test)?),
            Type::Words(words) => FieldKind::Word(words.iter().map(|word| word.clone().into()).collect()),
            Type::Range(range) => {
                let (min, max) = env.window(&range.bounds, i64::MIN..=i64::MAX, "a number")?;
                let step = range.step.as_ref().map_or(Ok(1), |step| env.within(step, 1..=i64::MAX, "a step"))?;
                if min % step != 0 {
                    return Err(self
                        .scope
                        .reporter
                        .error(case.span, format!("{min} is not a multiple of the step, {step}")));
                }
                FieldKind::Number { min, max, step }
            }
            Type::List { class, lengths, stride, suffix, wraps } => {
                let (class, most) = (env.register_class(class)?, MAX_OPERANDS as i64);
                let step =
                    |step: &Option<_>| step.as_ref().map(|step| env.within(step, 1..=most, "a step")).transpose();
                let (shortest, longest) = env.window(&lengths.bounds, 1..=most, "the length of a list")?;
                let (stride, direction) = (step(stride)?.map(|stride| stride as u8), place.direction);
                for length in (shortest as u8..=longest as u8).step_by(step(&lengths.step)?.unwrap_or(1) as usize) {
                    self.scope.budget.spend(case.span, draft.size())?;
                    let (suffix, wraps) = (suffix.clone().into(), *wraps);
                    let kind = FieldKind::List { class, direction, length, stride, suffix, wraps };
                    self.field(draft.clone(), kind, place, case.span)?;
                }
                return Ok(());
            }
        };
        self.field(draft, kind, place, case.span)
    }

    fn field(&mut self, mut draft: Draft<'a>, kind: FieldKind, place: Place<'a>, span: Span) -> Outcome<()> {
        draft.parts.push(Part::Field(draft.fields.len() as u8));
        draft.add_field(self.scope, Slot { name: place.port, kind }, span)?;
        self.done.push(draft);
        Ok(())
    }

    fn template(&mut self, draft: Draft<'a>, parts: &'a [TemplatePart], outer: Place<'a>) -> Outcome<()> {
        let mut drafts = vec![draft];
        for part in parts {
            match part {
                TemplatePart::Literal(text) => {
                    drafts.iter_mut().for_each(|draft| draft.parts.push(Part::Literal(text)))
                }
                TemplatePart::Unit => drafts.iter_mut().for_each(|draft| draft.parts.push(Part::Unit)),
                TemplatePart::Hole(hole) => {
                    let name = hole.name.as_ref().map(|name| &*name.value);
                    let direction =
                        hole.direction.unwrap_or(if name.is_some() { Direction::In } else { outer.direction });
                    let place = Place { name, port: name.or(outer.port), direction, ..outer };
                    let mut next = Expansion { scope: self.scope, done: Vec::new() };
                    for draft in &drafts {
                        next.cases(draft, &hole.cases, place)?;
                    }
                    drafts = next.done;
                }
            }
        }
        self.done.append(&mut drafts);
        Ok(())
    }

    fn operand(&mut self, mut draft: Draft<'a>, reference: &'a Reference, place: Place<'a>) -> Outcome<()> {
        let operand = self.scope.operands.get(&reference.name.value).ok_or(Reported)?;
        let env = draft.env_in(self.scope, place.frame, place.parent);
        let (side, arguments) = (env.side_of(reference)?, env.bind(&operand.parameters, reference)?);
        let frame = Frame { side, arguments: (draft.arguments.len(), draft.arguments.len() + arguments.len()) };
        draft.arguments.extend(arguments);
        let is_taken =
            |case: &&Case| draft.nodes.iter().filter_map(|node| node.case).any(|own| std::ptr::eq(own, *case));
        let settled = if operand.uniform { operand.cases.iter().find(is_taken) } else { None };
        self.cases(&draft, settled.map_or(&operand.cases, std::slice::from_ref), Place { frame, ..place })
    }
}

impl<'a> Draft<'a> {
    pub(super) fn add_field(&mut self, scope: &Scope<'a>, slot: Slot<'a>, span: Span) -> Outcome<()> {
        if self.fields.len() == MAX_OPERANDS {
            let problem =
                Problem::error(span, format!("`{}` has more than {MAX_OPERANDS} operands", self.title(scope)));
            return Err(scope.reporter.report(problem));
        }
        self.fields.push(slot);
        Ok(())
    }

    /// The work of copying it, or of looking through it.
    pub fn size(&self) -> usize {
        8 + 2 * (self.nodes.len() + self.words)
            + self.parts.len()
            + self.arguments.len()
            + self.mnemonic.attributes.len()
    }
}
