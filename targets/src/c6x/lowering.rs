//! The instructions that scheduling adds: copies, spills, loop control and the frame.
//!
//! B15 points at a free word, and the word above it belongs to the callee's arguments. So a frame is, upwards from
//! the new B15: those eight bytes, the spill area, and the saved registers.

use pipewright::code::{
    BlockId, Flow, Function, Guard, Inst, Operand, Origin, Part, Reason, Role, Space, Test, Variant,
};
use pipewright::{Formula, Frame, Lowering, Operator, RegSet, Register};
use pipewright_mdl::Step;

use super::abi::Abi;
use super::select::{self, Address, Arg, Offset, Selector, Update};
use crate::instruction;

/// Where the spill area starts, in bytes above B15.
const SPILL_AREA: u32 = 8;
/// A copy of B15 is taken this many bytes too high, and then lowered. A plain copy could be merged with B15, which the
/// frame moves; this one is an instruction that stays, and that can be corrected once the frame's size is known.
pub(super) const STACK_COPY_BIAS: i64 = 8;

/// The [`Lowering`] of one procedure.
pub(super) struct Code<'a> {
    pub abi: &'a Abi,
    pub selector: Selector,
    /// B15; `None` if the procedure can have no frame.
    pub stack: Option<Part>,
    pub may_spill: bool,
    /// Whether the result goes to a writer that knows how to print SPLOOPD, SPLOOPW and SPMASK.
    pub is_for_writer: bool,
    /// If the procedure clears secrets, the registers to clear on the way out besides those that the result uses.
    pub cleared: Option<RegSet>,
}

impl<'a> Code<'a> {
    /// One that adds no frame.
    pub fn new(abi: &'a Abi, selector: Selector) -> Self {
        Self { abi, selector, stack: None, may_spill: false, is_for_writer: false, cleared: None }
    }

    /// Sets `to` to the address `bytes` above B15.
    pub fn above_stack(&self, function: &Function<'_>, stack: Part, bytes: i64, to: Part) -> Option<Inst> {
        self.selector.encode(function, "addab", &[Arg::Register(stack), Arg::Number(bytes), Arg::Register(to)])
    }

    /// Makes the input's copy of B15, if it takes one, allow for a frame of `size` bytes below the caller's.
    ///
    /// By now the allocator may have repeated that instruction in any block, rather than spill its result, and B15 may reach it
    /// through a move to the other side. So whatever computes from B15 itself is corrected.
    fn correct_stack_copies(&self, function: &mut Function<'_>, size: i64) -> Option<()> {
        for id in function.layout().collect::<Vec<_>>() {
            for position in 0..function[id].insts.len() {
                let old = &function[id].insts[position];
                let reads_stack = old.inputs().any(|input| function.register(input.part) == Some(self.abi.stack));
                if reads_stack && old.is_pure() {
                    let bias = if old.as_copy().is_some() { 0 } else { STACK_COPY_BIAS };
                    let mut new = self.above_stack(function, self.stack?, size + bias, old.outputs().next()?.part)?;
                    (new.origin, new.cycle) = (old.origin, old.cycle);
                    function[id].insts[position] = new;
                }
            }
        }
        Some(())
    }

    /// Zeroes every scratch register that may hold a secret, but those that `handed_over` leaves to the caller.
    ///
    /// The source clears variables. Their values have been renamed and copied between the sides since, so only this
    /// is sure to reach them.
    fn wipe(&self, function: &mut Function<'_>, handed_over: &[Part]) -> Option<Vec<Inst>> {
        let Some(cleared) = self.cleared else { return Some(Vec::new()) };
        let units = |part: Part| function.register(part).into_iter().flat_map(Register::units);
        let used: RegSet = function.insts().flat_map(|inst| &inst.operands).flat_map(|it| units(it.part)).collect();
        let kept: RegSet = handed_over.iter().flat_map(|&part| units(part)).collect();
        let wiped = ((used | cleared) & self.abi.clobbered & function.allocatable) - kept;
        let zero = |first| {
            let register = self.abi.fixed(function, Register { first, lanes: 1 });
            let mut inst = self.selector.encode(function, "zero", &[Arg::Register(register)])?;
            inst.origin = Origin::Added(Reason::Frame);
            Some(inst)
        };
        wiped.iter().map(zero).collect()
    }

