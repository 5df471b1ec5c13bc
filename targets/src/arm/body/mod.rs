//! A routine as blocks of instructions that still name the machine's registers.

mod blocks;
mod classify;
mod control;
mod fixups;
mod tables;

use std::ops::Range;

use index_vec::IndexVec;
use pipewright::code::{Inst, Operand};
use pipewright_mdl::{RegClassId, RegSet};

use super::condition::Condition;
use super::decode::{self, Spelling};
use super::registers::{self, Arm};
use super::source::{Item, ItemId, Routine, Source};

index_vec::define_index_type! {
    /// A [`Block`], numbered in the order of the code.
    pub(super) struct BlockId = u32;
}

#[derive(Clone, Debug)]
pub(super) struct Body {
    /// Control enters at the first, to which nothing branches. It never runs off the last.
    pub blocks: IndexVec<BlockId, Block>,
    /// The classes of the stack slots that have become values. They are numbered from 1.
    pub slots: Vec<RegClassId>,
    /// The first reason found for every value to stay in its register.
    pub caution: Option<Bailout>,
    /// Whether this file refers to it.
    pub is_called_here: bool,
    /// Whether any scratch register may matter to its caller. A compiler relies on those that a callee in the same
    /// file leaves alone.
    pub has_more_results: bool,
    /// Whether control goes on from its last instruction to whatever follows.
    pub runs_on: bool,
    pub is_thumb: bool,
    /// Whether conditional instructions get an `it`. Code that is built for both states has them in ARM state too.
    pub has_it_blocks: bool,
}

/// A basic block, with the text that goes with it.
#[derive(Clone, Debug)]
pub(super) struct Block {
    /// The labels, directives and data that stay at its top.
    pub head: Range<ItemId>,
    /// The item after its last instruction and that one's unwind directives.
    pub end: ItemId,
    pub ops: Vec<Op>,
    /// Whether control may come to it from code that cannot be seen.
    pub is_side_entry: bool,
}

/// An instruction. Its registers are parts of [`registers::MACHINE`], or slots.
#[derive(Clone, Debug)]
pub(super) struct Op {
    /// The statement that it came from.
    pub item: ItemId,
    pub inst: Inst,
    pub text: Text,
    pub control: Control,
    /// Whether its operands must be in the registers that the source names.
    pub is_pinned: bool,
    /// The label that marks it, for an expression which is relative to the pc that it reads.
    pub label: Option<ItemId>,
    /// Whether unwind directives follow it.
    pub is_described: bool,
    /// Whether nothing may come between it and what follows, which is a jump table.
    pub holds_next: bool,
    /// What it does with the stack, once that is analysed.
    pub stack: StackUse,
    /// The registers that may be read after it, once liveness is known.
    pub live_after: RegSet,
    /// The registers that it writes and whose old value is wanted if its condition fails.
    pub merged: RegSet,
}

/// How an [`Op`] is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Text {
    /// With the source's mnemonic.
    Spelled(Spelling),
    /// With the description's mnemonic.
    Built,
    /// As the source has it.
    Verbatim,
    /// Not at all.
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    Continue,
    /// An instruction that may do anything to registers and memory.
    Unknown,
    /// A call, with its label if the file defines that.
    Call(Option<ItemId>),
    Jump(BlockId),
    Return,
    /// A jump to other code, which then returns to the caller.
    TailCall(Option<ItemId>),
    /// A jump to one of the routine's labels, through a table.
    Computed,
    /// The end of the code: after a call that never returns, or where it runs on into something else.
    End,
}

/// Offsets count from where sp was on entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum StackUse {
    #[default]
    None,
    /// It only computes an address in the stack, in sp or in another register.
    Address,
    /// It accesses the stack from `offset` up. A save stores registers that have not been written since entry.
    Access { offset: i32, is_save: bool },
}

/// Why a routine cannot be treated in full.
#[derive(Clone, Debug)]
pub(super) struct Bailout {
    pub line: usize,
    pub reason: String,
    pub help: Option<&'static str>,
}

impl Bailout {
    pub fn new(line: usize, reason: impl Into<String>) -> Self {
        Self { line, reason: reason.into(), help: None }
    }

    /// The same, where the cause is text that stands for other text.
    fn unexpanded(line: usize, reason: &str) -> Self {
        let help = Some("expand macros, `.include` and preprocessor lines first, as docs/arm.md shows");
        Self { help, ..Self::new(line, reason) }
    }
}

impl Op {
    pub fn new(item: ItemId, inst: Inst, text: Text, control: Control) -> Self {
        let is_pinned = !matches!(control, Control::Continue | Control::Jump(_));
        let (stack, none) = (StackUse::None, RegSet::EMPTY);
        Self {
            item,
            inst,
            text,
            control,
            is_pinned,
            label: None,
            is_described: false,
            holds_next: false,
            stack,
            live_after: none,
            merged: none,
        }
    }

