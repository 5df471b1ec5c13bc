//! A routine as blocks of instructions that still name the machine's registers.

mod blocks;
mod classify;
mod control;
mod fixups;

use std::ops::Range;

use index_vec::IndexVec;
use pipewright::code::{Inst, Operand};
use pipewright_mdl::{RegClassId, RegSet, Task};

use super::decode::{self, Spelling};
use super::registers::{self, Core};
use super::source::{Item, ItemId, Mode, Routine, Source};

pub(crate) const COMPUTED: &str = "it has a computed jump";

index_vec::define_index_type! {
    /// A [`Block`], numbered in the order of the code.
    pub(crate) struct BlockId = u32;
}

#[derive(Clone, Debug)]
pub(crate) struct Body {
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
    /// Whether it may not follow the calling convention, or goes to code that may not. Then every register is taken to
    /// be read by each callee, and wherever control leaves it.
    pub is_private: bool,
    /// Whether it works out an address from that of an instruction, so that it has to keep its size.
    pub is_positional: bool,
    /// The blocks that its jump tables name.
    pub cases: Vec<BlockId>,
    /// That of its first instruction.
    pub mode: Mode,
    /// Whether the source has [prefixes](super::quirks::Quirks::prefix).
    pub has_prefixes: bool,
}

/// A basic block, with the text that goes with it.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    /// The labels, directives and data that stay at its top.
    pub head: Range<ItemId>,
    /// The item after its last instruction and that one's unwind directives.
    pub end: ItemId,
    pub ops: Vec<Op>,
    /// Whether control may come to it through a table, or from code that cannot be seen.
    pub is_side_entry: bool,
    /// The registers that may be read from its top on, once liveness is known.
    pub live_in: RegSet,
    /// How often it usually runs, if it is a loop and a comment says so.
    pub trips: Option<u32>,
}

/// An instruction. Its registers are parts of [`registers::MACHINE`], or slots.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    /// The statement that it came from.
    pub item: ItemId,
    pub inst: Inst,
    pub text: Text,
    pub control: Control,
    /// Whether its operands must be in the registers that the source names.
    pub is_pinned: bool,
    /// The label that marks it, for an expression which is relative to the pc that it reads.
    pub label: Option<ItemId>,
    /// Whether it is a branch with a test of its own.
    pub is_tested: bool,
    /// Whether unwind directives follow it.
    pub is_described: bool,
    /// Whether nothing may come between it and what follows, which is a jump table.
    pub holds_next: bool,
    /// What it does with the stack, once that is analysed.
    pub stack: StackUse,
    /// The offset of sp before it, if that is analysed and known.
    pub depth: Option<i32>,
    /// The registers that may be read after it, once liveness is known.
    pub live_after: RegSet,
    /// The registers that it writes and whose old value is wanted if its condition fails.
    pub merged: RegSet,
}

/// How an [`Op`] is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Text {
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
pub(crate) enum Control {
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
pub(crate) enum StackUse {
    #[default]
    None,
    /// It only computes an address in the stack, in sp or in another register.
    Address,
    /// It accesses the stack from `offset` up. A save stores registers that have not been written since entry.
    Access { offset: i32, is_save: bool },
}

/// Why a routine cannot be treated in full.
#[derive(Clone, Debug)]
pub(crate) struct Bailout {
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
        let help = Some("a file for the C preprocessor needs the extension `.S`; docs/gnu.md has the limits of macros");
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
            is_tested: false,
            is_described: false,
            holds_next: false,
            stack,
            depth: None,
            live_after: none,
            merged: none,
        }
    }

    /// An instruction that only the scheduler sees, or that it knows nothing about.
    pub fn opaque(core: &Core<'_>, item: ItemId, text: Text, control: Control) -> Self {
        let nop = decode::assemble(core, core.machine.isa.mark(pipewright_mdl::Mark::Nop).unwrap_or("nop"), "");
        let jump = || decode::spelled(core, core.idioms(Task::Jump).next()?, &["label"]);
        let class = nop.or_else(jump).map_or(pipewright_mdl::ClassId(0), |inst| inst.class);
        Self::new(item, Inst::new(class), text, control)
    }

    /// `inst` in its place, under its condition.
    pub fn replaced(&self, inst: Inst) -> Self {
        Self::new(self.item, decode::guarded_like(inst, &self.inst), Text::Built, Control::Continue)
    }

    /// Its mnemonic in the source, without condition and suffixes.
    pub fn operation(&self) -> Option<&str> {
        if let Text::Spelled(spelling) = &self.text { Some(&spelling.operation) } else { None }
    }

    pub fn leaves(&self) -> bool {
        matches!(self.control, Control::Return | Control::TailCall(_) | Control::Computed | Control::End)
    }

    pub fn is_terminator(&self) -> bool {
        self.leaves() || matches!(self.control, Control::Jump(_))
    }

    /// Whether the next instruction of the code can follow it.
    pub fn falls_through(&self) -> bool {
        !self.is_terminator() || self.inst.guard.is_some() || self.is_tested
    }

    /// Whether it jumps to an address that is worked out, other than to return.
    pub fn is_indirect_jump(&self) -> bool {
        let has_label = decode::expressions(&self.inst).next().is_some() && self.inst.memory.is_none();
        self.control == Control::Computed
            || self.control == Control::TailCall(None) && self.has_operands() && !has_label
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
pub(crate) fn unknown(item: &Item<'_>) -> String {
    format!(
        "`{}` is an unknown instruction, so nothing moves across it",
        [item.name, item.operands].join(" ").trim_ascii()
    )
}

/// The machine's units that `operands` name.
pub(crate) fn union<'a>(operands: impl Iterator<Item = &'a Operand>) -> RegSet {
    operands.fold(RegSet::EMPTY, |all, operand| all | registers::units(operand.part))
}

impl Body {
    pub const ENTRY: BlockId = BlockId::from_raw_unchecked(0);

    /// # Errors
    ///
    /// If the routine has to be left as it is.
    pub fn read(core: &Core<'_>, source: &Source<'_>, routine: &Routine) -> Result<Self, Bailout> {
        let mut found = classify::instructions(core, source, routine)?;
        core.quirks.attach_tables(core, source, &mut found.ops)?;
        let fixup = fixups::pin(source, routine, &mut found.ops, found.has_prefixes)?;
        let mut body = blocks::cut(core, source, routine, found)?;
        body.caution = body.caution.or(fixup);
        body.is_private |= source.facts.has_other_convention;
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

    pub fn successors(&self, id: BlockId) -> impl Iterator<Item = BlockId> + '_ {
        let last = self.blocks[id].ops.last();
        let target = last.and_then(|op| if let Control::Jump(target) = op.control { Some(target) } else { None });
        let cases = if last.is_some_and(|op| op.control == Control::Computed) { &self.cases[..] } else { &[] };
        target.into_iter().chain(cases.iter().copied()).chain(last.is_none_or(Op::falls_through).then_some(id + 1))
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
}
