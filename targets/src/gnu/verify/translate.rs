//! Translates one version of a routine for the checker. Every register stays itself.
//!
//! Instructions that one version may spell differently from the other are put in one form: a transfer of several
//! registers becomes one for each, and every way out becomes a return that reads where it goes.

use index_vec::IndexVec;
use pipewright::check::Violation;
use pipewright::code::{BlockId, Flow, Function, Guard, Inst, Operand, Origin, Part, Role, Space};
use pipewright_mdl::{ClassId, FieldKind, Formula, PortId, RegSet, Register};
use rustc_hash::FxHashMap;

use super::Version;
use super::anchors::{Anchors, Label, is_fork};
use super::operations::{self, Operations};
use crate::gnu::body::{Body, Control, Op, StackUse};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core, only, single};
use crate::gnu::restrictions::Restrictions;
use crate::gnu::source::{ItemId, word};
use crate::instruction;

/// What the two versions have to agree on.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The registers that either names. No other can differ.
    named: RegSet,
    pub at_call: RegSet,
    pub at_return: RegSet,
    pub at_tail_call: RegSet,
    /// At a jump through a table.
    pub at_case: RegSet,
    reserved: RegSet,
    is_private: bool,
    /// Whether the arguments on the stack are only read.
    has_constant_arguments: bool,
    keeps_pairs: bool,
    is_ordered: bool,
}

impl Terms {
    /// With a shared frame.
    pub fn of(before: &Version<'_>, after: &Version<'_>, restrictions: &Restrictions) -> Self {
        let (core, body) = (before.context.core, &before.body);
        let (abi, sp, link, everything) = (core.abi, only(core.sp), only(core.link), core.everything());
        let named = (body.all(Op::named) | after.body.all(Op::named) | sp | link) & everything;
        let is_open = body.is_private || body.caution.is_some();
        let keeps_all = is_open || restrictions.keeps_registers_at_exits;
        let results = if keeps_all || body.has_more_results { everything } else { abi.results | abi.preserved | sp };
        let at_return = (results | restrictions.reserved) - if is_open { RegSet::EMPTY } else { link };
        let at_call = if keeps_all { everything - link } else { abi.arguments | sp | restrictions.reserved };
        Self {
            named,
            at_call: at_call & named,
            at_return: at_return & named,
            at_tail_call: (at_call | at_return | link) & named,
            at_case: named,
            reserved: restrictions.reserved,
            is_private: false,
            has_constant_arguments: false,
            keeps_pairs: restrictions.keeps_pairs,
            is_ordered: restrictions.is_ordered,
        }
    }

    /// The same with private frames. Then a callee sees another sp, and no one the `stale` addresses in the frame.
    pub fn private(&self, core: &Core<'_>, stale: RegSet, bodies: [&Body; 2]) -> Self {
        let changes_argument = |op: &Op| match (op.stack, &op.inst.memory) {
            (StackUse::Access { offset, .. }, Some(access)) => access.is_store && offset + i32::from(access.bytes) > 0,
            _ => false,
        };
        let meaningless = (stale - core.abi.preserved) | core.flags;
        Self {
            at_call: self.at_call - only(core.sp),
            at_return: self.at_return - meaningless,
            at_tail_call: self.at_tail_call - meaningless,
            is_private: true,
            has_constant_arguments: !bodies.iter().flat_map(|body| body.ops()).any(changes_argument),
            ..*self
        }
    }
}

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
    let mut blocks = FxHashMap::default();
    // A label that is no anchor is another name for the next one at the same place.
    let (items, mut next): (Vec<ItemId>, _) = (body.ops().map(|op| op.item).collect(), None);
    for (item, label) in
        body.blocks.iter().flat_map(|block| version.labels(block)).collect::<Vec<_>>().into_iter().rev()
    {
        let place = items.partition_point(|&own| own < item);
        let same = next.filter(|&(own, _)| own == place).map(|(_, block)| block);
        let block = anchors.get((label, 0)).or(same).unwrap_or_else(|| function.blocks.push(Default::default()));
        blocks.insert(item, block);
        next = Some((place, block));
    }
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

