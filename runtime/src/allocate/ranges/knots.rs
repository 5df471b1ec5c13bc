//! Gathers the stops that must agree on a register, and works out where each group may lie.

use pipewright_mdl::RegSet;
use smallvec::SmallVec;

use super::build::Ties;
use super::{Affinity, CopyEnd, Knot, Ranges, StopId};
use crate::allocate::constraints::Constraints;
use crate::allocate::price;
use crate::code::Function;

pub(super) fn tie(function: &Function<'_>, ranges: &mut Ranges, mut ties: Ties) {
    for stop in ranges.stops.indices() {
        let (first, part) = (StopId::new(ties.sets.find(stop.index())), ranges.part(stop));
        let new = || Knot { stops: SmallVec::new(), part, starts: RegSet::EMPTY, hole: None, copies: Vec::new() };
        let id = if first == stop { ranges.knots.push(new()) } else { ranges[first].knot };
        ranges.stops[stop].knot = id;
        let knot = &mut ranges.knots[id];
        knot.stops.push(stop);
        knot.part = knot.part.hull(part);
    }
    constrain(function, ranges, &ties);
    for (to, from) in ties.copies {
        attract(ranges, to, from);
        attract(ranges, from, to);
    }
}

fn constrain(function: &Function<'_>, ranges: &mut Ranges, ties: &Ties) {
    let mut constraints = Constraints::of(function);
    for atom in &mut ranges.atoms {
        atom.units = constraints.units(function[atom.part.value].class);
    }
    for knot in &mut ranges.knots {
        knot.starts = constraints.shape(function[knot.part.value].class, knot.part.lane, knot.part.lanes);
        for part in knot.stops.iter().map(|&stop| ranges.atoms[ranges.stops[stop].atom].part) {
            knot.starts &= constraints.runs(part.lanes).shifted_down(part.lane - knot.part.lane);
        }
    }
    for &(stop, class) in &ties.classes {
        let (knot, atom) = (&mut ranges.knots[ranges.stops[stop].knot], &mut ranges.atoms[ranges.stops[stop].atom]);
        knot.starts &= function.machine[class].starts.shifted_down(atom.part.lane - knot.part.lane);
        let narrowed = atom.units & constraints.units(class);
        if !narrowed.is_empty() {
            atom.units = narrowed;
        }
    }
}

fn attract(ranges: &mut Ranges, end: CopyEnd, other: CopyEnd) {
    if let CopyEnd::Stop(stop) = end {
        let affinity = Affinity { lane: ranges.part(stop).lane, other, price: ranges.frequency(stop) * price::COPY };
        ranges.knots[ranges.stops[stop].knot].copies.push(affinity);
    }
}
