//! A partial modulo schedule that is always legal.
//!
//! To put an operation somewhere is to evict whatever stands in its way, and to connect its operands with those of
//! the operations that remain. It is a few flat tables, so a search tries a move on a second one.

mod copies;
mod mrt;
mod reach;
mod read_limit;
mod route;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::UnitId;
use smallvec::SmallVec;

pub(super) use self::copies::{AddedCopy, COPY, CopyId, Location};
use self::mrt::Mrt;
pub(super) use self::mrt::Owner;
use super::body::{ChainId, End, OpId, Port, ReadId, Rule, SidedEncoding, Sides, Storage};
use super::context::{Alternative, IiContext};

/// A length that no iteration reaches, and that leaves room to add times to it.
const UNLIMITED: u32 = 1 << 24;

/// When and how an operation issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Placement {
    /// It may be negative: an iteration starts with whatever comes first.
    pub time: i32,
    /// Positions among the operation's encodings, and among the alternatives of that encoding's class.
    pub encoding: u16,
    pub alternative: u16,
}

/// Why an operation lost its place, or could not have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conflict {
    /// Another needed this unit, or an issue slot or a read port.
    Resource(Option<UnitId>),
    /// It was too early, too late or on the wrong side for another.
    Dependence,
    /// No copies could bring this value to it, or from it.
    Route(ChainId),
}

pub(super) type Evicted = SmallVec<[(OpId, Conflict); 8]>;

#[derive(Clone)]
pub(super) struct PartialSchedule<'a> {
    pub context: &'a IiContext<'a>,
    /// The most cycles from the first issue to the last, inclusive.
    pub max_length: i32,
    pub placements: IndexVec<OpId, Option<Placement>>,
    /// What each read takes its value from, once both ends are placed.
    pub locations: IndexVec<ReadId, Option<Location>>,
    pub copies: IndexVec<CopyId, Option<AddedCopy>>,
    mrt: Mrt<'a>,
    /// The reads that lost their location during a move.
    loose: Vec<ReadId>,
}

impl<'a> PartialSchedule<'a> {
    pub fn new(context: &'a IiContext<'a>, max_length: u32) -> Self {
        Self {
            context,
            max_length: max_length.min(UNLIMITED) as i32,
            placements: index_vec![None; context.body.ops.len()],
            locations: index_vec![None; context.body.reads.len()],
            copies: IndexVec::new(),
            mrt: Mrt::modulo(context.body.machine, context.interval),
            loose: Vec::new(),
        }
    }

