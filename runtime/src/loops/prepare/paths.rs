//! The ways through one iteration of a loop.
//!
//! A block or an edge is described by the set of paths that pass it. Two with the same set run under the same
//! predicate, which is all that there is to know about control dependence in a small loop.

use smallvec::SmallVec;

use crate::code::{BlockId, Flow, Function};
use crate::loops::Cause;

/// The most blocks in a loop that is if-converted. It only bounds the work: a loop with more has too many paths
/// or too many conditional instructions anyway, unless its blocks are all but empty.
const MAX_BLOCKS: usize = 24;

/// The most places that its exits lead to. All but one need a predicate that lives on, and machines have few
/// registers for those. Three serve a search that ends by a hit, by a terminator or by its count.
const MAX_EXITS: usize = 3;

/// A set of paths, one to a bit.
pub(super) type PathSet = u64;

/// One way out of a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub to: BlockId,
    pub paths: PathSet,
}

pub(super) struct Paths {
    /// For each block, where its branch goes and then where it falls to, as far as it does either.
    pub edges: Vec<SmallVec<[Edge; 2]>>,
    /// The blocks that its exits lead to.
    pub exits: Vec<BlockId>,
}

impl Paths {
    /// The paths from the first of `blocks` back to it, or out. Any other edge must lead to a later one of them.
    pub fn of(function: &Function<'_>, blocks: &[BlockId]) -> Result<Self, Cause> {
        if blocks.len() > MAX_BLOCKS {
            return Err("the loop has too many blocks");
        }
        let mut paths = Self { edges: Vec::new(), exits: Vec::new() };
        for block in blocks.iter().map(|&block| &function[block]) {
            let jumps = block.insts.last().is_some_and(|last| matches!(last.flow, Flow::Branch { .. }));
            let work = &block.insts[..block.insts.len() - usize::from(jumps)];
            if work.iter().any(|inst| inst.flow != Flow::Continue || function.moves_stack(inst)) {
                return Err("the loop contains a return, a call or a barrier");
            } else if block.falls_through() && block.next.is_none() {
                return Err("the loop ends its function");
            }
            paths.edges.push(block.successors().map(|to| Edge { to, paths: 0 }).collect());
            // The exit that is seen last comes last. It is the usual one, which the loop will fall into.
            for to in block.successors().filter(|to| !blocks.contains(to)) {
                paths.exits.retain(|&known| known != to);
                paths.exits.push(to);
            }
        }
        if paths.exits.len() > MAX_EXITS {
            return Err("the loop's exits lead to too many places");
        }
        paths.number(blocks, 0, &mut 0)?;
        Ok(paths)
    }

    /// The paths that pass the block at `position`.
    pub fn through(&self, position: usize) -> PathSet {
        self.edges[position].iter().fold(0, |all, edge| all | edge.paths)
    }

    /// The paths that take an edge to `block`.
    pub fn reaching(&self, block: BlockId) -> PathSet {
        self.edges.iter().flatten().filter(|edge| edge.to == block).fold(0, |all, edge| all | edge.paths)
    }

    /// Numbers the paths that go on from `position`, starting at `next`, and returns them.
    fn number(&mut self, blocks: &[BlockId], position: usize, next: &mut u32) -> Result<PathSet, Cause> {
        let mut all = 0;
        for index in 0..self.edges[position].len() {
            let paths = match blocks.iter().position(|&block| block == self.edges[position][index].to) {
                // A path ends at the head, or outside the loop.
                Some(0) | None => {
                    *next += 1;
                    PathSet::checked_shl(1, *next - 1).ok_or("there are too many paths through the loop")?
                }
                Some(later) if later > position => self.number(blocks, later, next)?,
                Some(_) => return Err("a branch leads backwards within the loop"),
            };
            self.edges[position][index].paths |= paths;
            all |= paths;
        }
        Ok(all)
    }
}
