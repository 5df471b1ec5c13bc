//! A partial modulo schedule that is always legal.
//!
//! To put an operation somewhere is to evict whatever stands in its way, and to connect its operands with those of
//! the operations that remain. A layout is a few flat tables, so a search tries a move on a clone.

mod hops;
mod read_limit;
mod route;
mod supply;
mod table;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::UnitId;
use smallvec::SmallVec;

pub(super) use self::hops::{HOP, Holder, Hop, HopId};
pub(super) use self::table::Owner;
use super::body::{Encoding, End, OpId, Port, ReadId, Rule, Sides, Storage};
use super::period::{Period, Way};
use crate::machine::reservations::{Modulo, Table};

/// When and how an operation issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Spot {
    /// It may be negative: an iteration starts with whatever comes first.
    pub time: i32,
    /// Positions among the operation's encodings, and among the ways of that encoding's class.
    pub encoding: u16,
    pub way: u16,
}

/// Why an operation lost its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conflict {
    /// Another needed this unit, or an issue slot or a read port.
    Resource(Option<UnitId>),
    /// It was too early, too late or on the wrong side for another.
    Dependence,
    /// No copies could bring a value to it, or from it.
    Route,
}

pub(super) type Evicted = SmallVec<[(OpId, Conflict); 8]>;

#[derive(Clone)]
pub(super) struct Layout<'a> {
    pub period: &'a Period<'a>,
    /// The most cycles from the first issue to the last, inclusive.
    pub max_length: i32,
    pub spots: IndexVec<OpId, Option<Spot>>,
    /// What each read takes its value from, once both ends are placed.
    pub taps: IndexVec<ReadId, Option<Holder>>,
    pub hops: IndexVec<HopId, Option<Hop>>,
    pub table: Table<'a, Modulo>,
    /// The reads that lost their holder during a move.
    loose: Vec<ReadId>,
}

impl<'a> Layout<'a> {
    pub fn new(period: &'a Period<'a>, max_length: u32) -> Self {
        Self {
            period,
            max_length: max_length.min(1 << 24) as i32,
            spots: index_vec![None; period.body.ops.len()],
            taps: index_vec![None; period.body.reads.len()],
            hops: IndexVec::new(),
            table: Table::modulo(period.body.machine, period.interval),
            loose: Vec::new(),
        }
    }

