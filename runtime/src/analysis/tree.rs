//! Two questions about trees: which node dominates which, and which lies below which.

use std::ops::Range;

use index_vec::{Idx, IndexVec, index_vec};

/// Answers in constant time whether one node of a forest lies below another.
///
/// Nodes are numbered in preorder, so those below a node have the numbers that directly follow its own.
#[derive(Clone, Debug)]
pub(super) struct Ancestry<I: Idx>(IndexVec<I, Range<u32>>);

impl<I: Idx> Default for Ancestry<I> {
    fn default() -> Self {
        Self(IndexVec::new())
    }
}

impl<I: Idx> Ancestry<I> {
    /// The forest in which `top_down` gives each node with its parent, parents first. All ids are below `count`.
    pub fn new(count: usize, top_down: impl DoubleEndedIterator<Item = (I, Option<I>)> + Clone) -> Self {
        // One more node, which is the parent of every root.
        let forest = I::from_usize(count);
        let mut sizes: IndexVec<I, u32> = index_vec![1; count + 1];
        for (node, parent) in top_down.clone().rev() {
            sizes[parent.unwrap_or(forest)] += sizes[node];
        }
        // A range starts with just its own node, and grows as each child takes the numbers for its subtree.
        let mut ranges: IndexVec<I, Range<u32>> = index_vec![0..0; count + 1];
        for (node, parent) in top_down {
            let around = &mut ranges[parent.unwrap_or(forest)];
            let start = around.end;
            around.end += sizes[node];
            ranges[node] = start..start + 1;
        }
        Self(ranges)
    }

    /// Whether `node` is `ancestor` or lies below it.
    pub fn contains(&self, ancestor: I, node: I) -> bool {
        !self.0[node].is_empty() && self.0[ancestor].contains(&self.0[node].start)
    }
}

/// The immediate dominator of each node of a graph, by the Semi-NCA algorithm of Georgiadis and Tarjan.
///
/// Nodes are named by their places in a depth-first preorder, in which `parents` has the node that discovered each.
pub(super) fn dominators<P: Iterator<Item = usize>>(
    parents: Vec<usize>,
    predecessors: impl Fn(usize) -> P,
) -> Vec<usize> {
    // A node's semidominator is the earliest node with a path to it through later nodes only. For each node that is
    // done, `least` is the earliest semidominator on the tree path from it up to, and without, its `shortcut`.
    let mut semidominators: Vec<usize> = (0..parents.len()).collect();
    let (mut least, mut shortcuts, mut path) = (semidominators.clone(), parents.clone(), Vec::new());
    for node in (1..parents.len()).rev() {
        for from in predecessors(node) {
            // Shorten the path through the nodes that are done, so that it is never walked again.
            path.extend(
                std::iter::successors(Some(from), |&at| Some(shortcuts[at])).take_while(|&at| shortcuts[at] > node),
            );
            while let Some(below) = path.pop() {
                let above = shortcuts[below];
                (least[below], shortcuts[below]) = (least[below].min(least[above]), shortcuts[above]);
            }
            semidominators[node] = semidominators[node].min(least[from]);
        }
        least[node] = semidominators[node];
    }
    // The dominator is the nearest common ancestor of the parent and the semidominator, in the tree built so far.
    let mut dominators = parents;
    for node in 1..dominators.len() {
        while dominators[node] > semidominators[node] {
            dominators[node] = dominators[dominators[node]];
        }
    }
    dominators
}
