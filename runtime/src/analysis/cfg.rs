//! Control flow: edges, dominators, natural loops and how often each block runs.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::code::{BlockId, Function};

/// How often a loop is taken to run, as far as its [`Trips`](crate::code::Trips) allow.
const USUAL_TRIPS: u32 = 16;
/// The greatest frequency, which leaves room to multiply it by a number of cycles.
const MAX_FREQUENCY: u64 = 1 << 32;

index_vec::define_index_type! {
    /// A natural loop. An inner loop has a lower id than the loops around it.
    pub struct LoopId = u32;
    DEBUG_FORMAT = "loop{}";
}

/// A natural loop: the blocks that reach a branch back to one that dominates them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// The block by which it is entered.
    pub header: BlockId,
    /// The blocks that go back to the header.
    pub latches: Vec<BlockId>,
    /// Its blocks, those of inner loops included, in reverse postorder.
    pub blocks: Vec<BlockId>,
    /// The loop directly around it.
    pub parent: Option<LoopId>,
    /// Whether it holds no other loop.
    pub is_innermost: bool,
}

/// A function's control-flow graph, as it was when this was made.
#[derive(Clone, Debug)]
pub struct Cfg {
    nodes: IndexVec<BlockId, Node>,
    order: Vec<BlockId>,
    loops: IndexVec<LoopId, Loop>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    successors: SmallVec<[BlockId; 2]>,
    predecessors: SmallVec<[BlockId; 2]>,
    /// Its place in reverse postorder, if it can be reached.
    rank: Option<usize>,
    dominator: Option<BlockId>,
    innermost: Option<LoopId>,
    depth: u32,
    frequency: u64,
}

impl Cfg {
    /// The graph of the blocks in `function`'s layout.
    pub fn of(function: &Function<'_>) -> Self {
        let nodes = index_vec![Node::default(); function.blocks.len()];
        let mut cfg = Self { nodes, order: Vec::new(), loops: IndexVec::new() };
        cfg.find_edges(function);
        cfg.find_order();
        cfg.find_dominators();
        cfg.find_loops();
        cfg.weigh(function);
        cfg
    }

