//! Looks for the shortest schedule of a window that has no conflict.
//!
//! The length is fixed for one round of annealing. It shrinks after a round that ends without conflicts, and grows with
//! the conflicts that remain. After a round that has lost much ground, the next starts again from the best schedule so far.
//! The first round is hot enough for whole expressions to change sides, and later ones repair.
//!
//! The constants were tuned on the blocks of the C6X corpus. They are not critical: halving or doubling one of the
//! temperatures changes the result about as much as another seed.

use log::trace;

use super::moves::Annealer;
use super::problem::Problem;
use super::seed::{critical_path, greedy_seed, open_cycle, resize};
use super::state::{State, TrialSchedule};
use super::{Effort, price};
use crate::random::Random;

/// How many cycles the seed reaches back for a free unit. A short reach keeps the source's register pressure.
const LOOK_BACK: i32 = 16;
/// The most rounds. The length has mostly settled by then, and further sweeps do more good within the rounds.
const MAX_ROUNDS: u64 = 12;
/// The fewest sweeps for which another round is worth starting: about three for each step of cooling.
const SWEEPS_PER_ROUND: u64 = 50;
/// The first round has to choose every side, so it gets as many sweeps as this number of later ones.
const FIRST_SHARE: u64 = 4;
/// The first length, as a percentage of the seed's. Values only spread over the sides when there is no room to spare.
const SQUEEZE: i32 = 90;
/// The first step down is the length divided by this, plus one. It doubles with each round that succeeds.
const STRIDE_DIVISOR: i32 = 40;
/// How many conflicts one more cycle is expected to resolve.
const CONFLICTS_PER_CYCLE: i32 = 3;
/// The most empty cycles that are put directly after conflicts between two rounds. More would undo the round's work.
const MAX_OPENINGS: i32 = 3;
/// A round whose score is this much above the best is given up. Winning that back would take most of the other rounds.
const SETBACK: i32 = price::CYCLE;

/// The temperature of the first round, in the units of [`price`]. A move that adds a copy passes one time in four.
const HOT: i64 = 24;
/// The temperature at which later rounds start, which keeps most sides as they are.
const WARM: i64 = 18;
/// The temperature at which all end. A move that adds a copy passes one time in 256.
const COLD: i64 = 6;
/// The steps in which a round cools.
const STEPS: u64 = 16;
/// What each step adds to the price of a conflict, which so ends at about twice what it was.
const HARDENING: i32 = 8;

/// How a round ended.
struct Outcome {
    trial: TrialSchedule,
    conflicts: i32,
    score: i32,
}

/// The best trial schedule that `sweeps` moves for each instruction find.
pub(super) fn search(problem: &Problem<'_>, sweeps: u64, Effort { seed, follows_hints, .. }: Effort) -> TrialSchedule {
    let (shortest, mut random) = (critical_path(problem), Random(seed));
    let rounds = (sweeps / SWEEPS_PER_ROUND).clamp(1, MAX_ROUNDS);
    let first_share = if problem.is_allocated { 1 } else { FIRST_SHARE };

    // Start from the seed that keeps pressure low, but aim at the length of one that ignores it. A single round has no
    // second chance, so it is not squeezed further.
    let mut trial = greedy_seed(problem, LOOK_BACK, follows_hints);
    let mut length = trial.length.min(greedy_seed(problem, i32::MAX, follows_hints).length);
    if rounds > 1 {
        length = length * SQUEEZE / 100;
    }
    let mut stride = 1 + length / STRIDE_DIVISOR;
    let mut best: Option<Outcome> = None;
    for round in 0..rounds {
        resize(problem, &mut trial, length.max(shortest), &mut random);
        let (heat, share) = if round == 0 { (HOT, first_share) } else { (WARM, 1) };
        let state = cool(State::new(problem, trial), heat, sweeps * share / (rounds + first_share - 1), &mut random);

        // A schedule with conflicts still competes, since the list scheduler will resolve them.
        let (conflicts, conflicting): (_, Vec<_>) = (state.conflicts, state.conflicting().collect());
        let score = state.trial.length * price::CYCLE + conflicts * price::LASTING_CONFLICT + state.price;
        trial = state.trial;
        trace!("round {round}: {} cycles, {conflicts} conflicts, score {score}", trial.length);
        match &best {
            // Mend the conflicts of the best, or if it has none, take a cycle off it.
            Some(best) if score - best.score >= SETBACK => {
                (trial, length, stride) = (best.trial.clone(), best.trial.length - i32::from(best.conflicts == 0), 1);
                continue;
            }
            Some(best) if score >= best.score => {}
            _ => best = Some(Outcome { trial: trial.clone(), conflicts, score }),
        }

        // After a success, take a longer stride down. Otherwise add a cycle for every three conflicts that remain.
        (length, stride) = match conflicts {
            0 if trial.length == shortest => break,
            0 => (trial.length - stride, 2 * stride),
            _ => (trial.length + (conflicts + 1) / CONFLICTS_PER_CYCLE, 1),
        };
        // Make room where the conflicts are. Resizing then takes any surplus out of the whole schedule evenly.
        for _ in 0..conflicts.min(MAX_OPENINGS) {
            if let Some(&node) = conflicting.get(random.below(conflicting.len())) {
                open_cycle(&mut trial, node);
            }
        }
    }
    best.map_or(trial, |best| best.trial)
}

/// One round of `sweeps`, from the temperature `heat` down.
fn cool<'p>(state: State<'p>, heat: i64, sweeps: u64, random: &mut Random) -> State<'p> {
    let mut annealer = Annealer::new(state, Random(random.next()));
    for sweep in 0..sweeps {
        let step = (sweep * STEPS / sweeps) as i32;
        let temperature = heat + (COLD - heat) * i64::from(step) / (STEPS as i64 - 1);
        annealer.sweep(temperature, price::CONFLICT + HARDENING * step);
    }
    annealer.state
}
