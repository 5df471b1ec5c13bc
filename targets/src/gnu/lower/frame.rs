//! Puts a new frame into a function: the prologue as late as it can go, and an epilogue at each way out.

use index_vec::{IndexVec, index_vec};
use pipewright::Frame;
use pipewright::code::{BlockId, Flow, Function, Inst, Origin, Reason, Role, Space};
use pipewright_mdl::{RegSet, Task};

use super::layout::Layout;
use crate::gnu::body::{Control, union};
use crate::gnu::decode;
use crate::gnu::lift::Lifted;
use crate::gnu::registers::{self, Core, meet};

/// How many blocks from the entry are tried as the place for the prologue.
const EARLY_BLOCKS: usize = 8;

pub(super) fn build(core: &Core<'_>, lifted: &Lifted<'_>, function: &mut Function<'_>, frame: &Frame) -> Option<()> {
    let calls = function.insts().any(|inst| matches!(inst.flow, Flow::Call(_)));
    let builder = Builder { core, lifted, layout: Layout::of(core, lifted, frame, calls, function.allocatable)? };
    let (start, is_framed) = match lifted.restrictions.record {
        Some(_) => (Function::ENTRY, index_vec![true; function.blocks.len()]),
        None => extent(function, frame.saved),
    };
    let blocks: Vec<BlockId> = function.layout().collect();
    // A conditional return that takes several instructions goes here, out of the way.
    let aside = blocks.iter().rev().copied().find(|&block| !function[block].falls_through())?;
    for block in blocks {
        if is_framed[block] {
            builder.readdress_arguments(function, block)?;
        }
        if let Some(exit) = function[block].insts.pop_if(|inst| inst.flow == Flow::Return) {
            builder.leave(function, block, exit, is_framed[block], aside)?;
        }
    }
    let prologue: Vec<Inst> =
        builder.layout.steps.iter().map(|step| builder.place(function, step.enter.clone())).collect();
    let at = usize::from(function[start].insts.first().is_some_and(|first| decode::has_tag(core, first, "landing")));
    function[start].insts.splice(at..at, prologue);
    Some(())
}

/// The block that makes the frame, and the blocks that run with it. An early return that needs none goes without.
fn extent(function: &Function<'_>, saved: RegSet) -> (BlockId, IndexVec<BlockId, bool>) {
    let needs_frame = |inst: &Inst| {
        let mut written = inst.outputs().filter_map(|output| function.register(output.part));
        matches!(inst.flow, Flow::Call(_))
            || inst.memory.as_ref().is_some_and(|access| access.space == Space::Frame)
            || written.any(|register| meet(register.units().collect(), saved))
    };
    let is_light = |block: BlockId| !function[block].insts.iter().any(needs_frame);
    let reached = |first: Vec<BlockId>, stop: Option<BlockId>| {
        let (mut is_reached, mut pending) = (index_vec![false; function.blocks.len()], first);
        while let Some(block) = pending.pop() {
            if Some(block) != stop && !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(function[block].successors());
            }
        }
        is_reached
    };
    let mut best = (Function::ENTRY, index_vec![true; function.blocks.len()]);
    for before in function.layout().take(EARLY_BLOCKS).take_while(|&block| is_light(block)) {
        let Some(start) = function[before].next.filter(|_| function[before].falls_through()) else { break };
        let early = reached(vec![Function::ENTRY], Some(start));
        let mut late = reached(function[start].successors().collect(), None);
        let is_apart = |(block, &is_early): (BlockId, &bool)| !is_early || !late[block] && is_light(block);
        if !late[start] && early.iter_enumerated().all(is_apart) {
            late[start] = true;
            best = (start, late);
        }
    }
    best
}

struct Builder<'a> {
    core: &'a Core<'a>,
    lifted: &'a Lifted<'a>,
    layout: Layout<'a>,
}

impl Builder<'_> {
    /// `inst`, which names the machine's registers, as a part of the frame of `function`.
    fn place(&self, function: &mut Function<'_>, mut inst: Inst) -> Inst {
        // The whole body runs between setting the frame pointer and restoring it.
        if self.lifted.restrictions.record.is_some_and(|record| union(inst.outputs()).contains(record.register)) {
            inst.flow = Flow::Barrier;
        }
        for operand in &mut inst.operands {
            let register = registers::register(operand.part);
            let value = function.fixed(self.core.class_of(register), register.first);
            operand.part = function.whole(value);
        }
        inst.memory.iter_mut().for_each(|access| access.space = Space::Frame);
        inst.origin = Origin::Added(Reason::Frame);
        inst
    }

    /// Makes up for the frame in the accesses to arguments on the stack.
    fn readdress_arguments(&self, function: &mut Function<'_>, block: BlockId) -> Option<()> {
        let core = self.core;
        for position in 0..function[block].insts.len() {
            let old = &function[block].insts[position];
            let address =
                old.memory.iter().filter(|access| access.space != Space::Frame).flat_map(|access| &access.address);
            let sum = address.filter_map(|address| address.as_sum(core.machine.word_bits)?.as_offset()).next();
            let base = sum.map(|(base, offset)| (old.operands[usize::from(base)].part, offset));
            let Some((sp, offset)) = base.filter(|&(base, _)| function.register(base) == Some(core.abi.stack)) else {
                continue;
            };
            let original = &self.lifted.op(old.source()?).inst;
            let mut new = decode::readdressed(core, original, old, sp, offset + self.layout.bytes)?;
            new.origin = old.origin;
            core.quirks.can_encode(core, &new, self.lifted.body.mode).then(|| function[block].insts[position] = new)?;
        }
        Some(())
    }

    /// Ends `block` with the epilogue and with `exit`, a return or a tail call.
    fn leave(
        &self,
        function: &mut Function<'_>,
        block: BlockId,
        mut exit: Inst,
        is_framed: bool,
        aside: BlockId,
    ) -> Option<()> {
        let (core, guard) = (self.core, exit.guard);
        let steps = self.layout.steps.iter().rev().filter(|_| is_framed);
        let mut epilogue: Vec<Inst> = steps.filter_map(|step| step.leave.clone()).collect();
        if self.lifted.op(exit.source()?).control == Control::Return {
            // Where the program counter is a register, the last `pop` can return. The writer puts that for the link.
            let returns = |last: &mut Inst| !core.counter.is_empty() && union(last.outputs()).contains(core.link);
            let plain = || decode::spelled(core, core.idioms(Task::Return).next()?, &[]);
            let mut real = self.place(function, epilogue.pop_if(returns).or_else(plain)?);
            if let Some(guard) = guard.filter(|_| epilogue.is_empty()) {
                real = real.guarded(guard);
            }
            real.operands.extend(exit.operands);
            (real.flow, real.origin) = (Flow::Return, exit.origin);
            exit = real;
        }
        let mut home = block;
        if let Some(guard) = guard.filter(|_| !epilogue.is_empty()) {
            home = function.insert_block(aside);
            let jump = decode::spelled(core, core.idioms(Task::Jump).next()?, &["exit"])?;
            let branch = self.place(function, core.quirks.guarded(core, jump, guard));
            function[block].insts.push(branch.branches(home));
            exit.guard = None;
            // The flags come after the operands that the encoding names, so those keep their positions.
            exit.operands.retain(|operand| operand.role != Role::Guard);
        }
        let epilogue: Vec<Inst> = epilogue.into_iter().map(|inst| self.place(function, inst)).collect();
        function[home].insts.extend(epilogue.into_iter().chain([exit]));
        Some(())
    }
}
