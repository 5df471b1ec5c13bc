//! What an instruction does to control flow, as its form in the description says.

use pipewright::code::{Inst, Role};
use pipewright_mdl::{Argument, Control as Declared};

use super::tables::COMPUTED;
use super::{Control, union};
use crate::arm::decode::{self, Lexicon, Spelling};
use crate::arm::registers::{Arm, FP, LR, PC, SP, meet};
use crate::arm::source::{ItemId, word};
use crate::instruction;

/// A branch to a label comes out as a [`Control::TailCall`], since the routine's blocks are not yet known.
///
/// # Errors
///
/// The reason, if it goes somewhere that cannot be told.
pub(super) fn of(lexicon: &Lexicon<'_>, inst: &Inst, spelling: &Spelling) -> Result<Control, &'static str> {
    let arm = lexicon.arm;
    let Some(statement) = instruction::statement(inst) else { return Ok(Control::Continue) };
    let argument = |field: u8| statement.arguments.get(usize::from(field));
    match arm.machine[statement.form].control {
        Declared::Call(target) => match argument(target) {
            Some(Argument::Expression(expression)) => label(lexicon, &expression.text).map(Control::Call),
            _ => Ok(Control::Call(None)),
        },
        Declared::Branch { target, ref condition } => match argument(target) {
            Some(Argument::Expression(expression)) => label(lexicon, &expression.text).map(Control::TailCall),
            _ if condition.is_some() => Err(COMPUTED),
            _ if decode::unguarded(inst).count() > 1 => Ok(Control::Computed),
            // A new frame writes its own return. Any other jump through lr may do more than that, and has to stay.
            _ if spelling.operation == "bx" && union(decode::read(inst)) == arm.cores([LR]) => Ok(Control::Return),
            _ => Ok(Control::TailCall(None)),
        },
        _ if meet(union(inst.outputs()), arm.cores([PC])) => of_write_to_pc(arm, inst, spelling),
        _ => Ok(Control::Continue),
    }
}

/// The label of this file that `expression` names, by itself or through an alias.
fn label(lexicon: &Lexicon<'_>, expression: &str) -> Result<Option<ItemId>, &'static str> {
    let (name, rest) = word(expression);
    let label = lexicon.symbols.target(name, lexicon.at);
    let is_exact = label.is_none() || rest.is_empty() || rest.starts_with('(');
    is_exact.then_some(label).ok_or("it branches to a distance from a label")
}

/// The meaning of an ordinary instruction whose result is pc.
fn of_write_to_pc(arm: &Arm<'_>, inst: &Inst, spelling: &Spelling) -> Result<Control, &'static str> {
    let mut read = inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
    let (from, has_index) = (read.next().and_then(|operand| arm.core_of(operand.part)), read.next().is_some());
    let is_load = inst.memory.is_some();
    let is_copy = spelling.operation == "mov" && inst.result(0).is_some_and(|result| result.as_operand().is_some());
    Ok(match from {
        _ if has_index && matches!(&*spelling.operation, "ldr" | "add") => Control::Computed,
        _ if has_index => return Err(COMPUTED),
        Some(PC) => return Err(COMPUTED),
        Some(SP) if is_load => Control::Return,
        Some(FP) if is_load && decode::data(inst).count() > 1 => Control::Return,
        Some(LR) if is_copy => Control::Return,
        _ if is_load || is_copy => Control::TailCall(None),
        _ => return Err(COMPUTED),
    })
}
