//! Schedules one routine, with as much freedom as it allows.

use pipewright::{Error, Options, Pipeline, Pressure, Schedule, schedule_with};

use super::analysis::conventions::Reading;
use super::analysis::pointers;
use super::body::{Body, Control};
use super::lift::{self, Freedom, Lifted};
use super::lower::ArmLowering;
use super::registers::Arm;
use super::source::{Kind, Routine, Source};
use super::write::{self, Labels, Piece, Writer};
use crate::report::{Report, Subject};
use crate::{Message, Settings, Severity};

pub(super) struct Outcome {
    /// `None` if it stays as it is.
    pub result: Option<(Vec<Piece>, Report)>,
    pub messages: Vec<Message>,
}

pub(super) fn schedule(
    context: (&Arm<'_>, &Source<'_>, &Labels),
    routine: &Routine,
    reading: &Reading,
    settings: &Settings,
) -> Outcome {
    let (arm, source, _) = context;
    let mut body = match &reading.body {
        Ok(body) => body.clone(),
        Err(trouble) => {
            return Outcome {
                result: None,
                messages: vec![left_as_it_is(source, routine, trouble.line, &trouble.reason)],
            };
        }
    };
    let messages = cautions(source, routine, &body);
    let ladder: &[Freedom] = if body.caution.is_some() {
        &[Freedom::Order]
    } else {
        pointers::separate(arm, &mut body, &reading.stack, settings.no_alias);
        let is_simple =
            !reading.stack.escapes && !reading.stack.is_irregular && write::can_be_rewritten(source, routine, &body);
        &[Freedom::Full, Freedom::Registers, Freedom::Order][usize::from(!is_simple)..]
    };

    let line = source[routine.entry.unwrap_or(routine.code.start)].line;
    let mut attempts = Attempts { arm, source, routine, body, line, messages, failure: None };
    let mut options = settings.options;
    options.pipeline = Pipeline::Off;
    let first = ladder.iter().find_map(|&freedom| attempts.make(freedom, &options));
    let reason = attempts.failure.take().map(|error| error.to_string()).unwrap_or_default();
    let Some((mut lifted, mut schedule)) = first else {
        attempts.messages.push(left_as_it_is(source, routine, line, &reason));
        return Outcome { result: None, messages: attempts.messages };
    };
    if lifted.freedom == Freedom::Order && ladder.len() > 1 {
        attempts.messages.push(keeps_its_registers(source, routine, line, &reason));
    }
    // Spilling anew, or a list taken apart, can cost more than it gains. The source's own registers are the yardstick.
    if lifted.is_reshaped && options.pressure == Pressure::Best {
        options.effort /= 4;
        if let Some(rival) = attempts.make(Freedom::Order, &options).filter(|rival| cost(&rival.1) < cost(&schedule)) {
            (lifted, schedule) = rival;
        }
    }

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
    Outcome { result: Some((writer.write(&report), report)), messages: attempts.messages }
}

struct Attempts<'a> {
    arm: &'a Arm<'a>,
    source: &'a Source<'a>,
    routine: &'a Routine,
    body: Body,
    line: usize,
    messages: Vec<Message>,
    /// Why the last one failed.
    failure: Option<Error>,
}

impl<'a> Attempts<'a> {
    fn make(&mut self, freedom: Freedom, options: &Options) -> Option<(Lifted<'a>, Schedule<'a>)> {
        let lifted = lift::lift(self.arm, self.source, self.routine, self.body.clone(), freedom)?;
        match schedule_with(&lifted.function, options, &ArmLowering { arm: self.arm, lifted: &lifted }) {
            Ok(schedule) => {
                self.messages.extend(Message::refusals(self.line, &schedule));
                Some((lifted, schedule))
            }
            Err(error) => {
                self.messages
                    .extend(error.is_internal().then(|| Message::failure(Severity::Warning, self.line, &error)));
                self.failure = Some(error);
                None
            }
        }
    }
}

/// The expected cycles of one call.
fn cost(schedule: &Schedule<'_>) -> u64 {
    schedule
        .blocks
        .iter()
        .fold(0, |cost, block| cost.saturating_add(block.frequency.saturating_mul(block.cycles.into())))
}

fn name<'s>(source: &Source<'s>, routine: &Routine) -> Option<&'s str> {
    let label = &source[routine.entry.unwrap_or(routine.items.start)];
    (label.kind == Kind::Label).then_some(label.name)
}

fn subject(source: &Source<'_>, routine: &Routine) -> String {
    name(source, routine).map_or_else(|| "this code".to_owned(), |name| format!("`{name}`"))
}

pub(super) fn left_as_it_is(source: &Source<'_>, routine: &Routine, line: usize, reason: &str) -> Message {
    let message = Message::warning(line, format!("{} is left as it is: {reason}", subject(source, routine)));
    if reason.contains("macro") || reason.contains("may change") {
        return message.with_help("expand macros, `.include` and preprocessor lines first, as docs/arm.md shows");
    }
    message
}

fn keeps_its_registers(source: &Source<'_>, routine: &Routine, line: usize, reason: &str) -> Message {
    Message::warning(line, format!("{} keeps its registers: {reason}", subject(source, routine)))
}

/// Why `body` keeps its registers, and a warning for each other unknown instruction.
fn cautions(source: &Source<'_>, routine: &Routine, body: &Body) -> Vec<Message> {
    let Some(caution) = &body.caution else { return Vec::new() };
    let own = keeps_its_registers(source, routine, caution.line, &caution.reason);
    let unknown = body.ops().filter(|op| op.control == Control::Unknown).map(|op| &source[op.item]);
    let others = unknown.filter(|item| item.line != caution.line);
    [own].into_iter().chain(others.map(|item| Message::warning(item.line, super::body::unknown(item)))).collect()
}
