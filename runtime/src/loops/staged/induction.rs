//! Values that a loop only adds constants to.

use pipewright_mdl::{Formula, Step};

use crate::code::{Function, Inst, Value};

/// How a loop steps one value.
#[derive(Clone, Debug)]
pub(super) struct Induction {
    /// What an iteration adds in all. It is small enough for any sum of a few to be exact.
    pub stride: i64,
    /// What follows the addition, if the value is a counter of 32 bits in a wider register.
    truncation: Vec<Step>,
}

impl Induction {
    /// That of `value`, if `insts` write it in no other way.
    pub fn of(function: &Function<'_>, insts: &[Inst], value: Value) -> Option<Self> {
        let writers = insts.iter().filter(|inst| inst.outputs().any(|output| output.part.value == value));
        let steps: Vec<Self> = writers.map(|inst| Self::of_one(function, inst, value)).collect::<Option<_>>()?;
        // Two truncated steps that add up to nothing still change the high bits, so such a counter may have only one.
        if steps.iter().any(Self::is_narrow) {
            return <[Self; 1]>::try_from(steps).ok().map(|[only]| only).filter(|only| only.stride != 0);
        }
        let stride = steps.iter().try_fold(0_i32, |sum, step| sum.checked_add(step.stride as i32))?;
        Some(Self { stride: stride.into(), truncation: Vec::new() })
    }

    fn of_one(function: &Function<'_>, inst: &Inst, value: Value) -> Option<Self> {
        let position = inst.operands.iter().position(|own| own.role.writes() && own.part.value == value)?;
        let (sum, truncation) = inst.result(position)?.as_truncated_sum(function.machine.word_bits)?;
        let (base, stride) = sum.as_offset()?;
        let is_step = inst.guard.is_none() && inst.operands[usize::from(base)].part == inst.operands[position].part;
        (is_step && function[value].lanes == 1 && i32::try_from(stride).is_ok())
            .then(|| Self { stride, truncation: truncation.to_vec() })
    }

    /// Whether it wraps round before an address does, so that no offset can stand for its steps.
    pub fn is_narrow(&self) -> bool {
        !self.truncation.is_empty()
    }

    /// What the value is once `amount` has been added to it, as a formula of what it was.
    pub fn plus(&self, amount: i64) -> Formula {
        Formula::operand(0).plus(amount).then(&self.truncation)
    }
}

/// What `insts` add to `value`, narrow or not, if they write it in no other way.
pub(super) fn stride(function: &Function<'_>, insts: &[Inst], value: Value) -> Option<i64> {
    Induction::of(function, insts, value).map(|induction| induction.stride)
}

/// The same for one instruction.
pub(super) fn step(function: &Function<'_>, inst: &Inst, value: Value) -> Option<i64> {
    stride(function, std::slice::from_ref(inst), value)
}
