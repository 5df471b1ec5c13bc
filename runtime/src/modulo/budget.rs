//! The work that one call of [`schedule`](super::schedule) may do.
//!
//! A loop of a few dozen instructions never comes near this budget: each of its intervals has a small one of its own.
//! But an attempt at a large loop is slow, and there are hundreds of intervals between its bound and its plain length.
//! Such a loop tries only as many as it can afford, spread over that range.
//!
//! A unit of work is about the time that it takes to estimate one placement.

/// With work left for fewer attempts than this, a search no longer goes through the intervals in small steps.
const FEW_ATTEMPTS: u64 = 8;

pub(super) struct Budget {
    total: u64,
    left: u64,
    /// What was left when the latest attempt started.
    at_start: u64,
}

impl Budget {
    /// `work`, scaled by `effort` in percent. A quarter is there at any effort, since an attempt is all or nothing.
    pub fn new(work: u64, effort: u32) -> Self {
        let left = work / 4 + work * 3 / 4 * u64::from(effort) / 100;
        Self { total: left, left, at_start: left }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn spend(&mut self, work: u64) {
        self.left = self.left.saturating_sub(work);
    }

    pub fn start_attempt(&mut self) {
        self.at_start = self.left;
    }

    /// How many more attempts like the latest can be paid for, if they are few.
    pub fn few_attempts_left(&self) -> Option<u32> {
        let attempts = self.left / (self.at_start - self.left).max(1);
        (attempts < FEW_ATTEMPTS).then_some(attempts as u32)
    }

    /// The interval to try after `failed`: normally `step` further on, but far enough to reach `greatest` with the work
    /// that is left. `None` if the intervals or the work have run out.
    pub fn next_interval(&self, failed: u32, step: u32, greatest: u32) -> Option<u32> {
        let needed = self.few_attempts_left().map_or(0, |attempts| (greatest - failed).div_ceil(attempts.max(1)));
        (failed < greatest && self.left > 0).then(|| greatest.min(failed + step.max(needed)))
    }
}
