//! Looks for the shortest schedule of a window in which every rule holds.
//!
//! The length is fixed for one round of annealing. It shrinks after a round that ends without faults, and grows with
//! the faults that remain. The first round is hot enough for whole expressions to change sides, and later ones mend.

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::Side;

use super::board::{Board, Bookings, Plan, Slot, uses};
use super::moves::Mover;
use super::problem::{Encoding, Problem, VarId};
use super::{Effort, price};
use crate::graph::Node;
use crate::search::{Random, knob};

/// The temperatures at which each round is run, from the first to the last.
const STAGES: u64 = 16;
/// How far before the latest instruction so far the draft puts another. A short reach keeps the source's pressure.
const HINDSIGHT: i32 = 16;

pub(super) fn plan(problem: &Problem<'_>, effort: Effort) -> Plan {
    let (shortest, mut random) = (critical_path(problem), Random(effort.seed));
    let mut plan = draft(problem, HINDSIGHT);
    let rounds = (effort.per_inst / Effort::BALANCE.per_inst).clamp(1, knob("ROUNDS", 12) as u64);
    let mut length = plan.length.min(draft(problem, i32::MAX).length);
    if rounds > 1 {
        length = length * knob("START", 90) as i32 / 100;
    }
    let (mut best, mut stride): (Option<(i32, Plan)>, _) = (None, 1 + length / 40);
    let (cold, first, weight) = (knob("COLD", 6), knob("FIRST", 4) as u64, knob("WEIGHT", 8) as i32);
    for round in 0..rounds {
        resize(problem, &mut plan, length.max(shortest), &mut random);
        let (hot, share) = if round == 0 { (knob("HOT", 30), first) } else { (knob("WARM", 16), 1) };
        let sweeps = effort.per_inst * share / (rounds + first - 1);
        let mut mover = Mover::new(Board::new(problem, plan), random);
        for sweep in 0..sweeps {
            let progress = (sweep * STAGES / sweeps) as i32;
            mover.sweep(
                hot + (cold - hot) * i64::from(progress) / (STAGES as i64 - 1),
                price::FAULT + weight * progress,
            );
        }
        let Board { faults, price, .. } = mover.board;
        if knob("TRACE", 0) > 0 {
            eprintln!(
                "round {round}: length {} faults {faults} price {price} {:?}",
                mover.board.plan.length,
                mover.board.faulty().take(8).map(|node| (node, mover.board.plan.slots[node].cycle)).collect::<Vec<_>>()
            );
        }
        let faulty: Vec<_> = mover.board.faulty().collect();
        (plan, random) = (mover.board.plan, mover.random);
        let score = (2 * plan.length + faults) * 4 * price::FAULT + price;
        if best.as_ref().is_none_or(|best| score < best.0) {
            best = Some((score, plan.clone()));
        }
        (length, stride) = match faults {
            0 if plan.length == shortest => break,
            0 => (plan.length - stride, 2 * stride),
            _ => (plan.length + (faults + 1) / knob("GROW", 3) as i32, 1),
        };
        for _ in 0..faults.min(knob("OPEN", 3) as i32) {
            let node = faulty.get(random.below(faulty.len()));
            node.into_iter().for_each(|&node| open_cycle(&mut plan, node));
        }
    }
    best.map_or(plan, |(_, plan)| plan)
}

/// The least length that the dependences allow.
fn critical_path(problem: &Problem<'_>) -> i32 {
    let mut slots = index_vec![Slot::default(); problem.tasks.len()];
    delay(problem, &mut slots)
}

/// Puts each instruction off until its dependences allow it. Returns the length that results.
fn delay(problem: &Problem<'_>, slots: &mut IndexVec<Node, Slot>) -> i32 {
    let mut length = 1;
    for (node, task) in problem.tasks.iter_enumerated() {
        slots[node].cycle =
            task.before.iter().map(|&(other, latency)| slots[other].cycle + latency).fold(slots[node].cycle, i32::max);
        length = length.max(slots[node].cycle + task.span);
    }
    length
}

/// Puts an empty cycle after that of `node`. No small move can do this, and a fault near an end needs it.
fn open_cycle(plan: &mut Plan, node: Node) {
    let cycle = plan.slots[node].cycle;
    plan.slots.iter_mut().chain(&mut plan.copies).for_each(|slot| slot.cycle += i32::from(slot.cycle > cycle));
    plan.length += 1;
}

