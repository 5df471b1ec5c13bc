//! What runs a kernel, and what that asks of the modulo scheduler.

use pipewright_mdl::Machine;

use crate::code::{Inst, Role};
use crate::loops::Settings;
use crate::loops::builder::Builder;
use crate::modulo::{self, Kernel, Order, Pin};

/// The most copies of a kernel. Each comes with an epilogue, so code grows with the square of the longest lifetime.
/// Eight cover a load and a product at an interval of one.
const MAX_UNROLL: usize = 8;

/// The most instructions in all copies of a kernel together. It is a judgement on code size.
const MAX_UNROLLED: usize = 128;

/// What runs a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::loops) enum Form {
    /// The loop buffer.
    Buffered,
    /// A branch, between a prologue and an epilogue, with interrupts switched off.
    Masked,
    /// The same, and correct wherever an interrupt comes.
    Open,
}

impl Form {
    /// The forms that the machine offers, best first.
    pub(super) fn all(builder: &Builder<'_, '_>, settings: &Settings, is_counted: bool) -> Vec<Self> {
        let machine = builder.function.machine;
        let is_offered = |form: &Self| match form {
            Self::Buffered => {
                is_counted && machine.loop_buffer.is_some() && builder.lowering.end_loop(builder.function).is_some()
            }
            Self::Masked => {
                machine.is_exposed()
                    && !settings.interruptible
                    && builder.lowering.interrupts(builder.function, false).is_some()
            }
            Self::Open => true,
        };
        [Self::Buffered, Self::Masked, Self::Open].into_iter().filter(is_offered).collect()
    }

    /// Adds to `request` what this form needs. Outside the loop buffer, the body ends with the branch that closes it.
    /// With an `overrun`, loads may run in no more than so many iterations after the last.
    pub(super) fn constrain(self, machine: &Machine, overrun: Option<u32>, request: &mut modulo::Loop<'_>) {
        if let (Self::Buffered, Some(buffer)) = (self, machine.loop_buffer) {
            request.limits.max_interval = buffer.max_interval.into();
            request.limits.max_length = buffer.max_length.into();
            return;
        }
        let Some((branch, others)) = request.body.split_last() else { return };
        let slots = u32::from(machine[branch.class].delay_slots);
        // The branch has to land as an interval ends.
        request.pins.push(Pin { inst: others.len(), before_end: slots + 1 });
        if let Some(overrun) = overrun {
            // The epilogue completes each iteration that has started, so the branch has to land before any part of the
            // first that would go too far.
            let (earlier, latency) = (others.len(), slots as i32 + 1);
            request.orders.extend((0..others.len()).map(|later| Order {
                earlier,
                later,
                latency,
                distance: overrun + 1,
            }));
        }
        request.limits.max_unroll = (MAX_UNROLLED / request.body.len()).clamp(1, MAX_UNROLL) as u32;
        request.limits.interruptible = self == Self::Open;
        if !machine.is_exposed() {
            // The branch comes last in its cycle, so the next iteration cannot change its guard in the same one.
            let guards = || branch.operands.iter().filter(|operand| operand.role == Role::Guard);
            let changes =
                |inst: &Inst| inst.outputs().any(|output| guards().any(|guard| guard.part.overlaps(output.part)));
            for (later, _) in others.iter().enumerate().filter(|(_, inst)| changes(inst)) {
                request.orders.push(Order { earlier: others.len(), later, latency: 1, distance: 1 });
            }
        }
    }
}

/// How a kernel that a branch closes lies in time, counted in intervals. Iteration `k` starts in interval `k`.
#[derive(Clone, Copy, Debug)]
pub(in crate::loops) struct Geometry {
    /// The branch of iteration `k` decides whether iteration `k + lag` starts.
    pub lag: u32,
    /// The intervals before the kernel. They fill the pipeline, and start the branches that are on their way in it.
    pub prologue: u32,
}

impl Geometry {
    pub fn of(machine: &Machine, kernel: &Kernel) -> Self {
        let branch = kernel.iterations.iter().flatten().find(|inst| inst.is_terminator());
        let lands = branch.map_or(0, |branch| branch.cycle + u32::from(machine[branch.class].delay_slots) + 1);
        let lag = lands.div_ceil(kernel.interval).max(1);
        Self { lag, prologue: kernel.stages().max(lag) - 1 }
    }
}
