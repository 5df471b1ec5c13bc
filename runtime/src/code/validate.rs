//! Refuses a function that breaks the rules of its representation, so that no later phase has to.

use pipewright_mdl::Node;

use super::{Block, Flow, Function, Inst, Operand, Role, Test, Value};
use crate::Error;

/// Checks every index in `function`, and that each instruction could be encoded and issued.
pub(crate) fn validate(function: &Function<'_>) -> Result<(), Error> {
    let mut placed = index_vec::index_vec![false; function.blocks.len()];
    let mut last = Function::ENTRY;
    let mut next = Some(Function::ENTRY);
    while let Some(block) = next {
        if placed.get_mut(block).is_none_or(|placed| std::mem::replace(placed, true)) {
            return Err(Error::Layout(last));
        }
        (last, next) = (block, function[block].next);
    }
    let mut values = function.values.indices().chain(function.inputs.iter().chain(&function.outputs).copied());
    if let Some(value) = values.find(|&value| !has_register(function, value)) {
        return Err(Error::WrongClass(value));
    }
    let machine = function.machine;
    let idle = machine.automata.idle();
    for block in function.layout().map(|block| &function[block]) {
        for (position, inst) in block.insts.iter().enumerate() {
            let leads_nowhere = matches!(inst.flow, Flow::Branch { target, .. } if placed.get(target) != Some(&true));
            let flaw = flaw(function, block, position, inst).or(leads_nowhere.then_some("its target is not a block"));
            if let Some(reason) = flaw {
                return Err(Error::Malformed { inst: inst.origin, reason });
            }
            if !machine.automata.accepts(&idle, inst.class) {
                return Err(Error::CannotIssue(inst.origin));
            }
        }
    }
    Ok(())
}

fn has_register(function: &Function<'_>, value: Value) -> bool {
    let registers = &function.machine.registers;
    function.values.get(value).is_some_and(|info| {
        let exists = |first: pipewright_mdl::RegUnit| {
            registers.bank_of(first).is_some() && registers.bank_of(first.plus(info.lanes - 1)).is_some()
        };
        let has_room = |class: &pipewright_mdl::RegClass| {
            info.lanes <= class.lanes || usize::from(info.lanes) <= class.units().len()
        };
        let is_known =
            info.root < function.values.len_idx() && registers.classes.get(info.class.index()).is_some_and(has_room);
        info.lanes > 0 && is_known && info.register.is_none_or(exists)
    })
}

/// The first rule that `inst` breaks.
fn flaw(function: &Function<'_>, block: &Block, position: usize, inst: &Inst) -> Option<&'static str> {
    let machine = function.machine;
    let mut classes = inst.variants().iter().map(|variant| variant.class).chain([inst.class]);
    let mut constraints = inst.variants().iter().flat_map(|variant| &variant.operands);
    let is_sound = |operand: &Operand| {
        let within =
            function.values.get(operand.part.value).is_some_and(|value| operand.part.range().end <= value.lanes);
        let class_exists = operand.class.is_none_or(|class| class.index() < machine.registers.classes.len());
        within && operand.part.lanes > 0 && class_exists
    };
    let exists = |position: u8| usize::from(position) < inst.operands.len();
    let condition = if let Flow::Branch { condition, .. } = &inst.flow { condition.as_ref() } else { None };
    let address = inst.memory.as_ref().and_then(|access| access.address.as_ref());
    let mut formulas = inst.results.iter().map(|(_, formula)| formula).chain(address).chain(condition);
    let reads = |position: u8| exists(position) && inst.operands[usize::from(position)].role.needs_value();
    let writes = |position: u8| exists(position) && inst.operands[usize::from(position)].role.writes();
    let step_is_sound = |node: Node<()>| (!matches!(node, Node::Operand(position) if !reads(position))).then_some(());
    let guards = inst.operands.iter().filter(|operand| operand.role == Role::Guard).count();

    if !classes.all(|class| class.index() < machine.classes.len()) {
        Some("its class belongs to another machine")
    } else if inst.variants.is_some() && usize::from(inst.variant) >= inst.variants().len() {
        Some("the variant that it follows does not exist")
    } else if constraints.any(|&(_, class)| class.is_some_and(|class| class.index() >= machine.registers.classes.len()))
    {
        Some("a variant's register class belongs to another machine")
    } else if block.pipelined.is_none() && inst.flow == Flow::LoopEnd {
        Some("it ends a loop in the buffer, and only pipelining makes those")
    } else if inst.operands.len() > usize::from(u8::MAX) || !inst.operands.iter().all(is_sound) {
        Some("an operand is not a value of this function")
    } else if !formulas.all(|formula| formula.fold(step_is_sound).is_some()) {
        Some("a formula mentions an operand that it does not read")
    } else if !inst.results.iter().all(|&(position, _)| writes(position)) {
        Some("it computes an operand that it does not write")
    } else if inst.guard.is_some_and(|guard| guard.test == Test::NonZero && guards != 1) {
        Some("its guard does not have exactly one predicate")
    } else if inst.is_terminator() && position + 1 != block.insts.len() {
        Some("it branches or returns before the end of its block")
    } else {
        None
    }
}
