//! Schedules one routine, with as much freedom as it allows.

use pipewright::analysis::Cfg;
use pipewright::{Error, Options, Pipeline, Pressure, Schedule, cost, schedule_with};

use super::Context;
use super::analysis::conventions::Reading;
use super::analysis::liveness::{self, Interface};
use super::body::{self, Bailout, Body, Control, Op};
use super::lift::{self, Freedom, Lifted};
use super::lower::RoutineLowering;
use super::registers::meet;
use super::restrictions::Restrictions;
use super::source::{Kind, Routine, Source};
use super::worth::{self, Worth};
use super::write::{self, Piece, Writer};
use crate::report::{self, Report, Subject};
use crate::{Message, Settings, Severity};

/// What became of a routine.
pub(crate) struct Outcome {
    /// Its new text; `None` if nothing was gained, so that it is written as it came.
    pub pieces: Option<Vec<Piece>>,
    pub report: Report,
}

/// `None` if `routine` cannot be scheduled, for a reason among the `messages`. With `keeps_layout` only its order changes.
pub(crate) fn schedule(
    context: Context<'_>,
    (routine, reading): (&Routine, &Reading),
    restrictions: Restrictions,
    settings: &Settings,
    keeps_layout: bool,
    messages: &mut Vec<Message>,
) -> Option<Outcome> {
    let Context { core, source, expansion, .. } = context;
    let body = reading.body.as_ref().map_err(|bailout| messages.push(left_as_it_is(source, routine, bailout)));
    let mut body = body.ok()?.clone();
    messages.extend(cautions(source, routine, &body));
    let restrictions = restrictions.apply(core, source, &mut body, &reading.stack);
    messages.extend(reserved_write(context, routine, &body, &restrictions));
    if let Some(message) = unset_symbolic(context, &mut body) {
        messages.push(message);
        return None;
    }

    let line = source[routine.entry.unwrap_or(routine.code.start)].line;
    let mut options = settings.options;
    // A prologue repeats the loop's test, which may be one of data.
    options.pipeline =
        if options.pipeline == Pipeline::Off || settings.secrets { Pipeline::Off } else { Pipeline::Best };
    let is_fixed = keeps_layout || body.caution.is_some();
    let mut attempts = Attempts { context, routine, body, restrictions, line, options, messages };
    let freest = attempts.freest(reading, is_fixed)?;
    let (Attempt { lifted, schedule, is_unchanged }, rival) = attempts.against_the_source(freest);
    let line_in_rival = |id| Some(expansion.line(source[rival.as_ref()?.op(id).item].line));

    let writer = Writer::new(context, routine, &lifted, &schedule);
    let subject = Subject {
        name: name(source, routine).unwrap_or_default(),
        line: expansion.line(line),
        source: &lifted.function,
        schedule: &schedule,
        line_of: &|id| Some(expansion.line(source[lifted.op(id).item].line)),
        text_of: &|_, inst| writer.show(inst),
        name_of: &|_| None,
        promise: Some("`--no-alias`, or with a comment `.no_mdep` in the loop"),
        can_pipeline: false,
        rival: rival.as_ref().map(|rival| report::Reading { function: &rival.function, line_of: &line_in_rival }),
    };
    let report = subject.report(settings.explain);
    Some(Outcome { pieces: (!is_unchanged).then(|| writer.write(&report)), report })
}

struct Attempt<'a> {
    lifted: Lifted<'a>,
    schedule: Schedule<'a>,
    /// Whether it is the source itself, which has only been timed.
    is_unchanged: bool,
}

impl Attempt<'_> {
    /// Takes the cycles before scheduling from `source`. Lifting adds copies and removes the frame, so only that has
    /// the instructions that were written.
    fn take_cycles_before(&mut self, source: &Lifted<'_>) {
        let before = cost::cycles(&source.function, &Cfg::of(&source.function));
        for report in &mut self.schedule.blocks {
            let source_block = self.lifted.blocks.binary_search(&report.block).ok();
            report.cycles_before = source_block.map(|source_block| before[source.blocks[source_block]]);
        }
    }
}

