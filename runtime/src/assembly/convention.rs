//! Arguments, calls and returns, by the description's `abi`.

use pipewright_mdl::{Abi, Control, RegClassId, RegSet, Register, Task};

use super::idioms::Idiomatic;
use super::{read, refuse};
use crate::code::{Flow, Function, Inst, InstId, Operand, Part, Role, Value};
use crate::{Error, Lowering};

impl<'m> Function<'m> {
    /// A new value of `class` with what the register called `name` holds now. Take each argument before all else.
    ///
    /// # Errors
    ///
    /// If the description has no `abi`, no such register, or no idiom to copy it.
    pub fn argument(&mut self, class: impl Into<RegClassId>, name: &str) -> Result<Value, Error> {
        self.follow_convention()?;
        let (value, register) = (self.value(class), self.named(name)?);
        self.emit_copy(self.whole(value), register).map(|()| value)
    }

    /// Pushes the call that `text` spells, such as `bl memcpy`, with each of `arguments` in the register that is named
    /// beside it. Each of `results` gets what the callee leaves in its register.
    ///
    /// # Errors
    ///
    /// As [`Self::inst`] and [`Self::argument`] do, or if the text is no call.
    pub fn emit_call(
        &mut self,
        text: &str,
        values: &[Value],
        arguments: &[(&str, Value)],
        results: &[(&str, Value)],
    ) -> Result<InstId, Error> {
        let abi = self.follow_convention()?;
        let (mut call, Control::Call(_)) = self.assembled(text, values)? else {
            return Err(refuse(text, "it is no call"));
        };
        let returned = results.iter().map(|&(name, _)| self.named(name)).collect::<Result<Vec<Part>, Error>>()?;
        call.operands.extend(self.hand_over(arguments)?);
        call.operands.extend(returned.iter().map(|&register| Operand::new(register, Role::Write)));
        let registers = &self.machine.registers;
        let all = registers.banks.iter().fold(RegSet::EMPTY, |all, bank| all | bank.units);
        call.flow = Flow::Call(Box::new(all - abi.preserved - registers.reserved - abi.platform));
        // A callee keeps only a part of these, and a value may need all of its register.
        self.allocatable = self.allocatable - abi.partly_preserved;
        let id = self.push(call);
        results
            .iter()
            .zip(returned)
            .try_for_each(|(&(_, value), register)| self.emit_copy(self.whole(value), register))?;
        Ok(id)
    }

    /// Pushes a return, with each of `results` in the register that is named beside it. It has to end its block.
    ///
    /// # Errors
    ///
    /// As [`Self::argument`] does, or if the description has no idiom for a return.
    pub fn emit_return(&mut self, results: &[(&str, Value)]) -> Result<InstId, Error> {
        self.follow_convention()?;
        // The frame puts the real instruction in its place, once the link register is back.
        let real = Idiomatic::default().spelled(self, Task::Return, &[], &[]).ok_or(Error::NotProvided("a return"))?;
        let mut exit = Inst { flow: Flow::Return, ..Inst::new(real.class) };
        exit.operands.extend(self.hand_over(results)?);
        Ok(self.push(exit))
    }

    /// Makes this a function that others can call.
    fn follow_convention(&mut self) -> Result<&'m Abi, Error> {
        let abi = self.machine.isa.abi.as_ref().ok_or(Error::NotProvided("a calling convention"))?;
        if self.link.replace(abi.link).is_none() {
            self.preserved |= abi.preserved | abi.link.units().collect();
            self.allocatable = self.allocatable - abi.platform;
            read::fixed(self, abi.link);
            self.add_stack_pointer();
        }
        Ok(abi)
    }

    /// Gives it a value for the stack pointer of the description's `abi`, through which spills can go.
    pub(crate) fn add_stack_pointer(&mut self) {
        if let Some(abi) = &self.machine.isa.abi {
            self.stack = Some(abi.stack);
            read::fixed(self, abi.stack);
        }
    }

    fn named(&mut self, name: &str) -> Result<Part, Error> {
        let register: Register = self.machine.registers.named(name).ok_or_else(|| refuse(name, "it is no register"))?;
        Ok(read::fixed(self, register))
    }

    /// Copies each of `values` to its register, and returns operands that read those.
    fn hand_over(&mut self, values: &[(&str, Value)]) -> Result<Vec<Operand>, Error> {
        let mut operands = Vec::new();
        for &(name, value) in values {
            let register = self.named(name)?;
            self.emit_copy(register, self.whole(value))?;
            operands.push(Operand::new(register, Role::Read));
        }
        Ok(operands)
    }

    fn emit_copy(&mut self, to: Part, from: Part) -> Result<(), Error> {
        let is_sound = to.lanes == from.lanes && to.lanes > 0;
        let copies = is_sound.then(|| Idiomatic::default().copy(self, to, from)).flatten();
        copies
            .ok_or(Error::NotProvided("a copy between a value and its register"))?
            .into_iter()
            .for_each(|copy| _ = self.push(copy));
        Ok(())
    }
}
