//! The def-use chains, and the instructions that can copy their values.

use std::collections::BTreeMap;
use std::ops::Range;

use pipewright_mdl::{ClassId, RegClassId};

use super::{Body, DefUses, Port, Sides};
use crate::Lowering;
use crate::code::{Inst, Part};
use crate::machine::copies::{CopyTemplate, templates};
use crate::machine::sides::class_on;

/// The most instructions that one copy may take: one for each register of a quadruple.
pub(in crate::modulo) const MAX_COPY_INSTS: usize = 4;

/// A [`CopyTemplate`] from one side to one side. Its instructions share a cycle.
#[derive(Clone, Debug)]
pub(in crate::modulo) struct SidedCopy {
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
    pub(super) fn find_chains(&mut self, lowering: &dyn Lowering) {
        let mut known: BTreeMap<(RegClassId, u8), Range<usize>> = BTreeMap::new();
        for id in self.reads.indices() {
            let read = &self.reads[id];
            let (web, part) = (read.web, read.part);
            let Some(source) = read.source().filter(|_| !read.is_tied) else { continue };
            let Some(class) = self.class_of(&self.webs[web], part) else { continue };
            let templates =
                known.entry((class, part.lanes)).or_insert_with(|| self.add_templates(lowering, class, part));
            if Range::is_empty(templates) {
                continue;
            }
            let write = source.write;
            let chain = self.chains.position(|chain| (chain.write, chain.part) == (write, part)).unwrap_or_else(|| {
                let overwriters = self.overwriters(web, write, self.lanes(part));
                let chain = self.chains.next_idx();
                self.ops[write.op].chains.push(chain);
                for next in &overwriters {
                    self.ops[next.write.op].overwrites.push(chain);
                }
                self.chains.push(DefUses {
                    write,
                    web,
                    part,
                    reads: Vec::new(),
                    overwriters,
                    class,
                    templates: templates.clone(),
                })
            });
            self.chains[chain].reads.push(id);
            self.reads[id].chain = Some(chain);
        }
    }

    /// Asks `lowering` for a copy of a value like `part` from each side to each side.
    fn add_templates(&mut self, lowering: &dyn Lowering, class: RegClassId, part: Part) -> Range<usize> {
        let (machine, first) = (self.machine, self.templates.len());
        let sides = Sides::of(machine, machine[class].starts);
        for (from, to) in sides.iter().flat_map(|from| sides.iter().map(move |to| (from, to))) {
            let classes = [from, to].map(|side| class_on(machine, class, side.first()));
            for CopyTemplate { insts, class, read, write } in templates(machine, lowering, classes, part.lanes) {
                if insts.len() <= MAX_COPY_INSTS
                    && insts.iter().all(|inst| inst.operands.len() == 2 && inst.as_copy().is_some())
                {
                    let [read, write] = [read, write].map(|(class, port)| self.ports.intern(class, port));
                    self.templates.push(SidedCopy { insts, class, from, to, read, write });
                }
            }
        }
        first..self.templates.len()
    }
}
