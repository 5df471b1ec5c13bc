//! The counter and the branch of a loop that no loop buffer runs.

use pipewright_mdl::Operator;

use super::Body;
use crate::analysis::affine::Predicate;
use crate::code::{BlockId, Function, Part};
use crate::loops::Cause;
use crate::loops::builder::{Builder, Word};

impl Body {
    /// This body, closed by a counter of its own that is like `like`. Its branch has no target yet.
    pub fn with_countdown(&self, builder: &mut Builder<'_, '_>, like: Part) -> Result<Self, Cause> {
        let counter = builder.temporary(like);
        count_down(builder, counter, Function::ENTRY, true)?;
        let mut body = Self { countdown: Some(counter), ..self.clone() };
        body.insts.append(&mut builder.insts);
        Ok(body)
    }
}

/// Lowers `counter` by one, and branches to `target` if it is still above zero. If branches may `overlap`, the ones
/// that issue after the last taken one must not be taken either.
pub(in crate::loops) fn count_down(
    builder: &mut Builder<'_, '_>,
    counter: Part,
    target: BlockId,
    overlap: bool,
) -> Result<(), Cause> {
    let machine = builder.function.machine;
    let branch = builder.lowering.branch(builder.function, target);
    let overlap = overlap && branch.is_some_and(|branch| machine[branch.class].delay_slots > 0);
    let mut goes_on = Predicate::non_zero(counter);
    match (can_guard(builder.function, counter), overlap) {
        (true, false) => builder.advance(counter, -1)?,
        // Under its own predicate the counter stays at zero, however many more iterations start.
        (true, true) if machine.isa.guards.is_some() => {
            builder.when(goes_on, |builder| builder.advance(counter, -1))?
        }
        // Otherwise it goes below zero, or no guard can test it, so a comparison is needed.
        _ => {
            builder.advance(counter, -1)?;
            goes_on = test(builder, Operator::Less, Word::Number(0), counter.into())?;
        }
    }
    builder.branch(target, Some(goes_on))
}

/// A predicate that holds if `left relation right`. One of the two is a register.
pub(in crate::loops) fn test(
    builder: &mut Builder<'_, '_>,
    relation: Operator,
    left: Word,
    right: Word,
) -> Result<Predicate, Cause> {
    let like = left.register().or(right.register()).ok_or("its trip count is too low for the kernel")?;
    let flag = match builder.function.machine.isa.guards.filter(|_| !can_guard(builder.function, like)) {
        Some(class) => {
            let value = builder.function.value(class);
            builder.function.whole(value)
        }
        None if (relation, right) == (Operator::Equal, Word::Number(0)) => return Ok(!Predicate::non_zero(like)),
        None => builder.temporary(like),
    };
    builder.compute(flag, relation, left, right)?;
    Ok(Predicate::non_zero(flag))
}

/// Whether some register that can hold `part` can be tested by a guard.
pub(in crate::loops) fn can_guard(function: &Function<'_>, part: Part) -> bool {
    let machine = function.machine;
    machine
        .isa
        .guards
        .is_none_or(|class| !(machine[class].starts & machine[function[part.value].class].starts).is_empty())
}
