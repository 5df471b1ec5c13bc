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
use crate::modulo::layout::{Holder, Layout};

/// A holder, with the web whose value it holds.
pub(super) type Place = (WebId, Holder);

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
pub(super) struct Life {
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
    pub lives: BTreeMap<Place, Life>,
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

pub(super) fn pack(layout: &Layout<'_>) -> Result<Packing, Failure> {
    let (body, interval) = (layout.period.body, layout.period.interval);
    let mut lives = lives(layout);
    let needs = |life: &Life| ((life.span.1 - life.span.0) / interval + 1).clamp(1, life.turns);
    let unroll = lives.values().map(needs).max().unwrap_or(1);
    let circle = unroll * interval;

    let mut bins: Vec<Bin> = Vec::new();
    let mut order: Vec<_> = lives.values_mut().collect();
    order.sort_by_key(|life| (life.starts.len(), life.span.0 - life.span.1));
    for life in order {
        let turns = (needs(life)..unroll).find(|turns| unroll % turns == 0).unwrap_or(unroll);
        for turn in 0..turns {
            let mut rows = FixedBitSet::with_capacity(circle as usize);
            for start in (turn..unroll).step_by(turns as usize).map(|iteration| iteration * interval) {
                rows.extend(
                    (life.span.0..=life.span.1)
                        .take(circle as usize)
                        .map(|time| (start + time).rem_euclid(circle) as usize),
                );
            }
            rows.set_range(..if life.is_exclusive { circle as usize } else { 0 }, true);
            life.values.push(put(&mut bins, life, rows));
        }
    }
    colour(body, &bins)?;
    Ok(Packing { lives, shapes: bins.iter().map(|bin| bin.shape).collect(), unroll: unroll as usize })
}

/// Adds an arc of `life` to the first bin with room for it, and gives that bin's position.
fn put(bins: &mut Vec<Bin>, life: &Life, rows: FixedBitSet) -> usize {
    let shape = Shape { class: life.class, lanes: life.part.lanes, like: life.part.value, is_shared: false };
    let suits = |bin: &Bin| {
        (bin.shape.class, bin.shape.lanes) == (shape.class, shape.lanes)
            && (bin.starts - life.starts).is_empty()
            && bin.rows.is_disjoint(&rows)
            && !life.writers.iter().any(|writer| bin.writers.contains(writer))
    };
    let position = bins.iter().position(suits).unwrap_or_else(|| {
        bins.push(Bin { shape, starts: life.starts, rows: FixedBitSet::new(), writers: Vec::new() });
        bins.len() - 1
    });
    bins[position].shape.is_shared |= bins[position].shape.like != shape.like;
    bins[position].rows.union_with(&rows);
    bins[position].writers.extend(&life.writers);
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

/// The life of every place but the machine's own registers.
fn lives(layout: &Layout<'_>) -> BTreeMap<Place, Life> {
    let (period, body) = (layout.period, layout.period.body);
    let mut lives = Lives { layout, all: BTreeMap::new() };
    for (id, web) in body.webs.iter_enumerated().filter(|(_, web)| web.storage != Storage::Machine) {
        for &write in &web.writes {
            let Some((time, port, side)) = layout.locate(write) else { continue };
            let place = (id, Holder::Home);
            lives.open(place, web.part, class_on(body.machine, web.class, side.first()), body.turns(id, period.unroll));
            lives.write(place, time, port, Some(write));
        }
    }
    let hops = || {
        layout.hops.iter_enumerated().filter_map(|(id, hop)| Some((id, hop.as_ref()?, &body.nets[hop.as_ref()?.net])))
    };
    for (id, hop, net) in hops() {
        let (place, mover) = ((net.web, Holder::Hop(id)), layout.mover(hop));
        lives.open(place, net.part, class_on(body.machine, net.class, mover.to.first()), period.unroll);
        lives.write(place, hop.time, mover.write, None);
    }
    hops().for_each(|(_, hop, net)| lives.read((net.web, hop.from), hop.time, layout.mover(hop).read));
    for (read, tap) in body.reads.iter().zip(&layout.taps) {
        let (Some(holder), Some((time, port, _))) = (*tap, layout.locate(read.at)) else { continue };
        let (place, web) = ((read.web, holder), &body.webs[read.web]);
        if web.writes.is_empty() && web.storage != Storage::Machine {
            let sides = if let Holder::Replica(side) = holder {
                Sides::only(side)
            } else {
                layout.locate(read.at).map_or(Sides::all(body.machine), |found| found.2)
            };
            lives.open(place, web.part, class_on(body.machine, web.class, sides.first()), 1);
        }
        lives.read(place, time + read.distance() * period.interval, port);
        lives.constrain(place, read.at, read.part);
        if read.sources.iter().any(|source| source.is_none_or(|source| source.distance > 0)) {
            lives.reserve(place);
        }
    }
    body.exits.iter().for_each(|exit| lives.reserve((exit.web, Holder::Home)));
    lives.all
}

struct Lives<'a> {
    layout: &'a Layout<'a>,
    all: BTreeMap<Place, Life>,
}

impl Lives<'_> {
    fn open(&mut self, place: Place, part: Part, class: RegClassId, turns: i32) {
        let (starts, span) = (self.layout.period.body.machine[class].starts, (i32::MAX / 4, i32::MIN / 4));
        let life =
            Life { part, values: Vec::new(), class, starts, span, turns, is_exclusive: false, writers: Vec::new() };
        self.all.entry(place).or_insert(life);
    }

    /// A register is taken from when its value lands, unless hardware or an interrupt may make that happen sooner.
    fn write(&mut self, place: Place, time: i32, port: Port, end: Option<End>) {
        let body = self.layout.period.body;
        let timing = body.ports.timing(port);
        let waits = body.machine.is_exposed()
            && body.mode == Mode::Pipelined
            && !end.is_some_and(|end| body.operand(end).is_early);
        self.occupy(place, time + if waits { timing.first_ready.into() } else { 0 }, time + i32::from(timing.ready));
        if let Some((end, life)) = end.zip(self.all.get_mut(&place)) {
            life.writers.push(end.op);
            self.constrain(place, end, body.operand(end).part);
        }
    }

    fn read(&mut self, place: Place, time: i32, port: Port) {
        self.occupy(place, time, time + i32::from(self.layout.period.body.ports.timing(port).last_read));
    }

    fn occupy(&mut self, place: Place, first: i32, last: i32) {
        self.all.entry(place).and_modify(|life| life.span = (life.span.0.min(first), life.span.1.max(last)));
    }

    fn reserve(&mut self, place: Place) {
        self.all.entry(place).and_modify(|life| life.is_exclusive = true);
    }

    /// Keeps `place` to the registers in which `end` can name its lanes `part`.
    fn constrain(&mut self, place: Place, end: End, part: Part) {
        let (layout, body) = (self.layout, self.layout.period.body);
        let variant = layout.spots[end.op]
            .and_then(|spot| body.ops[end.op].inst.variants().get(layout.encoding(end.op, spot).variant));
        let class =
            variant.and_then(|variant| variant.operands.get(end.operand)).map_or(body.operand(end).class, |own| own.1);
        if let Some((class, life)) = class.zip(self.all.get_mut(&place)) {
            life.starts &= body.machine[class].starts.shifted_down(part.lane - life.part.lane);
        }
    }
}
