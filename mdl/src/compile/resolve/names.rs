//! Reports unknown names and cyclic definitions, so that expansion can pass over them in silence.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::mentions::{Mention, Mentions, Role};
use super::{Allowance, Scope, Value};
use crate::compile::diagnostic::{Problem, closest};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::Name;

/// By the place of each definition's name, its mentions of other definitions, with the places of their names.
type Graph<'m, 'a> = BTreeMap<Span, Vec<(&'m Mention<'a>, Span)>>;

pub fn check(scope: &mut Scope<'_>) {
    let mut mentions = Mentions::default();
    scope.lineage.items().for_each(|(_, item)| mentions.item(&item.value));
    (scope.vocabulary, scope.patterns) = (mentions.vocabulary, mentions.patterns);
    let mut graph = Graph::new();
    for mention in &mentions.all {
        if mention.role == Role::Resource && !scope.mentioned.contains(mention.name) {
            scope.mentioned.insert(mention.name.to_owned());
        }
        if !is_known(scope, mention) {
            scope.is_doubtful |= mention.role == Role::Member;
            report_unknown(scope, mention);
        } else if mention.role == Role::Term && scope.vocabulary.labels.contains(mention.name) {
            report_double_meaning(scope, mention);
        } else if let Some((user, used)) = mention.user.zip(definition(scope, mention)) {
            graph.entry(user.span).or_default().push((mention, used));
        }
    }
    break_cycles(scope, &graph);
}

fn is_known(scope: &Scope<'_>, mention: &Mention<'_>) -> bool {
    let (name, words) = (mention.name, &scope.vocabulary);
    match mention.role {
        Role::Term => is_of_form(scope, name) || definition(scope, mention).is_some() || words.operands.contains(name),
        Role::Operand => words.operands.contains(name),
        Role::Label => words.labels.contains(name),
        Role::Member if name.contains('*') => {
            let matching = || scope.matching(&Name { value: name.to_owned(), span: mention.span });
            scope.settings.allows(Allowance::DeadBypasses) || !matching().is_ok_and(|found| found.insns.is_empty())
        }
        Role::Member => matches!(scope.values.get(name), Some(Value::Insn(_) | Value::Group(_))),
        Role::Resource => definition(scope, mention).is_some(),
        Role::Type => definition(scope, mention).or_else(|| scope.registers.declaration(name)).is_some(),
        Role::Registers => scope.registers.declaration(name).is_some(),
    }
}

fn is_of_form(scope: &Scope<'_>, name: &str) -> bool {
    scope.vocabulary.labels.contains(name) || scope.vocabulary.variables.contains(name)
}

/// Where the definition that `mention` stands for has its name.
fn definition(scope: &Scope<'_>, mention: &Mention<'_>) -> Option<Span> {
    match mention.role {
        Role::Term | Role::Member => scope.values.declaration(mention.name),
        Role::Resource => scope.resources.declaration(mention.name),
        Role::Type => scope.operands.declaration(mention.name),
        Role::Operand | Role::Label | Role::Registers => None,
    }
}

/// Labels are declared by their use, so one may have the name of something else. That matters only in a condition.
fn report_double_meaning(scope: &mut Scope<'_>, &Mention { name, span, .. }: &Mention<'_>) {
    if let Some(other) = scope.values.declaration(name) {
        let problem = Problem::error(span, format!("`{name}` has two meanings")).label("this is a label");
        scope.reporter.report_once(name, problem.related(other, "and also this").help("rename one of them"));
        scope.is_doubtful = true;
    }
}

fn report_unknown(scope: &mut Scope<'_>, &Mention { role, name, span, .. }: &Mention<'_>) {
    if !scope.reporter.is_first(name) {
        return;
    }
    let words = &scope.vocabulary;
    let is_member = |name: &&str| matches!(scope.values.get(name), Some(Value::Insn(_) | Value::Group(_)));
    let (what, known): (_, Vec<&str>) = match role {
        Role::Term => {
            let of_forms = words.labels.iter().chain(&words.variables).chain(&words.operands).copied();
            ("name", scope.values.names().chain(of_forms).collect())
        }
        Role::Operand => ("operand", words.operands.iter().copied().collect()),
        Role::Label => ("label", words.labels.iter().copied().collect()),
        Role::Member => ("instruction, class or group", scope.values.names().filter(is_member).collect()),
        Role::Resource => ("unit", scope.resources.names().collect()),
        Role::Type => ("operand type", scope.operands.names().chain(scope.registers.names()).collect()),
        Role::Registers => ("register or register class", scope.registers.names().collect()),
    };
    let problem = match name.contains('*') {
        true => Problem::error(span, format!("`{name}` matches no instruction or class")),
        false => Problem::error(span, format!("unknown {what} `{name}`")),
    };
    let meant = closest(name, known).map(str::to_owned);
    let problem = match way_out(scope, role).filter(|_| meant.is_none() && !name.contains('*')) {
        Some(help) => problem.help(help),
        None => problem.suggest(name, meant.as_deref()),
    };
    scope.reporter.report(problem);
    scope.mentioned.extend(meant);
}

/// The usual cause of an unknown name that is no misspelling.
fn way_out(scope: &Scope<'_>, role: Role) -> Option<&'static str> {
    match role {
        Role::Member if scope.insns.is_empty() => Some("a `cpu` gets the instructions of an `isa` by `cpu NAME: ISA`"),
        Role::Member => Some("an instruction goes by the name after `insn`; a mnemonic is selected by `* if \"add\"`"),
        Role::Type => {
            Some("an operand is `{name: TYPE}`, where the type is a register class, a range, `expr` or an `operand`")
        }
        _ => None,
    }
}

/// A depth-first search. Each cycle is reported, and one of its definitions loses its meaning.
fn break_cycles(scope: &mut Scope<'_>, graph: &Graph<'_, '_>) {
    // For a definition on the path, its position there.
    let mut visited: FxHashMap<Span, Option<usize>> = FxHashMap::default();
    for (&root, edges) in graph {
        if visited.contains_key(&root) {
            continue;
        }
        visited.insert(root, Some(0));
        let mut path = vec![(root, "", edges.iter())];
        while let Some((user, _, edges)) = path.last_mut() {
            let Some(&(mention, used)) = edges.next() else {
                visited.insert(*user, None);
                path.pop();
                continue;
            };
            match (visited.get(&used), graph.get(&used)) {
                (Some(&Some(start)), _) => {
                    report_cycle(scope, mention, used, path[start + 1..].iter().map(|&(_, name, _)| name));
                }
                (None, Some(edges)) => {
                    visited.insert(used, Some(path.len()));
                    path.push((used, mention.name, edges.iter()));
                }
                _ => {}
            }
        }
    }
}

fn report_cycle<'n>(scope: &mut Scope<'_>, closing: &Mention<'n>, start: Span, between: impl Iterator<Item = &'n str>) {
    const SHOWN: usize = 16;
    let name = closing.name;
    let mut ring: Vec<_> = [name].into_iter().chain(between).take(SHOWN + 1).collect();
    if let Some(last) = ring.get_mut(SHOWN) {
        *last = "…";
    }
    let problem =
        Problem::error(start, format!("`{name}` is defined in terms of itself: {} -> {name}", ring.join(" -> ")));
    scope.reporter.report(problem.related(closing.span, "used here"));
    match closing.role {
        Role::Resource => scope.resources.spoil(name),
        Role::Type => scope.operands.spoil(name),
        _ => {
            scope.is_doubtful |= matches!(scope.values.get(name), Some(Value::Group(_)));
            scope.values.spoil(name);
        }
    }
}
