//! Simulated annealing over the orders of one region.

use super::moves::Mover;
use super::pressure_cost::PressureCost;
use crate::cost::{CYCLE, Cost, InOrderSimulator, Region};
use crate::graph::{Graph, Node};
use crate::random::Random;

/// At the start, a move that is worse by this much is kept half of the time. It falls evenly to nothing.
const HEAT: Cost = CYCLE / 8;

/// The steps that a move counts for, beside the instructions that it runs again.
const STEPS_PER_MOVE: u64 = 4;

/// The best order of `graph` that `steps` of search find. It costs no more than the order that the graph has.
pub(super) fn anneal(
    region: &Region,
    graph: &Graph<'_>,
    simulator: &mut InOrderSimulator<'_>,
    mut load: Option<PressureCost<'_>>,
    steps: u64,
    seed: u64,
) -> Vec<Node> {
    let (mut mover, mut random) = (Mover::new(graph, &region.movable), Random(seed));
    let mut cost = simulator.cost() + load.as_ref().map_or(0, PressureCost::cost);
    let mut best = (cost, mover.order.clone());
    let (mut spent, mut saved_at) = (0, 0);
    while let Some(left) = simulator.steps().and_then(|run| steps.checked_sub(run + spent)) {
        let window = mover.step(&mut random);
        spent += STEPS_PER_MOVE + window.len() as u64;
        if window.is_empty() {
            continue;
        }
        let tolerated = cost + random.exponential(HEAT * left as Cost / steps as Cost);
        let spills = load.as_mut().map_or(0, |load| load.attempt(&mover.order, window.clone()));
        let attempted = spills + simulator.attempt(&mover.order, window.clone());
        if attempted <= tolerated {
            simulator.accept(&mover.order);
            cost = attempted;
        } else {
            mover.undo(window);
            simulator.reject(&mover.order);
            load.iter_mut().for_each(PressureCost::reject);
        }
        // Copying a long order at each gain would take longer than finding them.
        if cost < best.0 && spent - saved_at >= mover.order.len() as u64 / 8 {
            best.1.copy_from_slice(&mover.order);
            (best.0, saved_at) = (cost, spent);
        }
    }
    if cost < best.0 { mover.order } else { best.1 }
}
