//! Which lanes hold something that may still be read.

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::RegSet;
use smallvec::SmallVec;

use super::{Cfg, Lane, Lanes};
use crate::code::{Block, BlockId, Flow, Function, Part, Value};

/// The lanes that are live at each end of each block.
///
/// A guard's failure keeps a [`Merge`](crate::code::Role::Merge) operand and whatever a call destroys. A pipelined
/// block needs all of its `reads` and then overwrites all of its `writes`. The function's outputs are live where
/// control runs off its last block. Preserved registers are not live unless something reads them.
#[derive(Clone, Debug)]
pub struct Liveness {
    lanes: Lanes,
    live_in: IndexVec<BlockId, Sorted>,
    live_out: IndexVec<BlockId, Sorted>,
}

/// Lanes in rising order.
type Sorted = SmallVec<[Lane; 16]>;

/// The lanes that are live at one point.
#[derive(Clone, Copy, Debug)]
pub struct LiveSet<'a> {
    numbering: &'a Lanes,
    sorted: &'a [Lane],
}

/// What one block does to a lane first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Touch {
    Read,
    Overwritten,
    /// The caller reads it after the block.
    Wanted,
}

impl Liveness {
    /// The liveness of `function`, in time proportional to the code and the answer.
    pub fn of(function: &Function<'_>) -> Self {
        Self::with_cfg(function, &Cfg::of(function))
    }

    /// The same, for a caller that has the graph already.
    pub fn with_cfg(function: &Function<'_>, cfg: &Cfg) -> Self {
        let empty = index_vec![Sorted::new(); function.blocks.len()];
        let mut liveness = Self { lanes: Lanes::of(function), live_in: empty.clone(), live_out: empty };
        let mut overwrites: IndexVec<BlockId, Option<Lane>> = index_vec![None; function.blocks.len()];
        let mut pending = Vec::new();
        // One lane at a time, walk back from its reads as far as its writes. Lanes come in rising order, so each set
        // stays sorted, and holds this lane exactly if it is the last.
        for touches in first_touches(function, &liveness.lanes).chunk_by(|left, right| left.0 == right.0) {
            let lane = touches[0].0;
            let add = |set: &mut Sorted| (set.last() != Some(&lane)).then(|| set.push(lane)).is_some();
            for &(_, touch, block) in touches {
                match touch {
                    Touch::Read => {
                        add(&mut liveness.live_in[block]);
                        pending.extend(cfg.predecessors(block));
                    }
                    Touch::Overwritten => overwrites[block] = Some(lane),
                    Touch::Wanted => pending.push(block),
                }
            }
            // The lane is live out of each pending block, and into it unless the block overwrites it.
            while let Some(block) = pending.pop() {
                let passes = add(&mut liveness.live_out[block]) && overwrites[block] != Some(lane);
                if passes && add(&mut liveness.live_in[block]) {
                    pending.extend(cfg.predecessors(block));
                }
            }
        }
        liveness
    }

    /// The numbering that the sets follow.
    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// What is live at the start of `block`.
    pub fn live_in(&self, block: BlockId) -> LiveSet<'_> {
        LiveSet { numbering: &self.lanes, sorted: &self.live_in[block] }
    }

    /// What is live at the end of `block`, on any edge.
    pub fn live_out(&self, block: BlockId) -> LiveSet<'_> {
        LiveSet { numbering: &self.lanes, sorted: &self.live_out[block] }
    }
}

impl<'a> LiveSet<'a> {
    /// Its lanes, sorted.
    pub fn lanes(self) -> &'a [Lane] {
        self.sorted
    }

    /// Whether `lane` is live.
    pub fn contains(self, lane: Lane) -> bool {
        self.sorted.binary_search(&lane).is_ok()
    }

    /// Whether any lane of `part` is live. Its value, fixed or not, must be older than the analysis.
    pub fn overlaps(self, part: Part) -> bool {
        self.numbering.of_part(part).any(|lane| self.contains(lane))
    }

    /// The live register units.
    pub fn units(self) -> RegSet {
        self.sorted.iter().map_while(|&lane| Lanes::unit(lane)).collect()
    }

    /// Each live lane of the values that have no register, sorted.
    pub fn parts(self) -> impl Iterator<Item = Part> + 'a {
        self.sorted.iter().filter_map(|&lane| self.numbering.part(lane))
    }

    /// The values without a register that have a live lane, sorted.
    pub fn values(self) -> impl Iterator<Item = Value> + 'a {
        let mut last = None;
        self.parts().map(|part| part.value).filter(move |&value| last.replace(value) != Some(value))
    }
}

/// The first thing that each block does to each lane, sorted by lane. Lanes that no block reads first are left out.
fn first_touches(function: &Function<'_>, lanes: &Lanes) -> Vec<(Lane, Touch, BlockId)> {
    let mut touches = Vec::new();
    let mut touched_in: IndexVec<Lane, Option<BlockId>> = index_vec![None; lanes.count()];
    let mut is_global: IndexVec<Lane, bool> = index_vec![false; lanes.count()];
    for block in function.layout() {
        let mut record = |lane: Lane, touch: Touch| {
            if touch == Touch::Wanted || touched_in[lane].replace(block) != Some(block) {
                is_global[lane] |= touch != Touch::Overwritten;
                touches.push((lane, touch, block));
            }
        };
        visit(function, &function[block], lanes, &mut record);
        if function[block].next.is_none() && function[block].falls_through() {
            for lane in function.outputs.iter().flat_map(|&value| lanes.of_part(function.whole(value))) {
                record(lane, Touch::Wanted);
            }
        }
    }
    touches.retain(|&(lane, ..)| is_global[lane]);
    touches.sort_unstable_by_key(|&(lane, ..)| lane);
    touches
}

/// Reports what `block` reads and overwrites, in order.
fn visit(function: &Function<'_>, block: &Block, lanes: &Lanes, record: &mut impl FnMut(Lane, Touch)) {
    if let Some(pipelined) = &block.pipelined {
        for (values, touch) in [(&pipelined.reads, Touch::Read), (&pipelined.writes, Touch::Overwritten)] {
            for lane in values.iter().flat_map(|&value| lanes.of_part(function.whole(value))) {
                record(lane, touch);
            }
        }
        return;
    }
    for inst in &block.insts {
        for lane in inst.inputs().flat_map(|input| lanes.of_part(input.part)) {
            record(lane, Touch::Read);
        }
        for lane in inst.outputs().flat_map(|output| lanes.of_part(output.part)) {
            record(lane, Touch::Overwritten);
        }
        if let (Flow::Call(destroyed), None) = (&inst.flow, inst.guard) {
            for unit in destroyed.iter() {
                record(Lanes::of_unit(unit), Touch::Overwritten);
            }
        }
    }
}
