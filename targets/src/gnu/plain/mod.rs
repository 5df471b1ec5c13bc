//! GNU-style assembly for any described core, read by its instruction forms alone.
//!
//! ```text
//! text ─ source ─► items ─ decode, references ─ routine ─► stretches ─ lift ─► function ─ schedule ─► write ─► text
//! ```
//!
//! No calling convention is known, so every register is taken to be live everywhere, and stays as it is written.
//! Instructions only change places within a *stretch*: a run of them with no label, directive or branch in between.

mod decode;
mod lift;
mod probes;
mod references;
mod routine;
mod source;
mod style;
mod write;

use pipewright::{Machine, Pipeline, RegSet};

use self::decode::Decoded;
use self::references::References;
use self::routine::Routine;
use self::source::{Kind, Source};
use self::style::Style;
use super::words;
use crate::dialect::in_parallel;
use crate::report::{Report, Subject};
use crate::{Memory, Message, Output, Settings, Severity};

/// What every phase knows about the file.
struct File<'f> {
    machine: &'f Machine,
    style: &'f Style<'f>,
    source: &'f Source<'f>,
    decoded: &'f Decoded,
    references: &'f References,
    /// The registers that the description or the settings reserve.
    reserved: RegSet,
    memory: Memory,
}

/// Schedules a file, given as [`crate::text::decode`] returns it.
pub(crate) fn schedule(machine: &Machine, text: &str, settings: &Settings) -> Result<Output, Vec<Message>> {
    let alone = |message| vec![message];
    let style = &Style::of(machine).map_err(alone)?;
    style.refuse_scheduled(text).map_err(alone)?;
    let code = words::without_comments(text, style.marks).map_err(alone)?;
    let source = &Source::read(machine, text, &code).map_err(alone)?;
    let decoded = &Decoded::of(machine, source);
    let mut messages = decoded.complaints(machine, style, source)?;
    let references = &References::of(machine, style, source, decoded);
    let reserved = machine.registers.reserved | settings.reserved_units(machine).map_err(alone)?;
    let file = File { machine, style, source, decoded, references, reserved, memory: settings.memory };

    let routines = Routine::all(&file);
    messages.extend(settings.unknown_picks(routines.iter().map(|routine| routine.name)));
    let outcomes = in_parallel(&routines, settings, |routine| {
        let mut messages = Vec::new();
        let outcome = schedule_routine(&file, routine, settings, &mut messages);
        let (text, report) = outcome.unwrap_or_else(|message| {
            messages.push(message);
            (write::unchanged(source, routine.items.clone()), None)
        });
        (text, report, messages)
    });
    let (mut text, mut functions) = (style.heading(), Vec::new());
    for (own, report, said) in outcomes {
        text += &own;
        functions.extend(report);
        messages.extend(said);
    }

    messages.extend(idle_options(settings, style.is_timed));
    messages.sort_by_key(|message| message.line);
    if messages.iter().any(|message| message.severity == Severity::Error) {
        return Err(messages);
    }
    Ok(Output { text: crate::text::encode(&text), messages, functions, ..Output::default() })
}

/// The new text of `routine`, or why it has none.
fn schedule_routine(
    file: &File<'_>,
    routine: &Routine<'_>,
    settings: &Settings,
    messages: &mut Vec<Message>,
) -> Result<(String, Option<Report>), Message> {
    if file.source.items[routine.items.clone()].iter().all(|item| item.kind != Kind::Instruction)
        || !(settings.picks(routine.name) || file.style.is_timed)
    {
        return Ok((write::unchanged(file.source, routine.items.clone()), None));
    }
    let give_up = |line: usize, reason: &str| match file.style.is_timed {
        true => Message::error(line, format!("`{}` cannot be scheduled: {reason}", routine.name)),
        false => Message::warning(line, format!("`{}` is left as it is: {reason}", routine.name)),
    };
    if let Some(trouble) = file.references.trouble(routine.items.clone()) {
        return Err(give_up(trouble.line, trouble.reason).with_help(trouble.help));
    }
    let lifted = lift::lift(file, routine);
    if let Some(stray) = lifted.stray {
        let text = "this instruction follows a jump and has no label, so it seems to be in a delay slot";
        let help = "put it before the jump: the input is read in order, and delay slots are filled anew";
        return Err(Message::error(file.source[stray].line, text).with_help(help));
    }
    let mut options = settings.options;
    options.pipeline = Pipeline::Off;
    let schedule = pipewright::schedule(&lifted.function, &options).map_err(|error| {
        messages.extend(error.is_internal().then(|| Message::failure(Severity::Warning, routine.line, &error)));
        give_up(routine.line, &error.to_string())
    })?;
    messages.extend(Message::refusals(routine.line, &schedule));
    if !lifted.is_only_reordered(&schedule.function) {
        let fault = "an instruction was added, dropped, or moved across a barrier";
        messages.push(Message::new(Severity::Internal, fault).at(routine.line));
        return Err(give_up(routine.line, fault));
    }

    let writer = write::Writer { file, lifted: &lifted, result: &schedule.function };
    let subject = Subject {
        name: routine.name,
        line: routine.line,
        source: &lifted.function,
        schedule: &schedule,
        line_of: &|id| Some(file.source[lifted.items[id]].line),
        text_of: &|_, inst| writer.show(inst),
        name_of: &|_| None,
        promise: None,
        can_pipeline: false,
        rival: None,
    };
    // With every register fixed, the algorithms for pressure have nothing to decide.
    let algorithm = if schedule.strategy.is_searched { "list + search" } else { "list" }.to_owned();
    let report = Report { algorithm, ..subject.report(settings.explain) };
    Ok((writer.write(routine), Some(report).filter(|report| !report.regions.is_empty())))
}

/// A note for each option that this dialect cannot follow. `--secrets` always holds, since instructions only move.
fn idle_options(settings: &Settings, is_timed: bool) -> impl Iterator<Item = Message> {
    let is_pipelined = matches!(settings.options.pipeline, Pipeline::Backtrack | Pipeline::Iterative);
    let options = [
        (
            is_timed && !settings.only.is_empty(),
            "`--only` has no effect on this target: no function runs until it is scheduled",
        ),
        (is_pipelined, "`--pipeline` has no effect on this target: pipelining a loop takes registers known to be free"),
        (
            !settings.defines.is_empty(),
            "`-D` has no effect on this target: without a convention its macros are not expanded",
        ),
        (
            !settings.include_folders.is_empty(),
            "`-I` has no effect on this target: without a convention no file is included",
        ),
        (settings.no_alias, "`--no-alias` has no effect on this target: its pointer arguments are not known"),
    ];
    options.into_iter().filter(|&(is_given, _)| is_given).map(|(_, text)| Message::new(Severity::Note, text))
}
