//! Control flow: edges, dominators, natural loops and how often each block runs.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::UnionFind;
use super::frequency::{Frequencies, Target, fork};
use super::tree::{Ancestry, dominators};
use crate::code::{BlockId, Function};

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
    /// Its blocks, without those of inner loops, in reverse postorder.
    pub blocks: Vec<BlockId>,
    /// The loop directly around it.
    pub parent: Option<LoopId>,
    /// Whether it holds no other loop.
    pub is_innermost: bool,
    /// The edges that leave it and no loop around it, those from inner loops included.
    pub(super) exits: Vec<(BlockId, Target)>,
    depth: u32,
}

/// A function's control-flow graph, as it was when this was made.
#[derive(Clone, Debug)]
pub struct Cfg {
    nodes: IndexVec<BlockId, Node>,
    order: Vec<BlockId>,
    loops: IndexVec<LoopId, Loop>,
    dominance: Ancestry<BlockId>,
    nesting: Ancestry<LoopId>,
    frequencies: Frequencies,
}

#[derive(Clone, Debug, Default)]
struct Node {
    successors: SmallVec<[BlockId; 2]>,
    predecessors: SmallVec<[BlockId; 2]>,
    /// Its place in depth-first preorder, if it can be reached.
    preorder: Option<usize>,
    innermost: Option<LoopId>,
}

impl Cfg {
    /// The [frequency](Self::frequency) of a block that runs once in each call.
    pub const ONCE: u64 = 256;

    /// The graph of the blocks in `function`'s layout. It takes near-linear time, whatever their shape.
    pub fn of(function: &Function<'_>) -> Self {
        let nodes = index_vec![Node::default(); function.blocks.len()];
        let (order, loops, dominance, nesting, frequencies) = Default::default();
        let mut cfg = Self { nodes, order, loops, dominance, nesting, frequencies };
        cfg.find_edges(function);
        let (preorder, parents) = cfg.find_order();
        cfg.find_dominators(&preorder, parents);
        cfg.find_loops(function);
        cfg.frequencies = Frequencies::of(function, &cfg);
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
        self.nodes[block].preorder.is_some()
    }

    /// Whether every path from the entry to `block`, which is reachable, passes `by`. A block dominates itself.
    pub fn dominates(&self, by: BlockId, block: BlockId) -> bool {
        self.dominance.contains(by, block)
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
        self.loop_of(block).is_some_and(|inner| self.nesting.contains(id, inner))
    }

