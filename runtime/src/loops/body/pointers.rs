//! Gives each access that walks through memory a pointer of its own.
//!
//! Accesses that share a pointer are chained by its updates, so a load waits for the store of the iteration before
//! although the data are unrelated. On a machine with sides they are also held to the pointer's side. A pointer each
//! costs registers and an addition before the loop, so this form of a body competes with the one that was written.

use pipewright_mdl::Operator;

use super::Body;
use crate::analysis::affine::{Affine, Evaluator};
use crate::analysis::alias::{Dependence, are_same_access, loop_dependences};
use crate::code::{Function, Inst, Part, Reason};
use crate::loops::builder::{Builder, Word};
use crate::modulo::Order;

/// The addresses of an access that moves steadily.
#[derive(Clone)]
struct StridedAddress {
    first: Affine,
    stride: Affine,
}

impl Body {
    /// This body with a pointer for each access that can have one; `None` if that would change nothing.
    pub fn with_own_pointers(&self, builder: &mut Builder<'_, '_>) -> Option<Self> {
        builder.reason = Reason::PointerUpdate;
        let walks = walks(builder.function, &self.insts);
        let mut body = Self { insts: Vec::new(), ..self.clone() };
        let (mut has_changed, mut strides) = (false, Vec::new());
        for (inst, walk) in self.insts.iter().zip(&walks) {
            let is_shared = |walk: &&StridedAddress| {
                walk.stride.as_number() != Some(0) && inst.guard.is_none() && !has_own_pointer(inst, &self.insts)
            };
            match walk.as_ref().filter(is_shared).and_then(|walk| body.detach(builder, inst, walk, &mut strides)) {
                Some(()) => has_changed = true,
                None => body.insts.push(inst.clone()),
            }
            builder.insts.clear();
        }
        body.prune(builder.function);
        // The new pointers hide how the addresses are related, so the dependences are those of the old body. Only pure
        // instructions have come or gone, so its accesses are those of the new one, in the same order.
        let accesses = |insts: &[Inst]| (0..insts.len()).filter(|&at| insts[at].memory.is_some()).collect::<Vec<_>>();
        let (old, new) = (accesses(&self.insts), accesses(&body.insts));
        debug_assert_eq!(old.len(), new.len());
        let moved = |position: usize| new[old.partition_point(|&other| other < position)];
        let renumbered = |old: Dependence| Dependence { earlier: moved(old.earlier), later: moved(old.later), ..old };
        body.memory = Some(loop_dependences(builder.function, &self.insts).into_iter().map(renumbered).collect());
        has_changed.then_some(body)
    }

    /// What must hold between its accesses, beyond what the modulo scheduler sees for itself.
    ///
    /// The checker tells the runs of one access at one address apart by their order. So where iterations are taken
    /// together, the twins of an access stay in order unless it is known to move on.
    pub fn orders(&self, function: &Function<'_>) -> Vec<Order> {
        let mut orders = Vec::new();
        let walks = if self.iterations > 1 { walks(function, &self.insts) } else { Vec::new() };
        for (earlier, (inst, walk)) in self.insts.iter().zip(walks).enumerate() {
            if inst.memory.is_some() && walk.is_none_or(|walk| walk.stride.as_number() == Some(0)) {
                let mut onward = (earlier + 1..self.insts.len()).chain(0..earlier);
                let twin = onward.find(|&other| are_same_access(&self.insts[other], inst));
                orders.extend(twin.map(|later| Order {
                    earlier,
                    later,
                    latency: 1,
                    distance: (later < earlier).into(),
                }));
            }
        }
        orders
    }

    /// Adds `access` with a new pointer. Its update of the old one becomes an addition, in case that is still needed.
    /// `strides` lists those that the set-up has computed.
    fn detach(
        &mut self,
        builder: &mut Builder<'_, '_>,
        access: &Inst,
        walk: &StridedAddress,
        strides: &mut Vec<(Affine, Word)>,
    ) -> Option<()> {
        let base = walk.first.terms.iter().find(|term| term.1 == 1)?.0;
        let pointer = builder.sum_anew(&walk.first, base)?;
        let known = strides.iter().find(|known| known.0 == walk.stride).map(|known| known.1);
        let stride = known.or_else(|| builder.sum(&walk.stride))?;
        let setup = builder.take();
        builder.function[pointer.value].root = builder.function[base.value].root;
        let step = walk.stride.as_number();
        builder.insts.push(builder.lowering.readdress(builder.function, access, pointer, 0, step.unwrap_or(0))?);
        if step.is_none() {
            builder.compute(pointer, Operator::Add, pointer.into(), stride)?;
        }
        update_pointers(builder, access)?;
        let insts = builder.take();

        // The new pointer ends a fixed distance from where the old one would.
        let is_whole = step.is_some() && walk.first.terms.len() == 1 && base == builder.function.whole(base.value);
        if let Some(wanted) = self.live_out.iter_mut().find(|value| is_whole && **value == base.value) {
            builder.compute(base, Operator::Subtract, pointer.into(), walk.first.constant.into())?;
            self.finish.splice(..0, builder.take());
            *wanted = pointer.value;
        }
        strides.push((walk.stride.clone(), stride));
        self.setup.extend(setup);
        self.insts.extend(insts);
        Some(())
    }
}

/// Adds what `access` does to its pointers.
fn update_pointers(builder: &mut Builder<'_, '_>, access: &Inst) -> Option<()> {
    for &(position, _) in &access.results {
        let pointer = access.operands.get(usize::from(position))?.part;
        let mut evaluator = Evaluator::new(builder.function);
        evaluator.step(access);
        let mut growth = evaluator.growth(pointer)?;
        // A load that overwrites its own step has come first.
        let is_lost = |part: Part| access.outputs().any(|output| output.part.overlaps(part));
        let mut operator = Operator::Add;
        match &mut growth.terms[..] {
            [(part, _)] if is_lost(*part) => return None,
            [(_, factor)] if *factor < 0 && growth.constant == 0 => {
                (operator, *factor) = (Operator::Subtract, -*factor)
            }
            [] | [_] => {}
            _ => return None,
        }
        let step = builder.sum(&growth)?;
        builder.compute(pointer, operator, pointer.into(), step)?;
    }
    Some(())
}

/// Whether `access` updates a pointer that no other of `insts` names.
fn has_own_pointer(access: &Inst, insts: &[Inst]) -> bool {
    let names =
        |part: Part| insts.iter().filter(|inst| inst.operands.iter().any(|own| own.part.overlaps(part))).count();
    let mut updated = access.results.iter().filter_map(|(position, _)| access.operands.get(usize::from(*position)));
    updated.any(|operand| names(operand.part) == 1)
}

/// For each of the loop `insts`, its walk if it has one.
fn walks(function: &Function<'_>, insts: &[Inst]) -> Vec<Option<StridedAddress>> {
    let mut evaluator = Evaluator::new(function);
    let address = |inst| {
        let address = evaluator.address(inst);
        evaluator.step(inst);
        address
    };
    let addresses: Vec<Option<Affine>> = insts.iter().map(address).collect();
    addresses
        .into_iter()
        .map(|first| Some(StridedAddress { stride: evaluator.stride(first.as_ref()?)?, first: first? }))
        .collect()
}
