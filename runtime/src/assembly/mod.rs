//! Builds a function from assembly text, and prints a result as such.
//!
//! The text has `{0}`, `{1}` and so on where registers stand. The description's forms then give each instruction its
//! class, its constraints and its effects. See [`Function::inst`].

mod convention;
mod frame;
mod idioms;
mod print;
mod read;
#[doc(hidden)]
pub mod statements;

pub(crate) use idioms::Idiomatic;
use pipewright_mdl::{Control, RegClassId};
#[doc(hidden)]
pub use read::conditions;

use crate::Error;
use crate::code::{BlockId, Flow, Function, Inst, InstId, Part, Role, Value};

/// What stands for the label of a branch until it is printed.
const LABEL: &str = "label";

fn refuse(text: &str, reason: &'static str) -> Error {
    Error::Assembly { text: text.to_owned(), reason }
}

impl Function<'_> {
    /// The instruction that `text` spells, with `values` in its holes. It is not [pushed](Self::push).
    ///
    /// | In the text | Means |
    /// |---|---|
    /// | `{1}` | the second of `values`, by the names of its own class |
    /// | `{1:w}` | the same, by the names of the class `W`, as on AArch64 |
    /// | `x0`, `sp` | that very register |
    /// | `[{2}] …`, `[!{2}] …` | under that predicate, on a machine with `guards` |
    ///
    /// A branch through a register leaves the function. For other branches and for calls there are [`Self::emit_branch`] and
    /// [`Self::emit_call`].
    ///
    /// # Errors
    ///
    /// If no form of the description reads the text with values of those classes.
    pub fn inst(&mut self, text: &str, values: &[Value]) -> Result<Inst, Error> {
        let (mut inst, control) = self.assembled(text, values)?;
        match control {
            Control::Call(_) => return Err(refuse(text, "it is a call, which `emit_call` adds")),
            Control::Branch { .. } if statements::has_label(self.machine, &inst) => {
                return Err(refuse(text, "it branches to a label, which `emit_branch` adds"));
            }
            // A value might be given a register that the frame restores first.
            Control::Branch { .. } if self.machine.isa.abi.is_some() && !values.is_empty() => {
                return Err(refuse(
                    text,
                    "it leaves through a value; copy that to a scratch register, and name the register",
                ));
            }
            Control::Branch { .. } => inst.flow = Flow::Return,
            _ => {}
        }
        Ok(inst)
    }

    /// Pushes the instruction that [`Self::inst`] builds.
    ///
    /// # Errors
    ///
    /// As that does.
    pub fn emit(&mut self, text: &str, values: &[Value]) -> Result<InstId, Error> {
        self.inst(text, values).map(|inst| self.push(inst))
    }

    /// The same, with a new value of `class` for `{0}`, and `inputs` from `{1}` on. Returns that value.
    ///
    /// # Errors
    ///
    /// As [`Self::inst`] does.
    pub fn emit_value(&mut self, class: impl Into<RegClassId>, text: &str, inputs: &[Value]) -> Result<Value, Error> {
        let value = self.value(class);
        self.emit(text, &[&[value], inputs].concat()).map(|_| value)
    }

    /// Pushes a branch to `target`, which `text` calls `{to}`. It has to end its block.
    ///
    /// # Errors
    ///
    /// As [`Self::inst`] does, or if the text is no branch to a label.
    pub fn emit_branch(&mut self, text: &str, values: &[Value], target: BlockId) -> Result<InstId, Error> {
        let (mut inst, control) = self.assembled(&text.replace("{to}", LABEL), values)?;
        if !matches!(control, Control::Branch { .. }) || !statements::has_label(self.machine, &inst) {
            return Err(refuse(text, "it is no branch to a label"));
        }
        let condition = statements::condition(self.machine, &inst);
        if condition.is_none() && inst.inputs().any(|operand| operand.role != Role::Guard) {
            return Err(refuse(text, "its description does not say `when` it branches"));
        }
        inst.flow = Flow::Branch { target, condition };
        Ok(self.push(inst))
    }

    /// The instruction that `text` spells, and what its form does to control flow.
    fn assembled(&mut self, text: &str, values: &[Value]) -> Result<(Inst, Control), Error> {
        if values.iter().any(|&value| self.whole(value).lanes == 0) {
            return Err(refuse(text, "one of its values is not of this function"));
        }
        let parts: Vec<Part> = values.iter().map(|&value| self.whole(value)).collect();
        let mut inst = read::instruction(self, text, &parts).map_err(|reason| refuse(text, reason))?;
        read::name_registers(self, &mut inst);
        let control = statements::statement(&inst).map(|statement| self.machine[statement.form].control.clone());
        Ok((inst, control.unwrap_or(Control::Continue)))
    }
}
