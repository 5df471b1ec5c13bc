//! What a description means for instructions. Every scheduler asks here, so that all of them follow the same rules.
//!
//! | Module | Answers |
//! |---|---|
//! | [`latency`] | how far apart two dependent instructions must issue |
//! | [`reservations`] | whether an instruction finds its units, an issue slot and its read ports free |
//! | [`variants`] | how an instruction can be encoded, given the registers of its operands |
//! | [`sides`] | which registers lie on which side of a clustered machine |
//! | [`copies`] | which instructions move a value from one register to another |
//!
//! The checker uses none of this. It has a table of its own, so that it also tests these.

pub(crate) mod copies;
pub(crate) mod latency;
pub(crate) mod reservations;
pub(crate) mod sides;
pub(crate) mod variants;

/// Whether an order is all that a schedule is on `machine`: it waits for operands, and has no delay slots.
pub(crate) fn can_keep_order(machine: &pipewright_mdl::Machine) -> bool {
    !machine.is_exposed() && machine.classes.iter().all(|class| class.delay_slots == 0)
}
