//! Builds a frame from a description's idioms: the spill area at the stack pointer, and the saved registers above it.

use pipewright_mdl::{Register, Task};

use super::idioms::Idiomatic;
use super::read;
use crate::Frame;
use crate::code::{Flow, Function, Inst, Origin, Reason};

/// `None` if the idioms cannot make it.
pub(super) fn build(idioms: &Idiomatic, function: &mut Function<'_>, frame: &Frame) -> Option<()> {
    let [prologue, epilogue] = steps(idioms, function, frame)?;
    for block in function.layout().collect::<Vec<_>>() {
        let exit = function[block].insts.pop_if(|inst| inst.flow == Flow::Return);
        if exit.is_none() && !(function[block].next.is_none() && function[block].falls_through()) {
            continue;
        }
        // An epilogue cannot be skipped.
        (epilogue.is_empty() || exit.as_ref().is_none_or(|exit| exit.guard.is_none())).then_some(())?;
        // Nor may it overwrite what the exit reads, but for the return address.
        let read = exit.iter().flat_map(Inst::inputs).filter_map(|input| function.register(input.part));
        let mut units = read.filter(|&register| Some(register) != function.link).flat_map(|register| register.units());
        units.all(|unit| !frame.saved.contains(unit)).then_some(())?;
        drop(units);
        let exit = match exit {
            Some(exit) if exit.variants.is_none() && exit.guard.is_none() && function.link.is_some() => {
                let mut real = idioms.spelled(function, Task::Return, &[], &[])?;
                read::name_registers(function, &mut real);
                real.operands.extend(exit.operands);
                Some(Inst { flow: Flow::Return, origin: exit.origin, ..real })
            }
            exit => exit,
        };
        function[block].insts.extend(epilogue.iter().cloned().chain(exit));
    }
    function[Function::ENTRY].insts.splice(..0, prologue);
    Some(())
}

/// The instructions that make the frame, and those that take it down.
fn steps(idioms: &Idiomatic, function: &mut Function<'_>, frame: &Frame) -> Option<[Vec<Inst>; 2]> {
    if *frame == Frame::default() {
        return Some(Default::default());
    }
    let (machine, stack) = (function.machine, idioms.stack_pointer(function)?);
    let abi = machine.isa.abi.as_ref()?;
    // The client's own offsets from the stack pointer would be wrong, and a loop must not run the prologue again.
    let mut own = function.insts().filter(|inst| inst.source().is_some()).flat_map(|inst| &inst.operands);
    let is_free = own.all(|operand| function.register(operand.part) != function.stack)
        && function.layout().all(|block| function[block].successors().all(|next| next != Function::ENTRY));
    drop(own);
    is_free.then_some(())?;

    let (mut prologue, mut epilogue, mut end) = (Vec::new(), Vec::new(), frame.spill_bytes);
    for first in frame.saved.iter() {
        let part = read::fixed(function, Register { first, lanes: 1 });
        let bytes = if abi.partly_preserved.contains(first) { abi.part_bits / 8 } else { function.bytes(part) };
        let offset = end.checked_next_multiple_of(bytes.into())?;
        prologue.push(idioms.transfer(function, Task::Spill, part, offset, bytes)?);
        epilogue.push(idioms.transfer(function, Task::Reload, part, offset, bytes)?);
        end = offset + u32::from(bytes);
    }
    // A larger frame may be one that an immediate can say.
    let mut sizes = (0..12).filter_map(|shift| end.checked_next_multiple_of(u32::from(abi.alignment) << shift));
    let moves = |size: i64| idioms.add(function, stack, stack, -size).zip(idioms.add(function, stack, stack, size));
    let (down, up) = sizes.find_map(|size| moves(size.into()))?;
    prologue.insert(0, down);
    epilogue.push(up);
    prologue.iter_mut().chain(&mut epilogue).for_each(|inst| inst.origin = Origin::Added(Reason::Frame));
    Some([prologue, epilogue])
}
