//! From a routine to a [`Function`] on the machine's own registers.
//!
//! Each stretch is a block. The edges between them only say how often each runs: since no instruction leaves its
//! block and no register is ever taken to be dead, a branch that is misjudged costs time and nothing else.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use pipewright::code::{
    BlockId, Flow, Function, Guard, Inst, InstId, Operand, Part, Role, Space, Test, Value, Workload,
};
use pipewright_mdl::{Argument, Control, Machine, RegClassId, RegSet, Register, Statement};

use super::routine::Routine;
use super::source::{ItemId, Kind};
use super::{File, probes};
use crate::{Memory, instruction};

pub(super) struct Lifted<'m> {
    /// An empty block, then one for each stretch, then an empty one that stands for all code elsewhere.
    pub function: Function<'m>,
    pub items: IndexVec<InstId, ItemId>,
    /// An instruction that, read in order, can never run, and that stands where a delay slot would be.
    pub stray: Option<ItemId>,
}

pub(super) fn lift<'m>(file: &File<'m>, routine: &Routine<'_>) -> Lifted<'m> {
    let registers = &file.machine.registers;
    let named = |name| registers.named(name).into_iter().flat_map(Register::units).collect::<RegSet>();
    let mut function = Function::new(file.machine);
    function.aliasing.keep_loads_coherent();
    let mut lifter = Lifter {
        file,
        routine,
        function,
        values: BTreeMap::new(),
        guarding: file.reserved | named("sp"),
        counter: named("pc"),
    };
    let mut items = IndexVec::new();
    for stretch in &routine.stretches {
        lifter.function.block();
        for &id in stretch {
            let Some(inst) = lifter.inst(id) else { continue };
            lifter.function.push(inst);
            items.push(id);
        }
    }
    let Lifter { mut function, values, .. } = lifter;
    function.workload = Workload::Program;
    function.block();
    function.outputs.extend(values.into_values());
    // If no register is called `sp`, the stack pointer is one of those reserved.
    probes::keep_in_order(&mut function, Some(named("sp")).filter(|sp| !sp.is_empty()).unwrap_or(file.reserved));
    let stray = stray(file, routine, &function);
    reach_every_block(&mut function);
    function.blocks.indices().for_each(|block| mark_dead_writes(&mut function, block));
    Lifted { function, items, stray }
}

impl Lifted<'_> {
    /// The item that `inst` came from.
    pub fn item(&self, inst: &Inst) -> Option<ItemId> {
        self.items.get(inst.source()?).copied()
    }

    /// Whether `result` has the same instructions between the same barriers of the same blocks. The checker asks for
    /// less, since it knows nothing of the registers that callees and unknown instructions use.
    pub fn is_only_reordered(&self, result: &Function<'_>) -> bool {
        let runs = |function: &Function<'_>, block: BlockId| -> Vec<Vec<Option<ItemId>>> {
            let runs =
                function[block].insts.chunk_by(|one, next| one.flow != Flow::Barrier && next.flow != Flow::Barrier);
            let sorted = |run: &[Inst]| {
                let mut items: Vec<_> = run.iter().map(|inst| self.item(inst)).collect();
                items.sort_unstable();
                items
            };
            runs.map(sorted).collect()
        };
        result.layout().eq(self.function.layout())
            && result.layout().all(|block| runs(result, block) == runs(&self.function, block))
    }
}

struct Lifter<'a, 'm> {
    file: &'a File<'m>,
    routine: &'a Routine<'a>,
    function: Function<'m>,
    values: BTreeMap<Register, Value>,
    /// Registers such as the stack pointer, whose value decides which memory is safe from an interrupt.
    guarding: RegSet,
    /// The program counter.
    counter: RegSet,
}

impl Lifter<'_, '_> {
    fn inst(&mut self, id: ItemId) -> Option<Inst> {
        let (file, machine) = (self.file, self.file.machine);
        let statements: Vec<_> = file.decoded.statements(id).iter().map(|own| self.on_values(own)).collect();
        let form = &machine[statements.first()?.form];
        let mut inst = instruction::build(machine, &statements, |register| self.part(register))?;
        // The allocator would drop a copy of a register to itself, so each is passed off as an addition.
        if inst.as_copy().is_some() {
            inst.results.iter_mut().for_each(|(_, formula)| *formula = formula.clone().plus(0));
        }
        let is_ordered = file.memory == Memory::Ordered || form.has_tag("volatile");
        if let Some(access) = inst.memory.as_mut().filter(|_| is_ordered) {
            access.space = Space::Volatile;
        }
        if matches!(form.control, Control::Branch { .. }) {
            return Some(self.branch(id, inst));
        }
        if file.references.is_pinned[id] || self.is_sensitive(&inst) {
            inst.flow = Flow::Barrier;
        }
        Some(inst)
    }

