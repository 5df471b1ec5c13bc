//! Gives each access that moves through memory by a fixed stride a pointer of its own.
//!
//! Accesses that share a pointer are chained by its updates, so a load waits for the store of the iteration before
//! although the data are unrelated. On a machine with sides they are also held to the pointer's side. A pointer each
//! costs registers and an addition before the loop, so this form of a body competes with the one that was written.

use pipewright_mdl::Operator;

use super::Body;
use crate::analysis::affine::{Affine, Evaluator};
use crate::analysis::alias::{Dependence, are_same_access, loop_dependences};
use crate::code::{Function, Inst, Part, Reason};
use crate::loops::Cause;
use crate::loops::builder::{Builder, Word};
use crate::modulo::Order;

/// The addresses of an access: `first` in the first iteration, and `stride` more in each that follows.
pub(super) struct StridedAddress {
    first: Affine,
    /// Whether it has one base, which moves by constants alone. The checker does not see other steps cancel.
    is_plain: bool,
    pub stride: Affine,
}

impl Body {
    /// This body with a pointer for each access that can have one; `None` if that would change nothing.
    pub fn with_own_pointers(&self, builder: &mut Builder<'_, '_>) -> Option<Self> {
        builder.reason = Reason::PointerUpdate;
        let mut body = Self { insts: Vec::new(), ..self.clone() };
        let (mut has_changed, mut strides) = (false, Vec::new());
        for (inst, address) in self.insts.iter().zip(strided_addresses(builder.function, &self.insts)) {
            // A guarded access would step its pointer only when it runs.
            let address = address.filter(|_| inst.guard.is_none() && !has_own_pointer(inst, &self.insts));
            match address.ok_or("it needs none").and_then(|address| body.detach(builder, inst, &address, &mut strides))
            {
                Ok(()) => has_changed = true,
                Err(cause) => {
                    log::trace!("{} gets no new pointer: {cause}", inst.origin);
                    body.insts.push(inst.clone());
                }
            }
            builder.insts.clear();
        }
        body.prune(builder.function);
        // The new pointers hide how the addresses are related, so the dependences are those of the old body.
        body.keep_dependences(builder.function, &self.insts);
        has_changed.then_some(body)
    }

    /// Gives it the dependences through memory of `original`, which has the same accesses in the same order.
    pub(super) fn keep_dependences(&mut self, function: &Function<'_>, original: &[Inst]) {
        let accesses = |insts: &[Inst]| (0..insts.len()).filter(|&at| insts[at].memory.is_some()).collect::<Vec<_>>();
        let (old, new) = (accesses(original), accesses(&self.insts));
        debug_assert_eq!(old.len(), new.len());
        let moved = |position: usize| new[old.partition_point(|&other| other < position)];
        let renumbered = |old: Dependence| Dependence { earlier: moved(old.earlier), later: moved(old.later), ..old };
        self.memory = Some(loop_dependences(function, original).into_iter().map(renumbered).collect());
    }

    /// What must hold between its accesses, beyond what the modulo scheduler sees for itself.
    ///
    /// Where iterations are taken together, [copies of one access](are_same_access) form a ring in which each waits for
    /// the one before, unless it is known to move on.
    pub fn orders(&self, function: &Function<'_>) -> Vec<Order> {
        let mut orders = Vec::new();
        let addresses = if self.iterations > 1 { strided_addresses(function, &self.insts) } else { Vec::new() };
        for (earlier, (inst, address)) in self.insts.iter().zip(addresses).enumerate() {
            let mut onward = (earlier + 1..self.insts.len()).chain(0..earlier);
            if address.is_none()
                && let Some(later) = onward.find(|&other| are_same_access(&self.insts[other], inst))
            {
                orders.push(Order { earlier, later, latency: 1, distance: (later < earlier).into() });
            }
        }
        orders
    }

