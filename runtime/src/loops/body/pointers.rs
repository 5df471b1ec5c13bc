//! Gives each access that walks through memory a pointer of its own.
//!
//! Accesses that share a pointer are chained by its updates, so a load waits for the store of the iteration before
//! although the data are unrelated. On a machine with sides they are also held to the pointer's side. A pointer each
//! costs registers and an addition before the loop, so this form of a body competes with the one that was written.

use super::Body;
use crate::code::{Access, Function, Inst, Part, Reason, Space};
use crate::graph::Mode;
use crate::graph::latency::Latencies;
use crate::loops::affine::{Affine, Trace};
use crate::loops::builder::Builder;
use crate::modulo::Order;

/// Accesses that do not meet within this many iterations are taken to meet then, which holds nothing back.
const FAR: u32 = 64;

/// The addresses of an access that moves steadily.
#[derive(Clone)]
struct Walk {
    first: Affine,
    stride: i64,
}

impl Body {
    /// This body with a pointer for each access that can have one; `None` if that would change nothing.
    pub fn with_own_pointers(&self, builder: &mut Builder<'_, '_>) -> Option<Self> {
        builder.reason = Reason::PointerUpdate;
        let walks = walks(builder.function, &self.insts);
        let mut body = Self { insts: Vec::new(), ..self.clone() };
        let mut has_changed = false;
        for (inst, walk) in self.insts.iter().zip(&walks) {
            let is_shared =
                |walk: &&Walk| walk.stride != 0 && inst.guard.is_none() && !has_own_pointer(inst, &self.insts);
            match walk.as_ref().filter(is_shared).and_then(|walk| body.detach(builder, inst, walk)) {
                Some(()) => has_changed = true,
                None => body.insts.push(inst.clone()),
            }
            builder.insts.clear();
        }
        body.prune(builder.function);
        // Only pure instructions have come or gone, so the accesses are still in step with their walks.
        let walks = self.insts.iter().zip(&walks).filter(|(inst, _)| inst.memory.is_some()).map(|(_, walk)| walk);
        body.memory = Some(dependences(builder.function, &body.insts, walks));
        has_changed.then_some(body)
    }

    /// Adds `access` with a new pointer. Its update of the old one becomes an addition, in case that is still needed.
    fn detach(&mut self, builder: &mut Builder<'_, '_>, access: &Inst, walk: &Walk) -> Option<()> {
        let bits = builder.function.machine.word_bits;
        let base = walk.first.terms.iter().find(|term| term.1 == 1)?.0;
        let pointer = builder.sum_anew(&walk.first, base)?;
        let setup = builder.take();
        builder.function[pointer.value].root = builder.function[base.value].root;
        let detached = builder.lowering.readdress(builder.function, access, pointer, 0, walk.stride)?;
        for (position, formula) in &access.results {
            let (source, step) = formula.as_sum(bits)?.as_offset().filter(|(source, _)| source == position)?;
            builder.advance(access.operands.get(usize::from(source))?.part, step)?;
        }
        let updates = builder.take();

        // The new pointer ends a fixed distance from where the old one would.
        let is_whole = walk.first.terms.len() == 1 && base == builder.function.whole(base.value);
        if let Some(wanted) = self.live_out.iter_mut().find(|value| is_whole && **value == base.value) {
            builder.compute(base, pipewright_mdl::Operator::Subtract, pointer.into(), walk.first.constant.into())?;
            self.finish.splice(..0, builder.take());
            *wanted = pointer.value;
        }
        self.setup.extend(setup);
        self.insts.extend([detached].into_iter().chain(updates));
        Some(())
    }
}

/// Whether `access` updates a pointer that no other of `insts` names.
fn has_own_pointer(access: &Inst, insts: &[Inst]) -> bool {
    let names =
        |part: Part| insts.iter().filter(|inst| inst.operands.iter().any(|own| own.part.overlaps(part))).count();
    let mut updated = access.results.iter().filter_map(|(position, _)| access.operands.get(usize::from(*position)));
    updated.any(|operand| names(operand.part) == 1)
}

/// For each of the loop `insts`, its walk if it has one.
fn walks(function: &Function<'_>, insts: &[Inst]) -> Vec<Option<Walk>> {
    let mut trace = Trace::new(function);
    let address = |inst| {
        let address = trace.address(inst);
        trace.step(inst);
        address
    };
    let addresses: Vec<Option<Affine>> = insts.iter().map(address).collect();
    addresses.into_iter().map(|first| Some(Walk { stride: trace.stride(first.as_ref()?)?, first: first? })).collect()
}

/// The dependences between the accesses of the loop `insts`, whose addresses follow `walks`.
fn dependences<'a>(
    function: &Function<'_>,
    insts: &[Inst],
    walks: impl Iterator<Item = &'a Option<Walk>>,
) -> Vec<Order> {
    let latencies = Latencies::new(function.machine, Mode::Pipelined);
    let accesses = insts.iter().enumerate().filter_map(|(position, inst)| Some((position, inst.memory.as_ref()?)));
    let accesses: Vec<_> = accesses.zip(walks).collect();
    let mut orders = Vec::new();
    for &((earlier, first), from) in &accesses {
        for &((later, second), to) in accesses.iter().filter(|((later, _), _)| *later != earlier) {
            let nearest = u32::from(later < earlier);
            let distance = match from.as_ref().zip(to.as_ref()).filter(|walks| are_comparable(first, second, *walks)) {
                Some((from, to)) => (first.is_store || second.is_store).then(|| {
                    let meets = |&distance: &u32| {
                        let apart = i128::from(to.first.constant) - i128::from(from.first.constant)
                            + i128::from(to.stride) * i128::from(distance);
                        -i128::from(second.bytes) < apart && apart < first.bytes.into()
                    };
                    (nearest..FAR).find(meets).unwrap_or(FAR)
                }),
                None => function.aliasing.orders(first, second).then_some(nearest),
            };
            orders.extend(distance.map(|distance| Order {
                earlier,
                later,
                latency: latencies.memory(first, second),
                distance,
            }));
        }
    }
    orders
}

/// Whether the addresses alone say when two accesses depend on each other.
fn are_comparable(first: &Access, second: &Access, (from, to): (&Walk, &Walk)) -> bool {
    let is_ordinary = |access: &Access| !matches!(access.space, Space::Volatile | Space::Frame);
    from.first.terms == to.first.terms && is_ordinary(first) && is_ordinary(second)
}
