//! Removes copies by giving both of their ends one name.
//!
//! By Chaitin's rule, two values can share a register unless one is written while the other is live, other than with a
//! copy of that other. A narrow value can become some lanes of a wide one. Copies are taken hottest first, and one
//! stays if it is what keeps a value out of a much smaller class. Copies to and from machine registers stay too:
//! assignment removes those where it can.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::RegSet;
use rustc_hash::FxHashMap;

use super::constraints::write_slot;
use super::points::{Point, ProgramPoints, Slot};
use crate::analysis::{Cfg, Liveness};
use crate::code::{Function, Inst, Part, Value};
use crate::machine::variants::operand_starts;

/// A merge may leave a value no less than one in this many of its registers. Beyond that, the copy is likely to be
/// cheaper than the spills in the smaller class. It is the same share at which pressure counts a class on its own.
const LEAST_SHARE: usize = 2;

/// Merges the ends of every copy that can do without a register of its own, and removes that copy.
pub(crate) fn coalesce(function: &mut Function<'_>) {
    let is_virtual = |part: Part| function[part.value].register.is_none();
    let virtual_copy = |inst: &Inst| inst.as_copy().filter(|&(to, from)| is_virtual(to) && is_virtual(from));
    if !function.insts().any(|inst| virtual_copy(inst).is_some()) {
        return;
    }
    let cfg = Cfg::of(function);
    let mut blocks: Vec<_> = function.plain_blocks();
    blocks.sort_by_key(|&block| Reverse(cfg.frequency(block)));
    let copies: Vec<_> = blocks.iter().flat_map(|&block| &function[block].insts).filter_map(virtual_copy).collect();

    let mut groups = Groups::of(function, &cfg, &copies);
    for (to, from) in copies {
        if let Err(reason) = groups.merge(function, to, from) {
            log::trace!("{to:?} and {from:?} are not merged: {reason}");
        }
    }

    for block in blocks {
        let insts = &mut function[block].insts;
        for operand in insts.iter_mut().flat_map(|inst| &mut inst.operands) {
            operand.part = groups.find(operand.part);
        }
        insts.retain(|inst| inst.as_copy().is_none_or(|(to, from)| to != from));
    }
    for value in function.inputs.iter_mut().chain(&mut function.outputs) {
        *value = groups.find(Part { value: *value, lane: 0, lanes: 0 }).value;
    }
}

/// When one lane is live and written.
#[derive(Clone, Debug, Default)]
struct Life {
    /// Disjoint intervals, as their starts by their ends.
    intervals: BTreeMap<Point, Point>,
    /// Each write, with the lane that it copies.
    writes: BTreeMap<Point, Option<Part>>,
}

impl Life {
    fn len(&self) -> usize {
        self.intervals.len() + self.writes.len()
    }

    fn contains(&self, point: Point) -> bool {
        self.intervals.range(point + 1..).next().is_some_and(|(_, &start)| start <= point)
    }

    /// Adds an interval, which swallows those that it touches.
    fn add(&mut self, mut start: Point, mut end: Point) {
        while let Some((&other_end, &other_start)) =
            self.intervals.range(start..).next().filter(|other| *other.1 <= end)
        {
            self.intervals.remove(&other_end);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.intervals.insert(end, start);
    }

    /// The source of each write of either that meets the other's life. It takes time for `self` alone.
    fn meetings<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Option<Part>> + 'a {
        let ours = self.writes.iter().filter(|&(&point, _)| other.contains(point));
        let theirs = self.intervals.iter().flat_map(|(&end, &start)| other.writes.range(start..end));
        ours.chain(theirs).map(|(_, &source)| source)
    }

    /// Adds `other`. The smaller goes into the larger, so all merges together take near-linear time.
    fn absorb(&mut self, mut other: Self) {
        if other.len() > self.len() {
            std::mem::swap(self, &mut other);
        }
        for (end, start) in other.intervals {
            self.add(start, end);
        }
        self.writes.extend(other.writes);
    }
}

