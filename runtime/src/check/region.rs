//! Checks every path from one anchor to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::execute::{Context, End, Run};
use super::join::{Arrival, State};
use super::path::{Halt, Path};
use super::simulate::Simulation;
use super::source::{self, Rounds};
use super::store::{Place, Side, Store};
use super::terms::{Condition, Kind, Terms};
use super::{Fault, Violation, effects, trips};
use crate::analysis::Liveness;
use crate::code::{BlockId, Function, Inst, InstId, Origin, Replay};

/// The most paths through one region.
const PATHS: usize = 10_000;

/// The most iterations that a kernel which keeps the source's test can have in progress.
const MAX_STAGES: u32 = 3;

/// The most iterations that such a kernel can take together.
const MAX_UNROLLED: u32 = 4;

/// The two programs.
pub(super) struct Programs<'a> {
    source: &'a Function<'a>,
    result: &'a Function<'a>,
    /// Only to forget dead values. A mistake in it could refuse a good result, but not pass a bad one.
    liveness: [Liveness; 2],
    unlooped: FxHashSet<InstId>,
}

/// The anchor that a path comes to, and its state there.
type Landing = (BlockId, Arrival);

/// The blocks of the result from one anchor up to the next ones.
#[derive(Debug)]
pub(super) struct Region {
    pub anchor: BlockId,
    /// The anchors that it leads to.
    exits: BTreeSet<BlockId>,
    /// The sum of its blocks' lengths.
    length: u64,
    /// If the loop buffer runs a part of it, how, and in how many stages.
    replay: Option<(Replay, u32)>,
    /// Whether its loop is pipelined with a count of its own, which has to be tried with numbers.
    is_counted: bool,
    /// The anchor, and the blocks that it reaches without passing another.
    blocks: BTreeSet<BlockId>,
    /// The loops in it that keep the source's test.
    kernels: BTreeSet<BlockId>,
    /// Whether they are taken to lack some of the source's tests.
    is_unrolled: bool,
    /// If the anchor is a loop that was pipelined, the trip counts to check are the multiples of its factor from
    /// `least_trips` to `most_trips`. Otherwise both are 0.
    least_trips: u32,
    pub most_trips: u32,
}

impl Region {
    fn of(programs: &Programs<'_>, anchor: BlockId) -> Self {
        let result = programs.result;
        let mut region = Self {
            anchor,
            exits: BTreeSet::new(),
            length: 0,
            replay: None,
            is_counted: false,
            blocks: BTreeSet::new(),
            kernels: BTreeSet::new(),
            is_unrolled: false,
            least_trips: 0,
            most_trips: 0,
        };
        let mut copies: FxHashMap<Origin, u32> = FxHashMap::default();
        let (mut seen, mut pending) = (BTreeSet::from([anchor]), vec![anchor]);
        let mut is_pipelined = false;
        while let Some((id, block)) = pending.pop().map(|id| (id, &result[id])) {
            if is_staged_kernel(result, id) && programs.source[anchor].successors().any(|next| next == anchor) {
                region.kernels.insert(id);
            }
            let cycles = block.cycles.unwrap_or(0);
            region.length += u64::from(cycles) + 1;
            if let Some(pipelined) = &block.pipelined {
                let stages = pipelined.replay.map_or(1, |replay| cycles.div_ceil(replay.interval));
                let own = block.insts.iter().filter(|inst| matches!(inst.origin, Origin::Source(_)));
                own.for_each(|inst| *copies.entry(inst.origin).or_default() += stages);
                is_pipelined = true;
                region.replay = region.replay.or(pipelined.replay.map(|replay| (replay, stages)));
            }
            for next in block.successors() {
                if result[next].is_anchor {
                    region.exits.insert(next);
                } else if seen.insert(next) {
                    pending.push(next);
                }
            }
        }
        (region.blocks, region.is_counted) = (seen, is_pipelined);
        if !region.kernels.is_empty() && !is_pipelined {
            (region.least_trips, region.most_trips) = (1, 2 * MAX_STAGES + 1);
        } else if is_pipelined {
            // No more iterations than this can be in progress, or be taken together, so no code can rely on more.
            let depth = copies.into_values().max().unwrap_or(1);
            let promise = programs.source[anchor].trips;
            region.least_trips = promise.min.clamp(1, 2 * depth);
            region.most_trips =
                (region.least_trips + depth + 2).max(2 * depth + 1) + 2 * factor(programs.source, anchor) - 2;
        }
        region
    }

