//! Moves instructions up across a branch, into slots that would stay empty.
//!
//! A block that ends in a branch has idle slots: while its test waits for a load, and in the branch's delay slots. An
//! instruction from the top of a successor runs there for nothing, and the successor gets shorter. This is done last,
//! when blocks have their registers and their cycles, so it knows exactly which slots are free, and adds no pressure.
//!
//! A pure instruction is *speculated*: it runs on the other path too, where its result has to be dead. On a machine with
//! predicates, any other goes under the branch's own condition. No code is duplicated, so the successor must have no other way in.

mod rename;

use index_vec::IndexVec;
use pipewright_mdl::RegSet;

use crate::analysis::{Cfg, Liveness, fork};
use crate::code::{BlockId, Flow, Function, Guard, Inst, Operand, Origin, Reason, Role, Test, Workload};
use crate::graph::latency_between;
use crate::machine::can_keep_order;
use crate::{Lowering, cost, list};

/// Each instruction that is tried costs a schedule of the block. Beside a longer one, a few cycles hardly count.
const MAX_INSTS: usize = 128;

/// The instructions at the top of a successor that are looked at: enough to fill five delay slots of eight units.
const WINDOW: usize = 40;

/// The most instructions of a block that one may pass to reach a stall, where the order is the schedule.
const MAX_RISE: usize = 8;

/// Without delay slots a free slot is only a forecast, so the successor has to be all but certain. A branch that leaves a
/// loop, or leads to a call that never returns, is sure enough. A guess from the shape of the code is not.
const LIKELY: f64 = 0.93;

/// `function`, which is scheduled, with instructions moved across its branches; `None` if no move gains a cycle.
pub(crate) fn hoisted<'m>(function: &Function<'m>, lowering: &dyn Lowering) -> Option<Function<'m>> {
    let cfg = Cfg::of(function);
    let edges: Vec<Edge> = cfg.order().iter().flat_map(|&block| edges(function, &cfg, lowering, block)).collect();
    if edges.is_empty() {
        return None;
    }
    let liveness = Liveness::with_cfg(function, &cfg);
    let live_in = function.blocks.indices().map(|block| liveness.live_in(block).units()).collect();
    // A preserved register that nothing writes yet has not been saved.
    let unsaved = function.preserved - units(function, function.insts().flat_map(Inst::outputs));
    let mut hoister =
        Hoister { function: function.clone(), lowering, liveness, live_in, usable: function.allocatable - unsaved };
    let moves = edges.into_iter().filter(|&edge| hoister.hoist(edge)).count();
    (moves > 0).then_some(hoister.function)
}

/// An edge along which instructions may move up.
#[derive(Clone, Copy)]
struct Edge {
    from: BlockId,
    to: BlockId,
    /// Where `from` goes otherwise.
    other: BlockId,
    /// Whether `to` is the target of the branch.
    is_taken: bool,
}

/// Those out of `from`, the likelier first.
fn edges(function: &Function<'_>, cfg: &Cfg, lowering: &dyn Lowering, from: BlockId) -> Vec<Edge> {
    let branch = function[from].insts.iter().rfind(|inst| inst.is_terminator());
    let (Some([Some(taken), Some(fallen)]), Some(branch)) = (fork(&function[from]), branch) else { return Vec::new() };
    // The code round a pipelined loop overlaps with it, and is checked together with it.
    let is_plain = |block: BlockId| function[block].is_anchor && function[block].pipelined.is_none();
    let is_free = |block: BlockId| {
        is_plain(block) && function[block].insts.len() <= MAX_INSTS && function[block].successors().all(is_plain)
    };
    let is_hot = function.workload == Workload::Kernel || cfg.loop_of(from).is_some();
    let frequency = |edge: &Edge| cfg.edge_frequency(from, edge.to);
    let mut edges = vec![
        Edge { from, to: fallen, other: taken, is_taken: false },
        Edge { from, to: taken, other: fallen, is_taken: true },
    ];
    let both: f64 = edges.iter().map(frequency).sum();
    edges.retain(|edge| {
        let is_likely = has_delay_slots(function, branch) || frequency(edge) >= LIKELY * both;
        let has_one_way_in =
            cfg.predecessors(edge.to) == [from] && ![from, edge.other, Function::ENTRY].contains(&edge.to);
        let may_gain = || function[edge.to].insts.iter().take(WINDOW).any(|inst| lowering.may_hoist(inst, branch));
        is_hot && is_likely && has_one_way_in && is_free(from) && is_free(edge.to) && may_gain()
    });
    edges.sort_by(|one, other| frequency(other).total_cmp(&frequency(one)));
    edges
}

