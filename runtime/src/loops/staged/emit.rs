//! Writes the prologue, the kernel and the epilogue for one choice of stages.

use std::collections::BTreeMap;

use super::blocks::{Blocks, Shape};
use super::body::Body;
use super::induction::step;
use crate::Lowering;
use crate::analysis::LiveSet;
use crate::code::{BlockId, Flow, Function, Inst, Operand, Origin, Part, Reason, Role, Value};

/// `None` if some access cannot have the offset that it would need.
pub(super) fn blocks(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    body: &Body,
    stages: &[u8],
    live_out: LiveSet<'_>,
) -> Option<Blocks> {
    let last = *stages.iter().max()?;
    // A value that is delayed gets a copy for each stage up to that of its last reader.
    let mut copies: BTreeMap<(u8, Value), Value> = BTreeMap::new();
    for (values, &stage) in body.delayed.iter().zip(stages) {
        for (stage, &value) in (1..=stage).flat_map(|stage| values.iter().map(move |value| (stage, value))) {
            copies.entry((stage, value)).or_insert_with(|| function.value_like(value));
        }
    }
    let mut writer = Writer { function, lowering, body, stages, copies, stepped: BTreeMap::new() };
    // Each of these starts an iteration, and ends with the loop's test.
    let mut filling = Vec::new();
    for newest in 0..=last {
        let parts = (0..=newest).rev().map(|stage| writer.stage(stage, newest - stage));
        filling.push(parts.collect::<Option<Vec<_>>>()?.concat());
    }
    // Each of these completes an iteration, the oldest first.
    let mut draining = Vec::new();
    for iteration in 1..=last {
        let parts = (last - iteration + 1..=last).map(|stage| writer.stage(stage, iteration));
        draining.push(parts.collect::<Option<Vec<_>>>()?.concat());
    }
    remove_dead_code(function, &mut draining, live_out);
    Some(Blocks { shape: Shape::Stages(filling.len()), insts: [filling, draining].concat() })
}

/// Writes the stages in the order in which they run if the kernel makes one trip. Offsets come out the same for any number.
struct Writer<'a, 'm> {
    function: &'a Function<'m>,
    lowering: &'a dyn Lowering,
    body: &'a Body,
    stages: &'a [u8],
    /// What stands for each delayed value in each stage.
    copies: BTreeMap<(u8, Value), Value>,
    /// How far each pointer has been stepped so far.
    stepped: BTreeMap<Value, i64>,
}

impl Writer<'_, '_> {
    fn stage(&mut self, stage: u8, iteration: u8) -> Option<Vec<Inst>> {
        let (function, body, mut insts) = (self.function, self.body, Vec::new());
        let stand_in = |value: Value| self.copies.get(&(stage, value)).copied().unwrap_or(value);
        for (&(_, value), &copy) in self.copies.iter().filter(|((own, _), _)| *own == stage + 1) {
            let made = self.lowering.copy(function, function.whole(copy), function.whole(stand_in(value)))?;
            insts.extend(made.into_iter().map(|inst| Inst { origin: Origin::Added(Reason::Lifetime), ..inst }));
        }
        for position in (0..body.insts.len()).filter(|&position| self.stages[position] == stage) {
            let mut inst = body.insts[position].clone();
            if let Some((base, offset)) = body.floats[position] {
                let wanted = i64::from(iteration) * body.strides[&base.value] + offset;
                inst = self.lowering.readdress(
                    function,
                    &inst,
                    base,
                    wanted - self.stepped.get(&base.value).unwrap_or(&0),
                    0,
                )?;
            }
            for operand in inst.operands.iter_mut().filter(|own| body.delayed[position].contains(&own.part.value)) {
                operand.part = Part { value: stand_in(operand.part.value), ..operand.part };
            }
            for output in inst.outputs().filter(|output| body.strides.contains_key(&output.part.value)) {
                *self.stepped.entry(output.part.value).or_default() += step(function, &inst, output.part.value)?;
            }
            inst.stage = stage.into();
            insts.push(inst);
        }
        Some(insts)
    }
}

/// Removes what the `epilogues` compute only for an iteration that never comes.
fn remove_dead_code(function: &Function<'_>, epilogues: &mut [Vec<Inst>], live_out: LiveSet<'_>) {
    let mut read: Vec<Part> = Vec::new();
    for insts in epilogues.iter_mut().rev() {
        insts.reverse();
        insts.retain(|inst| {
            let is_wanted = |output: &Operand| {
                let is_fixed = function.register(output.part).is_some() && output.role != Role::Clobber;
                // A copy for a later stage is new, and nothing after the loop knows of it.
                let is_live = inst.origin != Origin::Added(Reason::Lifetime) && live_out.overlaps(output.part);
                is_fixed || is_live || read.iter().any(|own| own.overlaps(output.part))
            };
            let stays = !inst.is_pure() || inst.outputs().any(is_wanted);
            read.extend(inst.inputs().filter(|_| stays).map(|input| input.part));
            stays
        });
        insts.reverse();
    }
}

/// Lays out `blocks` from `head` on: each prologue and its `jump`, the kernel, and the epilogues.
///
/// A test that fails while the pipeline fills leads to the epilogue of the oldest iteration that has started.
pub(super) fn install(
    function: &mut Function<'_>,
    head: BlockId,
    blocks: Vec<Vec<Inst>>,
    stages: usize,
    jump: &Inst,
) -> Vec<BlockId> {
    let trips = function[head].expected_trips(function.workload.trips());
    let mut layout = vec![head];
    (1..3 * stages - 2).for_each(|before| layout.push(function.insert_block(layout[before - 1])));
    let (kernel, epilogues) = (layout[2 * stages - 2], &layout[2 * stages - 1..]);
    let ids: Vec<BlockId> = layout[..2 * stages - 1].iter().step_by(2).chain(epilogues).copied().collect();
    for (position, (&id, insts)) in ids.iter().zip(blocks).enumerate() {
        function[id].insts = insts;
        if let Some(test) = function[id].insts.last_mut().filter(|_| position < stages)
            && let Flow::Branch { target, .. } = &mut test.flow
        {
            *target = ids[(position + 1).min(stages - 1)];
            test.probability = (id != kernel).then(|| 1.0 - 1.0 / trips.max(1.0));
        }
        if position + 1 < stages {
            function[layout[2 * position + 1]].insts.push(jump.clone().branches(epilogues[stages - 2 - position]));
        }
    }
    // Each test ends the loop with the same probability, so a run that gets to the kernel has as many trips ahead as ever.
    function[kernel].usual_trips = Some(trips);
    ids
}
