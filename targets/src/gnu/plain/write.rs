//! Puts the instructions back in their new order, among the text that stays.
//!
//! An instruction keeps its text, and takes along the comments and `.loc` directives between it and the one before.
//! Labels that only a debugger uses keep their order, and the number of instructions that precede them.

use std::ops::Range;

use pipewright::code::{Block, Flow, Function, Inst};

use super::File;
use super::decode::names_units;
use super::lift::Lifted;
use super::routine::Routine;
use super::source::{Item, ItemId, Kind, Source};
use crate::instruction;

/// The instructions that are written as one packet. None means a NOP.
type Row<'a> = Vec<&'a Inst>;

pub(super) fn unchanged(source: &Source<'_>, items: Range<ItemId>) -> String {
    source.items[items].iter().map(|item| item.text).collect()
}

pub(super) struct Writer<'a> {
    pub file: &'a File<'a>,
    pub lifted: &'a Lifted<'a>,
    pub result: &'a Function<'a>,
}

/// The text so far.
#[derive(Default)]
struct Page<'a> {
    text: String,
    /// The last `.loc` in it, and the last of the source up to the same point.
    location: Option<&'a str>,
    source_location: Option<&'a str>,
}

impl<'a> Writer<'a> {
    pub fn write(&self, routine: &Routine<'_>) -> String {
        let (mut page, mut done) = (Page::default(), routine.items.start);
        for (stretch, block) in routine.stretches.iter().zip(self.result.layout().skip(1)) {
            self.between(&mut page, done..stretch[0]);
            self.stretch(&mut page, stretch, &self.result[block]);
            done = stretch[stretch.len() - 1] + 1;
        }
        self.between(&mut page, done..routine.items.end);
        page.text
    }

