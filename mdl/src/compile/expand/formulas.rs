//! Turns expressions over operands into formulas, working out all that the form settles.

use super::{Env, Subject};
use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::limits::MAX_FORMULA_STEPS;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{Binary, Expr, ExprKind, Prefix, Type};
use crate::{Direction, FieldKind, Formula, Operator, Step};

impl Env<'_, '_> {
    /// `None` if it needs an operand that has no value.
    pub(super) fn formula(&self, expression: &Expr) -> Outcome<Option<Formula>> {
        let span = expression.span;
        let constant = || Ok(Some(Formula::constant(self.number(expression)?)));
        let formula = self.scope.budget.nested(span, || match &expression.value {
            ExprKind::Name(name) if self.arguments.iter().any(|(own, _)| own == name) => constant(),
            ExprKind::Name(name) if name == "_" && self.subject == Subject::Immediate => Ok(Some(Formula::operand(0))),
            ExprKind::Name(name) => match (self.node, self.find(name)) {
                (Some(node), _) if name == "_" => self.first_unnamed(node, span),
                (_, Some(node)) => self.value(node, span),
                _ if self.is_only_operand(name) => self.operand(name, span).map(|_| None),
                _ => constant(),
            },
            ExprKind::Call(function, arguments) if function.value == "below" && arguments.len() == 2 => {
                let operands = self.formula(&arguments[0])?.zip(self.formula(&arguments[1])?);
                Ok(operands.map(|(left, right)| left.apply(Operator::LessUnsigned, right)))
            }
            ExprKind::Prefixed(prefixes, inner) => prefixes.iter().try_fold(self.formula(inner)?, |inner, prefix| {
                let operator = if matches!(prefix, Prefix::Minus) { Binary::Subtract } else { Binary::Equal };
                self.combine(operator, Some(Formula::constant(0)), inner, span)
            }),
            ExprKind::Chain(first, rest) => rest.iter().try_fold(self.formula(first)?, |left, (operator, right)| {
                self.combine(*operator, left, self.formula(right)?, span)
            }),
            ExprKind::If(arms) => self.arm(arms)?.map_or(Ok(None), |value| self.formula(value)),
            _ => constant(),
        });
        self.scope.budget.spend(span, self.draft.size() / 4).and(formula)
    }

    /// What the name of the operand `node` means in a formula.
    pub(super) fn value(&self, node: usize, span: Span) -> Outcome<Option<Formula>> {
        match self.draft.nodes[node].case {
            Some(case) => match (&case.value, &case.kind) {
                _ if self.subject == Subject::Encoding => self.first_unnamed(node, span),
                (Some(value), _) => self.draft.env_at(self.scope, Some(node)).formula(value),
                (None, Type::Template(_)) => Ok(None),
                (None, _) => self.first_unnamed(node, span),
            },
            None => self.first_unnamed(node, span),
        }
    }

    /// What `_` means in the case of `node`: its first part without a name, or its own field if it has no parts.
    fn first_unnamed(&self, node: usize, span: Span) -> Outcome<Option<Formula>> {
        let (nodes, own) = (&self.draft.nodes, &self.draft.nodes[node]);
        if let Some(part) = nodes.iter().position(|part| part.parent == Some(node) && part.name.is_none()) {
            return self.scope.budget.nested(span, || self.value(part, span));
        }
        if own.case.is_some_and(|case| matches!(case.kind, Type::Template(_))) {
            return Err(self
                .scope
                .reporter
                .error(span, "this case has no operand without a name for `_` to stand for"));
        }
        let [slot] = &self.draft.fields[own.fields()] else { return Ok(None) };
        let operand = Formula::operand(own.first_field as u8);
        match slot.kind {
            _ if self.subject == Subject::Encoding => Ok(Some(operand)),
            FieldKind::Register(_, Direction::Out) | FieldKind::Implied(_, Direction::Out) => {
                let problem = Problem::error(span, format!("`{}` is only written", slot.name.unwrap_or("_")));
                Err(self
                    .scope
                    .reporter
                    .report(problem.help("to use its old value, declare it with `inout` or `updates`")))
            }
            FieldKind::List { .. } | FieldKind::Word(_) => Ok(None),
            _ => Ok(Some(self.narrowed(operand, own.first_field))),
        }
    }

    /// `formula` as it is seen through the register at `field`. A narrow view shows the low bits, and clears the rest.
    pub(super) fn narrowed(&self, formula: Formula, field: usize) -> Formula {
        let FieldKind::Register(class, _) = self.draft.fields[field].kind else { return formula };
        match self.scope.registers.low_bits(class).filter(|&bits| bits < 64) {
            Some(bits) => formula.apply(Operator::And, Formula::constant((u64::MAX >> (64 - bits)) as i64)),
            None => formula,
        }
    }

    fn is_only_operand(&self, name: &str) -> bool {
        let words = &self.scope.vocabulary;
        let is_other =
            words.labels.contains(name) || words.variables.contains(name) || self.scope.values.get(name).is_some();
        words.operands.contains(name) && !is_other
    }

    fn combine(
        &self,
        operator: Binary,
        left: Option<Formula>,
        right: Option<Formula>,
        span: Span,
    ) -> Outcome<Option<Formula>> {
        let Some((left, right)) = left.zip(right) else { return Ok(None) };
        let size = left.steps.len() + right.steps.len();
        if size > MAX_FORMULA_STEPS {
            return Err(self
                .scope
                .reporter
                .error(span, format!("this formula has more than {MAX_FORMULA_STEPS} steps")));
        }
        self.scope.budget.spend(span, size)?;
        let known = |formula: &Formula| if let [Step::Constant(number)] = *formula.steps { Some(number) } else { None };
        let not = |formula: Formula| formula.apply(Operator::Equal, Formula::constant(0));
        Ok(Some(match (operator, known(&left), known(&right)) {
            // What this shifts in depends on the width of a word.
            (Binary::ShiftRightUnsigned, ..) => left.apply(Operator::ShiftRightUnsigned, right),
            (_, Some(left), Some(right)) => Formula::constant(self.apply(operator, left, right, span)?),
            (Binary::Add | Binary::Subtract, _, Some(0)) | (Binary::Multiply, _, Some(1)) => left,
            (Binary::Add, ..) => left.apply(Operator::Add, right),
            (Binary::Subtract, ..) => left.apply(Operator::Subtract, right),
            (Binary::Multiply, ..) => left.apply(Operator::Multiply, right),
            (Binary::BitAnd, ..) => left.apply(Operator::And, right),
            (Binary::BitOr, ..) => left.apply(Operator::Or, right),
            (Binary::ShiftLeft, ..) => left.apply(Operator::ShiftLeft, right),
            (Binary::ShiftRight, ..) => left.apply(Operator::ShiftRight, right),
            (Binary::Equal, ..) => left.apply(Operator::Equal, right),
            (Binary::NotEqual, ..) => not(left.apply(Operator::Equal, right)),
            (Binary::Less, ..) => left.apply(Operator::Less, right),
            (Binary::Greater, ..) => right.apply(Operator::Less, left),
            (Binary::LessEqual, ..) => not(right.apply(Operator::Less, left)),
            (Binary::GreaterEqual, ..) => not(left.apply(Operator::Less, right)),
            (Binary::And, ..) => not(not(left).apply(Operator::Or, not(right))),
            (Binary::Or, ..) => not(not(left.apply(Operator::Or, right))),
            (Binary::Divide | Binary::Remainder, ..) => {
                return Err(self.scope.reporter.error(span, "a formula cannot divide operands"));
            }
        }))
    }
}
