//! Builds the frame. From the caller's sp downwards it holds any frame record, core registers, D registers and the spill area.

use index_vec::{IndexVec, index_vec};
use pipewright::Frame;
use pipewright::code::{BlockId, Flow, Function, Inst, Origin, Reason, Role, Space};
use pipewright_mdl::{RegSet, Register};

use crate::arm::analysis::FrameRecord;
use crate::arm::body::Control;
use crate::arm::condition::Condition;
use crate::arm::decode;
use crate::arm::lift::Lifted;
use crate::arm::registers::{self, Arm, FP, LR, SP, meet};
use crate::instruction;

/// How many blocks from the entry are tried as the place for the prologue.
const EARLY_BLOCKS: usize = 8;

pub(super) fn build(arm: &Arm<'_>, lifted: &Lifted<'_>, function: &mut Function<'_>, frame: &Frame) -> Option<()> {
    let calls = function.insts().any(|inst| matches!(inst.flow, Flow::Call(_)));
    let layout = Layout::of(arm, frame, lifted.restrictions.record, calls, function.allocatable);
    // One `vpush` saves a whole range, and a reserved register must not even be saved.
    if meet(arm.doubles(layout.doubles.clone()), lifted.restrictions.reserved) {
        return None;
    }
    let (start, is_framed) = match layout.record {
        Some(_) => (Function::ENTRY, index_vec![true; function.blocks.len()]),
        None => extent(function, frame.saved),
    };
    let builder = Builder { arm, lifted, layout };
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
    let mut prologue = builder.layout.steps(arm, ["push", "vpush", "sub"]);
    if let Some(FrameRecord { register, offset, .. }) = builder.layout.record {
        prologue.insert(1, format!("add r{register}, sp, #{}", offset.unwrap_or(0)));
    }
    let prologue: Vec<Inst> = prologue.iter().map(|text| builder.assemble(function, text)).collect::<Option<_>>()?;
    function[start].insts.splice(..0, prologue);
    Some(())
}

struct Layout {
    record: Option<FrameRecord>,
    /// The registers of the record, which have a `push` of their own so that they are neighbours.
    recorded: Vec<u8>,
    cores: Vec<u8>,
    doubles: std::ops::Range<u8>,
    /// A word that neither `push` nor the immediate for the locals has room for.
    padding: u32,
    locals: u32,
}

impl Layout {
    fn of(arm: &Arm<'_>, frame: &Frame, record: Option<FrameRecord>, calls: bool, allocatable: RegSet) -> Self {
        let recorded = record
            .map_or(Vec::new(), |record| [record.register].into_iter().chain(record.has_link.then_some(LR)).collect());
        let others = frame.saved - arm.cores(recorded.iter().copied());
        let mut cores: Vec<u8> = others.iter().filter_map(|unit| arm.core_number(unit)).collect();
        let mut doubles = frame.saved.iter().filter_map(|unit| arm.vector_lane(unit)).map(|lane| lane / 2);
        let doubles = doubles.next().map_or(0..0, |first| first..doubles.last().unwrap_or(first) + 1);
        // An immediate is 8 bits at an even position.
        let unit = 1 << (u32::BITS - (frame.spill_bytes + 4).leading_zeros()).saturating_sub(8).next_multiple_of(2);
        let mut locals = frame.spill_bytes.next_multiple_of(unit.max(8));
        // A callee, and any D register in memory, wants sp at a multiple of 8.
        let mut padding = 0;
        if (recorded.len() + cores.len()) % 2 == 1 && (calls || locals > 0 || !doubles.is_empty()) {
            let is_spare = |&number: &u8| {
                !cores.contains(&number) && !recorded.contains(&number) && allocatable.contains(arm.r(number).first)
            };
            match [LR].into_iter().chain(4..=FP).find(is_spare) {
                _ if (1..1016).contains(&locals) => locals += 4,
                Some(spare) => cores.push(spare),
                None => padding = 4,
            }
        }
        cores.sort_unstable();
        Self { record, recorded, cores, doubles, padding, locals }
    }

    /// The core registers of the epilogue's last `pop`.
    fn last_popped(&self) -> &[u8] {
        if self.recorded.is_empty() { &self.cores } else { &self.recorded }
    }

    fn bytes(&self) -> i64 {
        (4 * (self.recorded.len() + self.cores.len()) + 8 * self.doubles.len()) as i64
            + i64::from(self.padding + self.locals)
    }

