//! Keeps literals and short branches within reach.
//!
//! Code that grows or moves can leave a label too far from the instruction that names it. The family may know a way to
//! [relax](crate::gnu::quirks::Quirks::relax) that. Where it does not, or the reference belongs to text that is not
//! rewritten, the routine that is in the way stays as it was. All distances are upper bounds, since the assembler
//! chooses among encodings of several sizes.

mod map;
pub(crate) mod sizes;

use index_vec::IndexVec;

use self::map::Map;
use super::Piece;
use crate::gnu::Context;
use crate::gnu::source::ItemId;

/// Each island can push other literals out of reach. After so many rounds, routines stay as they were instead.
const ROUNDS: usize = 12;

/// The references of one routine that may not reach.
pub(crate) struct Strain<'a> {
    /// The position of each among the pieces, with its statement.
    pub references: &'a [(usize, ItemId)],
    /// Where each piece starts, and where the last ends.
    pub offsets: &'a [u64],
    routine: usize,
    /// How many labels have been made in the file.
    labels: &'a mut usize,
}

impl Strain<'_> {
    /// A new label, with its number.
    pub fn label(&mut self, context: Context<'_>) -> (usize, String) {
        *self.labels += 1;
        (*self.labels, context.labels.name(context.source.routines[self.routine].items.start, 'r', *self.labels))
    }
}

/// Relaxes the `rewritten` routines. Returns those that had to be given up, each with the line of a reference.
pub(crate) fn keep_in_reach(
    context: Context<'_>,
    rewritten: &mut [Option<Vec<Piece>>],
    can_grow: impl Fn(usize) -> bool,
) -> Vec<(usize, usize)> {
    let source = context.source;
    let sizes: IndexVec<ItemId, u32> = source.items.indices().map(|id| sizes::at_most(context, id)).collect();
    let (mut labels, mut abandoned) = (0, Vec::new());
    for round in 0.. {
        let map = Map::of(context, &sizes, rewritten);
        let mut failures = map.strained_elsewhere(rewritten);
        let mut is_settled = failures.is_empty();
        for (routine, pieces) in rewritten.iter_mut().enumerate() {
            let Some(pieces) = pieces else { continue };
            let strained = map.strained(routine, pieces);
            if let Some(&(_, item)) = strained.first() {
                is_settled = false;
                let strain =
                    Strain { references: &strained, offsets: map.offsets(routine), routine, labels: &mut labels };
                let relaxed =
                    (round < ROUNDS && can_grow(routine)).then(|| context.core.quirks.relax(context, pieces, strain));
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
