//! Takes the frame out of a routine: its slots become values, and saving and restoring registers disappears.
//!
//! Afterwards sp never moves. Only arguments on the stack are still reached through it.

use pipewright::code::{Inst, Part, Space, Value};
use pipewright_mdl::{RegClassId, RegSet, Task};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::gnu::analysis::liveness::{self, Interface};
use crate::gnu::body::{Body, Control, Op, StackUse, Text};
use crate::gnu::decode;
use crate::gnu::lower::Copies;
use crate::gnu::registers::{self, Core, MACHINE, meet, only};

/// `body` must have [slots that can be promoted](crate::gnu::analysis::stack). It is of no use after `None`.
pub(crate) fn run(core: &Core<'_>, body: &mut Body, copies: &Copies, interface: &Interface) -> Option<()> {
    // A short way to step an address in the frame may set the flags, which then mean nothing to a caller.
    let (at_return, at_tail_call) = (interface.at_return - core.flags, interface.at_tail_call - core.flags);
    liveness::annotate(core, body, &Interface { at_return, at_tail_call, ..*interface });
    let changes_arguments = body.ops().any(|op| match (op.stack, &op.inst.memory) {
        (StackUse::Access { offset, .. }, Some(access)) => access.is_store && offset + i32::from(access.bytes) > 0,
        _ => false,
    });
    let mut slots = Slots { core, copies, changes_arguments, values: FxHashMap::default(), classes: Vec::new() };
    body.rewrite(|op, ops| {
        match op.stack {
            StackUse::None if op.control != Control::Return => ops.push(Op { is_described: false, ..op }),
            StackUse::Address if meet(op.written(), op.live_after & core.flags) => return None,
            stack => {
                if let StackUse::Access { offset, .. } = stack {
                    slots.access(&op, offset, ops)?;
                }
                if op.control == Control::Return {
                    // The frame that is built later chooses the instruction.
                    let class = decode::spelled(core, core.idioms(Task::Return).next()?, &[])?.class;
                    ops.push(Op { control: Control::Return, is_pinned: true, ..op.replaced(Inst::new(class)) });
                }
            }
        }
        Some(())
    })?;
    body.slots = slots.classes;
    drop_dead_copies(core, body, interface);
    Some(())
}

struct Slots<'a> {
    core: &'a Core<'a>,
    copies: &'a Copies,
    changes_arguments: bool,
    /// By offset and class.
    values: FxHashMap<(i32, RegClassId), Value>,
    classes: Vec<RegClassId>,
}

impl Slots<'_> {
    /// Adds an instruction for each register that `op` moves.
    fn access(&mut self, op: &Op, mut offset: i32, ops: &mut Vec<Op>) -> Option<()> {
        let (core, access) = (self.core, op.inst.memory.as_ref()?);
        let restored = if op.leaves() { core.abi.preserved | only(core.link) | core.counter } else { RegSet::EMPTY };
        let is_single = decode::data(&op.inst).count() == 1;
        for operand in decode::data(&op.inst) {
            let (at, part, unit, bytes) =
                (offset, operand.part, registers::first(operand.part), decode::bytes(core, operand));
            offset += if is_single { access.bytes.into() } else { bytes };
            if meet(registers::units(part), restored) {
                continue;
            } else if at < 0 {
                let slot = self.slot(at, part).filter(|_| offset <= 0)?;
                let (to, from) = if access.is_store { (slot, part) } else { (part, slot) };
                ops.push(op.replaced(self.copies.copy(to, from, unit, op.inst.guard.is_some())?));
                continue;
            }
            // An argument is reached from where sp was on entry: by the same instruction, or else by a plain transfer.
            let sp = registers::part(core.abi.stack);
            let same = is_single.then(|| decode::readdressed(core, &op.inst, &op.inst, sp, at.into())).flatten();
            let plain = || {
                let idiom =
                    core.mover(if access.is_store { Task::Spill } else { Task::Reload }, unit, part.lanes, bytes);
                let idiom = idiom.filter(|_| decode::is_verbatim(core, &op.inst))?;
                Some(decode::guarded_like(decode::idiom(core, idiom, &[part, sp], at.into())?, &op.inst))
            };
            let mut inst = same.or_else(plain)?;
            inst.memory.as_mut()?.space = if self.changes_arguments { access.space } else { Space::Constant };
            ops.push(Op::new(op.item, inst, Text::Built, Control::Continue));
        }
        Some(())
    }

    /// The value for the slot at `offset`, which holds a register like `part`.
    fn slot(&mut self, offset: i32, part: Part) -> Option<Part> {
        let first = self.core.bank_of(registers::first(part))?.units.iter().next()?;
        let class = self.core.class_of(pipewright_mdl::Register { first, lanes: part.lanes });
        let value = *self.values.entry((offset, class)).or_insert_with(|| {
            self.classes.push(class);
            Value::new(self.classes.len())
        });
        (self.core.machine[class].lanes == part.lanes).then_some(Part { value, lane: 0, lanes: part.lanes })
    }
}

/// Drops the copies that restore a register which nothing reads, and then those to a slot which nothing reads.
fn drop_dead_copies(core: &Core<'_>, body: &mut Body, interface: &Interface) {
    let ends = |op: &Op| {
        let is_copy = op.text == Text::Built && op.inst.memory.is_none() && !op.leaves();
        let ends = op.inst.outputs().next().zip(decode::read(&op.inst).next()).filter(|_| is_copy);
        ends.map(|(to, from)| (to.part, from.part))
    };
    liveness::annotate(core, body, interface);
    body.retain(|op| ends(op).is_none_or(|(to, _)| to.value != MACHINE || meet(op.written(), op.live_after)));
    let read: FxHashSet<Value> = body.ops().filter_map(ends).map(|(_, from)| from.value).chain([MACHINE]).collect();
    body.retain(|op| ends(op).is_none_or(|(to, _)| read.contains(&to.value)));
}
