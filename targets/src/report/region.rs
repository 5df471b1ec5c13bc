//! Finds the regions worth reporting, and gathers the scheduler's data on each.

use std::cmp::Reverse;

use pipewright::analysis::{Cfg, Liveness};
use pipewright::code::{BlockId, Inst, Origin};
use pipewright::loops::{LoopReport, Obstacle, Overlap, Refusal};
use pipewright::modulo::Failure;
use pipewright::{BlockReport, Machine};
use rustc_hash::FxHashMap;

use super::{Attempt, Instruction, NotPipelined, Pipelined, Region, Registers, Subject, bounds};
use crate::text::readable;

/// A block outside the innermost loops is hot if it takes at least this share of its function's time, and has this many
/// instructions: a shorter one is mostly the set-up of a loop, or the delay of a branch.
const HOT_SHARE: f64 = 0.1;
const HOT_LENGTH: usize = 8;

pub(super) fn regions(subject: &Subject<'_>, is_full: bool) -> Vec<Region> {
    let (schedule, cfg) = (subject.schedule, Cfg::of(subject.source));
    let survey = Survey {
        subject,
        blocks: schedule.blocks.iter().map(|report| (report.block, report)).collect(),
        loops: schedule.loops.iter().map(|report| (report.block, report)).collect(),
        is_full,
        liveness: (is_full || !cfg.loops().is_empty()).then(|| Liveness::with_cfg(subject.source, &cfg)),
    };
    let innermost = cfg.loops().iter_enumerated().filter(|(_, found)| found.is_innermost);
    let mut regions: Vec<Region> = innermost
        .filter_map(|(id, found)| survey.region(&found.blocks, cfg.only_way_round(id).as_deref(), true))
        .collect();

    let time = |report: &BlockReport| report.frequency as f64 * f64::from(report.cycles);
    let total: f64 = schedule.blocks.iter().map(time).sum();
    let is_hot = |report: &&BlockReport| {
        subject.source.blocks.get(report.block).is_some_and(|block| block.insts.len() >= HOT_LENGTH)
            && cfg.loop_of(report.block).is_none_or(|id| !cfg.loops()[id].is_innermost)
            && time(report) >= HOT_SHARE * total
    };
    let mut hot: Vec<&BlockReport> = schedule.blocks.iter().filter(is_hot).collect();
    if hot.is_empty() && regions.is_empty() {
        hot.extend(schedule.blocks.iter().max_by_key(|report| (report.cycles, Reverse(report.block))));
    }
    regions.extend(hot.iter().filter_map(|report| survey.region(&[report.block], Some(&[report.block]), false)));
    regions.sort_by_key(|region| region.first_line);
    regions
}

struct Survey<'a> {
    subject: &'a Subject<'a>,
    blocks: FxHashMap<BlockId, &'a BlockReport>,
    loops: FxHashMap<BlockId, &'a LoopReport>,
    is_full: bool,
    /// Of the source; only bounds need it.
    liveness: Option<Liveness>,
}

