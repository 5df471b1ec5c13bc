//! What one instruction does to symbols. When its operands are read and its results land is the caller's business.

use pipewright_mdl::{Formula, Node, RegSet};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::effects::Effect;
use super::path::{Halt, Path};
use super::store::{Place, Store};
use super::terms::{Condition, Kind, Term, TermList, Terms};
use crate::code::{Access, BlockId, Flow, Function, Inst, InstId, Origin, Reason, Role, Space, Test};

/// One program on its way from an anchor.
pub(super) struct Run<'a> {
    pub function: &'a Function<'a>,
    pub store: Store,
    pub effects: Vec<Effect<'a>>,
    /// The blocks that the result has entered, in order.
    pub trail: Vec<BlockId>,
    anchor: BlockId,
    occurrences: FxHashMap<(InstId, Term), u32>,
    /// Each load that is sure to find what an earlier one did, with the first of them. An unrolled loop may issue
    /// such loads in any order. The source works this out, and the result is told.
    repeats: FxHashMap<Term, Term>,
    is_told: bool,
}

/// What the two runs of a path share.
pub(super) struct Context<'c> {
    pub terms: &'c mut Terms,
    pub path: &'c mut Path,
    /// The instructions of the source that are in no loop of one block, and so cannot be pipelined.
    pub unlooped: &'c FxHashSet<InstId>,
    /// Whether a branch on flags is taken to test the numbers that were compared.
    pub reads_flags: bool,
}

/// Whether an instruction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runs {
    Never,
    Always,
    If(Condition),
}

/// Where and when an instruction runs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub block: u32,
    pub cycle: u32,
    /// Effects with a lower time happen first.
    pub time: u64,
}

/// A lane that an instruction writes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    /// The operand's position, or `None` for a slot of the frame.
    pub operand: Option<usize>,
    pub place: Place,
    pub term: Term,
    pub guard: Option<Condition>,
}

/// How a run left the function.
#[derive(Clone, Debug)]
pub(super) struct Exit<'a> {
    /// `None` if it ran off the last block.
    pub inst: Option<&'a Inst>,
    pub operands: TermList,
}

/// Where a run ended.
#[derive(Clone, Debug)]
pub(super) enum End<'a> {
    Anchor(BlockId),
    Exit(Exit<'a>),
}

impl Runs {
    pub fn guard(self) -> Option<Condition> {
        if let Self::If(condition) = self { Some(condition) } else { None }
    }
}

impl Context<'_> {
    /// Whether `inst` runs, given its `operands`. For a branch or a return the path has to settle that.
    pub fn runs(&mut self, inst: &Inst, operands: &[Term]) -> Result<Runs, Halt> {
        for condition in self.conditions(inst, operands) {
            match self.path.decide(condition, self.terms) {
                Some(true) => {}
                Some(false) => return Ok(Runs::Never),
                None if inst.is_terminator() => return Err(Halt::Undecided(condition.term)),
                None => return Ok(Runs::If(condition)),
            }
        }
        Ok(Runs::Always)
    }

    /// What must be met for `inst` to run: its guard, and a branch's own test.
    pub fn conditions(&mut self, inst: &Inst, operands: &[Term]) -> SmallVec<[Condition; 2]> {
        let mut conditions = SmallVec::new();
        let own = if let Flow::Branch { condition, .. } = &inst.flow { condition.as_ref() } else { None };
        if inst.guard.is_none() && own.is_none() {
            return conditions;
        }
        let operands: TermList = operands.iter().map(|&term| self.path.seen(term, None, self.terms)).collect();
        if self.reads_flags
            && inst.is_if_unequal
            && matches!(inst.flow, Flow::Branch { .. })
            && let Some(&difference) = operands.iter().find_map(|flags| self.terms.differences.get(flags))
        {
            return smallvec::smallvec![self.terms.condition(difference, true)];
        }
        if let Some(guard) = inst.guard {
            let tested = inst.operands.iter().zip(&operands).filter(|(operand, _)| operand.role == Role::Guard);
            let tested: TermList = tested.map(|(_, &term)| term).collect();
            let term = match guard.test {
                Test::NonZero => self.terms.pack(&tested),
                Test::Code(code) => self.terms.node(Kind::Test(code), &tested),
            };
            conditions.push(self.terms.condition(term, !guard.negated));
        }
        if let Some(term) = own.and_then(|formula| self.evaluate(formula, &operands)) {
            conditions.push(self.terms.condition(term, true));
        }
        conditions
    }

    fn evaluate(&mut self, formula: &Formula, operands: &[Term]) -> Option<Term> {
        formula.fold(|node| match node {
            Node::Operand(position) => operands.get(usize::from(position)).copied(),
            Node::Constant(number) => Some(self.terms.constant(number)),
            Node::Apply(operator, left, right) => Some(self.terms.apply(operator, left, right)),
        })
    }

    /// One term for the `lanes` of an operand, as an instruction under `guard` sees them.
    pub fn operand(&mut self, lanes: &[Term], guard: Option<Condition>) -> Term {
        let lanes: TermList = lanes.iter().map(|&lane| self.path.seen(lane, guard, self.terms)).collect();
        self.terms.pack(&lanes)
    }
}

