//! Schedules one routine, with as much freedom as it allows.

use pipewright::{Error, Options, Pipeline, Pressure, Schedule, schedule_with};

use super::Context;
use super::analysis::conventions::Reading;
use super::analysis::pointers;
use super::body::{self, Body, Control, Trouble};
use super::lift::{self, Freedom, Lifted};
use super::lower::ArmLowering;
use super::registers::meet;
use super::restrictions::Restrictions;
use super::source::{Kind, Routine, Source};
use super::write::{self, Piece, Writer};
use crate::report::{Report, Subject};
use crate::{Message, Settings, Severity};

/// The text of `routine` and what became of it; `None` if it stays as it is, for a reason among the `messages`.
pub(super) fn schedule(
    context: Context<'_>,
    routine: &Routine,
    reading: &Reading,
    restrictions: Restrictions,
    settings: &Settings,
    messages: &mut Vec<Message>,
) -> Option<(Vec<Piece>, Report)> {
    let source = context.source;
    let body = reading.body.as_ref().map_err(|trouble| messages.push(left_as_it_is(source, routine, trouble)));
    let mut body = body.ok()?.clone();
    messages.extend(cautions(source, routine, &body));
    let restrictions = restrictions.apply(context.arm, source, &mut body, &reading.stack);
    messages.extend(reserved_write(context, routine, &body, &restrictions));
    if body.caution.is_none() {
        pointers::separate(context.arm, &mut body, &reading.stack, settings.no_alias);
    }

    let line = source[routine.entry.unwrap_or(routine.code.start)].line;
    let mut options = settings.options;
    options.pipeline = Pipeline::Off;
    let mut attempts = Attempts { context, routine, body, restrictions, line, options, messages };
    let freest = attempts.freest(reading)?;
    let Attempt { lifted, schedule } = attempts.against_the_source(freest, settings.explain);

    let writer = Writer::new(context, routine, &lifted, &schedule);
    let subject = Subject {
        name: name(source, routine).unwrap_or_default(),
        line,
        source: &lifted.function,
        schedule: &schedule,
        line_of: &|id| Some(source[lifted.op(id).item].line),
        text_of: &|_, inst| writer.show(inst),
        promise: Some("`--no-alias`"),
    };
    let report = subject.report(settings.explain);
    Some((writer.write(&report), report))
}

struct Attempt<'a> {
    lifted: Lifted<'a>,
    schedule: Schedule<'a>,
}

impl Attempt<'_> {
    /// The expected cycles of one call.
    fn cost(&self) -> u64 {
        let costs = self.schedule.blocks.iter().map(|block| block.frequency.saturating_mul(block.cycles.into()));
        costs.fold(0, u64::saturating_add)
    }

    /// Takes the cycles of the source from `literal`, in which every instruction of the source is still as written.
    fn take_cycles_before(&mut self, literal: &Attempt<'_>) {
        let mut before = index_vec::index_vec![None; literal.schedule.function.blocks.len()];
        literal.schedule.blocks.iter().for_each(|report| before[report.block] = report.cycles_before);
        for report in &mut self.schedule.blocks {
            let stretch = self.lifted.blocks.binary_search(&report.block).ok();
            report.cycles_before = stretch.and_then(|stretch| before[literal.lifted.blocks[stretch]]);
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
    fn freest(&mut self, reading: &Reading) -> Option<Attempt<'a>> {
        let (source, routine, stack) = (self.context.source, self.routine, &reading.stack);
        let ladder: &[Freedom] = if self.body.caution.is_some() {
            &[Freedom::Order]
        } else if stack.escapes
            || stack.is_irregular
            || self.restrictions.keeps_frame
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
                    self.messages.extend(failure.map(|trouble| keeps_its_registers(source, routine, &trouble)));
                    return Some(attempt);
                }
                Err(Error::WrongClass(_)) => {
                    failure = Some(Trouble::new(self.line, "no others were found that suit all its instructions"));
                }
                Err(error) => failure = Some(Trouble::new(self.line, error.to_string())),
            }
        }
        self.messages.extend(failure.map(|trouble| left_as_it_is(source, routine, &trouble)));
        None
    }

    /// Holds `attempt` against the source's own registers and frame.
    ///
    /// Spilling anew, or a list taken apart, can cost more than it gains, and then those win. And only they show how
    /// long the source takes, which is worth a quick schedule if a loop's comment or an explanation is to say it.
    fn against_the_source(&mut self, mut attempt: Attempt<'a>, explains: bool) -> Attempt<'a> {
        let competes = attempt.lifted.is_reshaped && self.options.pressure == Pressure::Best;
        let is_quoted = explains || !attempt.schedule.loops.is_empty();
        if attempt.lifted.freedom == Freedom::Order || !(competes || is_quoted) {
            return attempt;
        }
        self.options.effort /= 4;
        if !competes {
            self.options.pressure = Pressure::None;
        }
        match self.make(Freedom::Order) {
            Ok(literal) if competes && literal.cost() < attempt.cost() => return literal,
            Ok(literal) => attempt.take_cycles_before(&literal),
            Err(_) => {}
        }
        attempt
    }

    fn make(&mut self, freedom: Freedom) -> Result<Attempt<'a>, Error> {
        let Context { arm, source, .. } = self.context;
        let lifted = lift::lift(arm, source, self.routine, self.body.clone(), self.restrictions, freedom);
        let lifted = lifted.ok_or(Error::NotProvided("a copy"))?;
        let schedule = schedule_with(&lifted.function, &self.options, &ArmLowering { arm, lifted: &lifted });
        match &schedule {
            Ok(schedule) => self.messages.extend(Message::refusals(self.line, schedule)),
            Err(error) if error.is_internal() => {
                self.messages.push(Message::failure(Severity::Warning, self.line, error))
            }
            Err(_) => {}
        }
        Ok(Attempt { schedule: schedule?, lifted })
    }
}

fn name<'s>(source: &Source<'s>, routine: &Routine) -> Option<&'s str> {
    let label = &source[routine.entry.unwrap_or(routine.items.start)];
    (label.kind == Kind::Label).then_some(label.name)
}

fn warning(source: &Source<'_>, routine: &Routine, outcome: &str, trouble: &Trouble) -> Message {
    let subject = name(source, routine).map_or_else(|| "this code".to_owned(), |name| format!("`{name}`"));
    let message = Message::warning(trouble.line, format!("{subject} {outcome}: {}", trouble.reason));
    trouble.help.into_iter().fold(message, Message::with_help)
}

pub(super) fn left_as_it_is(source: &Source<'_>, routine: &Routine, trouble: &Trouble) -> Message {
    warning(source, routine, "is left as it is", trouble)
}

fn keeps_its_registers(source: &Source<'_>, routine: &Routine, trouble: &Trouble) -> Message {
    warning(source, routine, "keeps its registers", trouble)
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
    let register = context.arm.name_of_unit((op.written() & restrictions.reserved).iter().next()?);
    let trouble = Trouble::new(context.source[op.item].line, "its source does, and those writes stay");
    let message = warning(context.source, routine, &format!("writes {register}, which is reserved"), &trouble);
    Some(message.with_help(format!("if it should not, compile it with `-ffixed-{register}`")))
}
