//! Follows sp, the addresses made from it, and the registers that are saved and restored.
//!
//! The slots of a frame can be *promoted* to values if every access to it is at a known offset and moves whole registers, no address in it
//! is used for anything else, and every return finds the caller's registers back.

use std::collections::BTreeMap;

use pipewright::code::{Flow, Inst, Operand, Role};
use pipewright_mdl::{Formula, RegUnit};

use super::saves::Saves;
use super::{FrameRecord, State, frame_record};
use crate::arm::body::{Body, Control, Op, StackUse};
use crate::arm::decode;
use crate::arm::registers::{self, Arm, LR, PC, SP};
use crate::arm::source::{ItemId, Source};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::arm) struct Stack {
    /// Whether an address in it may be used in a way that is not followed.
    pub escapes: bool,
    /// Whether something else keeps its slots from being promoted.
    pub is_irregular: bool,
    /// A return or a tail call that plainly leaves sp or a callee-saved register changed.
    pub broken_promise: Option<(ItemId, RegUnit)>,
    /// Whether some way out is not shown to leave them unchanged.
    pub may_break_promise: bool,
    /// Set if the routine keeps a frame pointer.
    pub record: Option<FrameRecord>,
}

/// The profiler's hook, which pops the word that was pushed for it into lr.
const MCOUNT: &str = "__gnu_mcount_nc";

/// Sets [`Op::stack`].
pub(in crate::arm) fn analyse(arm: &Arm<'_>, source: &Source<'_>, body: &mut Body) -> Stack {
    let mut registers = [Word::Unknown; 32];
    for unit in (arm.callee_saved() | arm.cores([LR])).iter() {
        if let Some(place) = place(arm, unit) {
            registers[place] = Word::Entry(unit);
        }
    }
    registers[usize::from(SP)] = Word::Address(0);
    let entry = Contents { arm, source, registers, words: BTreeMap::new() };

    let (mut stack, mut saves, mut record) = (Stack::default(), Saves::default(), frame_record::Finder::new(body));
    super::forward(arm, body, entry, |before, op| {
        op.stack = before.stack_use(&op.inst);
        stack.escapes |= before.lets_escape(op);
        stack.is_irregular |= !before.is_regular(op);
        saves.visit(before, op);
        record.visit(before, op);
        if matches!(op.control, Control::Return | Control::TailCall(_)) {
            stack.leave(before, op);
        }
    });
    Stack { is_irregular: stack.is_irregular || saves.may_be_arguments(), record: record.finish(), ..stack }
}

impl Stack {
    /// Notes what the return or the tail call `op` leaves for the caller.
    fn leave(&mut self, before: &Contents<'_>, op: &Op) {
        let (arm, mut after) = (before.arm, before.clone());
        after.run(op);
        let changed = after.changed();
        let link = after.register(arm.r(if op.written().contains(arm.r(PC).first) { PC } else { LR }).first);
        let jumps_through_pc = matches!(op.control, Control::TailCall(_)) && op.inst.outputs().next().is_some();
        self.is_irregular |= changed.is_some() || link != Word::Entry(arm.r(LR).first) || jumps_through_pc;
        self.may_break_promise |= changed.is_some();
        // Where sp is unknown, so is all that was popped.
        if after.sp().is_some() {
            self.broken_promise = self.broken_promise.or(changed.map(|unit| (op.item, unit)));
        }
    }
}

/// What a register or a word of the stack holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    /// What this unit held on entry.
    Entry(RegUnit),
    /// sp on entry, plus this.
    Address(i32),
    /// Perhaps some address in the stack.
    Suspect,
    Unknown,
}

impl Word {
    /// What is known of it once it has been in memory, where a stray store may have changed an address.
    fn kept(self) -> Self {
        if self.is_address() { Self::Suspect } else { self }
    }

    fn is_address(self) -> bool {
        matches!(self, Self::Address(_) | Self::Suspect)
    }

    fn join(self, other: Self) -> Self {
        match self {
            _ if self == other => self,
            _ if self.is_address() || other.is_address() => Self::Suspect,
            _ => Self::Unknown,
        }
    }
}

/// What stored a word of the stack: so many units of a bank, of which it is the one at `lane`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    is_core: bool,
    lanes: u8,
    lane: u8,
}

/// What the registers and the stack hold at a point.
#[derive(Clone)]
pub(super) struct Contents<'a> {
    pub arm: &'a Arm<'a>,
    source: &'a Source<'a>,
    /// The core registers, and then the units of d8 to d15.
    registers: [Word; 32],
    /// The words that may have been stored, each with its shape if that is certain.
    words: BTreeMap<i32, (Word, Option<Shape>)>,
}

impl PartialEq for Contents<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.registers == other.registers && self.words == other.words
    }
}

fn place(arm: &Arm<'_>, unit: RegUnit) -> Option<usize> {
    arm.core_number(unit).or(arm.vector_lane(unit).filter(|lane| (16..32).contains(lane))).map(usize::from)
}

