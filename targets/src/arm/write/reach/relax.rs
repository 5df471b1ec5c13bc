//! Brings references back within reach.

use std::cmp::Reverse;

use super::{range, sizes};
use crate::arm::Context;
use crate::arm::source::{ItemId, word};
use crate::arm::write::{Code, Piece};

pub(super) struct Relaxer<'a> {
    context: Context<'a>,
    /// The labels made so far. An island has the number of its first.
    labels: usize,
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

impl<'a> Relaxer<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, labels: 0 }
    }

    /// Relaxes the `strained` ones among the `pieces` of a routine. The error is the statement for which nothing helps.
    pub fn relax(
        &mut self,
        routine: usize,
        pieces: &mut Vec<Piece>,
        offsets: &[u64],
        strained: &[(usize, ItemId)],
    ) -> Result<(), ItemId> {
        let (mut islands, mut additions): (Vec<Island>, Vec<(usize, Piece)>) = Default::default();
        for &(position, item) in strained {
            let (label, is_thumb) = (self.label(routine), self.context.source[item].mode.is_thumb);
            let Piece::Code(mut code) = pieces[position].clone() else { continue };
            if let Some(test) = code.mnemonic.strip_prefix("cb") {
                let target = code.reference.take().ok_or(item)?.expression.text;
                (code.mnemonic, code.gap) = (if test == "z" { "cbnz" } else { "cbz" }.to_owned(), None);
                additions.push((position, Piece::Sized(format!("\tb\t{target}\n{label}:\n"), 4)));
                code.refer_to(&label);
            } else if code.is_adr() && !is_thumb {
                code.mnemonic.insert(3, 'l');
            } else {
                let (literal, range) = self.literal(&code).zip(range(&code.mnemonic, is_thumb)).ok_or(item)?;
                let open = islands.pop_if(|island| island.serves(offsets, position, range));
                let mut island =
                    open.or_else(|| Island::near(self.labels, (pieces, offsets), position, range)).ok_or(item)?;
                code.refer_to(&island.hold(literal, label));
                code.reference.iter_mut().for_each(|reference| reference.island = Some(island.number));
                islands.push(island);
            }
            pieces[position] = Piece::Code(code);
        }
        additions.extend(islands.iter().map(|island| (island.after, island.piece(&self.label(routine)))));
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

    fn label(&mut self, routine: usize) -> String {
        self.labels += 1;
        self.context.labels.name(self.context.source.routines[routine].items.start, 'r', self.labels)
    }

    /// Directives for what `code` loads.
    fn literal(&self, code: &Code) -> Option<String> {
        let (source, reference) = (self.context.source, code.reference.as_ref()?);
        let (at, text, bytes) = (reference.item, &reference.expression.text, reference.bytes?);
        if sizes::wants_pool(&source[at]) {
            return (bytes == 4 && sizes::is_movable(source, text)).then(|| format!("\t.word\t{text}\n"));
        }
        let offset = sizes::offset(self.context, at, text)?.try_into().ok().filter(|&offset| offset < sizes::FAR)?;
        sizes::literal(source, source.symbols.label(word(text).0, at)?, offset, bytes.into())
    }
}
