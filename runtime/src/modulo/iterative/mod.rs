//! Iterative modulo scheduling, after Rau: one copy of the body, a reservation table modulo the interval, and
//! eviction of just what is in the way.
//!
//! Intervals are first tried briefly, upwards, until one gives a kernel. The ones below that then get the full budget,
//! downwards, so that at most one long search is in vain.

mod order;
mod place;
mod rounds;

use self::rounds::Rounds;
use super::body::{self, Body, Copies, Edge, OpId, Statement, Storage};
use super::emit::{self, Draft};
use super::period::{self, Period};
use super::{Failure, Loop, Report};
use crate::Lowering;
use crate::code::{Function, Part, Reason};
use crate::cost::bounds::recurrence::Arc;

/// The work of a brief search for each operation, and of a full one; see [`place::Placer::work`].
const BRIEF: u64 = 2_000;
const FULL: u64 = 30_000;
/// The size of body from which the budget stops growing.
const LARGE: usize = 40;
/// The most ties that are cut at one interval.
const MAX_CUTS: usize = 16;

/// The search for one loop's kernel.
pub(super) struct Search<'a> {
    pub function: &'a Function<'a>,
    pub lowering: &'a dyn Lowering,
    pub request: &'a Loop<'a>,
    pub statements: &'a [Statement],
    pub body: &'a Body<'a>,
}

impl Search<'_> {
    /// The kernel with the least interval of `intervals` that it can find.
    pub fn run(&self, intervals: std::ops::RangeInclusive<u32>, report: &mut Report) -> Option<Draft> {
        let (least, greatest) = intervals.into_inner();
        let mut attempt = |interval, work| report.note(interval, self.attempt(interval, work));
        let (mut best, mut interval) = (None, least);
        while best.is_none() && interval <= greatest {
            best = attempt(interval, BRIEF);
            let next = interval + 1 + (interval - least) / 4;
            interval = if interval < greatest { next.min(greatest) } else { next };
        }
        for interval in (least..best.as_ref().map_or(greatest + 1, |draft| draft.interval)).rev() {
            let Some(draft) = attempt(interval, FULL) else { break };
            best = Some(draft);
        }
        best
    }

    /// Tries one interval, with as little unrolling as will do.
    fn attempt(&self, interval: u32, work: u64) -> Result<Draft, Failure> {
        let limits = &self.request.limits;
        let most = limits.max_unroll.clamp(1, emit::MAX_UNROLL);
        let unrolls = std::iter::successors(Some(1), |&unroll| (unroll < most).then(|| most.min(2 * unroll)));
        let size = self.body.ops.len().min(LARGE) as u64;
        let work = work * size * u64::from(limits.effort) / 100 / unrolls.clone().count() as u64;
        let mut outcome = Err(Failure::Recurrence);
        for unroll in unrolls {
            outcome = outcome.or_else(|_| self.attempt_unrolled(interval, unroll, work));
        }
        outcome
    }

    /// Tries one interval and one limit on lifetimes. A web that cannot end within that limit is cut by a copy.
    fn attempt_unrolled(&self, interval: u32, unroll: u32, work: u64) -> Result<Draft, Failure> {
        let (mut statements, mut cut_body) = (None, None);
        for _ in 0..=MAX_CUTS {
            let body = cut_body.as_ref().unwrap_or(self.body);
            let cycle = match Period::new(body, interval, unroll) {
                Ok(period) => return self.fill(&period, work),
                Err(cycle) => cycle,
            };
            let failure = period::blame(body, &cycle);
            let (position, part) = tie_to_cut(body, &cycle).ok_or(failure)?;
            let statements = statements.get_or_insert_with(|| self.statements.to_vec());
            let before = statements.iter().position(|statement| statement.1 == Some(position)).ok_or(failure)?;
            body::cut(self.function, self.lowering, statements, (before, part), Reason::Lifetime).ok_or(failure)?;
            cut_body = Some(
                Body::new(self.function, self.request, statements, Copies::Routed(self.lowering)).or(Err(failure))?,
            );
        }
        Err(Failure::Lifetime)
    }

    /// Searches for a schedule, and once it has one spends a little more on a better.
    fn fill(&self, period: &Period<'_>, work: u64) -> Result<Draft, Failure> {
        let limits = &self.request.limits;
        if let Some(failure) = period.obstacle(limits) {
            return Err(failure);
        }
        let mut rounds = Rounds::new(period, work);
        let draft = rounds.first(limits.max_length, work)?;
        Ok(rounds.improve(draft, work.min(BRIEF * period.heads.len() as u64)))
    }
}

/// The middle one of the ties on `cycle` that keep a web's register from the next iteration: the position of its
/// instruction, and its operand.
fn tie_to_cut(body: &Body<'_>, cycle: &[Arc<OpId, Option<Edge>>]) -> Option<(usize, Part)> {
    let webs =
        cycle.iter().filter_map(|arc| arc.label?.wraps).filter(|&web| body.webs[web].storage == Storage::Rotating);
    let reads = webs.flat_map(|web| &body.webs[web].reads).map(|&read| &body.reads[read]);
    let is_fresh =
        |read: &&body::Read| read.sources.iter().flatten().any(|source| body.ops[source.write.op].position.is_some());
    let ties = reads.filter(|read| read.is_tied && cycle.iter().any(|arc| arc.to == read.at.op)).filter(is_fresh);
    let ties: Vec<_> = ties.filter_map(|read| Some((body.ops[read.at.op].position?, read.part))).collect();
    ties.get(ties.len() / 2).copied()
}
