//! Refuses a file that is for another architecture, or that is cut off.

use super::analysis::conventions::Reading;
use super::decode;
use super::registers::Core;
use super::source::{ItemId, Kind, Source};
use crate::Message;

/// So many instructions from the top of a file show what it is for.
const SAMPLE: usize = 200;

pub(crate) fn check(core: &Core<'_>, source: &Source<'_>, readings: &[Reading]) -> Result<(), Message> {
    if let Some(first) = first_foreign(core, source) {
        let (line, name) = (source[first].line, source[first].name);
        let kind = core
            .quirks
            .family()
            .map_or_else(|| format!("assembly for `{}`", core.machine.name), |family| format!("{family} assembly"));
        let text = format!("this is not {kind}: most of its instructions are unknown, the first being `{name}`");
        return Err(Message::error(line, text).with_help("choose the target that the file was written for"));
    }
    let last =
        source.items.indices().rfind(|&id| !matches!(source[id].kind, Kind::Blank | Kind::Location | Kind::Unwind));
    match last.filter(|&id| source[id].mode.doubt.is_none()) {
        Some(last) if is_unfinished(core, source, last) || ends_in_a_function(source, readings) => {
            let message = Message::error(source[last].line, "the file ends in the middle of a function");
            Err(message.with_help("see whether it was cut off"))
        }
        _ => Ok(()),
    }
}

fn is_known(core: &Core<'_>, source: &Source<'_>, at: ItemId) -> bool {
    source[at].name.starts_with('.')
        || core.quirks.prefix(&source[at]).is_some()
        || decode::decode(core, source, at).is_some()
}

/// The first unknown instruction, if most are unknown and nothing says that the file is for this family.
fn first_foreign(core: &Core<'_>, source: &Source<'_>) -> Option<ItemId> {
    if source.facts.is_native {
        return None;
    }
    let is_plain = |&id: &ItemId| source[id].kind == Kind::Instruction && source[id].mode.doubt.is_none();
    let sample = source.items.indices().filter(is_plain).take(SAMPLE);
    let (known, unknown): (Vec<ItemId>, Vec<ItemId>) = sample.partition(|&id| is_known(core, source, id));
    unknown.first().copied().filter(|_| unknown.len() > known.len())
}

/// Whether the last item is a part of an instruction, or the label of the file's only function.
fn is_unfinished(core: &Core<'_>, source: &Source<'_>, last: ItemId) -> bool {
    let item = &source[last];
    match item.kind {
        Kind::Label => source.symbols.is_entry(item.name) && source.routines.is_empty(),
        Kind::Instruction if is_known(core, source, last) => false,
        Kind::Instruction if item.operands.is_empty() => core.quirks.knows(core, item.name),
        Kind::Instruction => item.operands.ends_with([',', '[', '{', '#']),
        _ => false,
    }
}

/// Whether control runs off the last function, with nothing after that to close it.
fn ends_in_a_function(source: &Source<'_>, readings: &[Reading]) -> bool {
    let Some((routine, Reading { body: Ok(body), .. })) = source.routines.last().zip(readings.last()) else {
        return false;
    };
    let mut after = source.items[routine.code.end..].iter();
    let is_closed = after.any(|item| matches!(item.kind, Kind::Data | Kind::Opaque(_)) || item.is(".size"));
    routine.entry.is_some() && body.runs_on && !is_closed && !source[routine.code.end - 1].starts(".inst")
}
