//! How likely each branch is, and from that how often each block runs.
//!
//! Without a profile, the shape of the code is the evidence, as in Ball and Larus's "Branch prediction for free".
//! Each rule is in [`Frequencies::guess`]. A probability that the client [states](crate::code::Inst::taken) wins.
//!
//! Frequencies then flow forward from the entry. A loop multiplies what enters it by its trips, and its exits share
//! exactly what entered, so no equations have to be solved. A cycle with two entries is no loop: it counts once, and
//! what flows back round it is lost.

use index_vec::{IndexVec, index_vec};

use super::{Cfg, LoopId};
use crate::code::{Block, BlockId, Flow, Function, Inst};

/// The trips of a loop that holds another. Rows and passes are fewer than the elements within them.
const OUTER_TRIPS: u32 = 16;
/// The least trips that are guessed in a [leaf of one loop](is_single_loop_leaf). It lies between a program's 16 and a
/// kernel's 100, and was tuned on the kernels of the corpus.
const LEAF_TRIPS: u32 = 40;
/// The side that a rule prefers. Ball and Larus found such rules right 72% to 80% of the time.
const LIKELY: f32 = 0.8;
/// The condition for an inner loop. With [`LIKELY`] for its own test, 16 trips make it as hot as the loop around it.
const RARE: f32 = 0.08;
/// The way to a call that never returns. It is taken once in a whole run at most.
const NEGLIGIBLE: f32 = 0.001;
/// The most runs of a block in one call. It leaves room to multiply a frequency by a number of cycles.
const MAX_RUNS: f64 = (1 << 28) as f64;

/// Where control can go from a block; `None` is out of the function.
pub(super) type Target = Option<BlockId>;

/// The position of the branch or return of `block`. Once it is scheduled, what fills the delay slots comes after that.
fn terminator(block: &Block) -> Option<usize> {
    block.insts.iter().rposition(Inst::is_terminator)
}

/// The probability that the branch of `block` is said to have.
fn stated(block: &Block) -> Option<f32> {
    block.insts[terminator(block)?].probability
}

/// The two ways on from `block`, first that of its branch or return, if that has a condition.
pub(crate) fn fork(block: &Block) -> Option<[Target; 2]> {
    let taken = match block.insts[terminator(block)?].flow {
        Flow::Branch { target, .. } => Some(target),
        Flow::Return => None,
        _ => return None,
    };
    // The branches of a pipelined loop only repeat its kernel, which has its own count.
    (block.pipelined.is_none() && block.falls_through()).then_some([taken, block.next])
}

/// Whether `function` exists for the sake of one loop, as a filter or a checksum does: it calls nothing, and has one loop,
/// which is at least half of its code.
fn is_single_loop_leaf(function: &Function<'_>, cfg: &Cfg) -> bool {
    let [only] = cfg.loops().as_raw_slice() else { return false };
    let within: usize = only.blocks.iter().map(|&block| function[block].insts.len()).sum();
    2 * within >= function.insts().count() && !function.insts().any(|inst| matches!(inst.flow, Flow::Call(_)))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Frequencies {
    /// Where each block leads, with the probabilities. One without a [`fork`] never takes the first way.
    pub ways: IndexVec<BlockId, [(Target, f32); 2]>,
    /// How often each loop's header runs each time that the loop is entered.
    pub trips: IndexVec<LoopId, f32>,
    /// How often each block runs in one call.
    pub runs: IndexVec<BlockId, f64>,
}

/// What lies between a block and the end of its loop's trip, or of the function. The default is a plain return.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ahead {
    /// The most loops on one path.
    loops: u32,
    /// The branches on that path that can still avoid the first of them.
    conditions: u32,
    /// Whether there is any branch.
    forks: bool,
    /// Whether every path ends in a call that never returns.
    is_fatal: bool,
}

impl Frequencies {
    pub fn of(function: &Function<'_>, cfg: &Cfg) -> Self {
        let (ways, runs) =
            (index_vec![[(None, 0.0); 2]; function.blocks.len()], index_vec![0.0; function.blocks.len()]);
        let inner_trips =
            function.workload.trips().max(if is_single_loop_leaf(function, cfg) { LEAF_TRIPS } else { 0 });
        let trips = cfg.loops().iter().map(|natural| {
            let usual = if natural.is_innermost { inner_trips } else { OUTER_TRIPS };
            function[natural.header].expected_trips(usual)
        });
        let mut frequencies = Self { ways, trips: trips.collect(), runs };
        frequencies.predict(function, cfg);
        // An exit's share depends on how often a trip reaches it, which a first pass with even shares finds out.
        frequencies.propagate(function, cfg);
        if !cfg.loops().is_empty() {
            frequencies.follow_stated_exits(function, cfg);
            frequencies.propagate(function, cfg);
        }
        frequencies
    }

    /// The probability that `from` is followed by `to`.
    pub fn probability(&self, from: BlockId, to: Target) -> f64 {
        self.ways[from].iter().filter(|way| way.0 == to).map(|way| f64::from(way.1)).sum()
    }

