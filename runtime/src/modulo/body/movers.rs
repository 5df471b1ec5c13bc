//! The nets, and the instructions that can copy their values.

use std::collections::BTreeMap;
use std::ops::Range;

use pipewright_mdl::{ClassId, RegClassId};

use super::{Body, Net, Port, Sides};
use crate::Lowering;
use crate::code::{Inst, Part};
use crate::machine::copies::{CopyTemplate, templates};
use crate::machine::sides::class_on;

/// The most instructions that one copy may take.
const MAX_INSTS: usize = 4;

/// One way to copy a value, from one side to one side, in one cycle's packet.
#[derive(Clone, Debug)]
pub(in crate::modulo) struct Mover {
    /// All of one class. They read lanes of one value, and write those lanes of another.
    pub insts: Vec<Inst>,
    pub class: ClassId,
    pub from: Sides,
    pub to: Sides,
    pub read: Port,
    pub write: Port,
}

impl Body<'_> {
    /// Groups the reads that are tied to nothing by the result that they read.
    pub(super) fn find_nets(&mut self, lowering: &dyn Lowering) {
        let mut known: BTreeMap<(RegClassId, u8), Range<usize>> = BTreeMap::new();
        for id in self.reads.indices() {
            let read = &self.reads[id];
            let (web, part) = (read.web, read.part);
            let Some(source) = read.source().filter(|_| !read.is_tied) else { continue };
            let Some(class) = self.class_of(&self.webs[web], part) else { continue };
            let movers = known.entry((class, part.lanes)).or_insert_with(|| self.add_movers(lowering, class, part));
            if Range::is_empty(movers) {
                continue;
            }
            let write = source.write;
            let net = self.nets.position(|net| (net.write, net.part) == (write, part)).unwrap_or_else(|| {
                let overwriters = self.overwriters(web, write, self.lanes(part));
                let net = self.nets.next_idx();
                self.ops[write.op].nets.push(net);
                overwriters.iter().for_each(|next| self.ops[next.write.op].overwrites.push(net));
                self.nets.push(Net { write, web, part, reads: Vec::new(), overwriters, class, movers: movers.clone() })
            });
            self.nets[net].reads.push(id);
            self.reads[id].net = Some(net);
        }
    }

    /// Asks `lowering` for a copy of a value like `part` from each side to each side.
    fn add_movers(&mut self, lowering: &dyn Lowering, class: RegClassId, part: Part) -> Range<usize> {
        let (machine, first) = (self.machine, self.movers.len());
        let sides = Sides::of(machine, machine[class].starts);
        for (from, to) in sides.iter().flat_map(|from| sides.iter().map(move |to| (from, to))) {
            let classes = [from, to].map(|side| class_on(machine, class, side.first()));
            for CopyTemplate { insts, class, read, write } in templates(machine, lowering, classes, part.lanes) {
                if insts.len() <= MAX_INSTS
                    && insts.iter().all(|inst| inst.operands.len() == 2 && inst.as_copy().is_some())
                {
                    let [read, write] = [read, write].map(|(class, port)| self.ports.intern(class, port));
                    self.movers.push(Mover { insts, class, from, to, read, write });
                }
            }
        }
        first..self.movers.len()
    }
}
