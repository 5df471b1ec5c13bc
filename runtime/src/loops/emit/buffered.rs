//! A kernel in the loop buffer, which is given one iteration and fills and drains the pipeline itself.

use pipewright_mdl::Operator;

use super::{Rounds, Writer};
use crate::code::{BlockId, Inst, Origin, Part, Reason, Replay};
use crate::graph::Mode;
use crate::loops::Cause;
use crate::loops::builder::Word;
use crate::loops::plan::{Choice, Stop};
use crate::machine::latency::Latencies;

const NO_BUFFER: Cause = "the target provides no instructions for its loop buffer";

impl Writer<'_, '_> {
    /// Writes the start of the buffer, its body, and a block that waits for the last results.
    pub(super) fn buffered(&mut self, Rounds { count: rounds, like, least }: Rounds) -> Result<BlockId, Cause> {
        let (kernel, machine) = (&self.choice.kernel, self.builder.function.machine);
        let (packet, bias) = self.start(rounds, like, least)?;
        self.enter()?;

        // A cycle of its own keeps the buffer, which cannot stall, clear of the last results before it.
        let needed: Vec<_> = packet.iter().flat_map(Inst::inputs).map(|input| input.part.value).collect();
        self.first_scheduled(packet, 1, &needed);

        // The end of the body is marked by an instruction, which needs another cycle if the last has no slot free.
        let last_packet = kernel.iterations[0].iter().filter(|inst| inst.cycle + 1 == kernel.length());
        let is_full = last_packet.count() >= usize::from(machine.issue_width);
        // A body of one stage is padded to two: what a buffer does with less is seldom documented.
        let cycles = (kernel.length() + u32::from(is_full)).max(kernel.interval + 1);
        if machine.loop_buffer.is_none_or(|buffer| cycles > buffer.max_length.into()) {
            return Err("the mark at the end of its body does not fit in the loop buffer");
        }
        // What follows the loop resumes as late as the buffer lets it. `overlap` brings it forward once it knows what that is.
        let resume = (cycles - kernel.interval).min(self.builder.lowering.max_resume(kernel.interval));
        self.replayed(cycles, Replay { interval: kernel.interval, resume, bias, is_tested: false })
    }

    /// The same for a buffer that runs until its flag is zero.
    pub(super) fn tested(&mut self) -> Result<BlockId, Cause> {
        let Choice { body, kernel, .. } = self.choice;
        let Stop { flag, cycles } = Stop::of(self.builder.function.machine, body, kernel).ok_or(NO_BUFFER)?;
        let start = self.builder.lowering.start_tested_loop(self.builder.function, flag).ok_or(NO_BUFFER)?;
        self.enter()?;
        self.first_scheduled(vec![Inst { origin: Origin::Added(Reason::LoopControl), ..start }], 1, &[]);
        let interval = kernel.interval;
        self.replayed(cycles, Replay { interval, resume: cycles - interval, bias: 0, is_tested: true })
    }

    /// Writes the body, which takes so many `cycles`, and an empty block that waits until all that has issued is over.
    fn replayed(&mut self, cycles: u32, replay: Replay) -> Result<BlockId, Cause> {
        let (kernel, latencies) = (&self.choice.kernel, Latencies::new(self.builder.function.machine, Mode::Block));
        let mut insts = kernel.iterations[0].clone();
        // A buffer that stops dead has issued a part of the later iterations too, up to the last cycle.
        let last_issue = |inst: &Inst| match replay.is_tested {
            true => cycles - replay.interval + inst.cycle % replay.interval,
            false => inst.cycle,
        };
        let over = insts.iter().map(|inst| last_issue(inst) + latencies.span(inst)).fold(cycles, u32::max);
        let end = self.builder.lowering.end_loop(self.builder.function).ok_or(NO_BUFFER)?;
        insts.push(Inst { cycle: cycles - 1, origin: Origin::Added(Reason::LoopControl), ..end });
        let body = self.scheduled(insts, cycles, Some(replay));
        self.scheduled(Vec::new(), over - replay.interval - replay.resume, None);
        self.copy(&kernel.exits[0])?;
        Ok(body)
    }

    /// Writes what leads up to the buffer's start, and returns the packet that starts it, with its bias.
    ///
    /// The buffer has to wait for its count, unless it is sure to run for as long as that takes to arrive.
    fn start(&mut self, rounds: Word, like: Part, least: u32) -> Result<(Vec<Inst>, u32), Cause> {
        let (builder, kernel) = (&mut self.builder, &self.choice.kernel);
        // The count then needs a register beside the kernel's, and a kernel that takes most of them gains little anyway.
        let taken: usize = kernel.values.iter().map(|&value| usize::from(builder.function[value].lanes)).sum();
        let has_room = 2 * taken <= self.info.registers.len();
        let origin = Origin::Added(Reason::LoopControl);
        if let Some(bias) = builder.lowering.loop_bias(kernel.interval).filter(|&bias| bias <= least && has_room) {
            let count = builder.with(rounds, Operator::Add, -i64::from(bias))?;
            let count = builder.register(count, like)?;
            let [before, packet] = builder.lowering.start_biased_loop(builder.function, count).ok_or(NO_BUFFER)?;
            builder.add(Some(before), NO_BUFFER)?;
            return Ok((packet.into_iter().map(|inst| Inst { origin, ..inst }).collect(), bias));
        }
        let count = builder.register(rounds, like)?;
        let start = builder.lowering.start_loop(builder.function, count);
        builder.add(start, NO_BUFFER)?;
        Ok((builder.insts.pop().into_iter().collect(), 0))
    }
}
