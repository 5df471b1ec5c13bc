//! What the two versions of a routine have to agree on.

use pipewright_mdl::RegSet;

use super::Version;
use crate::gnu::analysis::liveness::{self, Interface};
use crate::gnu::body::{Body, Op, StackUse};
use crate::gnu::registers::{Core, only};
use crate::gnu::restrictions::Restrictions;

/// The registers that are compared where control leaves, and how memory is looked at.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The registers that either names. No other can differ.
    pub named: RegSet,
    pub at_call: RegSet,
    pub at_return: RegSet,
    pub at_tail_call: RegSet,
    /// At a jump through a table.
    pub at_case: RegSet,
    pub reserved: RegSet,
    pub is_private: bool,
    /// Whether the arguments on the stack are only read.
    pub has_constant_arguments: bool,
    pub keeps_pairs: bool,
    pub is_ordered: bool,
}

impl Terms {
    /// With a shared frame.
    pub fn of(before: &Version<'_>, after: &Version<'_>, restrictions: &Restrictions) -> Self {
        let (core, body) = (before.context.core, &before.body);
        let (abi, sp, link, everything) = (core.abi, only(core.sp), only(core.link), core.everything());
        let named = (body.all(Op::named) | after.body.all(Op::named) | sp | link) & everything;
        let is_open = body.is_private || body.caution.is_some();
        let keeps_all = is_open || restrictions.keeps_registers_at_exits;
        let results = if keeps_all || body.has_more_results { everything } else { abi.results | abi.preserved | sp };
        let at_return = (results | restrictions.reserved) - if is_open { RegSet::EMPTY } else { link };
        let at_call = if keeps_all { everything - link } else { abi.arguments | sp | restrictions.reserved };
        let terms = Self {
            named,
            at_call: at_call & named,
            at_return: at_return & named,
            at_tail_call: (at_call | at_return | link) & named,
            at_case: named,
            reserved: restrictions.reserved,
            is_private: false,
            has_constant_arguments: false,
            keeps_pairs: restrictions.keeps_pairs,
            is_ordered: restrictions.is_ordered,
        };
        Self { at_case: (terms.at_tail_call | terms.live_at_cases(core, body)) - core.symbolic, ..terms }
    }

    /// What the blocks of `body` that a table names may read.
    fn live_at_cases(&self, core: &Core<'_>, body: &Body) -> RegSet {
        if body.cases.is_empty() {
            return RegSet::EMPTY;
        }
        let (&Self { at_call, at_return, at_tail_call, .. }, mut body) = (self, body.clone());
        liveness::annotate(core, &mut body, &Interface { at_call, at_return, at_tail_call, ..Interface::default() });
        body.cases.iter().fold(RegSet::EMPTY, |live, &case| live | body.blocks[case].live_in)
    }

    /// The same with private frames. Then a callee sees another sp, and no one the `stale` addresses in the frame.
    pub fn private(&self, core: &Core<'_>, stale: RegSet, bodies: [&Body; 2]) -> Self {
        let changes_argument = |op: &Op| match (op.stack, &op.inst.memory) {
            (StackUse::Access { offset, .. }, Some(access)) => access.is_store && offset + i32::from(access.bytes) > 0,
            _ => false,
        };
        let meaningless = (stale - core.abi.preserved) | core.flags;
        Self {
            at_call: self.at_call - only(core.sp),
            at_return: self.at_return - meaningless,
            at_tail_call: self.at_tail_call - meaningless,
            is_private: true,
            has_constant_arguments: !bodies.iter().flat_map(|body| body.ops()).any(changes_argument),
            ..*self
        }
    }
}
