//! The machine's limit on the reads of one register in one cycle.
//!
//! A read counts in each cycle in which it takes place, which need not be that of its instruction's issue. One that
//! lasts longer than the interval meets itself. The register that a read takes changes with routing, so reads are
//! counted when a question is asked, and are not kept in the table.

use super::reach::Use;
use super::{Location, PartialSchedule};
use crate::code::Role;
use crate::machine::reservations::port_cycles;
use crate::modulo::body::ReadId;

impl PartialSchedule<'_> {
    /// A row in which `reader`, which is `read` or a copy for it, would be one read too many of `location`.
    pub(super) fn crowded_row(&self, read: ReadId, location: Location, reader: Use) -> Option<i32> {
        let (context, body) = (self.context, self.context.body);
        let web = body.reads[read].web;
        // Most values have too few readers ever to reach the limit.
        let overlaps = body.ports.longest_read().div_ceil(context.interval as usize);
        let limit = body.machine.read_limit.map(usize::from);
        let limit = limit.filter(|&limit| body.webs[web].reads.len() * overlaps > limit)?;
        context.count_steps((body.webs[web].reads.len() + self.copies.len()) / 4);
        self.rows_of(reader).find(|&row| {
            let copies =
                self.copies.iter().flatten().filter(|copy| copy.from == location && body.chains[copy.chain].web == web);
            let copies = copies.map(|copy| self.copy_use(copy.chain, self.template(copy), copy.time));
            let all = self.fellow_readers(read, location).chain(copies).chain([reader]);
            all.map(|other| self.reads_in(other, row)).sum::<usize>() > limit
        })
    }

    /// The reads of `location` that share a lane with `read`.
    pub(super) fn fellow_readers(&self, read: ReadId, location: Location) -> impl Iterator<Item = Use> {
        let body = self.context.body;
        let lanes = body.lanes(body.reads[read].part);
        let is_fellow = move |&&other: &&ReadId| {
            self.locations[other] == Some(location)
                && body.lanes(body.reads[other].part).any(|lane| lanes.contains(&lane))
        };
        body.webs[body.reads[read].web].reads.iter().filter(is_fellow).filter_map(|&other| self.use_of(other))
    }

    /// How many read ports `reader` takes in `row`.
    pub(super) fn reads_in(&self, reader: Use, row: i32) -> usize {
        self.rows_of(reader).filter(|&taken| taken == row).count()
    }

    /// The rows in which `reader` takes a port.
    fn rows_of(&self, reader: Use) -> impl Iterator<Item = i32> {
        let body = self.context.body;
        let role = reader.read.map_or(Role::Read, |read| body.operand(body.reads[read].at).role);
        let cycles = port_cycles(&body.ops[reader.op].inst.flow, role, body.ports.timing(reader.port));
        cycles.map(move |later| self.context.row(reader.time + i32::from(later)))
    }
}
