//! Gives a register to each *piece*: the knots that hang together through gaps which stay in registers.
//!
//! Spilling has left enough units at every point, but a piece needs the same ones throughout. Pieces with the least
//! choice go first: narrow classes, then those that cross blocks, then wide before narrow. The rest go in the order of
//! the code, which cannot fail for equal intervals. A piece that finds no register moves others aside, or is cut, and
//! a copy bridges the cut where one fits.
//!
//! Spreading the pieces over many registers leaves the next scheduling pass most freedom, but packing them fails less
//! often. So the [`Style`]s are tried in turn until one needs no cut, and the cheapest wins.

mod bridge;
mod choose;
mod conflict;
mod piece;

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{RegSet, RegUnit, Register};

use super::occupancy::Occupancy;
use super::price;
use super::ranges::{CopyEnd, KnotId, Ranges, StopId};
use super::recipes::written_units;
use super::spill::Residence;
use super::timeline::{Point, Position};
use crate::Error;
use crate::code::Function;
use piece::{Piece, PieceId};

/// Where every atom is, at every point.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    /// The unit of each knot's first lane, unless it is in memory.
    pub units: IndexVec<KnotId, Option<RegUnit>>,
    pub gaps: IndexVec<StopId, Passage>,
}

/// How an atom gets through a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Passage {
    /// In one register, within one piece.
    Held,
    /// In memory.
    Spilled,
    /// From one piece to another, with a copy before this position unless they have the same register.
    Bridged(Option<Position>),
}

impl Assignment {
    /// The register of `stop`, unless it is in memory.
    pub fn register(&self, ranges: &Ranges, stop: StopId) -> Option<Register> {
        let (knot, part) = (ranges[stop].knot, ranges.part(stop));
        Some(Register { first: self.units[knot]?.plus(part.lane - ranges[knot].part.lane), lanes: part.lanes })
    }

    /// The unit at one end of a copy.
    fn unit(&self, ranges: &Ranges, end: CopyEnd) -> Option<RegUnit> {
        match end {
            CopyEnd::Fixed(unit) => Some(unit),
            CopyEnd::Stop(stop) => Some(self.register(ranges, stop)?.first),
        }
    }
}

/// How a piece chooses among the registers that are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    /// The one that others use furthest from it.
    Spread,
    /// The one that it fits most tightly.
    Packed,
    /// The one that it had in the input.
    Hinted,
}

pub(super) fn assign(function: &Function<'_>, ranges: &Ranges, residence: &Residence) -> Result<Assignment, Error> {
    let has_hints = function.values.iter().any(|info| info.hint.is_some());
    let styles: &[Style] = match (has_hints, ranges.timeline.is_timed) {
        (false, _) => &[Style::Spread, Style::Packed],
        (true, true) => &[Style::Spread, Style::Packed, Style::Hinted],
        (true, false) => &[Style::Hinted, Style::Spread, Style::Packed],
    };
    let start = Assigner::new(function, ranges, residence);
    let mut best: Result<(u64, Assigner<'_, '_>), Error> = Err(Error::NotProvided("registers"));
    for &style in styles {
        let mut assigner = Assigner { style, ..start.clone() };
        match assigner.run() {
            Ok(()) => {
                let (price, is_uncut) = (assigner.price(), assigner.cuts.is_empty());
                if best.as_ref().map_or(true, |(least, _)| price < *least) {
                    best = Ok((price, assigner));
                }
                if is_uncut {
                    break;
                }
            }
            Err(error) => best = best.or(Err(error)),
        }
    }
    let (_, mut winner) = best?;
    if winner.style == Style::Packed || (winner.style == Style::Hinted && ranges.timeline.is_timed) {
        winner.spread_out();
    }
    Ok(winner.finish())
}

/// What has taken a unit, other than the function itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tenant {
    Piece(PieceId),
    Bridge(StopId),
}