    pub fn is_pipelined(&self) -> bool {
        self.most_trips > 0
    }

    /// After how many iterations an interrupt is to drain the loop buffer, in further runs of a loop that makes so many
    /// `trips`. `is_longest` says that no more trips are tried.
    fn cuts(&self, trips: u32, is_longest: bool) -> Range<u32> {
        match self.replay {
            // With a test, the interrupt may also come among the iterations that start in vain. It waits until the body
            // has been read.
            Some((replay, stages)) if replay.is_tested && is_longest => stages..trips + stages,
            Some((replay, stages)) if replay.is_tested => trips.saturating_sub(1).max(stages)..trips.max(stages) + 1,
            Some(_) if is_longest && trips > 1 => 1..2,
            _ => 0..0,
        }
    }

    /// Whether the source leaves the region when it goes from one block to another.
    pub fn ends_at(&self, from: BlockId, to: BlockId) -> bool {
        self.exits.contains(&to) && !(self.is_pipelined() && (from, to) == (self.anchor, self.anchor))
    }
}

/// Whether `block` is a loop that the source does not have, and yet an ordinary block: a kernel with the source's own test.
pub(super) fn is_staged_kernel(result: &Function<'_>, block: BlockId) -> bool {
    !result[block].is_anchor
        && result[block].pipelined.is_none()
        && result[block].successors().any(|next| next == block)
}

/// What the trip count of the loop at `block` is a multiple of. No code takes more than a few iterations together,
/// so of a large factor only a small divisor can matter.
fn factor(source: &Function<'_>, block: BlockId) -> u32 {
    let promised = source[block].trips.factor.max(1);
    (1..=24).rev().find(|divisor| promised.is_multiple_of(*divisor)).unwrap_or(1)
}

impl<'a> Programs<'a> {
    pub fn new(source: &'a Function<'a>, result: &'a Function<'a>) -> Self {
        let ids = |is_loop: bool| -> FxHashSet<InstId> {
            let blocks =
                source.layout().filter(|&block| source[block].successors().any(|next| next == block) == is_loop);
            blocks.flat_map(|block| &source[block].insts).filter_map(Inst::source).collect()
        };
        let unlooped = &ids(false) - &ids(true);
        Self { source, result, liveness: [Liveness::of(source), Liveness::of(result)], unlooped }
    }

    /// Both programs on entry: each input of the source is what its register holds, unless another has that.
    pub fn entry(&self, terms: &mut Terms) -> Arrival {
        let live = self.liveness[0].live_in(Function::ENTRY);
        let mut claimed: BTreeSet<Place> = live.units().iter().map(Place::Unit).collect();
        let mut state = State::default();
        for (&input, &own) in self.source.inputs.iter().zip(&self.result.inputs) {
            let places =
                Place::of(self.source, self.source.whole(input)).zip(Place::of(self.result, self.result.whole(own)));
            for (expected, place) in places {
                let Place::Lane(value, lane) = expected else { continue };
                if live.overlaps(crate::code::Part { value, lane, lanes: 1 }) && claimed.insert(place) {
                    let fresh = Kind::Junk(Side::Source, BlockId::from_raw_unchecked(u32::MAX), claimed.len() as u32);
                    let term = place.initial(terms).unwrap_or_else(|| terms.node(fresh, &[]));
                    state.places.extend([((Side::Source, expected), term), ((Side::Result, place), term)]);
                }
            }
        }
        Arrival { state, canonical: FxHashMap::default() }
    }

