//! Seeded programs, valid by construction.
//!
//! Each is `f(p, q, a, b, r, c, d, e)`, where `p`, `q` and `r` are pointers, and it may read any register that it has
//! not written. It mangles its data in blocks and loops, which also go through the pointers and the stack, and folds
//! every result that is left into its own.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use pipewright::{Machine, RegSet, Register};
use pipewright_mdl::Direction::{In, Out};

use super::forms::Shape;
use super::frame::Frame;
use super::operands::{Pool, units};

/// What a file starts with, so that the assembler takes every instruction.
pub const HEAD: &str = "\t.syntax unified\n\t.arch armv7-a\n\t.arch_extension mp\n\t.fpu neon-fp16\n\t.text\n";

const CONDITIONS: [&str; 14] = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
/// Most real code is made of these, and they are what the scheduler reasons about.
const COMMON: [&str; 14] = [
    "sum",
    "sum",
    "move",
    "logic",
    "compare",
    "mla",
    "load",
    "load",
    "store",
    "fp_move",
    "vec_move",
    "fp_load",
    "stream_load",
    "stream_store",
];
/// How far the pointers may move in all, in bytes. The judge gives each a little more room on either side.
const ROOM: i32 = 7680;

/// A generated file.
#[derive(Clone, Debug)]
pub struct Program {
    /// The name of its function, which is a part of every symbol that it defines.
    pub name: String,
    /// What to schedule.
    pub source: String,
    /// Whether its pointers must be given memory that does not overlap, so that `--no-alias` is true of it.
    pub is_apart: bool,
}

/// A condition, by its encoding. Each odd one is the opposite of the one before it.
pub(super) type Condition = Option<usize>;

pub(super) struct Generator<'m> {
    pub pool: Pool<'m>,
    /// The shapes that the program may have, by their `insn`.
    families: BTreeMap<&'m str, Vec<&'m Shape<'m>>>,
    pub name: String,
    pub frame: Frame,
    pub pointers: Vec<Register>,
    /// One for each depth of loop that is still to be had.
    pub counters: Vec<Register>,
    /// How often the code being written can run, and what is left of [`ROOM`].
    pub trips: i32,
    pub room: i32,
    /// Whether the flags hold something that is read later.
    pub keeps_flags: bool,
    /// Each line, with the condition that needs an `it` in Thumb.
    lines: Vec<(Condition, String)>,
    labels: usize,
}

impl Program {
    /// The program for `seed`, made of `shapes`, which are all those of `machine`.
    pub fn generate(machine: &Machine, shapes: &[Shape<'_>], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (is_thumb, level) = Self::kind(&mut rng);
        let is_allowed = |shape: &&Shape<'_>| match level {
            0 => !shape.mnemonic.starts_with('v'),
            1 => !shape.is_neon(),
            _ => true,
        };
        let shapes = shapes.iter().filter(|shape| shape.exists(is_thumb) && shape.is_plain()).filter(is_allowed);
        let mut generator = Generator::new(Pool::everything(machine, is_thumb, rng), format!("p{seed}_in"), shapes);
        generator.share_out([0, 16, 32, 32][usize::from(level)], false);
        generator.function(|generator| {
            let statements = generator.pool.rng.usize(4..40);
            generator.statements(statements);
        })
    }

    /// Whether a program is in Thumb, and how much of VFP and NEON it uses.
    fn kind(rng: &mut Rng) -> (bool, u8) {
        (rng.bool(), rng.u8(..4))
    }

    /// Whether the program for `seed` is in Thumb and has no NEON.
    pub fn suits_cortex_m(seed: u64) -> bool {
        matches!(Self::kind(&mut Rng::with_seed(seed)), (true, ..=1))
    }

