//! The dependences that decide which stages the instructions of a loop can have.
//!
//! The exit test has to be in the first stage, and with it the step of whatever it counts with. A store that uses that
//! pointer before its step would have to be there too, and so would all that leads to the store. Three things prevent it:
//!
//! - An access at a constant offset from a pointer with constant steps *floats*: it is given another offset.
//! - Any other reader of a value that the test depends on is *delayed*: it reads a copy that has been kept for it.
//! - The flags that the test sets are kept apart from the other flags, since its branch follows it at once.

use std::collections::BTreeMap;

use super::induction::{Induction, step};
use crate::Lowering;
use crate::analysis::LiveSet;
use crate::analysis::alias::loop_dependences;
use crate::code::{BlockId, Flow, Function, Inst, Operand, Origin, Part, Reason, Role, Value};
use crate::graph::{Graph, Kind, Mode};
use crate::loops::{Obstacle, Refusal};
use pipewright_mdl::Formula;

pub(super) struct Body {
    /// With the branch last.
    pub insts: Vec<Inst>,
    pub edges: Vec<Edge>,
    /// For each instruction that floats, its pointer and its offset from what that holds at the top of the loop.
    pub floats: Vec<Option<(Part, i64)>>,
    /// For each instruction, the values of which it reads a copy unless it is in the first stage.
    pub delayed: Vec<Vec<Value>>,
    /// The pointers with constant steps, each with the sum of those.
    pub strides: BTreeMap<Value, i64>,
}

/// Makes the instruction at `later`, in the iteration `distance` on, wait for the one at `earlier`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub earlier: usize,
    pub later: usize,
    pub latency: u32,
    pub distance: u32,
}

/// The pointer and the offset of the access that `inst` makes.
pub(super) fn address(function: &Function<'_>, inst: &Inst) -> Option<(Part, i64)> {
    let (base, offset) = inst.memory.as_ref()?.address.as_ref()?.as_sum(function.machine.word_bits)?.as_offset()?;
    let base = inst.operands[usize::from(base)].part;
    let is_only_base = inst.operands.iter().filter(|own| own.part.value == base.value).count() == 1;
    (is_only_base && function[base.value].register.is_none()).then_some((base, offset))
}

impl Body {
    pub fn of(
        function: &mut Function<'_>,
        lowering: &dyn Lowering,
        head: BlockId,
        live_out: LiveSet<'_>,
    ) -> Result<Self, Refusal> {
        let insts = function[head].insts.clone();
        for inst in &insts {
            match inst.flow {
                Flow::Call(_) => return Err(Refusal::at(Obstacle::Call, inst)),
                Flow::Continue | Flow::Branch { .. } if !inst.is_unique && !function.moves_stack(inst) => {}
                _ => return Err(Refusal::at(Obstacle::Barrier, inst)),
            }
        }
        let insts = split_stores(function, lowering, insts);
        let strides = strides(function, &insts);
        let mut body = Self { floats: Vec::new(), delayed: Vec::new(), edges: Vec::new(), strides, insts };
        body.find_floats(function, lowering);
        body.find_delayed(function);
        body.find_edges(function, live_out);
        Ok(body)
    }

    fn find_floats(&mut self, function: &Function<'_>, lowering: &dyn Lowering) {
        let mut stepped: BTreeMap<Value, i64> = BTreeMap::new();
        for inst in &self.insts {
            let float = address(function, inst).filter(|_| inst.results.is_empty()).and_then(|(base, offset)| {
                let stride = self.strides.get(&base.value)?;
                lowering.readdress(function, inst, base, offset.checked_sub(*stride)?, 0)?;
                Some((base, offset + stepped.get(&base.value).unwrap_or(&0)))
            });
            self.floats.push(float);
            for output in inst.outputs().filter(|output| self.strides.contains_key(&output.part.value)) {
                *stepped.entry(output.part.value).or_default() += step(function, inst, output.part.value).unwrap_or(0);
            }
        }
    }

    fn find_delayed(&mut self, function: &Function<'_>) {
        let (insts, is_tested) = (&self.insts, feeds_branch(function, &self.insts));
        let writers =
            |value: Value| (0..insts.len()).filter(move |&at| insts[at].outputs().any(|own| own.part.value == value));
        for (position, inst) in insts.iter().enumerate() {
            let is_delayed = |operand: &&Operand| {
                let (value, mut writers) = (operand.part.value, writers(operand.part.value));
                let is_stepped_later = writers.next().is_some_and(|writer| writer > position && is_tested[writer])
                    && writers.next().is_none();
                let floats = self.floats[position].is_some_and(|(base, _)| base.value == value);
                operand.role == Role::Read
                    && function[value].register.is_none()
                    && is_stepped_later
                    && !floats
                    && !is_tested[position]
            };
            self.delayed.push(inst.operands.iter().filter(is_delayed).map(|operand| operand.part.value).collect());
        }
    }

