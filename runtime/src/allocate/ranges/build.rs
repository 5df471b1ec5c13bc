//! Walks the code once, and makes the subranges and their chains of use points.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{RegSet, RegUnit};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::ties::Demands;
use super::{CopyEnd, Ranges, SubRange, SubRangeId, TiedId, UseId, UseKind, UsePoint};
use crate::allocate::constraints::write_slot;
use crate::allocate::points::{Extent, Point, Position, ProgramPoints, Slot};
use crate::allocate::remat;
use crate::analysis::{Cfg, Lane, LiveSet, Liveness};
use crate::code::{BlockId, Flow, Function, Inst, Operand, Part, Pipelined, Value};

/// The ranges without their tied uses and their regions, and what those are to be made from.
pub(super) fn chains(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> (Ranges, Demands) {
    let (subranges, subrange_of) = subranges(function, liveness);
    let mut builder = Builder {
        function,
        liveness,
        undefined: undefined_on_entry(function, cfg, liveness),
        invariant: function.machine.registers.reserved - remat::written_units(function),
        subrange_of,
        latest: index_vec![None; subranges.len()],
        is_constant: index_vec![true; subranges.len()],
        held: vec![None; RegSet::CAPACITY],
        exits: FxHashMap::default(),
        demands: Demands::default(),
        ranges: Ranges { program: ProgramPoints::of(function, cfg), subranges, ..Ranges::default() },
    };
    for block in function.layout() {
        builder.block(block);
    }

    // Both ends of an edge are in one register. A predecessor has no exit for a subrange that is undefined there.
    let Builder { mut ranges, mut demands, exits, .. } = builder;
    for (entry, at) in ranges.uses.iter_enumerated().filter(|(_, at)| at.kind == ENTRY) {
        let predecessors = cfg.predecessors(ranges.program.block(at.points.start));
        for &exit in predecessors.iter().filter_map(|&from| exits.get(&(from, at.subrange))) {
            demands.sets.union(entry.index(), exit.index());
            ranges.edges.push((entry, exit));
        }
    }
    (ranges, demands)
}

/// An entry, until the regions are known.
const ENTRY: UseKind = UseKind::Entry { takes_store: false, varies: false };

/// The subranges, and the one that holds each lane. Those of one value have consecutive ids.
fn subranges(
    function: &Function<'_>,
    liveness: &Liveness,
) -> (IndexVec<SubRangeId, SubRange>, IndexVec<Lane, SubRangeId>) {
    // A value is divided wherever some operand starts or ends.
    let lanes = liveness.lanes();
    let mut is_boundary: IndexVec<Lane, bool> = index_vec![false; lanes.count() + 1];
    for part in function.insts().flat_map(|inst| &inst.operands).map(|operand| operand.part) {
        if let (None, Some(first)) = (function[part.value].register, lanes.of_part(part).next()) {
            is_boundary[first] = true;
            is_boundary[first + usize::from(part.lanes)] = true;
        }
    }
    let mut subranges: IndexVec<SubRangeId, SubRange> = IndexVec::new();
    let mut subrange_of = index_vec![SubRangeId::new(0); lanes.count()];
    for (lane, part) in subrange_of.indices().filter_map(|lane| Some((lane, lanes.part(lane)?))) {
        match subranges.last_mut() {
            Some(last) if part.lane > 0 && !is_boundary[lane] => last.part.lanes += 1,
            _ => _ = subranges.push(SubRange { part, units: RegSet::EMPTY, remat: SmallVec::new(), hull: 0..0 }),
        }
        subrange_of[lane] = subranges.last_idx();
    }
    (subranges, subrange_of)
}

/// The lanes that are live into a block although no write reaches it, as before a first write under a guard. They need
/// no register there.
fn undefined_on_entry(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> FxHashSet<(BlockId, Lane)> {
    // Only a lane that is live at the function's start, and is no input, can be undefined anywhere.
    let lanes = liveness.lanes();
    let given: FxHashSet<Value> = function.inputs.iter().copied().collect();
    let unset = liveness.live_in(Function::ENTRY).parts().filter(|part| !given.contains(&part.value));
    let unset: FxHashSet<Lane> = unset.flat_map(|part| lanes.of_part(part)).collect();

    // Take each to be undefined wherever it is live, and then follow its writes forwards.
    let (mut undefined, mut pending) = (FxHashSet::default(), Vec::new());
    for block in function.layout().take_while(|_| !unset.is_empty()) {
        let entering = liveness.live_in(block).lanes().iter().filter(|lane| unset.contains(lane));
        undefined.extend(entering.map(|&lane| (block, lane)));
        let whole = function[block].pipelined.iter().flat_map(|part| &part.writes).map(|&value| function.whole(value));
        let written = function[block].insts.iter().flat_map(Inst::outputs).map(|output| output.part).chain(whole);
        let written = written.flat_map(|part| lanes.of_part(part)).filter(|lane| unset.contains(lane));
        pending.extend(written.map(|lane| (block, lane)));
    }
    while let Some((block, lane)) = pending.pop() {
        let reached = cfg.successors(block).iter().map(|&next| (next, lane));
        pending.extend(reached.filter(|place| undefined.remove(place)));
    }
    undefined
}

struct Builder<'a, 'm> {
    function: &'a Function<'m>,
    liveness: &'a Liveness,
    undefined: FxHashSet<(BlockId, Lane)>,
    /// The reserved units that nothing writes, such as a data pointer.
    invariant: RegSet,
    subrange_of: IndexVec<Lane, SubRangeId>,
    /// Each subrange's last use point, which may be in an earlier block.
    latest: IndexVec<SubRangeId, Option<UseId>>,
    /// Whether all of a subrange's writes so far are steps that can be repeated.
    is_constant: IndexVec<SubRangeId, bool>,
    /// For each unit, the place in [`Ranges::fixed`] of its last range.
    held: Vec<Option<usize>>,
    exits: FxHashMap<(BlockId, SubRangeId), UseId>,
    demands: Demands,
    ranges: Ranges,
}

impl Builder<'_, '_> {
    fn block(&mut self, id: BlockId) {
        let (block, extent) = (&self.function[id], self.ranges.program.extents[id]);
        self.enter(id, &extent);
        if let Some(pipelined) = &block.pipelined {
            self.pipelined(pipelined, &block.insts, extent.position(0).points());
        } else {
            for (index, inst) in block.insts.iter().enumerate() {
                self.inst(inst, extent.position(index));
            }
        }
        self.leave(id, &extent);
    }

    /// Adds an entry for all that is live into the block. The function's inputs count as written by theirs.
    fn enter(&mut self, id: BlockId, extent: &Extent) {
        let (function, live) = (self.function, self.liveness.live_in(id));
        self.hold(live.units().iter(), extent.head.points(), false);
        for (lane, subrange) in self.live_subranges(live) {
            if !self.undefined.contains(&(id, lane)) {
                self.add(subrange, ENTRY, extent.head.points(), None);
            }
        }
        for &input in function.inputs.iter().filter(|_| id == Function::ENTRY) {
            let first = self.each_subrange(function.whole(input), |builder, subrange| {
                let known = builder.current(subrange, extent.head.end() - 1);
                let at = known.unwrap_or_else(|| builder.add(subrange, ENTRY, extent.head.points(), None));
                builder.write(at, None);
                at
            });
            self.ranges.inputs_and_outputs.extend(first);
        }
    }

    /// Adds an exit for all that is live out of the block and has contents, and for the function's outputs.
    fn leave(&mut self, id: BlockId, extent: &Extent) {
        let (function, live, end) = (self.function, self.liveness.live_out(id), extent.foot.end());
        self.hold(live.units().iter(), end - 1..end, true);
        for (_, subrange) in self.live_subranges(live) {
            if self.current(subrange, end - 1).is_some() {
                self.exit(id, subrange, extent);
            }
        }
        for &output in function.outputs.iter().filter(|_| function[id].next.is_none()) {
            let whole = function.whole(output);
            let first = self.each_subrange(whole, |builder, subrange| builder.exit(id, subrange, extent));
            self.ranges.inputs_and_outputs.extend(first);
        }
    }

    /// The exit of `subrange` from the block.
    fn exit(&mut self, id: BlockId, subrange: SubRangeId, extent: &Extent) -> UseId {
        if let Some(&known) = self.exits.get(&(id, subrange)) {
            return known;
        }
        // An exit starts where the last reload could go. If the use point before it reaches that far, no code fits
        // between the two, so they are tied.
        let (start, end) = (extent.tail.at(Slot::Reload), extent.foot.end());
        let previous = self.current(subrange, start);
        let is_pipelined = self.function[id].pipelined.is_some();
        let adjoining = previous.filter(|&previous| is_pipelined || self.ranges[previous].points.end > start);
        let start = adjoining.map_or(start, |previous| self.ranges[previous].points.end);
        let exit = self.add(subrange, UseKind::Exit, start..end, previous);
        self.tie(adjoining, exit);
        self.exits.insert((id, subrange), exit);
        exit
    }

    /// Adds a use point over all of a pipelined block for each value that it names, tied to the block's ends.
    fn pipelined(&mut self, pipelined: &Pipelined, insts: &[Inst], points: Range<Point>) {
        for (values, writes) in [(&pipelined.reads, false), (&pipelined.writes, true)] {
            for whole in values.iter().map(|&value| self.function.whole(value)) {
                self.hold_part(whole, points.clone(), !writes);
                let first = self.each_subrange(whole, |builder, subrange| {
                    let previous = builder.current(subrange, points.start);
                    let at = match previous {
                        Some(read) if builder.ranges[read].kind == UseKind::Operand => read,
                        _ => builder.add(subrange, UseKind::Operand, points.clone(), previous),
                    };
                    builder.tie(previous, at);
                    if writes {
                        builder.write(at, None);
                    }
                    at
                });
                // A result may be in flight from one block of a loop to the next, so all of them use one register.
                if let Some(first) = first {
                    let earliest = *self.ranges.pipelined.entry(whole.value).or_insert(first);
                    self.tie(Some(earliest), first);
                }
            }
        }
        let operands = insts.iter().flat_map(|inst| &inst.operands);
        for operand in operands.filter(|operand| self.function[operand.part.value].register.is_none()) {
            let lane = self.liveness.lanes().of_part(operand.part).next();
            self.demands.classes.extend(lane.and_then(|lane| self.latest[self.subrange_of[lane]]).zip(operand.class));
        }
    }

    fn inst(&mut self, inst: &Inst, position: Position) {
        // The first use point of each operand; a machine register has none. Reads come first, since they need the
        // contents that the subrange had before this instruction.
        let mut firsts: SmallVec<[Option<UseId>; 8]> = smallvec::smallvec![None; inst.operands.len()];
        for (first, operand) in firsts.iter_mut().zip(&inst.operands).filter(|(_, input)| input.role.needs_value()) {
            *first = self.read(operand, position);
        }
        if let Flow::Call(destroyed) = &inst.flow {
            let clobber = position.at(Slot::Clobber);
            self.ranges.fixed.extend(destroyed.iter().map(|unit| (unit, clobber..clobber + 1)));
        }
        for (first, operand) in firsts.iter_mut().zip(&inst.operands).filter(|(_, output)| output.role.writes()) {
            *first = self.define(inst, operand, position);
        }

        for (index, (&first, operand)) in firsts.iter().zip(&inst.operands).enumerate() {
            let Some(first) = first else { continue };
            self.ranges.operands.push(first);
            self.demands.classes.extend(operand.class.map(|class| (first, class)));
            // The members of a register list keep their distances.
            let before = firsts[..index].last().copied().flatten().filter(|_| operand.is_joined);
            self.tie(before.filter(|&before| self.ranges.part(before).value == operand.part.value), first);
        }
        if let Some((to, from)) = inst.as_copy() {
            let end = |part: Part, writes: bool| {
                let is_it = |operand: &Operand| operand.part == part && operand.role.writes() == writes;
                let first = firsts[inst.operands.iter().position(is_it)?];
                first.map(CopyEnd::Use).or_else(|| Some(CopyEnd::Fixed(self.function.register(part)?.first)))
            };
            self.demands.copies.extend(end(to, true).zip(end(from, false)));
        }
    }

    /// An input is in its register from where it would be reloaded until it has been read.
    fn read(&mut self, operand: &Operand, position: Position) -> Option<UseId> {
        let points = position.at(Slot::Reload)..position.at(Slot::Clobber);
        self.hold_part(operand.part, points.clone(), true);
        self.each_subrange(operand.part, |builder, subrange| match builder.current(subrange, points.start) {
            Some(same_inst) if builder.ranges[same_inst].points == points => same_inst,
            previous => builder.add(subrange, UseKind::Operand, points.clone(), previous),
        })
    }

    /// A result starts a new chain, unless the operand is read too: then it lengthens the use point of that read.
    fn define(&mut self, inst: &Inst, operand: &Operand, position: Position) -> Option<UseId> {
        let points = position.at(write_slot(self.function.machine, inst, operand))..position.end();
        self.hold_part(operand.part, points.clone(), operand.role.needs_value());
        self.each_subrange(operand.part, |builder, subrange| {
            let at = match builder.latest[subrange] {
                Some(at) if operand.role.needs_value() || builder.ranges[at].points.end == points.end => at,
                _ => builder.add(subrange, UseKind::Operand, points.clone(), None),
            };
            builder.ranges.uses[at].points.end = points.end;
            builder.write(at, Some(inst));
            at
        })
    }

    /// Notes that the use point `id` writes, by `inst` if it is an ordinary instruction.
    fn write(&mut self, id: UseId, inst: Option<&Inst>) {
        let at = &mut self.ranges.uses[id];
        (at.writes, at.source) = (true, id);
        let subrange = &mut self.ranges.subranges[at.subrange];
        subrange.hull.end = at.points.end;
        // A subrange is a constant if all of its writes are steps, each of which follows directly on the one before.
        let follows = subrange.remat.len() < remat::MAX_STEPS && subrange.remat.last().copied() == at.previous;
        let is_step =
            |inst| remat::is_step(self.function, inst, subrange.part, subrange.remat.is_empty(), self.invariant);
        let is_constant = &mut self.is_constant[at.subrange];
        *is_constant = *is_constant && follows && inst.is_some_and(is_step);
        if *is_constant { subrange.remat.push(id) } else { subrange.remat.clear() }
    }

    /// The last use point of `subrange`, if it is in the block of `point`.
    fn current(&self, subrange: SubRangeId, point: Point) -> Option<UseId> {
        let start = self.ranges.program.extent(point).points().start;
        self.latest[subrange].filter(|&at| self.ranges[at].points.start >= start)
    }

    /// A new use point, which needs the contents of `previous` if there is one.
    fn add(&mut self, subrange: SubRangeId, kind: UseKind, points: Range<Point>, previous: Option<UseId>) -> UseId {
        let id = UseId::new(self.demands.sets.add());
        debug_assert_eq!(id, self.ranges.uses.next_idx(), "each use point has the set of its own number");
        let hull = &mut self.ranges.subranges[subrange].hull;
        *hull = if self.latest[subrange].replace(id).is_some() { hull.start..points.end } else { points.clone() };
        let source = previous.map_or(id, |previous| self.ranges[previous].source);
        if let Some(previous) = previous {
            self.ranges.uses[previous].next = Some(id);
        }
        let (writes, next, tied, region) = (false, None, TiedId::new(0), None);
        self.ranges.uses.push(UsePoint { subrange, kind, points, writes, previous, next, source, tied, region })
    }

    /// Makes `at` agree with `other` on a register, if there is another.
    fn tie(&mut self, other: Option<UseId>, at: UseId) {
        if let Some(other) = other {
            self.demands.sets.union(other.index(), at.index());
        }
    }

    /// Ties together the use points that `use_of` gives for the subranges of `part`, and returns the first. A machine
    /// register has none.
    fn each_subrange(&mut self, part: Part, mut use_of: impl FnMut(&mut Self, SubRangeId) -> UseId) -> Option<UseId> {
        if self.function[part.value].register.is_some() {
            return None;
        }
        let mut lanes = self.liveness.lanes().of_part(part).map(|lane| self.subrange_of[lane].index());
        let (lowest, mut first) = (lanes.next()?, None);
        for subrange in lowest..=lanes.last().unwrap_or(lowest) {
            let at = use_of(self, SubRangeId::new(subrange));
            self.tie(first, at);
            first = first.or(Some(at));
        }
        first
    }

    /// Each live subrange, with its first lane.
    fn live_subranges(&self, live: LiveSet<'_>) -> Vec<(Lane, SubRangeId)> {
        let lanes = live.lanes().iter().filter(|lane| lane.index() >= RegSet::CAPACITY);
        let mut subranges: Vec<_> = lanes.map(|&lane| (lane, self.subrange_of[lane])).collect();
        subranges.dedup_by_key(|&mut (_, subrange)| subrange);
        subranges
    }

    /// [Holds](Self::hold) the register of `part`, if that is a machine register.
    fn hold_part(&mut self, part: Part, points: Range<Point>, continues: bool) {
        self.hold(self.function.register(part).into_iter().flat_map(|register| register.units()), points, continues);
    }

    /// Notes that the function holds `units` at `points`, and since it last did if this `continues` that.
    fn hold(&mut self, units: impl Iterator<Item = RegUnit>, points: Range<Point>, continues: bool) {
        for unit in units.filter(|&unit| self.function.allocatable.contains(unit)) {
            match self.held[unit.index()].map(|index| &mut self.ranges.fixed[index].1) {
                Some(last) if continues || last.end > points.start => last.end = last.end.max(points.end),
                _ => {
                    self.held[unit.index()] = Some(self.ranges.fixed.len());
                    self.ranges.fixed.push((unit, points.clone()));
                }
            }
        }
    }
}
