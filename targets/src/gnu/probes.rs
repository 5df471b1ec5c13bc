//! What is needed to hold a description against another model: probes made from its forms, and its timing of a text.

use pipewright::code::{Function, Inst, Role};
use pipewright::{Machine, cost};
use pipewright_mdl::{Argument, Control, Direction, FieldKind, FormId, Register, Statement};
use rustc_hash::FxHashSet;

use super::file::Text;
use super::quirks::Quirks;
use super::registers::{self, Core};
use super::source::{Kind, Source};
use super::{decode, is_sequential};
use crate::{Message, Settings, Severity, instruction};

/// The instructions of a probe for throughput. Each has a result of its own.
const INDEPENDENT: usize = 4;
/// The forms with these tags cannot run by themselves.
const UNFIT: [&str; 7] = ["literal", "positional", "system", "exclusive", "hint", "landing", "trap"];

/// A few instructions whose time, repeated without end, shows one figure of a timing class.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The class.
    pub class: String,
    /// Whether each needs the result of the one before, which shows a latency. If not, they show a throughput.
    pub is_chain: bool,
    /// One on each line.
    pub text: String,
}

/// An instruction, with the time that a description gives it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Issue {
    /// Its line in the source.
    pub line: usize,
    /// Its text, with no alias or symbol for a number.
    pub text: String,
    /// The cycle in which it issues, counted from 0.
    pub cycle: u32,
}

/// The probes for the first plain form of each mnemonic in each timing class.
pub(crate) fn probes(machine: &Machine) -> Vec<Probe> {
    let (mut seen, mut probes) = (FxHashSet::default(), Vec::new());
    for (mnemonic, entry) in machine.isa.mnemonics.iter().enumerate().filter(|(_, entry)| !entry.name.ends_with(".if"))
    {
        for &id in entry.forms.iter() {
            let form = &machine[id];
            let line = |copy: usize, is_chain: bool| {
                let statement = Statement {
                    mnemonic: mnemonic as u16,
                    form: id,
                    arguments: arguments(machine, id, copy, is_chain)?,
                };
                Some(format!("{} {}\n", entry.name, machine.print(&statement, 0, String::clone)))
            };
            let is_plain = form.control == Control::Continue && !UNFIT.iter().any(|tag| form.has_tag(tag));
            let independent = (is_plain && !seen.contains(&(mnemonic, form.class)))
                .then(|| (0..INDEPENDENT).map(|copy| line(copy, false)).collect());
            let Some(Some(text)) = independent else { continue };
            seen.insert((mnemonic, form.class));
            let class = machine[form.class].name.to_string();
            probes.push(Probe { class: class.clone(), is_chain: false, text });
            probes.extend(line(0, true).map(|text| Probe { class, is_chain: true, text }));
        }
    }
    probes
}

