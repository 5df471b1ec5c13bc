//! The constants that fit no field of their instruction, and so need a register.

use pipewright::analysis::Cfg;
use pipewright::code::{BlockId, Function, Inst, Part};
use rustc_hash::{FxHashMap, FxHashSet};

/// The register of each constant, in each block that needs it.
#[derive(Default)]
pub(super) struct Constants(pub FxHashMap<(BlockId, i64), Part>);

impl Constants {
    /// Moves the instructions that set them out of their innermost loops.
    pub fn hoist(&self, function: &mut Function<'_>) {
        if self.0.is_empty() {
            return;
        }
        let parts: FxHashSet<Part> = self.0.values().copied().collect();
        let sets_one = |inst: &mut Inst| inst.outputs().any(|operand| parts.contains(&operand.part));
        let cfg = Cfg::of(function);
        for (id, cycle) in cfg.loops().iter_enumerated().filter(|(_, cycle)| cycle.is_innermost) {
            let on_every_way_in = |&&block: &&BlockId| !cfg.contains(id, block) && cfg.dominates(block, cycle.header);
            let Some(&before) = cfg.order().iter().rev().find(on_every_way_in) else { continue };
            let mut moved = Vec::new();
            for &block in &cycle.blocks {
                moved.extend(function[block].insts.extract_if(.., sets_one));
            }
            let insts = &mut function[before].insts;
            let end = insts.iter().position(Inst::is_terminator).unwrap_or(insts.len());
            insts.splice(end..end, moved);
        }
    }
}
