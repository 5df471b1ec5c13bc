//! Compares two whole files, for users.

use pipewright::Machine;

use crate::gnu::file::{File, Text};
use crate::gnu::quirks::Quirks;
use crate::gnu::registers::Core;
use crate::gnu::source::{Item, ItemId, Kind, Routine, Source, ids, symbolic};
use crate::gnu::{is_sequential, routine};
use crate::{Message, Settings, Severity, Version};

type Findings = Vec<(Version, Message)>;

/// See [`crate::verify`].
pub(crate) fn files(
    machine: &Machine,
    quirks: &'static dyn Quirks,
    before: (&str, &Settings),
    after: (&str, &Settings),
) -> Result<usize, Findings> {
    let old = Text::of(machine, before.0, before.1).map_err(|message| vec![(Version::Before, message)])?;
    let new = Text::of(machine, after.0, after.1).map_err(|message| vec![(Version::After, message)])?;
    let has_symbolic = [&old, &new].iter().any(|text| symbolic::all(&text.code).next().is_some());
    let Some(core) = Core::new(machine, quirks, has_symbolic).filter(|_| is_sequential(machine)) else {
        let text = format!(
            "nothing can be decided for `{}`: that takes an interlocked core with an `abi` and its idioms",
            machine.name
        );
        return Err(vec![(Version::After, Message::new(Severity::Error, text))]);
    };
    let old =
        File::read(&core, &old, before.1).map_err(|message| vec![(Version::Before, old.expansion.locate(message))])?;
    let new =
        File::read(&core, &new, after.1).map_err(|message| vec![(Version::After, new.expansion.locate(message))])?;

    let mut findings = Vec::from_iter(other_statement(&old.source, &new.source));
    if findings.is_empty() {
        findings.extend(other_function(&old.source, &new.source));
    }
    if findings.is_empty() {
        for (position, (earlier, later)) in old.source.routines.iter().zip(&new.source.routines).enumerate() {
            let is_same = words(&old.source, earlier).eq(words(&new.source, later));
            let objection = (!is_same).then(|| super::compare(&old, position, new.context(), later).err()).flatten();
            let name = routine::name(&new.source, later).unwrap_or("this code");
            findings.extend(objection.map(|own| {
                (
                    Version::After,
                    Message::error(own.line, format!("`{name}` is not shown to do the same: {}", own.reason)),
                )
            }));
        }
    }
    let locate = |(version, message): (Version, Message)| {
        (version, if version == Version::Before { &old } else { &new }.expansion.locate(message))
    };
    if findings.is_empty() { Ok(old.source.routines.len()) } else { Err(findings.into_iter().map(locate).collect()) }
}

/// A statement without its spacing, unless that may lie in a string.
fn spelled<'s>(item: &Item<'s>) -> (&'s str, String) {
    (
        item.name,
        if item.operands.contains('"') { item.operands.to_owned() } else { item.operands.replace([' ', '\t'], "") },
    )
}

fn words<'s>(source: &Source<'s>, routine: &Routine) -> impl Iterator<Item = (&'s str, String)> {
    ids(routine.items.clone())
        .map(|id| &source[id])
        .filter(|item| !matches!(item.kind, Kind::Blank | Kind::Location | Kind::Unwind))
        .map(spelled)
}

/// The first difference in the data and the directives. The later file may add literals among the instructions.
fn other_statement(old: &Source<'_>, new: &Source<'_>) -> Option<(Version, Message)> {
    let is_in_code = |source: &Source<'_>, id: ItemId| {
        source
            .routines
            .get(source.routines.partition_point(|routine| routine.items.end <= id))
            .is_some_and(|routine| routine.items.contains(&id))
    };
    let counts = |source: &Source<'_>, id: ItemId| match source[id].kind {
        Kind::Data | Kind::Directive | Kind::Alias | Kind::Opaque(_) => true,
        Kind::Label => !is_in_code(source, id),
        _ => false,
    };
    let mut expected = old.items.indices().filter(|&id| counts(old, id)).map(|id| &old[id]).peekable();
    for id in new.items.indices().filter(|&id| counts(new, id)) {
        let may_be_added = is_in_code(new, id) && (new[id].kind == Kind::Data || new[id].is(".align"));
        if expected.next_if(|&item| spelled(item) == spelled(&new[id])).is_none() && !may_be_added {
            let wanted =
                expected.peek().map_or_else(|| "nothing".to_owned(), |item| format!("`{}`", item.bare.trim_ascii()));
            return Some((Version::After, Message::error(new[id].line, format!("the earlier file has {wanted} here"))));
        }
    }
    expected.next().map(|item| (Version::Before, Message::error(item.line, "the later file lacks this statement")))
}

/// The first function that the other file does not have in the same place.
fn other_function(old: &Source<'_>, new: &Source<'_>) -> Option<(Version, Message)> {
    let name = |source: &Source<'_>, position: usize| {
        source.routines.get(position).map(|own| routine::name(source, own).map(str::to_owned))
    };
    let position =
        (0..old.routines.len().max(new.routines.len())).find(|&position| name(old, position) != name(new, position))?;
    let (version, source) = if position < new.routines.len() { (Version::After, new) } else { (Version::Before, old) };
    Some((
        version,
        Message::error(
            source[source.routines[position].code.start].line,
            "the other file does not have this function here",
        ),
    ))
}
