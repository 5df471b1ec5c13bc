//! Instructions.

use std::sync::Arc;

use pipewright_mdl::{ClassId, Formula, PortId, RegClassId, RegSet, Statement};
use smallvec::SmallVec;

use super::*;

/// One instruction: a timing class, its operands, and what little else a scheduler has to know.
///
/// Start with [`Inst::new`], and add operands with [`write`](Inst::write) and [`read`](Inst::read). That is all that
/// most instructions need: what they compute is the client's business. Three kinds should say more:
///
/// | Kind | Method | Without it |
/// |---|---|---|
/// | a load or a store | [`loads_from`](Inst::loads_from), [`stores_to`](Inst::stores_to) | it is moved like any other, which is wrong |
/// | a copy | [`copies`](Inst::copies) | it is never removed |
/// | a counter, a pointer's step, a loop's test | [`adds`](Inst::adds), [`sets`](Inst::sets), [`applies`](Inst::applies) | addresses are not told apart, and loops are not counted |
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inst {
    /// Its timing class.
    pub class: ClassId,
    /// Its registers. Formulas count operands by position here. No two that it writes get the same register.
    pub operands: SmallVec<[Operand; 4]>,
    /// When it runs, judged on the operands whose role is [`Role::Guard`]; `None` for always.
    pub guard: Option<Guard>,
    /// The operands that it writes with a known value. Every other result is opaque.
    pub results: Vec<(u8, Formula)>,
    /// Its access to memory.
    pub memory: Option<Access>,
    /// Its effect on control flow.
    pub flow: Flow,
    /// Whether it may set a sticky status bit, which no operand names and only a barrier reads. It then runs exactly
    /// when the input runs it, in any order.
    #[doc(hidden)]
    pub sets_status: bool,
    /// Whether its result depends on where it is, so that it is never computed a second time elsewhere.
    #[doc(hidden)]
    pub is_unique: bool,
    /// A number that is zero exactly if the flags that it writes say "equal".
    #[doc(hidden)]
    pub difference: Option<Box<Formula>>,
    /// For a branch on flags, whether it is taken exactly if they do not say "equal".
    #[doc(hidden)]
    pub is_if_unequal: bool,
    /// Where it came from.
    pub origin: Origin,
    /// The ways to encode it, if the client gave any. [`Self::select`] chooses among them.
    pub variants: Option<Arc<[Variant]>>,
    /// The position in `variants` of the one that `class` and `operands` now follow.
    pub variant: u16,
    /// When it issues, counted from the start of its block, once that is scheduled.
    pub cycle: u32,
    /// Which alternative of its class's reservation it takes, once its block is scheduled.
    pub alternative: u16,
    /// In a pipelined loop with a prologue of its own, how many intervals ago its iteration started.
    pub stage: u16,
    /// In the body of a loop in the buffer, whether it is a part of the set-up, which runs once as the body is read.
    #[doc(hidden)]
    pub is_masked: bool,
    /// How likely it is to be [taken](Self::taken), if that is known.
    pub(crate) probability: Option<f32>,
    /// Whether it is said to [never return](Self::never_returns).
    pub(crate) is_fatal: bool,
}

/// One way to encode an instruction: on one side or the other, over a cross path, with its operands turned round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variant {
    /// Its timing class.
    pub class: ClassId,
    /// For each of the instruction's first operands, its name and its constraint. Any others stay as they are.
    pub operands: SmallVec<[(PortId, Option<RegClassId>); 4]>,
    /// How to print it; a register is an operand's position.
    #[doc(hidden)]
    pub statement: Option<Statement<u8>>,
}

impl Variant {
    /// An encoding in `class`, with the name and the constraint of each of the instruction's first operands.
    pub fn new(class: impl Into<ClassId>, operands: impl IntoIterator<Item = (PortId, Option<RegClassId>)>) -> Self {
        Self { class: class.into(), operands: operands.into_iter().collect(), statement: None }
    }
}

/// The condition under which an instruction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// What is asked of the guard operands.
    pub test: Test,
    /// Whether it runs when the answer is no.
    pub negated: bool,
}

/// What a [`Guard`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Test {
    /// Whether the one guard operand is not zero.
    NonZero,
    /// A question that only the client understands, such as a condition on flags. Equal codes ask the same.
    Code(u8),
}