    /// A program that has each of `shapes` once. They must be plain, and exist in its state.
    pub fn with_each(machine: &Machine, shapes: &[&Shape<'_>], is_thumb: bool, seed: u64) -> Self {
        let pool = Pool::everything(machine, is_thumb, Rng::with_seed(seed));
        let mut generator = Generator::new(pool, format!("p{seed}_in"), shapes.iter().copied());
        generator.share_out(32, true);
        generator.function(|generator| {
            for shape in shapes {
                assert!(generator.instruction(shape, None).is_some(), "no registers fit {shape:?}");
            }
        })
    }
}

impl<'m> Generator<'m> {
    fn new(pool: Pool<'m>, name: String, shapes: impl Iterator<Item = &'m Shape<'m>>) -> Self {
        let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
        shapes.for_each(|shape| families.entry(&*shape.form.name).or_default().push(shape));
        let (frame, pointers, counters, lines) = Default::default();
        Self {
            pool,
            families,
            name,
            frame,
            pointers,
            counters,
            trips: 1,
            room: ROOM,
            keeps_flags: false,
            lines,
            labels: 0,
        }
    }

    fn function(mut self, body: impl FnOnce(&mut Self)) -> Program {
        let name = self.name.clone();
        self.line(format!(".global {name}; .type {name}, %function; .align 2\n{name}:"));
        self.prologue();
        body(&mut self);
        self.epilogue();
        self.literals();
        self.line(format!(".size {name}, .-{name}"));
        if self.frame.calls {
            self.leaf();
        }
        let mut source = format!("{HEAD}\t{}\n", if self.pool.is_thumb { ".thumb" } else { ".arm" });
        if self.pool.rng.bool() {
            source += "\t.eabi_attribute 28, 1\n";
        }
        self.print(&mut source);
        Program { name, source, is_apart: self.pool.rng.bool() }
    }

    /// A function of this file, which leaves alone the scratch registers that it does not name.
    fn leaf(&mut self) {
        let name = format!("{}_leaf", self.name);
        self.line(format!(".type {name}, %function; .align 2\n{name}:"));
        self.pool.data = ["r0", "r1", "r2"].into_iter().map(|name| self.pool.named(name).first).collect();
        (self.pool.watched, self.pool.unread) = (RegSet::EMPTY, RegSet::EMPTY);
        self.families.retain(|name, _| ["sum", "logic", "mla", "shift"].contains(name));
        (0..6).for_each(|_| self.any_instruction(None));
        self.line(format!("bx lr\n\t.size {name}, .-{name}"));
    }

    /// Adds the lines to `source`, in Thumb with an `it` before each few that have a condition.
    fn print(&mut self, source: &mut String) {
        let mut governed = 0_usize;
        for (position, (condition, line)) in self.lines.iter().enumerate() {
            if let Some(first) = condition.filter(|_| self.pool.is_thumb && governed == 0) {
                let mut mask = String::new();
                for (condition, line) in self.lines[position..].iter().take(self.pool.rng.usize(1..=4)) {
                    let Some(own) = condition.filter(|own| own / 2 == first / 2) else { break };
                    mask.push(if own == first { 't' } else { 'e' });
                    if line.contains("pc}") || line.starts_with("bx") || line.starts_with("bl") {
                        break;
                    }
                }
                governed = mask.len();
                _ = writeln!(source, "\ti{mask} {}", CONDITIONS[first]);
            }
            governed = governed.saturating_sub(1);
            _ = writeln!(source, "\t{line}");
        }
    }

    pub fn line(&mut self, text: impl Into<String>) {
        self.lines.push((None, text.into()));
    }

    /// Adds the instruction `text` under `condition`.
    pub fn when(&mut self, condition: Condition, text: &str) {
        let (operation, rest) = text.split_at(text.find(['.', ' ']).unwrap_or(text.len()));
        let line = format!("{operation}{}{rest}", condition.map_or("", |code| CONDITIONS[code]));
        self.lines.push((condition.filter(|_| operation != "b"), line));
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}{}", self.name, self.labels)
    }

    pub fn one_in(&mut self, chances: u8) -> bool {
        self.pool.rng.u8(..chances) == 0
    }

    pub fn condition(&mut self) -> Condition {
        Some(self.pool.rng.usize(..CONDITIONS.len()))
    }

