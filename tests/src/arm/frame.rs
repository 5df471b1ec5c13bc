//! A program's registers and its stack frame.

use pipewright::{RegSet, Register};

use super::operands::units;
use super::program::{Condition, Generator};

/// From sp upwards: an outgoing argument, words, doubles, singles, and the saved registers.
#[derive(Default)]
pub(super) struct Frame {
    pub calls: bool,
    /// Whether its slots are also reached in ways that keep them in memory.
    pub is_exposed: bool,
    cores: Vec<Register>,
    vectors: Vec<Register>,
    /// The slots of each kind: words, doubles and singles.
    slots: [i32; 3],
    /// The register that points at the first slot.
    pointer: Option<&'static str>,
    has_cfi: bool,
    /// The bytes that the body has pushed.
    pub pushed: i32,
}

impl Frame {
    pub fn has_slots(&self) -> bool {
        self.slots[0] > 0
    }

    /// The bytes of the slots.
    pub fn locals(&self) -> i32 {
        4 * self.slots[0] + 8 * self.slots[1] + 4 * self.slots[2]
    }

    /// The same with the padding that makes sp a multiple of 8.
    fn padded(&self) -> i32 {
        self.locals() + if self.calls || self.has_slots() { 4 * (self.cores.len() as i32 % 2) } else { 0 }
    }

    fn bytes(&self) -> i32 {
        4 * self.cores.len() as i32 + 8 * self.vectors.len() as i32 + self.padded() + self.pushed
    }

    /// The base and the offset of what lies `offset` bytes above the first slot.
    pub fn place(&self, offset: i32) -> (&'static str, i32) {
        self.pointer.map_or(("sp", offset + self.pushed), |pointer| (pointer, offset))
    }

    fn address(&self, offset: i32) -> String {
        let (base, offset) = self.place(offset);
        format!("[{base}, #{offset}]")
    }
}

