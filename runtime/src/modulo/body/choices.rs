//! Two writes of one variable under opposite guards, which is how an if/else looks once it has predicates.
//!
//! Taken one by one, each keeps the old value in case its guard fails, and the second waits for the first. But
//! exactly one of them runs. So the old value is dead unless they read it, and on an exposed pipeline both may read it
//! and land in the same cycle.

use super::{Body, End, OpId};
use crate::code::{Guard, Part, Role};
use crate::graph::Mode;

impl Body<'_> {
    /// Finds the pairs, and ends the life of each old value that one of them is sure to replace. If they may `overlap`,
    /// the second of each is marked as [`Op::is_otherwise`](super::Op::is_otherwise).
    pub(super) fn find_choices(&mut self, overlap: bool) {
        let overlap = overlap && self.machine.is_exposed() && self.mode == Mode::Pipelined;
        for op in self.ops.indices() {
            let Some(first) = self.opposite(op).filter(|first| !self.ops[first.op].is_otherwise) else { continue };
            let part = self.operand(first).part;
            // If nothing from the first write to the second reads the variable, the first need not keep its old value.
            let between = self.ops[first.op + 1..=op].iter().flat_map(|op| &op.inst.operands);
            if !between.filter(|operand| operand.role != Role::Merge).any(|operand| operand.part.overlaps(part)) {
                let role = &mut self.ops[first.op].inst.operands[first.operand].role;
                *role = if *role == Role::Merge { Role::Write } else { *role };
            }
            self.ops[op].is_otherwise = overlap;
        }
    }

    /// The write that comes last before the one of `op` to the same variable, if its guard is the opposite.
    fn opposite(&self, op: OpId) -> Option<End> {
        let keeps_old = self.ops[op].inst.outputs().all(|operand| operand.role.needs_value());
        let (part, guard, predicate) = self.guarded_write(op).filter(|_| keeps_old)?;
        let writes = |op: OpId, part: Part| self.ops[op].inst.outputs().any(|operand| operand.part.overlaps(part));
        let first = self.ops.indices().take(op.index()).rfind(|&other| writes(other, part))?;
        let is_opposite = self.guarded_write(first)? == (part, Guard { negated: !guard.negated, ..guard }, predicate)
            && (first.index()..op.index()).all(|other| !writes(OpId::new(other), predicate));
        let operand = self.ops[first].inst.operands.iter().position(|operand| operand.role.writes())?;
        is_opposite.then_some(End { op: first, operand })
    }

    /// What `op` writes, its guard, and what that tests, if it has one of each and both are variables.
    fn guarded_write(&self, op: OpId) -> Option<(Part, Guard, Part)> {
        let inst = &self.ops[op].inst;
        let only = |is_wanted: fn(Role) -> bool| {
            let mut parts = inst.operands.iter().filter(|operand| is_wanted(operand.role)).map(|operand| operand.part);
            parts.next().filter(|part| parts.next().is_none() && self.function[part.value].register.is_none())
        };
        Some((only(Role::writes)?, inst.guard?, only(|role| role == Role::Guard)?))
    }

    /// The fewest cycles from `first` to `second`, its opposite, such that whatever waits for one need not wait for both.
    pub(super) fn opposite_latency(&self, first: End, second: End) -> i32 {
        let pairs = self.ports_of(first).flat_map(|first| self.ports_of(second).map(move |second| (first, second)));
        pairs.map(|(first, second)| self.ports.keeping_pace(first, second)).max().unwrap_or(0)
    }
}
