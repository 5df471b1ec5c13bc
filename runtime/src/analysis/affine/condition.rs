//! What a guard or a branch asks: of a register, and in terms of sums.

use pipewright_mdl::Operator;

use super::{Affine, Symbol};
use crate::code::{Guard, Inst, Part, Role, Test};

/// That a register is not zero, or if it is `negated`, that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate {
    pub part: Part,
    pub negated: bool,
}

impl Predicate {
    pub fn non_zero(part: Part) -> Self {
        Self { part, negated: false }
    }

    /// The guard of `inst`, if it has one of this kind.
    pub fn of(inst: &Inst) -> Option<Self> {
        let guard = inst.guard.filter(|guard| guard.test == Test::NonZero)?;
        let operand = inst.operands.iter().find(|operand| operand.role == Role::Guard)?;
        Some(Self { part: operand.part, negated: guard.negated })
    }

    pub fn guard(self) -> Guard {
        Guard { test: Test::NonZero, negated: self.negated }
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

/// That `left relation right` holds, or that it does not. An equation has zero on its right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Comparison<S = Part> {
    pub relation: Operator,
    pub left: Affine<S>,
    pub right: Affine<S>,
    pub holds: bool,
}

impl<S: Symbol> Comparison<S> {
    pub fn non_zero(left: Affine<S>) -> Self {
        Self { relation: Operator::Equal, left, right: Affine::number(0), holds: false }
    }

    pub fn negated(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}
