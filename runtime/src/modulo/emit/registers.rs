//! Packs a kernel's lifetimes into as few values as it can, and makes sure that registers exist for them.
//!
//! A lifetime is an arc on the circle of the kernel's rows. Arcs that do not meet can share a register; one that is
//! longer than the interval takes several in turn.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use pipewright_mdl::{RegClassId, RegSet, Register};

use crate::code::{Part, Value};
use crate::graph::Mode;
use crate::machine::sides::class_on;
use crate::modulo::Failure;
use crate::modulo::body::{Body, End, OpId, Port, Sides, Storage, WebId};
use crate::modulo::partial::{Location, PartialSchedule};

/// A location, with the web whose value it holds.
pub(super) type WebLocation = (WebId, Location);

/// A value that the kernel needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub class: RegClassId,
    pub lanes: u8,
    /// A value of the loop that it holds.
    pub like: Value,
    /// Whether it holds other variables too, and so goes by the name of none.
    pub is_shared: bool,
}

/// The time for which a place is occupied, and what is asked of its register.
pub(super) struct LiveRange {
    /// The lanes of the web's variable that it holds.
    pub part: Part,
    /// The positions in [`Packing::shapes`] of the values that iterations use in turn.
    pub values: Vec<usize>,
    class: RegClassId,
    starts: RegSet,
    /// The first and the last cycle.
    span: (i32, i32),
    /// The most registers that can take turns.
    turns: i32,
    /// Whether it holds something before the loop or after it, so that it can share with nothing.
    is_exclusive: bool,
    writers: Vec<OpId>,
}

pub(super) struct Packing {
    pub ranges: BTreeMap<WebLocation, LiveRange>,
    pub shapes: Vec<Shape>,
    pub unroll: usize,
}

/// Lifetimes that share a register.
struct Bin {
    shape: Shape,
    starts: RegSet,
    rows: FixedBitSet,
    writers: Vec<OpId>,
}

/// Gives each live range the values that it takes in turn, and fails if the machine has too few registers for them.
pub(super) fn pack(partial: &PartialSchedule<'_>) -> Result<Packing, Failure> {
    let (body, interval) = (partial.context.body, partial.context.interval);
    let mut ranges = ranges(partial);
    // Modulo variable expansion: the longest range decides how many iterations pass before the registers repeat.
    let needs = |range: &LiveRange| ((range.span.1 - range.span.0) / interval + 1).clamp(1, range.turns);
    let unroll = ranges.values().map(needs).max().unwrap_or(1);
    let circle = unroll * interval;

    // First fit, starting with the ranges that have the fewest registers to choose from, and then the longest.
    let mut bins: Vec<Bin> = Vec::new();
    let mut order: Vec<_> = ranges.values_mut().collect();
    order.sort_by_key(|range| (range.starts.len(), range.span.0 - range.span.1));
    for range in order {
        // The registers that take turns must divide the unrolled kernel evenly.
        let turns = (needs(range)..unroll).find(|turns| unroll % turns == 0).unwrap_or(unroll);
        for turn in 0..turns {
            let mut rows = FixedBitSet::with_capacity(circle as usize);
            for start in (turn..unroll).step_by(turns as usize).map(|iteration| iteration * interval) {
                rows.extend(
                    (range.span.0..=range.span.1)
                        .take(circle as usize)
                        .map(|time| (start + time).rem_euclid(circle) as usize),
                );
            }
            rows.set_range(..if range.is_exclusive { circle as usize } else { 0 }, true);
            range.values.push(put(&mut bins, range, rows));
        }
    }
    colour(body, &bins)?;
    Ok(Packing { ranges, shapes: bins.iter().map(|bin| bin.shape).collect(), unroll: unroll as usize })
}

/// Adds an arc of `range` to the first bin with room for it, and gives that bin's position.
fn put(bins: &mut Vec<Bin>, range: &LiveRange, rows: FixedBitSet) -> usize {
    let shape = Shape { class: range.class, lanes: range.part.lanes, like: range.part.value, is_shared: false };
    let suits = |bin: &Bin| {
        (bin.shape.class, bin.shape.lanes) == (shape.class, shape.lanes)
            && (bin.starts - range.starts).is_empty()
            && bin.rows.is_disjoint(&rows)
            && !range.writers.iter().any(|writer| bin.writers.contains(writer))
    };
    let position = bins.iter().position(suits).unwrap_or_else(|| {
        bins.push(Bin { shape, starts: range.starts, rows: FixedBitSet::new(), writers: Vec::new() });
        bins.len() - 1
    });
    bins[position].shape.is_shared |= bins[position].shape.like != shape.like;
    bins[position].rows.union_with(&rows);
    bins[position].writers.extend(&range.writers);
    position
}

/// Hands out registers to see whether there are enough: first to those with the least choice, and from the top, since
/// the small classes tend to lie at the bottom.
fn colour(body: &Body<'_>, bins: &[Bin]) -> Result<(), Failure> {
    let named = body.ends().filter_map(|end| body.function.register(body.operand(end).part));
    let mut free = body.registers - named.flat_map(Register::units).collect();
    let mut order: Vec<_> = bins.iter().collect();
    order.sort_by_key(|bin| bin.starts.len());
    for bin in order {
        let starts = (0..bin.shape.lanes).fold(bin.starts, |starts, lane| starts & free.shifted_down(lane));
        let first = starts.iter().last().ok_or(Failure::Registers(bin.shape.class))?;
        free = free - Register { first, lanes: bin.shape.lanes }.units().collect();
    }
    Ok(())
}

