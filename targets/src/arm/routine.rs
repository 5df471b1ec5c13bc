//! Schedules one routine, with as much freedom as it allows.

use pipewright::{Error, Pipeline, Pressure, Schedule, schedule_with};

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
    let mut messages = cautions(source, routine, &body);
    let ladder: &[Freedom] = if body.caution.is_some() {
        &[Freedom::Order]
    } else {
        pointers::separate(arm, &mut body, &reading.stack, settings.no_alias);
        let is_simple =
            !reading.stack.escapes && !reading.stack.is_irregular && write::can_be_rewritten(source, routine, &body);
        &[Freedom::Full, Freedom::Registers, Freedom::Order][usize::from(!is_simple)..]
    };

    let line = source[routine.entry.unwrap_or(routine.code.start)].line;
    let mut options = settings.options;
    options.pipeline = Pipeline::Off;
    let mut best: Option<(Lifted<'_>, Schedule<'_>)> = None;
    let mut failure = Error::NotProvided("a copy");
    for &freedom in ladder {
        // Only the source's own registers show what the source costs.
        let is_settled = |(lifted, _): &(Lifted<'_>, _)| {
            !lifted.is_reshaped || options.pressure != Pressure::Best || freedom != Freedom::Order
        };
        let lifted =
            (!best.as_ref().is_some_and(is_settled)).then(|| lift::lift(arm, source, routine, body.clone(), freedom));
        let Some(lifted) = lifted.flatten() else { continue };
        match schedule_with(&lifted.function, &options, &ArmLowering { arm, lifted: &lifted }) {
            Ok(schedule) => {
                messages.extend(Message::refusals(line, &schedule));
                if best.as_ref().is_none_or(|(_, rival)| cost(&schedule) < cost(rival)) {
                    best = Some((lifted, schedule));
                }
            }
            Err(error) => {
                messages.extend(error.is_internal().then(|| Message::failure(Severity::Warning, line, &error)));
                failure = error;
            }
        }
    }
    let Some((lifted, schedule)) = best else {
        messages.push(left_as_it_is(source, routine, line, &failure.to_string()));
        return Outcome { result: None, messages };
    };
    let writer = Writer::new(context, routine, &lifted, &schedule);
    let subject = Subject {
        name: name(source, routine).unwrap_or_default(),
        line,
        source: &lifted.function,
        schedule: &schedule,
        line_of: &|id| Some(source[lifted.op(id).item].line),
        text_of: &|_, inst| writer.show(inst),
        promise: "`--no-alias`",
    };
    let report = subject.report(settings.explain);
    Outcome { result: Some((writer.write(&report), report)), messages }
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

/// Why `body` keeps its registers, and a warning for each other unknown instruction.
fn cautions(source: &Source<'_>, routine: &Routine, body: &Body) -> Vec<Message> {
    let Some(caution) = &body.caution else { return Vec::new() };
    let own =
        Message::warning(caution.line, format!("{} keeps its registers: {}", subject(source, routine), caution.reason));
    let unknown = body.ops().filter(|op| op.control == Control::Unknown).map(|op| &source[op.item]);
    let others = unknown.filter(|item| item.line != caution.line);
    [own].into_iter().chain(others.map(|item| Message::warning(item.line, super::body::unknown(item)))).collect()
}
