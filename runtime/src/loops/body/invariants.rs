//! Computes before the loop what is the same in every iteration, such as a constant that was written in the body.

use super::Body;
use crate::analysis::Place;
use crate::code::{Function, Inst, Value};
use crate::loops::info::LoopInfo;

impl Body {
    /// This body with its invariants in the set-up; `None` if it has none. Each then takes a register throughout.
    pub fn without_invariants(&self, function: &mut Function<'_>, info: &LoopInfo) -> Option<Self> {
        let mut body = self.clone();
        while let Some(value) = body.invariant(function, info) {
            // The set-up may move above a branch, so it must write nothing that the other path reads.
            let own = function.value_like(value);
            let operands = body.insts.iter_mut().flat_map(|inst| &mut inst.operands);
            operands.filter(|operand| operand.part.value == value).for_each(|operand| operand.part.value = own);
            body.setup.extend(body.insts.extract_if(.., |inst| writes(inst, own)));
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
            let is_steady =
                |part| outputs().all(|other| other.value == value || !Place::is_shared(function, part, other));
            let builds = |inst: &Inst| {
                inst.is_pure()
                    && inst.guard.is_none()
                    && inst.outputs().all(|output| output.part.value == value)
                    && inst.inputs().all(|input| is_steady(input.part))
            };
            let last = self.insts.iter().rposition(|inst| writes(inst, value)).unwrap_or(0);
            self.insts[..=last]
                .iter()
                .filter(|inst| inst.operands.iter().any(|own| own.part.value == value))
                .all(builds)
        })
    }
}

fn writes(inst: &Inst, value: Value) -> bool {
    inst.outputs().any(|output| output.part.value == value)
}
