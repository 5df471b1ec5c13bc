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

use super::body::{can_guard, count_down, optional, test};
use super::builder::{Builder, Word};
use super::info::LoopInfo;
use super::plan::{Choice, Counting, Form, Geometry, Plan};
use super::{Overlap, Pipeline};
use crate::analysis::affine::Predicate;
use crate::code::{Block, BlockId, Inst, Part, Pipelined, Reason, Role, Trips, Value};
use crate::modulo::{Algorithm, Kernel, Move};

/// The probability that a count is too low for the kernel, where it can be. It gives the plain loop some weight.
const SHORT_COUNT: f32 = 0.125;

/// Replaces the loop at `info`. Nothing changes if the machine lacks an instruction.
pub(super) fn emit(builder: Builder<'_, '_>, info: &LoopInfo, plan: &Plan) -> Option<(Overlap, Boundary)> {
    let Choice { body, kernel, form, algorithm, .. } = &plan.choice;
    let mut writer =
        Writer { builder, info, choice: &plan.choice, chain: Vec::new(), open: None, exits: Vec::new(), rest: None };
    let division = plan.counting.as_ref().map(|counting| Division::of(&writer, counting));
    let kernel_block = match plan.counting.as_ref().zip(division) {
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
        is_buffered: *form == Form::Buffered,
        masks_interrupts: *form == Form::Masked,
        unroll: kernel.unroll() as u32,
        least_trips: division.map_or(1, |division| division.least.max(body.iterations)),
    };
    Some((overlap, writer.commit()))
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
        let rounds = match form {
            Form::Buffered => u32::from(!can_run_no_round(kernel, writer.info)),
            _ => Geometry::of(writer.builder.function.machine, kernel).prologue + 1,
        };
        let (least, Trips { min, factor, .. }) = (rounds * body.iterations, counting.trips);
        let min = min.max(1).checked_next_multiple_of(factor).unwrap_or(min);
        Self { least, may_be_short: min < least, may_leave_some: factor.max(1) % body.iterations != 0 }
    }
}

