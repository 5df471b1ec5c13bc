//! The dependences that no copy can loosen: through memory, within a web, and those that the caller asks for.

use rustc_hash::FxHashMap;

use super::{Body, End, Op, OpId, Overwriter, Port, Storage, WebId};
use crate::analysis::alias::{Conflict, Dependence, loop_dependences};
use crate::code::Role;
use crate::machine::latency::Latencies;
use crate::modulo::Order;

/// The greatest latency or distance that is told apart from a greater one, so that no sum of them overflows.
pub(in crate::modulo) const FAR: i32 = 1 << 10;

/// With more dependences through memory than this, those that others imply are left out. Accesses that may all overlap
/// have one for each pair, and every search would go over them all. Fewer cost less to keep than to sift.
const MANY_DEPENDENCES: usize = 1000;

/// Demands `t(to) + distance × interval ≥ t(from) + latency`.
#[derive(Clone, Copy, Debug)]
pub(in crate::modulo) struct Edge {
    pub from: End,
    pub to: End,
    pub rule: Rule,
    pub distance: i32,
    /// Set if `to` is in the next iteration that uses this web's register, on top of `distance`.
    pub wraps: Option<WebId>,
}

/// Where an edge's latency comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::modulo) enum Rule {
    /// `to` reads what `from` writes, in the same register.
    Flow,
    Anti,
    Output,
    Memory(i32, Conflict),
    Order(i32),
}

/// `dependences`, without any that two others imply, if there are many.
pub(super) fn without_implied(mut dependences: Vec<Dependence>) -> Vec<Dependence> {
    if dependences.len() <= MANY_DEPENDENCES {
        return dependences;
    }
    // Short ones first, counted round the loop. Each is then tested against those that are kept, which are few.
    let count = dependences.iter().map(|found| found.earlier.max(found.later) + 1).max().unwrap_or(0);
    dependences.sort_by_key(|found| (found.distance as usize * count + found.later).saturating_sub(found.earlier));
    // For each pair, the latency and the distance of a dependence that has been seen, and so holds one way or another.
    let mut holding: Vec<Option<(i32, u32)>> = vec![None; count * count];
    let mut kept: Vec<Vec<Dependence>> = vec![Vec::new(); count];
    for found in dependences {
        let implies = |first: &Dependence| {
            holding[first.later * count + found.later].is_some_and(|(latency, distance)| {
                first.latency + latency >= found.latency && first.distance + distance <= found.distance
            })
        };
        if !kept[found.earlier].iter().any(implies) {
            kept[found.earlier].push(found);
        }
        holding[found.earlier * count + found.later] = Some((found.latency, found.distance));
    }
    kept.concat()
}

