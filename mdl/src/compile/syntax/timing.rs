//! Builds units, reservations, timing rules, sets and bypasses.

use super::Rule;
use super::ast::*;
use super::expressions::{arms, expression, guard, window};
use super::items::{parameters, reference, side};
use super::tree::Tree;
use crate::{Choice, ConstraintKind};

pub fn item(tree: &Tree<'_>) -> Option<Item> {
    let statements = || tree.each(Rule::statement, statement);
    let own_set = || set(tree.get(Rule::set)?);
    Some(match tree.rule {
        Rule::unit => Item::Units(units(tree)?),
        Rule::let_item => {
            let value = reservation(tree.get(Rule::reservation)?)?;
            Item::Let(Let { name: tree.name()?, parameters: parameters(tree), value })
        }
        Rule::constraint => Item::Constraint(constraint(tree)?),
        Rule::class => Item::Insn(Insn {
            name: tree.name()?,
            side: side(tree),
            doc: tree.doc(),
            mnemonics: Vec::new(),
            syntaxes: Vec::new(),
            effects: Vec::new(),
            timing: statements()?,
        }),
        Rule::time => Item::Time(own_set()?, statements()?),
        Rule::group => Item::Group(Group { name: tree.name()?, set: own_set()? }),
        Rule::unsupported => Item::Unsupported(own_set()?),
        _ => Item::Bypass(Bypass {
            from: tree.get(Rule::ends)?.each(Rule::end, end)?,
            to: tree.after(Rule::t_arrow)?.each(Rule::end, end)?,
            is_stall: tree.has(Rule::k_stall),
            cycles: tree.get(Rule::number)?.number(),
        }),
    })
}

fn units(tree: &Tree<'_>) -> Option<Vec<Unit>> {
    let (doc, is_private) = (tree.doc(), tree.has(Rule::k_private));
    tree.each(Rule::unit_name, |unit| {
        let spelling = unit.get(Rule::string).map(|text| text.string().value).unwrap_or_default();
        Some(Unit { name: unit.name()?, side: side(unit), spelling, doc: doc.clone(), is_private })
    })
}

fn reservation(tree: &Tree<'_>) -> Option<Reservation> {
    let kind = match (tree.rule, &tree.children[..]) {
        (Rule::k_nothing, _) => ReservationKind::Nothing,
        (Rule::reference, _) => ReservationKind::Named(reference(tree)?),
        (_, [only]) => return reservation(only),
        (Rule::reservation, parts) => ReservationKind::If(arms(parts, reservation)?),
        (Rule::sequence, _) => ReservationKind::Sequence(tree.each(Rule::choice, reservation)?),
        (Rule::choice, _) => {
            let choice = |sign: &Tree<'_>| if sign.rule == Rule::t_bar { Choice::Open } else { Choice::FirstFit };
            let option = |(sign, option): (Option<&Tree<'_>>, _)| {
                Some((sign.map(|sign| sign.spanned(choice(sign))), reservation(option)?))
            };
            ReservationKind::Choice(tree.joined(Rule::together).map(option).collect::<Option<_>>()?)
        }
        (Rule::together, _) => {
            let part = |(sign, part): (Option<&Tree<'_>>, _)| {
                Some((sign.is_some_and(|sign| sign.rule == Rule::t_ampersand), reservation(part)?))
            };
            ReservationKind::Together(tree.joined(Rule::placed).map(part).collect::<Option<_>>()?)
        }
        (_, parts) => {
            let inner = reservation(tree.get(Rule::reservation).or(parts.first())?)?;
            let placement = |part: &Tree<'_>| match part.rule {
                Rule::repeat => Some(Placement::Repeat(expression(part.get(Rule::atom)?)?)),
                Rule::delay => Some(Placement::Delay(window(part, Rule::atom)?)),
                _ => None,
            };
            ReservationKind::Placed(Box::new(inner), parts.iter().filter_map(placement).collect())
        }
    };
    Some(tree.spanned(kind))
}

fn constraint(tree: &Tree<'_>) -> Option<Constraint> {
    let references = |list: &Tree<'_>| list.each(Rule::reference, reference);
    let kind = if tree.has(Rule::k_presence) { ConstraintKind::Presence } else { ConstraintKind::Absence };
    Some(Constraint {
        kind: (!tree.has(Rule::k_exclusion)).then_some(kind),
        includes_own: tree.has(Rule::k_final),
        units: references(tree.get(Rule::unit_list)?)?,
        patterns: tree.get(Rule::patterns)?.each(Rule::unit_pattern, references)?,
    })
}

fn statement(tree: &Tree<'_>) -> Option<Statement> {
    let head = tree.children.first()?;
    let windows = || {
        head.each(Rule::window, |tree| {
            Some((tree.all(Rule::port).map(Tree::word).collect(), window(tree, Rule::expression)?))
        })
    };
    let kind = match head.rule {
        Rule::k_use => StatementKind::Use(reservation(tree.get(Rule::reservation)?)?),
        Rule::k_also => StatementKind::Also(reservation(tree.get(Rule::reservation)?)?),
        Rule::moves if head.has(Rule::k_read) => StatementKind::Read(windows()?),
        Rule::moves => StatementKind::Write(windows()?),
        Rule::latency => StatementKind::Latency(
            head.each(Rule::port_cycles, |tree| Some((tree.name(), expression(tree.get(Rule::expression)?)?)))?,
        ),
        Rule::delay_slots => StatementKind::Delay(expression(head.get(Rule::expression)?)?),
        Rule::writeback => StatementKind::Writeback(window(head, Rule::expression)?),
        Rule::k_stepwise => StatementKind::Stepwise,
        _ => StatementKind::Provides(head.names(), head.get(Rule::reference).and_then(reference)),
    };
    Some(Guarded { kind, condition: guard(tree), span: tree.span })
}

fn set(tree: &Tree<'_>) -> Option<Set> {
    let part = |(sign, subset): (Option<&Tree<'_>>, &Tree<'_>)| {
        let subset = match subset.get(Rule::pattern) {
            Some(pattern) => Subset::Pattern(pattern.word()),
            None => Subset::Nested(set(subset.get(Rule::set)?)?),
        };
        Some((sign.is_some_and(|sign| sign.rule == Rule::t_minus), subset))
    };
    let parts = tree.joined(Rule::subset).map(part).collect::<Option<_>>()?;
    Some(Set { span: tree.span, parts, condition: guard(tree) })
}

fn end(tree: &Tree<'_>) -> Option<End> {
    Some(End { set: set(tree)?, operand: tree.name() })
}
