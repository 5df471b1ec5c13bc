//! Proposes stages for the instructions of a loop.
//!
//! Stalls gather at the two ends of a plain trip: at its top everything waits for loads, and at its end only the last
//! results are left. A cut pays if it puts one of these beside work that does not depend on it, and costs a register for
//! each value that crosses it. No one rule finds the best cut, so a few cheap ones each make their proposals.

use super::body::Body;

/// The stage of each instruction of a [`Body`].
pub(super) type Stages = Vec<u8>;

/// A third stage triples the code. That pays only in a loop so short that one chain of latencies is all there is.
const SHORT: usize = 24;

/// Every proposal that the dependences allow, each once.
pub(super) fn proposals(body: &Body) -> Vec<Stages> {
    let count = body.insts.len();
    let (earliest, latest) = (earliest(body), latest(body));
    let is_load = |at: usize| body.insts[at].memory.as_ref().is_some_and(|access| !access.is_store);
    let length = earliest.iter().copied().max().unwrap_or(0);
    let by_time = |times: &[u32], cuts: &[u32]| -> Stages {
        times.iter().map(|&time| cuts.iter().filter(|&&eighths| 8 * time > eighths * length).count() as u8).collect()
    };
    let by_position = |eighths: usize| -> Stages { (0..count).map(|at| u8::from(8 * at >= eighths * count)).collect() };
    let loads_first = |stages: Stages| -> Stages {
        stages.iter().enumerate().map(|(at, stage)| if is_load(at) { 0 } else { stage + 1 }).collect()
    };

    let mut proposals =
        vec![loads_first(vec![0; count]), by_time(&latest, &[4]), by_time(&earliest, &[4]), by_time(&latest, &[6])];
    if count <= SHORT {
        proposals.extend([by_time(&latest, &[3, 5]), loads_first(by_time(&latest, &[5]))]);
    } else {
        // A long body is mostly several chains, written one after another. A cut in its text keeps few values live.
        proposals.extend([
            by_time(&latest, &[1]),
            by_time(&earliest, &[7]),
            by_position(1),
            by_position(4),
            by_position(7),
        ]);
    }
    let mut valid: Vec<Stages> = Vec::new();
    for stages in proposals.into_iter().filter_map(|stages| mended(body, stages)) {
        valid.extend((!valid.contains(&stages)).then_some(stages));
    }
    valid
}

/// The first cycle in which each instruction could issue, given units enough.
fn earliest(body: &Body) -> Vec<u32> {
    let mut times = vec![0; body.insts.len()];
    for edge in body.edges.iter().filter(|edge| edge.distance == 0 && edge.earlier < edge.later) {
        times[edge.later] = times[edge.later].max(times[edge.earlier] + edge.latency);
    }
    times
}

/// The last such cycle that does not lengthen the trip.
fn latest(body: &Body) -> Vec<u32> {
    let mut times = vec![earliest(body).into_iter().max().unwrap_or(0); body.insts.len()];
    for edge in body.edges.iter().rev().filter(|edge| edge.distance == 0 && edge.earlier < edge.later) {
        times[edge.earlier] = times[edge.earlier].min(times[edge.later].saturating_sub(edge.latency));
    }
    times
}

/// `stages`, with instructions made earlier until every dependence holds. `None` if that leaves only one stage.
///
/// The kernel has the later stages first. So an instruction may be as many stages after one that depends on it as there
/// are iterations between them.
fn mended(body: &Body, mut stages: Stages) -> Option<Stages> {
    *stages.last_mut()? = 0;
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for edge in body.edges.iter().rev() {
            let most = u32::from(stages[edge.later]) + edge.distance;
            if u32::from(stages[edge.earlier]) > most {
                (stages[edge.earlier], is_settled) = (most as u8, false);
            }
        }
    }
    stages.contains(&1).then_some(stages)
}
