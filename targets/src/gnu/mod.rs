//! The front end for GNU assembly. It knows no processor: what it needs is in the description, or among a family's
//! [`quirks`].
//!
//! ```text
//! text ─ expand ─ source ─► routines ─ body ─► blocks ─ analysis ─ lift ─► function ─ schedule ─ write ─► text ─ verify
//! ```
//!
//! [`analysis`] finds out how much of a routine can safely change, and [`lift`] makes it a function on values. The runtime
//! schedules that, with [`lower`] for what it adds, and [`write`](mod@write) puts the result back among the text that
//! stays. [`verify`](mod@verify) then reads that text, and holds it against the input. A description without a calling
//! convention, or whose code is written in packets, gets only a new order, from [`plain`].

mod analysis;
pub(crate) mod body;
pub(crate) mod decode;
mod expand;
mod file;
mod lift;
mod lower;
mod plain;
pub(crate) mod probes;
pub(crate) mod quirks;
pub(crate) mod registers;
pub(crate) mod restrictions;
mod routine;
mod sanity;
pub(crate) mod source;
mod verify;
pub(crate) mod words;
mod worth;
pub(crate) mod write;

use pipewright::{Machine, Pipeline};
use pipewright_mdl::Mark;

use self::body::Bailout;
use self::expand::Expansion;
use self::file::{File, Text};
use self::quirks::Quirks;
use self::registers::Core;
use self::source::{Source, symbolic};
pub(crate) use self::verify::files as verify;
use self::words::Marks;
use self::write::Piece;
use crate::dialect::in_parallel;
use crate::report::Report;
use crate::{Message, Output, Settings, Severity};

/// What the work on each routine shares.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub core: &'a Core<'a>,
    pub source: &'a Source<'a>,
    labels: &'a write::Labels,
    expansion: &'a Expansion<'a>,
}

/// What has become of one routine so far.
#[derive(Clone, Default)]
struct Work {
    /// Its new text; `None` if it is written as it came.
    pieces: Option<Vec<Piece>>,
    report: Option<Report>,
    messages: Vec<Message>,
}

/// Whether `machine` has a convention, and runs its code one instruction after another as far as anyone can tell.
fn is_sequential(machine: &Machine) -> bool {
    let has_packets = [Mark::Parallel, Mark::PacketStart].into_iter().any(|mark| machine.isa.mark(mark).is_some());
    let has_delay_slots = machine.classes.iter().any(|class| class.delay_slots > 0);
    machine.isa.abi.is_some() && !machine.is_exposed() && !has_packets && !has_delay_slots && machine.sides == 1
}

/// Schedules a file, given as [`crate::text::decode`] returns it.
pub(crate) fn schedule(
    machine: &Machine,
    quirks: &'static dyn Quirks,
    text: &str,
    settings: &Settings,
) -> Result<Output, Vec<Message>> {
    if !is_sequential(machine) {
        return plain::schedule(machine, text, settings);
    }
    let input = Text::of(machine, text, settings).map_err(|message| vec![message])?;
    let Some(core) = Core::new(machine, quirks, symbolic::all(&input.code).next().is_some()) else {
        return plain::schedule(machine, text, settings);
    };
    let file = File::read(&core, &input, settings).map_err(|message| vec![input.expansion.locate(message)])?;
    let (works, output) = schedule_file(&file, settings);

    let is_changed = works.iter().any(|work| work.pieces.is_some()) || !settings.defines.is_empty();
    let (mut messages, mut functions) = (remarks(&file, settings), Vec::new());
    for (routine, work) in file.source.routines.iter().zip(works) {
        let is_left = work.pieces.is_none() && work.messages.iter().all(|message| message.severity != Severity::Error);
        messages.extend(is_left.then(|| symbolic::unassigned(&core, &file.source, routine)).flatten());
        messages.extend(work.messages);
        functions.extend(work.report);
    }
    messages.sort_by_key(|message| message.line);
    let located = messages.into_iter().map(|message| input.expansion.locate(message));
    let messages: Vec<Message> = input.expansion.messages.iter().cloned().chain(located).collect();
    if messages.iter().any(|message| message.severity == Severity::Error) {
        return Err(messages);
    }
    let text = write::headed(
        Marks::of(machine),
        settings,
        if is_changed || settings.is_preprocessed { &output } else { text },
    );
    Ok(Output { text: crate::text::encode(&text), messages, functions, included: input.expansion.included.clone() })
}

