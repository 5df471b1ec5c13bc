//! Bounds that hold for every schedule of a piece of the source, whichever strategy makes it.
//!
//! So they count only what no pass can remove, each instruction in its most favourable encoding, and only the
//! dependences that no choice of registers breaks: a value's flow to its readers, and the order of accesses that may
//! overlap. The dependence graph is of no use for that, since it describes one encoding in one set of registers.

use std::collections::BTreeSet;

use index_vec::{IndexSlice, IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::recurrence::{self, Arc};
use super::{Bounds, Ratio, resource};
use crate::analysis::affine::Evaluator;
use crate::analysis::alias::{Conflict, loop_dependences};
use crate::analysis::{Cfg, Liveness, LoopId, Place};
use crate::code::{BlockId, Flow, Function, Inst, Part, Role};
use crate::graph::Node;
use crate::machine::can_keep_order;
use crate::machine::latency::{Latencies, Mode};
use crate::machine::variants::Encoding;

/// The most instructions that get a bound. The work for accesses and for recurrences grows with their square.
const MAX_INSTS: usize = 400;

/// Dependences that reach further back than this many iterations are left out. They would hardly ever be the limit.
const MAX_DISTANCE: usize = 4;

/// The bounds of `block`, from its first issue to its end. `recurrence` and `cycle` are its critical path.
pub fn of_block(function: &Function<'_>, block: BlockId) -> Option<Bounds> {
    let insts = &function[block].insts;
    let body = Body::new(function, insts, index_vec![true; insts.len()], 0)?;
    let is_kept = body.kept_in_place();
    // A unit that stays busy after the last issue delays nothing in this block, unless the block has to wait for it.
    let (resource, units) = resource::busiest_once(function.machine, body.classes(&is_kept));

    // For each instruction, its earliest cycle and the dependence that decides that. Every arc leads forwards.
    let mut arcs = body.arcs(&is_kept);
    arcs.sort_by_key(|arc| arc.to);
    let mut earliest = index_vec![(0, None); insts.len()];
    for arc in &arcs {
        if earliest[arc.from].0 + arc.latency > earliest[arc.to].0 {
            earliest[arc.to] = (earliest[arc.from].0 + arc.latency, Some(*arc));
        }
    }
    let ends = is_kept.indices().filter(|&at| is_kept[at]).map(|at| (earliest[at].0 as u32 + body.least_span(at), at));
    let (length, last) = ends.max()?;
    let mut path: Vec<_> = std::iter::successors(earliest[last].1, |arc| earliest[arc.from].1).collect();
    path.reverse();
    let mut bounds = Bounds::new((resource, units), Ratio::new(length, 1), &path, |node| Some(node.index()));
    bounds.cycle.push(last.index());
    Some(bounds)
}

/// The bounds of one trip of an innermost loop in the steady state, with the instructions whose positions they name.
///
/// With `pipelining`, the liveness of `function`, they also hold if the loop is unrolled or software-pipelined.
pub fn of_loop(
    function: &Function<'_>,
    cfg: &Cfg,
    id: LoopId,
    pipelining: Option<&Liveness>,
) -> Option<(Bounds, Vec<Inst>)> {
    let natural = &cfg.loops()[id];
    // Where the hardware waits for a result, a loop with delay slots or several ways round is timed block by block. The
    // waits between its blocks are then missing from its cycles, and a true bound could be above those.
    if !function.machine.is_exposed() && (cfg.only_way_round(id).is_none() || !can_keep_order(function.machine)) {
        return None;
    }
    let (mut insts, mut is_sure, mut exit_branches, mut exits) = (Vec::new(), Flags::new(), Vec::new(), Vec::new());
    for &block in &natural.blocks {
        insts.extend_from_slice(&function[block].insts);
        is_sure.resize(insts.len(), natural.latches.iter().all(|&latch| cfg.dominates(block, latch)));
        for &exit in cfg.successors(block).iter().filter(|&&next| !cfg.contains(id, next)) {
            exits.push(exit);
            exit_branches.push(is_sure.last_idx());
        }
    }
    let mut body = Body::new(function, &insts, is_sure, MAX_DISTANCE)?;
    // An exit that depends on memory cannot be counted. Its test stays, and no access runs before the test allows it.
    let is_loaded = body.loaded();
    exit_branches.retain(|&branch| is_loaded[branch]);
    let is_kept = match pipelining {
        None => body.kept_in_place(),
        Some(liveness) => body
            .kept_by_pipelining(&exit_branches, |part| exits.iter().any(|&exit| liveness.live_in(exit).overlaps(part))),
    };
    // A pointer's update may be taken out of its access, and then waits for none of the access's other operands. A loop
    // that is only cut into stages does that to stores.
    let is_store = |(position, _): End| insts[position.index()].memory.as_ref().is_some_and(|access| access.is_store);
    let may_be_split =
        |writer: End| is_pointer_update(body.insts, writer) && (pipelining.is_some() || is_store(writer));
    body.reads.retain(|read| read.source.is_none_or(|(writer, _)| !may_be_split(writer)));
    let mut arcs = body.arcs(&is_kept);
    for &from in exit_branches.iter().filter(|&&branch| is_kept[branch]) {
        // With padding, a pipelined loop may load ahead of its test.
        let waits = |is_store: bool| is_store || pipelining.is_none() || function.readable_padding == 0;
        let must_wait = |to: Node| body.insts[to].memory.as_ref().is_some_and(|access| waits(access.is_store));
        let accesses = is_kept.indices().filter(|&to| is_kept[to] && must_wait(to));
        arcs.extend(accesses.map(|to| Arc { from, to, latency: 0, distance: (to <= from).into(), label: None }));
    }
    let (recurrence, cycle) = recurrence::slowest(insts.len(), &arcs);

    // A kernel has one branch for all its exits and all the iterations that it takes together, or none.
    let is_issued =
        |(position, inst): (Node, &Inst)| is_kept[position] && !(pipelining.is_some() && inst.is_terminator());
    let resource =
        resource::busiest(function.machine, body.classes(&body.insts.iter_enumerated().map(is_issued).collect()));
    Some((Bounds::new(resource, recurrence, &cycle, |node| Some(node.index())), insts))
}

/// An operand: its instruction, and its position there.
type End = (Node, usize);

/// Whether the operand is the pointer that an access moves on. That has a formula, and data has none.
fn is_pointer_update(insts: &IndexSlice<Node, [Inst]>, (position, index): End) -> bool {
    insts[position].memory.is_some() && insts[position].result(index).is_some()
}

/// Something that is true or false of each instruction.
type Flags = IndexVec<Node, bool>;

/// That an operand reads what another wrote, directly or through copies.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Read {
    at: End,
    /// The writer, and how many trips ago it ran; `None` if the value is from before the body.
    source: Option<(End, usize)>,
}

