//! Looks for the shortest schedule of a window in which every rule holds.
//!
//! The length is fixed for one round of annealing. It shrinks after a round that ends without faults, and grows with
//! the faults that remain. The first round is hot enough for whole expressions to change sides, and later ones mend.
//! The constants are not critical: halving or doubling one of the temperatures costs about as much as another seed.

use super::board::{Board, Plan};
use super::draft::{critical_path, draft, open_cycle, resize};
use super::moves::Mover;
use super::problem::Problem;
use super::{Stage, price};
use crate::random::Random;

/// How far the draft reaches back for a free unit. A short reach keeps the source's pressure.
const HINDSIGHT: i32 = 16;
/// The most rounds, and the fewest sweeps for which another is worth starting.
const MAX_ROUNDS: u64 = 12;
const SWEEPS_PER_ROUND: u64 = 50;
/// The first round on a draft gets as many sweeps as this number of later ones.
const FIRST_SHARE: u64 = 4;
/// The first length, as a percentage of the draft's. Sides only spread out when there is no room to spare.
const SQUEEZE: i32 = 90;
/// The first step down is this part of the length. It doubles with each round that succeeds.
const STRIDE_DIVISOR: i32 = 40;
/// After a round with faults, the plan gets a cycle for this many, and one directly after each of up to as many.
const FAULTS_PER_CYCLE: i32 = 3;

/// The temperatures, in the units of [`price`], at which the first round starts, later ones start, and all end.
const HOT: i64 = 24;
const WARM: i64 = 18;
const COLD: i64 = 6;
/// A round cools in this many steps, and with each a fault costs [`HARDENING`] more.
const STEPS: u64 = 16;
const HARDENING: i32 = 8;

/// The best plan that `sweeps` moves for each instruction find.
pub(super) fn plan(problem: &Problem<'_>, sweeps: u64, seed: u64) -> Plan {
    let (shortest, mut random) = (critical_path(problem), Random(seed));
    let rounds = (sweeps / SWEEPS_PER_ROUND).clamp(1, MAX_ROUNDS);
    let first_share = if problem.stage == Stage::Values { FIRST_SHARE } else { 1 };

    let mut plan = draft(problem, HINDSIGHT);
    let mut length = plan.length.min(draft(problem, i32::MAX).length);
    if rounds > 1 {
        length = length * SQUEEZE / 100;
    }
    let (mut best, mut stride): (Option<(i32, Plan)>, _) = (None, 1 + length / STRIDE_DIVISOR);
    for round in 0..rounds {
        resize(problem, &mut plan, length.max(shortest), &mut random);
        let (heat, share) = if round == 0 { (HOT, first_share) } else { (WARM, 1) };
        let board = cool(Board::new(problem, plan), heat, sweeps * share / (rounds + first_share - 1), &mut random);
        let (faults, faulty): (_, Vec<_>) = (board.faults, board.faulty().collect());
        let score = board.plan.length * price::CYCLE + faults * price::LASTING_FAULT + board.price;
        plan = board.plan;
        if best.as_ref().is_none_or(|best| score < best.0) {
            best = Some((score, plan.clone()));
        }
        (length, stride) = match faults {
            0 if plan.length == shortest => break,
            0 => (plan.length - stride, 2 * stride),
            _ => (plan.length + (faults + 1) / FAULTS_PER_CYCLE, 1),
        };
        for _ in 0..faults.min(FAULTS_PER_CYCLE) {
            faulty.get(random.below(faulty.len())).into_iter().for_each(|&node| open_cycle(&mut plan, node));
        }
    }
    best.map_or(plan, |(_, plan)| plan)
}

/// One round of `sweeps`, from the temperature `heat` down.
fn cool<'p>(board: Board<'p>, heat: i64, sweeps: u64, random: &mut Random) -> Board<'p> {
    let mut mover = Mover::new(board, Random(random.next()));
    for sweep in 0..sweeps {
        let step = (sweep * STEPS / sweeps) as i32;
        mover.sweep(heat + (COLD - heat) * i64::from(step) / (STEPS as i64 - 1), price::FAULT + HARDENING * step);
    }
    mover.board
}
