//! What follows from one choice of interval, before anything is placed.

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{ClassId, UnitId, Use};
use smallvec::SmallVec;

use super::body::{Body, Edge, Mover, Net, Op, OpId, Rule, Storage};
use super::{Failure, Limits, Ratio};
use crate::cost::bounds::recurrence::{self, Arc};
use crate::cost::bounds::resource;

/// The distance between operations that no path joins.
pub(super) const UNRELATED: i32 = i32::MIN / 4;

/// The price of a unit that the body needs in every row, and of one that it does not need.
const SCARCE: i32 = 24;
const PLENTIFUL: i32 = 3;

/// An alternative of a class's reservation, wrapped round the interval.
#[derive(Debug)]
pub(super) struct Way {
    pub alternative: u16,
    /// Rows after the row of issue, with the unit taken there.
    pub cells: SmallVec<[Use; 4]>,
    /// How much others would miss these units.
    pub price: i32,
}

pub(super) struct Period<'a> {
    pub body: &'a Body<'a>,
    pub interval: i32,
    /// How many iterations may have registers of their own.
    pub unroll: i32,
    /// The instructions that fit in a row.
    pub width: usize,
    /// The longest path to each operation, and from it.
    pub heads: IndexVec<OpId, i32>,
    pub tails: IndexVec<OpId, i32>,
    distances: Vec<i32>,
    /// By class, the cheapest first.
    ways: Vec<Vec<Way>>,
}

/// The dependences of `body`, each with the least latency that it can have. Those of nets have no edge.
fn arcs(body: &Body<'_>, unroll: i32) -> Vec<Arc<OpId, Option<Edge>>> {
    let edges = body.edges.iter().map(|edge| {
        let (latency, distance) = (body.least_latency(edge, unroll), body.distance(edge, unroll));
        Arc { from: edge.from.op, to: edge.to.op, latency, distance, label: Some(*edge) }
    });
    let flows = body.nets.iter().flat_map(|net| {
        net.reads.iter().map(|&read| &body.reads[read]).map(|read| {
            let latency = body.least_flow(net.write, read.at);
            Arc { from: net.write.op, to: read.at.op, latency, distance: read.distance(), label: None }
        })
    });
    edges.chain(flows).collect()
}

/// What a cycle that does not fit says of the interval. It may be there only because a register is used again.
pub(super) fn blame(body: &Body<'_>, cycle: &[Arc<OpId, Option<Edge>>]) -> Failure {
    let reuses = |edge: Edge| {
        edge.rule == Rule::Anti || edge.wraps.is_some_and(|web| body.webs[web].storage == Storage::Rotating)
    };
    if cycle.iter().filter_map(|arc| arc.label).any(reuses) { Failure::Lifetime } else { Failure::Recurrence }
}

impl<'a> Period<'a> {
    /// Fails with a cycle of dependences that does not fit.
    pub fn new(body: &'a Body<'a>, interval: u32, unroll: u32) -> Result<Self, Vec<Arc<OpId, Option<Edge>>>> {
        let (count, arcs) = (body.ops.len(), arcs(body, unroll as i32));
        if let Some(cycle) = recurrence::too_slow(count, &arcs, Ratio::new(interval, 1)) {
            return Err(cycle);
        }
        let distances = longest_paths(count, &arcs, interval as i32);
        let longest = |path: &dyn Fn(usize) -> i32| (0..count).map(path).max().unwrap_or(0);
        let mut period = Self {
            body,
            interval: interval as i32,
            unroll: unroll as i32,
            width: body.machine.issue_width.into(),
            heads: (0..count).map(|to| longest(&|from| distances[from * count + to])).collect(),
            tails: (0..count).map(|from| longest(&|to| distances[from * count + to])).collect(),
            distances,
            ways: Vec::new(),
        };
        period.list_ways();
        Ok(period)
    }

    /// The least that `t(to) − t(from)` can be.
    #[inline]
    pub fn distance(&self, from: OpId, to: OpId) -> i32 {
        self.distances[from.index() * self.heads.len() + to.index()]
    }

    /// The fewest cycles that an iteration can take, from its first issue to its last.
    pub fn least_length(&self) -> i32 {
        self.heads.iter().max().map_or(0, |head| head + 1)
    }

    #[inline]
    pub fn row(&self, time: i32) -> usize {
        time.rem_euclid(self.interval) as usize
    }

    /// The row that `op` must be in, if it is pinned.
    pub fn pinned_row(&self, op: &Op) -> Option<i32> {
        Some(self.row(-((op.before_end? % self.interval as u32) as i32)) as i32)
    }

    #[inline]
    pub fn ways(&self, class: ClassId) -> &[Way] {
        &self.ways[class.index()]
    }

    /// The movers of `net` that are done before their register is written again, with their positions.
    pub fn movers(&self, net: &Net) -> impl Iterator<Item = (usize, &'a Mover)> + Clone {
        let all = net.movers.clone().zip(&self.body.movers[net.movers.clone()]);
        all.filter(|(_, mover)| self.body.ports.output(mover.write, mover.write) <= self.unroll * self.interval)
    }

