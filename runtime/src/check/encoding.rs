//! The rules that hold of the result's text, without running it.

use pipewright_mdl::{Argument, Machine, RegSet, Register};
use rustc_hash::FxHashSet;

use super::{Fault, Violation};
use crate::code::{Block, Flow, Function, Inst, Operand, Origin, Part, Reason, Space};

/// Checks the shape of each block, and that each operand is a register or a number which its instruction can encode.
pub(super) fn check(source: &Function<'_>, function: &Function<'_>) -> Result<(), Violation> {
    let sizes = |machine: &Machine| (machine.classes.len(), machine.ports.len(), machine.registers.classes.len());
    if source.machine.name != function.machine.name || sizes(source.machine) != sizes(function.machine) {
        return Err(Fault::Malformed("the two functions are for different machines".into()).at(Function::ENTRY, 0));
    }
    let named = source.values.indices().filter_map(|value| source.register(source.whole(value)));
    let named: RegSet = named.flat_map(Register::units).collect();
    // A register that only a jump writes may be the program counter, which cannot hold a value.
    let outputs = source.insts().filter(|inst| !inst.is_terminator()).flat_map(Inst::outputs);
    let written: RegSet = outputs.filter_map(|output| source.register(output.part)).flat_map(Register::units).collect();
    let anchors: FxHashSet<_> = source.layout().collect();
    for id in function.layout() {
        let block = &function[id];
        if block.is_anchor && !anchors.contains(&id) {
            return Err(Fault::Shape("a block is an anchor, and the source does not have it").at(id, 0));
        }
        check_shape(function, block).map_err(|reason| Fault::Shape(reason).at(id, 0))?;
        if !sets_biased_count(function, block) {
            return Err(Fault::Shape("the loop buffer is started without its count").at(id, 0));
        }
        for inst in &block.insts {
            let writable = source.allocatable | if inst.is_terminator() { named } else { written };
            check_operands(function, block, inst, writable)
                .and_then(|()| check_classes(function, inst, named))
                .and_then(|()| check_numbers(function, inst))
                .and_then(|()| check_frame_base(function, inst, source.stack))
                .map_err(|fault| fault.at(id, inst.cycle))?;
        }
    }
    Ok(())
}

