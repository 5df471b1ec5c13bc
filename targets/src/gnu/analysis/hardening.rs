//! Finds the instructions that a compiler adds against attacks on the stack. They compute nothing that the program
//! uses, so no dependence protects them.

use pipewright::code::{Inst, Space};
use pipewright_mdl::{Formula, RegSet};

use crate::gnu::body::{Body, Op, union};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core, meet, only};

/// An address this far below sp is made for a probe. One just below is a pointer that a loop steps before each use.
const PROBE_DISTANCE: i64 = 256;

/// Makes each access below sp [volatile](Space::Volatile).
///
/// Stack probes touch one page after another from the top down, so that a stack which is too small meets its guard
/// page before anything beyond that is written. The registers that point there are followed in the order of the code,
/// in which a compiler sets them before their use.
pub(crate) fn order_probes(core: &Core<'_>, body: &mut Body) {
    let sp = only(core.sp);
    let mut below = RegSet::EMPTY;
    for op in body.ops_mut() {
        let (inst, written) = (&op.inst, op.written());
        let address = inst.memory.as_ref().and_then(|access| access.address.as_ref());
        let is_probe = !meet(written, sp) && address.is_some_and(|address| is_below(inst, address, below, sp, 1));
        let pointers = inst.results.iter().filter(|(_, result)| is_below(inst, result, below, sp, PROBE_DISTANCE));
        let pointers = union(pointers.map(|(position, _)| &inst.operands[usize::from(*position)]));
        below = (if inst.guard.is_some() { below } else { below - written }) | (pointers - sp);
        if let Some(access) = op.inst.memory.as_mut().filter(|access| is_probe && access.space == Space::Any) {
            access.space = Space::Volatile;
        }
    }
}

/// Whether `formula`, of `inst`, comes from one of the pointers `below`, or is sp less a register or at least `distance`.
fn is_below(inst: &Inst, formula: &Formula, below: RegSet, sp: RegSet, distance: i64) -> bool {
    let is_in = |position: u8, set: RegSet| meet(registers::units(inst.operands[usize::from(position)].part), set);
    let is_lowered_sp = formula.as_sum(32).is_some_and(|sum| {
        let subtracts = sum.constant <= -distance || sum.terms.iter().any(|&(_, factor)| factor < 0);
        subtracts && sum.terms.iter().any(|&(position, factor)| factor == 1 && is_in(position, sp))
    });
    is_lowered_sp || formula.operands().any(|position| is_in(position, below))
}

/// The registers that may hold the stack protector's guard, in a file that uses one.
///
/// The compiler clears a register straight after it has stored the guard or compared it, so that the guard cannot leak.
/// That only works if the guard was in that register and in no other.
pub(crate) fn guard_registers(core: &Core<'_>, body: &Body) -> RegSet {
    let cleared = |op: &Op| {
        let constant = op.inst.result(0).and_then(|result| result.as_sum(32)?.as_constant());
        if constant == Some(0) { op.written() - core.flags } else { RegSet::EMPTY }
    };
    let handled = |op: &Op| match &op.inst.memory {
        Some(access) if access.is_store => union(decode::data(&op.inst)),
        // A comparison of two registers, or their difference.
        None if decode::read(&op.inst).count() == 2 && op.inst.results.len() <= 1 => op.named() & core.general,
        _ => RegSet::EMPTY,
    };
    let pairs = body.ops().zip(body.ops().skip(1));
    let guarded = pairs.filter(|(user, next)| meet(handled(user), cleared(next)));
    guarded.fold(RegSet::EMPTY, |all, (user, _)| all | handled(user)) - core.zero - only(core.sp)
}
