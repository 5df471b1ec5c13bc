//! Numbers the points of a function, in the order of the code.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use crate::analysis::Cfg;
use crate::code::{BlockId, Function, Inst, Phase};

/// An instruction, or the head or the foot of a block. A pipelined block counts as one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(pub u32);

/// A program point: one [`Slot`] of one [`Position`].
pub(super) type Point = u32;

/// What happens at a position, in order. Stores of its results follow before the next position starts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    /// Added copies. Each holds both of its registers here, so they can run in any order.
    Move,
    /// Reloads of the instruction's inputs.
    Reload,
    /// It reads its inputs. An early result takes its register here already, and so can share none with them.
    Read,
    /// A call destroys registers.
    Clobber,
    /// It writes its results.
    Write,
}

/// The points of one position.
pub(super) const SLOTS: u32 = Slot::Write as u32 + 1;

impl Position {
    pub fn of(point: Point) -> Self {
        Self(point / SLOTS)
    }

    pub fn at(self, slot: Slot) -> Point {
        self.0 * SLOTS + slot as u32
    }

    /// The first point after it.
    pub fn end(self) -> Point {
        (self.0 + 1) * SLOTS
    }

    pub fn points(self) -> Range<Point> {
        self.at(Slot::Move)..self.end()
    }
}

/// The positions of one block.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    /// The position before its first instruction.
    pub head: Position,
    /// The last position before which code can be added: the terminator if there is one, and otherwise the foot.
    pub tail: Position,
    /// The position after its last instruction.
    pub foot: Position,
    /// Its [`Cfg::frequency`].
    pub frequency: u64,
}

impl Extent {
    /// The position of the instruction at `index`.
    pub fn position(&self, index: usize) -> Position {
        Position(self.head.0 + 1 + index as u32)
    }

    pub fn points(&self) -> Range<Point> {
        self.head.at(Slot::Move)..self.foot.end()
    }
}

/// The numbering of one function.
#[derive(Debug, Default)]
pub(super) struct ProgramPoints {
    pub extents: IndexVec<BlockId, Extent>,
    /// For each position, its block and the cycle in which it is expected to issue there. Within a block, cycles never
    /// fall.
    positions: Vec<(BlockId, u32)>,
}

impl ProgramPoints {
    pub fn of(function: &Function<'_>, cfg: &Cfg) -> Self {
        let (mut extents, mut positions) = (index_vec![Extent::default(); function.blocks.len()], Vec::new());
        for id in function.layout() {
            let (block, head, mut cycle) = (&function[id], Position(positions.len() as u32), 0);
            positions.push((id, cycle));
            if block.pipelined.is_some() {
                positions.push((id, cycle));
            } else {
                for inst in &block.insts {
                    // Code that no pass has ordered is taken to issue one instruction a cycle.
                    cycle = if function.phase == Phase::Ordered { cycle.max(inst.cycle) } else { cycle + 1 };
                    positions.push((id, cycle));
                }
            }
            let foot = Position(positions.len() as u32);
            positions.push((id, cycle));
            let is_closed = block.pipelined.is_some() || block.insts.last().is_some_and(Inst::is_terminator);
            let tail = Position(foot.0 - u32::from(is_closed));
            extents[id] = Extent { head, tail, foot, frequency: cfg.frequency(id) };
        }
        Self { extents, positions }
    }

    /// The first point after the function.
    pub fn end(&self) -> Point {
        self.positions.len() as u32 * SLOTS
    }

    /// How many of `size` units are left at each point, when each of `taken` holds some of them over its points.
    pub fn room(&self, size: usize, taken: impl IntoIterator<Item = (Range<Point>, u8)>) -> Vec<i32> {
        // Note where the room changes, and then add the changes up.
        let mut room = vec![0; self.end() as usize + 1];
        room[0] = size as i32;
        for (points, units) in taken {
            room[points.start as usize] -= i32::from(units);
            room[points.end as usize] += i32::from(units);
        }
        for point in 1..room.len() {
            room[point] += room[point - 1];
        }
        room
    }

    pub fn block(&self, point: Point) -> BlockId {
        self.positions[Position::of(point).0 as usize].0
    }

    pub fn extent(&self, point: Point) -> &Extent {
        &self.extents[self.block(point)]
    }

    pub fn frequency(&self, point: Point) -> u64 {
        self.extent(point).frequency
    }

    pub fn cycle(&self, point: Point) -> u32 {
        self.positions[Position::of(point).0 as usize].1
    }
}
