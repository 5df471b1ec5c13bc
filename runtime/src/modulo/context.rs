//! What follows from one choice of interval, before anything is placed.

use std::cell::Cell;
use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{ClassId, UnitId, Use};
use smallvec::SmallVec;

use super::body::{Body, DefUses, Edge, Op, OpId, Rule, SidedCopy, Storage};
use super::budget::Budget;
use super::report::Cause;
use super::{Failure, Limits, Ratio};
use crate::cost::bounds::recurrence::{self, Arc};
use crate::cost::bounds::resource;

/// The distance between operations that no path joins.
pub(super) const UNRELATED: i32 = i32::MIN / 4;

/// The price of a unit that the body needs in every row, and of one that it does not need. Tuned on the kernels of the
/// C6X corpus: a scarce unit costs about as much as a copy.
const SCARCE: i32 = 24;
const PLENTIFUL: i32 = 3;

/// The steps of an inner loop that take about as long as a unit of [work](super::budget).
const STEPS_PER_WORK: u64 = 4;

/// A dependence with its least latency, and its edge unless it is from a write to a read that copies can serve.
pub(super) type Dependence = Arc<OpId, Option<Edge>>;

/// An alternative of a class's reservation, wrapped round the interval.
#[derive(Debug)]
pub(super) struct Alternative<'a> {
    /// Its position in the reservation, and its units as they are there.
    pub position: u16,
    pub units: &'a pipewright_mdl::Alternative,
    /// Rows after the row of issue, with the unit taken there.
    pub cells: SmallVec<[Use; 4]>,
    /// How much others would miss these units.
    pub price: i32,
}

/// A body at one initiation interval.
pub(super) struct IiContext<'a> {
    pub body: &'a Body<'a>,
    pub interval: i32,
    /// How many iterations may have registers of their own.
    pub unroll: i32,
    /// The longest path to each operation: how soon after the start of an iteration it can issue.
    pub asap: IndexVec<OpId, i32>,
    /// The longest path from it.
    pub height: IndexVec<OpId, i32>,
    /// The longest path between each two, with a row for each `to`.
    min_dist: Vec<i32>,
    /// By class, the cheapest first.
    alternatives: Vec<Vec<Alternative<'a>>>,
    /// The steps that searches have taken in loops whose length grows with the body.
    steps: Cell<u64>,
}

/// The dependences of `body`, each with the least latency that it can have.
fn arcs(body: &Body<'_>, unroll: i32) -> Vec<Dependence> {
    let edges = body.edges.iter().map(|edge| {
        let (latency, distance) = (body.least_latency(edge, unroll), body.distance(edge, unroll));
        Arc { from: edge.from.op, to: edge.to.op, latency, distance, label: Some(*edge) }
    });
    let flows = body.chains.iter().flat_map(|chain| {
        chain.reads.iter().map(|&read| &body.reads[read]).map(|read| {
            let latency = body.least_flow(chain.write, read.at);
            Arc { from: chain.write.op, to: read.at.op, latency, distance: read.distance(), label: None }
        })
    });
    edges.chain(flows).collect()
}

/// What a cycle that does not fit says of the interval. It may be there only because a register is used again.
pub(super) fn blame(body: &Body<'_>, cycle: &[Dependence]) -> Cause {
    // The value at fault is the one that is read too late, or the one whose register is wanted again too soon.
    let overwritten = |edge: Edge| match edge.rule {
        Rule::Anti => {
            let read =
                body.ops[edge.from.op].reads.iter().map(|&read| &body.reads[read]).find(|read| read.at == edge.from);
            read?.sources.iter().flatten().next().map(|source| source.write)
        }
        _ => edge.wraps.filter(|&web| body.webs[web].storage == Storage::Rotating).map(|_| edge.from),
    };
    let write = cycle.iter().filter_map(|arc| arc.label).find_map(overwritten);
    write.map_or(Failure::Recurrence.into(), |write| body.lifetime_of(write))
}

