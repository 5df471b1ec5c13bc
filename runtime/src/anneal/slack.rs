//! Prefers, among orders that are equally quick, one that stays quick if results come late.
//!
//! A description is never exact, and a load may miss its cache. An order that reads each result in the first cycle that
//! the description allows then stalls, where one with slack would not. So a loop is also run with its slow results later,
//! and with no trust in which of two free units the hardware picks. That time counts for a little.

use std::ops::Range;

use crate::code::{Function, Inst};
use crate::cost::{Cost, InOrderSimulator, Region};
use crate::graph::Node;

/// So many cycles of the late run count as one.
const DISCOUNT: Cost = 4;

/// The least latency that is in doubt. A shorter one is a bypass between ALUs.
const SLOW: u32 = 3;

/// The run with late results.
pub(super) struct LateRun<'m>(InOrderSimulator<'m>);

impl<'m> LateRun<'m> {
    /// That of `region`, which has the instructions `body`, if it is a loop whose trips overlap.
    pub fn of(function: &Function<'m>, region: &Region, body: &[Inst]) -> Option<Self> {
        let late = |latency: u32| if latency >= SLOW { latency.saturating_add(latency - 2) } else { latency };
        region.is_loop.then(|| Self(InOrderSimulator::new(function, body, true).pessimistic(function, body, late)))
    }

    pub fn cost(&self) -> Cost {
        self.0.cost() / DISCOUNT
    }

    /// Like [`InOrderSimulator::attempt`]. [`Self::settle`] has to follow.
    pub fn attempt(&mut self, order: &[Node], window: Range<usize>) -> Cost {
        self.0.attempt(order, window) / DISCOUNT
    }

    /// Makes `order` the present one. It is the last attempt if that `is_accepted`, and otherwise the one before.
    pub fn settle(&mut self, order: &[Node], is_accepted: bool) {
        if is_accepted { self.0.accept(order) } else { self.0.reject(order) }
    }
}
