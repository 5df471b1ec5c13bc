//! Seeded programs, valid by construction.
//!
//! Each is `f(memory, other, trips)`. It saves what it has to, loads its data registers from `memory`, mangles them in
//! blocks, loops and calls, which also go through the two pointers and the stack, and stores them all back.

use fastrand::Rng;
use pipewright::{Machine, RegSet, RegUnit, Register};
use pipewright_mdl::Task;

use super::family::Family;
use super::shapes::{Pool, Shape};

/// Most real code is made of these, and they are what the scheduler reasons about.
const COMMON: [&str; 12] = [
    "sum",
    "alu",
    "alu_immediate",
    "move",
    "load",
    "load",
    "store",
    "load_pair",
    "mla",
    "multiply",
    "vec_move",
    "fp_load",
];
/// Slots of 16 bytes, for spills and then for saves.
const SLOTS: i64 = 4;
const FRAME_BYTES: i64 = 16 * (SLOTS + 26);

/// A function, and a helper that it may call.
#[derive(Clone, Debug)]
pub struct Program {
    /// Its label, which ends in `_in`. Every other label of the text starts with that too.
    pub name: String,
    /// A whole file.
    pub source: String,
    /// Whether it is to be called with pointers to different buffers, so that `--no-alias` holds.
    pub is_apart: bool,
}

struct Generator<'a, 'm> {
    family: &'a Family,
    pool: Pool<'m>,
    shapes: &'a [Shape<'m>],
    common: Vec<Shape<'m>>,
    name: String,
    text: String,
    labels: usize,
    /// Whether it calls, and whether it uses slots of its frame.
    calls: bool,
    spills: bool,
}

