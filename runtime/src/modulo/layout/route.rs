//! Brings each value to its readers: from its own register if that holds it then and there, or else through copies.
//!
//! Too long a life and the wrong side are one problem, with one cure. The copies of a value, its *hops*, form a tree
//! that grows when a reader is placed and is pruned when one leaves. A hop takes only units that are free, and gives
//! way to any operation that wants them.

use smallvec::SmallVec;

use super::{Conflict, Evicted, Layout, Owner};
use crate::code::Role;
use crate::modulo::body::{Mover, NetId, OpId, Port, ReadId, Sides, Storage};

/// The cost of a copy, beyond the price of its units.
pub(in crate::modulo) const HOP: i32 = 20;

/// The most copies in a kernel.
const MAX_HOPS: usize = 1000;

index_vec::define_index_type! {
    pub(in crate::modulo) struct HopId = u16;
}

/// A register that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::modulo) enum Holder {
    /// That of its web.
    Home,
    /// That of an invariant, on the side with this number.
    Replica(u8),
    Hop(HopId),
}

/// A copy. It belongs to the same iteration as the result that it copies.
#[derive(Clone, Copy, Debug)]
pub(in crate::modulo) struct Hop {
    pub net: NetId,
    pub from: Holder,
    pub time: i32,
    pub mover: usize,
    /// For each of the mover's instructions, a position among the ways of its class.
    pub ways: [u16; 4],
    pub price: i32,
}

/// A holder, with the write that fills it.
#[derive(Clone, Copy)]
struct Supply {
    /// `None` for a hop that is only being considered.
    holder: Option<Holder>,
    time: i32,
    port: Port,
    side: Sides,
}

/// A read, timed from the start of the iteration that makes its value.
#[derive(Clone, Copy)]
struct Demand {
    op: OpId,
    time: i32,
    port: Port,
    sides: Sides,
    distance: i32,
    /// Whether it counts towards the machine's limit on reads.
    takes_port: bool,
}

