//! Unrolls a loop that runs until a counter equals its limit.
//!
//! The counter may wrap, start anywhere, or never meet its limit, so no trip count is computed. But two numbers whose low
//! bits differ are not equal. So the plain loop runs until the low bits show that a multiple of `factor` iterations is left,
//! and from then on only the test of every `factor`th iteration can end the loop:
//!
//! ```text
//! head:    low = limit & mask;  goto test
//! plain:   body;  if counter != limit goto test;  goto exit
//! test:    if counter & mask != low goto plain
//! kernel:  body;  body;  body;  body;  if counter != limit goto kernel
//! ```
//!
//! The new test is a copy of the loop's own, on other registers, so it takes no knowledge of a core's flags.

use std::collections::BTreeMap;

use pipewright_mdl::{Formula, Node, Operator};

use super::blocks::{Blocks, Shape};
use super::body::address;
use super::induction::{Induction, step, stride};
use crate::Lowering;
use crate::analysis::{LiveSet, Place};
use crate::code::{BlockId, Flow, Function, Inst, Origin, Part, Reason, Role, Trips, Value};

/// Every instruction set has these bits as an immediate.
const MAX_MASK: i64 = 255;

/// The checker runs a loop that counts from one constant to another to its end, so that must not be far.
const MAX_FIXED_TRIPS: u64 = 512;

/// A loop's test: it goes on while `counter + offset` differs from `limit`, or without one from zero.
pub(super) struct Test {
    /// The position of the instruction that compares, which may be the branch.
    position: usize,
    counter: Part,
    offset: i64,
    limit: Option<Part>,
    /// What an iteration adds to the counter in all, and before the comparison.
    stride: i64,
    stepped: i64,
}

impl Test {
    /// That of the loop `insts`, if it can be unrolled. `live_in` is what is live at its top.
    pub fn of(function: &Function<'_>, insts: &[Inst], live_in: LiveSet<'_>) -> Option<Self> {
        let (position, difference) = comparison(function, insts, live_in)?;
        // Numbers that differ in their low bits do so in the low 32 too.
        let (sum, _) = difference.as_truncated_sum(function.machine.word_bits)?;
        let mut terms = Vec::new();
        for &(operand, factor) in &sum.terms {
            let part = insts[position].operands.get(usize::from(operand))?.part;
            terms.push((part, factor, stride(function, insts, part.value)?));
        }
        terms.sort_by_key(|&(_, _, stride)| stride == 0);
        let (counter, sign, stride, limit) = match terms[..] {
            [(counter, sign, stride)] => (counter, sign, stride, None),
            [(counter, sign, stride), (limit, other, 0)] if other == -sign => (counter, sign, stride, Some(limit)),
            _ => return None,
        };
        // Steps that add up to nothing still move a limit, and a machine register can be written under another name.
        let mut outputs = insts.iter().flat_map(Inst::outputs);
        let is_invariant = limit.is_none_or(|limit| !outputs.any(|own| Place::is_shared(function, own.part, limit)));
        let is_plain = is_invariant && sign.abs() == 1 && stride != 0 && function[counter.value].register.is_none();
        (is_plain && (sum.constant.unsigned_abs() + Trips::MAX_FOLDED) / stride.unsigned_abs() <= MAX_FIXED_TRIPS)
            .then_some(())?;
        let stepped = super::induction::stride(function, &insts[..position], counter.value)?;
        Some(Self { position, counter, offset: sign * sum.constant, limit, stride, stepped })
    }
}

/// The instruction that decides whether the loop `insts` goes on, and the number that is zero if it does not.
fn comparison(function: &Function<'_>, insts: &[Inst], live_in: LiveSet<'_>) -> Option<(usize, Formula)> {
    let (branch, body) = insts.split_last()?;
    if !branch.is_if_unequal {
        let Flow::Branch { condition: Some(condition), .. } = &branch.flow else { return None };
        (branch.guard.is_none() && branch.outputs().next().is_none()).then_some(())?;
        return Some((body.len(), unless_zero(condition)?));
    }
    let meets = |inst: &Inst, part: Part| inst.outputs().any(|own| Place::is_shared(function, own.part, part));
    let position = body.iter().rposition(|inst| branch.inputs().any(|flag| meets(inst, flag.part)))?;
    let test = &body[position];
    // The comparison is left out of most iterations and added before some, so its flags must be the branch's alone.
    let mut flags = test.outputs().filter_map(|output| function.register(output.part)).flat_map(|own| own.units());
    let is_flag = |part: Part| function.register(part).is_some() && meets(test, part);
    let is_private = !flags.any(|unit| live_in.units().contains(unit))
        && !body[position + 1..].iter().flat_map(|inst| &inst.operands).any(|operand| is_flag(operand.part));
    let is_plain = test.is_pure() && test.guard.is_none() && test.operands.iter().all(|own| own.role != Role::Modify);
    (is_private && is_plain).then_some((position, *test.difference.clone()?))
}

