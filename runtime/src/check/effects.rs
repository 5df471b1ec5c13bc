//! Compares what the two programs did that can be seen from outside.

use pipewright_mdl::PortId;
use rustc_hash::FxHashMap;

use super::execute::{Context, Exit, Moment, Run};
use super::store::Place;
use super::terms::{Condition, Kind, Term, TermList};
use super::{Fault, Violation, hazards};
use crate::code::{Access, Aliasing, BlockId, Function, Inst, Origin, Part, Role, Space};

/// One access to memory, call, barrier or move of the stack pointer.
#[derive(Clone, Debug)]
pub(super) struct Effect<'a> {
    pub inst: &'a Inst,
    /// The same for the same effect of both programs.
    pub name: Term,
    pub address: Option<Term>,
    /// If it has a guard, the same without what that says of its operands.
    pub unguarded_address: Option<Term>,
    pub inputs: TermList,
    pub guard: Option<Condition>,
    pub moment: Moment,
    /// Whether no other effect may cross it: it is a call or a barrier, or it moves the stack pointer.
    pub is_barrier: bool,
}

impl Effect<'_> {
    fn fail(&self, fault: Fault) -> Violation {
        fault.at(BlockId::from_raw(self.moment.block), self.moment.cycle)
    }

    /// Its access, unless it is a barrier.
    fn access(&self) -> Option<&Access> {
        self.inst.memory.as_ref().filter(|_| !self.is_barrier)
    }

    /// Whether it can change places with any other effect that can.
    fn only_looks(&self) -> bool {
        self.access().is_some_and(|access| !access.is_store && access.space != Space::Volatile)
    }

    /// The name of the last of `before` that is this load from this address, if nothing since can have written there.
    pub fn same_load(&self, before: &[Effect<'_>], aliasing: &Aliasing, context: &mut Context<'_>) -> Option<Term> {
        (self.only_looks() && self.address.is_some()).then_some(())?;
        let unguarded = Self { guard: None, ..self.clone() };
        let is_harmless = |other: &&Effect<'_>| other.only_looks() || commute(other, &unguarded, aliasing, context);
        let mut recent = before.iter().rev().take_while(is_harmless);
        recent.find(|other| (other.inst.origin, other.address) == (self.inst.origin, self.address)).map(|it| it.name)
    }
}

/// Checks that `result` had each effect of `source` once, on the same values, in an order that cannot be told apart.
/// It may have no others, but for loads from the [padding](Function::readable_padding).
pub(super) fn compare(
    source: &Run<'_>,
    result: &Run<'_>,
    anchor: BlockId,
    context: &mut Context<'_>,
) -> Result<(), Violation> {
    let mut found: FxHashMap<Term, usize> = FxHashMap::default();
    for (position, effect) in result.effects.iter().enumerate() {
        found.insert(effect.name, position);
    }
    let mut order = Order::default();
    for expected in &source.effects {
        let Some(position) = found.remove(&expected.name) else {
            return Err(missing(expected, result, &found, anchor, context));
        };
        let effect = &result.effects[position];
        let guard = |effect: &Effect<'_>| effect.guard.map_or((Term::ZERO, false), |guard| (guard.term, guard.holds));
        let ((guard, holds), (own_guard, own_holds)) = (guard(expected), guard(effect));
        let values = expected.inputs.iter().copied().zip(effect.inputs.iter().copied()).chain([(guard, own_guard)]);
        same(values, Fault::WrongValue(effect.inst.origin), context).map_err(|fault| effect.fail(fault))?;
        let size = |effect: &Effect<'_>| effect.access().map(|access| (access.is_store, access.bytes));
        if holds != own_holds || expected.inputs.len() != effect.inputs.len() || size(expected) != size(effect) {
            return Err(effect.fail(Fault::WrongValue(effect.inst.origin)));
        }
        order
            .add(expected, effect.moment.time, &source.function.aliasing, context)
            .map_err(|fault| effect.fail(fault))?;
    }
    let padding = source.function.readable_padding;
    let extras =
        found.values().filter(|&&position| !is_in_padding(&result.effects, position, &found, padding, context));
    match extras.min().map(|&position| &result.effects[position]) {
        Some(extra) => Err(extra.fail(Fault::Extra(extra.inst.origin))),
        None => Ok(()),
    }
}

