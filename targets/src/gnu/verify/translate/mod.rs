//! Translates one version of a routine for the checker. Every register stays itself.
//!
//! Instructions that one version may spell differently from the other are put in one form: a transfer of several
//! registers becomes one for each, and every way out becomes a return that reads where it goes.

mod control;
mod memory;

use index_vec::IndexVec;
use pipewright::check::Violation;
use pipewright::code::{BlockId, Function, Guard, Inst, Operand, Origin, Part, Role, Space};
use pipewright_mdl::{ClassId, Formula, RegSet, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Version;
use super::anchors::{Anchors, Label, is_fork};
use super::operations::{self, Operations};
use super::terms::Terms;
use crate::gnu::body::{Control, Op, StackUse};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core, single};
use crate::gnu::source::{ItemId, ids};

pub(super) struct Translation<'m> {
    pub function: Function<'m>,
    /// The line of each instruction.
    lines: IndexVec<BlockId, Vec<usize>>,
}

impl Translation<'_> {
    /// The line of the first instruction of `culprit` from the block of `violation` on, or else that of the violation.
    pub fn line(&self, violation: &Violation, culprit: Option<Origin>) -> Option<usize> {
        let blocks = self.function.layout().skip_while(|&block| block != violation.block);
        let mut lines = blocks
            .flat_map(|block| self.function[block].insts.iter().zip(&self.lines[block]))
            .filter(|&(_, &line)| line > 0);
        let own = self
            .function
            .blocks
            .get(violation.block)?
            .insts
            .get(violation.cycle as usize)
            .filter(|own| Some(own.origin) == culprit);
        let exact = own.map(|_| self.lines[violation.block][violation.cycle as usize]);
        let first = lines.next();
        exact.or_else(|| {
            first
                .into_iter()
                .chain(lines)
                .find(|(inst, _)| Some(inst.origin) == culprit)
                .or(first)
                .map(|(_, &line)| line)
        })
    }
}

pub(super) fn run<'a>(
    version: &Version<'a>,
    anchors: &Anchors<'_>,
    terms: &Terms,
    operations: &mut Operations,
) -> Translation<'a> {
    let (core, body) = (version.context.core, &version.body);
    let mut function = Function::new(core.machine);
    (function.stack, function.allocatable) =
        (Some(core.abi.stack), (core.everything() | core.counter) - terms.reserved);
    (0..anchors.len()).for_each(|_| _ = function.later_block());
    let blocks = label_blocks(version, anchors, &mut function);
    let changed = body.ops().filter(|op| op.stack == StackUse::None).fold(RegSet::EMPTY, |all, op| all | op.written());
    let (lines, values) = Default::default();
    let mut translator = Translator {
        core,
        version,
        terms,
        operations,
        function,
        lines,
        values,
        blocks,
        changed,
        block: Function::ENTRY,
        op: None,
        guard: None,
    };
    translator.translate(anchors);
    let Translator { function, mut lines, .. } = translator;
    lines.resize(function.blocks.len(), Vec::new());
    Translation { function, lines }
}

