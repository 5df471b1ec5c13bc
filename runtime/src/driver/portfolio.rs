//! The candidates among which the driver chooses.
//!
//! No heuristic wins on every block, and none of them sees the spills that it causes. So run them all to the end,
//! and count the cycles of what comes out. Then search from the winner: before allocation, with registers valued
//! cheaply and dearly in turn, since only allocation shows which was right, and after it, where the count is exact.

use log::{debug, trace};

use super::candidate::Candidate;
use super::combine::combined;
use super::{Options, Pressure, Strategy};
use crate::analysis::dense_insts;
use crate::anneal::{self, Effort, SpillWeight};
use crate::code::{Function, Workload};
use crate::machine::can_keep_order;
use crate::pressure::{self, Algorithm};
use crate::{Error, Frame, Lowering, cluster};

const ALGORITHMS: [Algorithm; 3] = [Algorithm::Model, Algorithm::Weighted, Algorithm::None];

/// The input's own order.
const AS_WRITTEN: Strategy = Strategy { algorithm: None, is_searched: false };

/// One search before allocation for each of these.
const SPILL_WEIGHTS: [SpillWeight; 4] =
    [SpillWeight::new(3, 0), SpillWeight::new(1, 0), SpillWeight::new(6, 1), SpillWeight::new(2, 1)];

/// The steps of each search, for each instruction of the hottest loop. Twice as many gain a few parts in a thousand.
const STEPS_BEFORE_ALLOCATION: u64 = 8000;
const STEPS_AFTER_ALLOCATION: u64 = 4000;

/// A search spends no more on a function than on a loop of this many instructions.
const FUNDED_INSTS: u64 = 600;

/// The candidates that are searched again after allocation.
const FINALISTS: usize = 3;

/// Each search costs an allocation too, so a long function gets fewer: this many, divided by its instructions.
const ROUND_BUDGET: usize = 12_000;

/// A function gets the whole portfolio if one in so many of its instructions lies in dense code.
const DENSE_SHARE: usize = 4;

/// At least one candidate for `function`, the cheapest first. `as_written` is the same with the input's own copies.
pub(super) fn candidates<'m>(
    mut function: Function<'m>,
    as_written: Option<Function<'m>>,
    options: &Options,
    lowering: &dyn Lowering,
) -> Result<Vec<Candidate<'m>>, Error> {
    let algorithm = match options.pressure {
        Pressure::Best => {
            let unsided = (function.machine.sides > 1).then(|| function.clone());
            cluster::assign(&mut function, lowering, cluster::Effort::BALANCE)?;
            return best(&function, as_written, unsided, options, lowering);
        }
        Pressure::None => Algorithm::None,
        Pressure::Weighted => Algorithm::Weighted,
        Pressure::Model => Algorithm::Model,
    };
    let mut ranking = Ranking { lowering, candidates: Vec::new(), error: None };
    let hinted =
        cluster::Effort::BALANCE.hinted(&function).map(|effort| (function.clone(), as_written.clone(), effort));
    for (mut function, as_written, effort) in
        [(function, as_written, cluster::Effort::BALANCE)].into_iter().chain(hinted)
    {
        ranking.enter(cluster::assign(&mut function, lowering, effort).and_then(|()| {
            let as_written = || match as_written {
                Some(mut source) => cluster::assign(&mut source, lowering, effort).map(|()| source),
                None => Ok(function.clone()),
            };
            Candidate::by_algorithm_or_as_written(&function, as_written, algorithm, lowering)
        }));
    }
    ranking.finish()
}

fn best<'m>(
    function: &Function<'m>,
    as_written: Option<Function<'m>>,
    unsided: Option<Function<'m>>,
    options: &Options,
    lowering: &dyn Lowering,
) -> Result<Vec<Candidate<'m>>, Error> {
    let mut ranking = Ranking { lowering, candidates: Vec::new(), error: None };
    let mut written = as_written.clone().unwrap_or_else(|| function.clone());
    let sided =
        if as_written.is_some() { cluster::assign(&mut written, lowering, cluster::Effort::BALANCE) } else { Ok(()) };
    ranking.enter_both_ways(sided.and_then(|()| Candidate::allocated(written, AS_WRITTEN, lowering)));
    let breadth = breadth(function);
    for algorithm in ALGORITHMS.into_iter().take(breadth.max(1)) {
        ranking.enter(Candidate::by_algorithm(function.clone(), algorithm, lowering));
    }
    match unsided {
        _ if options.effort == 0 => {}
        Some(unsided) => search_with_sides(&mut ranking, &unsided, options.effort, lowering),
        None => search(&mut ranking, function, breadth, options.effort, lowering),
    }
    if let Some(source) = &as_written {
        ranking.combine(source);
    }
    ranking.finish()
}

/// How many algorithms and searches `function` is worth, up to all of them. With none it still gets the first algorithm.
///
/// Each costs as much as the function is long, and gains only in its [dense](dense_insts) code.
fn breadth(function: &Function<'_>) -> usize {
    let all = SPILL_WEIGHTS.len();
    match function.workload {
        Workload::Kernel => all,
        Workload::Program => {
            (DENSE_SHARE * all * dense_insts(function)).div_ceil(function.insts().count().max(1)).min(all)
        }
    }
}