    /// Gives every branch its probability. It works backwards, so that it knows what lies ahead on both sides.
    fn predict(&mut self, function: &Function<'_>, cfg: &Cfg) {
        let mut ahead: IndexVec<BlockId, Ahead> = index_vec![Ahead::default(); function.blocks.len()];
        for &id in cfg.order().iter().rev() {
            // The target of a back edge has not been visited, so nothing lies ahead there.
            let seen = |to: Target| to.map_or(Ahead::default(), |to| ahead[to]);
            let block = &function[id];
            let mut here = if let Some(sides) = fork(block) {
                let taken = stated(block).unwrap_or_else(|| self.guess(cfg, id, sides, sides.map(seen)));
                self.ways[id] = [(sides[0], taken), (sides[1], 1.0 - taken)];
                let [one, other] = sides.map(|to| if cfg.leaves_loop(id, to) { Ahead::default() } else { seen(to) });
                let conditions = one.max(other).conditions + u32::from(one.loops != other.loops);
                Ahead { conditions, forks: true, is_fatal: one.is_fatal && other.is_fatal, ..one.max(other) }
            } else {
                let next = if block.pipelined.is_some() { block.next } else { cfg.successors(id).first().copied() };
                self.ways[id][1] = (next, 1.0);
                seen(next)
            };
            here.is_fatal |= block.insts.iter().any(|inst| inst.is_fatal);
            // From outside, a loop is one step on the way to whatever follows it.
            if let Some(natural) = cfg.loop_headed_by(id) {
                let after = cfg.loops()[natural].exits.iter().map(|&(_, to)| seen(to).loops).max();
                here = Ahead { loops: 1 + after.unwrap_or(0), conditions: 0, forks: true, is_fatal: false };
            }
            ahead[id] = here;
        }
    }

    /// The probability that `block` goes to the first of its `sides`.
    fn guess(&self, cfg: &Cfg, block: BlockId, sides: [Target; 2], ahead: [Ahead; 2]) -> f32 {
        let around = cfg.loop_of(block);
        // The probability of one side by the first rule that singles it out, with that rule's rank.
        let by_rule = |side: usize| {
            let (this, other) = (ahead[side], ahead[1 - side]);
            let has_more_loops = this.loops > other.loops;
            Some(match around {
                _ if this.is_fatal && !other.is_fatal => (0, NEGLIGIBLE),
                // A loop is left once for all its trips, by one of its exits.
                Some(id) if cfg.leaves_loop(block, sides[side]) => {
                    (1, 1.0 / (self.trips[id].max(2.0) * cfg.loops()[id].exits.len().max(1) as f32))
                }
                // The test directly before a loop is mostly its own, which skips it if it has no trips.
                _ if has_more_loops && this.conditions == 0 => (2, LIKELY),
                // A further test says that an inner loop is wanted only in some case, as after a hit in a search. It
                // may still be hot. But the path that every trip takes is sure to be, and must not pay for a guess.
                Some(_) if has_more_loops && this.conditions == 1 => (2, RARE),
                // A function's first tests reject odd arguments, and its time goes to the calls that reach its loops.
                None if has_more_loops && other.loops == 0 => (2, LIKELY),
                // An early return deals with a special case.
                None if !this.forks && other.forks => (3, 1.0 - LIKELY),
                _ => return None,
            })
        };
        let opinions = [by_rule(0), by_rule(1).map(|(rank, fallen)| (rank, 1.0 - fallen))];
        opinions.into_iter().flatten().min_by_key(|&(rank, _)| rank).map_or(0.5, |(_, taken)| taken)
    }

    /// Where the client says how likely an exit is, the trips of its loop follow from that.
    fn follow_stated_exits(&mut self, function: &Function<'_>, cfg: &Cfg) {
        for (id, natural) in cfg.loops().iter_enumerated() {
            let is_stated = |from: BlockId| stated(&function[from]).is_some();
            let header = &function[natural.header];
            if header.usual_trips.is_none() && natural.exits.iter().any(|&(from, _)| is_stated(from)) {
                let leaving: f64 = natural.exits.iter().map(|&exit| self.exit_weight(natural.header, exit)).sum();
                self.trips[id] = header.trips.clamp(leaving.recip() as f32);
            }
        }
    }

    /// The probability that a trip of the loop at `header` ends by the edge `from`, `to`.
    fn exit_weight(&self, header: BlockId, (from, to): (BlockId, Target)) -> f64 {
        let reached = if self.runs[header] > 0.0 { (self.runs[from] / self.runs[header]).min(1.0) } else { 1.0 };
        (reached * self.probability(from, to)).max(1.0 / MAX_RUNS)
    }

    /// Finds the runs of every block in one pass. Those that were found before weigh the exits of each loop.
    fn propagate(&mut self, function: &Function<'_>, cfg: &Cfg) {
        let mut entries: IndexVec<BlockId, f64> = index_vec![0.0; function.blocks.len()];
        let mut runs = entries.clone();
        entries[Function::ENTRY] = 1.0;
        for &id in cfg.order() {
            // Every forward edge into it has been followed. What a back edge adds comes too late to count.
            let (block, entered) = (&function[id], entries[id]);
            let mut passes = entered;
            if let Some(natural) = cfg.loop_headed_by(id) {
                passes = (entered * f64::from(self.trips[natural])).min(MAX_RUNS);
                let exits = &cfg.loops()[natural].exits;
                let total: f64 = exits.iter().map(|&exit| self.exit_weight(id, exit)).sum();
                for &(from, to) in exits {
                    let Some(next) = to else { continue };
                    entries[next] += entered * self.exit_weight(id, (from, to)) / total;
                }
            }
            // A kernel repeats even where it is no natural loop: in the loop buffer, or as one of a ring of copies.
            let repeats = block.usual_trips.filter(|_| block.pipelined.is_some());
            runs[id] = repeats.map_or(passes, |repeats| (entered * f64::from(repeats)).min(MAX_RUNS));
            for (to, probability) in self.ways[id] {
                if let Some(next) = to.filter(|_| !cfg.leaves_loop(id, to)) {
                    entries[next] += passes * f64::from(probability);
                }
            }
        }
        self.runs = runs;
    }
}