    /// Checks the region at `anchor`, and returns the states in which its paths reach other anchors.
    pub fn explore(
        &self,
        anchor: BlockId,
        state: &State,
        terms: &mut Terms,
    ) -> Result<BTreeMap<BlockId, Vec<Arrival>>, Violation> {
        if self.source.blocks.get(anchor).is_none() {
            return Err(Fault::Shape("an added block is marked as an anchor").at(anchor, 0));
        }
        let region = Region::of(self, anchor);
        self.explore_paths(&region, state, terms).or_else(|violation| {
            if region.kernels.is_empty() || region.is_counted {
                return Err(violation);
            }
            // Looking into flags would have the source run to its end where it counts with constants, so this comes second.
            let unrolled = Region { is_unrolled: true, most_trips: 2 * MAX_UNROLLED + 1, ..region };
            let is_too_long = |own: &Violation| own.fault == Fault::TooLong;
            self.explore_paths(&unrolled, state, terms).map_err(|own| if is_too_long(&own) { violation } else { own })
        })
    }

    fn explore_paths(
        &self,
        region: &Region,
        state: &State,
        terms: &mut Terms,
    ) -> Result<BTreeMap<BlockId, Vec<Arrival>>, Violation> {
        let (anchor, mut arrivals) = (region.anchor, BTreeMap::<BlockId, Vec<Arrival>>::new());
        // Ruling out paths must not hide what only more trips would reach: each block has to run, and each kernel to repeat.
        let (mut unseen, mut unrepeated) = (region.blocks.clone(), region.kernels.clone());
        let (mut has_ruled_out, mut is_cut_off) = (false, false);
        let mut paths = vec![(Path::default(), false)];
        for _ in 0..PATHS {
            let Some((mut path, has_counters)) = paths.pop() else {
                let is_hidden = has_ruled_out && is_cut_off && !(unseen.is_empty() && unrepeated.is_empty());
                return if is_hidden {
                    Err(Fault::Shape("a loop is unrolled too far").at(anchor, 0))
                } else {
                    Ok(arrivals)
                };
            };
            let mut context =
                Context { terms, path: &mut path, unlooped: &self.unlooped, reads_flags: region.is_unrolled };
            let mut source = self.start(Side::Source, anchor, state);
            let outcome = source::run(&mut source, region, &mut context).and_then(|(end, rounds)| {
                if region.is_counted && !has_counters {
                    if rounds.trips < region.least_trips || rounds.trips % factor(self.source, anchor) != 0 {
                        return Ok(Vec::new());
                    }
                    let counters = trips::solve(&rounds.tests, state, context.terms);
                    if !counters.is_empty() {
                        paths.extend(counters.iter().map(|counters| (context.path.with_counters(counters), true)));
                        return Ok(Vec::new());
                    } else if trips::is_impossible(&rounds.tests, self.source.machine.word_bits, context.terms) {
                        return Ok(Vec::new());
                    }
                }
                let (landing, trail) = self.follow(region, state, (&mut source, &end), &rounds, None, &mut context)?;
                // An interrupt drains the loop buffer and starts it again, which has to work too.
                let is_longest =
                    rounds.tests.is_empty() || rounds.trips + factor(self.source, anchor) > region.most_trips;
                let mut landings = Vec::from_iter(landing);
                for cut in region.cuts(rounds.trips, is_longest) {
                    landings
                        .extend(self.follow(region, state, (&mut source, &end), &rounds, Some(cut), &mut context)?.0);
                }
                trail.windows(2).filter(|pair| pair[0] == pair[1]).for_each(|pair| _ = unrepeated.remove(&pair[0]));
                trail.iter().for_each(|block| _ = unseen.remove(block));
                Ok(landings)
            });
            match outcome {
                Ok(landings) => {
                    for (target, arrival) in landings {
                        arrivals.entry(target).or_default().push(arrival);
                    }
                }
                Err(Halt::TooManyTrips) => is_cut_off = true,
                Err(Halt::Undecided(term)) => {
                    for fact in [true, false].map(|holds| Condition { term, holds }) {
                        if region.is_unrolled && path.rules_out(fact, terms) {
                            has_ruled_out = true;
                        } else {
                            paths.extend(path.with_fact(fact, terms).map(|path| (path, has_counters)));
                        }
                    }
                }
                Err(Halt::Broken(violation)) => return Err(violation),
            }
        }
        Err(Fault::Shape("there are too many paths between two anchors").at(anchor, 0))
    }

