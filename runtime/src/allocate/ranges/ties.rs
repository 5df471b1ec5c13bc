//! Gathers the use points that must agree on a register, and works out where each group may lie.

use pipewright_mdl::{RegClassId, RegSet};
use smallvec::SmallVec;

use super::{Affinity, CopyEnd, Ranges, TiedUses, UseId};
use crate::allocate::constraints::Constraints;
use crate::allocate::price;
use crate::analysis::UnionFind;
use crate::code::Function;

/// What the instructions and the edges ask of the use points.
#[derive(Default)]
pub(super) struct Demands {
    /// The use points that must agree.
    pub sets: UnionFind,
    /// An operand's first use point, and the class in which it must start.
    pub classes: Vec<(UseId, RegClassId)>,
    /// The two ends of each copy.
    pub copies: Vec<(CopyEnd, CopyEnd)>,
}

/// Makes the tied uses of `ranges`.
pub(super) fn tie(function: &Function<'_>, ranges: &mut Ranges, mut demands: Demands) {
    for at in ranges.uses.indices() {
        // The first member of a set stands for it, so the others find their group made.
        let (first, part) = (UseId::new(demands.sets.find(at.index())), ranges.part(at));
        let new = || TiedUses { uses: SmallVec::new(), part, starts: RegSet::EMPTY, region: None, copies: Vec::new() };
        let id = if first == at { ranges.tied.push(new()) } else { ranges[first].tied };
        ranges.uses[at].tied = id;
        let tied = &mut ranges.tied[id];
        debug_assert_eq!(tied.part.value, part.value, "only lanes of one value are tied");
        tied.uses.push(at);
        tied.part = tied.part.hull(part);
    }
    constrain(function, ranges, &demands);
    for (end, other) in demands.copies.into_iter().flat_map(|(to, from)| [(to, from), (from, to)]) {
        if let CopyEnd::Use(at) = end {
            let affinity = Affinity { lane: ranges.part(at).lane, other, price: ranges.frequency(at) * price::COPY };
            ranges.tied[ranges.uses[at].tied].copies.push(affinity);
        }
    }
}

/// Sets [`TiedUses::starts`], which assignment obeys, and [`SubRange::units`](super::SubRange::units), by which
/// spilling counts.
fn constrain(function: &Function<'_>, ranges: &mut Ranges, demands: &Demands) {
    let mut constraints = Constraints::of(function);
    for subrange in &mut ranges.subranges {
        subrange.units = constraints.units(function[subrange.part.value].class);
    }
    // A group lies as the value's class allows. Only the lanes that it really names have to be allocatable.
    for tied in &mut ranges.tied {
        tied.starts = constraints.shape(function[tied.part.value].class, tied.part.lane, tied.part.lanes);
        for part in tied.uses.iter().map(|&at| ranges.subranges[ranges.uses[at].subrange].part) {
            tied.starts &= constraints.runs(part.lanes).shifted_down(part.lane - tied.part.lane);
        }
    }
    for &(at, class) in &demands.classes {
        let at = &ranges.uses[at];
        let (tied, subrange) = (&mut ranges.tied[at.tied], &mut ranges.subranges[at.subrange]);
        tied.starts &= function.machine[class].starts.shifted_down(subrange.part.lane - tied.part.lane);
        // Operands whose classes have nothing in common are served by a split, and the subrange counts in the first.
        let narrowed = subrange.units & constraints.units(class);
        if !narrowed.is_empty() {
            subrange.units = narrowed;
        }
    }
}
