//! Tells saved registers from arguments on the stack.
//!
//! A callee finds its stack arguments from sp upwards, and nothing says how many there are. Any value may be one, even
//! the return address, or a global variable in a preserved register. So a frame is known to hold none only if all of it
//! is the entry values of preserved registers, and the word at sp is plainly there to be restored.

use pipewright_mdl::{RegSet, RegUnit};
use rustc_hash::FxHashSet;

use super::stack::{Contents, Word};
use crate::gnu::body::{Control, Op};

#[derive(Default)]
pub(crate) struct Saves {
    /// For each call, the register whose entry value is at sp, and the offset of sp.
    lowest: Vec<(RegUnit, i32)>,
    /// Whether the frame holds anything else at some call, or has room that the callee may write.
    has_locals: bool,
    /// The registers that get their entry value back from the stack, each with the offset that it comes from.
    restored: FxHashSet<(RegUnit, i32)>,
    /// The registers that are given some other value.
    overwritten: RegSet,
}

impl Saves {
    /// Takes note of `op`, which starts from the state `before`.
    pub fn visit(&mut self, before: &Contents<'_>, op: &Op) {
        let link = before.core.link;
        let mut overwritten = op.written();
        for (unit, offset, word) in before.loaded(op) {
            let saved = if before.core.counter.contains(unit) { link } else { unit };
            if word == Word::Entry(saved) {
                self.restored.insert((saved, offset));
                overwritten = overwritten - RegSet::from_iter([unit]);
            }
        }
        self.overwritten |= overwritten;
        if matches!(op.control, Control::Call(_)) {
            self.overwritten.insert(link);
            self.call(before);
        }
    }

    fn call(&mut self, before: &Contents<'_>) {
        let entry_value = |(offset, _, word)| if let Word::Entry(unit) = word { Some((unit, offset)) } else { None };
        let saved: RegSet = before.frame().filter_map(entry_value).map(|(unit, _)| unit).collect();
        // There are as many different registers as words only if no word is a local, a gap or a second copy.
        let bytes: i32 = before.frame().map(|(_, bytes, _)| bytes).sum();
        let is_all_saves = before.sp() == Some(-bytes) && before.frame().count() == saved.len();
        match before.frame().next().and_then(entry_value).filter(|_| is_all_saves) {
            Some(lowest) => self.lowest.push(lowest),
            None => self.has_locals = true,
        }
    }

    /// Whether some callee may use a word of the frame, once every instruction has been visited.
    pub fn may_be_arguments(&self) -> bool {
        let is_save = |lowest: &(RegUnit, i32)| self.overwritten.contains(lowest.0) && self.restored.contains(lowest);
        self.has_locals || !self.lowest.iter().all(is_save)
    }
}
