//! Builds the function, with a value for each general register and one for each whole vector bank.
//!
//! The runtime splits these into webs, so a register that is written whole and read in halves needs no care here.
//! Where an instruction or the calling convention needs a certain register, the value is copied there and back.

use index_vec::IndexVec;
use pipewright::code::{BlockId, Flow, Function, Guard, Inst, InstId, Operand, Part, Role, Test, Trips, Value};
use pipewright_mdl::{Formula, RegSet, Register, Task};
use rustc_hash::FxHashMap;

use super::Plan;
use crate::gnu::analysis::liveness::is_dead_flag;
use crate::gnu::body::{self, Body, Control, Op, union};
use crate::gnu::decode;
use crate::gnu::lower::Copies;
use crate::gnu::registers::{self, Core, MACHINE, meet, only, single};
use crate::instruction;

/// A test that no guard of the source makes. It is for the branches that stand for ways into the function from outside,
/// and for a tail call that has a test of its own.
const UNSEEN: Guard = Guard { test: Test::Code(7), negated: false };

pub(crate) struct Built<'m> {
    pub function: Function<'m>,
    pub blocks: IndexVec<body::BlockId, BlockId>,
    pub positions: IndexVec<InstId, (body::BlockId, usize)>,
    pub sp: Part,
}

/// `body` needs its liveness. `None` if a symbolic register is used where only a certain real one will do.
pub(crate) fn build<'m>(core: &Core<'m>, body: &Body, plan: &Plan, copies: &Copies) -> Option<Built<'m>> {
    let mut builder = Builder::new(core, body, plan, copies);
    let (mut blocks, mut positions) = (IndexVec::new(), IndexVec::new());
    let mut branches = builder.side_entries(body)?;
    // Whoever comes to a side entry has to leave each value in its register.
    let expected = |id: body::BlockId| body.blocks.get(id).filter(|own| own.is_side_entry).map(|own| own.live_in);
    for (id, source_block) in body.blocks.iter_enumerated() {
        if id != Body::ENTRY {
            builder.next_block();
        }
        blocks.push(builder.block);
        if let Some(trips) = source_block.trips {
            builder.function[builder.block].trips = Trips { min: trips, max: Some(trips), factor: 1 };
        }
        let mut arrived = if id == Body::ENTRY { Some(source_block.live_in - core.symbolic) } else { expected(id) };
        for (position, op) in source_block.ops.iter().enumerate() {
            // An indirect branch has to land on its pad, so nothing comes before that.
            if !decode::has_tag(core, &op.inst, "landing") {
                arrived.take().map_or(Some(()), |live| builder.copy_out(live))?;
            }
            let target = if let Control::Jump(target) = op.control { Some(target) } else { None };
            branches.extend(target.map(|target| (builder.block, target)));
            builder.add(op, target.and_then(expected))?;
            positions.push((id, position));
        }
        arrived.map_or(Some(()), |live| builder.copy_out(live))?;
        let falls = source_block.ops.last().is_none_or(Op::falls_through);
        if let Some(live) = expected(id + 1).filter(|&live| falls && !(live - plan.fixed).is_empty()) {
            builder.after_any_branch();
            builder.copy_in(live)?;
        }
    }
    for (block, target) in branches {
        let branch = builder.function[block].insts.last_mut()?;
        branch.flow = instruction::branch_to(core.machine, branch, blocks[target]);
        // A branch with a register tests it in some way, even if its description does not say how.
        let tested = branch.operands.iter().position(|operand| matches!(operand.role, Role::Read | Role::Modify));
        if let Flow::Branch { condition: condition @ None, .. } = &mut branch.flow {
            *condition = tested.map(|position| Formula::operand(position as u8));
        }
    }
    let sp = builder.fixed(core.abi.stack);
    Some(Built { function: builder.function, blocks, positions, sp })
}

struct Builder<'a, 'm> {
    core: &'a Core<'m>,
    plan: &'a Plan,
    copies: &'a Copies,
    function: Function<'m>,
    block: BlockId,
    /// By unit, the lane that stands for it.
    lanes: Vec<Option<Part>>,
    slots: Vec<Value>,
    fixed: FxHashMap<Register, Value>,
    /// The registers that are copied as one: the general registers, and the vector banks in the least parts that are named.
    pieces: Vec<Register>,
    /// Whether the code runs on past its end. If not, that follows a call that never returns.
    runs_on: bool,
}

