//! Iterative modulo scheduling, after Rau: one copy of the body, a reservation table modulo the interval, and
//! eviction of just what is in the way.
//!
//! Intervals are first tried briefly, upwards, until one gives a kernel. The ones below that then get a full search,
//! downwards, so that at most one long search is in vain. If the bound is still not reached, [`repair`] has a try.
//!
//! The constants of this module and those under it were tuned on the kernels of the C6X corpus.

mod order;
mod place;
mod repair;
mod rounds;

use std::ops::RangeInclusive;

use log::debug;

use self::rounds::Rounds;
use super::body::{self, Body, Copies, Statement, Storage};
use super::budget::Budget;
use super::context::{self, Dependence, IiContext};
use super::emit::{self, PendingKernel};
use super::report::Cause;
use super::{Failure, Loop, Report};
use crate::Lowering;
use crate::code::Part;

/// The work of a brief search for each operation: a few rounds, which is enough where the interval has room to spare.
const BRIEF: u64 = 2_000;
/// The work of a full search for each operation.
const FULL: u64 = 30_000;
/// The size of body from which the work of a search stops growing.
const LARGE: usize = 40;
/// The work for all intervals together: a few full searches of a large body.
const TOTAL: u64 = 4_000_000;
/// On the way up, each step is one interval plus the distance from the bound divided by this. Most kernels are found
/// within a few of the bound, and the way down fills in what was skipped.
const STEP_DIVISOR: u32 = 4;
/// The sizes of body for which a schedule is also repaired. A smaller one is no trouble to place, and a larger takes too long.
const REPAIRED: RangeInclusive<usize> = 40..=160;
/// The work of one such search, and the least effort at which any is made.
const REPAIR: u64 = 50_000_000;
const REPAIR_EFFORT: u32 = 50;
/// The most ties that are cut at one interval. Each adds a copy, and a body that needs more gains little.
const MAX_CUTS: usize = 16;

/// The kernel with the least of `intervals` that can be found for `body`, which was made from `statements`.
pub(super) fn search(
    body: &Body<'_>,
    lowering: &dyn Lowering,
    request: &Loop<'_>,
    statements: &[Statement],
    intervals: RangeInclusive<u32>,
    report: &mut Report,
) -> Option<PendingKernel> {
    let budget = Budget::new(TOTAL, request.limits.effort);
    let mut search = IntervalSearch { lowering, request, statements, body, budget };
    let (least, greatest) = intervals.into_inner();

    // Upwards, to the first kernel. Every interval below `untried` has failed or has been skipped.
    let (mut best, mut untried) = (None, least);
    let mut next = (least <= greatest).then_some(least);
    while let Some(interval) = next {
        best = report.note(interval, search.attempt(interval, BRIEF));
        if best.is_some() {
            break;
        }
        untried = interval + 1;
        next = search.budget.next_interval(interval, 1 + (interval - least) / STEP_DIVISOR, greatest);
    }

    // Downwards, one by one, to the first failure. A large loop cannot afford that, and bisects the last step instead.
    let bisects = search.budget.few_attempts_left().is_some();
    let mut open = if bisects { untried } else { least }..best.as_ref().map_or(greatest + 1, |kernel| kernel.interval);
    while !open.is_empty() && search.budget.left() > 0 {
        let (interval, work) = if bisects { (open.start.midpoint(open.end), BRIEF) } else { (open.end - 1, FULL) };
        match report.note(interval, search.attempt(interval, work)) {
            Some(kernel) => (best, open.end) = (Some(kernel), interval),
            None => open.start = interval + 1,
        }
    }
    search.repaired(least, best.as_ref().map_or(greatest, |kernel| kernel.interval - 1), report).or(best)
}

struct IntervalSearch<'a> {
    lowering: &'a dyn Lowering,
    request: &'a Loop<'a>,
    statements: &'a [Statement],
    body: &'a Body<'a>,
    budget: Budget,
}

