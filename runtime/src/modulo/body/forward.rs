//! Lets the readers of a copy read its source, and drops the copies that nobody then reads.
//!
//! Routing puts a copy back where a lifetime or a side calls for one. A register holds one value from before the
//! loop, so no read may reach back more than one iteration: the later links of a delay line stay.

use index_vec::IndexVec;

use super::{Body, End, OpId, Read, Source, Storage, WebId};
use crate::Lowering;
use crate::code::Part;
use crate::modulo::Order;

impl Body<'_> {
    pub(super) fn forward_copies(&mut self, lowering: &dyn Lowering, orders: &[Order]) {
        let is_ordered = |position| orders.iter().any(|order| order.earlier == position || order.later == position);
        let mut is_kept = index_vec::index_vec![true; self.ops.len()];
        // Backwards, a delay line loses its first link. Forwards, a chain within one iteration loses them all.
        for copy in self.ops.indices().chain(self.ops.indices().rev()) {
            let op = &self.ops[copy];
            if is_kept[copy]
                && op.before_end.is_none()
                && !op.position.is_some_and(is_ordered)
                && self.forward(lowering, copy)
            {
                is_kept[copy] = false;
                self.reads.retain(|read| read.at.op != copy);
            }
        }
        self.keep(&is_kept);
    }

    /// Redirects what can be of the uses of `copy`. Says whether it is a copy, and none is left.
    fn forward(&mut self, lowering: &dyn Lowering, copy: OpId) -> bool {
        let Some((to, from)) = self.ops[copy].inst.as_copy() else { return false };
        let Some(input) = self.reads.iter().find(|read| read.at.op == copy && !read.is_tied).cloned() else {
            return false;
        };
        let (operand, web) = self.ops[copy].writes[0];
        let write = End { op: copy, operand };
        let is_plain = self.function[to.value].class == self.function[from.value].class
            && self.webs[web].storage != Storage::Machine
            && input.web != web
            && lowering.copy(self.function, to, from).is_some();
        if !is_plain {
            return false;
        }
        let shifted =
            |part: Part, onto: Part| Part { lane: part.lane - to.lane + onto.lane, lanes: part.lanes, ..onto };
        let source = input.source();
        // Whether the source still holds the copy's value when the iteration ends.
        let is_last = source.is_some_and(|source| source.distance == 0 && self.webs[input.web].writes.len() == 1);

        for id in self.reads.indices() {
            let read = &self.reads[id];
            let Some(copied) = read.source().filter(|source| source.write == write && !read.is_tied) else { continue };
            let part = shifted(read.part, input.part);
            // A reader in the next iteration needs that, and needs the source to start with the copy's first value.
            if copied.distance > 0 && !(is_last && self.can_start_as(input.web, part, read.initial)) {
                continue;
            }
            let source = source.map(|source| Source { distance: source.distance + copied.distance, ..source });
            // A result that must avoid its instruction's inputs cannot become one of them.
            let reader = &self.ops[read.at.op];
            if reader.writes.iter().any(|&(result, web)| web == input.web && reader.inst.operands[result].is_early) {
                continue;
            }
            let initial = if copied.distance > 0 { read.initial } else { shifted(read.part, input.initial) };
            let sources = read.sources.iter().map(|_| source).collect();
            self.reads[id] = Read { web: input.web, part, sources, initial, ..*read };
        }
        if let Some(source) = source.filter(|_| is_last) {
            for exit in self.exits.iter_mut().filter(|exit| exit.write == write) {
                (exit.write, exit.web, exit.part) = (source.write, input.web, shifted(exit.part, input.part));
            }
        }
        self.webs[web].writes.len() == 1
            && self.reads.iter().all(|read| read.web != web)
            && self.exits.iter().all(|exit| exit.web != web)
    }

    /// Whether `part` of `web` can hold `initial` before the first iteration.
    fn can_start_as(&self, web: WebId, part: Part, initial: Part) -> bool {
        let mut carried = self.reads.iter().filter(|read| read.web == web && read.distance() > 0);
        carried.all(|read| !read.part.overlaps(part) || (read.part, read.initial) == (part, initial))
    }

    /// Removes the other operations, which nothing refers to but their own webs.
    fn keep(&mut self, is_kept: &IndexVec<OpId, bool>) {
        let count =
            |kept: &mut usize, &is_kept: &bool| Some(OpId::new(std::mem::replace(kept, *kept + usize::from(is_kept))));
        let renumbered: IndexVec<OpId, OpId> = is_kept.iter().scan(0, count).collect();
        let mut flags = is_kept.iter();
        self.ops.retain(|_| flags.next() == Some(&true));
        for web in &mut self.webs {
            web.writes.retain(|write| is_kept[write.op]);
        }

        let in_reads = self.reads.iter_mut().flat_map(|Read { at, sources, .. }| {
            sources.iter_mut().flatten().map(|source| &mut source.write).chain([at])
        });
        let in_webs = self.webs.iter_mut().flat_map(|web| &mut web.writes);
        for end in in_reads.chain(in_webs).chain(self.exits.iter_mut().map(|exit| &mut exit.write)) {
            end.op = renumbered[end.op];
        }
    }
}
