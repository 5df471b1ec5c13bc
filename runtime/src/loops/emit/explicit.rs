//! A kernel that a branch closes, between a prologue and an epilogue.
//!
//! Iteration `k` starts in interval `k`, and each block is a window on that one timetable. An unrolled kernel is a
//! ring of blocks, one interval each. Every one branches to the next and falls into an epilogue of its own, so any
//! number of iterations can run, and a branch that is still on its way when the loop ends is one that is not taken.

use std::ops::Range;

use pipewright_mdl::Operator;

use super::Writer;
use crate::code::{BlockId, Flow, Inst, Origin, Reason};
use crate::graph::Mode;
use crate::loops::Cause;
use crate::loops::builder::Word;
use crate::loops::plan::{Form, Geometry};
use crate::machine::latency::Latencies;

impl Writer<'_, '_> {
    /// Writes the prologue, and each copy of the kernel with its epilogue. A counted kernel runs `rounds` iterations.
    pub(super) fn explicit(&mut self, rounds: Option<Word>) -> Result<BlockId, Cause> {
        let kernel = &self.choice.kernel;
        let geometry = Geometry::of(self.builder.function.machine, kernel);
        if let Some((counter, rounds)) = self.choice.body.countdown.zip(rounds) {
            // The first `lag` iterations start without asking, and the counter is stepped before each branch tests it.
            self.builder.compute(counter, Operator::Subtract, rounds, i64::from(geometry.lag - 1).into())?;
        }
        self.enter()?;

        debug_assert!(kernel.unroll() > 0 && kernel.exits.len() == kernel.unroll());
        let ring: Vec<BlockId> = (0..kernel.unroll()).map(|_| self.reserve()).collect();
        let joined = (ring.len() > 1).then(|| self.reserve());
        let filled = geometry.prologue;
        let mut prologue = self.window(0..filled, filled, geometry, &ring);
        let mut cycles = filled * kernel.interval;
        if self.choice.form == Form::Masked {
            // Interrupts go off in a cycle of their own, before anything is in flight.
            for inst in &mut prologue {
                inst.cycle += 1;
            }
            prologue.insert(0, self.interrupts(false, 0)?);
            cycles += 1;
        }
        self.first_scheduled(prologue, cycles, &[]);

        // Each block of the ring is one interval, in which iteration `now` starts. If that is the last, the epilogue
        // runs the rest of the timetable with no more started, and the copies out take that iteration's registers.
        for (now, &block) in (filled..).zip(&ring) {
            self.open = Some(block);
            self.scheduled(self.window(now..now + 1, now + 1, geometry, &ring), kernel.interval, None);
            self.epilogue(self.window(now + 1..now + kernel.stages(), now + 1, geometry, &[]))?;
            self.copy(&kernel.exits[now as usize % ring.len()])?;
            if let Some(joined) = joined {
                if ring.last() != Some(&block) {
                    self.builder.branch(joined, None)?;
                }
                self.close_exit();
            }
        }
        self.open = joined;
        Ok(ring[0])
    }

    /// Adds the block that issues `insts`, and then waits until the last iteration is over.
    fn epilogue(&mut self, mut insts: Vec<Inst>) -> Result<(), Cause> {
        let (kernel, machine) = (&self.choice.kernel, self.builder.function.machine);
        let latencies = Latencies::new(machine, Mode::Block);
        let work = kernel.iterations[0].iter().filter(|inst| !inst.is_terminator());
        let over = work.map(|inst| inst.cycle + latencies.span(inst)).max().unwrap_or(0);
        if self.choice.form == Form::Masked {
            insts.push(self.interrupts(true, insts.last().map_or(0, |last| last.cycle + 1))?);
        }
        let cycles = insts.last().map_or(0, |last| last.cycle + 1).max(over.saturating_sub(kernel.interval));
        self.scheduled(insts, cycles, None);
        Ok(())
    }

    /// What the first `started` iterations issue during `intervals`, with cycles counted from the first of those.
    /// A branch goes to the block of `ring` that it decides on; one that decides nothing is left out.
    fn window(&self, intervals: Range<u32>, started: u32, geometry: Geometry, ring: &[BlockId]) -> Vec<Inst> {
        let (kernel, machine) = (&self.choice.kernel, self.builder.function.machine);
        let cycles = intervals.start * kernel.interval..intervals.end * kernel.interval;
        let mut insts = Vec::new();
        for (iteration, body) in (0..started).zip(kernel.iterations.iter().cycle()) {
            // This iteration's branch decides whether iteration `iteration + lag` starts. Up to the first in the ring
            // there is nothing to decide, and control falls through.
            let decides = (iteration + geometry.lag).checked_sub(geometry.prologue).filter(|&ahead| ahead > 0);
            let target = decides.and_then(|ahead| ring.get((ahead as usize).checked_rem(ring.len())?));
            for inst in body {
                let cycle = iteration * kernel.interval + inst.cycle;
                let flow = match target {
                    _ if !cycles.contains(&cycle) => continue,
                    _ if !inst.is_terminator() => inst.flow.clone(),
                    Some(&target) => Flow::Branch { target, condition: None },
                    None => continue,
                };
                let stage = (inst.cycle / kernel.interval) as u16;
                insts.push(Inst { cycle: cycle - cycles.start, flow, stage, ..inst.clone() });
            }
        }
        // Within a cycle the older iteration stays first, and a branch without delay slots must be last.
        insts.sort_by_key(|inst| (inst.cycle, inst.is_terminator() && machine[inst.class].delay_slots == 0));
        insts
    }

    fn interrupts(&self, enabled: bool, cycle: u32) -> Result<Inst, Cause> {
        let inst = self.builder.lowering.interrupts(self.builder.function, enabled);
        let inst = inst.ok_or("the target provides no way to switch interrupts")?;
        Ok(Inst { cycle, origin: Origin::Added(Reason::LoopControl), ..inst })
    }
}
