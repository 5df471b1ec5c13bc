//! The runtime's lower bounds, in the terms of the source.

use std::cell::OnceCell;

use pipewright::analysis::{Cfg, Liveness};
use pipewright::code::{BlockId, Inst};
use pipewright::cost;
use pipewright::modulo::{Conflict, Ratio};
use rustc_hash::FxHashMap;

use super::{Bounds, Reading, Subject};

/// The schedules for which a bound has to hold.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Block,
    /// Those of a loop that runs its own control in every iteration.
    Trip,
    /// Those of a loop that may be unrolled, or counted in another way.
    Kernel,
}

/// Finds the bounds of a subject's regions.
pub(super) struct Finder<'a> {
    subject: &'a Subject<'a>,
    cfg: &'a Cfg,
    /// Of the source, and of its rival.
    liveness: [OnceCell<Liveness>; 2],
    /// The graph of the subject's rival, and the block that each line has there.
    rival: OnceCell<(Cfg, FxHashMap<usize, BlockId>)>,
}

impl<'a> Finder<'a> {
    /// `cfg` is that of the subject's source.
    pub fn new(subject: &'a Subject<'a>, cfg: &'a Cfg) -> Self {
        Self { subject, cfg, liveness: Default::default(), rival: OnceCell::new() }
    }

    /// The bounds of the one block of the source that is in `blocks`, or of the loop that they make.
    pub fn bounds(&self, blocks: &[BlockId], scope: Scope) -> Option<Bounds> {
        let source = Reading { function: self.subject.source, line_of: self.subject.line_of };
        let bounds = self.of(source, (self.cfg, &self.liveness[0]), *blocks.first()?, scope)?;
        let Some(rival) = self.subject.rival else { return Some(bounds) };
        let (cfg, places) = self.rival.get_or_init(|| {
            let lines = |block: BlockId| {
                rival.function[block].insts.iter().filter_map(move |inst| Some((line(rival, inst)?, block)))
            };
            (Cfg::of(rival.function), rival.function.layout().flat_map(lines).collect())
        });
        let mut insts = blocks.iter().flat_map(|&block| &source.function[block].insts);
        let block = insts.find_map(|inst| places.get(&line(source, inst)?))?;
        let other = self.of(rival, (cfg, &self.liveness[1]), *block, scope)?;
        // The weaker holds for both. A tie is broken by what the two say, and not by which of them won.
        let key = |bounds: &Bounds| {
            (
                bounds.resource.max(bounds.dependence),
                -bounds.resource,
                -bounds.dependence,
                bounds.chain.clone(),
                bounds.units.clone(),
                bounds.help.clone(),
            )
        };
        Some(if key(&other) < key(&bounds) { other } else { bounds })
    }

    /// The bounds of `block` of `reading`, or of the loop around it.
    fn of(
        &self,
        reading: Reading<'_>,
        (cfg, liveness): (&Cfg, &OnceCell<Liveness>),
        block: BlockId,
        scope: Scope,
    ) -> Option<Bounds> {
        let function = reading.function;
        let (bounds, body) = match scope {
            Scope::Block => (cost::block_bounds(function, block)?, function[block].insts.clone()),
            Scope::Trip => cost::loop_bounds(function, cfg, cfg.loop_of(block)?, None)?,
            Scope::Kernel => {
                let liveness = liveness.get_or_init(|| Liveness::with_cfg(function, cfg));
                cost::loop_bounds(function, cfg, cfg.loop_of(block)?, Some(liveness))?
            }
        };
        let number = |ratio: Ratio| f64::from(ratio.cycles) / f64::from(ratio.iterations);
        let help = |conflict: Conflict| match conflict {
            Conflict::MayAlias => self.subject.aliasing_help(),
            _ => Some(format!("{conflict}: {}", conflict.remedy())),
        };
        Some(Bounds {
            resource: number(bounds.resource),
            units: bounds.units.iter().map(|&unit| function.machine[unit].name.to_string()).collect(),
            dependence: number(bounds.recurrence),
            chain: bounds.cycle.iter().filter_map(|&position| line(reading, &body[position])).collect(),
            through_memory: bounds.through_memory,
            help: bounds.conflict.filter(|_| bounds.recurrence.exceeds(bounds.resource)).and_then(help),
        })
    }
}

fn line(reading: Reading<'_>, inst: &Inst) -> Option<usize> {
    (reading.line_of)(inst.source()?)
}

impl Scope {
    /// What its bounds take for granted, if loads `may_run_ahead` or not. Code that is free of it may be quicker.
    pub fn assumptions(self, may_run_ahead: bool) -> &'static str {
        match self {
            Self::Kernel if may_run_ahead => {
                "the source's operations, but for copies and loop control; accesses that may overlap stay in order, and any load may be speculated"
            }
            Self::Kernel => {
                "the source's operations, but for copies and loop control; accesses that may overlap stay in order, and none is speculated"
            }
            Self::Trip => {
                "the source's operations, but for copies; no unrolling; accesses that may overlap stay in order"
            }
            Self::Block => {
                "the source's operations, but for copies, all in this block; accesses that may overlap stay in order"
            }
        }
    }
}
