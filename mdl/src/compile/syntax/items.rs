//! Builds files, blocks, settings, registers and expectations.

use pest::Parser;

use super::ast::*;
use super::expressions::{binary, expression};
use super::tree::Tree;
use super::{Grammar, Rule, errors, instructions, timing};
use crate::Pipeline;
use crate::compile::limits::MAX_OPERANDS;

pub fn file(tree: &Tree<'_>) -> File {
    let import = |tree: &Tree<'_>| match tree.get(Rule::title) {
        Some(title) => Some(Import::Shipped(title.word())),
        None => Some(Import::Path(tree.get(Rule::string)?.string())),
    };
    File {
        imports: tree.all(Rule::import).filter_map(import).collect(),
        blocks: tree.all(Rule::block).filter_map(block).collect(),
    }
}

fn block(tree: &Tree<'_>) -> Option<Block> {
    let body = tree.get(Rule::body)?;
    body.all(Rule::broken).for_each(report_broken);
    let kind = match tree.children.first()?.rule {
        Rule::k_isa => BlockKind::Isa,
        Rule::k_abstract => BlockKind::AbstractCpu,
        _ => BlockKind::Cpu,
    };
    let titles = |rule| tree.all(rule).flat_map(|list| list.all(Rule::title)).map(Tree::word);
    Some(Block {
        kind,
        name: tree.get(Rule::title)?.word(),
        doc: tree.doc(),
        implements: titles(Rule::implements).next(),
        extends: titles(Rule::extends).collect(),
        items: body.all(Rule::item).filter_map(|tree| Some(tree.spanned(item(tree.children.first()?)?))).collect(),
    })
}

/// Parses what was skipped once more, alone, to learn what is wrong with it.
fn report_broken(tree: &Tree<'_>) {
    let (context, start) = (tree.context, tree.span.start as usize);
    if !context.reporter.is_full()
        && let Err(error) = Grammar::parse(Rule::item, &context.text[start..])
    {
        context.reporter.report(errors::explain(context, start, &error));
    }
}

fn item(tree: &Tree<'_>) -> Option<Item> {
    let number = || tree.get(Rule::number).map(Tree::number);
    Some(match tree.rule {
        Rule::pipeline if tree.has(Rule::k_exposed) => Item::Pipeline(Pipeline::Exposed),
        Rule::pipeline => Item::Pipeline(Pipeline::Interlocked),
        Rule::setting if tree.has(Rule::k_issue) => Item::Issue(number()?),
        Rule::setting if tree.has(Rule::k_word) => Item::Word(number()?),
        Rule::setting => Item::ReadLimit(number()?),
        Rule::loop_buffer => Item::LoopBuffer {
            interval: number()?,
            length: tree.after(Rule::k_length)?.number(),
            test: tree.after(Rule::k_test).map(Tree::number),
            has_masks: tree.has(Rule::k_masks),
        },
        Rule::guards => Item::Guards(tree.name()?),
        Rule::sides => {
            Item::Sides(Sides { variable: tree.name()?, labels: tree.all(Rule::side_label).map(Tree::word).collect() })
        }
        Rule::stages => Item::Stages { names: runs(tree.get(Rule::runs)?)?, from: number() },
        Rule::allow => Item::Allow(tree.names()),
        Rule::assembly => {
            Item::Assembly(tree.names().into_iter().zip(tree.all(Rule::string).map(Tree::string)).collect())
        }
        Rule::banks => Item::MemoryBanks { count: number()?, bytes: tree.after(Rule::k_of)?.number() },
        Rule::abi => Item::Abi(tree.each(Rule::abi_rule, |rule| {
            let alignment = rule.get(Rule::number).map(Tree::number);
            Some(AbiRule { role: rule.name()?, registers: runs(rule.get(Rule::runs)?)?, alignment })
        })?),
        Rule::idiom => Item::Idiom(Idiom {
            task: tree.name()?,
            class: tree.after(Rule::k_for).map(Tree::word),
            text: tree.get(Rule::string)?.string(),
        }),
        Rule::const_item => Item::Const(Const { name: tree.name()?, value: expression(tree.get(Rule::expression)?)? }),
        Rule::bank => Item::Bank(Bank {
            name: tree.name()?,
            side: side(tree),
            doc: tree.doc(),
            bits: number()?,
            names: tree.each(Rule::runs, runs)?,
        }),
        Rule::registers => Item::Registers(registers(tree)?),
        Rule::alias => {
            let names = tree.names();
            Item::Aliases(names.as_chunks().0.iter().map(|[new, old]| (new.clone(), old.clone())).collect())
        }
        Rule::reserved => Item::Reserved(runs(tree.get(Rule::runs)?)?),
        Rule::insn => Item::Insn(instructions::insn(tree)?),
        Rule::operand => Item::Operand(instructions::operand(tree)?),
        Rule::expect => Item::Expect(claim(tree.after(Rule::k_expect)?)?),
        _ => timing::item(tree)?,
    })
}

