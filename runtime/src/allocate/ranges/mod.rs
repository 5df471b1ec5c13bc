//! Live ranges, in the form in which they are spilled and split.
//!
//! An [`Atom`] is a run of lanes that no operand divides. Within a block its life is a chain of [`Stop`]s: the
//! instructions that name it, and the ends of the block. Between two stops lies a *gap*, known by the stop that ends
//! it. In a gap the atom may stay put, change registers, or wait in memory.
//!
//! A [`Knot`] is the stops that must agree on a register: the atoms of one operand, or the two ends of an edge. So no
//! code is ever needed on an edge. A [`Hole`] is the gaps, and the knots on edges between them, that go to memory
//! together.

mod build;
mod holes;
mod knots;

use std::ops::{Index, Range};

use index_vec::IndexVec;
use pipewright_mdl::{RegSet, RegUnit};
use smallvec::SmallVec;

use super::price;
use super::timeline::{Point, Timeline};
use crate::analysis::{Cfg, Liveness};
use crate::code::{Function, Part};

index_vec::define_index_type! { pub(super) struct AtomId = u32; }
index_vec::define_index_type! { pub(super) struct StopId = u32; }
index_vec::define_index_type! { pub(super) struct KnotId = u32; }
index_vec::define_index_type! { pub(super) struct HoleId = u32; }

#[derive(Debug)]
pub(super) struct Ranges {
    pub timeline: Timeline,
    pub atoms: IndexVec<AtomId, Atom>,
    /// In the order of the code.
    pub stops: IndexVec<StopId, Stop>,
    pub knots: IndexVec<KnotId, Knot>,
    pub holes: IndexVec<HoleId, Hole>,
    /// When the function itself holds each unit: fixed values, and what calls destroy.
    pub fixed: Vec<(RegUnit, Range<Point>)>,
    /// A stop of each operand that has no register, outside pipelined blocks, in the order of the code.
    pub operands: Vec<StopId>,
    /// A stop of each input, and then of each output, that has no register.
    pub ends: Vec<StopId>,
    /// A stop of each value without a register that pipelined blocks name, sorted by value.
    pub pipelined: Vec<StopId>,
    /// The edges of the control-flow graph, as an entry stop and an exit stop that leads to it. Sorted.
    pub edges: Vec<(StopId, StopId)>,
}

/// Lanes of one value that are always named together.
#[derive(Debug)]
pub(super) struct Atom {
    pub part: Part,
    /// The units that its class and all of its operands allow.
    pub units: RegSet,
    /// The stops of the instructions that compute it, if it is a constant that they can compute again.
    pub recipe: SmallVec<[StopId; 2]>,
    /// From its first point to its last.
    pub hull: Range<Point>,
}

/// A place at which an atom is in a register, unless it belongs to a hole.
#[derive(Debug)]
pub(super) struct Stop {
    pub atom: AtomId,
    pub kind: StopKind,
    pub points: Range<Point>,
    /// Whether the atom may get new contents here.
    pub writes: bool,
    /// The stop in this block whose contents it needs.
    pub previous: Option<StopId>,
    pub next: Option<StopId>,
    /// The nearest stop of its chain, itself included, that writes or is an entry.
    pub source: StopId,
    pub knot: KnotId,
    /// The hole of the gap before it. Without one, that gap is empty and within a knot.
    pub hole: Option<HoleId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopKind {
    /// The start of a block.
    Entry {
        /// Whether a store that is needed later is better made here than in the blocks before.
        takes_store: bool,
        /// Whether the loop around the block changes the atom.
        varies: bool,
    },
    /// An instruction, or a pipelined block.
    Operand,
    /// The end of a block, from its terminator on.
    Exit,
}

/// Stops of one value whose lanes keep their distances.
#[derive(Debug)]
pub(super) struct Knot {
    pub stops: SmallVec<[StopId; 4]>,
    /// The lanes that its stops span.
    pub part: Part,
    /// Where the first of those lanes may lie.
    pub starts: RegSet,
    /// The hole that it belongs to, if nothing needs it in a register.
    pub hole: Option<HoleId>,
    pub copies: Vec<Affinity>,
}

/// A copy that vanishes if `lane` of a knot's value gets the register of `other`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Affinity {
    pub lane: u8,
    pub other: CopyEnd,
    pub price: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CopyEnd {
    Fixed(RegUnit),
    /// The first lane of this stop.
    Stop(StopId),
}

/// A connected stretch of one atom's life in which nothing names it.
#[derive(Debug, Default)]
pub(super) struct Hole {
    pub gaps: SmallVec<[StopId; 2]>,
    pub knots: SmallVec<[KnotId; 2]>,
    /// The holes outside its loop that meet it at its knots, and so must be in memory when it is.
    pub outer: SmallVec<[HoleId; 2]>,
    /// The price of the reloads at its ends.
    pub price: u64,
}

impl Ranges {
    pub fn of(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> Self {
        let (mut ranges, ties) = build::chains(function, cfg, liveness);
        knots::tie(function, &mut ranges, ties);
        holes::find(function, cfg, &mut ranges);
        ranges
    }

    /// The lanes of `stop`.
    pub fn part(&self, stop: StopId) -> Part {
        self.atoms[self[stop].atom].part
    }

    /// The points of the gap that ends at `stop`.
    pub fn gap(&self, stop: StopId) -> Range<Point> {
        let start = self[stop].points.start;
        self[stop].previous.map_or(start, |previous| self[previous].points.end)..start
    }

    /// The gaps on either side of `stop` that can be spilled or split, each with the stop at its other end.
    pub fn gaps_at(&self, stop: StopId) -> impl Iterator<Item = (StopId, StopId)> + '_ {
        let (before, after) =
            (self[stop].previous.map(|other| (stop, other)), self[stop].next.map(|next| (next, next)));
        before.into_iter().chain(after).filter(|&(gap, _)| self[gap].hole.is_some())
    }

    pub fn frequency(&self, stop: StopId) -> u64 {
        self.timeline.frequency(self[stop].points.start)
    }

    /// The price of getting the atom back at the end of `gap`.
    pub fn reload_price(&self, gap: StopId) -> u64 {
        let steps = self.atoms[self[gap].atom].recipe.len() as u64;
        self.frequency(gap) * if steps == 0 { price::RELOAD } else { steps * price::RECOMPUTE }
    }

    /// The stop whose contents a spill of `gap` has to store, and the price of that.
    pub fn store_for(&self, gap: StopId) -> (StopId, u64) {
        let source = self[self[gap].previous.unwrap_or(gap)].source;
        let frequency = match self[source].kind {
            _ if !self.atoms[self[gap].atom].recipe.is_empty() => 0,
            StopKind::Entry { varies: false, .. } => 1,
            _ => self.frequency(source),
        };
        (source, frequency * price::STORE)
    }

    /// The exit stops that lead to `entry`.
    pub fn exits_before(&self, entry: StopId) -> impl Iterator<Item = StopId> + '_ {
        let first = self.edges.partition_point(|&(own, _)| own < entry);
        self.edges[first..].iter().take_while(move |&&(own, _)| own == entry).map(|&(_, exit)| exit)
    }
}

macro_rules! index {
    ($($id:ty => $item:ty: $field:ident;)*) => {$(
        impl Index<$id> for Ranges {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$field[id]
            }
        }
    )*};
}

index! {
    AtomId => Atom: atoms;
    StopId => Stop: stops;
    KnotId => Knot: knots;
    HoleId => Hole: holes;
}