impl Survey<'_> {
    /// The region made of these blocks of the source, unless it has no line to name it by. `path` has them in the order
    /// in which they run, if there is only one.
    fn region(&self, blocks: &[BlockId], path: Option<&[BlockId]>, is_loop: bool) -> Option<Region> {
        let subject = self.subject;
        let insts = blocks.iter().filter_map(|&block| subject.source.blocks.get(block)).flat_map(|block| &block.insts);
        let lines = insts.filter_map(|inst| subject.line_of(inst.origin));
        let (first_line, last_line) = (lines.clone().min()?, lines.max()?);

        let report = blocks.iter().find_map(|block| self.loops.get(block).copied()).filter(|_| is_loop);
        let overlap = report.and_then(|report| report.outcome.as_ref().ok());
        let refusal = report.and_then(|report| report.outcome.as_ref().err());
        let search = report.and_then(|report| report.search.as_ref());
        let old = self.reports(blocks);
        let new = overlap.map_or_else(|| old.clone(), |overlap| self.reports(&[overlap.kernel]));
        let (cycles, iterations) = match overlap {
            Some(overlap) => (overlap.interval, overlap.iterations),
            None => (new.iter().map(|report| report.cycles).sum(), 1),
        };
        let bounds = self.liveness.as_ref().filter(|_| self.is_full || is_loop).and_then(|liveness| match search {
            Some(search) => Some(bounds::of_search(subject, search)),
            None => bounds::of_path(subject, liveness, path?, is_loop),
        });
        let bounds = bounds.map(|bounds| {
            let is_limit = bounds.through_memory && bounds.dependence > bounds.resource;
            super::Bounds { help: bounds.help.filter(|_| is_limit), ..bounds }
        });
        let least = |bounds: &super::Bounds| (bounds.resource.max(bounds.dependence) * f64::from(iterations)).ceil();
        let attempts = search.iter().flat_map(|search| &search.report.attempts);
        Some(Region {
            is_loop,
            first_line,
            last_line,
            cycles_before: old.iter().filter_map(|report| report.cycles_before).sum(),
            cycles: f64::from(cycles) / f64::from(iterations.max(1)),
            is_optimal: bounds.as_ref().is_some_and(|bounds| f64::from(cycles) <= least(bounds)),
            bounds,
            pipelined: overlap.map(pipelined),
            not_pipelined: refusal.and_then(|refusal| self.not_pipelined(refusal, first_line)),
            attempts: attempts
                .map(|tried| Attempt {
                    interval: tried.interval,
                    failure: tried.failure.map(|failure| describe(subject.source.machine, failure)),
                })
                .collect(),
            registers: registers(subject.source.machine, &old, &new),
            instructions: if self.is_full { self.instructions(&new, overlap) } else { Vec::new() },
        })
    }

    fn reports(&self, blocks: &[BlockId]) -> Vec<&BlockReport> {
        blocks.iter().filter_map(|block| self.blocks.get(block).copied()).collect()
    }

    fn not_pipelined(&self, refusal: &Refusal, first_line: usize) -> Option<NotPipelined> {
        let help = match refusal.obstacle {
            Obstacle::Off => return None,
            Obstacle::Memory => self.subject.aliasing_help(),
            obstacle => obstacle.remedy().map(str::to_owned),
        };
        let line = refusal.inst.and_then(|id| self.subject.line_of(Origin::Source(id))).unwrap_or(first_line);
        Some(NotPipelined { line, reason: refusal.to_string(), help })
    }

    fn instructions(&self, blocks: &[&BlockReport], overlap: Option<&Overlap>) -> Vec<Instruction> {
        let (subject, function) = (self.subject, &self.subject.schedule.function);
        let machine = function.machine;
        let (mut start, mut instructions) = (0, Vec::new());
        for report in blocks {
            let place = |inst: &Inst| match overlap.filter(|overlap| overlap.is_buffered) {
                Some(overlap) => (inst.cycle % overlap.interval, inst.cycle / overlap.interval),
                None => (start + inst.cycle, inst.stage.into()),
            };
            instructions.extend(function[report.block].insts.iter().map(|inst| {
                let taken = machine[inst.class].reservation.alternatives.get(usize::from(inst.alternative));
                let uses = taken.iter().flat_map(|taken| taken.uses.iter());
                let (cycle, stage) = place(inst);
                Instruction {
                    text: readable(&(subject.text_of)(report.block, inst)),
                    line: subject.line_of(inst.origin),
                    cycle,
                    stage,
                    units: uses.map(|slot| (machine[slot.unit].name.to_string(), slot.cycle.into())).collect(),
                }
            }));
            start += function[report.block].cycles.unwrap_or(0);
        }
        instructions
    }
}

fn pipelined(overlap: &Overlap) -> Pipelined {
    let &Overlap { interval, iterations, stages, copies, least_trips, is_buffered, masks_interrupts, .. } = overlap;
    let algorithm = format!("{:?}", overlap.algorithm).to_lowercase();
    Pipelined { algorithm, interval, iterations, stages, copies, least_trips, is_buffered, masks_interrupts }
}

/// Why an interval failed, with the machine's names.
fn describe(machine: &Machine, failure: Failure) -> String {
    match failure {
        Failure::Resources(Some(unit)) => format!("instructions compete for {}", machine[unit].name),
        Failure::Registers(class) => format!("too few registers of class {}", machine[class].name),
        _ => failure.to_string(),
    }
}

/// Each bank's figures, over the blocks of a region as it was and as it is.
fn registers(machine: &Machine, old: &[&BlockReport], new: &[&BlockReport]) -> Vec<Registers> {
    let of_bank = |(index, bank): (usize, &pipewright_mdl::Bank)| {
        let select = |blocks: &[&BlockReport]| -> Vec<_> {
            blocks.iter().flat_map(|block| &block.registers).filter(|own| own.bank.index() == index).cloned().collect()
        };
        let (old, new) = (select(old), select(new));
        Some(Registers {
            class: bank.name.to_string(),
            limit: new.first().map(|report| report.limit).filter(|&limit| limit > 0)?,
            peak_before: old.iter().map(|report| report.peak_before).max().unwrap_or(0),
            peak: new.iter().map(|report| report.peak()).max()?,
            pressure: new.iter().flat_map(|report| report.pressure.iter().copied()).collect(),
            spills: new.iter().map(|report| report.spills).sum(),
            reloads: new.iter().map(|report| report.reloads).sum(),
        })
    };
    machine.registers.banks.iter().enumerate().filter_map(of_bank).collect()
}