/// The number for which `condition` holds unless it is zero.
fn unless_zero(condition: &Formula) -> Option<Formula> {
    enum Truth {
        NonZero(Formula),
        Zero(Formula),
        /// Like the first, but its own value is 1 or 0.
        Unequal(Formula),
    }
    let truth = condition.fold(|node| match node {
        Node::Operand(position) => Some(Truth::NonZero(Formula::operand(position))),
        Node::Constant(number) => Some(Truth::NonZero(Formula::constant(number))),
        Node::Apply(Operator::Equal, Truth::NonZero(number), Truth::NonZero(zero)) if zero == Formula::constant(0) => {
            Some(Truth::Zero(number))
        }
        Node::Apply(Operator::Equal, Truth::NonZero(left), Truth::NonZero(right)) => {
            Some(Truth::Zero(left.apply(Operator::Subtract, right)))
        }
        Node::Apply(Operator::Equal, Truth::Zero(number), Truth::NonZero(zero))
        | Node::Apply(Operator::Equal, Truth::NonZero(zero), Truth::Zero(number)) => {
            (zero == Formula::constant(0)).then_some(Truth::Unequal(number))
        }
        Node::Apply(Operator::And, Truth::NonZero(number), Truth::NonZero(mask)) => {
            Some(Truth::NonZero(number.apply(Operator::And, mask)))
        }
        Node::Apply(..) => None,
    })?;
    // A bare operand is what a client puts for a test that it does not know.
    if let Truth::Unequal(number) = truth { Some(number) } else { None }
}

/// The loop `insts` with `factor` iterations in its kernel, which is a power of two.
pub(super) fn blocks(
    function: &mut Function<'_>,
    lowering: &dyn Lowering,
    insts: &[Inst],
    test: &Test,
    factor: usize,
    live_in: LiveSet<'_>,
) -> Option<Blocks> {
    let (inductions, owed, ahead) = Default::default();
    let mut writer = Writer { function, lowering, insts: Vec::new(), inductions, owed, ahead };
    let (setup, entry_test) = writer.entry_test(insts, test, factor as i64)?;
    writer.kernel(insts, test, factor, live_in)?;
    let (plain, kernel) = (insts.to_vec(), writer.insts);
    Some(Blocks { shape: Shape::Unrolled(factor), insts: vec![setup, plain, entry_test, kernel] })
}

struct Writer<'a, 'm> {
    function: &'a mut Function<'m>,
    lowering: &'a dyn Lowering,
    insts: Vec<Inst>,
    /// The values with constant steps, once the kernel is being written.
    inductions: BTreeMap<Value, Induction>,
    /// For each of those, how far it lags behind what it holds in the source.
    owed: BTreeMap<Value, i64>,
    /// What holds such a value plus a number, since it was last advanced.
    ahead: BTreeMap<(Value, i64), Part>,
}

impl Writer<'_, '_> {
    /// What runs once before the loop, and the test of whether the kernel may take over.
    fn entry_test(&mut self, body: &[Inst], test: &Test, factor: i64) -> Option<(Vec<Inst>, Vec<Inst>)> {
        // No smaller multiple of the stride than `factor` times it has all these bits clear.
        let mask = Some((factor << test.stride.trailing_zeros()) - 1).filter(|&mask| mask <= MAX_MASK)?;
        let low_bits = Formula::operand(0).apply(Operator::And, Formula::constant(mask));
        let low_limit = match test.limit {
            Some(limit) => Some(self.computed(&low_bits, limit)?),
            None => None,
        };
        let setup = std::mem::take(&mut self.insts);

        // This is the counter as the last test of the kernel's next trip would see it. The comparison adds its offset again.
        let distance = (test.stepped + (factor - 1) * test.stride + test.offset) & mask;
        let counter = self.plus(test.counter, distance)?;
        let counter = self.computed(&low_bits, counter)?;
        let counter = self.plus(counter, -test.offset)?;
        let mut comparison = body[test.position].clone();
        for operand in &mut comparison.operands {
            operand.part = match low_limit.filter(|_| Some(operand.part) == test.limit) {
                _ if operand.role.writes() && self.function.register(operand.part).is_none() => {
                    self.fresh(operand.part)
                }
                Some(low_limit) if !operand.role.writes() => low_limit,
                _ if operand.part == test.counter => counter,
                _ => operand.part,
            };
        }
        self.insts.push(comparison);
        // The branch follows, unless it is the comparison itself.
        self.insts.extend(body[test.position + 1..].last().cloned());
        Some((setup, std::mem::take(&mut self.insts)))
    }

