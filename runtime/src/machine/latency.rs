//! The latency of each kind of dependence.

use pipewright_mdl::{ClassId, Machine, PortId, Timing};

use super::reservations::last_held;
use crate::code::Inst;

/// An operand, as the timing tables know it.
pub(crate) type Port = (ClassId, PortId);

/// How far instructions may overlap in an exposed pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Only an order is wanted, and it must be a correct program by itself: the branch stays last.
    Sequence,
    /// The branch's delay slots are filled. Nothing touches a register that has a result on its way, because an
    /// interrupt would let that land first.
    Block,
    /// No interrupt can come, so a register's old value may be read until the new one lands.
    Pipelined,
}

/// The rules that give an edge its latency, which is negative if the later instruction may issue first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latencies<'m> {
    machine: &'m Machine,
    mode: Mode,
}

impl<'m> Latencies<'m> {
    pub(crate) fn new(machine: &'m Machine, mode: Mode) -> Self {
        Self { machine, mode }
    }

    /// From a write to a read of its value.
    #[inline]
    pub(crate) fn flow(self, producer: Port, consumer: Port) -> i32 {
        self.machine.latency(producer, consumer) as i32
    }

    /// From a read to the next write.
    #[inline]
    pub(crate) fn anti(self, reader: Port, writer: Port) -> i32 {
        if !self.machine.is_exposed() {
            return 0;
        }
        let last_read = i32::from(self.timing(reader).last_read);
        match self.mode {
            Mode::Pipelined => last_read + 1 - i32::from(self.timing(writer).first_ready),
            Mode::Sequence | Mode::Block => last_read,
        }
    }

    /// From a write to the next.
    #[inline]
    pub(crate) fn output(self, first: Port, second: Port) -> i32 {
        let (landed, second) = (i32::from(self.timing(first).ready), self.timing(second));
        match (self.machine.is_exposed(), self.mode) {
            (false, _) => (landed - i32::from(second.ready)).max(1),
            (true, Mode::Pipelined) => landed + 1 - i32::from(second.first_ready),
            (true, Mode::Sequence | Mode::Block) => landed.max(1),
        }
    }

    /// Whether a guarded write waits for the old value, as a read does. An exposed pipeline just leaves it there.
    #[inline]
    pub(crate) fn merge_reads(self) -> bool {
        !self.machine.is_exposed()
    }

    /// Whether writes that nobody reads can change places.
    #[inline]
    pub(crate) fn clobbers_commute(self) -> bool {
        !self.machine.is_exposed()
    }

    /// From `inst` to a branch, call or barrier, which takes effect only when `inst` is over.
    pub(crate) fn control(self, inst: &Inst, transfer: &Inst) -> i32 {
        let slack = self.span(inst) as i32 - 1 - i32::from(self.machine[transfer.class].delay_slots);
        match (transfer.is_terminator(), self.mode) {
            (true, Mode::Block | Mode::Pipelined) => slack,
            (true, Mode::Sequence) => slack.max(0),
            (false, _) if self.machine.is_exposed() => (slack + 1).max(1),
            (false, _) => 0,
        }
    }

    /// From a call or barrier to what follows it.
    pub(crate) fn resume(self, barrier: &Inst) -> i32 {
        self.span(barrier) as i32 - i32::from(!self.machine.is_exposed() && self.span(barrier) == 1)
    }

    /// The cycles that a block must allow `inst`, its first included: its delay slots, and in an exposed pipeline
    /// until it has read its operands, landed its results and freed its units.
    pub(crate) fn span(self, inst: &Inst) -> u32 {
        let class = &self.machine[inst.class];
        let issue = u32::from(class.delay_slots) + 1;
        if !self.machine.is_exposed() {
            return issue;
        }
        let reads = inst.inputs().map(|input| class.timing(input.port).last_read);
        let busy = reads.chain(last_held(class)).map(|cycle| u32::from(cycle) + 1);
        busy.chain(self.landings(inst)).fold(issue, u32::max)
    }

    /// The latency of `inst` by itself: until its last result, or the end of its delay slots.
    #[inline]
    pub(crate) fn own(self, inst: &Inst) -> u32 {
        self.landings(inst).fold(u32::from(self.machine[inst.class].delay_slots) + 1, u32::max)
    }

    fn landings(self, inst: &Inst) -> impl Iterator<Item = u32> {
        inst.outputs().map(move |output| self.timing((inst.class, output.port)).ready.into())
    }

    #[inline]
    fn timing(self, (class, port): Port) -> Timing {
        self.machine[class].timing(port)
    }
}
