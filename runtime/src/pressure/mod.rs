//! Ordering blocks before allocation, with an eye on registers.
//!
//! A scheduler that sees only latencies starts everything early, and the allocator pays with spills. Each
//! [`Algorithm`] but the first charges an instruction for the registers that it would take, and stalls on purpose
//! where that is cheaper. `docs/pressure.md` compares them.
//!
//! A [`Planner`] orders single blocks and allocates nothing, which is all that a compiler with its own allocator needs.

mod curve;
mod live;
mod model;
mod none;
mod profile;
pub(crate) mod ranges;
pub(crate) mod sets;
#[cfg(test)]
mod tests;
mod trace;
mod weighted;

use std::cell::OnceCell;
use std::fmt;

use index_vec::IndexVec;

pub(crate) use curve::PressureCurve;
pub use trace::Choice;

pub use crate::graph::Node;

use crate::Error;
use crate::analysis::{Cfg, Liveness};
use crate::code::{BlockId, Function};
use crate::graph::{Graph, Mode};
use crate::list::{self, Heuristic, Scheduler};
use live::Live;
use ranges::Ranges;
use sets::{Counts, Sets};

/// A way to weigh registers against cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Pays no heed to registers.
    None,
    /// Charges for each register above the limit that the rest of the block is forecast to need.
    Weighted,
    /// Charges only for pressure above that of a schedule built to keep it low.
    Model,
}

impl fmt::Display for Algorithm {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::None => "none",
            Self::Weighted => "weighted",
            Self::Model => "model",
        })
    }
}

/// How much pressure a block's new order may have. A block that would have more keeps the order of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ceiling {
    /// Any.
    Unlimited,
    /// As much as there are registers, or as the source has if that is more.
    Registers,
    /// As much as the source has.
    Source,
}

/// An order for one block, which computes what the block does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The instructions, each by its position in the block, in their new order.
    pub order: Vec<Node>,
    /// The cycle that each instruction is expected to issue in.
    pub cycles: IndexVec<Node, u32>,
}

/// Orders the blocks of one function.
#[derive(Debug)]
pub struct Planner<'a> {
    function: &'a Function<'a>,
    spill_cost: u16,
    analyses: OnceCell<(Cfg, Liveness, Sets)>,
}

impl<'a> Planner<'a> {
    /// A planner for `function`.
    ///
    /// # Errors
    ///
    /// If the function is malformed.
    pub fn new(function: &'a Function<'a>) -> Result<Self, Error> {
        crate::code::validate(function).map(|()| Self::of_valid(function))
    }

    pub(crate) fn of_valid(function: &'a Function<'a>) -> Self {
        Self { function, spill_cost: weighted::SPILL_COST, analyses: OnceCell::new() }
    }

    /// Sets the cycles that [`Algorithm::Weighted`] charges for a store and a load of one register. The default is 20.
    pub fn spill_cost(self, cycles: u16) -> Self {
        Self { spill_cost: cycles, ..self }
    }

    /// The order that `algorithm` gives `block`. A block that the function does not have is empty.
    pub fn plan(&self, block: BlockId, algorithm: Algorithm) -> Plan {
        self.run(block, algorithm, None)
    }

    /// The same, with the reason for each choice.
    pub fn trace(&self, block: BlockId, algorithm: Algorithm) -> (Plan, Vec<Choice>) {
        let mut choices = Vec::new();
        (self.run(block, algorithm, Some(&mut choices)), choices)
    }

    fn run(&self, block: BlockId, algorithm: Algorithm, trace: Option<&mut Vec<Choice>>) -> Plan {
        if block.index() >= self.function.blocks.len() {
            return Plan { order: Vec::new(), cycles: IndexVec::new() };
        }
        let graph = self.graph(block);
        match algorithm {
            Algorithm::None => follow(&graph, none::CriticalPath, trace),
            Algorithm::Weighted => {
                let ranges = self.ranges(block, &graph);
                follow(&graph, weighted::Weighted::new(&ranges, self.limits(block), self.spill_cost), trace)
            }
            Algorithm::Model => {
                let ranges = self.ranges(block, &graph);
                follow(&graph, model::Model::new(&graph, &ranges, self.limits(block)), trace)
            }
        }
    }

    /// Whether `order` takes the pressure of `block` above `ceiling` in some set.
    fn exceeds(&self, block: BlockId, order: &[Node], ceiling: Ceiling) -> bool {
        let allowed = match ceiling {
            Ceiling::Unlimited => return false,
            Ceiling::Registers => self.analyses().2.limits(0, 1),
            Ceiling::Source => Counts::default(),
        };
        let graph = self.graph(block);
        let ranges = self.ranges(block, &graph);
        let allowed = allowed.max(Live::new(&ranges).peak(graph.nodes()));
        allowed.max(Live::new(&ranges).peak(order.iter().copied())) != allowed
    }

    /// The dependences of `block`, with its branch last.
    pub(crate) fn graph(&self, block: BlockId) -> Graph<'a> {
        Graph::unrolled(self.function, &self.function[block].insts, 1, Mode::Sequence)
    }

    pub(crate) fn ranges(&self, block: BlockId, graph: &Graph<'_>) -> Ranges {
        let (_, liveness, sets) = self.analyses();
        Ranges::of(graph, sets, liveness.live_out(block))
    }

    /// The registers that `block` can have for nothing.
    pub(crate) fn limits(&self, block: BlockId) -> Counts {
        let (cfg, _, sets) = self.analyses();
        sets.limits(cfg.frequency(Function::ENTRY), cfg.frequency(block))
    }

    pub(crate) fn cfg(&self) -> &Cfg {
        &self.analyses().0
    }

    fn analyses(&self) -> &(Cfg, Liveness, Sets) {
        self.analyses.get_or_init(|| {
            let cfg = Cfg::of(self.function);
            let liveness = Liveness::with_cfg(self.function, &cfg);
            (cfg, liveness, Sets::of(self.function))
        })
    }
}

fn follow(graph: &Graph<'_>, mut heuristic: impl Heuristic, trace: Option<&mut Vec<Choice>>) -> Plan {
    let timetable = match trace {
        Some(choices) => Scheduler::new(graph).complete(&mut trace::Traced { heuristic, choices }),
        None => Scheduler::new(graph).complete(&mut heuristic),
    };
    Plan { order: timetable.order, cycles: timetable.cycles }
}

/// Puts every block that is not software-pipelined in the order that `algorithm` gives it.
pub(crate) fn reorder(function: &mut Function<'_>, algorithm: Algorithm) {
    reorder_within(function, algorithm, Ceiling::Unlimited);
}

/// The same, but for the blocks whose pressure would then be above `ceiling`.
pub(crate) fn reorder_within(function: &mut Function<'_>, algorithm: Algorithm, ceiling: Ceiling) {
    let planner = Planner::of_valid(function);
    let plan = |block: BlockId| {
        let plan = planner.plan(block, algorithm);
        if !planner.exceeds(block, &plan.order, ceiling) {
            return plan;
        }
        log::debug!("{block:?} keeps its order: the {algorithm} algorithm's is above the ceiling {ceiling:?}");
        Plan { order: plan.cycles.indices().collect(), cycles: (0..).take(plan.order.len()).collect() }
    };
    let blocks = function.plain_blocks().into_iter();
    let plans: Vec<_> = blocks.map(|block| (block, plan(block))).collect();
    function.mark_ordered();
    for (block, plan) in plans {
        list::arrange(&mut function[block].insts, &plan.order, &plan.cycles.raw);
    }
}