    /// Builds the graph of a copy of the body, in which what has been freed names values that nothing writes.
    fn find_edges(&mut self, function: &mut Function<'_>, live_out: LiveSet<'_>) {
        let (mut freed, known) = (self.insts.clone(), function.values.len());
        for ((inst, float), delayed) in freed.iter_mut().zip(&self.floats).zip(&self.delayed) {
            let is_freed = |own: &&mut Operand| {
                delayed.contains(&own.part.value) || float.is_some_and(|(base, _)| base == own.part)
            };
            inst.operands
                .iter_mut()
                .filter(is_freed)
                .for_each(|own| own.part.value = function.value_like(own.part.value));
        }
        self.edges = separate_flags(function, &mut freed, live_out);

        let count = freed.len();
        let memory = loop_dependences(function, &self.insts).into_iter();
        self.edges.extend(memory.map(|own| Edge {
            earlier: own.earlier,
            later: own.later,
            latency: own.latency.max(0) as u32,
            distance: own.distance,
        }));
        // Without its flow the branch waits only for its operands.
        freed.iter_mut().for_each(|inst| inst.flow = Flow::Continue);
        let graph = Graph::ordered(function, &freed, 2, Mode::Sequence, &[], Some(&[]));
        for later in graph.nodes() {
            for edge in graph.predecessors(later).iter().filter(|edge| edge.node.index() < count) {
                let latency = if edge.kind == Kind::True { edge.latency } else { 0 };
                self.edges.push(Edge {
                    earlier: edge.node.index(),
                    later: later.index() % count,
                    latency,
                    distance: (later.index() / count) as u32,
                });
            }
        }
        function.values.truncate(known);
        self.edges.sort_by_key(|edge| edge.later);
    }
}

/// For each of `insts`, whether the branch at their end needs its result within one iteration.
fn feeds_branch(function: &Function<'_>, insts: &[Inst]) -> Vec<bool> {
    let (mut feeds, mut wanted) = (vec![false; insts.len()], Vec::<Part>::new());
    for (position, inst) in insts.iter().enumerate().rev() {
        let is_written =
            |&part: &Part| inst.outputs().any(|own| crate::analysis::Place::is_shared(function, own.part, part));
        if inst.is_terminator() || wanted.iter().any(is_written) {
            feeds[position] = true;
            wanted.retain(|part| !is_written(part));
            wanted.extend(inst.inputs().map(|input| input.part));
        }
    }
    feeds
}

/// Takes the step out of each store whose pointer the exit test needs, so that the store can come later.
fn split_stores(function: &mut Function<'_>, lowering: &dyn Lowering, insts: Vec<Inst>) -> Vec<Inst> {
    let is_tested = feeds_branch(function, &insts);
    let mut split = |inst: &Inst| {
        let (base, offset) =
            address(function, inst).filter(|_| inst.memory.as_ref().is_some_and(|access| access.is_store))?;
        let step = step(function, inst, base.value)?;
        let plain = lowering.readdress(function, inst, base, offset, 0)?;
        let added = lowering.compute(function, base, &Formula::operand(0).plus(step), &[base])?;
        let added = added.into_iter().map(|inst| Inst { origin: Origin::Added(Reason::PointerUpdate), ..inst });
        Some(std::iter::once(plain).chain(added).collect::<Vec<_>>())
    };
    insts
        .into_iter()
        .zip(is_tested)
        .flat_map(|(inst, is_tested)| is_tested.then(|| split(&inst)).flatten().unwrap_or_else(|| vec![inst]))
        .collect()
}

fn strides(function: &Function<'_>, insts: &[Inst]) -> BTreeMap<Value, i64> {
    let pointers = insts.iter().filter_map(|inst| address(function, inst)).map(|(base, _)| base.value);
    let stride = |value| Induction::of(function, insts, value).filter(|own| own.stride != 0 && !own.is_narrow());
    pointers.filter_map(|value| Some((value, stride(value)?.stride))).collect()
}

/// Gives the fixed registers that the branch of `insts` tests other names, from their last write on, if nothing else wants
/// what that leaves there. Then each earlier write has to stay in one stage with its readers, which the edges returned say.
fn separate_flags(function: &mut Function<'_>, insts: &mut [Inst], live_out: LiveSet<'_>) -> Vec<Edge> {
    let units = |function: &Function<'_>, operand: &Operand| -> crate::RegSet {
        function.register(operand.part).into_iter().flat_map(|own| own.units()).collect()
    };
    let touches = |operand: &Operand, set: crate::RegSet| !(units(function, operand) & set).is_empty();
    let Some((branch, rest)) = insts.split_last() else { return Vec::new() };
    let tested = branch.inputs().fold(crate::RegSet::EMPTY, |all, input| all | units(function, input));
    let Some(test) = rest.iter().rposition(|inst| inst.outputs().any(|own| touches(own, tested))) else {
        return Vec::new();
    };
    let flags = rest[test].outputs().fold(crate::RegSet::EMPTY, |all, output| all | units(function, output));

    let is_alone = |inst: &Inst| inst.operands.iter().all(|own| !touches(own, flags));
    let is_closed = (live_out.units() & flags).is_empty()
        && (tested - flags).is_empty()
        && rest[test].inputs().all(|own| !touches(own, flags));
    if !is_closed || !rest[test + 1..].iter().all(is_alone) {
        return Vec::new();
    }
    let mut edges = Vec::new();
    for (reader, inst) in rest[..test].iter().enumerate() {
        for unit in inst.inputs().flat_map(|input| (units(function, input) & flags).iter()) {
            let writes = |inst: &Inst| {
                inst.outputs().any(|own| own.role != Role::Clobber && units(function, own).contains(unit))
            };
            // Without a write before it, it reads what the test of the last iteration has left.
            let Some(writer) = rest[..reader].iter().rposition(writes) else { return Vec::new() };
            edges.push(Edge { earlier: reader, later: writer, latency: 0, distance: 0 });
        }
    }
    let own = function
        .value_like(branch.inputs().find(|own| touches(own, flags)).map_or(Value::new(0), |own| own.part.value));
    for operand in insts[test..].iter_mut().flat_map(|inst| &mut inst.operands) {
        if !(units(function, operand) & flags).is_empty() {
            operand.part = Part { value: own, lane: 0, lanes: 1 };
        }
    }
    edges
}