fn has_delay_slots(function: &Function<'_>, branch: &Inst) -> bool {
    function.machine[branch.class].delay_slots > 0
}

struct Hoister<'a, 'm> {
    function: Function<'m>,
    lowering: &'a dyn Lowering,
    /// As it was before any move.
    liveness: Liveness,
    /// With the results that have been moved out of each block.
    live_in: IndexVec<BlockId, RegSet>,
    /// The units that a result may be given.
    usable: RegSet,
}

impl Hoister<'_, '_> {
    /// Makes the fewest moves along `edge` that gain the most. `false` if none gain.
    fn hoist(&mut self, edge: Edge) -> bool {
        let both = [edge.from, edge.to];
        let blocks = |function: &Function<'_>| both.map(|block| function[block].clone());
        let (mut best, mut least, mut gained) = (blocks(&self.function), time(&self.function, &both), None);
        let Some(branch) = in_sequence(&self.function, edge.from).pop() else { return false };
        let (mut staying, mut rest) = (Vec::new(), in_sequence(&self.function, edge.to));
        let mut written = RegSet::EMPTY;
        for _ in 0..WINDOW {
            let is_ordinary = |inst: &&Inst| inst.flow == Flow::Continue && !self.function.moves_stack(inst);
            let Some(inst) = rest.first().filter(is_ordinary) else { break };
            let moved = self.move_up(edge, &branch, &staying, inst).or_else(|| {
                let renamed = self.renamed(edge, &branch, &rest)?;
                self.move_up(edge, &branch, &staying, &renamed[0]).inspect(|_| rest = renamed)
            });
            let inst = rest.remove(0);
            let Some(moved) = moved else {
                staying.push(inst);
                continue;
            };
            let function = &mut self.function;
            written |= units(function, moved.outputs());
            // The checker compares the two programs where a block starts, and by then this one has done more than compute.
            function[edge.to].is_anchor &= moved.guard.is_none();
            function[edge.to].insts = [&staying[..], &rest].concat();
            if list::time_block(function, edge.to).is_ok() && time(function, &both) < least {
                (best, least, gained) = (blocks(function), time(function, &both), Some(written));
            }
        }
        let [from, to] = best;
        (self.function[edge.from], self.function[edge.to]) = (from, to);
        gained.map(|written| self.live_in[edge.to] |= written).is_some()
    }

    /// Puts `inst` before `branch`, past the `staying` instructions of its own block, and returns it as it is there.
    fn move_up(&mut self, edge: Edge, branch: &Inst, staying: &[Inst], inst: &Inst) -> Option<Inst> {
        let function = &self.function;
        let is_held = |earlier: &Inst| {
            latency_between(function, earlier, inst).is_some() || (earlier.memory.is_some() && inst.memory.is_some())
        };
        // Dead flags aside, a register that is never allocated has a meaning that liveness does not show.
        let kept = inst.outputs().filter(|output| output.role != Role::Clobber);
        let is_movable = (units(function, kept) - function.allocatable).is_empty()
            && inst.guard.is_none()
            && inst.origin != Origin::Added(Reason::Frame)
            && self.lowering.may_hoist(inst, branch);
        if !is_movable || staying.iter().chain([branch]).any(is_held) {
            return None;
        }
        let is_unseen = inst.is_pure() && (units(function, inst.outputs()) & self.live_in[edge.other]).is_empty();
        let moved = if is_unseen { inst.clone() } else { self.predicated(edge, branch, inst)? };
        fill_slot(&mut self.function, edge.from, &moved).then_some(moved)
    }

