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

use pipewright_mdl::{Formula, Operator};

use super::blocks::{Blocks, Shape};
use super::body::address;
use super::exit_test::Test;
use super::induction::{Induction, step};
use crate::Lowering;
use crate::analysis::LiveSet;
use crate::code::{BlockId, Flow, Function, Inst, Origin, Part, Reason, Value};

/// Every instruction set has these bits as an immediate.
const MAX_MASK: i64 = 255;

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
