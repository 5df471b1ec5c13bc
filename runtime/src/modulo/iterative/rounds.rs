//! The search at one interval.
//!
//! One that goes round in circles is better started again than continued. So it runs in short rounds, each from
//! nothing and with an order of its own.

use super::order;
use super::place::Placer;
use crate::modulo::Failure;
use crate::modulo::emit::{self, Draft};
use crate::modulo::layout::Conflict;
use crate::modulo::period::Period;
use crate::random::Random;

/// The placements in a round, for each operation.
const ROUND: usize = 12;

/// The most that a cycle of lifetime comes to cost when registers are short.
const MAX_THRIFT: i32 = 12;

pub(super) struct Rounds<'a> {
    period: &'a Period<'a>,
    placer: Placer<'a>,
    random: Random,
    count: usize,
    /// How often each obstacle has caused an eviction.
    evictions: Vec<(Failure, usize)>,
}

impl<'a> Rounds<'a> {
    pub fn new(period: &'a Period<'a>, seed: u64) -> Self {
        Self { period, placer: Placer::new(period), random: Random(seed), count: 0, evictions: Vec::new() }
    }

    /// The first kernel that turns up within `work`. If none does, the blame goes to what spoilt a complete schedule,
    /// or else to what most often caused an eviction.
    pub fn first(&mut self, max_length: u32, work: u64) -> Result<Draft, Failure> {
        let mut spoilt = None;
        while self.count == 0 || self.placer.work < work {
            match self.round(max_length) {
                Some(Ok(draft)) => return Ok(draft),
                Some(Err(failure)) => spoilt = Some(failure),
                None => continue,
            }
            if let Some(Failure::Registers(_)) = spoilt {
                self.placer.thrift = MAX_THRIFT.min(self.placer.thrift + 1);
            }
        }
        let commonest = self.evictions.iter().max_by_key(|entry| entry.1).map(|entry| entry.0);
        Err(spoilt.or(commonest).unwrap_or(Failure::Resources(None)))
    }

    /// Spends `work` more on a kernel that is shorter than `best`, or as short with fewer copies.
    pub fn improve(&mut self, mut best: Draft, work: u64) -> Draft {
        let (budget, least) = (self.placer.work + work, self.period.least_length() as u32);
        let merit = |draft: &Draft| (draft.length(), draft.copies());
        while self.placer.work < budget && merit(&best) > (least, 0) {
            let seeks_shorter = best.length() > least && (best.copies() == 0 || !self.count.is_multiple_of(3));
            let found = self.round(best.length() - u32::from(seeks_shorter)).and_then(Result::ok);
            best = found.filter(|found| merit(found) < merit(&best)).unwrap_or(best);
        }
        best
    }

    /// Places whichever operation comes first in a new order, until none is left. `None` if that takes too long.
    fn round(&mut self, max_length: u32) -> Option<Result<Draft, Failure>> {
        let order = order::swing(self.period, &mut self.random, self.count % 4 * 3);
        self.count += 1;
        self.placer.reset(max_length);
        for _ in 0..=ROUND * order.len() {
            let Some(&op) = order.iter().find(|&&op| self.placer.layout.spots[op].is_none()) else {
                return Some(emit::draft(&self.placer.layout));
            };
            self.placer.place(op, &mut self.random)?.into_iter().for_each(|(_, conflict)| self.blame(conflict));
        }
        None
    }

    fn blame(&mut self, conflict: Conflict) {
        let failure = match conflict {
            Conflict::Resource(unit) => Failure::Resources(unit),
            Conflict::Route => Failure::Lifetime,
            Conflict::Dependence => return,
        };
        match self.evictions.iter_mut().find(|entry| entry.0 == failure) {
            Some(entry) => entry.1 += 1,
            None => self.evictions.push((failure, 1)),
        }
    }
}
