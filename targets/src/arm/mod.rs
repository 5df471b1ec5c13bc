//! GNU assembly for ARMv7, in ARM state or Thumb-2.
//!
//! [`source`] cuts the file into routines, and [`body`] each of those into blocks. [`analysis`] finds out how much of
//! a routine can safely change, and [`lift`] makes it a function on values. The runtime schedules that, with [`lower`]
//! for what it adds, and [`write`](mod@write) puts the result back among the text that stays.

mod analysis;
mod body;
mod condition;
mod decode;
mod lift;
mod lower;
mod registers;
mod restrictions;
mod routine;
mod sanity;
mod source;
mod write;

use pipewright::{Machine, Pipeline};

use self::analysis::conventions::{self, Reading};
use self::body::Bailout;
use self::registers::Arm;
use self::restrictions::Restrictions;
use self::source::Source;
use crate::dialect::in_parallel;
use crate::{Message, Output, Settings, Severity};

/// What the work on each routine shares.
#[derive(Clone, Copy)]
struct Context<'a> {
    arm: &'a Arm<'a>,
    source: &'a Source<'a>,
    labels: &'a write::Labels,
}

/// Schedules a file, given as [`crate::text::decode`] returns it.
pub(crate) fn schedule(machine: &Machine, text: &str, settings: &Settings) -> Result<Output, Vec<Message>> {
    let unlike = || vec![Message::new(Severity::Error, format!("`{}` lacks the registers of ARMv7", machine.name))];
    let arm = Arm::new(machine).ok_or_else(unlike)?;
    let code = crate::gnu::without_comments(text, source::MARKS).map_err(|message| vec![message])?;
    let source = Source::read(&arm, text, &code).map_err(|message| vec![message])?;

    let mut readings =
        in_parallel(&source.routines, &Settings::default(), |routine| Reading::of(&arm, &source, routine));
    sanity::check(&arm, &source, &readings).map_err(|message| vec![message])?;
    conventions::join_neighbours(&source, &mut readings);
    conventions::distrust_callers(&source, &mut readings);

    let restrictions = Restrictions::of_file(&arm, &source, &readings, settings).map_err(|message| vec![message])?;
    let labels = write::Labels::new(&source);
    let context = Context { arm: &arm, source: &source, labels: &labels };
    let jobs: Vec<_> = source.routines.iter().zip(&readings).collect();
    let outcomes = in_parallel(&jobs, settings, |&(routine, reading)| {
        let mut messages = Vec::new();
        (routine::schedule(context, routine, reading, restrictions, settings, &mut messages), messages)
    });
    let (mut rewritten, mut reports, mut messages) = (Vec::new(), Vec::new(), Vec::new());
    for (outcome, said) in outcomes {
        let (pieces, report) = outcome.map(|outcome| (outcome.pieces, outcome.report)).unzip();
        rewritten.push(pieces.flatten());
        reports.push(report);
        messages.extend(said);
    }
    for (position, line) in write::keep_in_reach(context, &mut rewritten) {
        let bailout = Bailout::new(line, "scheduling it might put the label on this line out of reach");
        reports[position] = None;
        messages.push(routine::left_as_it_is(&source, &source.routines[position], &bailout));
    }

    if matches!(settings.options.pipeline, Pipeline::Backtrack | Pipeline::Iterative) {
        let text = "`--pipeline` has no effect on ARM assembly: its loops are not unrolled or software-pipelined";
        messages.push(Message::new(Severity::Note, text));
    }
    messages.extend(crate::gnu::idle_options(settings));
    if source.routines.is_empty() {
        messages.push(Message::new(Severity::Warning, "the file has no instructions to schedule"));
    }
    messages.sort_by_key(|message| message.line);
    let text = crate::text::encode(&write::render(&source, &rewritten));
    Ok(Output { text, messages, functions: reports.into_iter().flatten().collect(), ..Output::default() })
}