/// The side among the children of `tree`.
pub fn side(tree: &Tree<'_>) -> Option<SideRef> {
    let side = tree.get(Rule::side)?;
    Some(SideRef { label: side.get(Rule::side_label)?.word(), opposite: side.has(Rule::t_tilde) })
}

/// The parameters among the children of `tree`.
pub fn parameters(tree: &Tree<'_>) -> Vec<Name> {
    let names = tree.get(Rule::parameters).map(Tree::names).unwrap_or_default();
    if let Some(excess) = names.get(MAX_OPERANDS) {
        tree.context.reporter.error(excess.span, format!("there are more than {MAX_OPERANDS} parameters"));
    }
    names
}

pub fn reference(tree: &Tree<'_>) -> Option<Reference> {
    let arguments = tree.get(Rule::arguments).and_then(|list| list.each(Rule::expression, expression));
    Some(Reference { name: tree.name()?, side: side(tree), arguments: arguments.unwrap_or_default() })
}

fn runs(tree: &Tree<'_>) -> Option<Runs> {
    let run = |(sign, run): (Option<&Tree<'_>>, &Tree<'_>)| {
        let removed = sign.is_some_and(|sign| sign.rule == Rule::t_minus);
        Some(Run { removed, first: run.name()?, last: run.after(Rule::t_range).map(Tree::word) })
    };
    Some(tree.spanned(tree.joined(Rule::run).map(run).collect::<Option<_>>()?))
}

fn registers(tree: &Tree<'_>) -> Option<Registers> {
    let view = match (tree.get(Rule::join), tree.get(Rule::split)) {
        (Some(join), _) => Some(View::Join {
            count: join.get(Rule::number)?.number(),
            step: join.after(Rule::k_step).map(Tree::number),
        }),
        (_, Some(split)) => Some(View::Split(split.get(Rule::number)?.number())),
        _ => tree.get(Rule::low).and_then(|low| low.get(Rule::number)).map(|bits| View::Low(bits.number())),
    };
    Some(Registers {
        name: tree.name()?,
        doc: tree.doc(),
        members: runs(tree.get(Rule::runs)?)?,
        view,
        names: tree.after(Rule::k_as).and_then(runs),
        written: tree.get(Rule::string).map(Tree::string),
    })
}

fn claim(tree: &Tree<'_>) -> Option<Claim> {
    let mut subjects = tree.each(Rule::subject, |subject| match subject.get(Rule::string) {
        Some(text) => Some(Subject::Assembly(text.string())),
        None => Some(Subject::Class(subject.name()?, subject.after(Rule::t_dot).map(Tree::word))),
    })?;
    let figure = || {
        let comparison = tree.get(Rule::comparison)?;
        let scale = if tree.has(Rule::k_KiB) { 1024 } else { 1 };
        let number = tree.after(Rule::comparison)?.number().value.saturating_mul(scale);
        Some(Figure { comparison: binary(comparison)?.1, number, span: comparison.span.to(tree.span) })
    };
    Some(match tree.rule {
        Rule::claim_latency => {
            let consumer = subjects.pop()?;
            Claim::Latency(subjects.pop()?, consumer, figure()?)
        }
        Rule::claim_cycles => Claim::Cycles(subjects, figure()?),
        Rule::claim_throughput => {
            Claim::Throughput(subjects, figure()?, tree.all(Rule::number).nth(1).map_or(1, |per| per.number().value))
        }
        Rule::claim_tables => Claim::Tables(figure()?),
        _ => {
            let fact = match tree.get(Rule::string) {
                Some(text) => Fact::Valid(text.string()),
                None if tree.has(Rule::k_packet) => Fact::Packet(subjects),
                None => {
                    let name = |register: &Tree<'_>| Some(register.children.first()?.string());
                    Fact::Overlap(name(tree.get(Rule::register)?)?, name(tree.after(Rule::t_comma)?)?)
                }
            };
            Claim::Fact(fact, !tree.has(Rule::t_not))
        }
    })
}
