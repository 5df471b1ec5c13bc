//! How one core's assembler writes comments, packets and NOPs.

use pipewright_mdl::{Machine, Mark};

use super::source::{Item, Kind};
use crate::gnu::words::Marks;
use crate::{Message, Severity};

/// The comment that opens a file whose timing is part of its meaning.
const STAMP: &str = "Scheduled by Pipewright: packets and delay slots are in place.";

pub(super) struct Style<'m> {
    pub marks: Marks<'m>,
    pub parallel: Option<&'m str>,
    pub packet_start: Option<&'m str>,
    pub packet_end: Option<&'m str>,
    pub nop: &'m str,
    header: Option<&'m str>,
    /// The most delay slots that any instruction has.
    pub most_slots: u8,
    /// Whether a schedule is more than an order, so that the source is no program until it is scheduled.
    pub is_timed: bool,
}

impl<'m> Style<'m> {
    /// An error if `machine` has no instructions.
    pub fn of(machine: &'m Machine) -> Result<Self, Message> {
        let isa = &machine.isa;
        if isa.forms.is_empty() {
            let text = format!("`{}` has no instructions, so it cannot read assembly", machine.name);
            let help = "a `class` only has timing: declare each instruction with `insn`, as docs/tutorial.md shows";
            return Err(Message::new(Severity::Error, text).with_help(help));
        }
        let marks = Marks::of(machine);
        let (packet_start, packet_end) = (isa.mark(Mark::PacketStart), isa.mark(Mark::PacketEnd));
        let needs_bars = machine.is_exposed() && packet_start.or(packet_end).is_none();
        let parallel = isa.mark(Mark::Parallel).or(needs_bars.then_some("||"));
        let most_slots = machine.classes.iter().map(|class| class.delay_slots).max().unwrap_or(0);
        let (nop, header) = (isa.mark(Mark::Nop).unwrap_or("nop"), isa.mark(Mark::Header));
        let mut style = Self { marks, parallel, packet_start, packet_end, nop, header, most_slots, is_timed: false };
        style.is_timed = style.has_packets() || most_slots > 0;
        Ok(style)
    }

    /// Whether the text says which instructions issue together.
    pub fn has_packets(&self) -> bool {
        self.parallel.or(self.packet_start).or(self.packet_end).is_some()
    }

    /// Whether `item` is a NOP of the source, where the schedule has its own.
    pub fn is_padding(&self, item: &Item<'_>) -> bool {
        let words =
            || std::iter::once(item.name).chain(item.operands.split_ascii_whitespace()).map(str::to_ascii_lowercase);
        self.is_timed && item.kind == Kind::Instruction && words().eq(self.nop.split(' ').map(str::to_ascii_lowercase))
    }

    /// What stands above the first line of the output.
    pub fn heading(&self) -> String {
        let stamp = self.is_timed.then(|| format!("{} {STAMP}\n", self.marks.comment));
        stamp.into_iter().chain(self.header.filter(|_| self.is_timed).map(|header| format!("\t{header}\n"))).collect()
    }

    /// Refuses `text` if it has packets or filled delay slots already: read in order, it would mean something else.
    pub fn refuse_scheduled(&self, text: &str) -> Result<(), Message> {
        let is_scheduled = |line: &str| {
            let code = line.split(self.marks.comment).next().unwrap_or(line).trim_ascii();
            let is_header = |header: &str| code.split_ascii_whitespace().eq(header.split_ascii_whitespace());
            line.contains(STAMP)
                || self.header.is_some_and(is_header)
                || self.parallel.iter().chain(&self.packet_start).any(|mark| code.starts_with(mark))
                || self.packet_start.is_none() && self.packet_end.is_some_and(|mark| code.ends_with(mark))
        };
        match text.lines().position(|line| self.is_timed && is_scheduled(line)) {
            Some(index) => Err(Message::error(index + 1, "this file is scheduled already").with_help(
                "give code that means what it says from top to bottom, with no packets or filled delay slots",
            )),
            None => Ok(()),
        }
    }
}