    /// The loop whose header is `block`.
    pub fn loop_headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.loop_of(block).filter(|&id| self.loops[id].header == block)
    }

    /// Whether going to `to` leaves the innermost loop around `from`.
    pub(super) fn leaves_loop(&self, from: BlockId, to: Target) -> bool {
        self.loop_of(from).is_some_and(|id| to.is_none_or(|to| !self.contains(id, to)))
    }

    /// The blocks of the innermost loop `id` in the order in which they run, if every trip runs them all.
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
        self.loop_of(block).map_or(0, |id| self.loops[id].depth)
    }

    /// How often `block` is expected to run in a call, where [`Self::ONCE`] is once. It is never 0, so that cold code
    /// still prefers less work to more.
    pub fn frequency(&self, block: BlockId) -> u64 {
        ((self.frequencies.runs[block] * Self::ONCE as f64).round() as u64).max(1)
    }

    /// How often control is expected to go from `from` to `to` in a call, in the same units. It may be 0.
    pub fn edge_frequency(&self, from: BlockId, to: BlockId) -> f64 {
        self.frequencies.runs[from] * Self::ONCE as f64 * self.frequencies.probability(from, Some(to))
    }

    /// Writes each branch's probability and each loop's trips into `function`, which this was made from.
    ///
    /// Guesses go by the shape of the code, which passes change. Once they are recorded, all that is made of the
    /// function is judged by the same ones, and no candidate wins by looking as if it ran less often.
    pub(crate) fn record_guesses(&self, function: &mut Function<'_>) {
        for &block in &self.order {
            if let (Some(_), Some(branch)) = (fork(&function[block]), function[block].insts.last_mut()) {
                branch.probability = Some(self.frequencies.ways[block][0].1);
            }
        }
        for (natural, &trips) in self.loops.iter().zip(&self.frequencies.trips) {
            function[natural.header].usual_trips = Some(trips);
        }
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

    /// Searches depth first. Gives the blocks in preorder, and for each the place there of the one that it was found from.
    fn find_order(&mut self) -> (Vec<BlockId>, Vec<usize>) {
        let (mut preorder, mut parents) = (vec![Function::ENTRY], vec![0]);
        self.nodes[Function::ENTRY].preorder = Some(0);
        let mut path = vec![(0, 0)];
        while let Some((place, done)) = path.pop() {
            let Some(&next) = self.successors(preorder[place]).get(done) else {
                self.order.push(preorder[place]);
                continue;
            };
            path.push((place, done + 1));
            if !self.is_reachable(next) {
                self.nodes[next].preorder = Some(preorder.len());
                path.push((preorder.len(), 0));
                preorder.push(next);
                parents.push(place);
            }
        }
        self.order.reverse();
        (preorder, parents)
    }

    fn find_dominators(&mut self, preorder: &[BlockId], parents: Vec<usize>) {
        let places =
            |place: usize| self.predecessors(preorder[place]).iter().filter_map(|&from| self.nodes[from].preorder);
        let dominators = dominators(parents, places);
        let tree = preorder.iter().zip(&dominators);
        let tree = tree.map(|(&block, &by)| (block, (block != Function::ENTRY).then_some(preorder[by])));
        self.dominance = Ancestry::new(self.nodes.len(), tree);
    }

    fn find_loops(&mut self, function: &Function<'_>) {
        // An inner loop's header comes later in the order, so going backwards finds inner loops first.
        let mut nests = Nests::default();
        for header in self.order.clone().into_iter().rev() {
            let is_latch = |from: &BlockId| self.dominates(header, *from);
            let latches: Vec<_> = self.predecessors(header).iter().copied().filter(is_latch).collect();
            if !latches.is_empty() {
                let (blocks, exits) = Default::default();
                let id = self.loops.push(Loop {
                    header,
                    latches,
                    blocks,
                    parent: None,
                    is_innermost: true,
                    exits,
                    depth: 1,
                });
                self.gather(id, &mut nests);
            }
        }
        for id in self.loops.indices().rev() {
            self.loops[id].depth += self.loops[id].parent.map_or(0, |parent| self.loops[parent].depth);
        }
        let top_down = self.loops.indices().rev().map(|id| (id, self.loops[id].parent));
        self.nesting = Ancestry::new(self.loops.len(), top_down);
        for &block in &self.order {
            let Some(id) = self.loop_of(block) else { continue };
            self.loops[id].blocks.push(block);
            // Gathering has seen the exits that stay in some loop. These are the ones that leave all.
            let outermost = nests.outermost(id);
            let returns = fork(&function[block]).is_some_and(|sides| sides.contains(&None));
            let beyond = self.successors(block).iter().filter(|&&next| !self.contains(outermost, next));
            let exits: SmallVec<[Target; 2]> = beyond.copied().map(Some).chain(returns.then_some(None)).collect();
            self.loops[outermost].exits.extend(exits.into_iter().map(|to| (block, to)));
        }
    }

    /// Claims the blocks and the inner loops between the header of a new loop and its latches, by walking edges
    /// backwards. An inner loop is crossed in one step, from an exit to its header.
    fn gather(&mut self, id: LoopId, nests: &mut Nests) {
        let header = self.loops[id].header;
        self.nodes[header].innermost = Some(id);
        nests.add();
        let mut children = Vec::new();
        let mut edges: Vec<_> = self.loops[id].latches.iter().map(|&latch| (latch, header)).collect();
        while let Some((from, to)) = edges.pop() {
            let entry = match self.loop_of(from).map(|inner| nests.outermost(inner)) {
                None => {
                    self.nodes[from].innermost = Some(id);
                    from
                }
                Some(child) if child == id || self.loops[child].header == to => continue,
                Some(child) => {
                    self.loops[child].exits.push((from, Some(to)));
                    if self.loops[child].parent.replace(id).is_some() {
                        continue;
                    }
                    children.push(child);
                    self.loops[child].header
                }
            };
            let reachable = self.predecessors(entry).iter().filter(|&&before| self.is_reachable(before));
            edges.extend(reachable.map(|&before| (before, entry)));
        }
        self.loops[id].is_innermost = children.is_empty();
        for child in children {
            nests.nest(child, id);
        }
    }
}

/// The outermost loop that has been found so far around each loop.
#[derive(Default)]
struct Nests {
    sets: UnionFind,
    /// By the member that stands for each set.
    outermost: Vec<LoopId>,
}

impl Nests {
    fn add(&mut self) {
        self.outermost.push(LoopId::new(self.sets.add()));
    }

    fn outermost(&mut self, id: LoopId) -> LoopId {
        self.outermost[self.sets.find(id.index())]
    }

    fn nest(&mut self, inner: LoopId, outer: LoopId) {
        self.sets.union(inner.index(), outer.index());
        self.outermost[self.sets.find(outer.index())] = outer;
    }
}
