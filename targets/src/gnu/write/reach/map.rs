//! Where everything is in its section, at most, and which references that leaves out of reach.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::sizes;
use crate::gnu::Context;
use crate::gnu::source::{ItemId, Kind, ids, mentions};
use crate::gnu::write::Piece;

/// How far a table of bytes reaches, whether they count halfwords or are signed and count words.
const BYTE_TABLE_RANGE: u64 = 508;
/// The same for a table of signed halfwords that count words, or unsigned ones that count halfwords.
const HALFWORD_TABLE_RANGE: u64 = 131_068;

pub(crate) struct Map<'a> {
    context: Context<'a>,
    sizes: &'a IndexVec<ItemId, u32>,
    items: IndexVec<ItemId, u64>,
    /// By routine and piece, with one more for the routine's end.
    pieces: Vec<Vec<u64>>,
    islands: FxHashMap<usize, u64>,
    sections: FxHashMap<u32, Section>,
}

#[derive(Default)]
struct Section {
    length: u64,
    /// The bytes of the literals that wait for a pool.
    waiting: u64,
    /// Each `.ltorg`, with the place of the last literal that it holds. The section's end is one too.
    pools: Vec<(ItemId, u64)>,
}

impl Section {
    fn place_pool(&mut self, at: ItemId) {
        self.length += std::mem::take(&mut self.waiting);
        self.pools.push((at, self.length));
    }
}

impl<'a> Map<'a> {
    /// The map of the file with its `rewritten` routines, given the `sizes` of its items.
    pub fn of(context: Context<'a>, sizes: &'a IndexVec<ItemId, u32>, rewritten: &[Option<Vec<Piece>>]) -> Self {
        let (source, (pieces, islands, sections)) = (context.source, Default::default());
        let mut map = Self { context, sizes, items: index_vec![0; source.items.len()], pieces, islands, sections };
        let mut done = ItemId::new(0);
        for (routine, pieces) in source.routines.iter().zip(rewritten) {
            let (section, mut offsets) = (source[routine.code.start].mode.section, Vec::new());
            if let Some(pieces) = pieces {
                ids(done..routine.items.start).for_each(|id| map.add_item(id));
                for piece in pieces {
                    offsets.push(map.section(section).length);
                    map.add(piece, section);
                }
                offsets.push(map.section(section).length);
                done = routine.items.end;
            }
            map.pieces.push(offsets);
        }
        ids(done..source.items.next_idx()).for_each(|id| map.add_item(id));
        for section in map.sections.values_mut() {
            section.length += sizes::POOL_PADDING;
            section.place_pool(source.items.next_idx());
        }
        map
    }

    fn section(&mut self, number: u32) -> &mut Section {
        self.sections.entry(number).or_default()
    }

    fn add_item(&mut self, id: ItemId) {
        let item = &self.context.source[id];
        let section = self.sections.entry(item.mode.section).or_default();
        self.items[id] = section.length;
        section.length += u64::from(self.sizes[id]);
        section.waiting += 8 * u64::from(sizes::wants_pool(item));
        if sizes::is_pool(item) {
            section.place_pool(id);
        }
    }

    fn add(&mut self, piece: &Piece, section: u32) {
        let section = self.sections.entry(section).or_default();
        match piece {
            Piece::Item(id) => self.add_item(*id),
            Piece::Text(_) => {}
            Piece::Sized(_, bytes) => section.length += u64::from(*bytes),
            Piece::Island(number, bytes, _) => {
                section.length += u64::from(*bytes);
                self.islands.insert(*number, section.length);
            }
            Piece::Code(code) => {
                section.length += u64::from(self.context.core.quirks.most_bytes(self.context.core, &code.mnemonic));
                section.waiting += 8 * u64::from(code.reference.is_some() && code.operands.contains('='));
            }
        }
    }

    /// Where each piece of a rewritten routine starts, and where the last ends.
    pub fn offsets(&self, routine: usize) -> &[u64] {
        &self.pieces[routine]
    }

    /// The item that `expression`, in the statement at `at`, refers to, and the place that it means.
    fn target(&self, at: ItemId, expression: &str) -> Option<(ItemId, u64)> {
        let source = self.context.source;
        if sizes::wants_pool(&source[at]) {
            let pools = &self.sections.get(&source[at].mode.section)?.pools;
            return pools.get(pools.partition_point(|pool| pool.0 < at)).copied();
        }
        let label = mentions(expression).find_map(|(name, _)| source.symbols.label(name, at))?;
        let offset = sizes::offset(self.context, at, expression).unwrap_or(0);
        let is_here = source[label].mode.section == source[at].mode.section;
        is_here.then(|| (label, self.items[label].saturating_add_signed(offset)))
    }

