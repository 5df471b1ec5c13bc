//! Pipelines loops that keep their own exit test, on a machine that waits for its operands.
//!
//! A compiler's loop may count in any way, or not at all. So nothing here counts. The body is cut into two or three
//! *stages*, of which the first has the exit test and all that this depends on. The kernel runs a later stage of an older
//! iteration beside the first stage of the newest, and then tests as the source does. No instruction runs that the
//! source would not run, so this is right at every trip count, and reads nothing ahead.
//!
//! ```text
//! head:    first(0);              if again goto kernel;  goto drain
//! kernel:  second(i - 1); first(i);  if again goto kernel
//! drain:   second(last)
//! ```
//!
//! The kernel is an ordinary loop of one block, so the usual passes interleave its stages, under the pressure of the whole
//! function, and give it registers. All that is decided here is where to cut:
//!
//! 1. [`body`] finds the dependences that a cut has to respect, and frees what only a pointer's step holds back.
//! 2. [`cuts`] proposes stages for the instructions.
//! 3. [`emit`] writes the blocks for one proposal.
//! 4. [`unroll`] makes other proposals, for a loop so short that its control is much of its work.
//! 5. Each is annealed briefly in a function of its own, and the cheapest is kept if it beats the plain loop.

mod blocks;
mod body;
mod cuts;
mod emit;
mod exit_test;
mod induction;
mod unroll;

use self::blocks::Blocks;
use self::body::Body;
use super::{LoopReport, Obstacle, Overlap, Pipeline, Refusal, Setback, Settings, info};
use crate::analysis::{Cfg, LiveSet, Liveness, Loop, split_webs};
use crate::anneal::{self, Effort, SpillWeight};
use crate::code::{BlockId, Function, Inst, Operand, Role};
use crate::cost::{self, CYCLE, Cost};
use crate::pressure::{self, Algorithm};
use crate::{Lowering, RegSet};

/// A longer body has enough work of its own to hide its latencies, and would only double in size.
const MAX_INSTS: usize = 400;

/// The factors to unroll by, each with the longest body for which that can pay for the growth.
const UNROLLING: [(usize, usize); 2] = [(2, 48), (4, 20)];

/// A loop that moves a pointer by so many bytes a trip has been vectorised or unrolled already, and makes that many fewer
/// trips. It is unrolled only if that halves its time.
const WIDE: i64 = 32;

/// The iterations of a run that is timed from end to end. They fill any stages, and any unrolled kernel.
const SHORT_RUN: usize = 4;

/// The steps of annealing for each instruction of a proposal. It only has to rank them: the winner is searched in full.
const STEPS: u64 = 1500;

/// A kernel has to gain one part in so many. Less is within its error, and the loop may well run too few times.
const DOUBT: Cost = 32;

/// What a forecast charges for a register too many: a cycle and a half, and none is kept spare.
const SPILL_WEIGHT: SpillWeight = SpillWeight::new(3, 0);

/// Like [`pipeline`](super::pipeline), for a client whose loops [keep their test](Lowering::keeps_loop_tests).
pub(crate) fn pipeline(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    settings: &Settings,
    kept: &[BlockId],
    setbacks: &[Setback],
) -> Vec<LoopReport> {
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    let mut innermost: Vec<&Loop> = cfg.loops().iter().filter(|natural| natural.is_innermost).collect();
    innermost.sort_by_key(|natural| natural.header);
    let trips: Vec<f32> = innermost.iter().map(|own| forecast_trips(function, &cfg, &liveness, own.header)).collect();
    let report = |(natural, trips): (&Loop, f32)| {
        let head = natural.header;
        let outcome = match setbacks.iter().find(|setback| setback.0 == head) {
            _ if settings.algorithm == Pipeline::Off => Err(Obstacle::Off.into()),
            _ if kept.contains(&head) => Err(Obstacle::Slower.into()),
            Some(&(_, refusal)) => Err(refusal),
            None => replace(function, lowering, natural, &liveness, trips, settings.effort),
        };
        log::debug!("the loop at {head:?}: {outcome:?}");
        LoopReport { block: head, trips: function[head].trips, outcome, search: None }
    };
    let reports: Vec<LoopReport> = innermost.into_iter().zip(trips).map(report).collect();
    if reports.iter().any(|report| report.outcome.is_ok()) {
        split_webs(function);
    }
    reports
}

