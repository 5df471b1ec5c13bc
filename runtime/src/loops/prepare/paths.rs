//! The ways through one iteration of a loop.
//!
//! A block or an edge is described by the set of paths that pass it. Two with the same set run under the same
//! predicate, which is all that there is to know about control dependence in a small loop.

use smallvec::{SmallVec, smallvec};

use crate::code::{BlockId, Flow, Function};

/// The most blocks in a loop that is if-converted.
const MAX_BLOCKS: usize = 24;

/// The most places that its exits lead to. All but one need a predicate that lives on.
const MAX_EXITS: usize = 3;

/// A set of paths, one to a bit.
pub(super) type Set = u64;

/// One way out of a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub to: BlockId,
    pub paths: Set,
}

pub(super) struct Paths {
    /// For each block, where its branch goes and then where it falls to, as far as it does either.
    pub edges: Vec<SmallVec<[Edge; 2]>>,
    /// The blocks that its exits lead to.
    pub exits: Vec<BlockId>,
}

impl Paths {
    /// The paths from the first of `blocks` back to it, or out. Any other edge must lead to a later one of them.
    pub fn of(function: &Function<'_>, blocks: &[BlockId]) -> Option<Self> {
        let edges = |&id: &BlockId| {
            let block = &function[id];
            let (last, others) = (block.insts.last().map(|last| &last.flow), block.insts.iter().rev().skip(1));
            let targets: SmallVec<[BlockId; 2]> = match last {
                _ if others.clone().any(|inst| inst.flow != Flow::Continue) => return None,
                Some(&Flow::Branch { target, .. }) if block.falls_through() => smallvec![target, block.next?],
                Some(&Flow::Branch { target, .. }) => smallvec![target],
                Some(Flow::Continue) | None => smallvec![block.next?],
                Some(_) => return None,
            };
            Some(targets.into_iter().map(|to| Edge { to, paths: 0 }).collect())
        };
        let edges: Vec<SmallVec<[Edge; 2]>> =
            blocks.iter().map(edges).collect::<Option<_>>().filter(|_| blocks.len() <= MAX_BLOCKS)?;
        let mut exits = Vec::new();
        for to in edges.iter().flatten().map(|edge| edge.to).filter(|to| !blocks.contains(to)) {
            exits.retain(|&known| known != to);
            exits.push(to);
        }
        let mut paths = (1..=MAX_EXITS).contains(&exits.len()).then_some(Self { edges, exits })?;
        paths.walk(blocks, 0, &mut 0).map(|_| paths)
    }

    /// The paths that pass the block at `position`.
    pub fn through(&self, position: usize) -> Set {
        self.edges[position].iter().fold(0, |all, edge| all | edge.paths)
    }

    /// The paths that take an edge to `block`.
    pub fn reaching(&self, block: BlockId) -> Set {
        self.edges.iter().flatten().filter(|edge| edge.to == block).fold(0, |all, edge| all | edge.paths)
    }

    /// Numbers the paths that go on from `position`, starting at `next`, and returns them.
    fn walk(&mut self, blocks: &[BlockId], position: usize, next: &mut u32) -> Option<Set> {
        let mut all = 0;
        for index in 0..self.edges[position].len() {
            let paths = match blocks.iter().position(|&block| block == self.edges[position][index].to) {
                Some(0) | None => Set::checked_shl(1, std::mem::replace(next, *next + 1))?,
                Some(later) if later > position => self.walk(blocks, later, next)?,
                Some(_) => return None,
            };
            self.edges[position][index].paths |= paths;
            all |= paths;
        }
        Some(all)
    }
}
