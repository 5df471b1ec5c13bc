//! Keeps literals and short branches within reach.
//!
//! Code that grows or moves can leave a literal too far from its load. The load then gets a copy on an *island*, put
//! where the branch over it runs least often. A `cbz` that falls short becomes its opposite over a long branch. Where
//! neither helps, or the reference belongs to text that is not rewritten, the routine that is in the way stays as it
//! was. All distances are upper bounds, since the assembler chooses the width of Thumb instructions.

mod map;
mod relax;
mod sizes;

use index_vec::IndexVec;

use self::map::Map;
use self::relax::Relaxer;
use super::Piece;
use crate::arm::Context;
use crate::arm::source::ItemId;

/// Each island can push other literals out of reach. After so many rounds, routines stay as they were instead.
const ROUNDS: usize = 12;

/// Relaxes the `rewritten` routines. Returns those that had to be given up, each with the line of a reference.
pub(in crate::arm) fn keep_in_reach(context: Context<'_>, rewritten: &mut [Option<Vec<Piece>>]) -> Vec<(usize, usize)> {
    let source = context.source;
    let sizes: IndexVec<ItemId, u32> = source.items.indices().map(|id| sizes::at_most(context, id)).collect();
    let (mut relaxer, mut abandoned) = (Relaxer::new(context), Vec::new());
    for round in 0.. {
        let map = Map::of(context, &sizes, rewritten);
        let mut failures = map.strained_elsewhere(rewritten);
        let mut is_settled = failures.is_empty();
        for (routine, pieces) in rewritten.iter_mut().enumerate() {
            let Some(pieces) = pieces else { continue };
            let strained = map.strained(routine, pieces);
            if let Some(&(_, item)) = strained.first() {
                is_settled = false;
                let relaxed = (round < ROUNDS).then(|| relaxer.relax(routine, pieces, map.offsets(routine), &strained));
                failures.extend(relaxed.unwrap_or(Err(item)).err().map(|item| (routine, item)));
            }
        }
        if is_settled {
            break;
        }
        let given_up = failures.into_iter().filter(|&(routine, _)| rewritten[routine].take().is_some());
        abandoned.extend(given_up.map(|(routine, item)| (routine, source[item].line)));
    }
    abandoned
}

/// The greatest distance at which the instruction `mnemonic` can have its label, if that is short.
fn range(mnemonic: &str, is_thumb: bool) -> Option<u64> {
    let name = mnemonic.to_ascii_lowercase();
    let starts = |prefix: &str| name.starts_with(prefix);
    // In divided syntax the size comes after any condition.
    let is_narrow = || {
        name.ends_with(['d', 'h'])
            || name.contains("sb")
            || starts("ldrd")
            || starts("ldrsh")
            || starts("ldrh") && name.len() != 5
    };
    Some(match () {
        _ if starts("cb") => 126,
        _ if starts("b") || starts("mov") || starts(".") => return name.ends_with(".n").then_some(250),
        _ if starts("adrl") && name.len() != 5 => 65_000,
        _ if starts("adr") && !is_thumb => 1020,
        _ if starts("ldr") && is_narrow() && !is_thumb => 252,
        _ if (starts("ldr") && !starts("ldrd") || starts("adr")) && !name.ends_with(".n") => 4092,
        _ => 1020,
    })
}