/// The trips at which versions of the loop at `head` are compared: the guess, or fewer if it counts from one constant to
/// another. The winner also has to pay off at the guess, by which the whole function and its rivals are priced.
fn forecast_trips(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness, head: BlockId) -> f32 {
    let guess = function[head].expected_trips(function.workload.trips());
    let test = exit_test::Test::of(function, &function[head].insts, liveness.live_in(head));
    let fixed = test.and_then(|test| test.trips(&info::constants(function, cfg, head)));
    fixed.map_or(guess, |fixed| guess.min(fixed as f32))
}

fn replace(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    natural: &Loop,
    liveness: &Liveness,
    trips: f32,
    effort: u16,
) -> Result<Overlap, Refusal> {
    let head = natural.header;
    let exit = function[head].next.filter(|_| natural.blocks.len() == 1 && function[head].falls_through());
    let exit =
        exit.ok_or_else(|| Refusal::from(Obstacle::Branch).because("only a loop of one block is cut into stages"))?;
    if function[head].insts.len() > MAX_INSTS {
        return Err(Obstacle::TooLarge(MAX_INSTS).into());
    }
    let body = Body::of(function, lowering, head, liveness.live_in(exit))?;
    let trial = Trial { function, lowering, head, live_out: liveness.live_in(exit), trips, effort };
    let plain = trial.forecast(&Blocks::plain(&trial.function[head].insts)).ok_or(Obstacle::Control)?;
    let (insts, live_in) = (trial.function[head].insts.clone(), liveness.live_in(head));
    let is_busy = trial.least_plain_cost() >= plain.cost;

    let (mut versions, live_out) = (Vec::new(), liveness.live_in(exit));
    for stages in if is_busy { Vec::new() } else { cuts::proposals(&body) } {
        versions.extend(emit::blocks(function, lowering, &body, &stages, live_out));
    }
    if let Some(test) = exit_test::Test::of(function, &insts, live_in) {
        for (factor, _) in UNROLLING.into_iter().filter(|&(_, longest)| insts.len() <= longest) {
            versions.extend(unroll::blocks(function, lowering, &insts, &test, factor, live_in));
        }
    }
    let trial = Trial { function, lowering, head, live_out, trips, effort };
    let mut forecasts: Vec<Forecast> = versions.iter().filter_map(|blocks| trial.forecast(blocks)).collect();
    for Forecast { blocks, cost, trip } in &forecasts {
        log::trace!("{:?} costs {cost}, and {trip} a trip, against {} and {}", blocks.shape, plain.cost, plain.trip);
    }
    let refusal = match (is_busy, forecasts.is_empty()) {
        (true, _) => Obstacle::Busy,
        (false, true) => Obstacle::Recurrence,
        (false, false) => Obstacle::Slower,
    };
    let is_wide = body.strides.values().any(|stride| stride.abs() >= WIDE);
    forecasts.retain(|own| !is_wide || own.blocks.iterations() == 1 || 2 * own.trip < plain.trip);
    forecasts.retain(|own| own.trip < plain.trip - plain.trip / DOUBT && own.cost < plain.cost);
    let Forecast { blocks, .. } = forecasts.into_iter().min_by_key(|own| own.cost).ok_or(refusal)?;
    let (stages, iterations, copies) = (blocks.stages() as u32, blocks.iterations() as u32, blocks.copies());
    let position = blocks.kernel();
    let kernel = blocks.install(function, lowering, head).ok_or(Obstacle::Control)?[position];
    // The interval is known once the kernel is scheduled.
    let (algorithm, is_buffered, masks_interrupts) = (Pipeline::Best, false, false);
    Ok(Overlap {
        algorithm,
        kernel,
        interval: 0,
        iterations,
        stages,
        copies,
        is_buffered,
        masks_interrupts,
        unroll: 1,
        least_trips: stages * iterations,
        bank_stalls: 0,
    })
}

