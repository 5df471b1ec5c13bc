//! Keeps literals and short branches within reach.
//!
//! Code that grows or moves can leave a literal too far from its load. The load then gets a copy on an *island*, put
//! where the branch over it runs least often. A `cbz` that falls short becomes its opposite over a long branch. Where
//! neither helps, or the reference belongs to code that is not rewritten, the routine that is in the way stays as it
//! was. All distances are upper bounds, since the assembler chooses the width of Thumb instructions.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::sizes::{self, FAR};
use super::{Code, Labels, Piece};
use crate::arm::decode::Lexicon;
use crate::arm::registers::Arm;
use crate::arm::source::{Item, ItemId, Kind, Source, ids, mentions, word};

/// Each island can push other literals out of reach. After so many rounds, routines stay as they were instead.
const ROUNDS: usize = 12;

/// Mends the `rewritten` routines. Returns those that had to be given up, each with the line of a reference.
pub(in crate::arm) fn keep_in_reach(
    (arm, source, labels): (&Arm<'_>, &Source<'_>, &Labels),
    rewritten: &mut [Option<Vec<Piece>>],
) -> Vec<(usize, usize)> {
    let sizes = source.items.indices().map(|id| sizes::at_most(arm, source, id)).collect();
    let mut mender = Mender { arm, source, labels, sizes, islands: 0 };
    let mut abandoned = Vec::new();
    for round in 0.. {
        let map = Map::of(&mender, rewritten);
        let mut failures = map.strained_elsewhere(&mender, rewritten);
        let mut is_settled = failures.is_empty();
        for (routine, pieces) in rewritten.iter_mut().enumerate() {
            let Some(pieces) = pieces else { continue };
            let strained = map.strained(&mender, routine, pieces);
            if let Some(&(_, item)) = strained.first() {
                is_settled = false;
                let mended = (round < ROUNDS).then(|| mender.mend(routine, pieces, &map.pieces[routine], &strained));
                failures.extend(mended.unwrap_or(Err(item)).err().map(|item| (routine, item)));
            }
        }
        if is_settled {
            break;
        }
        let given_up = failures.into_iter().filter(|&(routine, _)| rewritten[routine].take().is_some());
        abandoned.extend(given_up.map(|(routine, item)| (routine, source[item].line)));
    }
    abandoned
}

