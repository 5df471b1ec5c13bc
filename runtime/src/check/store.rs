//! What one program holds in its registers and its frame.

use std::collections::BTreeMap;

use pipewright_mdl::RegUnit;
use rustc_hash::FxHashMap;

use super::terms::{Kind, Term, Terms};
use crate::code::{BlockId, Function, Part, Value};

/// The widest lane, in bytes, that a frame slot can hold.
const WIDEST: i64 = 256;

/// One of the two programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Side {
    Source,
    Result,
}

/// Somewhere that holds one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Place {
    Unit(RegUnit),
    /// A lane of a value that has no register.
    Lane(Value, u8),
    /// So many bytes at an address in the frame.
    Slot(Term, u16),
}

impl Place {
    /// The places of `part`, lowest first.
    pub fn of(function: &Function<'_>, part: Part) -> impl Iterator<Item = Self> + Clone + use<> {
        let first = function[part.value].register;
        part.range().map(move |lane| first.map_or(Self::Lane(part.value, lane), |first| Self::Unit(first.plus(lane))))
    }

    /// What it held when the function was entered, if that can be named.
    pub fn initial(self, terms: &mut Terms) -> Option<Term> {
        match self {
            Self::Unit(unit) => Some(terms.node(Kind::Unit(unit), &[])),
            Self::Slot(address, bytes) => Some(terms.node(Kind::Slot, &[address, terms.constant(bytes.into())])),
            Self::Lane(..) => None,
        }
    }
}

/// The places that have changed since the function was entered.
#[derive(Clone, Debug)]
pub(super) struct Store {
    registers: FxHashMap<Place, Term>,
    frame: BTreeMap<(Term, u16), Term>,
    side: Side,
    anchor: BlockId,
    junk: u32,
}

impl Store {
    /// The store of the program on `side`, as it starts from `anchor`.
    pub fn new(side: Side, anchor: BlockId, contents: impl Iterator<Item = (Place, Term)>) -> Self {
        let mut store = Self { registers: FxHashMap::default(), frame: BTreeMap::new(), side, anchor, junk: 0 };
        for (place, term) in contents {
            match place {
                Place::Slot(address, bytes) => store.frame.insert((address, bytes), term),
                _ => store.registers.insert(place, term),
            };
        }
        store
    }

    /// A value that equals no other. The same run gets the same ones again, so that the analysis can settle.
    pub fn junk(&mut self, terms: &mut Terms) -> Term {
        self.junk += 1;
        terms.node(Kind::Junk(self.side, self.anchor, self.junk), &[])
    }

    pub fn get(&mut self, place: Place, terms: &mut Terms) -> Term {
        let known = match place {
            Place::Slot(address, bytes) => self.frame.get(&(address, bytes)),
            _ => self.registers.get(&place),
        };
        match (known, place) {
            (Some(&term), _) => term,
            (None, Place::Slot(address, bytes)) if !self.overlapping(address, bytes).is_empty() => self.junk(terms),
            _ => place.initial(terms).unwrap_or_else(|| self.junk(terms)),
        }
    }

    pub fn set(&mut self, place: Place, term: Term, terms: &mut Terms) {
        let Place::Slot(address, bytes) = place else {
            self.registers.insert(place, term);
            return;
        };
        for slot in self.overlapping(address, bytes) {
            let junk = self.junk(terms);
            self.frame.insert(slot, junk);
        }
        self.frame.insert((address, bytes), term);
    }

    /// Destroys the slots that start below the address `top`.
    pub fn destroy_below(&mut self, top: Term, terms: &mut Terms) {
        let below = (Term { offset: i64::MIN, ..top }, 0)..(top, 0);
        for slot in self.frame.range(below).map(|(&slot, _)| slot).collect::<Vec<_>>() {
            let junk = self.junk(terms);
            self.frame.insert(slot, junk);
        }
    }

    /// The other slots that share a byte with this one.
    fn overlapping(&self, address: Term, bytes: u16) -> Vec<(Term, u16)> {
        let at = |distance: i64| (Term { offset: address.offset.saturating_add(distance), ..address }, 0);
        (self.frame.range(at(-WIDEST)..at(bytes.into())).map(|(&slot, _)| slot))
            .filter(|&(start, size)| start.offset.saturating_add(size.into()) > address.offset)
            .filter(|&slot| slot != (address, bytes))
            .collect()
    }

    /// Every place that has changed, in no order.
    pub fn contents(&self) -> impl Iterator<Item = (Place, Term)> + '_ {
        let slots = self.frame.iter().map(|(&(address, bytes), &term)| (Place::Slot(address, bytes), term));
        self.registers.iter().map(|(&place, &term)| (place, term)).chain(slots)
    }
}
