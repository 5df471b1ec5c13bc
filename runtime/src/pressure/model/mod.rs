//! The model algorithm: charge only for pressure that could have been avoided.
//!
//! First build a *model schedule*, which seeks low pressure and nothing else. Its highest pressure, MP, is taken to be
//! unavoidable, so reaching it is free. Then schedule for speed, and charge each instruction for what issuing it now
//! would add above MP if the rest followed the model. A spilled register costs only 1, since a store and a load can
//! often hide in idle slots, and an instruction on the critical path is forgiven even that.
//!
//! It cannot see that several free choices add up to a costly one, and it is no better than its model schedule.

pub(super) mod cost;
pub(super) mod schedule;

use index_vec::{IndexVec, index_vec};

use super::live::Live;
use super::profile::Profile;
use super::ranges::{RangeId, Ranges};
use super::sets::Counts;
use crate::graph::{Graph, Node};
use crate::list::{Candidate, Hazards, Heuristic};
use cost::SetPressure;

pub(super) struct Model<'a> {
    ranges: &'a Ranges,
    live: Live<'a>,
    /// Where each instruction is in the model schedule.
    positions: IndexVec<Node, u32>,
    /// The model schedule, without the instructions that have issued.
    remaining: Profile,
    /// By position.
    is_issued: Vec<bool>,
    /// The positions of each range's readers, in rising order, one range after another.
    readers: Vec<u32>,
    /// The part of `readers` that each range has, up to the last that has not issued.
    unread: IndexVec<RangeId, std::ops::Range<u32>>,
    /// For each set.
    pub(super) pressures: Vec<SetPressure>,
}

impl<'a> Model<'a> {
    pub(super) fn new(graph: &'a Graph<'a>, ranges: &'a Ranges, limits: Counts) -> Self {
        let live = Live::new(ranges);
        let (order, changes) = schedule::build(graph, live.clone());
        let mut positions = index_vec![0; order.len()];
        for (position, &node) in (0..).zip(&order) {
            positions[node] = position;
        }

        let mut readers = Vec::with_capacity(2 * order.len());
        let unread = ranges.ids().map(|range| {
            let start = readers.len();
            readers.extend(ranges.readers(range).iter().map(|&reader| positions[reader]));
            readers[start..].sort_unstable();
            start as u32..readers.len() as u32
        });
        let unread = unread.collect();

        // Nothing has issued yet, so the peak of what remains is that of the whole model schedule.
        let remaining = Profile::new(ranges.sets, &changes);
        let pressure = |set: usize| {
            let (current, (rise, peak)) = (ranges.initial.0[set], remaining.peak(set));
            SetPressure { limit: limits.0[set], unavoidable: current + rise, current, highest: current + rise, peak }
        };
        let (pressures, is_issued) = ((0..ranges.sets).map(pressure).collect(), vec![false; order.len()]);
        Self { ranges, live, positions, remaining, is_issued, readers, unread, pressures }
    }

    /// B: the spills that issuing `node` now is expected to add, or to save.
    #[inline(always)]
    pub(super) fn base_cost(&self, node: Node) -> i32 {
        let (position, mut cost) = (self.positions[node], 0);
        for (pressure, &change) in self.pressures.iter().zip(&self.live.changes[node].0) {
            cost += pressure.cost(change, position);
        }
        cost
    }

    /// Ends `range` at its last remaining reader, if that was the one at `position`.
    fn shorten(&mut self, range: RangeId, position: u32) {
        let unread = &mut self.unread[range];
        let readers = &self.readers[unread.start as usize..unread.end as usize];
        if readers.last() == Some(&position)
            && let Some(last) = readers.iter().rposition(|&reader| !self.is_issued[reader as usize])
        {
            unread.end = unread.start + last as u32 + 1;
            self.remaining.free(readers[last] as usize, self.ranges.weight(range));
        }
    }
}

impl Heuristic for Model<'_> {
    fn hazards(&self) -> Hazards {
        Hazards::Delay
    }

    fn position(&self, node: Node) -> Option<u32> {
        Some(self.positions[node])
    }

    #[inline(always)]
    fn cost(&self, node: Node) -> i32 {
        self.base_cost(node)
    }

    fn revise(&self, candidates: &mut [Candidate]) {
        cost::forgive(candidates);
    }

    /// The most credit that any instruction can have.
    #[inline]
    fn reach(&self) -> Option<u32> {
        Some(self.pressures.iter().map(|pressure| pressure.avoidable().unsigned_abs()).sum())
    }

    fn issued(&mut self, node: Node) {
        let position = self.positions[node];
        self.is_issued[position as usize] = true;
        self.remaining.remove(position as usize);
        // What the model had it free is now freed by the last reader that remains.
        for &range in self.ranges.inputs(node) {
            self.shorten(range, position);
        }
        self.live.place(node, |_, _| {});
        for (set, pressure) in self.pressures.iter_mut().enumerate() {
            let (current, (rise, peak)) = (self.live.pressure.0[set], self.remaining.peak(set));
            *pressure = SetPressure { current, highest: current + rise, peak, ..*pressure };
        }
    }
}