impl IntervalSearch<'_> {
    /// The best kernel that [`repair`] finds from `least` to `greatest`. It goes downwards, to the first failure.
    fn repaired(&self, least: u32, greatest: u32, report: &mut Report) -> Option<PendingKernel> {
        let (limits, count) = (&self.request.limits, self.body.ops.len());
        if !REPAIRED.contains(&count) || limits.effort < REPAIR_EFFORT || !self.body.machine.is_exposed() {
            return None;
        }
        let request = Loop { memory: Some(&self.body.memory), ..self.request.clone() };
        let body = Body::new(self.body.function, &request, self.statements, Copies::AsWritten).ok()?;
        let (work, mut known) = (REPAIR * u64::from(limits.effort) / 100, None);
        let attempt = |interval: u32| {
            let context = IiContext::new(&body, interval, 1, &mut Budget::new(TOTAL, limits.effort)).ok()?;
            context.count_resources(limits).ok()?;
            let kernel = repair::search(&context, limits.max_length, work, &mut known)?;
            report.attempts.retain(|tried| tried.interval != interval);
            report.note(interval, Ok(kernel))
        };
        (least..=greatest.min(least + least / 2)).rev().map_while(attempt).last()
    }

    /// Tries one interval with `work` for each operation, and with as little unrolling as will do.
    fn attempt(&mut self, interval: u32, work: u64) -> Result<PendingKernel, Cause> {
        self.budget.start_attempt();
        let limits = &self.request.limits;
        let most = limits.max_unroll.clamp(1, emit::MAX_UNROLL);
        let unrolls = std::iter::successors(Some(1), |&unroll| (unroll < most).then(|| most.min(2 * unroll)));
        let size = self.body.ops.len().min(LARGE) as u64;
        let work = work * size * u64::from(limits.effort) / 100 / unrolls.clone().count() as u64;
        let mut outcome = Err(Failure::Recurrence.into());
        for unroll in unrolls {
            outcome = outcome.or_else(|_| self.attempt_unrolled(interval, unroll, work));
        }
        outcome
    }

    /// Tries one interval, at which a register may be used again after `unroll` iterations.
    ///
    /// Results that are tied to one register can keep it for longer than that, and routing cannot help them. This shows
    /// as a cycle of dependences that does not fit. A copy in the middle then gives the later results another register.
    fn attempt_unrolled(&mut self, interval: u32, unroll: u32, work: u64) -> Result<PendingKernel, Cause> {
        let (mut statements, mut cut_body, mut cuts) = (None, None, 0);
        loop {
            let body = cut_body.as_ref().unwrap_or(self.body);
            let cycle = match IiContext::new(body, interval, unroll, &mut self.budget) {
                Ok(context) => return self.fill(&context, work),
                Err(cycle) => cycle,
            };
            // If the cycle cannot be cut, for whatever reason, it is what stands in the way.
            let cause = context::blame(body, &cycle);
            let may_cut = cuts < MAX_CUTS && self.budget.left() > 0;
            let (position, part) = tie_to_cut(body, &cycle).filter(|_| may_cut).ok_or(cause)?;
            debug!("interval {interval}: {part:?} is copied before instruction {position}");
            let statements = statements.get_or_insert_with(|| self.statements.to_vec());
            if !body::cut(body.function, self.lowering, statements, position, part) {
                return Err(cause);
            }
            let request = Loop { memory: Some(&self.body.memory), ..self.request.clone() };
            let rebuilt = Body::new(self.body.function, &request, statements, Copies::Routed(self.lowering));
            (cut_body, cuts) = (Some(rebuilt.or(Err(cause))?), cuts + 1);
        }
    }

    /// Searches for a schedule, and once it has one spends a little more on a better.
    fn fill(&mut self, context: &IiContext<'_>, work: u64) -> Result<PendingKernel, Cause> {
        let limits = &self.request.limits;
        context.count_resources(limits)?;
        // The seed is the work, so that a full search does not repeat the rounds of a brief one.
        let mut rounds = Rounds::new(context, work, self.budget.left());
        let found = rounds.first(limits.max_length, work);
        let outcome = found.map(|kernel| rounds.improve(kernel, work.min(BRIEF * context.body.ops.len() as u64)));
        self.budget.spend(rounds.work());
        outcome
    }
}

/// Where to split a web whose register `cycle` keeps from the next iteration: before the instruction at a position of
/// the request, by copying a part that it reads.
fn tie_to_cut(body: &Body<'_>, cycle: &[Dependence]) -> Option<(usize, Part)> {
    // The webs at fault are those that the cycle passes through by waiting for their register.
    let awaited = cycle.iter().filter_map(|arc| arc.label?.wraps);
    let webs = awaited.filter(|&web| body.webs[web].storage == Storage::Rotating);
    // Their ties are the reads on the cycle that must use that register, but for any that follows a cut already.
    let reads = webs.flat_map(|web| &body.webs[web].reads).map(|&read| &body.reads[read]);
    let is_uncut =
        |read: &&body::Read| read.sources.iter().flatten().any(|source| body.ops[source.write.op].position.is_some());
    let ties = reads.filter(|read| read.is_tied && cycle.iter().any(|arc| arc.to == read.at.op)).filter(is_uncut);
    let ties: Vec<_> = ties.filter_map(|read| Some((body.ops[read.at.op].position?, read.part))).collect();
    // The middle one leaves two webs that each live about half as long.
    ties.get(ties.len() / 2).copied()
}
