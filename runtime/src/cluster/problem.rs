//! What can be chosen in one window of a block, and what the choices must respect.

use index_vec::IndexVec;
use pipewright_mdl::{Alternative, Machine, PortId, RegSet, Side};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::price;
use super::topology::{Topology, starts};
use crate::Error;
use crate::analysis::{Lane, Lanes};
use crate::code::{Function, Inst, Origin, Phase, Reason, Value};
use crate::graph::{Graph, Kind, Mode, Node};
use crate::machine::latency::{Latencies, Port};
use crate::machine::variants::{Encoding, can_lie_in, operand_starts};

index_vec::define_index_type! { pub(super) struct VarId = u32; }
index_vec::define_index_type! { pub(super) struct VersionId = u32; }
index_vec::define_index_type! { pub(super) struct SetId = u32; }

/// A value that can use at most one in this many of its file's registers counts against those few too, as a predicate
/// does. A larger subset seldom runs out before the file, and each set that is counted slows every move.
const NARROW_SHARE: usize = 4;

/// One window of a block.
pub(super) struct Problem<'m> {
    pub machine: &'m Machine,
    /// Whether allocation is over, so that nothing can be copied and no registers need counting.
    pub is_allocated: bool,
    pub topology: &'m Topology<'m>,
    pub ops: IndexVec<Node, Op<'m>>,
    pub vars: IndexVec<VarId, Var>,
    pub versions: IndexVec<VersionId, Version>,
    pub sets: IndexVec<SetId, PressureSet>,
}

/// An instruction.
#[derive(Default)]
pub(super) struct Op<'m> {
    pub encodings: Vec<PricedEncoding<'m>>,
    /// Its dependences, each with the least latency of any encoding.
    pub before: Vec<(Node, i32)>,
    pub after: Vec<(Node, i32)>,
    /// The cycles that the block must allow it.
    pub span: i32,
    /// The cycle that an earlier pass gave it, if it is being planned again.
    pub planned: i32,
    /// Whether it is the branch, and so starts exactly its span before the end.
    pub is_last: bool,
    /// What it reads, each with its place among that version's reads.
    pub reads: SmallVec<[(VersionId, usize); 4]>,
    pub writes: SmallVec<[VersionId; 2]>,
}

impl Op<'_> {
    /// All that it reads, and then all that it writes.
    #[inline]
    pub fn versions(&self) -> impl Iterator<Item = VersionId> {
        self.reads.iter().map(|&(version, _)| version).chain(self.writes.iter().copied())
    }
}

/// An encoding, with what it asks of the sides and what it costs.
#[derive(Clone)]
pub(super) struct PricedEncoding<'m> {
    pub base: Encoding,
    /// The ways to take its units. A copy that will vanish has none.
    pub alternatives: &'m [Alternative],
    /// The side on which each operand must be, if it matters.
    pub sides: SmallVec<[Option<Side>; 4]>,
    pub price: i32,
}

/// A value that lies on one of the sides.
pub(super) struct Var {
    pub value: Value,
    pub file: usize,
    /// The sides that it can have.
    pub sides: SmallVec<[Side; 2]>,
    /// The one of those that its author gave it.
    pub hint: Option<Side>,
    /// By side, the sets that it draws on there. The first is the whole file's.
    pub sets: SmallVec<[SmallVec<[SetId; 2]>; 2]>,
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
    pub latency: i32,
    pub copy_latency: i32,
    pub reads: Vec<Read>,
    pub is_live_out: bool,
}

/// An operand that reads a [`Version`].
pub(super) struct Read {
    pub node: Node,
    pub operand: usize,
    /// The cycles from the reader's issue until it is done with the register.
    pub lasts: i32,
    /// From the writer, for each of the reader's encodings.
    pub latencies: SmallVec<[i16; 8]>,
}

/// Registers of one side for which values compete.
pub(super) struct PressureSet {
    units: RegSet,
    /// How many the window can have, and how many of those need no save.
    pub size: i32,
    pub unsaved: i32,
}

