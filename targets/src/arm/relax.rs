//! Brings references back within reach.
//!
//! A load that is too far from its literal gets a copy on an *island*, put where the branch over it runs least often.
//! A `cbz` that falls short becomes its opposite over a long branch.

use std::cmp::Reverse;

use super::mode::is_thumb;
use crate::gnu::Context;
use crate::gnu::source::{ItemId, Kind, ids, word};
use crate::gnu::write::reach::{Strain, sizes};
use crate::gnu::write::{Code, Piece};

/// How far ARM state's `adr` reaches a label that is not at a multiple of 4.
const UNALIGNED_RANGE: u64 = 252;

/// An island that is being filled.
struct Island {
    number: usize,
    /// The position of the piece that it follows, and whether control has to branch over it.
    after: usize,
    is_crossed: bool,
    /// Each literal's directives, with its label.
    literals: Vec<(String, String)>,
}

impl Island {
    /// An empty one, for the load at `position`: well within its `range`, at the last of the cheapest gaps.
    fn near(number: usize, (pieces, offsets): (&[Piece], &[u64]), position: usize, range: u64) -> Option<Self> {
        let near = (position..pieces.len()).take_while(|&own| offsets[own + 1] - offsets[position] < range * 2 / 3);
        let gaps =
            near.filter_map(|own| if let Piece::Code(code) = &pieces[own] { Some((code.gap?, own)) } else { None });
        let (gap, after) = gaps.min_by_key(|&(gap, own)| (gap, Reverse(own)))?;
        Some(Self { number, after, is_crossed: gap > 0, literals: Vec::new() })
    }

    /// Whether the load at `position` can have its literal here, and leave the others theirs.
    fn serves(&self, offsets: &[u64], position: usize, range: u64) -> bool {
        self.after >= position
            && u64::from(self.bytes()) < range / 5
            && offsets[self.after] - offsets[position] < range * 3 / 4
    }

    /// The label of `literal`, which is `fresh` unless the island has it already.
    fn hold(&mut self, literal: String, fresh: String) -> String {
        let position = self.literals.iter().position(|known| known.0 == literal).unwrap_or_else(|| {
            self.literals.push((literal, fresh));
            self.literals.len() - 1
        });
        self.literals[position].1.clone()
    }

    fn bytes(&self) -> u32 {
        16 + sizes::LITERAL_BYTES * self.literals.len() as u32
    }

    /// Its text, which ends with the label `over`.
    fn piece(&self, over: &str) -> Piece {
        let mut text = if self.is_crossed { format!("\tb\t{over}\n") } else { String::new() };
        self.literals.iter().for_each(|(literal, label)| text.extend(["\t.align\t2\n", label, ":\n", literal]));
        text.extend(["\t.align\t2\n", over, ":\n"]);
        Piece::Island(self.number, self.bytes(), text)
    }
}

/// Relaxes the strained ones among the `pieces` of a routine. The error is the statement for which nothing helps.
pub(super) fn relax(context: Context<'_>, pieces: &mut Vec<Piece>, mut strain: Strain<'_>) -> Result<(), ItemId> {
    let (mut islands, mut additions): (Vec<Island>, Vec<(usize, Piece)>) = Default::default();
    let offsets = strain.offsets;
    for &(position, item) in strain.references {
        let ((number, label), is_thumb) = (strain.label(context), is_thumb(context.source[item].mode));
        let Piece::Code(mut code) = pieces[position].clone() else { continue };
        if let Some(test) = code.mnemonic.strip_prefix("cb") {
            let target = code.reference.take().ok_or(item)?.expression.text;
            (code.mnemonic, code.gap) = (if test == "z" { "cbnz" } else { "cbz" }.to_owned(), None);
            additions.push((position, Piece::Sized(format!("\tb\t{target}\n{label}:\n"), 4)));
            refer_to(&mut code, &label);
        } else if is_adr(&code.mnemonic) && !is_thumb {
            code.mnemonic.insert(3, 'l');
        } else {
            let (literal, range) = literal(context, &code).zip(range(&code.mnemonic, is_thumb)).ok_or(item)?;
            let open = islands.pop_if(|island| island.serves(offsets, position, range));
            let mut island = open.or_else(|| Island::near(number, (pieces, offsets), position, range)).ok_or(item)?;
            refer_to(&mut code, &island.hold(literal, label));
            code.reference.iter_mut().for_each(|reference| reference.island = Some(island.number));
            islands.push(island);
        }
        pieces[position] = Piece::Code(code);
    }
    additions.extend(islands.iter().map(|island| (island.after, island.piece(&strain.label(context).1))));
    additions.sort_by_key(|addition| addition.0);
    let mut additions = additions.into_iter().peekable();
    for (position, piece) in std::mem::take(pieces).into_iter().enumerate() {
        pieces.push(piece);
        while let Some((_, addition)) = additions.next_if(|addition| addition.0 == position) {
            pieces.push(addition);
        }
    }
    Ok(())
}

