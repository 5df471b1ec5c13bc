//! Turns a complete layout into a [`Kernel`].

mod registers;

use std::collections::BTreeSet;

use pipewright_mdl::Use;

use self::registers::{Packing, Place, Shape};
use super::body::OpId;
use super::layout::{Holder, Hop, HopId, Layout};
use super::{Failure, Kernel, Move};
use crate::code::{Function, Inst, Origin, Part, Reason, Value};

/// The most iterations in an unrolled kernel.
pub(super) const MAX_UNROLL: u32 = 32;

/// A kernel whose values do not exist yet. They are numbered on from the function's last.
pub(super) struct Draft {
    kernel: Kernel,
    shapes: Vec<Shape>,
}

impl std::ops::Deref for Draft {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl Draft {
    /// Adds its values to `function`, which must have got no others since it was drafted.
    pub fn adopt(self, function: &mut Function<'_>) -> Kernel {
        for shape in self.shapes {
            let value = function.value_like(shape.like);
            let info = &mut function[value];
            (info.class, info.lanes, info.hint) = (shape.class, shape.lanes, None);
            if shape.is_shared {
                info.root = value;
            }
        }
        self.kernel
    }
}

/// The kernel of `layout`, unless it is too long or needs too many registers.
pub(super) fn draft(layout: &Layout<'_>) -> Result<Draft, Failure> {
    let (period, body) = (layout.period, layout.period.body);
    let (first, last) =
        layout.placed().fold((i32::MAX, i32::MIN), |all, (_, spot)| (all.0.min(spot.time), all.1.max(spot.time)));
    let last = layout.hops.iter().flatten().fold(last, |last, hop| last.max(hop.time));
    let is_pinned = body.ops.iter().any(|op| op.before_end.is_some());
    let start = if is_pinned { first - period.row(first) as i32 } else { first };
    if last - start >= layout.max_length {
        return Err(Failure::Length);
    }
    let emitter = Emitter { layout, packing: registers::pack(layout)?, start };
    let turns = || 0..emitter.packing.unroll as i32;
    let mut kernel = Kernel {
        interval: period.interval as u32,
        iterations: Vec::new(),
        positions: Vec::new(),
        entry: emitter.entry(),
        exits: turns().map(|turn| emitter.exits(turn)).collect(),
        values: (0..emitter.packing.shapes.len()).map(|index| emitter.value(index)).collect(),
    };
    for turn in turns() {
        let insts;
        (insts, kernel.positions) = emitter.iteration(turn).into_iter().unzip();
        kernel.iterations.push(insts);
    }
    let named = kernel.iterations.iter().flatten().flat_map(|inst| &inst.operands).map(|operand| operand.part.value);
    kernel.values = named.chain(kernel.values).collect::<BTreeSet<_>>().into_iter().collect();
    if !obeys_constraints(layout, &kernel) {
        return Err(Failure::Resources(None));
    }
    Ok(Draft { kernel, shapes: emitter.packing.shapes })
}

/// Whether the rules between units hold in the order in which instructions issue, from the first iteration until the
/// pipeline has drained. The table knows only the order in which they were placed, and only a full pipeline.
fn obeys_constraints(layout: &Layout<'_>, kernel: &Kernel) -> bool {
    let machine = layout.period.body.machine;
    let holds_for = |count: u32| {
        let iteration = |start: u32| kernel.iterations[0].iter().map(move |inst| (start + inst.cycle, inst));
        let mut issues: Vec<_> = (0..count).flat_map(|index| iteration(index * kernel.interval)).collect();
        issues.sort_by_key(|issue| issue.0);
        let mut taken = BTreeSet::new();
        issues.into_iter().all(|(time, inst)| {
            let way = &machine[inst.class].reservation.alternatives[usize::from(inst.alternative)];
            let at = |slot: Use| (time + u32::from(slot.cycle), slot.unit);
            let fits = way.fits(&machine.constraints, |slot| taken.contains(&at(slot)));
            taken.extend(way.uses.iter().copied().map(at));
            fits
        })
    };
    machine.constraints.is_empty() || [1, 2 * kernel.stages() + 1].into_iter().all(holds_for)
}

struct Emitter<'a> {
    layout: &'a Layout<'a>,
    packing: Packing,
    /// The time that becomes cycle 0.
    start: i32,
}

