//! Checks one text against another, with real registers, a real stack and the calling convention.
//!
//! Each version of a routine is [translated](translate) word for word into a function on the machine's own registers, in
//! which instructions that compute the same have the same id. The runtime's checker then compares the two, meeting at
//! the [labels that both have](anchors). Nothing here knows what the lifter, the frame builder or the writer did.
//!
//! There are two ways to look at the frame, and it is enough that the versions agree in one:
//!
//! - **Shared.** It is memory like any other, and nothing crosses a move of sp. This is always sound.
//! - **Private.** It only holds values for the routine itself, so each version may have its own. For that no address in
//!   it may escape, and no callee may find an argument there.

mod anchors;
mod files;
mod operations;
mod terms;
mod translate;

pub(crate) use files::files;
use pipewright::check::{Fault, Violation, check};
use pipewright::code::Origin;
use rustc_hash::FxHashSet;

use self::anchors::{Anchors, Label};
use self::operations::Operations;
use self::terms::Terms;
use self::translate::Translation;
use super::analysis::stack;
use super::body::{Body, Control, Op, StackUse};
use super::file::File;
use super::source::{Routine, Source};
use super::words::{Marks, without_comments};
use super::write::Piece;
use super::{Context, routine};
use crate::dialect::in_parallel;
use crate::{Message, Settings, Severity};

/// The checker holds every slot of a private frame at every label. So where a routine's accesses to its frame times its blocks
/// come to more than this, the shared frame is tried first.
const LARGE_FRAME: usize = 100_000;

/// One version of a routine.
struct Version<'a> {
    context: Context<'a>,
    body: Body,
    /// The labels that the earlier version refers to. The head of a pipelined loop is no branch's target any more.
    used_earlier: FxHashSet<Label<'a>>,
}

/// Why two versions are not shown to do the same.
struct Objection {
    /// The line of the later version.
    line: usize,
    reason: String,
    /// Whether the checker ran out of its budget, which is nobody's fault.
    is_too_long: bool,
}

/// Reads back `text`, which was written for `file`. Returns each of the `rewritten` routines that is wrong in it.
pub(super) fn output(
    file: &File<'_>,
    text: &str,
    rewritten: &[Option<Vec<Piece>>],
    settings: &Settings,
) -> Vec<(usize, Message)> {
    let changed: Vec<usize> = (0..rewritten.len()).filter(|&position| rewritten[position].is_some()).collect();
    if changed.is_empty() {
        return Vec::new();
    }
    let code = without_comments(text, Marks::of(file.core.machine));
    let source = code.as_ref().map_err(Message::clone).and_then(|code| Source::read(file.core, text, code));
    let refusal = |&position: &usize| {
        let mut severity = Severity::Internal;
        let objection = match &source {
            Ok(source) if source.routines.len() == rewritten.len() => {
                let objection =
                    compare(file, position, Context { source, ..file.context() }, &source.routines[position]).err()?;
                if objection.is_too_long {
                    severity = Severity::Warning;
                }
                let item = source.items.iter().find(|item| item.line == objection.line && !item.name.is_empty());
                format!("{}, near `{}`", objection.reason, item.map_or("", |item| item.bare.trim_ascii()))
            }
            Ok(_) => "the file has other functions".to_owned(),
            Err(message) => message.text.clone(),
        };
        let own = &file.source.routines[position];
        let name = routine::name(&file.source, own).unwrap_or("this code");
        let text = format!("`{name}` is left as it is, since in what was written for it {objection}");
        Some((position, Message::new(severity, text).at(file.source[own.entry.unwrap_or(own.code.start)].line)))
    };
    let quiet = Settings { progress: None, ..settings.clone() };
    in_parallel(&changed, &quiet, refusal).into_iter().flatten().collect()
}

