//! One step of the search: finds the cheapest placement for an operation, and puts it there.
//!
//! A placement is a time, an encoding and units, so choosing one also chooses sides and cross paths. It costs the
//! operations that it evicts, the copies that it needs, the price of its units, and a little for each cycle by which
//! it lengthens a lifetime or the iteration. Every placement gets an estimate, and the best few are tried in earnest.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::modulo::body::{OpId, Read, Storage};
use crate::modulo::context::{IiContext, UNRELATED};
use crate::modulo::partial::{COPY, Conflict, Evicted, Location, Owner, PartialSchedule, Placement};
use crate::random::Random;

/// What it costs to evict an operation for the first time. The other costs are relative to this.
const EVICTION: i32 = 100;
/// How much more it costs each time after that. After three or four evictions, two others go in its place.
const AGEING: i32 = 30;
/// A placement that costs this much more than the cheapest, before its operands are looked at, is not considered.
const HOPELESS: i32 = 2 * EVICTION;
/// The cost of each cycle added to the iteration, which only lengthens the prologue and the epilogue.
const STRETCH: i32 = 3;
/// A second register for an invariant costs as much as this many cycles of lifetime.
const REPLICA: i32 = 4;
/// The most that chance adds to a placement's cost: enough to vary the choice of units, but less than any copy.
const NOISE: usize = 8;
/// An earnest trial takes about as long as this many estimates.
const TRIAL_WORK: u64 = 20;
/// The most placements that are tried in earnest, once one has succeeded.
const TRIALS: usize = 6;
/// How far a window reaches into the times that neighbours forbid. Evicting one of them may be the cheapest way.
const OVERREACH: i32 = 2;
/// The most times that a window offers next to each neighbour. A long interval has a free row well within this.
const MAX_WINDOW: i32 = 40;

pub(super) struct Placer<'a> {
    pub partial: PartialSchedule<'a>,
    /// What it costs to evict each operation. It grows, so that two cannot evict each other for ever.
    weights: IndexVec<OpId, i32>,
    /// The cost of a cycle of lifetime. It is raised when registers run short.
    pub lifetime_price: i32,
    /// The placements that have been looked at, with an earnest trial counted as several.
    pub work: u64,
    candidates: Vec<Estimate>,
    /// The first and the last time that each placed operation leaves to the one being placed.
    allowed: IndexVec<OpId, (i32, i32)>,
    /// Where a move is tried, and where the best so far is kept.
    trial: PartialSchedule<'a>,
    best: PartialSchedule<'a>,
}

#[derive(Clone, Copy)]
struct Estimate {
    placement: Placement,
    /// The part of its cost that is known, and a guess at the whole.
    known: i32,
    estimate: i32,
}

impl<'a> Placer<'a> {
    pub fn new(context: &'a IiContext<'a>) -> Self {
        let partial = PartialSchedule::new(context, u32::MAX);
        let weights = index_vec![EVICTION; partial.placements.len()];
        Self {
            allowed: index_vec![(0, 0); weights.len()],
            trial: partial.clone(),
            best: partial.clone(),
            partial,
            weights,
            lifetime_price: 1,
            work: 0,
            candidates: Vec::new(),
        }
    }

    /// Starts again, with nothing placed.
    pub fn reset(&mut self, max_length: u32) {
        self.partial = PartialSchedule::new(self.partial.context, max_length);
        self.weights.raw.fill(EVICTION);
    }

    /// Places `op`, and says what it evicted. If it fits nowhere, says why the most promising placement failed.
    pub fn place(&mut self, op: OpId, random: &mut Random) -> Result<Evicted, Conflict> {
        self.estimate(op, random);
        let (weights, before) = (&self.weights, self.partial.routing_cost());
        let (mut best, mut first_conflict): (Option<(i32, Evicted)>, _) = (None, None);
        for trial in 0.. {
            let Some(next) = (0..self.candidates.len()).min_by_key(|&index| self.candidates[index].estimate) else {
                break;
            };
            // Estimates are seldom too high, so stop when the next one promises less than half a copy of gain.
            let Estimate { placement, known, estimate } = self.candidates.swap_remove(next);
            if best.as_ref().is_some_and(|best| best.0 <= estimate + COPY / 2 || trial >= TRIALS) {
                break;
            }
            self.work += TRIAL_WORK;
            self.trial.copy_from(&self.partial);
            match self.trial.force(op, placement, &|other| weights[other]) {
                Ok(evicted) => {
                    // Copies that went with an evicted reader earn nothing: they will be needed again.
                    let losses: i32 = evicted.iter().map(|&(victim, _)| weights[victim]).sum();
                    let cost = known + losses + (self.trial.routing_cost() - before).max(0);
                    if best.as_ref().is_none_or(|best| cost < best.0) {
                        std::mem::swap(&mut self.trial, &mut self.best);
                        best = Some((cost, evicted));
                    }
                }
                Err(conflict) => first_conflict = first_conflict.or(Some(conflict)),
            }
        }
        let (cost, evicted) = best.ok_or(first_conflict.unwrap_or(Conflict::Resource(None)))?;
        std::mem::swap(&mut self.partial, &mut self.best);
        log::trace!("{op:?} goes to {:?} for {cost}, and evicts {evicted:?}", self.partial.placements[op]);
        for &(victim, _) in &evicted {
            self.weights[victim] += AGEING;
        }
        Ok(evicted)
    }

