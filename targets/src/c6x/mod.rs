//! The C6X dialect: TI's linear assembly in, scheduled assembly out, for GNU's assembler or for TI's.
//!
//! ```text
//! source ─ text ─► lines ─ outline ─► procedures ─ read ─► functions ─ schedule ─► write ─► assembly
//! ```
//!
//! [`select`] finds the encodings of an instruction, both for [`read`] and for the [`lowering`] that the scheduler uses.

mod abi;
mod lowering;
mod outline;
mod read;
mod select;
mod text;
mod write;

use std::path::PathBuf;

use pipewright::code::Function;
use pipewright::{Error, Machine, Options, Pipeline, RegSet, Schedule, schedule_with};

use self::abi::Abi;
use self::lowering::Code;
use self::outline::{Outline, Procedure};
use self::read::{Caution, Reach, Routine, StackUse};
use self::select::Selector;
use crate::dialect::in_parallel;
use crate::report::Report;
use crate::{Message, Output, Settings, Severity};

/// The most errors reported for one file. Later ones tend to follow from these.
const MAX_ERRORS: usize = 20;

/// What every phase knows about the file.
struct Context<'c> {
    machine: &'c Machine,
    abi: Abi,
    outline: Outline<'c>,
    settings: &'c Settings,
}

impl Context<'_> {
    /// The registers in which a pointer may wrap.
    fn circular(&self) -> RegSet {
        if self.outline.wraps { self.abi.circular } else { RegSet::EMPTY }
    }
}

/// Schedules a file, given as [`crate::text::decode`] returns it.
pub(crate) fn schedule(machine: &Machine, source: &str, settings: &Settings) -> Result<Output, Vec<Message>> {
    let (mut messages, mut included) = (Vec::new(), Vec::new());
    let text =
        translate(machine, source, settings, &mut messages, &mut included).map_err(|message| messages.push(message));
    messages.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
    messages.dedup();
    let mut errors = 0;
    messages.retain(|message| {
        errors += usize::from(message.severity == Severity::Error);
        errors <= MAX_ERRORS
    });
    match text {
        Ok(Some((text, functions))) if errors == 0 => {
            Ok(Output { text: crate::text::encode(&text), messages, functions, included })
        }
        _ => Err(messages),
    }
}

/// Schedules a client's own function. It gets a frame unless it names the stack pointer itself.
pub(crate) fn schedule_function<'m>(function: &Function<'m>, options: &Options) -> Result<Schedule<'m>, Error> {
    let abi = Abi::of(function.machine, RegSet::EMPTY).ok_or(Error::NotProvided("the registers of the C6000"))?;
    let mut function = function.clone();
    let mut named = function.insts().flat_map(|inst| &inst.operands).map(|operand| function.register(operand.part));
    let has_frame = named.all(|register| register != Some(abi.stack));
    drop(named);
    let stack = has_frame.then(|| abi.fixed(&mut function, abi.stack));
    (function.stack, function.preserved) = (Some(abi.stack), function.preserved | abi.preserved);
    let code = Code { stack, may_spill: true, ..Code::new(&abi, Selector { wraps: false }) };
    schedule_with(&function, options, &code)
}

/// The output, unless `messages` say why a procedure has none.
fn translate(
    machine: &Machine,
    source: &str,
    settings: &Settings,
    messages: &mut Vec<Message>,
    included: &mut Vec<PathBuf>,
) -> Result<Option<(String, Vec<Report>)>, Message> {
    let abi = Abi::of(machine, settings.reserved_units(machine)?);
    let abi = abi.ok_or_else(|| error(format!("`{}` lacks the registers of the C6000", machine.name)))?;
    outline::refuse_arm(source)?;
    if !settings.only.is_empty() {
        let text = "`--only` has no effect on this target: no procedure runs until it is scheduled";
        messages.push(Message::new(Severity::Note, text));
    }
    let lines = text::expand(machine, source, settings, messages, included)?;
    let context = Context { machine, abi, outline: Outline::of(machine, &lines)?, settings };
    let procedures: Vec<_> = context.outline.procedures.iter().enumerate().collect();
    let results = in_parallel(&procedures, settings, |&(number, procedure)| {
        let mut messages = Vec::new();
        (translate_procedure(&context, number, procedure, &mut messages), messages)
    });
    let (texts, said): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    messages.extend(said.into_iter().flatten());
    let is_complete = texts.iter().all(Option::is_some);
    let (texts, reports): (Vec<_>, Vec<_>) = texts.into_iter().map(Option::unzip).unzip();
    let text = write::file(&context, texts.into_iter().map(Option::unwrap_or_default), messages);
    Ok(is_complete.then(|| (text, reports.into_iter().flatten().collect())))
}

