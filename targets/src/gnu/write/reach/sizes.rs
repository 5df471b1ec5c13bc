//! How many bytes the assembler makes of an item, at most, and what the data of a pool are.

use crate::gnu::Context;
use crate::gnu::decode::Lexicon;
use crate::gnu::source::{Item, ItemId, Kind, Source, ids, mentions, word};

/// Stands for a size that is not known. It is beyond the reach of any literal.
pub(crate) const FAR: u32 = 1 << 16;

/// The most that one literal takes.
pub(crate) const LITERAL_BYTES: u32 = 8;
/// What aligning a pool can take.
pub(crate) const POOL_PADDING: u64 = 8;

/// The size of each number of a data directive.
pub(crate) fn element_bytes(item: &Item<'_>) -> Option<u32> {
    Some(match &*item.name.to_ascii_lowercase() {
        ".byte" => 1,
        ".short" | ".half" | ".hword" | ".2byte" => 2,
        ".word" | ".long" | ".int" | ".4byte" | ".float" | ".single" => 4,
        ".quad" | ".xword" | ".dword" | ".8byte" | ".double" => 8,
        _ => return None,
    })
}

pub(crate) fn is_pool(item: &Item<'_>) -> bool {
    item.kind == Kind::Data && (item.is(".ltorg") || item.is(".pool"))
}

/// Whether `item` loads a literal that the assembler puts in the next pool.
pub(crate) fn wants_pool(item: &Item<'_>) -> bool {
    let is_code = matches!(item.kind, Kind::Instruction | Kind::Opaque(_));
    is_code && item.operands.split_once(',').is_some_and(|(_, rest)| rest.trim_ascii_start().starts_with('='))
}

/// What the last operand of `text`, in the statement at `at`, adds to the label that it starts with.
pub(crate) fn offset(Context { core, source, .. }: Context<'_>, at: ItemId, text: &str) -> Option<i64> {
    let lexicon = Lexicon { core, symbols: &source.symbols, at };
    lexicon.value(&format!("0{}", word(text.rsplit(',').next()?.trim_ascii()).1))
}

/// That of `.ltorg` leaves out its literals.
pub(crate) fn at_most(Context { core, source, .. }: Context<'_>, id: ItemId) -> u32 {
    let item = &source[id];
    let count = || item.operands.split(',').count() as u32;
    let first = || {
        let lexicon = Lexicon { core, symbols: &source.symbols, at: id };
        lexicon.value(item.operands.split(',').next()?).and_then(|number| u32::try_from(number).ok())
    };
    let least = if core.quirks.has_several_sizes(core, item.mode) { 2 } else { 4 };
    let bytes = match item.kind {
        Kind::Instruction if item.name.starts_with('.') => Some(4 * count()),
        Kind::Instruction => Some(core.quirks.most_bytes(core, item.name)),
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
fn literal(source: &Source<'_>, label: ItemId, offset: u32, bytes: u32) -> Option<String> {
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
fn is_movable(source: &Source<'_>, expression: &str) -> bool {
    let is_relative =
        |name: &str| name == "." || name.contains("PREL") || name.contains("prel") || name.starts_with("tls");
    mentions(expression).all(|(name, _)| !is_relative(name) && !source.symbols.is_local(name))
}

/// Directives for the `bytes` that the statement at `at` loads from the literal `text`, if they would mean the same elsewhere.
pub(crate) fn loaded(context: Context<'_>, at: ItemId, text: &str, bytes: u16) -> Option<String> {
    let source = context.source;
    if wants_pool(&source[at]) {
        return (bytes == 4 && is_movable(source, text)).then(|| format!("\t.word\t{text}\n"));
    }
    let offset = offset(context, at, text)?.try_into().ok().filter(|&offset| offset < FAR)?;
    literal(source, source.symbols.label(word(text).0, at)?, offset, bytes.into())
}
