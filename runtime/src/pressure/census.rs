//! Pressure counted from scratch, by bank, in the order that the code has.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::analysis::{Cfg, Lane, Lanes, Liveness};
use crate::code::{BlockId, Function};

/// Counts the live lanes of one function.
pub(crate) struct Census<'a> {
    function: &'a Function<'a>,
    pub(crate) cfg: Cfg,
    liveness: Liveness,
}

impl<'a> Census<'a> {
    pub(crate) fn of(function: &'a Function<'a>) -> Self {
        let cfg = Cfg::of(function);
        Self { function, liveness: Liveness::with_cfg(function, &cfg), cfg }
    }

    /// For each bank, the allocatable lanes that are live at the start of `block` and after each instruction. A value
    /// that has no side yet counts in the first bank that could hold it.
    pub(crate) fn pressures(&self, block: BlockId) -> Vec<Vec<u32>> {
        let (function, lanes) = (self.function, self.liveness.lanes());
        let mut live = Tally {
            census: self,
            banks: FxHashMap::default(),
            counts: vec![0; function.machine.registers.banks.len()],
        };
        let mut curves = vec![Vec::new(); live.counts.len()];
        let mut record = |counts: &[u32]| curves.iter_mut().zip(counts).for_each(|(curve, &count)| curve.push(count));
        self.liveness.live_out(block).lanes().iter().for_each(|&lane| live.insert(lane));
        if let Some(pipelined) = &function[block].pipelined {
            let values = pipelined.reads.iter().chain(&pipelined.writes);
            values.flat_map(|&value| lanes.of_part(function.whole(value))).for_each(|lane| live.insert(lane));
        } else {
            for inst in function[block].insts.iter().rev() {
                record(&live.counts);
                inst.outputs().flat_map(|output| lanes.of_part(output.part)).for_each(|lane| live.remove(lane));
                inst.inputs().flat_map(|input| lanes.of_part(input.part)).for_each(|lane| live.insert(lane));
            }
        }
        record(&live.counts);
        curves.iter_mut().for_each(|curve| curve.reverse());
        curves
    }

    fn bank_of(&self, lane: Lane) -> Option<usize> {
        let function = self.function;
        let unit = match self.liveness.lanes().part(lane) {
            Some(part) => function.machine[function[part.value].class].starts.iter().next(),
            None => Lanes::unit(lane).filter(|&unit| function.allocatable.contains(unit)),
        };
        function.machine.registers.bank_of(unit?).map(|bank| bank.index())
    }
}

/// A set of lanes, with its size in each bank.
struct Tally<'a> {
    census: &'a Census<'a>,
    banks: FxHashMap<Lane, usize>,
    counts: Vec<u32>,
}

impl Tally<'_> {
    fn insert(&mut self, lane: Lane) {
        if let Entry::Vacant(entry) = self.banks.entry(lane)
            && let Some(bank) = self.census.bank_of(lane)
        {
            self.counts[*entry.insert(bank)] += 1;
        }
    }

    fn remove(&mut self, lane: Lane) {
        if let Some(bank) = self.banks.remove(&lane) {
            self.counts[bank] -= 1;
        }
    }
}