/// An instruction's effect on control flow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// None.
    Continue,
    /// Nothing moves across it, and it may touch any memory but [`Space::Frame`].
    Barrier,
    /// A barrier that destroys these registers, and then writes its results.
    Call(Box<RegSet>),
    /// Goes to a block.
    Branch {
        /// The block.
        target: BlockId,
        /// A test of its own, beside any guard: it branches, and writes its results, only if this is not zero.
        condition: Option<Formula>,
    },
    /// Leaves the function. Its operands without a name are what the caller reads, once the delay slots have passed.
    Return,
    /// Hands the next block to the loop buffer. Its first operand is the number of iterations, unless it has a guard.
    LoopStart,
    /// Marks the last cycle of the body in the loop buffer.
    LoopEnd,
    /// Switches interrupts off, or back to how they were.
    Interrupts {
        /// Whether they can be taken afterwards.
        enabled: bool,
    },
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The instruction that [`Function::push`](super::Function::push) gave this id, or a duplicate of it.
    Source(InstId),
    /// A pass added it.
    Added(Reason),
}

index_vec::define_index_type! {
    /// An instruction of the input, numbered in the order in which they were pushed.
    pub struct InstId = u32;
    DEBUG_FORMAT = "i{}";
}

/// Why an instruction was added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It moves a value to a register that an instruction or a convention asks for.
    Copy,
    /// It moves a value to another side.
    Crossing,
    /// It keeps a value for longer than a loop's interval.
    Lifetime,
    /// It stores a value for want of registers.
    Spill,
    /// It loads a spilled value.
    Reload,
    /// It updates a pointer in place of an access.
    PointerUpdate,
    /// It counts, enters or leaves a loop.
    LoopControl,
    /// It makes or removes the stack frame, or saves or restores a register.
    Frame,
}

impl Inst {
    /// The id that [`Function::push`](super::Function::push) gave it, unless a pass added it. A pipelined loop has
    /// several instructions with one id.
    pub fn source(&self) -> Option<InstId> {
        if let Origin::Source(id) = self.origin { Some(id) } else { None }
    }

    /// The ways to encode it; empty if `class` and `operands` are the only one.
    pub fn variants(&self) -> &[Variant] {
        self.variants.as_deref().unwrap_or_default()
    }

    /// Makes `class` and `operands` follow the variant at `position`.
    pub fn select(&mut self, position: usize) {
        let Some(variant) = self.variants.as_deref().and_then(|variants| variants.get(position)) else { return };
        (self.class, self.variant) = (variant.class, position as u16);
        for (operand, &(port, class)) in self.operands.iter_mut().zip(&variant.operands) {
            (operand.port, operand.class) = (port, class);
        }
    }

    /// The operands whose old value it needs.
    pub fn inputs(&self) -> impl Iterator<Item = &Operand> + Clone {
        self.operands.iter().filter(|operand| operand.role.needs_value())
    }

    /// The operands that it may change.
    pub fn outputs(&self) -> impl Iterator<Item = &Operand> + Clone {
        self.operands.iter().filter(|operand| operand.role.writes())
    }

    /// What it writes to the operand at `position`, if that is known.
    pub fn result(&self, position: usize) -> Option<&Formula> {
        self.results.iter().find(|(own, _)| usize::from(*own) == position).map(|(_, formula)| formula)
    }

    /// Whether it does nothing but write registers, so that running it once more or once less is harmless.
    pub fn is_pure(&self) -> bool {
        self.memory.is_none() && self.flow == Flow::Continue && !self.sets_status
    }

    /// The destination and the source, if it is an unguarded copy and nothing else.
    pub fn as_copy(&self) -> Option<(Part, Part)> {
        let [(to, formula)] = &self.results[..] else { return None };
        let part = |position: u8| self.operands.get(usize::from(position)).map(|operand| operand.part);
        let (to, from) = (part(*to)?, part(formula.as_operand()?)?);
        let plain = self.is_pure() && self.guard.is_none() && self.outputs().count() == 1;
        (plain && to.lanes == from.lanes).then_some((to, from))
    }

    /// Whether it ends its block, taken or not.
    pub fn is_terminator(&self) -> bool {
        matches!(self.flow, Flow::Branch { .. } | Flow::Return | Flow::LoopStart)
    }
}
