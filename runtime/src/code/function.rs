//! Functions.

use std::ops::{Index, IndexMut};

use index_vec::IndexVec;
use pipewright_mdl::{Machine, RegClassId, RegSet, RegUnit, Register};

use super::*;

/// A control-flow graph of instructions for one machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function<'m> {
    /// The machine that it runs on.
    pub machine: &'m Machine,
    /// Its blocks. [`Self::layout`] gives their order; one that is not in it has been removed.
    pub blocks: IndexVec<BlockId, Block>,
    /// Its values.
    pub values: IndexVec<Value, ValueInfo>,
    /// The values, other than machine registers, that hold something on entry. Passes keep their order.
    pub inputs: Vec<Value>,
    /// The values that are wanted when control runs off the last block. Passes keep their order.
    pub outputs: Vec<Value>,
    /// The dependences restored between independent accesses.
    pub aliasing: Aliasing,
    /// A promise that so many bytes can be read, without harm, on either side of whatever a load reads. A loop whose exit
    /// depends on its data may then load that far ahead. It does not hold for [`Space::Volatile`].
    pub readable_padding: u32,
    /// The units that allocation may hand out.
    pub allocatable: RegSet,
    /// The units that must hold at each return what they held on entry. Using one costs a save and a restore.
    pub preserved: RegSet,
    /// The preserved register that holds the return address, if the frame is to choose the instruction that returns.
    pub link: Option<Register>,
    /// The stack pointer. Every access to [`Space::Frame`] has to go through it, and an interrupt may overwrite what
    /// lies below it. So no access crosses an instruction of the input that writes it.
    pub stack: Option<Register>,
    /// What kind of code it is taken to be when its cost is estimated.
    #[doc(hidden)]
    pub workload: Workload,
    /// What has been said with [`Self::place`].
    pub(crate) placed: Vec<(Value, u32, i64)>,
    /// How far the passes have come with it.
    pub(crate) phase: Phase,
    pushed: usize,
    last: BlockId,
}

/// What the cost of a function assumes about the way in which it is used.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// It was picked out for being hot: its loops run over buffers, and its code stays in the cache.
    Kernel,
    /// It is any function of a whole program: most loops are short, and some calls have to fetch its code.
    Program,
}

impl Workload {
    /// How often an innermost loop runs, unless more is known.
    pub(crate) fn trips(self) -> u32 {
        match self {
            Self::Kernel => 100,
            Self::Program => 16,
        }
    }

    /// The bytes of code that are worth one cycle in each call. Fetching a line of 32 bytes takes some 20 cycles, which
    /// one call in 80 pays in a kernel, and one in 10 in a program.
    pub(crate) fn bytes_per_cycle(self) -> u32 {
        match self {
            Self::Kernel => 128,
            Self::Program => 16,
        }
    }
}

/// How far the passes have come with a function, and so what [`Inst::cycle`] means outside its pipelined blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It is in the client's order. Cycles mean nothing.
    Input,
    /// A pass has ordered its blocks. Cycles are advice: they say when that pass expects each instruction to issue.
    Ordered,
    /// Its values have registers. Cycles are advice, except in the code of the frame, which is made later and has none.
    Allocated,
    /// It has been ordered again, with its spills and its frame. Every cycle is advice.
    Reordered,
    /// Cycles and units are final.
    Scheduled,
}

impl<'m> Function<'m> {
    /// The block at which every function starts.
    pub const ENTRY: BlockId = BlockId::from_raw_unchecked(0);

    /// Says that `pointer` enters its loops `offset` bytes after an address that `base` stands for. Accesses through
    /// pointers with one base are then kept out of each other's banks of memory. This is a hint, and no promise.
    pub fn place(&mut self, pointer: Value, base: u32, offset: i32) {
        self.placed.push((pointer, base, offset.into()));
    }

    /// A function of one empty block, free to use every register that `machine` does not reserve.
    pub fn new(machine: &'m Machine) -> Self {
        let units = machine.registers.banks.iter().fold(RegSet::EMPTY, |all, bank| all | bank.units);
        Self {
            machine,
            blocks: index_vec::index_vec![Block { is_anchor: true, ..Block::default() }],
            values: IndexVec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            aliasing: Aliasing::default(),
            readable_padding: 0,
            allocatable: units - machine.registers.reserved,
            preserved: RegSet::EMPTY,
            link: None,
            stack: None,
            workload: Workload::Kernel,
            placed: Vec::new(),
            phase: Phase::Input,
            pushed: 0,
            last: Self::ENTRY,
        }
    }

    /// A new value that takes one register of `class`.
    pub fn value(&mut self, class: impl Into<RegClassId>) -> Value {
        let class = class.into();
        let lanes = self.machine.registers.classes.get(class.index()).map_or(0, |class| class.lanes);
        self.values.push(ValueInfo {
            class,
            lanes,
            register: None,
            hint: None,
            side: None,
            root: self.values.next_idx(),
        })
    }

    /// A new value that holds something on entry.
    pub fn input(&mut self, class: impl Into<RegClassId>) -> Value {
        let value = self.value(class);
        self.inputs.push(value);
        value
    }

    /// Says that `value` is wanted when control runs off the last block.
    pub fn output(&mut self, value: Value) {
        self.outputs.push(value);
    }

    /// A new value that is the register of `class` which starts at `first`.
    pub fn fixed(&mut self, class: impl Into<RegClassId>, first: RegUnit) -> Value {
        let value = self.value(class);
        self.values[value].register = Some(first);
        value
    }

