//! What can be chosen in one window of a block, and what the choices must respect.

use index_vec::IndexVec;
use pipewright_mdl::{Alternative, Machine, PortId, RegSet, Side};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::geography::{Geography, starts};
use super::{Stage, price};
use crate::Error;
use crate::analysis::{Lane, Lanes};
use crate::code::{Function, Inst, Operand, Origin, Reason, Value};
use crate::graph::{Graph, Kind, Mode, Node};
use crate::machine::latency::{Latencies, Port};
use crate::machine::variants::{self, can_lie_in, operand_starts};

index_vec::define_index_type! { pub(super) struct VarId = u32; }
index_vec::define_index_type! { pub(super) struct VersionId = u32; }
index_vec::define_index_type! { pub(super) struct PoolId = u32; }

/// A class with no more than this share of its family is counted by itself too.
const NARROW_SHARE: usize = 4;

pub(super) struct Problem<'m> {
    pub machine: &'m Machine,
    pub stage: Stage,
    pub geography: &'m Geography<'m>,
    pub tasks: IndexVec<Node, Task<'m>>,
    pub vars: IndexVec<VarId, Var>,
    pub versions: IndexVec<VersionId, Version>,
    pub pools: IndexVec<PoolId, Pool>,
}

/// An instruction.
#[derive(Default)]
pub(super) struct Task<'m> {
    pub encodings: Vec<Encoding<'m>>,
    /// Its dependences, each with the least latency of any encoding.
    pub before: Vec<(Node, i32)>,
    pub after: Vec<(Node, i32)>,
    /// The cycles that the block must allow it.
    pub span: i32,
    /// The cycle that an earlier plan gave it, if it is being planned again.
    pub planned: i32,
    /// Whether it is the branch, and so starts exactly its span before the end.
    pub is_last: bool,
    /// What it reads, each with its place among that version's reads.
    pub reads: SmallVec<[(VersionId, usize); 4]>,
    pub writes: SmallVec<[VersionId; 2]>,
}

#[derive(Clone)]
pub(super) struct Encoding<'m> {
    pub base: variants::Encoding,
    /// The ways to take its units. A copy that will vanish has none.
    pub ways: &'m [Alternative],
    /// The side on which each operand must be, if it matters.
    pub sides: SmallVec<[Option<Side>; 4]>,
    pub price: i32,
}

/// A value that lies on one of the sides.
pub(super) struct Var {
    pub value: Value,
    pub family: usize,
    /// The sides that it can have.
    pub sides: SmallVec<[Side; 2]>,
    /// By side, the pools that it draws on there. The first is the whole family's.
    pub pools: SmallVec<[SmallVec<[PoolId; 2]>; 2]>,
    pub versions: SmallVec<[VersionId; 2]>,
    /// How many operands name it.
    pub mentions: usize,
}

/// What one lane of a [`Var`] holds from one write to the next.
pub(super) struct Version {
    pub var: VarId,
    /// The instruction that writes it and the position of that operand, unless it is there at the start.
    pub writer: Option<(Node, usize)>,
    /// The cycles from that write until it has landed, and until a copy can take it to another side.
    pub lands: i32,
    pub leaves: i32,
    pub reads: Vec<Read>,
    pub is_live_out: bool,
}

pub(super) struct Read {
    pub node: Node,
    pub operand: usize,
    /// The cycles from the reader's issue until it is done with the register.
    pub lasts: i32,
    /// From the writer, for each of the reader's encodings.
    pub latencies: SmallVec<[i16; 8]>,
}

/// Registers of one side for which values compete.
pub(super) struct Pool {
    units: RegSet,
    /// How many the window can have, and how many of those need no save.
    pub size: i32,
    pub unsaved: i32,
}

impl<'m> Problem<'m> {
    /// The problem of `insts`, after which `live` are.
    pub fn of(
        function: &Function<'m>,
        geography: &'m Geography<'m>,
        insts: &[Inst],
        lanes: &Lanes,
        live: &[Lane],
        stage: Stage,
    ) -> Result<Self, Error> {
        let (tasks, vars, versions, pools) = Default::default();
        let problem = Self { machine: function.machine, stage, geography, tasks, vars, versions, pools };
        let mut builder = Builder { function, insts, lanes, problem, named: <_>::default(), held: <_>::default() };
        insts.iter().try_for_each(|inst| builder.task(inst))?;
        builder.link();
        builder.count_registers(live);
        Ok(builder.problem)
    }
}

struct Builder<'a, 'm> {
    function: &'a Function<'m>,
    insts: &'a [Inst],
    lanes: &'a Lanes,
    problem: Problem<'m>,
    named: FxHashMap<Value, VarId>,
    held: FxHashMap<Lane, VersionId>,
}