impl Body<'_> {
    /// The dependences through memory, by position in the request.
    pub(super) fn memory_dependences(&self) -> Vec<Dependence> {
        let insts: Vec<_> = self.ops.iter().map(Op::straight).collect();
        let position = |index: usize| self.ops[OpId::new(index)].position;
        let in_request = |found: Dependence| {
            Some(Dependence { earlier: position(found.earlier)?, later: position(found.later)?, ..found })
        };
        loop_dependences(self.function, &insts).into_iter().filter_map(in_request).collect()
    }

    pub(super) fn add_edges(&mut self, orders: &[Order]) {
        let mut edges = Vec::new();
        let op_at: FxHashMap<usize, OpId> =
            self.ops.iter_enumerated().filter_map(|(id, op)| Some((op.position?, id))).collect();
        let edge = |ends: [usize; 2], rule: Rule, distance: u32| {
            let [from, to] = ends.map(|position| Some(End { op: *op_at.get(&position)?, operand: 0 }));
            Some(Edge { from: from?, to: to?, rule, distance: distance.min(FAR as u32) as i32, wraps: None })
        };
        for &Dependence { earlier, later, latency, distance, conflict } in &self.memory {
            edges.extend(edge([earlier, later], Rule::Memory(latency, conflict), distance));
        }
        for &Order { earlier, later, latency, distance } in orders {
            edges.extend(edge([earlier, later], Rule::Order(latency.clamp(-FAR, FAR)), distance));
        }

        let overwrite = |from: End, next: Overwriter, web: WebId, rule: Rule, distance: i32| Edge {
            from,
            to: next.write,
            rule,
            distance,
            wraps: next.wraps.then_some(web),
        };
        // The writes of a web land in their order, and the last before the first of the register's next use.
        for (id, web) in self.webs.iter_enumerated() {
            for &write in &web.writes {
                let next = self.overwriters(id, write, self.lanes(self.operand(write).part));
                let rule = |next: Overwriter| match self.ops[next.write.op].is_otherwise && !next.wraps {
                    true => Rule::Order(self.opposite_latency(write, next.write)),
                    false => Rule::Output,
                };
                edges.extend(next.into_iter().map(|next| overwrite(write, next, id, rule(next), 0)));
            }
        }
        // A read that no copy can serve lies between its write and the next. Routing sees to the other reads.
        for read in self.reads.iter().filter(|read| read.chain.is_none() && self.is_read(read.at)) {
            for (lane, source) in self.lanes(read.part).zip(&read.sources) {
                let Some(source) = source else { continue };
                edges.push(Edge {
                    from: source.write,
                    to: read.at,
                    rule: Rule::Flow,
                    distance: source.distance,
                    wraps: None,
                });
                let next = self.overwriters(read.web, source.write, lane..lane + 1);
                edges.extend(
                    next.into_iter().map(|next| overwrite(read.at, next, read.web, Rule::Anti, -source.distance)),
                );
            }
        }
        for (index, edge) in edges.iter().enumerate() {
            self.ops[edge.from.op].edges.push(index);
            self.ops[edge.to.op].edges.extend((edge.to.op != edge.from.op).then_some(index));
        }
        self.edges = edges;
    }

    /// Whether the hardware waits for the old value of `end`, which needs one.
    pub fn is_read(&self, end: End) -> bool {
        self.operand(end).role != Role::Merge || Latencies::new(self.machine, self.mode).merge_reads()
    }

    /// How many iterations pass before the register of `web` is used again.
    #[inline]
    pub fn mve_factor(&self, web: WebId, unroll: i32) -> i32 {
        if self.webs[web].storage == Storage::Rotating { unroll } else { 1 }
    }

    /// The iterations that `edge` spans.
    #[inline]
    pub fn distance(&self, edge: &Edge, unroll: i32) -> i32 {
        edge.distance + edge.wraps.map_or(0, |web| self.mve_factor(web, unroll))
    }

    /// The latency of `edge` when its ends have the encodings at these positions.
    #[inline]
    pub fn latency(&self, edge: &Edge, unroll: i32, encodings: (usize, usize)) -> i32 {
        let port = |end: End, encoding: usize| self.ops[end.op].encodings[encoding].ports[end.operand];
        let ports = || (port(edge.from, encodings.0), port(edge.to, encodings.1));
        match edge.rule {
            Rule::Memory(latency, _) | Rule::Order(latency) => latency,
            Rule::Flow => self.ports.flow(ports().0, ports().1),
            Rule::Output => self.ports.output(ports().0, ports().1),
            Rule::Anti => self.anti((edge.from.op, ports().0), (edge.to.op, ports().1), self.distance(edge, unroll)),
        }
    }

    /// The least latency that any encodings give `edge`.
    pub fn least_latency(&self, edge: &Edge, unroll: i32) -> i32 {
        let count = |end: End| {
            if let Rule::Memory(..) | Rule::Order(_) = edge.rule { 1 } else { self.ops[end.op].encodings.len() }
        };
        let pairs = (0..count(edge.from)).flat_map(|from| (0..count(edge.to)).map(move |to| (from, to)));
        pairs.map(|encodings| self.latency(edge, unroll, encodings)).min().unwrap_or(0)
    }

    /// The least latency that any encodings give from `write` to `read`.
    pub fn least_flow(&self, write: End, read: End) -> i32 {
        let pairs = self.ports_of(write).flat_map(|writer| self.ports_of(read).map(move |reader| (writer, reader)));
        pairs.map(|(writer, reader)| self.ports.flow(writer, reader)).min().unwrap_or(0)
    }

    /// From a read to the write that replaces its value, `distance` iterations on. An interlocked machine runs the
    /// instructions of one cycle in program order, so there a reader that comes later has to issue sooner.
    #[inline]
    pub fn anti(&self, (reader, read): (OpId, Port), (writer, write): (OpId, Port), distance: i32) -> i32 {
        match (distance, reader.cmp(&writer)) {
            (0, std::cmp::Ordering::Equal) => self.ports.anti(read, write).min(0),
            (0, std::cmp::Ordering::Greater) if !self.machine.is_exposed() => 1,
            _ => self.ports.anti(read, write),
        }
    }
}