    /// Becomes the same as `other`, a layout of the same period, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.max_length = other.max_length;
        self.spots.raw.copy_from_slice(&other.spots.raw);
        self.taps.raw.copy_from_slice(&other.taps.raw);
        self.hops.raw.clone_from(&other.hops.raw);
        self.table.copy_from(&other.table);
    }

    pub fn placed(&self) -> impl Iterator<Item = (OpId, Spot)> + Clone {
        self.spots.iter_enumerated().filter_map(|(op, spot)| Some((op, (*spot)?)))
    }

    #[inline]
    pub fn encoding(&self, op: OpId, spot: Spot) -> &'a Encoding {
        &self.period.body.ops[op].encodings[usize::from(spot.encoding)]
    }

    #[inline]
    pub fn way(&self, op: OpId, spot: Spot) -> &'a Way {
        &self.period.ways(self.encoding(op, spot).class)[usize::from(spot.way)]
    }

    /// The time, the port and the sides of an operand, if its operation is placed.
    #[inline]
    pub fn locate(&self, end: End) -> Option<(i32, Port, Sides)> {
        let spot = self.spots[end.op]?;
        let encoding = self.encoding(end.op, spot);
        Some((spot.time, encoding.ports[end.operand], encoding.sides[end.operand]))
    }

    /// The latest that the iteration can start, and the earliest that it can end, given what is placed.
    pub fn extent(&self) -> Option<(i32, i32)> {
        let ops =
            self.placed().map(|(op, spot)| (spot.time - self.period.heads[op], spot.time + self.period.tails[op]));
        let hops = self.hops.iter().flatten().map(|hop| (hop.time, hop.time));
        ops.chain(hops).reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))
    }

    /// The times that `other`, placed at `time`, leaves to `op` through any path of dependences, and through the
    /// limit on an iteration's length.
    #[inline]
    pub fn allowed(&self, op: OpId, other: OpId, time: i32) -> (i32, i32) {
        let period = self.period;
        let gap = |from: OpId, to: OpId| {
            period.distance(from, to).max(period.heads[to] + period.tails[from] + 1 - self.max_length)
        };
        (time + gap(other, op), time - gap(op, other))
    }

    /// Visits the neighbours that `op` is at odds with where it stands, now that its encoding is known.
    #[inline]
    pub fn clashes(&self, op: OpId, mut visit: impl FnMut(OpId)) {
        let (period, body) = (self.period, self.period.body);
        for edge in body.ops[op].edges.iter().map(|&edge| &body.edges[edge]) {
            let (Some(from), Some(to)) = (self.spots[edge.from.op], self.spots[edge.to.op]) else { continue };
            let latency = body.latency(edge, period.unroll, (from.encoding.into(), to.encoding.into()));
            let sides = |end: End, spot| self.encoding(end.op, spot).sides[end.operand];
            if to.time + body.distance(edge, period.unroll) * period.interval < from.time + latency
                || (edge.rule == Rule::Flow && !sides(edge.from, from).meets(sides(edge.to, to)))
            {
                visit(if edge.from.op == op { edge.to.op } else { edge.from.op });
            }
        }
        for &(operand, web) in &body.ops[op].writes {
            let web = &body.webs[web];
            if web.writes.len() > 1 && web.storage != Storage::Machine {
                let side = |end| self.locate(end).map(|found| found.2);
                let own = side(End { op, operand });
                web.writes
                    .iter()
                    .filter(|&&mate| side(mate).is_some() && side(mate) != own)
                    .for_each(|mate| visit(mate.op));
            }
        }
    }

    /// Puts `op`, which is not placed, at `spot`, and lists what had to go. Where there is a choice, that is the
    /// operation of least `weight`. `None` if `op` cannot be there even by itself; the layout is then spoilt.
    pub fn force(&mut self, op: OpId, spot: Spot, weight: &impl Fn(OpId) -> i32) -> Option<Evicted> {
        let mut evicted = Evicted::new();
        self.loose.clear();
        self.spots[op] = Some(spot);
        let mut rivals: SmallVec<[OpId; 8]> = SmallVec::new();
        self.clashes(op, |other| rivals.push(other));
        self.spots[op] = None;
        if rivals.contains(&op) {
            return None;
        }
        for (other, own) in self.placed() {
            let (earliest, latest) = self.allowed(op, other, own.time);
            rivals.extend((spot.time < earliest || spot.time > latest).then_some(other));
        }
        rivals.into_iter().for_each(|other| self.evict(other, Conflict::Dependence, &mut evicted));
        self.take_units(op, spot, weight, &mut evicted)?;
        self.spots[op] = Some(spot);
        self.connect(op, weight, &mut evicted)?;
        Some(evicted)
    }

    fn take_units(&mut self, op: OpId, spot: Spot, weight: &impl Fn(OpId) -> i32, evicted: &mut Evicted) -> Option<()> {
        let (period, row, way) = (self.period, self.period.row(spot.time), self.way(op, spot));
        for &cell in &way.cells {
            match self.owner(row, cell) {
                Some(Owner::Op(other)) => self.evict(other, Conflict::Resource(Some(cell.unit)), evicted),
                Some(Owner::Hop(hop)) => self.drop_hop(hop),
                None => {}
            }
        }
        while self.table.free_slots(row as i32) <= 0 {
            match self.hops.position(|hop| hop.is_some_and(|hop| period.row(hop.time) == row)) {
                Some(hop) => self.drop_hop(hop),
                None => {
                    let mates = self.placed().filter(|(_, own)| period.row(own.time) == row);
                    self.evict(
                        mates.map(|mate| mate.0).min_by_key(|&mate| weight(mate))?,
                        Conflict::Resource(None),
                        evicted,
                    );
                }
            }
        }
        self.admits(row, self.encoding(op, spot).class, way).then(|| self.book(Owner::Op(op), spot.time, way, 1))
    }

    /// Takes `op` out, if it is placed, with the copies that served only it.
    pub fn evict(&mut self, op: OpId, conflict: Conflict, evicted: &mut Evicted) {
        let Some(spot) = self.spots[op].take() else { return };
        self.book(Owner::Op(op), spot.time, self.way(op, spot), -1);
        let own = &self.period.body.ops[op];
        own.reads.iter().for_each(|&read| self.release(read));
        own.nets.iter().for_each(|&net| self.rip_up(net));
        evicted.push((op, conflict));
    }
}
