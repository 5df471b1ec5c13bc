//! The hazard recogniser: automata that say whether an instruction can issue now.

mod bitsets;

use smallvec::SmallVec;

pub use self::bitsets::*;
use super::{ClassId, Table, UnitId};

/// A machine's automata. An instruction can issue when every one of them accepts it.
///
/// A class visits only the automata that watch its units. That list is its *route*, and classes that behave alike
/// share one. A route is padded to whole *legs* of four look-ups, by repeating its last: most routes then have one leg,
/// and a few spare look-ups cost less than mispredicting their number. The default value accepts everything.
#[derive(Clone, Debug, Default)]
pub struct Automata {
    /// The minimal DFAs.
    pub parts: Table<Automaton>,
    /// The groups of units whose DFA was over budget. They answer the same questions, more slowly.
    pub fallbacks: Table<Fallback>,
    /// By [`ClassId`], its route.
    #[doc(hidden)]
    pub routes: Table<u16>,
    /// Route `r` is `steps[bounds[r]..bounds[r + 1]]`.
    #[doc(hidden)]
    pub bounds: Table<u32>,
    #[doc(hidden)]
    pub steps: Table<Lookup>,
    /// Columns of little-endian `u16`, each of which maps one automaton's states to their successors.
    #[doc(hidden)]
    pub transitions: Table<u8>,
}

/// The minimal DFA for a group of units. State 0 is the empty pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Automaton {
    /// The units that it watches. One that keeps several automata small appears in each.
    pub units: Table<UnitId>,
    /// How many states it has.
    pub states: u32,
    /// The size of its table, which mirror images share.
    pub bytes: u32,
    /// Where the column for the next cycle starts.
    #[doc(hidden)]
    pub advance: u32,
}

/// One look-up on a class's route.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub automaton: u16,
    pub column: u32,
}

type Leg = [Lookup; Automata::LEG];

/// The units that the instructions issued so far still hold.
///
/// It owns no heap memory unless the machine has a fallback, or more than 16 automata.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Occupancy {
    states: SmallVec<[u16; 16]>,
    held: Vec<Held>,
}

impl Clone for Occupancy {
    #[inline]
    fn clone(&self) -> Self {
        let held = if self.held.is_empty() { Vec::new() } else { self.held.clone() };
        Self { states: SmallVec::from_slice(&self.states), held }
    }
}

impl Automata {
    /// The entry of a column for a state in which the class cannot issue.
    pub(crate) const REFUSED: u16 = u16::MAX;

    /// The look-ups in one leg of a route.
    pub(crate) const LEG: usize = 4;

    /// An empty pipeline.
    pub fn idle(&self) -> Occupancy {
        Occupancy {
            states: SmallVec::from_elem(0, self.parts.len()),
            held: self.fallbacks.iter().map(Fallback::idle).collect(),
        }
    }

    /// Whether an instruction of `class` finds its units free in this cycle.
    #[inline(always)]
    pub fn accepts(&self, state: &Occupancy, class: ClassId) -> bool {
        let passes = |leg: &Leg| are_states(self.successors(&state.states, leg));
        self.route(class).iter().fold(true, |all, leg| all & passes(leg))
            & (state.held.is_empty() || self.fallbacks_accept(state, class))
    }

    /// Issues an instruction of `class` if it can, and otherwise leaves `state` as it was.
    #[inline]
    pub fn issue(&self, state: &mut Occupancy, class: ClassId) -> bool {
        let states = state.states.as_mut_slice();
        let ([leg], []) = (self.route(class), &state.held[..]) else { return self.issue_by_legs(state, class) };
        let (current, next) = (leg.map(|step| states[usize::from(step.automaton)]), self.successors(states, leg));
        let is_accepted = are_states(next);
        enter(states, leg, std::hint::select_unpredictable(is_accepted, next, current));
        is_accepted
    }

    /// The same for any route, and with fallbacks.
    fn issue_by_legs(&self, state: &mut Occupancy, class: ClassId) -> bool {
        if !self.accepts(state, class) {
            return false;
        }
        for leg in self.route(class) {
            let next = self.successors(&state.states, leg);
            enter(&mut state.states, leg, next);
        }
        for (fallback, held) in self.fallbacks.iter().zip(&mut state.held) {
            fallback.issue(held, class);
        }
        true
    }

    /// Moves to the next cycle.
    #[inline]
    pub fn advance(&self, state: &mut Occupancy) {
        for (part, current) in self.parts.iter().zip(state.states.as_mut_slice()) {
            *current = self.successor(part.advance, *current);
        }
        for (fallback, held) in self.fallbacks.iter().zip(&mut state.held) {
            fallback.advance(held);
        }
    }

    /// The size of everything that a query reads.
    pub fn table_bytes(&self) -> usize {
        let routes = size_of_val(&*self.routes) + size_of_val(&*self.bounds) + size_of_val(&*self.steps);
        let fallbacks: usize = self.fallbacks.iter().map(Fallback::bytes).sum();
        self.transitions.len() + routes + size_of_val(&*self.parts) + fallbacks
    }

    /// The units that are left to bitsets for want of budget.
    pub fn fallback_units(&self) -> impl Iterator<Item = UnitId> {
        self.fallbacks.iter().flat_map(|fallback| fallback.units.iter().copied())
    }

    #[inline]
    pub(crate) fn route(&self, class: ClassId) -> &[Leg] {
        let Some(&route) = self.routes.get(class.index()) else { return &[] };
        let route = usize::from(route);
        self.steps[self.bounds[route] as usize..self.bounds[route + 1] as usize].as_chunks().0
    }

    #[inline]
    pub(crate) fn successor(&self, column: u32, state: u16) -> u16 {
        u16::from_le_bytes(self.transitions.as_chunks().0[column as usize + usize::from(state)])
    }

    #[inline(always)]
    fn successors(&self, states: &[u16], leg: &Leg) -> [u16; Self::LEG] {
        std::array::from_fn(|step| self.successor(leg[step].column, states[usize::from(leg[step].automaton)]))
    }

    #[cold]
    fn fallbacks_accept(&self, state: &Occupancy, class: ClassId) -> bool {
        self.fallbacks.iter().zip(&state.held).all(|(fallback, held)| fallback.accepts(held, class))
    }
}

/// Whether no automaton refused. It looks at all, which is cheaper than mispredicting which one did.
#[inline(always)]
fn are_states(next: [u16; Automata::LEG]) -> bool {
    next.into_iter().fold(0, u16::max) != Automata::REFUSED
}

#[inline(always)]
fn enter(states: &mut [u16], leg: &Leg, next: [u16; Automata::LEG]) {
    leg.iter().zip(next).for_each(|(step, next)| states[usize::from(step.automaton)] = next);
}
