//! A result as flat lists.

use pipewright_mdl::Register;

use super::Schedule;
use crate::code::{BlockId, Inst};

/// One instruction of a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Placement<'s> {
    /// The instruction. [`Inst::origin`] says which of the input's it is, or why it was added.
    pub inst: &'s Inst,
    /// Its place among all the instructions of the result, in the order of the code.
    pub position: usize,
    /// Its block.
    pub block: BlockId,
    /// When it issues, counted from the start of that.
    pub cycle: u32,
    /// The register of each of its operands.
    pub registers: Vec<Register>,
}

impl Schedule<'_> {
    /// Where the input's instructions are now, in the order of the code. One in a pipelined loop may be there several times,
    /// and a copy not at all.
    pub fn placements(&self) -> impl Iterator<Item = Placement<'_>> {
        self.all().filter(|placement| placement.inst.source().is_some())
    }

    /// The instructions that were added, in the order of the code: copies, spills, reloads, loop control and the frame.
    pub fn edits(&self) -> impl Iterator<Item = Placement<'_>> {
        self.all().filter(|placement| placement.inst.source().is_none())
    }

    fn all(&self) -> impl Iterator<Item = Placement<'_>> {
        let function = &self.function;
        let insts = function.layout().flat_map(|block| function[block].insts.iter().map(move |inst| (block, inst)));
        insts.enumerate().map(|(position, (block, inst))| {
            let registers = inst.operands.iter().filter_map(|operand| function.register(operand.part)).collect();
            Placement { inst, position, block, cycle: inst.cycle, registers }
        })
    }
}