    /// `inst`, to run only if `branch` takes `edge`.
    fn predicated(&self, edge: Edge, branch: &Inst, inst: &Inst) -> Option<Inst> {
        let is_plain = matches!(branch.flow, Flow::Branch { condition: None, .. });
        let guard = branch.guard.filter(|guard| is_plain && guard.test == Test::NonZero)?;
        let predicate = branch.operands.iter().find(|operand| operand.role == Role::Guard)?.part;
        self.lowering.guard(&self.function, inst, Guard { negated: guard.negated == edge.is_taken, ..guard }, predicate)
    }

    /// `insts`, which end the successor, with the result of the first in a register that neither path has a use for.
    fn renamed(&mut self, edge: Edge, branch: &Inst, insts: &[Inst]) -> Option<Vec<Inst>> {
        let function = &self.function;
        let named =
            [edge.from, edge.to].into_iter().flat_map(|block| &function[block].insts).flat_map(|inst| &inst.operands);
        let free = self.usable - units(function, named) - self.live_in[edge.to] - self.live_in[edge.other];
        // The caller wants the preserved registers, although nothing reads them.
        let is_last = function[edge.to].successors().next().is_none();
        let live_out =
            self.liveness.live_out(edge.to).units() | if is_last { function.preserved } else { RegSet::EMPTY };
        let is_allocated = (units(function, insts.first()?.outputs()) - function.allocatable).is_empty();
        let is_flexible = |inst: &Inst| self.lowering.may_hoist(inst, branch);
        is_allocated.then(|| rename::renamed(&mut self.function, insts, free, live_out, is_flexible))?
    }
}

/// The instructions of `block` in an order in which they can run one by one: that of their issue, with the branch last.
fn in_sequence(function: &Function<'_>, block: BlockId) -> Vec<Inst> {
    let mut insts = function[block].insts.clone();
    insts.sort_by_key(Inst::is_terminator);
    insts
}

/// How long `blocks` take one after the other. An interlocked machine overlaps them.
fn time(function: &Function<'_>, blocks: &[BlockId]) -> u32 {
    if !can_keep_order(function.machine) {
        return blocks.iter().filter_map(|&block| function[block].cycles).sum();
    }
    let insts: Vec<Inst> = blocks.iter().flat_map(|&block| &function[block].insts).cloned().collect();
    cost::issue_cycles(function, &insts).last().copied().unwrap_or(0)
}

/// Adds `inst` to `block`, as early as it fits without making that longer. `false` if it fits nowhere.
fn fill_slot(function: &mut Function<'_>, block: BlockId, inst: &Inst) -> bool {
    let (before, insts) = (function[block].clone(), in_sequence(function, block));
    let (end, most) = (insts.len() - 1, time(function, &[block]));
    // Where the order is no schedule, the scheduler finds the slot. A late cycle makes it serve the others first.
    let may_pass = |other: &&Inst| {
        can_keep_order(function.machine)
            && inst.is_pure()
            && other.flow == Flow::Continue
            && latency_between(function, other, inst).is_none()
    };
    let rise = insts[..end].iter().rev().take(MAX_RISE).take_while(may_pass).count();
    for position in end - rise..=end {
        function[block].insts.clone_from(&insts);
        function[block].insts.insert(position, Inst { cycle: before.cycles.unwrap_or(0), ..inst.clone() });
        if list::time_block(function, block).is_ok() && time(function, &[block]) <= most {
            return true;
        }
    }
    function[block] = before;
    false
}

fn units<'a>(function: &Function<'_>, operands: impl IntoIterator<Item = &'a Operand>) -> RegSet {
    operands
        .into_iter()
        .filter_map(|operand| function.register(operand.part))
        .flat_map(|register| register.units())
        .collect()
}
