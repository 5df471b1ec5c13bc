//! What the model algorithm charges.

use crate::list::Candidate;

/// The pressure in one set, now and if the rest of the block follows the model schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SetPressure {
    /// K: the lanes that there are.
    pub(crate) limit: i32,
    /// MP: the highest pressure of the whole model schedule.
    pub(crate) unavoidable: i32,
    /// P: the pressure now.
    pub(crate) current: i32,
    /// MP′: the highest pressure of what remains of it.
    pub(crate) highest: i32,
    /// The first position that has that pressure.
    pub(crate) peak: u32,
}

impl SetPressure {
    /// The cost of issuing now the instruction at `position`, which changes the pressure by `change`.
    ///
    /// An instruction from before the peak is already counted in it, and does harm only by making a new peak here.
    /// One from after the peak lengthens its results across it. One that frees registers earns credit only if it
    /// moves ahead of the peak, and only for pressure that could have been avoided.
    #[inline]
    pub(crate) fn cost(&self, change: i32, position: u32) -> i32 {
        let after = self.current + change;
        match change {
            1.. if position > self.peak => self.spills(self.unavoidable, self.highest + change),
            1.. if after > self.highest => self.spills(self.unavoidable, after),
            ..=-1 if position >= self.peak => -self.spills(self.unavoidable.max(after), self.current),
            _ => 0,
        }
    }

    /// The lanes that are spilled now, and need not have been.
    #[inline]
    pub(crate) fn avoidable(&self) -> i32 {
        self.spills(self.unavoidable, self.current)
    }

    /// The lanes spilled by growing from `from` to `to`.
    #[inline]
    fn spills(&self, from: i32, to: i32) -> i32 {
        (to - from.max(self.limit)).max(0)
    }
}

/// Turns base costs into excess costs. Each cycle of priority above the best free candidate forgives one spill. A
/// credit earns its owner nothing, and raises that bar for the others.
pub(crate) fn forgive(candidates: &mut [Candidate]) {
    // Nothing is forgiven up to the urgency of the best candidate that costs nothing, since that could go instead.
    let urgency = |candidate: &Candidate| i64::from(candidate.priority) - i64::from(candidate.delay);
    let free = candidates.iter().filter(|candidate| candidate.cost <= 0);
    let bar = free.map(|candidate| urgency(candidate) - i64::from(candidate.cost)).fold(0, i64::max);
    for candidate in candidates {
        candidate.cost = (i64::from(candidate.cost) - (urgency(candidate) - bar).max(0)).max(0) as i32;
    }
}