/// Values that have been merged, under the name of the widest.
#[derive(Clone, Debug)]
struct Group {
    lanes: Vec<Life>,
    /// Where its operands let it start.
    starts: RegSet,
    /// Whether it is an input or an output, and so cannot be a part of something wider.
    is_whole: bool,
}

struct Groups {
    /// The value that each has become a part of, and its first lane there.
    parents: IndexVec<Value, Option<(Value, u8)>>,
    groups: FxHashMap<Value, Group>,
}

impl Groups {
    /// A group for each value that one of `copies` names, unless a pipelined block does too.
    fn of(function: &Function<'_>, cfg: &Cfg, copies: &[(Part, Part)]) -> Self {
        let group = |value: Value| {
            let starts = function.machine[function[value].class].starts & function.allocatable;
            (value, Group { lanes: vec![Life::default(); function[value].lanes.into()], starts, is_whole: false })
        };
        let groups = copies.iter().flat_map(|(to, from)| [to.value, from.value]).map(group).collect();
        let mut groups = Self { parents: index_vec![None; function.values.len()], groups };
        let pipelined = function.layout().filter_map(|block| function[block].pipelined.as_ref());
        for value in pipelined.flat_map(|block| block.reads.iter().chain(&block.writes)) {
            groups.groups.remove(value);
        }
        groups.record_lives(function, cfg);
        for value in function.inputs.iter().chain(&function.outputs) {
            groups.groups.entry(*value).and_modify(|group| group.is_whole = true);
        }
        for &input in &function.inputs {
            groups.write(function.whole(input), 0..1, None);
        }
        groups
    }

    /// Records the lives of the groups' lanes, and what their operands ask.
    fn record_lives(&mut self, function: &Function<'_>, cfg: &Cfg) {
        let (liveness, program) = (Liveness::with_cfg(function, cfg), ProgramPoints::of(function, cfg));
        for block in function.layout() {
            let (extent, is_pipelined) = (program.extents[block], function[block].pipelined.is_some());
            // Walk the block backwards. `ends` has each lane that is live, with the end of its interval.
            let leaving = liveness.live_out(block).parts().filter(|lane| self.groups.contains_key(&lane.value));
            let mut ends: BTreeMap<Part, Point> = leaving.map(|lane| (lane, extent.foot.end())).collect();
            for (index, inst) in function[block].insts.iter().enumerate().rev().filter(|_| !is_pipelined) {
                let position = extent.position(index);
                for output in inst.outputs() {
                    let start = position.at(write_slot(function.machine, inst, output));
                    self.write(output.part, start..position.end(), inst.as_copy().map(|(_, from)| from));
                    for (lane, end) in lanes(output.part).filter_map(|lane| ends.remove_entry(&lane)) {
                        self.add_interval(lane, start, end);
                    }
                }
                for (at, operand) in inst.operands.iter().enumerate() {
                    let Some(group) = self.groups.get_mut(&operand.part.value) else { continue };
                    // A copy's own constraints do not count, since it is about to go.
                    if let Some(starts) =
                        operand_starts(function.machine, inst, at).filter(|_| inst.as_copy().is_none())
                    {
                        group.starts &= starts.shifted_down(operand.part.lane);
                    }
                    for lane in lanes(operand.part).filter(|_| operand.role.needs_value()) {
                        ends.entry(lane).or_insert(position.at(Slot::Clobber));
                    }
                }
            }
            for (lane, end) in ends {
                self.add_interval(lane, extent.points().start, end);
            }
        }
    }

    /// Makes `lane` live from `start` to `end`, if it is in a group, and returns its life.
    fn add_interval(&mut self, lane: Part, start: Point, end: Point) -> Option<&mut Life> {
        let life = self.groups.get_mut(&lane.value)?.lanes.get_mut(usize::from(lane.lane))?;
        life.add(start, end);
        Some(life)
    }

    /// Records a write of `part` that takes up `points`, and is a copy of `source` if there is one.
    fn write(&mut self, part: Part, points: std::ops::Range<Point>, source: Option<Part>) {
        let mut sources = source.into_iter().flat_map(lanes);
        for lane in lanes(part) {
            let Some(life) = self.add_interval(lane, points.start, points.end) else { return };
            life.writes.insert(points.start, sources.next());
        }
    }