    /// A new value of the same class and size as `like`, with no register.
    pub fn value_like(&mut self, like: Value) -> Value {
        self.values.push(ValueInfo { register: None, ..self.values[like].clone() })
    }

    /// All of `value`.
    pub fn whole(&self, value: Value) -> Part {
        Part { value, lane: 0, lanes: self.values.get(value).map_or(0, |info| info.lanes) }
    }

    /// The register that holds `part`, if its value has one.
    pub fn register(&self, part: Part) -> Option<Register> {
        let first = self.values.get(part.value)?.register?;
        Some(Register { first: first.plus(part.lane), lanes: part.lanes })
    }

    /// What the description calls the register that holds `part`, if its value has one. A class that gives its registers
    /// second names gets those.
    pub fn register_name(&self, part: Part) -> Option<&'m str> {
        self.machine.registers.name_in(self.register(part)?, self.values[part.value].class)
    }

    /// The bytes that `part` takes in memory.
    pub fn bytes(&self, part: Part) -> u16 {
        let first = self.machine[self.values[part.value].class].starts.iter().next();
        let bank = first.and_then(|unit| self.machine.registers.bank_of(unit));
        bank.map_or(0, |bank| self.machine[bank].unit_bits.div_ceil(8).saturating_mul(part.lanes.into()))
    }

    /// Whether `inst` is an instruction of the input that writes the stack pointer.
    ///
    /// Any pointer may lead into the stack that it claims or gives up. Stack that a pass adds is reached only through
    /// the stack pointer, so there the dependences through that register are enough.
    pub(crate) fn moves_stack(&self, inst: &Inst) -> bool {
        self.stack.is_some()
            && inst.source().is_some()
            && inst.outputs().any(|output| self.register(output.part) == self.stack)
    }

    /// Starts a new block of the input after the last one; [`Self::push`] adds to it from now on.
    pub fn block(&mut self) -> BlockId {
        let block = self.later_block();
        self.start(block);
        block
    }

    /// A block of the input for a forward branch to name. It has no place in the code until it is
    /// [started](Self::start).
    pub fn later_block(&mut self) -> BlockId {
        self.blocks.push(Block { is_anchor: true, ..Block::default() })
    }

    /// Puts `block`, from [`Self::later_block`], after the last one; [`Self::push`] adds to it from now on.
    ///
    /// Scheduling refuses a function in which a block was started twice.
    pub fn start(&mut self, block: BlockId) {
        let next = self.blocks[self.last].next.replace(block);
        if let Some(own) = self.blocks.get_mut(block) {
            own.next = own.next.or(next);
            self.last = block;
        }
    }

    /// Pushes `inst` with one more operand, a new value of `class` that it writes, and returns that.
    pub fn define(&mut self, class: impl Into<RegClassId>, inst: Inst) -> Value {
        let value = self.value(class);
        self.push(inst.write(value));
        value
    }

    /// Adds an instruction of the input to the end of the last block.
    pub fn push(&mut self, mut inst: Inst) -> InstId {
        let id = InstId::new(self.pushed);
        self.pushed += 1;
        inst.origin = Origin::Source(id);
        for operand in inst.operands.iter_mut().filter(|operand| operand.part.lanes == 0) {
            operand.part.lanes = self.whole(operand.part.value).lanes;
        }
        inst.bind_operands(self);
        self.blocks[self.last].insts.push(inst);
        id
    }

    /// Does for the instructions that a client's [`Lowering`](crate::Lowering) has built by class what [`Self::push`]
    /// does for those of the input.
    pub(crate) fn bind_added_operands(&mut self) {
        let mut blocks = std::mem::take(&mut self.blocks);
        for inst in blocks.iter_mut().flat_map(|block| &mut block.insts).filter(|inst| inst.source().is_none()) {
            inst.bind_operands(self);
        }
        self.blocks = blocks;
    }

    /// Adds an empty block that is no part of the input, directly after `before`.
    pub fn insert_block(&mut self, before: BlockId) -> BlockId {
        let block = self.blocks.push(Block { next: self.blocks[before].next, ..Block::default() });
        self.blocks[before].next = Some(block);
        block
    }

    /// The blocks in the order of the code.
    pub fn layout(&self) -> impl Iterator<Item = BlockId> + '_ {
        std::iter::successors(Some(Self::ENTRY), |&block| self.blocks.get(block)?.next).take(self.blocks.len())
    }

    /// Enters [`Phase::Ordered`]. Until a pass says better, the client's order is expected to take a cycle an instruction.
    pub(crate) fn mark_ordered(&mut self) {
        if std::mem::replace(&mut self.phase, Phase::Ordered) != Phase::Ordered {
            for block in self.blocks.iter_mut().filter(|block| block.pipelined.is_none()) {
                for (inst, cycle) in block.insts.iter_mut().zip(1..) {
                    inst.cycle = cycle;
                }
            }
        }
    }

    /// The blocks that are no part of a software-pipelined loop, in the order of the code.
    pub(crate) fn plain_blocks(&self) -> Vec<BlockId> {
        self.layout().filter(|&block| self[block].pipelined.is_none()).collect()
    }

    /// Every instruction, in the order of the code.
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.layout().flat_map(|block| &self.blocks[block].insts)
    }
}

impl Index<BlockId> for Function<'_> {
    type Output = Block;

    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block]
    }
}

impl IndexMut<BlockId> for Function<'_> {
    fn index_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block]
    }
}

impl Index<Value> for Function<'_> {
    type Output = ValueInfo;

    fn index(&self, value: Value) -> &ValueInfo {
        &self.values[value]
    }
}

impl IndexMut<Value> for Function<'_> {
    fn index_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[value]
    }
}
