//! Which variants of an instruction suit the registers that its operands have, or can still get.

use pipewright_mdl::{ClassId, Machine, RegClassId};

use crate::Error;
use crate::code::{Function, Inst, Part, Variant};

/// Whether some encoding of `inst` suits its operands.
pub(crate) fn can_fit(function: &Function<'_>, inst: &Inst) -> bool {
    inst.variants().is_empty() || inst.variants().iter().any(|variant| suits(function, inst, variant))
}

/// Selects the first variant of `inst` that suits its operands, unless the present one does.
pub(crate) fn select_fitting(function: &Function<'_>, inst: &mut Inst) -> Result<(), Error> {
    if inst.variants().is_empty() {
        return Ok(());
    }
    let mut positions = std::iter::once(inst.variant.into()).chain(0..inst.variants().len());
    let fits = |&position: &usize| inst.variants().get(position).is_some_and(|variant| suits(function, inst, variant));
    let position = positions.find(fits).ok_or(Error::NoEncoding(inst.origin))?;
    inst.select(position);
    Ok(())
}

/// Selects the variant of `inst` that takes the fewest units, whatever its operands are. It waits for no cross path.
pub(super) fn select_leanest(machine: &Machine, inst: &mut Inst) {
    let leanest =
        (0..inst.variants().len()).min_by_key(|&position| units_taken(machine, inst.variants()[position].class));
    leanest.into_iter().for_each(|position| inst.select(position));
}

/// The fewest units, counted once for each cycle, that an instruction of `class` takes.
pub(super) fn units_taken(machine: &Machine, class: ClassId) -> usize {
    machine[class].reservation.alternatives.iter().map(|way| way.uses.len()).min().unwrap_or(0)
}

fn suits(function: &Function<'_>, inst: &Inst, variant: &Variant) -> bool {
    let mut operands = inst.operands.iter().zip(&variant.operands);
    operands.all(|(operand, &(_, class))| class.is_none_or(|class| can_lie_in(function, operand.part, class)))
}

/// Whether `part` starts at a register of `class`, or still can.
pub(super) fn can_lie_in(function: &Function<'_>, part: Part, class: RegClassId) -> bool {
    let (info, starts) = (&function[part.value], function.machine[class].starts);
    match info.register {
        Some(first) => starts.contains(first.plus(part.lane)),
        None => !(function.machine[info.class].starts & starts.shifted_down(part.lane)).is_empty(),
    }
}
