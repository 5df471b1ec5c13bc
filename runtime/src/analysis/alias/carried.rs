//! Dependences through memory within the iterations of a loop, and between them.

use super::{Addresses, Conflict, Reference};
use crate::code::{Function, Inst};

/// How many iterations apart accesses are compared. No kernel that is worth having keeps more than this in progress:
/// it would take a 48-cycle iteration, the longest that the shipped loop buffers hold, at an interval of one.
const HORIZON: usize = 48;

/// Makes the instruction at `later`, in the iteration `distance` on, wait `latency` cycles for the one at `earlier`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dependence {
    pub earlier: usize,
    pub later: usize,
    pub latency: i32,
    pub distance: u32,
    pub conflict: Conflict,
}

/// For each ordered pair of references in the loop `body`, the nearest iteration in which they conflict. That implies
/// the farther ones, since the iterations of one instruction issue in order.
pub(crate) fn loop_dependences(function: &Function<'_>, body: &[Inst]) -> Vec<Dependence> {
    // Run the body over and over. The first iteration starts from nothing but symbols, so what holds between it and a
    // later one holds between any two that are as far apart.
    let mut addresses = Addresses::new(function);
    let mut run = || -> Vec<(usize, Reference<'_>)> {
        body.iter().enumerate().filter_map(|(position, inst)| Some((position, addresses.step(inst)?))).collect()
    };
    let iterations: Vec<_> = (0..=HORIZON).map(|_| run()).collect();

    let mut dependences = Vec::new();
    for &(earlier, first) in &iterations[0] {
        for (index, &(later, last)) in iterations[HORIZON].iter().enumerate() {
            let conflict_at =
                |distance: usize| Some((distance, first.conflict(function, iterations[distance][index].1)?));
            let nearest = (usize::from(later <= earlier)..=HORIZON).find_map(conflict_at);
            // Accesses that move through one array may yet meet beyond the horizon.
            let may_meet = have_one_base(first, last) && first.conflicts_if_overlapping(function, last);
            if let Some((distance, conflict)) = nearest.or(may_meet.then_some((HORIZON + 1, Conflict::MustAlias))) {
                let (latency, distance) = (first.latency(last), distance as u32);
                dependences.push(Dependence { earlier, later, latency, distance, conflict });
            }
        }
    }
    dependences
}

fn have_one_base(first: Reference<'_>, second: Reference<'_>) -> bool {
    let (Reference::Access(_, Some(from)), Reference::Access(_, Some(to))) = (first, second) else { return false };
    from.base == to.base
}
