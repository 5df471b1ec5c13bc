//! Walks a `cpu` for every name that it mentions, whether or not any form will ever reach it.

use super::Vocabulary;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::*;

/// What a name must be, where it stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Term,
    Operand,
    Label,
    Member,
    Resource,
    Type,
    Registers,
}

pub struct Mention<'a> {
    pub role: Role,
    pub name: &'a str,
    pub span: Span,
    /// The name of the definition in which it stands.
    pub user: Option<&'a Name>,
}

/// A pattern for mnemonics, in a condition.
pub struct PatternMention<'a> {
    pub text: &'a str,
    pub span: Span,
    pub tested: Tested<'a>,
}

/// The instructions for which a condition is worked out.
#[derive(Clone, Copy, Default)]
pub enum Tested<'a> {
    #[default]
    All,
    Insn(&'a Name),
    Members(&'a Set),
}

#[derive(Default)]
pub struct Mentions<'a> {
    pub all: Vec<Mention<'a>>,
    pub patterns: Vec<PatternMention<'a>>,
    tested: Tested<'a>,
    pub vocabulary: Vocabulary<'a>,
    user: Option<&'a Name>,
    parameters: &'a [Name],
}

impl<'a> Mentions<'a> {
    pub fn item(&mut self, item: &'a Item) {
        (self.user, self.parameters) = match item {
            Item::Const(Const { name, .. }) | Item::Group(Group { name, .. }) => (Some(name), &[][..]),
            Item::Let(Let { name, parameters, .. }) | Item::Operand(Operand { name, parameters, .. }) => {
                (Some(name), &parameters[..])
            }
            _ => (None, &[][..]),
        };
        self.tested = if let Item::Insn(insn) = item { Tested::Insn(&insn.name) } else { Tested::All };
        match item {
            Item::Guards(class) => self.name(Role::Registers, class),
            Item::Idiom(idiom) => idiom.class.iter().for_each(|class| self.name(Role::Registers, class)),
            Item::Const(own) => self.expression(&own.value),
            Item::Let(own) => self.reservation(&own.value),
            Item::Operand(operand) => self.cases(&operand.cases),
            Item::Group(Group { set, .. }) | Item::Unsupported(set) => self.set(set),
            Item::Bypass(bypass) => bypass.from.iter().chain(&bypass.to).for_each(|end| self.set(&end.set)),
            Item::Constraint(rule) => {
                let units = rule.units.iter().chain(rule.patterns.iter().flatten());
                units.for_each(|unit| self.reference(Role::Resource, unit));
            }
            Item::Insn(insn) => {
                insn.mnemonics.iter().for_each(|mnemonic| self.mnemonic(mnemonic));
                self.cases(&insn.syntaxes);
                insn.effects.iter().for_each(|effect| self.effect(effect));
                insn.timing.iter().for_each(|statement| self.statement(statement));
            }
            Item::Time(set, statements) => {
                self.set(set);
                self.tested = Tested::Members(set);
                statements.iter().for_each(|statement| self.statement(statement));
            }
            _ => {}
        }
    }

    fn name(&mut self, role: Role, name: &'a Name) {
        self.all.push(Mention { role, name: &name.value, span: name.span, user: self.user });
    }

    fn reference(&mut self, role: Role, reference: &'a Reference) {
        self.name(role, &reference.name);
        self.expressions(&reference.arguments);
    }

    fn expressions(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) {
        expressions.into_iter().for_each(|expression| self.expression(expression));
    }

    fn window(&mut self, window: &'a Window) {
        self.expression(&window.first);
        self.expressions(&window.last);
    }

    fn expression(&mut self, expression: &'a Expr) {
        match &expression.value {
            ExprKind::Number(_) => {}
            ExprKind::Pattern(text) => {
                self.patterns.push(PatternMention { text, span: expression.span, tested: self.tested })
            }
            ExprKind::Name(name) if name == "_" || self.parameters.iter().any(|own| own.value == *name) => {}
            ExprKind::Name(name) => {
                self.all.push(Mention { role: Role::Term, name, span: expression.span, user: self.user })
            }
            ExprKind::Member(operand, label) => {
                self.name(Role::Operand, operand);
                self.name(Role::Label, label);
            }
            ExprKind::Call(function, arguments) => match (&*function.value, &arguments[..]) {
                ("has" | "len" | "bytes", [Spanned { value: ExprKind::Name(name), span }]) => {
                    self.all.push(Mention { role: Role::Operand, name, span: *span, user: self.user });
                }
                _ => self.expressions(arguments),
            },
            ExprKind::Prefixed(_, inner) => self.expression(inner),
            ExprKind::Chain(first, rest) => self.expressions(rest.iter().map(|(_, next)| next).chain([&**first])),
            ExprKind::If(arms) => {
                self.expressions(arms.iter().flat_map(|arm| arm.condition.iter().chain([&arm.value])))
            }
        }
    }