struct Attempts<'a, 'm> {
    context: Context<'a>,
    routine: &'m Routine,
    body: Body,
    restrictions: Restrictions,
    line: usize,
    options: Options,
    messages: &'m mut Vec<Message>,
}

impl<'a> Attempts<'a, '_> {
    /// The schedule with the most freedom that the routine allows.
    fn freest(&mut self, reading: &Reading, is_fixed: bool) -> Option<Attempt<'a>> {
        let (source, routine, stack) = (self.context.source, self.routine, &reading.stack);
        // A single algorithm is there to be compared, so it gets all the freedom that is safe.
        let worth = match self.lift(Freedom::Order).ok().filter(|_| self.options.pressure == Pressure::Best) {
            Some(lifted) => worth::of(&lifted),
            None => Worth::Stages,
        };
        if worth < Worth::Stages {
            self.options.pipeline = Pipeline::Off;
        }
        let keeps_frame = self.body.is_private || stack.escapes || stack.is_irregular || self.restrictions.keeps_frame;
        let ladder: &[Freedom] = if is_fixed || worth == Worth::Order {
            &[Freedom::Order]
        } else if keeps_frame
            || worth::has_too_many_slots(&self.body)
            || !write::can_be_rewritten(source, routine, &self.body)
        {
            &[Freedom::Registers, Freedom::Order]
        } else {
            &[Freedom::Full, Freedom::Registers, Freedom::Order]
        };
        let mut failure = None;
        for &freedom in ladder {
            match self.make(freedom) {
                Ok(attempt) => {
                    let failure = failure.filter(|_| freedom == Freedom::Order);
                    self.messages.extend(failure.map(|bailout| keeps_its_registers(source, routine, &bailout)));
                    return Some(attempt);
                }
                Err(Error::WrongClass(_)) => {
                    failure = Some(Bailout::new(self.line, "no others were found that suit all its instructions"));
                }
                Err(error) => failure = Some(Bailout::new(self.line, error.to_string())),
            }
        }
        self.messages.extend(failure.map(|bailout| left_as_it_is(source, routine, &bailout)));
        None
    }

    /// The cheapest of `attempt`, a new order for the source's own registers, and the source as it stands. A
    /// [marginal](worth::is_marginal) `attempt` gives way to the new order even if that costs more.
    ///
    /// Spilling anew, a list taken apart, or a register that needs a long encoding, can cost more than it gains. A single algorithm
    /// is there to be compared, so its result always stands.
    ///
    /// With the winner comes the routine as it was lifted for the others, if that was with another freedom.
    fn against_the_source(&mut self, mut attempt: Attempt<'a>) -> (Attempt<'a>, Option<Lifted<'a>>) {
        let core = self.context.core;
        let Ok(source) = self.lift(Freedom::Order) else { return (attempt, None) };
        let (is_free, mut loser) = (attempt.lifted.freedom != Freedom::Order, None);
        if self.options.pressure == Pressure::Best {
            let as_written = Schedule::unchanged(&source.function, &self.lowering(&source)).ok();
            if is_free {
                let is_marginal =
                    as_written.as_ref().is_some_and(|own| worth::is_marginal(&source, own.cost, &attempt.schedule));
                if is_marginal || attempt.lifted.is_reshaped || core.quirks.has_several_sizes(core, self.body.mode) {
                    // With every register fixed there is much less to search.
                    self.options.effort /= 4;
                    let wins = |reordered: &Attempt<'_>| is_marginal || reordered.schedule.cost < attempt.schedule.cost;
                    if let Some(reordered) = self.make(Freedom::Order).ok().filter(wins) {
                        loser = Some(std::mem::replace(&mut attempt, reordered).lifted);
                    }
                }
            }
            if let Some(schedule) = as_written.filter(|schedule| schedule.cost <= attempt.schedule.cost) {
                let unchanged = Attempt { lifted: source, schedule, is_unchanged: true };
                return (unchanged, is_free.then(|| loser.unwrap_or(attempt.lifted)));
            }
        }
        attempt.take_cycles_before(&source);
        (attempt, is_free.then(|| loser.unwrap_or(source)))
    }

    fn lowering<'l>(&'l self, lifted: &'l Lifted<'a>) -> RoutineLowering<'l> {
        RoutineLowering { core: self.context.core, source: self.context.source, lifted }
    }

    fn lift(&self, freedom: Freedom) -> Result<Lifted<'a>, Error> {
        let lifted = lift::lift(self.context.core, self.body.clone(), self.restrictions, freedom);
        lifted.ok_or(Error::NotProvided("a way to give each value a register"))
    }

    fn make(&mut self, freedom: Freedom) -> Result<Attempt<'a>, Error> {
        let lifted = self.lift(freedom)?;
        let mut options = self.options;
        if freedom == Freedom::Order {
            options.pipeline = Pipeline::Off;
        }
        let schedule = schedule_with(&lifted.function, &options, &self.lowering(&lifted));
        match &schedule {
            Ok(schedule) => self.messages.extend(Message::refusals(self.line, schedule)),
            Err(error) if error.is_internal() => {
                self.messages.push(Message::failure(Severity::Warning, self.line, error))
            }
            Err(_) => {}
        }
        Ok(Attempt { schedule: schedule?, lifted, is_unchanged: false })
    }
}

