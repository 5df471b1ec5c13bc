//! Settles expressions and sets for one form.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;

use super::Draft;
use crate::compile::diagnostic::{Outcome, Problem, Reported, counted};
use crate::compile::resolve::{Scope, Value, choose, fits, within};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::*;
use crate::{FieldKind, Operator, RegClassId, Side};

/// All that an expression can see.
#[derive(Clone, Copy)]
pub struct Env<'e, 'a> {
    pub scope: &'e Scope<'a>,
    pub draft: &'e Draft<'a>,
    pub(super) side: Option<Side>,
    /// The operand whose case the expression belongs to.
    pub(super) node: Option<usize>,
    pub(super) arguments: &'e [(&'a str, i64)],
    pub(super) subject: Subject,
}

/// What the operands of a formula stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    /// What they hold when the instruction runs.
    Values,
    /// How they are encoded: a register is its number, whether it is read or written.
    Encoding,
    /// There is only `_`, the number that is being tested.
    Immediate,
}

#[derive(Clone, Copy)]
enum Function {
    Has,
    Len,
    Bytes,
    Min,
    Max,
    Below,
}

const FUNCTIONS: [(&str, Function); 6] = [
    ("has", Function::Has),
    ("len", Function::Len),
    ("bytes", Function::Bytes),
    ("min", Function::Min),
    ("max", Function::Max),
    ("below", Function::Below),
];

