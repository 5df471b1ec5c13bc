//! Where the lanes of a value may lie.

use pipewright_mdl::{Machine, RegClassId, RegSet, RegUnit};
use rustc_hash::FxHashMap;

use super::points::Slot;
use crate::code::{Function, Inst, Operand, Role};

/// Answers questions about a function's register classes, and remembers the answers.
pub(super) struct Constraints<'m> {
    machine: &'m Machine,
    allocatable: RegSet,
    /// The units of each class.
    units: Vec<RegSet>,
    /// The answers of [`Self::shape`], by class, lane within a register, and lanes.
    shapes: FxHashMap<(RegClassId, u8, u8), RegSet>,
}

impl<'m> Constraints<'m> {
    pub fn of(function: &Function<'m>) -> Self {
        let units = function.machine.registers.classes.iter().map(|class| class.units()).collect();
        Self { machine: function.machine, allocatable: function.allocatable, units, shapes: FxHashMap::default() }
    }

    /// The units of `class` that can be handed out.
    pub fn units(&self, class: RegClassId) -> RegSet {
        self.units[class.index()] & self.allocatable
    }

    /// The units at which a run of `lanes` units can be handed out.
    pub fn runs(&self, lanes: u8) -> RegSet {
        (1..lanes).fold(self.allocatable, |starts, lane| starts & self.allocatable.shifted_down(lane))
    }

    /// Where `lane` of a value of `class` can lie, if `lanes` lanes from there on are kept together.
    pub fn shape(&mut self, class: RegClassId, lane: u8, lanes: u8) -> RegSet {
        let (machine, units) = (self.machine, self.units[class.index()]);
        let offset = lane % machine[class].lanes.max(1);
        *self.shapes.entry((class, offset, lanes)).or_insert_with(|| {
            let fits = |&first: &RegUnit| {
                let bank = machine.registers.bank_of(first).map_or(RegSet::EMPTY, |bank| machine[bank].units) & units;
                (0..lanes).all(|lane| bank.contains(first.plus(lane)))
            };
            machine[class].starts.iter().map(|start| start.plus(offset)).filter(fits).collect()
        })
    }
}

/// The slot from which `output` takes its register. It is that of the reads if `inst` may write before it has read all
/// of its inputs, so that they get different registers.
pub(super) fn write_slot(machine: &Machine, inst: &Inst, output: &Operand) -> Slot {
    let timing = |operand: &Operand| machine[inst.class].timing(operand.port);
    // A base that is written back must not double as the data.
    let is_base = output.role == Role::Modify && inst.memory.is_some();
    let lands_before = |input: &Operand| timing(input).last_read >= timing(output).first_ready.max(1);
    let is_early = output.is_early || is_base || (machine.is_exposed() && inst.inputs().any(lands_before));
    if is_early { Slot::Read } else { Slot::Write }
}
