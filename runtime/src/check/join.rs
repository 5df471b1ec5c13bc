//! What is known at an anchor, whichever path led there.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::hazards::Underway;
use super::store::{Place, Side};
use super::terms::{Kind, Term, Terms};
use crate::code::BlockId;

/// Both programs at an anchor. A register or a slot that is not listed holds what it held on entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    pub places: BTreeMap<(Side, Place), Term>,
    pub underway: Underway,
}

/// Both programs at the end of one path.
#[derive(Clone, Debug, Default)]
pub(super) struct Arrival {
    pub state: State,
    /// The terms that a counted loop's trip count settles, with what they then are.
    pub canonical: FxHashMap<Term, Term>,
}

/// The state in which two places are equal, or a fixed distance apart, if they are so in every one of `arrivals`.
pub(super) fn join<'a>(anchor: BlockId, arrivals: impl Iterator<Item = &'a Arrival>, terms: &mut Terms) -> State {
    let arrivals: Vec<&Arrival> = arrivals.collect();
    let Some((first, others)) = arrivals.split_first() else { return State::default() };
    let mut underway = first.state.underway.clone();
    others.iter().for_each(|other| underway.merge(&other.state.underway));

    let places: BTreeSet<(Side, Place)> =
        arrivals.iter().flat_map(|arrival| arrival.state.places.keys().copied()).collect();
    let mut columns: Vec<Column> = places.into_iter().filter_map(|place| Column::of(place, &arrivals, terms)).collect();
    // A place that holds one term on all paths keeps it, and lends its name to those that only equal it.
    columns.sort_by_key(|column| column.fixed.is_none());

    let mut names: FxHashMap<Vec<Term>, Term> = FxHashMap::default();
    let mut places = BTreeMap::new();
    for Column { place, fixed, shape, offset } in columns {
        let count = names.len() as u32;
        let is_uniform = shape.iter().all(|&term| term == shape[0]);
        // The first place gets a new symbol bare. An offset taken from a back edge would grow with every visit.
        let fresh = |shape: &Vec<Term>| {
            if is_uniform {
                return shape[0];
            }
            let term = fixed.unwrap_or_else(|| terms.node(Kind::Joined(anchor, count), &[]));
            terms.plus(term, offset.wrapping_neg())
        };
        let name = *names.entry(shape).or_insert_with_key(fresh);
        places.insert(place, fixed.unwrap_or_else(|| terms.plus(name, offset)));
    }
    State { places, underway }
}

/// What one place holds on each path.
struct Column {
    place: (Side, Place),
    /// Its term, if that is the same on all of them.
    fixed: Option<Term>,
    /// Its canonical terms, less `offset`, so that the first has none.
    shape: Vec<Term>,
    offset: i64,
}

impl Column {
    fn of(place: (Side, Place), arrivals: &[&Arrival], terms: &mut Terms) -> Option<Self> {
        let held =
            arrivals.iter().map(|arrival| arrival.state.places.get(&place).copied().or_else(|| place.1.initial(terms)));
        let held: Vec<Term> = held.collect::<Option<_>>()?;
        let fixed = held.first().copied().filter(|first| held.iter().all(|term| term == first));
        let canonical = held.iter().zip(arrivals).map(|(term, arrival)| *arrival.canonical.get(term).unwrap_or(term));
        let offset = canonical.clone().next()?.offset;
        let shape = canonical.map(|term| terms.plus(term, offset.wrapping_neg())).collect();
        Some(Self { place, fixed, shape, offset })
    }
}
