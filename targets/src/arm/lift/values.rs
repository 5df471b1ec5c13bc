//! Builds the function, with a value for each core register and one for the whole vector bank.
//!
//! The runtime splits these into webs, so a Q register that is written whole and read in halves needs no care here.
//! Where an instruction or the calling convention needs a certain register, the value is copied there and back.

use index_vec::IndexVec;
use pipewright::code::{BlockId, Flow, Function, Guard, Inst, InstId, Operand, Part, Role, Test, Value};
use pipewright_mdl::{Formula, RegSet, Register};
use rustc_hash::FxHashMap;

use super::Plan;
use crate::arm::analysis::liveness::is_dead_flag;
use crate::arm::body::{self, Body, Control, Op, union};
use crate::arm::decode;
use crate::arm::lower::Copies;
use crate::arm::registers::{self, Arm, LR, MACHINE, PC, SP, meet};
use crate::instruction;

/// A test that no instruction makes, for branches that stand for ways into the function from outside.
const UNSEEN: Guard = Guard { test: Test::Code(7), negated: false };

pub(super) struct Built<'m> {
    pub function: Function<'m>,
    pub blocks: IndexVec<body::BlockId, BlockId>,
    pub positions: IndexVec<InstId, (body::BlockId, usize)>,
    pub sp: Part,
}

pub(super) fn build<'m>(
    arm: &Arm<'m>,
    body: &Body,
    plan: &Plan,
    copies: &Copies,
    live_in: RegSet,
) -> Option<Built<'m>> {
    let mut builder = Builder::new(arm, body, plan, copies);
    let (mut blocks, mut positions) = (IndexVec::new(), IndexVec::new());
    let mut branches = Vec::new();
    builder.copy_out(live_in)?;
    for target in body.blocks.indices().filter(|&id| body.blocks[id].is_side_entry) {
        let mut branch = Inst::new(decode::assemble(arm, "b entry", &[])?.class).guarded(UNSEEN);
        branch.operands.push(Operand::new(builder.fixed(arm.nz_c_v[0]), Role::Guard));
        builder.function[builder.block].insts.push(branch);
        branches.push((builder.block, target));
        builder.next_block();
    }
    for (id, source_block) in body.blocks.iter_enumerated() {
        if id != Body::ENTRY {
            builder.next_block();
        }
        blocks.push(builder.block);
        for (position, op) in source_block.ops.iter().enumerate() {
            builder.add(op)?;
            positions.push((id, position));
            if let Control::Jump(target) = op.control {
                branches.push((builder.block, target));
            }
        }
    }
    for (block, target) in branches {
        let branch = builder.function[block].insts.last_mut()?;
        branch.flow = instruction::branch_to(arm.machine, branch, blocks[target]);
        // A branch with a register tests it in some way, even if its description does not say how.
        let tested = branch.operands.iter().position(|operand| matches!(operand.role, Role::Read | Role::Modify));
        if let Flow::Branch { condition: condition @ None, .. } = &mut branch.flow {
            *condition = tested.map(|position| Formula::operand(position as u8));
        }
    }
    let sp = builder.fixed(arm.r(SP));
    Some(Built { function: builder.function, blocks, positions, sp })
}

struct Builder<'a, 'm> {
    arm: &'a Arm<'m>,
    plan: &'a Plan,
    copies: &'a Copies,
    function: Function<'m>,
    block: BlockId,
    cores: Vec<Value>,
    vectors: Value,
    slots: Vec<Value>,
    fixed: FxHashMap<Register, Value>,
    /// The registers that are copied as one: the core registers, and the vector bank in the least parts that are named.
    pieces: Vec<Register>,
    /// Whether the code runs on past its end. If not, that follows a call that never returns.
    runs_on: bool,
}

impl<'a, 'm> Builder<'a, 'm> {
    fn new(arm: &'a Arm<'m>, body: &Body, plan: &'a Plan, copies: &'a Copies) -> Self {
        let mut function = Function::new(arm.machine);
        let mut hinted = |class, register: Register| {
            let value = function.value(class);
            (function[value].lanes, function[value].hint) = (register.lanes, Some(register.first));
            value
        };
        let cores = (0..PC).map(|number| hinted(arm.r_class, arm.r(number))).collect();
        let vectors = hinted(arm.q_class, arm.vector(0, 64));
        let slots = body.slots.iter().map(|&class| function.value(class)).collect();

        let mut grains = [copies.widest(); 16];
        for part in body.ops().flat_map(|op| &op.inst.operands).map(|operand| operand.part) {
            if let Some(lane) = arm.vector_lane(registers::first(part)).filter(|_| part.value == MACHINE) {
                grains[usize::from(lane / 4)] = grains[usize::from(lane / 4)].min(part.lanes);
            }
        }
        let quads = (0..).step_by(4).zip(grains);
        let parts = quads.flat_map(|(first, grain): (u8, u8)| {
            (first..first + 4).step_by(grain.into()).map(move |lane| arm.vector(lane, grain))
        });
        let pieces = (0..PC)
            .map(|number| arm.r(number))
            .chain(parts)
            .filter(|piece| !plan.fixed.contains(piece.first))
            .collect();
        Self {
            runs_on: body.runs_on,
            arm,
            plan,
            copies,
            function,
            block: Function::ENTRY,
            cores,
            vectors,
            slots,
            fixed: FxHashMap::default(),
            pieces,
        }
    }

