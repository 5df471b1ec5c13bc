//! A kernel in the loop buffer, which is given one iteration and fills and drains the pipeline itself.

use super::Writer;
use crate::code::{BlockId, Inst, Origin, Part, Reason, Replay};
use crate::graph::Mode;
use crate::loops::builder::Word;
use crate::machine::latency::Latencies;

impl Writer<'_, '_> {
    /// Writes the start of the buffer, its body, and a block that waits for the last results.
    pub(super) fn buffered(&mut self, (rounds, like): (Word, Part)) -> Option<BlockId> {
        let (kernel, machine) = (&self.choice.kernel, self.builder.function.machine);
        let count = self.builder.register(rounds, like)?;
        let start = self.builder.lowering.start_loop(self.builder.function, count);
        self.builder.add(start)?;
        let start = self.builder.insts.pop()?;
        self.enter()?;

        // A cycle of its own keeps the buffer, which cannot stall, clear of the last results before it.
        let needed: Vec<_> = start.inputs().map(|input| input.part.value).collect();
        let first = self.scheduled(vec![Inst { cycle: 0, ..start }], 1, true);
        self.builder.function[first].pipelined.as_mut()?.reads.extend(needed);

        let mut insts = kernel.iterations.first()?.clone();
        let is_full =
            insts.iter().filter(|inst| inst.cycle + 1 == kernel.length()).count() >= usize::from(machine.issue_width);
        // A body of one stage is padded to two: what a buffer does with less is seldom documented.
        let cycles = (kernel.length() + u32::from(is_full)).max(kernel.interval + 1);
        if cycles > machine.loop_buffer?.max_length.into() {
            return None;
        }
        let latencies = Latencies::new(machine, Mode::Block);
        let over = insts.iter().map(|inst| inst.cycle + latencies.span(inst)).fold(cycles, u32::max);
        let end = self.builder.lowering.end_loop(self.builder.function)?;
        insts.push(Inst { cycle: cycles - 1, origin: Origin::Added(Reason::LoopControl), ..end });
        let body = self.scheduled(insts, cycles, false);
        let resume = (cycles - kernel.interval).min(self.builder.lowering.max_resume(kernel.interval));
        self.builder.function[body].pipelined.as_mut()?.replay = Some(Replay { interval: kernel.interval, resume });

        self.scheduled(Vec::new(), over - kernel.interval - resume, false);
        self.copy(kernel.exits.first()?)?;
        Some(body)
    }
}