/// One version of a loop, in a good order.
struct Forecast {
    blocks: Blocks,
    /// From its entry to its exit, with a charge for pressure.
    cost: Cost,
    /// The time of one iteration in its kernel.
    trip: Cost,
}

/// Prices versions of one loop, without the cost of looking at the function round it.
struct Trial<'a, 'm> {
    function: &'a Function<'m>,
    lowering: &'a dyn Lowering,
    head: BlockId,
    live_out: LiveSet<'a>,
    /// See [`forecast_trips`].
    trips: f32,
    effort: u16,
}

impl<'m> Trial<'_, 'm> {
    /// A function that has nothing but the loop as `blocks` have it, and the blocks that these became.
    fn alone(&self, blocks: &Blocks) -> Option<(Function<'m>, Vec<BlockId>)> {
        let (source, mut alone) = (self.function, Function::new(self.function.machine));
        (alone.values, alone.aliasing) = (source.values.clone(), source.aliasing.clone());
        (alone.allocatable, alone.stack, alone.workload, alone.preserved) =
            (source.allocatable, source.stack, source.workload, RegSet::EMPTY);
        let (head, exit) = (alone.block(), alone.block());
        (alone[head].trips, alone[head].usual_trips) = (source[self.head].trips, Some(self.trips));
        // What only passes through can wait in memory, if there is a frame. It is taken to, since a forecast has to be cheap.
        let named = |part: &crate::code::Part| {
            source[self.head].insts.iter().flat_map(|inst| &inst.operands).any(|own| own.part.value == part.value)
        };
        let mut leave = Inst { flow: crate::code::Flow::Return, ..Inst::new(source[self.head].insts.last()?.class) };
        leave.operands.extend(self.live_out.parts().filter(named).map(|part| Operand::new(part, Role::Read)));
        alone[exit].insts.push(leave);
        let ids = blocks.clone().install(&mut alone, self.lowering, head)?;
        Some((alone, ids))
    }

    fn forecast(&self, blocks: &Blocks) -> Option<Forecast> {
        let (mut alone, ids) = self.alone(blocks)?;
        pressure::reorder(&mut alone, Algorithm::Model);
        let per_inst = STEPS * u64::from(self.effort) / 100;
        let spills = anneal::improve_order(
            &mut alone,
            SPILL_WEIGHT,
            Effort { per_inst, total: per_inst * MAX_INSTS as u64, seed: 0 },
        );
        let (blocks, times) = (blocks.reordered(&alone, &ids), cost::times(&alone, &Cfg::of(&alone)));
        // The cost times each block from an empty pipeline, which flatters the ends of a loop. A short run shows by how much.
        let path = blocks.path(SHORT_RUN);
        let run: Vec<Inst> = path.iter().flat_map(|&position| &blocks.insts[position]).cloned().collect();
        let in_one = CYCLE * Cost::from(*cost::issue_cycles(&alone, &run).last()?);
        let error = in_one - path.iter().map(|&position| times[ids[position]]).sum::<Cost>();
        let cost = cost::of(&alone, self.lowering).saturating_add(spills + error);
        Some(Forecast { cost, trip: times[ids[blocks.kernel()]] / blocks.iterations() as Cost, blocks })
    }

    /// What the plain loop would cost if its busiest units, or its slowest recurrence, were all that held it up.
    fn least_plain_cost(&self) -> Cost {
        let insts = &self.function[self.head].insts;
        let Some((alone, _)) = self.alone(&Blocks::plain(insts)) else { return Cost::MAX };
        // Stages at least double the code.
        cost::sum(&cost::least_by_block(&alone)).saturating_add(2 * cost::of_code(&alone, self.lowering, insts))
    }
}
