//! What names mean at each point of a file, and who refers to each label.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Item, ItemId, Kind};
use crate::Message;
use crate::gnu::registers::Name;
use crate::gnu::words::{DECLARATIONS, Labels, mentions, numeric_reference};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Register(Name),
    Number(i64),
    /// Only the assembler can tell.
    Unknown,
    /// An alias that was taken back.
    Nothing,
}

/// A reference to a label, from anywhere but debug information.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub item: ItemId,
    /// What is added to the label; [`i64::MAX`] if that is no plain number.
    pub offset: i64,
}

#[derive(Default)]
pub(crate) struct Symbols<'s> {
    labels: Labels<'s, ItemId>,
    uses: FxHashMap<ItemId, Vec<Use>>,
    /// What `.req` and `.set` made of each name, in order.
    aliases: FxHashMap<String, Vec<(ItemId, Meaning)>>,
    numbers: FxHashMap<String, Vec<(ItemId, Meaning)>>,
    /// The expression that each name was last set to.
    equated: FxHashMap<&'s str, &'s str>,
    /// Names that a macro or a conditional defines, in lower case.
    obscure: FxHashSet<String>,
    /// Names that are given a number among instructions, which may move past that.
    inline: FxHashSet<&'s str>,
    /// The element type that each typed alias was last given.
    types: FxHashMap<&'s str, &'s str>,
    functions: FxHashSet<&'s str>,
    exported: FxHashSet<&'s str>,
}

impl<'s> Symbols<'s> {
    pub(crate) fn define_label(&mut self, item: &Item<'s>, id: ItemId, is_function: bool) {
        self.labels.define(item.name, id);
        self.functions.extend(is_function.then_some(item.name));
    }

    /// An alias is known as it is written, and in upper and in lower case. It keeps its first meaning until taken back.
    pub(crate) fn define(&mut self, name: &str, at: ItemId, meaning: Meaning, is_alias: bool) {
        if !is_alias {
            return self.numbers.entry(name.to_owned()).or_default().push((at, meaning));
        }
        for spelling in [name.to_owned(), name.to_ascii_uppercase(), name.to_ascii_lowercase()] {
            let history = self.aliases.entry(spelling).or_default();
            if meaning == Meaning::Nothing || history.last().is_none_or(|&(_, old)| old == Meaning::Nothing) {
                history.push((at, meaning));
            }
        }
    }

    /// Makes the symbolic register `name` mean this in the routine whose first instruction is at `start`.
    pub(super) fn name_symbolic(&mut self, name: &str, start: ItemId, meaning: Meaning) {
        let history = self.aliases.entry(name.to_owned()).or_default();
        let entry = (ItemId::new(start.index().saturating_sub(1)), meaning);
        history.extend((history.last() != Some(&entry)).then_some(entry));
    }

    pub(super) fn mark_inline(&mut self, name: &'s str) {
        self.inline.insert(name);
    }

    /// Notes the type of an alias. One that has had several becomes unknown.
    pub(super) fn give_type(&mut self, name: &'s str, suffix: &'s str) {
        if self.types.insert(name, suffix).is_some_and(|old| old != suffix) {
            self.obscure(name);
        }
    }

    /// What the alias `name` has after its register, such as `.s16`.
    pub fn type_of(&self, name: &str) -> Option<&'s str> {
        self.types.get(name).copied().filter(|suffix| !suffix.is_empty())
    }

    pub(crate) fn equate(&mut self, name: &'s str, expression: &'s str) {
        self.equated.insert(name, expression);
    }

    pub(crate) fn obscure(&mut self, name: &str) {
        self.obscure.insert(name.to_ascii_lowercase());
    }

    pub(crate) fn declare(&mut self, name: &'s str) {
        self.functions.insert(name);
    }

    pub(crate) fn export(&mut self, name: &'s str) {
        self.exported.insert(name);
    }

    /// Whether `name` is declared to be a function, or visible to other files.
    pub fn is_entry(&self, name: &str) -> bool {
        self.functions.contains(name) || self.is_exported(name)
    }

    pub fn is_exported(&self, name: &str) -> bool {
        self.exported.contains(name)
    }

    /// Whether the file defines some label whose name starts with `prefix`.
    pub fn has_label_like(&self, prefix: &str) -> bool {
        self.labels.names().any(|name| name.starts_with(prefix))
    }

    fn meaning(&self, history: Option<&Vec<(ItemId, Meaning)>>, name: &str, at: ItemId) -> Option<Meaning> {
        let history = history.filter(|_| !self.is_obscure(name))?;
        Some(history[history.partition_point(|&(defined, _)| defined < at).checked_sub(1)?].1)
    }

    fn is_obscure(&self, name: &str) -> bool {
        !self.obscure.is_empty() && self.obscure.contains(&name.to_ascii_lowercase())
    }

    /// The register that the alias `name` stands for at `at`.
    pub fn register(&self, name: &str, at: ItemId) -> Option<Name> {
        let Meaning::Register(register) = self.meaning(self.aliases.get(name), name, at)? else { return None };
        Some(register)
    }

    /// The number that `name` stands for at `at`.
    pub fn number(&self, name: &str, at: ItemId) -> Option<i64> {
        let Meaning::Number(number) = self.meaning(self.numbers.get(name), name, at)? else { return None };
        Some(number)
    }

    /// Whether `name` may mean something else at another point of the file.
    pub fn is_local(&self, name: &str) -> bool {
        numeric_reference(name).is_some()
            || self.is_obscure(name)
            || self.inline.contains(name)
            || self.numbers.get(name).is_some_and(|history| history.len() > 1)
    }

    /// The label that `name` refers to at `at`.
    pub fn label(&self, name: &str, at: ItemId) -> Option<ItemId> {
        self.labels.resolve(name, at)
    }

    /// The label that a branch to `name` at `at` comes to, also if `name` is set to another symbol.
    pub fn target(&self, name: &str, at: ItemId) -> Option<ItemId> {
        let chain = std::iter::successors(Some(name), |name| self.equated.get(name).copied());
        chain.take(self.equated.len() + 1).find_map(|name| self.label(name, at))
    }

    /// How many labels of the same name come before `label`.
    pub fn ordinal(&self, name: &str, label: ItemId) -> usize {
        self.labels.ordinal(name, label)
    }

    pub fn uses(&self, label: ItemId) -> &[Use] {
        self.uses.get(&label).map_or(&[], Vec::as_slice)
    }

    /// Records every reference. One to a local label that is nowhere defined is an error.
    pub(crate) fn find_uses(&mut self, items: &IndexVec<ItemId, Item<'s>>) -> Result<(), Message> {
        let is_all_seen = items.iter().all(|item| item.mode.doubt.is_none() && !item.is(".macro"));
        for (id, item) in items.iter_enumerated() {
            let can_refer = matches!(item.kind, Kind::Instruction | Kind::Data | Kind::Directive | Kind::Opaque(_));
            let declares = item.kind == Kind::Directive && DECLARATIONS.iter().any(|name| item.is(name));
            if !can_refer || declares || item.mode.is_debug {
                continue;
            }
            for (name, offset) in mentions(item.operands) {
                let is_own = || name.starts_with(".L") || numeric_reference(name).is_some();
                if let Some(label) = self.label(name, id) {
                    self.uses.entry(label).or_default().push(Use { item: id, offset });
                } else if item.kind == Kind::Instruction && is_all_seen && is_own() && !self.numbers.contains_key(name)
                {
                    let message = Message::error(item.line, format!("the local label `{name}` is not defined"));
                    return Err(message.with_help("define it, or see whether the file was cut off"));
                }
            }
        }
        Ok(())
    }
}