/// Compares `routine`, of the text in `context`, with the routine at `position` in `file`.
fn compare(file: &File<'_>, position: usize, context: Context<'_>, routine: &Routine) -> Result<(), Objection> {
    let (core, reading, start) = (file.core, &file.readings[position], context.source[routine.code.start].line);
    let undecided = |line: usize, reason: &str| Objection {
        line,
        reason: format!("nothing can be decided, because {reason}"),
        is_too_long: false,
    };
    let mut old = reading.body.clone().map_err(|bailout| undecided(start, &bailout.reason))?;
    let mut new =
        Body::read(core, context.source, routine).map_err(|bailout| undecided(bailout.line, &bailout.reason))?;

    // The earlier version says which accesses may change places. What else the restrictions mark is not to be trusted.
    let mut restricted = old.clone();
    let restrictions = file.restrictions.apply(core, &file.source, &mut restricted, &reading.stack);
    old.ops_mut().zip(restricted.ops()).for_each(|(op, marked)| op.inst.memory.clone_from(&marked.inst.memory));
    drop(restricted);
    let is_analysed = old.ops().any(|op| op.depth.is_some());
    let stack = is_analysed.then(|| stack::analyse(core, context.source, &mut new));
    let before = Version { context: file.context(), body: old, used_earlier: FxHashSet::default() };
    let used_earlier =
        before.body.blocks.iter().flat_map(|block| before.labels(block)).map(|(_, label)| label).collect();
    let after = Version { context, body: new, used_earlier };
    let anchors = Anchors::of([&before, &after]);

    let terms = Terms::of(&before, &after, &restrictions);

    let can_be_private = !restrictions.keeps_frame
        && !before.body.is_private
        && !reading.stack.escapes
        && stack.is_some_and(|stack| !stack.escapes)
        && has_private_frame(&before.body)
        && is_aligned(&after.body, core.abi.alignment) >= is_aligned(&before.body, core.abi.alignment);
    let run = |terms: &Terms| {
        let mut operations = Operations::default();
        let [old, new] = [&before, &after].map(|version| translate::run(version, &anchors, terms, &mut operations));
        check(&old.function, &new.function).map_err(|violation| describe(&violation, &new, &operations, start))
    };
    let private = || run(&terms.private(core, reading.stack.stale, [&before.body, &after.body]));
    let accesses = before.body.ops().filter(|op| matches!(op.stack, StackUse::Access { .. })).count();
    // Of two objections, the one about the private frame is nearer to the cause.
    match can_be_private {
        false => run(&terms),
        true if accesses * before.body.blocks.len() > LARGE_FRAME => run(&terms).or_else(|_| private()),
        true => private().or_else(|objection| run(&terms).map_err(|_| objection)),
    }
}

/// Whether no callee can find an argument in the frame. Arguments start at sp, and a callee may overwrite them, so a
/// word that the routine loads again is none.
fn has_private_frame(body: &Body) -> bool {
    let loads = body.ops().filter(|op| op.inst.memory.as_ref().is_some_and(|access| !access.is_store));
    let loaded: FxHashSet<i32> = loads
        .filter_map(|op| if let StackUse::Access { offset, .. } = op.stack { Some(offset) } else { None })
        .collect();
    let is_call = |op: &&Op| matches!(op.control, Control::Call(_));
    body.cases.is_empty()
        && body.ops().filter(is_call).all(|call| call.depth.is_some_and(|depth| loaded.contains(&depth)))
}

fn is_aligned(body: &Body, alignment: u16) -> bool {
    let mut calls = body.ops().filter(|op| matches!(op.control, Control::Call(_)));
    calls.all(|call| call.depth.is_some_and(|depth| depth % i32::from(alignment) == 0))
}

/// `violation` in the terms of the text that became `later`, which starts on the line `start`.
fn describe(violation: &Violation, later: &Translation<'_>, operations: &Operations, start: usize) -> Objection {
    let name = |origin: Origin| operations.text(origin);
    let (culprit, reason) = match violation.fault {
        Fault::WrongValue(origin) => (Some(origin), format!("`{}` gets other values", name(origin))),
        Fault::Missing(origin) => (Some(origin), format!("`{}` is missing, or has another address", name(origin))),
        Fault::Extra(origin) => (Some(origin), format!("`{}` is new", name(origin))),
        Fault::Reordered(first, second) => {
            (Some(second), format!("`{}` overtakes `{}`, which it may depend on", name(second), name(first)))
        }
        Fault::WrongRegister(origin, _) => (Some(origin), format!("`{}` writes a reserved register", name(origin))),
        Fault::WrongPath => (None, "a branch tests something else, or goes elsewhere".to_owned()),
        ref other => (None, format!("nothing can be decided, because {other}")),
    };
    Objection {
        line: later.line(violation, culprit).unwrap_or(start),
        reason,
        is_too_long: violation.fault == Fault::TooLong,
    }
}
