//! Builds instructions, operands and effects.

use super::Rule;
use super::ast::*;
use super::expressions::{arms, expression, guard, integer, window};
use super::items::{parameters, reference, side};
use super::tree::Tree;
use crate::Direction;

pub fn insn(tree: &Tree<'_>) -> Option<Insn> {
    Some(Insn {
        name: tree.name()?,
        side: side(tree),
        doc: tree.doc(),
        mnemonics: tree.each(Rule::mnemonic, mnemonic)?,
        syntaxes: tree.get(Rule::syntaxes)?.each(Rule::syntax, case)?,
        effects: effects(tree)?,
        timing: Vec::new(),
    })
}

pub fn operand(tree: &Tree<'_>) -> Option<Operand> {
    let uniform = tree.has(Rule::k_uniform);
    Some(Operand { name: tree.name()?, uniform, parameters: parameters(tree), cases: cases(tree)? })
}

fn mnemonic(tree: &Tree<'_>) -> Option<Mnemonic> {
    let option = |tree: &Tree<'_>| tree.get(Rule::mnemonic).map_or(Some(tree.spanned(Vec::new())), mnemonic);
    let attribute = |tree: &Tree<'_>| Some((tree.name()?, tree.get(Rule::integer).and_then(integer)));
    let part = |part: &Tree<'_>| {
        Some(match part.rule {
            Rule::fragment => MnemonicPart::Text(part.text().to_ascii_lowercase()),
            Rule::options => MnemonicPart::Options { variable: part.name(), options: part.each(Rule::option, option)? },
            _ => MnemonicPart::Attributes(part.each(Rule::attribute, attribute)?),
        })
    };
    Some(tree.spanned(tree.children.iter().map(part).collect::<Option<_>>()?))
}

/// The cases among the children of `tree`.
fn cases(tree: &Tree<'_>) -> Option<Vec<Case>> {
    tree.get(Rule::cases)?.each(Rule::case, case)
}

fn case(tree: &Tree<'_>) -> Option<Case> {
    let kind = tree.get(Rule::template).or_else(|| tree.get(Rule::type_of)?.children.first())?;
    Some(Case {
        span: kind.span,
        labels: tree.each(Rule::label, Tree::name)?,
        kind: type_of(kind)?,
        condition: guard(tree),
        value: tree.after(Rule::t_yields).and_then(expression),
        effects: effects(tree)?,
    })
}

fn type_of(tree: &Tree<'_>) -> Option<Type> {
    Some(match tree.rule {
        Rule::template => Type::Template(tree.children.iter().filter_map(template_part).collect()),
        Rule::k_expr => Type::Expression,
        Rule::tested => Type::Tested(expression(tree.get(Rule::expression)?)?),
        Rule::words => {
            let words = tree.children.iter().filter(|word| matches!(word.rule, Rule::fragment | Rule::string));
            Type::Words(words.map(|word| word.string().value).collect())
        }
        Rule::list => Type::List {
            class: reference(tree.get(Rule::reference)?)?,
            lengths: Box::new(range(tree.after(Rule::t_comma)?)?),
            stride: tree.after(Rule::k_step).and_then(expression),
            suffix: tree.get(Rule::string).map(|suffix| suffix.string().value).unwrap_or_default(),
            wraps: tree.has(Rule::k_wraps),
        },
        Rule::reference => Type::Named(reference(tree)?),
        _ => Type::Range(range(tree)?),
    })
}

/// A range, or the one number of an expression.
fn range(tree: &Tree<'_>) -> Option<Range> {
    Some(match tree.rule {
        Rule::range => {
            Range { bounds: window(tree, Rule::tight)?, step: tree.after(Rule::k_step).and_then(expression) }
        }
        _ => Range { bounds: Window { first: expression(tree)?, last: None }, step: None },
    })
}

fn template_part(tree: &Tree<'_>) -> Option<TemplatePart> {
    match tree.rule {
        Rule::literal => Some(TemplatePart::Literal(tree.string().value)),
        Rule::unit_hole => Some(TemplatePart::Unit),
        Rule::hole => Some(TemplatePart::Hole(Hole {
            direction: direction(tree),
            name: tree.get(Rule::label).and_then(Tree::name),
            cases: cases(tree)?,
        })),
        _ => None,
    }
}

fn direction(tree: &Tree<'_>) -> Option<Direction> {
    tree.children.iter().find_map(|keyword| match keyword.rule {
        Rule::k_reads => Some(Direction::In),
        Rule::k_out | Rule::k_writes => Some(Direction::Out),
        Rule::k_inout | Rule::k_updates => Some(Direction::InOut),
        _ => None,
    })
}

/// The effects among the children of `tree`.
fn effects(tree: &Tree<'_>) -> Option<Vec<Effect>> {
    tree.get(Rule::effects).map_or(Some(Vec::new()), |effects| effects.each(Rule::effect, effect))
}

fn effect(tree: &Tree<'_>) -> Option<Effect> {
    let head = tree.children.first()?;
    let kind = match head.rule {
        Rule::result => {
            let value = head.children.get(2..)?;
            let span = value.first()?.span.to(head.span);
            EffectKind::Result(head.name()?, Spanned { value: ExprKind::If(arms(value, expression)?), span })
        }
        Rule::implied => EffectKind::Implied {
            direction: direction(head)?,
            registers: head.each(Rule::reference, reference)?,
            name: head.name(),
        },
        Rule::transfer => EffectKind::Transfer {
            is_store: head.has(Rule::k_stores),
            bytes: expression(head.get(Rule::expression)?)?,
            address: head.after(Rule::k_at).and_then(expression),
        },
        Rule::swaps => EffectKind::Swaps(head.name()?, head.after(Rule::t_comma)?.word()),
        Rule::branch => EffectKind::Branch(head.name()?, head.after(Rule::k_when).and_then(expression)),
        Rule::call => EffectKind::Call(head.name()?),
        Rule::tag => EffectKind::Tags(head.names()),
        Rule::early => EffectKind::Early(head.name()?),
        Rule::reach => EffectKind::Reach(expression(head.after(Rule::k_reach)?)?),
        Rule::compares => EffectKind::Compares(expression(head.after(Rule::k_compares)?)?),
        Rule::size => {
            EffectKind::Size(expression(head.get(Rule::atom)?)?, head.after(Rule::k_when).and_then(expression))
        }
        _ => EffectKind::Barrier,
    };
    Some(Guarded { kind, condition: guard(tree), span: head.span })
}