struct Body<'a> {
    function: &'a Function<'a>,
    insts: &'a IndexSlice<Node, [Inst]>,
    /// Whether each instruction is on every path through the body. The others count for nothing.
    is_sure: Flags,
    /// In the order of their readers.
    reads: Vec<Read>,
    max_distance: usize,
}

impl<'a> Body<'a> {
    fn new(function: &'a Function<'a>, insts: &'a [Inst], is_sure: Flags, max_distance: usize) -> Option<Self> {
        if insts.len() > MAX_INSTS {
            return None;
        }
        let insts: &IndexSlice<Node, [Inst]> = IndexSlice::new(insts);
        // Run the body so often, with each place holding its last writer and that one's trip. The last trip's reads stay.
        let mut writers: FxHashMap<Place, Option<(End, usize)>> = FxHashMap::default();
        let (places, mut reads) = (|part| Place::of(function, part), Vec::new());
        // A long line of copies may not have filled by then. What it holds is still no value from before the loop.
        for (position, inst) in insts.iter_enumerated().filter(|_| max_distance > 0) {
            let copied = inst.as_copy().into_iter().flat_map(|(to, _)| places(to));
            writers.extend(copied.map(|place| (place, Some(((position, 0), 0)))));
        }
        for trip in 0..=max_distance {
            reads.clear();
            for (position, inst) in insts.iter_enumerated() {
                let writer = |place: Place| writers.get(&place).copied().flatten();
                if let Some((to, from)) = inst.as_copy().filter(|_| is_sure[position]) {
                    let copied: Vec<_> = places(from).map(writer).collect();
                    writers.extend(places(to).zip(copied));
                    continue;
                }
                for (index, operand) in
                    inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.needs_value())
                {
                    let sources = places(operand.part).map(|place| writer(place).map(|(end, when)| (end, trip - when)));
                    reads.extend(sources.map(|source| Read { at: (position, index), source }));
                }
                for (index, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
                    writers.extend(places(operand.part).map(|place| (place, Some(((position, index), trip)))));
                }
            }
        }
        reads.dedup();
        Some(Self { function, insts, is_sure, reads, max_distance })
    }

    /// The instructions that stay in the body if it is only reordered and given registers.
    ///
    /// Allocation may drop a copy, and compute a constant anew where it is read. A frame may choose another return.
    fn kept_in_place(&self) -> Flags {
        let is_constant = self.invariants(false);
        let stays = |(position, inst): (Node, &Inst)| {
            let is_free = inst.outputs().all(|output| self.function.register(output.part).is_none());
            let is_replaced = inst.flow == Flow::Return && self.function.link.is_some();
            !(inst.as_copy().is_some() || is_replaced || (is_constant[position] && is_free))
        };
        self.with_producers(self.insts.iter_enumerated().map(stays).collect(), &index_vec![false; self.insts.len()])
    }

    /// The instructions that each iteration has to issue even in a kernel, given which registers are read after the loop.
    ///
    /// Pipelining replaces the branches, but for `tests`, and the counter, computes invariants beforehand, and may give each access that
    /// moves steadily a pointer of its own. So this also forgets the reads of such addresses.
    fn kept_by_pipelining(&mut self, tests: &[Node], is_live_out: impl Fn(Part) -> bool) -> Flags {
        let mut evaluator = Evaluator::<Part>::new(self.function);
        let mut addresses = Vec::new();
        for inst in self.insts {
            addresses.push(evaluator.address(inst));
            evaluator.step(inst);
        }
        let is_strided: Flags = addresses
            .iter()
            .map(|address| address.as_ref().is_some_and(|sum| evaluator.stride(sum).is_some()))
            .collect();
        self.reads.retain(|&Read { at: (position, index), .. }| {
            let address = self.insts[position].memory.as_ref().and_then(|access| access.address.as_ref());
            !(is_strided[position]
                && address.is_some_and(|address| address.operands().any(|at| usize::from(at) == index)))
        });
        let mut is_result = |part: Part| is_live_out(part) && evaluator.growth(part).is_none();
        let stays = |inst: &Inst| match inst.is_pure() {
            true => inst.as_copy().is_none() && inst.outputs().any(|output| is_result(output.part)),
            false => !inst.is_terminator(),
        };
        let mut wanted: Flags = self.insts.iter().map(stays).collect();
        for &test in tests {
            wanted[test] = true;
        }
        self.with_producers(wanted, &self.invariants(true))
    }

    /// The accesses, and the instructions that depend on what one of them has loaded in the same trip.
    fn loaded(&self) -> Flags {
        let mut is_loaded: Flags = self.insts.iter().map(|inst| inst.memory.is_some()).collect();
        for read in &self.reads {
            let is_data = |(writer, distance): (End, usize)| {
                distance == 0 && is_loaded[writer.0] && !is_pointer_update(self.insts, writer)
            };
            let depends = read.source.is_some_and(is_data);
            is_loaded[read.at.0] |= depends;
        }
        is_loaded
    }

    /// The instructions that compute the same in every trip: from nothing, or with `from_outside` from what the body
    /// does not write.
    fn invariants(&self, from_outside: bool) -> Flags {
        let mut is_invariant: Flags = self.insts.iter().map(|inst| inst.is_pure() && inst.guard.is_none()).collect();
        for read in &self.reads {
            let is_steady =
                read.source.map_or(from_outside, |((writer, _), distance)| distance == 0 && is_invariant[writer]);
            is_invariant[read.at.0] &= is_steady;
        }
        is_invariant
    }

    /// The instructions that are `wanted` and those that they need, but for any that `is_free` or that may not run.
    fn with_producers(&self, wanted: Flags, is_free: &Flags) -> Flags {
        let mut is_kept = index_vec![false; self.insts.len()];
        let mut pending: Vec<_> = wanted.indices().filter(|&position| wanted[position]).collect();
        while let Some(position) = pending.pop() {
            // A branch that counts may be replaced by an addition, which need not be as slow.
            let inst = &self.insts[position];
            let is_replaced = inst.as_copy().is_some() || (inst.is_terminator() && !wanted[position]);
            let is_lost = is_replaced || is_free[position] || !self.is_sure[position];
            if !is_lost && !std::mem::replace(&mut is_kept[position], true) {
                let reads = self.reads.iter().filter(|read| read.at.0 == position);
                pending.extend(reads.filter_map(|read| Some(read.source?.0.0)));
            }
        }
        is_kept
    }

    /// The classes that each kept instruction can have.
    fn classes(&self, is_kept: &Flags) -> impl Iterator<Item = BTreeSet<crate::ClassId>> {
        let kept = self.insts.iter().zip(is_kept).filter(|&(_, &is_kept)| is_kept);
        kept.map(|(inst, _)| Encoding::all(inst).map(|encoding| encoding.class).collect())
    }

    /// The dependences among the kept instructions, each with its least latency.
    fn arcs(&self, is_kept: &Flags) -> Vec<Arc<Node, Option<Conflict>>> {
        let latencies = Latencies::new(self.function.machine, Mode::Block);
        let ports = |(position, index): End| -> BTreeSet<_> {
            let inst = &self.insts[position];
            Encoding::all(inst).map(|encoding| (encoding.class, encoding.operand(inst, index).0)).collect()
        };
        let mut arcs = Vec::new();
        for &Read { at, source } in &self.reads {
            let Some((writer, distance)) = source else { continue };
            // What a return hands to its caller is needed only later, and a guarded write may leave the old value alone.
            // Two instructions under opposite guards may never run together.
            let reader = &self.insts[at.0];
            let is_waited_for =
                reader.flow != Flow::Return && (reader.operands[at.1].role != Role::Merge || latencies.merge_reads());
            let may_exclude = reader.guard.zip(self.insts[writer.0].guard).is_some_and(|(one, other)| one != other);
            if is_waited_for && !may_exclude {
                let (writes, reads) = (ports(writer), ports(at));
                let each = writes.iter().flat_map(|&write| reads.iter().map(move |&read| latencies.flow(write, read)));
                let latency = each.min().unwrap_or(0);
                arcs.push(Arc { from: writer.0, to: at.0, latency, distance: distance as i32, label: None });
            }
        }
        // Addresses are known only where the instructions run one after another.
        if !self.is_sure.contains(&false) {
            // A branch would count as a barrier, past which no address is known.
            let mut straight = self.insts.raw.to_vec();
            for inst in straight.iter_mut().filter(|inst| inst.is_terminator()) {
                inst.flow = Flow::Continue;
            }
            for order in loop_dependences(self.function, &straight) {
                let (latency, distance, label) = (order.latency, order.distance as i32, Some(order.conflict));
                arcs.push(Arc { from: Node::new(order.earlier), to: Node::new(order.later), latency, distance, label });
            }
        }
        arcs.retain(|arc| is_kept[arc.from] && is_kept[arc.to] && arc.distance as usize <= self.max_distance);
        arcs
    }

    /// The fewest cycles that a block must allow the instruction at `position`, from its issue on.
    fn least_span(&self, position: Node) -> u32 {
        let (latencies, mut inst) = (Latencies::new(self.function.machine, Mode::Block), self.insts[position].clone());
        let span = |encoding: Encoding| {
            inst.select(encoding.variant);
            latencies.span(&inst)
        };
        Encoding::all(&self.insts[position]).map(span).min().unwrap_or(1)
    }
}
