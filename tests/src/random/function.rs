//! Random functions for the machines of [`description`](super::description).
//!
//! Nothing is read before it is written, and no instruction needs more registers at once than the smallest machine has.
//! So each function can be scheduled, and any error is a fault.

use std::ops::RangeBounds;

use fastrand::Rng;
use pipewright::code::{Flow, Function, Guard, Inst, Operand, Part, Role, Space, Test, Value, Variant};
use pipewright::{Formula, Machine, Operator, RegClassId, RegSet};

use super::machine::OPAQUE;

/// A value that is only ever written under guards counts as an input, and all inputs must fit in registers.
const MAX_CHOICES: usize = 3;

/// The control flow of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One block.
    Block,
    /// One counted loop of one block, with some code around it.
    Loop,
    /// Loops, branches and calls within one another.
    Nest,
}

/// The function of `shape` for `seed`, with about `size` instructions in its main block.
pub fn function(machine: &Machine, shape: Shape, size: usize, seed: u64) -> Function<'_> {
    let mut function = Function::new(machine);
    let (registers, mut rng) = (&machine.registers, Rng::with_seed(seed));
    let class = |name| registers.class_named(name);
    let (word, flags) = (class("R").expect("every machine has R"), class("Flags").expect("and a flag"));
    let flag = function.fixed(flags, registers.named("Z").expect("which is Z").first);
    let pointers = [(); 2].map(|()| function.input(word));
    let known = vec![function.input(word)];
    let wide = ["Pair", "Low", "D", "Q", "Half"].into_iter().filter_map(class).filter(|_| rng.bool());
    let classes = [word; 4].into_iter().chain(wide).collect();
    let (memory, has_calls) = (rng.usize(2..40), shape != Shape::Loop && rng.bool());
    let mut builder = Builder { function, rng, word, classes, flag, pointers, known, memory, has_calls, choices: 0 };
    match shape {
        Shape::Block => builder.run(size),
        Shape::Loop => builder.around(|builder| builder.repeat(|builder| builder.run(size))),
        Shape::Nest => builder.nest(3, size / 4),
    }
    for _ in 0..builder.rng.usize(..3) {
        let value = builder.old();
        if builder.function[value].class == word && !builder.function.outputs.contains(&value) {
            builder.function.output(value);
        }
    }
    builder.function
}

struct Builder<'m> {
    function: Function<'m>,
    rng: Rng,
    word: RegClassId,
    /// The classes of new values.
    classes: Vec<RegClassId>,
    flag: Value,
    pointers: [Value; 2],
    /// The values that are written on every path to here.
    known: Vec<Value>,
    /// How far back operands are taken from, which decides the pressure.
    memory: usize,
    has_calls: bool,
    /// How many values have been written under opposite guards.
    choices: usize,
}

