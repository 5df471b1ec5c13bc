//! Runs the phases: every strategy proposes, one cost chooses, and the checker admits.
//!
//! | Module | Chooses |
//! |---|---|
//! | [`pipelining`] | which loops are reshaped and pipelined, if any |
//! | [`portfolio`] | for one such choice, among the ways to order the blocks, the input's own included |
//! | [`combine`] | for each region, among those ways, if the input has all its registers |
//! | [`candidate`] | nothing: it takes one order through allocation and scheduling, and prices it |

mod candidate;
mod combine;
mod options;
mod pipelining;
mod placements;
mod portfolio;
mod report;
#[cfg(test)]
mod tests;
mod unchanged;

use std::borrow::Cow;

pub use options::{Options, Pressure};
pub use placements::Placement;
pub use report::{BlockReport, RegisterReport, Strategy};

use crate::analysis::{Cfg, Liveness, split_webs};
use crate::assembly::Idiomatic;
use crate::check::{Fault, Violation, check};
use crate::code::{Function, oddity, validate};
use crate::cost::Cost;
use crate::loops::{LoopReport, Pipeline};
use crate::{Described, Error, Frame, Lowering, allocate, hoist};
use candidate::Candidate;

/// A result, which is checked unless the options say otherwise.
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

/// Schedules `function` and gives its values registers, adding only what the description provides: the classes of its
/// `provides` lines, or without any, the idioms of its calling convention. Those also give it a frame.
///
/// # Errors
///
/// If the function is malformed, or cannot be given registers.
pub fn schedule<'m>(function: &Function<'m>, options: &Options) -> Result<Schedule<'m>, Error> {
    if !Idiomatic::suits(function.machine) {
        return schedule_with(function, options, &Described);
    }
    let mut function = Cow::Borrowed(function);
    if function.stack.is_none() {
        function.to_mut().add_stack_pointer();
    }
    schedule_with(&function, options, &Idiomatic::default())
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
    let mut input = Input::of(function);
    // Without loops there is only one round of candidates, so it needs no copies of the forms from which it starts.
    let only_round = input.cfg.loops().is_empty().then(|| input.take_forms());
    let mut driver = Driver { input: &input, options, lowering, refused: Vec::new() };
    let winner = match only_round {
        Some(forms) => driver.plain_from(forms, Vec::new()),
        None => driver.best_with_loops(),
    };
    let winner = winner.map(|winner| driver.across_branches(winner));
    let is_at_fault = !driver.refused.is_empty() || winner.as_ref().is_err_and(Error::is_internal);
    let mistake = is_at_fault.then(|| oddity(function)).flatten();
    if mistake.is_some() {
        driver.refused.clear();
    }
    let winner = winner.map_err(|error| mistake.unwrap_or(error))?;

    let Checked { candidate: Candidate { mut function, frame, strategy, cost, .. }, reshaped, mut loops } = winner;
    tamper(options, reshaped.as_ref().unwrap_or(&input.source), &mut function);
    // The interval of a kernel that keeps its test is known only from its block.
    let has_reports = options.has_reports || loops.iter().any(|report| report.outcome.is_ok());
    let blocks = if has_reports { report::blocks(&input.source, &function) } else { Vec::new() };
    for overlap in
        loops.iter_mut().filter_map(|report| report.outcome.as_mut().ok()).filter(|overlap| overlap.interval == 0)
    {
        overlap.interval =
            blocks.iter().find(|report| report.block == overlap.kernel).map_or(0, |kernel| kernel.cycles);
    }
    Ok(Schedule { function, frame, strategy, blocks, loops, refused: driver.refused, cost })
}

/// Lets a test spoil a result that has passed the check.
fn tamper(_options: &Options, _source: &Function<'_>, _result: &mut Function<'_>) {
    #[cfg(feature = "tamper")]
    if let Some(tamper) = _options.tamper {
        tamper.0(_source, _result);
    }
}

