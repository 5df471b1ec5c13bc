//! Finds the pointers that the author may expect to wrap, and that will not.
//!
//! AMR makes registers circular, and a variable has no register of its own until `.circ` gives it one. TI's tool often
//! leaves an argument where it arrives, so a source can come to count on that.

use pipewright::RegSet;
use pipewright::code::{Inst, Part};
use pipewright_mdl::Node;
use rustc_hash::FxHashMap;

use super::Reader;
use crate::c6x::select;
use crate::c6x::text::Line;

impl<'c> Reader<'c, '_> {
    /// Warns of a write of AMR that seems meant for a variable. `arrivals` are the arguments, each with its register.
    pub(super) fn warn_of_linear_pointers(&mut self, arrivals: &[(Part, Part)]) {
        let (machine, outline) = (self.context.machine, &self.context.outline);
        if !outline.wraps {
            return;
        }
        let pointers: Vec<Part> = self.function.insts().filter_map(|inst| select::base(machine, inst)).collect();
        let has_circular = pointers.iter().any(|&pointer| self.is_circular(pointer));
        let mut writes = self.amr_writes();
        // The mode may also be set in another procedure. If the file has `.circ`, its author knows the rule.
        if writes.is_empty() && !outline.declares_circular {
            writes.push((self.procedure.head, None));
        }
        for (line, wrapping) in writes {
            let arrives_there = |pointer: &&Part| {
                let arrival = arrivals.iter().find(|(argument, _)| argument == *pointer);
                let register = arrival.and_then(|&(_, register)| self.function.register(register));
                register.is_some_and(|register| wrapping.unwrap_or(self.context.abi.circular).contains(register.first))
            };
            let mut variables = pointers.iter().filter(|&&pointer| self.function.register(pointer).is_none());
            let suspect = match (has_circular, wrapping) {
                (_, Some(RegSet::EMPTY)) | (true, None) => None,
                (true, Some(_)) => variables.find(arrives_there),
                (false, _) => variables.clone().find(arrives_there).or(variables.next()),
            };
            let Some(name) = suspect.and_then(|&pointer| self.names.name(pointer)) else { continue };
            let warning =
                line.at.warning(format!("AMR is set, but `{name}` has no circular register, and will not wrap"));
            let help = format!("if it should wrap, give it the register that AMR makes circular: `.circ {name}/A4`");
            self.say(warning.with_help(help));
        }
    }

    /// The lines that write AMR, each with the registers that it makes circular if its operand is a constant. Branches
    /// are ignored, which is close enough for a warning.
    fn amr_writes(&self) -> Vec<(&'c Line, Option<RegSet>)> {
        let (mut constants, mut writes): (FxHashMap<Part, Option<i64>>, _) = (FxHashMap::default(), Vec::new());
        for inst in self.function.insts() {
            if let Some(line) = self.line_of(inst).filter(|line| line.writes_amr() && !inst.is_pure()) {
                let mode = inst.inputs().next().and_then(|input| *constants.get(&input.part)?);
                writes.push((line, mode.map(|mode| self.made_circular(mode))));
            }
            for (position, output) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
                constants.insert(output.part, constant_result(inst, position, &constants));
            }
        }
        writes
    }

    /// AMR has two bits for each register that can be circular, from A4 upwards. Zero means linear.
    fn made_circular(&self, mode: i64) -> RegSet {
        let registers = self.context.abi.circular.iter().enumerate();
        registers.filter(|(position, _)| mode >> (2 * position) & 3 != 0).map(|(_, unit)| unit).collect()
    }
}

fn constant_result(inst: &Inst, position: usize, constants: &FxHashMap<Part, Option<i64>>) -> Option<i64> {
    inst.result(position).filter(|_| inst.guard.is_none())?.fold(|node| match node {
        Node::Operand(operand) => *constants.get(&inst.operands[usize::from(operand)].part)?,
        Node::Constant(number) => Some(number),
        Node::Apply(operator, left, right) => Some(operator.apply(left, right, 32)),
    })
}
