//! Walks the code once, and makes the atoms and their chains of stops.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{RegClassId, RegSet, RegUnit};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Atom, AtomId, CopyEnd, KnotId, Ranges, Stop, StopId, StopKind};
use crate::allocate::constraints::is_early;
use crate::allocate::recipes::{self, MAX_STEPS};
use crate::allocate::timeline::{Extent, Phase, Point, Position, Timeline};
use crate::analysis::{Cfg, Lane, LiveSet, Liveness, UnionFind};
use crate::code::{BlockId, Flow, Function, Inst, Operand, Part, Pipelined, Value};

/// What the instructions ask of the stops, from which the knots are made.
#[derive(Default)]
pub(super) struct Ties {
    /// The stops that must agree.
    pub sets: UnionFind,
    /// An operand's first stop, and the class in which it must start.
    pub classes: Vec<(StopId, RegClassId)>,
    /// The two ends of each copy.
    pub copies: Vec<(CopyEnd, CopyEnd)>,
}

/// The ranges without their knots and holes.
pub(super) fn chains(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> (Ranges, Ties) {
    let (atoms, atom_of) = atoms(function, liveness);
    let mut builder = Builder {
        function,
        liveness,
        undefined: undefined_on_entry(function, cfg, liveness),
        steady: recipes::steady_units(function),
        atom_of,
        latest: index_vec![None; atoms.len()],
        is_constant: index_vec![true; atoms.len()],
        held: vec![None; RegSet::CAPACITY],
        in_pipelines: FxHashMap::default(),
        entries: index_vec![Vec::new(); function.blocks.len()],
        exits: FxHashMap::default(),
        ties: Ties::default(),
        ranges: Ranges {
            timeline: Timeline::of(function, cfg),
            atoms,
            stops: IndexVec::new(),
            knots: IndexVec::new(),
            holes: IndexVec::new(),
            fixed: Vec::new(),
            operands: Vec::new(),
            ends: Vec::new(),
            pipelined: Vec::new(),
            edges: Vec::new(),
        },
    };
    function.layout().for_each(|block| builder.block(block));
    builder.finish(cfg)
}

/// The atoms, and the one that holds each lane.
fn atoms(function: &Function<'_>, liveness: &Liveness) -> (IndexVec<AtomId, Atom>, IndexVec<Lane, AtomId>) {
    let lanes = liveness.lanes();
    let mut starts_atom: IndexVec<Lane, bool> = index_vec![false; lanes.count() + 1];
    for part in function.insts().flat_map(|inst| &inst.operands).map(|operand| operand.part) {
        if let (None, Some(first)) = (function[part.value].register, lanes.of_part(part).next()) {
            starts_atom[first] = true;
            starts_atom[first + usize::from(part.lanes)] = true;
        }
    }
    let mut atoms: IndexVec<AtomId, Atom> = IndexVec::new();
    let mut atom_of = index_vec![AtomId::new(0); lanes.count()];
    for (lane, part) in atom_of.indices().filter_map(|lane| Some((lane, lanes.part(lane)?))) {
        match atoms.last_mut() {
            Some(atom) if part.lane > 0 && !starts_atom[lane] => atom.part.lanes += 1,
            _ => _ = atoms.push(Atom { part, units: RegSet::EMPTY, recipe: SmallVec::new(), hull: 0..0 }),
        }
        atom_of[lane] = atoms.last_idx();
    }
    (atoms, atom_of)
}

/// The lanes that are live into a block although no write reaches it, as before a first write under a guard.
fn undefined_on_entry(function: &Function<'_>, cfg: &Cfg, liveness: &Liveness) -> FxHashSet<(BlockId, Lane)> {
    let lanes = liveness.lanes();
    let given: FxHashSet<Value> = function.inputs.iter().copied().collect();
    let unset = liveness.live_in(Function::ENTRY).parts().filter(|part| !given.contains(&part.value));
    let unset: FxHashSet<Lane> = unset.flat_map(|part| lanes.of_part(part)).collect();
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
    steady: RegSet,
    atom_of: IndexVec<Lane, AtomId>,
    /// Each atom's last stop, which may be in an earlier block.
    latest: IndexVec<AtomId, Option<StopId>>,
    /// Whether all of an atom's writes so far are steps of its recipe.
    is_constant: IndexVec<AtomId, bool>,
    /// For each unit, the place in `Ranges::fixed` of its last range.
    held: Vec<Option<usize>>,
    in_pipelines: FxHashMap<Value, StopId>,
    entries: IndexVec<BlockId, Vec<StopId>>,
    exits: FxHashMap<(BlockId, AtomId), StopId>,
    ties: Ties,
    ranges: Ranges,
}

impl Builder<'_, '_> {
    fn block(&mut self, id: BlockId) {
        let (function, extent) = (self.function, self.ranges.timeline.extents[id]);
        self.enter(id, &extent);
        match &function[id].pipelined {
            Some(pipelined) => {
                self.pipelined(pipelined, &extent);
                function[id].insts.iter().flat_map(|inst| &inst.operands).for_each(|operand| self.restrict(operand));
            }
            None => {
                function[id].insts.iter().enumerate().for_each(|(index, inst)| self.inst(inst, extent.position(index)));
            }
        }
        self.leave(id, &extent);
    }

    fn enter(&mut self, id: BlockId, extent: &Extent) {
        const ENTRY: StopKind = StopKind::Entry { takes_store: false, varies: false };
        let (function, live) = (self.function, self.liveness.live_in(id));
        live.units().iter().for_each(|unit| self.hold(unit, extent.head.points(), false));
        for (lane, atom) in self.live_atoms(live) {
            if !self.undefined.contains(&(id, lane)) {
                let stop = self.add(atom, ENTRY, extent.head.points(), None);
                self.entries[id].push(stop);
            }
        }
        for &input in function.inputs.iter().filter(|_| id == Function::ENTRY) {
            let stop = self.each_atom(function.whole(input), |builder, atom| {
                let known = builder.current(atom, extent.head.end() - 1);
                let stop = known.unwrap_or_else(|| builder.add(atom, ENTRY, extent.head.points(), None));
                builder.write(stop, None);
                stop
            });
            self.ranges.ends.extend(stop);
        }
    }

    fn leave(&mut self, id: BlockId, extent: &Extent) {
        let (function, live, end) = (self.function, self.liveness.live_out(id), extent.foot.end());
        live.units().iter().for_each(|unit| self.hold(unit, end - 1..end, true));
        for (_, atom) in self.live_atoms(live) {
            if self.current(atom, end - 1).is_some() {
                self.exit(id, atom, extent);
            }
        }
        for &output in function.outputs.iter().filter(|_| function[id].next.is_none()) {
            let stop = self.each_atom(function.whole(output), |builder, atom| builder.exit(id, atom, extent));
            self.ranges.ends.extend(stop);
        }
    }

    /// The exit stop of `atom`. Where no code fits between it and the stop before, the two are tied.
    fn exit(&mut self, id: BlockId, atom: AtomId, extent: &Extent) -> StopId {
        if let Some(&stop) = self.exits.get(&(id, atom)) {
            return stop;
        }
        let (start, end) = (extent.tail.at(Phase::Reload), extent.foot.end());
        let previous = self.current(atom, start);
        let is_pipelined = self.function[id].pipelined.is_some();
        let rigid = previous.filter(|&previous| is_pipelined || self.ranges[previous].points.end > start);
        let start = rigid.map_or(start, |previous| self.ranges[previous].points.end);
        let stop = self.add(atom, StopKind::Exit, start..end, previous);
        rigid.inspect(|previous| self.ties.sets.union(previous.index(), stop.index()));
        self.exits.insert((id, atom), stop);
        stop
    }

    fn pipelined(&mut self, pipelined: &Pipelined, extent: &Extent) {
        let points = extent.position(0).points();
        for (values, writes) in [(&pipelined.reads, false), (&pipelined.writes, true)] {
            for whole in values.iter().map(|&value| self.function.whole(value)) {
                self.hold_part(whole, points.clone(), !writes);
                let stop = self.each_atom(whole, |builder, atom| {
                    let previous = builder.current(atom, points.start);
                    let stop = match previous {
                        Some(stop) if builder.ranges[stop].kind == StopKind::Operand => stop,
                        _ => builder.add(atom, StopKind::Operand, points.clone(), previous),
                    };
                    previous.inspect(|previous| builder.ties.sets.union(previous.index(), stop.index()));
                    if writes {
                        builder.write(stop, None);
                    }
                    stop
                });
                // A result may be in flight from one block of a loop to the next.
                if let Some(stop) = stop {
                    let first = *self.in_pipelines.entry(whole.value).or_insert(stop);
                    self.ties.sets.union(first.index(), stop.index());
                }
            }
        }
    }

    /// Keeps `operand`, of a pipelined block, within its class.
    fn restrict(&mut self, operand: &Operand) {
        let lane = self
            .liveness
            .lanes()
            .of_part(operand.part)
            .next()
            .filter(|_| self.function[operand.part.value].register.is_none());
        self.ties.classes.extend(lane.and_then(|lane| self.latest[self.atom_of[lane]]).zip(operand.class));
    }

    fn inst(&mut self, inst: &Inst, position: Position) {
        let mut stops: SmallVec<[Option<StopId>; 8]> = smallvec::smallvec![None; inst.operands.len()];
        for (stop, operand) in stops.iter_mut().zip(&inst.operands).filter(|(_, operand)| operand.role.needs_value()) {
            *stop = self.read(operand, position);
        }
        if let Flow::Call(destroyed) = &inst.flow {
            let clobber = position.at(Phase::Clobber);
            destroyed.iter().for_each(|unit| self.ranges.fixed.push((unit, clobber..clobber + 1)));
        }
        for (stop, operand) in stops.iter_mut().zip(&inst.operands).filter(|(_, operand)| operand.role.writes()) {
            *stop = self.define(inst, operand, position);
        }
        for (index, (&stop, operand)) in stops.iter().zip(&inst.operands).enumerate() {
            let Some(stop) = stop else { continue };
            self.ranges.operands.push(stop);
            self.ties.classes.extend(operand.class.map(|class| (stop, class)));
            let before = stops[..index].last().copied().flatten().filter(|_| operand.is_joined);
            if let Some(before) = before.filter(|&before| self.ranges.part(before).value == operand.part.value) {
                self.ties.sets.union(before.index(), stop.index());
            }
        }
        if let Some((to, from)) = inst.as_copy() {
            let end = |part: Part, writes: bool| {
                let index = inst.operands.iter().position(|own| own.part == part && own.role.writes() == writes)?;
                stops[index].map(CopyEnd::Stop).or_else(|| Some(CopyEnd::Fixed(self.function.register(part)?.first)))
            };
            self.ties.copies.extend(end(to, true).zip(end(from, false)));
        }
    }

    fn read(&mut self, operand: &Operand, position: Position) -> Option<StopId> {
        let points = position.at(Phase::Reload)..position.at(Phase::Clobber);
        self.hold_part(operand.part, points.clone(), true);
        self.each_atom(operand.part, |builder, atom| match builder.current(atom, points.start) {
            Some(stop) if builder.ranges[stop].points == points => stop,
            previous => builder.add(atom, StopKind::Operand, points.clone(), previous),
        })
    }

    fn define(&mut self, inst: &Inst, operand: &Operand, position: Position) -> Option<StopId> {
        let is_early = is_early(self.function.machine, inst, operand);
        let points = position.at(if is_early { Phase::Read } else { Phase::Write })..position.end();
        self.hold_part(operand.part, points.clone(), operand.role.needs_value());
        self.each_atom(operand.part, |builder, atom| {
            let stop = match builder.latest[atom] {
                Some(stop) if operand.role.needs_value() || builder.ranges[stop].points.end == points.end => stop,
                _ => builder.add(atom, StopKind::Operand, points.clone(), None),
            };
            builder.ranges.stops[stop].points.end = points.end;
            builder.write(stop, Some(inst));
            stop
        })
    }

    /// Notes that `stop` writes, by `inst` if it is an ordinary instruction.
    fn write(&mut self, id: StopId, inst: Option<&Inst>) {
        let stop = &mut self.ranges.stops[id];
        (stop.writes, stop.source) = (true, id);
        let atom = &mut self.ranges.atoms[stop.atom];
        atom.hull.end = stop.points.end;
        let follows = atom.recipe.len() < MAX_STEPS && atom.recipe.last().copied() == stop.previous;
        let is_step = |inst| recipes::is_step(self.function, inst, atom.part, atom.recipe.is_empty(), self.steady);
        self.is_constant[stop.atom] = self.is_constant[stop.atom] && follows && inst.is_some_and(is_step);
        if self.is_constant[stop.atom] { atom.recipe.push(id) } else { atom.recipe.clear() }
    }

    /// The last stop of `atom`, if it is in the block of `point`.
    fn current(&self, atom: AtomId, point: Point) -> Option<StopId> {
        let start = self.ranges.timeline.extent(point).points().start;
        self.latest[atom].filter(|&stop| self.ranges[stop].points.start >= start)
    }

    fn add(&mut self, atom: AtomId, kind: StopKind, points: Range<Point>, previous: Option<StopId>) -> StopId {
        let id = StopId::new(self.ties.sets.add());
        let hull = &mut self.ranges.atoms[atom].hull;
        *hull = if self.latest[atom].replace(id).is_some() { hull.start..points.end } else { points.clone() };
        let source = previous.map_or(id, |previous| self.ranges[previous].source);
        previous.inspect(|&previous| self.ranges.stops[previous].next = Some(id));
        let knot = KnotId::new(0);
        self.ranges.stops.push(Stop {
            atom,
            kind,
            points,
            writes: false,
            previous,
            next: None,
            source,
            knot,
            hole: None,
        })
    }

    /// Ties together the stops that `stop_of` gives for the atoms of `part`, and returns the first. A register has none.
    fn each_atom(&mut self, part: Part, mut stop_of: impl FnMut(&mut Self, AtomId) -> StopId) -> Option<StopId> {
        if self.function[part.value].register.is_some() {
            return None;
        }
        let mut lanes = self.liveness.lanes().of_part(part).map(|lane| self.atom_of[lane].index());
        let lowest = lanes.next()?;
        let highest = lanes.last().unwrap_or(lowest);
        let first = stop_of(self, AtomId::new(lowest));
        for atom in lowest + 1..=highest {
            let stop = stop_of(self, AtomId::new(atom));
            self.ties.sets.union(first.index(), stop.index());
        }
        Some(first)
    }

    /// Each live atom, with its first lane.
    fn live_atoms(&self, live: LiveSet<'_>) -> Vec<(Lane, AtomId)> {
        let lanes = live.lanes().iter().filter(|lane| lane.index() >= RegSet::CAPACITY);
        let mut atoms: Vec<_> = lanes.map(|&lane| (lane, self.atom_of[lane])).collect();
        atoms.dedup_by_key(|&mut (_, atom)| atom);
        atoms
    }

    fn hold_part(&mut self, part: Part, points: Range<Point>, continues: bool) {
        let units = self.function.register(part).into_iter().flat_map(|register| register.units());
        units.for_each(|unit| self.hold(unit, points.clone(), continues));
    }

    /// Notes that the function holds `unit` at `points`, and since it last did if this `continues` that.
    fn hold(&mut self, unit: RegUnit, points: Range<Point>, continues: bool) {
        if !self.function.allocatable.contains(unit) {
            return;
        }
        match self.held[unit.index()].map(|index| &mut self.ranges.fixed[index].1) {
            Some(last) if continues || last.end > points.start => last.end = last.end.max(points.end),
            _ => {
                self.held[unit.index()] = Some(self.ranges.fixed.len());
                self.ranges.fixed.push((unit, points));
            }
        }
    }

    fn finish(mut self, cfg: &Cfg) -> (Ranges, Ties) {
        for (block, entries) in self.entries.iter_enumerated() {
            for &entry in entries {
                let atom = self.ranges[entry].atom;
                for &exit in cfg.predecessors(block).iter().filter_map(|&from| self.exits.get(&(from, atom))) {
                    self.ties.sets.union(entry.index(), exit.index());
                    self.ranges.edges.push((entry, exit));
                }
            }
        }
        self.ranges.edges.sort_unstable();
        let mut pipelined: Vec<_> = self.in_pipelines.into_iter().collect();
        pipelined.sort_unstable();
        self.ranges.pipelined = pipelined.into_iter().map(|(_, stop)| stop).collect();
        (self.ranges, self.ties)
    }
}
