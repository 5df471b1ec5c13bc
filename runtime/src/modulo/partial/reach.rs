//! When and where a register has a value, when and where a reader wants it, and the gap between the two.

use super::{COPY, Location, PartialSchedule};
use crate::modulo::body::{ChainId, OpId, Port, ReadId, SidedCopy, Sides};

/// A location, with the write that fills it.
#[derive(Clone, Copy)]
pub(super) struct Def {
    /// `None` for a copy that is only being considered.
    pub location: Option<Location>,
    pub time: i32,
    pub port: Port,
    pub side: Sides,
}

/// A read, timed from the start of the iteration that makes its value.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub op: OpId,
    pub time: i32,
    pub port: Port,
    pub sides: Sides,
    pub distance: i32,
    /// The operand, unless it is a copy that reads.
    pub read: Option<ReadId>,
}

impl PartialSchedule<'_> {
    /// When and where a read happens, if its operation is placed.
    #[inline]
    pub(super) fn use_of(&self, id: ReadId) -> Option<Use> {
        let read = &self.context.body.reads[id];
        let ((time, port, sides), distance) = (self.locate(read.at)?, read.distance());
        Some(Use {
            op: read.at.op,
            time: time + distance * self.context.interval,
            port,
            sides,
            distance,
            read: Some(id),
        })
    }

    /// A copy's read. Within a cycle it comes straight after the operation whose result it copies.
    #[inline]
    pub(super) fn copy_use(&self, chain: ChainId, template: &SidedCopy, time: i32) -> Use {
        Use {
            op: self.context.body.chains[chain].write.op,
            time,
            port: template.read,
            sides: template.from,
            distance: 0,
            read: None,
        }
    }

    /// The locations of `chain`, its home first.
    #[inline]
    pub(super) fn defs(&self, chain: ChainId) -> impl Iterator<Item = Def> {
        self.context.count_steps(self.copies.len() / 8);
        let home = self.locate(self.context.body.chains[chain].write);
        let home = home.map(|(time, port, side)| Def { location: Some(Location::Home), time, port, side });
        let copies = self.copies.iter_enumerated().filter_map(move |(id, copy)| {
            let copy = copy.as_ref().filter(|copy| copy.chain == chain)?;
            Some(Def {
                location: Some(Location::Copy(id)),
                time: copy.time,
                port: self.template(copy).write,
                side: self.template(copy).to,
            })
        });
        home.into_iter().chain(copies)
    }

    /// What it would cost to bring `def` to `reader` if units were no object; `None` if there is no time for it.
    #[inline]
    pub(super) fn shortfall(&self, chain: ChainId, def: Def, reader: Use) -> Option<i32> {
        let (context, ports) = (self.context, &self.context.body.ports);
        context.count_steps(1);
        let crosses = !def.side.meets(reader.sides);
        let is_in_time = if crosses {
            let mut templates = context.templates(&context.body.chains[chain]).map(|(_, template)| template);
            templates.any(|template| {
                template.from == def.side
                    && template.to.meets(reader.sides)
                    && def.time + ports.flow(def.port, template.read) + ports.flow(template.write, reader.port)
                        <= reader.time
            })
        } else {
            def.time + ports.flow(def.port, reader.port) <= reader.time
        };
        // Each copy keeps the value for one more use of a register, and one of them can cross sides on the way. A copy is
        // priced with a guess at its units. The cycles that are missing count too, so that getting nearer always pays.
        is_in_time.then(|| {
            let late = (reader.time - self.deadline(chain, def, reader)).max(0);
            let reach = context.unroll * context.interval;
            let copies = if late == 0 { 0 } else { (late + reach - 1) / reach };
            (COPY + COPY / 2) * copies.max(crosses.into()) + late + i32::from(crosses)
        })
    }

    /// The last time at which `reader` still finds its value in `def`.
    #[inline]
    pub(super) fn deadline(&self, chain: ChainId, def: Def, reader: Use) -> i32 {
        let (context, body) = (self.context, self.context.body);
        let chain = &body.chains[chain];
        let before = |writer: OpId, time: i32, port: Port, turns: i32| {
            time + turns * context.interval
                - body.anti((reader.op, reader.port), (writer, port), turns - reader.distance)
        };
        // A copy's register is overwritten by the same copy, `unroll` iterations on.
        if def.location != Some(Location::Home) {
            let plain = def.time + context.unroll * context.interval - body.ports.anti(reader.port, def.port);
            return plain.min(before(chain.write.op, def.time, def.port, context.unroll));
        }
        // The home register is overwritten by the web's next write. If that has no time yet, assume the most room.
        let turns = body.mve_factor(chain.web, context.unroll);
        let each = chain.overwriters.iter().map(|next| match self.locate(next.write) {
            Some((time, port, _)) => before(next.write.op, time, port, if next.wraps { turns } else { 0 }),
            None => before(chain.write.op, def.time, def.port, turns),
        });
        each.min().unwrap_or(i32::MAX / 2)
    }

    /// Whether something reads the register of `chain` after it has been overwritten.
    pub(super) fn is_cut_short(&self, chain: ChainId) -> bool {
        let Some(home) = self.defs(chain).next() else { return false };
        let reads =
            self.context.body.chains[chain].reads.iter().filter(|&&read| self.locations[read] == Some(Location::Home));
        let copies = self.copies.iter().flatten().filter(|copy| copy.chain == chain && copy.from == Location::Home);
        let copies = copies.map(|copy| self.copy_use(chain, self.template(copy), copy.time));
        reads
            .filter_map(|&read| self.use_of(read))
            .chain(copies)
            .any(|reader| reader.time > self.deadline(chain, home, reader))
    }
}
