//! Finds the write behind each read, and from that the webs. This is what renames a variable that is used twice.

use std::collections::BTreeMap;
use std::ops::Range;

use pipewright_mdl::{Machine, RegClassId, Register};
use smallvec::SmallVec;

use super::{Body, End, Exit, Overwriter, Read, Source, Storage, Web, WebId};
use crate::analysis::UnionFind;
use crate::code::{Operand, Part, Role, Value};

/// A lane of a variable, or with `None` a register unit.
type LaneKey = (Option<Value>, u16);

/// Every write of the body, and those of each place, in program order.
#[derive(Default)]
struct Writes {
    all: Vec<End>,
    by_place: BTreeMap<LaneKey, Vec<End>>,
}

impl Writes {
    /// The last write to `place` before `reader`, in its own iteration or else in the one before. A reader that
    /// `skips` does not see the last write of its own iteration, if it writes the place itself.
    fn reaching(&self, place: LaneKey, reader: End, skips: bool) -> Option<Source> {
        let writes = self.by_place.get(&place)?;
        let skipped = usize::from(skips && writes.iter().any(|write| write.op == reader.op));
        match writes.iter().filter(|write| write.op < reader.op).nth_back(skipped) {
            Some(&write) => Some(Source { write, distance: 0 }),
            None => Some(Source { write: *writes.last()?, distance: 1 }),
        }
    }

    fn number(&self, write: End) -> usize {
        self.all.partition_point(|&other| other < write)
    }
}

/// What the operands of one web have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Machine,
    /// A variable whose operands keep their min_dist, as in a register list.
    Whole(Value),
    Invariant(Part),
    /// A set of tied writes.
    Writes(usize),
}

