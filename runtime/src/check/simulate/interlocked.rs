//! Issue on a machine that waits for operands. Results seem to land at once, but the schedule must not promise a
//! cycle in which the machine would wait.

use super::{Next, Simulation, hands_over};
use crate::check::Fault;
use crate::check::execute::{Runs, reads};
use crate::check::hazards::Producer;
use crate::check::path::Halt;
use crate::code::{Flow, Inst, Operand};

impl<'a> Simulation<'a, '_, '_> {
    pub(super) fn issue_interlocked(&mut self, inst: &'a Inst) -> Result<Next<'a>, Halt> {
        let units = |operand: &Operand| {
            self.run.function.register(operand.part).into_iter().flat_map(|register| register.units())
        };
        for operand in inst.operands.iter().filter(|operand| reads(operand.role) && !hands_over(inst)) {
            let mut producers = units(operand).filter_map(|unit| self.producers.get(&unit));
            if producers.any(|producer| producer.reaches(self.machine, (inst.class, operand.port), true) > self.now) {
                return Err(self.fail(Fault::Stall(inst.origin)).into());
            }
        }
        if matches!(inst.flow, Flow::Barrier | Flow::Call(_)) {
            self.producers.clear();
        } else {
            for operand in inst.outputs() {
                let producer = Producer { issue: self.now, class: inst.class, port: operand.port };
                self.producers.extend(units(operand).map(|unit| (unit, producer)));
            }
        }
        if self.machine[inst.class].delay_slots == 0 {
            return self.complete(inst);
        }
        let operands = self.run.operands(inst, self.context);
        let runs = self.context.runs(inst, &operands)?;
        if runs != Runs::Never {
            self.depart(inst, &operands, runs.guard());
            if !hands_over(inst) {
                self.complete(inst)?;
            }
        }
        Ok(Next::Continue)
    }
}
