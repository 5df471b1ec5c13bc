//! Live ranges, in the form in which they are spilled and split.
//!
//! A [`SubRange`] is the life of some lanes of a value that no operand divides. Within a block it is a chain of
//! [`UsePoint`]s: the instructions that name it, and the ends of the block. Between two of them lies a *segment*, which
//! goes by the id of the use point that ends it. In a segment the subrange may stay put, change registers, or wait in
//! memory.
//!
//! [`TiedUses`] are the use points that must agree on a register: the subranges of one operand, or the two ends of an
//! edge. So no code is ever needed on an edge. A [`SpillRegion`] is the segments, and the tied uses on the edges between
//! them, that are sent to memory together.

mod build;
mod regions;
mod ties;

use std::ops::{Index, Range};

use index_vec::IndexVec;
use pipewright_mdl::{RegSet, RegUnit};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::points::{Point, ProgramPoints};
use super::{price, remat};
use crate::analysis::{Cfg, Liveness};
use crate::code::{Function, Part, Value};

index_vec::define_index_type! { pub(super) struct SubRangeId = u32; }
index_vec::define_index_type! { pub(super) struct UseId = u32; }
index_vec::define_index_type! { pub(super) struct TiedId = u32; }
index_vec::define_index_type! { pub(super) struct RegionId = u32; }

/// A segment, by the use point that ends it.
pub(super) type SegmentId = UseId;

/// The live ranges of one function.
#[derive(Debug, Default)]
pub(super) struct Ranges {
    pub program: ProgramPoints,
    pub subranges: IndexVec<SubRangeId, SubRange>,
    /// In the order of the code.
    pub uses: IndexVec<UseId, UsePoint>,
    pub tied: IndexVec<TiedId, TiedUses>,
    pub regions: IndexVec<RegionId, SpillRegion>,
    /// When the function itself holds each unit: fixed values, and what calls destroy.
    pub fixed: Vec<(RegUnit, Range<Point>)>,
    /// A use point of each operand that has no register, outside pipelined blocks, in the order of the code.
    pub operands: Vec<UseId>,
    /// A use point of each input, and then of each output, that has no register.
    pub inputs_and_outputs: Vec<UseId>,
    /// A use point of each value without a register that pipelined blocks name.
    pub pipelined: FxHashMap<Value, UseId>,
    /// The edges of the control-flow graph, as an entry and an exit that leads to it. Sorted.
    edges: Vec<(UseId, UseId)>,
}

/// The life of lanes of one value that are always named together.
#[derive(Debug)]
pub(super) struct SubRange {
    pub part: Part,
    /// The units that its class and all of its operands allow.
    pub units: RegSet,
    /// If it is a constant that can be rematerialised, the use points of the instructions that compute it.
    pub remat: SmallVec<[UseId; remat::MAX_STEPS]>,
    /// From its first point to its last.
    pub hull: Range<Point>,
}