    /// Lists the placements worth considering for `op`: for each time and encoding, that with the cheapest units.
    fn estimate(&mut self, op: OpId, random: &mut Random) {
        let (context, extent) = (self.partial.context, self.partial.extent());
        context.count_steps(self.weights.len());
        let times = self.window(op, extent);

        // An operation that a time is too early or too late for has to go, whatever the encoding. Those that each time
        // forfeits are summed in one pass, as differences from the time before.
        let mut changes: SmallVec<[i32; 64]> = smallvec::smallvec![0; times.len() + 1];
        self.allowed.raw.fill((i32::MIN, i32::MAX));
        for (other, placement) in self.partial.placed() {
            let (first, last) = self.partial.allowed(op, other, placement.time);
            self.allowed[other] = (first, last);
            if times.first().is_some_and(|&time| time < first) || times.last().is_some_and(|&time| time > last) {
                let start = times.partition_point(|&time| time < first);
                changes[0] += self.weights[other];
                changes[start] -= self.weights[other];
                changes[times.partition_point(|&time| time <= last).max(start)] += self.weights[other];
            }
        }

        self.candidates.clear();
        let (mut cheapest, mut forfeit) = (i32::MAX / 2, 0);
        for (time, change) in times.into_iter().zip(changes) {
            forfeit += change;
            // One that is forfeit already costs nothing more if it is also in the way for another reason.
            let (weights, allowed) = (&self.weights, &self.allowed);
            let weight =
                |other: OpId| if (allowed[other].0..=allowed[other].1).contains(&time) { weights[other] } else { 0 };
            let stretch = extent.map_or(0, |(first, last)| {
                (first - (time - context.asap[op])).max(0) + (time + context.height[op] - last).max(0)
            });
            let timing = STRETCH * stretch + self.lifetime_price * self.lifetimes(op, time);
            for encoding in 0..context.body.ops[op].encodings.len() as u16 {
                self.work += 1;
                let Some((loss, price, placement)) =
                    cheapest_units(&mut self.partial, op, time, encoding, &weight, random)
                else {
                    continue;
                };
                if timing + price + forfeit + loss > cheapest + HOPELESS {
                    continue;
                }
                // The rest depends on where its operands would be, so it stands there for a moment.
                let mut estimate = forfeit + loss;
                self.partial.placements[op] = Some(placement);
                self.partial.clashes(op, |other| estimate += weight(other));
                estimate += self.partial.routing_estimate(op, &weight);
                self.partial.placements[op] = None;
                let known = timing + price + self.lifetime_price * REPLICA * self.new_replicas(op, placement);
                cheapest = cheapest.min(known + estimate);
                self.candidates.push(Estimate { placement, known, estimate: known + estimate });
            }
        }
    }