pub(crate) fn name<'s>(source: &Source<'s>, routine: &Routine) -> Option<&'s str> {
    let label = &source[routine.entry.unwrap_or(routine.items.start)];
    (label.kind == Kind::Label).then_some(label.name)
}

fn warning(source: &Source<'_>, routine: &Routine, outcome: &str, bailout: &Bailout) -> Message {
    let subject = name(source, routine).map_or_else(|| "this code".to_owned(), |name| format!("`{name}`"));
    let message = Message::warning(bailout.line, format!("{subject} {outcome}: {}", bailout.reason));
    bailout.help.into_iter().fold(message, Message::with_help)
}

pub(crate) fn left_as_it_is(source: &Source<'_>, routine: &Routine, bailout: &Bailout) -> Message {
    warning(source, routine, "is left as it is", bailout)
}

fn keeps_its_registers(source: &Source<'_>, routine: &Routine, bailout: &Bailout) -> Message {
    warning(source, routine, "keeps its registers", bailout)
}

/// Why `body` keeps its registers, and a warning for each other unknown instruction.
fn cautions(source: &Source<'_>, routine: &Routine, body: &Body) -> Vec<Message> {
    let Some(caution) = &body.caution else { return Vec::new() };
    let unknown = body.ops().filter(|op| op.control == Control::Unknown).map(|op| &source[op.item]);
    let others =
        unknown.filter(|item| item.line != caution.line).map(|item| Message::warning(item.line, body::unknown(item)));
    std::iter::once(keeps_its_registers(source, routine, caution)).chain(others).collect()
}

/// A warning if the source itself writes a reserved register. It may mean to, so that stays.
fn reserved_write(
    context: Context<'_>,
    routine: &Routine,
    body: &Body,
    restrictions: &Restrictions,
) -> Option<Message> {
    let op = body.ops().find(|op| meet(op.written(), restrictions.reserved))?;
    let register = context.core.name_of_unit((op.written() & restrictions.reserved).iter().next()?);
    let bailout = Bailout::new(context.source[op.item].line, "its source does, and those writes stay");
    let message = warning(context.source, routine, &format!("writes {register}, which is reserved"), &bailout);
    Some(message.with_help(format!("if it should not, compile it with `-ffixed-{register}`")))
}

/// An error if `body` reads a symbolic register that may have no value.
fn unset_symbolic(Context { core, source, .. }: Context<'_>, body: &mut Body) -> Option<Message> {
    let unset =
        (!core.symbolic.is_empty()).then(|| liveness::annotate(core, body, &Interface::default()))? & core.symbolic;
    let op: &Op = body.ops().find(|op| meet(body::union(op.inst.inputs()), unset))?;
    let message = Message::error(source[op.item].line, "a symbolic register is read here before it is written");
    Some(message.with_help("give all of it a value first; an argument is copied from its real register"))
}