/// Schedules one procedure.
///
/// Three things show only in the result: whether each `BDEC` reaches its label, whether circular pointers are used in
/// their own registers, and whether a procedure that reads B15 can do without a frame. If not, it starts again with
/// more caution.
fn translate_procedure(
    context: &Context<'_>,
    number: usize,
    procedure: &Procedure<'_>,
    messages: &mut Vec<Message>,
) -> Option<(String, Report)> {
    let (mut options, mut caution) = (context.settings.options, Caution::default());
    // DINT and RINT do not nest.
    options.interruptible |= context.outline.masks_interrupts;
    loop {
        messages.clear();
        let routine = read::procedure(context, procedure, caution, messages)?;
        let schedule = match run(context, &routine, &options, messages) {
            None if routine.stack_use == StackUse::Reads && !caution.copies_stack => {
                caution.copies_stack = true;
                continue;
            }
            schedule => schedule?,
        };
        match routine.displaced_pointer(&schedule.function) {
            Some(_) if options.pipeline != Pipeline::Off => options.pipeline = Pipeline::Off,
            Some(at) => {
                let message =
                    error("this access cannot keep its pointer in a register that wraps as the source's does");
                messages.push(at.place(message.with_help("give its other operands the pointer's side, with `.map`")));
                return None;
            }
            None if caution.reach == Reach::Short && !write::is_in_reach(&schedule.function) => {
                caution.reach = Reach::Long
            }
            None => return Some(write::procedure(number, &routine, &schedule, context.settings, messages)),
        }
    }
}

fn run<'c>(
    context: &Context<'_>,
    routine: &Routine<'c>,
    options: &Options,
    messages: &mut Vec<Message>,
) -> Option<Schedule<'c>> {
    let head = &routine.procedure.head.at;
    let error = match schedule_with(&routine.function, options, &routine.lowering) {
        Ok(schedule) => {
            messages.extend(Message::refusals(head.line, &schedule).map(|message| head.move_here(message)));
            return Some(schedule);
        }
        Err(error) => error,
    };
    let mut message = Message::failure(Severity::Error, head.line, &error);
    if let (Error::NoEncoding(origin), false) = (&error, error.is_internal())
        && let Some(line) = routine.line(*origin)
    {
        message =
            line.at.place(self::error(format!("no unit can do `{line}` with its registers where they are fixed")));
        messages.push(message.with_help("take away a `.map`, or copy an operand to the other side"));
        return None;
    }
    let restriction = match routine.stack_use {
        _ if error.is_internal() => None,
        StackUse::Writes => Some("a procedure that writes B15 gets no stack frame: use fewer variables, or no `.call`"),
        StackUse::Reads => Some("a variable that is mapped to B15 rules out a stack frame: name B15 itself"),
        _ if context.abi.is_untouchable(context.abi.stack) => Some("with B15 reserved, there can be no stack frame"),
        _ if context.settings.secrets => Some("`--secrets` forbids spills: keep fewer variables live at once"),
        _ if !context.abi.untouchable.is_empty() => Some("reserve fewer registers"),
        _ => None,
    };
    if let Some(help) = restriction {
        message = message.with_help(help);
    }
    messages.push(head.move_here(message));
    None
}

/// An error that has no place yet.
fn error(text: impl AsRef<str>) -> Message {
    Message::new(Severity::Error, text)
}