impl<'a> Env<'_, 'a> {
    pub fn number(&self, expression: &Expr) -> Outcome<i64> {
        let span = expression.span;
        self.scope.budget.nested(span, || match &expression.value {
            ExprKind::Number(number) => Ok(*number),
            ExprKind::Name(name) => self.name(name, span),
            ExprKind::Pattern(pattern) => {
                self.scope.saw_mnemonic.set(true);
                self.scope.budget.spend(span, (pattern.len() + self.draft.mnemonic.text.len()) / 4)?;
                Ok(fits(pattern, &self.draft.mnemonic.text).into())
            }
            ExprKind::Member(operand, label) => {
                let has_label = |operand| {
                    let mut nodes = self.draft.nodes.iter().enumerate();
                    nodes.any(|(index, node)| node.has_label(&label.value) && self.draft.is_within(index, operand))
                };
                self.require_known(operand, &self.scope.vocabulary.operands)?;
                self.require_known(label, &self.scope.vocabulary.labels)?;
                Ok(self.find(&operand.value).is_some_and(has_label).into())
            }
            ExprKind::Call(function, arguments) => self.call(function, arguments),
            ExprKind::Prefixed(prefixes, inner) => {
                self.scope.budget.spend(span, prefixes.len())?;
                Ok(prefixes.iter().fold(self.number(inner)?, |number, prefix| match prefix {
                    Prefix::Minus => number.wrapping_neg(),
                    Prefix::Not => (number == 0).into(),
                }))
            }
            ExprKind::Chain(first, rest) => {
                let mut left = self.number(first)?;
                for (operator, right) in rest {
                    if matches!((operator, left != 0), (Binary::And, false) | (Binary::Or, true)) {
                        return Ok((left != 0).into());
                    }
                    left = self.apply(*operator, left, self.number(right)?, span)?;
                }
                Ok(left)
            }
            ExprKind::If(arms) => self.arm(arms)?.map_or(Ok(0), |value| self.number(value)),
        })
    }

    /// Whether a condition is true or absent.
    pub fn allows(&self, condition: &Option<Expr>) -> Outcome<bool> {
        match condition {
            Some(condition) => Ok(self.number(condition)? != 0),
            None => Ok(true),
        }
    }

    /// The first of `arms` that applies.
    pub fn arm<'t, T>(&self, arms: &'t [Arm<T>]) -> Outcome<Option<&'t T>> {
        for arm in arms {
            if self.allows(&arm.condition)? {
                return Ok(Some(&arm.value));
            }
        }
        Ok(None)
    }

    /// The value of `expression`, if it lies in `range`. `what` names it for the error.
    pub fn within(&self, expression: &Expr, range: RangeInclusive<i64>, what: &str) -> Outcome<i64> {
        within(&Number { value: self.number(expression)?, span: expression.span }, range, what, self.scope.reporter)
    }

    /// The first and the last of `window`, which ascends within `range`.
    pub fn window(&self, window: &Window, range: RangeInclusive<i64>, what: &str) -> Outcome<(i64, i64)> {
        let first = self.within(&window.first, range.clone(), what)?;
        let Some(end) = &window.last else { return Ok((first, first)) };
        let last = self.within(end, range, what)?;
        if last < first {
            let message = format!("this range is empty for `{}`: {first}..{last}", self.draft.title(self.scope));
            return Err(self.scope.reporter.error(window.first.span.to(end.span), message));
        }
        Ok((first, last))
    }

    /// Whether the form belongs to `set`.
    pub fn belongs(&self, set: &Set) -> Outcome<bool> {
        self.scope.budget.spend(set.span, set.parts.len())?;
        self.scope.budget.nested(set.span, || {
            let mut belongs = false;
            for (removed, subset) in &set.parts {
                if belongs == *removed && self.belongs_to_part(subset)? {
                    belongs = !removed;
                }
            }
            Ok(belongs && self.allows(&set.condition)?)
        })
    }

    fn belongs_to_part(&self, subset: &Subset) -> Outcome<bool> {
        match subset {
            Subset::Nested(set) => self.belongs(set),
            Subset::Pattern(pattern) => match self.scope.values.get(&pattern.value) {
                Some(Value::Group(group)) => self.belongs_to_group(group),
                _ => Ok(fits(&pattern.value, &self.scope.insns[self.draft.insn].name.value)),
            },
        }
    }

    fn belongs_to_group(&self, group: &Group) -> Outcome<bool> {
        let members = self.scope.group(group)?;
        let may_belong = members.insns.binary_search(&self.draft.insn).is_ok();
        Ok(may_belong && (!members.is_conditional || self.draft.env(self.scope).belongs(&group.set)?))
    }

    /// The side from which the target of `reference` is seen.
    pub(super) fn side_of(&self, reference: &Reference) -> Outcome<Option<Side>> {
        reference.side.as_ref().map_or(Ok(self.side), |mark| self.scope.sides.resolve(mark, self.side).map(Some))
    }

    /// Pairs `parameters` with the values of the arguments of `reference`.
    pub(super) fn bind(&self, parameters: &'a [Name], reference: &Reference) -> Outcome<Vec<(&'a str, i64)>> {
        self.require_arguments(&reference.name, parameters.len(), reference.arguments.len())?;
        parameters
            .iter()
            .zip(&reference.arguments)
            .map(|(name, value)| Ok((&*name.value, self.number(value)?)))
            .collect()
    }

    pub fn register_class(&self, reference: &Reference) -> Outcome<RegClassId> {
        let Scope { registers, sides, reporter, .. } = self.scope;
        let class = registers.class(&reference.name.value)?;
        self.require_arguments(&reference.name, 0, reference.arguments.len())?;
        let Some(mark) = &reference.side else { return Ok(class) };
        let side = sides.resolve(mark, self.side)?;
        registers.part(class, side).ok_or_else(|| {
            let message = format!("`{}` has no register on side {}", reference.name.value, sides.label(Some(side)));
            reporter.error(reference.name.span, message)
        })
    }

    /// The operand called `name`: the nearest, if several cases have one.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let nodes = &self.draft.nodes;
        let named = || (0..nodes.len()).filter(|&index| nodes[index].name == Some(name));
        let first = named().next()?;
        let mut around = std::iter::successors(self.node, |&node| nodes[node].parent);
        around.find_map(|outer| named().find(|&index| self.draft.is_within(index, outer))).or(Some(first))
    }

    /// The operand called `name`, which the form must have.
    pub(super) fn operand(&self, name: &str, span: Span) -> Outcome<usize> {
        self.find(name).ok_or_else(|| match self.scope.vocabulary.operands.contains(name) {
            true => self.lacks("operand", name, span),
            false => Reported,
        })
    }

    fn lacks(&self, what: &str, name: &str, span: Span) -> Reported {
        let problem =
            Problem::error(span, format!("a form of `{}` has no {what} `{name}`", self.draft.title(self.scope)));
        self.scope.reporter.report(problem.related(self.scope.insns[self.draft.insn].name.span, "while expanding this"))
    }

    fn require_known(&self, name: &Name, known: &FxHashSet<&str>) -> Outcome<()> {
        if known.contains(&*name.value) { Ok(()) } else { Err(Reported) }
    }

    fn require_arguments(&self, name: &Name, wanted: usize, found: usize) -> Outcome<()> {
        if wanted == found {
            return Ok(());
        }
        let message = format!("`{}` takes {}, not {found}", name.value, counted(wanted, "argument"));
        Err(self.scope.reporter.error(name.span, message))
    }

    fn name(&self, name: &str, span: Span) -> Outcome<i64> {
        let Self { scope, draft, .. } = *self;
        scope.budget.spend(span, (draft.size() + draft.tags.len() + self.arguments.len()) / 16)?;
        if let Some(&(_, value)) = self.arguments.iter().find(|(own, _)| *own == name) {
            return Ok(value);
        }
        if let Some((_, value)) = draft.mnemonic.attributes.iter().rfind(|(own, _)| *own == name) {
            return Ok(value.unwrap_or(1));
        }
        let is_label = scope.vocabulary.labels.contains(name);
        if is_label && (draft.nodes.iter().any(|node| node.has_label(name)) || draft.tags.contains(&name)) {
            return Ok(1);
        }
        match scope.values.get(name) {
            Some(Value::Const(own)) => Env { node: None, arguments: &[], ..*self }.number(&own.value),
            Some(Value::Stage(cycle)) => Ok(cycle),
            Some(Value::Insn(insn)) => Ok((insn == draft.insn).into()),
            Some(Value::Group(group)) => Ok(self.belongs_to_group(group)?.into()),
            None if is_label => Ok(0),
            None if scope.vocabulary.variables.contains(name) => Err(self.lacks("variable", name, span)),
            None if name == "_" || scope.vocabulary.operands.contains(name) => {
                let problem =
                    Problem::error(span, format!("the value of `{name}` is not known until the program runs"));
                Err(scope.reporter.report(problem.note("only a formula can use an operand's value")))
            }
            None => Err(Reported),
        }
    }

    fn call(&self, name: &Name, arguments: &[Expr]) -> Outcome<i64> {
        let function = choose(name, &FUNCTIONS, "function", self.scope.reporter).ok_or(Reported)?;
        let pair = || {
            self.require_arguments(name, 2, arguments.len())?;
            Ok((self.number(&arguments[0])?, self.number(&arguments[1])?))
        };
        let operand = || match arguments {
            [Spanned { value: ExprKind::Name(name), span }] => Ok(Name { value: name.clone(), span: *span }),
            _ => Err(self.scope.reporter.error(name.span, format!("`{}` takes the name of one operand", name.value))),
        };
        let registers = || operand().and_then(|name| Ok(self.registers(self.operand(&name.value, name.span)?)));
        self.scope.budget.spend(name.span, self.draft.size() / 4)?;
        Ok(match function {
            Function::Min => pair().map(|(left, right)| left.min(right))?,
            Function::Max => pair().map(|(left, right)| left.max(right))?,
            Function::Below => pair().map(|(left, right)| Operator::LessUnsigned.apply(left, right, 64))?,
            Function::Len => registers()?.map(|(count, _)| count).sum(),
            Function::Bytes => registers()?.map(|(count, bits)| count * bits).sum::<i64>() / 8,
            Function::Has => {
                let operand = operand()?;
                self.require_known(&operand, &self.scope.vocabulary.operands)?;
                self.find(&operand.value).is_some().into()
            }
        })
    }

    /// For each field of an operand that holds registers, how many, and the bits of each.
    fn registers(&self, node: usize) -> impl Iterator<Item = (i64, i64)> {
        let file = &self.scope.registers;
        let bits = |class| file.low_bits(class).map(i64::from).or_else(|| Some(file.bits(file.members(class).next()?)));
        self.draft.fields[self.draft.nodes[node].fields()].iter().filter_map(move |slot| match slot.kind {
            FieldKind::Register(class, _) => Some((1, bits(class)?)),
            FieldKind::List { class, length, .. } => Some((length.into(), bits(class)?)),
            FieldKind::Implied(register, _) => Some((1, file.bits(register))),
            _ => None,
        })
    }

    pub(super) fn apply(&self, operator: Binary, left: i64, right: i64, span: Span) -> Outcome<i64> {
        operator.apply(left, right).ok_or_else(|| {
            let what = if right == 0 { "divides by zero" } else { "overflows 64 bits" };
            self.scope.reporter.error(span, format!("this {what} for `{}`", self.draft.title(self.scope)))
        })
    }
}

impl Binary {
    /// `None` if the result is not a number of 64 bits.
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        Some(match self {
            Self::Or => (left != 0 || right != 0).into(),
            Self::And => (left != 0 && right != 0).into(),
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (left < right).into(),
            Self::LessEqual => (left <= right).into(),
            Self::Greater => (left > right).into(),
            Self::GreaterEqual => (left >= right).into(),
            Self::BitOr => left | right,
            Self::BitAnd => left & right,
            Self::ShiftLeft => Operator::ShiftLeft.apply(left, right, 64),
            Self::ShiftRight => Operator::ShiftRight.apply(left, right, 64),
            Self::ShiftRightUnsigned => Operator::ShiftRightUnsigned.apply(left, right, 64),
            Self::Add => left.checked_add(right)?,
            Self::Subtract => left.checked_sub(right)?,
            Self::Multiply => left.checked_mul(right)?,
            Self::Divide => left.checked_div(right)?,
            Self::Remainder => left.checked_rem(right)?,
        })
    }
}
