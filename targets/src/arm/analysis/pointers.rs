//! Finds the argument, or the stack, that each address is based on.
//!
//! Assembly does not say which arguments are pointers. One is taken to be if some address is that argument plus
//! nothing but constants and scaled indices. An address is based on a pointer if on every path it is that pointer
//! plus numbers that owe nothing to any pointer. So `p + (q - p)`, which compilers do write, is based on neither.

use std::collections::BTreeMap;

use pipewright::code::{Inst, Operand, Role, Space};
use pipewright_mdl::Formula;

use super::State;
use super::stack::Stack;
use crate::arm::body::{Body, Control, Op, StackUse};
use crate::arm::decode;
use crate::arm::registers::{Arm, IP, LR, SP};

/// The root of addresses in the stack. The others are the arguments, a word each.
const STACK: u32 = 31;

/// Gives each access that is based on one pointer a [`Space::Object`]. Without `no_alias` the arguments share theirs.
pub(in crate::arm) fn separate(arm: &Arm<'_>, body: &mut Body, stack: &Stack, no_alias: bool) {
    let mut registers = [Provenance::FOREIGN; 16];
    (0..4).for_each(|argument| registers[argument] = Provenance::root(argument as u32));
    registers[usize::from(SP)] = Provenance::root(STACK);
    // A fragment that the compiler has outlined works on its caller's frame.
    let calls_neighbour = body.ops().any(|op| matches!(op.control, Control::Call(Some(_))));
    let entry = Contents { arm, escapes: stack.escapes || calls_neighbour, registers, words: BTreeMap::new() };
    let mut addresses = Vec::new();
    super::forward(arm, body, entry, |before, op| {
        let address = op
            .inst
            .memory
            .as_ref()
            .filter(|access| access.space == Space::Any)
            .and_then(|access| access.address.as_ref());
        addresses.extend(address.map(|address| (op.item, before.evaluate(&op.inst, address))));
    });
    let alone = addresses.iter().filter(|(_, own)| own.may == own.must && own.may.is_power_of_two() && !own.is_foreign);
    let pointers = alone.fold(1 << STACK, |pointers, (_, own)| pointers | own.may);

    let mut addresses = addresses.into_iter().peekable();
    for op in body.ops_mut() {
        let Some(((_, address), access)) =
            addresses.next_if(|address| address.0 == op.item).zip(op.inst.memory.as_mut())
        else {
            continue;
        };
        let roots = address.may & pointers;
        if roots.is_power_of_two() && roots & address.must != 0 && address.twisted & pointers == 0 {
            let root = roots.trailing_zeros();
            access.space = Space::Object(if no_alias || root == STACK { root } else { 0 });
        }
    }
}

/// What a number was computed from. Each mask has a bit for each root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Provenance {
    /// The roots that were added in on every path.
    must: u32,
    /// The same on some path.
    may: u32,
    /// The roots that came in by anything but addition.
    twisted: u32,
    /// Whether something was added in that could be a pointer from elsewhere.
    is_foreign: bool,
}

impl Provenance {
    const FOREIGN: Self = Self { must: 0, may: 0, twisted: 0, is_foreign: true };
    const UNKNOWN: Self = Self { twisted: !0, ..Self::FOREIGN };

    fn root(root: u32) -> Self {
        Self { must: 1 << root, may: 1 << root, ..Self::default() }
    }

    fn plus(self, other: Self) -> Self {
        Self { must: self.must | other.must, ..self.or(other) }
    }

    fn or(self, other: Self) -> Self {
        let (may, twisted) = (self.may | other.may, self.twisted | other.twisted);
        Self { must: self.must & other.must, may, twisted, is_foreign: self.is_foreign || other.is_foreign }
    }

    fn times(self, factor: i64) -> Self {
        if factor == 1 { self } else { Self { twisted: self.twisted | self.may, ..Self::default() } }
    }

    fn mangled(self) -> Self {
        Self { is_foreign: true, ..self.times(0) }
    }
}

#[derive(Clone)]
struct Contents<'a> {
    arm: &'a Arm<'a>,
    /// Whether words of the stack can change unseen.
    escapes: bool,
    registers: [Provenance; 16],
    /// The words of the stack that may have been stored.
    words: BTreeMap<i32, Provenance>,
}

impl PartialEq for Contents<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.registers == other.registers && self.words == other.words
    }
}

impl State for Contents<'_> {
    fn join(&mut self, other: &Self) {
        self.registers.iter_mut().zip(other.registers).for_each(|(own, other)| *own = own.or(other));
        let offsets = self.words.keys().chain(other.words.keys());
        self.words = offsets.map(|&offset| (offset, self.word(offset).or(other.word(offset)))).collect();
    }

    fn run(&mut self, op: &Op) {
        let (arm, inst, mut registers) = (self.arm, &op.inst, self.registers);
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let Some(number) = arm.core_of(operand.part) else { continue };
            registers[usize::from(number)] = match inst.result(position) {
                Some(formula) => self.evaluate(inst, formula),
                None if inst.memory.is_some() => Provenance::FOREIGN,
                None => self.mixture(inst),
            };
        }
        if let (StackUse::Access { offset, .. }, Some(access)) = (op.stack, &inst.memory) {
            let is_words = offset % 4 == 0 && decode::has_tag(arm, inst, "verbatim");
            let covered = (offset & !3..offset + i32::from(access.bytes)).step_by(4);
            let mut data = decode::data(inst).map(|operand| arm.core_of(operand.part).filter(|_| is_words));
            for offset in covered {
                match (data.next().flatten().map(usize::from), access.is_store) {
                    (number, true) => {
                        _ = self
                            .words
                            .insert(offset, number.map_or(Provenance::UNKNOWN, |number| self.registers[number]))
                    }
                    (Some(number), false) if self.escapes => registers[number] = self.word(offset).mangled(),
                    (Some(number), false) => registers[number] = self.word(offset),
                    (None, false) => {}
                }
            }
        }
        if matches!(op.control, Control::Call(_)) {
            [0, 1, 2, 3, IP, LR].into_iter().for_each(|number| registers[usize::from(number)] = Provenance::UNKNOWN);
        }
        registers[usize::from(SP)] = Provenance::root(STACK);
        self.registers = registers;
    }
}

impl Contents<'_> {
    fn word(&self, offset: i32) -> Provenance {
        let argument = u32::try_from(offset).ok().map(|offset| 4 + offset / 4);
        let initial = match argument {
            Some(root @ ..STACK) => Provenance::root(root),
            _ => Provenance::FOREIGN,
        };
        self.words.get(&offset).copied().unwrap_or(initial)
    }

    fn operand(&self, operand: &Operand) -> Provenance {
        match self.arm.core_of(operand.part) {
            Some(number) => self.registers[usize::from(number)],
            None if self.arm.flags().contains(crate::arm::registers::first(operand.part)) => Provenance::default(),
            None => Provenance::UNKNOWN,
        }
    }

    /// The result of an unknown operation on what `inst` reads.
    fn mixture(&self, inst: &Inst) -> Provenance {
        let read = inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
        read.fold(Provenance::default(), |all, operand| all.plus(self.operand(operand))).mangled()
    }

    fn evaluate(&self, inst: &Inst, formula: &Formula) -> Provenance {
        let Some(sum) = formula.as_sum(32) else { return self.mixture(inst) };
        let terms = sum
            .terms
            .iter()
            .map(|&(position, factor)| self.operand(&inst.operands[usize::from(position)]).times(factor));
        terms.fold(Provenance::default(), Provenance::plus)
    }
}
