//! Loops whose exit depends on their data.
//!
//! An iteration has to start before the one before it knows whether the loop goes on. So a flag says whether it is
//! still running, and whatever could be seen from outside is put under that flag: every access, since nothing may be
//! read that the source does not read, and every write to a value that lives on. An iteration too many is then harmless.

use super::Body;
use crate::analysis::Place;
use crate::analysis::affine::Predicate;
use crate::code::{Flow, Function, Inst, Part};
use crate::loops::builder::{Builder, Word};
use crate::loops::info::LoopInfo;
use crate::loops::predicate::OTHER_TEST;
use crate::loops::{Obstacle, Refusal};

impl Body {
    /// The body of `info`, closed by a branch that has no target yet, and safe to run on after the last iteration.
    pub fn speculative(builder: &mut Builder<'_, '_>, info: &LoopInfo) -> Result<Self, Refusal> {
        Self::under_flag(builder, info, &info.branch, |builder, running| {
            guard_iteration(builder, info, &info.body, running)
        })
    }

    /// The iteration that `add_iteration` adds when it is given the flag, and then the flag's update and a branch on it.
    /// The loop goes on where `branch` would be taken.
    pub(super) fn under_flag(
        builder: &mut Builder<'_, '_>,
        info: &LoopInfo,
        branch: &Inst,
        add_iteration: impl FnOnce(&mut Builder<'_, '_>, Predicate) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let uncounted = Refusal::at(Obstacle::Uncounted, branch);
        let failed = |cause| uncounted.because(cause);
        if builder.function.machine.isa.guards.is_none() {
            return Err(failed("the machine has no predicates to stop the iterations that start too early"));
        }
        let is_plain = matches!(branch.flow, Flow::Branch { condition: None, .. });
        let goes_on = Predicate::of(branch).filter(|_| is_plain).ok_or(failed(OTHER_TEST))?;
        let running = Predicate::non_zero(builder.temporary(goes_on.part));

        builder.assign(running.part, Word::Number(1)).map_err(failed)?;
        // A guarded write needs an old value to keep, even if the first iteration is sure to replace it.
        for &value in info.live_out.iter().filter(|value| !info.carried.contains(value)) {
            builder.clear(builder.function.whole(value)).map_err(failed)?;
        }
        let setup = builder.take();

        add_iteration(builder, running)?;
        // Once the flag is zero it stays so, whatever a later iteration makes of the stale values that it sees.
        builder.when(running, |builder| builder.set_flag(running.part, goes_on)).map_err(failed)?;
        builder.branch(Function::ENTRY, Some(running)).map_err(failed)?;
        Ok(Self { setup, insts: builder.take(), live_out: info.live_out.clone(), iterations: 1, ..Self::default() })
    }
}

/// Adds `insts`, an iteration of the loop at `info`, so that nothing is seen of it afterwards unless `runs` holds.
pub(in crate::loops) fn guard_iteration(
    builder: &mut Builder<'_, '_>,
    info: &LoopInfo,
    insts: &[Inst],
    runs: Predicate,
) -> Result<(), Refusal> {
    for inst in insts {
        let seen = seen_outputs(builder.function, info, inst);
        if inst.is_pure() && seen.is_empty() {
            builder.insts.push(inst.clone());
        } else {
            let guarded = builder.push_under(inst, runs, |part| seen.contains(&part));
            guarded.map_err(|_| Refusal::at(Obstacle::Unguardable, inst))?;
        }
    }
    Ok(())
}

/// The results of `inst` that may be read after the loop.
fn seen_outputs(function: &Function<'_>, info: &LoopInfo, inst: &Inst) -> Vec<Part> {
    let lives_on =
        |&part: &Part| info.live_out.iter().any(|&value| Place::is_shared(function, function.whole(value), part));
    inst.outputs().map(|output| output.part).filter(lives_on).collect()
}