impl<'a, 'm> Builder<'a, 'm> {
    fn new(core: &'a Core<'m>, body: &Body, plan: &'a Plan, copies: &'a Copies) -> Self {
        let mut function = Function::new(core.machine);
        let mut lanes = vec![None; RegSet::CAPACITY];
        let mut pieces = Vec::new();
        let mut grains = vec![u8::MAX; RegSet::CAPACITY];
        for part in
            body.ops().flat_map(|op| &op.inst.operands).map(|operand| operand.part).filter(|part| part.value == MACHINE)
        {
            grains[usize::from(part.lane)] = grains[usize::from(part.lane)].min(part.lanes);
        }
        for bank in &core.banks {
            let units: Vec<_> = (bank.units | bank.symbolic).iter().collect();
            let is_general = core.general.contains(units[0]);
            for run in units.chunks(if is_general { 1 } else { bank.units.len() }) {
                let value = function.value(bank.class);
                function[value].lanes = run.len() as u8;
                function[value].hint = bank.units.contains(run[0]).then_some(run[0]);
                run.iter().zip(0..).for_each(|(unit, lane)| lanes[unit.index()] = Some(Part { value, lane, lanes: 1 }));
            }
            for widest in units[..bank.units.len()].chunks(core.machine[bank.class].lanes.into()) {
                let grain = widest.iter().map(|unit| grains[unit.index()]).fold(copies.widest(widest[0]), u8::min);
                pieces.extend(widest.iter().step_by(grain.into()).map(|&first| Register { first, lanes: grain }));
            }
        }
        pieces.retain(|piece: &Register| !plan.fixed.contains(piece.first));
        let slots = body.slots.iter().map(|&class| function.value(class)).collect();
        Self {
            runs_on: body.runs_on,
            core,
            plan,
            copies,
            function,
            block: Function::ENTRY,
            lanes,
            slots,
            fixed: FxHashMap::default(),
            pieces,
        }
    }

    fn next_block(&mut self) {
        self.block = self.function.block();
    }

    fn after_any_branch(&mut self) {
        if self.function[self.block].insts.last().is_some_and(Inst::is_terminator) {
            self.next_block();
        }
    }

    /// Starts the function with a branch to each side entry of `body`. Returns the block and the target of each.
    fn side_entries(&mut self, body: &Body) -> Option<Vec<(BlockId, body::BlockId)>> {
        let targets: Vec<_> = body.blocks.indices().filter(|&id| body.blocks[id].is_side_entry).collect();
        let mut branches = Vec::new();
        for &target in &targets {
            let class = decode::spelled(self.core, self.core.idioms(Task::Jump).next()?, &["entry"])?.class;
            // Together they take about half of the calls.
            let mut branch = Inst::new(class).guarded(UNSEEN).taken(0.5 / targets.len() as f32);
            branch.operands.push(Operand::new(self.fixed(single(self.core.sp)), Role::Guard));
            self.function[self.block].insts.push(branch);
            branches.push((self.block, target));
            self.next_block();
        }
        Some(branches)
    }

    fn fixed(&mut self, register: Register) -> Part {
        let value = *self.fixed.entry(register).or_insert_with(|| {
            let value = self.function.fixed(self.core.class_of(register), register.first);
            self.function[value].lanes = register.lanes;
            value
        });
        self.function.whole(value)
    }