impl<'m> Builder<'_, 'm> {
    fn task(&mut self, inst: &Inst) -> Result<(), Error> {
        let (machine, node) = (self.function.machine, self.problem.tasks.next_idx());
        let span = Latencies::new(machine, Mode::Block).span(inst) as i32;
        let mut task = Task { encodings: self.encodings(inst), span, is_last: inst.is_terminator(), ..Task::default() };
        if self.problem.stage == Stage::Registers {
            task.planned = inst.cycle.saturating_sub(self.insts[0].cycle) as i32;
        }
        if task.encodings.is_empty() {
            return Err(Error::NoEncoding(inst.origin));
        }
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.needs_value()) {
            let Some(var) = self.var(operand.part.value) else { continue };
            for lane in self.lanes.of_part(operand.part) {
                let version = self.held.get(&lane).copied().unwrap_or_else(|| self.version(var, lane, None));
                let read = self.read(&task, node, position, version);
                task.reads.push((version, self.problem.versions[version].reads.len()));
                self.problem.versions[version].reads.push(read);
            }
        }
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let Some(var) = self.var(operand.part.value) else { continue };
            let lanes = self.lanes.of_part(operand.part);
            task.writes.extend(lanes.map(|lane| self.version(var, lane, Some((node, position)))));
        }
        self.problem.tasks.push(task);
        Ok(())
    }

    fn encodings(&self, inst: &Inst) -> Vec<Encoding<'m>> {
        let mut encodings: Vec<_> =
            variants::Encoding::all(inst).filter_map(|base| self.encoding(inst, base)).collect();
        if let Some(side) = self.vanishes_on(inst)
            && let Some(local) = encodings.iter().position(|own| own.sides.iter().flatten().all(|&own| own == side))
        {
            // An encoding that serves any side is still there for the others.
            if encodings[local].sides.contains(&None) {
                encodings.push(encodings[local].clone());
                encodings[local].sides.fill(Some(side));
            }
            encodings[local].ways = &[];
            encodings[local].price -= price::COPY;
        }
        encodings
    }

    /// The side on which `inst` is likely to vanish: it is a copy to or from a machine register or a kernel's value,
    /// and that lies there.
    fn vanishes_on(&self, inst: &Inst) -> Option<Side> {
        let (function, geography) = (self.function, self.problem.geography);
        let ends = <[_; 2]>::from(inst.as_copy()?);
        match ends.map(|end| function.register(end)) {
            [Some(fixed), None] | [None, Some(fixed)] => {
                geography.only_side(fixed.units().collect::<RegSet>() & function.allocatable)
            }
            [None, None] if inst.origin == Origin::Added(Reason::Copy) => {
                ends.into_iter().find_map(|end| geography.only_side(starts(function, end.value)))
            }
            _ => None,
        }
    }

    /// The variant at `position`, unless some operand can neither be in its class nor be copied there.
    fn encoding(&self, inst: &Inst, base: variants::Encoding) -> Option<Encoding<'m>> {
        let (function, geography, machine) = (self.function, self.problem.geography, self.function.machine);
        let mut price =
            price::UNIT * (base.units_taken(machine) as i32 - variants::Encoding::of(inst).units_taken(machine) as i32);
        let mut sides = SmallVec::new();
        for (index, operand) in inst.operands.iter().enumerate() {
            let wanted = base.operand(inst, index).1;
            let side = wanted.and_then(|class| geography.only_side(machine[class].starts));
            if let Some(wanted) = wanted.filter(|&class| !can_lie_in(function, operand.part, class)) {
                let own = starts(function, operand.part.value);
                let is_listed = |operand: &Operand| operand.is_joined;
                let can_move = !is_listed(operand) && !inst.operands.get(index + 1).is_some_and(is_listed);
                let family = geography.family_of(machine[wanted].starts & function.allocatable);
                (can_move && self.problem.stage == Stage::Values && family? == geography.family_of(own)?)
                    .then_some(())?;
                price += if side.is_none() || side == geography.only_side(own) { price::DETOUR } else { 0 };
            }
            sides.push(side);
        }
        Some(Encoding { base, ways: &machine[base.class].reservation.alternatives, sides, price })
    }

    fn var(&mut self, value: Value) -> Option<VarId> {
        let (geography, starts) = (self.problem.geography, starts(self.function, value));
        let family = geography.family_of(starts)?;
        let sides = || geography.sides_of(starts).collect();
        let var =
            || Var { value, family, sides: sides(), pools: SmallVec::new(), versions: SmallVec::new(), mentions: 0 };
        let var = *self.named.entry(value).or_insert_with(|| self.problem.vars.push(var()));
        self.problem.vars[var].mentions += 1;
        Some(var)
    }

    fn version(&mut self, var: VarId, lane: Lane, writer: Option<(Node, usize)>) -> VersionId {
        let (machine, port) = (self.function.machine, writer.map(|writer| self.port(writer)));
        let routes = &self.problem.geography.families[self.problem.vars[var].family].routes;
        let route = routes.first().and_then(|routes| *routes.last()?);
        let lands = port.map_or(0, |(class, port)| machine[class].timing(port).ready.into());
        let leaves = port.zip(route).map_or(0, |(port, route)| machine.latency(port, route.source) as i32);
        let id = self.problem.versions.push(Version { var, writer, lands, leaves, reads: vec![], is_live_out: false });
        self.problem.vars[var].versions.push(id);
        self.held.insert(lane, id);
        id
    }

    fn port(&self, (node, operand): (Node, usize)) -> Port {
        let inst = &self.insts[node.index()];
        (inst.class, inst.operands[operand].port)
    }

    fn read(&self, task: &Task<'_>, node: Node, operand: usize, version: VersionId) -> Read {
        let (machine, inst) = (self.function.machine, &self.insts[node.index()]);
        let port = inst.operands[operand].port;
        // What a return leaves for the caller is read when it lands.
        let wait = if task.is_last && port == PortId::DEFAULT { task.span } else { 0 };
        let latency = |encoding: &Encoding<'_>| {
            let reader = (encoding.base.class, encoding.base.operand(inst, operand).0);
            let writer = self.problem.versions[version].writer;
            (writer.map_or(0, |writer| machine.latency(self.port(writer), reader) as i32) - wait) as i16
        };
        let lasts = wait.max(machine[inst.class].timing(port).last_read.into());
        Read { node, operand, lasts, latencies: task.encodings.iter().map(latency).collect() }
    }

    fn link(&mut self) {
        let (graph, tasks) = (Graph::of(self.function, self.insts), &mut self.problem.tasks);
        let shadows = graph.shadows().iter().map(|pair| (pair.follower, pair.lead, pair.distance as i32));
        for (target, node, distance) in graph.nodes().map(|node| (node, node, 0)).chain(shadows) {
            for edge in graph.predecessors(target) {
                let may_vanish = tasks[edge.node].encodings.iter().any(|encoding| encoding.ways.is_empty());
                let latency = if may_vanish && edge.kind == Kind::True { 0 } else { edge.latency as i32 } - distance;
                tasks[node].before.push((edge.node, latency));
                tasks[edge.node].after.push((node, latency));
            }
        }
    }

    /// Gives each variable its pools, and takes out of them what merely lives through the window.
    fn count_registers(&mut self, live: &[Lane]) {
        let (function, geography) = (self.function, self.problem.geography);
        let mut allowed: IndexVec<VarId, RegSet> =
            self.problem.vars.iter().map(|var| starts(function, var.value)).collect();
        for inst in self.insts {
            for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.part.lane == 0) {
                if let Some((&var, starts)) =
                    self.named.get(&operand.part.value).zip(operand_starts(function.machine, inst, position))
                {
                    allowed[var] &= starts;
                }
            }
        }
        for (id, allowed) in allowed.into_iter_enumerated() {
            let (var, pools) = (&mut self.problem.vars[id], &mut self.problem.pools);
            for &units in &geography.families[var.family].units {
                let (all, own) = (units & function.allocatable, units & allowed);
                let is_narrow = function[var.value].register.is_none() && own.len() * NARROW_SHARE <= all.len();
                let sets = std::iter::once(all).chain((is_narrow && !own.is_empty()).then_some(own));
                let is_reserved = !own.is_empty() && (own & all).is_empty();
                let is_counted = !is_reserved && self.problem.stage == Stage::Values;
                var.pools.push(sets.filter(|_| is_counted).map(|units| pool(pools, function, units)).collect());
            }
        }
        for (turn, &lane) in live.iter().enumerate() {
            if let Some(&version) = self.held.get(&lane) {
                self.problem.versions[version].is_live_out = true;
                continue;
            }
            let units = self
                .lanes
                .part(lane)
                .map_or(Lanes::unit(lane).into_iter().collect(), |part| starts(function, part.value));
            // Those that have no side yet are dealt out evenly.
            let side = geography.sides_of(units).cycle().nth(turn % usize::from(function.machine.sides));
            let Some((family, side)) = geography.family_of(units).zip(side) else { continue };
            let units = units & geography.families[family].units[side.index()];
            for pool in self.problem.pools.iter_mut().filter(|pool| (units - pool.units).is_empty()) {
                (pool.size, pool.unsaved) = (pool.size - 1, pool.unsaved - 1);
            }
        }
    }
}

fn pool(pools: &mut IndexVec<PoolId, Pool>, function: &Function<'_>, units: RegSet) -> PoolId {
    let new = Pool { units, size: units.len() as i32, unsaved: (units - function.preserved).len() as i32 };
    pools.position(|pool| pool.units == units).unwrap_or_else(|| pools.push(new))
}
