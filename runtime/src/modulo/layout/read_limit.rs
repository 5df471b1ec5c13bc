//! The machine's limit on the reads of one register in one cycle.
//!
//! A read counts in each cycle in which it takes place, which need not be that of its instruction's issue. One that
//! lasts longer than the interval meets itself.

use super::supply::Demand;
use super::{Holder, Layout};
use crate::modulo::body::ReadId;

impl Layout<'_> {
    /// A row in which `demand`, which is `read` or a copy for it, would be one read too many of `holder`.
    pub(super) fn crowded_row(&self, read: ReadId, holder: Holder, demand: Demand) -> Option<usize> {
        let (period, body) = (self.period, self.period.body);
        let web = body.reads[read].web;
        let overlaps = body.ports.longest_read().div_ceil(period.interval as usize);
        let limit = body.machine.read_limit.map(usize::from);
        let limit = limit.filter(|&limit| body.webs[web].reads.len() * overlaps > limit)?;
        self.rows_of(demand).find(|&row| {
            let hops = self.hops.iter().flatten().filter(|hop| hop.from == holder && body.nets[hop.net].web == web);
            let copies = hops.map(|hop| self.copy_demand(hop.net, self.mover(hop), hop.time));
            let all = self.fellow_readers(read, holder).chain(copies).chain([demand]);
            all.map(|own| self.reads_in(own, row)).sum::<usize>() > limit
        })
    }

    /// The reads of `holder` that share a lane with `read`.
    pub(super) fn fellow_readers(&self, read: ReadId, holder: Holder) -> impl Iterator<Item = Demand> {
        let body = self.period.body;
        let lanes = body.lanes(body.reads[read].part);
        let is_fellow = move |&&other: &&ReadId| {
            self.taps[other] == Some(holder) && body.lanes(body.reads[other].part).any(|lane| lanes.contains(&lane))
        };
        body.webs[body.reads[read].web].reads.iter().filter(is_fellow).filter_map(|&other| self.demand(other))
    }

    /// How many read ports `demand` takes in `row`.
    pub(super) fn reads_in(&self, demand: Demand, row: usize) -> usize {
        self.rows_of(demand).filter(|&own| own == row).count()
    }

    fn rows_of(&self, demand: Demand) -> impl Iterator<Item = usize> {
        let timing = self.period.body.ports.timing(demand.port);
        let cycles = (timing.read..=timing.last_read).filter(move |_| demand.takes_port);
        cycles.map(move |later| self.period.row(demand.time + i32::from(later)))
    }
}