impl State for Contents<'_> {
    fn join(&mut self, other: &Self) {
        self.registers.iter_mut().zip(other.registers).for_each(|(own, other)| *own = own.join(other));
        for (offset, own) in &mut self.words {
            let (word, shape) = other.words.get(offset).copied().unwrap_or((Word::Unknown, own.1));
            *own = (own.0.join(word), own.1.filter(|&own| Some(own) == shape));
        }
        for (&offset, &(word, shape)) in &other.words {
            self.words.entry(offset).or_insert((word.join(Word::Unknown), shape));
        }
    }

    fn run(&mut self, op: &Op) {
        let (arm, inst) = (self.arm, &op.inst);
        let mut writes: smallvec::SmallVec<[(RegUnit, Word); 8]> = smallvec::SmallVec::new();
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let word = match inst.result(position) {
                Some(formula) => self.evaluate(inst, formula),
                None if inst.memory.is_none() && self.addresses(inst).next().is_some() => Word::Suspect,
                None => Word::Unknown,
            };
            let word = if operand.part.lanes == 1 { word } else { Word::Unknown };
            writes.extend(registers::units(operand.part).iter().map(|unit| (unit, word)));
        }
        if let Some((access, offset)) = inst.memory.as_ref().zip(self.offset(inst)) {
            let is_verbatim = self.is_verbatim(inst, offset);
            if access.is_store {
                let covered = (offset & !3..offset + i32::from(access.bytes)).step_by(4);
                self.words.extend(covered.map(|offset| (offset, (Word::Unknown, None))));
            }
            for (unit, shape, offset) in moved(arm, inst, offset).filter(|_| is_verbatim) {
                if access.is_store {
                    self.words.insert(offset, (self.register(unit).kept(), Some(shape)));
                } else {
                    writes.push((unit, self.word(offset)));
                }
            }
        }
        let sp = self.sp();
        if matches!(op.control, Control::Call(_)) {
            writes.extend(arm.cores([0, 1, 2, 3, registers::IP, LR]).iter().map(|unit| (unit, Word::Unknown)));
            if let Some(sp) = sp.filter(|_| self.source[op.item].operands.contains(MCOUNT)) {
                writes.extend([(arm.r(LR).first, self.word(sp)), (arm.r(SP).first, Word::Address(sp + 4))]);
            }
        }
        for (unit, word) in writes {
            // What sp holds is an address in some stack.
            let word = if unit == arm.r(SP).first && !word.is_address() { Word::Suspect } else { word };
            place(arm, unit).into_iter().for_each(|place| self.registers[place] = word);
        }
        if let Some(raised) = self.sp().filter(|&now| Some(now) > sp) {
            self.words = self.words.split_off(&raised);
        }
    }
}

/// Each unit that `inst` moves to or from the stack at `offset`, with its shape and its own offset.
fn moved<'a>(arm: &'a Arm<'_>, inst: &'a Inst, offset: i32) -> impl Iterator<Item = (RegUnit, Shape, i32)> + 'a {
    let units = decode::data(inst).flat_map(|&Operand { part, .. }| {
        let is_core = arm.core_of(part).is_some();
        (0..part.lanes).map(move |lane| (registers::first(part).plus(lane), Shape { is_core, lanes: part.lanes, lane }))
    });
    units.zip((offset..).step_by(4)).map(|((unit, shape), offset)| (unit, shape, offset))
}

