//! The machine's automata and its issue slots as one table, filled in as it is needed.
//!
//! The product of all the automata is far too large to build, but one block meets only a few of its states, and a
//! search meets them millions of times.

use pipewright_mdl::{ClassId, Machine, Occupancy};
use rustc_hash::FxHashMap;

/// The units and issue slots that are taken, by number. Zero is an empty pipeline.
pub(super) type State = u32;

const UNKNOWN: State = State::MAX;

/// Past this many table entries a search stops.
const MAX_ENTRIES: usize = 1 << 22;

/// What a [`State`] stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Pipeline {
    occupancy: Occupancy,
    /// The issue slots that are taken.
    slots: u8,
    /// The cycles until the last result that is written back in order.
    writeback: u16,
}

pub(super) struct LazyDfa<'m> {
    machine: &'m Machine,
    classes: Vec<ClassId>,
    states: Vec<Pipeline>,
    numbers: FxHashMap<Pipeline, State>,
    /// For each state, that of the next cycle.
    advances: Vec<State>,
    /// For each state and class, the cycles until it can issue, and the state once it has.
    issues: Vec<(u32, State)>,
}

impl<'m> LazyDfa<'m> {
    /// An automaton for instructions of `classes`, which are named by their positions there from now on.
    pub(super) fn new(machine: &'m Machine, classes: Vec<ClassId>) -> Self {
        let (states, numbers, advances, issues) = Default::default();
        let mut dfa = Self { machine, classes, states, numbers, advances, issues };
        dfa.number(Pipeline { occupancy: machine.automata.idle(), slots: 0, writeback: 0 });
        dfa
    }

    /// Issues `class` after `wait` cycles or as soon as it can. Gives the cycles that pass, and the new state.
    #[inline]
    pub(super) fn issue(&mut self, mut state: State, wait: u32, class: u16) -> (u32, State) {
        for _ in 0..wait {
            state = self.advance(state);
            if state == 0 {
                break;
            }
        }
        let entry = state as usize * self.classes.len() + usize::from(class);
        if self.issues[entry].1 == UNKNOWN {
            self.issues[entry] = self.find_issue(state, self.classes[usize::from(class)]);
        }
        (wait + self.issues[entry].0, self.issues[entry].1)
    }

    /// The issue slots that are taken in `state`.
    pub(super) fn slots(&self, state: State) -> u8 {
        self.states[state as usize].slots
    }

    pub(super) fn is_full(&self) -> bool {
        self.issues.len() > MAX_ENTRIES
    }

    /// The states that it has met.
    pub(super) fn size(&self) -> usize {
        self.states.len()
    }

    #[inline]
    fn advance(&mut self, state: State) -> State {
        if self.advances[state as usize] == UNKNOWN {
            self.advances[state as usize] = self.find_advance(state);
        }
        self.advances[state as usize]
    }

    #[cold]
    fn find_advance(&mut self, state: State) -> State {
        let Pipeline { mut occupancy, writeback, .. } = self.states[state as usize].clone();
        self.machine.automata.advance(&mut occupancy);
        self.number(Pipeline { occupancy, slots: 0, writeback: writeback.saturating_sub(1) })
    }

    #[cold]
    fn find_issue(&mut self, mut state: State, class: ClassId) -> (u32, State) {
        let mut wait = 0;
        loop {
            let Pipeline { mut occupancy, slots, writeback } = self.states[state as usize].clone();
            let (first, last) = self.machine[class].writeback.unwrap_or((writeback, writeback));
            let has_room = slots < self.machine.issue_width && first >= writeback;
            if (has_room && self.machine.automata.issue(&mut occupancy, class)) || state == 0 {
                return (wait, self.number(Pipeline { occupancy, slots: slots + 1, writeback: last }));
            }
            (state, wait) = (self.advance(state), wait + 1);
        }
    }

    fn number(&mut self, state: Pipeline) -> State {
        *self.numbers.entry(state).or_insert_with_key(|state| {
            self.states.push(state.clone());
            self.advances.push(UNKNOWN);
            self.issues.extend(std::iter::repeat_n((0, UNKNOWN), self.classes.len()));
            self.states.len() as State - 1
        })
    }
}
