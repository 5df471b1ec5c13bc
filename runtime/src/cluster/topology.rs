//! Which registers lie on which side, and how a value gets from one side to another.

use pipewright_mdl::{Alternative, Machine, RegClassId, RegSet, Register, Side};

use crate::Lowering;
use crate::code::{Function, Value};
use crate::machine::copies;
use crate::machine::latency::Port;
use crate::machine::sides::class_on;
use crate::machine::variants::operand_starts;

/// A register file that every side has.
pub(super) struct RegisterFile<'m> {
    /// Its units on each side.
    pub units: Vec<RegSet>,
    /// By the side that a copy leaves, and then the side that it reaches.
    pub routes: Vec<Vec<Option<Route<'m>>>>,
}

/// The copy of one register to another side.
#[derive(Clone, Copy)]
pub(super) struct Route<'m> {
    pub alternatives: &'m [Alternative],
    pub source: Port,
    pub latency: i32,
}

/// The register files of a clustered machine, and the copies between their sides.
pub(super) struct Topology<'m> {
    pub files: Vec<RegisterFile<'m>>,
    /// The units of each side.
    sides: Vec<RegSet>,
}

impl<'m> Topology<'m> {
    pub fn of(function: &Function<'m>, lowering: &dyn Lowering) -> Self {
        let machine = function.machine;
        // Each class that spans the sides names a file. The largest go first, so that a subset of a file, such as its
        // predicates, starts none of its own.
        let mut spanning: Vec<_> = machine.registers.classes.iter().filter(|class| !class.by_side.is_empty()).collect();
        spanning.sort_by_key(|class| std::cmp::Reverse(class.starts.len()));
        let mut files: Vec<RegisterFile<'m>> = Vec::new();
        for class in spanning {
            if files.iter().flat_map(|file| &file.units).all(|&units| (units & class.starts).is_empty()) {
                let bank = |&part: &RegClassId| machine.registers.bank_of(machine[part].starts.iter().next()?);
                let units =
                    class.by_side.iter().map(|part| bank(part).map_or(RegSet::EMPTY, |bank| machine[bank].units));
                let routes = |&from| class.by_side.iter().map(|&to| route(machine, lowering, from, to)).collect();
                files.push(RegisterFile { units: units.collect(), routes: class.by_side.iter().map(routes).collect() });
            }
        }
        let banks = |side| machine.registers.banks.iter().filter(move |bank| bank.side == Some(Side(side)));
        let sides = (0..machine.sides.into()).map(|side| banks(side).fold(RegSet::EMPTY, |all, bank| all | bank.units));
        Self { files, sides: sides.collect() }
    }

    /// The position of the file that has some of `units`.
    pub fn file_of(&self, units: RegSet) -> Option<usize> {
        self.files.iter().position(|file| file.units.iter().any(|&on_side| !(on_side & units).is_empty()))
    }

    /// The sides that have some of `units`.
    pub fn sides_of(&self, units: RegSet) -> impl Iterator<Item = Side> + Clone + '_ {
        (0..)
            .map(Side)
            .zip(&self.sides)
            .filter(move |&(_, &on_side)| !(on_side & units).is_empty())
            .map(|(side, _)| side)
    }

    /// The side that has all of `units`, if one does.
    pub fn only_side(&self, units: RegSet) -> Option<Side> {
        self.sides_of(units).next().filter(|_| self.sides_of(units).count() == 1)
    }

    /// Narrows the values of pipelined blocks to the sides that their operands ask for.
    pub fn settle_pipelined(&self, function: &mut Function<'_>) {
        let blocks = function.layout().map(|block| &function[block]).filter(|block| block.pipelined.is_some());
        let operands = blocks.flat_map(|block| &block.insts).flat_map(|inst| &inst.operands);
        let side = |class: RegClassId| self.only_side(function.machine[class].starts);
        let wanted: Vec<_> = operands.filter_map(|operand| Some((operand.part.value, side(operand.class?)?))).collect();
        for (value, side) in wanted {
            narrow(function, value, side);
        }
    }

    /// Narrows each value that must be in a few registers, such as a predicate, if only one side has any of them to give.
    pub fn settle_confined(&self, function: &mut Function<'_>) {
        let fixed = function.values.indices().filter_map(|value| function.register(function.whole(value)));
        let open = function.allocatable - fixed.flat_map(Register::units).collect();
        let mut wanted = Vec::new();
        for inst in function.insts() {
            for (position, operand) in inst.operands.iter().enumerate() {
                if operand.class.is_some_and(|class| self.only_side(function.machine[class].starts).is_none())
                    && let Some(allowed) = operand_starts(function.machine, inst, position)
                {
                    let left = starts(function, operand.part.value) & (allowed & open).shifted_down(operand.part.lane);
                    wanted.extend(self.only_side(left).map(|side| (operand.part.value, side)));
                }
            }
        }
        for (value, side) in wanted {
            narrow(function, value, side);
        }
    }
}

/// The units at which `value` can start.
pub(super) fn starts(function: &Function<'_>, value: Value) -> RegSet {
    match function[value].register {
        Some(first) => RegSet::from_iter([first]),
        None => function.machine[function[value].class].starts & function.allocatable,
    }
}

/// Keeps `value` on `side`, if it could still be on any.
pub(super) fn narrow(function: &mut Function<'_>, value: Value, side: Side) {
    function[value].class = class_on(function.machine, function[value].class, side);
}

fn route<'m>(machine: &'m Machine, lowering: &dyn Lowering, from: RegClassId, to: RegClassId) -> Option<Route<'m>> {
    let copy = copies::templates(machine, lowering, [from, to], machine[from].lanes).into_iter().next()?;
    let class = &machine[copy.class];
    Some(Route {
        alternatives: &class.reservation.alternatives,
        source: copy.read,
        latency: class.timing(copy.write.1).ready.into(),
    })
}
