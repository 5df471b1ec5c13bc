//! Numbers the moments of a function, in the order of the code.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use crate::analysis::Cfg;
use crate::code::{self, Block, BlockId, Function};

/// An instruction, or the head or the foot of a block. A pipelined block counts as one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(pub u32);

/// One [`Phase`] of one [`Position`].
pub(super) type Point = u32;

/// What happens at a position, in order. Stores of its results follow before the next position starts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    /// Added copies. Each holds both of its registers here, so they can run in any order.
    Move,
    Reload,
    Read,
    /// A call destroys registers.
    Clobber,
    Write,
}

pub(super) const PHASES: u32 = Phase::Write as u32 + 1;

impl Position {
    pub fn of(point: Point) -> Self {
        Self(point / PHASES)
    }

    pub fn at(self, phase: Phase) -> Point {
        self.0 * PHASES + phase as u32
    }

    /// The first point after it.
    pub fn end(self) -> Point {
        (self.0 + 1) * PHASES
    }

    pub fn points(self) -> Range<Point> {
        self.at(Phase::Move)..self.end()
    }
}

/// The positions of one block.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    pub head: Position,
    /// The last position before which code can be added: the terminator if there is one, and otherwise the foot.
    pub tail: Position,
    pub foot: Position,
    pub frequency: u64,
}

impl Extent {
    /// The position of the instruction at `index`.
    pub fn position(&self, index: usize) -> Position {
        Position(self.head.0 + 1 + index as u32)
    }

    pub fn points(&self) -> Range<Point> {
        self.head.at(Phase::Move)..self.foot.end()
    }
}

#[derive(Debug)]
pub(super) struct Timeline {
    pub extents: IndexVec<BlockId, Extent>,
    /// For each position, its block and the cycle in which it is expected to issue there.
    moments: Vec<(BlockId, u32)>,
    /// Whether a scheduling pass has given cycles to the instructions.
    pub is_timed: bool,
}

impl Timeline {
    pub fn of(function: &Function<'_>, cfg: &Cfg) -> Self {
        let extents = index_vec![Extent::default(); function.blocks.len()];
        let mut timeline = Self { extents, moments: Vec::new(), is_timed: function.phase == code::Phase::Ordered };
        function.layout().for_each(|id| timeline.add(id, &function[id], cfg.frequency(id)));
        timeline
    }

    fn add(&mut self, id: BlockId, block: &Block, frequency: u64) {
        let head = Position(self.moments.len() as u32);
        let mut cycle = 0;
        self.moments.push((id, cycle));
        if block.pipelined.is_some() {
            self.moments.push((id, cycle));
        } else {
            for inst in &block.insts {
                cycle = if self.is_timed { cycle.max(inst.cycle) } else { cycle + 1 };
                self.moments.push((id, cycle));
            }
        }
        let foot = Position(self.moments.len() as u32);
        self.moments.push((id, cycle));
        let is_closed = block.pipelined.is_some() || block.insts.last().is_some_and(|inst| inst.is_terminator());
        self.extents[id] = Extent { head, tail: Position(foot.0 - u32::from(is_closed)), foot, frequency };
    }

    /// The first point after the function.
    pub fn end(&self) -> Point {
        self.moments.len() as u32 * PHASES
    }

    pub fn block(&self, point: Point) -> BlockId {
        self.moments[Position::of(point).0 as usize].0
    }

    pub fn extent(&self, point: Point) -> &Extent {
        &self.extents[self.block(point)]
    }

    pub fn frequency(&self, point: Point) -> u64 {
        self.extent(point).frequency
    }

    pub fn cycle(&self, point: Point) -> u32 {
        self.moments[Position::of(point).0 as usize].1
    }
}
