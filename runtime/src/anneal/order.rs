//! Simulated annealing over the orders of one region.

use super::moves::Sequence;
use super::pressure_cost::PressureCost;
use super::slack::LateRun;
use crate::cost::{CYCLE, Cost, InOrderSimulator, Region};
use crate::graph::{Graph, Node};
use crate::random::Random;

/// At the start, a move that is worse by this much is kept half of the time. It falls evenly to nothing. It is
/// less than an issue slot, so the search mostly drifts among equal orders, and gives up a cycle one time in 256.
const HEAT: Cost = CYCLE / 8;

/// The steps that a move counts for, beside the instructions that it runs again.
const STEPS_PER_MOVE: u64 = 4;

/// The best order of `graph` that `steps` of search find. It costs no more than the order that the graph has.
pub(super) fn anneal(
    region: &Region,
    graph: &Graph<'_>,
    simulator: &mut InOrderSimulator<'_>,
    mut pressure: Option<PressureCost<'_>>,
    mut late: Option<LateRun<'_>>,
    steps: u64,
    seed: u64,
) -> Vec<Node> {
    let (mut sequence, mut random) = (Sequence::new(graph, &region.movable), Random(seed));
    let mut cost =
        simulator.cost() + pressure.as_ref().map_or(0, PressureCost::cost) + late.as_ref().map_or(0, LateRun::cost);
    let mut best = (cost, sequence.order.clone());
    let (mut spent, mut saved_at) = (0, 0);
    while let Some(left) = simulator.steps().and_then(|run| steps.checked_sub(run + spent)) {
        let window = sequence.step(&mut random);
        spent += STEPS_PER_MOVE + window.len() as u64;
        if window.is_empty() {
            continue;
        }
        // Metropolis's rule, with the dice thrown first: this is the most that the move may cost and still be kept.
        let tolerated = cost + random.exponential(HEAT * left as Cost / steps as Cost);
        let spills = pressure.as_mut().map_or(0, |pressure| pressure.attempt(&sequence.order, window.clone()));
        let mut attempted = spills + simulator.attempt(&sequence.order, window.clone());
        attempted += late.as_mut().map_or(0, |late| late.attempt(&sequence.order, window.clone()));
        if attempted <= tolerated {
            simulator.accept(&sequence.order);
            cost = attempted;
        } else {
            sequence.undo(window);
            simulator.reject(&sequence.order);
            if let Some(pressure) = &mut pressure {
                pressure.reject();
            }
        }
        late.iter_mut().for_each(|late| late.settle(&sequence.order, attempted <= tolerated));
        // Copying a long order at each gain would take longer than finding them.
        if cost < best.0 && spent - saved_at >= sequence.order.len() as u64 / 8 {
            best.1.copy_from_slice(&sequence.order);
            (best.0, saved_at) = (cost, spent);
        }
    }
    if cost < best.0 { sequence.order } else { best.1 }
}
