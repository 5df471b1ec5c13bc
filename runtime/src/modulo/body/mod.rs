//! A loop's body as the modulo schedulers see it: operations, the values that flow between them, and what else
//! keeps them in order.
//!
//! Variables are gone. Each result is a value of its own, unless the instruction set ties it to another: the results
//! that must share a register form a *web*. A read that is tied to nothing may take its value from a copy instead of
//! the web's register, so it puts no limit on how late the reader is.

mod chains;
mod choices;
mod dataflow;
mod edges;
mod encodings;
mod forward;
mod ports;

use index_vec::IndexVec;
use pipewright_mdl::{ClassId, Machine, RegClassId, RegSet};
use smallvec::SmallVec;

pub(super) use self::chains::{MAX_COPY_INSTS, SidedCopy};
pub(super) use self::edges::{Edge, FAR, Rule};
pub(super) use self::encodings::SidedEncoding;
pub(super) use self::ports::{Port, Ports};
use super::report::Cause;
use super::{Failure, LongLived, Loop, Refusal};
use crate::Lowering;
use crate::analysis::alias::Dependence;
use crate::code::{Flow, Function, Inst, Operand, Origin, Part, Reason};
use crate::graph::Mode;
pub(super) use crate::machine::sides::Sides;

/// The most instructions in a body. The longest paths between them take quadratic space, and a loop this long
/// mostly keeps the units busy by itself.
const MAX_INSTS: usize = 400;

index_vec::define_index_type! {
    /// An operation, numbered in program order.
    pub(super) struct OpId = u16;
    DEBUG_FORMAT = "op{}";
}

index_vec::define_index_type! {
    pub(super) struct WebId = u32;
    DEBUG_FORMAT = "web{}";
}

index_vec::define_index_type! {
    pub(super) struct ReadId = u32;
    DEBUG_FORMAT = "read{}";
}

index_vec::define_index_type! {
    pub(super) struct ChainId = u32;
    DEBUG_FORMAT = "chain{}";
}

/// An instruction, with its position in the request unless it was added.
pub(super) type Statement = (Inst, Option<usize>);

/// One operand of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct End {
    pub op: OpId,
    pub operand: usize,
}

/// An instruction of the body.
#[derive(Debug)]
pub(super) struct Op {
    pub inst: Inst,
    pub position: Option<usize>,
    /// See [`Pin::before_end`](super::Pin::before_end).
    pub before_end: Option<u32>,
    /// Whether it runs exactly if the write before it to the same variable does not, and need not wait for that.
    pub is_otherwise: bool,
    pub encodings: Vec<SidedEncoding>,
    /// The operands that it writes, each with its web.
    pub writes: SmallVec<[(usize, WebId); 2]>,
    pub reads: SmallVec<[ReadId; 4]>,
    /// The def-use chains that it starts, and those whose register it overwrites.
    pub chains: SmallVec<[ChainId; 2]>,
    pub overwrites: SmallVec<[ChainId; 2]>,
    /// The positions in [`Body::edges`] of those that start or end here.
    pub edges: Vec<usize>,
}

/// Results that share a register, or a value that the loop only reads.
#[derive(Debug)]
pub(super) struct Web {
    pub storage: Storage,
    /// The lanes of a variable that it stands for.
    pub part: Part,
    pub class: RegClassId,
    /// In program order.
    pub writes: SmallVec<[End; 2]>,
    pub reads: Vec<ReadId>,
}

/// How a [`Web`] is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// Each iteration starts it afresh, so in an unrolled kernel several registers can take turns.
    Rotating,
    /// Each iteration builds on the one before, in one register.
    Carried,
    /// The loop never writes it. Each side that reads it gets a replica.
    Invariant,
    /// It stands for all machine registers, which stay as they are.
    Machine,
}

/// A write that reaches a read, so many iterations later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Source {
    pub write: End,
    pub distance: i32,
}

