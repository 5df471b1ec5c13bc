//! Builds expressions.

use super::Rule;
use super::ast::*;
use super::tree::Tree;

/// Builds any of the grammar's levels of expression.
pub fn expression(tree: &Tree<'_>) -> Option<Expr> {
    let kind = match (tree.rule, &tree.children[..]) {
        (Rule::number, _) => ExprKind::Number(tree.number().value),
        (Rule::name, _) => ExprKind::Name(tree.text().to_owned()),
        (Rule::string, _) => ExprKind::Pattern(tree.string().value.to_ascii_lowercase()),
        (Rule::member, [operand, label]) => ExprKind::Member(operand.word(), label.word()),
        (Rule::integer, _) => ExprKind::Number(integer(tree)?),
        (_, [only]) | (Rule::atom, [_, only, _]) => return expression(only),
        (Rule::atom, [function, arguments]) => {
            ExprKind::Call(function.word(), arguments.each(Rule::expression, expression)?)
        }
        (Rule::term, [prefixes @ .., atom]) => {
            let prefix = |sign: &Tree<'_>| if sign.rule == Rule::t_minus { Prefix::Minus } else { Prefix::Not };
            ExprKind::Prefixed(prefixes.iter().rev().map(prefix).collect(), Box::new(expression(atom)?))
        }
        (Rule::chain | Rule::tight, parts) => return chain(parts),
        (_, parts) => ExprKind::If(arms(parts, expression)?),
    };
    Some(tree.spanned(kind))
}

/// Terms with operators between them, grouped at the loosest of those.
fn chain(parts: &[Tree<'_>]) -> Option<Expr> {
    let Some(loosest) = parts.iter().filter_map(binary).map(|(level, _)| level).min() else {
        return expression(parts.first()?);
    };
    let splits = |part: &Tree<'_>| binary(part).filter(|&(level, _)| level == loosest).map(|(_, operator)| operator);
    let mut operands = parts.split(|part| splits(part).is_some()).map(chain);
    let first = operands.next()??;
    let rest = parts.iter().filter_map(splits).zip(operands).map(|(operator, operand)| Some((operator, operand?)));
    let value = ExprKind::Chain(Box::new(first), rest.collect::<Option<_>>()?);
    Some(Spanned { value, span: parts.first()?.span.to(parts.last()?.span) })
}

/// The precedence and the meaning of an operator.
pub fn binary(tree: &Tree<'_>) -> Option<(usize, Binary)> {
    if !matches!(tree.rule, Rule::operator | Rule::comparison) {
        return None;
    }
    let find = |(level, operators): (usize, &&[(&str, Binary)])| {
        operators.iter().find(|(text, _)| *text == tree.text()).map(|&(_, operator)| (level, operator))
    };
    Binary::LEVELS.iter().enumerate().find_map(find)
}

/// `a if c else b if d else …`
pub fn arms<T>(parts: &[Tree<'_>], build: impl Fn(&Tree<'_>) -> Option<T>) -> Option<Vec<Arm<T>>> {
    let arm = |arm: &[Tree<'_>]| Some(Arm { value: build(arm.first()?)?, condition: arm.get(2).and_then(expression) });
    parts.split(|part| part.rule == Rule::k_else).map(arm).collect()
}

/// The trailing `if` among the children of `tree`.
pub fn guard(tree: &Tree<'_>) -> Option<Expr> {
    expression(tree.get(Rule::guard).or(tree.get(Rule::case_guard))?.after(Rule::k_if)?)
}

/// The first child of `rule`, up to what follows a `..`.
pub fn window(tree: &Tree<'_>, rule: Rule) -> Option<Window> {
    Some(Window { first: expression(tree.get(rule)?)?, last: tree.after(Rule::t_range).and_then(expression) })
}

pub fn integer(tree: &Tree<'_>) -> Option<i64> {
    let magnitude = tree.get(Rule::number)?.number().value;
    Some(if tree.has(Rule::t_minus) { -magnitude } else { magnitude })
}