    fn kernel(&mut self, body: &[Inst], test: &Test, factor: usize, live_in: LiveSet<'_>) -> Option<()> {
        let written = body.iter().flat_map(Inst::outputs).map(|output| output.part.value);
        let mut written: Vec<Value> = written.filter(|&value| self.function[value].register.is_none()).collect();
        written.sort_unstable();
        written.dedup();
        for &value in &written {
            let Some(induction @ Induction { stride, .. }) = Induction::of(self.function, body, value) else {
                continue;
            };
            let is_narrow = induction.is_narrow();
            self.inductions.insert(value, induction);
            self.owed.insert(value, 0);
            // Stores come last. If their pointer's step waited for them, so would the test or the next trip.
            // So it takes all its steps first, and what it owes is negative.
            if !is_narrow && self.is_only_stored_through(body, test, value) {
                self.advance(value, factor as i64 * stride)?;
            }
        }
        // What no iteration hands to the next gets a name of its own in each, so that they can be interleaved.
        written.retain(|&value| !live_in.overlaps(self.function.whole(value)));
        for is_last in (1..=factor).map(|iteration| iteration == factor) {
            let renamed = written.iter().filter(|_| !is_last).map(|&value| (value, self.function.value_like(value)));
            let names: BTreeMap<Value, Value> = renamed.collect();
            for (position, inst) in body.iter().enumerate() {
                let mut inst = inst.clone();
                for part in inst.operands.iter_mut().map(|operand| &mut operand.part) {
                    part.value = names.get(&part.value).copied().unwrap_or(part.value);
                }
                match (inst.is_terminator(), is_last) {
                    (true, false) => {}
                    (true, true) => {
                        self.owed.clone().into_iter().try_for_each(|(value, owed)| self.advance(value, owed))?;
                        self.insts.push(inst);
                    }
                    (false, true) if position == test.position => {
                        self.advance(test.counter.value, *self.owed.get(&test.counter.value)?)?;
                        self.insts.push(inst);
                    }
                    (false, _) => self.write(inst, position == test.position)?,
                }
            }
        }
        Some(())
    }

    /// Whether `body` stores through the pointer `value`, and otherwise only loads through it, steps it and tests it.
    fn is_only_stored_through(&self, body: &[Inst], test: &Test, value: Value) -> bool {
        let is_access = |inst: &Inst| address(self.function, inst).is_some_and(|(base, _)| base.value == value);
        let is_harmless = |(position, inst): (usize, &Inst)| {
            let is_step = inst.is_pure() && inst.outputs().any(|output| output.part.value == value);
            is_access(inst) || is_step || position == test.position || inst.inputs().all(|own| own.part.value != value)
        };
        body.iter().any(|inst| is_access(inst) && inst.memory.as_ref().is_some_and(|access| access.is_store))
            && body.iter().enumerate().all(is_harmless)
    }

