//! Predicates, and how to put an instruction under one.

use pipewright_mdl::Operator;

use super::builder::{Builder, Word};
use crate::analysis::affine::Predicate;
use crate::code::{BlockId, Inst, Part, Role};

impl Builder<'_, '_> {
    /// Adds `inst`, to run only if `predicate` and its own guard both allow. A result that it used to overwrite keeps
    /// its old value otherwise, if that `is_wanted`.
    pub fn push_under(&mut self, inst: &Inst, predicate: Predicate, is_wanted: impl Fn(Part) -> bool) -> Option<()> {
        let mut guarded = if inst.guard.is_none() {
            self.lowering.guard(self.function, inst, predicate.guard(), predicate.part)?
        } else {
            let both = self.both(predicate, Predicate::of(inst)?)?;
            let mut guarded = inst.clone().guarded(both.guard());
            guarded.operands.iter_mut().find(|operand| operand.role == Role::Guard)?.part = both.part;
            guarded
        };
        for (operand, old) in guarded.operands.iter_mut().zip(&inst.operands) {
            if old.role == Role::Write && !is_wanted(old.part) {
                operand.role = Role::Write;
            }
        }
        self.insts.push(guarded);
        Some(())
    }

    /// Adds what `write` adds, under `predicate`.
    pub fn when(&mut self, predicate: Predicate, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.insts.len();
        write(self)?;
        let last = self.insts.pop().filter(|_| self.insts.len() >= start)?;
        // Any instructions before the last only make its operands.
        self.push_under(&last, predicate, |_| true)
    }

    /// Sets `flag` to something that is not zero exactly if `predicate` holds.
    pub fn set_flag(&mut self, flag: Part, predicate: Predicate) -> Option<()> {
        if predicate.negated {
            self.compute(flag, Operator::Equal, predicate.part.into(), Word::Number(0))
        } else {
            self.assign(flag, predicate.part.into())
        }
    }

    /// A predicate that holds if both do. `second` is looked at only if `first` holds.
    pub fn both(&mut self, first: Predicate, second: Predicate) -> Option<Predicate> {
        let flag = self.temporary(second.part);
        self.assign(flag, Word::Number(0))?;
        self.when(first, |builder| builder.set_flag(flag, second))?;
        Some(Predicate::non_zero(flag))
    }

    /// A predicate that holds if any of `predicates` does.
    pub fn any(&mut self, predicates: &[Predicate]) -> Option<Predicate> {
        let (&first, others) = predicates.split_first()?;
        let flag = self.temporary(first.part);
        self.set_flag(flag, first)?;
        for &predicate in others {
            self.when(predicate, |builder| builder.assign(flag, Word::Number(1)))?;
        }
        Some(Predicate::non_zero(flag))
    }

    /// Adds a branch to `target`, under `predicate` if there is one.
    pub fn branch(&mut self, target: BlockId, predicate: Option<Predicate>) -> Option<()> {
        let jump =
            |builder: &mut Self| builder.add(builder.lowering.branch(builder.function, target).map(|inst| vec![inst]));
        match predicate {
            Some(predicate) => self.when(predicate, jump),
            None => jump(self),
        }
    }
}
