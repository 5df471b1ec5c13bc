//! Dependences through memory.
//!
//! Each reference is compared with those before it, newest first, skipping any that it already follows through
//! another. That keeps the edges few when everything may overlap. A window keeps the comparisons few when nothing does.

use super::build::Edges;
use super::{Kind, Node};
use crate::analysis::alias::Reference;
use crate::code::Function;

/// The most references that one is compared with. The one that finds the window full becomes a fence, which no other
/// crosses. Far fewer values than this fit in registers, so a fence costs next to nothing; and a set of positions is
/// still only 64 bytes.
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
        for (word, other) in self.0.iter_mut().zip(other.0) {
            *word |= other;
        }
    }
}

/// The references to memory since the last barrier or fence.
pub(super) struct References<'a> {
    function: &'a Function<'a>,
    window: Vec<(Node, Reference<'a>)>,
    /// For each reference, those that it follows, directly or not.
    ancestors: Vec<Positions>,
    /// The positions of the stores, which are all that a plain load may have to follow.
    stores: Vec<usize>,
    fence: Option<Node>,
}

impl<'a> References<'a> {
    pub(super) fn new(function: &'a Function<'a>) -> Self {
        Self { function, window: Vec::new(), ancestors: Vec::new(), stores: Vec::new(), fence: None }
    }

    /// Forgets every reference.
    pub(super) fn clear(&mut self) {
        self.window.clear();
        self.ancestors.clear();
        self.stores.clear();
        self.fence = None;
    }

    /// Adds the edges into `node`, which makes the reference `later`.
    pub(super) fn visit(&mut self, node: Node, later: Reference<'a>, edges: &mut Edges) {
        if let Some(fence) = self.fence {
            edges.add(fence, 1, Kind::Memory);
        }
        // A move of the stack pointer conflicts with every reference, so it is a fence too.
        let (Reference::Access(access, _), false) = (later, self.window.len() == WINDOW) else {
            for &(from, _) in &self.window {
                edges.add(from, 1, Kind::Memory);
            }
            self.clear();
            self.fence = Some(node);
            return;
        };
        let mut ancestors = Positions::default();
        let may_follow_loads = later.may_follow_loads(self.function);
        for index in (0..if may_follow_loads { self.window.len() } else { self.stores.len() }).rev() {
            let position = if may_follow_loads { index } else { self.stores[index] };
            let (from, earlier) = self.window[position];
            if !ancestors.contains(position) && earlier.conflict(self.function, later).is_some() {
                edges.add(from, earlier.latency(later), Kind::Memory);
                ancestors.insert(position);
                ancestors.extend(&self.ancestors[position]);
            }
        }
        self.stores.extend(access.is_store.then_some(self.window.len()));
        self.window.push((node, later));
        self.ancestors.push(ancestors);
    }
}
