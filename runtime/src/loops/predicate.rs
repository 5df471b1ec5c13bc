//! Puts instructions under predicates, and combines predicates. A machine need only test one register in a guard.

use pipewright_mdl::Operator;

use super::Cause;
use super::builder::{Builder, Word};
use crate::analysis::affine::Predicate;
use crate::code::{BlockId, Inst, Part, Role};

pub(super) const OTHER_TEST: Cause = "a condition is something other than whether a register is zero";

impl Builder<'_, '_> {
    /// Adds `inst`, to run only if `predicate` and its own guard both allow. A result that it used to overwrite keeps
    /// its old value otherwise, if that `is_wanted`.
    pub fn push_under(
        &mut self,
        inst: &Inst,
        predicate: Predicate,
        is_wanted: impl Fn(Part) -> bool,
    ) -> Result<(), Cause> {
        let mut guarded = if inst.guard.is_none() {
            let cause = match self.function.machine.isa.guards {
                Some(_) => "an instruction that has to be conditional cannot have a predicate",
                None => "the machine has no predicates",
            };
            self.lowering.guard(self.function, inst, predicate.guard(), predicate.part).ok_or(cause)?
        } else {
            // An instruction has room for one guard, so the two are combined in a new register.
            let both = self.both(predicate, Predicate::of(inst).ok_or(OTHER_TEST)?)?;
            let mut guarded = inst.clone().guarded(both.guard());
            guarded.operands.iter_mut().find(|operand| operand.role == Role::Guard).ok_or(OTHER_TEST)?.part = both.part;
            guarded
        };
        // The guard has turned each write into a merge, which would keep a value alive that nobody wants.
        for (operand, old) in guarded.operands.iter_mut().zip(&inst.operands) {
            if old.role == Role::Write && !is_wanted(old.part) {
                operand.role = Role::Write;
            }
        }
        self.insts.push(guarded);
        Ok(())
    }

    /// Adds what `write` adds, under `predicate`.
    pub fn when(
        &mut self,
        predicate: Predicate,
        write: impl FnOnce(&mut Self) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let start = self.insts.len();
        write(self)?;
        debug_assert!(self.insts.len() > start, "whatever succeeds adds an instruction");
        // Any instructions before the last only make its operands, and can run in any case.
        self.insts.pop().map_or(Ok(()), |last| self.push_under(&last, predicate, |_| true))
    }

    /// Sets `flag` to something that is not zero exactly if `predicate` holds.
    pub fn set_flag(&mut self, flag: Part, predicate: Predicate) -> Result<(), Cause> {
        if predicate.negated {
            self.compute(flag, Operator::Equal, predicate.part.into(), Word::Number(0))
        } else {
            self.assign(flag, predicate.part.into())
        }
    }

    /// A predicate that holds if both do. `second` is looked at only if `first` holds.
    pub fn both(&mut self, first: Predicate, second: Predicate) -> Result<Predicate, Cause> {
        let flag = self.temporary(second.part);
        self.assign(flag, Word::Number(0))?;
        self.when(first, |builder| builder.set_flag(flag, second))?;
        Ok(Predicate::non_zero(flag))
    }

    /// A predicate that holds if `first` or any of `others` does.
    pub fn any(&mut self, first: Predicate, others: &[Predicate]) -> Result<Predicate, Cause> {
        let flag = self.temporary(first.part);
        self.set_flag(flag, first)?;
        for &predicate in others {
            self.when(predicate, |builder| builder.assign(flag, Word::Number(1)))?;
        }
        Ok(Predicate::non_zero(flag))
    }

    /// Adds a branch to `target`, under `predicate` if there is one.
    pub fn branch(&mut self, target: BlockId, predicate: Option<Predicate>) -> Result<(), Cause> {
        let jump = |builder: &mut Self| {
            let branch = builder.lowering.branch(builder.function, target);
            builder.add(branch.map(|inst| vec![inst]), "the target provides no branch")
        };
        match predicate {
            Some(predicate) => self.when(predicate, jump),
            None => jump(self),
        }
    }
}
