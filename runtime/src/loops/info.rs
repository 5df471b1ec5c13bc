//! A loop of one block, and what is known of its surroundings.

use pipewright_mdl::RegSet;

use super::counter::Counter;
use super::{Obstacle, Refusal};
use crate::analysis::affine::{Affine, Evaluator};
use crate::analysis::{Cfg, Liveness, Loop, Place};
use crate::code::{BlockId, Flow, Function, Inst, Part, Trips, Value};

/// How many blocks before a loop are searched for constants. A counter is set just before its loop, or before a test
/// or two that guard it. The limit keeps the time linear where many loops follow each other.
const LOOK_BACK: usize = 4;

/// A loop that could be pipelined.
pub(super) struct LoopInfo {
    /// Its one block.
    pub head: BlockId,
    /// The instructions before the branch.
    pub body: Vec<Inst>,
    pub branch: Inst,
    pub trips: Trips,
    pub counter: Option<Counter>,
    /// The registers that it reads, and that hold a constant when it starts.
    pub known: Vec<(Part, i64)>,
    /// The values that it writes, and that are live at its top.
    pub carried: Vec<Value>,
    /// The values that it writes, and that are read after it.
    pub live_out: Vec<Value>,
    /// The registers that it may use.
    pub registers: RegSet,
    /// The least interval outside the loop buffer. Above 1, the loop needs few stages more than it needs speed.
    pub min_interval: u32,
    /// The one block that leads to it, if instructions can be added there.
    pub preheader: Option<BlockId>,
}

impl LoopInfo {
    /// What is known of the loop `natural`, or why it cannot be pipelined whatever its kernel.
    pub fn of(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness, natural: &Loop) -> Result<Self, Refusal> {
        let head = natural.header;
        let block = &function[head];
        let (branch, body) = closing_branch(function, natural)?;

        let mut written: Vec<Value> = block.insts.iter().flat_map(Inst::outputs).map(|out| out.part.value).collect();
        written.sort_unstable();
        written.dedup();
        // Past the last block, what is live is the function's outputs.
        let live_at = |at: Option<BlockId>| -> Vec<Value> {
            let is_live = |&value: &Value| {
                let whole = function.whole(value);
                let is_output = |&output: &Value| Place::is_shared(function, function.whole(output), whole);
                at.map_or_else(|| function.outputs.iter().any(is_output), |at| liveness.live_in(at).overlaps(whole))
            };
            written.iter().copied().filter(is_live).collect()
        };
        let known = constants(function, cfg, head);
        // A constant that the loop does not change may be the counter's step, or its limit.
        let mut start = Evaluator::new(function);
        for &(part, number) in &known {
            if !written.iter().any(|&value| Place::is_shared(function, function.whole(value), part)) {
                start.set(part, Some(Affine::number(number)));
            }
        }
        // The set-up may go to a block of the input that is in no other loop than this one is, unless that block ends
        // with a branch whose result it could need.
        let can_take_setup = |&before: &BlockId| {
            let ends_plainly =
                function[before].insts.last().is_none_or(|last| !last.is_terminator() || last.outputs().count() == 0);
            cfg.loop_of(before) == natural.parent && function[before].is_anchor && ends_plainly
        };
        Ok(Self {
            head,
            body: body.to_vec(),
            branch: branch.clone(),
            trips: block.trips,
            counter: Counter::of(&start, body, branch),
            known,
            carried: live_at(Some(head)),
            live_out: live_at(block.next),
            registers: function.allocatable - liveness.live_out(head).units(),
            min_interval: 1,
            preheader: only_entry(cfg, head, head).filter(can_take_setup),
        })
    }
}

/// The branch that closes the loop, and the instructions before it, if the loop is one block with nothing in the way.
fn closing_branch<'a>(function: &'a Function<'_>, natural: &Loop) -> Result<(&'a Inst, &'a [Inst]), Refusal> {
    let block = &function[natural.header];
    let closes = |inst: &Inst| matches!(inst.flow, Flow::Branch { target, .. } if target == natural.header);
    let closed = block.insts.split_last().filter(|(last, _)| closes(last) && block.falls_through());
    let inside: Vec<&Inst> = match closed {
        Some((_, body)) => body.iter().collect(),
        None => natural.blocks.iter().flat_map(|&block| &function[block].insts).collect(),
    };
    // A call or a barrier is named before a branch, since getting rid of the branch would not be enough.
    let refusals = inside.into_iter().filter_map(|inst| obstacle(function, inst));
    match refusals.min_by_key(|refusal| refusal.obstacle == Obstacle::Branch) {
        Some(refusal) if refusal.obstacle == Obstacle::Branch && natural.blocks.len() == 1 => {
            Err(refusal.because("the loop has no exit"))
        }
        Some(refusal) => Err(refusal),
        None => closed.ok_or(Obstacle::Branch.into()),
    }
}

/// Why `inst` cannot be in the body of a pipelined loop.
fn obstacle(function: &Function<'_>, inst: &Inst) -> Option<Refusal> {
    let obstacle = match inst.flow {
        Flow::Continue if !function.moves_stack(inst) => return None,
        Flow::Call(_) => Obstacle::Call,
        Flow::Branch { .. } | Flow::Return => Obstacle::Branch,
        _ => Obstacle::Barrier,
    };
    Some(Refusal::at(obstacle, inst))
}

/// The only way into `block`, the back edge of the loop at `head` aside.
fn only_entry(cfg: &Cfg, block: BlockId, head: BlockId) -> Option<BlockId> {
    let mut entries = cfg.predecessors(block).iter().copied().filter(|&from| (from, block) != (head, head));
    entries.next().filter(|_| entries.next().is_none() && block != Function::ENTRY)
}

/// The parts that the loop at `head` reads, and that the blocks before it leave a small constant in.
pub(super) fn constants(function: &Function<'_>, cfg: &Cfg, head: BlockId) -> Vec<(Part, i64)> {
    let chain: Vec<BlockId> =
        std::iter::successors(Some(head), |&block| only_entry(cfg, block, head)).take(LOOK_BACK + 1).collect();
    let mut evaluator = Evaluator::<Part>::new(function);
    for inst in chain[1..].iter().rev().flat_map(|&block| &function[block].insts) {
        evaluator.step(inst);
        // What a branch writes depends on whether it is taken, and a large constant may not be folded.
        for part in inst.outputs().map(|output| output.part) {
            let is_large = |number: i64| number.unsigned_abs() > Trips::MAX_FOLDED;
            if inst.is_terminator() || evaluator.sum(part).and_then(|sum| sum.as_number()).is_some_and(is_large) {
                evaluator.set(part, None);
            }
        }
    }
    let read = function[head].insts.iter().flat_map(Inst::inputs);
    read.filter_map(|input| Some((input.part, evaluator.sum(input.part)?.as_number()?))).collect()
}
