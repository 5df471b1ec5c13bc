//! Works out the calling convention.

use super::views::{Bits, Views};
use crate::compile::diagnostic::{Problem, Reporter};
use crate::compile::resolve::{Lineage, choose, within};
use crate::compile::syntax::ast::Item;
use crate::{Abi, RegSet, Register};

/// What a line of an `abi` says of its registers.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Arguments,
    Results,
    Preserved,
    Frame,
    Platform,
    Stack,
    Link,
    Zero,
    Counter,
}

const ROLES: [(&str, Role); 9] = [
    ("arguments", Role::Arguments),
    ("results", Role::Results),
    ("preserved", Role::Preserved),
    ("frame", Role::Frame),
    ("platform", Role::Platform),
    ("stack", Role::Stack),
    ("link", Role::Link),
    ("zero", Role::Zero),
    ("counter", Role::Counter),
];

/// The last `abi` of the `lineage`, if there is one and it is sound.
pub fn resolve(
    lineage: &Lineage<'_>,
    views: &mut Views<'_>,
    register: impl Fn(Bits) -> Register,
    reporter: &Reporter,
) -> Option<Abi> {
    let declared = lineage.items().filter_map(|(_, item)| match &item.value {
        Item::Abi(rules) => Some((rules, item.span)),
        _ => None,
    });
    let ((rules, span), errors) = (declared.last()?, reporter.errors());
    let (mut members, mut alignment): (Vec<(Role, Bits)>, _) = (Vec::new(), None);
    for rule in rules {
        let (Some(role), Ok(named)) = (choose(&rule.role, &ROLES, "role", reporter), views.list(&rule.registers))
        else {
            continue;
        };
        members.extend(named.into_iter().map(|bits| (role, bits)));
        let is_single = matches!(role, Role::Stack | Role::Link | Role::Zero | Role::Counter);
        if is_single && members.iter().filter(|member| member.0 == role).count() != 1 {
            reporter.error(rule.registers.span, format!("`{}` takes one register", rule.role.value));
        }
        match &rule.alignment {
            Some(bytes) if role != Role::Stack => _ = reporter.error(bytes.span, "only the `stack` has an alignment"),
            Some(bytes) => alignment = within(bytes, 1..=4096, "an alignment", reporter).ok(),
            None => {}
        }
    }
    let with = |role: Role| members.iter().filter(move |member| member.0 == role).map(|member| member.1);
    let set = |role: Role| -> RegSet { with(role).flat_map(|bits| register(bits).units()).collect() };
    let one = |role: Role| with(role).next().map(&register);
    let in_part = || with(Role::Preserved).filter(|bits| bits.low_bits.is_some());
    if reporter.errors() > errors {
        return None;
    }
    let (Some(stack), Some(link), Some(alignment)) = (one(Role::Stack), one(Role::Link), alignment) else {
        let problem = Problem::error(span, "an `abi` needs a stack pointer with its alignment, and a link register");
        reporter.report(problem.help("add lines such as `stack sp align 16;` and `link ra;`"));
        return None;
    };
    Some(Abi {
        arguments: set(Role::Arguments),
        results: set(Role::Results),
        preserved: set(Role::Preserved),
        partly_preserved: in_part().flat_map(|bits| register(bits).units()).collect(),
        part_bits: in_part().filter_map(|bits| bits.low_bits).min().unwrap_or(0),
        stack,
        alignment: alignment as u16,
        link,
        zero: one(Role::Zero),
        counter: one(Role::Counter),
        frame: set(Role::Frame),
        platform: set(Role::Platform),
    })
}
