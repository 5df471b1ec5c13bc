//! What ARM's instructions mean beyond their forms: writes to pc, and registers that an encoding ties down.

use pipewright::code::{Inst, Role};

use super::{FP, LR, PC, SP, core_of, cores};
use crate::gnu::body::{Control, union};
use crate::gnu::decode::{self, Spelling};
use crate::gnu::registers::{Core, meet};

/// The meaning of an ordinary instruction whose result is pc.
pub(super) fn of_write_to_pc(core: &Core<'_>, inst: &Inst, spelling: &Spelling) -> Option<Control> {
    let mut read = inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
    let (from, has_index) = (read.next().and_then(|operand| core_of(core, operand.part)), read.next().is_some());
    let is_load = inst.memory.is_some();
    let is_copy = spelling.operation == "mov" && inst.result(0).is_some_and(|result| result.as_operand().is_some());
    match from {
        _ if has_index => matches!(&*spelling.operation, "ldr" | "add").then_some(Control::Computed),
        Some(PC) => None,
        Some(SP) if is_load => Some(Control::Return),
        Some(FP) if is_load && decode::data(inst).count() > 1 => Some(Control::Return),
        Some(LR) if is_copy => Some(Control::Return),
        _ => (is_load || is_copy).then_some(Control::TailCall(None)),
    }
}

/// Whether `inst` asks more of its registers than a class can say, so that it has to keep them.
pub(super) fn is_rigid(core: &Core<'_>, inst: &Inst, spelling: &Spelling, is_thumb: bool) -> bool {
    let read = union(decode::read(inst));
    if is_thumb {
        let adds_to_sp = inst.memory.is_none() && decode::read(inst).count() > 1 && meet(read, cores(core, [SP]));
        adds_to_sp || meet(read, core.counter) || spelling.operation == "muls"
    } else {
        // A doubleword is an even register and the next one.
        let moved = decode::data(inst).filter(|operand| inst.memory.is_some() && core.is_general(operand.part));
        let is_exclusive_pair =
            decode::has_tag(core, inst, "exclusive") && (inst.outputs().count() > 1 || decode::read(inst).count() > 2);
        moved.count() > 1 || is_exclusive_pair
    }
}
