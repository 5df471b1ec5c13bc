//! The instructions whose predecessors have all issued.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::Node;

/// A ready instruction. Those with the lowest precedence are in view.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) precedence: u32,
    pub(super) node: Node,
    pub(super) priority: u32,
}

/// The ready list. Only its first few entries are in view, so that a choice takes constant time in any block.
pub(super) struct Ready {
    capacity: usize,
    /// In rising order of priority.
    in_view: Vec<Entry>,
    hidden: BinaryHeap<Reverse<Entry>>,
}

impl Ready {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, in_view: Vec::with_capacity(32), hidden: BinaryHeap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.in_view.clear();
        self.hidden.clear();
    }

    #[inline]
    pub(super) fn insert(&mut self, entry: Entry) {
        self.show(entry);
        if self.in_view.len() > self.capacity
            && let Some(last) = (0..self.in_view.len()).max_by_key(|&position| self.in_view[position])
        {
            self.hidden.push(Reverse(self.in_view.remove(last)));
        }
    }

    /// Takes out `node`, which is in view.
    #[inline]
    pub(super) fn remove(&mut self, node: Node) {
        if let Some(position) = self.in_view.iter().rposition(|entry| entry.node == node) {
            self.in_view.remove(position);
            if let Some(Reverse(entry)) = self.hidden.pop() {
                self.show(entry);
            }
        }
    }

    /// Those in view, each after its priority, the highest first.
    #[inline]
    pub(super) fn by_priority(&self) -> impl Iterator<Item = (u32, Node)> + '_ {
        self.in_view.iter().rev().map(|entry| (entry.priority, entry.node))
    }

    #[inline]
    fn show(&mut self, entry: Entry) {
        self.in_view.insert(self.in_view.partition_point(|other| other.priority < entry.priority), entry);
    }
}