/// Whether the effect at `position`, which the source does not have, is a load that the promise of `padding` allows.
///
/// The same instruction must have made a load that the source makes too, at most that many bytes away. That one must have
/// no guard, or its address might be any, and no barrier may have come since, which could have taken the memory away. A
/// distance of whole elements keeps the alignment.
fn is_in_padding(
    effects: &[Effect<'_>],
    position: usize,
    unmatched: &FxHashMap<Term, usize>,
    padding: u32,
    context: &Context<'_>,
) -> bool {
    let extra = &effects[position];
    let Some(access) = extra.access().filter(|_| padding > 0 && extra.only_looks()) else { return false };
    let vouches = |made: &Effect<'_>| {
        let distance = made.address.zip(extra.address).and_then(|(from, to)| context.terms.distance(from, to));
        let is_near = |bytes: u64| bytes <= padding.into() && bytes.is_multiple_of(access.bytes.into());
        made.inst.origin == extra.inst.origin
            && made.only_looks()
            && made.access().is_some_and(|own| own.bytes == access.bytes)
            && made.guard.is_none()
            && !unmatched.contains_key(&made.name)
            && distance.map(i64::unsigned_abs).is_some_and(is_near)
    };
    effects[..position].iter().rev().take_while(|earlier| !earlier.is_barrier).any(vouches)
}

/// The violation of a result that lacks `expected`. The usual cause is the same access at a wrong address.
fn missing(
    expected: &Effect<'_>,
    result: &Run<'_>,
    unmatched: &FxHashMap<Term, usize>,
    anchor: BlockId,
    context: &mut Context<'_>,
) -> Violation {
    let origin = expected.inst.origin;
    let twins = unmatched.values().filter(|&&position| result.effects[position].inst.origin == origin);
    let Some(twin) = twins.min().map(|&position| &result.effects[position]) else {
        return Fault::Missing(origin).at(anchor, 0);
    };
    let fault = same(expected.address.zip(twin.address), Fault::WrongValue(origin), context).err();
    twin.fail(fault.unwrap_or(Fault::Missing(origin)))
}

/// Checks that each pair is equal. The fault names the earliest instruction to blame, and is `fault` if there is none.
fn same(pairs: impl IntoIterator<Item = (Term, Term)>, fault: Fault, context: &mut Context<'_>) -> Result<(), Fault> {
    for (expected, found) in pairs.into_iter().filter(|(expected, found)| expected != found) {
        let [expected, found] = [expected, found].map(|term| context.path.canonical(term, context.terms));
        if expected != found {
            return Err(context
                .terms
                .culprit(expected, found)
                .map_or(fault, |id| Fault::WrongValue(Origin::Source(id))));
        }
    }
    Ok(())
}

/// The source's effects so far, sorted by when the result had them.
#[derive(Default)]
struct Order<'e> {
    looking: Vec<(u64, &'e Effect<'e>)>,
    acting: Vec<(u64, &'e Effect<'e>)>,
}

