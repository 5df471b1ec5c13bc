//! Finds the argument, or the stack, that each address is based on.
//!
//! Assembly does not say which arguments are pointers. One is taken to be if some address is that argument plus
//! nothing but constants and scaled indices. An address is based on a pointer if on every path it is that pointer
//! plus numbers that owe nothing to any pointer. So `p + (q - p)`, which compilers do write, is based on neither.

use std::collections::BTreeMap;

use pipewright::code::{Inst, Operand, Role, Space};
use pipewright_mdl::{Formula, Node, Operator, RegUnit};

use super::State;
use super::stack::Stack;
use crate::gnu::body::{Body, Control, Op, StackUse};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core};

/// The root of addresses in the stack. The others are the arguments, a word each.
const STACK: u32 = 31;

/// Gives each access that is based on one pointer a [`Space::Object`]. Without `no_alias` the arguments share theirs.
pub(crate) fn separate(core: &Core<'_>, body: &mut Body, stack: &Stack, no_alias: bool) {
    // A fragment that the compiler has outlined works on its caller's frame.
    let calls_neighbour = body.ops().any(|op| matches!(op.control, Control::Call(Some(_))));
    let registers = vec![Provenance::FOREIGN; core.places()];
    let mut entry = Contents { core, escapes: stack.escapes || calls_neighbour, registers, words: BTreeMap::new() };
    (core.abi.arguments & core.general)
        .iter()
        .zip(0..STACK)
        .for_each(|(unit, root)| entry.set(unit, Provenance::root(root)));
    entry.set(core.sp, Provenance::root(STACK));
    core.zero.iter().for_each(|unit| entry.set(unit, Provenance::default()));
    let mut addresses = Vec::new();
    super::forward(core, body, entry, |before, op| {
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
    core: &'a Core<'a>,
    /// Whether words of the stack can change unseen.
    escapes: bool,
    /// By [`Core::place`].
    registers: Vec<Provenance>,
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
        self.registers.iter_mut().zip(&other.registers).for_each(|(own, &other)| *own = own.or(other));
        // Mostly both have stored the same words, and then none has to be looked up.
        if self.words.keys().eq(other.words.keys()) {
            return self.words.values_mut().zip(other.words.values()).for_each(|(own, &other)| *own = own.or(other));
        }
        let offsets = self.words.keys().chain(other.words.keys());
        self.words = offsets.map(|&offset| (offset, self.word(offset).or(other.word(offset)))).collect();
    }

    fn run(&mut self, op: &Op) {
        let (core, inst, size) = (self.core, &op.inst, self.core.word_bytes());
        let mut writes: smallvec::SmallVec<[(RegUnit, Provenance); 4]> = smallvec::SmallVec::new();
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let provenance = match inst.result(position) {
                Some(formula) => self.evaluate(inst, formula),
                None if inst.memory.is_some() => Provenance::FOREIGN,
                None => self.mixture(inst),
            };
            writes.push((registers::first(operand.part), provenance));
        }
        if let (StackUse::Access { offset, .. }, Some(access)) = (op.stack, &inst.memory) {
            let is_word = |operand: &Operand| core.is_general(operand.part) && decode::bytes(core, operand) == size;
            let is_words = offset % size == 0 && decode::is_verbatim(core, inst) && decode::data(inst).all(is_word);
            let covered = (offset - offset.rem_euclid(size)..offset + i32::from(access.bytes)).step_by(size as usize);
            let mut data = decode::data(inst).filter(|_| is_words);
            for offset in covered {
                match (data.next(), access.is_store) {
                    (stored, true) => {
                        _ = self.words.insert(offset, stored.map_or(Provenance::UNKNOWN, |own| self.operand(own)))
                    }
                    (Some(loaded), false) => {
                        let word = if self.escapes { self.word(offset).mangled() } else { self.word(offset) };
                        writes.push((registers::first(loaded.part), word));
                    }
                    (None, false) => {}
                }
            }
        }
        if matches!(op.control, Control::Call(_)) {
            writes.extend((core.caller_saved() & core.general).iter().map(|unit| (unit, Provenance::UNKNOWN)));
        }
        writes.retain(|(unit, _)| *unit != core.sp && !core.zero.contains(*unit));
        writes.into_iter().for_each(|(unit, provenance)| self.set(unit, provenance));
    }
}

impl Contents<'_> {
    fn set(&mut self, unit: RegUnit, provenance: Provenance) {
        self.core.place(unit).into_iter().for_each(|place| self.registers[place] = provenance);
    }

    fn word(&self, offset: i32) -> Provenance {
        let in_registers = (self.core.abi.arguments & self.core.general).len() as u32;
        let argument = u32::try_from(offset / self.core.word_bytes()).ok().map(|position| in_registers + position);
        let initial = match argument {
            Some(root @ ..STACK) if offset >= 0 => Provenance::root(root),
            _ => Provenance::FOREIGN,
        };
        self.words.get(&offset).copied().unwrap_or(initial)
    }

    fn operand(&self, operand: &Operand) -> Provenance {
        let unit = registers::first(operand.part);
        match self.core.place(unit) {
            Some(place) if self.core.general.contains(unit) => self.registers[place],
            _ if self.core.flags.contains(unit) => Provenance::default(),
            _ => Provenance::UNKNOWN,
        }
    }

    /// The result of an unknown operation on what `inst` reads.
    fn mixture(&self, inst: &Inst) -> Provenance {
        let read = inst.operands.iter().filter(|operand| matches!(operand.role, Role::Read | Role::Modify));
        read.fold(Provenance::default(), |all, operand| all.plus(self.operand(operand))).mangled()
    }

    fn evaluate(&self, inst: &Inst, formula: &Formula) -> Provenance {
        // Each part has its provenance, and its value if it is a constant.
        let part = |node: Node<(Provenance, Option<i64>)>| {
            let provenance = match node {
                Node::Constant(number) => return Some((Provenance::default(), Some(number))),
                Node::Operand(position) => self.operand(&inst.operands[usize::from(position)]),
                Node::Apply(Operator::Add, (left, _), (right, _)) => left.plus(right),
                Node::Apply(Operator::Subtract, (left, _), (right, _)) => left.plus(right.times(-1)),
                Node::Apply(Operator::ShiftLeft, (left, _), (_, Some(0))) => left,
                // An index is scaled, or extended from 32 bits.
                Node::Apply(
                    Operator::ShiftLeft | Operator::ShiftRight | Operator::Multiply,
                    (left, _),
                    (_, Some(_)),
                ) => left.times(0),
                Node::Apply(Operator::And, (left, _), (_, Some(0xffff_ffff))) => left.times(0),
                Node::Apply(_, (left, _), (right, _)) => left.plus(right).mangled(),
            };
            Some((provenance, None))
        };
        formula.fold(part).map_or_else(|| self.mixture(inst), |(provenance, _)| provenance)
    }
}