    /// What `part` is called now.
    fn find(&self, mut part: Part) -> Part {
        while let Some((value, lane)) = self.parents[part.value] {
            part = Part { value, lane: part.lane + lane, ..part };
        }
        part
    }

    /// Gives `to` and `from` one name, or says why they cannot share their registers.
    fn merge(&mut self, function: &mut Function<'_>, to: Part, from: Part) -> Result<(), &'static str> {
        // The guest becomes some lanes of the host, which is the wider of the two, or else the longer-lived.
        let mut ends = [self.find(from), self.find(to)];
        let size = |group: &Group| (group.lanes.len(), group.lanes.iter().map(Life::len).sum::<usize>());
        ends.sort_by_key(|end| Reverse(self.groups.get(&end.value).map(size)));
        let [host, guest] = ends;
        if host.value == guest.value {
            return Err("they are one value already");
        }
        let lane = host.lane.checked_sub(guest.lane).ok_or("one would start before the other")?;
        let starts = self.shared_starts(host.value, guest.value, lane).ok_or("too few registers suit both")?;
        // The merged value needs a class that suits both, so one of their classes has to lie within the other.
        let classes = [host, guest].map(|end| function[end.value].class);
        let [outer, inner] = classes.map(|class| function.machine[class].starts);
        let class = match function[host.value].lanes == function[guest.value].lanes {
            _ if (outer - inner.shifted_down(lane)).is_empty() => classes[0],
            true if (inner - outer).is_empty() => classes[1],
            _ => return Err("neither class holds the other"),
        };
        if self.interfere(host.value, guest.value, lane) {
            return Err("they differ while both are live");
        }

        let absorbed = self.groups.remove(&guest.value);
        let (absorbed, group) = absorbed.zip(self.groups.get_mut(&host.value)).ok_or("a pipelined block names one")?;
        (group.starts, group.is_whole) = (starts, group.is_whole || absorbed.is_whole);
        for (life, other) in group.lanes[lane.into()..].iter_mut().zip(absorbed.lanes) {
            life.absorb(other);
        }
        self.parents[guest.value] = Some((host.value, lane));
        let hint = function[guest.value].hint.filter(|_| lane == 0);
        let side = function[guest.value].side;
        let info = &mut function[host.value];
        (info.class, info.hint, info.side) = (class, info.hint.or(hint), info.side.or(side));
        Ok(())
    }

    /// Where `host` can start with `guest` at its `lane`, unless that takes too much of the choice away.
    fn shared_starts(&self, host: Value, guest: Value, lane: u8) -> Option<RegSet> {
        let (host, guest) = (self.groups.get(&host)?, self.groups.get(&guest)?);
        let is_narrower = guest.lanes.len() < host.lanes.len();
        let fits = usize::from(lane) + guest.lanes.len() <= host.lanes.len() && !(is_narrower && guest.is_whole);
        let starts = host.starts & guest.starts.shifted_down(lane);
        let choice = host.starts.len().max(if is_narrower { 0 } else { guest.starts.len() });
        (fits && !starts.is_empty() && LEAST_SHARE * starts.len() >= choice).then_some(starts)
    }

    /// Whether, with `guest` at lane `first` of `host`, some lane is written while its partner is live. A write that
    /// copies one of the two does no harm: both hold the same afterwards.
    fn interfere(&self, host: Value, guest: Value, first: u8) -> bool {
        let pairs = self.groups[&host].lanes[first.into()..].iter().zip(&self.groups[&guest].lanes);
        (0..).zip(pairs).any(|(lane, (outer, inner))| {
            let pair = [Part { value: host, lane: first + lane, lanes: 1 }, Part { value: guest, lane, lanes: 1 }];
            let (small, large) = if outer.len() < inner.len() { (outer, inner) } else { (inner, outer) };
            small.meetings(large).any(|source| source.is_none_or(|source| !pair.contains(&self.find(source))))
        })
    }
}

/// Each lane of `part`.
fn lanes(part: Part) -> impl Iterator<Item = Part> {
    part.range().map(move |lane| Part { lane, lanes: 1, ..part })
}
