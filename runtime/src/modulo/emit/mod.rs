//! Turns a schedule in which every operation is placed into a [`Kernel`].

mod registers;

use std::collections::BTreeSet;

use self::registers::{Packing, Shape, WebLocation};
use super::body::OpId;
use super::partial::{AddedCopy, CopyId, Location, PartialSchedule};
use super::{Failure, Kernel, Move};
use crate::code::{Function, Inst, Origin, Part, Reason, Value};

/// The most iterations in an unrolled kernel, whatever a caller asks. No register file has room for more.
pub(super) const MAX_UNROLL: u32 = 32;

/// A kernel whose values do not exist yet. They are numbered on from the function's last.
pub(super) struct PendingKernel {
    kernel: Kernel,
    shapes: Vec<Shape>,
}

impl std::ops::Deref for PendingKernel {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.kernel
    }
}

impl PendingKernel {
    /// Adds its values to `function`, which must have got no others since it was made.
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

/// The kernel of `partial`, unless it is too long or needs too many registers.
pub(super) fn kernel(partial: &PartialSchedule<'_>) -> Result<PendingKernel, Failure> {
    let (context, body) = (partial.context, partial.context.body);
    let (first, last) = partial
        .placed()
        .fold((i32::MAX, i32::MIN), |all, (_, placement)| (all.0.min(placement.time), all.1.max(placement.time)));
    let last = partial.copies.iter().flatten().fold(last, |last, copy| last.max(copy.time));
    // A pin counts rows from the kernel's start, so with one the iteration has to start in row 0.
    let is_pinned = body.ops.iter().any(|op| op.before_end.is_some());
    let start = if is_pinned { first - context.row(first) } else { first };
    if last - start >= partial.max_length {
        return Err(Failure::Length);
    }
    debug_assert!(partial.locations.iter().all(Option::is_some), "every read is connected");
    let emitter = Emitter { partial, packing: registers::pack(partial)?, start };
    let turns = || 0..emitter.packing.unroll as i32;
    let mut kernel = Kernel {
        interval: context.interval as u32,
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
    Ok(PendingKernel { kernel, shapes: emitter.packing.shapes })
}

struct Emitter<'a> {
    partial: &'a PartialSchedule<'a>,
    packing: Packing,
    /// The time that becomes cycle 0.
    start: i32,
}

impl Emitter<'_> {
    fn value(&self, index: usize) -> Value {
        self.partial.context.body.function.values.next_idx() + index
    }

    /// Where `place` keeps the lanes `part` that iteration `turn` makes.
    fn name(&self, place: WebLocation, part: Part, turn: i32) -> Part {
        let Some(range) = self.packing.ranges.get(&place) else { return part };
        let value = self.value(range.values[turn.rem_euclid(range.values.len() as i32) as usize]);
        Part { value, lane: part.lane - range.part.lane, lanes: part.lanes }
    }

    /// The instructions of an iteration in order of issue, each with its position in the request.
    fn iteration(&self, turn: i32) -> Vec<(Inst, Option<usize>)> {
        let (partial, body) = (self.partial, self.partial.context.body);
        let mut insts = Vec::new();
        for op in body.ops.indices() {
            insts.extend(self.operation(op, turn).map(|inst| (inst, body.ops[op].position)));
            for &chain in &body.ops[op].chains {
                // Each result is followed by its copies, every one after that which it reads.
                let mut locations = vec![Location::Home];
                while let Some(from) = locations.pop() {
                    for (id, copy) in partial.copies.iter_enumerated() {
                        let Some(copy) = copy.filter(|copy| (copy.chain, copy.from) == (chain, from)) else { continue };
                        insts.extend(self.copies(id, copy, turn).map(|inst| (inst, None)));
                        locations.push(Location::Copy(id));
                    }
                }
            }
        }
        insts.sort_by_key(|(inst, _)| inst.cycle);
        insts
    }

    fn operation(&self, op: OpId, turn: i32) -> Option<Inst> {
        let (partial, body) = (self.partial, self.partial.context.body);
        let (placement, source) = (partial.placements[op]?, &body.ops[op]);
        let mut inst = source.inst.clone();
        inst.select(partial.encoding(op, placement).variant);
        (inst.cycle, inst.alternative) =
            ((placement.time - self.start) as u32, partial.alternative(op, placement).position);
        for &id in &source.reads {
            let read = &body.reads[id];
            inst.operands[read.at.operand].part =
                self.name((read.web, partial.locations[id]?), read.part, turn - read.distance());
        }
        for &(operand, web) in &source.writes {
            inst.operands[operand].part = self.name((web, Location::Home), source.inst.operands[operand].part, turn);
        }
        Some(inst)
    }

    fn copies(&self, id: CopyId, copy: AddedCopy, turn: i32) -> impl Iterator<Item = Inst> {
        let (context, template) = (self.partial.context, self.partial.template(&copy));
        let chain = &context.body.chains[copy.chain];
        let [from, to] =
            [copy.from, Location::Copy(id)].map(|location| self.name((chain.web, location), chain.part, turn));
        template.insts.iter().zip(self.partial.alternatives_of(copy)).map(move |(model, alternative)| {
            let mut inst = model.clone();
            for operand in &mut inst.operands {
                let whole = if operand.role.writes() { to } else { from };
                operand.part = Part { lane: whole.lane + operand.part.lane, lanes: operand.part.lanes, ..whole };
            }
            inst.origin = Origin::Added(if template.from == template.to { Reason::Lifetime } else { Reason::Crossing });
            inst.cycle = (copy.time - self.start) as u32;
            inst.alternative = alternative.position;
            inst
        })
    }

    /// The moves that stand in for the iteration before the first, and fill the replicas of invariants.
    fn entry(&self) -> Vec<Move> {
        let body = self.partial.context.body;
        let mut lanes = BTreeSet::new();
        for (read, location) in body.reads.iter().zip(&self.partial.locations) {
            let Some(place) =
                location.map(|location| (read.web, location)).filter(|place| self.packing.ranges.contains_key(place))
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
        // Join neighbouring lanes into one move.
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
        let exits = self.partial.context.body.exits.iter();
        exits.map(|exit| Move { to: exit.to, from: self.name((exit.web, Location::Home), exit.part, turn) }).collect()
    }
}
