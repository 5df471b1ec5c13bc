//! The [`Lowering`] that a description's idioms give.

use std::sync::{Mutex, OnceLock};

use pipewright_mdl::{Argument, AsmIdiom, Formula, Machine, Operator, RegClassId, Statement, Step, Task};

use super::{LABEL, frame, read, statements};
use crate::code::{BlockId, Function, Inst, Part, Space, Value};
use crate::{Frame, Lowering};

/// It serves one function, and the versions that passes make of that.
#[derive(Default)]
pub(crate) struct Idiomatic {
    /// How the last instruction for each task and class was read. The next one mostly has the same form, and reading is slow.
    readings: Mutex<Vec<Reading>>,
    stack_pointer: OnceLock<Option<Value>>,
}

struct Reading {
    purpose: (Task, Option<RegClassId>, [RegClassId; 2]),
    /// With the number of its hole in the place of each register.
    statement: Statement<u8>,
}

impl Idiomatic {
    /// Whether `machine` has what this needs, and no `provides` line, which would go first.
    pub fn suits(machine: &Machine) -> bool {
        machine.isa.abi.is_some() && !machine.isa.idioms.is_empty() && machine.idioms.is_empty()
    }

    pub(super) fn stack_pointer(&self, function: &Function<'_>) -> Option<Part> {
        let is_stack =
            |value: &Value| function.stack.is_some() && function.register(function.whole(*value)) == function.stack;
        self.stack_pointer.get_or_init(|| function.values.indices().find(is_stack)).map(|value| function.whole(value))
    }

    /// The first idiom for `task` that takes `parts` and then `words`.
    pub(super) fn spelled(&self, function: &Function<'_>, task: Task, parts: &[Part], words: &[&str]) -> Option<Inst> {
        let mut idioms = function.machine.isa.idioms.iter().filter(|idiom| idiom.task == task);
        idioms.find_map(|idiom| spell(function, idiom, parts, words))
    }

    /// An instruction for `task` on two `parts`, with `number` if it has a hole for one. It moves `bytes` bytes, if any.
    pub(super) fn make(
        &self,
        function: &Function<'_>,
        task: Task,
        parts: [Part; 2],
        number: i64,
        bytes: u16,
    ) -> Option<Inst> {
        let machine = function.machine;
        let moves_bytes = |class: RegClassId| {
            machine[class].low_bits.map_or(function.bytes(parts[0]), |bits| bits / 8) == bytes || bytes == 0
        };
        let idioms =
            machine.isa.idioms.iter().filter(|idiom| idiom.task == task && idiom.class.is_none_or(moves_bytes));
        let mut idioms = idioms.filter(|idiom| idiom.class.is_none_or(|class| machine[class].lanes == parts[0].lanes));
        let mut readings = self.readings.lock().ok()?;
        idioms.find_map(|idiom| {
            let purpose = (task, idiom.class, parts.map(|part| function[part.value].class));
            let known = readings.iter().rev().find(|reading| reading.purpose == purpose);
            if let Some(inst) = known.and_then(|reading| reading.with(machine, parts, number)) {
                return Some(inst);
            }
            let inst =
                spell(function, idiom, &parts, &[&number.to_string()]).filter(|inst| !read::names_registers(inst))?;
            readings.extend(Reading::of(purpose, &inst, parts, number));
            Some(inst)
        })
    }

    /// A load or a store of `bytes` bytes of `part`, `offset` bytes above the stack pointer.
    pub(super) fn transfer(
        &self,
        function: &Function<'_>,
        task: Task,
        part: Part,
        offset: u32,
        bytes: u16,
    ) -> Option<Inst> {
        let inst = self.make(function, task, [part, self.stack_pointer(function)?], offset.into(), bytes)?;
        Some(inst.within(Space::Frame))
    }

    /// `to = from + number`.
    pub(super) fn add(&self, function: &Function<'_>, to: Part, from: Part, number: i64) -> Option<Inst> {
        let subtracted = || self.make(function, Task::Subtract, [to, from], number.checked_neg()?, 0);
        let inst = (number < 0)
            .then(subtracted)
            .flatten()
            .or_else(|| self.make(function, Task::Add, [to, from], number, 0))?;
        // A description may leave the range of an immediate to the assembler. Eight bits on an even boundary suit any.
        let is_short = number.unsigned_abs().checked_shr(number.trailing_zeros() & !1).is_none_or(|bits| bits < 1 << 8);
        let is_open =
            machine_fields(function.machine, &inst).any(|kind| *kind == pipewright_mdl::FieldKind::Expression);
        (!inst.results.is_empty() && (is_short || !is_open)).then_some(inst)
    }
}

fn machine_fields<'m>(machine: &'m Machine, inst: &Inst) -> impl Iterator<Item = &'m pipewright_mdl::FieldKind> {
    let form = statements::statement(inst).map(|statement| &machine[statement.form]);
    form.into_iter().flat_map(|form| form.fields.iter().map(|field| &field.kind))
}

