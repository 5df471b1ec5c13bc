//! What an instruction does to control flow, as its form in the description says.

use pipewright::code::Inst;
use pipewright_mdl::{Argument, Control as Declared, Task};

use super::{COMPUTED, Control, union};
use crate::gnu::decode::{self, Lexicon, Spelling};
use crate::gnu::registers::{Core, meet, only};
use crate::gnu::source::{ItemId, word};
use crate::instruction;

/// A branch to a label comes out as a [`Control::TailCall`], since the routine's blocks are not yet known.
///
/// # Errors
///
/// The reason, if it goes somewhere that cannot be told.
pub(crate) fn of(lexicon: &Lexicon<'_>, inst: &Inst, spelling: &Spelling) -> Result<Control, &'static str> {
    let core = lexicon.core;
    let Some(statement) = instruction::statement(inst) else { return Ok(Control::Continue) };
    let argument = |field: u8| statement.arguments.get(usize::from(field));
    match core.machine[statement.form].control {
        Declared::Call(target) => match argument(target) {
            Some(Argument::Expression(expression)) => label(lexicon, &expression.text).map(Control::Call),
            _ => Ok(Control::Call(None)),
        },
        Declared::Branch { target, ref condition } => match argument(target) {
            Some(Argument::Expression(expression)) => label(lexicon, &expression.text).map(Control::TailCall),
            _ if condition.is_some() => Err(COMPUTED),
            _ if decode::unguarded(inst).count() > 1 => Ok(Control::Computed),
            // A new frame writes its own return. Any other jump through the link register may do more than that, and has to stay.
            _ if is_return(core, inst) => Ok(Control::Return),
            _ => Ok(Control::TailCall(None)),
        },
        _ if meet(union(inst.outputs()), core.counter) => core.quirks.jump(core, inst, spelling).ok_or(COMPUTED),
        _ => Ok(Control::Continue),
    }
}

/// The label of this file that `expression` names, by itself or through an alias.
fn label(lexicon: &Lexicon<'_>, expression: &str) -> Result<Option<ItemId>, &'static str> {
    let (name, rest) = word(expression);
    if lexicon.value(expression.trim_start_matches('#')).is_some() {
        return Err("it branches by a number of bytes");
    }
    let label = lexicon.symbols.target(name, lexicon.at);
    let is_exact = label.is_none() || rest.is_empty() || rest.starts_with(['(', '@']);
    is_exact.then_some(label).ok_or("it branches to a distance from a label")
}

/// Whether `inst` jumps through the link register as one of the description's returns does.
fn is_return(core: &Core<'_>, inst: &Inst) -> bool {
    let mut returns = core.idioms(Task::Return).map(|idiom| idiom.spell(&[]).0);
    union(decode::read(inst)) == only(core.link) && returns.any(|own| Some(own) == decode::mnemonic(core, inst))
}