impl Contents<'_> {
    /// What the stack holds at `offset`.
    pub fn word(&self, offset: i32) -> Word {
        self.words.get(&offset).map_or(Word::Unknown, |word| word.0)
    }

    /// The words below sp on entry that may have been stored, from the lowest up, each with its offset.
    pub fn frame(&self) -> impl Iterator<Item = (i32, Word)> + '_ {
        self.words.range(..0).map(|(&offset, word)| (offset, word.0))
    }

    /// Each unit that `op` loads from a known place in the stack, with the offset of that place.
    pub fn loaded<'o>(&'o self, op: &'o Op) -> impl Iterator<Item = (RegUnit, i32)> + 'o {
        let is_load = op.inst.memory.as_ref().is_some_and(|access| !access.is_store);
        let offset = self.offset(&op.inst).filter(|&offset| is_load && self.is_verbatim(&op.inst, offset));
        offset.into_iter().flat_map(|offset| moved(self.arm, &op.inst, offset)).map(|(unit, _, offset)| (unit, offset))
    }

    pub fn register(&self, unit: RegUnit) -> Word {
        place(self.arm, unit).map_or(Word::Unknown, |place| self.registers[place])
    }

    fn operand(&self, inst: &Inst, position: u8) -> Word {
        self.register(registers::first(inst.operands[usize::from(position)].part))
    }

    pub fn sp(&self) -> Option<i32> {
        if let Word::Address(offset) = self.registers[usize::from(SP)] { Some(offset) } else { None }
    }

    /// The positions of the operands that `inst` computes with, and that may be addresses in the stack.
    fn addresses<'i>(&'i self, inst: &'i Inst) -> impl Iterator<Item = u8> + 'i {
        let read =
            inst.operands.iter().zip(0..).filter(|(operand, _)| matches!(operand.role, Role::Read | Role::Modify));
        read.map(|(_, position)| position).filter(|&position| self.operand(inst, position).is_address())
    }

    pub fn evaluate(&self, inst: &Inst, formula: &Formula) -> Word {
        if let Some(position) = formula.as_operand() {
            return self.operand(inst, position);
        } else if !formula.operands().any(|position| self.operand(inst, position).is_address()) {
            return Word::Unknown;
        }
        match formula.as_sum(32).and_then(|sum| sum.as_offset()).map(|(base, add)| (self.operand(inst, base), add)) {
            Some((Word::Address(offset), add)) if (i64::from(offset) + add).abs() < 1 << 30 => {
                Word::Address(offset + add as i32)
            }
            _ => Word::Suspect,
        }
    }

    /// Where `inst` accesses the stack, if it certainly does.
    fn offset(&self, inst: &Inst) -> Option<i32> {
        let Word::Address(offset) = self.evaluate(inst, inst.memory.as_ref()?.address.as_ref()?) else { return None };
        Some(offset)
    }

    fn is_verbatim(&self, inst: &Inst, offset: i32) -> bool {
        offset % 4 == 0 && decode::has_tag(self.arm, inst, "verbatim")
    }

    fn stack_use(&self, inst: &Inst) -> StackUse {
        let computes_address = |(_, formula): &(u8, Formula)| matches!(self.evaluate(inst, formula), Word::Address(_));
        if !inst.results.iter().all(computes_address) {
            StackUse::None
        } else if let Some((access, offset)) = inst.memory.as_ref().zip(self.offset(inst)) {
            let is_unchanged = |(unit, ..): (RegUnit, Shape, i32)| {
                self.register(unit) == Word::Entry(unit) || self.arm.arguments().contains(unit)
            };
            StackUse::Access { offset, is_save: access.is_store && moved(self.arm, inst, offset).all(is_unchanged) }
        } else if inst.memory.is_none() && !inst.results.is_empty() {
            StackUse::Address
        } else {
            StackUse::None
        }
    }

    fn lets_escape(&self, op: &Op) -> bool {
        let holds_address =
            |numbers: &[u8]| numbers.iter().any(|&number| self.registers[usize::from(number)].is_address());
        let is_handed_over = match op.control {
            // Any register might be a frame pointer, which the callee's frame links to.
            Control::Call(_) => holds_address(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
            Control::TailCall(_) => holds_address(&[0, 1, 2, 3]),
            Control::Return => holds_address(&[0]),
            _ => false,
        };
        is_handed_over
            || match op.stack {
                StackUse::None => self.addresses(&op.inst).next().is_some(),
                StackUse::Address => false,
                StackUse::Access { .. } => {
                    let is_address = |operand: &Operand| self.register(registers::first(operand.part)).is_address();
                    decode::data(&op.inst).any(|operand| operand.role == Role::Read && is_address(operand))
                }
            }
    }

    /// Whether `op` could do without the frame, as far as [`Self::lets_escape`] does not tell.
    fn is_regular(&self, op: &Op) -> bool {
        let (arm, inst) = (self.arm, &op.inst);
        let Some(sp) = self.sp() else { return false };
        match (op.stack, op.control) {
            (StackUse::Access { offset, .. }, _) if self.is_verbatim(inst, offset) && inst.flow == Flow::Continue => {
                let is_store = inst.memory.as_ref().is_some_and(|access| access.is_store);
                let fits = |(_, shape, at)| at >= 0 || self.words.get(&at).is_none_or(|word| word.1 == Some(shape));
                let floor = if op.written().contains(arm.r(SP).first) { offset } else { sp };
                offset >= floor && (is_store || moved(arm, inst, offset).all(fits))
            }
            (StackUse::Access { offset, .. }, _) => {
                // A byte or a halfword of an argument can be reached anew, if an ordinary instruction moves it.
                let mut data = decode::data(inst).map(|operand| arm.core_of(operand.part));
                offset >= 0
                    && inst.flow == Flow::Continue
                    && matches!((data.next(), data.next()), (Some(Some(_)), None))
            }
            (_, Control::Call(_)) => !self.source[op.item].operands.contains(MCOUNT),
            (StackUse::None, _) => !op.written().contains(arm.r(SP).first) && !decode::has_tag(arm, inst, "exclusive"),
            (StackUse::Address, _) => true,
        }
    }

    /// A register that the caller relies on, and that may not hold what it did on entry.
    fn changed(&self) -> Option<RegUnit> {
        let sp = (self.sp() != Some(0)).then_some(self.arm.r(SP).first);
        sp.or(self.arm.callee_saved().iter().find(|&unit| self.register(unit) != Word::Entry(unit)))
    }
}
