//! Brings each value to its readers: from its own register if that holds it then and there, or else through copies.
//!
//! Too long a life and the wrong side are one problem, with one cure. A copy takes only units that are free, and gives
//! way to any operation that wants them.

use smallvec::SmallVec;

use super::reach::{Def, Use};
use super::{AddedCopy, COPY, Conflict, Evicted, Location, PartialSchedule};
use crate::modulo::body::{ChainId, MAX_COPY_INSTS, OpId, ReadId, SidedCopy, Sides, Storage};

/// The cost of each cycle by which a copy lengthens the iteration. Tuned, like [`COPY`].
const STRETCH: i32 = 2;

impl PartialSchedule<'_> {
    /// Connects the operands of `op`, which has just been placed, and the reads that it has cut off.
    pub(super) fn connect(
        &mut self,
        op: OpId,
        weight: &impl Fn(OpId) -> i32,
        evicted: &mut Evicted,
    ) -> Result<(), Conflict> {
        let body = self.context.body;
        let placed = &body.ops[op];
        // Its write may come before the last read of the value that was in that register. All of those are routed anew.
        for &chain in &placed.overwrites {
            if body.chains[chain].write.op != op && self.is_cut_short(chain) {
                self.rip_up(chain);
            }
        }
        self.loose.extend(placed.chains.iter().flat_map(|&chain| &body.chains[chain].reads).chain(&placed.reads));
        // The latest read goes first: the copies that reach it serve most of the others.
        let mut loose = std::mem::take(&mut self.loose);
        loose.sort_unstable_by_key(|&read| (std::cmp::Reverse(self.use_of(read).map(|reader| reader.time)), read));
        for &read in &loose {
            // A read waits until both of its ends are placed.
            let reader = body.reads[read].at.op;
            if self.locations[read].is_some() || self.placements[reader].is_none() {
                continue;
            }
            match body.reads[read].chain.map(|chain| (chain, body.chains[chain].write.op)) {
                None => self.read_in_place(read, weight, evicted)?,
                Some((chain, writer)) if self.placements[writer].is_some() && !self.route(chain, read) => {
                    // One end has to go. If `op` reads its own result, neither can.
                    let victim = [reader, writer].into_iter().filter(|&end| end != op).min_by_key(|&end| weight(end));
                    self.evict(victim.ok_or(Conflict::Route(chain))?, Conflict::Route(chain), evicted);
                }
                Some(_) => {}
            }
        }
        self.loose = loose;
        Ok(())
    }

    /// Connects a read that no copy can serve. If too many read that register in its row, one of them has to go.
    fn read_in_place(
        &mut self,
        id: ReadId,
        weight: &impl Fn(OpId) -> i32,
        evicted: &mut Evicted,
    ) -> Result<(), Conflict> {
        let body = self.context.body;
        let (read, Some(reader)) = (&body.reads[id], self.use_of(id)) else { return Ok(()) };
        let location = match body.webs[read.web].storage {
            // An invariant gets one more register only if no replica is on a side that this reader can use.
            Storage::Invariant => {
                let replica = |side: Sides| Location::Replica(side.first());
                let mut open = body.webs[read.web].reads.iter().filter_map(|&other| self.locations[other]);
                open.find(|&location| reader.sides.iter().any(|side| replica(side) == location))
                    .unwrap_or(replica(reader.sides))
            }
            _ => Location::Home,
        };
        while let Some(row) = self.crowded_row(id, location, reader) {
            let rivals = self.fellow_readers(id, location).filter(|&other| self.reads_in(other, row) > 0);
            let rivals = rivals.map(|other| other.op).filter(|&other| other != reader.op);
            let crowded = Conflict::Resource(None);
            self.evict(rivals.min_by_key(|&other| weight(other)).ok_or(crowded)?, crowded, evicted);
        }
        self.locations[id] = Some(location);
        Ok(())
    }

    /// Finds or makes a location for `read`, one copy at a time, each as far on as the free units allow.
    fn route(&mut self, chain: ChainId, read: ReadId) -> bool {
        let Some(reader) = self.use_of(read) else { return false };
        let mut defs: SmallVec<[Def; 8]> = self.defs(chain).collect();
        let mut newest = None;
        loop {
            let serves = |def: &&Def| self.shortfall(chain, **def, reader) == Some(0);
            let mut serving = defs.iter().filter(serves).filter_map(|def| def.location);
            if let Some(location) = serving.find(|&location| self.crowded_row(read, location, reader).is_none()) {
                self.locations[read] = Some(location);
                return true;
            }
            let Some(id) = self.best_copy(chain, &defs, read, reader).and_then(|copy| self.add_copy(copy)) else {
                // The copies made so far lead nowhere. Pruning the last takes them all back.
                if let Some(copy) = newest {
                    self.prune(Location::Copy(copy));
                }
                return false;
            };
            // Go on from the new copy alone. Each leaves less to do than the one before, so this ends.
            defs = self.defs(chain).filter(|def| def.location == Some(Location::Copy(id))).collect();
            newest = Some(id);
        }
    }

    /// The copy of one of `defs` that leaves the least to do for `reader`.
    fn best_copy(&self, chain: ChainId, defs: &[Def], read: ReadId, reader: Use) -> Option<AddedCopy> {
        let (context, body) = (self.context, self.context.body);
        let (first, last) = self.extent()?;
        let mut best: Option<(i32, AddedCopy)> = None;
        for &def in defs {
            let (Some(from), Some(before)) = (def.location, self.shortfall(chain, def, reader)) else { continue };
            for (index, template) in
                context.templates(&body.chains[chain]).filter(|(_, template)| template.from == def.side)
            {
                // The copy can issue from when the value has landed until it is overwritten. Late is tried first, since
                // that carries the value furthest.
                let copy = |time| self.copy_use(chain, template, time);
                let earliest = def.time + body.ports.flow(def.port, template.read);
                let latest = self.deadline(chain, def, copy(0)).min(reader.time).min(first + self.max_length - 1);
                for time in (earliest..=latest).rev() {
                    // It must bring the value nearer, unless that serves already and only lacks a read port.
                    let onward = Def { location: None, time, port: template.write, side: template.to };
                    let Some(after) = self.shortfall(chain, onward, reader).filter(|&after| after < before.max(1))
                    else {
                        continue;
                    };
                    let cost = after + STRETCH * (time - last).max(0);
                    if best.is_some_and(|best| best.0 <= cost) {
                        continue;
                    }
                    let Some((alternatives, price)) = self.free_alternatives(template, time) else { continue };
                    if best.is_none_or(|best| cost + price < best.0)
                        && self.crowded_row(read, from, copy(time)).is_none()
                    {
                        best =
                            Some((cost + price, AddedCopy { chain, from, time, template: index, alternatives, price }));
                    }
                }
            }
        }
        best.map(|best| best.1)
    }

    /// The cheapest free alternative for each instruction of `template`, and their price.
    fn free_alternatives(&self, template: &SidedCopy, time: i32) -> Option<([u16; MAX_COPY_INSTS], i32)> {
        let (row, all) = (self.context.row(time), self.context.alternatives(template.class));
        let (mut alternatives, mut price) = ([0; MAX_COPY_INSTS], 0);
        for index in 0..template.insts.len() {
            let is_ours = |cell| {
                alternatives[..index].iter().any(|&alternative| all[usize::from(alternative)].cells.contains(cell))
            };
            let found = all.iter().position(|alternative| {
                self.mrt.fits(row, alternative.units) && !alternative.cells.iter().any(is_ours)
            })?;
            (alternatives[index], price) = (found as u16, price + COPY + all[found].price);
        }
        (self.mrt.free_slots(row) >= template.insts.len() as i32).then_some((alternatives, price))
    }

    /// A guess at the cost of connecting `op` where it stands. An end that cannot be reached costs its `weight`.
    pub fn routing_estimate(&self, op: OpId, weight: &impl Fn(OpId) -> i32) -> i32 {
        let body = self.context.body;
        let (placed, mut total) = (&body.ops[op], 0);
        // Each operand comes from the nearest place that has it.
        for (read, chain) in placed.reads.iter().filter_map(|&read| Some((read, body.reads[read].chain?))) {
            let writer = body.chains[chain].write.op;
            if let Some(reader) = self.use_of(read).filter(|_| writer != op && self.placements[writer].is_some()) {
                let least = self.defs(chain).filter_map(|def| self.shortfall(chain, def, reader)).min();
                total += least.unwrap_or(i32::MAX).min(weight(writer));
            }
        }
        // The readers of its results, and of those that it overwrites, share their copies, so only the furthest counts.
        for &chain in
            placed.chains.iter().chain(placed.overwrites.iter().filter(|chain| !placed.chains.contains(chain)))
        {
            let Some(home) = self.defs(chain).next() else { continue };
            let direct = body.chains[chain]
                .reads
                .iter()
                .filter(|&&read| !matches!(self.locations[read], Some(Location::Copy(_))));
            let mut longest = 0;
            for reader in direct.filter_map(|&read| self.use_of(read)) {
                match self.shortfall(chain, home, reader) {
                    Some(cost) => longest = longest.max(cost.min(weight(reader.op))),
                    None => total += weight(reader.op),
                }
            }
            total += longest;
        }
        total
    }
}