/// An operand that needs a value.
#[derive(Clone, Debug)]
pub(super) struct Read {
    pub at: End,
    pub web: WebId,
    /// The lanes of the web's variable that it needs.
    pub part: Part,
    /// By lane; `None` for a lane that the loop never writes.
    pub sources: SmallVec<[Option<Source>; 2]>,
    /// Where the first iteration finds the lanes that it does not write in time itself.
    pub initial: Part,
    /// Whether it has to use the web's own register.
    pub is_tied: bool,
    /// Set if a copy can serve it.
    pub chain: Option<ChainId>,
}

/// A def-use chain: one result, with the reads that copies of it can serve.
#[derive(Debug)]
pub(super) struct DefUses {
    pub write: End,
    pub web: WebId,
    pub part: Part,
    pub reads: Vec<ReadId>,
    /// The next write to each of its lanes.
    pub overwriters: SmallVec<[Overwriter; 1]>,
    /// The class of a copy's value, and the positions in [`Body::templates`] of the ways to make one.
    pub class: RegClassId,
    pub templates: std::ops::Range<usize>,
}

/// The write that ends a value's time in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Overwriter {
    pub write: End,
    /// Whether it belongs to the next iteration that uses the register.
    pub wraps: bool,
}

/// Lanes that are read after the loop, and where its last iteration leaves them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exit {
    pub to: Part,
    pub write: End,
    pub web: WebId,
    pub part: Part,
}

/// Whether a scheduler adds copies of its own. If it does, those of the source are left out where they can be.
#[derive(Clone, Copy)]
pub(super) enum Copies<'a> {
    AsWritten,
    Routed(&'a dyn Lowering),
}

pub(super) struct Body<'a> {
    pub function: &'a Function<'a>,
    pub machine: &'a Machine,
    pub mode: Mode,
    /// The register units that the kernel's values may take.
    pub registers: RegSet,
    pub ops: IndexVec<OpId, Op>,
    pub webs: IndexVec<WebId, Web>,
    pub reads: IndexVec<ReadId, Read>,
    pub chains: IndexVec<ChainId, DefUses>,
    pub exits: Vec<Exit>,
    /// Every dependence but those that chains stand for.
    pub edges: Vec<Edge>,
    /// The dependences through memory, by position in the request.
    pub memory: Vec<Dependence>,
    pub templates: Vec<SidedCopy>,
    pub ports: Ports,
}

/// The instructions of `request`, if they are fit to be pipelined.
pub(super) fn statements(function: &Function<'_>, request: &Loop<'_>) -> Result<Vec<Statement>, Refusal> {
    if request.body.len() > MAX_INSTS {
        return Err(Refusal::TooLarge(MAX_INSTS));
    }
    let machine = function.machine;
    let is_class = |class: ClassId| class.index() < machine.classes.len();
    let is_registers = |class: RegClassId| class.index() < machine.registers.classes.len();
    let statement = |(position, inst): (usize, &Inst)| {
        let mut inst = inst.clone();
        for Operand { part, .. } in &mut inst.operands {
            let info = function.values.get(part.value).filter(|info| is_registers(info.class));
            let lanes = info.map_or(0, |info| info.lanes);
            part.lanes = if part.lanes == 0 { lanes } else { part.lanes };
            if part.lanes == 0 || usize::from(part.lane) + usize::from(part.lanes) > usize::from(lanes) {
                return Err(Refusal::Instruction(position));
            }
        }
        let variants = inst.variants();
        let encoded = variants.iter().flat_map(|variant| &variant.operands).map(|operand| operand.1);
        let is_sound = matches!(inst.flow, Flow::Continue | Flow::Branch { .. })
            && variants.iter().map(|variant| variant.class).chain([inst.class]).all(is_class)
            && encoded.chain(inst.operands.iter().map(|operand| operand.class)).flatten().all(is_registers);
        if is_sound { Ok((inst, Some(position))) } else { Err(Refusal::Instruction(position)) }
    };
    request.body.iter().enumerate().map(statement).collect()
}

