//! Which instructions a set can hold, before any form is at hand to settle its conditions.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{InsnId, Scope, Value};
use crate::compile::diagnostic::Outcome;
use crate::compile::syntax::ast::{Group, Name, Set, Subset};

/// The instructions of which a set may hold some forms.
#[derive(Default)]
pub struct Members {
    /// Sorted.
    pub insns: Vec<InsnId>,
    /// Whether it depends on a condition which of their forms it holds.
    pub is_conditional: bool,
}

impl Scope<'_> {
    pub fn members(&self, set: &Set) -> Outcome<Members> {
        self.budget.nested(set.span, || {
            let (mut insns, mut is_conditional) = (BTreeSet::new(), set.condition.is_some());
            for (removed, subset) in &set.parts {
                let part = match subset {
                    Subset::Pattern(pattern) => self.matching(pattern)?,
                    Subset::Nested(set) => Rc::new(self.members(set)?),
                };
                self.budget.spend(set.span, part.insns.len())?;
                is_conditional |= part.is_conditional;
                if !removed {
                    insns.extend(&part.insns);
                } else if !part.is_conditional {
                    part.insns.iter().for_each(|insn| _ = insns.remove(insn));
                }
            }
            Ok(Members { insns: insns.into_iter().collect(), is_conditional })
        })
    }

    pub fn group(&self, group: &Group) -> Outcome<Rc<Members>> {
        if let Some(members) = self.groups.borrow().get(&group.name.span) {
            return Ok(members.clone());
        }
        let members = Rc::new(self.members(&group.set)?);
        self.groups.borrow_mut().insert(group.name.span, members.clone());
        Ok(members)
    }

    pub(super) fn matching(&self, pattern: &Name) -> Outcome<Rc<Members>> {
        let insns = match self.values.get(&pattern.value) {
            Some(Value::Group(group)) => return self.group(group),
            Some(Value::Insn(insn)) => vec![insn],
            _ if pattern.value.contains('*') => {
                self.budget.spend(pattern.span, self.insns.len() * (1 + pattern.value.len() / 16))?;
                (0..self.insns.len()).filter(|&insn| fits(&pattern.value, &self.insns[insn].name.value)).collect()
            }
            _ => Vec::new(),
        };
        Ok(Rc::new(Members { insns, is_conditional: false }))
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for any characters.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((prefix, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let inner = text.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    inner.is_some_and(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).is_some())
}