/// Directives for what `code` loads.
fn literal(context: Context<'_>, code: &Code) -> Option<String> {
    let reference = code.reference.as_ref()?;
    sizes::loaded(context, reference.item, &reference.expression.text, reference.bytes?)
}

/// Puts `label` in the place of the last operand of `code`.
fn refer_to(code: &mut Code, label: &str) {
    if let Some(comma) = code.operands.rfind(", ") {
        code.operands.replace_range(comma + 2.., label);
    }
}

/// Whether `mnemonic` is `adr`, perhaps with a condition, and not `adrl`.
fn is_adr(mnemonic: &str) -> bool {
    mnemonic.strip_prefix("adr").is_some_and(|rest| rest.len() % 2 == 0)
}

/// The range of an `adr` at `at`, if its label may be at any byte.
pub(super) fn unaligned_range(context: Context<'_>, mnemonic: &str, at: ItemId, expression: &str) -> Option<u64> {
    let is_short = is_adr(mnemonic) && !is_thumb(context.source[at].mode) && !is_aligned(context, at, expression);
    is_short.then_some(UNALIGNED_RANGE)
}

/// Whether `expression`, in ARM state at `at`, plainly is a multiple of 4.
fn is_aligned(context: Context<'_>, at: ItemId, expression: &str) -> bool {
    let source = context.source;
    let Some(label) = source.symbols.label(word(expression).0, at) else { return false };
    let is_words = |&id: &ItemId| match source[id].kind {
        Kind::Data => sizes::element_bytes(&source[id]).is_some_and(|bytes| bytes >= 4),
        _ => sizes::at_most(context, id) == 0,
    };
    let before = ids(ItemId::new(0)..label).rfind(|id| !is_words(id));
    before.is_none_or(|id| matches!(source[id].kind, Kind::Instruction | Kind::Directive))
        && sizes::offset(context, at, expression).is_some_and(|offset| offset % 4 == 0)
}

/// The greatest distance at which the instruction `mnemonic` can have its label, if that is short.
pub(super) fn range(mnemonic: &str, is_thumb: bool) -> Option<u64> {
    let name = mnemonic.to_ascii_lowercase();
    let starts = |prefix: &str| name.starts_with(prefix);
    // In divided syntax the size comes after any condition.
    let is_narrow = || {
        name.ends_with(['d', 'h'])
            || name.contains("sb")
            || starts("ldrd")
            || starts("ldrsh")
            || starts("ldrh") && name.len() != 5
    };
    Some(match () {
        _ if starts("cb") => 126,
        _ if starts("b") || starts("mov") || starts(".") => return name.ends_with(".n").then_some(250),
        _ if starts("adrl") && name.len() != 5 => 65_000,
        _ if starts("adr") && !is_thumb => 1020,
        _ if starts("ldr") && is_narrow() && !is_thumb => 252,
        _ if (starts("ldr") && !starts("ldrd") || starts("adr")) && !name.ends_with(".n") => 4092,
        _ => 1020,
    })
}
