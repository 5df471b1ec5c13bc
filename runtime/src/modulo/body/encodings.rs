//! The ways to encode each operation, and the sides that each way asks of its operands.

use pipewright_mdl::{ClassId, Machine, RegClassId, RegSet};
use smallvec::{SmallVec, smallvec};

use super::{Body, End, OpId, Port, Ports, Storage};
use crate::code::{Inst, Operand};
use crate::modulo::Refusal;

/// The most encodings that come of one variant which leaves the sides of its results open.
const MAX_SPLITS: usize = 64;

/// A set of sides. A machine without clusters has just side 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::modulo) struct Sides(u8);

impl Sides {
    pub fn only(side: u8) -> Self {
        Self(1 << side)
    }

    pub fn all(machine: &Machine) -> Self {
        Self(u8::MAX >> (8 - machine.sides.clamp(1, 8)))
    }

    /// The sides that have one of `units`. A bank without a side belongs to them all.
    pub fn of(machine: &Machine, units: RegSet) -> Self {
        let banks = machine.registers.banks.iter().filter(|bank| !(bank.units & units).is_empty());
        let bits = banks.map(|bank| bank.side.map_or(u8::MAX, |side| 1u8.unbounded_shl(side.0.into())));
        Self(bits.fold(0, |all, bits| all | bits)).and(Self::all(machine))
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of the lowest member.
    #[inline]
    pub fn index(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    /// Each member, as a set of one.
    pub fn iter(self) -> impl Iterator<Item = Self> + Clone {
        (0..8).map(|side| Self(1 << side)).filter(move |&side| self.meets(side))
    }

    /// The part of `class` on the lowest of these sides.
    pub fn narrow(self, machine: &Machine, class: RegClassId) -> RegClassId {
        machine[class].by_side.get(self.index()).copied().unwrap_or(class)
    }
}

/// A variant, with a side for each result.
#[derive(Clone, Debug)]
pub(in crate::modulo) struct Encoding {
    pub variant: usize,
    pub class: ClassId,
    /// By operand.
    pub ports: SmallVec<[Port; 4]>,
    /// By operand, where it can be: one side for a result.
    pub sides: SmallVec<[Sides; 4]>,
}

/// The encodings of `inst`. `sides` says where the operand at a position can be, if it must be in a class.
pub(super) fn of(inst: &Inst, ports: &mut Ports, sides: impl Fn(usize, Option<RegClassId>) -> Sides) -> Vec<Encoding> {
    let mut encodings: Vec<Encoding> = Vec::new();
    let mut inst = inst.clone();
    for variant in 0..inst.variants().len().max(1) {
        inst.select(variant);
        let mut choices: Vec<SmallVec<[Sides; 4]>> = vec![smallvec![]];
        for (position, operand) in inst.operands.iter().enumerate() {
            let possible = sides(position, operand.class);
            let each: Vec<_> =
                if operand.role.writes() || possible.is_empty() { possible.iter().collect() } else { vec![possible] };
            let extended = |choice: &SmallVec<_>| {
                each.iter().map(|&side| choice.iter().copied().chain([side]).collect()).collect::<Vec<_>>()
            };
            choices = choices.iter().flat_map(extended).take(MAX_SPLITS).collect();
        }
        for sides in choices {
            if !encodings.iter().any(|known| known.class == inst.class && known.sides == sides) {
                let ports = inst.operands.iter().map(|operand| ports.intern(inst.class, operand.port)).collect();
                encodings.push(Encoding { variant, class: inst.class, ports, sides });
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
    fn is_consistent(&self, op: OpId, encoding: &Encoding) -> bool {
        let reads = self.ops[op].reads.iter().map(|&read| &self.reads[read]).filter(|read| read.net.is_none());
        let uses = reads.map(|read| (read.at.operand, read.web)).chain(self.ops[op].writes.iter().copied());
        let mut renamed = self.ops[op].writes.iter().filter(|write| self.webs[write.1].storage != Storage::Machine);
        renamed.all(|&(written, web)| {
            uses.clone().all(|(operand, own)| own != web || encoding.sides[operand].meets(encoding.sides[written]))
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
