//! Pressure as instructions are placed one by one.

use index_vec::IndexVec;

use super::ranges::{RangeId, Ranges};
use super::sets::Counts;
use crate::graph::Node;

/// What is live now, and what placing each instruction would change.
#[derive(Clone)]
pub(super) struct Live<'a> {
    ranges: &'a Ranges,
    /// P: the lanes that are live.
    pub(super) pressure: Counts,
    /// Δ: what each unplaced instruction brings to life, less what it is the only reader left of.
    pub(super) changes: IndexVec<Node, Counts>,
    /// How many readers each range has left, and their numbers exclusive-ored, which in the end names the last.
    unread: IndexVec<RangeId, (u32, u32)>,
}

impl<'a> Live<'a> {
    /// The state at the block's start.
    pub(super) fn new(ranges: &'a Ranges) -> Self {
        let mut changes = ranges.born.clone();
        let unread = ranges.ids().map(|range| {
            let readers = ranges.readers(range);
            if let [only] = *readers {
                changes[only] += -ranges.weight(range);
            }
            (readers.len() as u32, readers.iter().fold(0, |all, reader| all ^ reader.raw()))
        });
        Self { ranges, pressure: ranges.initial, unread: unread.collect(), changes }
    }

    /// The highest pressure that is reached by placing the rest of the block in `order`.
    pub(super) fn peak(mut self, order: impl Iterator<Item = Node>) -> Counts {
        let mut peak = self.pressure;
        for node in order {
            self.place(node, |_, _| {});
            peak = peak.max(self.pressure);
        }
        peak
    }

    /// Places `node`, and reports each instruction that thereby becomes a last reader, with what it will free.
    #[inline]
    pub(super) fn place(&mut self, node: Node, mut frees: impl FnMut(Node, Counts)) {
        self.pressure += self.changes[node];
        for &range in self.ranges.inputs(node) {
            let (count, readers) = &mut self.unread[range];
            (*count, *readers) = (*count - 1, *readers ^ node.raw());
            // With one reader left, the exclusive-or of the readers is that reader.
            if *count == 1 {
                let (last, weight) = (Node::from_raw(*readers), self.ranges.weight(range));
                self.changes[last] += -weight;
                frees(last, weight);
            }
        }
    }
}
