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

use super::constraints::is_early;
use super::timeline::{Phase, Point, Timeline};
use crate::analysis::{Cfg, Liveness};
use crate::code::{Function, Inst, Part, Value};
use crate::machine::variants::operand_starts;

/// Merges the ends of every copy that can do without a register of its own, and removes that copy.
pub(crate) fn coalesce(function: &mut Function<'_>) {
    let is_loose = |part: Part| function[part.value].register.is_none();
    let loose_copy = |inst: &Inst| inst.as_copy().filter(|&(to, from)| is_loose(to) && is_loose(from));
    if !function.insts().any(|inst| loose_copy(inst).is_some()) {
        return;
    }
    let cfg = Cfg::of(function);
    let mut blocks: Vec<_> = function.layout().filter(|&block| function[block].pipelined.is_none()).collect();
    blocks.sort_by_key(|&block| Reverse(cfg.frequency(block)));
    let copies: Vec<_> = blocks.iter().flat_map(|&block| &function[block].insts).filter_map(loose_copy).collect();

    let mut groups = Groups::of(function, &cfg, &copies);
    copies.into_iter().for_each(|(to, from)| groups.merge(function, to, from));

    for block in blocks {
        let insts = &mut function[block].insts;
        insts
            .iter_mut()
            .flat_map(|inst| &mut inst.operands)
            .for_each(|operand| operand.part = groups.find(operand.part));
        insts.retain(|inst| inst.as_copy().is_none_or(|(to, from)| to != from));
    }
    for value in function.inputs.iter_mut().chain(&mut function.outputs) {
        *value = groups.find(Part { value: *value, lane: 0, lanes: 0 }).value;
    }
}

/// When one lane is live and written.
#[derive(Clone, Debug, Default)]
struct Life {
    /// Disjoint stretches, as their starts by their ends.
    stretches: BTreeMap<Point, Point>,
    /// Each write, with the lane that it copies.
    writes: BTreeMap<Point, Option<Part>>,
}

impl Life {
    fn len(&self) -> usize {
        self.stretches.len() + self.writes.len()
    }

    fn contains(&self, point: Point) -> bool {
        self.stretches.range(point + 1..).next().is_some_and(|(_, &start)| start <= point)
    }

    fn add(&mut self, mut start: Point, mut end: Point) {
        while let Some((&other_end, &other_start)) =
            self.stretches.range(start..).next().filter(|other| *other.1 <= end)
        {
            self.stretches.remove(&other_end);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.stretches.insert(end, start);
    }

    /// The source of each write of either that meets the other's life. It takes time for `self` alone.
    fn meetings<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Option<Part>> + 'a {
        let own = self.writes.iter().filter(|&(&point, _)| other.contains(point));
        let others = self.stretches.iter().flat_map(|(&end, &start)| other.writes.range(start..end));
        own.chain(others).map(|(_, &source)| source)
    }