impl<'a> Run<'a> {
    pub fn new(function: &'a Function<'a>, anchor: BlockId, store: Store) -> Self {
        let (occurrences, repeats) = Default::default();
        Self { function, store, effects: Vec::new(), trail: Vec::new(), anchor, occurrences, repeats, is_told: false }
    }

    /// This run, as one whose effects will be compared with those of `source`.
    pub fn following(self, source: &Self) -> Self {
        Self { repeats: source.repeats.clone(), is_told: true, ..self }
    }

    /// What the operands of `inst` hold now. Those that it does not read are zero.
    pub fn operands(&mut self, inst: &Inst, context: &mut Context<'_>) -> TermList {
        let read = |operand: &crate::code::Operand| {
            if !reads(operand.role) {
                return Term::ZERO;
            }
            let lanes: TermList =
                Place::of(self.function, operand.part).map(|place| self.store.get(place, context.terms)).collect();
            context.terms.pack(&lanes)
        };
        inst.operands.iter().map(read).collect()
    }

    /// Runs `inst` on `operands`: records its effect, and returns what it writes.
    pub fn execute(
        &mut self,
        inst: &'a Inst,
        operands: &[Term],
        guard: Option<Condition>,
        moment: Moment,
        context: &mut Context<'_>,
    ) -> SmallVec<[Write; 4]> {
        let see = |(operand, &term): (&crate::code::Operand, &Term)| {
            let lanes =
                if reads(operand.role) { context.terms.unpack(term, operand.part.lanes) } else { TermList::new() };
            if lanes.is_empty() { Term::ZERO } else { context.operand(&lanes, guard) }
        };
        let (unguarded, operands): (_, TermList) = (operands, inst.operands.iter().zip(operands).map(see).collect());
        let address = inst.memory.as_ref().and_then(|access| context.evaluate(access.address.as_ref()?, &operands));
        let mut writes = SmallVec::new();
        let mut write =
            |operand: Option<usize>, place: Place, term: Term| writes.push(Write { operand, place, term, guard });

        for (position, formula) in &inst.results {
            let Some(operand) = inst.operands.get(usize::from(*position)) else { continue };
            let term = context.evaluate(formula, &operands).unwrap_or_else(|| self.store.junk(context.terms));
            // A large constant may be loaded, or built in steps. Within a loop it may be a counter that has grown, which
            // the result is free to compute in another way.
            let is_built = inst.source().is_some_and(|id| context.unlooped.contains(&id)) && !operands.contains(&term);
            let term = if is_built || formula.operands().next().is_none() { context.terms.literal(term) } else { term };
            let lanes = context.terms.unpack(term, operand.part.lanes);
            Place::of(self.function, operand.part)
                .zip(lanes)
                .for_each(|(place, lane)| write(Some((*position).into()), place, lane));
        }
        match (&inst.memory, address) {
            (Some(access), Some(address)) if access.space == Space::Frame => {
                self.transfer(inst, access, address, &operands, context.terms, write);
            }
            _ => {
                let mut inputs: TermList = data(inst).map(|position| operands[position]).collect();
                let formula =
                    inst.memory.as_ref().and_then(|access| access.address.as_ref()).filter(|_| guard.is_some());
                let addresses = [address, formula.and_then(|formula| context.evaluate(formula, unguarded))];
                if let Some(effect) = self.record(inst, addresses, &inputs, guard, moment, context) {
                    inputs.push(effect);
                }
                for (rank, position) in opaque_results(inst).enumerate() {
                    let term = match inst.origin {
                        Origin::Source(id) => context.terms.node(Kind::Result(id, rank as u8), &inputs),
                        Origin::Added(_) => self.store.junk(context.terms),
                    };
                    if let Some(formula) = inst.difference.as_ref().filter(|_| context.reads_flags)
                        && let Some(difference) = context.evaluate(formula, &operands)
                    {
                        context.terms.differences.insert(term, difference);
                    }
                    let part = inst.operands[position].part;
                    let lanes = context.terms.unpack(term, part.lanes);
                    Place::of(self.function, part)
                        .zip(lanes)
                        .for_each(|(place, lane)| write(Some(position), place, lane));
                }
            }
        }
        writes
    }

