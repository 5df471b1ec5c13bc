//! The nets, and the instructions that can copy their values.

use std::collections::BTreeMap;
use std::ops::Range;

use pipewright_mdl::{ClassId, RegClassId};

use super::{Body, Net, Port, Sides, encodings};
use crate::Lowering;
use crate::code::{Function, Inst, Part};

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
            let mut probe = Function::new(machine);
            let [source, destination] = [from, to].map(|side| {
                let value = probe.value(side.narrow(machine, class));
                probe[value].lanes = part.lanes;
                probe.whole(value)
            });
            let delayed = lowering.delayed_copy(&probe, destination, source).map(|inst| vec![inst]);
            for insts in lowering.copy(&probe, destination, source).into_iter().chain(delayed) {
                self.add_mover(&probe, insts, from, to);
            }
        }
        first..self.movers.len()
    }

    fn add_mover(&mut self, probe: &Function<'_>, mut insts: Vec<Inst>, from: Sides, to: Sides) {
        let machine = self.machine;
        let is_simple = |inst: &Inst| inst.operands.len() == 2 && inst.as_copy().is_some();
        let Some(model) = insts.first().filter(|_| insts.len() <= MAX_INSTS && insts.iter().all(is_simple)) else {
            return;
        };
        let sides = |position: usize, class: Option<RegClassId>| {
            let part = model.operands[position].part;
            let starts = machine[probe[part.value].class].starts;
            Sides::of(machine, class.map_or(starts, |class| starts & machine[class].starts.shifted_down(part.lane)))
        };
        let written = usize::from(model.operands[1].role.writes());
        let found = encodings::of(model, &mut self.ports, sides);
        for encoding in found.into_iter().filter(|own| own.sides[written] == to && own.sides[1 - written].meets(from)) {
            insts.iter_mut().for_each(|inst| inst.select(encoding.variant));
            if insts.iter().all(|inst| inst.class == encoding.class) {
                let (read, write) = (encoding.ports[1 - written], encoding.ports[written]);
                self.movers.push(Mover { insts: insts.clone(), class: encoding.class, from, to, read, write });
            }
        }
    }
}