/// A place at which a subrange is in a register, unless it lies within a spill region.
#[derive(Debug)]
pub(super) struct UsePoint {
    pub subrange: SubRangeId,
    pub kind: UseKind,
    pub points: Range<Point>,
    /// Whether the subrange may get new contents here.
    pub writes: bool,
    /// The use point in this block whose contents it needs.
    pub previous: Option<UseId>,
    /// The one that has it as its `previous`.
    pub next: Option<UseId>,
    /// The nearest of its chain, itself included, that writes or is an entry.
    pub source: UseId,
    pub tied: TiedId,
    /// The region of the segment before it. There is none if that is empty, and then both of its ends are tied.
    pub region: Option<RegionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UseKind {
    /// The start of a block.
    Entry {
        /// Whether a store that is needed later is better made here than in the blocks before.
        takes_store: bool,
        /// Whether the loop around the block changes the subrange.
        varies: bool,
    },
    /// An instruction, or a pipelined block.
    Operand,
    /// The end of a block, from its terminator on.
    Exit,
}

/// Use points of one value whose lanes keep their distances.
#[derive(Debug)]
pub(super) struct TiedUses {
    pub uses: SmallVec<[UseId; 4]>,
    /// The lanes that they span.
    pub part: Part,
    /// Where the first of those lanes may lie.
    pub starts: RegSet,
    /// The region that they lie within, if they only join blocks and so need no register.
    pub region: Option<RegionId>,
    pub copies: Vec<Affinity>,
}

/// A copy that vanishes if `lane` of the value gets the register of `other`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Affinity {
    pub lane: u8,
    pub other: CopyEnd,
    pub price: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CopyEnd {
    Fixed(RegUnit),
    /// The first lane of this use point.
    Use(UseId),
}

/// A connected part of one subrange in which nothing names it.
#[derive(Debug, Default)]
pub(super) struct SpillRegion {
    pub segments: SmallVec<[SegmentId; 2]>,
    pub tied: SmallVec<[TiedId; 2]>,
    /// The regions outside its loop that meet it at its tied uses, and so must be in memory when it is.
    pub outer: SmallVec<[RegionId; 2]>,
    /// The price of the reloads at its ends.
    pub price: u64,
}

impl Ranges {
    pub fn of(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> Self {
        let (mut ranges, demands) = build::chains(function, cfg, liveness);
        ties::tie(function, &mut ranges, demands);
        regions::find(function, cfg, &mut ranges);
        ranges
    }

    /// The subrange that `at` is a use point of.
    pub fn subrange(&self, at: UseId) -> &SubRange {
        &self.subranges[self[at].subrange]
    }

    /// The lanes of `at`.
    pub fn part(&self, at: UseId) -> Part {
        self.subrange(at).part
    }

    /// The points of `segment`.
    pub fn segment(&self, segment: SegmentId) -> Range<Point> {
        let end = self[segment].points.start;
        self[segment].previous.map_or(end, |previous| self[previous].points.end)..end
    }

    /// The use points of each of `tied`.
    pub fn uses_of<'a>(&'a self, tied: &'a [TiedId]) -> impl Iterator<Item = UseId> + Clone + 'a {
        tied.iter().flat_map(|&id| &self[id].uses).copied()
    }

    /// The segments on either side of `at` that can be spilled or split, each with the use point at its other end.
    pub fn segments_at(&self, at: UseId) -> impl Iterator<Item = (SegmentId, UseId)> + '_ {
        let (before, after) = (self[at].previous.map(|other| (at, other)), self[at].next.map(|next| (next, next)));
        before.into_iter().chain(after).filter(|&(segment, _)| self[segment].region.is_some())
    }

    /// The frequency of the block of `at`, which is also that of the segment before it.
    pub fn frequency(&self, at: UseId) -> u64 {
        self.program.frequency(self[at].points.start)
    }

    /// The price of getting the subrange back at the end of `segment`.
    pub fn reload_price(&self, segment: SegmentId) -> u64 {
        let steps = self.subrange(segment).remat.len() as u64;
        self.frequency(segment) * if steps == 0 { price::RELOAD } else { steps * price::REMAT }
    }

    /// The use point whose contents a spill of `segment` has to store, and the price of that.
    pub fn store_for(&self, segment: SegmentId) -> (UseId, u64) {
        let source = self[self[segment].previous.unwrap_or(segment)].source;
        let frequency = match self[source].kind {
            _ if !self.subrange(segment).remat.is_empty() => 0,
            // The store will be made outside the loop, where the subrange is written.
            UseKind::Entry { varies: false, .. } => 1,
            _ => self.frequency(source),
        };
        (source, frequency * price::STORE)
    }

    /// The exits that lead to `entry`.
    pub fn exits_before(&self, entry: UseId) -> impl Iterator<Item = UseId> + '_ {
        let first = self.edges.partition_point(|&(to, _)| to < entry);
        self.edges[first..].iter().take_while(move |&&(to, _)| to == entry).map(|&(_, exit)| exit)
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
    SubRangeId => SubRange: subranges;
    UseId => UsePoint: uses;
    TiedId => TiedUses: tied;
    RegionId => SpillRegion: regions;
}
