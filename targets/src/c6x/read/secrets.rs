//! Whether a procedure that handles secrets clears them.

use pipewright::RegSet;
use pipewright::analysis::Liveness;
use pipewright::code::{BlockId, Part};
use rustc_hash::FxHashMap;

use super::Reader;
use crate::c6x::select;

impl Reader<'_, '_> {
    /// Under `--secrets`, if the procedure clears a variable: the registers that it names, or in which its arguments come.
    pub(super) fn cleared_registers(&self) -> Option<RegSet> {
        let liveness = self.context.settings.secrets.then(|| Liveness::of(&self.function))?;
        self.function.layout().any(|block| self.clears(block, &liveness)).then_some(self.incoming)
    }

    /// Whether an instruction in `block` computes what nothing reads. Its only purpose can be to replace the old value.
    fn clears(&self, block: BlockId, liveness: &Liveness) -> bool {
        // Going backwards: for each word that the rest of the block touches, whether it is read first.
        let mut is_read: FxHashMap<Part, bool> = FxHashMap::default();
        for inst in self.function[block].insts.iter().rev() {
            let is_live = |word: Part| is_read.get(&word).copied().unwrap_or(liveness.live_out(block).overlaps(word));
            let written: Vec<Part> = inst.outputs().flat_map(|output| select::halves(output.part)).collect();
            let is_authors = self.line_of(inst).is_some_and(|line| line.is_instruction());
            if is_authors && inst.is_pure() && !written.iter().copied().any(is_live) {
                return true;
            }
            is_read.extend(written.into_iter().map(|word| (word, false)));
            is_read.extend(inst.inputs().flat_map(|input| select::halves(input.part)).map(|word| (word, true)));
        }
        false
    }
}
