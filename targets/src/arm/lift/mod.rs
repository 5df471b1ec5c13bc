//! From a routine on the machine's registers to a [`Function`] on values.

mod promote_slots;
mod split_multiples;
mod values;

use index_vec::IndexVec;
use pipewright::code::{BlockId, Function, InstId, Part, Workload};
use pipewright_mdl::RegSet;

use super::analysis::liveness::{self, Interface};
use super::body::{self, Body, Control, Op};
use super::lower::Copies;
use super::registers::{Arm, LR, PC, SP, meet};
use super::restrictions::Restrictions;
use super::source::{Routine, Source};

/// How much of a routine is open to change, beyond the order of its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freedom {
    /// Registers and stack slots are values, and the frame is built anew.
    Full,
    /// Registers are values. The frame stays, so nothing more can be spilled or saved.
    Registers,
    /// Every value stays in its register.
    Order,
}

pub(super) struct Lifted<'m> {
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
    /// Those that matter at all: the vector bank does not, to a routine that never names it.
    followed: RegSet,
}

/// `None` if `body` does not allow that much `freedom` after all.
pub(super) fn lift<'m>(
    arm: &Arm<'m>,
    source: &Source<'_>,
    routine: &Routine,
    mut body: Body,
    restrictions: Restrictions,
    freedom: Freedom,
) -> Option<Lifted<'m>> {
    let uses_neon = body.uses_neon(arm);
    let copies = Copies::new(arm, uses_neon)?;
    let has_d32 = uses_neon || source[routine.code.start].mode.has_d32;
    let plan = Plan::new(arm, &body, &restrictions, freedom, has_d32);
    let mut is_reshaped = false;
    if freedom == Freedom::Full {
        promote_slots::run(arm, &mut body, &copies, &plan.interface)?;
        // A new frame sets the frame pointer before anything could read the caller's.
        if restrictions.record.is_some_and(|record| meet(body.all(Op::named), arm.cores([record.register]))) {
            return None;
        }
        is_reshaped = body.ops().flat_map(|op| &op.inst.operands).any(|operand| operand.part.value.index() > 0);
    }
    if freedom != Freedom::Order {
        liveness::annotate(arm, &mut body, &plan.interface);
        is_reshaped |= split_multiples::run(arm, &mut body, &restrictions);
    }
    let live_in = liveness::annotate(arm, &mut body, &plan.interface);
    let values::Built { mut function, blocks, positions, sp } = values::build(arm, &body, &plan, &copies, live_in)?;
    function.allocatable = plan.allocatable;
    if freedom == Freedom::Full {
        function.preserved = (arm.callee_saved() | arm.cores([LR])) & plan.followed;
        function.link = Some(arm.r(LR));
        // The return restores these although they may not be allocatable, which the checker allows if they are named.
        for number in restrictions.record.map(|record| record.register).into_iter().chain([LR]) {
            function.fixed(arm.r_class, arm.r(number).first);
        }
    }
    function.workload = Workload::Program;
    function.stack = Some(arm.r(SP));
    function.aliasing.keep_loads_coherent();
    Some(Lifted { function, body, freedom, restrictions, blocks, positions, sp, copies, is_reshaped })
}

impl Plan {
    fn new(arm: &Arm<'_>, body: &Body, restrictions: &Restrictions, freedom: Freedom, has_d32: bool) -> Self {
        let (named, everything) = (body.all(Op::named), arm.everything());
        let followed = if meet(named, arm.vectors()) { everything } else { everything - arm.vectors() };
        let always_fixed = arm.flags() | arm.cores([SP, PC]) | restrictions.fixed;
        let present = if has_d32 { followed } else { followed - (arm.doubles(16..32) - named) };
        // Even in a hard-float file, one function may follow the base standard and return a vector in r0 to r3.
        let results = if body.has_more_results || restrictions.keeps_registers_at_exits {
            arm.caller_saved() - arm.cores([LR])
        } else {
            arm.cores(0..4) | arm.doubles(0..8)
        };
        let interface = |at_call: RegSet, kept: RegSet, link: RegSet, at_end: RegSet| Interface {
            at_call: at_call & followed,
            at_tail_call: (at_call | results | kept | link) & followed,
            at_return: (results | kept) & followed,
            at_end: at_end & followed,
            ignores_saves: false,
            merges_whole_operands: true,
        };
        let (none, sp) = (RegSet::EMPTY, arm.cores([SP]));
        let calls = body.ops().any(|op| matches!(op.control, Control::Call(_)));
        let saved = body.all(Op::written) | (named & arm.vectors()) | arm.cores(calls.then_some(LR));
        let unsaved = (arm.callee_saved() | arm.cores([LR])) - saved;
        let (interface, fixed) = match freedom {
            // A register that the routine leaves alone may hold a global variable, which a callee then reads.
            Freedom::Full => {
                (interface(arm.arguments(), sp, none, none), always_fixed | if calls { unsaved } else { none })
            }
            Freedom::Registers => {
                let at_call = if restrictions.keeps_registers_at_exits {
                    everything - arm.cores([LR])
                } else {
                    arm.arguments() | sp
                };
                let interface = interface(at_call, arm.callee_saved() | sp, arm.cores([LR]), none);
                (interface, always_fixed | unsaved | frame_pointers(arm, body))
            }
            Freedom::Order => (interface(everything, everything, none, everything), everything | always_fixed),
        };
        let fixed = fixed | (followed - present);
        Self { interface, fixed, allocatable: present - fixed, followed }
    }
}

/// The registers through which an unwinder may find the frame.
fn frame_pointers(arm: &Arm<'_>, body: &Body) -> RegSet {
    let usual = arm.cores([body.frame_pointer()]);
    let from_sp = body.ops().filter(|op| op.inst.memory.is_none() && meet(op.named(), arm.cores([SP])));
    from_sp.fold(RegSet::EMPTY, |all, op| all | if op.is_described { op.written() } else { op.written() & usual })
}