    fn reservation(&mut self, reservation: &'a Reservation) {
        match &reservation.value {
            ReservationKind::Nothing => {}
            ReservationKind::Named(reference) => self.reference(Role::Resource, reference),
            ReservationKind::Sequence(parts) => parts.iter().for_each(|part| self.reservation(part)),
            ReservationKind::Choice(options) => options.iter().for_each(|(_, option)| self.reservation(option)),
            ReservationKind::Together(parts) => parts.iter().for_each(|(_, part)| self.reservation(part)),
            ReservationKind::Placed(inner, placements) => {
                self.reservation(inner);
                for placement in placements {
                    match placement {
                        Placement::Repeat(count) => self.expression(count),
                        Placement::Delay(window) => self.window(window),
                    }
                }
            }
            ReservationKind::If(arms) => {
                for arm in arms {
                    self.reservation(&arm.value);
                    self.expressions(&arm.condition);
                }
            }
        }
    }

    fn set(&mut self, set: &'a Set) {
        for (_, subset) in &set.parts {
            match subset {
                Subset::Pattern(pattern) => self.name(Role::Member, pattern),
                Subset::Nested(set) => self.set(set),
            }
        }
        self.expressions(&set.condition);
    }

    fn statement(&mut self, statement: &'a Statement) {
        match &statement.kind {
            StatementKind::Use(reservation) | StatementKind::Also(reservation) => self.reservation(reservation),
            StatementKind::Read(moves) | StatementKind::Write(moves) => {
                moves.iter().for_each(|(_, window)| self.window(window));
            }
            StatementKind::Latency(latencies) => self.expressions(latencies.iter().map(|(_, cycles)| cycles)),
            StatementKind::Delay(slots) => self.expression(slots),
            StatementKind::Writeback(window) => self.window(window),
            StatementKind::Stepwise => {}
            StatementKind::Provides(_, class) => class.iter().for_each(|class| self.reference(Role::Registers, class)),
        }
        self.expressions(&statement.condition);
    }

    fn mnemonic(&mut self, mnemonic: &'a Mnemonic) {
        for part in &mnemonic.value {
            match part {
                MnemonicPart::Text(_) => {}
                MnemonicPart::Options { variable, options } => {
                    self.vocabulary.variables.extend(texts(variable));
                    options.iter().for_each(|option| self.mnemonic(option));
                }
                MnemonicPart::Attributes(attributes) => {
                    for (name, value) in attributes {
                        let Vocabulary { labels, variables, .. } = &mut self.vocabulary;
                        if value.is_some() { variables } else { labels }.insert(&name.value);
                    }
                }
            }
        }
    }

    fn cases(&mut self, cases: &'a [Case]) {
        for case in cases {
            self.vocabulary.labels.extend(texts(&case.labels));
            self.expressions(case.condition.iter().chain(&case.value));
            case.effects.iter().for_each(|effect| self.effect(effect));
            match &case.kind {
                Type::Expression | Type::Words(_) => {}
                Type::Tested(test) => self.expression(test),
                Type::Named(reference) => self.reference(Role::Type, reference),
                Type::Range(range) => {
                    self.window(&range.bounds);
                    self.expressions(&range.step);
                }
                Type::List { class, lengths, stride, .. } => {
                    self.reference(Role::Registers, class);
                    self.window(&lengths.bounds);
                    self.expressions(lengths.step.iter().chain(stride));
                }
                Type::Template(parts) => {
                    for part in parts {
                        let TemplatePart::Hole(hole) = part else { continue };
                        self.vocabulary.operands.extend(texts(&hole.name));
                        self.cases(&hole.cases);
                    }
                }
            }
        }
    }

    fn effect(&mut self, effect: &'a Effect) {
        match &effect.kind {
            EffectKind::Result(name, value) => {
                self.name(Role::Operand, name);
                self.expression(value);
            }
            EffectKind::Implied { registers, name, .. } => {
                for register in registers {
                    self.vocabulary.operands.insert(&name.as_ref().unwrap_or(&register.name).value);
                    self.reference(Role::Registers, register);
                }
            }
            EffectKind::Transfer { bytes, address, .. } => self.expressions(address.iter().chain([bytes])),
            EffectKind::Swaps(left, right) => [left, right].into_iter().for_each(|name| self.name(Role::Operand, name)),
            EffectKind::Branch(target, condition) => {
                self.name(Role::Operand, target);
                self.expressions(condition);
            }
            EffectKind::Call(name) | EffectKind::Early(name) => self.name(Role::Operand, name),
            EffectKind::Reach(value) | EffectKind::Compares(value) => self.expression(value),
            EffectKind::Size(bytes, test) => self.expressions(test.iter().chain([bytes])),
            EffectKind::Barrier => {}
            EffectKind::Tags(tags) => self.vocabulary.labels.extend(texts(tags)),
        }
        self.expressions(&effect.condition);
    }
}

fn texts<'a>(names: impl IntoIterator<Item = &'a Name>) -> impl Iterator<Item = &'a str> {
    names.into_iter().map(|name| &*name.value)
}