/// What becomes of each routine of `file`, and its new text.
fn schedule_file(file: &File<'_>, settings: &Settings) -> (Vec<Work>, String) {
    let (context, source) = (file.context(), &file.source);
    let work_on = |position: usize, keeps_layout: bool| {
        let (routine, mut messages) = (&source.routines[position], Vec::new());
        if !settings.picks(routine::name(source, routine).unwrap_or_default()) {
            return Work::default();
        }
        let job = (routine, &file.readings[position]);
        let outcome = routine::schedule(context, job, file.restrictions, settings, keeps_layout, &mut messages);
        let (pieces, report) = outcome.map(|outcome| (outcome.pieces, outcome.report)).unzip();
        Work { pieces: pieces.flatten(), report, messages }
    };
    let mut works =
        in_parallel(&Vec::from_iter(0..source.routines.len()), settings, |&position| work_on(position, false));

    // A routine that puts a label out of reach gets a second try, in which each label stays where it is.
    let (mut rewritten, mut strained) = within_reach(file, &works);
    if !strained.is_empty() {
        strained.iter().for_each(|&(position, _)| works[position] = work_on(position, true));
        (rewritten, strained) = within_reach(file, &works);
    }
    // Each round gives up at least one routine. That moves the others, so they are looked at again.
    loop {
        for (position, line) in strained {
            let bailout = Bailout::new(line, "scheduling it might put the label on this line out of reach");
            works[position].give_up(routine::left_as_it_is(source, &source.routines[position], &bailout));
        }
        let text = write::render(source, &rewritten);
        let refusals = verify::output(file, &text, &rewritten, settings);
        if refusals.is_empty() {
            return (works, text);
        }
        refusals.into_iter().for_each(|(position, message)| works[position].give_up(message));
        (rewritten, strained) = within_reach(file, &works);
    }
}

impl Work {
    fn give_up(&mut self, reason: Message) {
        (self.pieces, self.report) = (None, None);
        self.messages.push(reason);
    }
}

/// The position of a routine, and the line of a label that it puts out of reach.
type Strain = (usize, usize);

/// The pieces of `works` with their references in reach, and the routines for which that failed.
fn within_reach(file: &File<'_>, works: &[Work]) -> (Vec<Option<Vec<Piece>>>, Vec<Strain>) {
    let mut rewritten: Vec<_> = works.iter().map(|work| work.pieces.clone()).collect();
    let can_grow = |position: usize| file.readings[position].body.as_ref().is_ok_and(|body| !body.is_positional);
    let strained = write::keep_in_reach(file.context(), &mut rewritten, can_grow);
    (rewritten, strained)
}

/// What there is to say of the whole file, and of the options.
fn remarks(file: &File<'_>, settings: &Settings) -> Vec<Message> {
    let source = &file.source;
    let mut messages =
        settings.unknown_picks(source.routines.iter().filter_map(|routine| routine::name(source, routine)));
    if matches!(settings.options.pipeline, Pipeline::Backtrack | Pipeline::Iterative) {
        let text = "this choice of `--pipeline` has no effect on this target: its loops are only cut into stages, as by `best`";
        messages.push(Message::new(Severity::Note, text));
    }
    if source.routines.is_empty() {
        messages.push(Message::new(Severity::Warning, "the file has no instructions to schedule"));
    }
    messages
}
