//! The cycle of dependences with the most latency for its distance.

use index_vec::{Idx, IndexVec, index_vec};

use super::Ratio;

/// A dependence between two nodes, with whatever the caller wants to know of it if it turns out to be on the cycle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arc<N, L> {
    pub from: N,
    pub to: N,
    pub latency: i32,
    pub distance: i32,
    pub label: L,
}

/// The greatest ratio of any cycle among `count` operations, and that cycle from its earliest operation on.
///
/// Each round asks for a cycle that is too slow for the ratio so far, and takes its ratio.
pub(crate) fn slowest<N: Idx, L: Copy>(count: usize, arcs: &[Arc<N, L>]) -> (Ratio, Vec<Arc<N, L>>) {
    let mut slowest = (Ratio::default(), Vec::new());
    while let Some(cycle) = too_slow(count, arcs, slowest.0) {
        let latency = cycle.iter().map(|arc| arc.latency).sum::<i32>();
        let distance = cycle.iter().map(|arc| arc.distance).sum::<i32>();
        // No interval suits a cycle within one iteration.
        if distance <= 0 {
            return (Ratio { cycles: u32::MAX, iterations: 1 }, cycle);
        }
        slowest = (Ratio::new(latency.unsigned_abs(), distance.unsigned_abs()), cycle);
    }
    slowest
}

/// A cycle that does not fit in `interval`, found by Bellman and Ford's method.
pub(crate) fn too_slow<N: Idx, L: Copy>(count: usize, arcs: &[Arc<N, L>], interval: Ratio) -> Option<Vec<Arc<N, L>>> {
    // Push each start as late as its dependences demand. Without such a cycle, that settles within `count` rounds.
    let mut starts: IndexVec<N, i64> = index_vec![0; count];
    let mut reached_by: IndexVec<N, Option<&Arc<N, L>>> = index_vec![None; count];
    let mut moved = None;
    for _ in 0..=count {
        moved = None;
        for arc in arcs {
            let latency = i64::from(arc.latency) * i64::from(interval.iterations);
            let start = starts[arc.from] + latency - i64::from(arc.distance) * i64::from(interval.cycles);
            if start > starts[arc.to] {
                (starts[arc.to], reached_by[arc.to], moved) = (start, Some(arc), Some(arc));
            }
        }
        moved?;
    }
    // The last node to move lies behind the cycle, so `count` steps back from it are sure to be on the cycle.
    let mut trail = std::iter::successors(moved, |arc| reached_by[arc.from]).skip(count);
    let last = trail.next()?;
    let mut cycle: Vec<_> = std::iter::once(last).chain(trail.take_while(|arc| arc.to != last.to)).copied().collect();
    cycle.reverse();
    let first = (0..cycle.len()).min_by_key(|&index| cycle[index].from)?;
    cycle.rotate_left(first);
    Some(cycle)
}