#[derive(Clone)]
struct Assigner<'a, 'm> {
    function: &'a Function<'m>,
    ranges: &'a Ranges,
    style: Style,
    residence: Residence,
    assignment: Assignment,
    pieces: IndexVec<PieceId, Piece>,
    piece_of: IndexVec<KnotId, Option<PieceId>>,
    /// The pieces that wait for a register; the last goes next.
    queue: Vec<PieceId>,
    /// The gaps that were cut although spilling had left room for them.
    cuts: Vec<StopId>,
    occupancy: Occupancy,
    /// The same, for what the function itself holds.
    fixed: Occupancy,
    /// For each unit, its tenants by the point at which they leave. It is made when the first conflict needs it.
    tenants: Option<Vec<BTreeMap<Point, (Point, Tenant)>>>,
    /// The preserved units that nothing has needed yet.
    unsaved: RegSet,
    /// How many more registers may be examined in order to move pieces aside.
    patience: usize,
}

impl<'a, 'm> Assigner<'a, 'm> {
    fn new(function: &'a Function<'m>, ranges: &'a Ranges, residence: &Residence) -> Self {
        let units = function.allocatable.iter().last().map_or(0, |unit| unit.index() + 1);
        let mut fixed = Occupancy::new(units, ranges.timeline.end());
        for (first, points) in ranges.fixed.iter().filter(|(unit, _)| function.allocatable.contains(*unit)) {
            fixed.take(Register { first: *first, lanes: 1 }, points.clone());
        }
        let passage = |hole| if residence.is_spilled(hole) { Passage::Spilled } else { Passage::Held };
        let gaps = ranges.stops.iter().map(|stop| passage(stop.hole)).collect();
        let mut assigner = Self {
            function,
            ranges,
            style: Style::Spread,
            residence: residence.clone(),
            assignment: Assignment { units: index_vec![None; ranges.knots.len()], gaps },
            pieces: IndexVec::new(),
            piece_of: index_vec![None; ranges.knots.len()],
            queue: Vec::new(),
            cuts: Vec::new(),
            occupancy: fixed.clone(),
            fixed,
            tenants: None,
            unsaved: function.preserved - written_units(function),
            patience: 4096 + 4 * ranges.stops.len(),
        };
        assigner.enqueue(ranges.knots.indices());
        assigner
    }

    fn run(&mut self) -> Result<(), Error> {
        self.grant_wishes();
        while let Some(piece) = self.queue.pop() {
            if self.pieces[piece].first.is_none() {
                match self.choose(piece) {
                    Some(first) => self.place(piece, first),
                    None => self.resolve(piece)?,
                }
            }
        }
        self.bridge_the_rest();
        Ok(())
    }

    /// Places the pieces that want one register in particular, before others can take it by chance.
    fn grant_wishes(&mut self) {
        for piece in self.queue.clone().into_iter().rev() {
            let wish = match self.style {
                Style::Hinted => self.hint(piece),
                Style::Spread | Style::Packed => self.convention(piece),
            };
            if let Some(first) = wish.filter(|&first| self.fits(piece, first)) {
                self.place(piece, first);
            }
        }
    }

    /// Lets each piece choose again, now with an eye to false dependences.
    fn spread_out(&mut self) {
        self.style = Style::Spread;
        for piece in self.pieces.indices() {
            if let Some(first) = self.pieces[piece].first.filter(|_| self.is_movable(piece) && !self.is_bridged(piece))
            {
                self.lift(piece);
                self.place(piece, self.choose(piece).unwrap_or(first));
            }
        }
    }

    /// The price of the reloads, stores and copies that differ from one style to the next.
    fn price(&self) -> u64 {
        let ranges = self.ranges;
        let cuts = self.cuts.iter().map(|&gap| match self.assignment.gaps[gap] {
            Passage::Bridged(Some(_)) => ranges.frequency(gap) * price::COPY,
            Passage::Spilled if !self.residence.is_spilled(ranges[ranges[gap].knot].hole) => self.spill_price(gap),
            _ => 0,
        });
        let placed = self.pieces.iter_enumerated().filter_map(|(id, piece)| Some((id, piece.first?)));
        cuts.sum::<u64>() + placed.map(|(piece, first)| self.copy_price(piece, first)).sum::<u64>()
    }

    fn spill_price(&self, gap: StopId) -> u64 {
        self.ranges.reload_price(gap) + self.ranges.store_for(gap).1
    }

    fn finish(mut self) -> Assignment {
        for (unit, knot) in self.assignment.units.iter_mut().zip(&self.ranges.knots) {
            unit.take_if(|_| self.residence.is_spilled(knot.hole));
        }
        self.assignment
    }
}
