//! Follows sp, the addresses made from it, and the registers that are saved and restored.
//!
//! The slots of a frame can be *promoted* to values if every access to it is at a known offset and moves whole registers, no address in it
//! is used for anything else, and every return finds the caller's registers back.

use std::collections::BTreeMap;

use pipewright::code::{Flow, Inst, Operand, Role};
use pipewright_mdl::{Formula, RegClassId, RegSet, RegUnit};

use super::saves::Saves;
use super::{FrameRecord, State, frame_record};
use crate::gnu::body::{Body, Control, Op, StackUse};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core, meet, only};
use crate::gnu::source::Source;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stack {
    /// Whether an address in it may be used in a way that is not followed.
    pub escapes: bool,
    /// Whether something else keeps its slots from being promoted.
    pub is_irregular: bool,
    /// Whether a return or a tail call plainly leaves sp or a preserved register changed.
    pub breaks_promise: bool,
    /// Whether some way out is not shown to leave them unchanged.
    pub may_break_promise: bool,
    /// The registers that may be left with an address in the frame, which means nothing once that is gone.
    pub stale: RegSet,
    /// Set if the routine keeps a frame pointer.
    pub record: Option<FrameRecord>,
}

/// The most bytes that one register takes in memory.
const WIDEST: i32 = 64;

/// Sets [`Op::stack`].
pub(crate) fn analyse(core: &Core<'_>, source: &Source<'_>, body: &mut Body) -> Stack {
    let mut entry = Contents { core, source, registers: vec![Word::Unknown; core.places()], cells: BTreeMap::new() };
    (core.abi.preserved | only(core.link)).iter().for_each(|unit| entry.set(unit, Word::Entry(unit)));
    entry.set(core.sp, Word::Address(0));

    let mut stack = Stack { is_irregular: !body.cases.is_empty(), ..Stack::default() };
    let mut leaves_address = false;
    let (mut saves, mut record) = (Saves::default(), frame_record::Finder::new(core, body));
    super::forward(core, body, entry, |before, op| {
        (op.stack, op.depth) = (before.stack_use(&op.inst), before.sp());
        stack.escapes |= before.lets_escape(op);
        stack.is_irregular |= !before.is_regular(op);
        let is_outside = |unit| matches!(before.register(unit), Word::Address(0..) | Word::Suspect);
        leaves_address |= op.leaves() && (core.general - only(core.sp) - op.written()).iter().any(is_outside);
        saves.visit(before, op);
        record.visit(before, op);
        match op.control {
            Control::Return | Control::TailCall(_) => stack.leave(before, op),
            // With the frame gone, it may be a tail call.
            Control::Computed => stack.may_break_promise |= before.sp() == Some(0) && before.has_changed(),
            _ => {}
        }
    });
    // A fragment that the compiler has outlined may work out an address in its caller's frame, in any register.
    stack.escapes |= body.is_called_here && leaves_address;
    Stack { is_irregular: stack.is_irregular || saves.may_be_arguments(), record: record.finish(), ..stack }
}

impl Stack {
    /// Notes what the return or the tail call `op` leaves for the caller.
    fn leave(&mut self, before: &Contents<'_>, op: &Op) {
        let (core, mut after) = (before.core, before.clone());
        after.run(op);
        self.stale |= (core.general - only(core.sp)).iter().filter(|&unit| after.register(unit).is_address()).collect();
        let (has_changed, counter) = (after.has_changed(), (op.written() & core.counter).iter().next());
        let link = after.register(counter.unwrap_or(core.link));
        // A new frame cannot be taken down between a test and its branch, nor round a load of the counter.
        let is_entangled = matches!(op.control, Control::TailCall(_)) && (counter.is_some() || op.is_tested);
        self.is_irregular |= has_changed || link != Word::Entry(core.link) || is_entangled;
        self.may_break_promise |= has_changed;
        // Where sp is unknown, so is all that was popped.
        self.breaks_promise |= has_changed && after.sp().is_some();
    }
}

