//! Puts together the best order of each region, where the input has all its registers.
//!
//! Registers tie the blocks of a candidate together, so as a rule candidates are taken whole. If the order is all that is
//! free, each region is a choice of its own. It then keeps the input's order unless some candidate is quicker there, so
//! none gets slower for the sake of another, and the text changes only where that gains.

use rustc_hash::FxHashMap;

use super::candidate::Candidate;
use crate::analysis::Cfg;
use crate::code::{BlockId, Function, Origin};
use crate::cost::{self, Cost, Region};
use crate::machine::can_keep_order;
use crate::{Error, Lowering, list};

/// The best of `source` and of `candidates` in each region; `None` if more than the order is free.
pub(super) fn combined<'m>(
    source: &Function<'m>,
    candidates: &[Candidate<'m>],
    lowering: &dyn Lowering,
) -> Result<Option<Candidate<'m>>, Error> {
    let mut operands = source.insts().flat_map(|inst| &inst.operands);
    if !can_keep_order(source.machine) || operands.any(|operand| source.register(operand.part).is_none()) {
        return Ok(None);
    }
    let rivals: Vec<_> = candidates.iter().filter(|rival| is_only_reordered(source, &rival.function)).collect();
    let Some(mut combined) = rivals.first().copied().cloned() else { return Ok(None) };
    let source_costs = cost::by_block(source, lowering);
    for Region { blocks, .. } in Region::all(source, &Cfg::of(source)) {
        let gain = |rival: &Candidate<'m>| {
            blocks.iter().map(|&block| source_costs[block] - rival.by_block[block]).sum::<Cost>()
        };
        let best = rivals.iter().min_by_key(|rival| -gain(rival)).filter(|rival| gain(rival) > 0);
        // The result is named after the first algorithm that has a part in it.
        if let Some(best) = best.filter(|_| combined.strategy.algorithm.is_none() && !combined.strategy.is_searched) {
            combined.strategy = best.strategy;
        }
        for block in blocks {
            let places = places(best.map_or(source, |best| &best.function), block);
            combined.function[block].insts.sort_by_key(|inst| places.get(&inst.origin).copied());
            list::time_block(&mut combined.function, block)?;
        }
    }
    Ok(Some(combined))
}

/// Whether each block of `result` has just the instructions that it has in `source`, and their origins tell them apart.
fn is_only_reordered(source: &Function<'_>, result: &Function<'_>) -> bool {
    let has_the_same = |block: BlockId| {
        let (places, count) = (places(result, block), source[block].insts.len());
        places.len() == count
            && result[block].insts.len() == count
            && source[block].insts.iter().all(|inst| places.contains_key(&inst.origin))
    };
    source.layout().eq(result.layout()) && source.layout().all(has_the_same)
}

/// The position in `block` of the instruction of each origin.
fn places(function: &Function<'_>, block: BlockId) -> FxHashMap<Origin, usize> {
    function[block].insts.iter().enumerate().map(|(position, inst)| (inst.origin, position)).collect()
}