    /// Adds the frame, and clears registers where the function ends.
    fn complete(&self, function: &mut Function<'_>, frame: &Frame) -> Option<()> {
        let saved = frame.saved & self.abi.preserved;
        let [entry, exit] = match saved.is_empty() && frame.spill_bytes == 0 {
            true => [Vec::new(), Vec::new()],
            false => self.entry_and_exit(function, frame.spill_bytes, saved)?,
        };
        for id in function.layout().collect::<Vec<_>>() {
            let block = &function[id];
            let (at, handed_over): (_, Vec<Part>) = match block.insts.iter().position(|it| it.flow == Flow::Return) {
                Some(at) => (at, block.insts[at].inputs().map(|input| input.part).collect()),
                None if block.next.is_none() && block.falls_through() => {
                    (block.insts.len(), function.outputs.iter().map(|&value| function.whole(value)).collect())
                }
                None => continue,
            };
            let wipe = self.wipe(function, &handed_over)?;
            function[id].insts.splice(at..at, wipe.into_iter().chain(exit.iter().cloned()));
        }
        function[Function::ENTRY].insts.splice(..0, entry);
        Some(())
    }

    /// Moves `part` to or from the frame, `offset` bytes above B15.
    fn transfer(&self, function: &Function<'_>, is_store: bool, part: Part, offset: u32) -> Option<Vec<Inst>> {
        let (data, address) = (Arg::Register(part), Arg::Address(Address::at(self.stack?, offset.into())));
        let (mnemonic, args) = match (is_store, part.lanes) {
            (true, 1) => ("stw", [data, address]),
            (true, _) => ("stdw", [data, address]),
            (false, 1) => ("ldw", [address, data]),
            (false, _) => ("lddw", [address, data]),
        };
        match self.selector.encode(function, mnemonic, &args) {
            Some(mut inst) => {
                inst.memory.as_mut()?.space = Space::Frame;
                Some(vec![inst])
            }
            // Only single words reach far.
            None if part.lanes > 1 => {
                let word = |(half, at)| self.transfer(function, is_store, half, at);
                Some(select::halves(part).zip([offset, offset + 4]).map(word).collect::<Option<Vec<_>>>()?.concat())
            }
            None => None,
        }
    }

    /// The instructions that make the frame, and those that remove it.
    fn entry_and_exit(&self, function: &mut Function<'_>, spill_bytes: u32, saved: RegSet) -> Option<[Vec<Inst>; 2]> {
        let (mut stores, mut loads) = (Vec::new(), Vec::new());
        let mut end = SPILL_AREA + spill_bytes.next_multiple_of(8);
        for register in self.paired(function, saved) {
            let part = self.abi.fixed(function, register);
            stores.extend(self.transfer(function, true, part, end)?);
            loads.extend(self.transfer(function, false, part, end)?);
            end += 4 * u32::from(register.lanes);
        }
        let (size, stack) = (i64::from(end.next_multiple_of(8)), Arg::Register(self.stack?));
        self.correct_stack_copies(function, size)?;
        let mut step = |bytes| {
            self.selector.select(function, "add", &[stack.clone(), Arg::Number(bytes), stack.clone()], |_, _| None)
        };
        stores.insert(0, step(-size)?);
        loads.push(step(size)?);
        stores.iter_mut().chain(&mut loads).for_each(|inst| inst.origin = Origin::Added(Reason::Frame));
        Some([stores, loads])
    }

    /// `units` as registers: first the pairs, which one instruction can save, and then the rest.
    fn paired(&self, function: &Function<'_>, units: RegSet) -> Vec<Register> {
        let starts = function.machine[self.abi.pair].starts & units & units.shifted_down(1);
        let pairs = starts.iter().map(|first| Register { first, lanes: 2 });
        let singles = units - pairs.clone().flat_map(Register::units).collect();
        pairs.chain(singles.iter().map(|first| Register { first, lanes: 1 })).collect()
    }