/// The live range of every location but the machine's own registers.
fn ranges(partial: &PartialSchedule<'_>) -> BTreeMap<WebLocation, LiveRange> {
    let (context, body) = (partial.context, partial.context.body);
    let mut ranges = RangeBuilder { partial, all: BTreeMap::new() };
    for (id, web) in body.webs.iter_enumerated().filter(|(_, web)| web.storage != Storage::Machine) {
        for &write in &web.writes {
            let Some((time, port, side)) = partial.locate(write) else { continue };
            let place = (id, Location::Home);
            ranges.open(
                place,
                web.part,
                class_on(body.machine, web.class, side.first()),
                body.mve_factor(id, context.unroll),
            );
            ranges.write(place, time, port, Some(write));
        }
    }
    let copies = || {
        partial
            .copies
            .iter_enumerated()
            .filter_map(|(id, copy)| Some((id, copy.as_ref()?, &body.chains[copy.as_ref()?.chain])))
    };
    for (id, copy, chain) in copies() {
        let (place, template) = ((chain.web, Location::Copy(id)), partial.template(copy));
        ranges.open(place, chain.part, class_on(body.machine, chain.class, template.to.first()), context.unroll);
        ranges.write(place, copy.time, template.write, None);
    }
    for (_, copy, chain) in copies() {
        ranges.read((chain.web, copy.from), copy.time, partial.template(copy).read);
    }
    for (read, location) in body.reads.iter().zip(&partial.locations) {
        let (Some(location), Some((time, port, _))) = (*location, partial.locate(read.at)) else { continue };
        let (place, web) = ((read.web, location), &body.webs[read.web]);
        if web.writes.is_empty() && web.storage != Storage::Machine {
            let sides = if let Location::Replica(side) = location {
                Sides::only(side)
            } else {
                partial.locate(read.at).map_or(Sides::all(body.machine), |found| found.2)
            };
            ranges.open(place, web.part, class_on(body.machine, web.class, sides.first()), 1);
        }
        ranges.read(place, time + read.distance() * context.interval, port);
        ranges.constrain(place, read.at, read.part);
        if read.sources.iter().any(|source| source.is_none_or(|source| source.distance > 0)) {
            ranges.reserve(place);
        }
    }
    for exit in &body.exits {
        ranges.reserve((exit.web, Location::Home));
    }
    ranges.all
}

struct RangeBuilder<'a> {
    partial: &'a PartialSchedule<'a>,
    all: BTreeMap<WebLocation, LiveRange>,
}

impl RangeBuilder<'_> {
    fn open(&mut self, place: WebLocation, part: Part, class: RegClassId, turns: i32) {
        let (starts, span) = (self.partial.context.body.machine[class].starts, (i32::MAX / 4, i32::MIN / 4));
        let range = LiveRange {
            part,
            values: Vec::new(),
            class,
            starts,
            span,
            turns,
            is_exclusive: false,
            writers: Vec::new(),
        };
        self.all.entry(place).or_insert(range);
    }

    /// A register is taken from when its value lands, unless hardware or an interrupt may make that happen sooner.
    fn write(&mut self, place: WebLocation, time: i32, port: Port, end: Option<End>) {
        let body = self.partial.context.body;
        let timing = body.ports.timing(port);
        let waits = body.machine.is_exposed()
            && body.mode == Mode::Pipelined
            && !end.is_some_and(|end| body.operand(end).is_early);
        self.occupy(place, time + if waits { timing.first_ready.into() } else { 0 }, time + i32::from(timing.ready));
        if let Some((end, range)) = end.zip(self.all.get_mut(&place)) {
            range.writers.push(end.op);
            self.constrain(place, end, body.operand(end).part);
        }
    }

    fn read(&mut self, place: WebLocation, time: i32, port: Port) {
        self.occupy(place, time, time + i32::from(self.partial.context.body.ports.timing(port).last_read));
    }

    fn occupy(&mut self, place: WebLocation, first: i32, last: i32) {
        self.all.entry(place).and_modify(|range| range.span = (range.span.0.min(first), range.span.1.max(last)));
    }

    fn reserve(&mut self, place: WebLocation) {
        self.all.entry(place).and_modify(|range| range.is_exclusive = true);
    }

    /// Keeps `place` to the registers in which `end` can name its lanes `part`.
    fn constrain(&mut self, place: WebLocation, end: End, part: Part) {
        let (partial, body) = (self.partial, self.partial.context.body);
        let variant = partial.placements[end.op]
            .and_then(|placement| body.ops[end.op].inst.variants().get(partial.encoding(end.op, placement).variant));
        let class = variant
            .and_then(|variant| variant.operands.get(end.operand))
            .map_or(body.operand(end).class, |&(_, class)| class);
        if let Some((class, range)) = class.zip(self.all.get_mut(&place)) {
            range.starts &= body.machine[class].starts.shifted_down(part.lane - range.part.lane);
        }
    }
}
