//! Refuses a file that is for another architecture, or that is cut off.

use super::analysis::conventions::Reading;
use super::decode::{self, Lexicon, Spelling};
use super::registers::Arm;
use super::source::{ItemId, Kind, Source};
use crate::Message;

/// So many instructions from the top of a file show what it is for.
const SAMPLE: usize = 200;
/// Directives that only ARM's assembler has.
const OWN_DIRECTIVES: [&str; 5] = [".syntax", ".arm", ".thumb", ".fpu", ".eabi_attribute"];

pub(super) fn check(arm: &Arm<'_>, source: &Source<'_>, readings: &[Reading]) -> Result<(), Message> {
    if let Some(first) = first_foreign(arm, source) {
        let (line, name) = (source[first].line, source[first].name);
        let text =
            format!("this is not ARMv7 assembly: most of its instructions are unknown, the first being `{name}`");
        return Err(Message::error(line, text).with_help("choose the target that the file was written for"));
    }
    let last =
        source.items.indices().rfind(|&id| !matches!(source[id].kind, Kind::Blank | Kind::Location | Kind::Unwind));
    match last.filter(|&id| source[id].mode.doubt.is_none()) {
        Some(last) if is_unfinished(arm, source, last) || ends_in_a_function(source, readings) => {
            let message = Message::error(source[last].line, "the file ends in the middle of a function");
            Err(message.with_help("see whether it was cut off"))
        }
        _ => Ok(()),
    }
}

fn is_known(arm: &Arm<'_>, source: &Source<'_>, at: ItemId) -> bool {
    let (item, lexicon) = (&source[at], Lexicon { arm, symbols: &source.symbols, at });
    item.name.starts_with('.')
        || decode::is_it(item.name)
        || decode::decode(&lexicon, item.name, item.operands).is_some()
}

/// The first unknown instruction, if most are unknown and nothing says that the file is for ARM.
fn first_foreign(arm: &Arm<'_>, source: &Source<'_>) -> Option<ItemId> {
    if source.items.iter().any(|item| OWN_DIRECTIVES.iter().any(|name| item.is(name))) {
        return None;
    }
    let is_plain = |&id: &ItemId| source[id].kind == Kind::Instruction && source[id].mode.doubt.is_none();
    let sample = source.items.indices().filter(is_plain).take(SAMPLE);
    let (known, unknown): (Vec<ItemId>, Vec<ItemId>) = sample.partition(|&id| is_known(arm, source, id));
    unknown.first().copied().filter(|_| unknown.len() > known.len())
}

/// Whether the last item is a part of an instruction, or the label of the file's only function.
fn is_unfinished(arm: &Arm<'_>, source: &Source<'_>, last: ItemId) -> bool {
    let item = &source[last];
    match item.kind {
        Kind::Label => source.symbols.is_entry(item.name) && source.routines.is_empty(),
        Kind::Instruction if is_known(arm, source, last) => false,
        Kind::Instruction if item.operands.is_empty() => {
            Spelling::readings(item.name).any(|(spelling, _)| !spelling.mnemonics(arm.machine, false).is_empty())
        }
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
