//! Addresses as a base plus an offset, followed through copies, pointer updates and stack slots.

use rustc_hash::FxHashMap;

use super::{Reference, overlap};
use crate::analysis::affine::{Affine, Evaluator, Terms, ValueNumber};
use crate::code::{Access, Flow, Function, Inst, Operand, Role, Space};

/// The most stack slots whose contents are remembered. Each access to the frame looks at all of them, so this keeps
/// the time linear. It is about a register file's worth, since the slots that matter hold spilled pointers.
const MAX_SLOTS: usize = 32;

/// Two addresses from one [`Addresses`] are a known distance apart if they have the same base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// A number for the part that is not constant.
    pub(super) base: u32,
    pub(super) offset: i64,
}

/// Follows instructions that run one after another, and says how each refers to memory.
pub(crate) struct Addresses<'a> {
    function: &'a Function<'a>,
    evaluator: Evaluator<'a, ValueNumber>,
    /// The number of each base so far.
    bases: FxHashMap<Terms<ValueNumber>, u32>,
    /// The stores to the frame that nothing has overwritten, each with the word that it left there.
    slots: Vec<(&'a Access, Address, Affine<ValueNumber>)>,
}

impl<'a> Addresses<'a> {
    pub fn new(function: &'a Function<'a>) -> Self {
        Self { function, evaluator: Evaluator::new(function), bases: FxHashMap::default(), slots: Vec::new() }
    }

    /// Runs `inst`, and gives its reference to memory if it has one.
    pub fn step(&mut self, inst: &'a Inst) -> Option<Reference<'a>> {
        let address = self.evaluator.address(inst).map(|Affine { terms, constant }| {
            let next = self.bases.len() as u32;
            Address { base: *self.bases.entry(terms).or_insert(next), offset: constant }
        });
        let in_frame = inst.memory.as_ref().filter(|access| access.space == Space::Frame);
        let reloaded = in_frame.and_then(|access| self.visit_frame(inst, access, address));
        self.evaluator.step(inst);
        if let Some((operand, word)) = reloaded {
            self.evaluator.set(operand.part, Some(word));
        }
        // A barrier may change what registers mean, as a switch to circular addressing does. It cannot reach the frame.
        if inst.flow != Flow::Continue {
            self.evaluator.forget_all();
        }
        Reference::of(self.function, inst, address)
    }

    /// Remembers the word that a spill stores, or gives the operand and the word that a reload brings back.
    fn visit_frame(
        &mut self,
        inst: &'a Inst,
        access: &'a Access,
        address: Option<Address>,
    ) -> Option<(&'a Operand, Affine<ValueNumber>)> {
        let function = self.function;
        if access.is_store {
            self.slots.retain(|&(slot, at, _)| overlap(function, (slot, Some(at)), (access, address)) == Some(false));
        }
        // Only an access that is sure to run, and that moves one whole word, is followed.
        let is_word = u32::from(access.bytes) * 8 == function.machine.word_bits.into();
        let (address, formula) = address.zip(access.address.as_ref()).filter(|_| is_word && inst.guard.is_none())?;
        let mut data = (0..).zip(&inst.operands).filter(|&(position, _)| formula.operands().all(|at| at != position));
        let (_, operand) = data.next().filter(|_| data.next().is_none())?;

        if access.is_store && operand.role == Role::Read {
            let word = self.evaluator.sum(operand.part)?;
            self.slots.drain(..self.slots.len().saturating_sub(MAX_SLOTS - 1));
            self.slots.push((access, address, word));
        }
        let (.., word) = self.slots.iter().find(|&&(_, at, _)| at == address)?;
        (!access.is_store && operand.role.writes()).then(|| (operand, word.clone()))
    }
}