/// On a clustered machine an order is only as good as its sides, so the two are searched for together.
fn search_with_sides<'m>(
    ranking: &mut Ranking<'_, 'm>,
    function: &Function<'m>,
    percent: u16,
    lowering: &dyn Lowering,
) {
    let mut searches: Vec<_> = cluster::Effort::searches(function, percent).collect();
    searches.extend(searches.first().and_then(|first| first.hinted(function)));
    for effort in searches {
        let mut planned = function.clone();
        let outcome = cluster::assign(&mut planned, lowering, effort)
            .and_then(|()| Candidate::allocated(planned, Strategy { is_searched: true, ..AS_WRITTEN }, lowering));
        ranking.enter_both_ways(outcome.clone());
        // The plan had no room for saves and spills.
        if let Ok(mut candidate) = outcome
            && candidate.frame != Frame::default()
        {
            let refined = cluster::refine(&mut candidate.function, lowering, effort.for_refining());
            ranking.enter_both_ways(refined.map(|()| candidate));
        }
    }
}

fn search<'m>(
    ranking: &mut Ranking<'_, 'm>,
    function: &Function<'m>,
    breadth: usize,
    percent: u16,
    lowering: &dyn Lowering,
) {
    let effort = |steps: u64, seed: u64| {
        let per_inst = steps * u64::from(percent) / 100;
        Effort { per_inst, total: per_inst * FUNDED_INSTS, seed }
    };
    if breadth == 0 {
        return;
    }
    let rounds = (ROUND_BUDGET / function.insts().count().max(1)).clamp(1, breadth);
    let algorithm = ranking.candidates.first().map_or(Some(Algorithm::Model), |leader| leader.strategy.algorithm);
    let mut start = function.clone();
    if let Some(algorithm) = algorithm {
        pressure::reorder(&mut start, algorithm);
    }
    for (seed, weight) in (1..).zip(SPILL_WEIGHTS).take(rounds) {
        let mut ordered = start.clone();
        anneal::improve_order(&mut ordered, weight, effort(STEPS_BEFORE_ALLOCATION, seed));
        ranking.enter_both_ways(Candidate::allocated(ordered, Strategy { algorithm, is_searched: true }, lowering));
    }
    if can_keep_order(function.machine) {
        let finalists: Vec<_> = ranking.candidates.iter().take(FINALISTS.min(rounds)).cloned().collect();
        for finalist in finalists {
            // The annealed order wins a tie: it has more slack, which the cost does not count.
            ranking.enter_ahead(finalist.annealed(effort(STEPS_AFTER_ALLOCATION, 0)));
        }
    }
}

/// The candidates so far, the cheapest first, and among equals the earliest.
struct Ranking<'a, 'm> {
    lowering: &'a dyn Lowering,
    candidates: Vec<Candidate<'m>>,
    /// Why the first that failed did.
    error: Option<Error>,
}

impl<'m> Ranking<'_, 'm> {
    fn insert(&mut self, candidate: Candidate<'m>) {
        trace!("{} costs {}", candidate.strategy, candidate.cost);
        self.candidates.insert(self.candidates.partition_point(|other| other.cost <= candidate.cost), candidate);
    }

    fn enter(&mut self, outcome: Result<Candidate<'m>, Error>) {
        match outcome {
            Ok(candidate) => self.insert(candidate.priced(self.lowering)),
            Err(error) => {
                debug!("a candidate fails: {error}");
                self.error.get_or_insert(error);
            }
        }
    }

    /// Like [`Self::enter`], but ahead of any that costs the same.
    fn enter_ahead(&mut self, outcome: Result<Candidate<'m>, Error>) {
        match outcome.map(|candidate| candidate.priced(self.lowering)) {
            Ok(own) => self.candidates.insert(self.candidates.partition_point(|other| other.cost < own.cost), own),
            failure => self.enter(failure),
        }
    }

    /// Enters a function that has its registers, in the order that it has or list-scheduled, whichever is cheaper.
    fn enter_both_ways(&mut self, outcome: Result<Candidate<'m>, Error>) {
        let cheaper = |candidate: Candidate<'m>| {
            let (kept, moved) =
                (candidate.clone().timed()?.priced(self.lowering), candidate.scheduled()?.priced(self.lowering));
            Ok(if moved.cost < kept.cost { moved } else { kept })
        };
        match outcome.and_then(cheaper) {
            Ok(candidate) => self.insert(candidate),
            failure => self.enter(failure),
        }
    }

    /// Enters the best of the candidates so far in each region, ahead of any that costs the same.
    fn combine(&mut self, source: &Function<'m>) {
        if let Some(outcome) = combined(source, &self.candidates, self.lowering).transpose() {
            self.enter_ahead(outcome);
        }
    }

    fn finish(self) -> Result<Vec<Candidate<'m>>, Error> {
        self.error.filter(|_| self.candidates.is_empty()).map_or(Ok(self.candidates), Err)
    }
}
