//! Finds the regions worth reporting, and gathers the scheduler's data on each.

use std::cell::OnceCell;
use std::cmp::Reverse;

use index_vec::IndexVec;
use pipewright::analysis::{Cfg, Loop, LoopId};
use pipewright::code::{BlockId, Inst, Origin};
use pipewright::loops::{LoopReport, Obstacle, Overlap, Refusal};
use pipewright::modulo::Failure;
use pipewright::{BlockReport, Machine, cost};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::Scope;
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
        finder: bounds::Finder::new(subject, &cfg),
        source_cycles: OnceCell::new(),
        result_cfg: Cfg::of(&schedule.function),
        cfg: &cfg,
    };
    // Once an inner loop is written out, the loop round it takes its place.
    let is_innermost = |natural: &Loop| match natural.is_innermost {
        true => survey.written_trips(natural.header).is_none(),
        false => natural
            .blocks
            .iter()
            .any(|block| cfg.loop_of(*block) == cfg.loop_of(natural.header) && survey.loops.contains_key(block)),
    };
    let innermost = survey.cfg.loops().iter_enumerated().filter(|(_, natural)| is_innermost(natural));
    let mut regions: Vec<Region> = innermost.filter_map(|(id, _)| survey.loop_region(id)).collect();
    let hot = survey.hot_blocks(regions.is_empty());
    regions.extend(hot.into_iter().filter_map(|report| survey.block_region(report)));
    regions.sort_by_key(|region| region.first_line);
    regions
}

struct Survey<'a> {
    subject: &'a Subject<'a>,
    blocks: FxHashMap<BlockId, &'a BlockReport>,
    loops: FxHashMap<BlockId, &'a LoopReport>,
    is_full: bool,
    finder: bounds::Finder<'a>,
    /// Of the source.
    cfg: &'a Cfg,
    /// Only a block that was merged into another needs them.
    source_cycles: OnceCell<IndexVec<BlockId, u32>>,
    result_cfg: Cfg,
}

