//! Which registers may still be read, and under which condition.
//!
//! Following conditions within a block shows that `moveq r5, r2` and `movne r5, #8` together leave nothing of the old
//! r5, so that it need not be kept.

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use pipewright::code::{Guard, Operand, Role};
use pipewright_mdl::RegSet;
use smallvec::SmallVec;

use crate::gnu::body::{BlockId, Body, Control, Op, StackUse, union};
use crate::gnu::registers::{self, Core, meet};

/// What the code outside a routine reads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interface {
    pub at_call: RegSet,
    pub at_tail_call: RegSet,
    pub at_return: RegSet,
    pub at_end: RegSet,
    /// Whether storing a register that has not been written since entry is no reading of it.
    pub ignores_saves: bool,
    /// Whether a conditional write needs all of an operand's old value if any of it is read later. That is how the
    /// runtime sees a [`Role::Merge`], so the unread half of a D register has to be followed like the other.
    pub merges_whole_operands: bool,
}

impl Interface {
    /// What is read once `op` has run, by the code that it goes to.
    pub fn passed(&self, op: &Op) -> RegSet {
        match op.control {
            Control::Continue | Control::Jump(_) => RegSet::EMPTY,
            Control::Unknown | Control::Call(_) => self.at_call - op.written(),
            Control::TailCall(_) => self.at_tail_call - op.written(),
            Control::Computed => (self.at_tail_call | op.live_after) - op.written(),
            Control::Return => self.at_return - op.written(),
            Control::End => self.at_end,
        }
    }
}

/// Sets [`Op::live_after`], [`Op::merged`] and each block's `live_in`, and returns what is live on entry.
///
/// A call overwrites nothing here. Whatever is read after it goes through it, since the caller may know better than
/// the standard what its callee leaves alone.
pub(crate) fn annotate(core: &Core<'_>, body: &mut Body, interface: &Interface) -> RegSet {
    let mut predecessors: IndexVec<BlockId, SmallVec<[BlockId; 2]>> = index_vec![SmallVec::new(); body.blocks.len()];
    for id in body.blocks.indices() {
        body.successors(id).for_each(|next| predecessors[next].push(id));
    }
    let mut live_in = index_vec![RegSet::EMPTY; body.blocks.len()];
    let mut pending: BTreeSet<BlockId> = body.blocks.indices().collect();
    while let Some(id) = pending.pop_last() {
        let always = body.successors(id).fold(RegSet::EMPTY, |live, next| live | live_in[next]);
        let mut live = Live { always, only: SmallVec::new() };
        body.blocks[id].ops.iter_mut().rev().for_each(|op| live.step_back(core, op, interface));
        if std::mem::replace(&mut live_in[id], live.any()) != live_in[id] {
            pending.extend(&predecessors[id]);
        }
    }
    body.blocks.iter_mut().zip(live_in).for_each(|(block, live)| block.live_in = live);
    body.blocks[Body::ENTRY].live_in
}

/// Whether `operand` is a flag that `op` sets and nothing reads.
pub(crate) fn is_dead_flag(core: &Core<'_>, op: &Op, operand: &Operand) -> bool {
    let is_read = operand.role == Role::Modify && !core.quirks.only_keeps_updated_flags();
    operand.role.writes() && !is_read && meet(registers::units(operand.part), core.flags - op.live_after)
}

struct Live {
    always: RegSet,
    /// What is read only if the flags, as they are now, meet a condition.
    only: SmallVec<[(Guard, RegSet); 2]>,
}

impl Live {
    fn any(&self) -> RegSet {
        self.unless(None)
    }

    /// What is read under some other condition than `condition`.
    fn unless(&self, condition: Option<Guard>) -> RegSet {
        self.only.iter().filter(|only| Some(only.0) != condition).fold(self.always, |live, only| live | only.1)
    }

    fn under(&mut self, condition: Option<Guard>) -> &mut RegSet {
        let Some(condition) = condition else { return &mut self.always };
        let position = self.only.iter().position(|only| only.0 == condition).unwrap_or_else(|| {
            self.only.push((condition, RegSet::EMPTY));
            self.only.len() - 1
        });
        &mut self.only[position].1
    }

    fn step_back(&mut self, core: &Core<'_>, op: &mut Op, interface: &Interface) {
        let (condition, written) = (op.inst.guard, op.written());
        op.live_after = self.any();
        if meet(written, core.flags) || matches!(op.control, Control::Call(_) | Control::Unknown) {
            (self.always, self.only) = (op.live_after, SmallVec::new());
        }
        match condition {
            Some(condition) => {
                op.merged = written & self.unless(Some(condition));
                if interface.merges_whole_operands {
                    let is_merged = |output: &&Operand| meet(registers::units(output.part), op.merged);
                    let whole = union(op.inst.outputs().filter(is_merged));
                    *self.under(Some(Guard { negated: !condition.negated, ..condition })) |= whole - op.merged;
                    op.merged |= whole;
                }
                let always = self.always;
                self.always = always - written;
                *self.under(Some(Guard { negated: !condition.negated, ..condition })) |= always & written;
                let own = self.under(Some(condition));
                *own = *own - written;
            }
            None => {
                self.always = self.always - written;
                self.only.iter_mut().for_each(|only| only.1 = only.1 - written);
            }
        }
        let is_save = interface.ignores_saves && matches!(op.stack, StackUse::Access { is_save: true, .. });
        let is_read = |operand: &&Operand| {
            matches!(operand.role, Role::Read | Role::Modify) && !is_save && !is_dead_flag(core, op, operand)
        };
        *self.under(condition) |= union(op.inst.operands.iter().filter(is_read));
        self.always |= union(op.inst.operands.iter().filter(|operand| operand.role == Role::Guard));
        self.always |= interface.passed(op);
    }
}