    /// Moves whole lanes between registers and the frame.
    fn transfer(
        &mut self,
        inst: &Inst,
        access: &Access,
        mut address: Term,
        operands: &[Term],
        terms: &mut Terms,
        mut write: impl FnMut(Option<usize>, Place, Term),
    ) {
        let moved: SmallVec<[usize; 4]> =
            if access.is_store { data(inst).collect() } else { opaque_results(inst).collect() };
        let bytes: u32 =
            moved.iter().map(|&position| u32::from(frame_bytes(self.function, &inst.operands[position]))).sum();
        let is_whole = bytes == access.bytes.into();
        if access.is_store && !is_whole {
            return write(None, Place::Slot(address, access.bytes), self.store.junk(terms));
        }
        for position in moved {
            let part = inst.operands[position].part;
            let size = frame_bytes(self.function, &inst.operands[position]) / u16::from(part.lanes.max(1));
            let stored = if access.is_store { terms.unpack(operands[position], part.lanes) } else { TermList::new() };
            for (lane, place) in Place::of(self.function, part).enumerate() {
                let slot = Place::Slot(address, size);
                match stored.get(lane) {
                    Some(&term) => write(None, slot, term),
                    None if is_whole => write(Some(position), place, self.store.get(slot, terms)),
                    None => write(Some(position), place, self.store.junk(terms)),
                }
                address = terms.plus(address, size.into());
            }
        }
    }

    /// Notes the effect of `inst`, if it has one, and returns the term that stands for what it finds.
    fn record(
        &mut self,
        inst: &'a Inst,
        addresses: [Option<Term>; 2],
        inputs: &[Term],
        guard: Option<Condition>,
        moment: Moment,
        context: &mut Context<'_>,
    ) -> Option<Term> {
        let [address, unguarded_address] = addresses.map(|address| {
            let address = context.path.canonical(address?, context.terms);
            Some(context.terms.linear(address))
        });
        let is_constant = |access: &Access| access.space == Space::Constant && !access.is_store;
        // A barrier that the frame adds only holds its instruction in place.
        let is_barrier = (matches!(inst.flow, Flow::Barrier | Flow::Call(_))
            && inst.origin != Origin::Added(Reason::Frame))
            || (inst.flow == Flow::Continue && self.function.moves_stack(inst));
        if !is_barrier && inst.memory.as_ref().is_none_or(is_constant) {
            return address;
        }
        let mut is_repeated = false;
        let name = match inst.origin {
            Origin::Source(id) => {
                let at = address.unwrap_or(Term::ZERO);
                let seen = self.occurrences.entry((id, at)).or_default();
                *seen += 1;
                is_repeated = *seen > 1;
                context.terms.node(Kind::Effect(self.anchor, id, *seen), &[at])
            }
            Origin::Added(_) => self.store.junk(context.terms),
        };
        let inputs = TermList::from_slice(inputs);
        let effect = Effect { inst, name, address, unguarded_address, inputs, guard, moment, is_barrier };
        if is_repeated
            && !self.is_told
            && let Some(earlier) = effect.same_load(&self.effects, &self.function.aliasing, context)
        {
            self.repeats.insert(name, self.first_of(earlier));
        }
        self.effects.push(effect);
        Some(self.first_of(name))
    }