/// What a register or a word of the stack holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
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

/// What stored a cell of the stack: so many units of a bank, of which it is the one at `lane`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    bank: Option<RegClassId>,
    lanes: u8,
    lane: u8,
}

/// Some bytes of the stack that were stored as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cell {
    bytes: i32,
    word: Word,
    /// `None` unless it is certain.
    shape: Option<Shape>,
}

/// A unit that an access moves to or from the stack.
#[derive(Clone, Copy)]
struct Moved {
    unit: RegUnit,
    shape: Shape,
    offset: i32,
    bytes: i32,
    /// Whether that is only the low part of it.
    is_narrow: bool,
}

/// What the registers and the stack hold at a point.
#[derive(Clone)]
pub(crate) struct Contents<'a> {
    pub core: &'a Core<'a>,
    source: &'a Source<'a>,
    /// By [`Core::place`].
    registers: Vec<Word>,
    /// The cells that may have been stored, by offset. Those from different paths may overlap.
    cells: BTreeMap<i32, Cell>,
}

impl PartialEq for Contents<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.registers == other.registers && self.cells == other.cells
    }
}

impl State for Contents<'_> {
    fn join(&mut self, other: &Self) {
        self.registers.iter_mut().zip(&other.registers).for_each(|(own, &other)| *own = own.join(other));
        for (offset, own) in &mut self.cells {
            let other = other.cells.get(offset).copied().unwrap_or(Cell { word: Word::Unknown, ..*own });
            let word = own.word.join(if own.bytes == other.bytes { other.word } else { Word::Unknown });
            let shape = own.shape.filter(|_| (own.shape, own.bytes) == (other.shape, other.bytes));
            *own = Cell { bytes: own.bytes.max(other.bytes), word, shape };
        }
        for (&offset, &cell) in &other.cells {
            self.cells.entry(offset).or_insert(Cell { word: cell.word.join(Word::Unknown), ..cell });
        }
    }

    fn run(&mut self, op: &Op) {
        let (core, inst) = (self.core, &op.inst);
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
            if access.is_store {
                self.overwrite(offset, access.bytes.into());
            }
            let is_verbatim = self.is_verbatim(inst, offset);
            for own in moved(core, inst, offset).filter(|_| is_verbatim) {
                if access.is_store {
                    let word = self.narrowed(own, self.register(own.unit)).kept();
                    let within: Vec<i32> = self.overlapping(own.offset, own.bytes).map(|(start, _)| start).collect();
                    within.iter().for_each(|start| _ = self.cells.remove(start));
                    self.cells.insert(own.offset, Cell { bytes: own.bytes, word, shape: Some(own.shape) });
                } else {
                    writes.push((own.unit, self.narrowed(own, self.word(own.offset, own.bytes))));
                }
            }
        }
        let sp = self.sp();
        if matches!(op.control, Control::Call(_)) {
            writes.extend((core.caller_saved() & core.general).iter().map(|unit| (unit, Word::Unknown)));
            if let Some(sp) = sp.filter(|_| core.quirks.pops_link(self.source[op.item].operands)) {
                let size = core.word_bytes();
                writes.extend([(core.link, self.word(sp, size)), (core.sp, Word::Address(sp + size))]);
            }
        }
        for (unit, word) in writes {
            // What sp holds is an address in some stack.
            self.set(unit, if unit == core.sp && !word.is_address() { Word::Suspect } else { word });
        }
        if let Some(raised) = self.sp().filter(|&now| Some(now) > sp) {
            self.cells = self.cells.split_off(&raised);
        }
    }
}

/// Each unit that `inst` moves to or from the stack at `offset`.
fn moved<'a>(core: &'a Core<'_>, inst: &'a Inst, offset: i32) -> impl Iterator<Item = Moved> + 'a {
    let units = decode::data(inst).flat_map(move |operand| (0..operand.part.lanes).map(move |lane| (operand, lane)));
    units.scan(offset, move |next, (operand, lane)| {
        let (first, lanes) = (registers::first(operand.part), operand.part.lanes);
        let (bytes, bank) = (decode::bytes(core, operand) / i32::from(lanes), core.bank_of(first));
        let shape = Shape { bank: bank.map(|bank| bank.class), lanes, lane };
        let is_narrow = bank.is_none_or(|bank| bytes < bank.unit_bytes.into());
        Some(Moved { unit: first.plus(lane), shape, offset: std::mem::replace(next, *next + bytes), bytes, is_narrow })
    })
}

