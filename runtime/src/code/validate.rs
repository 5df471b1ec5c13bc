//! Refuses a function that breaks the rules of its representation, so that no later phase has to.

use pipewright_mdl::{Class, Formula, Node, PortId, RegClassId, RegUnit};
use rustc_hash::FxHashSet;

use super::{Access, Block, Flow, Function, Inst, Operand, Role, Space, Test, Value, Workload};
use crate::Error;

/// Checks that `function` is [sound](check_indices), and that each instruction could be encoded and issued.
pub(crate) fn validate(function: &Function<'_>) -> Result<(), Error> {
    check_indices(function)?;
    let idle = function.machine.automata.idle();
    for block in function.layout().map(|block| &function[block]) {
        for (position, inst) in block.insts.iter().enumerate() {
            if let Some(reason) = contradiction(block, position, inst) {
                return Err(Error::Malformed { inst: inst.origin, reason });
            }
            if !function.machine.automata.accepts(&idle, inst.class) {
                return Err(Error::CannotIssue(inst.origin));
            }
        }
    }
    Ok(())
}

/// Checks that every index in `function` names something of that function or of its machine. This holds in any phase.
pub(crate) fn check_indices(function: &Function<'_>) -> Result<(), Error> {
    let mut placed = index_vec::index_vec![false; function.blocks.len()];
    let mut last = Function::ENTRY;
    let mut next = Some(Function::ENTRY);
    while let Some(block) = next {
        if placed.get_mut(block).is_none_or(|placed| std::mem::replace(placed, true)) {
            return Err(Error::Layout(last));
        }
        (last, next) = (block, function[block].next);
    }
    let pipelined = function.blocks.iter().flat_map(|block| &block.pipelined);
    let listed = pipelined.flat_map(|block| block.reads.iter().chain(&block.writes));
    let mut values = function.values.indices().chain(listed.chain(&function.inputs).chain(&function.outputs).copied());
    if let Some(value) = values.find(|&value| !has_register(function, value)) {
        return Err(Error::WrongClass(value));
    }
    for inst in function.insts() {
        let leads_nowhere = matches!(inst.flow, Flow::Branch { target, .. } if placed.get(target) != Some(&true));
        if let Some(reason) = wrong_index(function, inst).or(leads_nowhere.then_some("its target is not a block")) {
            return Err(Error::Malformed { inst: inst.origin, reason });
        }
    }
    Ok(())
}

fn has_register(function: &Function<'_>, value: Value) -> bool {
    let registers = &function.machine.registers;
    function.values.get(value).is_some_and(|info| {
        let exists = |first: RegUnit| {
            registers.bank_of(first).is_some_and(|bank| registers.bank_of(first.plus(info.lanes - 1)) == Some(bank))
        };
        let has_room = |class: &pipewright_mdl::RegClass| {
            info.lanes <= class.lanes || usize::from(info.lanes) <= class.units().len()
        };
        let is_known =
            info.root < function.values.len_idx() && registers.classes.get(info.class.index()).is_some_and(has_room);
        info.lanes > 0 && is_known && info.register.is_none_or(exists)
    })
}

/// What is wrong with the first index of `inst` that names nothing.
fn wrong_index(function: &Function<'_>, inst: &Inst) -> Option<&'static str> {
    let machine = function.machine;
    let mut classes = inst.variants().iter().map(|variant| variant.class).chain([inst.class]);
    let of_variants = inst.variants().iter().flat_map(|variant| variant.operands.iter().copied());
    let mut constraints = inst.operands.iter().map(|operand| (operand.port, operand.class)).chain(of_variants);
    let is_known = |(port, class): (PortId, Option<RegClassId>)| {
        (port.index() < machine.ports.len() || port == PortId::UNKNOWN)
            && class.is_none_or(|class| class.index() < machine.registers.classes.len())
    };
    let is_sound = |Operand { part, .. }: &Operand| {
        part.lanes > 0 && function.values.get(part.value).is_some_and(|value| part.range().end <= value.lanes)
    };
    let role = |position: u8| inst.operands.get(usize::from(position)).map(|operand| operand.role);
    let condition = if let Flow::Branch { condition, .. } = &inst.flow { condition.as_ref() } else { None };
    let address = inst.memory.as_ref().and_then(|access| access.address.as_ref());
    let mut formulas = inst.results.iter().map(|(_, formula)| formula).chain(address).chain(condition);
    let step_is_sound = |node: Node<()>| match node {
        Node::Operand(position) => role(position)?.needs_value().then_some(()),
        _ => Some(()),
    };
    let guards = inst.operands.iter().filter(|operand| operand.role == Role::Guard).count();

    if !classes.all(|class| class.index() < machine.classes.len()) {
        Some("its class belongs to another machine")
    } else if inst.variants.is_some() && usize::from(inst.variant) >= inst.variants().len() {
        Some("the variant that it follows does not exist")
    } else if !constraints.all(is_known) {
        Some("an operand's name or register class belongs to another machine")
    } else if inst.operands.len() > usize::from(u8::MAX) || !inst.operands.iter().all(is_sound) {
        Some("an operand is not a value of this function")
    } else if !formulas.all(|formula| formula.fold(step_is_sound).is_some()) {
        Some("a formula mentions an operand that it does not read")
    } else if !inst.results.iter().all(|&(position, _)| role(position).is_some_and(Role::writes)) {
        Some("it computes an operand that it does not write")
    } else if inst.guard.is_some_and(|guard| guard.test == Test::NonZero && guards != 1) {
        Some("its guard does not have exactly one predicate")
    } else {
        None
    }
}

/// How `inst`, at `position` in `block`, contradicts itself or its place, in a function that is yet to be scheduled.
fn contradiction(block: &Block, position: usize, inst: &Inst) -> Option<&'static str> {
    if block.pipelined.is_none() && inst.flow == Flow::LoopEnd {
        Some("it ends a loop in the buffer, and only pipelining makes those")
    } else if inst.is_terminator() && position + 1 != block.insts.len() {
        Some("it branches or returns before the end of its block")
    } else {
        None
    }
}

