//! The loop buffer.

use super::{Next, Simulation};
use crate::check::path::Halt;
use crate::check::{Fault, Violation};
use crate::code::{Block, Flow, Replay};

impl<'a> Simulation<'a, '_, '_> {
    /// A block that the loop buffer repeats.
    pub(super) fn replay(
        &mut self,
        block: &'a Block,
        cycles: u32,
        Replay { interval, resume, bias }: Replay,
    ) -> Result<Next<'a>, Halt> {
        let Some((_, count)) = self.started.take().filter(|&(started, _)| started + 1 == self.now) else {
            return Err(self.fail(Fault::Shape("the loop buffer is not started in the cycle before its body")).into());
        };
        let count = count.and_then(|count| u64::try_from(count).ok()).filter(|&count| count <= self.fuel);
        let mut count = count.ok_or_else(|| self.fail(Fault::WrongPath))? + u64::from(bias);
        let (cycles, interval) = (u64::from(cycles), u64::from(interval));
        if self.is_cut && count > 1 {
            self.load(block, 1, interval)?;
            while !self.is_drained() {
                self.cycle(&[])?;
            }
            // The handler outlasts any stall.
            self.producers.clear();
            count -= 1;
        }
        self.load(block, count, interval)?;
        let loaded = cycles.next_multiple_of(interval);
        let last_issue = count.checked_sub(1).map_or(loaded, |earlier| earlier * interval + cycles);
        for cycle in 0..(count * interval + u64::from(resume)).max(loaded).min(last_issue) {
            self.moment.cycle = cycle.min(cycles.saturating_sub(1)) as u32;
            if let next @ (Next::Block(_) | Next::Exit(_)) = self.cycle(&[])? {
                return Ok(next);
            }
        }
        Ok(Next::Continue)
    }

    /// Whether nothing is left to issue, to read or to land, and every unit is free.
    fn is_drained(&self) -> bool {
        self.buffer.is_empty()
            && self.flights.is_empty()
            && self.busy.values().all(|busy| busy.reading <= self.now)
            && self.reservations.from(self.now).is_empty()
    }

    /// Queues `count` iterations of `block`.
    fn load(&mut self, block: &'a Block, count: u64, interval: u64) -> Result<(), Violation> {
        if !self.buffer.is_empty() {
            return Err(self.fail(Fault::Shape("a loop starts while the loop buffer is still draining")));
        }
        for iteration in 0..count {
            for inst in block.insts.iter().filter(|inst| inst.flow != Flow::LoopEnd) {
                let cycle = (iteration * interval + u64::from(inst.cycle)) as usize;
                self.buffer.resize_with(self.buffer.len().max(cycle + 1), Vec::new);
                self.buffer[cycle].push(inst);
            }
        }
        Ok(())
    }
}
