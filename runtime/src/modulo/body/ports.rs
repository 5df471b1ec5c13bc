//! The latencies between the operands of one body, as tables: a search asks for them millions of times.

use index_vec::IndexVec;
use pipewright_mdl::{ClassId, Machine, PortId, Timing};

use crate::graph::Mode;
use crate::machine::latency::Latencies;

index_vec::define_index_type! {
    /// An operand of a timing class.
    pub(in crate::modulo) struct Port = u32;
}

#[derive(Default)]
pub(in crate::modulo) struct Ports {
    names: IndexVec<Port, (ClassId, PortId)>,
    timings: IndexVec<Port, Timing>,
    /// The flow, anti and output latencies for each pair.
    latencies: Vec<[i32; 3]>,
    longest_read: usize,
}

impl Ports {
    pub(super) fn intern(&mut self, class: ClassId, port: PortId) -> Port {
        self.names.position(|&name| name == (class, port)).unwrap_or_else(|| self.names.push((class, port)))
    }

    /// Fills the tables, once every port is known.
    pub(super) fn tabulate(&mut self, machine: &Machine, mode: Mode) {
        let rules = Latencies::new(machine, mode);
        self.timings = self.names.iter().map(|&(class, port)| machine[class].timing(port)).collect();
        self.longest_read = self.timings.iter().map(|timing| (timing.read..=timing.last_read).len()).max().unwrap_or(0);
        let pairs = self.names.iter().flat_map(|&first| self.names.iter().map(move |&second| (first, second)));
        self.latencies = pairs.map(|(a, b)| [rules.flow(a, b), rules.anti(a, b), rules.output(a, b)]).collect();
    }

    #[inline]
    pub fn timing(&self, port: Port) -> Timing {
        self.timings[port]
    }

    /// The most cycles for which any of them is read.
    #[inline]
    pub fn longest_read(&self) -> usize {
        self.longest_read
    }

    /// From a write to a read of its value.
    #[inline]
    pub fn flow(&self, writer: Port, reader: Port) -> i32 {
        self.between(writer, reader)[0]
    }

    /// From a read to the next write.
    #[inline]
    pub fn anti(&self, reader: Port, writer: Port) -> i32 {
        self.between(reader, writer)[1]
    }

    /// From a write to the next.
    #[inline]
    pub fn output(&self, first: Port, second: Port) -> i32 {
        self.between(first, second)[2]
    }

    /// From a write to another that lands no sooner, and reaches no reader sooner.
    pub(super) fn keeping_pace(&self, first: Port, second: Port) -> i32 {
        let readers = self.names.indices().map(|reader| self.flow(first, reader) - self.flow(second, reader));
        let [first, second] = [first, second].map(|port| self.timing(port));
        let steps = [(first.first_ready, second.first_ready), (first.ready, second.ready)];
        readers.chain(steps.map(|(first, second)| i32::from(first) - i32::from(second))).max().unwrap_or(0)
    }

    #[inline]
    fn between(&self, first: Port, second: Port) -> &[i32; 3] {
        &self.latencies[first.index() * self.timings.len() + second.index()]
    }
}
