//! Pressure counted from scratch, by bank, in the order that the code has.

use rustc_hash::FxHashSet;

use crate::analysis::{Cfg, Lane, Lanes, Liveness};
use crate::code::{BlockId, Function};

/// Counts the live lanes along the blocks of one function.
pub(crate) struct PressureCurve<'a> {
    function: &'a Function<'a>,
    pub(crate) cfg: Cfg,
    liveness: Liveness,
}

impl<'a> PressureCurve<'a> {
    pub(crate) fn of(function: &'a Function<'a>) -> Self {
        let cfg = Cfg::of(function);
        Self { function, liveness: Liveness::with_cfg(function, &cfg), cfg }
    }

    /// For each bank, the allocatable lanes that are live at the start of `block` and after each instruction. A value
    /// that has no side yet counts in the first bank that could hold it.
    pub(crate) fn pressures(&self, block: BlockId) -> Vec<Vec<u32>> {
        let (function, lanes) = (self.function, self.liveness.lanes());
        // The walk goes backwards from the block's end. A pipelined block is one step, in which all that it names is live.
        let pipelined = function[block].pipelined.iter().flat_map(|part| part.reads.iter().chain(&part.writes));
        let mut live: FxHashSet<Lane> = pipelined.flat_map(|&value| lanes.of_part(function.whole(value))).collect();
        live.extend(self.liveness.live_out(block).lanes());
        let insts = if function[block].pipelined.is_some() { &[][..] } else { &function[block].insts };

        let mut curves = vec![vec![0; insts.len() + 1]; function.machine.registers.banks.len()];
        for bank in live.iter().filter_map(|&lane| self.bank_of(lane)) {
            curves[bank][insts.len()] += 1;
        }
        for (before, inst) in insts.iter().enumerate().rev() {
            for curve in &mut curves {
                curve[before] = curve[before + 1];
            }
            let born = inst.outputs().flat_map(|output| lanes.of_part(output.part)).filter(|lane| live.remove(lane));
            for bank in born.filter_map(|lane| self.bank_of(lane)) {
                curves[bank][before] -= 1;
            }
            let dying = inst.inputs().flat_map(|input| lanes.of_part(input.part)).filter(|&lane| live.insert(lane));
            for bank in dying.filter_map(|lane| self.bank_of(lane)) {
                curves[bank][before] += 1;
            }
        }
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