    /// Adds `access` with a new pointer. Its update of the old one becomes an addition, in case that is still needed.
    /// `strides` lists those that the set-up has computed.
    pub(super) fn detach(
        &mut self,
        builder: &mut Builder<'_, '_>,
        access: &Inst,
        address: &StridedAddress,
        strides: &mut Vec<(Affine, Word)>,
    ) -> Result<(), Cause> {
        // Before the loop, compute the first address and the stride. The new pointer is named after the old base.
        let &(base, _) = address.first.terms.iter().find(|term| term.1 == 1).ok_or("its address has no base")?;
        let pointer = builder.sum_anew(&address.first, base)?;
        let known = strides.iter().find(|known| known.0 == address.stride).map(|known| known.1);
        let stride = known.map_or_else(|| builder.sum(&address.stride), Ok)?;
        let setup = builder.take();
        builder.function[pointer.value].root = builder.function[base.value].root;

        // In the loop, the access adds a constant stride by itself, and any other takes an addition.
        let step = address.stride.as_number();
        let moved = builder.lowering.readdress(builder.function, access, pointer, 0, step.unwrap_or(0));
        builder.insts.push(moved.ok_or("the target has no such addressing mode")?);
        if step.is_none() {
            builder.compute(pointer, Operator::Add, pointer.into(), stride)?;
        }
        update_pointers(builder, access)?;
        let insts = builder.take();

        // The new pointer ends a fixed distance from where the old one would. Computing the old one from it after the loop
        // lets its updates be pruned.
        let is_whole = step.is_some() && address.is_plain && base == builder.function.whole(base.value);
        if let Some(wanted) = self.live_out.iter_mut().find(|value| is_whole && **value == base.value) {
            builder.compute(base, Operator::Subtract, pointer.into(), address.first.constant.into())?;
            self.finish.splice(..0, builder.take());
            *wanted = pointer.value;
        }
        strides.push((address.stride.clone(), stride));
        self.setup.extend(setup);
        self.insts.extend(insts);
        Ok(())
    }
}

/// Adds what `access` does to its pointers.
fn update_pointers(builder: &mut Builder<'_, '_>, access: &Inst) -> Result<(), Cause> {
    const NO_ADDITION: Cause = "its update of a pointer is not one addition";
    for &(position, _) in &access.results {
        let pointer = access.operands.get(usize::from(position)).ok_or(NO_ADDITION)?.part;
        let mut evaluator = Evaluator::new(builder.function);
        evaluator.step(access);
        let mut growth = evaluator.growth(pointer).ok_or(NO_ADDITION)?;
        // The addition follows the access, so it cannot use a step that the access has overwritten.
        let is_lost = |part: Part| access.outputs().any(|output| output.part.overlaps(part));
        let mut operator = Operator::Add;
        match &mut growth.terms[..] {
            [(part, _)] if is_lost(*part) => return Err(NO_ADDITION),
            [(_, factor)] if *factor < 0 && growth.constant == 0 => {
                (operator, *factor) = (Operator::Subtract, -*factor)
            }
            [] | [_] => {}
            _ => return Err(NO_ADDITION),
        }
        let step = builder.sum(&growth)?;
        builder.compute(pointer, operator, pointer.into(), step)?;
    }
    Ok(())
}

/// Whether `access` updates a pointer that no other of `insts` names.
pub(super) fn has_own_pointer(access: &Inst, insts: &[Inst]) -> bool {
    let names = |part: Part| {
        insts.iter().filter(|inst| inst.operands.iter().any(|operand| operand.part.overlaps(part))).count()
    };
    let mut updated = access.results.iter().filter_map(|(position, _)| access.operands.get(usize::from(*position)));
    updated.any(|operand| names(operand.part) == 1)
}

/// For each of the loop `insts`, its addresses if it is an access whose stride is fixed and not zero.
pub(super) fn strided_addresses(function: &Function<'_>, insts: &[Inst]) -> Vec<Option<StridedAddress>> {
    let mut evaluator = Evaluator::new(function);
    let mut firsts = Vec::new();
    for inst in insts {
        firsts.push(evaluator.address(inst));
        evaluator.step(inst);
    }
    let mut strided = |first: Affine| {
        let stride = evaluator.stride(&first).filter(|stride| stride.as_number() != Some(0))?;
        let is_plain = matches!(first.terms[..], [(base, _)] if moves_by_constants(function, insts, base));
        Some(StridedAddress { first, is_plain, stride })
    };
    firsts.into_iter().map(|first| strided(first?)).collect()
}

/// Whether each of `insts` that writes `pointer` adds a constant to it.
fn moves_by_constants(function: &Function<'_>, insts: &[Inst], pointer: Part) -> bool {
    insts.iter().filter(|inst| inst.outputs().any(|output| output.part.overlaps(pointer))).all(|inst| {
        let mut evaluator = Evaluator::new(function);
        evaluator.step(inst);
        evaluator.growth(pointer).is_some_and(|growth| growth.as_number().is_some())
    })
}
