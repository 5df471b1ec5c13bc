//! Which units are taken at which points.

use std::ops::Range;

use pipewright_mdl::{RegUnit, Register};

use super::points::Point;

/// The points in one word.
const WORD: u32 = u64::BITS;

/// One bit for each unit at each point.
#[derive(Clone, Debug)]
pub(super) struct Occupancy {
    units: usize,
    /// The words of all units for one run of points lie together.
    words: Vec<u64>,
}

impl Occupancy {
    /// So many units, all free at the points before `end`.
    pub fn new(units: usize, end: Point) -> Self {
        Self { units, words: vec![0; units * (end / WORD + 1) as usize] }
    }

    /// Marks `register` as taken at `points`, or as free.
    pub fn set(&mut self, register: Register, points: Range<Point>, is_taken: bool) {
        for (word, mask) in masks(points) {
            let places = self.places(register, word);
            for bits in &mut self.words[places] {
                *bits = if is_taken { *bits | mask } else { *bits & !mask };
            }
        }
    }

    #[inline]
    pub fn is_free(&self, register: Register, points: Range<Point>) -> bool {
        self.first_taken(register, points).is_none()
    }

    /// The first of `points` at which some unit of `register` is taken.
    #[inline]
    pub fn first_taken(&self, register: Register, points: Range<Point>) -> Option<Point> {
        masks(points).find_map(|(word, mask)| {
            let taken = self.taken(register, word) & mask;
            (taken != 0).then(|| word * WORD + taken.trailing_zeros())
        })
    }

    /// The last of `points` at which some unit of `register` is taken.
    #[inline]
    pub fn last_taken(&self, register: Register, points: Range<Point>) -> Option<Point> {
        masks(points)
            .rev()
            .find_map(|(word, mask)| Some(word * WORD + (self.taken(register, word) & mask).checked_ilog2()?))
    }

    /// The points of `word` at which some unit of `register` is taken.
    #[inline]
    fn taken(&self, register: Register, word: u32) -> u64 {
        self.words[self.places(register, word)].iter().fold(0, |all, bits| all | bits)
    }

    /// Where the register's units have their bits for `word`.
    #[inline]
    fn places(&self, Register { first: RegUnit(first), lanes }: Register, word: u32) -> Range<usize> {
        let start = word as usize * self.units + usize::from(first);
        start..start + usize::from(lanes)
    }
}

/// The words that `points` touch, each with the bits that they cover.
#[inline]
fn masks(Range { start, end }: Range<Point>) -> impl DoubleEndedIterator<Item = (u32, u64)> {
    let words = if start < end { start / WORD..end.div_ceil(WORD) } else { 0..0 };
    words.map(move |word| {
        let (below, above) = (start.saturating_sub(word * WORD), ((word + 1) * WORD).saturating_sub(end));
        (word, (u64::MAX << below) & (u64::MAX >> above))
    })
}
