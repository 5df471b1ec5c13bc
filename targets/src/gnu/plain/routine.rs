//! Cuts a file into routines, and those into stretches.

use std::ops::Range;

use pipewright_mdl::Control;

use super::File;
use super::source::{ItemId, Kind};

/// The items from one function's label up to the next. Together the routines cover the file.
pub(super) struct Routine<'s> {
    pub name: &'s str,
    pub line: usize,
    pub items: Range<ItemId>,
    /// The instructions of each stretch. None is empty.
    pub stretches: Vec<Vec<ItemId>>,
}

impl<'s> Routine<'s> {
    pub fn all(file: &File<'s>) -> Vec<Self> {
        let source = file.source;
        let is_entry = |&id: &ItemId| source[id].kind == Kind::Label && source.entries.contains(source[id].name);
        let entries = source.items.indices().filter(is_entry);
        let starts: Vec<_> = [ItemId::new(0)].into_iter().chain(entries).chain([source.items.next_idx()]).collect();
        starts.windows(2).map(|ends| Self::new(file, ends[0]..ends[1])).collect()
    }

    fn new(file: &File<'s>, items: Range<ItemId>) -> Self {
        let (mut stretches, mut open) = (Vec::new(), Vec::new());
        for (id, item) in file.source.within(items.clone()) {
            let is_last = match (item.kind, file.decoded.statements(id).first()) {
                (Kind::Blank | Kind::Location, _) => false,
                (Kind::Label, _) => file.references.is_used[id],
                _ if file.style.is_padding(item) => false,
                (_, None) => true,
                (_, Some(statement)) => {
                    open.push(id);
                    matches!(file.machine[statement.form].control, Control::Branch { .. })
                }
            };
            stretches.extend((is_last && !open.is_empty()).then(|| std::mem::take(&mut open)));
        }
        stretches.extend(Some(open).filter(|open| !open.is_empty()));

        let mut marked = file.source.within(items.clone()).map(|(_, item)| item);
        let (name, line) = match marked.find(|item| matches!(item.kind, Kind::Label | Kind::Instruction)) {
            Some(label) if label.kind == Kind::Label => (label.name, label.line),
            other => ("(code)", other.map_or(1, |item| item.line)),
        };
        Self { name, line, items, stretches }
    }
}