impl<'a> IiContext<'a> {
    /// Fails with a cycle of dependences that does not fit.
    pub fn new(body: &'a Body<'a>, interval: u32, unroll: u32, budget: &mut Budget) -> Result<Self, Vec<Dependence>> {
        let (count, arcs) = (body.ops.len(), arcs(body, unroll as i32));
        // The search for such a cycle may go over the arcs once for each operation, at some thirty arcs to a unit of work.
        budget.spend((arcs.len() * (1 + count / 32)) as u64);
        if let Some(cycle) = recurrence::too_slow(count, &arcs, Ratio::new(interval, 1)) {
            return Err(cycle);
        }
        let min_dist = longest_paths(count, &arcs, interval as i32, budget);
        let mut context = Self {
            body,
            interval: interval as i32,
            unroll: unroll as i32,
            asap: min_dist.chunks(count).map(|to| to.iter().copied().fold(0, i32::max)).collect(),
            height: (0..count).map(|from| min_dist[from..].iter().step_by(count).copied().fold(0, i32::max)).collect(),
            min_dist,
            alternatives: Vec::new(),
            steps: Cell::new(0),
        };
        context.list_alternatives();
        Ok(context)
    }

    #[inline]
    pub fn count_steps(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps as u64);
    }

    /// The work that the steps so far come to.
    pub fn work(&self) -> u64 {
        self.steps.get() / STEPS_PER_WORK
    }

    /// The least that `t(to) − t(from)` can be.
    #[inline]
    pub fn min_dist(&self, from: OpId, to: OpId) -> i32 {
        self.min_dist[to.index() * self.asap.len() + from.index()]
    }

    /// The fewest cycles that an iteration can take, from its first issue to its last.
    pub fn least_length(&self) -> i32 {
        self.asap.iter().max().map_or(0, |asap| asap + 1)
    }

    #[inline]
    pub fn row(&self, time: i32) -> i32 {
        time.rem_euclid(self.interval)
    }

    /// The row that `op` must be in, if it is pinned.
    pub fn pinned_row(&self, op: &Op) -> Option<i32> {
        Some(self.row(-((op.before_end? % self.interval as u32) as i32)))
    }

    #[inline]
    pub fn alternatives(&self, class: ClassId) -> &[Alternative<'a>] {
        &self.alternatives[class.index()]
    }

    /// The templates of `chain` that are done before their register is written again, with their positions.
    pub fn templates(&self, chain: &DefUses) -> impl Iterator<Item = (usize, &'a SidedCopy)> + Clone {
        let all = chain.templates.clone().zip(&self.body.templates[chain.templates.clone()]);
        all.filter(|(_, template)| {
            self.body.ports.output(template.write, template.write) <= self.unroll * self.interval
        })
    }

    /// Fails if counting alone rules this interval out.
    pub fn count_resources(&self, limits: &Limits) -> Result<(), Cause> {
        let body = self.body;
        let ops = body.ops.iter().map(|op| op.encodings.iter().map(|encoding| encoding.class).collect());
        let overflow = |copies: Vec<BTreeSet<ClassId>>| {
            let (ratio, units) = resource::busiest(body.machine, ops.clone().chain(copies));
            (ratio.ceil() > self.interval as u32).then(|| units.first().copied())
        };
        let is_homeless = |op: &Op| op.encodings.iter().all(|encoding| self.alternatives(encoding.class).is_empty());
        if self.least_length() as u32 > limits.max_length {
            return Err(Failure::Length.into());
        }
        if let Some(unit) = overflow(Vec::new()) {
            return Err(Failure::Resources(unit).into());
        }
        if body.ops.iter().any(is_homeless) {
            return Err(Failure::Resources(None).into());
        }
        // The operations fit. If they do not with the copies that long lives need, blame the life that needs the most.
        let copies = || body.chains.iter().flat_map(|chain| self.unavoidable_copies(chain));
        match body.chains.iter().max_by_key(|chain| self.unavoidable_copies(chain).count()) {
            Some(longest) if copies().next().is_some() && overflow(copies().collect()).is_some() => {
                Err(body.lifetime_of(longest.write))
            }
            _ => Ok(()),
        }
    }

    /// The classes open to each of the copies that it takes to keep `chain` until its last reader.
    fn unavoidable_copies(&self, chain: &DefUses) -> impl Iterator<Item = BTreeSet<ClassId>> {
        let (body, span) = (self.body, self.unroll * self.interval);
        let ready = |port| i32::from(body.ports.timing(port).ready);
        let reads = chain.reads.iter().map(|&read| &body.reads[read]);
        let last = reads.map(|read| self.min_dist(chain.write.op, read.at.op) + read.distance() * self.interval).max();
        // The home register holds the value for `span` cycles after it lands, and each copy for `reach` more.
        let beyond = last.unwrap_or(0) - span - body.ports_of(chain.write).map(ready).max().unwrap_or(0);
        let reach =
            self.templates(chain).map(|(_, template)| span + (ready(template.write) - 1).max(0)).max().unwrap_or(span);
        let classes: BTreeSet<_> = self.templates(chain).map(|(_, template)| template.class).collect();
        std::iter::repeat_n(classes, (beyond.max(0) as usize).div_ceil(reach as usize))
    }

    /// Lists the alternatives of each class that do not collide with themselves, an interval later.
    fn list_alternatives(&mut self) {
        let body = self.body;
        let classes = body.ops.iter().flat_map(|op| &op.encodings).map(|encoding| encoding.class);
        let classes: BTreeSet<_> = classes.chain(body.templates.iter().map(|template| template.class)).collect();
        self.alternatives.resize_with(body.machine.classes.len(), Vec::new);
        for &class in &classes {
            for (position, units) in (0..).zip(body.machine[class].reservation.alternatives.iter()) {
                let cells: SmallVec<[_; 4]> =
                    units.uses.iter().map(|slot| Use { cycle: self.row(slot.cycle.into()) as u16, ..*slot }).collect();
                if (0..cells.len()).all(|index| !cells[..index].contains(&cells[index])) {
                    self.alternatives[class.index()].push(Alternative { position, units, cells, price: 0 });
                }
            }
        }
        let prices = self.prices();
        for class in classes {
            let alternatives = &mut self.alternatives[class.index()];
            for alternative in alternatives.iter_mut() {
                alternative.price = alternative.cells.iter().map(|cell| prices[cell.unit]).max().unwrap_or(0)
                    + alternative.cells.len() as i32;
            }
            alternatives.sort_by_key(|alternative| alternative.price);
        }
    }

    /// Prices each unit by how full it is when the body's demand is spread as evenly as it can be.
    ///
    /// The operations take turns to add themselves to the emptiest units that will do, several times over. An
    /// instruction that has a choice then keeps off the units that others cannot do without.
    fn prices(&self) -> IndexVec<UnitId, i32> {
        // Divisible by the sizes of most groups of units, so that a load can come out even.
        const ROUNDS: i32 = 12;
        let mut loads: IndexVec<UnitId, i32> = index_vec![0; self.body.machine.units.len()];
        for op in (0..ROUNDS).flat_map(|_| &self.body.ops) {
            let alternatives = op.encodings.iter().flat_map(|encoding| self.alternatives(encoding.class));
            let fullest = |alternative: &&Alternative<'_>| {
                (alternative.cells.iter().map(|cell| loads[cell.unit]).max(), alternative.cells.len())
            };
            for cell in alternatives.min_by_key(fullest).iter().flat_map(|alternative| &alternative.cells) {
                loads[cell.unit] += 1;
            }
        }
        // The price rises with the square of the load, so that only units which are nearly full are dear.
        let percent = |load: i32| (100 * load / (ROUNDS * self.interval)).min(100);
        loads.iter().map(|&load| PLENTIFUL + (SCARCE - PLENTIFUL) * percent(load).pow(2) / 10_000).collect()
    }
}