/// The block of `function` that each label of `version` starts.
///
/// Several anchors may mark one place, if the code between them is gone. A label that only this version has was added
/// at the top of a block, so it stands for the anchor before it. One that both have stands for the anchor after it.
fn label_blocks(
    version: &Version<'_>,
    anchors: &Anchors<'_>,
    function: &mut Function<'_>,
) -> FxHashMap<ItemId, BlockId> {
    let items: Vec<ItemId> = version.body.ops().map(|op| op.item).collect();
    let place = |item: ItemId| items.partition_point(|&own| own < item);
    let labels: Vec<_> = version.body.blocks.iter().flat_map(|block| version.labels(block)).collect();
    let mut blocks = FxHashMap::default();
    for together in labels.chunk_by(|one, other| place(one.0) == place(other.0)) {
        let (anchor, mut plain) = (|&(_, label): &(ItemId, Label<'_>)| anchors.get((label, 0)), None);
        for (position, &(item, label)) in together.iter().enumerate() {
            let (before, after) =
                (together[..position].iter().rev().find_map(anchor), together[position..].iter().find_map(anchor));
            let nearest = if anchors.is_common(label) { after.or(before) } else { before.or(after) };
            blocks.insert(
                item,
                nearest.unwrap_or_else(|| *plain.get_or_insert_with(|| function.blocks.push(Default::default()))),
            );
        }
    }
    blocks
}

struct Translator<'a, 't> {
    core: &'a Core<'a>,
    version: &'t Version<'a>,
    terms: &'t Terms,
    operations: &'t mut Operations,
    function: Function<'a>,
    lines: IndexVec<BlockId, Vec<usize>>,
    values: FxHashMap<Register, Part>,
    /// The block that each label starts.
    blocks: FxHashMap<ItemId, BlockId>,
    /// The registers that get a value from anywhere but the stack.
    changed: RegSet,
    block: BlockId,
    /// The instruction being translated.
    op: Option<&'t Op>,
    /// Its condition, with the flags as they were before it.
    guard: Option<(Guard, Vec<Part>)>,
}

impl<'t> Translator<'_, 't> {
    fn translate(&mut self, anchors: &Anchors<'_>) {
        let (version, mut last, mut forks) = (self.version, Label::default(), 0);
        // Control may come to a side entry with anything in the registers. Both versions then have the same there.
        for block in version.body.blocks.iter().filter(|block| block.is_side_entry) {
            // A label further down is one that only the earlier version refers to.
            let is_at_top = |&(item, _): &(ItemId, Label<'_>)| block.ops.first().is_none_or(|op| item <= op.item);
            for (_, label) in version.labels(block).filter(is_at_top) {
                let Some(target) = anchors.get((label, 0)) else { continue };
                let test = self.compute(format!("enters at {label:?}"), &[]);
                let mut branch = Inst::new(ClassId(0)).when(test.value).branches(target);
                branch.operands[0].part = test;
                self.add("entry".into(), branch);
                self.start(None);
            }
        }
        // A jump over an island of literals is left out, so that it does not cut a kernel in two.
        let ops: Vec<&Op> = version.body.ops().collect();
        let is_idle = |at: usize| {
            let label = version.label_of(ops[at]).filter(|_| !ops[at].falls_through() && ops[at].written().is_empty());
            let is_anchor = |id: ItemId| self.blocks.get(&id).is_some_and(|&block| self.function[block].is_anchor);
            let is_next =
                |&label: &ItemId| ops[at].item < label && ops.get(at + 1).is_some_and(|next| label < next.item);
            label.filter(is_next).is_some_and(|label| !ids(ops[at].item..label).any(is_anchor))
        };
        let idle: FxHashSet<ItemId> = (0..ops.len()).filter(|&at| is_idle(at)).map(|at| ops[at].item).collect();
        let jumps = ops.iter().filter(|op| !idle.contains(&op.item)).filter_map(|op| version.label_of(op));
        let targets: FxHashSet<BlockId> = jumps.filter_map(|label| self.blocks.get(&label).copied()).collect();
        for block in &version.body.blocks {
            let mut labels = version.labels(block).peekable();
            for op in block.ops.iter().map(Some).chain([None]) {
                while let Some((item, label)) =
                    labels.next_if(|&(item, _)| op.is_none_or(|op| item < op.item || op.control == Control::End))
                {
                    let block = self.blocks[&item];
                    if block != self.block && (self.function[block].is_anchor || targets.contains(&block)) {
                        self.start(Some(block));
                    }
                    (last, forks) = if anchors.get((label, 0)).is_some() { (label, 0) } else { (last, forks) };
                }
                let Some(op) = op.filter(|op| !idle.contains(&op.item)) else { continue };
                self.enter(op);
                self.instruction(op);
                if op.is_terminator() {
                    forks += usize::from(is_fork(op));
                    self.start(anchors.get((last, forks)).filter(|_| is_fork(op)));
                }
            }
        }
    }

    /// Makes `op` the instruction that is being translated.
    fn enter(&mut self, op: &'t Op) {
        (self.op, self.guard) = (Some(op), None);
        let flags: Vec<Operand> =
            op.inst.operands.iter().filter(|own| own.role == Role::Guard).map(|own| self.operand(own)).collect();
        let flags =
            flags.into_iter().map(|flag| self.evaluate("flag".into(), &[flag], Some(&Formula::operand(0)))).collect();
        self.guard = op.inst.guard.map(|guard| (guard, flags));
    }

    fn start(&mut self, block: Option<BlockId>) {
        self.block = block.unwrap_or_else(|| self.function.blocks.push(Default::default()));
        self.function.start(self.block);
    }

    /// A value that no register holds, of the same kind as `like`.
    fn scratch(&mut self, like: Register) -> Part {
        let real = self.core.bank_of(like.first).and_then(|bank| bank.units.iter().next()).unwrap_or(like.first);
        let value = self.function.value(self.core.class_of(Register { first: real, ..like }));
        self.function[value].lanes = like.lanes;
        self.function.whole(value)
    }

    fn part(&mut self, register: Register) -> Part {
        if let Some(&known) = self.values.get(&register) {
            return known;
        }
        let part = self.scratch(register);
        self.function[part.value].register = Some(register.first).filter(|&first| !self.core.symbolic.contains(first));
        *self.values.entry(register).or_insert(part)
    }

    fn operand(&mut self, operand: &Operand) -> Operand {
        let register = registers::register(operand.part);
        // The zero register can be read, and keeps nothing.
        let mut own = match (operand.role, self.core.zero.contains(register.first)) {
            (Role::Modify, true) => Operand::new(self.part(register), Role::Read),
            (role, true) if role.writes() => Operand::new(self.scratch(register), role),
            (role, _) => Operand::new(self.part(register), role),
        };
        own.class = operand.class;
        own
    }

    /// Adds `inst` as the operation `name`, under the condition of the instruction that it is a part of.
    fn add(&mut self, name: String, mut inst: Inst) {
        let item = self.op.map(|op| &self.version.context.source[op.item]);
        if let Some((guard, flags)) = &self.guard {
            inst.guard = Some(*guard);
            inst.operands.extend(flags.iter().map(|&flag| Operand::new(flag, Role::Guard)));
        }
        // The checker pairs the accesses of one operation to one word in their order, but two loads may change places.
        let name = match inst.guard.filter(|_| inst.memory.is_some()) {
            Some(guard) => format!("{name} {guard:?}"),
            None => name,
        };
        inst.origin = self.operations.id(name, item.map_or("", |item| item.name));
        self.function[self.block].insts.push(inst);
        self.lines.resize(self.function.blocks.len(), Vec::new());
        self.lines[self.block].push(item.map_or(0, |item| item.line));
    }

    /// A new word, which the operation `name` computes from `inputs`.
    fn compute(&mut self, name: String, inputs: &[Operand]) -> Part {
        self.evaluate(name, inputs, None)
    }

    /// The same, if there is a `formula` by that.
    fn evaluate(&mut self, name: String, inputs: &[Operand], formula: Option<&Formula>) -> Part {
        let (result, mut inst) = (self.scratch(single(self.core.sp)), Inst::new(ClassId(0)));
        // Operands keep their positions. One that is not read is given a value that is the same in both versions.
        let stand_in = self.part(single(self.core.sp));
        inst.operands.extend(
            inputs.iter().map(|own| Operand::new(if own.role.needs_value() { own.part } else { stand_in }, Role::Read)),
        );
        inst.operands.push(Operand::new(result, Role::Write));
        inst.results.extend(formula.map(|formula| (inputs.len() as u8, formula.clone())));
        self.add(name, inst);
        result
    }

    fn instruction(&mut self, op: &'t Op) {
        let (context, core) = (self.version.context, self.core);
        let mut inst = Inst::new(ClassId(0));
        inst.operands = decode::unguarded(&op.inst).map(|operand| self.operand(operand)).collect();
        let read: Vec<Operand> =
            inst.operands.iter().copied().filter(|own| matches!(own.role, Role::Read | Role::Modify)).collect();
        let name = operations::name(context, op);
        let is_constant = op.inst.memory.as_ref().is_some_and(|access| access.space == Space::Constant);
        if !(op.inst.is_unique || is_constant && decode::has_tag(core, &op.inst, "literal")) {
            inst.results.clone_from(&op.inst.results);
            inst.difference.clone_from(&op.inst.difference);
        }
        inst.memory = op.inst.memory.clone().filter(|_| !is_constant);
        match op.control {
            Control::Continue => {
                // An instruction that may keep a flag, as a shift by nothing keeps the carry, computes the rest without it.
                let is_kept = |own: &Operand| {
                    own.role == Role::Modify
                        && core.quirks.only_keeps_updated_flags()
                        && self.function.register(own.part).is_some_and(|own| core.flags.contains(own.first))
                };
                let kept: Vec<usize> = (0..inst.operands.len())
                    .filter(|&at| is_kept(&inst.operands[at]) && inst.result(at).is_none())
                    .collect();
                let flags: Vec<(Part, Part)> = kept
                    .iter()
                    .map(|&at| (inst.operands[at].part, self.compute(format!("{name} keeps {at}"), &read)))
                    .collect();
                kept.iter().for_each(|&at| inst.operands[at].role = Role::Write);
                inst.flow = op.inst.flow.clone();
                self.transfer(op, name, inst);
                flags.into_iter().for_each(|(flag, value)| self.update(flag, value));
            }
            Control::Unknown => self.call(name, inst, self.terms.named),
            Control::Call(_) => self.call(name, inst, self.terms.at_call),
            Control::Jump(_) => self.jump(op, inst, &read),
            Control::End => self.leave(None, if self.version.body.runs_on { self.terms.named } else { RegSet::EMPTY }),
            Control::Return | Control::TailCall(_) | Control::Computed => {
                let skip = op.falls_through().then(|| self.skip(op, &inst.operands));
                let target = match (op.written() & core.counter).iter().next() {
                    _ if op.is_tested => self.compute(
                        decode::expressions(&op.inst).last().map(|own| own.text.clone()).unwrap_or_default(),
                        &[],
                    ),
                    Some(counter) => {
                        self.transfer(op, name, inst);
                        self.part(single(counter))
                    }
                    None if read.len() == 1 && inst.memory.is_none() => read[0].part,
                    None => self.compute(name, &read),
                };
                let passed = match op.control {
                    Control::Return => self.terms.at_return,
                    Control::Computed => self.terms.at_case,
                    _ => self.terms.at_tail_call,
                };
                self.leave(Some(target), if op.control == Control::Return { passed } else { passed - op.written() });
                skip.into_iter().for_each(|skip| self.start(Some(skip)));
            }
        }
    }
}
