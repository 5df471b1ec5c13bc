//! Keeps machine registers for as short a time as their copies allow.
//!
//! A scheduler sees no harm in copying a result to its register early, or an argument from its register late. But both
//! ends of the copy are then live together, and it can no longer vanish.

use index_vec::{IndexVec, index_vec};

use crate::analysis::{Lane, Lanes};
use crate::code::{Flow, Function, Inst, Part};

/// Moves each copy from a machine register up, and each copy to one down, as far as it can go in its block.
pub(super) fn tighten(function: &mut Function<'_>) {
    let lanes = Lanes::of(function);
    let mut mover = Mover { last: index_vec![(0, 0); lanes.count()], lanes, clock: 0 };
    for block in function.layout().filter(|&block| function[block].pipelined.is_none()).collect::<Vec<_>>() {
        let mut insts = std::mem::take(&mut function[block].insts);
        let is_fixed = |part: Part| function[part.value].register.is_some();
        if insts.iter().filter_map(Inst::as_copy).any(|(to, from)| is_fixed(to) != is_fixed(from)) {
            let receives = |(to, from)| is_fixed(from) && !is_fixed(to);
            insts.iter_mut().filter(|inst| inst.as_copy().is_some_and(receives)).for_each(|inst| inst.cycle = 0);
            insts = mover.advance(insts, receives, false);
            insts.reverse();
            insts = mover.advance(insts, |(to, from)| receives((from, to)), true);
            insts.reverse();
        }
        function[block].insts = insts;
    }
}

struct Mover {
    lanes: Lanes,
    /// When each lane was last named, and last written.
    last: IndexVec<Lane, (usize, usize)>,
    clock: usize,
}

impl Mover {
    /// `insts`, with the copies that `is_chosen` directly after the last instruction that they depend on.
    ///
    /// Only if `passes_readers` does one go past another reader of its source. A machine register that is still to be
    /// read stays live, so an earlier copy of it would only take a second register.
    fn advance(
        &mut self,
        insts: Vec<Inst>,
        is_chosen: impl Fn((Part, Part)) -> bool,
        passes_readers: bool,
    ) -> Vec<Inst> {
        let mut barrier = self.clock;
        let time = |inst: Inst| {
            self.clock += 1;
            let time = inst.as_copy().filter(|&copy| is_chosen(copy)).map_or(self.clock, |(to, from)| {
                let named = self.lanes.of_part(to).map(|lane| self.last[lane].0);
                let source = |lane: Lane| if passes_readers { self.last[lane].1 } else { self.last[lane].0 };
                named.chain(self.lanes.of_part(from).map(source)).fold(barrier, usize::max)
            });
            for operand in &inst.operands {
                for lane in self.lanes.of_part(operand.part) {
                    let (named, written) = &mut self.last[lane];
                    (*named, *written) = (time.max(*named), if operand.role.writes() { time } else { *written });
                }
            }
            barrier = if inst.flow == Flow::Continue { barrier } else { time };
            (time, inst)
        };
        let mut timed: Vec<_> = insts.into_iter().map(time).collect();
        timed.sort_by_cached_key(|&(time, _)| time);
        timed.into_iter().map(|(_, inst)| inst).collect()
    }
}