    fn next_block(&mut self) {
        self.block = self.function.block();
    }

    fn fixed(&mut self, register: Register) -> Part {
        let value = *self.fixed.entry(register).or_insert_with(|| {
            let value = self.function.fixed(self.arm.class_of(register), register.first);
            self.function[value].lanes = register.lanes;
            value
        });
        self.function.whole(value)
    }

    /// The value that stands for `register`, or the register itself if it is fixed throughout.
    fn free(&mut self, register: Register) -> Part {
        match (self.arm.core_number(register.first), self.arm.vector_lane(register.first)) {
            _ if self.plan.fixed.contains(register.first) => self.fixed(register),
            (Some(number), _) => self.function.whole(self.cores[usize::from(number)]),
            (_, lane) => Part { value: self.vectors, lane: lane.unwrap_or(0), lanes: register.lanes },
        }
    }

    /// Copies the values of `units` into their registers.
    fn copy_in(&mut self, units: RegSet) -> Option<()> {
        self.copy(units, |free, fixed| (fixed, free))
    }

    /// Copies the registers of `units` into their values.
    fn copy_out(&mut self, units: RegSet) -> Option<()> {
        self.copy(units, |free, fixed| (free, fixed))
    }

    fn copy(&mut self, units: RegSet, ends: fn(Part, Part) -> (Part, Part)) -> Option<()> {
        let chosen = self.pieces.iter().filter(|piece| piece.units().any(|unit| units.contains(unit)));
        for piece in chosen.copied().collect::<Vec<_>>() {
            let (to, from) = ends(self.free(piece), self.fixed(piece));
            let copy = self.copies.copy(to, from, self.arm.core_number(piece.first).is_some(), false)?;
            self.function[self.block].insts.push(copy);
        }
        Some(())
    }

    fn add(&mut self, op: &Op) -> Option<()> {
        let arm = self.arm;
        let is_pinned = op.is_pinned || op.is_described;
        let mut inst = op.inst.clone();
        for operand in &mut inst.operands {
            let (part, register) =
                (operand.part, Register { first: registers::first(operand.part), lanes: operand.part.lanes });
            if is_dead_flag(arm, op, operand) {
                operand.role = Role::Clobber;
            } else if operand.role == Role::Merge && part.value == MACHINE && !meet(registers::units(part), op.merged) {
                operand.role = Role::Write;
            }
            operand.part = match part.value.index().checked_sub(1) {
                Some(slot) => self.function.whole(self.slots[slot]),
                None if is_pinned => self.fixed(register),
                None => self.free(register),
            };
            operand.is_early = operand.role.writes() && operand.role != Role::Modify && decode::is_early(arm, &op.inst);
        }
        // A copy to or from a register that is never allocated must stay one, so it is passed off as an addition.
        if inst.as_copy().is_some() && meet(op.named(), self.plan.fixed) {
            inst.results.iter_mut().for_each(|(_, formula)| *formula = formula.clone().plus(0));
            inst.results.retain(|_| op.named().len() <= 2);
        }

        let mut passed = self.plan.interface.passed(op);
        let (mut role, moves_sp) = (Role::Read, op.written().contains(arm.r(SP).first));
        inst.flow = match op.control {
            // A copy that passed a `push` would need a register more than the source has, where none can be spilled.
            Control::Continue if op.is_described || is_pinned && moves_sp && !self.plan.allocatable.is_empty() => {
                Flow::Barrier
            }
            Control::Continue | Control::Jump(_) => inst.flow,
            Control::Return | Control::TailCall(_) | Control::Computed | Control::End => Flow::Return,
            Control::Unknown | Control::Call(_) => {
                let destroyed = (arm.caller_saved() & self.plan.followed) | arm.cores([LR]);
                (passed, role) = (passed | (op.live_after & destroyed), Role::Modify);
                // What is passed comes back as a result, and must not take its register twice.
                Flow::Call(Box::new(destroyed - passed))
            }
        };
        if op.control == Control::End && !self.runs_on {
            inst = inst.never_returns();
        }
        for run in arm.runs(passed) {
            inst.operands.push(Operand::new(self.fixed(run), role));
        }
        if !is_pinned {
            self.function.push(inst);
            return Some(());
        }
        let read = op.inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
        self.copy_in(union(read) | op.merged | passed)?;
        self.function.push(inst);
        let wanted = ((op.named() | passed) & op.live_after) - self.plan.fixed;
        if op.leaves() && !wanted.is_empty() {
            self.next_block();
        }
        self.copy_out(wanted)
    }
}
