//! Why each function came out as it did, in the terms of its source.
//!
//! These types are what `pipewright explain --json` prints, field for field. Cycle counts are those that the
//! description gives, and lines are counted from 1.

mod bounds;
mod region;
mod summary;

use pipewright::Schedule;
use pipewright::code::{BlockId, Function, Inst, InstId, Origin};
use serde::Serialize;

use crate::text::readable;

/// One function.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Its label.
    pub name: String,
    /// The line on which it starts.
    pub line: usize,
    /// The algorithm that ordered its blocks, such as `model + search`.
    pub algorithm: String,
    /// Its innermost loops and its other hot blocks, in the order of the source.
    pub regions: Vec<Region>,
}

/// An innermost loop, or a block.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Region {
    /// Whether it is a loop. A loop's cycles are those of one iteration of the source, in the steady state.
    pub is_loop: bool,
    /// Whether it is a loop with more than one way round. Its cycles are then those of the slowest.
    pub has_several_paths: bool,
    /// The line of its first instruction.
    pub first_line: usize,
    /// The line of its last.
    pub last_line: usize,
    /// The cycles of the source, issued in order, each instruction as soon as it can.
    pub cycles_before: u32,
    /// The cycles now.
    pub cycles: f64,
    /// What no schedule can beat. They are found from the source, so they are the same for every algorithm. `None` for
    /// a region of more than 400 instructions, for a block next to a pipelined loop, and on an interlocked core for a loop with more than one way round.
    pub bounds: Option<Bounds>,
    /// What the bounds take for granted, in words.
    pub assumptions: Option<String>,
    /// Whether its cycles are exactly the greater of the bounds.
    pub is_optimal: bool,
    /// Its shape, if it is a pipelined loop.
    pub pipelined: Option<Pipelined>,
    /// Why not, if it is a loop that could have been.
    pub not_pipelined: Option<NotPipelined>,
    /// The intervals tried, in order.
    pub attempts: Vec<Attempt>,
    /// The register files that it uses.
    pub registers: Vec<Registers>,
    /// The result, in order of issue; for a pipelined loop, its kernel.
    pub instructions: Vec<Instruction>,
}

/// Lower bounds on a region's cycles.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bounds {
    /// Demand over supply for the busiest set of units.
    pub resource: f64,
    /// That set; empty if the issue width is the limit.
    pub units: Vec<String>,
    /// The latency round a loop's slowest recurrence, or along a block's critical path.
    pub dependence: f64,
    /// The lines on that chain, each feeding the next.
    pub chain: Vec<usize>,
    /// Whether the chain passes through memory.
    pub through_memory: bool,
    /// What would break it there, such as a promise about aliasing, if the chain is what limits the region.
    pub help: Option<String>,
}

/// The shape of a pipelined loop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pipelined {
    /// The scheduler that won: `iterative`, `backtrack`, `staged` or `unrolled`.
    pub algorithm: String,
    /// The initiation interval.
    pub interval: u32,
    /// The iterations of the source that start in each interval.
    pub iterations: u32,
    /// The intervals over which one iteration is spread.
    pub stages: u32,
    /// The copies added to each interval, to lengthen a lifetime or to cross sides.
    pub copies: u32,
    /// The least trip count that reaches the kernel. A plain loop takes any that are lower.
    pub least_trips: u32,
    /// Whether the loop buffer runs it.
    pub is_buffered: bool,
    /// Whether interrupts are off while it runs.
    pub masks_interrupts: bool,
    /// The cycles that each interval is known to lose because two accesses need one bank of memory.
    pub bank_stalls: u32,
}

/// Why a loop stays plain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotPipelined {
    /// The line at fault, or else the loop's first.
    pub line: usize,
    /// The reason, as a clause.
    pub reason: String,
    /// What would help.
    pub help: Option<String>,
}

/// One interval that was tried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The interval.
    pub interval: u32,
    /// What stood in the way; `None` if it gave a kernel.
    pub failure: Option<String>,
}

/// What a region asks of one register file, counted in the smallest registers that the file has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Registers {
    /// The file's name in the description.
    pub class: String,
    /// How many can be allocated.
    pub limit: u32,
    /// The most that are live at once in the source.
    pub peak_before: u32,
    /// The most that are live at once now.
    pub peak: u32,
    /// Those that are live on entry, and after each instruction. A pipelined loop has one figure throughout.
    pub pressure: Vec<u32>,
    /// The stores to the stack frame.
    pub spills: u32,
    /// The loads from it.
    pub reloads: u32,
}

/// One instruction of the result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Instruction {
    /// Its assembly text.
    pub text: String,
    /// The line that it came from; `None` if it was added.
    pub line: Option<usize>,
    /// When it issues, counted from the start of the region, or of the kernel.
    pub cycle: u32,
    /// In a pipelined loop, how many intervals ago its iteration started.
    pub stage: u32,
    /// The units that it takes, each with the cycles after issue at which it does.
    pub units: Vec<(String, u32)>,
}

/// A scheduled function, with what only its dialect knows.
pub(crate) struct Subject<'a> {
    pub name: &'a str,
    pub line: usize,
    pub source: &'a Function<'a>,
    pub schedule: &'a Schedule<'a>,
    /// The line of the source itself on which an instruction stands.
    pub line_of: &'a dyn Fn(InstId) -> Option<usize>,
    /// An instruction of one of the result's blocks, as it is written.
    pub text_of: &'a dyn Fn(BlockId, &Inst) -> String,
    /// What the source calls a value, if it has variables.
    pub name_of: &'a dyn Fn(pipewright::code::Value) -> Option<String>,
    /// How an author promises that accesses do not overlap, such as `` `.no_mdep` ``.
    pub promise: Option<&'a str>,
    /// Whether the dialect can pipeline loops at all, whatever the options say. The bounds have to allow for that.
    pub can_pipeline: bool,
    /// The same text with more or less freedom, if that competed too. A bound has to hold for whichever wins.
    pub rival: Option<Reading<'a>>,
}

/// A function that was made from the source, and the lines of its instructions.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub function: &'a Function<'a>,
    pub line_of: &'a dyn Fn(InstId) -> Option<usize>,
}

impl Subject<'_> {
    /// Without `is_full` there are no instructions, and bounds only for loops, since those take time.
    pub fn report(&self, is_full: bool) -> Report {
        Report {
            name: readable(self.name),
            line: self.line,
            algorithm: self.schedule.strategy.to_string(),
            regions: region::regions(self, is_full),
        }
    }

    /// The advice for accesses that may overlap.
    fn aliasing_help(&self) -> Option<String> {
        self.promise.map(|promise| format!("if the accesses never overlap, say so with {promise}"))
    }

    fn line_of(&self, origin: Origin) -> Option<usize> {
        if let Origin::Source(id) = origin { (self.line_of)(id) } else { None }
    }
}
