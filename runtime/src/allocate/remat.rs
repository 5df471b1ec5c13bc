//! Rematerialisation: constants that are cheaper to compute again than to store and reload.

use pipewright_mdl::RegSet;

use crate::code::{Flow, Function, Inst, Operand, Part, Role, Space};

/// The most instructions that are repeated for one constant: one for each half of a word.
pub(super) const MAX_STEPS: usize = 2;

/// The units that some instruction of `function` may change.
pub(super) fn written_units(function: &Function<'_>) -> RegSet {
    let mut written = RegSet::EMPTY;
    for inst in function.insts() {
        let registers = inst.outputs().filter_map(|output| function.register(output.part));
        written |= registers.flat_map(|register| register.units()).collect();
        if let Flow::Call(destroyed) = &inst.flow {
            written |= **destroyed;
        }
    }
    written
}

/// Whether `inst` gives `part` the same contents wherever it runs, and does nothing else. A first step writes the
/// part; a later one changes what the step before it left there. It may read the `invariant` units.
pub(super) fn is_step(function: &Function<'_>, inst: &Inst, part: Part, is_first: bool, invariant: RegSet) -> bool {
    let reads_constants = inst.memory.as_ref().is_none_or(|access| !access.is_store && access.space == Space::Constant);
    let role = if is_first { Role::Write } else { Role::Modify };
    let suits = |operand: &Operand| match function.register(operand.part) {
        Some(register) => operand.role == Role::Read && register.units().all(|unit| invariant.contains(unit)),
        None => operand.part == part && operand.role == role,
    };
    inst.flow == Flow::Continue
        && inst.guard.is_none()
        && !inst.is_unique
        && reads_constants
        && inst.operands.iter().all(suits)
}