    fn with_flow(&self, function: &Function<'_>, mnemonic: &str, args: &[Arg], flow: Flow) -> Option<Inst> {
        let mut inst = self.selector.encode(function, mnemonic, args)?;
        inst.flow = flow;
        Some(inst)
    }
}

impl Lowering for Code<'_> {
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        self.selector.copy(function, to, from)
    }

    fn delayed_copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Inst> {
        self.selector.encode(function, "mvd", &[Arg::Register(from), Arg::Register(to)])
    }

    fn spill(&self, function: &Function<'_>, from: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, true, from, SPILL_AREA + offset).filter(|_| self.may_spill)
    }

    fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
        self.transfer(function, false, to, SPILL_AREA + offset)
    }

    fn compute(&self, function: &mut Function<'_>, to: Part, formula: &Formula, inputs: &[Part]) -> Option<Vec<Inst>> {
        let arg = |step: Step| match step {
            Step::Operand(position) => inputs.get(usize::from(position)).copied().map(Arg::Register),
            Step::Constant(number) => Some(Arg::Number(pipewright_mdl::wrap(number, 32))),
            Step::Apply(_) => None,
        };
        if let Some(number) = formula.as_sum(32).and_then(|sum| sum.as_constant()) {
            return self.selector.constant(function, to, number);
        }
        let (operator, args) = match *formula.steps {
            [Step::Operand(position)] => return self.copy(function, to, *inputs.get(usize::from(position))?),
            [left, right, Step::Apply(operator)] => (operator, [arg(left)?, arg(right)?, Arg::Register(to)]),
            _ => return None,
        };
        let mut insts = Vec::new();
        let inst = self.selector.select(function, mnemonic(operator)?, &args, |function, number| {
            let part = self.abi.variable(function, 1);
            insts.extend(self.selector.constant(function, part, number)?);
            Some(part)
        })?;
        inst.results.first()?;
        insts.push(inst);
        Some(insts)
    }

    fn readdress(&self, function: &Function<'_>, access: &Inst, base: Part, offset: i64, step: i64) -> Option<Inst> {
        let machine = function.machine;
        let memory = access.memory.as_ref().filter(|memory| memory.address.is_some())?;
        let (update, bytes) = match (offset, step) {
            (_, 0) => (Update::Never, offset),
            (0, _) => (Update::After, step),
            _ if offset == step => (Update::Before, step),
            _ => return None,
        };
        let position = |inst: &Inst| {
            let mut unguarded = inst.operands.iter().enumerate().filter(|(_, operand)| operand.role != Role::Guard);
            if memory.is_store { unguarded.next() } else { unguarded.next_back() }.map(|(position, _)| position)
        };
        let data = access.operands[position(access)?];
        let mut args = [Arg::Address(Address { base, update, offset: Offset::Bytes(bytes) }), Arg::Register(data.part)];
        if memory.is_store {
            args.reverse();
        }
        let mnemonic = &machine.isa.mnemonics[usize::from(instruction::statement(access)?.mnemonic)].name;
        let mut inst = self.selector.encode(function, mnemonic, &args)?;
        if let Some((guard, predicate)) = access.guard.zip(access.operands.iter().find(|own| own.role == Role::Guard)) {
            inst = select::guarded(function, &inst, guard, predicate.part)?;
        }
        let at = position(&inst)?;
        inst.operands[at].role = data.role;
        inst.memory.as_mut()?.space = memory.space;
        inst.origin = access.origin;
        Some(inst)
    }

    fn branch(&self, function: &Function<'_>, target: BlockId) -> Option<Inst> {
        self.with_flow(function, "b", &[Arg::Symbol("label".into())], Flow::Branch { target, condition: None })
    }

    /// Nothing that is pure can trap. A procedure that clears its secrets computes with them only where its source does.
    fn may_hoist(&self, _inst: &Inst, _branch: &Inst) -> bool {
        self.cleared.is_none()
    }

    fn guard(&self, function: &Function<'_>, inst: &Inst, guard: Guard, predicate: Part) -> Option<Inst> {
        select::guarded(function, inst, guard, predicate).filter(|_| guard.test == Test::NonZero)
    }

    fn start_loop(&self, function: &mut Function<'_>, count: Part) -> Option<Vec<Inst>> {
        if self.abi.is_untouchable(self.abi.count.1) {
            return None;
        }
        let counter = self.abi.fixed(function, self.abi.count.1);
        let set = self.selector.encode(function, "mvc", &[Arg::Register(count), Arg::Register(counter)])?;
        // The writer fills in the interval.
        let mut start =
            instruction::build(function.machine, &select::read(function, "sploop", &[Arg::Number(1)]), |_| counter)?;
        start.flow = Flow::LoopStart;
        Some(vec![set, start])
    }

    /// SPLOOPD does not look at ILC in its first three cycles.
    fn loop_bias(&self, interval: u32) -> Option<u32> {
        (self.is_for_writer && !self.abi.is_untouchable(self.abi.count.1)).then(|| 4_u32.div_ceil(interval))
    }

    /// The packet is an MVC to ILC, and what the writer prints as SPLOOPD. That names the count, for the checker's sake.
    fn start_biased_loop(&self, function: &mut Function<'_>, count: Part) -> Option<[Vec<Inst>; 2]> {
        let machine = function.machine;
        let near = function.value(machine.registers.class_named("R2")?);
        let near = function.whole(near);
        let [mut set, mut start] = self.start_loop(function, near)?.try_into().ok()?;
        let is_direct =
            |variant: &Variant| variant.operands[0].1.is_some_and(|class| machine[class].contains(self.abi.stack));
        set.select(set.variants().iter().position(is_direct)?);
        (start.variants, start.operands) = (None, [Operand::new(near, Role::Read)].into_iter().collect());
        Some([self.copy(function, near, count)?, vec![set, start]])
    }

    /// The writer prints this as SPLOOPW. That needs no count, and yet is said to change ILC.
    fn start_tested_loop(&self, function: &mut Function<'_>, flag: Part) -> Option<Inst> {
        self.is_for_writer.then_some(())?;
        let count = self.abi.variable(function, 1);
        let mut start = self.start_loop(function, count)?.pop()?;
        let mut flag = Operand::new(flag, Role::Guard);
        flag.class = function.machine.isa.guards;
        (start.variants, start.operands) = (None, [flag].into_iter().collect());
        Some(start.guarded(Guard { test: Test::NonZero, negated: false }))
    }

    fn writes_masks(&self) -> bool {
        self.is_for_writer
    }

    fn end_loop(&self, function: &Function<'_>) -> Option<Inst> {
        self.with_flow(function, "spkernel", &[Arg::Number(0), Arg::Number(0)], Flow::LoopEnd)
    }

    /// SPKERNEL has six bits, which the stage shares with the cycle.
    fn max_resume(&self, interval: u32) -> u32 {
        (64 / interval.next_power_of_two() * interval).saturating_sub(1)
    }

    fn interrupts(&self, function: &Function<'_>, enabled: bool) -> Option<Inst> {
        self.with_flow(function, if enabled { "rint" } else { "dint" }, &[], Flow::Interrupts { enabled })
    }

    fn frame(&self, function: &mut Function<'_>, frame: &Frame) -> bool {
        self.complete(function, frame).is_some()
    }
}

fn mnemonic(operator: Operator) -> Option<&'static str> {
    Some(match operator {
        Operator::Add => "add",
        Operator::Subtract => "sub",
        Operator::Multiply => "mpy32",
        Operator::And => "and",
        Operator::Or => "or",
        Operator::ShiftLeft => "shl",
        Operator::ShiftRight => "shr",
        Operator::ShiftRightUnsigned => "shru",
        Operator::Equal => "cmpeq",
        Operator::Less => "cmplt",
        Operator::LessUnsigned => "cmpltu",
        _ => return None,
    })
}
