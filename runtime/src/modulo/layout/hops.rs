//! The copies of a value, its *hops*. They form a tree that grows when a reader is placed and is pruned when one leaves.

use super::{Layout, Owner};
use crate::modulo::body::{Mover, NetId, ReadId};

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
    Replica(pipewright_mdl::Side),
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

impl<'a> Layout<'a> {
    /// What all of the copies cost.
    pub fn routing_cost(&self) -> i32 {
        self.hops.iter().flatten().map(|hop| hop.price).sum()
    }

    #[inline]
    pub fn mover(&self, hop: &Hop) -> &'a Mover {
        &self.period.body.movers[hop.mover]
    }

    pub(super) fn add_hop(&mut self, hop: Hop) -> Option<HopId> {
        let id = self
            .hops
            .position(Option::is_none)
            .or_else(|| (self.hops.len() < MAX_HOPS).then(|| self.hops.push(None)))?;
        self.hops[id] = Some(hop);
        self.reserve(id, &hop, 1);
        Some(id)
    }

    fn reserve(&mut self, id: HopId, hop: &Hop, sign: i16) {
        let mover = self.mover(hop);
        for &way in &hop.ways[..mover.insts.len()] {
            self.book(Owner::Hop(id), hop.time, &self.period.ways(mover.class)[usize::from(way)], sign);
        }
    }

    /// Removes a hop and those that hang on it. Their readers come loose.
    pub(super) fn drop_hop(&mut self, id: HopId) {
        let Some(hop) = self.hops[id].take() else { return };
        self.reserve(id, &hop, -1);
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
    pub(super) fn prune(&mut self, holder: Holder) {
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
