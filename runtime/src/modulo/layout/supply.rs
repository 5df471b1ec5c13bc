//! When and where a register has a value, when and where a reader wants it, and the gap between the two.

use super::{HOP, Holder, Layout};
use crate::code::Role;
use crate::modulo::body::{Mover, NetId, OpId, Port, ReadId, Sides};

/// A holder, with the write that fills it.
#[derive(Clone, Copy)]
pub(super) struct Supply {
    /// `None` for a hop that is only being considered.
    pub holder: Option<Holder>,
    pub time: i32,
    pub port: Port,
    pub side: Sides,
}

/// A read, timed from the start of the iteration that makes its value.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub op: OpId,
    pub time: i32,
    pub port: Port,
    pub sides: Sides,
    pub distance: i32,
    /// Whether it counts towards the machine's limit on reads.
    pub takes_port: bool,
}

impl Layout<'_> {
    #[inline]
    pub(super) fn demand(&self, read: ReadId) -> Option<Demand> {
        let read = &self.period.body.reads[read];
        let ((time, port, sides), distance) = (self.locate(read.at)?, read.distance());
        let takes_port = matches!(self.period.body.operand(read.at).role, Role::Read | Role::Modify);
        Some(Demand { op: read.at.op, time: time + distance * self.period.interval, port, sides, distance, takes_port })
    }

    /// A hop's read. Within a cycle it comes straight after the operation whose result it copies.
    #[inline]
    pub(super) fn copy_demand(&self, net: NetId, mover: &Mover, time: i32) -> Demand {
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
    pub(super) fn supplies(&self, net: NetId) -> impl Iterator<Item = Supply> {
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

    /// What it would cost to bring `supply` to `demand` if units were no object; `None` if there is no time for it.
    #[inline]
    pub(super) fn shortfall(&self, net: NetId, supply: Supply, demand: Demand) -> Option<i32> {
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
    pub(super) fn deadline(&self, net: NetId, supply: Supply, demand: Demand) -> i32 {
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

    /// Whether something reads the register of `net` after it has been overwritten.
    pub(super) fn is_cut_short(&self, net: NetId) -> bool {
        let Some(home) = self.supplies(net).next() else { return false };
        let reads = self.period.body.nets[net].reads.iter().filter(|&&read| self.taps[read] == Some(Holder::Home));
        let hops = self.hops.iter().flatten().filter(|hop| hop.net == net && hop.from == Holder::Home);
        let hops = hops.map(|hop| self.copy_demand(net, self.mover(hop), hop.time));
        reads
            .filter_map(|&read| self.demand(read))
            .chain(hops)
            .any(|demand| demand.time > self.deadline(net, home, demand))
    }
}
