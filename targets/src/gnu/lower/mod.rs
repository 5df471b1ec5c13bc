//! The instructions that scheduling adds, made from the description's idioms: copies, spills, steps and the frame.

mod copies;
mod frame;
mod layout;

pub(crate) use copies::Copies;
use pipewright::code::{BlockId, Function, Inst, Part, Space};
use pipewright::{Frame, Lowering};
use pipewright_mdl::{Argument, Formula, Operator, RegUnit, Step, Task};

use super::decode;
use super::lift::{Freedom, Lifted};
use super::registers::Core;
use super::source::{Item, Kind, Source, ids};
use crate::instruction;

/// The size of an instruction whose form states none.
const USUAL_BYTES: u32 = 4;

/// The lowering for one routine.
pub(crate) struct RoutineLowering<'a> {
    pub core: &'a Core<'a>,
    pub source: &'a Source<'a>,
    pub lifted: &'a Lifted<'a>,
}

/// Some unit of the bank that `part` lies in.
fn unit_like(function: &Function<'_>, part: Part) -> Option<RegUnit> {
    function.machine[function[part.value].class].starts.iter().next()
}

impl RoutineLowering<'_> {
    /// A load or a store of the spill area, which lies at sp.
    fn transfer(&self, function: &Function<'_>, part: Part, offset: u32, task: Task) -> Option<Vec<Inst>> {
        let (core, lifted) = (self.core, self.lifted);
        let unit = unit_like(function, part).filter(|_| lifted.freedom == Freedom::Full)?;
        let idiom = core.mover(task, unit, part.lanes, function.bytes(part).into())?;
        let mut inst = decode::idiom(core, idiom, &[part, lifted.sp], offset.into())?;
        inst.memory.as_mut()?.space = Space::Frame;
        core.quirks.can_encode(core, &inst, lifted.body.mode).then(|| vec![inst])
    }
}

impl Lowering for RoutineLowering<'_> {
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        Some(vec![self.lifted.copies.copy(to, from, unit_like(function, to)?, false)?])
    }

    fn spill(&self, function: &Function<'_>, from: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, from, offset, Task::Spill)
    }

    fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, to, offset, Task::Reload)
    }

    /// Only the sum of a value and a number, which may be truncated, or their common bits.
    fn compute(&self, function: &mut Function<'_>, to: Part, formula: &Formula, inputs: &[Part]) -> Option<Vec<Inst>> {
        let core = self.core;
        let (bits, mode) = (function.machine.word_bits, self.lifted.body.mode);
        let make = |task: Task, from: u8, number: i64| {
            let parts = inputs.get(usize::from(from)).map(|&from| [to, from]);
            let made = core.idioms(task).filter_map(move |idiom| decode::idiom(core, idiom, &parts?, number));
            made.filter(|inst| !inst.results.is_empty() && core.quirks.can_encode(core, inst, mode))
        };
        let Some((sum, truncation)) = formula.as_truncated_sum(bits) else {
            let [Step::Operand(from), Step::Constant(mask), Step::Apply(Operator::And)] = *formula.steps else {
                return None;
            };
            return Some(vec![make(Task::Mask, from, mask).next()?]);
        };
        let (from, number) = sum.as_offset()?;
        let subtracted =
            number.checked_neg().filter(|&number| number > 0).map(|number| make(Task::Subtract, from, number));
        let is_as_wide =
            |inst: &Inst| inst.results[0].1.as_truncated_sum(bits).is_some_and(|(_, own)| own == truncation);
        Some(vec![subtracted.into_iter().flatten().chain(make(Task::Add, from, number)).find(is_as_wide)?])
    }

    /// Only without a step.
    fn readdress(&self, _function: &Function<'_>, access: &Inst, base: Part, offset: i64, step: i64) -> Option<Inst> {
        let (core, original) = (self.core, &self.lifted.op(access.source().filter(|_| step == 0)?).inst);
        let mut inst = decode::readdressed(core, original, access, base, offset)?;
        inst.origin = access.origin;
        core.quirks.can_encode(core, &inst, self.lifted.body.mode).then_some(inst)
    }

    fn keeps_loop_tests(&self) -> bool {
        true
    }

    /// Only plain arithmetic on general registers. Another instruction may set a floating-point flag, or be one that the
    /// branch has just found the processor to have.
    fn may_hoist(&self, inst: &Inst, branch: &Inst) -> bool {
        let (core, lifted) = (self.core, self.lifted);
        let (Some(op), Some(branch)) = (inst.source(), branch.source()) else { return false };
        let (op, branch) = (lifted.op(op), lifted.op(branch));
        let is_described =
            (0..inst.operands.len()).all(|at| !inst.operands[at].role.writes() || inst.result(at).is_some());
        let is_harmless = (is_described || decode::has_tag(core, inst, "harmless"))
            && (op.named() - core.general - core.flags - core.zero).is_empty();
        // A directive between the two could change what the instruction's text means.
        let mut between = ids(op.item.min(branch.item)..op.item.max(branch.item)).map(|id| &self.source[id]);
        let is_inert = |item: &Item<'_>| match item.kind {
            Kind::Blank | Kind::Label | Kind::Instruction | Kind::Location | Kind::Unwind => true,
            _ => item.name.ends_with("align"),
        };
        lifted.freedom != Freedom::Order
            && inst.is_pure()
            && is_harmless
            && !(inst.is_unique || op.is_pinned || op.is_described)
            && between.all(is_inert)
    }

    fn branch(&self, _function: &Function<'_>, target: BlockId) -> Option<Inst> {
        Some(decode::spelled(self.core, self.core.idioms(Task::Jump).next()?, &["label"])?.branches(target))
    }

    fn size(&self, function: &Function<'_>, inst: &Inst) -> u32 {
        let (core, Some(statement)) = (self.core, instruction::statement(inst)) else { return 0 };
        let number = |field: u8| match statement.arguments.get(usize::from(field))? {
            Argument::Register(position) => {
                let unit = function.register(inst.operands.get(usize::from(*position))?.part)?.first;
                Some(i64::from(unit.0 - core.bank_of(unit)?.units.iter().next()?.0))
            }
            Argument::Expression(expression) => expression.value,
            _ => None,
        };
        let holds = |test: &Formula| test.value(64, number).is_some_and(|outcome| outcome != 0);
        let stated = || core.machine[statement.form].sizes.iter().rfind(|(_, test)| test.as_ref().is_none_or(holds));
        let own = core.quirks.size(core, function, inst, self.lifted.body.mode);
        own.or_else(|| stated().map(|&(bytes, _)| bytes.into())).unwrap_or(USUAL_BYTES)
    }

    fn frame(&self, function: &mut Function<'_>, frame: &Frame) -> bool {
        self.lifted.freedom != Freedom::Full || frame::build(self.core, self.lifted, function, frame).is_some()
    }
}
