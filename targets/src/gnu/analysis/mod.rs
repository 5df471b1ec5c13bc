//! What a routine does with its registers, its stack and its pointers, and what it shares with other routines.

pub(crate) mod conventions;
mod frame_record;
pub(crate) mod hardening;
pub(crate) mod hints;
pub(crate) mod liveness;
pub(crate) mod pointers;
mod saves;
pub(crate) mod stack;

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use pipewright::code::Guard;

pub(crate) use self::frame_record::FrameRecord;
use super::body::{Body, Control, Op};
use super::registers::{Core, meet};

/// What a forward analysis knows at a point.
trait State: Clone + PartialEq {
    /// Keeps only what is true of `other` too.
    fn join(&mut self, other: &Self);

    /// Runs `op`, taking its condition to hold.
    fn run(&mut self, op: &Op);
}

/// Shows `visit` each instruction that can be reached from the entry, with what is known before it if it runs.
fn forward<S: State>(core: &Core<'_>, body: &mut Body, entry: S, mut visit: impl FnMut(&S, &mut Op)) {
    let mut states: IndexVec<_, Option<S>> = index_vec![None; body.blocks.len()];
    states[Body::ENTRY] = Some(entry);
    let mut pending = BTreeSet::from([Body::ENTRY]);
    while let Some((id, state)) = pending.pop_first().and_then(|id| Some((id, states[id].clone()?))) {
        let state = run_block(core, &mut body.blocks[id].ops, state, |_, _| {});
        for next in body.successors(id) {
            let mut joined = state.clone();
            if let Some(known) = &states[next] {
                joined.join(known);
            }
            if states[next].as_ref() != Some(&joined) {
                states[next] = Some(joined);
                pending.insert(next);
            }
        }
    }
    for (block, state) in body.blocks.iter_mut().zip(states) {
        if let Some(state) = state {
            run_block(core, &mut block.ops, state, &mut visit);
        }
    }
}

/// What is known after `ops` if control stays in the routine, given the `state` before them.
///
/// Neighbours under one condition run together or not at all. That is how `addeq sp, #8` and `popeq {r4, pc}` are seen
/// to return properly, and to leave sp alone otherwise.
fn run_block<S: State>(core: &Core<'_>, ops: &mut [Op], mut state: S, mut visit: impl FnMut(&S, &mut Op)) -> S {
    // The condition of the instructions just run, and the state if it failed.
    let mut skipped: Option<(Guard, S)> = None;
    for op in ops {
        if let Some((_, other)) = skipped.take_if(|(condition, _)| Some(*condition) != op.inst.guard) {
            state.join(&other);
        }
        skipped = skipped.or_else(|| Some((op.inst.guard?, state.clone())));
        visit(&state, op);
        if op.leaves() {
            return skipped.map_or(state, |(_, other)| other);
        }
        state.run(op);
        let may_set_flags = meet(op.written(), core.flags) || op.control != Control::Continue;
        if let Some((_, other)) = skipped.take_if(|_| may_set_flags) {
            state.join(&other);
        }
    }
    if let Some((_, other)) = skipped {
        state.join(&other);
    }
    state
}
