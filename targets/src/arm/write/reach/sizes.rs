//! How many bytes the assembler makes of an item, at most, and what the data of a pool are.

use crate::arm::Context;
use crate::arm::decode::Lexicon;
use crate::arm::source::{Item, ItemId, Kind, Source, ids, mentions, word};

/// Stands for a size that is not known. It is beyond the reach of any literal.
pub(super) const FAR: u32 = 1 << 16;

/// The most that one literal takes.
pub(super) const LITERAL_BYTES: u32 = 8;
/// What aligning a pool can take.
pub(super) const POOL_PADDING: u64 = 8;

/// The size of each number of a data directive.
fn element_bytes(item: &Item<'_>) -> Option<u32> {
    Some(match &*item.name.to_ascii_lowercase() {
        ".byte" => 1,
        ".short" | ".hword" | ".2byte" => 2,
        ".word" | ".long" | ".int" | ".4byte" | ".float" | ".single" => 4,
        ".quad" | ".8byte" | ".double" => 8,
        _ => return None,
    })
}

pub(super) fn is_pool(item: &Item<'_>) -> bool {
    item.kind == Kind::Data && (item.is(".ltorg") || item.is(".pool"))
}

/// Whether `item` loads a literal that the assembler puts in the next pool.
pub(super) fn wants_pool(item: &Item<'_>) -> bool {
    let is_code = matches!(item.kind, Kind::Instruction | Kind::Opaque(_));
    is_code && item.operands.split_once(',').is_some_and(|(_, rest)| rest.trim_ascii_start().starts_with('='))
}

/// What the last operand of `text`, in the statement at `at`, adds to the label that it starts with.
pub(super) fn offset(Context { arm, source, .. }: Context<'_>, at: ItemId, text: &str) -> Option<i64> {
    let lexicon = Lexicon { arm, symbols: &source.symbols, at };
    lexicon.value(&format!("0{}", word(text.rsplit(',').next()?.trim_ascii()).1))
}

/// Whether `expression`, in ARM state at `at`, plainly is a multiple of 4.
pub(super) fn is_aligned(context: Context<'_>, at: ItemId, expression: &str) -> bool {
    let source = context.source;
    let Some(label) = source.symbols.label(word(expression).0, at) else { return false };
    let is_words = |&id: &ItemId| match source[id].kind {
        Kind::Data => element_bytes(&source[id]).is_some_and(|bytes| bytes >= 4),
        _ => at_most(context, id) == 0,
    };
    let before = ids(ItemId::new(0)..label).rfind(|id| !is_words(id));
    before.is_none_or(|id| matches!(source[id].kind, Kind::Instruction | Kind::Directive))
        && offset(context, at, expression).is_some_and(|offset| offset % 4 == 0)
}

/// That of `.ltorg` leaves out its literals.
pub(super) fn at_most(Context { arm, source, .. }: Context<'_>, id: ItemId) -> u32 {
    let item = &source[id];
    let count = || item.operands.split(',').count() as u32;
    let first = || {
        let lexicon = Lexicon { arm, symbols: &source.symbols, at: id };
        lexicon.value(item.operands.split(',').next()?).and_then(|number| u32::try_from(number).ok())
    };
    let least = if item.mode.is_thumb { 2 } else { 4 };
    let bytes = match item.kind {
        Kind::Instruction if item.name.starts_with('.') => Some(4 * count()),
        Kind::Instruction if item.starts("adrl") => Some(8),
        Kind::Instruction => Some(4),
        Kind::Data if is_pool(item) => Some(POOL_PADDING as u32),
        Kind::Data if item.operands.starts_with('"') && !item.is(".incbin") => Some(item.operands.len() as u32),
        Kind::Data if [".space", ".skip", ".zero"].iter().any(|name| item.is(name)) => first(),
        Kind::Data => element_bytes(item).map(|bytes| bytes.saturating_mul(count())),
        Kind::Directive if item.name.to_ascii_lowercase().contains("align") && !item.name.starts_with(".bundle") => {
            let number = first().or(item.operands.is_empty().then_some(2));
            let boundary =
                if item.name.starts_with(".b") { number } else { number.and_then(|bits| 1u32.checked_shl(bits)) };
            boundary.map(|boundary| boundary.max(least) - 1)
        }
        Kind::Directive if item.is(".include") => None,
        Kind::Opaque(_) => None,
        _ => Some(0),
    };
    bytes.map_or(FAR, |bytes| bytes.min(FAR))
}

/// Directives that start with the `bytes` bytes at `offset` from `label`, if they would mean the same elsewhere.
pub(super) fn literal(source: &Source<'_>, label: ItemId, offset: u32, bytes: u32) -> Option<String> {
    let following = ids(label..source.items.next_idx()).map(|id| &source[id]);
    let data = following.filter(|item| !matches!(item.kind, Kind::Label | Kind::Blank));
    let sized = data.map_while(|item| Some((item, element_bytes(item)?)));
    let numbers = sized.flat_map(|(item, size)| item.operands.split(',').map(move |number| (item.name, size, number)));
    let (mut text, mut at) = (String::new(), 0);
    for (directive, size, number) in numbers {
        if at >= offset {
            is_movable(source, number).then(|| text.extend(["\t", directive, "\t", number.trim_ascii(), "\n"]))?;
        } else if at + size > offset {
            return None;
        }
        at += size;
        if at >= offset + bytes {
            return (at - offset <= LITERAL_BYTES).then_some(text);
        }
    }
    None
}

/// Whether `expression` has the same value wherever it stands.
pub(super) fn is_movable(source: &Source<'_>, expression: &str) -> bool {
    let is_relative =
        |name: &str| name == "." || name.contains("PREL") || name.contains("prel") || name.starts_with("tls");
    mentions(expression).all(|(name, _)| !is_relative(name) && !source.symbols.is_local(name))
}
