//! How the passes get the instructions that they add.

use pipewright_mdl::{ClassId, Formula, Purpose, RegSet};

use crate::code::{BlockId, Flow, Function, Guard, Inst, Operand, Part, Role, Space};

/// Writes the instructions that scheduling adds: copies, spills, loop control and the frame.
///
/// Each default takes its class from a `provides` line of the description, which is all that a client with its own
/// code generator needs. An assembly dialect overrides them to attach real encodings. `None`, or an empty list, means
/// that the machine has no such instruction, and the caller does without. The caller sets each [`Inst::origin`].
pub trait Lowering: Sync {
    /// Copies `from` to `to`, which have the same number of lanes.
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        let inst = provided(function, Purpose::Copy, &[(to, Role::Write), (from, Role::Read)])?;
        Some(vec![inst.computes(0, Formula::operand(1))])
    }

    /// A copy that takes several cycles, and so keeps a value out of the registers for that long.
    fn delayed_copy(&self, _function: &Function<'_>, _to: Part, _from: Part) -> Option<Inst> {
        None
    }

    /// Stores `from` at `offset` bytes into the spill area, in [`Space::Frame`].
    fn spill(&self, function: &Function<'_>, from: Part, offset: u32) -> Option<Vec<Inst>> {
        let inst = provided(function, Purpose::Spill, &[(from, Role::Read)])?;
        Some(vec![inst.stores(Formula::constant(offset.into()), function.bytes(from), Space::Frame)])
    }

    /// Loads `to` from `offset` bytes into the spill area.
    fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
        let inst = provided(function, Purpose::Reload, &[(to, Role::Write)])?;
        Some(vec![inst.loads(Formula::constant(offset.into()), function.bytes(to), Space::Frame)])
    }

    /// Sets `to` to `formula`, which is one operand, one constant, or one operator applied to two of these. It counts
    /// operands by position in `inputs`. The instructions may need new values, for a constant that fits no field.
    fn compute(&self, function: &mut Function<'_>, to: Part, formula: &Formula, inputs: &[Part]) -> Option<Vec<Inst>> {
        let operands: Vec<_> = inputs.iter().map(|&part| (part, Role::Read)).chain([(to, Role::Write)]).collect();
        Some(vec![provided(function, Purpose::Arithmetic, &operands)?.computes(inputs.len() as u8, formula.clone())])
    }

    /// `access` with its address as `base + offset`, and with `step` added to `base` afterwards if that is not zero.
    /// The other operands keep their order.
    fn readdress(
        &self,
        _function: &Function<'_>,
        _access: &Inst,
        _base: Part,
        _offset: i64,
        _step: i64,
    ) -> Option<Inst> {
        None
    }

    /// Whether a pipelined loop has to end by its own test, since the client cannot count trips in another way. Its body
    /// is then cut into stages. That takes an interlocked machine, [`Self::branch`], and for most loops [`Self::readdress`].
    #[doc(hidden)]
    fn keeps_loop_tests(&self) -> bool {
        false
    }

    /// Whether `inst`, from a block that `branch` leads to, may issue before that. If it [is pure](Inst::is_pure), it may
    /// then run where the source skips it, so it must not be able to trap. Any other is put under the branch's guard.
    #[doc(hidden)]
    fn may_hoist(&self, _inst: &Inst, _branch: &Inst) -> bool {
        false
    }

    /// A branch to `target`.
    fn branch(&self, function: &Function<'_>, target: BlockId) -> Option<Inst> {
        Some(provided(function, Purpose::Branch, &[])?.branches(target))
    }

    /// `inst`, which has no guard, under `guard` on `predicate`.
    fn guard(&self, function: &Function<'_>, inst: &Inst, guard: Guard, predicate: Part) -> Option<Inst> {
        let class = function.machine.isa.guards;
        if class.is_none() && !inst.is_terminator() {
            return None;
        }
        let mut guarded = inst.clone().guarded(guard);
        guarded.operands.push(Operand { class, ..Operand::new(predicate, Role::Guard) });
        Some(guarded)
    }

    /// Starts the loop buffer for `count` iterations. The last instruction is the [`Flow::LoopStart`].
    fn start_loop(&self, function: &mut Function<'_>, count: Part) -> Option<Vec<Inst>> {
        Some(vec![Inst { flow: Flow::LoopStart, ..provided(function, Purpose::LoopStart, &[(count, Role::Read)])? }])
    }

    /// The iterations that the loop buffer runs at `interval` before it looks at its count, if it can be started so.
    #[doc(hidden)]
    fn loop_bias(&self, _interval: u32) -> Option<u32> {
        None
    }

    /// Starts the loop buffer in that way, for `count` more iterations: what comes before, and the packet that ends
    /// with the [`Flow::LoopStart`].
    #[doc(hidden)]
    fn start_biased_loop(&self, _function: &mut Function<'_>, _count: Part) -> Option<[Vec<Inst>; 2]> {
        None
    }

    /// The [`Flow::LoopStart`] of a buffer that runs for as long as `flag`, its guard, is not zero.
    #[doc(hidden)]
    fn start_tested_loop(&self, _function: &mut Function<'_>, _flag: Part) -> Option<Inst> {
        None
    }

    /// Whether the client can write an instruction that [is masked](Inst::is_masked).
    #[doc(hidden)]
    fn writes_masks(&self) -> bool {
        false
    }

    /// The [`Flow::LoopEnd`] of a body in the loop buffer.
    fn end_loop(&self, function: &Function<'_>) -> Option<Inst> {
        Some(Inst { flow: Flow::LoopEnd, ..provided(function, Purpose::LoopEnd, &[])? })
    }

    /// The greatest [`Replay::resume`](crate::code::Replay::resume) that can be written for `interval`.
    fn max_resume(&self, _interval: u32) -> u32 {
        u32::MAX
    }

    /// A [`Flow::Interrupts`].
    fn interrupts(&self, _function: &Function<'_>, _enabled: bool) -> Option<Inst> {
        None
    }

    /// The bytes that `inst` takes in the code, with the registers that it has in `function`. Size counts a little in
    /// the choice among results, so this matters where a register decides between a short and a long encoding.
    fn size(&self, _function: &Function<'_>, _inst: &Inst) -> u32 {
        4
    }

    /// Completes a function that has its registers: makes room for the spill area, and saves what must be preserved.
    /// It runs before the last scheduling pass and the check. `false` means that no such frame can be written.
    fn frame(&self, _function: &mut Function<'_>, frame: &Frame) -> bool {
        frame.saved.is_empty()
    }
}

/// What allocation asks of the stack frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The size of the spill area. Each slot is aligned to its size, up to 8 bytes or one register unit.
    pub spill_bytes: u32,
    /// The units of [`Function::preserved`] that the function now writes.
    pub saved: RegSet,
}

/// The [`Lowering`] that takes everything from the description.
#[derive(Clone, Copy, Debug, Default)]
pub struct Described;

impl Lowering for Described {}

/// An instruction of the class that the description provides for `purpose` on these operands.
fn provided(function: &Function<'_>, purpose: Purpose, operands: &[(Part, Role)]) -> Option<Inst> {
    let machine = function.machine;
    let serves = |registers| {
        let within = |&(part, _): &(Part, Role)| !(machine[function[part.value].class].units() & registers).is_empty();
        operands.iter().all(within)
    };
    let class: ClassId = (machine.idioms.iter())
        .find(|idiom| idiom.purpose == purpose && idiom.registers.is_none_or(|class| serves(machine[class].units())))?
        .class;
    let operands = operands.iter().map(|&(part, role)| Operand::new(part, role)).collect();
    let mut inst = Inst { operands, ..Inst::new(class) };
    inst.bind_operands(function);
    Some(inst)
}
