//! Unwind directives for a frame that was built anew: DWARF's `.cfi_*`, and those of the family's own tables.

use std::fmt::Write;

use index_vec::{IndexVec, index_vec};
use pipewright::code::{BlockId, Flow, Function, Inst, Origin, Reason};
use pipewright_mdl::{Formula, Register};

use crate::gnu::body::Body;
use crate::gnu::decode;
use crate::gnu::registers::Core;
use crate::gnu::source::{ItemId, Kind, Mode, Routine, Source, ids};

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
pub(crate) fn can_be_rewritten(source: &Source<'_>, routine: &Routine, body: &Body) -> bool {
    let tables = |id: ItemId| (source[id].mode.has_cfi, source[id].mode.has_own_tables);
    let is_unwind = |id: &ItemId| source[*id].kind == Kind::Unwind;
    let mut earlier = ids(ItemId::new(0)..routine.items.start + 1).rev().take_while(|&id| tables(id) != (false, false));
    let entry = body.blocks[Body::ENTRY].head.end;
    !earlier.any(|id| is_unwind(&id))
        && ids(routine.items.clone()).filter(is_unwind).all(|id| PLAIN.iter().any(|name| source[id].is(name)))
        && ids(entry..routine.code.end).all(|id| tables(id) == tables(entry))
}

/// What an unwinder has to know at one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Rules<'a> {
    /// How far sp is below where it was on entry.
    depth: i64,
    /// The names of the saved registers, with their offsets from there.
    saved: Vec<(&'a str, i64)>,
}

pub(crate) struct Unwinder<'a> {
    core: &'a Core<'a>,
    function: &'a Function<'a>,
    mode: Mode,
    at_start: IndexVec<BlockId, Option<Rules<'a>>>,
    /// What the directives so far have said.
    stated: Rules<'a>,
}

impl<'a> Unwinder<'a> {
    pub fn new(core: &'a Core<'a>, function: &'a Function<'a>, mode: Mode) -> Self {
        let at_start = index_vec![None; function.blocks.len()];
        let mut unwinder = Self { core, function, mode, at_start, stated: Rules::default() };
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
        let moved = decode::data(inst).filter(|_| inst.memory.is_some());
        let saved: Vec<Register> = moved.filter_map(|operand| self.function.register(operand.part)).collect();
        let before = match rules.depth - self.stated.depth {
            bytes if bytes > 0 && self.mode.has_own_tables => self.core.quirks.unwind(self.core, &saved, bytes),
            _ => String::new(),
        };
        (before, self.state(rules))
    }

    /// The rules after `inst`, if it is a part of the frame.
    fn after(&self, rules: &Rules<'a>, inst: &Inst) -> Option<Rules<'a>> {
        let (core, function) = (self.core, self.function);
        let from_sp = |formula: &Formula| Some(formula.as_sum(core.machine.word_bits)?.constant - rules.depth);
        let is_sp = |position: u8| function.register(inst.operands[usize::from(position)].part) == Some(core.abi.stack);
        let mut new =
            (inst.origin == Origin::Added(Reason::Frame) && inst.flow != Flow::Return).then(|| rules.clone())?;
        if let Some((_, formula)) = inst.results.iter().find(|result| is_sp(result.0)) {
            new.depth = -from_sp(formula)?;
        }
        let Some(access) = &inst.memory else { return Some(new) };
        let (mut offset, count) = (from_sp(access.address.as_ref()?)?, decode::data(inst).count());
        for operand in decode::data(inst) {
            let name = core.machine.registers.name_in(function.register(operand.part)?, operand.class?)?;
            new.saved.retain(|saved| saved.0 != name);
            new.saved.extend(access.is_store.then_some((name, offset)));
            offset += i64::from(access.bytes) / count as i64;
        }
        Some(new)
    }

    /// The directives that put `rules` in force.
    fn state(&mut self, rules: Rules<'a>) -> String {
        let old = std::mem::replace(&mut self.stated, rules);
        let (new, mut text) = (&self.stated, String::new());
        if !self.mode.has_cfi {
            return text;
        } else if new.depth != old.depth {
            _ = writeln!(text, "\t.cfi_def_cfa_offset {}", new.depth);
        }
        for (name, _) in old.saved.iter().filter(|saved| !new.saved.contains(saved)) {
            _ = writeln!(text, "\t.cfi_restore {name}");
        }
        for (name, offset) in new.saved.iter().filter(|saved| !old.saved.contains(saved)) {
            _ = writeln!(text, "\t.cfi_offset {name}, {offset}");
        }
        text
    }
}
