//! Writes one scheduled routine.
//!
//! Within a block, comments and `.loc` travel with their instruction. Labels for debuggers and register aliases keep
//! their order and, roughly, their place, so that every range between two of them is still a range.

use std::collections::VecDeque;

use index_vec::{IndexVec, index_vec};
use pipewright::Schedule;
use pipewright::code::{BlockId, Flow, Inst, Origin, Space};
use pipewright_mdl::Argument;
use rustc_hash::{FxHashMap, FxHashSet};

use super::unwind::Unwinder;
use super::{Code, Labels, Piece, Reference, SIGNATURE};
use crate::gnu::Context;
use crate::gnu::body::{Block, Control, Op, Text};
use crate::gnu::decode;
use crate::gnu::expand::Expansion;
use crate::gnu::lift::{Freedom, Lifted};
use crate::gnu::registers::Core;
use crate::gnu::source::{ItemId, Kind, Mode, Routine, Source, ids};
use crate::gnu::words::Marks;
use crate::instruction;
use crate::report::{Region, Report};

pub(crate) struct Writer<'a> {
    core: &'a Core<'a>,
    source: &'a Source<'a>,
    labels: &'a Labels,
    expansion: &'a Expansion<'a>,
    lifted: &'a Lifted<'a>,
    schedule: &'a Schedule<'a>,
    routine: &'a Routine,
    /// That of the block being written.
    mode: Mode,
    /// Set if the frame is new, so that the source's unwind directives no longer hold.
    unwinder: Option<Unwinder<'a>>,
    pieces: Vec<Piece>,
    /// The last `.loc` in the source so far, and the last in the output.
    read: Option<ItemId>,
    shown: Option<ItemId>,
}

/// The lines among the instructions of a block.
#[derive(Default)]
struct Lines {
    /// By the item of their instruction.
    companions: FxHashMap<ItemId, Companions>,
    /// Those that keep their place, each with the number of instructions before it.
    staying: VecDeque<(usize, ItemId)>,
    instructions: usize,
}

#[derive(Default)]
struct Companions {
    before: Vec<ItemId>,
    after: Vec<ItemId>,
    /// Whether the comments on the instruction's own line are still to be written.
    has_comments: bool,
    /// The `.loc` that is in force at the instruction.
    location: Option<ItemId>,
}

impl Companions {
    /// Leaves only the location, for any other instructions that came from the same statement.
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self { location: self.location, ..Self::default() })
    }
}

/// What no order of a loop's instructions can get round, as the end of its comment.
fn limit(region: &Region) -> Option<String> {
    let bounds = region.bounds.as_ref()?;
    let cause = match bounds.dependence > bounds.resource {
        true if bounds.through_memory => "a recurrence through memory".to_owned(),
        true => "a recurrence".to_owned(),
        false if bounds.units.is_empty() => "the issue width".to_owned(),
        false => bounds.units.join(" and "),
    };
    Some(format!("; at least {} because of {cause}", bounds.resource.max(bounds.dependence).ceil()))
}

impl<'a> Writer<'a> {
    pub fn new(
        Context { core, source, labels, expansion }: Context<'a>,
        routine: &'a Routine,
        lifted: &'a Lifted<'a>,
        schedule: &'a Schedule<'a>,
    ) -> Self {
        let mode = source[routine.code.start].mode;
        let unwinder = (lifted.freedom == Freedom::Full).then(|| Unwinder::new(core, &schedule.function, mode));
        Self {
            core,
            source,
            labels,
            expansion,
            lifted,
            schedule,
            routine,
            mode,
            unwinder,
            pieces: Vec::new(),
            read: None,
            shown: None,
        }
    }

    /// The routine, with a comment from `report` above each loop.
    pub fn write(mut self, report: &Report) -> Vec<Piece> {
        let (lifted, function) = (self.lifted, &self.schedule.function);
        let mut source_blocks = index_vec![None; function.blocks.len()];
        lifted
            .blocks
            .iter()
            .zip(&lifted.body.blocks)
            .for_each(|(&block, source_block)| source_blocks[block] = Some(source_block));
        let mut frequencies: IndexVec<BlockId, u64> = index_vec![1; function.blocks.len()];
        self.schedule.blocks.iter().for_each(|report| frequencies[report.block] = report.frequency);
        let targets: FxHashSet<BlockId> = function.insts().filter_map(|inst| self.new_target(inst)).collect();
        let mut loops = report.regions.iter().filter(|region| region.is_loop).peekable();

        let mut lines = Lines::default();
        for block in function.layout() {
            // The blocks that were added after one of the source, such as a kernel, have their share of its lines.
            if let Some(source_block) = source_blocks[block] {
                let added = std::iter::successors(function[block].next, |&own| function[own].next)
                    .take_while(|&own| source_blocks[own].is_none());
                lines = self.start(source_block, [block].into_iter().chain(added).flat_map(|own| &function[own].insts));
            }
            if targets.contains(&block) {
                self.text(format!("{}:\n", self.label(block)));
            }
            let last_line = source_blocks[block]
                .and_then(|source_block| source_block.ops.last())
                .map(|op| self.expansion.line(self.source[op.item].line));
            if let Some(region) = loops.next_if(|region| Some(region.first_line) <= last_line) {
                let mark = Marks::of(self.core.machine).comment;
                self.text(format!("\t{mark}{SIGNATURE} {region}{}\n", limit(region).unwrap_or_default()));
            }
            let next = function[block].next.map_or(0, |next| frequencies[next]);
            self.block(block, &mut lines, (frequencies[block], next));
        }
        let end = lifted.body.blocks.last().map_or(self.routine.items.start, |source_block| source_block.end);
        ids(end..self.routine.items.end).for_each(|id| self.item(id));
        self.pieces
    }