/// The greatest distance at which the instruction `mnemonic` can have its label, if that is short.
fn range(mnemonic: &str, is_thumb: bool) -> Option<u64> {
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

/// Where everything is in its section, at most.
struct Map {
    items: IndexVec<ItemId, u64>,
    /// By routine and piece, with one more for the routine's end.
    pieces: Vec<Vec<u64>>,
    islands: FxHashMap<usize, u64>,
    /// By section: each `.ltorg`, with the place of the last literal that it holds. The section's end is one too.
    pools: FxHashMap<u32, Vec<(ItemId, u64)>>,
}

impl Map {
    fn of(mender: &Mender<'_>, rewritten: &[Option<Vec<Piece>>]) -> Self {
        let source = mender.source;
        let items = index_vec::index_vec![0; source.items.len()];
        let mut map = Self { items, pieces: Vec::new(), islands: FxHashMap::default(), pools: FxHashMap::default() };
        // By section: its length so far, and the bytes of the literals that wait for a pool.
        let mut sections: FxHashMap<u32, (u64, u64)> = FxHashMap::default();
        let mut add = |map: &mut Self, piece: &Piece, section: u32| {
            let section = if let Piece::Item(id) = piece { source[*id].mode.section } else { section };
            let (length, waiting) = sections.entry(section).or_default();
            match piece {
                Piece::Item(id) => {
                    map.items[*id] = *length;
                    *length += u64::from(mender.sizes[*id]);
                    *waiting += 8 * u64::from(wants_pool(&source[*id]));
                    if sizes::is_pool(&source[*id]) {
                        *length += std::mem::take(waiting);
                        map.pools.entry(section).or_default().push((*id, *length));
                    }
                }
                Piece::Text(_) => {}
                Piece::Sized(_, bytes) => *length += u64::from(*bytes),
                Piece::Island(number, bytes, _) => {
                    *length += u64::from(*bytes);
                    map.islands.insert(*number, *length);
                }
                Piece::Code(code) => {
                    *length += if code.mnemonic.starts_with("adrl") { 8 } else { 4 };
                    *waiting += 8 * u64::from(code.reference.is_some() && code.operands.contains('='));
                }
            }
            sections.get(&section).map_or(0, |own| own.0)
        };
        let mut done = ItemId::new(0);
        for (routine, pieces) in source.routines.iter().zip(rewritten) {
            let (section, mut offsets) = (source[routine.code.start].mode.section, Vec::new());
            if let Some(pieces) = pieces {
                ids(done..routine.items.start).for_each(|id| _ = add(&mut map, &Piece::Item(id), section));
                for piece in [Piece::Text(String::new())].iter().chain(pieces) {
                    add(&mut map, piece, section);
                    offsets.push(add(&mut map, &Piece::Text(String::new()), section));
                }
                done = routine.items.end;
            }
            map.pieces.push(offsets);
        }
        ids(done..source.items.next_idx()).for_each(|id| _ = add(&mut map, &Piece::Item(id), 0));
        for (section, (length, waiting)) in sections {
            map.pools.entry(section).or_default().push((source.items.next_idx(), length + waiting + 8));
        }
        map
    }

    /// The item that `expression`, in the statement at `at`, refers to, and the place that it means.
    fn target(&self, mender: &Mender<'_>, at: ItemId, expression: &str) -> Option<(ItemId, u64)> {
        let source = mender.source;
        if wants_pool(&source[at]) {
            let pools = self.pools.get(&source[at].mode.section)?;
            return pools.get(pools.partition_point(|pool| pool.0 < at)).copied();
        }
        let label = mentions(expression).find_map(|(name, _)| source.symbols.label(name, at))?;
        let offset = mender.offset(at, expression).unwrap_or(0);
        Some((label, self.items[label].saturating_add_signed(offset)))
    }

    /// The positions of the instructions among `pieces` that may not reach, with their statements.
    fn strained(&self, mender: &Mender<'_>, routine: usize, pieces: &[Piece]) -> Vec<(usize, ItemId)> {
        let strain = |(position, piece): (usize, &Piece)| {
            let Piece::Code(code) = piece else { return None };
            let reference = code.reference.as_ref()?;
            let target = match reference.island {
                Some(island) => *self.islands.get(&island)?,
                None => self.target(mender, reference.item, &reference.expression.text)?.1,
            };
            let range = range(&code.mnemonic, mender.source[reference.item].mode.is_thumb)?;
            (!reaches(self.pieces[routine][position], target, range)).then_some((position, reference.item))
        };
        pieces.iter().enumerate().filter_map(strain).collect()
    }

    /// The rewritten routines that may have pushed a label away from a statement which stays as it is.
    fn strained_elsewhere(&self, mender: &Mender<'_>, rewritten: &[Option<Vec<Piece>>]) -> Vec<(usize, ItemId)> {
        let (source, mut failures) = (mender.source, Vec::new());
        let is_rewritten = |id: ItemId| {
            let before = source.routines.partition_point(|routine| routine.items.start <= id).checked_sub(1);
            before.is_some_and(|routine| rewritten[routine].is_some() && source.routines[routine].code.contains(&id))
        };
        let verbatim = rewritten
            .iter()
            .flatten()
            .flatten()
            .filter_map(|piece| if let Piece::Item(id) = piece { Some(*id) } else { None });
        let is_code = |id: &ItemId| matches!(source[*id].kind, Kind::Instruction | Kind::Opaque(_));
        for id in source.items.indices().filter(is_code).filter(|&id| !is_rewritten(id)).chain(verbatim.filter(is_code))
        {
            let item = &source[id];
            let Some(((label, target), range)) =
                self.target(mender, id, item.operands).zip(range(item.name, item.mode.is_thumb))
            else {
                continue;
            };
            if !reaches(self.items[id], target, range) {
                let first = source.routines.partition_point(|routine| routine.code.end <= id.min(label));
                let between =
                    (first..source.routines.len()).take_while(|&own| source.routines[own].code.start < id.max(label));
                let grown = between.filter(|&own| rewritten[own].is_some() && self.may_have_grown(mender, own));
                failures.extend(grown.map(|own| (own, id)));
            }
        }
        failures
    }

    fn may_have_grown(&self, mender: &Mender<'_>, position: usize) -> bool {
        let (routine, offsets) = (&mender.source.routines[position], &self.pieces[position]);
        let mode = mender.source[routine.code.start].mode;
        let own = ids(routine.items.clone()).filter(|&id| mender.source[id].mode.section == mode.section);
        let before: u64 = own.map(|id| u64::from(mender.sizes[id])).sum();
        mode.is_thumb || offsets.last().zip(offsets.first()).is_some_and(|(end, start)| end - start > before)
    }
}

/// pc is ahead of its instruction, which shortens the way back.
fn reaches(from: u64, to: u64, range: u64) -> bool {
    if to >= from { to - from <= range + 2 } else { from - to + 8 <= range }
}

/// Whether `item` loads a literal that the assembler puts in the next pool.
fn wants_pool(item: &Item<'_>) -> bool {
    let is_code = matches!(item.kind, Kind::Instruction | Kind::Opaque(_));
    is_code && item.operands.split_once(',').is_some_and(|(_, rest)| rest.trim_ascii_start().starts_with('='))
}

struct Mender<'a> {
    arm: &'a Arm<'a>,
    source: &'a Source<'a>,
    labels: &'a Labels,
    sizes: IndexVec<ItemId, u32>,
    /// The islands and the labels made so far.
    islands: usize,
}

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
    fn bytes(&self) -> u32 {
        16 + 8 * self.literals.len() as u32
    }
}