impl Emitter<'_> {
    fn value(&self, index: usize) -> Value {
        self.layout.period.body.function.values.next_idx() + index
    }

    /// Where `place` keeps the lanes `part` that iteration `turn` makes.
    fn name(&self, place: Place, part: Part, turn: i32) -> Part {
        let Some(life) = self.packing.lives.get(&place) else { return part };
        let value = self.value(life.values[turn.rem_euclid(life.values.len() as i32) as usize]);
        Part { value, lane: part.lane - life.part.lane, lanes: part.lanes }
    }

    /// The instructions of an iteration in order of issue, each with its position in the request.
    fn iteration(&self, turn: i32) -> Vec<(Inst, Option<usize>)> {
        let (layout, body) = (self.layout, self.layout.period.body);
        let mut insts = Vec::new();
        for op in body.ops.indices() {
            insts.extend(self.operation(op, turn).map(|inst| (inst, body.ops[op].position)));
            for &net in &body.ops[op].nets {
                let mut holders = vec![Holder::Home];
                while let Some(from) = holders.pop() {
                    for (id, hop) in layout.hops.iter_enumerated() {
                        let Some(hop) = hop.filter(|hop| (hop.net, hop.from) == (net, from)) else { continue };
                        insts.extend(self.copies(id, hop, turn).map(|inst| (inst, None)));
                        holders.push(Holder::Hop(id));
                    }
                }
            }
        }
        insts.sort_by_key(|(inst, _)| inst.cycle);
        insts
    }

    fn operation(&self, op: OpId, turn: i32) -> Option<Inst> {
        let (layout, body) = (self.layout, self.layout.period.body);
        let (spot, own) = (layout.spots[op]?, &body.ops[op]);
        let mut inst = own.inst.clone();
        inst.select(layout.encoding(op, spot).variant);
        (inst.cycle, inst.alternative) = ((spot.time - self.start) as u32, layout.way(op, spot).alternative);
        for &id in &own.reads {
            let read = &body.reads[id];
            inst.operands[read.at.operand].part =
                self.name((read.web, layout.taps[id]?), read.part, turn - read.distance());
        }
        for &(operand, web) in &own.writes {
            inst.operands[operand].part = self.name((web, Holder::Home), own.inst.operands[operand].part, turn);
        }
        Some(inst)
    }

    fn copies(&self, id: HopId, hop: Hop, turn: i32) -> impl Iterator<Item = Inst> {
        let (period, mover) = (self.layout.period, self.layout.mover(&hop));
        let net = &period.body.nets[hop.net];
        let [from, to] = [hop.from, Holder::Hop(id)].map(|holder| self.name((net.web, holder), net.part, turn));
        mover.insts.iter().zip(hop.ways).map(move |(model, way)| {
            let mut inst = model.clone();
            for operand in &mut inst.operands {
                let whole = if operand.role.writes() { to } else { from };
                operand.part = Part { lane: whole.lane + operand.part.lane, lanes: operand.part.lanes, ..whole };
            }
            inst.origin = Origin::Added(if mover.from == mover.to { Reason::Lifetime } else { Reason::Crossing });
            inst.cycle = (hop.time - self.start) as u32;
            inst.alternative = period.ways(mover.class)[usize::from(way)].alternative;
            inst
        })
    }

    /// The moves that stand in for the iteration before the first, and fill the replicas of invariants.
    fn entry(&self) -> Vec<Move> {
        let body = self.layout.period.body;
        let mut lanes = BTreeSet::new();
        for (read, tap) in body.reads.iter().zip(&self.layout.taps) {
            let Some(place) =
                tap.map(|holder| (read.web, holder)).filter(|place| self.packing.lives.contains_key(place))
            else {
                continue;
            };
            let lane = |part: Part, offset: u8| Part { lane: part.lane + offset, lanes: 1, ..part };
            let unwritten =
                (0..).zip(&read.sources).filter(|(_, source)| source.is_none_or(|source| source.distance > 0));
            lanes.extend(
                unwritten
                    .map(|(offset, _)| (lane(self.name(place, read.part, -1), offset), lane(read.initial, offset))),
            );
        }
        let follows = |run: Part, next: Part| run.value == next.value && run.range().end == next.lane;
        let mut moves: Vec<Move> = Vec::new();
        for (to, from) in lanes {
            match moves.last_mut() {
                Some(last) if follows(last.to, to) && follows(last.from, from) => {
                    (last.to.lanes, last.from.lanes) = (last.to.lanes + 1, last.from.lanes + 1);
                }
                _ => moves.push(Move { to, from }),
            }
        }
        moves
    }

    fn exits(&self, turn: i32) -> Vec<Move> {
        let exits = self.layout.period.body.exits.iter();
        exits.map(|exit| Move { to: exit.to, from: self.name((exit.web, Holder::Home), exit.part, turn) }).collect()
    }
}
