//! What ends a loop that the loop buffer does not count: a counter and a branch, or a flag that the buffer tests.

use pipewright_mdl::Operator;

use super::Body;
use crate::analysis::affine::Predicate;
use crate::code::{BlockId, Function, Part};
use crate::loops::Cause;
use crate::loops::builder::{Builder, Word};
use crate::loops::predicate::OTHER_TEST;

impl Body {
    /// This body, closed by a counter of its own that is like `like`. Its branch has no target yet.
    pub fn with_countdown(&self, builder: &mut Builder<'_, '_>, like: Part) -> Result<Self, Cause> {
        let counter = builder.temporary(like);
        count_down(builder, counter, Function::ENTRY, true)?;
        let mut body = Self { countdown: Some(counter), ..self.clone() };
        body.insts.append(&mut builder.insts);
        Ok(body)
    }

    /// This [speculative](Self::speculative) body without its branch, so that it ends with the write of the flag that the
    /// loop buffer is to test. If that `is_delayed`, it is a copy of the body's own flag, and can be written later.
    pub fn with_tested_flag(&self, builder: &mut Builder<'_, '_>, is_delayed: bool) -> Result<Self, Cause> {
        let mut body = self.clone();
        let running = body.insts.pop().as_ref().and_then(Predicate::of).ok_or(OTHER_TEST)?.part;
        builder.lowering.start_tested_loop(builder.function, running).ok_or("its loop buffer has to count")?;
        if is_delayed {
            let flag = builder.temporary(running);
            builder.assign(flag, Word::Number(1))?;
            body.setup.append(&mut builder.insts);
            // Under its own predicate it keeps one register throughout, which is true until the first iteration writes it.
            builder.when(Predicate::non_zero(flag), |builder| builder.assign(flag, running.into()))?;
            body.insts.append(&mut builder.insts);
        }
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