    /// The positions of the instructions among `pieces` that may not reach, with their statements.
    pub fn strained(&self, routine: usize, pieces: &[Piece]) -> Vec<(usize, ItemId)> {
        let strain = |(position, piece): (usize, &Piece)| {
            let Piece::Code(code) = piece else { return None };
            let reference = code.reference.as_ref()?;
            let (at, text) = (reference.item, &reference.expression.text);
            let (core, quirks) = (self.context.core, self.context.core.quirks);
            let range = quirks.range(core, &code.mnemonic, self.context.source[at].mode)?;
            let range = quirks.lesser_range(self.context, &code.mnemonic, at, text).unwrap_or(range);
            let target = match reference.island {
                Some(island) => *self.islands.get(&island)?,
                None => self.target(at, text)?.1,
            };
            (!reaches(self.pieces[routine][position], target, range)).then_some((position, at))
        };
        pieces.iter().enumerate().filter_map(strain).collect()
    }

    /// The rewritten routines that may have pushed a label away from a statement which stays as it is.
    pub fn strained_elsewhere(&self, rewritten: &[Option<Vec<Piece>>]) -> Vec<(usize, ItemId)> {
        let (source, mut failures) = (self.context.source, Vec::new());
        let mut stays = index_vec![true; source.items.len()];
        for (routine, pieces) in source.routines.iter().zip(rewritten) {
            let Some(pieces) = pieces else { continue };
            ids(routine.items.clone()).for_each(|id| stays[id] = false);
            pieces.iter().for_each(|piece| {
                if let Piece::Item(id) = piece {
                    stays[*id] = true
                }
            });
        }
        for id in source.items.indices().filter(|&id| stays[id]) {
            let Some((one, other)) = self.out_of_reach(id) else { continue };
            let (low, high) = (one.min(other), one.max(other));
            let first = source.routines.partition_point(|routine| routine.code.end <= low);
            let between = (first..source.routines.len()).take_while(|&own| source.routines[own].code.start < high);
            let grown = between.filter(|&own| rewritten[own].is_some() && self.may_have_grown(own, [low, high]));
            failures.extend(grown.map(|own| (own, id)));
        }
        failures
    }

    /// The two items that may now be too far apart for the statement at `id`, as the source has it.
    fn out_of_reach(&self, id: ItemId) -> Option<(ItemId, ItemId)> {
        let (source, item) = (self.context.source, &self.context.source[id]);
        match item.kind {
            Kind::Instruction | Kind::Opaque(_) => {
                let (label, target) = self.target(id, item.operands)?;
                let range = self.context.core.quirks.range(self.context.core, item.name, item.mode)?;
                (!reaches(self.items[id], target, range)).then_some((id, label))
            }
            Kind::Data if !item.mode.is_debug => {
                let range = *[BYTE_TABLE_RANGE, HALFWORD_TABLE_RANGE].get(sizes::element_bytes(item)? as usize - 1)?;
                let labels = || mentions(item.operands).filter_map(|(name, _)| source.symbols.label(name, id));
                let (first, last) = (labels().min()?, labels().max()?);
                (self.items[first].abs_diff(self.items[last]) > range).then_some((first, last))
            }
            _ => None,
        }
    }

    /// Whether the part of the routine at `position` that lies between the two `ends` may be longer than it was.
    fn may_have_grown(&self, position: usize, ends: [ItemId; 2]) -> bool {
        let source = self.context.source;
        let (routine, offsets) = (&source.routines[position], &self.pieces[position]);
        let mode = source[routine.code.start].mode;
        let (start, end) = (ends[0].max(routine.items.start), ends[1].min(routine.items.end));
        let before: u64 = ids(start..end)
            .filter(|&id| source[id].mode.section == mode.section)
            .map(|id| u64::from(self.sizes[id]))
            .sum();
        let from = if start == routine.items.start { offsets[0] } else { self.items[start] };
        let to = if end == routine.items.end { offsets[offsets.len() - 1] } else { self.items[end] };
        self.context.core.quirks.has_several_sizes(self.context.core, mode) || to.saturating_sub(from) > before
    }
}

/// The program counter may be ahead of its instruction, which shortens the way back.
fn reaches(from: u64, to: u64, range: u64) -> bool {
    if to >= from { to - from <= range + 2 } else { from - to + 8 <= range }
}