impl Generator<'_> {
    /// Gives the registers their jobs. The program has at most so many D registers, and all of them if `is_full`.
    pub fn share_out(&mut self, doubles: usize, is_full: bool) {
        let mut chance = |chances| !is_full && self.pool.rng.u8(..chances) == 0;
        let (calls, is_exposed, has_slots, has_pointer, has_cfi) =
            (chance(4), chance(4), !chance(3), chance(6), chance(3));
        let (pool, frame) = (&mut self.pool, &mut self.frame);
        (frame.calls, frame.is_exposed, frame.has_cfi) = (calls, is_exposed, has_cfi);
        frame.pointer = has_pointer.then_some(if pool.is_thumb { "r7" } else { "fp" });

        let mut kept: Vec<Register> = (4..12).map(|number| pool.named(&format!("r{number}"))).collect();
        kept.retain(|&register| frame.pointer.is_none_or(|name| pool.named(name) != register));
        pool.rng.shuffle(&mut kept);
        kept.truncate(if is_full || pool.rng.bool() { 8 } else { pool.rng.usize(4..8) });
        let link = (is_full || calls || pool.rng.bool()).then(|| pool.named("lr"));
        frame.cores = kept.iter().copied().chain(link).chain(frame.pointer.map(|name| pool.named(name))).collect();
        frame.cores.sort_unstable();
        self.pointers = kept.split_off(kept.len() - if is_full { 1 } else { pool.rng.usize(1..=3) });
        self.counters =
            kept.split_off(if is_full { kept.len() } else { kept.len().saturating_sub(pool.rng.usize(1..=2)) });

        let mut quads = pool.within("Q", pool.data);
        quads.truncate(doubles / 2);
        let keep = if is_full { 4 } else { pool.rng.u8(1..=4) };
        quads.retain(|&quad| quad == pool.named("q0") || pool.rng.u8(..4) < keep);
        let vectors = quads.iter().fold(RegSet::EMPTY, |all, &quad| all | units(quad));
        let saved: Vec<Register> = (8..16).map(|number| pool.named(&format!("d{number}"))).collect();
        let end = saved.iter().rposition(|double| vectors.contains(double.first)).map_or(0, |last| last + 1);
        frame.vectors = saved[..end].to_vec();
        if has_slots {
            let mut count = |is_wanted: bool| if is_wanted { 2 * pool.rng.i32(1..4) } else { 0 };
            frame.slots = [count(true), count(doubles > 0), count(doubles > 0)];
        }

        let scratch = ["r0", "r1", "r2", "r3", "ip"].map(|name| pool.named(name));
        pool.data = vectors | kept.into_iter().chain(scratch).chain(link).map(|register| register.first).collect();
        pool.watched = self.pointers.iter().chain(&self.counters).map(|register| register.first).collect();
    }

    pub fn prologue(&mut self) {
        if self.frame.has_cfi {
            self.line(".cfi_startproc");
        }
        if self.one_in(5) {
            self.line("tst r2, #7");
            self.when(Some(0), "bx lr");
        }
        self.line(format!("push {}", self.pool.list(&self.frame.cores)));
        if !self.frame.vectors.is_empty() {
            self.line(format!("vpush {}", self.pool.list(&self.frame.vectors)));
        }
        if self.frame.padded() > 0 {
            self.line(format!("sub sp, sp, #{}", self.frame.padded()));
        }
        if self.frame.has_cfi {
            self.line(format!(".cfi_def_cfa_offset {}", self.frame.bytes()));
        }
        if let Some(pointer) = self.frame.pointer {
            self.line(format!("mov {pointer}, sp"));
        }
        let sources = ["mov #, r0".into(), "mov #, r1".into(), format!("ldr #, [sp, #{}]", self.frame.bytes())];
        for (pointer, text) in self.pointers.clone().into_iter().zip(sources) {
            self.line(text.replacen('#', self.pool.name(pointer), 1));
        }
        let first = self.pool.name(self.pointers[0]);
        let others = self.pool.within("R", self.pool.data).into_iter().chain(self.counters.clone());
        for (register, offset) in others.zip((0..).step_by(4)).filter(|&(_, offset)| !(8..16).contains(&offset)) {
            self.line(format!("ldr {}, [{first}, #{offset}]", self.pool.name(register)));
            self.pool.unread |= units(register);
        }
        for kind in 0..3 {
            (0..self.frame.slots[kind]).for_each(|slot| self.transfer(kind, slot, true, None));
        }
    }

    pub fn epilogue(&mut self) {
        self.pool.unread |= self.pool.watched;
        self.leave();
        if self.frame.has_cfi {
            self.line(".cfi_endproc");
        }
    }

    /// Computes the result, and returns it or hands it to another function.
    pub fn leave(&mut self) {
        self.fold();
        if self.frame.is_exposed && self.frame.has_slots() {
            // A last read of the frame that is slow to start, and that does not go through sp.
            let (base, offset) = self.frame.place(0);
            self.line(format!("add r2, {base}, #{offset}\n\tmul r3, r0, r0\n\tand r3, r3, #4\n\tldr r2, [r2, r3]"));
            self.line("eor r0, r0, r2");
        }
        if self.one_in(4) {
            self.unwind(None, false);
            self.line("b judge_mix");
        } else {
            self.unwind(None, true);
        }
    }

    /// Takes the frame down.
    pub fn unwind(&mut self, condition: Condition, returns: bool) {
        let adjustment = self.frame.padded() + self.frame.pushed;
        if adjustment > 0 {
            self.when(condition, &format!("add sp, sp, #{adjustment}"));
        }
        if !self.frame.vectors.is_empty() {
            self.when(condition, &format!("vpop {}", self.pool.list(&self.frame.vectors)));
        }
        let list = self.pool.list(&self.frame.cores);
        if returns && list.contains("lr") && !self.one_in(4) {
            return self.when(condition, &format!("pop {}", list.replace("lr", "pc")));
        }
        self.when(condition, &format!("pop {list}"));
        if returns {
            self.when(condition, "bx lr");
        }
    }

    /// Loads or stores one slot of this `kind`.
    fn transfer(&mut self, kind: usize, slot: i32, is_store: bool, condition: Condition) {
        let [words, doubles, _] = self.frame.slots;
        let (prefix, class, offset) =
            [("", "R", 4 * slot), ("v", "D", 4 * words + 8 * slot), ("v", "S", 4 * words + 8 * doubles + 4 * slot)]
                [kind];
        let (verb, register) = if is_store { ("str", self.input(class)) } else { ("ldr", self.output(class)) };
        self.when(condition, &format!("{prefix}{verb} {register}, {}", self.frame.address(offset)));
    }

    /// An access to the slots, as a compiler writes them.
    pub fn slot(&mut self) {
        let (kind, is_store) = (self.pool.rng.usize(..if self.has("D") { 3 } else { 1 }), self.pool.rng.bool());
        let (verb, words) = (if is_store { "st" } else { "ld" }, self.frame.slots[0]);
        match self.pool.rng.u8(..8) {
            0 => self.line(format!("{verb}rd r2, r3, {}", self.frame.address(words * 4 - 8))),
            1 if self.frame.place(0).1 == 0 => self.line(format!("{verb}m {}, {{r1, r3}}", self.frame.place(0).0)),
            2 if self.has("D") => self.with_address(4 * words, |generator, address| {
                generator.line(format!("v{verb}mia {address}, {{d0-d1}}"));
            }),
            3 | 4 if self.frame.is_exposed => self.exposed_slot(verb),
            choice => {
                let (slot, condition) = (self.pool.rng.i32(0..self.frame.slots[kind]), self.condition());
                self.transfer(kind, slot, is_store, condition.filter(|_| choice == 5));
            }
        }
    }

    /// An access to a part of a slot, to two at once, or to one that is chosen at run time.
    fn exposed_slot(&mut self, verb: &str) {
        let offset = 4 * self.pool.rng.i32(0..self.frame.locals() / 4 - 1);
        match self.pool.rng.u8(..3) {
            0 => self.line(format!("{verb}rh r1, {}", self.frame.address(offset + 2))),
            1 if self.has("D") => self.line(format!("v{verb}r d1, {}", self.frame.address(offset))),
            _ => self.with_address(offset, |generator, address| {
                let (index, data) = (generator.output("R"), generator.input("R"));
                generator.line(format!("and {index}, {data}, #4\n\t{verb}r {data}, [{address}, {index}]"));
            }),
        }
    }

    /// Lets `access` use a register that points `offset` bytes above the first slot, and then forgets that address.
    fn with_address(&mut self, offset: i32, access: impl FnOnce(&mut Self, &str)) {
        let (register, (base, offset)) = (self.borrow(), self.frame.place(offset));
        let name = self.pool.name(register);
        self.line(format!("add {name}, {base}, #{offset}"));
        access(self, name);
        self.line(format!("mov {name}, #{offset}"));
        self.pool.data |= units(register);
        self.pool.unread |= units(register);
    }

    pub fn stack_argument(&mut self) {
        let offset = self.frame.bytes() + 4 * self.pool.rng.i32(1..4);
        let (verb, register) = match self.pool.rng.u8(..6) {
            0 => ("str", self.input("R")),
            1 => ("ldrsh", self.output("R")),
            2 if self.has("S") => ("vldr", self.output("S")),
            _ => ("ldr", self.output("R")),
        };
        if offset < 256 || verb != "ldrsh" {
            self.line(format!("{verb} {register}, [sp, #{offset}]"));
        }
    }

    /// Pushes two registers, and after a few statements pops them into others.
    pub fn nested_push(&mut self, statements: usize) {
        self.line("push {r0, r3}");
        self.frame.pushed += 8;
        self.statements(statements);
        self.frame.pushed -= 8;
        self.line("pop {r1, r2}");
        self.pool.unread |= units(self.pool.named("r1")) | units(self.pool.named("r2"));
    }
}
