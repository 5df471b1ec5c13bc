//! The pressure along a sequence of instructions, kept up to date in logarithmic time as they are taken out of it.

use super::sets::Counts;

/// Stands for the highest pressure of a run that has no instruction left. It is half of the least number, so
/// that changes can be added to it without overflow.
const NONE: i32 = i32::MIN / 2;

/// A run of positions. Its pressures are relative to that at its start.
#[derive(Clone, Copy)]
struct Summary {
    /// The change from its start to its end.
    change: i32,
    /// The highest pressure before any of its instructions.
    highest: i32,
    /// The first position that has it.
    peak: u32,
}

impl Summary {
    const EMPTY: Self = Self { change: 0, highest: NONE, peak: 0 };

    /// This run, followed by `next`.
    #[inline]
    fn then(self, next: Self) -> Self {
        let later = self.change + next.highest;
        let (highest, peak) = if later > self.highest { (later, next.peak) } else { (self.highest, self.peak) };
        Self { change: self.change + next.change, highest, peak }
    }
}

/// For each set, a segment tree over the positions, with its root at 1. The position after the last instruction is the block's end.
pub(super) struct Profile {
    trees: Vec<Summary>,
    leaves: usize,
}

impl Profile {
    /// The profile of instructions that change the pressure in the first `sets` by `changes`.
    pub(super) fn new(sets: usize, changes: &[Counts]) -> Self {
        let leaves = (changes.len() + 1).next_power_of_two();
        let mut trees = vec![Summary::EMPTY; sets * 2 * leaves];
        for (set, tree) in trees.chunks_exact_mut(2 * leaves).enumerate() {
            for (position, change) in changes.iter().map(|change| change.0[set]).chain([0]).enumerate() {
                tree[leaves + position] = Summary { change, highest: 0, peak: position as u32 };
            }
            for index in (1..leaves).rev() {
                tree[index] = tree[2 * index].then(tree[2 * index + 1]);
            }
        }
        Self { trees, leaves }
    }

    /// Takes out the instruction at `position`.
    pub(super) fn remove(&mut self, position: usize) {
        for tree in self.trees.chunks_exact_mut(2 * self.leaves) {
            replace(tree, self.leaves + position, Summary::EMPTY);
        }
    }

    /// Makes the instruction at `position` free `lanes` more.
    pub(super) fn free(&mut self, position: usize, lanes: Counts) {
        for (tree, lanes) in self.trees.chunks_exact_mut(2 * self.leaves).zip(lanes.0).filter(|entry| entry.1 != 0) {
            let leaf = tree[self.leaves + position];
            replace(tree, self.leaves + position, Summary { change: leaf.change - lanes, ..leaf });
        }
    }

    /// How far the pressure in `set` rises above that at the start, and the first position where it is that high.
    #[inline]
    pub(super) fn peak(&self, set: usize) -> (i32, u32) {
        let whole = self.trees[set * 2 * self.leaves + 1];
        (whole.highest, whole.peak)
    }

    /// How far it rises before the instruction at `position`.
    pub(super) fn rise_before(&self, set: usize, position: usize) -> i32 {
        let tree = &self.trees[set * 2 * self.leaves..];
        let mut index = self.leaves + position;
        let mut run = tree[index];
        // On the way up from the leaf, each left sibling is the run that comes directly before what has been summed.
        while index > 1 {
            if index % 2 == 1 {
                run = tree[index - 1].then(run);
            }
            index /= 2;
        }
        run.highest
    }
}

/// Puts `leaf` at `index`, and brings its ancestors up to date.
#[inline]
fn replace(tree: &mut [Summary], mut index: usize, leaf: Summary) {
    tree[index] = leaf;
    while index > 1 {
        index /= 2;
        tree[index] = tree[2 * index].then(tree[2 * index + 1]);
    }
}
