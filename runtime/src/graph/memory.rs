//! Dependences through memory.
//!
//! Each access is compared with those before it, newest first, skipping any that it already follows through another.
//! That keeps the edges few when everything may overlap. A window keeps the comparisons few when nothing does.

use super::address::{Located, must_order};
use super::build::Edges;
use super::latency::Latencies;
use super::{Kind, Node};
use crate::code::{Access, Function, Space};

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
    fence: Option<Node>,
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

    /// Whether `access` can depend on an earlier load.
    pub(super) fn may_follow_loads(&self, access: &Access) -> bool {
        access.is_store || access.space == Space::Volatile || self.function.aliasing.is_coherent(access)
    }

    /// Makes `node` follow every access so far, and every later access follow `node`.
    pub(super) fn fence(&mut self, node: Node, edges: &mut Edges) {
        for from in self.window.iter().map(|&(from, _)| from).chain(self.fence) {
            edges.add(from, 1, Kind::Memory);
        }
        self.clear();
        self.fence = Some(node);
    }

    /// Adds the edges into `node`.
    pub(super) fn visit(&mut self, node: Node, later: Located<'a>, edges: &mut Edges) {
        if self.window.len() == WINDOW {
            return self.fence(node, edges);
        }
        if let Some(fence) = self.fence {
            edges.add(fence, 1, Kind::Memory);
        }
        let mut ancestors = Positions::default();
        let compare = |position: usize| {
            if !ancestors.contains(position) && must_order(self.function, self.window[position].1, later) {
                let (from, earlier) = self.window[position];
                edges.add(from, self.latencies.memory(earlier.0, later.0), Kind::Memory);
                ancestors.insert(position);
                ancestors.extend(&self.ancestors[position]);
            }
        };
        if self.may_follow_loads(later.0) {
            (0..self.window.len()).rev().for_each(compare);
        } else {
            self.stores.iter().rev().copied().for_each(compare);
        }
        self.stores.extend(later.0.is_store.then_some(self.window.len()));
        self.window.push((node, later));
        self.ancestors.push(ancestors);
    }
}