/// Operands for `form`. Results get the registers of their `copy`, and inputs others; but in a chain one input is a result.
fn arguments(machine: &Machine, form: FormId, copy: usize, is_chain: bool) -> Option<Vec<Argument<String>>> {
    let (form, mut results, mut inputs) = (&machine[form], Vec::<Register>::new(), 0);
    let (mut arguments, mut is_linked) = (Vec::new(), false);
    let link = machine.isa.abi.as_ref().map(|abi| abi.link);
    for field in form.fields.iter() {
        let mut registers = |class: pipewright_mdl::RegClassId, direction: Direction, length: usize, stride: usize| {
            let is_free = |own: &Register| !machine.registers.reserved.contains(own.first) && Some(*own) != link;
            let members: Vec<Register> =
                (0..).map_while(|position| machine[class].member(position)).filter(is_free).collect();
            let span = (length - 1) * stride + 1;
            let fed = members.iter().position(|own| results.contains(own)).filter(|_| is_chain && !is_linked);
            let first = match (direction, fed) {
                (Direction::In, Some(fed)) => fed,
                (Direction::In, None) => members.len().checked_sub(span + inputs)?,
                _ => (copy * span + results.len() * INDEPENDENT) % (members.len().checked_sub(span)? + 1),
            };
            let chosen: Vec<Register> =
                (0..length).map(|at| members.get(first + at * stride).copied()).collect::<Option<_>>()?;
            is_linked |= direction == Direction::InOut || (direction == Direction::In && fed.is_some());
            if direction == Direction::In {
                inputs += 1
            } else {
                results.push(chosen[0])
            }
            chosen
                .into_iter()
                .map(|own| machine.registers.name_in(own, class).map(str::to_owned))
                .collect::<Option<Vec<_>>>()
        };
        arguments.push(match &field.kind {
            &FieldKind::Register(class, direction) => Argument::Register(registers(class, direction, 1, 1)?.pop()?),
            &FieldKind::List { class, direction, length, stride, .. } => {
                Argument::List(registers(class, direction, length.into(), stride.unwrap_or(1).into())?)
            }
            FieldKind::Implied(..) => Argument::Implied,
            FieldKind::Word(words) => Argument::Word(words.first()?.clone()),
            FieldKind::Expression => Argument::Expression(i64::from(form.memory.is_none()).into()),
            number => Argument::Expression((1..=256).chain([0]).find(|&value| number.holds(value))?.into()),
        });
    }
    (is_linked || !is_chain).then_some(arguments)
}

/// When each instruction of `text` issues, if they run `repeats` times over from top to bottom, with no branch taken.
pub(crate) fn timeline(
    machine: &Machine,
    quirks: &'static dyn Quirks,
    text: &str,
    settings: &Settings,
    repeats: usize,
) -> Result<Vec<Issue>, Message> {
    let core = Core::new(machine, quirks, false).filter(|_| is_sequential(machine));
    let core = core.ok_or_else(|| {
        Message::new(Severity::Error, format!("`{}` is no interlocked core with an `abi` and its idioms", machine.name))
    })?;
    let text = Text::of(machine, text, settings)?;
    let source =
        Source::read(&core, &text.expansion.text, &text.code).map_err(|message| text.expansion.locate(message))?;
    let (mut function, mut issues, mut insts) = (Function::new(machine), Vec::new(), Vec::<Inst>::new());
    for (id, item) in source
        .items
        .iter_enumerated()
        .filter(|(_, item)| item.kind == Kind::Instruction && quirks.prefix(item).is_none())
    {
        let unknown = || {
            text.expansion
                .locate(Message::error(item.line, format!("`{}` is an unknown instruction", item.bare.trim_ascii())))
        };
        let (mut inst, spelling) = decode::decode(&core, &source, id).ok_or_else(unknown)?;
        for operand in &mut inst.operands {
            let register = registers::register(operand.part);
            // One write of the flags does not wait for another.
            if operand.role == Role::Write && core.flags.contains(register.first) {
                operand.role = Role::Clobber;
            }
            let value = function.fixed(core.class_of(register), register.first);
            operand.part = function.whole(value);
        }
        let mut statement = instruction::statement(&inst).ok_or_else(unknown)?.clone();
        for argument in &mut statement.arguments {
            if let Argument::Expression(expression) = argument {
                expression.text = expression.value.map_or_else(|| expression.text.clone(), |value| value.to_string());
            }
        }
        let (mnemonic, operands) =
            quirks.write(&inst, &spelling, instruction::print(&function, &inst, &statement), item.mode);
        issues.push(Issue { line: text.expansion.line(item.line), text: format!("{mnemonic} {operands}"), cycle: 0 });
        // Only units and operands count here. A barrier that holds instructions in place does not make them wait.
        (inst.flow, inst.memory) =
            (pipewright::code::Flow::Continue, inst.memory.filter(|_| machine.isa.banks.is_some()));
        insts.push(inst);
    }
    let run: Vec<Inst> = insts.iter().cycle().take(insts.len() * repeats).cloned().collect();
    Ok(issues
        .iter()
        .cycle()
        .zip(cost::issue_cycles(&function, &run))
        .map(|(issue, cycle)| Issue { cycle, ..issue.clone() })
        .collect())
}
