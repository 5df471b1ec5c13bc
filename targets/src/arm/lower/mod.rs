//! The instructions that scheduling adds: copies, spills and the frame.

mod frame;
mod size;

use pipewright::code::{Function, Inst, Part, Space};
use pipewright::{Frame, Lowering};

use super::decode;
use super::lift::{Freedom, Lifted};
use super::registers::Arm;
use crate::instruction;

/// An instruction to copy each kind of register.
pub(super) struct Copies {
    core: Inst,
    conditional_core: Inst,
    single: Inst,
    double: Inst,
    /// For D and for Q registers. They are quicker than VFP's, but ARM state cannot make them conditional.
    neon: Option<[Inst; 2]>,
}

impl Copies {
    pub fn new(arm: &Arm<'_>, uses_neon: bool) -> Option<Self> {
        let assemble = |text| decode::assemble(arm, text, &[]);
        Some(Self {
            core: assemble("mov r0, r1")?,
            conditional_core: assemble("mov.if r0, r1")?,
            single: assemble("vmov.f32 s0, s1")?,
            double: assemble("vmov.f64 d0, d1")?,
            neon: if uses_neon { Some([assemble("vmov d0, d1")?, assemble("vmov q0, q1")?]) } else { None },
        })
    }

    /// The most units that one instruction copies.
    pub fn widest(&self) -> u8 {
        if self.neon.is_some() { 4 } else { 2 }
    }

    pub fn copy(&self, to: Part, from: Part, is_core: bool, is_conditional: bool) -> Option<Inst> {
        let mut inst = match (to.lanes, self.neon.as_ref().filter(|_| !is_conditional)) {
            (1, _) if is_core && is_conditional => &self.conditional_core,
            (1, _) if is_core => &self.core,
            _ if is_core => return None,
            (1, _) => &self.single,
            (2, None) => &self.double,
            (2, Some([double, _])) => double,
            (4, Some([_, quad])) => quad,
            _ => return None,
        }
        .clone();
        (inst.operands[0].part, inst.operands[1].part) = (to, from);
        Some(inst)
    }
}

/// The lowering for one routine.
pub(super) struct ArmLowering<'a> {
    pub arm: &'a Arm<'a>,
    pub lifted: &'a Lifted<'a>,
}

impl ArmLowering<'_> {
    /// Whether `part` is in the core bank, if it is in that or in the vector bank.
    fn is_core(&self, function: &Function<'_>, part: Part) -> Option<bool> {
        let unit = function.machine[function[part.value].class].starts.iter().next()?;
        self.arm.core_number(unit).map(|_| true).or(self.arm.vector_lane(unit).map(|_| false))
    }

    /// A load or a store of the spill area, which lies at sp.
    fn transfer(&self, function: &Function<'_>, part: Part, offset: u32, verb: &str) -> Option<Vec<Inst>> {
        let (prefix, register, reach) = match (self.is_core(function, part)?, part.lanes) {
            _ if self.lifted.freedom != Freedom::Full => return None,
            (true, 1) => ("", "r0", 4095),
            (false, 1) => ("v", "s0", 1020),
            (false, 2) => ("v", "d0", 1020),
            _ => return None,
        };
        let text = (offset <= reach).then(|| format!("{prefix}{verb} {register}, [sp, #{offset}]"))?;
        let mut inst = decode::assemble(self.arm, &text, &[part, self.lifted.sp])?;
        inst.memory.as_mut()?.space = Space::Frame;
        Some(vec![inst])
    }
}

impl Lowering for ArmLowering<'_> {
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        Some(vec![self.lifted.copies.copy(to, from, self.is_core(function, to)?, false)?])
    }

    fn spill(&self, function: &Function<'_>, from: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, from, offset, "str")
    }

    fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, to, offset, "ldr")
    }

    fn size(&self, function: &Function<'_>, inst: &Inst) -> u32 {
        let Some(statement) = instruction::statement(inst) else { return 0 };
        let mnemonic = &self.arm.machine.isa.mnemonics[usize::from(statement.mnemonic)].name;
        let operation = mnemonic.split('.').next().unwrap_or(mnemonic);
        if self.lifted.body.is_thumb { size::in_thumb(self.arm, function, inst, operation) } else { 4 }
    }

    fn frame(&self, function: &mut Function<'_>, frame: &Frame) -> bool {
        self.lifted.freedom != Freedom::Full || frame::build(self.arm, self.lifted, function, frame).is_some()
    }
}
