//! The copies that routing adds to a value. They form a tree that grows when a reader is placed and is pruned when one leaves.

use pipewright_mdl::Side;

use super::PartialSchedule;
use crate::modulo::body::{ChainId, MAX_COPY_INSTS, ReadId, SidedCopy};

/// The cost of a copy, beyond the price of its units. Tuned: an eviction is worth about four.
pub(in crate::modulo) const COPY: i32 = 20;

/// The most copies in a kernel. No register file has room for so many, so this only ends a hopeless search.
const MAX_COPIES: usize = 1000;

index_vec::define_index_type! {
    pub(in crate::modulo) struct CopyId = u16;
}

/// A register that holds a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::modulo) enum Location {
    /// That of its web.
    Home,
    /// That of an invariant, on this side.
    Replica(Side),
    /// That of a copy.
    Copy(CopyId),
}

/// A copy. It belongs to the same iteration as the result that it copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::modulo) struct AddedCopy {
    pub chain: ChainId,
    pub from: Location,
    pub time: i32,
    /// A position in [`Body::templates`](crate::modulo::body::Body::templates).
    pub template: usize,
    /// For each of the template's instructions, a position among the alternatives of its class.
    pub alternatives: [u16; MAX_COPY_INSTS],
    pub price: i32,
}

impl<'a> PartialSchedule<'a> {
    /// What all of the copies cost.
    pub fn routing_cost(&self) -> i32 {
        self.copies.iter().flatten().map(|copy| copy.price).sum()
    }

    #[inline]
    pub fn template(&self, copy: &AddedCopy) -> &'a SidedCopy {
        &self.context.body.templates[copy.template]
    }

    /// Books `copy`, unless there are too many.
    pub(super) fn add_copy(&mut self, copy: AddedCopy) -> Option<CopyId> {
        let id = self
            .copies
            .position(Option::is_none)
            .or_else(|| (self.copies.len() < MAX_COPIES).then(|| self.copies.push(None)))?;
        self.copies[id] = Some(copy);
        self.book_copy(id, copy, 1);
        Some(id)
    }

    /// Removes a copy and those that hang on it. Their readers come loose.
    pub(super) fn drop_copy(&mut self, id: CopyId) {
        let Some(copy) = self.copies[id].take() else { return };
        self.book_copy(id, copy, -1);
        for &read in &self.context.body.chains[copy.chain].reads {
            if self.locations[read].take_if(|location| *location == Location::Copy(id)).is_some() {
                self.loose.push(read);
            }
        }
        while let Some(child) =
            self.copies.position(|other| other.is_some_and(|other| other.from == Location::Copy(id)))
        {
            self.drop_copy(child);
        }
        self.prune(copy.from);
    }

    /// Removes `location` if it is a copy that serves nobody.
    pub(super) fn prune(&mut self, location: Location) {
        let Location::Copy(id) = location else { return };
        let Some(copy) = self.copies[id] else { return };
        let is_read =
            self.context.body.chains[copy.chain].reads.iter().any(|&read| self.locations[read] == Some(location));
        if !is_read && self.copies.iter().flatten().all(|other| other.from != location) {
            self.drop_copy(id);
        }
    }

    /// Disconnects `read`.
    pub(super) fn release(&mut self, read: ReadId) {
        if let Some(location) = self.locations[read].take() {
            self.prune(location);
        }
    }

    /// Disconnects every read of `chain`.
    pub(super) fn rip_up(&mut self, chain: ChainId) {
        for &read in &self.context.body.chains[chain].reads {
            self.release(read);
            self.loose.push(read);
        }
    }
}