    fn first_of(&self, name: Term) -> Term {
        self.repeats.get(&name).copied().unwrap_or(name)
    }

    /// Lets a result land. An interrupt may follow, and overwrite whatever the frame then has below the stack pointer.
    pub fn land(&mut self, write: Write, terms: &mut Terms) {
        let term = write.guard.map_or(write.term, |guard| {
            let old = self.store.get(write.place, terms);
            terms.select(guard, write.term, old)
        });
        self.store.set(write.place, term, terms);
        if let Some(stack) = self.function.stack.map(|stack| Place::Unit(stack.first))
            && (write.place == stack || matches!(write.place, Place::Slot(..)))
        {
            let top = self.store.get(stack, terms);
            self.store.destroy_below(top, terms);
        }
    }

    /// Destroys what a callee may.
    pub fn clobber(&mut self, units: RegSet, terms: &mut Terms) {
        for unit in units.iter() {
            let junk = self.store.junk(terms);
            self.store.set(Place::Unit(unit), junk, terms);
        }
    }

    /// Runs `inst` with every result landing at once.
    pub fn complete(
        &mut self,
        inst: &'a Inst,
        operands: &[Term],
        guard: Option<Condition>,
        moment: Moment,
        context: &mut Context<'_>,
    ) {
        let writes = self.execute(inst, operands, guard, moment, context);
        let mut destroyed = if let Flow::Call(units) = &inst.flow { **units } else { RegSet::EMPTY };
        for write in writes {
            self.land(write, context.terms);
            if let Place::Unit(unit) = write.place {
                destroyed = destroyed - RegSet::from_iter([unit]);
            }
        }
        self.clobber(destroyed, context.terms);
    }
}

/// The bytes that stand for all of `operand` in the frame. Of some registers a function has to preserve only a low part.
fn frame_bytes(function: &Function<'_>, operand: &crate::code::Operand) -> u16 {
    let shown = operand.class.and_then(|class| function.machine[class].low_bits);
    let is_kept_part = |abi: &&pipewright_mdl::Abi| {
        shown == Some(abi.part_bits)
            && function.register(operand.part).is_some_and(|own| abi.partly_preserved.contains(own.first))
    };
    function
        .machine
        .isa
        .abi
        .as_ref()
        .filter(is_kept_part)
        .map_or_else(|| function.bytes(operand.part), |abi| abi.part_bits / 8)
}

/// Whether an instruction computes with an operand in this role.
pub(super) fn reads(role: Role) -> bool {
    matches!(role, Role::Read | Role::Guard | Role::Modify)
}

/// The operands on which opaque results and effects depend. An access is free to reach its address in any way.
fn data(inst: &Inst) -> impl Iterator<Item = usize> + '_ {
    let addresses = move |position: usize| {
        let Some(address) = inst.memory.as_ref().and_then(|access| access.address.as_ref()) else { return false };
        let formulas = inst.results.iter().map(|(_, formula)| formula).chain([address]);
        formulas.flat_map(Formula::operands).any(|mentioned| usize::from(mentioned) == position)
    };
    let is_data = move |&position: &usize| {
        matches!(inst.operands[position].role, Role::Read | Role::Modify) && !addresses(position)
    };
    (0..inst.operands.len()).filter(is_data)
}

fn opaque_results(inst: &Inst) -> impl Iterator<Item = usize> + '_ {
    (0..inst.operands.len())
        .filter(|&position| inst.operands[position].role.writes() && inst.result(position).is_none())
}
