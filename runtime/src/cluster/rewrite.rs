//! Writes a trial schedule into the code: sides, variants, copies and order.

use pipewright_mdl::{RegClassId, Side};
use rustc_hash::FxHashMap;

use super::problem::Problem;
use super::state::TrialSchedule;
use super::topology::{narrow, starts};
use crate::code::{Flow, Function, Inst, Operand, Origin, Part, Reason, Value};
use crate::graph::{Graph, Mode, Node};
use crate::machine::copies;
use crate::machine::sides::class_on;
use crate::machine::variants::{can_lie_in, select_fitting};
use crate::{Error, Lowering};

/// The instructions that stand for `window`, in the order of their cycles.
pub(super) fn rewrite(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    problem: &Problem<'_>,
    trial: &TrialSchedule,
    window: &[Inst],
) -> Result<Vec<Inst>, Error> {
    for (var, &side) in problem.vars.iter().zip(&trial.sides) {
        narrow(function, var.value, side);
    }
    let mut writer = Writer { function, lowering, problem, trial, copies: FxHashMap::default(), insts: Vec::new() };
    problem.ops.indices().zip(window).try_for_each(|(node, inst)| writer.inst(node, inst.clone()))?;
    let insts = writer.insts;
    Ok(in_order(function, insts))
}

/// Sorts `insts` by cycle, as far as their dependences allow.
///
/// The allocator sees only this order, so within a cycle those that free registers go before those that take them.
fn in_order(function: &Function<'_>, insts: Vec<Inst>) -> Vec<Inst> {
    let mut last_read: FxHashMap<Part, u32> = FxHashMap::default();
    for (inst, input) in insts.iter().flat_map(|inst| inst.inputs().map(move |input| (inst, input))) {
        last_read.entry(input.part).and_modify(|last| *last = inst.cycle.max(*last)).or_insert(inst.cycle);
    }
    let growth = |inst: &Inst| {
        let freed = inst.inputs().filter(|input| last_read[&input.part] == inst.cycle);
        let lanes = |operand: &Operand| i32::from(operand.part.lanes);
        inst.outputs().map(lanes).sum::<i32>() - freed.map(lanes).sum::<i32>()
    };
    // No key is less than that of a predecessor, so a stable sort keeps every dependence.
    let graph = Graph::unrolled(function, &insts, 1, Mode::Sequence);
    let mut keys: Vec<(u32, i32)> = Vec::with_capacity(insts.len());
    for (node, inst) in graph.nodes().zip(&insts) {
        let before = graph.predecessors(node).iter().map(|edge| keys[edge.node.index()]);
        keys.push(before.fold((inst.cycle, growth(inst)), Ord::max));
    }
    let mut keyed: Vec<_> = keys.into_iter().zip(insts).collect();
    keyed.sort_by_key(|&(key, _)| key);
    // A branch stays last in the order, but issues ahead of its delay slots.
    keyed
        .into_iter()
        .map(|((cycle, _), inst)| if inst.is_terminator() { inst } else { Inst { cycle, ..inst } })
        .collect()
}

struct Writer<'a, 'm> {
    function: &'a mut Function<'m>,
    lowering: &'a dyn Lowering,
    problem: &'a Problem<'a>,
    trial: &'a TrialSchedule,
    /// The parts of each value that have a copy which is still good, and that copy. All machine registers are `None`.
    copies: FxHashMap<Option<Value>, Vec<(Part, Part)>>,
    insts: Vec<Inst>,
}

impl Writer<'_, '_> {
    /// Appends `inst` in its chosen encoding, with the copies that its operands then need.
    fn inst(&mut self, node: Node, mut inst: Inst) -> Result<(), Error> {
        let placement = self.trial.placements[node];
        inst.select(self.problem.ops[node].encodings[usize::from(placement.encoding)].base.variant);
        inst.cycle = placement.cycle as u32;
        // An operand that is not where the encoding wants it gets a stand-in. One that is written is copied home afterwards.
        let (source, mut homeward) = (inst.operands.clone(), Vec::new());
        for (position, operand) in inst.operands.iter_mut().enumerate() {
            let Some(class) = operand.class.filter(|&class| !can_lie_in(self.function, operand.part, class)) else {
                continue;
            };
            let stand_in = self.stand_in(node, position, operand, class)?;
            homeward.extend(operand.role.writes().then_some((operand.part, stand_in)));
            operand.part = stand_in;
        }
        if inst.is_terminator() && !homeward.is_empty() {
            return Err(Error::NoEncoding(inst.origin));
        }
        // Later readers may share a copy, but not across a call or once its source has changed.
        if inst.flow != Flow::Continue {
            self.copies.clear();
        }
        let function = &*self.function;
        for written in source.iter().filter(|operand| operand.role.writes()).map(|operand| operand.part) {
            let units = |part| function.register(part).into_iter().flat_map(|register| register.units());
            let is_stale = |part: Part| {
                part.overlaps(written) || units(part).any(|unit| units(written).any(|changed| changed == unit))
            };
            self.copies.entry(key(function, written)).or_default().retain(|&(part, _)| !is_stale(part));
        }
        let cycle = inst.cycle;
        self.insts.push(inst);
        homeward.into_iter().try_for_each(|(to, from)| self.copy(to, from, cycle + 1))
    }

    /// A value of `class` that takes the place of `operand`, and holds its contents if they are needed.
    fn stand_in(&mut self, node: Node, position: usize, operand: &Operand, class: RegClassId) -> Result<Part, Error> {
        let (part, problem) = (operand.part, self.problem);
        let known = self.copies.get(&key(self.function, part)).into_iter().flatten();
        let mut known = known.filter(|&&(source, copy)| source == part && can_lie_in(self.function, copy, class));
        if let Some(&(_, copy)) = known.next().filter(|_| !operand.role.writes()) {
            return Ok(copy);
        }
        // If the class spans the sides, the stand-in stays on the side of the original.
        let side = |units| problem.topology.only_side(units);
        let side = side(problem.machine[class].starts).or(side(starts(self.function, part.value))).unwrap_or(Side(0));
        let (class, root) = (class_on(problem.machine, class, side), self.function[part.value].root);
        let value = self.function.value(class);
        (self.function[value].lanes, self.function[value].root) = (part.lanes, root);
        let copy = self.function.whole(value);
        if operand.role.needs_value() {
            let reads = problem.ops[node].reads.iter();
            let lanes = reads.filter(|&&(version, index)| problem.versions[version].reads[index].operand == position);
            let planned = lanes.map(|&(version, _)| self.trial.copies[problem.copy(version, side)].cycle).min();
            self.copy(copy, part, planned.unwrap_or(0).min(self.trial.placements[node].cycle) as u32)?;
        }
        if !operand.role.writes() {
            self.copies.entry(key(self.function, part)).or_default().push((part, copy));
        }
        Ok(copy)
    }

    fn copy(&mut self, to: Part, from: Part, cycle: u32) -> Result<(), Error> {
        let insts = copies::copy(self.function, self.lowering, to, from)?;
        for mut inst in insts {
            (inst.origin, inst.cycle) = (Origin::Added(Reason::Crossing), cycle);
            select_fitting(self.function, &mut inst)?;
            self.insts.push(inst);
        }
        Ok(())
    }
}

/// The key of `part` in [`Writer::copies`].
fn key(function: &Function<'_>, part: Part) -> Option<Value> {
    function[part.value].register.is_none().then_some(part.value)
}