    /// The instructions of the prologue, or those that undo them, in the prologue's order.
    fn steps(&self, arm: &Arm<'_>, [core, vector, adjust]: [&str; 3]) -> Vec<String> {
        let names = |cores: &[u8]| cores.iter().map(|&number| arm.name(arm.r(number))).collect();
        let doubles: Vec<&str> = self.doubles.clone().map(|number| arm.name(arm.d(number))).collect();
        let list = |verb, names: Vec<&str>| (!names.is_empty()).then(|| format!("{verb} {{{}}}", names.join(", ")));
        let room = |bytes: u32| (bytes > 0).then(|| format!("{adjust} sp, sp, #{bytes}"));
        [
            list(core, names(&self.recorded)),
            list(core, names(&self.cores)),
            list(vector, doubles),
            room(self.padding),
            room(self.locals),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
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
    arm: &'a Arm<'a>,
    lifted: &'a Lifted<'a>,
    layout: Layout,
}

impl Builder<'_> {
    /// The instruction `text`, on the registers that it names.
    fn assemble(&self, function: &mut Function<'_>, text: &str) -> Option<Inst> {
        let mut inst = decode::assemble(self.arm, text, &[])?;
        for operand in &mut inst.operands {
            let register = Register { first: registers::first(operand.part), lanes: operand.part.lanes };
            let value = function.fixed(self.arm.class_of(register), register.first);
            operand.part = function.whole(value);
        }
        inst.memory.iter_mut().for_each(|access| access.space = Space::Frame);
        inst.origin = Origin::Added(Reason::Frame);
        // The whole body runs between setting the frame pointer and restoring it.
        let pointer = self.layout.record.map(|record| self.arm.r(record.register));
        if pointer.is_some() && inst.outputs().any(|output| function.register(output.part) == pointer) {
            inst.flow = Flow::Barrier;
        }
        Some(inst)
    }

    /// Makes up for the frame in the accesses to arguments on the stack.
    fn readdress_arguments(&self, function: &mut Function<'_>, block: BlockId) -> Option<()> {
        let (arm, sp) = (self.arm, Some(self.arm.r(SP)));
        for position in 0..function[block].insts.len() {
            let old = &function[block].insts[position];
            let Some(access) = old.memory.as_ref().filter(|access| access.space != Space::Frame) else { continue };
            let Some(base) = old.operands.get(1).filter(|base| function.register(base.part) == sp) else { continue };
            let offset = access.address.as_ref()?.as_sum(32)?.constant + self.layout.bytes();
            let mnemonic = &arm.machine.isa.mnemonics[usize::from(instruction::statement(old)?.mnemonic)].name;
            let reach = match &**mnemonic {
                "vldr" | "vstr" => 1020,
                "ldr" | "str" | "ldrb" | "strb" => 4095,
                _ => 255,
            };
            let data = arm.name(function.register(old.operands[0].part).filter(|_| offset <= reach)?);
            let new = decode::assemble(
                arm,
                &format!("{mnemonic} {data}, [sp, #{offset}]"),
                &[old.operands[0].part, base.part],
            )?;
            let inst = &mut function[block].insts[position];
            (inst.variants, inst.variant, inst.class) = (new.variants, new.variant, new.class);
            inst.memory.as_mut()?.address = new.memory?.address;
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
        let steps = if is_framed { self.layout.steps(self.arm, ["pop", "vpop", "add"]) } else { Vec::new() };
        let mut epilogue: Vec<Inst> =
            steps.iter().rev().map(|text| self.assemble(function, text)).collect::<Option<_>>()?;
        let (guard, Origin::Source(id)) = (exit.guard, exit.origin) else { return None };
        if self.lifted.op(id).control == Control::Return {
            // This one is printed with pc for lr.
            let pop = epilogue.pop_if(|_| self.layout.last_popped().contains(&LR));
            let mut real = pop.or_else(|| self.assemble(function, "bx lr"))?;
            if let Some(guard) = guard.filter(|_| epilogue.is_empty()) {
                real = real.guarded(guard);
            }
            real.operands.extend(exit.operands);
            (real.flow, real.origin) = (Flow::Return, exit.origin);
            exit = real;
        }
        let mut home = block;
        if let Some(condition) = Condition::of(guard).filter(|_| !epilogue.is_empty()) {
            home = function.insert_block(aside);
            let branch = self.assemble(function, &format!("b{} exit", condition.name()))?;
            function[block].insts.push(branch.branches(home));
            exit.guard = None;
            // The flags come after the operands that the encoding names, so those keep their positions.
            exit.operands.retain(|operand| operand.role != Role::Guard);
        }
        function[home].insts.extend(epilogue.into_iter().chain([exit]));
        Some(())
    }
}
