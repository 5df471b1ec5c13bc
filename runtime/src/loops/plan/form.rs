//! What runs a kernel, and what that asks of the modulo scheduler.

use pipewright_mdl::Machine;

use crate::code::{Inst, Part, Role};
use crate::loops::Settings;
use crate::loops::body::Body;
use crate::loops::builder::Builder;
use crate::machine::latency::{Latencies, Mode};
use crate::modulo::{self, Kernel, Order, Pin};

/// The most copies of a kernel. Each comes with an epilogue, so code grows with the square of the longest lifetime.
/// Eight cover a load and a product at an interval of one.
const MAX_UNROLL: usize = 8;

/// The most instructions in all copies of a kernel together. It is a judgement on code size.
const MAX_UNROLLED: usize = 128;

/// What runs a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::loops) enum Form {
    /// The loop buffer, with a count.
    Buffered,
    /// The loop buffer, for as long as a flag is set. That is the body's own, or if it `is_delayed` a copy, which lets much
    /// work follow the test for the exit.
    Tested { is_delayed: bool },
    /// A branch, between a prologue and an epilogue, with interrupts switched off.
    Masked,
    /// The same, and correct wherever an interrupt comes.
    Open,
}

impl Form {
    /// The forms that the machine offers, best first.
    pub(super) fn all(builder: &Builder<'_, '_>, settings: &Settings, is_counted: bool) -> Vec<Self> {
        let machine = builder.function.machine;
        let buffer = machine.loop_buffer.filter(|_| builder.lowering.end_loop(builder.function).is_some());
        let is_offered = |form: &Self| match form {
            Self::Buffered => is_counted && buffer.is_some(),
            Self::Tested { .. } => !is_counted && buffer.is_some_and(|buffer| buffer.test_lead.is_some()),
            Self::Masked => {
                machine.is_exposed()
                    && !settings.interruptible
                    && builder.lowering.interrupts(builder.function, false).is_some()
            }
            Self::Open => true,
        };
        let [direct, delayed] = [false, true].map(|is_delayed| Self::Tested { is_delayed });
        [Self::Buffered, direct, delayed, Self::Masked, Self::Open].into_iter().filter(is_offered).collect()
    }

    pub fn is_in_buffer(self) -> bool {
        matches!(self, Self::Buffered | Self::Tested { .. })
    }

    /// Adds to `request` what this form needs. Unless the loop buffer counts, the body ends with what closes the loop.
    /// With an `overrun`, loads may run in no more than so many iterations after the last.
    pub(super) fn constrain(self, machine: &Machine, overrun: Option<u32>, request: &mut modulo::Loop<'_>) {
        if let Some(buffer) = machine.loop_buffer.filter(|_| self.is_in_buffer()) {
            request.limits.max_interval = buffer.max_interval.into();
            request.limits.max_length = buffer.max_length.into();
            if self != Self::Buffered {
                Stop::constrain(machine, overrun, request);
            }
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

/// How the loop buffer ends a kernel whose flag it tests.
///
/// It stops dead, so it must do so just as the last iteration of the source has issued. The flag is therefore written a
/// fixed time before the end of the body, and the body lasts a whole number of intervals. That also makes the loop safe
/// under interrupts: the buffer has tested the flag of each iteration that it has drained, so it never starts again only
/// to stop before it has read its body.
#[derive(Clone, Copy, Debug)]
pub(in crate::loops) struct Stop {
    /// The kernel's register for the flag.
    pub flag: Part,
    /// The cycles of the body.
    pub cycles: u32,
}

impl Stop {
    /// That of `kernel`, if it fits the buffer. The last instruction of `body` writes the flag.
    pub fn of(machine: &Machine, body: &Body, kernel: &Kernel) -> Option<Self> {
        let position = kernel.positions.iter().position(|&own| own == body.insts.len().checked_sub(1))?;
        let (insts, buffer) = (kernel.iterations.first()?, machine.loop_buffer?);
        let cycles = insts[position].cycle + Self::lead(machine, &insts[position]);
        // What a buffer does with a body of one stage is seldom documented. The mark at its end needs a slot.
        let fits = (kernel.length().max(kernel.interval + 1)..=buffer.max_length.into()).contains(&cycles)
            && cycles.is_multiple_of(kernel.interval)
            && insts.iter().filter(|inst| inst.cycle + 1 == cycles).count() < usize::from(machine.issue_width);
        fits.then_some(Self { flag: insts[position].outputs().next()?.part, cycles })
    }

    /// The cycles from the issue of `write` to the first in which its flag can keep the buffer from issuing.
    fn lead(machine: &Machine, write: &Inst) -> u32 {
        let test = machine.loop_buffer.and_then(|buffer| buffer.test_lead).unwrap_or(0);
        Latencies::new(machine, Mode::Pipelined).own(write) + u32::from(test)
    }

    fn constrain(machine: &Machine, overrun: Option<u32>, request: &mut modulo::Loop<'_>) {
        let Some((write, others)) = request.body.split_last() else { return };
        let (flag, lead) = (others.len(), Self::lead(machine, write));
        request.pins.push(Pin { inst: flag, before_end: lead });
        for (other, inst) in others.iter().enumerate() {
            request.orders.push(Order { earlier: other, later: flag, latency: 1 - lead as i32, distance: 0 });
            // The accesses without a guard are the loads that run ahead.
            if let Some(overrun) = overrun.filter(|_| inst.memory.is_some() && inst.guard.is_none()) {
                request.orders.push(Order { earlier: flag, later: other, latency: lead as i32, distance: overrun + 1 });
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