    /// Adds `inst` to the kernel. A step is put off for as long as offsets can make up for it.
    ///
    /// It `has_idle_flags` if it is the exit test of an iteration that is not the last.
    fn write(&mut self, inst: Inst, has_idle_flags: bool) -> Option<()> {
        let function = &*self.function;
        let is_idle = |part: Part| has_idle_flags && function.register(part).is_some();
        let outputs = inst.outputs().map(|output| output.part).filter(|&part| !is_idle(part));
        match outputs.collect::<Vec<Part>>()[..] {
            [] if has_idle_flags => return Some(()),
            [only] if inst.is_pure() && self.owed.contains_key(&only.value) => {
                *self.owed.get_mut(&only.value)? += step(function, &inst, only.value)?;
                return Some(());
            }
            _ => {}
        }
        let moved = address(function, &inst).and_then(|(base, offset)| {
            self.inductions.get(&base.value).filter(|own| !own.is_narrow())?;
            let access = self.lowering.readdress(function, &inst, base, offset + self.owed.get(&base.value)?, 0)?;
            Some((base.value, step(function, &inst, base.value)?, access))
        });
        let (base, mut inst) = match moved {
            Some((base, step, access)) => {
                *self.owed.get_mut(&base)? += step;
                (Some(base), access)
            }
            None => (None, inst),
        };
        let written: Vec<Value> = inst.outputs().map(|output| output.part.value).collect();
        for operand in inst.operands.iter_mut().filter(|own| own.role.needs_value() && Some(own.part.value) != base) {
            let (value, Some(&owed)) = (operand.part.value, self.owed.get(&operand.part.value)) else { continue };
            if written.contains(&value) {
                self.advance(value, owed)?;
            } else {
                // Stepping it in place would make each iteration wait for the last reader in the one before.
                let known = self.ahead.get(&(value, owed)).copied();
                operand.part = known.or_else(|| self.plus(operand.part, owed))?;
                self.ahead.insert((value, owed), operand.part);
            }
        }
        self.ahead.retain(|(value, _), _| !written.contains(value));
        self.insts.push(inst);
        Some(())
    }

    /// Adds `amount` to `value`, of what is owed to it.
    fn advance(&mut self, value: Value, amount: i64) -> Option<()> {
        if amount != 0 {
            let part = self.function.whole(value);
            self.compute(part, &self.sum(value, amount), part, Reason::PointerUpdate)?;
            *self.owed.get_mut(&value)? -= amount;
            self.ahead.retain(|&(own, _), _| own != value);
        }
        Some(())
    }

    fn plus(&mut self, from: Part, number: i64) -> Option<Part> {
        if number == 0 { Some(from) } else { self.computed(&self.sum(from.value, number), from) }
    }

    fn sum(&self, value: Value, number: i64) -> Formula {
        self.inductions.get(&value).map_or_else(|| Formula::operand(0).plus(number), |own| own.plus(number))
    }

    fn computed(&mut self, formula: &Formula, from: Part) -> Option<Part> {
        let to = self.fresh(from);
        self.compute(to, formula, from, Reason::LoopControl).map(|()| to)
    }

    fn fresh(&mut self, like: Part) -> Part {
        Part { value: self.function.value_like(like.value), ..like }
    }

    fn compute(&mut self, to: Part, formula: &Formula, from: Part, reason: Reason) -> Option<()> {
        let made = self.lowering.compute(self.function, to, formula, &[from])?;
        self.insts.extend(made.into_iter().map(|inst| Inst { origin: Origin::Added(reason), ..inst }));
        Some(())
    }
}

/// Lays out `blocks` from `head` on, as the picture above has them.
pub(super) fn install(
    function: &mut Function<'_>,
    head: BlockId,
    blocks: Vec<Vec<Inst>>,
    factor: usize,
    jump: &Inst,
) -> Option<Vec<BlockId>> {
    let (exit, trips) = (function[head].next?, function[head].expected_trips(function.workload.trips()));
    // Each goes right after `head`, so the layout is the reverse of this.
    let [kernel, test, leave, plain] = [(); 4].map(|()| function.insert_block(head));
    let ids = vec![head, plain, test, kernel];
    ids.iter().zip(blocks).for_each(|(&id, insts)| function[id].insts = insts);
    // After a forecast the set-up has its jump already.
    function[head].insts.retain(|inst| !inst.is_terminator());
    function[head].insts.push(jump.clone().branches(test));
    function[leave].insts.push(jump.clone().branches(exit));

    // Every remainder is taken to be as likely as any other.
    let remainder = (factor - 1) as f32 / 2.0;
    let branches = [
        (plain, test, Some(1.0 - 1.0 / trips.max(1.0))),
        (test, plain, Some(remainder / (remainder + 1.0))),
        (kernel, kernel, None),
    ];
    for (from, to, probability) in branches {
        let branch = function[from].insts.last_mut()?;
        let Flow::Branch { target, .. } = &mut branch.flow else { return None };
        (*target, branch.probability) = (to, probability);
    }
    function[test].usual_trips = Some(remainder + 1.0);
    function[kernel].usual_trips = Some((trips / factor as f32).max(1.0));
    Some(ids)
}