impl Mender<'_> {
    /// What `expression` adds to the label that it starts with.
    fn offset(&self, at: ItemId, expression: &str) -> Option<i64> {
        let lexicon = Lexicon { arm: self.arm, symbols: &self.source.symbols, at };
        lexicon.value(&format!("0{}", word(expression.rsplit(',').next()?.trim_ascii()).1))
    }

    fn label(&mut self, routine: usize) -> String {
        self.islands += 1;
        self.labels.name(self.source.routines[routine].items.start, 'r', self.islands)
    }

    /// Directives for what `code` loads.
    fn literal(&self, code: &Code) -> Option<String> {
        let reference = code.reference.as_ref()?;
        let (at, text, bytes) = (reference.item, &reference.expression.text, reference.bytes?);
        if wants_pool(&self.source[at]) {
            return (bytes == 4 && sizes::is_movable(self.source, text)).then(|| format!("\t.word\t{text}\n"));
        }
        let label = self.source.symbols.label(word(text).0, at)?;
        sizes::literal(
            self.source,
            label,
            self.offset(at, text)?.try_into().ok().filter(|&offset| offset < FAR)?,
            bytes.into(),
        )
    }

    /// The error is the statement for which nothing can be done.
    fn mend(
        &mut self,
        routine: usize,
        pieces: &mut Vec<Piece>,
        offsets: &[u64],
        strained: &[(usize, ItemId)],
    ) -> Result<(), ItemId> {
        let (mut islands, mut additions): (Vec<Island>, Vec<(usize, Piece)>) = Default::default();
        for &(position, item) in strained {
            let (label, is_thumb) = (self.label(routine), self.source[item].mode.is_thumb);
            let Piece::Code(code) = &pieces[position] else { continue };
            let (mut code, mut new_label) = (code.clone(), Some(label.clone()));
            if let Some(test) = code.mnemonic.strip_prefix("cb") {
                let target = code.reference.take().ok_or(item)?.expression.text;
                code.mnemonic = if test == "z" { "cbnz" } else { "cbz" }.to_owned();
                additions.push((position, Piece::Sized(format!("\tb\t{target}\n{label}:\n"), 4)));
                code.gap = None;
            } else if let Some(rest) = code.mnemonic.strip_prefix("adr").filter(|rest| !is_thumb && rest.len() % 2 == 0)
            {
                (code.mnemonic, new_label) = (format!("adrl{rest}"), None);
            } else {
                let (literal, range) = self.literal(&code).zip(range(&code.mnemonic, is_thumb)).ok_or(item)?;
                if !islands.last().is_some_and(|island| {
                    island.after >= position
                        && u64::from(island.bytes()) < range / 5
                        && offsets[island.after] - offsets[position] < range * 3 / 4
                }) {
                    let near = (position..pieces.len())
                        .take_while(|&own| offsets[own + 1] - offsets[position] < range * 2 / 3);
                    let gaps = near.filter_map(|own| {
                        if let Piece::Code(code) = &pieces[own] { Some((code.gap?, own)) } else { None }
                    });
                    let (gap, after) = gaps.min_by_key(|&(gap, own)| (gap, std::cmp::Reverse(own))).ok_or(item)?;
                    islands.push(Island { number: self.islands, after, is_crossed: gap > 0, literals: Vec::new() });
                }
                let island = islands.last_mut().ok_or(item)?;
                match island.literals.iter().find(|known| known.0 == literal) {
                    Some(known) => new_label = Some(known.1.clone()),
                    None => island.literals.push((literal, label)),
                }
                code.reference.iter_mut().for_each(|reference| reference.island = Some(island.number));
            }
            if let Some((label, comma)) = new_label.zip(code.operands.rfind(", ")) {
                code.operands.replace_range(comma + 2.., &label);
            }
            pieces[position] = Piece::Code(code);
        }
        for island in islands {
            let over = self.label(routine);
            let mut text = if island.is_crossed { format!("\tb\t{over}\n") } else { String::new() };
            island.literals.iter().for_each(|(literal, label)| text.extend(["\t.align\t2\n", label, ":\n", literal]));
            text.extend(["\t.align\t2\n", &over, ":\n"]);
            additions.push((island.after, Piece::Island(island.number, island.bytes(), text)));
        }
        additions.sort_by_key(|addition| addition.0);
        let mut additions = additions.into_iter().peekable();
        for (position, piece) in std::mem::take(pieces).into_iter().enumerate() {
            pieces.push(piece);
            pieces.extend(
                std::iter::from_fn(|| additions.next_if(|addition| addition.0 == position)).map(|addition| addition.1),
            );
        }
        Ok(())
    }
}
