//! The instructions whose predecessors have all issued.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::graph::Node;

/// The ready list. Only its first few entries are in view, so that a choice takes constant time in any block.
pub(super) struct Ready {
    capacity: usize,
    /// In no order.
    in_view: Vec<(u32, Node)>,
    hidden: BinaryHeap<Reverse<(u32, Node)>>,
}

impl Ready {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, in_view: Vec::with_capacity(32), hidden: BinaryHeap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.in_view.clear();
        self.hidden.clear();
    }

    /// Adds `node`. The lowest keys are in view.
    #[inline]
    pub(super) fn insert(&mut self, key: u32, node: Node) {
        let mut entry = (key, node);
        if self.in_view.len() < self.capacity && self.hidden.is_empty() {
            return self.in_view.push(entry);
        }
        if let Some(last) = self.in_view.iter_mut().max().filter(|last| **last > entry) {
            std::mem::swap(last, &mut entry);
        }
        self.hidden.push(Reverse(entry));
    }

    /// Takes out `node`, which is in view.
    #[inline]
    pub(super) fn remove(&mut self, node: Node) {
        if let Some(position) = self.in_view.iter().position(|entry| entry.1 == node) {
            self.in_view.swap_remove(position);
            self.in_view.extend(self.hidden.pop().map(|entry| entry.0));
        }
    }

    #[inline]
    pub(super) fn in_view(&self) -> impl Iterator<Item = Node> + '_ {
        self.in_view.iter().map(|entry| entry.1)
    }
}