/// The longest path between each two of `count` operations, with a row for each end. No cycle may have a positive length.
///
/// This is Bellman and Ford's method, from all starts at once. Most arcs lead forwards, so a few passes in program order
/// settle it, where Floyd and Warshall's would always take cubic time.
fn longest_paths(count: usize, arcs: &[Dependence], interval: i32, budget: &mut Budget) -> Vec<i32> {
    let mut leaving = vec![Vec::new(); count];
    for arc in arcs {
        leaving[arc.from.index()].push((arc.to.index(), arc.latency - arc.distance * interval));
    }
    let mut paths = vec![UNRELATED; count * count];
    for op in 0..count {
        paths[op * count + op] = 0;
    }
    // An operation is pending if a path to it has grown since its arcs were last followed.
    let mut is_pending = vec![true; count];
    while is_pending.contains(&true) {
        for via in 0..count {
            if !std::mem::take(&mut is_pending[via]) {
                continue;
            }
            let to_via = paths[via * count..][..count].to_vec();
            for &(to, length) in &leaving[via] {
                let mut has_grown = false;
                for (path, &start) in paths[to * count..][..count].iter_mut().zip(&to_via) {
                    let through = if start > UNRELATED { start + length } else { UNRELATED };
                    has_grown |= through > *path;
                    *path = through.max(*path);
                }
                is_pending[to] |= has_grown;
            }
            // The compiler takes several paths at once, so about a hundred make a unit of work.
            budget.spend((leaving[via].len() * count / 100) as u64);
        }
    }
    paths
}