    /// Whether `inst` may matter in more ways than its operands show. One that seems to do nothing surely does.
    fn is_sensitive(&self, inst: &Inst) -> bool {
        let touches = |operand: &Operand, set: RegSet| !(units(&self.function, operand) & set).is_empty();
        inst.memory.is_none() && inst.outputs().next().is_none()
            || inst.outputs().any(|output| touches(output, self.guarding))
            || inst.operands.iter().any(|operand| touches(operand, self.counter))
    }

    fn branch(&self, id: ItemId, mut inst: Inst) -> Inst {
        let (file, routine) = (self.file, self.routine);
        let target = file.decoded.target(file.machine, id);
        let label = target.and_then(|target| file.source.labels.resolve(&target.text, id));
        let stretch = match label.filter(|label| routine.items.contains(label)) {
            Some(label) => routine.stretches.partition_point(|stretch| stretch[0] < label),
            None => routine.stretches.len(),
        };
        inst.flow = instruction::branch_to(file.machine, &inst, BlockId::new(stretch + 1));
        // Any register but the one that holds its target must be there for a test.
        let has_hidden_test = inst.inputs().count() > usize::from(target.is_none());
        if has_hidden_test && matches!(inst.flow, Flow::Branch { condition: None, .. }) {
            make_conditional(&mut inst);
        }
        inst
    }

    fn on_values(&mut self, statement: &Statement<Register>) -> Statement<Part> {
        let arguments = statement.arguments.iter().map(|argument| match argument {
            Argument::Register(register) => Argument::Register(self.part(*register)),
            Argument::List(list) => Argument::List(list.iter().map(|&register| self.part(register)).collect()),
            Argument::Expression(expression) => Argument::Expression(expression.clone()),
            Argument::Word(word) => Argument::Word(word.clone()),
            Argument::Implied => Argument::Implied,
        });
        Statement { mnemonic: statement.mnemonic, form: statement.form, arguments: arguments.collect() }
    }

    fn part(&mut self, register: Register) -> Part {
        let function = &mut self.function;
        let value = *self.values.entry(register).or_insert_with(|| {
            let value = function.fixed(class_of(function.machine, register), register.first);
            function[value].lanes = register.lanes;
            value
        });
        function.whole(value)
    }
}

/// The largest class that `register` is in.
fn class_of(machine: &Machine, register: Register) -> RegClassId {
    let classes = machine.registers.classes.iter().zip(0..);
    let best = classes.max_by_key(|(class, _)| (class.contains(register), class.starts.len()));
    RegClassId(best.map_or(0, |(_, index)| index))
}

/// Makes `branch` depend on its registers in a way that nobody knows.
fn make_conditional(branch: &mut Inst) {
    let tested: Vec<_> = branch.inputs().copied().collect();
    *branch = branch.clone().guarded(Guard { test: Test::Code(0), negated: false });
    branch.operands.extend(tested.into_iter().map(|mut operand| {
        operand.role = Role::Guard;
        operand
    }));
}

fn stray(file: &File<'_>, routine: &Routine<'_>, function: &Function<'_>) -> Option<ItemId> {
    routine.stretches.windows(2).zip(function.blocks.iter().skip(1)).find_map(|(pair, block)| {
        let (branch, next) = (*pair[0].last()?, pair[1][0]);
        let is_delayed = file.machine[block.insts.last()?.class].delay_slots > 0;
        let is_adjacent = file.source.items[branch + 1..next].iter().all(|item| item.kind == Kind::Blank);
        (is_delayed && is_adjacent && !block.falls_through()).then_some(next)
    })
}

/// Marks the results that `block` overwrites unread, so that instructions which all set the flags can change places.
fn mark_dead_writes(function: &mut Function<'_>, block: BlockId) {
    let (mut insts, mut dead) = (std::mem::take(&mut function[block].insts), RegSet::EMPTY);
    for inst in insts.iter_mut().rev() {
        if inst.flow != Flow::Continue {
            dead = RegSet::EMPTY;
            continue;
        }
        let wanted = |operand: &Operand| !(units(function, operand) - dead).is_empty();
        let unread = inst.operands.iter_mut().filter(|operand| operand.role == Role::Write && !wanted(operand));
        unread.for_each(|operand| operand.role = Role::Clobber);
        inst.outputs().for_each(|output| dead |= units(function, output));
        inst.inputs().for_each(|input| dead = dead - units(function, input));
    }
    function[block].insts = insts;
}

pub(super) fn units(function: &Function<'_>, operand: &Operand) -> RegSet {
    function.register(operand.part).into_iter().flat_map(Register::units).collect()
}

/// Lets control fall into each block that nothing is seen to reach, such as a case of a jump table, so that it is
/// scheduled and checked like any other.
fn reach_every_block(function: &mut Function<'_>) {
    let mut is_reached: IndexVec<BlockId, bool> = index_vec![false; function.blocks.len()];
    for start in function.blocks.indices() {
        if !is_reached[start] && start != Function::ENTRY {
            function[start - 1].insts.last_mut().into_iter().for_each(make_conditional);
        }
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(function[block].successors());
            }
        }
    }
}
