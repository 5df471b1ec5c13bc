//! Takes the frame out of a routine: its slots become values, and saving and restoring registers disappears.
//!
//! Afterwards sp never moves. Only arguments on the stack are still reached through it.

use pipewright::code::{Inst, Part, Space, Value};
use pipewright_mdl::RegSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arm::analysis::liveness::{self, Interface};
use crate::arm::body::{Body, Control, Op, StackUse, Text};
use crate::arm::decode;
use crate::arm::lower::Copies;
use crate::arm::registers::{self, Arm, LR, MACHINE, PC, meet};

/// `body` must have [slots that can be promoted](crate::arm::analysis::stack). It is of no use after `None`.
pub(super) fn run(arm: &Arm<'_>, body: &mut Body, copies: &Copies, interface: &Interface) -> Option<()> {
    // Thumb's short way to step an address in the frame sets the flags, which then mean nothing to a caller.
    let (at_return, at_tail_call) = (interface.at_return - arm.flags(), interface.at_tail_call - arm.flags());
    liveness::annotate(arm, body, &Interface { at_return, at_tail_call, ..*interface });
    let changes_arguments = body.ops().any(|op| match (op.stack, &op.inst.memory) {
        (StackUse::Access { offset, .. }, Some(access)) => access.is_store && offset + i32::from(access.bytes) > 0,
        _ => false,
    });
    let mut slots = Slots { arm, copies, changes_arguments, values: FxHashMap::default(), classes: Vec::new() };
    body.rewrite(|op, ops| {
        match op.stack {
            StackUse::None if op.control != Control::Return => ops.push(Op { is_described: false, ..op }),
            StackUse::Address if meet(op.written(), op.live_after & arm.flags()) => return None,
            stack => {
                if let StackUse::Access { offset, .. } = stack {
                    slots.access(&op, offset, ops)?;
                }
                if op.control == Control::Return {
                    // The frame that is built later chooses the instruction.
                    let class = decode::assemble(arm, "bx lr", &[])?.class;
                    ops.push(Op { control: Control::Return, is_pinned: true, ..op.replaced(arm, Inst::new(class)) });
                }
            }
        }
        Some(())
    })?;
    body.slots = slots.classes;
    drop_dead_copies(arm, body, interface);
    Some(())
}

struct Slots<'a> {
    arm: &'a Arm<'a>,
    copies: &'a Copies,
    changes_arguments: bool,
    /// By offset, size and bank.
    values: FxHashMap<(i32, u8, bool), Value>,
    classes: Vec<pipewright_mdl::RegClassId>,
}

impl Slots<'_> {
    /// Adds an instruction for each register that `op` moves.
    fn access(&mut self, op: &Op, mut offset: i32, ops: &mut Vec<Op>) -> Option<()> {
        let (arm, access) = (self.arm, op.inst.memory.as_ref()?);
        let restored = if op.leaves() { arm.callee_saved() | arm.cores([LR, PC]) } else { RegSet::EMPTY };
        for part in decode::data(&op.inst).map(|operand| operand.part) {
            let (at, is_core) = (offset, arm.core_of(part).is_some());
            offset += 4 * i32::from(part.lanes);
            if meet(registers::units(part), restored) {
                continue;
            } else if at < 0 {
                let slot = self.slot(at, part.lanes, is_core).filter(|_| offset <= 0)?;
                let (to, from) = if access.is_store { (slot, part) } else { (part, slot) };
                ops.push(op.replaced(arm, self.copies.copy(to, from, is_core, op.inst.guard.is_some())?));
                continue;
            }
            let operation = match (op.operation(), is_core, access.is_store) {
                (Some(narrow), ..) if access.bytes < 4 => narrow,
                (_, true, false) => "ldr",
                (_, true, true) => "str",
                (_, false, false) => "vldr",
                (_, false, true) => "vstr",
            };
            let name = arm.name(pipewright_mdl::Register { first: registers::first(part), lanes: part.lanes });
            let mut inst = decode::assemble(arm, &format!("{operation} {name}, [sp, #{at}]"), &[])?;
            inst.memory.as_mut()?.space = if self.changes_arguments { access.space } else { Space::Constant };
            ops.push(op.replaced(arm, inst));
        }
        Some(())
    }

    fn slot(&mut self, offset: i32, lanes: u8, is_core: bool) -> Option<Part> {
        let class = if is_core {
            self.arm.r_class
        } else {
            *[self.arm.s_class, self.arm.d_class].get(usize::from(lanes) - 1)?
        };
        let value = *self.values.entry((offset, lanes, is_core)).or_insert_with(|| {
            self.classes.push(class);
            Value::new(self.classes.len())
        });
        Some(Part { value, lane: 0, lanes })
    }
}

/// Drops the copies that restore a register which nothing reads, and then those to a slot which nothing reads.
fn drop_dead_copies(arm: &Arm<'_>, body: &mut Body, interface: &Interface) {
    let ends = |op: &Op| match op.inst.operands[..] {
        [to, from, ..] if op.text == Text::Built && op.inst.memory.is_none() && !op.leaves() => {
            Some((to.part, from.part))
        }
        _ => None,
    };
    liveness::annotate(arm, body, interface);
    body.retain(|op| ends(op).is_none_or(|(to, _)| to.value != MACHINE || meet(op.written(), op.live_after)));
    let read: FxHashSet<Value> = body.ops().filter_map(ends).map(|(_, from)| from.value).chain([MACHINE]).collect();
    body.retain(|op| ends(op).is_none_or(|(to, _)| read.contains(&to.value)));
}