impl Body<'_> {
    /// Fills in the webs, the reads and the exits.
    pub(super) fn trace_values(&mut self, live_out: &[Value]) {
        let mut writes = Writes::default();
        for write in self.ends().filter(|&end| self.operand(end).role.writes()) {
            writes.all.push(write);
            for place in self.places(self.operand(write).part) {
                writes.by_place.entry(place).or_default().push(write);
            }
        }
        let reaching = |at: End| {
            let Operand { part, role, .. } = *self.operand(at);
            let skips = self.ops[at.op].is_otherwise && role == Role::Read;
            self.places(part).map(|place| writes.reaching(place, at, skips)).collect()
        };
        let reads: Vec<(End, SmallVec<[Option<Source>; 2]>)> =
            self.ends().filter(|&end| self.operand(end).role.needs_value()).map(|at| (at, reaching(at))).collect();

        // Writes must share a register if one operand reads lanes of each, or reads one and is itself the other.
        let mut tied = UnionFind::default();
        for _ in &writes.all {
            tied.add();
        }
        for (at, sources) in &reads {
            let result = self.operand(*at).role.writes().then_some(*at);
            let mut members = sources.iter().flatten().map(|source| source.write).chain(result);
            let first = members.next().map_or(0, |write| writes.number(write));
            for write in members {
                tied.union(first, writes.number(write));
            }
        }

        // Each such set is a web, and so is each value that is only read.
        let mut webs = BTreeMap::new();
        for (number, &write) in writes.all.iter().enumerate() {
            let web = self.web(&mut webs, write, Key::Writes(tied.find(number)));
            self.webs[web].writes.push(write);
            self.ops[write.op].writes.push((write.operand, web));
        }
        for (at, sources) in reads {
            let Operand { part, role, .. } = *self.operand(at);
            let first = sources.iter().flatten().next();
            let key = first.map_or(Key::Invariant(part), |source| Key::Writes(tied.find(writes.number(source.write))));
            let web = self.web(&mut webs, at, key);
            let is_tied = role.writes() || self.webs[web].storage == Storage::Machine || self.is_list(part.value);
            self.add_read(Read { at, web, part, sources, initial: part, is_tied, chain: None });
        }
        self.find_exits(live_out, &writes);
    }

    /// Adds `read`. If it needs the last iteration's lanes in the same register as this one's, its web cannot rotate.
    fn add_read(&mut self, mut read: Read) {
        let min_dist = || read.sources.iter().map(|source| source.map(|source| source.distance));
        let is_mixed = min_dist().min() != min_dist().max();
        let is_carried = is_mixed || (read.is_tied && read.distance() > 0);
        let web = &mut self.webs[read.web];
        if web.storage == Storage::Rotating && is_carried {
            web.storage = Storage::Carried;
        }
        read.is_tied |= web.storage != Storage::Invariant && read.source().is_none();
        self.reads.push(read);
    }

    /// The web of `end`, which is `key` unless its variable cannot be split.
    fn web(&mut self, webs: &mut BTreeMap<Key, WebId>, end: End, key: Key) -> WebId {
        let Operand { part, class, .. } = *self.operand(end);
        let info = &self.function[part.value];
        // A machine register that the loop only reads can have a replica on the other side, like any invariant.
        let has_replicas = matches!(key, Key::Invariant(_))
            && class.is_some()
            && !self.machine[info.class].by_side.is_empty()
            && info.register.is_some_and(|first| self.function.allocatable.contains(first));
        let (key, storage) = match key {
            _ if info.register.is_some() && !has_replicas => (Key::Machine, Storage::Machine),
            _ if self.is_list(part.value) => (Key::Whole(part.value), Storage::Carried),
            Key::Invariant(_) => (key, Storage::Invariant),
            _ => (key, Storage::Rotating),
        };
        let (part, class) = (self.function.whole(part.value), info.class);
        *webs
            .entry(key)
            .or_insert_with(|| self.webs.push(Web { storage, part, class, writes: SmallVec::new(), reads: Vec::new() }))
    }

    /// Finds the last write of each lane that is read after the loop. Neighbours from one write make one exit.
    fn find_exits(&mut self, live_out: &[Value], writes: &Writes) {
        for (&(value, lane), ends) in &writes.by_place {
            let Some((value, &write)) = value.filter(|value| live_out.contains(value)).zip(ends.last()) else {
                continue;
            };
            match self.exits.last_mut() {
                Some(exit) if exit.write == write && u16::from(exit.to.range().end) == lane => {
                    exit.to.lanes += 1;
                    exit.part = exit.to;
                }
                _ => {
                    let part = Part { value, lane: lane as u8, lanes: 1 };
                    self.exits.extend(self.web_of(write).map(|web| Exit { to: part, write, web, part }));
                }
            }
        }
    }

    /// Lists each read with its operation and its web, and shrinks a web that is only some lanes of its variable.
    pub(super) fn narrow_webs(&mut self) {
        for (id, read) in self.reads.iter_enumerated() {
            self.ops[read.at.op].reads.push(id);
            self.webs[read.web].reads.push(id);
        }
        for id in self.webs.indices() {
            let web = &self.webs[id];
            let written = web.writes.iter().map(|&write| self.operand(write).part);
            let mut parts = written.chain(web.reads.iter().map(|&read| self.reads[read].part));
            let Some(first) = parts.next().filter(|_| web.storage != Storage::Machine) else { continue };
            let is_inside = |part: Part| part.lane >= first.lane && part.range().end <= first.range().end;
            if let Some(class) = self.class_of(web, first).filter(|_| parts.all(is_inside)) {
                (self.webs[id].part, self.webs[id].class) = (first, class);
            }
        }
    }

    /// The class of a value that would hold just `part` of `web`.
    pub(super) fn class_of(&self, web: &Web, part: Part) -> Option<RegClassId> {
        if part == web.part { Some(web.class) } else { narrower(self.machine, web.class, part.lanes) }
    }

    /// The next write in `web` to each of the lanes `lanes` that `write` writes.
    pub(super) fn overwriters(&self, web: WebId, write: End, lanes: Range<u16>) -> SmallVec<[Overwriter; 1]> {
        let mut overwriters = SmallVec::new();
        for lane in lanes {
            let covers = |other: &&End| self.lanes(self.operand(**other).part).contains(&lane);
            let mut writes = self.webs[web].writes.iter().filter(covers);
            let later = writes.clone().find(|other| other.op > write.op);
            let next = later.or(writes.next()).map(|&write| Overwriter { write, wraps: later.is_none() });
            overwriters.extend(next.filter(|next| !overwriters.contains(next)));
        }
        overwriters
    }

    /// The numbers by which a web knows the lanes of `part`.
    pub fn lanes(&self, part: Part) -> Range<u16> {
        let first = self.function[part.value].register.map_or(0, |first| first.0) + u16::from(part.lane);
        first..first + u16::from(part.lanes)
    }

    pub fn web_of(&self, write: End) -> Option<WebId> {
        self.ops[write.op].writes.iter().find(|&&(operand, _)| operand == write.operand).map(|&(_, web)| web)
    }

    /// Every operand, in program order.
    pub fn ends(&self) -> impl Iterator<Item = End> {
        self.ops
            .iter_enumerated()
            .flat_map(|(id, op)| (0..op.inst.operands.len()).map(move |operand| End { op: id, operand }))
    }

    fn places(&self, part: Part) -> impl Iterator<Item = LaneKey> + use<> {
        let variable = self.function[part.value].register.is_none().then_some(part.value);
        self.lanes(part).map(move |lane| (variable, lane))
    }

    fn is_list(&self, value: Value) -> bool {
        self.function[value].lanes > 1
            && self
                .ops
                .iter()
                .flat_map(|op| &op.inst.operands)
                .any(|operand| operand.is_joined && operand.part.value == value)
    }
}

/// The largest class of registers of `lanes` units that all lie within `class`.
fn narrower(machine: &Machine, class: RegClassId, lanes: u8) -> Option<RegClassId> {
    let units = machine[class].units();
    let is_within = |first| Register { first, lanes }.units().all(|unit| units.contains(unit));
    let classes = (0..).map(RegClassId).zip(machine.registers.classes.iter());
    let fitting = classes.filter(|(_, inner)| inner.lanes == lanes && inner.starts.iter().all(is_within));
    fitting.min_by_key(|(_, inner)| std::cmp::Reverse(inner.starts.len())).map(|(id, _)| id)
}