    /// The value that stands for `register`, or the register itself if it is fixed throughout.
    fn free(&mut self, register: Register) -> Part {
        match self.lanes[register.first.index()].filter(|_| !self.plan.fixed.contains(register.first)) {
            Some(first) => Part { lanes: register.lanes, ..first },
            None => self.fixed(register),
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
        if meet(units, self.core.symbolic) {
            return None;
        }
        let chosen = self.pieces.iter().filter(|piece| piece.units().any(|unit| units.contains(unit)));
        for piece in chosen.copied().collect::<Vec<_>>() {
            let (to, from) = ends(self.free(piece), self.fixed(piece));
            let copy = self.copies.copy(to, from, piece.first, false)?;
            self.function[self.block].insts.push(copy);
        }
        Some(())
    }

    /// Whether a wide register or a list of `op` has both fixed and free registers in it. The free ones cannot move away.
    fn is_partly_fixed(&self, op: &Op) -> bool {
        op.inst
            .operands
            .chunk_by(|_, next| next.is_joined)
            .map(|list| union(list.iter()))
            .any(|units| meet(units, self.plan.fixed) && !(units - self.plan.fixed).is_empty())
    }

    /// If `op` branches to a side entry, those registers are `expected` to hold their values there.
    fn add(&mut self, op: &Op, expected: Option<RegSet>) -> Option<()> {
        let core = self.core;
        let (is_pinned, expected) = (
            op.is_pinned || op.is_described || expected.is_some() || self.is_partly_fixed(op),
            expected.unwrap_or_default(),
        );
        let mut inst = (!is_pinned || !meet(op.named(), core.symbolic)).then(|| op.inst.clone())?;
        for operand in &mut inst.operands {
            let (part, register) = (operand.part, registers::register(operand.part));
            if is_dead_flag(core, op, operand) {
                operand.role = Role::Clobber;
            } else if operand.role == Role::Merge && part.value == MACHINE && !meet(registers::units(part), op.merged) {
                operand.role = Role::Write;
            }
            operand.part = match part.value.index().checked_sub(1) {
                Some(slot) => self.function.whole(self.slots[slot]),
                None if is_pinned => self.fixed(register),
                None => self.free(register),
            };
            operand.is_early =
                operand.role.writes() && operand.role != Role::Modify && decode::is_early(core, &op.inst);
        }
        // A copy to or from a register that is never allocated must stay one, so it is passed off as an addition.
        if inst.as_copy().is_some() && meet(op.named(), self.plan.fixed) {
            inst.results.iter_mut().for_each(|(_, formula)| *formula = formula.clone().plus(0));
            inst.results.retain(|_| op.named().len() <= 2);
        }

        let mut passed = self.plan.interface.passed(op);
        let (mut role, moves_sp) = (Role::Read, op.written().contains(core.sp));
        inst.flow = match op.control {
            // A copy that passed a `push` would need a register more than the source has, where none can be spilled.
            Control::Continue if op.is_described || is_pinned && moves_sp && !self.plan.allocatable.is_empty() => {
                Flow::Barrier
            }
            Control::Continue => inst.flow,
            // It gets its target once all blocks are there.
            Control::Jump(_) => Flow::Branch { target: Function::ENTRY, condition: None },
            Control::Return | Control::TailCall(_) | Control::Computed | Control::End => Flow::Return,
            Control::Unknown | Control::Call(_) => {
                let destroyed = ((core.caller_saved() - core.abi.preserved) & self.plan.followed) | only(core.link);
                (passed, role) = ((passed | (op.live_after & destroyed)) - op.written(), Role::Modify);
                // What is passed comes back as a result, and must not take its register twice.
                Flow::Call(Box::new(destroyed - passed))
            }
        };
        if op.control == Control::End && !self.runs_on {
            inst = inst.never_returns();
        }
        if op.is_tested && op.leaves() {
            inst.guard = inst.guard.or(Some(UNSEEN));
            let tested: Vec<Operand> =
                decode::read(&inst).map(|operand| Operand::new(operand.part, Role::Guard)).collect();
            inst.operands.extend(tested);
        }
        for run in core.runs(passed - core.symbolic) {
            inst.operands.push(Operand::new(self.fixed(run), role));
        }
        if !is_pinned {
            self.function.push(inst);
            return Some(());
        }
        let read = op.inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
        self.copy_in(union(read) | op.merged | passed | (expected - op.written()))?;
        self.function.push(inst);
        let wanted = ((op.named() | passed | expected) & op.live_after) - self.plan.fixed;
        if wanted.is_empty() || !op.falls_through() {
            return Some(());
        }
        self.after_any_branch();
        self.copy_out(wanted)
    }
}
