//! A first plan, and the changes of its length that no small move can make.

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::Side;

use super::board::{Plan, Slot, uses};
use super::price;
use super::problem::{Encoding, Problem, VarId};
use crate::graph::Node;
use crate::machine::reservations::Table;
use crate::random::Random;

/// Takes the instructions in order, and gives each the encoding that can start first. It leaves out the copies.
///
/// None goes more than `hindsight` cycles before the latest so far.
pub(super) fn draft(problem: &Problem<'_>, hindsight: i32) -> Plan {
    let only = |sides: &[Side]| sides.first().copied().filter(|_| sides.len() == 1);
    let mut sides: IndexVec<VarId, Option<Side>> = problem.vars.iter().map(|var| only(&var.sides)).collect();
    let mut slots: IndexVec<Node, Slot> = IndexVec::new();
    let mut copies = vec![Slot::default(); problem.versions.len() * usize::from(problem.machine.sides)];
    let (mut bookings, mut front) = (Table::straight(problem.machine), 0);
    for (node, task) in problem.tasks.iter_enumerated() {
        let ready = task
            .before
            .iter()
            .map(|&(other, latency)| slots[other].cycle + latency)
            .fold((front - hindsight).max(task.planned), i32::max);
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
            let slot = slots.find(|slot| {
                uses(encoding.ways, slot.way).is_none_or(|uses| bookings.clashes(slot.cycle, uses) == 0)
            })?;
            Some((slot.cycle * price::UNIT + encoding.price + copies, slot))
        };
        let slot = (0..)
            .zip(&task.encodings)
            .filter_map(option)
            .min_by_key(|option| option.0)
            .map_or_else(Slot::default, |option| option.1);
        let encoding = &task.encodings[usize::from(slot.encoding)];
        if let Some(uses) = uses(encoding.ways, slot.way) {
            bookings.book(node.raw(), slot.cycle, uses, 1);
        }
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

/// The least length that the dependences allow.
pub(super) fn critical_path(problem: &Problem<'_>) -> i32 {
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
pub(super) fn open_cycle(plan: &mut Plan, node: Node) {
    let cycle = plan.slots[node].cycle;
    plan.slots.iter_mut().chain(&mut plan.copies).for_each(|slot| slot.cycle += i32::from(slot.cycle > cycle));
    plan.length += 1;
}

/// Stretches or squeezes `plan` evenly to `length`, which the dependences allow.
pub(super) fn resize(problem: &Problem<'_>, plan: &mut Plan, length: i32, random: &mut Random) {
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
