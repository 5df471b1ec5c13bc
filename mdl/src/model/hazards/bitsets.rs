//! Reservation tables as bitsets. A DFA is a cache of these, and where it would be too large they stand in for it.

use smallvec::SmallVec;

use crate::{ClassId, Table, UnitId};

/// The most ways of settling open choices that a fallback follows.
///
/// Past it the later ways are dropped: the fallback may then refuse an instruction that fits, never the reverse.
const MAX_OPEN_TABLES: usize = 1024;

/// A group of units that has no DFA.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fallback {
    /// The units that it watches.
    pub units: Table<UnitId>,
    /// By [`ClassId`], a position in [`Bitsets::needs`], or one past them for a class that takes none of the units.
    #[doc(hidden)]
    pub classes: Table<u16>,
    #[doc(hidden)]
    pub bitsets: Bitsets,
}

/// What each class needs of a group of units.
///
/// A *table* gives each unit a run of bits, one for each cycle to come, so that time passes by a shift.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bitsets {
    /// The bits that a shift fills from their own run: all but the last of each. As long as a table.
    pub lasting: Table<u64>,
    pub needs: Table<Need>,
}

/// A reservation, as far as one group of units is concerned.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Need {
    /// Whether every claim that fits is followed, rather than the first.
    pub open: bool,
    pub claims: Table<Claim>,
}

/// One alternative of a [`Need`].
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    pub takes: Mask,
    pub conditions: Table<Condition>,
}

/// A constraint, in the cycle in which one [`Claim`] meets it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition {
    /// Whether some pattern must be present, rather than none.
    pub present: bool,
    pub patterns: Table<Mask>,
}

/// Some bits of a table: the positions of the words that have any, and those words.
#[doc(hidden)]
pub type Mask = Table<(usize, u64)>;

/// The tables that the open choices so far can lead to, sorted.
pub(super) type Held = Vec<SmallVec<[u64; 4]>>;

// The builder runs these inside `machine!`, unoptimised, where a `while` loop is several times as fast as an iterator.
impl Claim {
    #[inline]
    pub(crate) fn is_free(&self, table: &[u64]) -> bool {
        let mut takes: &[_] = &self.takes;
        while let [(word, bits), rest @ ..] = takes {
            if table[*word] & *bits != 0 {
                return false;
            }
            takes = rest;
        }
        true
    }

    fn fits(&self, table: &[u64]) -> bool {
        self.is_free(table) && self.conditions.iter().all(|condition| condition.holds(table))
    }

    /// Takes its units if they are free, and gives them back if it holds them.
    #[inline]
    pub(crate) fn toggle(&self, table: &mut [u64]) {
        let mut takes: &[_] = &self.takes;
        while let [(word, bits), rest @ ..] = takes {
            table[*word] ^= *bits;
            takes = rest;
        }
    }
}

impl Condition {
    pub(crate) fn holds(&self, table: &[u64]) -> bool {
        let matches = |pattern: &Mask| pattern.iter().all(|&(word, bits)| table[word] & bits == bits);
        self.patterns.iter().any(matches) == self.present
    }
}

impl Bitsets {
    #[inline]
    pub(crate) fn advance(&self, table: &mut [u64]) {
        let lasting: &[u64] = &self.lasting;
        let (mut word, mut carry) = (table.len(), 0);
        while word > 0 {
            word -= 1;
            (table[word], carry) = ((table[word] >> 1 | carry) & lasting[word], table[word] << 63);
        }
    }
}

impl Fallback {
    /// The size of its masks.
    pub fn bytes(&self) -> usize {
        let claims = || self.bitsets.needs.iter().flat_map(|need| need.claims.iter());
        let patterns =
            claims().flat_map(|claim| claim.conditions.iter()).flat_map(|condition| condition.patterns.iter());
        let masks: usize = claims().map(|claim| &claim.takes).chain(patterns).map(|mask| size_of_val(&**mask)).sum();
        size_of_val(&*self.classes) + size_of_val(&*self.bitsets.lasting) + masks
    }

    pub(super) fn idle(&self) -> Held {
        vec![SmallVec::from_elem(0, self.bitsets.lasting.len())]
    }

    pub(super) fn accepts(&self, held: &Held, class: ClassId) -> bool {
        self.need(class).is_none_or(|need| held.iter().any(|table| need.claims.iter().any(|claim| claim.fits(table))))
    }

    pub(super) fn issue(&self, held: &mut Held, class: ClassId) {
        let Some(need) = self.need(class) else { return };
        let followed = if need.open { usize::MAX } else { 1 };
        let before = held.len();
        for index in 0..before {
            let table = std::mem::take(&mut held[index]);
            for claim in need.claims.iter().filter(|claim| claim.fits(&table)).take(followed) {
                let mut next = table.clone();
                claim.toggle(&mut next);
                held.push(next);
            }
        }
        held.drain(..before);
        tidy(held);
    }

    pub(super) fn advance(&self, held: &mut Held) {
        held.iter_mut().for_each(|table| self.bitsets.advance(table));
        tidy(held);
    }

    fn need(&self, class: ClassId) -> Option<&Need> {
        self.bitsets.needs.get(usize::from(*self.classes.get(class.index())?))
    }
}

fn tidy(held: &mut Held) {
    held.sort_unstable();
    held.dedup();
    held.truncate(MAX_OPEN_TABLES);
}
