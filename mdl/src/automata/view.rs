//! What a machine looks like from one group of its units.

use super::distinct;
use super::layout::Layout;
use crate::{Alternative, Bitsets, Constraint, Reservation, UnitId, Use};

/// A reservation's distinct alternatives, without the units of other groups.
pub(super) type Restricted = Vec<Vec<Use>>;

/// Something about each of a few reservations, sorted by their positions in [`Demands::reservations`].
pub(super) type ByReservation<T> = Vec<(usize, T)>;

/// All that a machine asks of its units.
pub(crate) struct Demands<'a> {
    pub(super) reservations: &'a [&'a Reservation],
    pub(super) constraints: &'a [Constraint],
    /// By unit, the reservations that can take it.
    pub(super) takers: Vec<Vec<usize>>,
}

/// The demands on one group of units.
pub(super) struct View {
    pub units: Vec<UnitId>,
    /// Its needs are distinct and sorted, so that mirror images are equal.
    pub bitsets: Bitsets,
    /// Positions among the needs, for the reservations that take any of the units.
    pub needs: ByReservation<usize>,
}

impl<'a> Demands<'a> {
    pub fn new(unit_count: usize, reservations: &'a [&'a Reservation], constraints: &'a [Constraint]) -> Self {
        let mut takers = vec![Vec::new(); unit_count];
        for (index, reservation) in reservations.iter().enumerate() {
            for slot in reservation.alternatives.iter().flat_map(|alternative| alternative.uses.iter()) {
                if takers[slot.unit.index()].last() != Some(&index) {
                    takers[slot.unit.index()].push(index);
                }
            }
        }
        Self { reservations, constraints, takers }
    }

    /// The reservations that take any of `units`, which is sorted, as those see them.
    pub(super) fn restrict(&self, units: &[UnitId]) -> ByReservation<Restricted> {
        let mut takers: Vec<_> = units.iter().flat_map(|unit| &self.takers[unit.index()]).copied().collect();
        takers.sort_unstable();
        takers.dedup();
        let mut inside = vec![false; self.takers.len()];
        units.iter().for_each(|unit| inside[unit.index()] = true);
        let visible =
            |whole: &Alternative| whole.uses.iter().copied().filter(|slot| inside[slot.unit.index()]).collect();
        let restricted = |index: usize| (index, distinct(self.reservations[index].alternatives.iter().map(visible)).0);
        takers.into_iter().map(restricted).collect()
    }

    pub(super) fn view(&self, units: Vec<UnitId>) -> View {
        let seen = self.restrict(&units);
        let (kinds, kind_of) = distinct(seen.iter().map(|(index, seen)| (seen, self.reservations[*index].choice)));
        let layout = Layout::new(kinds.iter().map(|&(seen, _)| seen), self.constraints, &[]);
        let mut each: Vec<_> = kinds.iter().map(|&(seen, choice)| layout.need(seen, choice)).collect();
        each.iter_mut().filter(|need| need.open).for_each(|need| need.claims.to_mut().sort());
        let mut sorted = each.clone();
        sorted.sort();
        sorted.dedup();
        let positions: Vec<_> = each.iter().map(|need| sorted.partition_point(|other| other < need)).collect();
        let needs = seen.iter().zip(kind_of).map(|((index, _), kind)| (*index, positions[kind])).collect();
        View { units, bitsets: layout.bitsets(sorted), needs }
    }
}
