//! What the options, the description and the file forbid in a routine, beyond changing its results.

use pipewright::code::{Flow, Space};
use pipewright_mdl::{RegSet, Register};

use super::analysis::conventions::Reading;
use super::analysis::hints::Hints;
use super::analysis::stack::Stack;
use super::analysis::{FrameRecord, hardening, pointers};
use super::body::{Body, Control, Op, StackUse};
use super::registers::{Core, meet, only};
use super::source::Source;
use crate::{Memory, Message, Settings};

/// The restrictions on a whole file, or on one of its routines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Restrictions {
    /// The registers that only the source's own instructions may write.
    pub reserved: RegSet,
    /// The registers that hold just what they hold in the source. They include the reserved ones.
    pub fixed: RegSet,
    /// The frame pointers that the file's routines chain together. A routine that leaves one alone goes on doing so.
    chained: RegSet,
    /// The record that a new frame has to start with.
    pub record: Option<FrameRecord>,
    /// Whether the frame has to stay as it is.
    pub keeps_frame: bool,
    /// Whether an access to a pair of registers has to stay one access.
    pub keeps_pairs: bool,
    /// Whether all accesses keep their order and their width.
    pub is_ordered: bool,
    /// Whether every register has to hold at each call and return what it does in the source. Then a register that the
    /// source clears is clear, and no other has a secret left in it.
    pub keeps_registers_at_exits: bool,
    /// Whether memory that is reached through different arguments is promised not to overlap.
    no_alias: bool,
}

impl Restrictions {
    /// # Errors
    ///
    /// If `settings` reserve a register that the machine does not have.
    pub fn of_file(
        core: &Core<'_>,
        source: &Source<'_>,
        readings: &[Reading],
        settings: &Settings,
    ) -> Result<Self, Message> {
        let declared =
            core.machine.registers.reserved | source.facts.reserved | settings.reserved_units(core.machine)?;
        let reserved = declared - only(core.sp) - core.counter - core.zero - core.flags;
        let chains =
            readings.iter().filter_map(|reading| reading.stack.record).filter(|record| record.offset.is_some());
        Ok(Self {
            reserved,
            fixed: reserved | core.abi.platform,
            chained: chains.map(|record| record.register).collect(),
            record: None,
            keeps_frame: settings.secrets,
            keeps_pairs: source.facts.has_atomic_pairs,
            is_ordered: settings.memory == Memory::Ordered,
            keeps_registers_at_exits: settings.secrets,
            no_alias: settings.no_alias,
        })
    }

    /// The restrictions on `body`, given these on its file. Its accesses get their spaces, and what has to keep its
    /// place is marked so.
    pub fn apply(self, core: &Core<'_>, source: &Source<'_>, body: &mut Body, stack: &Stack) -> Self {
        hardening::order_probes(core, body);
        if self.is_ordered {
            order_accesses(body, stack);
        }
        if body.caution.is_none() && !body.is_private {
            pointers::separate(core, body, stack, self.no_alias);
        }
        follow_hints(source, body);
        if let Some(record) = stack.record {
            pin_writes(body, only(record.register));
        }
        let (named, written) = (body.all(Op::named), body.all(Op::written));
        let guards =
            if source.facts.has_stack_protector { hardening::guard_registers(core, body) } else { RegSet::EMPTY };
        // Where a record has no return address, whoever walks the stack finds that in the link register.
        let recorded = stack.record.map_or(RegSet::EMPTY, |record| {
            only(record.register) | (RegSet::from_iter((!record.has_link).then_some(core.link)) - written)
        });
        let fixed = self.fixed | guards | recorded | (self.chained - written);
        Self {
            fixed: fixed | overlapping_vectors(core, fixed, named),
            record: stack.record,
            keeps_frame: self.keeps_frame || !guards.is_empty() || meet(self.reserved, written),
            ..self
        }
    }
}

/// Gives the loops of `body` what their comments say.
fn follow_hints(source: &Source<'_>, body: &mut Body) {
    for id in body.blocks.indices() {
        let Hints { trips, is_independent } = Hints::of(source, body, id);
        body.blocks[id].trips = trips;
        let accesses = body.blocks[id].ops.iter_mut().filter_map(|op| op.inst.memory.as_mut());
        for access in accesses.filter(|access| is_independent && matches!(access.space, Space::Any | Space::Object(_)))
        {
            access.space = Space::Independent(0);
        }
    }
}

/// Lets nothing cross an instruction that writes the frame `pointer`, so that the whole body runs with it set.
fn pin_writes(body: &mut Body, pointer: RegSet) {
    for op in body.ops_mut().filter(|op| op.control == Control::Continue && meet(op.written(), pointer)) {
        op.inst.flow = Flow::Barrier;
    }
}

/// Makes every access volatile but those to constants, and to slots that no one else can see.
fn order_accesses(body: &mut Body, stack: &Stack) {
    for op in body.ops_mut() {
        let is_private = !stack.escapes && matches!(op.stack, StackUse::Access { .. });
        if let Some(access) = op.inst.memory.as_mut().filter(|access| access.space == Space::Any && !is_private) {
            access.space = Space::Volatile;
        }
    }
}

/// The vector registers that have to be fixed along with `fixed`: an operand is either all fixed or all free.
///
/// That is the widest registers that `fixed` has a part of. If one of those is `named`, a list may run on from it into any
/// other, so then it is all of them.
fn overlapping_vectors(core: &Core<'_>, fixed: RegSet, named: RegSet) -> RegSet {
    let widest = (fixed & core.vectors).iter().filter_map(|unit| core.covering(core.bank_of(unit)?.class, unit));
    let widest: RegSet = widest.flat_map(Register::units).collect();
    if meet(widest, named) { core.vectors - core.symbolic } else { widest }
}
