//! One version of a loop, as blocks that have no place in a function yet.

use super::{emit, unroll};
use crate::Lowering;
use crate::code::{BlockId, Function, Inst, Origin, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// So many stages. There is a block for each, of which the last is the kernel, and then one fewer to drain it.
    Stages(usize),
    /// So many iterations together. The blocks are the set-up, the plain loop, the test before it, and the kernel.
    Unrolled(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Blocks {
    pub shape: Shape,
    /// Their branches have no targets yet.
    pub insts: Vec<Vec<Inst>>,
}

impl Blocks {
    /// The loop as it is.
    pub fn plain(insts: &[Inst]) -> Self {
        Self { shape: Shape::Stages(1), insts: vec![insts.to_vec()] }
    }

    pub fn stages(&self) -> usize {
        if let Shape::Stages(count) = self.shape { count } else { 1 }
    }

    /// Those of one trip of the kernel.
    pub fn iterations(&self) -> usize {
        if let Shape::Unrolled(count) = self.shape { count } else { 1 }
    }

    /// The position of the kernel.
    pub fn kernel(&self) -> usize {
        if let Shape::Stages(count) = self.shape { count - 1 } else { self.insts.len() - 1 }
    }

    /// The positions of the blocks that run in so many `iterations`, if those leave no remainder.
    pub fn path(&self, iterations: usize) -> Vec<usize> {
        let runs = |position: usize| match self.shape {
            _ if position == self.kernel() => (iterations + 1 - self.stages()) / self.iterations(),
            Shape::Unrolled(_) if position == 1 => 0,
            _ => 1,
        };
        (0..self.insts.len()).flat_map(|position| std::iter::repeat_n(position, runs(position))).collect()
    }

    /// The copies that the kernel has gained.
    pub fn copies(&self) -> u32 {
        self.insts[self.kernel()].iter().filter(|inst| inst.origin == Origin::Added(Reason::Lifetime)).count() as u32
    }

    /// These blocks as they now are in `function`, where [`Self::install`] gave them the `ids`.
    pub fn reordered(&self, function: &Function<'_>, ids: &[BlockId]) -> Self {
        Self { shape: self.shape, insts: ids.iter().map(|&id| function[id].insts.clone()).collect() }
    }

    /// Puts them in the place of the loop at `head`, and returns the block of each.
    pub fn install(self, function: &mut Function<'_>, lowering: &dyn Lowering, head: BlockId) -> Option<Vec<BlockId>> {
        let jump = Inst { origin: Origin::Added(Reason::LoopControl), ..lowering.branch(function, head)? };
        match self.shape {
            Shape::Stages(stages) => Some(emit::install(function, head, self.insts, stages, &jump)),
            Shape::Unrolled(factor) => unroll::install(function, head, self.insts, factor, &jump),
        }
    }
}