    /// What rules this interval out by counting alone, if anything does.
    pub fn obstacle(&self, limits: &Limits) -> Option<Failure> {
        let body = self.body;
        let ops = body.ops.iter().map(|op| op.encodings.iter().map(|encoding| encoding.class).collect());
        let overflow = |copies: Vec<BTreeSet<ClassId>>| {
            let (ratio, units) = resource::busiest(body.machine, ops.clone().chain(copies));
            (ratio.ceil() > self.interval as u32).then(|| units.first().copied())
        };
        let is_homeless = |op: &Op| op.encodings.iter().all(|encoding| self.ways(encoding.class).is_empty());
        if self.least_length() as u32 > limits.max_length {
            Some(Failure::Length)
        } else if let Some(unit) = overflow(Vec::new()) {
            Some(Failure::Resources(unit))
        } else if body.ops.len() > self.width * self.interval as usize || body.ops.iter().any(is_homeless) {
            Some(Failure::Resources(None))
        } else {
            let copies: Vec<_> = body.nets.iter().flat_map(|net| self.unavoidable_copies(net)).collect();
            (!copies.is_empty() && overflow(copies).is_some()).then_some(Failure::Lifetime)
        }
    }

    /// The classes open to each of the copies that it takes to keep `net` until its last reader.
    fn unavoidable_copies(&self, net: &Net) -> impl Iterator<Item = BTreeSet<ClassId>> {
        let (body, span) = (self.body, self.unroll * self.interval);
        let ready = |port| i32::from(body.ports.timing(port).ready);
        let reads = net.reads.iter().map(|&read| &body.reads[read]);
        let last = reads.map(|read| self.distance(net.write.op, read.at.op) + read.distance() * self.interval).max();
        let beyond = last.unwrap_or(0) - span - body.ports_of(net.write).map(ready).max().unwrap_or(0);
        let reach = self.movers(net).map(|(_, mover)| span + (ready(mover.write) - 1).max(0)).max().unwrap_or(span);
        let classes: BTreeSet<_> = self.movers(net).map(|(_, mover)| mover.class).collect();
        std::iter::repeat_n(classes, (beyond.max(0) as usize).div_ceil(reach as usize))
    }

    fn list_ways(&mut self) {
        let body = self.body;
        let classes = body.ops.iter().flat_map(|op| &op.encodings).map(|encoding| encoding.class);
        let classes: BTreeSet<_> = classes.chain(body.movers.iter().map(|mover| mover.class)).collect();
        self.ways.resize_with(body.machine.classes.len(), Vec::new);
        for &class in &classes {
            for (alternative, own) in (0..).zip(body.machine[class].reservation.alternatives.iter()) {
                let cells: SmallVec<[_; 4]> =
                    own.uses.iter().map(|slot| Use { cycle: self.row(slot.cycle.into()) as u16, ..*slot }).collect();
                if (0..cells.len()).all(|index| !cells[..index].contains(&cells[index])) {
                    self.ways[class.index()].push(Way { alternative, cells, price: 0 });
                }
            }
        }
        let prices = self.prices();
        for class in classes {
            let ways = &mut self.ways[class.index()];
            for way in ways.iter_mut() {
                way.price = way.cells.iter().map(|cell| prices[cell.unit]).max().unwrap_or(0) + way.cells.len() as i32;
            }
            ways.sort_by_key(|way| way.price);
        }
    }

    /// Prices each unit by how full it is when the body's demand is spread as evenly as it can be.
    ///
    /// The operations take turns to add themselves to the emptiest units that will do, several times over. An
    /// instruction that has a choice then keeps off the units that others cannot do without.
    fn prices(&self) -> IndexVec<UnitId, i32> {
        const ROUNDS: i32 = 12;
        let mut loads: IndexVec<UnitId, i32> = index_vec![0; self.body.machine.units.len()];
        for op in (0..ROUNDS).flat_map(|_| &self.body.ops) {
            let ways = op.encodings.iter().flat_map(|encoding| self.ways(encoding.class));
            let fullest = |way: &&Way| (way.cells.iter().map(|cell| loads[cell.unit]).max(), way.cells.len());
            ways.min_by_key(fullest).iter().flat_map(|way| &way.cells).for_each(|cell| loads[cell.unit] += 1);
        }
        let percent = |load: i32| (100 * load / (ROUNDS * self.interval)).min(100);
        loads.iter().map(|&load| PLENTIFUL + (SCARCE - PLENTIFUL) * percent(load).pow(2) / 10_000).collect()
    }
}

/// The longest path between each two of `count` operations, by Floyd and Warshall's method.
fn longest_paths<L>(count: usize, arcs: &[Arc<OpId, L>], interval: i32) -> Vec<i32> {
    let mut paths = vec![UNRELATED; count * count];
    (0..count).for_each(|op| paths[op * count + op] = 0);
    for arc in arcs {
        let path = &mut paths[arc.from.index() * count + arc.to.index()];
        *path = (*path).max(arc.latency - arc.distance * interval);
    }
    for via in 0..count {
        let onward = paths[via * count..][..count].iter().copied().enumerate();
        let onward: Vec<_> = onward.filter(|&(_, path)| path > UNRELATED).collect();
        for row in paths.chunks_mut(count).filter(|row| row[via] > UNRELATED) {
            let first = row[via];
            onward.iter().for_each(|&(to, second)| row[to] = row[to].max(first + second));
        }
    }
    paths
}
