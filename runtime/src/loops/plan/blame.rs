//! Says why a search gave no kernel.

use crate::code::Inst;
use crate::loops::{Obstacle, Pipeline, Refusal};
use crate::modulo::{self, Failure, Report};

/// Why the modulo scheduler refused `body`, in the terms of the loop's author.
pub(super) fn blame(body: &[Inst], report: &Report, refusal: modulo::Refusal, asked: Pipeline) -> Refusal {
    let at = |obstacle, inst: Option<&Inst>| inst.map_or(Refusal::from(obstacle), |inst| Refusal::at(obstacle, inst));
    let bounds = &report.bounds;
    let mut cycle = bounds.cycle.iter().filter_map(|&position| body.get(position));
    let last_failure = report.attempts.last().and_then(|attempt| attempt.failure);
    match (refusal, bounds.conflict) {
        (modulo::Refusal::Empty, _) => Obstacle::Empty.into(),
        (modulo::Refusal::TooLarge(limit), _) => Obstacle::TooLarge(limit).into(),
        (modulo::Refusal::Instruction(position), _) => at(Obstacle::Encoding, body.get(position)),
        _ if matches!(last_failure, Some(Failure::Registers(_))) => Obstacle::Registers.into(),
        _ if asked != Pipeline::Best => Obstacle::NotFound.into(),
        // No interval below that of the plain loop was found, so the greater of the two bounds is to blame.
        _ if !bounds.recurrence.exceeds(bounds.resource) => Obstacle::Busy.into(),
        (_, Some(conflict)) => {
            let obstacle = Obstacle::of_conflict(conflict);
            // A store is named if there is one. Volatile loads make a cycle without.
            let accesses = cycle.filter_map(|inst| Some((inst, inst.memory.as_ref()?)));
            at(obstacle, accesses.min_by_key(|(_, access)| !access.is_store).map(|(inst, _)| inst))
        }
        (_, None) => at(Obstacle::Recurrence, cycle.find(|inst| inst.source().is_some())),
    }
}
