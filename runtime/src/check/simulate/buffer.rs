//! The loop buffer.

use std::collections::VecDeque;

use super::{Next, Simulation};
use crate::check::Fault;
use crate::check::execute::Runs;
use crate::check::path::Halt;
use crate::check::terms::TermList;
use crate::code::{Block, Flow, Inst, Replay};

/// How the loop buffer was started.
pub(super) struct Start<'a> {
    pub inst: &'a Inst,
    pub time: u64,
    /// Its first operand, if that is a number.
    pub count: Option<i64>,
}

impl<'a> Simulation<'a, '_, '_> {
    /// A block that the loop buffer repeats.
    pub(super) fn replay(&mut self, block: &'a Block, cycles: u32, replay: Replay) -> Result<Next<'a>, Halt> {
        let Some(start) = self.started.take().filter(|start| start.time + 1 == self.now) else {
            return Err(self.fail(Fault::Shape("the loop buffer is not started in the cycle before its body")).into());
        };
        if !self.buffer.is_empty() {
            return Err(self.fail(Fault::Shape("a loop starts while the loop buffer is still draining")).into());
        } else if start.inst.guard.is_some() != replay.is_tested {
            return Err(self.fail(Fault::Shape("the loop buffer is started for another kind of loop")).into());
        }
        // Masked instructions run as the body is first read, however many iterations there are. They are skipped when it is
        // read again after an interrupt. A mask would suppress what the buffer issues on its unit, and that is a clash here.
        self.check_masks(block).map_err(|reason| self.fail(Fault::Shape(reason)))?;
        self.queue(block.insts.iter().filter(|inst| inst.is_masked), 0);
        match replay.is_tested {
            true => self.replay_tested(block, cycles.into(), replay.interval.into(), start.inst),
            false => self.replay_counted(block, cycles.into(), replay, start.count),
        }
    }

    fn check_masks(&self, block: &Block) -> Result<(), &'static str> {
        let function = self.run.function;
        for packet in block.packets().filter(|packet| packet.iter().any(|inst| inst.is_masked)) {
            let outputs = packet.iter().filter(|inst| inst.is_masked).flat_map(Inst::outputs);
            let mut written = outputs.filter_map(|output| function.register(output.part));
            if !self.machine.loop_buffer.is_some_and(|buffer| buffer.has_masks) {
                return Err("the loop buffer has no masks");
            } else if packet.len() >= usize::from(self.machine.issue_width) {
                return Err("a packet has no room for its mask");
            } else if packet.iter().any(|inst| inst.flow == Flow::LoopEnd) {
                return Err("the last cycle of the body in the loop buffer has a mask");
            } else if written.any(|register| self.machine.registers.reserved.contains(register.first)) {
                return Err("a masked instruction writes a reserved register, as the loop buffer's count is");
            }
        }
        Ok(())
    }

    fn replay_counted(
        &mut self,
        block: &'a Block,
        cycles: u64,
        Replay { interval, resume, bias, .. }: Replay,
        count: Option<i64>,
    ) -> Result<Next<'a>, Halt> {
        let count = count.and_then(|count| u64::try_from(count).ok()).filter(|&count| count <= self.fuel);
        let mut count = count.ok_or_else(|| self.fail(Fault::WrongPath))? + u64::from(bias);
        let interval = u64::from(interval);
        if let Some(cut) = self.cut.map(u64::from).filter(|&cut| cut < count) {
            (0..cut).for_each(|iteration| self.queue_iteration(block, iteration * interval));
            self.take_interrupt()?;
            count -= cut;
        }
        (0..count).for_each(|iteration| self.queue_iteration(block, iteration * interval));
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

    /// A loop that goes on for as long as the guard of `start` is met. The buffer looks at that a fixed time before each
    /// interval, also while it drains for an interrupt, and stops dead.
    fn replay_tested(
        &mut self,
        block: &'a Block,
        cycles: u64,
        interval: u64,
        start: &'a Inst,
    ) -> Result<Next<'a>, Halt> {
        let lead = self.machine.loop_buffer.and_then(|buffer| buffer.test_lead).map(u64::from);
        let lead = lead.ok_or_else(|| self.fail(Fault::Shape("the loop buffer cannot test a predicate")))?;
        // An interrupt waits until the body has been read, and the first look has been taken.
        let mut interrupted_at = self.cut.map(|cut| (u64::from(cut) * interval).max(cycles).max(lead));
        let (mut time, mut drained_at, mut looks) = (0, None, VecDeque::<TermList>::new());
        loop {
            self.moment.cycle = time.min(cycles.saturating_sub(1)) as u32;
            if time % interval == 0 {
                if let Some(operands) = (time >= lead).then(|| looks.pop_front()).flatten()
                    && self.context.runs(start, &operands)? == Runs::Never
                {
                    if time < cycles {
                        return Err(self
                            .fail(Fault::Shape("the loop buffer stops before it has read its body"))
                            .into());
                    }
                    self.buffer.clear();
                    return Ok(Next::Continue);
                } else if interrupted_at.take_if(|at| *at <= time).is_some() {
                    drained_at = Some(time - interval + cycles);
                } else if drained_at.is_none() {
                    self.queue_iteration(block, 0);
                }
            }
            if drained_at.take_if(|at| *at <= time).is_some() {
                self.take_interrupt()?;
                (time, looks) = (0, VecDeque::new());
                continue;
            }
            if (time + lead) % interval == 0 {
                let operands = start.operands.iter().map(|operand| self.read(start, operand, true, &mut Vec::new()));
                looks.push_back(operands.collect::<Result<_, _>>()?);
            }
            if let next @ (Next::Block(_) | Next::Exit(_)) = self.cycle(&[])? {
                return Ok(next);
            }
            time += 1;
        }
    }

    /// Lets the iterations that have started finish, and the handler run.
    fn take_interrupt(&mut self) -> Result<(), Halt> {
        while !self.is_drained() {
            self.cycle(&[])?;
        }
        // The handler outlasts any stall.
        self.producers.clear();
        Ok(())
    }

    /// Whether nothing is left to issue, to read or to land, and every unit is free.
    fn is_drained(&self) -> bool {
        self.buffer.is_empty()
            && self.flights.is_empty()
            && self.busy.values().all(|busy| busy.reading <= self.now)
            && self.reservations.from(self.now).is_empty()
    }

    /// Queues an iteration of `block` that starts so many cycles from now.
    fn queue_iteration(&mut self, block: &'a Block, delay: u64) {
        self.queue(block.insts.iter().filter(|inst| inst.flow != Flow::LoopEnd && !inst.is_masked), delay);
    }

    fn queue(&mut self, insts: impl Iterator<Item = &'a Inst>, delay: u64) {
        for inst in insts {
            let cycle = (delay + u64::from(inst.cycle)) as usize;
            self.buffer.resize_with(self.buffer.len().max(cycle + 1), Vec::new);
            self.buffer[cycle].push(inst);
        }
    }
}
