//! `it` blocks, which give up to four Thumb instructions their conditions.

use std::collections::VecDeque;

use pipewright::code::{Flow, Guard, Inst};

use super::condition::Condition;
use super::mode::{Setting, is_thumb};
use crate::gnu::body::Body;
use crate::gnu::source::{Item, Mode};
use crate::gnu::write::Piece;

/// The guards of the instructions that `item` governs, if it is `it`, `itt`, `ite` or the like.
pub(super) fn read(item: &Item<'_>) -> Option<VecDeque<Guard>> {
    let mask = item.name.get(1..).filter(|mask| item.starts("it") && mask.len() <= 4)?;
    let first = Condition::read(&item.operands.to_ascii_lowercase())??;
    let guard = |letter: char| match letter.to_ascii_lowercase() {
        't' => Some(first.guard()),
        'e' => Some(first.opposite().guard()),
        _ => None,
    };
    mask.chars().map(guard).collect()
}

/// The `it` that the first of `insts` needs, and how many it governs. Code that is built for both states has them in
/// ARM state too.
pub(super) fn write(body: &Body, insts: &[&Inst], mode: Mode) -> Option<(Piece, usize)> {
    let has_blocks = if is_thumb(mode) { !Setting::LacksThumb2.holds(mode) } else { body.has_prefixes };
    // A branch has a condition field of its own, but reaches further without it.
    let condition =
        |inst: &Inst| Condition::of(inst.guard).filter(|_| has_blocks && !matches!(inst.flow, Flow::Branch { .. }));
    let first = condition(insts.first()?)?;
    let mut mask = String::from("i");
    for inst in insts.iter().take(4) {
        match condition(inst) {
            Some(own) if own == first => mask.push('t'),
            Some(own) if own == first.opposite() => mask.push('e'),
            _ => break,
        }
        if inst.flow != Flow::Continue {
            break;
        }
    }
    Some((Piece::Sized(format!("\t{mask}\t{}\n", first.name()), if is_thumb(mode) { 2 } else { 0 }), mask.len() - 1))
}