    /// `inst` on one line, for a report.
    pub fn show(&self, inst: &Inst) -> String {
        let op = self.op(inst);
        let source = || op.filter(|op| op.text == Text::Verbatim).map(|op| &self.source[op.item]);
        let words = self.code(inst, op, false, None).map(|code| [code.mnemonic, code.operands].join(" "));
        let words = words.or_else(|| source().map(|item| [item.name, item.operands].join(" ")));
        words.unwrap_or_default().trim_ascii_end().to_owned()
    }

    /// The block that `inst` branches to, unless the source has a label for that in this instruction.
    fn new_target(&self, inst: &Inst) -> Option<BlockId> {
        let Flow::Branch { target, .. } = inst.flow else { return None };
        let is_own = |op: &Op| matches!(op.control, Control::Jump(own) if self.lifted.blocks[own] == target);
        (inst.variants.is_some() && !self.op(inst).is_some_and(is_own)).then_some(target)
    }

    /// The label of a block to which a branch was added.
    fn label(&self, block: BlockId) -> String {
        self.labels.name(self.routine.items.start, 'x', block.index())
    }

    fn text(&mut self, text: String) {
        self.pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
    }

    fn item(&mut self, id: ItemId) {
        let item = &self.source[id];
        match item.kind {
            Kind::Unwind if self.unwinder.is_some() => return,
            Kind::Blank if item.text.split_once(SIGNATURE).is_some_and(|(mark, _)| mark.trim_ascii().len() <= 2) => {
                return;
            }
            // One that is gone, or a prefix, which is rebuilt.
            Kind::Instruction => return self.pieces.extend(self.comments(id)),
            Kind::Location => self.shown = Some(id),
            _ => {}
        }
        self.pieces.push(Piece::Item(id));
    }

    /// The comments of an instruction that is gone, as a line of their own.
    fn comments(&self, id: ItemId) -> Option<Piece> {
        let comments = self.source[id].comments();
        (!comments.is_empty()).then(|| Piece::Text(format!("\t{}\n", comments.trim_ascii_start())))
    }