/// Stretches or squeezes `plan` evenly to `length`, which the dependences allow.
fn resize(problem: &Problem<'_>, plan: &mut Plan, length: i32, random: &mut Random) {
    let phase = random.below(plan.length as usize) as i32;
    for slot in plan.slots.iter_mut().chain(&mut plan.copies) {
        let scaled = (i64::from(slot.cycle) * i64::from(length) + i64::from(phase)) / i64::from(plan.length);
        slot.cycle = scaled.min(i64::from(length) - 1) as i32;
    }
    plan.length = length;
    delay(problem, &mut plan.slots);
    for (node, task) in problem.tasks.iter_enumerated().rev() {
        let latest = task
            .after
            .iter()
            .map(|&(other, latency)| plan.slots[other].cycle - latency)
            .fold(length - task.span, i32::min);
        plan.slots[node].cycle = if task.is_last { latest } else { latest.min(plan.slots[node].cycle) };
    }
}

/// Takes the instructions in order, and gives each the encoding that can start first. It leaves out the copies.
fn draft(problem: &Problem<'_>, hindsight: i32) -> Plan {
    let only = |sides: &[Side]| sides.first().copied().filter(|_| sides.len() == 1);
    let mut sides: IndexVec<VarId, Option<Side>> = problem.vars.iter().map(|var| only(&var.sides)).collect();
    let mut slots: IndexVec<Node, Slot> = IndexVec::new();
    let mut copies = vec![Slot::default(); problem.versions.len() * usize::from(problem.machine.sides)];
    let (mut bookings, mut front) = (Bookings::new(problem.machine.units.len()), 0);
    for (node, task) in problem.tasks.iter_enumerated() {
        let ready = task
            .before
            .iter()
            .map(|&(other, latency)| slots[other].cycle + latency)
            .fold((front - hindsight).max(0), i32::max);
        let reads = task
            .reads
            .iter()
            .map(|&(version, index)| (version, problem.versions[version].reads[index].operand, price::COPY));
        let writes = task
            .writes
            .iter()
            .filter_map(|&version| Some((version, problem.versions[version].writer?.1, price::DETOUR * price::COPY)));
        let operands = reads
            .chain(writes)
            .map(|(version, operand, price)| (version, problem.versions[version].var, operand, price));
        let option = |(position, encoding): (u16, &Encoding<'_>)| {
            let is_abroad = |var: VarId, operand: usize| {
                sides[var].zip(encoding.sides[operand]).is_some_and(|(own, wanted)| own != wanted)
            };
            let copies: i32 =
                operands.clone().filter(|&(_, var, operand, _)| is_abroad(var, operand)).map(|operand| operand.3).sum();
            let mut slots = (ready..).flat_map(|cycle| {
                (0..encoding.ways.len().max(1) as u16).map(move |way| Slot { cycle, encoding: position, way })
            });
            let slot = slots.find(|slot| bookings.clashes(slot.cycle, uses(encoding.ways, slot.way)) == 0)?;
            Some((slot.cycle * price::UNIT + encoding.price + copies, slot))
        };
        let slot = (0..)
            .zip(&task.encodings)
            .filter_map(option)
            .min_by_key(|option| option.0)
            .map_or_else(Slot::default, |option| option.1);
        let encoding = &task.encodings[usize::from(slot.encoding)];
        bookings.book(node.index(), slot.cycle, uses(encoding.ways, slot.way), 1);
        for (version, var, side) in
            operands.filter_map(|(version, var, operand, _)| Some((version, var, encoding.sides[operand]?)))
        {
            if *sides[var].get_or_insert(side) != side {
                let (copy, version) = (problem.copy(version, side), &problem.versions[version]);
                copies[copy].cycle =
                    version.writer.and_then(|writer| slots.get(writer.0)).map_or(0, |slot| slot.cycle) + version.leaves;
            }
        }
        front = front.max(slot.cycle);
        slots.push(slot);
    }
    let sides = sides.iter().zip(&problem.vars).map(|(side, var)| side.unwrap_or(var.sides[0])).collect();
    Plan { length: delay(problem, &mut slots), sides, slots, copies }
}
