//! What a routine does with its registers, its stack and its pointers, and what it shares with other routines.

pub(super) mod conventions;
pub(super) mod liveness;
pub(super) mod pointers;
pub(super) mod stack;

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};

use super::body::{Body, Op};

/// What a forward analysis knows at a point.
trait State: Clone + PartialEq {
    /// Keeps only what is true of `other` too.
    fn join(&mut self, other: &Self);

    /// Runs `op`, taking its condition to hold.
    fn run(&mut self, op: &Op);

    /// Goes on to the instruction after `op`.
    fn step(&mut self, op: &Op) {
        let skipped = op.inst.guard.map(|_| self.clone());
        if op.leaves() {
            return;
        }
        self.run(op);
        skipped.iter().for_each(|skipped| self.join(skipped));
    }
}

/// Shows `visit` each instruction that can be reached from the entry, with what is known before it.
fn forward<S: State>(body: &mut Body, entry: S, mut visit: impl FnMut(&S, &mut Op)) {
    let mut states: IndexVec<_, Option<S>> = index_vec![None; body.stretches.len()];
    states[Body::ENTRY] = Some(entry);
    let mut pending = BTreeSet::from([Body::ENTRY]);
    while let Some((id, mut state)) = pending.pop_first().and_then(|id| Some((id, states[id].clone()?))) {
        body.stretches[id].ops.iter().for_each(|op| state.step(op));
        for next in body.successors(id) {
            let mut joined = state.clone();
            states[next].iter().for_each(|known| joined.join(known));
            if states[next].as_ref() != Some(&joined) {
                states[next] = Some(joined);
                pending.insert(next);
            }
        }
    }
    for (stretch, state) in body.stretches.iter_mut().zip(states) {
        let Some(mut state) = state else { continue };
        for op in &mut stretch.ops {
            visit(&state, op);
            state.step(op);
        }
    }
}