    fn op(&self, inst: &Inst) -> Option<&'a Op> {
        if let Origin::Source(id) = inst.origin { Some(self.lifted.op(id)) } else { None }
    }

    /// Writes the head of `source_block`, and sorts its other lines. `insts` are what has become of it.
    fn start<'i>(&mut self, source_block: &Block, insts: impl Iterator<Item = &'i Inst>) -> Lines {
        let source = self.source;
        ids(source_block.head.clone()).for_each(|id| self.item(id));
        self.read = ids(source_block.head.clone()).rfind(|&id| source[id].kind == Kind::Location).or(self.read);
        self.mode = source.items.get(source_block.head.end).map_or(self.mode, |item| item.mode);
        let ops = insts.filter_map(|inst| self.op(inst));
        let present: FxHashSet<ItemId> = ops.flat_map(|op| op.label.into_iter().chain([op.item])).collect();
        let (mut lines, mut before, mut last) = (Lines::default(), Vec::new(), None);
        for id in ids(source_block.head.end..source_block.end) {
            match source[id].kind {
                Kind::Instruction | Kind::Data if present.contains(&id) => {
                    let before = std::mem::take(&mut before);
                    lines
                        .companions
                        .insert(id, Companions { before, after: Vec::new(), has_comments: true, location: self.read });
                    (lines.instructions, last) = (lines.instructions + 1, Some(id));
                }
                // What stands before a prefix is about the instruction after it.
                Kind::Instruction if self.core.quirks.prefix(&source[id]).is_some() => before.push(id),
                Kind::Instruction => {
                    let orphans = before.drain(..).chain([id]).map(|id| (lines.instructions, id));
                    lines.staying.extend(orphans);
                }
                Kind::Unwind => {
                    last.and_then(|last| lines.companions.get_mut(&last))
                        .into_iter()
                        .for_each(|own| own.after.push(id));
                }
                Kind::Blank => before.push(id),
                Kind::Location => {
                    self.read = Some(id);
                    before.push(id);
                }
                Kind::Label if present.contains(&id) => {}
                _ => lines.staying.push_back((lines.instructions, id)),
            }
        }
        lines.staying.extend(before.into_iter().map(|id| (lines.instructions, id)));
        lines
    }

    /// Writes the instructions of `block`, which runs so often, as does the one after it.
    fn block(&mut self, block: BlockId, lines: &mut Lines, (frequency, next_frequency): (u64, u64)) {
        let function = &self.schedule.function;
        let insts = &function[block].insts[..];
        let is_shown =
            |inst: &&Inst| inst.variants.is_some() || self.op(inst).is_some_and(|op| op.text == Text::Verbatim);
        let is_end = insts.last().and_then(|inst| self.op(inst)).is_some_and(|op| op.control == Control::End);
        let insts: Vec<&Inst> = insts.iter().filter(|_| !is_end).filter(is_shown).collect();
        if let Some(unwinder) = self.unwinder.as_mut().filter(|_| !insts.is_empty()) {
            let directives = unwinder.enter(block);
            self.text(directives);
        }
        let mut governed: usize = 0;
        for (position, &inst) in insts.iter().enumerate() {
            self.stay(lines, |before, all| before * insts.len() <= position * all);
            let op = self.op(inst);
            let companions = op.and_then(|op| lines.companions.get_mut(&op.item)).map(Companions::take);
            if let Some(Companions { before, location, .. }) = &companions {
                before.iter().for_each(|&id| self.item(id));
                self.locate(*location);
            } else if let Some(op) = op {
                // It has come from another block.
                let earlier = ids(self.routine.items.start..op.item);
                self.locate(earlier.rev().find(|&id| self.source[id].kind == Kind::Location));
            }
            let (early, late) = self.unwinder.as_mut().map(|unwinder| unwinder.step(inst)).unwrap_or_default();
            self.text(early);
            let prefix = || self.core.quirks.write_prefix(&self.lifted.body, &insts[position..], self.mode);
            if let Some((prefix, length)) = (governed == 0).then(prefix).flatten() {
                self.pieces.push(prefix);
                governed = length;
            }
            governed = governed.saturating_sub(1);
            self.pieces.extend(op.and_then(|op| op.label).map(Piece::Item));
            let after = companions.as_ref().map_or(&[][..], |own| &own.after);
            let gap = match position + 1 == insts.len() {
                _ if governed > 0 || !after.is_empty() || !late.is_empty() || op.is_some_and(|op| op.holds_next) => {
                    None
                }
                true if !function[block].falls_through() => Some(0),
                true => Some(frequency.min(next_frequency).max(1)),
                false => Some(frequency.max(1)),
            };
            let has_comments = companions.as_ref().is_some_and(|own| own.has_comments);
            let piece = match op {
                Some(op) if op.text == Text::Verbatim => Some(Piece::Item(op.item)),
                op => self.code(inst, op, has_comments, gap).map(|code| Piece::Code(Box::new(code))),
            };
            self.pieces.extend(piece);
            self.text(late);
            after.iter().for_each(|&id| self.item(id));
        }
        self.stay(lines, |_, _| true);
    }

    /// Writes the staying lines that are `due`, given the instructions before each and those in all.
    fn stay(&mut self, lines: &mut Lines, due: impl Fn(usize, usize) -> bool) {
        while lines.staying.front().is_some_and(|line| due(line.0, lines.instructions)) {
            lines.staying.pop_front().into_iter().for_each(|(_, id)| self.item(id));
        }
    }

    /// Repeats the place that `wanted`, a `.loc`, names, unless that is in force.
    fn locate(&mut self, wanted: Option<ItemId>) {
        let place = |id: ItemId| {
            let numbers =
                self.source[id].operands.split_ascii_whitespace().take_while(|word| word.parse::<u32>().is_ok());
            numbers.collect::<Vec<_>>().join(" ")
        };
        if let Some(place) =
            wanted.filter(|_| wanted != self.shown).map(place).filter(|own| self.shown.map(place).as_ref() != Some(own))
        {
            self.text(format!("\t.loc {place}\n"));
        }
        self.shown = wanted.or(self.shown);
    }

    fn code(&self, inst: &Inst, op: Option<&Op>, has_comments: bool, gap: Option<u64>) -> Option<Code> {
        let (core, mut statement) = (self.core, instruction::statement(inst)?.clone());
        let own = core.quirks.spelling(decode::mnemonic(core, inst)?);
        let spelling = if let Some(Text::Spelled(spelling)) = op.map(|op| &op.text) { spelling } else { &own };
        if let Some(target) = self.new_target(inst)
            && let Some(Argument::Expression(label)) =
                statement.arguments.iter_mut().rfind(|own| matches!(own, Argument::Expression(_)))
        {
            label.text = self.label(target);
        }
        let printed = instruction::print(&self.schedule.function, inst, &statement);
        let (mnemonic, operands) = core.quirks.write(inst, spelling, printed, self.mode);
        let is_near = decode::has_tag(core, inst, "literal") || core.machine[statement.form].reach.is_some();
        let reference =
            op.filter(|_| is_near).zip(decode::expressions(inst).last()).map(|(op, expression)| Reference {
                item: op.item,
                expression: expression.clone(),
                bytes: inst.memory.as_ref().filter(|access| access.space == Space::Constant).map(|access| access.bytes),
                island: None,
            });
        let comments = op.filter(|_| has_comments).map(|op| self.source[op.item].comments()).unwrap_or_default();
        Some(Code { mnemonic, operands, comments, reference, gap })
    }
}