    fn absorb(&mut self, mut other: Self) {
        if other.len() > self.len() {
            std::mem::swap(self, &mut other);
        }
        other.stretches.into_iter().for_each(|(end, start)| self.add(start, end));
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
            let (info, lanes) = (&function[value], vec![Life::default(); function[value].lanes.into()]);
            (
                value,
                Group { lanes, starts: function.machine[info.class].starts & function.allocatable, is_whole: false },
            )
        };
        let groups = copies.iter().flat_map(|(to, from)| [to.value, from.value]).map(group).collect();
        let mut groups = Self { parents: index_vec![None; function.values.len()], groups };
        for pipelined in function.layout().filter_map(|block| function[block].pipelined.as_ref()) {
            pipelined.reads.iter().chain(&pipelined.writes).for_each(|value| _ = groups.groups.remove(value));
        }
        groups.trace(function, cfg);
        for value in function.inputs.iter().chain(&function.outputs) {
            groups.groups.entry(*value).and_modify(|group| group.is_whole = true);
        }
        for &input in &function.inputs {
            groups.write(function.whole(input), 0..1, None);
        }
        groups
    }

    /// Records the lives of the groups' lanes, and what their operands ask.
    fn trace(&mut self, function: &Function<'_>, cfg: &Cfg) {
        let (liveness, timeline) = (Liveness::with_cfg(function, cfg), Timeline::of(function, cfg));
        for block in function.layout() {
            let (extent, is_pipelined) = (timeline.extents[block], function[block].pipelined.is_some());
            let leaving = liveness.live_out(block).parts().filter(|lane| self.groups.contains_key(&lane.value));
            let mut ends: BTreeMap<Part, Point> = leaving.map(|lane| (lane, extent.foot.end())).collect();
            for (index, inst) in function[block].insts.iter().enumerate().rev().filter(|_| !is_pipelined) {
                let position = extent.position(index);
                for output in inst.outputs() {
                    let phase = if is_early(function.machine, inst, output) { Phase::Read } else { Phase::Write };
                    self.write(output.part, position.at(phase)..position.end(), inst.as_copy().map(|(_, from)| from));
                    for (lane, end) in lanes(output.part).filter_map(|lane| ends.remove_entry(&lane)) {
                        self.life(lane).into_iter().for_each(|life| life.add(position.at(phase), end));
                    }
                }
                for (at, operand) in inst.operands.iter().enumerate() {
                    let Some(group) = self.groups.get_mut(&operand.part.value) else { continue };
                    if let Some(starts) =
                        operand_starts(function.machine, inst, at).filter(|_| inst.as_copy().is_none())
                    {
                        group.starts &= starts.shifted_down(operand.part.lane);
                    }
                    for lane in lanes(operand.part).filter(|_| operand.role.needs_value()) {
                        ends.entry(lane).or_insert(position.at(Phase::Clobber));
                    }
                }
            }
            for (lane, end) in ends {
                self.life(lane).into_iter().for_each(|life| life.add(extent.points().start, end));
            }
        }
    }

    fn life(&mut self, lane: Part) -> Option<&mut Life> {
        self.groups.get_mut(&lane.value)?.lanes.get_mut(usize::from(lane.lane))
    }

    /// Records a write of `part` that takes up `points`, and is a copy of `source` if there is one.
    fn write(&mut self, part: Part, points: std::ops::Range<Point>, source: Option<Part>) {
        let mut sources = source.into_iter().flat_map(lanes);
        for lane in lanes(part) {
            let Some(life) = self.life(lane) else { return };
            life.add(points.start, points.end);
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

    /// Gives `to` and `from` one name, if they can share their registers.
    fn merge(&mut self, function: &mut Function<'_>, to: Part, from: Part) {
        let mut ends = [self.find(from), self.find(to)];
        let size = |group: &Group| (group.lanes.len(), group.lanes.iter().map(Life::len).sum::<usize>());
        ends.sort_by_key(|end| Reverse(self.groups.get(&end.value).map(size)));
        let [host, guest] = ends;
        let Some(lane) = host.lane.checked_sub(guest.lane).filter(|_| host.value != guest.value) else { return };
        let Some(starts) = self.shared_starts(host.value, guest.value, lane) else { return };
        let classes = [host, guest].map(|end| function[end.value].class);
        let [outer, inner] = classes.map(|class| function.machine[class].starts);
        let class = match function[host.value].lanes == function[guest.value].lanes {
            _ if (outer - inner.shifted_down(lane)).is_empty() => classes[0],
            true if (inner - outer).is_empty() => classes[1],
            _ => return,
        };
        if self.interfere(host.value, guest.value, lane) {
            return;
        }
        let (Some(absorbed), Some(group)) = (self.groups.remove(&guest.value), self.groups.get_mut(&host.value)) else {
            return;
        };
        (group.starts, group.is_whole) = (starts, group.is_whole || absorbed.is_whole);
        group.lanes[lane.into()..].iter_mut().zip(absorbed.lanes).for_each(|(life, other)| life.absorb(other));
        self.parents[guest.value] = Some((host.value, lane));
        let hint = function[guest.value].hint.filter(|_| lane == 0);
        let info = &mut function[host.value];
        (info.class, info.hint) = (class, info.hint.or(hint));
    }

    /// Where `host` can start with `guest` at its `lane`, unless that takes more than half of the choice away.
    fn shared_starts(&self, host: Value, guest: Value, lane: u8) -> Option<RegSet> {
        let (host, guest) = (self.groups.get(&host)?, self.groups.get(&guest)?);
        let is_narrower = guest.lanes.len() < host.lanes.len();
        let fits = usize::from(lane) + guest.lanes.len() <= host.lanes.len() && !(is_narrower && guest.is_whole);
        let starts = host.starts & guest.starts.shifted_down(lane);
        let choice = host.starts.len().max(if is_narrower { 0 } else { guest.starts.len() });
        (fits && !starts.is_empty() && 2 * starts.len() >= choice).then_some(starts)
    }

    fn interfere(&self, host: Value, guest: Value, first: u8) -> bool {
        let pairs = self.groups[&host].lanes[first.into()..].iter().zip(&self.groups[&guest].lanes);
        (0..).zip(pairs).any(|(lane, (outer, inner))| {
            let own = [Part { value: host, lane: first + lane, lanes: 1 }, Part { value: guest, lane, lanes: 1 }];
            let (small, large) = if outer.len() < inner.len() { (outer, inner) } else { (inner, outer) };
            small.meetings(large).any(|source| source.is_none_or(|source| !own.contains(&self.find(source))))
        })
    }
}

fn lanes(part: Part) -> impl Iterator<Item = Part> {
    part.range().map(move |lane| Part { lane, lanes: 1, ..part })
}