impl<'m> Problem<'m> {
    /// The problem of `insts`, after which `live` are.
    pub fn of(
        function: &Function<'m>,
        topology: &'m Topology<'m>,
        insts: &[Inst],
        lanes: &Lanes,
        live: &[Lane],
    ) -> Result<Self, Error> {
        let (ops, vars, versions, sets) = Default::default();
        let problem = Self {
            machine: function.machine,
            is_allocated: function.phase == Phase::Allocated,
            topology,
            ops,
            vars,
            versions,
            sets,
        };
        let mut builder = Builder { function, insts, lanes, problem, named: <_>::default(), held: <_>::default() };
        insts.iter().try_for_each(|inst| builder.op(inst))?;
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
    /// The variable of each value that the window has named so far.
    named: FxHashMap<Value, VarId>,
    /// The version that each lane holds at the instruction being added.
    held: FxHashMap<Lane, VersionId>,
}

impl<'m> Builder<'_, 'm> {
    /// Adds `inst`, which reads the present versions of its inputs and starts new ones of its outputs.
    fn op(&mut self, inst: &Inst) -> Result<(), Error> {
        let (machine, node) = (self.function.machine, self.problem.ops.next_idx());
        let span = Latencies::new(machine, Mode::Block).span(inst) as i32;
        let mut op = Op { encodings: self.encodings(inst), span, is_last: inst.is_terminator(), ..Op::default() };
        if self.problem.is_allocated {
            op.planned = inst.cycle.saturating_sub(self.insts[0].cycle) as i32;
        }
        if op.encodings.is_empty() {
            return Err(Error::NoEncoding(inst.origin));
        }
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.needs_value()) {
            let Some(var) = self.var(operand.part.value) else { continue };
            for lane in self.lanes.of_part(operand.part) {
                let version = self.held.get(&lane).copied().unwrap_or_else(|| self.version(var, lane, None));
                let read = self.read(&op, node, position, version);
                op.reads.push((version, self.problem.versions[version].reads.len()));
                self.problem.versions[version].reads.push(read);
            }
        }
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let Some(var) = self.var(operand.part.value) else { continue };
            let lanes = self.lanes.of_part(operand.part);
            op.writes.extend(lanes.map(|lane| self.version(var, lane, Some((node, position)))));
        }
        self.problem.ops.push(op);
        Ok(())
    }

    /// The encodings that `inst` can have. If it is a copy that allocation may remove, one of them takes no units.
    fn encodings(&self, inst: &Inst) -> Vec<PricedEncoding<'m>> {
        let mut encodings: Vec<_> = Encoding::all(inst).filter_map(|base| self.encoding(inst, base)).collect();
        if let Some(side) = self.vanishes_on(inst)
            && let Some(local) =
                encodings.iter().position(|encoding| encoding.sides.iter().flatten().all(|&wanted| wanted == side))
        {
            // An encoding that serves any side is still there for the others.
            if encodings[local].sides.contains(&None) {
                encodings.push(encodings[local].clone());
                encodings[local].sides.fill(Some(side));
            }
            encodings[local].alternatives = &[];
            encodings[local].price -= price::COPY;
        }
        encodings
    }

    /// The side on which `inst` is likely to vanish: it is a copy to or from a machine register or a kernel's value,
    /// and that lies there.
    fn vanishes_on(&self, inst: &Inst) -> Option<Side> {
        let (function, topology) = (self.function, self.problem.topology);
        let ends = <[_; 2]>::from(inst.as_copy()?);
        match ends.map(|end| function.register(end)) {
            [Some(fixed), None] | [None, Some(fixed)] => {
                topology.only_side(fixed.units().collect::<RegSet>() & function.allocatable)
            }
            [None, None] if inst.origin == Origin::Added(Reason::Copy) => {
                ends.into_iter().find_map(|end| topology.only_side(starts(function, end.value)))
            }
            _ => None,
        }
    }

    /// `base` with its price, unless some operand can neither be in its class nor be copied there.
    fn encoding(&self, inst: &Inst, base: Encoding) -> Option<PricedEncoding<'m>> {
        let (function, topology, machine) = (self.function, self.problem.topology, self.function.machine);
        let mut price =
            price::UNIT * (base.units_taken(machine) as i32 - Encoding::of(inst).units_taken(machine) as i32);
        let mut sides = SmallVec::new();
        for (index, operand) in inst.operands.iter().enumerate() {
            let wanted = base.operand(inst, index).1;
            let side = wanted.and_then(|class| topology.only_side(machine[class].starts));
            if let Some(wanted) = wanted.filter(|&class| !can_lie_in(function, operand.part, class)) {
                // A copy can stand in for it, unless registers are given out already, it belongs to a list, or the
                // class is in another file. The state prices a copy to another side; any other is not planned.
                let present = starts(function, operand.part.value);
                let is_listed = operand.is_joined || inst.operands.get(index + 1).is_some_and(|next| next.is_joined);
                let file = topology.file_of(machine[wanted].starts & function.allocatable)?;
                if self.problem.is_allocated || is_listed || topology.file_of(present) != Some(file) {
                    return None;
                }
                price += if side.is_none() || side == topology.only_side(present) { price::WRONG_SIDE } else { 0 };
            }
            sides.push(side);
        }
        Some(PricedEncoding { base, alternatives: &machine[base.class].reservation.alternatives, sides, price })
    }

    /// The variable of `value`, unless its registers are on no side.
    fn var(&mut self, value: Value) -> Option<VarId> {
        let (topology, starts) = (self.problem.topology, starts(self.function, value));
        let file = topology.file_of(starts)?;
        let sides = || topology.sides_of(starts).collect();
        let hint = self.function[value].side.filter(|&hint| topology.sides_of(starts).any(|side| side == hint));
        let var =
            || Var { value, file, sides: sides(), hint, sets: SmallVec::new(), versions: SmallVec::new(), mentions: 0 };
        let var = *self.named.entry(value).or_insert_with(|| self.problem.vars.push(var()));
        self.problem.vars[var].mentions += 1;
        Some(var)
    }

    /// Starts a new version of `lane`.
    fn version(&mut self, var: VarId, lane: Lane, writer: Option<(Node, usize)>) -> VersionId {
        let (machine, port) = (self.function.machine, writer.map(|writer| self.port(writer)));
        let routes = &self.problem.topology.files[self.problem.vars[var].file].routes;
        let route = routes.first().and_then(|routes| *routes.last()?);
        let latency = port.map_or(0, |(class, port)| machine[class].timing(port).ready.into());
        let copy_latency = port.zip(route).map_or(0, |(port, route)| machine.latency(port, route.source) as i32);
        let id = self.problem.versions.push(Version {
            var,
            writer,
            latency,
            copy_latency,
            reads: vec![],
            is_live_out: false,
        });
        self.problem.vars[var].versions.push(id);
        self.held.insert(lane, id);
        id
    }

    fn port(&self, (node, operand): (Node, usize)) -> Port {
        let inst = &self.insts[node.index()];
        (inst.class, inst.operands[operand].port)
    }

    fn read(&self, op: &Op<'_>, node: Node, operand: usize, version: VersionId) -> Read {
        let (machine, inst) = (self.function.machine, &self.insts[node.index()]);
        let port = inst.operands[operand].port;
        // What a return leaves for the caller is read when it lands.
        let wait = if op.is_last && port == PortId::DEFAULT { op.span } else { 0 };
        let latency = |encoding: &PricedEncoding<'_>| {
            let reader = (encoding.base.class, encoding.base.operand(inst, operand).0);
            let writer = self.problem.versions[version].writer;
            (writer.map_or(0, |writer| machine.latency(self.port(writer), reader) as i32) - wait) as i16
        };
        let lasts = wait.max(machine[inst.class].timing(port).last_read.into());
        Read { node, operand, lasts, latencies: op.encodings.iter().map(latency).collect() }
    }

    /// Adds the dependences. An edge into a shadow goes to its instruction, with a latency that may then be negative.
    fn link(&mut self) {
        let (graph, ops) = (Graph::of(self.function, self.insts), &mut self.problem.ops);
        let shadows = graph.shadows().iter().map(|pair| (pair.follower, pair.lead, pair.distance as i32));
        for (target, node, distance) in graph.nodes().map(|node| (node, node, 0)).chain(shadows) {
            for edge in graph.predecessors(target) {
                // Whether the reader of a copy has to wait is known only with its encoding, so the state prices that.
                let may_vanish = ops[edge.node].encodings.iter().any(|encoding| encoding.alternatives.is_empty());
                let latency = if may_vanish && edge.kind == Kind::True { 0 } else { edge.latency as i32 } - distance;
                ops[node].before.push((edge.node, latency));
                ops[edge.node].after.push((node, latency));
            }
        }
    }

    /// Gives each variable its sets, and takes out of them what merely lives through the window.
    fn count_registers(&mut self, live: &[Lane]) {
        let (function, topology) = (self.function, self.problem.topology);
        // First, the registers that the operands leave to each variable.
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
        // On each side it counts against the whole file, and against those registers if they are few.
        for (id, allowed) in allowed.into_iter_enumerated() {
            let (var, sets) = (&mut self.problem.vars[id], &mut self.problem.sets);
            for &units in &topology.files[var.file].units {
                let (all, usable) = (units & function.allocatable, units & allowed);
                let is_narrow = function[var.value].register.is_none() && usable.len() * NARROW_SHARE <= all.len();
                let counted = std::iter::once(all).chain((is_narrow && !usable.is_empty()).then_some(usable));
                let is_reserved = !usable.is_empty() && (usable & all).is_empty();
                let is_counted = !is_reserved && !self.problem.is_allocated;
                var.sets.push(counted.filter(|_| is_counted).map(|units| set_of(sets, function, units)).collect());
            }
        }
        // What is live afterwards either is named here, and lasts to the end, or takes a register throughout.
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
            let side = topology.sides_of(units).cycle().nth(turn % usize::from(function.machine.sides));
            let Some((file, side)) = topology.file_of(units).zip(side) else { continue };
            let units = units & topology.files[file].units[side.index()];
            for set in self.problem.sets.iter_mut().filter(|set| (units - set.units).is_empty()) {
                (set.size, set.unsaved) = (set.size - 1, set.unsaved - 1);
            }
        }
    }
}

/// The pressure set of `units`, which is added to `sets` if it is new.
fn set_of(sets: &mut IndexVec<SetId, PressureSet>, function: &Function<'_>, units: RegSet) -> SetId {
    let new = PressureSet { units, size: units.len() as i32, unsaved: (units - function.preserved).len() as i32 };
    sets.position(|set| set.units == units).unwrap_or_else(|| sets.push(new))
}