    /// `inst` as a report shows it.
    pub fn show(&self, inst: &Inst) -> String {
        self.code(inst).split_ascii_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Writes what lies outside the stretches.
    fn between(&self, page: &mut Page<'a>, items: Range<ItemId>) {
        let style = self.file.style;
        for item in &self.file.source.items[items] {
            if item.kind == Kind::Instruction && style.is_timed && !style.is_padding(item) {
                // It may be a branch.
                self.packet(page, |page| page.line(&self.alone(item, "", &item.text[item.code.clone()])));
                (0..style.most_slots).for_each(|_| self.nop(page));
            } else {
                self.keep(page, item);
                page.source_location = location(item).or(page.source_location);
            }
        }
    }

    fn stretch(&self, page: &mut Page<'a>, stretch: &[ItemId], block: &'a Block) {
        let (source, style) = (self.file.source, self.file.style);
        let lead = |position: usize| {
            &source.items[position.checked_sub(1).map_or(stretch[0], |before| stretch[before] + 1)..stretch[position]]
        };
        let is_unchanged = |(inst, &id): (&Inst, &ItemId)| {
            self.lifted.item(inst) == Some(id) && self.code(inst) == source[id].text[source[id].code.clone()]
        };
        if !style.is_timed && page.location == page.source_location && block.insts.iter().zip(stretch).all(is_unchanged)
        {
            return self.between(page, stretch[0]..stretch[stretch.len() - 1] + 1);
        }
        let locations: Vec<_> = (0..stretch.len())
            .map(|position| {
                page.source_location = lead(position).iter().rev().find_map(location).or(page.source_location);
                page.source_location
            })
            .collect();

        let mut written = 0;
        for row in self.rows(block) {
            let labels = (written..written + row.len()).flat_map(lead).filter(|item| item.kind == Kind::Label);
            labels.for_each(|label| page.line(label.text));
            written += row.len();
            if row.is_empty() {
                self.nop(page);
                continue;
            }
            self.packet(page, |page| {
                for (index, inst) in row.iter().enumerate() {
                    let Some(position) = self.lifted.item(inst).and_then(|id| stretch.binary_search(&id).ok()) else {
                        continue;
                    };
                    for item in lead(position).iter().filter(|item| item.kind != Kind::Label) {
                        page.end_line();
                        self.keep(page, item);
                    }
                    page.locate(locations[position]);
                    let mark = style.parallel.filter(|_| index > 0).unwrap_or_default();
                    page.line(&self.alone(&source[stretch[position]], mark, &self.code(inst)));
                }
            });
        }
    }

    /// The packets of `block`, with the NOPs that the hardware needs.
    fn rows(&self, block: &'a Block) -> Vec<Row<'a>> {
        let (machine, style) = (self.file.machine, self.file.style);
        if machine.is_exposed() {
            return block.packets().map(Row::from_iter).collect();
        }
        let is_free = |inst: &Inst| inst.flow != Flow::Barrier;
        let join =
            |one: &Inst, next: &Inst| style.has_packets() && one.cycle == next.cycle && is_free(one) && is_free(next);
        let mut rows: Vec<Row<'_>> = Vec::new();
        for packet in block.insts.chunk_by(join) {
            rows.push(packet.iter().collect());
            let calls = packet.iter().filter(|inst| !inst.is_terminator());
            rows.extend(calls.flat_map(|inst| vec![Row::new(); machine[inst.class].delay_slots.into()]));
        }
        // Where the hardware waits, delay slots are counted in packets and not in cycles.
        let branch = |(index, row): (usize, &Row<'a>)| Some((index, *row.iter().find(|inst| inst.is_terminator())?));
        if let Some((index, branch)) = rows.iter().enumerate().find_map(branch) {
            let slots = usize::from(machine[branch.class].delay_slots);
            rows.resize(rows.len().max(index + 1 + slots), Row::new());
            let last = rows.len() - 1 - slots;
            rows[index..=last].rotate_left(1);
        }
        rows
    }

    /// The statement for `inst`: the source's own, unless it has units to name.
    fn code(&self, inst: &Inst) -> String {
        let Some(item) = self.lifted.item(inst).map(|id| &self.file.source[id]) else { return String::new() };
        match instruction::statement(inst).filter(|statement| names_units(self.file.machine, statement)) {
            Some(statement) => format!("{} {}", item.name, instruction::print(self.result, inst, statement)),
            None => item.text[item.code.clone()].to_owned(),
        }
    }

    /// `item` for a line of its own, after `mark` and with `code` for its statement.
    fn alone(&self, item: &Item<'_>, mark: &str, code: &str) -> String {
        let (before, after) = (&item.text[..item.code.start], &item.text[item.code.end..]);
        let after =
            self.file.style.marks.separator.and_then(|separator| after.strip_suffix(separator)).unwrap_or(after);
        format!("{mark}{}{code}{after}", if before.len() < 2 { "\t" } else { before })
    }

    /// Writes `item` as it is, or only its comments if it is a NOP that the schedule replaces.
    fn keep(&self, page: &mut Page<'a>, item: &Item<'a>) {
        if !self.file.style.is_padding(item) {
            page.text += item.text;
            page.location = location(item).or(page.location);
            return;
        }
        page.end_line();
        Some(self.alone(item, "", "")).filter(|rest| !rest.trim_ascii().is_empty()).inspect(|rest| page.line(rest));
    }

    fn nop(&self, page: &mut Page<'a>) {
        self.packet(page, |page| page.line(&format!("\t{}", self.file.style.nop)));
    }

    fn packet(&self, page: &mut Page<'a>, contents: impl FnOnce(&mut Page<'a>)) {
        self.file.style.packet_start.inspect(|mark| page.line(&format!("\t{mark}")));
        contents(page);
        self.file.style.packet_end.inspect(|mark| page.line(&format!("\t{mark}")));
    }
}

impl<'a> Page<'a> {
    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    fn line(&mut self, text: &str) {
        self.end_line();
        self.text += text;
        self.end_line();
    }

    /// Repeats the file, the line and the column of an instruction that no longer follows its `.loc`.
    fn locate(&mut self, wanted: Option<&'a str>) {
        if let Some(operands) = wanted.filter(|_| wanted != self.location) {
            let is_number = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit());
            let numbers: Vec<_> = operands.split_ascii_whitespace().take_while(is_number).collect();
            self.line(&format!("\t.loc {}", numbers.join(" ")));
            self.location = wanted;
        }
    }
}

/// The operands of `item`, if it is a `.loc`.
fn location<'a>(item: &Item<'a>) -> Option<&'a str> {
    (item.kind == Kind::Location).then_some(item.operands)
}
