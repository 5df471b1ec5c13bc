//! The points that both versions of a routine have, at which the checker compares them.

use pipewright::code::BlockId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Version;
use crate::gnu::body::{Block, Control, Op};
use crate::gnu::decode;
use crate::gnu::source::{ItemId, Kind, ids, word};

/// A label by its name and the number of its namesakes before it; the default stands for the entry.
pub(super) type Label<'a> = (&'a str, usize);

/// A label, or with a number above 0 what follows that conditional branch after it.
pub(super) type Point<'a> = (Label<'a>, usize);

pub(super) struct Anchors<'a> {
    /// The block that each common point starts, in both translations.
    blocks: FxHashMap<Point<'a>, BlockId>,
    /// The labels that both versions have, whether or not another stands for them.
    common: FxHashSet<Label<'a>>,
}

impl<'a> Anchors<'a> {
    pub fn of(versions: [&Version<'a>; 2]) -> Self {
        // A label's place is the number of instructions before it.
        let places = |version: &Version<'a>| -> Vec<(Label<'a>, usize)> {
            let items: Vec<ItemId> = version.body.ops().map(|op| op.item).collect();
            let labels = version.body.blocks.iter().flat_map(|block| version.labels(block));
            labels.map(|(id, label)| (label, items.partition_point(|&item| item < id))).collect()
        };
        let (old, new): (_, FxHashMap<Label<'a>, usize>) =
            (places(versions[0]), places(versions[1]).into_iter().collect());
        let mut common: Vec<(Label<'a>, [usize; 2])> =
            old.into_iter().filter_map(|(label, place)| Some((label, [place, *new.get(&label)?]))).rev().collect();
        let mut anchors =
            Self { blocks: FxHashMap::default(), common: common.iter().map(|&(label, _)| label).collect() };
        // Of labels that mark one place in both versions, the last stands for all.
        common.dedup_by_key(|(_, places)| *places);
        let common: Vec<Label<'a>> = common.into_iter().rev().map(|(label, _)| label).collect();
        common.iter().for_each(|&label| anchors.add((label, 0)));

        // Branches are matched by counting, so only between labels where both versions have as many.
        let [old, new] = versions.map(|version| anchors.forks(version));
        for label in std::iter::once(Label::default()).chain(common) {
            let Some((old, new)) = old.get(&label).zip(new.get(&label)).filter(|(old, new)| old.len() == new.len())
            else {
                continue;
            };
            let are_plain = old.iter().zip(new).map(|(&one, &other)| one && other);
            (1..).zip(are_plain).filter(|&(_, are_plain)| are_plain).for_each(|(count, _)| anchors.add((label, count)));
        }
        anchors
    }

    fn add(&mut self, point: Point<'a>) {
        let block = BlockId::new(self.blocks.len() + 1);
        self.blocks.entry(point).or_insert(block);
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    pub fn is_common(&self, label: Label<'_>) -> bool {
        let common: &FxHashSet<Label<'_>> = &self.common;
        common.contains(&label)
    }

    pub fn get(&self, point: Point<'_>) -> Option<BlockId> {
        let known: &FxHashMap<Point<'_>, BlockId> = &self.blocks;
        known.get(&point).copied()
    }

    /// For each conditional branch after each common label, whether it is plain: one that only skips a jump may stand
    /// for its opposite.
    fn forks(&self, version: &Version<'a>) -> FxHashMap<Label<'a>, Vec<bool>> {
        let (mut forks, mut last): (FxHashMap<_, Vec<bool>>, _) = (FxHashMap::default(), Label::default());
        for (id, block) in version.body.blocks.iter_enumerated() {
            last = version
                .labels(block)
                .map(|(_, label)| label)
                .filter(|&label| self.get((label, 0)).is_some())
                .last()
                .unwrap_or(last);
            if block.ops.last().is_some_and(is_fork) {
                let next = version.body.blocks.get(id + 1).and_then(|next| next.ops.first());
                forks.entry(last).or_default().push(next.is_some_and(Op::falls_through));
            }
        }
        forks
    }
}

/// Whether `op` is a conditional branch or return.
pub(super) fn is_fork(op: &Op) -> bool {
    op.is_terminator() && op.falls_through()
}

impl<'a> Version<'a> {
    /// The label that `op` names, if it is a branch within the routine.
    pub(super) fn label_of(&self, op: &Op) -> Option<ItemId> {
        let label = decode::expressions(&op.inst).last().filter(|_| matches!(op.control, Control::Jump(_)))?;
        self.context.source.symbols.target(word(&label.text).0, op.item)
    }

    /// The labels of `block` that something refers to, in either version, but for those that travel with an instruction.
    pub(super) fn labels(&self, block: &Block) -> impl Iterator<Item = (ItemId, Label<'a>)> {
        let (source, section) = (self.context.source, self.body.mode.section);
        let label = move |id: ItemId| (id, (source[id].name, source.symbols.ordinal(source[id].name, id)));
        let labels = ids(block.head.start..block.end)
            .filter(move |&id| source[id].kind == Kind::Label && source[id].mode.section == section);
        let is_used = move |&(id, label): &(ItemId, Label<'_>)| {
            !source.symbols.uses(id).is_empty() || self.used_earlier.contains(&label)
        };
        labels.map(label).filter(is_used).filter(move |&(id, _)| block.ops.iter().all(|op| op.label != Some(id)))
    }
}