    /// The name of a data register of `class` to read.
    pub fn input(&mut self, class: &str) -> &'m str {
        let register = self.pool.take(class, In);
        self.pool.name(register)
    }

    /// The name of a data register of `class` to write.
    pub fn output(&mut self, class: &str) -> &'m str {
        let register = self.pool.take(class, Out);
        self.pool.name(register)
    }

    pub fn has(&self, class: &str) -> bool {
        !self.pool.within(class, self.pool.data).is_empty()
    }

    pub fn statements(&mut self, count: usize) {
        for _ in 0..count {
            match self.pool.rng.u8(..40) {
                0..4 => self.predicated(),
                4..8 if self.frame.has_slots() => self.slot(),
                8 => self.stack_argument(),
                9..11 => self.pointer(),
                11 => self.copy(),
                12 => self.nested_push(count / 4),
                13..16 if !self.keeps_flags => self.repetition(count / 2),
                16..18 if !self.keeps_flags => self.choice(count / 4),
                18..20 if !self.keeps_flags && self.frame.calls => self.call(),
                20 if !self.keeps_flags => self.rarity(),
                _ => self.any_instruction(None),
            }
        }
    }

    fn copy(&mut self) {
        let (from, to) = (self.input("R"), self.output("R"));
        self.line(format!("mov {to}, {from}"));
    }

    /// A few instructions under one condition or its opposite.
    fn predicated(&mut self) {
        let condition = self.test();
        for _ in 0..self.pool.rng.u8(1..6) {
            let flip = usize::from(self.one_in(3));
            self.any_instruction(condition.map(|code| code ^ flip));
        }
    }

    /// A condition, as a rule after a new comparison.
    pub fn test(&mut self) -> Condition {
        if !self.keeps_flags && !self.one_in(3) {
            let (left, right) = (self.input("R"), self.input("R"));
            self.line(format!("cmp {left}, {right}, ror #5"));
        }
        self.condition()
    }

    fn any_instruction(&mut self, condition: Condition) {
        let rng = &mut self.pool.rng;
        let common = self.families.get(COMMON[rng.usize(..COMMON.len())]).filter(|_| rng.bool());
        let family = common.or_else(|| rng.choice(self.families.values())).expect("some family");
        let shape = family[rng.usize(..family.len())];
        let is_rare = shape.form.control != pipewright_mdl::Control::Continue;
        if !(self.keeps_flags && shape.writes_flags() || is_rare && rng.bool()) {
            self.instruction(shape, condition);
        }
    }

    /// Adds one of `shape`, with what makes it safe to run. `None` if it does not fit here.
    fn instruction(&mut self, shape: &Shape<'_>, condition: Condition) -> Option<()> {
        let condition = condition.or_else(|| self.condition().filter(|_| shape.needs_condition));
        let condition = condition.filter(|_| shape.takes_condition(self.pool.is_thumb));
        if shape.form.has_tag("literal") {
            self.literal(shape, condition)
        } else if shape.form.memory.is_some() || shape.form.has_tag("exclusive") {
            self.access(shape, condition)
        } else {
            self.plain(shape, condition).map(drop)
        }
    }

    /// Adds one of `shape` alone, and returns its operands.
    pub fn plain(&mut self, shape: &Shape<'_>, condition: Condition) -> Option<String> {
        let operands = self.pool.write(shape)?.operands;
        self.when(condition, &format!("{} {operands}", shape.mnemonic));
        Some(operands)
    }

    /// Folds every unread result into r0, by way of r2 and r3.
    pub fn fold(&mut self) {
        let unread = std::mem::replace(&mut self.pool.unread, RegSet::EMPTY);
        for register in self.pool.within("R", unread - units(self.pool.named("r0"))) {
            self.line(format!("add r0, {}, r0, ror #7", self.pool.name(register)));
        }
        for register in self.pool.within("D", self.pool.data) {
            if !(units(register) & unread).is_empty() {
                let name = self.pool.name(register);
                self.line(format!("vmov r2, r3, {name}\n\tadd r0, r2, r0, ror #7\n\teor r0, r0, r3"));
            }
        }
    }

    /// A data register that nothing else writes until it is given back to `pool.data`.
    pub fn borrow(&mut self) -> Register {
        let register = self.pool.take("R", Out);
        (self.pool.data, self.pool.unread) = (self.pool.data - units(register), self.pool.unread - units(register));
        register
    }
}
