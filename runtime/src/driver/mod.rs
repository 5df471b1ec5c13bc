//! Runs the phases, and keeps the best checked result.

mod candidate;
mod options;
mod portfolio;
mod report;
#[cfg(test)]
mod tests;
mod unchanged;

use std::borrow::Cow;

pub use options::{Options, Pressure};
pub use report::{BlockReport, RegisterReport, Strategy};

use crate::analysis::{Cfg, Liveness, split_webs};
use crate::check::{Fault, Violation, check};
use crate::code::{Function, validate};
use crate::cost::Cost;
use crate::loops::{self, LoopReport, Pipeline};
use crate::{Described, Error, Frame, Lowering, allocate};
use candidate::Candidate;

/// A checked result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule<'m> {
    /// The code: every value has a register, and every instruction a cycle and its units.
    pub function: Function<'m>,
    /// What the code needs of the stack frame.
    pub frame: Frame,
    /// How the order of its blocks was found.
    pub strategy: Strategy,
    /// The cycles and the registers of each block, in the order of the code.
    pub blocks: Vec<BlockReport>,
    /// What became of each innermost loop.
    pub loops: Vec<LoopReport>,
    /// Why the checker refused other candidates. Each is a fault in Pipewright or in the [`Lowering`].
    pub refused: Vec<Violation>,
    /// Its [cost](crate::cost::of), by the probabilities of the input's branches.
    #[doc(hidden)]
    pub cost: Cost,
}

/// Schedules `function` and gives its values registers, adding only what the description provides.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule<'m>(function: &Function<'m>, options: &Options) -> Result<Schedule<'m>, Error> {
    schedule_with(function, options, &Described)
}

/// Like [`schedule`], with `lowering` to write the copies, spills, loop control and frame.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule_with<'m>(
    function: &Function<'m>,
    options: &Options,
    lowering: &dyn Lowering,
) -> Result<Schedule<'m>, Error> {
    validate(function)?;
    let source = with_all_inputs(function);
    let mut driver = Driver { options, lowering, refused: Vec::new() };

    let mut plain = Function::clone(&source);
    let cfg = Cfg::of(&plain);
    cfg.record_guesses(&mut plain);
    split_webs(&mut plain);
    let as_written = Some(plain.clone());
    allocate::coalesce(&mut plain);

    let mut reports = Vec::new();
    let mut winner = None;
    if !cfg.loops().is_empty() {
        (winner, reports) = driver.with_loops_pipelined(&source, &plain);
    }
    let Candidate { function, frame, strategy, cost } = match winner {
        Some(winner) => winner,
        None => driver.best_checked(&source, plain, as_written)?,
    };
    let blocks = report::blocks(&source, &function);
    Ok(Schedule { function, frame, strategy, blocks, loops: reports, refused: driver.refused, cost })
}

/// `function`, with every value that it reads before writing among its inputs.
fn with_all_inputs<'a, 'm>(function: &'a Function<'m>) -> Cow<'a, Function<'m>> {
    let mut declared = function.inputs.clone();
    declared.sort_unstable();
    let mut complete = Cow::Borrowed(function);
    for value in Liveness::of(function).live_in(Function::ENTRY).values() {
        if declared.binary_search(&value).is_err() {
            complete.to_mut().inputs.push(value);
        }
    }
    complete
}

struct Driver<'a> {
    options: &'a Options,
    lowering: &'a dyn Lowering,
    refused: Vec<Violation>,
}

impl Driver<'_> {
    /// The best result in which some loop is pipelined or reshaped, if there is one, and what became of each loop.
    fn with_loops_pipelined<'m>(
        &mut self,
        source: &Function<'m>,
        plain: &Function<'m>,
    ) -> (Option<Candidate<'m>>, Vec<LoopReport>) {
        let settings = loops::Settings {
            algorithm: self.options.pipeline,
            interruptible: self.options.interruptible,
            effort: self.options.effort,
        };
        let mut reshaped = None;
        if settings.algorithm != Pipeline::Off {
            let mut prepared = plain.clone();
            loops::prepare(&mut prepared, self.lowering);
            reshaped = self.passes(source, &prepared).then_some(prepared);
        }
        let mut pipelined = reshaped.as_ref().unwrap_or(plain).clone();
        let mut reports = loops::pipeline(&mut pipelined, self.lowering, &settings);
        let reference = reshaped.as_ref().unwrap_or(source);

        if reports.iter().any(|report| report.outcome.is_ok()) {
            if let Some(winner) = self.attempt(reference, pipelined) {
                return (Some(winner), reports);
            }
            reports.iter_mut().for_each(abandon);
        }
        let reshaped = reshaped.filter(|prepared| prepared.layout().ne(plain.layout()));
        (reshaped.and_then(|prepared| self.attempt(&prepared, prepared.clone())), reports)
    }

    /// Like [`Self::best_checked`], where there is something to fall back on.
    fn attempt<'m>(&mut self, reference: &Function<'m>, function: Function<'m>) -> Option<Candidate<'m>> {
        let candidates = portfolio::candidates(function, None, self.options, self.lowering).ok()?;
        self.first_checked(reference, candidates)
    }

    /// The cheapest candidate for `function` that the checker finds equal to `reference`.
    fn best_checked<'m>(
        &mut self,
        reference: &Function<'m>,
        function: Function<'m>,
        as_written: Option<Function<'m>>,
    ) -> Result<Candidate<'m>, Error> {
        let candidates = portfolio::candidates(function, as_written, self.options, self.lowering)?;
        let winner = self.first_checked(reference, candidates);
        winner.ok_or_else(|| self.refused.pop().map_or(Error::NotProvided("a candidate"), Error::Refused))
    }

    fn first_checked<'m>(&mut self, reference: &Function<'m>, candidates: Vec<Candidate<'m>>) -> Option<Candidate<'m>> {
        let mut winner = candidates.into_iter().find(|candidate| self.passes(reference, &candidate.function))?;
        self.options.tamper.iter().for_each(|tamper| tamper.0(reference, &mut winner.function));
        Some(winner)
    }

    /// Runs the checker, and keeps its objection unless that is a repeat, or no fault of the result.
    fn passes(&mut self, reference: &Function<'_>, result: &Function<'_>) -> bool {
        let Err(violation) = check(reference, result) else { return true };
        if violation.fault != Fault::TooLong && !self.refused.contains(&violation) {
            self.refused.push(violation);
        }
        false
    }
}

/// Records that a loop stays plain after all, because the function round its kernel could not be completed.
fn abandon(report: &mut LoopReport) {
    if report.outcome.is_ok() {
        report.outcome = Err(loops::Obstacle::Abandoned.into());
    }
}
