//! From reservation tables to minimal DFAs.
//!
//! One automaton for a whole machine is the product of its independent resources, so the units are first split into
//! the smallest groups that can decide alone. A group that is over budget is joined with the units that throttle it,
//! or else left to bitsets. Small automata are then merged, to save look-ups. None of this changes what is accepted.

mod budget;
mod collapse;
mod count;
mod dot;
mod explore;
mod factor;
mod interner;
mod layout;
mod merge;
mod minimize;
mod pack;
mod part;
mod split;
#[cfg(test)]
mod tests;
mod throttle;
mod view;

pub use dot::dot;

use self::factor::Limits;
pub(crate) use self::{budget::Budget, count::Given, split::Ties, view::Demands};
use crate::{Automata, Constraint, Reservation};

/// The hazard recogniser for a machine with `unit_count` units, whose classes make these reservations.
///
/// It cannot fail: units whose DFA would cost too much are listed in [`Automata::fallbacks`].
pub fn build(unit_count: usize, reservations: &[&Reservation], constraints: &[Constraint]) -> Automata {
    build_within(Limits::DEFAULT, unit_count, reservations, constraints)
}

fn build_within(limits: Limits, unit_count: usize, classes: &[&Reservation], constraints: &[Constraint]) -> Automata {
    let (reservations, reservation_of) = distinct(classes.iter().copied());
    let demands = Demands::new(unit_count, &reservations, constraints);
    let (parts, unbuilt) = factor::factor(limits, &split::atoms(&demands), &demands);
    pack::pack(&merge::merge(parts), unbuilt, &reservation_of)
}

/// The different items, in order of first appearance, and the position of each item among them.
pub(crate) fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> (Vec<T>, Vec<usize>) {
    let mut seen = rustc_hash::FxHashMap::default();
    let mut kept = Vec::new();
    let position = |item| {
        *seen.entry(item).or_insert_with_key(|item: &T| {
            kept.push(item.clone());
            kept.len() - 1
        })
    };
    let positions = items.into_iter().map(position).collect();
    (kept, positions)
}