/// The client's function, in the forms from which candidates start.
struct Input<'a, 'm> {
    /// What results are checked against.
    source: Cow<'a, Function<'m>>,
    cfg: Cfg,
    /// With a value for each web, and the probabilities by which all candidates are judged.
    as_written: Function<'m>,
    /// The same, without the copies that it can do without.
    plain: Function<'m>,
}

impl<'a, 'm> Input<'a, 'm> {
    fn of(function: &'a Function<'m>) -> Self {
        let source = with_all_inputs(function);
        let cfg = Cfg::of(&source);
        let mut as_written = Function::clone(&source);
        cfg.record_guesses(&mut as_written);
        split_webs(&mut as_written);
        let mut plain = as_written.clone();
        allocate::coalesce(&mut plain);
        Self { source, cfg, as_written, plain }
    }

    /// [`Self::plain`] and [`Self::as_written`], which are empty afterwards.
    fn take_forms(&mut self) -> [Function<'m>; 2] {
        [&mut self.plain, &mut self.as_written].map(|form| std::mem::replace(form, Function::new(form.machine)))
    }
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

/// A candidate that the checker has admitted.
struct Checked<'m> {
    candidate: Candidate<'m>,
    /// If it was checked in two steps, the function in between, whose loops have the shape that can be pipelined.
    reshaped: Option<Function<'m>>,
    loops: Vec<LoopReport>,
}

struct Driver<'a, 'm> {
    input: &'a Input<'a, 'm>,
    options: &'a Options,
    lowering: &'a dyn Lowering,
    refused: Vec<Violation>,
}

impl<'m> Driver<'_, 'm> {
    /// The best result in which every loop keeps its shape, for the reasons in `loops`.
    fn plain(&mut self, loops: Vec<LoopReport>) -> Result<Checked<'m>, Error> {
        self.plain_from([self.input.plain.clone(), self.input.as_written.clone()], loops)
    }

    fn plain_from(
        &mut self,
        [plain, as_written]: [Function<'m>; 2],
        loops: Vec<LoopReport>,
    ) -> Result<Checked<'m>, Error> {
        let candidate = self.best_checked(&self.input.source, plain, Some(as_written))?;
        Ok(Checked { candidate, reshaped: None, loops })
    }

    /// `winner`, with instructions [moved across its branches](hoist) if that makes it cheaper.
    fn across_branches(&mut self, mut winner: Checked<'m>) -> Checked<'m> {
        let is_searching = self.options.pressure == Pressure::Best;
        let hoisted = is_searching.then(|| hoist::hoisted(&winner.candidate.function, self.lowering)).flatten();
        let Some(function) = hoisted else { return winner };
        let rival = Candidate { function, by_block: Default::default(), ..winner.candidate }.priced(self.lowering);
        let source = winner.reshaped.as_ref().unwrap_or(&self.input.source);

        if rival.cost < winner.candidate.cost && self.admit(source, &rival.function).is_ok() {
            winner.candidate = rival;
        }
        winner
    }

    /// The cheapest candidate for `function` that the checker finds equal to `reference`.
    fn best_checked(
        &mut self,
        reference: &Function<'m>,
        function: Function<'m>,
        as_written: Option<Function<'m>>,
    ) -> Result<Candidate<'m>, Error> {
        let mut violation = None;
        for candidate in portfolio::candidates(function, as_written, self.options, self.lowering)? {
            match self.admit(reference, &candidate.function) {
                Ok(()) => return Ok(candidate),
                Err(found) => violation = Some(found),
            }
        }
        Err(violation.map_or(Error::NotProvided("a candidate"), Error::Refused))
    }

    /// Runs the checker, and keeps its objection unless that is a repeat, or no fault of the result.
    fn admit(&mut self, reference: &Function<'_>, result: &Function<'_>) -> Result<(), Violation> {
        if !self.options.is_checked && self.options.pipeline == Pipeline::Off {
            return Ok(());
        }
        check(reference, result).inspect_err(|violation| {
            if violation.fault != Fault::TooLong && !self.refused.contains(violation) {
                self.refused.push(violation.clone());
            }
        })
    }
}
