//! The search at one interval.
//!
//! One that goes round in circles is better started again than continued. So it runs in short rounds, each from
//! nothing and with an order of its own.

use log::trace;

use super::order;
use super::place::Placer;
use crate::modulo::Failure;
use crate::modulo::context::IiContext;
use crate::modulo::emit::{self, PendingKernel};
use crate::modulo::partial::Conflict;
use crate::modulo::report::Cause;
use crate::random::Random;

/// The placements in a round, for each operation. Rau's scheduler stops at a few; this one also has to find the sides.
const ROUND: usize = 12;

/// The most work in a round. Only a large body reaches it, and the largest can still place each operation twice.
const MAX_ROUND_WORK: u64 = 1_000_000;

/// The cycles of chance in the mobility of each operation, for one round after another. The first trusts the mobility.
const JITTERS: [usize; 4] = [0, 3, 6, 9];

/// The most that a cycle of lifetime comes to cost when registers are short. Eight cycles are then worth an eviction.
const MAX_LIFETIME_PRICE: i32 = 12;

/// While a kernel could be shorter and could also have fewer copies, one round in this many goes for the copies.
const COPY_ROUNDS: usize = 3;

pub(super) struct Rounds<'a> {
    context: &'a IiContext<'a>,
    placer: Placer<'a>,
    random: Random,
    count: usize,
    /// The [work](Self::work) after which no round is started.
    allowance: u64,
    /// How often each conflict has caused an eviction, or has ended a round.
    conflicts: Vec<(Conflict, usize)>,
}

impl<'a> Rounds<'a> {
    pub fn new(context: &'a IiContext<'a>, seed: u64, allowance: u64) -> Self {
        Self { context, placer: Placer::new(context), random: Random(seed), count: 0, allowance, conflicts: Vec::new() }
    }

    /// All the work so far: the placements that were looked at, and the steps that this took in a large body.
    pub fn work(&self) -> u64 {
        self.placer.work + self.context.work()
    }

    /// The first kernel that turns up within `work` on placements, or in one round. If none does, the blame goes to what spoilt a
    /// complete schedule, or else to the commonest conflict.
    pub fn first(&mut self, max_length: u32, work: u64) -> Result<PendingKernel, Cause> {
        let mut spoilt = None;
        while self.count == 0 || (self.placer.work < work && self.work() < self.allowance) {
            match self.round(max_length) {
                Some(Ok(kernel)) => return Ok(kernel),
                Some(Err(failure)) => spoilt = Some(failure),
                None => continue,
            }
            if let Some(Failure::Registers(_)) = spoilt {
                self.placer.lifetime_price = MAX_LIFETIME_PRICE.min(self.placer.lifetime_price + 1);
            }
        }
        Err(spoilt.map_or_else(|| self.commonest_cause(), Cause::from))
    }

    /// Spends `work` more on a kernel that is shorter than `best`, or as short with fewer copies.
    pub fn improve(&mut self, mut best: PendingKernel, work: u64) -> PendingKernel {
        let (budget, least) = (self.placer.work + work, self.context.least_length() as u32);
        let merit = |kernel: &PendingKernel| (kernel.length(), kernel.copies());
        // In a large body, the work for one more round is better kept for a shorter interval.
        let is_affordable = self.work() / self.count as u64 <= MAX_ROUND_WORK / 4;
        while is_affordable && self.placer.work < budget && self.work() < self.allowance && merit(&best) > (least, 0) {
            let seeks_shorter =
                best.length() > least && (best.copies() == 0 || !self.count.is_multiple_of(COPY_ROUNDS));
            let found = self.round(best.length() - u32::from(seeks_shorter)).and_then(Result::ok);
            best = found.filter(|found| merit(found) < merit(&best)).unwrap_or(best);
        }
        best
    }

    /// Places whichever unplaced operation comes first in a new order, until none is left. `None` if that takes too
    /// long, or if one fits nowhere.
    fn round(&mut self, max_length: u32) -> Option<Result<PendingKernel, Failure>> {
        let order = order::swing(self.context, &mut self.random, JITTERS[self.count % JITTERS.len()]);
        let limit = self.work() + MAX_ROUND_WORK;
        self.count += 1;
        self.placer.reset(max_length);
        for _ in 0..=ROUND * order.len() {
            let Some(&op) = order.iter().find(|&&op| self.placer.partial.placements[op].is_none()) else {
                return Some(emit::kernel(&self.placer.partial));
            };
            if self.work() > limit {
                break;
            }
            match self.placer.place(op, &mut self.random) {
                Ok(evicted) => {
                    for (_, conflict) in evicted {
                        self.tally(conflict);
                    }
                }
                Err(conflict) => {
                    trace!("round {}: {op:?} fits nowhere: {conflict:?}", self.count);
                    self.tally(conflict);
                    break;
                }
            }
        }
        None
    }

    fn tally(&mut self, conflict: Conflict) {
        match self.conflicts.iter_mut().find(|(known, _)| *known == conflict) {
            Some((_, count)) => *count += 1,
            None => self.conflicts.push((conflict, 1)),
        }
    }

    /// The unit that caused the most conflicts, unless routing as a whole caused more. Then it is the value that did.
    /// Dependences get no blame: they are known to fit, and evict only because something else has had to move.
    fn commonest_cause(&self) -> Cause {
        let routing = self.conflicts.iter().filter(|(conflict, _)| matches!(conflict, Conflict::Route(_)));
        let routing: usize = routing.map(|&(_, count)| count).sum();
        let blamed = self.conflicts.iter().filter_map(|&(conflict, count)| match conflict {
            Conflict::Resource(unit) => Some(((count, 0), Failure::Resources(unit).into())),
            Conflict::Route(chain) => {
                Some(((routing, count), self.context.body.lifetime_of(self.context.body.chains[chain].write)))
            }
            Conflict::Dependence => None,
        });
        blamed.max_by_key(|&(counts, _)| counts).map_or(Failure::Resources(None).into(), |(_, cause)| cause)
    }
}