impl Contents<'_> {
    /// The cells that share a byte with the `bytes` at `offset`.
    fn overlapping(&self, offset: i32, bytes: i32) -> impl Iterator<Item = (i32, Cell)> + '_ {
        let near = self.cells.range(offset - WIDEST..offset + bytes).map(|(&start, &cell)| (start, cell));
        near.filter(move |(start, cell)| start + cell.bytes > offset)
    }

    /// Forgets what the `bytes` at `offset` held, and all of any cell that has one of them.
    fn overwrite(&mut self, offset: i32, bytes: i32) {
        let (mut start, mut end) = (offset, offset + bytes);
        for (own, cell) in self.overlapping(offset, bytes).collect::<Vec<_>>() {
            (start, end) = (start.min(own), end.max(own + cell.bytes));
            self.cells.remove(&own);
        }
        let pieces = [(start, offset), (offset + bytes, end)].into_iter().filter(|(from, to)| from < to);
        let own = (offset..offset + bytes).step_by(4).map(|from| (from, (from + 4).min(offset + bytes)));
        let unknown = |(from, to): (i32, i32)| (from, Cell { bytes: to - from, word: Word::Unknown, shape: None });
        self.cells.extend(pieces.chain(own).map(unknown));
    }

    /// What the `bytes` at `offset` hold.
    pub fn word(&self, offset: i32, bytes: i32) -> Word {
        let mut cells = self.overlapping(offset, bytes);
        match (cells.next(), cells.next()) {
            (Some((start, cell)), None) if (start, cell.bytes) == (offset, bytes) => cell.word,
            _ => Word::Unknown,
        }
    }

    /// What is left of `word` when it is `moved`. The part of a register that the convention preserves stands for it.
    fn narrowed(&self, moved: Moved, word: Word) -> Word {
        let abi = self.core.abi;
        let is_kept = |unit| abi.partly_preserved.contains(unit) && 8 * moved.bytes >= abi.part_bits.into();
        match word {
            Word::Entry(unit) if unit == moved.unit && is_kept(unit) => word,
            _ if moved.is_narrow => word.join(Word::Unknown),
            _ => word,
        }
    }

    /// The cells below sp on entry that may have been stored, from the lowest up: offset, bytes and contents.
    pub fn frame(&self) -> impl Iterator<Item = (i32, i32, Word)> + '_ {
        self.cells.range(..0).map(|(&offset, cell)| (offset, cell.bytes, cell.word))
    }

    /// Each unit that `op` loads from a known place in the stack, with the offset of that place and what it holds.
    pub fn loaded<'o>(&'o self, op: &'o Op) -> impl Iterator<Item = (RegUnit, i32, Word)> + 'o {
        let is_load = op.inst.memory.as_ref().is_some_and(|access| !access.is_store);
        let offset = self.offset(&op.inst).filter(|&offset| is_load && self.is_verbatim(&op.inst, offset));
        let units = offset.into_iter().flat_map(|offset| moved(self.core, &op.inst, offset));
        units.map(|own| (own.unit, own.offset, self.word(own.offset, own.bytes)))
    }

    pub fn register(&self, unit: RegUnit) -> Word {
        self.core.place(unit).map_or(Word::Unknown, |place| self.registers[place])
    }

    fn set(&mut self, unit: RegUnit, word: Word) {
        self.core.place(unit).into_iter().for_each(|place| self.registers[place] = word);
    }

    fn operand(&self, inst: &Inst, position: u8) -> Word {
        self.register(registers::first(inst.operands[usize::from(position)].part))
    }

    pub fn sp(&self) -> Option<i32> {
        if let Word::Address(offset) = self.register(self.core.sp) { Some(offset) } else { None }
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
        match formula
            .as_sum(self.core.machine.word_bits)
            .and_then(|sum| sum.as_offset())
            .map(|(base, add)| (self.operand(inst, base), add))
        {
            Some((Word::Address(offset), add)) if i64::from(offset).saturating_add(add).unsigned_abs() < 1 << 30 => {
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
        offset % 4 == 0 && decode::is_verbatim(self.core, inst)
    }

    fn stack_use(&self, inst: &Inst) -> StackUse {
        let computes_address = |(_, formula): &(u8, Formula)| matches!(self.evaluate(inst, formula), Word::Address(_));
        if !inst.results.iter().all(computes_address) {
            StackUse::None
        } else if let Some((access, offset)) = inst.memory.as_ref().zip(self.offset(inst)) {
            let is_unchanged =
                |Moved { unit, .. }| self.register(unit) == Word::Entry(unit) || self.core.abi.arguments.contains(unit);
            StackUse::Access { offset, is_save: access.is_store && moved(self.core, inst, offset).all(is_unchanged) }
        } else if inst.memory.is_none() && !inst.results.is_empty() {
            StackUse::Address
        } else {
            StackUse::None
        }
    }

    fn lets_escape(&self, op: &Op) -> bool {
        let (core, general) = (self.core, self.core.general - only(self.core.sp));
        let holds_address = |set: RegSet| (set & general).iter().any(|unit| self.register(unit).is_address());
        let is_handed_over = match op.control {
            // Any register might be a frame pointer, which the callee's frame links to.
            Control::Call(_) => holds_address(general - only(core.link)),
            Control::TailCall(_) | Control::Computed => holds_address(core.abi.arguments.iter().take(8).collect()),
            Control::Return => holds_address(core.abi.results.iter().take(1).collect()),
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
        let (core, inst) = (self.core, &op.inst);
        let Some(sp) = self.sp() else { return false };
        match (op.stack, op.control) {
            (StackUse::Access { offset, .. }, _) if self.is_verbatim(inst, offset) && inst.flow == Flow::Continue => {
                let is_store = inst.memory.as_ref().is_some_and(|access| access.is_store);
                let fits = |own: Moved| {
                    let is_alike = |(start, cell): (i32, Cell)| {
                        (start, cell.bytes, cell.shape) == (own.offset, own.bytes, Some(own.shape))
                    };
                    // A copy would not clear the rest of the register, as a narrow load does.
                    let word = if is_store { self.register(own.unit) } else { self.word(own.offset, own.bytes) };
                    let is_copy = !own.is_narrow || self.narrowed(own, word) == Word::Entry(own.unit);
                    own.offset >= 0 || is_copy && (is_store || self.overlapping(own.offset, own.bytes).all(is_alike))
                };
                let floor = if op.written().contains(core.sp) { offset } else { sp };
                offset >= floor && moved(core, inst, offset).all(fits) && !meet(op.named(), core.zero)
            }
            (StackUse::Access { offset, .. }, _) => {
                // A byte or a halfword of an argument can be reached anew, if an ordinary instruction moves it.
                let mut data = decode::data(inst).map(|operand| core.is_general(operand.part));
                offset >= 0 && inst.flow == Flow::Continue && (data.next(), data.next()) == (Some(true), None)
            }
            (_, Control::Call(_)) => !core.quirks.pops_link(self.source[op.item].operands),
            (StackUse::None, _) => {
                !op.written().contains(core.sp)
                    && !["exclusive", "system"].iter().any(|tag| decode::has_tag(core, inst, tag))
            }
            (StackUse::Address, _) => true,
        }
    }

    /// Whether a register that the caller relies on may not hold what it did on entry.
    fn has_changed(&self) -> bool {
        self.sp() != Some(0) || self.core.abi.preserved.iter().any(|unit| self.register(unit) != Word::Entry(unit))
    }
}