/// The first thing in `function` that no compiler should hand over, although the passes mostly cope with it.
///
/// Refusing these at once would break clients that get right code today. But where the checker objects to a result for
/// such a function, the fault is the client's.
pub(crate) fn oddity(function: &Function<'_>) -> Option<Error> {
    let mut seen = FxHashSet::default();
    for block in function.layout().map(|block| &function[block]) {
        let is_marked = !block.is_anchor || block.cycles.is_some() || block.pipelined.is_some();
        for inst in &block.insts {
            let reason = if is_marked {
                Some("its block was not made by `Function::block`, or is marked as scheduled")
            } else if !inst.source().map_or(function.workload == Workload::Program, |id| seen.insert(id)) {
                // Only our own dialects say that a function is a part of a program, and they do add copies themselves.
                Some("it was not added by `Function::push`")
            } else {
                self_contradiction(function, inst)
            };
            if let Some(reason) = reason {
                return Some(Error::Malformed { inst: inst.origin, reason });
            }
        }
        if is_marked {
            return Some(Error::Layout(function.layout().last().unwrap_or(Function::ENTRY)));
        }
    }
    None
}

fn self_contradiction(function: &Function<'_>, inst: &Inst) -> Option<&'static str> {
    let overlap = |one: &Operand, other: &Operand| {
        let registers = function.register(one.part).zip(function.register(other.part));
        one.part.overlaps(other.part)
            || registers.is_some_and(|(one, other)| one.units().any(|unit| other.units().any(|it| it == unit)))
    };
    let clashes = |(position, output): (usize, &Operand)| inst.outputs().take(position).any(|it| overlap(it, output));
    let is_late = |early: &Operand| inst.operands.iter().any(|it| !it.role.writes() && overlap(it, early));
    let is_astray = |operand: &Operand| {
        let allowed = operand.class.zip(function.register(operand.part));
        inst.variants.is_none() && allowed.is_some_and(|(class, register)| !function.machine[class].contains(register))
    };
    let has_twin =
        |(at, (position, _)): (usize, &(u8, Formula))| inst.results[..at].iter().any(|own| own.0 == *position);
    let is_unread = |position: u8| !inst.operands[usize::from(position)].role.needs_value();
    let breaks_promise = |access: &Access| match access.space {
        Space::Constant => access.is_store,
        Space::Frame => access.address.iter().flat_map(Formula::operands).any(|position| {
            function.stack.is_none() || function.register(inst.operands[usize::from(position)].part) != function.stack
        }),
        _ => false,
    };
    if matches!(inst.flow, Flow::LoopStart | Flow::Interrupts { .. }) {
        Some("it starts the loop buffer or switches interrupts, which only pipelining does")
    } else if inst.variants().get(usize::from(inst.variant)).is_some_and(|variant| variant.class != inst.class) {
        Some("its class is not that of its variant")
    } else if inst.is_terminator() && function.machine.is_exposed() && outlasts_its_slots(&function.machine[inst.class])
    {
        Some("it is a branch, and its class holds units beyond its delay slots")
    } else if inst.results.iter().flat_map(|(_, formula)| formula.operands()).any(is_unread) {
        Some("a formula uses an operand that it does not read")
    } else if inst.flow == Flow::Return && inst.outputs().any(|output| function.register(output.part).is_none()) {
        Some("it returns, and writes a value that nothing could read")
    } else if function.stack.is_some_and(|stack| function.allocatable.contains(stack.first)) {
        Some("its function's stack pointer is among the allocatable registers")
    } else if inst.outputs().enumerate().any(clashes) || inst.results.iter().enumerate().any(has_twin) {
        Some("it writes one register twice")
    } else if inst.operands.iter().any(|operand| operand.is_early && is_late(operand)) {
        Some("an early result is also an input")
    } else if inst.operands.iter().any(is_astray) {
        Some("an operand is a register outside the class that it must be in")
    } else if inst.memory.as_ref().is_some_and(breaks_promise) {
        Some("it stores to constant memory, or reaches the frame without the stack pointer")
    } else {
        None
    }
}

fn outlasts_its_slots(class: &Class) -> bool {
    let mut uses = class.reservation.alternatives.iter().flat_map(|alternative| alternative.uses.iter());
    uses.any(|unit| unit.cycle > class.delay_slots.into())
}
