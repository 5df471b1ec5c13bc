//! Brings each value to its readers: from its own register if that holds it then and there, or else through copies.
//!
//! Too long a life and the wrong side are one problem, with one cure. A hop takes only units that are free, and gives
//! way to any operation that wants them.

use smallvec::SmallVec;

use super::supply::{Demand, Supply};
use super::{Conflict, Evicted, HOP, Holder, Hop, Layout};
use crate::modulo::body::{Mover, NetId, OpId, ReadId, Sides, Storage};

impl Layout<'_> {
    /// Connects the operands of `op`, which has just been placed, and the reads that it has cut off.
    pub(super) fn connect(&mut self, op: OpId, weight: &impl Fn(OpId) -> i32, evicted: &mut Evicted) -> Option<()> {
        let body = self.period.body;
        let own = &body.ops[op];
        for &net in &own.overwrites {
            if body.nets[net].write.op != op && self.is_cut_short(net) {
                self.rip_up(net);
            }
        }
        self.loose.extend(own.nets.iter().flat_map(|&net| &body.nets[net].reads).chain(&own.reads));
        // The latest read goes first: the chain that reaches it passes most of the others.
        let mut loose = std::mem::take(&mut self.loose);
        loose.sort_unstable_by_key(|&read| (std::cmp::Reverse(self.demand(read).map(|demand| demand.time)), read));
        for &read in &loose {
            let reader = body.reads[read].at.op;
            if self.taps[read].is_some() || self.spots[reader].is_none() {
                continue;
            }
            match body.reads[read].net.map(|net| (net, body.nets[net].write.op)) {
                None => self.read_in_place(read, weight, evicted)?,
                Some((net, writer)) if self.spots[writer].is_some() && !self.route(net, read) => {
                    let victim =
                        [reader, writer].into_iter().filter(|&end| end != op).min_by_key(|&end| weight(end))?;
                    self.evict(victim, Conflict::Route, evicted);
                }
                Some(_) => {}
            }
        }
        self.loose = loose;
        Some(())
    }

    /// Connects a read that no copy can serve. If too many read that register in its row, one of them has to go.
    fn read_in_place(&mut self, id: ReadId, weight: &impl Fn(OpId) -> i32, evicted: &mut Evicted) -> Option<()> {
        let body = self.period.body;
        let (read, demand) = (&body.reads[id], self.demand(id)?);
        let holder = match body.webs[read.web].storage {
            Storage::Invariant => {
                let replica = |side: Sides| Holder::Replica(side.first());
                let mut open = body.webs[read.web].reads.iter().filter_map(|&other| self.taps[other]);
                open.find(|&holder| demand.sides.iter().any(|side| replica(side) == holder))
                    .unwrap_or(replica(demand.sides))
            }
            _ => Holder::Home,
        };
        while let Some(row) = self.crowded_row(id, holder, demand) {
            let rivals = self.fellow_readers(id, holder).filter(|&other| self.reads_in(other, row) > 0);
            let rivals = rivals.map(|other| other.op).filter(|&other| other != demand.op);
            self.evict(rivals.min_by_key(|&other| weight(other))?, Conflict::Resource(None), evicted);
        }
        self.taps[id] = Some(holder);
        Some(())
    }

    /// Finds or makes a holder for `read`, one hop at a time, each as far on as the free units allow.
    fn route(&mut self, net: NetId, read: ReadId) -> bool {
        let Some(demand) = self.demand(read) else { return false };
        let mut supplies: SmallVec<[Supply; 8]> = self.supplies(net).collect();
        let mut newest = None;
        loop {
            let serves = |supply: &&Supply| self.shortfall(net, **supply, demand) == Some(0);
            let mut serving = supplies.iter().filter(serves).filter_map(|supply| supply.holder);
            if let Some(holder) = serving.find(|&holder| self.crowded_row(read, holder, demand).is_none()) {
                self.taps[read] = Some(holder);
                return true;
            }
            let Some(id) = self.best_hop(net, &supplies, read, demand).and_then(|hop| self.add_hop(hop)) else {
                newest.into_iter().for_each(|hop| self.prune(Holder::Hop(hop)));
                return false;
            };
            supplies = self.supplies(net).filter(|supply| supply.holder == Some(Holder::Hop(id))).collect();
            newest = Some(id);
        }
    }

    /// The copy of one of `supplies` that leaves the least to do for `demand`.
    fn best_hop(&self, net: NetId, supplies: &[Supply], read: ReadId, demand: Demand) -> Option<Hop> {
        let (period, body) = (self.period, self.period.body);
        let (first, last) = self.extent()?;
        let mut best: Option<(i32, Hop)> = None;
        for &supply in supplies {
            let (Some(from), Some(before)) = (supply.holder, self.shortfall(net, supply, demand)) else { continue };
            for (index, mover) in period.movers(&body.nets[net]).filter(|(_, mover)| mover.from == supply.side) {
                let copy = |time| self.copy_demand(net, mover, time);
                let earliest = supply.time + body.ports.flow(supply.port, mover.read);
                let latest = self.deadline(net, supply, copy(0)).min(demand.time).min(first + self.max_length - 1);
                for time in (earliest..=latest).rev() {
                    let onward = Supply { holder: None, time, port: mover.write, side: mover.to };
                    let Some(after) = self.shortfall(net, onward, demand).filter(|&after| after < before.max(1)) else {
                        continue;
                    };
                    let cost = after + 2 * (time - last).max(0);
                    if best.is_some_and(|best| best.0 <= cost) {
                        continue;
                    }
                    let Some((ways, price)) = self.free_ways(mover, time) else { continue };
                    if best.is_none_or(|best| cost + price < best.0)
                        && self.crowded_row(read, from, copy(time)).is_none()
                    {
                        best = Some((cost + price, Hop { net, from, time, mover: index, ways, price }));
                    }
                }
            }
        }
        best.map(|best| best.1)
    }

    /// The cheapest free way for each instruction of `mover`, and their price.
    fn free_ways(&self, mover: &Mover, time: i32) -> Option<([u16; 4], i32)> {
        let (row, all) = (self.period.row(time), self.period.ways(mover.class));
        let (mut ways, mut price) = ([0; 4], 0);
        for index in 0..mover.insts.len() {
            let is_ours = |cell| ways[..index].iter().any(|&way| all[usize::from(way)].cells.contains(cell));
            let found =
                all.iter().position(|way| self.admits(row, mover.class, way) && !way.cells.iter().any(is_ours))?;
            (ways[index], price) = (found as u16, price + HOP + all[found].price);
        }
        (self.table.free_slots(row as i32) >= mover.insts.len() as i32).then_some((ways, price))
    }

    /// A guess at the cost of connecting `op` where it stands. An end that cannot be reached costs its `weight`.
    pub fn routing_estimate(&self, op: OpId, weight: &impl Fn(OpId) -> i32) -> i32 {
        let body = self.period.body;
        let (own, mut total) = (&body.ops[op], 0);
        for (read, net) in own.reads.iter().filter_map(|&read| Some((read, body.reads[read].net?))) {
            let writer = body.nets[net].write.op;
            if let Some(demand) = self.demand(read).filter(|_| writer != op && self.spots[writer].is_some()) {
                let least = self.supplies(net).filter_map(|supply| self.shortfall(net, supply, demand)).min();
                total += least.unwrap_or(i32::MAX).min(weight(writer));
            }
        }
        for &net in own.nets.iter().chain(own.overwrites.iter().filter(|net| !own.nets.contains(net))) {
            let Some(home) = self.supplies(net).next() else { continue };
            let direct = body.nets[net].reads.iter().filter(|&&read| !matches!(self.taps[read], Some(Holder::Hop(_))));
            let mut longest = 0;
            for demand in direct.filter_map(|&read| self.demand(read)) {
                match self.shortfall(net, home, demand) {
                    Some(cost) => longest = longest.max(cost.min(weight(demand.op))),
                    None => total += weight(demand.op),
                }
            }
            total += longest;
        }
        total
    }
}