impl Builder<'_> {
    fn nest(&mut self, depth: u8, size: usize) {
        for _ in 0..self.rng.usize(1..=2) {
            self.some(..=size);
            match self.rng.u8(..3) {
                _ if depth == 0 => {}
                0 => self.skip(|builder| builder.nest(depth - 1, size)),
                _ => self.repeat(|builder| builder.nest(depth - 1, size)),
            }
        }
    }

    fn around(&mut self, body: impl FnOnce(&mut Self)) {
        self.some(..8);
        body(self);
        self.some(..6);
    }

    /// A loop that counts down, from a constant or from any number.
    fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let (count, trips) = (self.function.value(self.word), self.rng.u32(1..12));
        let (start, is_constant) = (self.inst("alu").write(count), self.rng.bool());
        let start =
            if is_constant { start.computes(0, Formula::constant(trips.into())) } else { start.read(self.pointers[0]) };
        self.function.push(start);
        let head = self.function.block();
        if self.rng.bool() {
            self.function[head].trips.min = trips;
        }
        body(self);
        self.function.push(self.inst("alu").write(count).read(count).computes(0, Formula::operand(1).plus(-1)));
        self.function.push(self.on(self.inst("jump").branches(head), count));
        self.function.block();
    }

    /// Code that a branch may pass over.
    fn skip(&mut self, body: impl FnOnce(&mut Self)) {
        let (known, predicate) = (self.known.len(), self.old_word());
        let from = self.function.layout().last().expect("there is an entry");
        self.function.push(self.on(self.inst("jump"), predicate));
        self.function.block();
        body(self);
        let target = self.function.block();
        self.function[from].insts.last_mut().expect("the branch is there").flow =
            Flow::Branch { target, condition: None };
        self.known.truncate(known);
    }

    fn some(&mut self, count: impl RangeBounds<usize>) {
        let count = self.rng.usize(count);
        self.run(count);
    }

    fn run(&mut self, count: usize) {
        for _ in 0..count {
            match self.rng.u8(..32) {
                0..5 => self.load(),
                5..8 => self.store(),
                8 => self.constant(),
                9 | 10 => self.copy(),
                11 | 12 => self.sum(),
                13 => self.halves(),
                14 => self.conditional(),
                15 if self.has_calls => self.call(),
                _ => self.opaque(),
            }
        }
    }

    fn inst(&self, class: &str) -> Inst {
        Inst::new(self.function.machine.class_named(class).expect("every machine has this class"))
    }

    fn on(&self, inst: Inst, predicate: Value) -> Inst {
        let mut guarded = inst.when(predicate);
        guarded.operands.last_mut().expect("it has a guard").class = self.function.machine.isa.guards;
        guarded
    }

    fn old(&mut self) -> Value {
        self.known[self.rng.usize(self.known.len().saturating_sub(self.memory)..self.known.len())]
    }

    fn old_word(&mut self) -> Value {
        Some(self.old()).filter(|&value| self.function[value].class == self.word).unwrap_or(self.known[0])
    }

    /// A value of `class` to write: mostly a new one.
    fn target(&mut self, class: RegClassId) -> Value {
        let old = self.old();
        if self.function[old].class == class && self.rng.u8(..3) == 0 {
            return old;
        }
        self.known.push(self.function.value(class));
        self.known[self.known.len() - 1]
    }

    fn any_target(&mut self) -> Value {
        let class = self.classes[self.rng.usize(..self.classes.len())];
        self.target(class)
    }

    fn load(&mut self) {
        let to = self.any_target();
        self.access(self.inst("load").write(to), to, Inst::loads);
    }

    fn store(&mut self) {
        let from = self.old();
        self.access(self.inst("store").read(from), from, Inst::stores);
    }

    fn access(&mut self, inst: Inst, data: Value, access: fn(Inst, Formula, u16, Space) -> Inst) {
        let (which, bytes) = (self.rng.usize(..2), self.function.bytes(self.function.whole(data)));
        let base = self.function.machine.port_named("base").expect("loads have a base");
        let (inst, offset) = match self.rng.u8(..4) {
            0 => (inst.modify(self.pointers[which]).computes(1, Formula::operand(1).plus(bytes.into())), 0),
            _ => (inst.read(self.pointers[which]), 4 * self.rng.i64(-2..6)),
        };
        let space = if self.rng.u8(..8) == 0 { Space::Any } else { Space::Object(which as u32) };
        self.function.push(access(inst.named(base), Formula::operand(1).plus(offset), bytes, space));
    }

    fn constant(&mut self) {
        let (to, number) = (self.target(self.word), self.rng.i64(-100..100));
        self.function.push(self.inst("alu").write(to).computes(0, Formula::constant(number)));
    }

    fn copy(&mut self) {
        let from = self.old();
        let to = self.target(self.function[from].class);
        self.function.push(self.inst("alu").write(to).read(from).computes(0, Formula::operand(1)));
    }

    fn sum(&mut self) {
        let (left, right, to) = (self.old_word(), self.old_word(), self.target(self.word));
        let sum = Formula::operand(1).apply(Operator::Add, Formula::operand(2));
        self.function.push(self.inst("alu").write(to).read(left).read(right).computes(0, sum));
    }

    /// Builds a pair from two words, or takes a word out of one.
    fn halves(&mut self) {
        let pair = self.function.machine.registers.class_named("Pair").expect("every machine has pairs");
        let (old, words) = (self.old(), [self.old_word(), self.old_word()]);
        let half = |value, lane| Part { value, lane, lanes: 1 };
        let copies = if self.function[old].class == pair {
            vec![(half(self.target(self.word), 0), half(old, self.rng.u8(..2)))]
        } else {
            let new = self.target(pair);
            (0..).zip(words).map(|(lane, word)| (half(new, lane), half(word, 0))).collect()
        };
        for (to, from) in copies {
            let mut copy = self.inst("alu").computes(0, Formula::operand(1));
            copy.operands.extend([Operand::new(to, Role::Write), Operand::new(from, Role::Read)]);
            self.function.push(copy);
        }
    }

    /// Sets the flag, and changes a value under it, or writes one in either case.
    fn conditional(&mut self) {
        let (tested, changed) = (self.old(), self.old());
        self.function.push(self.inst("alu").write(self.flag).read(tested));
        self.some(..2);
        let guard = Guard { test: Test::Code(self.rng.u8(..2)), negated: self.rng.bool() };
        let arm = |builder: &mut Self, guard, to| {
            builder
                .function
                .push(builder.inst("alu").guarded(guard).write(to).read(tested).with(Role::Guard, builder.flag))
        };
        if self.rng.bool() || self.choices == MAX_CHOICES {
            arm(self, guard, changed);
        } else {
            self.choices += 1;
            let chosen = self.any_target();
            for negated in [false, true] {
                arm(self, Guard { negated, ..guard }, chosen);
            }
        }
    }

    /// Passes a word in the first register and gets one back, and destroys about half of the others.
    fn call(&mut self) {
        let first = self.function.machine[self.word].starts.iter().next().expect("there are registers");
        let (register, argument, result) =
            (self.function.fixed(self.word, first), self.old_word(), self.target(self.word));
        let destroyed: RegSet = self.function.allocatable.iter().filter(|unit| unit.index() % 8 < 5).collect();
        let mut call = self.inst("alu").read(register).write(register);
        call.flow = Flow::Call(Box::new(destroyed));
        let copy = |to, from| self.inst("alu").write(to).read(from).computes(0, Formula::operand(1));
        for inst in [copy(register, argument), call, copy(result, register)] {
            self.function.push(inst);
        }
    }

    fn opaque(&mut self) {
        let (machine, index) = (self.function.machine, self.rng.usize(..OPAQUE));
        let (first, second, changed, predicate) = (self.old(), self.old_word(), self.old(), self.old_word());
        let inst = self.inst(&format!("op{index}{}", if machine.sides > 1 { "A" } else { "" }));
        let mut inst = match self.rng.u8(..8) {
            0 => inst.modify(changed).read(second),
            1 if machine.isa.guards.is_some() => self.on(inst.write(changed).read(second), predicate),
            2 => inst.write(self.target(self.word)).read(first).with(Role::Clobber, self.function.value(self.word)),
            _ => inst.write(self.any_target()).read(first).read(second),
        };
        let is_apart = inst.operands[1..].iter().all(|operand| operand.part.value != inst.operands[0].part.value);
        inst.operands[0].is_early = is_apart && inst.operands[0].role == Role::Write && self.rng.u8(..8) == 0;
        if machine.sides > 1 {
            inst.variants = Some(self.variants(&inst, index).into());
            inst.select(0);
        }
        self.function.push(inst);
    }

    /// On either side, with the second operand from that side or over the cross path.
    fn variants(&self, inst: &Inst, index: usize) -> Vec<Variant> {
        let machine = self.function.machine;
        let variant = |(side, name, crosses): (usize, &str, bool)| {
            let constraint = |(position, operand): (usize, &Operand)| {
                let by_side = &machine[self.function[operand.part.value].class].by_side;
                (operand.port, by_side.get(side ^ usize::from(crosses && position == 1)).copied())
            };
            let operands =
                inst.operands.iter().filter(|operand| operand.role != Role::Guard).enumerate().map(constraint);
            Variant::new(self.inst(&format!("op{index}{name}")).class, operands)
        };
        [(0, "A", false), (1, "B", false), (0, "xA", true), (1, "xB", true)].map(variant).into()
    }
}
