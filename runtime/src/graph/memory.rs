//! Dependences through memory.
//!
//! Each access is compared with those before it, newest first, skipping any that it already follows through another.
//! That keeps the edges few when everything may overlap. A window keeps the comparisons few when nothing does.

use super::address::{Located, must_order};
use super::build::Edges;
use super::latency::Latencies;
use super::{Kind, Node};
use crate::code::{Function, Space};

/// The access that fills the window becomes a fence, which no other access crosses.
const WINDOW: usize = 512;

/// A set of positions in the window.
#[derive(Clone, Copy, Default)]
struct Positions([u64; WINDOW / 64]);

impl Positions {
    fn contains(&self, position: usize) -> bool {
        self.0[position / 64] >> (position % 64) & 1 != 0
    }

    fn insert(&mut self, position: usize) {
        self.0[position / 64] |= 1 << (position % 64);
    }

    fn extend(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word |= other);
    }
}

/// The accesses since the last barrier or fence.
pub(super) struct Accesses<'a> {
    function: &'a Function<'a>,
    latencies: Latencies<'a>,
    window: Vec<(Node, Located<'a>)>,
    /// For each access, those that it follows.
    ancestors: Vec<Positions>,
    /// The positions of those that a plain load may have to follow.
    stores: Vec<usize>,
    fence: Option<(Node, Located<'a>)>,
}

impl<'a> Accesses<'a> {
    pub(super) fn new(function: &'a Function<'a>, latencies: Latencies<'a>) -> Self {
        Self { function, latencies, window: Vec::new(), ancestors: Vec::new(), stores: Vec::new(), fence: None }
    }

    /// Forgets every access.
    pub(super) fn clear(&mut self) {
        self.window.clear();
        self.ancestors.clear();
        self.stores.clear();
        self.fence = None;
    }

    /// Adds the edges into `node`.
    pub(super) fn visit(&mut self, node: Node, later: Located<'a>, edges: &mut Edges) {
        let latencies = self.latencies;
        let mut follow = |&(from, earlier): &(Node, Located<'_>)| {
            edges.add(from, latencies.memory(earlier.0, later.0), Kind::Memory);
        };
        self.fence.iter().for_each(&mut follow);
        if self.window.len() == WINDOW {
            self.window.iter().for_each(follow);
            self.clear();
            self.fence = Some((node, later));
            return;
        }
        let mut ancestors = Positions::default();
        let compare = |position: usize| {
            if !ancestors.contains(position) && must_order(self.function, self.window[position].1, later) {
                follow(&self.window[position]);
                ancestors.insert(position);
                ancestors.extend(&self.ancestors[position]);
            }
        };
        if later.0.is_store || later.0.space == Space::Volatile {
            (0..self.window.len()).rev().for_each(compare);
        } else {
            self.stores.iter().rev().copied().for_each(compare);
        }
        self.stores.extend(later.0.is_store.then_some(self.window.len()));
        self.window.push((node, later));
        self.ancestors.push(ancestors);
    }
}
