//! Accesses through a program's pointers, which stay multiples of 4, and to its literals.

use super::forms::Shape;
use super::operands::units;
use super::program::{Condition, Generator};

/// The bits of an index. However it is shifted, it is a multiple of 4 and at most [`INDEX_REACH`].
const INDEX_MASK: i32 = 0x10;
const INDEX_REACH: i32 = 64;

impl Generator<'_> {
    /// Whether a pointer can move by so many `bytes` here.
    fn has_room(&mut self, bytes: i32) -> bool {
        let is_left = self.room >= bytes * self.trips;
        self.room -= if is_left { bytes * self.trips } else { 0 };
        is_left
    }

    fn any_pointer(&mut self) -> pipewright::Register {
        self.pointers[self.pool.rng.usize(..self.pointers.len())]
    }

    /// One of `shape` through a pointer, or through an aligned copy of it.
    pub fn access(&mut self, shape: &Shape<'_>, condition: Condition) -> Option<()> {
        let (pointer, data, outline) = (self.any_pointer(), self.pool.data, &shape.outline);
        let has_index = ["[R, R", "], R", "-R"].iter().any(|text| outline.contains(text));
        let is_hinted = outline.contains(':');
        if shape.updates_base() && !is_hinted && !self.has_room(shape.bytes().max(INDEX_REACH)) {
            return None;
        }
        (self.pool.base, self.pool.index) = (pointer, pointer);
        if has_index {
            let source = self.input("R");
            self.pool.index = self.borrow();
            self.line(format!("and {}, {source}, #{INDEX_MASK}", self.pool.name(self.pool.index)));
        }
        if is_hinted {
            self.pool.base = self.borrow();
            self.line(format!("bic {}, {}, #7", self.pool.name(self.pool.base), self.pool.name(pointer)));
        }
        let outcome = self.plain(shape, condition);
        if outcome.is_some()
            && !is_hinted
            && shape.mnemonic.starts_with('v')
            && outline.ends_with('!')
            && shape.bytes() % 4 != 0
        {
            self.when(condition, &format!("add {0}, {0}, #{1}", self.pool.name(pointer), 4 - shape.bytes() % 4));
        }
        self.pool.data = data;
        if outcome.is_none() || is_hinted && shape.updates_base() {
            self.pool.unread |= (units(self.pool.base) | units(self.pool.index)) & data;
        }
        outcome.map(drop)
    }

    /// Moves a pointer, or reaches its memory in a way that hides which pointer that is.
    pub fn pointer(&mut self) {
        let (one, other) = (self.any_pointer(), self.any_pointer());
        let (one, other) = (self.pool.name(one), self.pool.name(other));
        let (data, step, condition) = (self.input("R"), 4 * self.pool.rng.i32(-4..5), self.condition());
        let spare = self.borrow();
        let (name, verb) = (self.pool.name(spare), if self.pool.rng.bool() { "str" } else { "ldr" });
        match self.pool.rng.u8(..8) {
            0 => self.when(condition, &format!("mov {one}, {other}")),
            1 => self.line(format!("mov {name}, {one}\n\tmov {one}, {other}\n\tmov {other}, {name}")),
            2 => self.line(format!("sub {name}, {other}, {one}\n\t{verb} {data}, [{one}, {name}]")),
            3 => self.line(format!(
                "str {one}, [{other}, #32]\n\tldr {name}, [{other}, #32]\n\t{verb} {data}, [{name}, #{step}]"
            )),
            4 => self.line(format!("add {name}, {one}, #{step}\n\t{verb} {data}, [{name}, #4]")),
            5 => self.line(format!("mov {name}, {one}\n\tstr {one}, [{name}], #{step}\n\tldr {name}, [{name}]")),
            choice if self.has_room(step.abs()) => {
                self.when(condition.filter(|_| choice == 6), &format!("add {one}, {one}, #{step}"));
            }
            _ => {}
        }
        self.pool.data |= units(spare);
        self.pool.unread |= units(spare) | units(self.pool.named(data));
    }

    /// One of `shape`, which names a label, with its own literal close by.
    pub fn literal(&mut self, shape: &Shape<'_>, condition: Condition) -> Option<()> {
        let (label, over) = (self.label(), self.label());
        if shape.outline.contains('=') {
            return self.plain(shape, condition).map(drop);
        }
        self.pool.label.clone_from(&label);
        if shape.is(&["address"]) {
            let register = self.output("R");
            self.line(format!("adr {register}, {label}\n\tldr {register}, [{register}, #4]"));
        } else {
            self.plain(shape, condition)?;
        }
        let statements =
            if self.one_in(2) && !self.pool.watched.is_empty() && !self.counters.is_empty() { 2 } else { 0 };
        self.statements(statements);
        let (low, high) = (self.pool.rng.u32(..), self.pool.rng.u32(..));
        self.line(format!("b {over}\n\t.align 3\n{label}: .word {low:#x}, {high:#x}\n{over}:"));
        Some(())
    }

    /// The pool that the assembler fills.
    pub fn literals(&mut self) {
        self.line(".ltorg");
    }

    /// Changes a global variable, which it finds as position-independent code does.
    pub fn global(&mut self) {
        let (data, spare) = (self.input("R"), self.borrow());
        let (name, mark) = (self.pool.name(spare), self.label());
        let distance = format!("(judge_global-({mark}+{}))", if self.pool.is_thumb { 4 } else { 8 });
        self.line(format!("movw {name}, #:lower16:{distance}\n\tmovt {name}, #:upper16:{distance}"));
        self.line(format!(
            "{mark}: add {name}, {}",
            if self.pool.is_thumb { "pc".into() } else { format!("pc, {name}") }
        ));
        self.line(format!("str {data}, [{name}, #4]\n\tldr {name}, [{name}]"));
        self.pool.data |= units(spare);
        self.pool.unread |= units(spare);
    }
}
