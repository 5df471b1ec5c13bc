//! Computes before the loop what is the same in every iteration, such as a constant that was written in the body.

use super::{Body, writes};
use crate::analysis::Place;
use crate::code::{Function, Inst, Value};
use crate::loops::info::LoopInfo;

impl Body {
    /// This body with its invariants in the set-up; `None` if it has none. Each then takes a register throughout.
    pub fn without_invariants(&self, function: &mut Function<'_>, info: &LoopInfo) -> Option<Self> {
        let mut body = self.clone();
        while let Some(value) = body.invariant(function, info) {
            // The set-up may move above a branch, so it must write nothing that the other path reads.
            let hoisted = function.value_like(value);
            for operand in body.insts.iter_mut().flat_map(|inst| &mut inst.operands) {
                if operand.part.value == value {
                    operand.part.value = hoisted;
                }
            }
            body.setup.extend(body.insts.extract_if(.., |inst| writes(inst, hoisted)));
        }
        (body.insts.len() < self.insts.len() && !body.insts.is_empty()).then_some(body)
    }

    /// A value that each iteration builds anew from what the loop does not change, and reads only once it is complete.
    fn invariant(&self, function: &Function<'_>, info: &LoopInfo) -> Option<Value> {
        let outputs = || self.insts.iter().flat_map(Inst::outputs).map(|output| output.part);
        let is_local = |value: &Value| {
            function[*value].register.is_none() && !info.carried.contains(value) && !info.live_out.contains(value)
        };
        outputs().map(|part| part.value).filter(is_local).find(|&value| {
            let is_invariant =
                |part| outputs().all(|other| other.value == value || !Place::is_shared(function, part, other));
            let builds = |inst: &Inst| {
                inst.is_pure()
                    && inst.guard.is_none()
                    && inst.outputs().all(|output| output.part.value == value)
                    && inst.inputs().all(|input| is_invariant(input.part))
            };
            // A value may take several instructions, as a long constant does. Up to the last of them, whatever names
            // it must help to build it.
            let last = self.insts.iter().rposition(|inst| writes(inst, value)).unwrap_or(0);
            self.insts[..=last]
                .iter()
                .filter(|inst| inst.operands.iter().any(|operand| operand.part.value == value))
                .all(builds)
        })
    }
}
