//! Timing classes, and the latencies between them.

use super::{ClassId, Machine, PortId, Reservation, Table, Text};

/// Instructions that take the same units and move their operands at the same times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    /// Its name, with the side and the operand cases that it was expanded for.
    pub name: Text,
    /// The description's comment on it.
    pub doc: Text,
    /// The units that it takes.
    pub reservation: Reservation,
    /// The timing of every operand that `ports` does not list.
    pub default: Timing,
    /// Operands with a timing of their own.
    pub ports: Table<(PortId, Timing)>,
    /// For a branch, the cycles that still issue after its own.
    pub delay_slots: u8,
    /// The positions in [`Machine::bypasses`] of those that start from this class. The first that matches applies.
    pub bypasses: Table<u16>,
    /// The cycles after issue in which it writes back its first and its last result, if it does so in order with others:
    /// it issues late enough for the first to come no sooner than the last of any such instruction before it.
    pub writeback: Option<(u16, u16)>,
    /// Whether it takes the steps of a wide operand as they come, from a producer that has as many.
    pub is_stepwise: bool,
}

/// When an operand is read and written, in cycles after issue.
///
/// A wide operand may move in several steps, so each has a first and a last cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timing {
    /// The first cycle in which it is read.
    pub read: u16,
    /// The last cycle in which it is read.
    pub last_read: u16,
    /// The first cycle in which a reader would see any of the new value.
    pub first_ready: u16,
    /// The first cycle in which a reader sees all of the new value.
    pub ready: u16,
}

/// An exception to the latency that stages give.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bypass {
    /// The producer's operand; `None` for any.
    pub from: Option<PortId>,
    /// The consumers, each with its operand or `None` for any. Sorted.
    pub to: Table<(ClassId, Option<PortId>)>,
    /// What becomes of the latency.
    pub latency: Adjustment,
}

/// What a [`Bypass`] does to a latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Adjustment {
    /// Replaces it.
    Fixed(u16),
    /// Adds cycles for which the hardware waits, even in an exposed pipeline.
    Stall(u16),
}

impl Class {
    /// When the operand `port` is read and written.
    #[inline]
    pub fn timing(&self, port: PortId) -> Timing {
        if port == PortId::UNKNOWN {
            return self.widest_timing();
        }
        self.ports.iter().find(|(own, _)| *own == port).map_or(self.default, |&(_, timing)| timing)
    }

    #[cold]
    fn widest_timing(&self) -> Timing {
        self.ports.iter().fold(self.default, |widest, (_, timing)| Timing {
            read: widest.read.min(timing.read),
            last_read: widest.last_read.max(timing.last_read),
            first_ready: widest.first_ready.min(timing.first_ready),
            ready: widest.ready.max(timing.ready),
        })
    }
}

impl Machine {
    /// The fewest cycles from the issue of a producer to the issue of a consumer that does not wait for it.
    #[inline]
    pub fn latency(&self, producer: (ClassId, PortId), consumer: (ClassId, PortId)) -> u32 {
        let (written, read) = (self[producer.0].timing(producer.1), self[consumer.0].timing(consumer.1));
        let are_matched =
            self[consumer.0].is_stepwise && written.ready - written.first_ready == read.last_read - read.read;
        let by_stages =
            u32::from((if are_matched { written.first_ready } else { written.ready }).saturating_sub(read.read));
        match self.bypass(producer, consumer) {
            None => by_stages,
            Some(Adjustment::Fixed(cycles)) => cycles.into(),
            Some(Adjustment::Stall(cycles)) => by_stages + u32::from(cycles),
        }
    }

    /// The exception that applies between two operands, if any.
    #[inline]
    pub fn bypass(&self, (class, from): (ClassId, PortId), (consumer, to): (ClassId, PortId)) -> Option<Adjustment> {
        let reaches = |bypass: &Bypass, port: Option<PortId>| bypass.to.binary_search(&(consumer, port)).is_ok();
        (self[class].bypasses.iter().map(|&index| &self.bypasses[usize::from(index)]))
            .filter(|bypass| bypass.from.is_none_or(|port| port == from))
            .find(|bypass| reaches(bypass, Some(to)) || reaches(bypass, None))
            .map(|bypass| bypass.latency)
    }
}