    /// The times to consider for `op`, rising: every row after the operations that feed it, and every row before
    /// those that it feeds.
    fn window(&self, op: OpId, extent: Option<(i32, i32)>) -> SmallVec<[i32; 64]> {
        let (partial, context, body) = (&self.partial, self.partial.context, self.partial.context.body);
        let allowed = partial.placed().map(|(other, placement)| partial.allowed(op, other, placement.time));
        let (earliest, latest) =
            allowed.fold((UNRELATED, -UNRELATED), |(first, last), (from, to)| (first.max(from), last.min(to)));
        let is_placed = |other: OpId| partial.placements[other].is_some();
        let mut sources = body.ops[op].reads.iter().flat_map(|&read| body.reads[read].sources.iter().flatten());
        let follows = sources.any(|source| is_placed(source.write.op));
        let leads = self.readers(op).any(|(reader, _)| is_placed(reader));

        // One interval's worth of times covers every row. With no neighbour placed, start where the longest path puts it.
        let reach = context.interval.min(MAX_WINDOW);
        let free = (extent.map_or(0, |extent| extent.0) + context.asap[op]).min(latest + 1 - reach).max(earliest);
        let starts =
            [follows.then_some(earliest), leads.then_some(latest + 1 - reach), (!follows && !leads).then_some(free)];
        let mut times = SmallVec::new();
        for start in starts.into_iter().flatten() {
            match context.pinned_row(&body.ops[op]) {
                Some(row) => {
                    let pinned = start + context.row(row - start);
                    times.extend([pinned - context.interval, pinned, pinned + context.interval]);
                }
                None => times.extend(start - OVERREACH..start + reach + OVERREACH),
            }
        }
        times.sort_unstable();
        times.dedup();
        times
    }

    /// The operations that read what `op` writes, each so many iterations later.
    fn readers(&self, op: OpId) -> impl Iterator<Item = (OpId, i32)> + use<'a> {
        let body = self.partial.context.body;
        let reads =
            body.ops[op].writes.iter().flat_map(|write| &body.webs[write.1].reads).map(|&read| &body.reads[read]);
        let is_fed = move |read: &&Read| read.sources.iter().flatten().any(|source| source.write.op == op);
        reads.filter(is_fed).map(|read| (read.at.op, read.distance()))
    }

    /// The cycles for which the values of `op` would wait, if it issued at `time`.
    fn lifetimes(&self, op: OpId, time: i32) -> i32 {
        let (partial, body, interval) = (&self.partial, self.partial.context.body, self.partial.context.interval);
        let sources = body.ops[op].reads.iter().filter_map(|&read| body.reads[read].sources[0]);
        let inputs = sources
            .filter_map(|source| Some(time + source.distance * interval - partial.placements[source.write.op]?.time));
        let outputs = self
            .readers(op)
            .filter_map(|(reader, distance)| Some(partial.placements[reader]?.time + distance * interval - time));
        inputs.chain(outputs.max()).map(|cycles| cycles.max(0)).sum()
    }

    /// How many invariants that have a register would need another, for `op` at `placement`.
    fn new_replicas(&self, op: OpId, placement: Placement) -> i32 {
        let (partial, body) = (&self.partial, self.partial.context.body);
        let reads = body.ops[op].reads.iter().map(|&read| &body.reads[read]);
        let is_new = |read: &&Read| {
            let sides = partial.encoding(op, placement).sides[read.at.operand];
            let mut open = body.webs[read.web].reads.iter().filter_map(|&other| partial.locations[other]).peekable();
            open.peek().is_some() && open.all(|location| location != Location::Replica(sides.first()))
        };
        reads.filter(|read| body.webs[read.web].storage == Storage::Invariant).filter(is_new).count() as i32
    }
}

/// The best units for `op` at `time` in `encoding`: what would be lost by evictions, their price, and that placement.
#[inline]
fn cheapest_units(
    partial: &mut PartialSchedule<'_>,
    op: OpId,
    time: i32,
    encoding: u16,
    weight: &impl Fn(OpId) -> i32,
    random: &mut Random,
) -> Option<(i32, i32, Placement)> {
    let (context, row) = (partial.context, partial.context.row(time));
    let cost = |owner: Owner| if let Owner::Op(other) = owner { weight(other) } else { COPY };
    let class = context.body.ops[op].encodings[usize::from(encoding)].class;
    let mut best: Option<(i32, i32, Placement)> = None;
    for (position, alternative) in (0..).zip(context.alternatives(class)) {
        let placement = Placement { time, encoding, alternative: position };
        // An owner of several units in a row goes only once.
        let (mut loss, mut previous) = (0, None);
        for owner in alternative.cells.iter().filter_map(|&cell| partial.owner(row, cell)) {
            loss += if previous.replace(owner) == Some(owner) { 0 } else { cost(owner) };
        }
        if !context.body.machine.constraints.is_empty()
            && let Some(breach) = partial.breach_at(op, placement)
        {
            loss += breach.cheapest_party(op, cost).map_or(HOPELESS, cost);
        }
        let price = alternative.price + random.below(NOISE) as i32;
        if best.is_none_or(|best| loss + price < best.0 + best.1) {
            best = Some((loss, price, placement));
        }
    }
    best
}
