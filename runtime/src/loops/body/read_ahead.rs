//! Loads that run ahead of the test for the exit, where memory is promised to have [padding](Function::readable_padding).
//!
//! A load under [the flag](super::speculate) waits for the test of the iteration before, and the next test waits for the
//! load, so an iteration takes at least the latency of both. A load with a constant stride can do without the flag: `k`
//! iterations too many take it `k` strides beyond an address that the source reads.
//!
//! Nothing else on the way to the test should wait for the flag either. So a value on that way which lives on after the
//! loop gets a *stand-in*, which every iteration computes, and only the copy from that is under the flag.

use super::pointers::{has_own_pointer, strided_addresses};
use super::{Body, guard_iteration, prune, writes};
use crate::code::{Function, Inst, Part, Reason, Space, Value};
use crate::loops::builder::Builder;
use crate::loops::info::LoopInfo;
use crate::loops::{Obstacle, Refusal};

/// The most iterations by which a load runs ahead, whatever is promised. At an interval of one that covers a load, a long
/// chain of computations and a branch, and more would only give the schedulers longer dependences to follow.
const MAX_OVERRUN: u32 = 32;

impl Body {
    /// Like [`Self::speculative`], with the loads that the padding allows free of the flag; `None` if there are none.
    pub fn reading_ahead(builder: &mut Builder<'_, '_>, info: &LoopInfo) -> Option<Self> {
        if builder.function.readable_padding == 0 {
            return None;
        }
        // Stand-ins are carried, which `info` does not know, so invariants have to go first.
        let written = Self { insts: [&info.body[..], std::slice::from_ref(&info.branch)].concat(), ..Self::default() };
        let original = written.without_invariants(builder.function, info).unwrap_or(written);
        let (mut free, ahead) = original.with_free_loads(builder, info);
        let overrun = free.overrun?;

        let needed = ahead.iter().map(|&load| &free.insts[load]).chain(free.insts.last());
        let on_the_way =
            feeding(builder.function, &free.insts, needed.flat_map(|inst| &inst.operands).map(|it| it.part));
        let mut stand_ins = Vec::new();
        for &value in &info.live_out {
            if can_stand_in(builder.function, value) && on_the_way.iter().any(|inst| writes(inst, value)) {
                stand_ins.push((builder.function.whole(value), free.stand_in(builder, info, value)?));
            }
        }

        let branch = free.insts.pop()?;
        let body = Self::under_flag(builder, info, &branch, |builder, running| {
            for (position, inst) in free.insts.iter().enumerate() {
                if ahead.contains(&position) {
                    builder.insts.push(inst.clone());
                } else {
                    guard_iteration(builder, info, std::slice::from_ref(inst), running)?;
                }
            }
            for &(value, stand_in) in &stand_ins {
                let copy = builder.copy(value, stand_in).ok_or(Refusal::from(Obstacle::Control))?;
                guard_iteration(builder, info, &[copy], running)?;
            }
            Ok(())
        });
        let mut body = body.inspect_err(|refusal| log::debug!("no load runs ahead: {refusal}")).ok()?;
        body.setup.splice(..0, free.setup);
        body.overrun = Some(overrun);
        body.prune(builder.function);
        // Only the iterations of the source store anything, and those have the addresses that they had there.
        body.keep_dependences(builder.function, original.insts.split_last()?.1);
        Some(body)
    }

    /// This body with a pointer for each load that can run ahead, and the positions of those.
    fn with_free_loads(&self, builder: &mut Builder<'_, '_>, info: &LoopInfo) -> (Self, Vec<usize>) {
        builder.reason = Reason::PointerUpdate;
        let (mut body, mut ahead) = (Self { setup: self.setup.clone(), ..Self::default() }, Vec::new());
        for (inst, address) in self.insts.iter().zip(strided_addresses(builder.function, &self.insts)) {
            let position = body.insts.len();
            let overrun =
                address.as_ref().and_then(|address| overrun(builder.function, inst, address.stride.as_number()?));
            let is_hidden = |value: Value| !info.live_out.contains(&value) || can_stand_in(builder.function, value);
            let Some((address, overrun)) =
                address.zip(overrun).filter(|_| inst.outputs().all(|output| is_hidden(output.part.value)))
            else {
                body.insts.push(inst.clone());
                continue;
            };
            // An address that hangs on another access would stand still, or be wrong, once that is switched off.
            let mut sources = feeding(builder.function, &self.insts, inst.inputs().map(|input| input.part));
            sources.retain(|source| source.origin != inst.origin);
            let is_computed = |source: &Inst| source.is_pure() && source.outputs().all(|it| is_hidden(it.part.value));
            let is_free = sources.iter().all(is_computed);
            let is_detached = !(is_free && has_own_pointer(inst, &self.insts))
                && body.detach(builder, inst, &address, &mut Vec::new()).is_ok();
            builder.insts.clear();
            if !is_detached {
                body.insts.push(inst.clone());
            }
            if is_detached || is_free {
                ahead.push(position);
                body.overrun = Some(body.overrun.map_or(overrun, |least| least.min(overrun)));
            }
        }
        builder.reason = Reason::LoopControl;
        (body, ahead)
    }

    /// Puts a new value in the place of `value`, and returns it.
    fn stand_in(&mut self, builder: &mut Builder<'_, '_>, info: &LoopInfo, value: Value) -> Option<Part> {
        let stand_in = builder.function.value_like(value);
        for operand in self.insts.iter_mut().flat_map(|inst| &mut inst.operands) {
            if operand.part.value == value {
                operand.part.value = stand_in;
            }
        }
        let [stand_in, whole] = [stand_in, value].map(|own| builder.function.whole(own));
        if info.carried.contains(&value) {
            self.setup.push(builder.copy(stand_in, whole)?);
        }
        Some(stand_in)
    }
}

/// If `inst` is a load that every iteration makes, in how many more it may run, given that it moves by `stride` bytes.
fn overrun(function: &Function<'_>, inst: &Inst, stride: i64) -> Option<u32> {
    let load = inst.memory.as_ref().filter(|access| !access.is_store && inst.guard.is_none() && !inst.sets_status)?;
    let is_padded = matches!(load.space, Space::Any | Space::Object(_) | Space::Independent(_));
    // Any other stride could take it to an address that is not aligned.
    let stays_aligned = stride.unsigned_abs().is_multiple_of(load.bytes.into());
    let strides = u64::from(function.readable_padding).checked_div(stride.unsigned_abs())?;
    (is_padded && stays_aligned && strides > 0).then_some(strides.min(MAX_OVERRUN.into()) as u32)
}

/// Whether `value` can have a stand-in. A machine register cannot be renamed, and the lanes of a wide value live apart.
fn can_stand_in(function: &Function<'_>, value: Value) -> bool {
    function[value].register.is_none() && function[value].lanes == 1
}

/// Those of the loop `insts` on which `parts` depend.
fn feeding(function: &Function<'_>, insts: &[Inst], parts: impl Iterator<Item = Part>) -> Vec<Inst> {
    let mut insts = insts.to_vec();
    prune(function, &mut insts, parts, |_| true);
    insts
}
