//! What scheduling did to each block, as plain data.

use std::fmt;

use index_vec::IndexVec;
use pipewright_mdl::BankId;

use crate::analysis::Cfg;
use crate::code::{BlockId, Function, Inst, Space};
use crate::cost;
use crate::pressure::{Algorithm, PressureCurve};

/// How the order of a function's blocks was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Strategy {
    /// The algorithm that ordered them before allocation; `None` for the input's own order.
    pub algorithm: Option<Algorithm>,
    /// Whether local search went on from there.
    pub is_searched: bool,
}

/// One block of the result. Cycles are those that the description gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockReport {
    /// The block. One that the input has too has the same id there.
    pub block: BlockId,
    /// How often it is taken to run in one call, to the nearest whole number but at least 1.
    pub frequency: u64,
    /// Its cycles in the input, issued in order, each instruction as soon as it can; `None` for a new block.
    pub cycles_before: Option<u32>,
    /// Its cycles now. In a loop they are those of a trip in the steady state, as are the input's.
    pub cycles: u32,
    /// The banks that it has values in.
    pub registers: Vec<RegisterReport>,
}

/// What one block asks of one bank, counted in the bank's units.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisterReport {
    /// The bank.
    pub bank: BankId,
    /// The units that allocation may hand out.
    pub limit: u32,
    /// The most that were live at once in the input's order.
    pub peak_before: u32,
    /// Those that are live at the block's start, and after each of its instructions. A pipelined block has one entry.
    pub pressure: Vec<u32>,
    /// The instructions that store its registers in the frame, those that save preserved ones included.
    pub spills: u32,
    /// The instructions that load them from there.
    pub reloads: u32,
}

impl RegisterReport {
    /// The most units that are live at once.
    pub fn peak(&self) -> u32 {
        self.pressure.iter().copied().max().unwrap_or(0)
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.algorithm {
            Some(algorithm) => write!(out, "{algorithm}")?,
            None => out.write_str("source order")?,
        }
        out.write_str(if self.is_searched { " + search" } else { "" })
    }
}

/// A report for each block of `result`.
pub(super) fn blocks(source: &Function<'_>, result: &Function<'_>) -> Vec<BlockReport> {
    compare(source, &Figures::of(source), result, &Figures::of(result))
}

/// The same for a `function` that stays as it is.
pub(super) fn unchanged_blocks(function: &Function<'_>) -> Vec<BlockReport> {
    let figures = Figures::of(function);
    compare(function, &figures, function, &figures)
}

/// What is reported of one version of a function.
struct Figures<'a> {
    curve: PressureCurve<'a>,
    cycles: IndexVec<BlockId, u32>,
}

impl<'a> Figures<'a> {
    fn of(function: &'a Function<'a>) -> Self {
        let curve = PressureCurve::of(function);
        Self { cycles: cost::cycles(function, &curve.cfg), curve }
    }
}

fn compare(
    source: &Function<'_>,
    before: &Figures<'_>,
    result: &Function<'_>,
    after: &Figures<'_>,
) -> Vec<BlockReport> {
    let (Figures { curve: before, cycles: cycles_before }, Figures { curve: after, cycles }) = (before, after);
    let report = |block: BlockId| {
        let old = source.blocks.get(block).map(|_| before.pressures(block)).unwrap_or_default();
        let registers = (0..).map(BankId).zip(after.pressures(block)).map(|(bank, pressure)| {
            let transfers = || result[block].insts.iter().filter_map(|inst| frame_access(result, inst, bank));
            RegisterReport {
                bank,
                limit: (result.machine[bank].units & result.allocatable).len() as u32,
                peak_before: old.get(bank.index()).and_then(|curve| curve.iter().copied().max()).unwrap_or(0),
                pressure,
                spills: transfers().filter(|&is_store| is_store).count() as u32,
                reloads: transfers().filter(|&is_store| !is_store).count() as u32,
            }
        });
        BlockReport {
            block,
            frequency: ((after.cfg.frequency(block) + Cfg::ONCE / 2) / Cfg::ONCE).max(1),
            cycles_before: cycles_before.get(block).copied(),
            cycles: cycles[block],
            registers: registers.filter(|report| report.peak_before > 0 || report.peak() > 0).collect(),
        }
    };
    result.layout().map(report).collect()
}

/// Whether `inst` is a store, if it moves registers of `bank` to or from the frame.
fn frame_access(function: &Function<'_>, inst: &Inst, bank: BankId) -> Option<bool> {
    let access = inst.memory.as_ref().filter(|access| access.space == Space::Frame)?;
    let is_data = |position: &u8| access.address.iter().all(|address| address.operands().all(|used| used != *position));
    let data = inst.operands[usize::from((0..inst.operands.len() as u8).find(is_data)?)];
    function.machine[bank].units.contains(function.register(data.part)?.first).then_some(access.is_store)
}