fn check_shape(function: &Function<'_>, block: &Block) -> Result<(), &'static str> {
    let Some(cycles) = block.cycles else { return Ok(()) };
    if !block.insts.is_sorted_by_key(|inst| inst.cycle) || block.insts.last().is_some_and(|inst| inst.cycle >= cycles) {
        return Err("instructions are out of order, or beyond the end of their block");
    }
    let Some(replay) = block.pipelined.as_ref().and_then(|pipelined| pipelined.replay) else { return Ok(()) };
    let buffer = function.machine.loop_buffer.ok_or("the machine has no loop buffer")?;
    let (ends, body): (Vec<&Inst>, Vec<&Inst>) = block.insts.iter().partition(|inst| inst.flow == Flow::LoopEnd);
    let last_packet = block.insts.iter().filter(|inst| inst.cycle + 1 == cycles).count();
    if replay.interval == 0 || replay.interval > buffer.max_interval.into() || cycles > buffer.max_length.into() {
        Err("the loop does not fit in the loop buffer")
    } else if !matches!(ends[..], [end] if end.cycle + 1 == cycles)
        || last_packet > usize::from(function.machine.issue_width)
    {
        Err("the body in the loop buffer is not ended in its last cycle")
    } else if body.iter().any(|inst| inst.flow != Flow::Continue) {
        Err("the loop buffer cannot hold a branch, a call or a barrier")
    } else {
        Ok(())
    }
}

/// A buffer with a bias gets its count later, from a copy to its own register that issues as it starts. The start names
/// the source of that copy.
fn sets_biased_count(function: &Function<'_>, block: &Block) -> bool {
    let replay = block.next.and_then(|next| function[next].pipelined.as_ref()?.replay);
    let start = block.insts.iter().find(|inst| inst.flow == Flow::LoopStart);
    let Some(start) = start.filter(|_| replay.is_some_and(|replay| replay.bias > 0)) else { return true };
    let count = start.operands.first().and_then(|count| function.register(count.part));
    let is_own =
        |part: Part| function.register(part).is_some_and(|own| function.machine.registers.reserved.contains(own.first));
    let mut copies = block.insts.iter().filter(|inst| inst.cycle == start.cycle).filter_map(Inst::as_copy);
    copies.any(|(to, from)| is_own(to) && function.register(from) == count)
}

fn check_operands(function: &Function<'_>, block: &Block, inst: &Inst, writable: RegSet) -> Result<(), Fault> {
    let wrong = |part: Part| Err(Fault::WrongRegister(inst.origin, function.describe(part)));
    let variant = inst.variants().get(usize::from(inst.variant));
    if inst.variants.is_some() && variant.is_none_or(|variant| variant.class != inst.class) {
        return Err(Fault::Shape("an instruction's class is not that of its encoding"));
    }
    let units = |register: Register| -> RegSet { register.units().collect() };
    let registers = |is_chosen: fn(&Operand) -> bool| {
        let chosen = inst.operands.iter().filter(move |operand| is_chosen(operand));
        chosen
            .filter_map(|operand| function.register(operand.part))
            .fold(RegSet::EMPTY, |all, register| all | units(register))
    };
    let mut written = RegSet::EMPTY;
    for (position, operand) in inst.operands.iter().enumerate() {
        let Some(register) = function.register(operand.part) else {
            continue;
        };
        let encoded = variant.and_then(|variant| variant.operands.get(position));
        let (port, class) = encoded.copied().unwrap_or((operand.port, operand.class));
        let fits = port == operand.port && class.is_none_or(|class| function.machine[class].contains(register));
        let clashes = operand.role.writes() && !(written & units(register)).is_empty();
        let is_late = operand.is_early && !(registers(|other| !other.role.writes()) & units(register)).is_empty();
        // Until the last pass has chosen its variant, an instruction need not fit.
        if (block.cycles.is_some() && !fits) || clashes || is_late {
            return wrong(operand.part);
        }
        if operand.role.writes() {
            // Loop control and frames may use registers that are there for just that.
            let is_privileged = matches!(inst.origin, Origin::Added(Reason::LoopControl | Reason::Frame));
            if !is_privileged && !(units(register) - writable).is_empty() {
                return wrong(operand.part);
            }
            written |= units(register);
        }
    }
    Ok(())
}

/// Without encodings, a value's class is all that says which registers suit it. Those that the source `named` stand.
fn check_classes(function: &Function<'_>, inst: &Inst, named: RegSet) -> Result<(), Fault> {
    let is_astray = |operand: &&Operand| {
        let value = &function[operand.part.value];
        value
            .register
            .is_some_and(|first| !named.contains(first) && !function.machine[value.class].starts.contains(first))
    };
    let astray = inst.operands.iter().filter(|_| inst.variants.is_none()).find(is_astray);
    astray.map_or(Ok(()), |operand| Err(Fault::WrongRegister(inst.origin, function.describe(operand.part))))
}

/// Each number that will be printed has to fit its field.
fn check_numbers(function: &Function<'_>, inst: &Inst) -> Result<(), Fault> {
    let variant = inst.variants().get(usize::from(inst.variant));
    let Some(statement) = variant.and_then(|variant| variant.statement.as_ref()) else { return Ok(()) };
    for (field, argument) in function.machine[statement.form].fields.iter().zip(&statement.arguments) {
        if let Argument::Expression(expression) = argument
            && field.kind.is_number()
            && !expression.value.is_some_and(|value| field.kind.holds(value))
        {
            return Err(Fault::Shape("a number does not fit its instruction's encoding"));
        }
    }
    Ok(())
}

/// Spills and reloads that all went through one wrong register would agree with each other, so running cannot tell.
fn check_frame_base(function: &Function<'_>, inst: &Inst, stack: Option<Register>) -> Result<(), Fault> {
    let access = inst
        .memory
        .as_ref()
        .filter(|access| access.space == Space::Frame && stack.is_some() && inst.source().is_none());
    let positions = access.into_iter().flat_map(|access| &access.address).flat_map(|address| address.operands());
    let mut bases = positions.filter_map(|position| inst.operands.get(usize::from(position)));
    let astray = bases.find(|base| function.register(base.part) != stack);
    astray.map_or(Ok(()), |base| Err(Fault::WrongRegister(inst.origin, function.describe(base.part))))
}
