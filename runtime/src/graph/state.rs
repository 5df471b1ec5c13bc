//! The entry and exit states of a block: what the code round it does while the two overlap.
//!
//! Ordinarily a block starts with an empty pipeline, and ends once all its results have landed. A [`State`] lifts that
//! at one end. Its instructions are scheduled already, so they are no nodes. They only bound when the nodes can issue.

use pipewright_mdl::Choice;

use super::{Graph, Mode, Node, registers};
use crate::analysis::alias::{Reference, are_same_access};
use crate::code::{Function, Inst};
use crate::machine::latency::Latencies;
use crate::machine::reservations::{Sparse, Table, register_reads};

/// The code on one side of a block. Cycles count from where the two meet, which is the start of the later one.
pub(crate) struct State<'a> {
    /// The instructions that matter to dependences, each with its cycle, in any order.
    pub insts: Vec<(&'a Inst, i32)>,
    /// All that the code may hold.
    pub table: Table<'a, Sparse>,
    /// The cycle up to which it is described. The block has to last as long as an entry state, and has to be over
    /// within an exit state.
    pub end: i32,
}

impl<'a> State<'a> {
    /// The state in which just `insts` issue.
    pub fn of(function: &'a Function<'a>, insts: Vec<(&'a Inst, i32)>, end: i32) -> Self {
        let mut table = Table::sparse(function.machine);
        for &(inst, cycle) in &insts {
            table.book_inst(function, inst, cycle);
        }
        Self { insts, table, end }
    }
}

impl Graph<'_> {
    /// The first cycle in which `entry` lets `node` issue.
    pub(crate) fn release_time(&self, entry: &State<'_>, node: Node) -> u32 {
        let (function, inst) = (self.function, self.inst(node));
        let ready = entry.insts.iter().filter_map(|&(earlier, cycle)| Some(cycle + latency(function, earlier, inst)?));
        // A branch ends the block when it lands, so it must not land before the entry state is over.
        let lands_last =
            inst.is_terminator().then(|| entry.end - 1 - i32::from(function.machine[inst.class].delay_slots));
        ready.chain(lands_last).fold(0, i32::max) as u32
    }

    /// The fewest cycles from the issue of `node` to the start of `exit`. With none, it issues in that code's first cycle.
    /// With fewer still, it issues so much later, but no more than `grace` cycles.
    pub(crate) fn lead_time(&self, exit: &State<'_>, node: Node, grace: u32) -> i32 {
        let (function, inst) = (self.function, self.inst(node));
        let needed = exit.insts.iter().filter_map(|&(later, cycle)| Some(latency(function, inst, later)? - cycle));
        let over = Latencies::new(function.machine, Mode::Block).span(inst) as i32 - exit.end;
        // Only computations in registers may leave their block.
        let stays = Reference::of(function, inst, None).is_some() || !inst.is_pure();
        needed.chain([over]).fold(if stays { 1 } else { -(grace as i32) }, i32::max)
    }
}

/// The latency of the dependence of `later` on `earlier`, in another block, if there is one.
///
/// Within a block an edge may be left out because others imply it. That fails for the instructions of a pipelined loop,
/// which have no one order, so here every pair is asked.
fn latency(function: &Function<'_>, earlier: &Inst, later: &Inst) -> Option<i32> {
    let references = Reference::of(function, earlier, None).zip(Reference::of(function, later, None));
    let is_ordered = |&(first, second): &(Reference<'_>, Reference<'_>)| {
        first.conflicts_if_overlapping(function, second) || are_same_access(earlier, later)
    };
    let memory = references.filter(is_ordered).map(|(first, second)| first.latency(second));
    registers::latency_between(function, earlier, later).max(memory)
}

/// The resources of a block whose instructions are booked in order of issue, beside those of a [`State`].
pub(crate) struct Bookings<'a> {
    function: &'a Function<'a>,
    all: Table<'a, Sparse>,
    /// Those of the block alone. Only they are sure to have issued first, which a `presence` constraint asks for.
    block: Table<'a, Sparse>,
}

impl<'a> Bookings<'a> {
    pub fn new(function: &'a Function<'a>, state: &State<'a>) -> Self {
        Self { function, all: state.table.clone(), block: Table::sparse(function.machine) }
    }

    /// Whether `inst` can issue in `cycle` on the units of `alternative`.
    pub fn fits(&self, inst: &Inst, alternative: u16, cycle: i32) -> bool {
        let units = self.function.machine[inst.class].reservation.alternatives.get(usize::from(alternative));
        units.is_some_and(|units| self.all.clashes(cycle, &units.uses) == 0 && self.block.fits_next(cycle, units))
            && self.all.reads_fit(cycle, register_reads(self.function, inst))
    }

    /// An alternative on which `inst` can issue in `cycle`: the one that it has, if there is a choice and that is free.
    pub fn free_alternative(&self, inst: &Inst, cycle: i32) -> Option<u16> {
        let reservation = &self.function.machine[inst.class].reservation;
        let present = (reservation.choice == Choice::Open).then_some(inst.alternative);
        let mut alternatives = present.into_iter().chain(0..reservation.alternatives.len() as u16);
        alternatives.find(|&alternative| self.fits(inst, alternative, cycle))
    }

    /// Books all that `inst` takes on the alternative that it has.
    pub fn book(&mut self, inst: &Inst, cycle: i32) {
        self.all.book_inst(self.function, inst, cycle);
        self.block.book_inst(self.function, inst, cycle);
    }
}