impl<'a> Layout<'a> {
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
                let replica = |side: Sides| Holder::Replica(side.index() as u8);
                let mut open = body.webs[read.web].reads.iter().filter_map(|&other| self.taps[other]);
                open.find(|&holder| demand.sides.iter().any(|side| replica(side) == holder))
                    .unwrap_or(replica(demand.sides))
            }
            _ => Holder::Home,
        };
        while self.is_crowded(id, holder, demand) {
            let rivals = self.fellow_readers(id, holder, demand).filter(|&other| other != demand.op);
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
            if let Some(holder) = serving.find(|&holder| !self.is_crowded(read, holder, demand)) {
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
                    if best.is_none_or(|best| cost + price < best.0) && !self.is_crowded(read, from, copy(time)) {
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
            let found = all.iter().position(|way| {
                self.table.admits(self.period, row, mover.class, way) && !way.cells.iter().any(is_ours)
            })?;
            (ways[index], price) = (found as u16, price + HOP + all[found].price);
        }
        (self.table.issued(row) + mover.insts.len() <= self.period.width).then_some((ways, price))
    }

    /// What it would cost to bring `supply` to `demand` if units were no object; `None` if there is no time for it.
    #[inline]
    fn shortfall(&self, net: NetId, supply: Supply, demand: Demand) -> Option<i32> {
        let (period, ports) = (self.period, &self.period.body.ports);
        let crosses = !supply.side.meets(demand.sides);
        let is_in_time = if crosses {
            let mut movers = period.movers(&period.body.nets[net]).map(|(_, mover)| mover);
            movers.any(|mover| {
                mover.from == supply.side
                    && mover.to.meets(demand.sides)
                    && supply.time + ports.flow(supply.port, mover.read) + ports.flow(mover.write, demand.port)
                        <= demand.time
            })
        } else {
            supply.time + ports.flow(supply.port, demand.port) <= demand.time
        };
        is_in_time.then(|| {
            let late = (demand.time - self.deadline(net, supply, demand)).max(0);
            let reach = period.unroll * period.interval;
            let hops = if late == 0 { 0 } else { (late + reach - 1) / reach };
            (HOP + HOP / 2) * hops.max(crosses.into()) + late + i32::from(crosses)
        })
    }

    /// The last time at which `demand` still finds its value in `supply`.
    #[inline]
    fn deadline(&self, net: NetId, supply: Supply, demand: Demand) -> i32 {
        let (period, body) = (self.period, self.period.body);
        let net = &body.nets[net];
        let before = |writer: OpId, time: i32, port: Port, turns: i32| {
            time + turns * period.interval
                - body.anti((demand.op, demand.port), (writer, port), turns - demand.distance)
        };
        if supply.holder != Some(Holder::Home) {
            let plain = supply.time + period.unroll * period.interval - body.ports.anti(demand.port, supply.port);
            return plain.min(before(net.write.op, supply.time, supply.port, period.unroll));
        }
        let turns = body.turns(net.web, period.unroll);
        let each = net.overwriters.iter().map(|next| match self.locate(next.write) {
            Some((time, port, _)) => before(next.write.op, time, port, if next.wraps { turns } else { 0 }),
            None => before(net.write.op, supply.time, supply.port, turns),
        });
        each.min().unwrap_or(i32::MAX / 2)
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

    /// What all of the copies cost.
    pub fn routing_cost(&self) -> i32 {
        self.hops.iter().flatten().map(|hop| hop.price).sum()
    }

    /// Whether something reads the register of `net` after it has been overwritten.
    fn is_cut_short(&self, net: NetId) -> bool {
        let Some(home) = self.supplies(net).next() else { return false };
        let reads = self.period.body.nets[net].reads.iter().filter(|&&read| self.taps[read] == Some(Holder::Home));
        let hops = self.hops.iter().flatten().filter(|hop| hop.net == net && hop.from == Holder::Home);
        let hops = hops.map(|hop| self.copy_demand(net, self.mover(hop), hop.time));
        reads
            .filter_map(|&read| self.demand(read))
            .chain(hops)
            .any(|demand| demand.time > self.deadline(net, home, demand))
    }

    /// Whether `demand`, which is `read` or a copy for it, would be one read too many of `holder` in some row.
    fn is_crowded(&self, read: ReadId, holder: Holder, demand: Demand) -> bool {
        let body = self.period.body;
        let web = body.reads[read].web;
        let Some(limit) = body.machine.read_limit.map(usize::from).filter(|&limit| body.webs[web].reads.len() > limit)
        else {
            return false;
        };
        let hops = self.hops.iter().flatten().filter(|hop| hop.from == holder && body.nets[hop.net].web == web);
        let hops = hops.filter(|hop| self.coincide(demand, self.copy_demand(hop.net, self.mover(hop), hop.time)));
        demand.takes_port && self.fellow_readers(read, holder, demand).count() + hops.count() >= limit
    }

    /// The operations that read some of the same lanes of `holder` as `read` does, in a row in which `demand` does.
    fn fellow_readers(&self, read: ReadId, holder: Holder, demand: Demand) -> impl Iterator<Item = OpId> {
        let body = self.period.body;
        let lanes = body.lanes(body.reads[read].part);
        let is_fellow = move |&&other: &&ReadId| {
            self.taps[other] == Some(holder)
                && self.demand(other).is_some_and(|own| own.takes_port && self.coincide(demand, own))
                && body.lanes(body.reads[other].part).any(|lane| lanes.contains(&lane))
        };
        body.webs[body.reads[read].web].reads.iter().filter(is_fellow).map(|&other| body.reads[other].at.op)
    }

    /// Whether there is a row in which both read.
    fn coincide(&self, first: Demand, second: Demand) -> bool {
        let [first, second] = [first, second].map(|demand| {
            let timing = self.period.body.ports.timing(demand.port);
            (demand.time + i32::from(timing.read), usize::from(timing.last_read.saturating_sub(timing.read)))
        });
        self.period.row(second.0 - first.0) <= first.1 || self.period.row(first.0 - second.0) <= second.1
    }

    #[inline]
    fn demand(&self, read: ReadId) -> Option<Demand> {
        let read = &self.period.body.reads[read];
        let ((time, port, sides), distance) = (self.locate(read.at)?, read.distance());
        let takes_port = matches!(self.period.body.operand(read.at).role, Role::Read | Role::Modify);
        Some(Demand { op: read.at.op, time: time + distance * self.period.interval, port, sides, distance, takes_port })
    }

    /// A hop's read. Within a cycle it comes straight after the operation whose result it copies.
    #[inline]
    fn copy_demand(&self, net: NetId, mover: &Mover, time: i32) -> Demand {
        Demand {
            op: self.period.body.nets[net].write.op,
            time,
            port: mover.read,
            sides: mover.from,
            distance: 0,
            takes_port: true,
        }
    }

    /// The holders of `net`, its home first.
    #[inline]
    fn supplies(&self, net: NetId) -> impl Iterator<Item = Supply> {
        let home = self.locate(self.period.body.nets[net].write);
        let home = home.map(|(time, port, side)| Supply { holder: Some(Holder::Home), time, port, side });
        let hops = self.hops.iter_enumerated().filter_map(move |(id, hop)| {
            let hop = hop.as_ref().filter(|hop| hop.net == net)?;
            Some(Supply {
                holder: Some(Holder::Hop(id)),
                time: hop.time,
                port: self.mover(hop).write,
                side: self.mover(hop).to,
            })
        });
        home.into_iter().chain(hops)
    }

    #[inline]
    pub fn mover(&self, hop: &Hop) -> &'a Mover {
        &self.period.body.movers[hop.mover]
    }

    fn add_hop(&mut self, hop: Hop) -> Option<HopId> {
        let id = self
            .hops
            .position(Option::is_none)
            .or_else(|| (self.hops.len() < MAX_HOPS).then(|| self.hops.push(None)))?;
        self.hops[id] = Some(hop);
        self.reserve(&hop, Some(Owner::Hop(id)));
        Some(id)
    }

    fn reserve(&mut self, hop: &Hop, owner: Option<Owner>) {
        let mover = self.mover(hop);
        for &way in &hop.ways[..mover.insts.len()] {
            self.table.set(self.period.row(hop.time), &self.period.ways(mover.class)[usize::from(way)], owner);
        }
    }

    /// Removes a hop and those that hang on it. Their readers come loose.
    pub(super) fn drop_hop(&mut self, id: HopId) {
        let Some(hop) = self.hops[id].take() else { return };
        self.reserve(&hop, None);
        for &read in &self.period.body.nets[hop.net].reads {
            if self.taps[read].take_if(|holder| *holder == Holder::Hop(id)).is_some() {
                self.loose.push(read);
            }
        }
        while let Some(child) = self.hops.position(|other| other.is_some_and(|other| other.from == Holder::Hop(id))) {
            self.drop_hop(child);
        }
        self.prune(hop.from);
    }

    /// Removes `holder` if it is a hop that serves nobody.
    fn prune(&mut self, holder: Holder) {
        let Holder::Hop(id) = holder else { return };
        let Some(hop) = self.hops[id] else { return };
        let is_read = self.period.body.nets[hop.net].reads.iter().any(|&read| self.taps[read] == Some(holder));
        if !is_read && self.hops.iter().flatten().all(|other| other.from != holder) {
            self.drop_hop(id);
        }
    }

    pub(super) fn release(&mut self, read: ReadId) {
        self.taps[read].take().into_iter().for_each(|holder| self.prune(holder));
    }

    /// Disconnects every read of `net`.
    pub(super) fn rip_up(&mut self, net: NetId) {
        for &read in &self.period.body.nets[net].reads {
            self.release(read);
            self.loose.push(read);
        }
    }
}