    /// The blocks that can run directly after `block`, without repeats.
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.nodes[block].successors
    }

    /// The blocks that lead to `block`, reachable or not, in the order of the code and without repeats.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.nodes[block].predecessors
    }

    /// The reachable blocks in reverse postorder: each comes before its successors, back edges aside.
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// Whether some path leads from the entry to `block`.
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.nodes[block].rank.is_some()
    }

    /// Whether every path from the entry to `block`, which is reachable, passes `by`. A block dominates itself.
    pub fn dominates(&self, by: BlockId, block: BlockId) -> bool {
        std::iter::successors(Some(block), |&block| self.nodes[block].dominator)
            .take_while(|&block| self.nodes[block].rank >= self.nodes[by].rank)
            .any(|block| block == by)
    }

    /// The natural loops, inner ones first. A cycle with two entries is none, nor is a block in the loop buffer.
    pub fn loops(&self) -> &IndexVec<LoopId, Loop> {
        &self.loops
    }

    /// The innermost loop that holds `block`.
    pub fn loop_of(&self, block: BlockId) -> Option<LoopId> {
        self.nodes[block].innermost
    }

    /// Whether `block` is in the loop `id`, at any depth.
    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        std::iter::successors(self.loop_of(block), |&inner| self.loops[inner].parent).any(|own| own == id)
    }

    /// The blocks of the loop `id` in the order in which they run, if every trip runs them all.
    pub fn only_way_round(&self, id: LoopId) -> Option<Vec<BlockId>> {
        let Loop { header, blocks, .. } = &self.loops()[id];
        let next = |&block: &BlockId| {
            let mut within = self.successors(block).iter().filter(|&&next| self.contains(id, next));
            within.next().copied().filter(|_| within.next().is_none())
        };
        let path = || std::iter::successors(Some(*header), next).take(blocks.len()).collect();
        blocks.iter().all(|block| next(block).is_some()).then(path)
    }

    /// The number of loops around `block`.
    pub fn depth(&self, block: BlockId) -> u32 {
        self.nodes[block].depth
    }

    /// A guess at how often `block` runs in a call: the product of the trip counts of the loops around it.
    pub fn frequency(&self, block: BlockId) -> u64 {
        self.nodes[block].frequency
    }

    fn find_edges(&mut self, function: &Function<'_>) {
        for block in function.layout() {
            for next in function[block].successors() {
                if next < self.nodes.len_idx() && !self.nodes[block].successors.contains(&next) {
                    self.nodes[block].successors.push(next);
                    self.nodes[next].predecessors.push(block);
                }
            }
        }
    }

    fn find_order(&mut self) {
        let mut seen: IndexVec<BlockId, bool> = index_vec![false; self.nodes.len()];
        let mut path = vec![(Function::ENTRY, 0)];
        seen[Function::ENTRY] = true;
        while let Some((block, done)) = path.pop() {
            let Some(&next) = self.nodes[block].successors.get(done) else {
                self.order.push(block);
                continue;
            };
            path.push((block, done + 1));
            if !std::mem::replace(&mut seen[next], true) {
                path.push((next, 0));
            }
        }
        self.order.reverse();
        for (rank, &block) in self.order.iter().enumerate() {
            self.nodes[block].rank = Some(rank);
        }
    }

    /// The iteration of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order[1..] {
                let is_known = |from: &BlockId| *from == Function::ENTRY || self.nodes[*from].dominator.is_some();
                let known = self.predecessors(block).iter().copied().filter(is_known);
                let dominator = known.reduce(|left, right| self.common_dominator(left, right));
                changed |= std::mem::replace(&mut self.nodes[block].dominator, dominator) != dominator;
            }
        }
    }

    fn common_dominator(&self, mut left: BlockId, mut right: BlockId) -> BlockId {
        while left != right {
            let later = if self.nodes[left].rank > self.nodes[right].rank { &mut left } else { &mut right };
            *later = self.nodes[*later].dominator.unwrap_or(Function::ENTRY);
        }
        left
    }

    fn find_loops(&mut self) {
        for header in self.order.clone().into_iter().rev() {
            let is_latch = |from: &BlockId| self.is_reachable(*from) && self.dominates(header, *from);
            let latches: Vec<_> = self.predecessors(header).iter().copied().filter(is_latch).collect();
            if !latches.is_empty() {
                let id = self.loops.push(Loop { header, latches, blocks: vec![], parent: None, is_innermost: true });
                self.gather(id);
            }
        }
        for &block in &self.order {
            let mut around = self.nodes[block].innermost;
            while let Some(id) = around {
                self.loops[id].blocks.push(block);
                self.nodes[block].depth += 1;
                around = self.loops[id].parent;
            }
        }
    }

    /// Claims the blocks and the inner loops between the header of a new loop and its latches.
    fn gather(&mut self, id: LoopId) {
        self.nodes[self.loops[id].header].innermost = Some(id);
        let mut pending = self.loops[id].latches.clone();
        while let Some(block) = pending.pop() {
            let entry = match std::iter::successors(self.loop_of(block), |&inner| self.loops[inner].parent).last() {
                Some(outermost) if outermost == id => continue,
                Some(inner) => {
                    self.loops[inner].parent = Some(id);
                    self.loops[id].is_innermost = false;
                    self.loops[inner].header
                }
                None => {
                    self.nodes[block].innermost = Some(id);
                    block
                }
            };
            pending.extend(self.predecessors(entry).iter().filter(|&&from| self.is_reachable(from)));
        }
    }

    fn weigh(&mut self, function: &Function<'_>) {
        let repeated = |outside: u64, header: BlockId| {
            let trips = function[header].trips;
            let guess = USUAL_TRIPS.max(trips.min).min(trips.max.unwrap_or(u32::MAX)).max(1);
            outside.saturating_mul(guess.into()).min(MAX_FREQUENCY)
        };
        let mut inside: IndexVec<LoopId, u64> = index_vec![1; self.loops.len()];
        for (id, own) in self.loops.iter_enumerated().rev() {
            inside[id] = repeated(own.parent.map_or(1, |parent| inside[parent]), own.header);
        }
        for (block, node) in self.nodes.iter_mut_enumerated() {
            let around = node.innermost.map_or(1, |id| inside[id]);
            let is_replayed = function[block].pipelined.as_ref().is_some_and(|part| part.replay.is_some());
            node.frequency = if is_replayed { repeated(around, block) } else { around };
        }
    }
}
