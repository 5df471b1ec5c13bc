//! Writes the blocks of a pipelined loop.
//!
//! ```text
//! head:   the trip count; to `rest` if it is too low for the kernel
//!         the set-up, and copies into the kernel's values
//!         the kernel: in the loop buffer, or between a prologue and an epilogue
//!         copies out of the kernel's values; to `done` unless iterations are left over
//! rest:   a plain loop
//! done:
//! ```
//!
//! Whatever the trip count is known not to need is left out. The blocks are written aside, and replace the loop only
//! once all of them are complete.

mod buffered;
mod explicit;
mod stitch;

use pipewright_mdl::Operator;
pub(super) use stitch::{Boundary, stitch};

use super::body::{can_guard, count_down, guard_iteration, test};
use super::builder::{Builder, Word};
use super::info::LoopInfo;
use super::plan::{Choice, Counting, Form, Geometry};
use super::{Cause, Overlap, Pipeline};
use crate::analysis::affine::Predicate;
use crate::code::{Block, BlockId, Inst, Part, Pipelined, Reason, Replay, Role, Trips, Value};
use crate::modulo::{Algorithm, Kernel, Move};

/// The probability that a count is too low for the kernel, where it can be. It gives the plain loop some weight.
const SHORT_COUNT: f32 = 0.125;

/// Replaces the loop of `info` by the kernel of `choice`. Nothing changes if the machine lacks an instruction.
pub(super) fn emit(
    builder: Builder<'_, '_>,
    info: &LoopInfo,
    counting: Option<&Counting>,
    choice: &Choice,
) -> Result<(Overlap, Boundary), Cause> {
    let Choice { body, kernel, form, algorithm, .. } = choice;
    let mut writer = Writer { builder, info, choice, chain: Vec::new(), open: None, exits: Vec::new(), rest: None };
    let division = counting.map(|counting| Division::of(&writer, counting));
    let kernel_block = match counting.zip(division) {
        Some((counting, division)) => writer.counted(counting, division)?,
        None => {
            let kernel = writer.pipeline(None)?;
            writer.close_exit();
            kernel
        }
    };
    writer.builder.function[kernel_block].usual_trips = Some(writer.kernel_runs(division));
    let overlap = Overlap {
        algorithm: if *algorithm == Algorithm::Backtrack { Pipeline::Backtrack } else { Pipeline::Iterative },
        kernel: kernel_block,
        interval: kernel.interval,
        iterations: body.iterations,
        stages: kernel.stages(),
        copies: kernel.copies() as u32,
        is_buffered: form.is_in_buffer(),
        masks_interrupts: *form == Form::Masked,
        unroll: kernel.unroll() as u32,
        least_trips: division.map_or(1, |division| division.least.max(body.iterations)),
        bank_stalls: choice.bank_stalls,
    };
    Ok((overlap, writer.commit()))
}

/// How the iterations of a counted loop are shared between its kernel and a plain loop.
#[derive(Clone, Copy)]
struct Division {
    /// The least trip count that the kernel can take.
    least: u32,
    /// Whether the count may be lower.
    may_be_short: bool,
    /// Whether it may be no multiple of the iterations that the kernel takes together.
    may_leave_some: bool,
}

impl Division {
    fn of(writer: &Writer<'_, '_>, counting: &Counting) -> Self {
        let Choice { body, kernel, form, .. } = writer.choice;
        // A round is one iteration of the body that was scheduled. Outside the loop buffer, the prologue starts several.
        let rounds = match form {
            Form::Buffered => u32::from(!can_run_no_round(kernel, writer.info)),
            _ => Geometry::of(writer.builder.function.machine, kernel).prologue + 1,
        };
        let (least, Trips { min, factor, .. }) = (rounds * body.iterations, counting.trips);
        let min = min.max(1).checked_next_multiple_of(factor).unwrap_or(min);
        Self { least, may_be_short: min < least, may_leave_some: factor.max(1) % body.iterations != 0 }
    }
}

/// How often a counted kernel starts an iteration of its body.
#[derive(Clone, Copy)]
struct Rounds {
    count: Word,
    /// A register of the kind that can hold that.
    like: Part,
    least: u32,
}

/// Whether the copies out of `kernel` undo those into it, for every value that an iteration needs.
fn can_run_no_round(kernel: &Kernel, info: &LoopInfo) -> bool {
    let lane = |part: Part, lane: u8| (part.value, part.lane + lane);
    let lanes = |copy: &Move| (0..copy.to.lanes).map(|at| (lane(copy.from, at), lane(copy.to, at))).collect::<Vec<_>>();
    let entered: Vec<_> = kernel.entry.iter().flat_map(lanes).collect();
    let is_fresh = |value: Value| info.live_out.contains(&value) && !info.carried.contains(&value);
    kernel.exits.iter().flatten().flat_map(lanes).all(|(from, to)| is_fresh(to.0) || entered.contains(&(to, from)))
}

