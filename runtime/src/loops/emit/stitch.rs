//! Joins the code round pipelined loops with its neighbours, so that each run of it is scheduled as one block.

use crate::analysis::{Cfg, Liveness, Place};
use crate::code::{BlockId, Flow, Function, Inst, Origin, Part, Reason, Role};

/// The most instructions in a returning block that is duplicated to save a jump to it. It is a judgement: enough
/// for a few results to be put in place, and little beside an epilogue.
const MAX_DUPLICATED: usize = 12;

/// Where a pipelined loop meets the rest of its function.
pub(in crate::loops) struct Boundary {
    /// The block before it that can take its set-up.
    pub preheader: Option<BlockId>,
    pub head: BlockId,
    /// Its blocks that are not scheduled yet and lead out of it, in order.
    pub exits: Vec<BlockId>,
    /// The plain loop for the iterations that its kernel does not run.
    pub rest: Option<BlockId>,
}

/// Moves each loop's set-up into the block before it, and joins the code that leaves it with the block after.
pub(in crate::loops) fn stitch(function: &mut Function<'_>, boundaries: Vec<Boundary>) {
    let liveness = Liveness::of(function);
    for boundary in &boundaries {
        hoist(function, &liveness, boundary);
        hoist_outer_step(function, boundary);
    }
    // The checker relates a loop's set-up to its counter only if both start from one anchor.
    let kept: Vec<BlockId> =
        boundaries.iter().flat_map(|boundary| boundary.preheader.into_iter().chain([boundary.head])).collect();
    for &exit in boundaries.iter().flat_map(|boundary| boundary.exits.iter().rev()) {
        let cfg = Cfg::of(function);
        let &[next] = cfg.successors(exit) else { continue };
        if kept.contains(&next) || function[next].pipelined.is_some() {
            continue;
        }
        let jumps = function[exit].insts.last().is_some_and(Inst::is_terminator);
        if !jumps && cfg.predecessors(next) == [exit] {
            merge(function, &cfg, exit, next);
        } else if only_returns(&function[next].insts) {
            let tail = function[next].insts.clone();
            let insts = &mut function[exit].insts;
            insts.truncate(insts.len() - usize::from(jumps));
            insts.extend(tail);
            function[next].is_anchor = false;
        }
    }
}

/// Moves the set-up to the end of the block before. It may pass a branch there, if the other path reads nothing of it.
fn hoist(function: &mut Function<'_>, liveness: &Liveness, boundary: &Boundary) {
    let Some(preheader) = boundary.preheader else { return };
    let is_read_elsewhere = |part: Part| {
        let mut branch = function[preheader].insts.last().into_iter().filter(|last| last.is_terminator());
        let mut others = function[preheader].successors().filter(|&next| next != boundary.head);
        branch.any(|branch| branch.inputs().any(|input| input.part.overlaps(part)))
            || others.any(|other| liveness.live_in(other).overlaps(part))
    };
    // Writing an allocatable machine register early would take it from whatever lives there on the other path.
    let is_harmless = |inst: &&Inst| {
        let mut written =
            inst.outputs().filter_map(|output| function.register(output.part)).flat_map(|register| register.units());
        inst.is_pure()
            && written.all(|unit| !function.allocatable.contains(unit))
            && !inst.outputs().any(|output| is_read_elsewhere(output.part))
    };
    let count = function[boundary.head].insts.iter().take_while(is_harmless).count();
    for mut inst in function[boundary.head].insts.drain(..count).collect::<Vec<_>>() {
        let insts = &function[preheader].insts;
        let end = insts.len() - usize::from(insts.last().is_some_and(Inst::is_terminator));
        // A counter is often a copy that the loop no longer needs. The count then does not wait for that.
        let is_count = inst.origin == Origin::Added(Reason::LoopControl);
        for operand in inst.operands.iter_mut().filter(|operand| is_count && operand.role == Role::Read) {
            operand.part = original(function, &insts[..end], operand.part).unwrap_or(operand.part);
        }
        function[preheader].insts.insert(end, inst);
    }
}

/// The variable of which `part` is a copy once `insts` have run, if it has the same class.
fn original(function: &Function<'_>, insts: &[Inst], part: Part) -> Option<Part> {
    let writes = |inst: &Inst, part: Part| inst.outputs().any(|own| Place::is_shared(function, own.part, part));
    let last = insts.iter().rposition(|inst| writes(inst, part))?;
    let (_, from) = insts[last].as_copy().filter(|&(to, _)| to == part && insts[last].source().is_some())?;
    let is_alike = function[from.value].class == function[part.value].class && function.register(from).is_none();
    (is_alike && !insts[last..].iter().any(|inst| writes(inst, from))).then_some(from)
}

/// Steps the counter of an outer loop before this one, so that the outer branch can issue as soon as this one ends.
fn hoist_outer_step(function: &mut Function<'_>, boundary: &Boundary) -> Option<()> {
    let (preheader, &[exit]) = (boundary.preheader?, &boundary.exits[..]) else { return None };
    let tail = function[exit].next?;
    let inside = std::iter::successors(Some(boundary.head), |&block| function[block].next.filter(|&next| next != tail));
    let mut between = inside.flat_map(|block| &function[block].insts);
    let (branch, others) = function[tail].insts.split_last()?;
    let counter = branch.operands.iter().find(|own| own.role == Role::Guard && branch.is_terminator())?.part;
    let mentions = |inst: &Inst| inst.operands.iter().any(|own| Place::is_shared(function, own.part, counter));
    let position = others.iter().position(mentions)?;
    let step = &others[position];
    let is_step = step.is_pure()
        && step.guard.is_none()
        && step.operands.iter().all(|own| own.part == counter)
        && step
            .results
            .iter()
            .any(|(_, sum)| sum.as_sum(function.machine.word_bits).is_some_and(|sum| sum.as_offset().is_some()));
    // Control has to run straight from the one block to the other.
    let is_straight = !between.any(|inst| mentions(inst) || matches!(inst.flow, Flow::Branch { .. }))
        && function[preheader].insts.iter().all(|inst| !inst.is_terminator())
        && Cfg::of(function).predecessors(tail) == [exit];
    (is_step && is_straight).then(|| {
        let step = function[tail].insts.remove(position);
        function[preheader].insts.push(step);
    })
}

/// Puts the instructions of `exit`, which falls into `next` and is the only way there, at the start of that block.
fn merge(function: &mut Function<'_>, cfg: &Cfg, exit: BlockId, next: BlockId) {
    let insts = std::mem::take(&mut function[exit].insts);
    function[next].insts.splice(..0, insts);
    function[next].is_anchor = false;
    for &before in cfg.predecessors(exit) {
        for inst in &mut function[before].insts {
            if let Flow::Branch { target, .. } = &mut inst.flow
                && *target == exit
            {
                *target = next;
            }
        }
    }
    let before = function.layout().find(|&block| function[block].next == Some(exit));
    if let Some(before) = before {
        function[before].next = Some(next);
    }
}

fn only_returns(insts: &[Inst]) -> bool {
    let Some((last, others)) = insts.split_last() else { return false };
    last.flow == Flow::Return
        && last.guard.is_none()
        && others.len() < MAX_DUPLICATED
        && others.iter().all(|inst| inst.flow == Flow::Continue)
}
