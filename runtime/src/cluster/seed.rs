//! A first trial schedule, and the changes of its length that no small move can make.

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::Side;

use super::price;
use super::problem::{Op, PricedEncoding, Problem, Var, VarId, VersionId};
use super::state::{Placement, TrialSchedule, uses};
use crate::graph::Node;
use crate::machine::reservations::{Straight, Table};
use crate::random::Random;

/// Takes the instructions in order, and gives each the encoding that can start first for the fewest copies. A variable
/// gets the side of its hint if the seed `follows_hints`, and otherwise that of the first encoding that asks for one.
/// Copies take no units or time yet.
///
/// No instruction goes more than `look_back` cycles before the latest so far.
pub(super) fn greedy_seed(problem: &Problem<'_>, look_back: i32, follows_hints: bool) -> TrialSchedule {
    let only = |sides: &[Side]| sides.first().copied().filter(|_| sides.len() == 1);
    let given = |var: &Var| only(&var.sides).or(var.hint.filter(|_| follows_hints));
    let mut sides: IndexVec<VarId, Option<Side>> = problem.vars.iter().map(given).collect();
    let mut placements: IndexVec<Node, Placement> = IndexVec::new();
    let mut copies = vec![Placement::default(); problem.versions.len() * usize::from(problem.machine.sides)];
    let (mut table, mut latest) = (Table::straight(problem.machine), 0);
    for (node, op) in problem.ops.iter_enumerated() {
        let ready = earliest(op, &placements, (latest - look_back).max(op.planned));
        let priced = (0..).zip(&op.encodings).filter_map(|(position, encoding)| {
            let is_elsewhere =
                |version: VersionId, wanted| sides[problem.versions[version].var].is_some_and(|side| side != wanted);
            let misplaced =
                sided_operands(problem, op, encoding).filter(|&(version, side, _)| is_elsewhere(version, side));
            let penalty: i32 = misplaced.map(|(_, _, penalty)| penalty).sum();
            let placement = first_free(&table, position, encoding, ready)?;
            Some((placement.cycle * price::UNIT + encoding.price + penalty, placement))
        });
        let (_, placement) = priced.min_by_key(|&(price, _)| price).unwrap_or_default();

        let encoding = &op.encodings[usize::from(placement.encoding)];
        if let Some(uses) = uses(encoding.alternatives, placement.alternative) {
            table.book(node.raw(), placement.cycle, uses, 1);
        }
        // An operand whose variable is on another side already reads a copy, made as soon as the value exists.
        for (id, side, _) in sided_operands(problem, op, encoding) {
            let version = &problem.versions[id];
            if *sides[version.var].get_or_insert(side) != side {
                let written =
                    version.writer.and_then(|(writer, _)| placements.get(writer)).map_or(0, |writer| writer.cycle);
                copies[problem.copy(id, side)].cycle = written + version.copy_latency;
            }
        }
        latest = latest.max(placement.cycle);
        placements.push(placement);
    }
    let sides = sides.iter().zip(&problem.vars).map(|(side, var)| side.unwrap_or(var.sides[0])).collect();
    TrialSchedule { length: delay(problem, &mut placements), sides, placements, copies }
}

/// Each version that `encoding` wants on one side, with that side and the price of its being on another.
fn sided_operands(
    problem: &Problem<'_>,
    op: &Op<'_>,
    encoding: &PricedEncoding<'_>,
) -> impl Iterator<Item = (VersionId, Side, i32)> {
    let reads = op.reads.iter().map(|&(id, index)| (id, problem.versions[id].reads[index].operand, price::COPY));
    let writes = op.writes.iter().filter_map(|&id| Some((id, problem.versions[id].writer?.1, price::LAST_RESORT)));
    reads.chain(writes).filter_map(|(id, operand, penalty)| Some((id, encoding.sides[operand]?, penalty)))
}

/// The first place from cycle `ready` on where `encoding`, which is at `position`, clashes with nothing.
fn first_free(
    table: &Table<'_, Straight>,
    position: u16,
    encoding: &PricedEncoding<'_>,
    ready: i32,
) -> Option<Placement> {
    let alternatives = 0..encoding.alternatives.len().max(1) as u16;
    let in_cycle =
        |cycle| alternatives.clone().map(move |alternative| Placement { cycle, encoding: position, alternative });
    (ready..).flat_map(in_cycle).find(|placement| {
        uses(encoding.alternatives, placement.alternative).is_none_or(|uses| table.clashes(placement.cycle, uses) == 0)
    })
}

/// The first cycle from `floor` on that the predecessors of `op` allow.
#[inline]
pub(super) fn earliest(op: &Op<'_>, placements: &IndexVec<Node, Placement>, floor: i32) -> i32 {
    op.before.iter().map(|&(other, latency)| placements[other].cycle + latency).fold(floor, i32::max)
}

/// The last cycle that the successors of `op` allow, in a schedule of `length`.
#[inline]
pub(super) fn latest(op: &Op<'_>, placements: &IndexVec<Node, Placement>, length: i32) -> i32 {
    op.after.iter().map(|&(other, latency)| placements[other].cycle - latency).fold(length - op.span, i32::min)
}

/// The least length that the dependences allow.
pub(super) fn critical_path(problem: &Problem<'_>) -> i32 {
    delay(problem, &mut index_vec![Placement::default(); problem.ops.len()])
}

/// Puts each instruction off until its dependences allow it. Returns the length that results.
fn delay(problem: &Problem<'_>, placements: &mut IndexVec<Node, Placement>) -> i32 {
    let mut length = 1;
    for (node, op) in problem.ops.iter_enumerated() {
        placements[node].cycle = earliest(op, placements, placements[node].cycle);
        length = length.max(placements[node].cycle + op.span);
    }
    length
}

/// Puts an empty cycle after that of `node`. No small move can do this, and a conflict near an end needs it.
pub(super) fn open_cycle(trial: &mut TrialSchedule, node: Node) {
    let cycle = trial.placements[node].cycle;
    for placement in trial.placements.iter_mut().chain(&mut trial.copies) {
        placement.cycle += i32::from(placement.cycle > cycle);
    }
    trial.length += 1;
}

/// Stretches or squeezes `trial` evenly to `length`, which the dependences allow.
pub(super) fn resize(problem: &Problem<'_>, trial: &mut TrialSchedule, length: i32, random: &mut Random) {
    // Scale every cycle. The rounding is random, so that it is not the same cycles that merge each time.
    let rounding = random.below(trial.length as usize) as i64;
    for placement in trial.placements.iter_mut().chain(&mut trial.copies) {
        let scaled = (i64::from(placement.cycle) * i64::from(length) + rounding) / i64::from(trial.length);
        placement.cycle = scaled.min(i64::from(length) - 1) as i32;
    }
    trial.length = length;
    // That may have broken dependences. A pass forwards restores them, and one backwards pulls in what then overhangs.
    delay(problem, &mut trial.placements);
    for (node, op) in problem.ops.iter_enumerated().rev() {
        let latest = latest(op, &trial.placements, length);
        debug_assert!(latest >= 0, "the length is at least the critical path");
        trial.placements[node].cycle = if op.is_last { latest } else { latest.min(trial.placements[node].cycle) };
    }
}