/// Adds blocks one after another. The builder holds the instructions of the last.
struct Writer<'a, 'm> {
    builder: Builder<'a, 'm>,
    info: &'a LoopInfo,
    choice: &'a Choice,
    /// The finished blocks, in order. The first stands for the head.
    chain: Vec<BlockId>,
    /// The id of the block that is being written, if something branches to it.
    open: Option<BlockId>,
    /// The blocks that run directly after an epilogue or the loop buffer.
    exits: Vec<BlockId>,
    /// The plain loop, if there is one.
    rest: Option<BlockId>,
}

impl Writer<'_, '_> {
    /// How often the kernel is expected to run each time that it is entered.
    fn kernel_runs(&self, division: Option<Division>) -> f32 {
        let (Choice { body, kernel, form, .. }, function) = (self.choice, &*self.builder.function);
        // The kernel makes up for the calls that pass it by, so that the loop does as much work as the plain one.
        let entered = if division.is_some_and(|division| division.may_be_short) { 1.0 - SHORT_COUNT } else { 1.0 };
        let iterations = function[self.info.head].expected_trips(function.workload.trips()) / entered;
        let in_prologue = if form.is_in_buffer() { 0 } else { Geometry::of(function.machine, kernel).prologue };
        (iterations / body.iterations as f32 - in_prologue as f32).max(1.0)
    }

    /// Writes a counted loop, and returns the block of its kernel.
    fn counted(&mut self, counting: &Counting, division: Division) -> Result<BlockId, Cause> {
        let Division { least, may_be_short, may_leave_some } = division;
        let (times, like) = (self.choice.body.iterations, counting.register);
        let (rest, count) = (self.reserve(), counting.count);
        self.builder.insts.extend_from_slice(&counting.insts);

        // `left` counts the iterations of the plain loop: all of them if there are too few for the kernel, and otherwise
        // those that do not fill a round.
        let left = self.builder.temporary(like);
        if may_be_short {
            self.builder.assign(left, count)?;
            let is_short = test(&mut self.builder, Operator::LessUnsigned, count, i64::from(least).into())?;
            self.builder.branch(rest, Some(is_short))?;
            self.builder.expect(SHORT_COUNT);
            self.close();
        }
        if may_leave_some {
            self.builder.compute(left, Operator::And, count, i64::from(times - 1).into())?;
        }
        let rounds = self.builder.divide_exactly(count, times)?;
        let kernel =
            self.pipeline(Some(Rounds { count: rounds, like, least: counting.trips.min.max(least).max(1) / times }))?;

        let is_odd = times == 2 && may_leave_some && !may_be_short && matches!(count, Word::Register(_));
        if (may_be_short || may_leave_some) && !(is_odd && self.odd_iteration(counting, left)) {
            // Skip the plain loop if nothing is left for it. With nothing to finish, go straight to the block after.
            let after = self.builder.function[self.info.head].next.filter(|_| counting.single.finish.is_empty());
            let done = after.unwrap_or_else(|| self.reserve());
            if !may_leave_some {
                self.builder.branch(done, None)?;
            } else if matches!(count, Word::Register(_)) {
                let is_done = test(&mut self.builder, Operator::Equal, left.into(), Word::Number(0))?;
                self.builder.branch(done, Some(is_done))?;
            }
            self.close_exit();

            // The plain loop. If it can only run once, it needs no branch.
            let most = least.max(times) - 1;
            self.builder.insts.extend_from_slice(&counting.single.insts);
            if most > 1 {
                count_down(&mut self.builder, left, rest, false)?;
                self.rest = Some(rest);
            }
            self.open = Some(rest);
            self.close();
            self.builder.function[rest].trips.max = Some(most);
            if after.is_some() {
                return Ok(kernel);
            }
            self.open = Some(done);
        }
        self.builder.insts.extend_from_slice(&counting.single.finish);
        self.close_exit();
        Ok(kernel)
    }

    /// Adds one more iteration under the predicate `left`, if that is possible and quicker than branching round it.
    fn odd_iteration(&mut self, counting: &Counting, left: Part) -> bool {
        let branch = u32::from(self.builder.function.machine[self.info.branch.class].delay_slots) + 1;
        let before = self.builder.insts.len();
        // Half of the counts are odd, so a branch round the iteration costs its own time plus half of the iteration's.
        let is_added = self.choice.search.plain_cycles <= 2 * branch
            && can_guard(self.builder.function, left)
            && guard_iteration(&mut self.builder, self.info, &counting.single.insts, Predicate::non_zero(left)).is_ok();
        if !is_added {
            self.builder.insts.truncate(before);
        }
        is_added
    }

