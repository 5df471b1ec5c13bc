//! Refuses a file that is for another architecture, or that is cut off.

use super::analysis::conventions::Reading;
use super::body::Control;
use super::decode::{self, Lexicon, Spelling};
use super::registers::Arm;
use super::source::{ItemId, Kind, Source};
use crate::Message;

/// So many instructions from the top of a file show what it is for.
const SAMPLE: usize = 200;

pub(super) fn check(arm: &Arm<'_>, source: &Source<'_>, readings: &[Reading]) -> Result<(), Message> {
    let is_known = |&at: &ItemId| {
        let (item, lexicon) = (&source[at], Lexicon { arm, symbols: &source.symbols, at });
        let is_old = || {
            item.name.starts_with(['f', 'F'])
                && item.operands.contains(['s', 'd', 'S', 'D'])
                && !item.operands.contains(['%', 'x', 'f'])
        };
        item.name.starts_with('.')
            || decode::is_it(item.name)
            || is_old()
            || decode::decode(&lexicon, item.name, item.operands).is_some()
    };
    let is_plain = |id: &ItemId| source[*id].kind == Kind::Instruction && source[*id].mode.doubt.is_none();
    let (known, unknown): (Vec<ItemId>, Vec<ItemId>) =
        source.items.indices().filter(is_plain).take(SAMPLE).partition(is_known);
    let declares_arm = source
        .items
        .iter()
        .any(|item| [".syntax", ".arm", ".thumb", ".fpu", ".eabi_attribute"].iter().any(|name| item.is(name)));
    if let Some(&first) = unknown.first().filter(|_| unknown.len() > known.len() && !declares_arm) {
        let text = format!(
            "this is not ARMv7 assembly: most of its instructions are unknown, the first being `{}`",
            source[first].name
        );
        return Err(
            Message::error(source[first].line, text).with_help("choose the target that the file was written for")
        );
    }

    let last = source
        .items
        .iter_enumerated()
        .rfind(|(_, item)| !matches!(item.kind, Kind::Blank | Kind::Location | Kind::Unwind));
    let Some((id, item)) = last.filter(|(_, item)| item.mode.doubt.is_none()) else { return Ok(()) };
    let is_open = source.routines.last().zip(readings.last()).is_some_and(|(routine, reading)| {
        let ends = |body: &super::body::Body| {
            body.caution.is_some() && body.ops().last().is_some_and(|op| op.control == Control::End)
        };
        let is_last = source.items[routine.code.end..]
            .iter()
            .all(|item| !matches!(item.kind, Kind::Data | Kind::Opaque(_)) && !item.is(".size"));
        routine.entry.is_some()
            && is_last
            && reading.body.as_ref().is_ok_and(ends)
            && source[routine.code.end - 1].name != ".inst"
    });
    let is_mnemonic =
        || Spelling::readings(item.name).any(|(spelling, _)| !spelling.mnemonics(arm.machine, false).is_empty());
    let is_partial = item.kind == Kind::Instruction
        && !is_known(&id)
        && (item.operands.ends_with([',', '[', '{', '#']) || item.operands.is_empty() && is_mnemonic());
    if is_open
        || is_partial
        || item.kind == Kind::Label && source.symbols.is_entry(item.name) && source.routines.is_empty()
    {
        let message = Message::error(item.line, "the file ends in the middle of a function");
        return Err(message.with_help("see whether it was cut off"));
    }
    Ok(())
}
