//! The ways to encode an instruction, and which of them suit the registers that its operands have, or can still get.

use pipewright_mdl::{ClassId, Machine, PortId, RegClassId, RegSet};

use crate::Error;
use crate::code::{Function, Inst, Part};

/// One way to encode an instruction: one of its variants, or if it has none, the way that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    /// What to pass to [`Inst::select`].
    pub variant: usize,
    pub class: ClassId,
}

impl Encoding {
    /// The one that `inst` has now.
    pub fn of(inst: &Inst) -> Self {
        Self { variant: inst.variant.into(), class: inst.class }
    }

    /// Those of `inst`, in the client's order. There is at least one.
    pub fn all(inst: &Inst) -> impl Iterator<Item = Self> + Clone {
        let listed = inst.variants().iter().enumerate().map(|(variant, listed)| Self { variant, class: listed.class });
        listed.chain(inst.variants().is_empty().then(|| Self::of(inst)))
    }

    /// The port of the operand of `inst` at `position`, and the class that its register must be in.
    pub fn operand(self, inst: &Inst, position: usize) -> (PortId, Option<RegClassId>) {
        let stated = inst.variants().get(self.variant).and_then(|variant| variant.operands.get(position));
        stated.copied().unwrap_or((inst.operands[position].port, inst.operands[position].class))
    }

    /// Whether each operand of `inst` that the variant constrains lies in its class, or still can.
    pub fn suits(self, function: &Function<'_>, inst: &Inst) -> bool {
        let stated = inst.variants().get(self.variant).into_iter().flat_map(|variant| &variant.operands);
        let mut operands = inst.operands.iter().zip(stated);
        operands.all(|(operand, &(_, class))| class.is_none_or(|class| can_lie_in(function, operand.part, class)))
    }

    /// The fewest units that it takes, each counted once for each cycle.
    pub fn units_taken(self, machine: &Machine) -> usize {
        machine[self.class].reservation.alternatives.iter().map(|alternative| alternative.uses.len()).min().unwrap_or(0)
    }
}

/// Whether some encoding of `inst` suits its operands.
pub(crate) fn can_fit(function: &Function<'_>, inst: &Inst) -> bool {
    Encoding::all(inst).any(|encoding| encoding.suits(function, inst))
}

/// Selects the first encoding of `inst` that suits its operands, unless the present one does.
pub(crate) fn select_fitting(function: &Function<'_>, inst: &mut Inst) -> Result<(), Error> {
    let present = Encoding::all(inst).filter(|encoding| encoding.variant == usize::from(inst.variant));
    let fitting = present.chain(Encoding::all(inst)).find(|encoding| encoding.suits(function, inst));
    inst.select(fitting.ok_or(Error::NoEncoding(inst.origin))?.variant);
    Ok(())
}

/// Whether `part` starts at a register of `class`, or still can.
pub(crate) fn can_lie_in(function: &Function<'_>, part: Part, class: RegClassId) -> bool {
    let (info, starts) = (&function[part.value], function.machine[class].starts);
    match info.register {
        Some(first) => starts.contains(first.plus(part.lane)),
        None => !(function.machine[info.class].starts & starts.shifted_down(part.lane)).is_empty(),
    }
}

/// Where the operand of `inst` at `position` can start in some encoding; `None` for anywhere.
pub(crate) fn operand_starts(machine: &Machine, inst: &Inst, position: usize) -> Option<RegSet> {
    let classes = Encoding::all(inst).map(|encoding| encoding.operand(inst, position).1);
    classes
        .chain([inst.operands[position].class])
        .try_fold(RegSet::EMPTY, |all, class| Some(all | machine[class?].starts))
}