/// `idiom` with `parts` in its first holes, and `words` in the others.
fn spell(function: &Function<'_>, idiom: &AsmIdiom, parts: &[Part], words: &[&str]) -> Option<Inst> {
    let machine = function.machine;
    // What is not moved is an address or a number, and so a whole register of the stack pointer's bank.
    let general = &machine[machine.registers.bank_of(machine.isa.abi.as_ref()?.stack.first)?].name;
    let hole = |(number, &name): (usize, &&str)| {
        let class = idiom.class.filter(|_| name != "base").map_or(general, |class| &machine[class].name);
        format!("{{{number}:{class}}}")
    };
    let holes: Vec<String> = idiom.task.holes().iter().take(parts.len()).enumerate().map(hole).collect();
    let (mnemonic, operands) =
        idiom.spell(&holes.iter().map(String::as_str).chain(words.iter().copied()).collect::<Vec<_>>());
    read::instruction(function, &format!("{mnemonic} {operands}"), parts).ok()
}

impl Reading {
    /// `None` if the two holes, or the number, cannot be told from the rest of `inst`.
    fn of(
        purpose: (Task, Option<RegClassId>, [RegClassId; 2]),
        inst: &Inst,
        parts: [Part; 2],
        number: i64,
    ) -> Option<Self> {
        let mut statement = statements::statement(inst).filter(|_| parts[0] != parts[1])?.clone();
        for argument in &mut statement.arguments {
            match argument {
                Argument::Register(at) => *at = u8::from(inst.operands[usize::from(*at)].part == parts[1]),
                Argument::Expression(own) if own.value == Some(number) && purpose.0 != Task::Copy => {}
                _ => return None,
            }
        }
        Some(Self { purpose, statement })
    }

    /// The same form with other operands, unless it has no room for `number`.
    fn with(&self, machine: &Machine, parts: [Part; 2], number: i64) -> Option<Inst> {
        let Statement { mnemonic, form, ref arguments } = self.statement;
        let fill = |(argument, field): (&Argument<u8>, &pipewright_mdl::Field)| match argument {
            Argument::Register(hole) => Some(Argument::Register(parts[usize::from(*hole)])),
            _ => (!field.kind.is_number() || field.kind.holds(number)).then(|| Argument::Expression(number.into())),
        };
        let arguments = arguments.iter().zip(machine[form].fields.iter()).map(fill).collect::<Option<_>>()?;
        read::build(machine, &[Statement { mnemonic, form, arguments }])
    }
}

impl Lowering for Idiomatic {
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        Some(vec![self.make(function, Task::Copy, [to, from], 0, 0)?])
    }

    fn spill(&self, function: &Function<'_>, from: Part, offset: u32) -> Option<Vec<Inst>> {
        Some(vec![self.transfer(function, Task::Spill, from, offset, function.bytes(from))?])
    }

    fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
        Some(vec![self.transfer(function, Task::Reload, to, offset, function.bytes(to))?])
    }

    /// Only the sum of a value and a number, or their common bits.
    fn compute(&self, function: &mut Function<'_>, to: Part, formula: &Formula, inputs: &[Part]) -> Option<Vec<Inst>> {
        let input = |position: u8| inputs.get(usize::from(position)).copied();
        if let [Step::Operand(from), Step::Constant(mask), Step::Apply(Operator::And)] = *formula.steps {
            return Some(vec![self.make(function, Task::Mask, [to, input(from)?], mask, 0)?]);
        }
        let (from, number) = formula.as_sum(function.machine.word_bits)?.as_offset()?;
        Some(vec![self.add(function, to, input(from)?, number)?])
    }

    /// Only without a step or a guard. The address is spelled as that of a reload is, after the same mnemonic and data.
    fn readdress(&self, function: &Function<'_>, access: &Inst, base: Part, offset: i64, step: i64) -> Option<Inst> {
        let (machine, memory) =
            (function.machine, access.memory.as_ref().filter(|_| step == 0 && access.guard.is_none())?);
        let (position, _) = memory.address.as_ref()?.as_sum(machine.word_bits)?.as_offset()?;
        let statement = statements::statement(access)?;
        let hole = |&at: &u8| {
            let class = access.operands[usize::from(at)].class.map_or("", |class| &machine[class].name);
            format!("{{{at}:{class}}}")
        };
        let printed = machine.print(statement, 0, hole);
        let (data, _) = printed.split_once(&hole(&position))?.0.rsplit_once(", ")?;
        let reload = machine.isa.idioms.iter().find(|idiom| idiom.task == Task::Reload)?;
        let (_, address) = reload.spell(&["", &hole(&position), &offset.to_string()]);
        let mut parts: Vec<Part> = access.operands.iter().map(|operand| operand.part).collect();
        parts[usize::from(position)] = base;
        let mnemonic = &machine.isa.mnemonics[usize::from(statement.mnemonic)].name;
        let inst = read::instruction(function, &format!("{mnemonic} {data}{address}"), &parts).ok()?;
        let is_same =
            inst.results.is_empty() && !read::names_registers(&inst) && inst.memory.as_ref()?.bytes == memory.bytes;
        is_same.then(|| Inst { origin: access.origin, ..inst.within(memory.space) })
    }

    fn keeps_loop_tests(&self) -> bool {
        true
    }

    fn branch(&self, function: &Function<'_>, target: BlockId) -> Option<Inst> {
        let jump = self.spelled(function, Task::Jump, &[], &[LABEL]).filter(|jump| !read::names_registers(jump))?;
        Some(jump.branches(target))
    }

    fn frame(&self, function: &mut Function<'_>, frame: &Frame) -> bool {
        frame::build(self, function, frame).is_some()
    }
}
