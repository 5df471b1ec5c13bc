//! Branches, calls and the ways out.

use pipewright::code::{BlockId, Flow, Function, Inst, Operand, Part, Role};
use pipewright_mdl::{ClassId, Formula, PortId, RegSet};

use super::Translator;
use crate::gnu::body::Op;
use crate::gnu::registers::{only, single};
use crate::instruction;

impl Translator<'_, '_> {
    /// Whether the branch `op`, which has these `operands`, is taken by its own test.
    fn test(&mut self, op: &Op, operands: &[Operand]) -> Part {
        let condition = instruction::condition(self.core.machine, &op.inst);
        self.evaluate(op.operation().unwrap_or_default().to_owned(), operands, condition.as_ref())
    }

    /// Branches to a new block unless `op` runs, and goes on without its condition. Returns that block, which has no place yet.
    pub(super) fn skip(&mut self, op: &Op, operands: &[Operand]) -> BlockId {
        let (target, mut branch) = (self.function.blocks.push(Default::default()), Inst::new(ClassId(0)));
        let is_zero = Formula::operand(0).apply(pipewright_mdl::Operator::Equal, Formula::constant(0));
        branch.operands.extend(op.is_tested.then(|| Operand::new(self.test(op, operands), Role::Read)));
        branch.flow = Flow::Branch { target, condition: op.is_tested.then_some(is_zero) };
        self.guard.iter_mut().for_each(|(guard, _)| guard.negated = !guard.negated);
        self.add("branch".into(), branch);
        self.guard = None;
        self.start(None);
        target
    }

    pub(super) fn jump(&mut self, op: &Op, mut inst: Inst, read: &[Operand]) {
        let label = self.version.label_of(op);
        let target = label.and_then(|label| self.blocks.get(&label)).copied().unwrap_or(Function::ENTRY);
        let test = (!read.is_empty()).then(|| self.test(op, &inst.operands));
        inst.operands.retain(|operand| operand.role.writes());
        inst.flow = Flow::Branch { target, condition: test.map(|_| Formula::operand(inst.operands.len() as u8)) };
        inst.operands.extend(test.map(|test| Operand::new(test, Role::Read)));
        inst.is_if_unequal = op.inst.is_if_unequal;
        inst.operands.extend(read.iter().copied().filter(|_| op.inst.is_if_unequal));
        self.add("branch".into(), inst);
    }

    pub(super) fn leave(&mut self, target: Option<Part>, passed: RegSet) {
        let mut inst = Inst::new(ClassId(0));
        // The checker compares an operand with a name by its value, and the others register by register.
        inst.operands.extend(target.map(|target| Operand::new(target, Role::Read)));
        inst.operands.iter_mut().for_each(|target| target.port = PortId::UNKNOWN);
        let runs = self.core.runs(passed);
        inst.operands.extend(runs.into_iter().map(|run| Operand::new(self.part(run), Role::Read)));
        inst.flow = Flow::Return;
        self.add("exit".into(), inst);
    }

    /// A call may change what it is `passed`. What it leaves in any other scratch register depends on what was there, since
    /// the caller may know that it leaves that alone.
    pub(super) fn call(&mut self, name: String, mut inst: Inst, passed: RegSet) {
        let (core, written) = (self.core, self.op.map_or(RegSet::EMPTY, Op::written));
        let token = self.scratch(single(core.sp));
        inst.operands.insert(0, Operand::new(token, Role::Write));
        // A standard callee leaves sp as it is, and the analysis of the stack relies on that.
        let (kept, passed) = ((passed - written) & only(core.sp), passed - written - only(core.sp));
        for (runs, role) in [(core.runs(passed), Role::Modify), (core.runs(kept), Role::Read)] {
            inst.operands.extend(runs.into_iter().map(|run| Operand::new(self.part(run), role)));
        }
        (inst.flow, inst.results) = (Flow::Barrier, Vec::new());
        self.add(name, inst);
        let partial = core.abi.partly_preserved & self.changed;
        for unit in
            ((((core.caller_saved() - core.abi.preserved) | partial) & self.terms.named) - passed - written).iter()
        {
            let mut inst = Inst::new(ClassId(0));
            let own = self.part(single(unit));
            inst.operands.push(Operand::new(own, if unit == core.link { Role::Write } else { Role::Modify }));
            inst.operands.push(Operand::new(token, Role::Read));
            self.add(format!("outlives a call in {unit:?}"), inst);
        }
    }
}
