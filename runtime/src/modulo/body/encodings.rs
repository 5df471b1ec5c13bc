//! The ways to encode each operation, and the sides that each way asks of its operands.

use pipewright_mdl::{ClassId, RegClassId, RegSet};
use smallvec::{SmallVec, smallvec};

use super::{Body, End, OpId, Port, Ports, Storage};
use crate::code::{Inst, Operand};
use crate::machine::sides::Sides;
use crate::machine::variants::Encoding;
use crate::modulo::Refusal;

/// The most encodings that come of one variant which leaves the sides of its results open. That is all of them for
/// up to six results on two sides, or three on four.
const MAX_SPLITS: usize = 64;

/// An [`Encoding`], with a side for each result.
#[derive(Clone, Debug)]
pub(in crate::modulo) struct SidedEncoding {
    pub variant: usize,
    pub class: ClassId,
    /// By operand.
    pub ports: SmallVec<[Port; 4]>,
    /// By operand, where it can be: one side for a result.
    pub sides: SmallVec<[Sides; 4]>,
}

/// The encodings of `inst`. `sides` says where the operand at a position can be, if it must be in a class.
fn of(inst: &Inst, ports: &mut Ports, sides: impl Fn(usize, Option<RegClassId>) -> Sides) -> Vec<SidedEncoding> {
    let mut encodings: Vec<SidedEncoding> = Vec::new();
    for encoding @ Encoding { variant, class } in Encoding::all(inst) {
        // A read can be on any side that the variant allows, but a result has to be on one, so each is a choice.
        let mut choices: Vec<SmallVec<[Sides; 4]>> = vec![smallvec![]];
        for (position, operand) in inst.operands.iter().enumerate() {
            let possible = sides(position, encoding.operand(inst, position).1);
            let each: Vec<_> =
                if operand.role.writes() || possible.is_empty() { possible.iter().collect() } else { vec![possible] };
            let extended = |choice: &SmallVec<_>| {
                each.iter().map(|&side| choice.iter().copied().chain([side]).collect()).collect::<Vec<_>>()
            };
            choices = choices.iter().flat_map(extended).take(MAX_SPLITS).collect();
        }
        for sides in choices {
            if !encodings.iter().any(|known| known.class == class && known.sides == sides) {
                let ports = (0..inst.operands.len())
                    .map(|position| ports.intern(class, encoding.operand(inst, position).0))
                    .collect();
                encodings.push(SidedEncoding { variant, class, ports, sides });
            }
        }
    }
    encodings
}

impl Body<'_> {
    pub(super) fn list_encodings(&mut self) -> Result<(), Refusal> {
        let mut ports = std::mem::take(&mut self.ports);
        for op in self.ops.indices() {
            let encodings = of(&self.ops[op].inst, &mut ports, |operand, class| self.sides(End { op, operand }, class));
            self.ops[op].encodings = encodings;
            let consistent = self.ops[op].encodings.iter().filter(|encoding| self.is_consistent(op, encoding));
            self.ops[op].encodings = consistent.cloned().collect();
            if self.ops[op].encodings.is_empty() {
                return Err(self.refuse(op));
            }
        }
        self.ports = ports;
        Ok(())
    }

    /// Blames `op`, or if it was added the instruction that it was added for.
    pub fn refuse(&self, op: OpId) -> Refusal {
        Refusal::Instruction(self.ops[op..].iter().find_map(|op| op.position).unwrap_or(0))
    }

    /// Whether `encoding` lets `op` read its own results, and write one web on one side.
    fn is_consistent(&self, op: OpId, encoding: &SidedEncoding) -> bool {
        let reads = self.ops[op].reads.iter().map(|&read| &self.reads[read]).filter(|read| read.chain.is_none());
        let uses = reads.map(|read| (read.at.operand, read.web)).chain(self.ops[op].writes.iter().copied());
        let mut renamed = self.ops[op].writes.iter().filter(|write| self.webs[write.1].storage != Storage::Machine);
        renamed.all(|&(written, web)| {
            uses.clone().all(|(operand, used)| used != web || encoding.sides[operand].meets(encoding.sides[written]))
        })
    }

    /// The sides on which `end` can be in a register of `class`.
    fn sides(&self, end: End, class: Option<RegClassId>) -> Sides {
        let Operand { part, .. } = *self.operand(end);
        let read = self.ops[end.op].reads.iter().map(|&read| &self.reads[read]).find(|read| read.at == end);
        let web = read.map(|read| read.web).or(self.web_of(end));
        let info = &self.function[part.value];
        let starts = match info.register.filter(|_| web.is_some_and(|web| self.webs[web].storage == Storage::Machine)) {
            Some(first) => RegSet::from_iter([first]),
            None => self.machine[info.class].starts,
        };
        Sides::of(
            self.machine,
            class.map_or(starts, |class| starts & self.machine[class].starts.shifted_down(part.lane)),
        )
    }
}