pub(super) struct Translator<'a, 't> {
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
            for (_, label) in version.labels(block) {
                let Some(target) = anchors.get((label, 0)) else { continue };
                let test = self.compute(format!("enters at {label:?}"), &[]);
                let mut branch = Inst::new(ClassId(0)).when(test.value).branches(target);
                branch.operands[0].part = test;
                self.add("entry".into(), branch);
                self.start(None);
            }
        }
        for block in &version.body.blocks {
            let mut labels = version.labels(block).peekable();
            for op in block.ops.iter().map(Some).chain([None]) {
                while let Some((item, label)) =
                    labels.next_if(|&(item, _)| op.is_none_or(|op| item < op.item || op.control == Control::End))
                {
                    if self.blocks[&item] != self.block {
                        self.start(Some(self.blocks[&item]));
                    }
                    (last, forks) = if anchors.get((label, 0)).is_some() { (label, 0) } else { (last, forks) };
                }
                let Some(op) = op else { continue };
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
        let is_lost = operand.role.writes() && self.core.zero.contains(register.first);
        let mut own = Operand::new(if is_lost { self.scratch(register) } else { self.part(register) }, operand.role);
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
        if !op.inst.is_unique && !(is_constant && decode::has_tag(core, &op.inst, "literal")) {
            inst.results.clone_from(&op.inst.results);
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

    /// Whether the branch `op`, which has these `operands`, is taken by its own test.
    fn test(&mut self, op: &Op, operands: &[Operand]) -> Part {
        let condition = instruction::condition(self.core.machine, &op.inst);
        self.evaluate(op.operation().unwrap_or_default().to_owned(), operands, condition.as_ref())
    }

    /// Branches to a new block unless `op` runs, and goes on without its condition. Returns that block, which has no place yet.
    fn skip(&mut self, op: &Op, operands: &[Operand]) -> BlockId {
        let (target, mut branch) = (self.function.blocks.push(Default::default()), Inst::new(ClassId(0)));
        let is_zero = Formula::operand(0).apply(pipewright_mdl::Operator::Equal, Formula::constant(0));
        branch.operands.extend(op.is_tested.then(|| Operand::new(self.test(op, operands), Role::Read)));
        branch.flow = Flow::Branch { target, condition: op.is_tested.then_some(is_zero) };
        self.guard.iter_mut().for_each(|(guard, _)| guard.negated = !guard.negated);
        self.add("branch".into(), branch);
        self.guard = None;
        self.start(None);
        target
    }

    fn jump(&mut self, op: &Op, mut inst: Inst, read: &[Operand]) {
        let source = self.version.context.source;
        let label =
            decode::expressions(&op.inst).last().and_then(|label| source.symbols.target(word(&label.text).0, op.item));
        let target = label.and_then(|label| self.blocks.get(&label)).copied().unwrap_or(Function::ENTRY);
        let test = (!read.is_empty()).then(|| self.test(op, &inst.operands));
        inst.operands.retain(|operand| operand.role.writes());
        inst.flow = Flow::Branch { target, condition: test.map(|_| Formula::operand(inst.operands.len() as u8)) };
        inst.operands.extend(test.map(|test| Operand::new(test, Role::Read)));
        self.add("branch".into(), inst);
    }

    fn leave(&mut self, target: Option<Part>, passed: RegSet) {
        let mut inst = Inst::new(ClassId(0));
        // The checker compares an operand with a name by its value, and the others register by register.
        inst.operands.extend(target.map(|target| Operand::new(target, Role::Read)));
        inst.operands.iter_mut().for_each(|target| target.port = PortId::UNKNOWN);
        let runs = self.core.runs(passed);
        inst.operands.extend(runs.into_iter().map(|run| Operand::new(self.part(run), Role::Read)));
        inst.flow = Flow::Return;
        self.add("exit".into(), inst);
    }

    /// A call may change what it is `passed`. What it leaves in any other scratch register depends on what was there, since
    /// the caller may know that it leaves that alone.
    fn call(&mut self, name: String, mut inst: Inst, passed: RegSet) {
        let (core, written) = (self.core, self.op.map_or(RegSet::EMPTY, Op::written));
        let token = self.scratch(single(core.sp));
        inst.operands.insert(0, Operand::new(token, Role::Write));
        // A standard callee leaves sp as it is, and the analysis of the stack relies on that.
        let (kept, passed) = ((passed - written) & only(core.sp), passed - written - only(core.sp));
        for (runs, role) in [(core.runs(passed), Role::Modify), (core.runs(kept), Role::Read)] {
            inst.operands.extend(runs.into_iter().map(|run| Operand::new(self.part(run), role)));
        }
        (inst.flow, inst.results) = (Flow::Barrier, Vec::new());
        self.add(name, inst);
        let partial = core.abi.partly_preserved & self.changed;
        for unit in
            ((((core.caller_saved() - core.abi.preserved) | partial) & self.terms.named) - passed - written).iter()
        {
            let mut inst = Inst::new(ClassId(0));
            let own = self.part(single(unit));
            inst.operands.push(Operand::new(own, if unit == core.link { Role::Write } else { Role::Modify }));
            inst.operands.push(Operand::new(token, Role::Read));
            self.add(format!("outlives a call in {unit:?}"), inst);
        }
    }

    /// Adds `inst`, which is `op` on the translation's values and may access memory.
    fn transfer(&mut self, op: &Op, name: String, mut inst: Inst) {
        let (core, terms, sp) = (self.core, self.terms, self.part(single(self.core.sp)));
        let offset = if let StackUse::Access { offset, .. } = op.stack { Some(offset) } else { None };
        let data: Vec<&Operand> = decode::data(&op.inst).collect();
        let is_list = decode::form(core, &op.inst)
            .is_some_and(|form| form.fields.iter().any(|field| matches!(field.kind, FieldKind::List { .. })));
        let may_be_atomic = terms.keeps_pairs && data.len() == 2 && !is_list;
        let is_divisible = offset.is_some() || !(terms.is_ordered || may_be_atomic);
        let is_verbatim = decode::has_tag(core, &op.inst, "verbatim") && inst.flow == Flow::Continue;
        let Some((access, address)) = inst
            .memory
            .clone()
            .and_then(|access| Some((access.clone(), access.address?)))
            .filter(|_| is_divisible && is_verbatim || offset.is_some() && terms.is_private)
        else {
            let is_frame =
                terms.is_private && inst.memory.is_none() && op.written().contains(core.sp) && !inst.results.is_empty();
            self.add(name, inst);
            return self.disown(is_frame);
        };

        // Take the address and any new base first, since a load may overwrite the registers that they come from.
        let address = self.evaluate("address".into(), &inst.operands, Some(&address));
        let updates: Vec<(Part, Part)> = (std::mem::take(&mut inst.results).iter())
            .map(|(position, formula)| {
                (
                    inst.operands[usize::from(*position)].part,
                    self.evaluate("address".into(), &inst.operands, Some(formula)),
                )
            })
            .collect();
        let is_early = |&&(base, _): &&(Part, Part)| access.is_store && base == sp;
        updates.iter().filter(is_early).for_each(|&(base, new)| self.update(base, new));
        let mut distance = 0;
        for operand in &data {
            let bytes = if data.len() == 1 { access.bytes } else { access.bytes / data.len() as u16 };
            let mut own = self.operand(operand);
            own.role = if access.is_store { Role::Read } else { own.role };
            let mut piece = Inst::new(ClassId(0));
            piece.operands.extend([own, Operand::new(address, Role::Read)]);
            let name = match is_verbatim {
                true => format!(
                    "{} {}",
                    if access.is_store { "store" } else { "load" },
                    operations::view(self.version.context, operand)
                ),
                false => format!("{name} {distance}"),
            };
            let (place, at) = (
                Formula::operand(1).plus(distance),
                offset.filter(|_| terms.is_private).map(|offset| i64::from(offset) + distance),
            );
            let space = match at {
                Some(..0) => Space::Frame,
                Some(_) if terms.has_constant_arguments => Space::Constant,
                _ => access.space,
            };
            // The frame keeps what is stored as it is, so any other transfer has to leave something unknown there.
            let bytes = if space == Space::Frame && !is_verbatim { bytes | 1 } else { bytes };
            self.add(
                name,
                if access.is_store { piece.stores(place, bytes, space) } else { piece.loads(place, bytes, space) },
            );
            distance += i64::from(access.bytes) / data.len() as i64;
        }
        updates.iter().filter(|update| !is_early(update)).for_each(|&(base, new)| self.update(base, new));
    }

    fn update(&mut self, base: Part, new: Part) {
        let mut copy = Inst::new(ClassId(0)).computes(0, Formula::operand(1));
        copy.operands.extend([Operand::new(base, Role::Write), Operand::new(new, Role::Read)]);
        self.add("update".into(), copy);
        self.disown(self.terms.is_private);
    }

    /// If `is_frame`, makes the last instruction one that need not be in the other version, even if it moves sp.
    fn disown(&mut self, is_frame: bool) {
        if let Some(last) = self.function[self.block].insts.last_mut().filter(|_| is_frame) {
            last.origin = Origin::Added(pipewright::code::Reason::Frame);
        }
    }
}