    fn start(&self, side: Side, anchor: BlockId, state: &State) -> Run<'a> {
        let own = state.places.iter().filter(|((own, _), _)| *own == side).map(|(&(_, place), &term)| (place, term));
        let function = if side == Side::Source { self.source } else { self.result };
        Run::new(function, anchor, Store::new(side, anchor, own))
    }

    /// Runs the result along the path that `source` took to `end`, and compares the two. Also returns its blocks.
    /// An interrupt drains the loop buffer after `cut` iterations.
    fn follow(
        &self,
        region: &Region,
        state: &State,
        (source, end): (&mut Run<'a>, &End<'a>),
        rounds: &Rounds,
        cut: Option<u32>,
        context: &mut Context<'_>,
    ) -> Result<(Option<Landing>, Vec<BlockId>), Halt> {
        let anchor = region.anchor;
        // A kernel with the source's test asks a new question in each trip too many, and each answer starts the path again.
        // So does a loop buffer that tests a flag.
        let keeps_asking = !region.kernels.is_empty() || region.replay.is_some_and(|(replay, _)| replay.is_tested);
        let each_trip = if keeps_asking { region.length } else { 4 * (region.length + 64) };
        let fuel = each_trip * u64::from(rounds.trips + 1);
        let mut result = self.start(Side::Result, anchor, state).following(source);
        let (own_end, underway) = Simulation::new(&mut result, context, &state.underway, fuel, cut).run(anchor)?;
        effects::compare(source, &result, anchor, context)?;
        let landing = match (end, &own_end) {
            (&End::Anchor(target), &End::Anchor(own)) if target == own => {
                Some((target, self.arrival(target, [source, &result], underway, context)))
            }
            (End::Exit(expected), End::Exit(exit)) => {
                let outcome = effects::compare_exits((source, expected), (&mut result, exit), context);
                outcome.map_err(|fault| fault.at(anchor, 0))?;
                None
            }
            _ => return Err(Fault::WrongPath.at(anchor, 0).into()),
        };
        Ok((landing, result.trail))
    }

    fn arrival(
        &self,
        target: BlockId,
        runs: [&Run<'a>; 2],
        underway: super::hazards::Underway,
        context: &mut Context<'_>,
    ) -> Arrival {
        let mut arrival =
            Arrival { state: State { places: BTreeMap::new(), underway }, canonical: FxHashMap::default() };
        for ((side, run), liveness) in [Side::Source, Side::Result].into_iter().zip(runs).zip(&self.liveness) {
            let live = liveness.live_in(target);
            let is_live = |&(place, _): &(Place, _)| match place {
                Place::Lane(value, lane) => live.overlaps(crate::code::Part { value, lane, lanes: 1 }),
                _ => true,
            };
            arrival
                .state
                .places
                .extend(run.store.contents().filter(is_live).map(|(place, term)| ((side, place), term)));
        }
        for term in arrival.state.places.values_mut() {
            // A copy in one program alone may have settled a guarded write by what the path knows.
            *term = context.path.seen(*term, None, context.terms);
            let canonical = context.path.canonical(*term, context.terms);
            if canonical != *term {
                arrival.canonical.insert(*term, canonical);
            }
        }
        arrival
    }
}