    /// Writes the set-up and the kernel, which runs `rounds` times if it is counted, and returns the kernel's block.
    /// The block that is open afterwards has the loop's values back.
    fn pipeline(&mut self, rounds: Option<Rounds>) -> Result<BlockId, Cause> {
        let Choice { body, form, .. } = self.choice;
        self.builder.insts.extend_from_slice(&body.setup);
        let kernel = match (form, rounds) {
            (Form::Buffered, Some(rounds)) => self.buffered(rounds)?,
            (Form::Tested { .. }, _) => self.tested()?,
            _ => self.explicit(rounds.map(|rounds| rounds.count))?,
        };
        self.builder.insts.extend_from_slice(&body.finish);
        let trips = self.info.trips;
        let max = trips.max.map(|max| max.div_ceil(body.iterations));
        self.builder.function[kernel].trips = Trips { min: (trips.min / body.iterations).max(1), max, factor: 1 };
        Ok(kernel)
    }

    /// Puts the kernel's inputs in place, and ends the open block. What that block computes goes there directly.
    fn enter(&mut self) -> Result<(), Cause> {
        let entry = &self.choice.kernel.entry;
        for &Move { to, from } in entry {
            // The copy can be saved if it is the only use of a value that one instruction of this block writes whole.
            let is_sole = entry.iter().filter(|other| other.from.value == from.value).count() == 1;
            let is_whole = [from, to].iter().all(|&part| part == self.builder.function.whole(part.value));
            let operands = self.builder.insts.iter_mut().flat_map(|inst| &mut inst.operands);
            match &mut operands.filter(|operand| operand.part.value == from.value).collect::<Vec<_>>()[..] {
                [only] if is_sole && is_whole && only.role == Role::Write && only.part == from => only.part = to,
                _ => self.copy(&[Move { to, from }])?,
            }
        }
        self.close();
        Ok(())
    }

    fn copy(&mut self, moves: &[Move]) -> Result<(), Cause> {
        self.builder.reason = Reason::Copy;
        for &Move { to, from } in moves {
            self.builder.assign(to, from.into())?;
        }
        self.builder.reason = Reason::LoopControl;
        Ok(())
    }

    /// The id of a block that is yet to be written.
    fn reserve(&mut self) -> BlockId {
        self.builder.function.blocks.push(Block::default())
    }

    /// Ends the open block.
    fn close(&mut self) -> BlockId {
        let block = self.open.take().unwrap_or_else(|| self.reserve());
        self.builder.function[block].insts = self.builder.take();
        self.chain.push(block);
        block
    }

    fn close_exit(&mut self) {
        let block = self.close();
        self.exits.push(block);
    }

    /// Adds the first scheduled block of the loop. It needs only what is copied in, machine registers, and `more`.
    fn first_scheduled(&mut self, insts: Vec<Inst>, cycles: u32, more: &[Value]) {
        let Kernel { entry, values, .. } = &self.choice.kernel;
        let fixed = values.iter().filter(|&&value| self.builder.function[value].register.is_some());
        let reads = entry.iter().map(|copy| copy.to.value).chain(fixed.chain(more).copied()).collect();
        self.add_scheduled(insts, cycles, Pipelined { reads, writes: values.clone(), ..Pipelined::default() });
    }

    /// Adds a later one, which needs all of the kernel's values.
    fn scheduled(&mut self, insts: Vec<Inst>, cycles: u32, replay: Option<Replay>) -> BlockId {
        let values = &self.choice.kernel.values;
        let has_masks = self.builder.function.machine.loop_buffer.is_some_and(|buffer| buffer.has_masks);
        let takes_masks = replay.is_some() && has_masks && self.builder.lowering.writes_masks();
        self.add_scheduled(
            insts,
            cycles,
            Pipelined { reads: values.clone(), writes: values.clone(), replay, takes_masks },
        )
    }

    fn add_scheduled(&mut self, insts: Vec<Inst>, cycles: u32, pipelined: Pipelined) -> BlockId {
        debug_assert!(self.builder.insts.is_empty(), "unscheduled instructions get a block of their own");
        debug_assert!(insts.is_sorted_by_key(|inst| inst.cycle) && insts.iter().all(|inst| inst.cycle < cycles));
        self.builder.insts = insts;
        let id = self.close();
        let block = &mut self.builder.function[id];
        (block.cycles, block.pipelined) = (Some(cycles), Some(Box::new(pipelined)));
        id
    }

    /// Puts the blocks in place of the loop.
    fn commit(self) -> Boundary {
        let (function, head) = (self.builder.function, self.info.head);
        // The head keeps its id, since branches and the checker know the loop by that.
        function[head].insts = std::mem::take(&mut function[self.chain[0]].insts);
        let mut next = function[head].next;
        for &block in self.chain[1..].iter().rev() {
            function[block].next = next.replace(block);
        }
        function[head].next = next;
        Boundary { preheader: self.info.preheader, head, exits: self.exits, rest: self.rest }
    }
}
