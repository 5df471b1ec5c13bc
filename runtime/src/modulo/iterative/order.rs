//! The order in which operations are placed.
//!
//! As in swing modulo scheduling, it starts with the tightest recurrence and grows outwards, so that each operation
//! can be put next to a neighbour and lifetimes stay short. The least mobile of the neighbours goes first.

use index_vec::{IndexVec, index_vec};

use crate::modulo::body::OpId;
use crate::modulo::context::IiContext;
use crate::random::Random;

/// A recurrence with this many cycles to spare is no harder to place than straight code, and gets no precedence.
const TIGHT: i32 = 3;

/// Every operation once. Up to `jitter` cycles are added to the mobility of each at random.
pub(super) fn swing(context: &IiContext<'_>, random: &mut Random, jitter: usize) -> Vec<OpId> {
    let (body, length) = (context.body, context.least_length());
    let mut neighbours: IndexVec<OpId, Vec<OpId>> = index_vec![Vec::new(); body.ops.len()];
    let flows =
        body.reads.iter().flat_map(|read| read.sources.iter().flatten().map(|source| (source.write.op, read.at.op)));
    for (from, to) in flows {
        neighbours[from].push(to);
        neighbours[to].push(from);
    }
    // The key: the cycles that the tightest recurrence through the operation has to spare, its mobility, and chance.
    let mut key = |op: OpId| {
        let others = body.ops.indices().filter(|&other| other != op);
        let slack = others.map(|other| -(context.min_dist(op, other) + context.min_dist(other, op))).min();
        let mobility = length - context.asap[op] - context.height[op];
        (
            slack.unwrap_or(i32::MAX).min(context.interval.min(TIGHT)),
            mobility + random.below(jitter + 1) as i32,
            random.next(),
        )
    };
    let keys: IndexVec<OpId, _> = body.ops.indices().map(&mut key).collect();

    let mut is_reached = index_vec![false; body.ops.len()];
    let (mut order, mut rest) = (Vec::new(), body.ops.indices().collect::<Vec<_>>());
    while let Some(next) = (0..rest.len()).min_by_key(|&index| (!is_reached[rest[index]], keys[rest[index]])) {
        let op = rest.swap_remove(next);
        for &other in &neighbours[op] {
            is_reached[other] = true;
        }
        order.push(op);
    }
    order
}
