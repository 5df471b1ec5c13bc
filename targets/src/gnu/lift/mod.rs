//! From a routine on the machine's registers to a [`Function`] on values.

mod promote_slots;
mod values;

use index_vec::IndexVec;
use pipewright::analysis::Liveness;
use pipewright::code::{BlockId, Function, InstId, Part, Workload};
use pipewright_mdl::{RegSet, Task};

use super::analysis::liveness::{self, Interface};
use super::body::{self, Body, Control, Op};
use super::lower::Copies;
use super::registers::{Core, meet, only, single};
use super::restrictions::Restrictions;

/// How much of a routine is open to change, beyond the order of its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freedom {
    /// Registers and stack slots are values, and the frame is built anew.
    Full,
    /// Registers are values. The frame stays, so nothing more can be spilled or saved.
    Registers,
    /// Every value stays in its register.
    Order,
}

pub(crate) struct Lifted<'m> {
    pub function: Function<'m>,
    pub body: Body,
    pub freedom: Freedom,
    pub restrictions: Restrictions,
    /// The block that each block of `body` became.
    pub blocks: IndexVec<body::BlockId, BlockId>,
    /// Where each instruction of the function is in `body`.
    pub positions: IndexVec<InstId, (body::BlockId, usize)>,
    pub sp: Part,
    pub copies: Copies,
    /// Whether it may be slower than the source even in the source's order.
    pub is_reshaped: bool,
}

impl Lifted<'_> {
    pub fn op(&self, id: InstId) -> &Op {
        let (source_block, position) = self.positions[id];
        &self.body.blocks[source_block].ops[position]
    }
}

/// How a routine's registers are treated.
struct Plan {
    interface: Interface,
    /// Those that are not values.
    fixed: RegSet,
    allocatable: RegSet,
    /// Those that matter at all: a vector bank does not, to a routine that never names it.
    followed: RegSet,
}

/// `None` if `body` does not allow that much `freedom` after all.
pub(crate) fn lift<'m>(
    core: &Core<'m>,
    mut body: Body,
    restrictions: Restrictions,
    freedom: Freedom,
) -> Option<Lifted<'m>> {
    if freedom == Freedom::Order && meet(body.all(Op::named), core.symbolic) {
        return None;
    }
    let copies = Copies::new(core, &body);
    let plan = Plan::new(core, &body, &restrictions, freedom);
    let mut is_reshaped = false;
    if freedom == Freedom::Full {
        promote_slots::run(core, &mut body, &copies, &plan.interface)?;
        // A new frame sets the frame pointer before anything could read the caller's, and needs a `push` for the record.
        let can_record = |pointer| !body.all(Op::named).contains(pointer) && core.idioms(Task::Push).next().is_some();
        restrictions.record.is_none_or(|record| can_record(record.register)).then_some(())?;
        is_reshaped = body.ops().flat_map(|op| &op.inst.operands).any(|operand| operand.part.value.index() > 0);
    }
    if freedom != Freedom::Order {
        liveness::annotate(core, &mut body, &plan.interface);
        is_reshaped |= core.quirks.loosen(core, &mut body, &restrictions);
    }
    liveness::annotate(core, &mut body, &plan.interface);
    let values::Built { mut function, blocks, positions, sp } = values::build(core, &body, &plan, &copies)?;
    // What a slot held before its first store is not the same in a register, and the two could not be shown equal.
    if is_reshaped && Liveness::of(&function).live_in(Function::ENTRY).values().next().is_some() {
        return None;
    }
    function.allocatable = plan.allocatable;
    if freedom == Freedom::Full {
        function.preserved = (core.abi.preserved | only(core.link)) & plan.followed;
        function.link = Some(core.abi.link);
        // The return restores these although they may not be allocatable, which the checker allows if they are named.
        for unit in restrictions.record.map(|record| record.register).into_iter().chain([core.link]) {
            function.fixed(core.class_of(single(unit)), unit);
        }
    }
    function.workload = Workload::Program;
    function.stack = Some(core.abi.stack);
    function.aliasing.keep_loads_coherent();
    Some(Lifted { function, body, freedom, restrictions, blocks, positions, sp, copies, is_reshaped })
}

impl Plan {
    fn new(core: &Core<'_>, body: &Body, restrictions: &Restrictions, freedom: Freedom) -> Self {
        let (abi, named, everything) = (core.abi, body.all(Op::named), core.everything());
        let (none, sp, link) = (RegSet::EMPTY, only(core.sp), only(core.link));
        let banks = core.banks[1..].iter().filter(|bank| !meet(named, bank.units | bank.symbolic));
        let followed = banks.fold(everything, |followed, bank| followed - bank.units);
        let calls = body.ops().any(|op| matches!(op.control, Control::Call(_)));
        // A callee keeps only a part of these, and only the source knows which of its values need no more.
        let partial = if calls { abi.partly_preserved } else { none };
        // No copy can follow a branch on the way to its target, so what one writes has to be used where it is.
        let jumps = body.ops().filter(|op| matches!(op.control, Control::Jump(_)));
        let tied = jumps.fold(partial, |fixed, jump| fixed | jump.written());
        let always_fixed = core.flags | sp | core.counter | core.zero | restrictions.fixed | tied;
        let present = followed - (core.quirks.absent(core, body) - named);
        let results = match body.has_more_results || restrictions.keeps_registers_at_exits {
            true => core.caller_saved() - link - abi.preserved,
            false => abi.results,
        };
        let interface = |at_call: RegSet, kept: RegSet, link: RegSet, at_end: RegSet| Interface {
            at_call: at_call & followed,
            at_tail_call: (at_call | results | kept | link) & followed,
            at_return: (results | kept) & followed,
            at_end: at_end & followed,
            ignores_saves: false,
            merges_whole_operands: true,
        };
        let saved = body.all(Op::written) | (named & core.vectors) | if calls { link } else { none };
        let unsaved = (abi.preserved | link) - saved;
        let (interface, fixed) = match freedom {
            // A register that the routine leaves alone may hold a global variable, which a callee then reads.
            Freedom::Full => {
                (interface(abi.arguments, sp, none, none), always_fixed | if calls { unsaved } else { none })
            }
            Freedom::Registers => {
                let at_call =
                    if restrictions.keeps_registers_at_exits { everything - link } else { abi.arguments | sp };
                let interface = match body.is_private {
                    true => interface(everything, everything, none, everything),
                    false => interface(at_call, abi.preserved | sp, link, none),
                };
                (interface, always_fixed | unsaved | frame_pointers(core, body))
            }
            Freedom::Order => (interface(everything, everything, none, everything), everything | always_fixed),
        };
        let fixed = (fixed | (followed - present)) - core.symbolic;
        Self { interface, fixed, allocatable: present - fixed, followed }
    }
}

/// The registers through which an unwinder may find the frame.
fn frame_pointers(core: &Core<'_>, body: &Body) -> RegSet {
    let usual = core.quirks.frame_pointer(core, body.mode);
    let from_sp = body.ops().filter(|op| op.inst.memory.is_none() && meet(op.named(), only(core.sp)));
    from_sp.fold(RegSet::EMPTY, |all, op| all | if op.is_described { op.written() } else { op.written() & usual })
}
