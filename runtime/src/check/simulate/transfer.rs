//! Branches, calls and returns, which take effect once their delay slots have passed.

use pipewright_mdl::PortId;

use super::{Next, Simulation};
use crate::check::execute::Exit;
use crate::check::terms::{Condition, Term, TermList};
use crate::check::{Fault, Violation};
use crate::code::{Flow, Inst, Operand};

/// A branch, call or return that is taken once its delay slots have passed.
#[derive(Debug)]
pub(super) struct Transfer<'a> {
    inst: &'a Inst,
    due: u64,
    operands: TermList,
    guard: Option<Condition>,
}

impl<'a> Simulation<'a, '_, '_> {
    /// Starts the delay slots of `inst`, if it transfers control.
    pub(super) fn depart(&mut self, inst: &'a Inst, operands: &[Term], guard: Option<Condition>) {
        if hands_over(inst) || matches!(inst.flow, Flow::Branch { .. }) {
            let due = self.now + 1 + u64::from(self.machine[inst.class].delay_slots);
            self.transfers.push(Transfer { inst, due, operands: TermList::from_slice(operands), guard });
        }
    }

    /// Takes the branch, call or return whose delay slots have just passed.
    pub(super) fn transfer(&mut self) -> Result<Next<'a>, Violation> {
        let Some(position) = self.transfers.iter().position(|transfer| transfer.due == self.now) else {
            return Ok(Next::Continue);
        };
        let Transfer { inst, mut operands, guard, .. } = self.transfers.remove(position);
        if self.transfers.iter().any(|other| other.due == self.now) {
            return Err(self.fail(Fault::Shape("two branches are taken in one cycle")));
        } else if !self.buffer.is_empty() {
            return Err(self.fail(Fault::Shape("a branch cuts off the loop buffer")));
        }
        if hands_over(inst) {
            self.require_landed()?;
            let late = self.run.operands(inst, self.context);
            for (position, operand) in inst.operands.iter().enumerate() {
                if is_handed_over(inst, operand) {
                    operands[position] = late[position];
                }
            }
            self.moment.time = if self.machine.is_exposed() { 2 * self.now - 1 } else { self.moment.time + 1 };
            self.run.complete(inst, &operands, guard, self.moment, self.context);
        }
        Ok(destination(inst, operands))
    }
}

/// Whether the operands of `inst` are for a caller or a callee, who reads them once the delay slots have passed.
pub(in crate::check) fn hands_over(inst: &Inst) -> bool {
    matches!(inst.flow, Flow::Call(_) | Flow::Return)
}

/// Whether `operand` is no part of the encoding of `inst`, but what it passes to a caller or a callee.
pub(super) fn is_handed_over(inst: &Inst, operand: &Operand) -> bool {
    hands_over(inst) && operand.port == PortId::DEFAULT
}

/// Where control goes once `inst` has run.
pub(super) fn destination<'a>(inst: &'a Inst, operands: TermList) -> Next<'a> {
    match inst.flow {
        Flow::Branch { target, .. } => Next::Block(target),
        Flow::Return => Next::Exit(Exit { inst: Some(inst), operands }),
        _ => Next::Continue,
    }
}
