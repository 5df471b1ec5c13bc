//! Dependences through registers, lane by lane.

use std::ops::Range;

use pipewright_mdl::PortId;

use super::build::Edges;
use super::{Kind, Mode, Node};
use crate::analysis::Place;
use crate::code::{Flow, Function, Inst, Operand, Role};
use crate::machine::latency::{Latencies, Port};

/// Each dead write waits for every reader of the last live one. Past this many of either, it counts as live, which
/// keeps the number of edges linear. Any constant would; few blocks have a longer run of flags that nobody reads.
const MAX_COMMUTING: u16 = 64;

/// An operand that touched a place, as a link in a list from the newest to the oldest.
#[derive(Clone, Copy)]
struct Touch {
    node: Node,
    port: Port,
    older: List,
}

/// One more than a position in [`Registers::touches`]; zero is the empty list.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct List(u32);

/// What has happened to a place since it was last written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct History {
    writer: List,
    readers: List,
    /// The writes since then that nobody reads.
    clobbers: List,
    /// The length of the last two lists together.
    length: u16,
}

/// Remembers who last wrote and read each place.
pub(super) struct Registers<'m> {
    latencies: Latencies<'m>,
    histories: Vec<History>,
    touches: Vec<Touch>,
}

impl<'m> Registers<'m> {
    pub(super) fn new(places: usize, insts: usize, latencies: Latencies<'m>) -> Self {
        Self { latencies, histories: vec![History::default(); places], touches: Vec::with_capacity(3 * insts) }
    }

    /// Adds the edges into `node`.
    pub(super) fn visit<'a>(
        &mut self,
        node: Node,
        inst: &Inst,
        operands: impl Iterator<Item = (&'a Operand, Range<usize>)> + Clone,
        edges: &mut Edges,
    ) {
        // An instruction reads the old values, so its reads come first.
        let latencies = self.latencies;
        for (operand, places) in operands.clone().filter(|(operand, _)| waits_for(inst, operand, latencies)) {
            let touch = Touch { node, port: (inst.class, operand.port), older: List::default() };
            self.update(places, |registers, history| registers.read(history, touch, edges));
        }
        for (operand, places) in operands.filter(|(operand, _)| operand.role.writes()) {
            let touch = Touch { node, port: (inst.class, operand.port), older: List::default() };
            let is_dead = operand.role == Role::Clobber && self.latencies.clobbers_commute();
            self.update(places, |registers, history| registers.write(history, touch, is_dead, edges));
        }
    }

    /// Applies `change` to the history of each place. The lanes of a wide operand mostly share theirs.
    #[inline]
    fn update(&mut self, places: Range<usize>, mut change: impl FnMut(&mut Self, History) -> History) {
        let mut last = None;
        for place in places {
            let before = self.histories[place];
            let after = match last {
                Some((same, after)) if same == before => after,
                _ => change(self, before),
            };
            (self.histories[place], last) = (after, Some((before, after)));
        }
    }

    #[inline]
    fn read(&mut self, history: History, reader: Touch, edges: &mut Edges) -> History {
        for writer in self.others(history.writer, reader).chain(self.others(history.clobbers, reader)) {
            edges.add(writer.node, self.latencies.flow(writer.port, reader.port), Kind::True);
        }
        History { readers: self.push(reader, history.readers), length: history.length.saturating_add(1), ..history }
    }

    #[inline]
    fn write(&mut self, history: History, writer: Touch, is_dead: bool, edges: &mut Edges) -> History {
        for reader in self.others(history.readers, writer) {
            edges.add(reader.node, self.latencies.anti(reader.port, writer.port), Kind::Anti);
        }
        for earlier in self.others(history.writer, writer) {
            let latency = if is_dead { 0 } else { self.latencies.output(earlier.port, writer.port) };
            edges.add(earlier.node, latency, Kind::Output);
        }
        // A dead write joins the history without ending it, so that the next dead one need not follow it.
        if is_dead && history.length < MAX_COMMUTING {
            return History { clobbers: self.push(writer, history.clobbers), length: history.length + 1, ..history };
        }
        // A live write ends the history: whatever comes later follows all of it through this one.
        for clobber in self.others(history.clobbers, writer) {
            edges.add(clobber.node, 0, Kind::Output);
        }
        History { writer: self.push(writer, List::default()), ..History::default() }
    }

    #[inline]
    fn push(&mut self, touch: Touch, older: List) -> List {
        self.touches.push(Touch { older, ..touch });
        List(self.touches.len() as u32)
    }

    /// The members of `list` that belong to another instruction than `current`.
    #[inline]
    fn others(&self, list: List, current: Touch) -> impl Iterator<Item = &Touch> {
        let head = |list: List| self.touches.get((list.0 as usize).wrapping_sub(1));
        std::iter::successors(head(list), move |touch| head(touch.older))
            .filter(move |touch| touch.node != current.node)
    }
}

/// The same rules for two instructions by themselves: the fewest cycles from `earlier` to `later` that their registers
/// allow, or `None` if they share none.
pub(crate) fn latency_between(function: &Function<'_>, earlier: &Inst, later: &Inst) -> Option<i32> {
    let latencies = Latencies::new(function.machine, Mode::Block);
    let mut latency = None;
    for first in &earlier.operands {
        for second in later.operands.iter().filter(|second| Place::is_shared(function, first.part, second.part)) {
            let (from, to) = ((earlier.class, first.port), (later.class, second.port));
            let flow = (first.role.writes() && waits_for(later, second, latencies)).then(|| latencies.flow(from, to));
            let anti = (waits_for(earlier, first, latencies) && second.role.writes()).then(|| latencies.anti(from, to));
            let output = (first.role.writes() && second.role.writes()).then(|| latencies.output(from, to));
            latency = latency.max(flow).max(anti).max(output);
        }
    }
    latency
}

/// Whether `inst` needs `operand` when it issues. What a return hands to its caller is needed only when it lands.
#[inline]
fn waits_for(inst: &Inst, operand: &Operand, latencies: Latencies<'_>) -> bool {
    match operand.role {
        Role::Read => inst.flow != Flow::Return || operand.port != PortId::DEFAULT,
        Role::Merge => latencies.merge_reads(),
        role => role.needs_value(),
    }
}