    /// Becomes the same as `other`, which has the same context, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        // The two differ in a few bookings, so changing those is far quicker than copying the table of a long interval.
        for (op, &theirs) in other.placements.iter_enumerated() {
            let ours = std::mem::replace(&mut self.placements[op], theirs);
            for (placement, sign) in [(ours, -1), (theirs, 1)].into_iter().filter(|_| ours != theirs) {
                if let Some(placement) = placement {
                    self.book_op(op, placement, sign);
                }
            }
        }
        for id in (0..self.copies.len().max(other.copies.len())).map(CopyId::new) {
            let [ours, theirs] = [&self.copies, &other.copies].map(|copies| copies.get(id).copied().flatten());
            for (copy, sign) in [(ours, -1), (theirs, 1)].into_iter().filter(|_| ours != theirs) {
                if let Some(copy) = copy {
                    self.book_copy(id, copy, sign);
                }
            }
        }
        self.max_length = other.max_length;
        self.locations.raw.copy_from_slice(&other.locations.raw);
        self.copies.raw.clone_from(&other.copies.raw);
    }

    pub fn placed(&self) -> impl Iterator<Item = (OpId, Placement)> + Clone {
        self.placements.iter_enumerated().filter_map(|(op, placement)| Some((op, (*placement)?)))
    }

    #[inline]
    pub fn encoding(&self, op: OpId, placement: Placement) -> &'a SidedEncoding {
        &self.context.body.ops[op].encodings[usize::from(placement.encoding)]
    }

    #[inline]
    pub fn alternative(&self, op: OpId, placement: Placement) -> &'a Alternative<'a> {
        &self.context.alternatives(self.encoding(op, placement).class)[usize::from(placement.alternative)]
    }

    /// The time, the port and the sides of an operand, if its operation is placed.
    #[inline]
    pub fn locate(&self, end: End) -> Option<(i32, Port, Sides)> {
        let placement = self.placements[end.op]?;
        let encoding = self.encoding(end.op, placement);
        Some((placement.time, encoding.ports[end.operand], encoding.sides[end.operand]))
    }

    /// The latest that the iteration can start, and the earliest that it can end, given what is placed.
    pub fn extent(&self) -> Option<(i32, i32)> {
        let ops = self
            .placed()
            .map(|(op, placement)| (placement.time - self.context.asap[op], placement.time + self.context.height[op]));
        let copies = self.copies.iter().flatten().map(|copy| (copy.time, copy.time));
        ops.chain(copies).reduce(|(first, last), (start, end)| (first.min(start), last.max(end)))
    }

    /// The times that `other`, placed at `time`, leaves to `op` through any path of dependences, and through the
    /// limit on an iteration's length.
    #[inline]
    pub fn allowed(&self, op: OpId, other: OpId, time: i32) -> (i32, i32) {
        let context = self.context;
        let gap = |from: OpId, to: OpId| {
            context.min_dist(from, to).max(context.asap[to] + context.height[from] + 1 - self.max_length)
        };
        (time + gap(other, op), time - gap(op, other))
    }

    /// Visits the neighbours that `op` is at odds with where it stands, now that its encoding is known.
    #[inline]
    pub fn clashes(&self, op: OpId, mut visit: impl FnMut(OpId)) {
        let (context, body) = (self.context, self.context.body);
        context.count_steps(body.ops[op].edges.len() / 2);
        for edge in body.ops[op].edges.iter().map(|&edge| &body.edges[edge]) {
            let (Some(from), Some(to)) = (self.placements[edge.from.op], self.placements[edge.to.op]) else { continue };
            let latency = body.latency(edge, context.unroll, (from.encoding.into(), to.encoding.into()));
            let sides = |end: End, placement| self.encoding(end.op, placement).sides[end.operand];
            if to.time + body.distance(edge, context.unroll) * context.interval < from.time + latency
                || (edge.rule == Rule::Flow && !sides(edge.from, from).meets(sides(edge.to, to)))
            {
                visit(if edge.from.op == op { edge.to.op } else { edge.from.op });
            }
        }
        // The results of one web share a register, so they have to be on one side.
        for &(operand, web) in &body.ops[op].writes {
            let web = &body.webs[web];
            if web.writes.len() > 1 && web.storage != Storage::Machine {
                let side = |end| self.locate(end).map(|found| found.2);
                let ours = side(End { op, operand });
                for mate in web.writes.iter().filter(|&&mate| side(mate).is_some() && side(mate) != ours) {
                    visit(mate.op);
                }
            }
        }
    }

    /// Puts `op`, which is not placed, at `placement`, and lists what had to go. Where there is a choice, that is the
    /// operation of least `weight`. It fails if no eviction would help; the schedule is then spoilt.
    pub fn force(
        &mut self,
        op: OpId,
        placement: Placement,
        weight: &impl Fn(OpId) -> i32,
    ) -> Result<Evicted, Conflict> {
        debug_assert!(self.placements[op].is_none(), "{op:?} is placed already");
        let mut evicted = Evicted::new();
        self.loose.clear();
        self.context.count_steps(self.placements.len());

        // Dependences first: neighbours by the exact latency of their encodings, and all others by the longest paths.
        self.placements[op] = Some(placement);
        let mut rivals: SmallVec<[OpId; 8]> = SmallVec::new();
        self.clashes(op, |other| rivals.push(other));
        self.placements[op] = None;
        if rivals.contains(&op) {
            return Err(Conflict::Dependence);
        }
        for (other, theirs) in self.placed() {
            let (earliest, latest) = self.allowed(op, other, theirs.time);
            rivals.extend((placement.time < earliest || placement.time > latest).then_some(other));
        }
        for other in rivals {
            self.evict(other, Conflict::Dependence, &mut evicted);
        }

        // Then resources.
        self.make_room(op, placement, weight, &mut evicted)?;
        self.placements[op] = Some(placement);
        self.book_op(op, placement, 1);
        self.enforce_constraints(op, weight, &mut evicted)?;

        // Then operands. That may evict what a `presence` counted on, but it is too late to do without a copy.
        self.connect(op, weight, &mut evicted)?;
        match self.enforce_constraints(op, weight, &mut evicted)? {
            0 => Ok(evicted),
            _ => Err(Conflict::Resource(None)),
        }
    }

    /// Frees the units and an issue slot for `op` at `placement`.
    fn make_room(
        &mut self,
        op: OpId,
        placement: Placement,
        weight: &impl Fn(OpId) -> i32,
        evicted: &mut Evicted,
    ) -> Result<(), Conflict> {
        let (context, row) = (self.context, self.context.row(placement.time));
        for &cell in &self.alternative(op, placement).cells {
            match self.owner(row, cell) {
                Some(Owner::Op(other)) => self.evict(other, Conflict::Resource(Some(cell.unit)), evicted),
                Some(Owner::Copy(copy)) => self.drop_copy(copy),
                None => {}
            }
        }
        // If the row is still full, a copy goes rather than an operation: its readers can be routed again at once.
        let crowded = Conflict::Resource(None);
        while self.mrt.free_slots(row) <= 0 {
            if let Some(copy) = self.copies.position(|copy| copy.is_some_and(|copy| context.row(copy.time) == row)) {
                self.drop_copy(copy);
            } else {
                let mates = self.placed().filter(|(_, theirs)| context.row(theirs.time) == row).map(|(mate, _)| mate);
                self.evict(mates.min_by_key(|&mate| weight(mate)).ok_or(crowded)?, crowded, evicted);
            }
        }
        Ok(())
    }

    /// Takes `op` out, if it is placed, with the copies that served only it.
    fn evict(&mut self, op: OpId, conflict: Conflict, evicted: &mut Evicted) {
        let Some(placement) = self.placements[op].take() else { return };
        self.book_op(op, placement, -1);
        let ops = &self.context.body.ops;
        for &read in &ops[op].reads {
            self.release(read);
        }
        for &chain in &ops[op].chains {
            self.rip_up(chain);
        }
        evicted.push((op, conflict));
    }
}
