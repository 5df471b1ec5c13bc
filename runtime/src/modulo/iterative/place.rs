//! One step of the search: finds the cheapest spot for an operation, and puts it there.
//!
//! A spot is a time, an encoding and units, so choosing one also chooses sides and cross paths. It costs the
//! operations that it evicts, the copies that it needs, the price of its units, and a little for each cycle by which
//! it lengthens a lifetime or the iteration. Every spot gets an estimate, and the best few are tried in earnest.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::modulo::body::{OpId, Read, Storage};
use crate::modulo::layout::{Evicted, HOP, Holder, Layout, Owner, Spot};
use crate::modulo::period::{Period, UNRELATED};
use crate::random::Random;

/// What it costs to evict an operation for the first time, and how much more each time after that.
const EVICTION: i32 = 100;
const AGEING: i32 = 30;
/// The cost of each cycle added to the iteration, and of a second register for an invariant.
const STRETCH: i32 = 3;
const REPLICA: i32 = 4;
/// The most that chance adds to a spot's cost.
const NOISE: usize = 8;
/// The most spots that are tried in earnest.
const TRIALS: usize = 6;
/// How far a window reaches into the times that neighbours forbid.
const OVERREACH: i32 = 2;
/// The most times that a window offers next to each neighbour.
const MAX_WINDOW: i32 = 40;

pub(super) struct Placer<'a> {
    pub layout: Layout<'a>,
    /// What it costs to evict each operation. It grows, so that two cannot evict each other for ever.
    weights: IndexVec<OpId, i32>,
    /// The cost of a cycle of lifetime. It is raised when registers run short.
    pub thrift: i32,
    /// The spots that have been looked at, with an earnest trial counted as several.
    pub work: u64,
    candidates: Vec<Candidate>,
    trial: Layout<'a>,
    best: Layout<'a>,
}

#[derive(Clone, Copy)]
struct Candidate {
    spot: Spot,
    /// The part of its cost that is known, and a guess at the whole.
    known: i32,
    estimate: i32,
}

impl<'a> Placer<'a> {
    pub fn new(period: &'a Period<'a>) -> Self {
        let layout = Layout::new(period, u32::MAX);
        let weights = index_vec![EVICTION; layout.spots.len()];
        Self {
            trial: layout.clone(),
            best: layout.clone(),
            layout,
            weights,
            thrift: 1,
            work: 0,
            candidates: Vec::new(),
        }
    }

    /// Starts again, with nothing placed.
    pub fn reset(&mut self, max_length: u32) {
        self.layout = Layout::new(self.layout.period, max_length);
        self.weights.raw.fill(EVICTION);
    }

    /// Places `op`, and says what it evicted. `None` if it fits nowhere.
    pub fn place(&mut self, op: OpId, random: &mut Random) -> Option<Evicted> {
        self.estimate(op, random);
        let (weights, before) = (&self.weights, self.layout.routing_cost());
        let mut best: Option<(i32, Evicted)> = None;
        for trial in 0.. {
            let Some(next) = (0..self.candidates.len()).min_by_key(|&index| self.candidates[index].estimate) else {
                break;
            };
            let Candidate { spot, known, estimate } = self.candidates.swap_remove(next);
            if best.as_ref().is_some_and(|best| best.0 <= estimate + HOP / 2 || trial >= TRIALS) {
                break;
            }
            self.work += 20;
            self.trial.copy_from(&self.layout);
            let Some(evicted) = self.trial.force(op, spot, &|other| weights[other]) else { continue };
            let losses: i32 = evicted.iter().map(|victim| weights[victim.0]).sum();
            let cost = known + losses + (self.trial.routing_cost() - before).max(0);
            if best.as_ref().is_none_or(|best| cost < best.0) {
                std::mem::swap(&mut self.trial, &mut self.best);
                best = Some((cost, evicted));
            }
        }
        let (_, evicted) = best?;
        std::mem::swap(&mut self.layout, &mut self.best);
        evicted.iter().for_each(|victim| self.weights[victim.0] += AGEING);
        Some(evicted)
    }