/// Puts a copy of `part` onto itself before the instruction at `position` of the request. That ends one web and starts
/// another. Returns whether the machine has such a copy, and the body has room for it.
pub(super) fn cut(
    function: &Function<'_>,
    lowering: &dyn Lowering,
    statements: &mut Vec<Statement>,
    position: usize,
    part: Part,
) -> bool {
    let before = statements.iter().position(|statement| statement.1 == Some(position));
    let copies = lowering.copy(function, part, part).filter(|copies| copies.len() + statements.len() <= 2 * MAX_INSTS);
    let Some((before, copies)) = before.zip(copies) else { return false };
    let added = copies.into_iter().map(|copy| (Inst { origin: Origin::Added(Reason::Lifetime), ..copy }, None));
    statements.splice(before..before, added);
    true
}

impl<'a> Body<'a> {
    pub fn new(
        function: &'a Function<'a>,
        request: &Loop<'_>,
        statements: &[Statement],
        copies: Copies<'_>,
    ) -> Result<Self, Refusal> {
        let op = |(inst, position): &Statement| Op {
            inst: inst.clone(),
            position: *position,
            before_end: request.pins.iter().find(|pin| Some(pin.inst) == *position).map(|pin| pin.before_end),
            is_otherwise: false,
            encodings: Vec::new(),
            writes: SmallVec::new(),
            reads: SmallVec::new(),
            chains: SmallVec::new(),
            overwrites: SmallVec::new(),
            edges: Vec::new(),
        };
        let mut body = Self {
            function,
            machine: function.machine,
            mode: if request.limits.interruptible { Mode::Block } else { Mode::Pipelined },
            registers: request.limits.registers.unwrap_or(function.allocatable),
            ops: statements.iter().map(op).collect(),
            webs: IndexVec::new(),
            reads: IndexVec::new(),
            chains: IndexVec::new(),
            exits: Vec::new(),
            edges: Vec::new(),
            memory: Vec::new(),
            templates: Vec::new(),
            ports: Ports::default(),
        };
        body.find_choices(matches!(copies, Copies::Routed(_)));
        body.trace_values(&request.live_out);
        body.memory = edges::without_implied(request.memory.map_or_else(|| body.memory_dependences(), <[_]>::to_vec));
        if let Copies::Routed(lowering) = copies {
            body.forward_copies(lowering, &request.orders);
        }
        if body.ops.is_empty() {
            return Err(Refusal::Empty);
        }
        body.narrow_webs();
        if let Copies::Routed(lowering) = copies {
            body.find_chains(lowering);
        }
        body.list_encodings()?;
        body.ports.tabulate(body.machine, body.mode);
        body.add_edges(&request.orders);
        Ok(body)
    }

    pub fn operand(&self, end: End) -> &Operand {
        &self.ops[end.op].inst.operands[end.operand]
    }

    /// The ports that `end` has in one encoding or another.
    pub fn ports_of(&self, end: End) -> impl Iterator<Item = Port> + Clone {
        self.ops[end.op].encodings.iter().map(move |encoding| encoding.ports[end.operand])
    }

    /// Blames an interval's failure on how long the result of `write` lives.
    pub fn lifetime_of(&self, write: End) -> Cause {
        let value = self.function[self.operand(write).part.value].root;
        Cause { failure: Failure::Lifetime, long_lived: Some(LongLived { value, writer: self.ops[write.op].position }) }
    }
}

impl Op {
    /// Its instruction, as it would stand in straight code: a branch goes nowhere, and its results are unknown.
    pub fn straight(&self) -> Inst {
        let mut inst = self.inst.clone();
        if std::mem::replace(&mut inst.flow, Flow::Continue) != Flow::Continue {
            inst.results.clear();
        }
        inst
    }
}

impl Read {
    /// Its source, if all of its lanes have the same one.
    pub fn source(&self) -> Option<Source> {
        self.sources[0].filter(|_| self.sources.iter().all(|source| *source == self.sources[0]))
    }

    /// How many iterations old its value is, at most.
    pub fn distance(&self) -> i32 {
        self.sources.iter().flatten().map(|source| source.distance).max().unwrap_or(0)
    }
}
