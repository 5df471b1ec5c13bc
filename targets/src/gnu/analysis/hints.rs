//! What comments in a loop of one block say of it, in the words of linear assembly: `.trip 64` and `.no_mdep`.

use crate::gnu::body::{Block, BlockId, Body};
use crate::gnu::source::{Source, ids, word};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hints {
    /// How often it usually runs. That only weighs its cycles against its size, so a wrong count does no harm.
    pub trips: Option<u32>,
    /// Whether it is promised that none of its accesses overlaps another, unless their addresses show it.
    pub is_independent: bool,
}

impl Hints {
    /// Those of the block `id`; none unless that is a loop.
    pub fn of(source: &Source<'_>, body: &Body, id: BlockId) -> Self {
        let (Block { head, end, .. }, mut hints) = (&body.blocks[id], Self::default());
        for item in ids(head.start..*end).filter(|_| body.successors(id).any(|next| next == id)) {
            let comments = source[item].comments().to_ascii_lowercase();
            match word(comments.trim_start_matches(|mark: char| mark != '.' && !mark.is_ascii_alphanumeric())) {
                (".trip", count) => {
                    hints.trips = word(count.trim_ascii_start()).0.parse().ok().filter(|&count| count > 0)
                }
                (".no_mdep", _) => hints.is_independent = true,
                _ => {}
            }
        }
        hints
    }
}