    /// Lists the spots worth considering for `op`.
    fn estimate(&mut self, op: OpId, random: &mut Random) {
        let (period, extent) = (self.layout.period, self.layout.extent());
        let times = self.window(op, extent);
        let (first, last) = times.first().zip(times.last()).map_or((0, 0), |(first, last)| (*first, *last));
        let allowed = self.layout.placed().map(|(other, spot)| (other, self.layout.allowed(op, other, spot.time)));
        let limits: SmallVec<[_; 16]> = allowed.filter(|(_, allowed)| allowed.0 > first || allowed.1 < last).collect();
        self.candidates.clear();
        let mut cheapest = i32::MAX / 2;
        for time in times {
            let excluded = limits.iter().filter(|(_, allowed)| time < allowed.0 || time > allowed.1);
            let excluded: SmallVec<[OpId; 8]> = excluded.map(|limit| limit.0).collect();
            let weights = &self.weights;
            let weight = |other: OpId| if excluded.contains(&other) { 0 } else { weights[other] };
            let forfeit: i32 = excluded.iter().map(|&other| weights[other]).sum();
            let stretch = extent.map_or(0, |(first, last)| {
                (first - (time - period.heads[op])).max(0) + (time + period.tails[op] - last).max(0)
            });
            let timing = STRETCH * stretch + self.thrift * self.lifetimes(op, time);
            for (encoding, own) in (0..).zip(&period.body.ops[op].encodings) {
                self.work += 1;
                let ways = (0..).zip(period.ways(own.class)).map(|(index, way)| {
                    let mut owners: SmallVec<[Owner; 4]> =
                        way.cells.iter().filter_map(|&cell| self.layout.owner(period.row(time), cell)).collect();
                    owners.dedup();
                    let loss = |owner: &Owner| if let Owner::Op(other) = *owner { weight(other) } else { HOP };
                    (owners.iter().map(loss).sum::<i32>(), way.price + random.below(NOISE) as i32, index)
                });
                let Some((loss, price, way)) = ways.min_by_key(|way| way.0 + way.1) else { continue };
                if timing + price + forfeit + loss > cheapest + 2 * EVICTION {
                    continue;
                }
                let spot = Spot { time, encoding, way };
                let mut estimate = forfeit + loss;
                self.layout.spots[op] = Some(spot);
                self.layout.clashes(op, |other| estimate += weight(other));
                estimate += self.layout.routing_estimate(op, &weight);
                self.layout.spots[op] = None;
                let known = timing + price + self.thrift * REPLICA * self.new_replicas(op, spot);
                cheapest = cheapest.min(known + estimate);
                self.candidates.push(Candidate { spot, known, estimate: known + estimate });
            }
        }
    }

    /// The times to consider for `op`, rising: every row after the operations that feed it, and every row before
    /// those that it feeds.
    fn window(&self, op: OpId, extent: Option<(i32, i32)>) -> SmallVec<[i32; 64]> {
        let (layout, period, body) = (&self.layout, self.layout.period, self.layout.period.body);
        let allowed = layout.placed().map(|(other, spot)| layout.allowed(op, other, spot.time));
        let (earliest, latest) = allowed.fold((UNRELATED, -UNRELATED), |all, own| (all.0.max(own.0), all.1.min(own.1)));
        let is_placed = |other: OpId| layout.spots[other].is_some();
        let mut sources = body.ops[op].reads.iter().flat_map(|&read| body.reads[read].sources.iter().flatten());
        let follows = sources.any(|source| is_placed(source.write.op));
        let leads = self.readers(op).any(|(reader, _)| is_placed(reader));

        let reach = period.interval.min(MAX_WINDOW);
        let free = (extent.map_or(0, |extent| extent.0) + period.heads[op]).min(latest + 1 - reach).max(earliest);
        let starts =
            [follows.then_some(earliest), leads.then_some(latest + 1 - reach), (!follows && !leads).then_some(free)];
        let mut times = SmallVec::new();
        for start in starts.into_iter().flatten() {
            match period.pinned_row(&body.ops[op]) {
                Some(row) => {
                    let pinned = start + period.row(row - start) as i32;
                    times.extend([pinned - period.interval, pinned, pinned + period.interval]);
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
        let body = self.layout.period.body;
        let reads =
            body.ops[op].writes.iter().flat_map(|write| &body.webs[write.1].reads).map(|&read| &body.reads[read]);
        let is_fed = move |read: &&Read| read.sources.iter().flatten().any(|source| source.write.op == op);
        reads.filter(is_fed).map(|read| (read.at.op, read.distance()))
    }

    /// The cycles for which the values of `op` would wait, if it issued at `time`.
    fn lifetimes(&self, op: OpId, time: i32) -> i32 {
        let (layout, body, interval) = (&self.layout, self.layout.period.body, self.layout.period.interval);
        let sources = body.ops[op].reads.iter().filter_map(|&read| body.reads[read].sources[0]);
        let inputs =
            sources.filter_map(|source| Some(time + source.distance * interval - layout.spots[source.write.op]?.time));
        let outputs = self
            .readers(op)
            .filter_map(|(reader, distance)| Some(layout.spots[reader]?.time + distance * interval - time));
        inputs.chain(outputs.max()).map(|cycles| cycles.max(0)).sum()
    }

    /// How many invariants that have a register would need another, for `op` at `spot`.
    fn new_replicas(&self, op: OpId, spot: Spot) -> i32 {
        let (layout, body) = (&self.layout, self.layout.period.body);
        let reads = body.ops[op].reads.iter().map(|&read| &body.reads[read]);
        let is_new = |read: &&Read| {
            let sides = layout.encoding(op, spot).sides[read.at.operand];
            let mut open = body.webs[read.web].reads.iter().filter_map(|&other| layout.taps[other]).peekable();
            open.peek().is_some() && open.all(|holder| holder != Holder::Replica(sides.first()))
        };
        reads.filter(|read| body.webs[read.web].storage == Storage::Invariant).filter(is_new).count() as i32
    }
}