impl<'e> Order<'e> {
    /// Adds the next effect of the source, which the result had at `time`, and checks it against those it overtook.
    fn add(
        &mut self,
        effect: &'e Effect<'e>,
        time: u64,
        aliasing: &Aliasing,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        let start = |list: &[(u64, &Effect<'_>)]| list.partition_point(|&(earlier, _)| earlier < time);
        let (looking, acting) = (start(&self.looking), start(&self.acting));
        let looked = if effect.only_looks() { &[][..] } else { &self.looking[looking..] };
        let mut overtaken = self.acting[acting..].iter().chain(looked);
        if let Some((_, earlier)) = overtaken.find(|(_, earlier)| !commute(earlier, effect, aliasing, context)) {
            return Err(Fault::Reordered(earlier.inst.origin, effect.inst.origin));
        }
        if effect.only_looks() {
            self.looking.insert(looking, (time, effect))
        } else {
            self.acting.insert(acting, (time, effect))
        }
        Ok(())
    }
}

/// Whether `later` may happen before `earlier`, or at the same time.
fn commute(earlier: &Effect<'_>, later: &Effect<'_>, aliasing: &Aliasing, context: &mut Context<'_>) -> bool {
    let (Some(first), Some(second)) = (earlier.access(), later.access()) else { return false };
    if !aliasing.orders(first, second) {
        return true;
    } else if (first.space, second.space) == (Space::Volatile, Space::Volatile) {
        return false;
    } else if earlier
        .guard
        .zip(later.guard)
        .is_some_and(|(one, other)| one.term == other.term && one.holds != other.holds)
    {
        return true;
    }
    let mut distance = |[from, to]: [Option<Term>; 2]| {
        let (from, to) = from.zip(to)?;
        context.terms.distance(from, to).or_else(|| {
            let [from, to] = [from, to].map(|address| context.path.resolved(address, context.terms));
            context.terms.distance(from, to)
        })
    };
    let distance = distance([earlier.address, later.address])
        .or_else(|| distance([earlier, later].map(|effect| effect.unguarded_address.or(effect.address))));
    distance.is_some_and(|distance| distance >= first.bytes.into() || distance <= -i64::from(second.bytes))
}

/// Checks what the caller finds once both programs have left the function.
pub(super) fn compare_exits(
    (source, expected): (&mut Run<'_>, &Exit<'_>),
    (result, exit): (&mut Run<'_>, &Exit<'_>),
    context: &mut Context<'_>,
) -> Result<(), Fault> {
    let contents = |run: &mut Run<'_>, part: Part, context: &mut Context<'_>| {
        let lanes: TermList = Place::of(run.function, part).map(|place| run.store.get(place, context.terms)).collect();
        context.operand(&lanes, None)
    };
    match (expected.inst, exit.inst) {
        (None, None) if source.function.outputs.len() == result.function.outputs.len() => {
            for (position, (&wanted, &given)) in
                source.function.outputs.iter().zip(&result.function.outputs).enumerate()
            {
                let wanted = contents(source, source.function.whole(wanted), context);
                let given = contents(result, result.function.whole(given), context);
                same([(wanted, given)], Fault::WrongOutput(position), context)?;
            }
        }
        (Some(wanted), Some(given)) => {
            // A return that the frame chose has to go through the link register.
            if let Some(link) = source.function.link
                && named(wanted).next().is_none()
                && named(given).next().is_some()
                && !named(given).any(|part| result.function.register(part) == Some(link))
            {
                return Err(Fault::WrongValue(given.origin));
            }
            // A frame may replace the return with one that restores registers too. Then only registers can be compared.
            let is_same = wanted.origin == given.origin && wanted.operands.len() == given.operands.len();
            for (position, operand) in
                wanted.operands.iter().enumerate().filter(|(_, operand)| operand.role != Role::Guard)
            {
                let is_plain = is_same && operand.role == Role::Read && wanted.memory.is_none();
                let pair = match source.function.register(operand.part) {
                    _ if is_plain
                        && (operand.port != PortId::DEFAULT || source.function.register(operand.part).is_none()) =>
                    {
                        let mut seen = |term: Term| {
                            let lanes = context.terms.unpack(term, operand.part.lanes);
                            context.operand(&lanes, None)
                        };
                        (seen(expected.operands[position]), seen(exit.operands[position]))
                    }
                    Some(register) => {
                        let lanes: TermList =
                            register.units().map(|unit| result.store.get(Place::Unit(unit), context.terms)).collect();
                        (contents(source, operand.part, context), context.operand(&lanes, None))
                    }
                    None => return Err(Fault::WrongValue(given.origin)),
                };
                same([pair], Fault::WrongValue(given.origin), context)?;
            }
        }
        _ => return Err(Fault::WrongPath),
    }
    // Only a finished result has the frame that saves registers.
    let is_finished = result.function[Function::ENTRY].cycles.is_some();
    for unit in result.function.preserved.iter().filter(|_| is_finished) {
        let found = result.store.get(Place::Unit(unit), context.terms);
        let pair = (context.terms.node(Kind::Unit(unit), &[]), context.path.seen(found, None, context.terms));
        same([pair], Fault::NotPreserved(hazards::name(result.function.machine, unit)), context)?;
    }
    Ok(())
}

/// The registers in the encoding of `inst`.
fn named(inst: &Inst) -> impl Iterator<Item = Part> {
    let operands = inst.operands.iter();
    operands
        .filter(|operand| operand.port != PortId::DEFAULT && operand.role != Role::Guard)
        .map(|operand| operand.part)
}
