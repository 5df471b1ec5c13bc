//! The weighted algorithm: charge for each register that would have to be spilled.
//!
//! To issue an instruction now is to move it ahead of all the unplaced ones before it in the source. Its change in
//! pressure then applies at the highest point among them, so its excess cost is what that change does there to the
//! number of registers above the limit, at the price of a store and a load each.
//!
//! It is timid. It charges for pressure that no order avoids, its forecast depends on the order of the source, and in
//! that forecast a value with two readers left never dies. In return it seldom spills more than the source does.

use super::live::Live;
use super::profile::Profile;
use super::ranges::Ranges;
use super::sets::Counts;
use crate::graph::{Graph, Node};
use crate::list::{Hazards, Heuristic};

/// The cycles that a store and a load are taken to cost. It is far above their latencies on purpose: this
/// algorithm would rather stall than spill. It is a round number, and no description has a say in it.
pub(super) const SPILL_COST: u16 = 20;

pub(super) struct Weighted<'a> {
    live: Live<'a>,
    /// The unplaced instructions, in source order.
    forecast: Profile,
    sets: usize,
    /// K.
    limits: Counts,
    spill_cost: i32,
}

impl<'a> Weighted<'a> {
    pub(super) fn new(ranges: &'a Ranges, limits: Counts, spill_cost: u16) -> Self {
        let live = Live::new(ranges);
        let forecast = Profile::new(ranges.sets, &live.changes.raw);
        Self { live, forecast, sets: ranges.sets, limits, spill_cost: spill_cost.into() }
    }

    /// M: the highest pressure that is forecast before `node`.
    pub(super) fn highest_before(&self, set: usize, node: Node) -> i32 {
        self.live.pressure.0[set] + self.forecast.rise_before(set, node.index())
    }

    /// ECC, which is negative if `node` saves a spill.
    pub(super) fn excess_cost(&self, node: Node) -> i32 {
        let changes = self.live.changes[node].0.into_iter().take(self.sets).enumerate();
        let excess = changes.filter(|&(_, change)| change != 0).map(|(set, change)| {
            let over = |pressure: i32| (pressure - self.limits.0[set]).max(0);
            let highest = self.highest_before(set, node);
            over(highest + change) - over(highest)
        });
        excess.sum::<i32>().saturating_mul(self.spill_cost)
    }
}

impl Heuristic for Weighted<'_> {
    fn hazards(&self) -> Hazards {
        Hazards::IgnoreUnits
    }

    fn precedence(&self, _graph: &Graph<'_>, node: Node) -> u32 {
        node.raw()
    }

    fn cost(&self, node: Node) -> i32 {
        self.excess_cost(node)
    }

    fn issued(&mut self, node: Node) {
        self.forecast.remove(node.index());
        self.live.place(node, |reader, lanes| self.forecast.free(reader.index(), lanes));
    }
}
