//! What the pressure along a sequence is expected to cost in spills.
//!
//! Each register by which the peak exceeds the limit is one value in memory. The peak alone gives a search no slope to
//! follow, so every position above the limit costs a little too.

use std::ops::Range;

use index_vec::IndexVec;

use crate::cost::{CYCLE, Cost};
use crate::graph::Node;
use crate::pressure::ranges::{RangeId, Ranges};
use crate::pressure::sets::Counts;

/// How dearly a search before allocation values registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SpillWeight {
    /// The cost of each register by which the peak exceeds the limit.
    pub(crate) spill: Cost,
    /// The registers of each set that are left for the allocator's own needs.
    pub(crate) spare: i32,
}

/// As many positions above the limit cost as much as a register at the peak.
const POSITIONS_PER_SPILL: Cost = 32;

/// The excess in one set of registers.
struct Excess {
    limit: i32,
    /// The cost of a lane at the peak.
    price: Cost,
    /// How many positions are above the limit by each number of lanes. The last is not zero.
    histogram: Vec<u32>,
    /// The lanes above the limit, summed over the positions.
    area: Cost,
}

impl Excess {
    /// Takes note that the pressure at one position has gone from `old` to `new`.
    #[inline]
    fn replace(&mut self, old: i32, new: i32) {
        if old == new {
            return;
        }
        if let Ok(level) = usize::try_from(new - self.limit - 1) {
            self.histogram.resize(self.histogram.len().max(level + 1), 0);
            self.histogram[level] += 1;
            self.area += level as Cost + 1;
        }
        if let Ok(level) = usize::try_from(old - self.limit - 1) {
            self.histogram[level] -= 1;
            self.area -= level as Cost + 1;
            while self.histogram.pop_if(|count| *count == 0).is_some() {}
        }
    }

    fn cost(&self) -> Cost {
        self.price * self.histogram.len() as Cost + self.price * self.area / POSITIONS_PER_SPILL
    }
}

/// The cost of the pressure along an order, kept up to date as that changes.
pub(super) struct PressureCost<'a> {
    ranges: &'a Ranges,
    excesses: Vec<Excess>,
    /// The pressure before the first instruction, and after each.
    pressures: Vec<Counts>,
    /// The position of each range's last reader, and the last attempt that has met one of its readers.
    ends: IndexVec<RangeId, (u32, u64)>,
    attempts: u64,
    /// What the last attempt replaced: the pressures within its window, and the ends that moved.
    old_pressures: Vec<(usize, Counts)>,
    old_ends: Vec<(RangeId, u32)>,
}

impl<'a> PressureCost<'a> {
    /// The cost of the instructions of `ranges` in the order that they have. What merely passes through a loop can
    /// wait in memory, at no cost to the loop.
    pub(super) fn new(ranges: &'a Ranges, limits: Counts, is_loop: bool, weight: SpillWeight) -> Self {
        let last_reader = |range| ranges.readers(range).last().map_or(0, |reader| reader.raw());
        let ends: IndexVec<_, _> = ranges.ids().map(|range| (last_reader(range), 0)).collect();
        let mut pressures = vec![if is_loop { ranges.needed } else { ranges.initial }];
        for (node, &born) in ranges.born.iter_enumerated() {
            let dying = ranges.inputs(node).iter().filter(|&&range| ends[range].0 == node.raw());
            pressures.push(dying.fold(pressures[node.index()] + born, |sum, &range| sum + -ranges.weight(range)));
        }
        let excess = |set: usize| {
            // Pressure counts lanes, but one spill frees a whole value, so prices go by the usual width of the set's values.
            let widths = ranges.born.iter().map(|born| born.0[set]).filter(|&lanes| lanes > 0);
            let width = (widths.clone().sum::<i32>() as usize).div_ceil(widths.count().max(1)).clamp(1, 4) as i32;
            let (limit, price) = (limits.0[set] - weight.spare * width, weight.spill / Cost::from(width));
            let mut excess = Excess { limit, price, histogram: Vec::new(), area: 0 };
            for pressure in &pressures {
                excess.replace(limit, pressure.0[set]);
            }
            excess
        };
        let excesses = (0..ranges.sets).map(excess).collect();
        Self { ranges, excesses, pressures, ends, attempts: 0, old_pressures: Vec::new(), old_ends: Vec::new() }
    }

    pub(super) fn cost(&self) -> Cost {
        self.excesses.iter().map(Excess::cost).sum()
    }

    /// Follows `order`, which has changed within `window`, and gives its cost. No pressure outside can have changed,
    /// so this walks back from the window's end: a range that ends within it ends at the first reader that is met.
    pub(super) fn attempt(&mut self, order: &[Node], window: Range<usize>) -> Cost {
        self.attempts += 1;
        self.old_pressures.clear();
        self.old_ends.clear();
        let mut pressure = self.pressures[window.end];
        for position in window.clone().rev() {
            pressure += -self.ranges.born[order[position]];
            for &range in self.ranges.inputs(order[position]) {
                let (end, attempt) = self.ends[range];
                if (end as usize) < window.end && attempt != self.attempts {
                    self.ends[range] = (position as u32, self.attempts);
                    self.old_ends.push((range, end));
                    pressure += self.ranges.weight(range);
                }
            }
            let old = self.set(position, pressure);
            self.old_pressures.push((position, old));
        }
        self.cost()
    }

    /// Undoes the last attempt.
    pub(super) fn reject(&mut self) {
        while let Some((position, pressure)) = self.old_pressures.pop() {
            self.set(position, pressure);
        }
        for (range, end) in self.old_ends.drain(..) {
            self.ends[range].0 = end;
        }
    }

    #[inline]
    fn set(&mut self, position: usize, pressure: Counts) -> Counts {
        let old = std::mem::replace(&mut self.pressures[position], pressure);
        for (set, excess) in self.excesses.iter_mut().enumerate() {
            excess.replace(old.0[set], pressure.0[set]);
        }
        old
    }
}

impl SpillWeight {
    pub(crate) const fn new(half_cycles: Cost, spare: i32) -> Self {
        Self { spill: half_cycles * CYCLE / 2, spare }
    }
}