/// Whether the copies out of `kernel` undo those into it, for every value that an iteration needs.
fn can_run_no_round(kernel: &Kernel, info: &LoopInfo) -> bool {
    let lane = |part: Part, lane: u8| (part.value, part.lane + lane);
    let lanes = |own: &Move| (0..own.to.lanes).map(|at| (lane(own.from, at), lane(own.to, at))).collect::<Vec<_>>();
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
        let in_prologue = if *form == Form::Buffered { 0 } else { Geometry::of(function.machine, kernel).prologue };
        (iterations / body.iterations as f32 - in_prologue as f32).max(1.0)
    }

    /// Writes a counted loop, and returns the block of its kernel.
    fn counted(&mut self, counting: &Counting, division: Division) -> Option<BlockId> {
        let Division { least, may_be_short, may_leave_some } = division;
        let (times, like) = (self.choice.body.iterations, self.info.counter.as_ref()?.register);
        let (rest, count) = (self.reserve(), counting.count);
        self.builder.insts.extend_from_slice(&counting.insts);

        let left = self.builder.temporary(like);
        if may_be_short {
            self.builder.assign(left, count)?;
            let is_short = test(&mut self.builder, Operator::LessUnsigned, count, i64::from(least).into())?;
            self.builder.branch(rest, Some(is_short))?;
            self.builder.insts.last_mut()?.probability = Some(SHORT_COUNT);
            self.close();
        }
        if may_leave_some {
            self.builder.compute(left, Operator::And, count, i64::from(times - 1).into())?;
        }
        let rounds = self.builder.divide_exactly(count, times)?;
        let kernel = self.pipeline(Some((rounds, like)))?;
        let is_odd = times == 2 && may_leave_some && !may_be_short && matches!(count, Word::Register(_));
        if (may_be_short || may_leave_some) && !(is_odd && self.odd_iteration(counting, left)) {
            let after = self.builder.function[self.info.head].next.filter(|_| counting.single.finish.is_empty());
            let done = after.unwrap_or_else(|| self.reserve());
            if !may_leave_some {
                self.builder.branch(done, None)?;
            } else if matches!(count, Word::Register(_)) {
                let is_done = test(&mut self.builder, Operator::Equal, left.into(), Word::Number(0))?;
                self.builder.branch(done, Some(is_done))?;
            }
            self.close_exit();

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
                return Some(kernel);
            }
            self.open = Some(done);
        }
        self.builder.insts.extend_from_slice(&counting.single.finish);
        self.close_exit();
        Some(kernel)
    }

    /// Adds one more iteration under the predicate `left`, if that is possible and quicker than branching round it.
    fn odd_iteration(&mut self, counting: &Counting, left: Part) -> bool {
        let branch = u32::from(self.builder.function.machine[self.info.branch.class].delay_slots) + 1;
        let before = self.builder.insts.len();
        let is_added = self.choice.search.plain_cycles <= 2 * branch
            && can_guard(self.builder.function, left)
            && optional(&mut self.builder, self.info, &counting.single.insts, Predicate::non_zero(left)).is_ok();
        if !is_added {
            self.builder.insts.truncate(before);
        }
        is_added
    }

    /// Writes the set-up and the kernel, which runs `rounds` times if it is counted, and returns the kernel's block.
    /// The block that is open afterwards has the loop's values back.
    fn pipeline(&mut self, rounds: Option<(Word, Part)>) -> Option<BlockId> {
        let Choice { body, form, .. } = self.choice;
        self.builder.insts.extend_from_slice(&body.setup);
        let kernel = match form {
            Form::Buffered => self.buffered(rounds?),
            Form::Masked | Form::Open => self.explicit(rounds.map(|(rounds, _)| rounds)),
        }?;
        self.builder.insts.extend_from_slice(&body.finish);
        let trips = self.info.trips;
        let max = trips.max.map(|max| max.div_ceil(body.iterations));
        self.builder.function[kernel].trips = Trips { min: (trips.min / body.iterations).max(1), max, factor: 1 };
        Some(kernel)
    }

    /// Puts the kernel's inputs in place, and ends the open block. What that block computes goes there directly.
    fn enter(&mut self) -> Option<()> {
        let entry = &self.choice.kernel.entry;
        for own in entry {
            let is_sole = entry.iter().filter(|other| other.from.value == own.from.value).count() == 1;
            let is_whole = [own.from, own.to].iter().all(|&part| part == self.builder.function.whole(part.value));
            let named = self.builder.insts.iter_mut().flat_map(|inst| &mut inst.operands);
            let named: Vec<_> = named.filter(|operand| operand.part.value == own.from.value).collect();
            if is_sole && is_whole && matches!(&named[..], [only] if only.role == Role::Write && only.part == own.from)
            {
                named.into_iter().for_each(|operand| operand.part = own.to);
            } else {
                self.copy(&[*own])?;
            }
        }
        self.close();
        Some(())
    }

    fn copy(&mut self, moves: &[Move]) -> Option<()> {
        self.builder.reason = Reason::Copy;
        moves.iter().try_for_each(|own| self.builder.assign(own.to, own.from.into()))?;
        self.builder.reason = Reason::LoopControl;
        Some(())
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

    /// Adds a block that is scheduled already. The first of a loop needs only `inputs`; the others, all of its values.
    fn scheduled(&mut self, insts: Vec<Inst>, cycles: u32, is_first: bool) -> BlockId {
        let values = self.choice.kernel.values.clone();
        let is_fixed = |value: &&Value| self.builder.function[**value].register.is_some();
        let entered = self.choice.kernel.entry.iter().map(|own| own.to.value);
        let pipelined = match is_first {
            true => Pipelined {
                reads: entered.chain(values.iter().filter(is_fixed).copied()).collect(),
                writes: values,
                replay: None,
            },
            false => Pipelined { reads: values.clone(), writes: values, replay: None },
        };
        self.builder.insts = insts;
        let id = self.close();
        let block = &mut self.builder.function[id];
        (block.cycles, block.pipelined) = (Some(cycles), Some(Box::new(pipelined)));
        id
    }

    /// Puts the blocks in place of the loop.
    fn commit(self) -> Boundary {
        let (function, head) = (self.builder.function, self.info.head);
        function[head].insts = std::mem::take(&mut function[self.chain[0]].insts);
        let mut next = function[head].next;
        for &block in self.chain[1..].iter().rev() {
            function[block].next = next.replace(block);
        }
        function[head].next = next;
        Boundary { preheader: self.info.preheader, head, exits: self.exits, rest: self.rest }
    }
}