    /// An instruction that only the scheduler sees, or that it knows nothing about.
    pub fn opaque(arm: &Arm<'_>, item: ItemId, text: Text, control: Control) -> Self {
        let class = decode::assemble(arm, "nop", &[]).map_or(pipewright_mdl::ClassId(0), |nop| nop.class);
        Self::new(item, Inst::new(class), text, control)
    }

    /// `inst` in its place, under its condition.
    pub fn replaced(&self, arm: &Arm<'_>, inst: Inst) -> Self {
        let inst = match self.condition() {
            Some(condition) => decode::guarded(arm, inst, condition),
            None => inst,
        };
        Self::new(self.item, inst, Text::Built, Control::Continue)
    }

    /// Its mnemonic in the source, without condition and suffixes.
    pub fn operation(&self) -> Option<&str> {
        if let Text::Spelled(spelling) = &self.text { Some(&spelling.operation) } else { None }
    }

    pub fn condition(&self) -> Option<Condition> {
        Condition::of(self.inst.guard)
    }

    pub fn leaves(&self) -> bool {
        matches!(self.control, Control::Return | Control::TailCall(_) | Control::Computed | Control::End)
    }

    pub fn is_terminator(&self) -> bool {
        self.leaves() || matches!(self.control, Control::Jump(_))
    }

    /// Whether the next instruction of the code can follow it. A branch with an operand tests that.
    pub fn falls_through(&self) -> bool {
        let is_tested = matches!(self.control, Control::Jump(_)) && self.has_operands();
        !self.is_terminator() || self.inst.guard.is_some() || is_tested
    }

    /// Whether it has a register other than the flags that its condition tests.
    pub fn has_operands(&self) -> bool {
        decode::unguarded(&self.inst).next().is_some()
    }

    pub fn written(&self) -> RegSet {
        union(self.inst.outputs())
    }

    pub fn named(&self) -> RegSet {
        union(self.inst.operands.iter())
    }
}

/// What to say of an instruction that the description does not have.
pub(super) fn unknown(item: &Item<'_>) -> String {
    format!(
        "`{}` is an unknown instruction, so nothing moves across it",
        [item.name, item.operands].join(" ").trim_ascii()
    )
}

/// The machine's units that `operands` name.
pub(super) fn union<'a>(operands: impl Iterator<Item = &'a Operand>) -> RegSet {
    operands.fold(RegSet::EMPTY, |all, operand| all | registers::units(operand.part))
}

impl Body {
    pub const ENTRY: BlockId = BlockId::from_raw_unchecked(0);

    /// # Errors
    ///
    /// If the routine has to be left as it is.
    pub fn read(arm: &Arm<'_>, source: &Source<'_>, routine: &Routine) -> Result<Self, Bailout> {
        let mut found = classify::instructions(arm, source, routine)?;
        tables::attach(arm, source, &mut found.ops)?;
        let fixup = fixups::pin(source, routine, &mut found.ops)?;
        let mut body = blocks::cut(arm, source, routine, found)?;
        body.caution = body.caution.or(fixup);
        Ok(body)
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> + Clone {
        self.blocks.iter().flat_map(|block| &block.ops)
    }

    pub fn ops_mut(&mut self) -> impl Iterator<Item = &mut Op> {
        self.blocks.iter_mut().flat_map(|block| &mut block.ops)
    }

    /// The registers that are in `set` for any instruction.
    pub fn all(&self, set: fn(&Op) -> RegSet) -> RegSet {
        self.ops().fold(RegSet::EMPTY, |all, op| all | set(op))
    }

    pub fn successors(&self, id: BlockId) -> impl Iterator<Item = BlockId> + use<> {
        let last = self.blocks[id].ops.last();
        let target = last.and_then(|op| if let Control::Jump(target) = op.control { Some(target) } else { None });
        target.into_iter().chain(last.is_none_or(Op::falls_through).then_some(id + 1))
    }

    /// The register that compilers use as one.
    pub fn frame_pointer(&self) -> u8 {
        if self.is_thumb { registers::THUMB_FP } else { registers::FP }
    }

    /// Keeps every value in its register, for this reason unless there is an earlier one.
    pub fn distrust(&mut self, line: usize, reason: impl Into<String>) {
        self.caution.get_or_insert_with(|| Bailout::new(line, reason));
    }

    /// Replaces each instruction with those that `rewrite` adds to the list.
    pub fn rewrite(&mut self, mut rewrite: impl FnMut(Op, &mut Vec<Op>) -> Option<()>) -> Option<()> {
        for block in &mut self.blocks {
            std::mem::take(&mut block.ops).into_iter().try_for_each(|op| rewrite(op, &mut block.ops))?;
        }
        Some(())
    }

    /// Drops the instructions that are not wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&Op) -> bool) {
        self.blocks.iter_mut().for_each(|block| block.ops.retain(&is_wanted));
    }

    /// Whether it has an instruction that only NEON has, and not VFP.
    pub fn uses_neon(&self, arm: &Arm<'_>) -> bool {
        let names_quad = |op: &Op| op.inst.operands.iter().any(|operand| operand.class == Some(arm.q_class));
        self.ops().any(|op| names_quad(op) || decode::has_tag(arm, &op.inst, "needs_neon"))
    }
}
