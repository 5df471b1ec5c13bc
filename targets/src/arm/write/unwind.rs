//! Unwind directives for a frame that was built anew: DWARF's `.cfi_*`, and the `.save` and `.pad` of ARM's own tables.

use std::fmt::Write;

use index_vec::{IndexVec, index_vec};
use pipewright::code::{BlockId, Flow, Function, Inst};
use pipewright_mdl::Register;

use crate::arm::body::Body;
use crate::arm::decode;
use crate::arm::registers::{Arm, SP};
use crate::arm::source::{ItemId, Kind, Mode, Routine, Source, ids};

/// The directives that say nothing but where the frame and the saved registers are.
const PLAIN: &[&str] = &[
    ".cfi_def_cfa",
    ".cfi_def_cfa_offset",
    ".cfi_def_cfa_register",
    ".cfi_adjust_cfa_offset",
    ".cfi_offset",
    ".cfi_rel_offset",
    ".cfi_restore",
    ".cfi_remember_state",
    ".cfi_restore_state",
    ".save",
    ".vsave",
    ".pad",
    ".setfp",
];

/// Whether new directives can take the place of all that describe the frame of `routine`.
pub(in crate::arm) fn can_be_rewritten(source: &Source<'_>, routine: &Routine, body: &Body) -> bool {
    let tables = |id: ItemId| (source[id].mode.has_cfi, source[id].mode.has_ehabi);
    let is_unwind = |id: &ItemId| source[*id].kind == Kind::Unwind;
    let mut earlier = ids(ItemId::new(0)..routine.items.start + 1).rev().take_while(|&id| tables(id) != (false, false));
    let entry = body.blocks[Body::ENTRY].head.end;
    !earlier.any(|id| is_unwind(&id))
        && ids(routine.items.clone()).filter(is_unwind).all(|id| PLAIN.iter().any(|name| source[id].is(name)))
        && ids(entry..routine.code.end).all(|id| tables(id) == tables(entry))
}

/// What an unwinder has to know at one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Rules {
    /// How far sp is below where it was on entry.
    depth: i64,
    /// The saved registers, with their offsets from there.
    saved: Vec<(Register, i64)>,
}

pub(super) struct Unwinder<'a> {
    arm: &'a Arm<'a>,
    function: &'a Function<'a>,
    mode: Mode,
    at_start: IndexVec<BlockId, Option<Rules>>,
    /// What the directives so far have said.
    stated: Rules,
}

impl<'a> Unwinder<'a> {
    pub fn new(arm: &'a Arm<'a>, function: &'a Function<'a>, mode: Mode) -> Self {
        let at_start = index_vec![None; function.blocks.len()];
        let mut unwinder = Self { arm, function, mode, at_start, stated: Rules::default() };
        let mut pending = vec![(Function::ENTRY, Rules::default())];
        while let Some((block, mut rules)) = pending.pop().filter(|_| mode.has_cfi) {
            if unwinder.at_start[block].is_none() {
                unwinder.at_start[block] = Some(rules.clone());
                function[block]
                    .insts
                    .iter()
                    .for_each(|inst| rules = unwinder.after(&rules, inst).unwrap_or(std::mem::take(&mut rules)));
                pending.extend(function[block].successors().map(|next| (next, rules.clone())));
            }
        }
        unwinder
    }

    /// The directives for the top of `block`.
    pub fn enter(&mut self, block: BlockId) -> String {
        self.at_start[block].clone().map(|rules| self.state(rules)).unwrap_or_default()
    }

    /// The directives that go before `inst`, and those that go after it.
    pub fn step(&mut self, inst: &Inst) -> (String, String) {
        let Some(rules) = self.after(&self.stated, inst) else { return Default::default() };
        let names: Vec<&str> = self.moved(inst).map(|register| self.arm.name(register)).collect();
        let before = match (rules.depth - self.stated.depth, self.moved(inst).next()) {
            (bytes, _) if bytes <= 0 || !self.mode.has_ehabi => String::new(),
            (_, Some(first)) if self.arm.core_number(first.first).is_some() => {
                format!("\t.save {{{}}}\n", names.join(", "))
            }
            (_, Some(_)) => format!("\t.vsave {{{}}}\n", names.join(", ")),
            (bytes, _) => format!("\t.pad #{bytes}\n"),
        };
        (before, self.state(rules))
    }

    fn moved<'i>(&'i self, inst: &'i Inst) -> impl Iterator<Item = Register> + 'i {
        decode::data(inst).filter(|_| inst.memory.is_some()).filter_map(|operand| self.function.register(operand.part))
    }

    /// The rules after `inst`, if it moves sp.
    fn after(&self, rules: &Rules, inst: &Inst) -> Option<Rules> {
        let is_sp =
            |position: u8| self.function.register(inst.operands[usize::from(position)].part) == Some(self.arm.r(SP));
        let (_, formula) = inst.results.iter().find(|result| inst.flow != Flow::Return && is_sp(result.0))?;
        let mut rules = Rules { depth: rules.depth - formula.as_sum(32)?.constant, saved: rules.saved.clone() };
        let mut offset = -rules.depth;
        for register in self.moved(inst) {
            if inst.memory.as_ref()?.is_store {
                rules.saved.push((register, offset));
                offset += 4 * i64::from(register.lanes);
            } else {
                rules.saved.retain(|saved| saved.0 != register);
            }
        }
        Some(rules)
    }

    /// The directives that put `rules` in force.
    fn state(&mut self, rules: Rules) -> String {
        let old = std::mem::replace(&mut self.stated, rules);
        let (arm, new, mut text) = (self.arm, &self.stated, String::new());
        let number = |register: Register| match arm.vector_lane(register.first) {
            Some(lane) => 256 + u16::from(lane / 2),
            None => arm.core_number(register.first).unwrap_or(0).into(),
        };
        if self.mode.has_cfi && new.depth != old.depth {
            _ = writeln!(text, "\t.cfi_def_cfa_offset {}", new.depth);
            for &(register, _) in old.saved.iter().filter(|saved| !new.saved.contains(saved)) {
                _ = writeln!(text, "\t.cfi_restore {}", number(register));
            }
            for &(register, offset) in new.saved.iter().filter(|saved| !old.saved.contains(saved)) {
                _ = writeln!(text, "\t.cfi_offset {}, {offset}", number(register));
            }
        }
        text
    }
}