impl Survey<'_> {
    /// The blocks outside the innermost loops that are worth a report. With `needs_one`, the longest will do.
    fn hot_blocks(&self, needs_one: bool) -> Vec<&BlockReport> {
        let (source, reports) = (self.subject.source, &self.subject.schedule.blocks);
        let time = |report: &BlockReport| self.result_cfg.frequency(report.block) as f64 * f64::from(report.cycles);
        let total: f64 = reports.iter().map(time).sum();
        let is_hot = |report: &&BlockReport| {
            source.blocks.get(report.block).is_some_and(|block| block.insts.len() >= HOT_LENGTH)
                && self.cfg.loop_of(report.block).is_none_or(|id| !self.cfg.loops()[id].is_innermost)
                && time(report) >= HOT_SHARE * total
        };
        let mut hot: Vec<&BlockReport> = reports.iter().filter(is_hot).collect();
        if hot.is_empty() && needs_one {
            hot.extend(reports.iter().max_by_key(|report| (report.cycles, Reverse(report.block))));
        }
        hot
    }

    /// The trips of the loop at `head`, if it has been written out.
    fn written_trips(&self, head: BlockId) -> Option<u32> {
        let report = self.loops.get(&head)?;
        report
            .outcome
            .as_ref()
            .is_err_and(|refusal| refusal.obstacle == Obstacle::WrittenOut)
            .then_some(report.trips.min)
    }

    fn block_region(&self, report: &BlockReport) -> Option<Region> {
        let region = self.region(&[report.block], &[report], None)?;
        let region = Region { cycles_before: self.cycles_before(report.block), cycles: report.cycles.into(), ..region };
        let has_bounds = self.is_full && !self.borders_on_kernel(report.block) && !self.is_started_early(report.block);
        Some(if has_bounds { self.with_bounds(region, &[report.block], Scope::Block) } else { region })
    }

    /// Whether instructions of `block` have moved up across the branch that leads to it.
    fn is_started_early(&self, block: BlockId) -> bool {
        let (source, result) = (self.subject.source, &self.subject.schedule.function);
        let ([before], Some(own)) = (self.result_cfg.predecessors(block), source.blocks.get(block)) else {
            return false;
        };
        let ids: FxHashSet<_> = own.insts.iter().filter_map(Inst::source).collect();
        result[*before].insts.iter().filter_map(Inst::source).any(|id| ids.contains(&id))
    }

    /// Whether `block` is next to a pipelined loop. The two trade instructions and cycles, so no bound holds for it alone.
    fn borders_on_kernel(&self, block: BlockId) -> bool {
        let result = &self.subject.schedule.function;
        let is_part_of_loop = |block: &BlockId| {
            let is_head = self.loops.get(block).is_some_and(|report| report.outcome.is_ok());
            is_head || result[*block].pipelined.is_some() || !result[*block].is_anchor
        };
        let neighbours = self.result_cfg.predecessors(block).iter().chain(self.result_cfg.successors(block));
        self.loops.values().any(|report| report.outcome.is_ok()) && neighbours.chain([&block]).any(is_part_of_loop)
    }

    fn loop_region(&self, id: LoopId) -> Option<Region> {
        let natural = &self.cfg.loops()[id];
        let report = natural
            .blocks
            .iter()
            .filter(|&&block| self.written_trips(block).is_none())
            .find_map(|block| self.loops.get(block).copied());
        let overlap = report.and_then(|report| report.outcome.as_ref().ok());
        let refusal = report.and_then(|report| report.outcome.as_ref().err());

        // Rotation and if-conversion change which blocks a loop has.
        let now = self.result_cfg.loop_of(report.map_or(natural.header, |report| report.block));
        let (blocks, cycles) = match overlap {
            Some(overlap) => (vec![overlap.kernel], f64::from(overlap.interval) / f64::from(overlap.iterations.max(1))),
            None => {
                let cycles = |block| self.blocks.get(&block).map_or(0, |report| report.cycles);
                (self.result_cfg.loops()[now?].blocks.clone(), slowest_trip(&self.result_cfg, now?, cycles).into())
            }
        };
        let region = self.region(&natural.blocks, &self.reports(&blocks), overlap)?;
        let search = report.and_then(|report| report.search.as_ref());
        let attempts = search.into_iter().flat_map(|search| &search.report.attempts);
        let region = Region {
            is_loop: true,
            has_several_paths: self.cfg.only_way_round(id).is_none(),
            cycles_before: slowest_trip(self.cfg, id, |block| {
                self.cycles_before(block) * self.written_trips(block).unwrap_or(1)
            }),
            cycles,
            not_pipelined: refusal.and_then(|refusal| self.not_pipelined(refusal, region.first_line)),
            attempts: attempts
                .map(|tried| Attempt {
                    interval: tried.interval,
                    failure: search.and_then(|search| describe(self.subject, search, tried)),
                })
                .collect(),
            ..region
        };
        if !natural.is_innermost {
            return Some(region);
        }
        let is_recounted = self.subject.can_pipeline || overlap.is_some_and(|overlap| overlap.iterations > 1);
        Some(self.with_bounds(region, &natural.blocks, if is_recounted { Scope::Kernel } else { Scope::Trip }))
    }

    /// What loops and blocks have in common, for the blocks `old` of the source that became `new`. `None` if there is
    /// no line to name them by.
    fn region(&self, old: &[BlockId], new: &[&BlockReport], overlap: Option<&Overlap>) -> Option<Region> {
        let subject = self.subject;
        let insts = old.iter().filter_map(|&block| subject.source.blocks.get(block)).flat_map(|block| &block.insts);
        let lines = insts.filter_map(|inst| subject.line_of(inst.origin));
        Some(Region {
            is_loop: false,
            has_several_paths: false,
            first_line: lines.clone().min()?,
            last_line: lines.max()?,
            cycles_before: 0,
            cycles: 0.0,
            bounds: None,
            assumptions: None,
            is_optimal: false,
            pipelined: overlap.map(pipelined),
            not_pipelined: None,
            attempts: Vec::new(),
            registers: registers(subject.source.machine, &self.reports(old), new),
            instructions: if self.is_full { self.instructions(new, overlap) } else { Vec::new() },
        })
    }

    fn with_bounds(&self, region: Region, blocks: &[BlockId], scope: Scope) -> Region {
        let bounds = self.finder.bounds(blocks, scope);
        // Equal fractions of whole numbers round to the same float.
        let is_optimal = bounds.as_ref().is_some_and(|bounds| region.cycles == bounds.resource.max(bounds.dependence));
        let may_run_ahead = self.subject.source.readable_padding > 0;
        let assumptions = bounds.is_some().then(|| scope.assumptions(may_run_ahead).to_owned());
        Region { bounds, assumptions, is_optimal, ..region }
    }

    /// The cycles of a block of the source. A dialect may have put figures of its own in the block's report.
    fn cycles_before(&self, block: BlockId) -> u32 {
        match self.blocks.get(&block) {
            Some(report) => report.cycles_before.unwrap_or(0),
            None => self.source_cycles.get_or_init(|| cost::cycles(self.subject.source, self.cfg))[block],
        }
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

/// The cycles along the longest way round the loop `id`, on which each block of an inner loop counts once.
fn slowest_trip(cfg: &Cfg, id: LoopId, cycles: impl Fn(BlockId) -> u32) -> u32 {
    // The blocks are in an order in which each follows those that lead to it within a trip.
    let mut ends: FxHashMap<BlockId, u32> = FxHashMap::default();
    let blocks = if cfg.loops()[id].is_innermost { &cfg.loops()[id].blocks } else { cfg.order() };
    for &block in blocks.iter().filter(|&&block| cfg.contains(id, block)) {
        let start = cfg.predecessors(block).iter().filter_map(|before| ends.get(before)).max();
        ends.insert(block, start.unwrap_or(&0).saturating_add(cycles(block)));
    }
    ends.into_values().max().unwrap_or(0)
}

fn pipelined(overlap: &Overlap) -> Pipelined {
    let &Overlap {
        interval, iterations, stages, copies, least_trips, is_buffered, masks_interrupts, bank_stalls, ..
    } = overlap;
    let algorithm = match overlap.algorithm {
        pipewright::Pipeline::Best if iterations > 1 => "unrolled".to_owned(),
        pipewright::Pipeline::Best => "staged".to_owned(),
        scheduler => format!("{scheduler:?}").to_lowercase(),
    };
    Pipelined {
        algorithm,
        interval,
        iterations,
        stages,
        copies,
        least_trips,
        is_buffered,
        masks_interrupts,
        bank_stalls,
    }
}

/// Why an interval of `search` failed, if it did, with the names of the machine and of the source.
fn describe(
    subject: &Subject<'_>,
    search: &pipewright::loops::Search,
    tried: &pipewright::modulo::Attempt,
) -> Option<String> {
    let machine = subject.source.machine;
    let name = tried.long_lived.and_then(|blamed| (subject.name_of)(blamed.value));
    let line = tried.long_lived.and_then(|blamed| subject.line_of(*search.body.get(blamed.writer?)?));
    Some(match (tried.failure?, name, line) {
        (Failure::Resources(Some(unit)), ..) => format!("instructions compete for {}", machine[unit].name),
        (Failure::Registers(class), ..) => format!("too few registers of class {}", machine[class].name),
        (Failure::Lifetime, Some(name), Some(line)) => format!("`{name}`, written at line {line}, lives too long"),
        (Failure::Lifetime, Some(name), None) => format!("`{name}` lives too long"),
        (Failure::Lifetime, None, Some(line)) => format!("the value written at line {line} lives too long"),
        (failure, ..) => failure.to_string(),
    })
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
