//! A kernel in the loop buffer, which is given one iteration and fills and drains the pipeline itself.

use super::Writer;
use crate::code::{BlockId, Inst, Origin, Part, Reason, Replay};
use crate::graph::Mode;
use crate::loops::Cause;
use crate::loops::builder::Word;
use crate::machine::latency::Latencies;

const NO_BUFFER: Cause = "the target provides no instructions for its loop buffer";

impl Writer<'_, '_> {
    /// Writes the start of the buffer, its body, and a block that waits for the last results.
    pub(super) fn buffered(&mut self, (rounds, like): (Word, Part)) -> Result<BlockId, Cause> {
        let (kernel, machine) = (&self.choice.kernel, self.builder.function.machine);
        let count = self.builder.register(rounds, like)?;
        let start = self.builder.lowering.start_loop(self.builder.function, count);
        self.builder.add(start, NO_BUFFER)?;
        let start = self.builder.insts.pop().ok_or(NO_BUFFER)?;
        self.enter()?;

        // A cycle of its own keeps the buffer, which cannot stall, clear of the last results before it.
        let needed: Vec<_> = start.inputs().map(|input| input.part.value).collect();
        self.first_scheduled(vec![Inst { cycle: 0, ..start }], 1, &needed);

        // The end of the body is marked by an instruction, which needs another cycle if the last has no slot free.
        let mut insts = kernel.iterations[0].clone();
        let is_full =
            insts.iter().filter(|inst| inst.cycle + 1 == kernel.length()).count() >= usize::from(machine.issue_width);
        // A body of one stage is padded to two: what a buffer does with less is seldom documented.
        let cycles = (kernel.length() + u32::from(is_full)).max(kernel.interval + 1);
        if machine.loop_buffer.is_none_or(|buffer| cycles > buffer.max_length.into()) {
            return Err("the mark at the end of its body does not fit in the loop buffer");
        }
        let latencies = Latencies::new(machine, Mode::Block);
        let over = insts.iter().map(|inst| inst.cycle + latencies.span(inst)).fold(cycles, u32::max);
        let end = self.builder.lowering.end_loop(self.builder.function).ok_or(NO_BUFFER)?;
        insts.push(Inst { cycle: cycles - 1, origin: Origin::Added(Reason::LoopControl), ..end });

        // What follows the loop resumes as late as the buffer lets it, and an empty block waits out the rest. `overlap`
        // brings both forward once it knows what follows.
        let resume = (cycles - kernel.interval).min(self.builder.lowering.max_resume(kernel.interval));
        let body = self.scheduled(insts, cycles, Some(Replay { interval: kernel.interval, resume }));
        self.scheduled(Vec::new(), over - kernel.interval - resume, None);
        self.copy(&kernel.exits[0])?;
        Ok(body)
    }
}
