//! Where everything is in its section, at most, and which references that leaves out of reach.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{range, sizes};
use crate::arm::Context;
use crate::arm::source::{ItemId, Kind, ids, mentions};
use crate::arm::write::Piece;

/// How far `tbb` can jump.
const BYTE_TABLE_RANGE: u64 = 510;
/// How far ARM state's `adr` reaches a label that is not at a multiple of 4.
const UNALIGNED_RANGE: u64 = 252;

pub(super) struct Map<'a> {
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
                section.length += if code.mnemonic.starts_with("adrl") { 8 } else { 4 };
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
        Some((label, self.items[label].saturating_add_signed(offset)))
    }

    /// The positions of the instructions among `pieces` that may not reach, with their statements.
    pub fn strained(&self, routine: usize, pieces: &[Piece]) -> Vec<(usize, ItemId)> {
        let strain = |(position, piece): (usize, &Piece)| {
            let Piece::Code(code) = piece else { return None };
            let reference = code.reference.as_ref()?;
            let (at, text) = (reference.item, &reference.expression.text);
            let is_thumb = self.context.source[at].mode.is_thumb;
            let mut range = range(&code.mnemonic, is_thumb)?;
            let target = match reference.island {
                Some(island) => *self.islands.get(&island)?,
                None => self.target(at, text)?.1,
            };
            if code.is_adr() && !is_thumb && !sizes::is_aligned(self.context, at, text) {
                range = UNALIGNED_RANGE;
            }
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
            let Some(label) = self.out_of_reach(id) else { continue };
            let first = source.routines.partition_point(|routine| routine.code.end <= id.min(label));
            let between =
                (first..source.routines.len()).take_while(|&own| source.routines[own].code.start < id.max(label));
            let grown = between.filter(|&own| rewritten[own].is_some() && self.may_have_grown(own));
            failures.extend(grown.map(|own| (own, id)));
        }
        failures
    }

    /// The label that the statement at `id`, as the source has it, may no longer reach.
    fn out_of_reach(&self, id: ItemId) -> Option<ItemId> {
        let (source, item) = (self.context.source, &self.context.source[id]);
        match item.kind {
            Kind::Instruction | Kind::Opaque(_) => {
                let (label, target) = self.target(id, item.operands)?;
                (!reaches(self.items[id], target, range(item.name, item.mode.is_thumb)?)).then_some(label)
            }
            Kind::Data if item.is(".byte") && item.mode.is_thumb && !item.mode.is_debug => {
                let labels = || mentions(item.operands).filter_map(|(name, _)| source.symbols.label(name, id));
                let (first, last) = (labels().min()?, labels().max()?);
                (self.items[first].abs_diff(self.items[last]) > BYTE_TABLE_RANGE).then_some(last)
            }
            _ => None,
        }
    }

    fn may_have_grown(&self, position: usize) -> bool {
        let source = self.context.source;
        let (routine, offsets) = (&source.routines[position], &self.pieces[position]);
        let mode = source[routine.code.start].mode;
        let own = ids(routine.items.clone()).filter(|&id| source[id].mode.section == mode.section);
        let before: u64 = own.map(|id| u64::from(self.sizes[id])).sum();
        mode.is_thumb || offsets.last().zip(offsets.first()).is_some_and(|(end, start)| end - start > before)
    }
}

/// pc is ahead of its instruction, which shortens the way back.
fn reaches(from: u64, to: u64, range: u64) -> bool {
    if to >= from { to - from <= range + 2 } else { from - to + 8 <= range }
}