impl Program {
    /// The program for `seed`. It starts with each of `first` once, and goes on with any of `shapes`. All must be plain.
    pub fn generate<'m>(
        family: &Family,
        machine: &'m Machine,
        shapes: &[Shape<'m>],
        first: &[Shape<'m>],
        seed: u64,
    ) -> Self {
        let (mut rng, abi) = (Rng::with_seed(seed), machine.isa.abi.as_ref().expect("a convention"));
        let [.., base, _, index] = family.scratch.map(|name| machine.registers.named(name).expect("a register"));
        let special: RegSet = family
            .scratch
            .iter()
            .filter_map(|name| machine.registers.named(name))
            .chain([abi.link])
            .map(|own| own.first)
            .collect();
        let usable = machine
            .isa
            .idioms
            .iter()
            .filter_map(|idiom| idiom.class)
            .fold(RegSet::EMPTY, |all, class| all | machine[class].units());
        let share = if first.is_empty() { rng.u8(1..=4) } else { 4 };
        let data = (usable - special - machine.registers.reserved).iter().filter(|_| rng.u8(..4) < share).collect();
        let (is_apart, calls, spills) = (rng.bool(), rng.u8(..4) == 0, rng.bool());
        let common = shapes.iter().filter(|shape| COMMON.contains(&&*shape.form.name)).copied().collect();
        let (pool, name) = (Pool { machine, rng, data, base, index }, format!("p{seed}_in"));
        let mut generator =
            Generator { family, pool, shapes, common, name, text: family.head.to_owned(), labels: 0, calls, spills };
        generator.function(first);
        Self { name: generator.name, source: generator.text, is_apart }
    }
}

impl<'m> Generator<'_, 'm> {
    fn function(&mut self, first: &[Shape<'m>]) {
        let (machine, name) = (self.pool.machine, self.name.clone());
        let (abi, [memory, _, _, base, _, index]) =
            (machine.isa.abi.as_ref().expect("a convention"), self.family.scratch);
        let sp = machine.registers.name(abi.stack).expect("a name");
        let saved: Vec<RegUnit> =
            (self.pool.data & abi.preserved).iter().chain(self.calls.then_some(abi.link.first)).collect();
        let data: Vec<RegUnit> = self.pool.data.iter().collect();

        self.text += &format!("\t.global {name}\n\t.type {name}, %function\n{name}:\n");
        self.idiom(Task::Add, &[sp, sp, &(-FRAME_BYTES).to_string()]);
        saved.iter().zip(SLOTS..).for_each(|(&unit, slot)| self.transfer(Task::Spill, unit, sp, 16 * slot, true));
        data.iter().zip(0..).for_each(|(&unit, slot)| self.transfer(Task::Reload, unit, memory, 16 * slot, false));
        self.idiom(Task::Add, &[base, memory, "0"]);
        self.line(self.family.constant, &[index, "16"], "");
        // The flags start with a value.
        let label = self.label();
        self.line(self.family.unless_equal, &[memory, index], &label);
        self.text += &format!("{label}:\n");

        for shape in first {
            self.idiom(Task::Add, &[base, memory, "0"]);
            let text = shape.spell(&mut self.pool).expect("registers for every shape");
            self.line(&text, &[], "");
        }
        (0..self.pool.rng.usize(1..6)).for_each(|_| self.construct());

        data.iter().zip(0..).for_each(|(&unit, slot)| self.transfer(Task::Spill, unit, memory, 16 * slot, false));
        saved.iter().zip(SLOTS..).for_each(|(&unit, slot)| self.transfer(Task::Reload, unit, sp, 16 * slot, true));
        self.idiom(Task::Add, &[sp, sp, &FRAME_BYTES.to_string()]);
        self.idiom(Task::Return, &[]);
        self.text += &format!("\t.size {name}, .-{name}\n\t.type {name}_helper, %function\n{name}_helper:\n");
        self.transfer(Task::Spill, self.pool.index.first, memory, 2000, false);
        self.idiom(Task::Return, &[]);
        self.text += &format!("\t.size {name}_helper, .-{name}_helper\n");
    }

    /// A run of statements, perhaps in a loop or under a condition; or a call.
    fn construct(&mut self) {
        let (family, label, length) = (self.family, self.label(), self.pool.rng.usize(1..24));
        let [memory, other, trips, base, counter, _] = family.scratch;
        let pointer = if self.pool.rng.bool() { memory } else { other };
        self.idiom(Task::Add, &[base, pointer, "0"]);
        match self.pool.rng.u8(..6) {
            0 if self.calls => self.line(family.call, &[], &format!("{}_helper", self.name)),
            0 | 1 => self.statements(length, true),
            2 => {
                self.branch(&label);
                self.statements(length, true);
                self.text += &format!("{label}:\n");
            }
            3 => {
                // A loop that ends when its pointer meets a limit.
                let (stride, count) = (16 * self.pool.rng.i64(1..4), self.pool.rng.i64(1..9));
                self.idiom(Task::Add, &[counter, base, &(stride * count).to_string()]);
                self.text += &format!("{label}:\n");
                self.statements(length, false);
                self.idiom(Task::Add, &[base, base, &stride.to_string()]);
                self.statements(length / 4, false);
                self.line(family.unless_equal, &[base, counter], &label);
            }
            _ => {
                self.idiom(Task::Add, &[counter, trips, "0"]);
                self.text += &format!("{label}:\n");
                // Some loops have a second way out.
                let exit = (self.pool.rng.u8(..4) == 0).then(|| self.label());
                if let Some(exit) = &exit {
                    self.statements(length / 4, true);
                    self.branch(exit);
                }
                self.statements(length, true);
                let count = family.counters[self.pool.rng.usize(..family.counters.len())];
                self.line(count, &[counter], &label);
                self.text.extend(exit.map(|exit| format!("{exit}:\n")));
            }
        }
    }

    /// Goes to `label` on some condition of the data.
    fn branch(&mut self, label: &str) {
        let (registers, [_, _, trips, ..]) = (&self.pool.machine.registers, self.family.scratch);
        let general =
            self.pool.data.iter().filter(|&unit| registers.bank_of(unit) == registers.bank_of(self.pool.base.first));
        let names: Vec<&str> =
            general.filter_map(|first| registers.name(Register { first, lanes: 1 })).chain([trips]).collect();
        let tested = [(); 2].map(|()| names[self.pool.rng.usize(..names.len())]);
        let branch = self.family.branches[self.pool.rng.usize(..self.family.branches.len())];
        self.line(branch, &tested, label);
    }

    /// With `may_step`, accesses may move the pointer on.
    fn statements(&mut self, count: usize, may_step: bool) {
        let (machine, abi) = (self.pool.machine, self.pool.machine.isa.abi.as_ref().expect("a convention"));
        for _ in 0..count {
            if let Some(unit) = self
                .pool
                .rng
                .choice(Vec::from_iter(self.pool.data.iter()))
                .filter(|_| self.spills && self.pool.rng.u8(..8) == 0)
            {
                let (sp, slot) = (machine.registers.name(abi.stack).expect("a name"), 16 * self.pool.rng.i64(0..SLOTS));
                self.transfer(Task::Spill, unit, sp, slot, false);
                self.statements(1, may_step);
                self.transfer(Task::Reload, unit, sp, slot, false);
            }
            let shapes = if self.pool.rng.bool() { &self.common[..] } else { self.shapes };
            let shape = shapes[self.pool.rng.usize(..shapes.len())];
            let steps = shape.form.memory.is_some() && !shape.form.results.is_empty();
            // A step by a few bytes would leave the pointer unfit for an atomic access.
            let is_fit = !steps || (may_step && shape.form.memory.as_ref().is_some_and(|access| access.bytes % 8 == 0));
            if let Some(text) = shape.spell(&mut self.pool).filter(|_| is_fit) {
                self.line(&text, &[], "");
            }
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}_{}", self.name, self.labels)
    }

    fn line(&mut self, text: &str, words: &[&str], label: &str) {
        let text = words
            .iter()
            .enumerate()
            .fold(text.replace("{label}", label), |text, (at, word)| text.replace(&format!("{{{at}}}"), word));
        text.split("; ").for_each(|line| self.text += &format!("\t{}\n", line.replacen(' ', "\t", 1)));
    }

    fn idiom(&mut self, task: Task, words: &[&str]) {
        let (mnemonic, operands) =
            self.pool.machine.isa.idioms.iter().find(|idiom| idiom.task == task).expect("an idiom").spell(words);
        self.text += &format!("\t{mnemonic}\t{operands}\n");
    }

    /// Moves the register of `unit` to or from memory; if it `is_save`, only as much as the convention preserves.
    fn transfer(&mut self, task: Task, unit: RegUnit, base: &str, offset: i64, is_save: bool) {
        let (machine, register) = (self.pool.machine, Register { first: unit, lanes: 1 });
        let mut idioms =
            machine.isa.idioms.iter().filter(|idiom| {
                idiom.task == task && idiom.class.is_some_and(|class| machine[class].contains(register))
            });
        let idiom = if is_save { idioms.next_back() } else { idioms.next() }.expect("an idiom");
        let name = idiom.class.and_then(|class| machine.registers.name_in(register, class)).expect("a name");
        let (mnemonic, operands) = idiom.spell(&[name, base, &offset.to_string()]);
        self.text += &format!("\t{mnemonic}\t{operands}\n");
    }
}
