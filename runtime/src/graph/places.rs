//! Dense numbers for the storage that one run of instructions names.
//!
//! [`Lanes`](crate::analysis::Lanes) numbers a whole function. Tables of that size for each block would take time
//! quadratic in the number of blocks.

use std::ops::Range;

use pipewright_mdl::RegSet;
use rustc_hash::FxHashMap;

use crate::code::{Function, Inst, Operand};

/// Numbers each lane of the values that the instructions name, and the register units if any value has a register.
#[derive(Clone, Debug)]
pub(crate) struct Places {
    /// The place of the first lane of every operand.
    firsts: Vec<u32>,
    /// Where each instruction's operands start in `firsts`.
    starts: Vec<u32>,
    count: usize,
}

impl Places {
    pub(crate) fn of<'a>(function: &Function<'_>, insts: impl IntoIterator<Item = &'a Inst>) -> Self {
        let insts = insts.into_iter();
        let expected = insts.size_hint().0;
        let mut places =
            Self { firsts: Vec::with_capacity(3 * expected), starts: Vec::with_capacity(expected), count: 0 };
        let mut bases = FxHashMap::with_capacity_and_hasher(2 * expected, Default::default());
        let mut units = None;
        for inst in insts {
            places.starts.push(places.firsts.len() as u32);
            for Operand { part, .. } in &inst.operands {
                let info = &function[part.value];
                let base = match info.register {
                    Some(first) => *units.get_or_insert_with(|| places.reserve(RegSet::CAPACITY)) + u32::from(first.0),
                    None => *bases.entry(part.value).or_insert_with(|| places.reserve(info.lanes.into())),
                };
                places.firsts.push(base + u32::from(part.lane));
            }
        }
        places
    }

    /// The first of `count` new places.
    fn reserve(&mut self, count: usize) -> u32 {
        self.count += count;
        (self.count - count) as u32
    }

    /// The size of a table that has an entry for each place.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Each operand of `inst`, which is the instruction at `position`, with its places.
    #[inline]
    pub(crate) fn operands<'a>(
        &'a self,
        position: usize,
        inst: &'a Inst,
    ) -> impl Iterator<Item = (&'a Operand, Range<usize>)> + Clone {
        let firsts = &self.firsts[self.starts[position] as usize..];
        let places = |operand: &Operand, first: usize| first..first + usize::from(operand.part.lanes);
        inst.operands.iter().zip(firsts).map(move |(operand, &first)| (operand, places(operand, first as usize)))
    }
}
