//! Loops, branches and calls.

use super::operands::units;
use super::program::Generator;

/// The most iterations of a loop.
const MOST_TRIPS: i32 = 4;

impl Generator<'_> {
    /// A loop of about so many statements, whose counter the body and the code after it can read.
    pub fn repetition(&mut self, statements: usize) {
        let Some(register) = self.counters.pop() else { return };
        let (counter, data) = (self.pool.name(register), self.input("R"));
        let (top, middle, end) = (self.label(), self.label(), self.label());
        let (first, second) = (self.pool.rng.usize(..=statements / 2), self.pool.rng.usize(1..=statements / 2 + 1));
        self.trips *= MOST_TRIPS;
        self.line(format!("and {counter}, {data}, #{}", MOST_TRIPS - 1));
        match self.pool.rng.u8(..5) {
            // The flags that end it live through all of its body.
            0 => {
                self.line(format!("{top}: subs {counter}, {counter}, #1"));
                self.keeps_flags = true;
                self.statements(first + second);
                self.keeps_flags = false;
                self.line(format!("bpl {top}"));
            }
            // It is entered in the middle.
            1 => {
                self.line(format!("b {middle}\n{top}:"));
                self.statements(first);
                self.line(format!("{middle}:"));
                self.statements(second);
                self.line(format!("subs {counter}, #1\n\tbge {top}"));
            }
            // It has a second way out.
            2 => {
                self.line(format!("{top}:"));
                self.statements(first);
                let condition = self.test();
                self.when(condition, &format!("b {end}"));
                let unread = self.pool.unread;
                self.statements(second);
                self.line(format!("subs {counter}, #1\n\tbcs {top}\n{end}:"));
                self.pool.unread |= unread;
            }
            // It counts up, with the test at the top, and may not run at all.
            3 => {
                self.line(format!("{top}: cmp {counter}, #{}\n\tbeq {end}", MOST_TRIPS - 1));
                let unread = self.pool.unread;
                self.statements(first + second);
                self.line(format!("add {counter}, {counter}, #1\n\tb {top}\n{end}:"));
                self.pool.unread |= unread;
            }
            _ => {
                let label = self.counters.len() + 1;
                self.line(format!("{label}:"));
                self.statements(first + second);
                self.line(format!("sub {counter}, {counter}, #1\n\tcmn {counter}, #1\n\tbne {label}b"));
            }
        }
        self.trips /= MOST_TRIPS;
        self.counters.push(register);
        self.pool.unread |= units(register);
    }

    /// A branch over some statements, or over a way out of the function, perhaps with an `else`.
    pub fn choice(&mut self, statements: usize) {
        let (other, end) = (self.label(), self.label());
        if self.pool.is_thumb && self.one_in(3) {
            let (data, test) = (self.input("R"), if self.pool.rng.bool() { "cbz" } else { "cbnz" });
            self.line(format!("and r1, {data}, #1\n\t{test} r1, {other}\n\teor r0, r0, {data}\n{other}:"));
            return;
        }
        let condition = self.test();
        self.when(condition, &format!("b {other}"));
        let before = self.pool.unread;
        self.statements(statements + 1);
        match self.pool.rng.u8(..6) {
            0 => self.leave(),
            1 | 2 => self.line(format!("b {end}")),
            _ => {}
        }
        let after = std::mem::replace(&mut self.pool.unread, before);
        self.line(format!("{other}:"));
        self.statements(statements / 2);
        self.line(format!("{end}:"));
        self.pool.unread |= after;
    }

    /// A call of the program's own leaf function, or of one of the judge's.
    pub fn call(&mut self) {
        self.fold();
        let condition = if self.one_in(5) { self.test() } else { None };
        match self.pool.rng.u8(..6) {
            0 | 1 => self.when(condition, &format!("bl {}_leaf", self.name)),
            2 => self.line("ldr r3, =judge_mix\n\tblx r3"),
            3 => self.line("push {r0, r1}\n\tbl judge_fifth\n\tadd sp, sp, #8"),
            4 if self.frame.is_exposed && self.frame.has_slots() => {
                let (base, offset) = self.frame.place(4);
                self.line(format!("mov r1, r0\n\tadd r0, {base}, #{offset}\n\tbl judge_poke"));
            }
            4 => self.line(format!("mov r1, r0\n\tmov r0, {}\n\tbl judge_poke", self.pool.name(self.pointers[0]))),
            _ => self.when(condition, "bl judge_mix"),
        }
        // The return address would tell the two copies of the program apart.
        self.line("add lr, r0, #1");
        self.pool.unread |= units(self.pool.named("lr"));
    }

    /// Something that few functions have.
    pub fn rarity(&mut self) {
        match self.pool.rng.u8(..8) {
            // `usad8 r2, r2, r3`, as a word that the scheduler cannot read.
            0 => self.line(if self.pool.is_thumb { ".inst.w 0xfb72f203" } else { ".inst 0xe782f312" }),
            1 if self.pool.is_thumb => self.line("muls r2, r3, r2"),
            2 | 3 => {
                self.fold();
                let condition = self.test();
                self.unwind(condition, true);
            }
            4 => self.switch(),
            _ => self.global(),
        }
    }

    /// A jump through a table, in one of the ways that compilers write it.
    fn switch(&mut self) {
        let (data, table, end) = (self.input("R"), self.label(), self.label());
        let cases = [self.label(), self.label(), end.clone(), self.label()];
        let entries = |entry: &dyn Fn(&String) -> String| cases.iter().map(entry).collect::<Vec<_>>().join("\n\t");
        self.line(format!("and r3, {data}, #3\n\tcmp r3, #3"));
        let is_first_way = self.one_in(2);
        self.line(match (self.pool.is_thumb, is_first_way) {
            (true, true) => {
                format!("tbh [pc, r3, lsl #1]\n{table}: {}", entries(&|case| format!(".short ({case}-{table})/2")))
            }
            (true, false) => {
                let words = entries(&|case| format!(".word {case}+1"));
                format!("adr r2, {table}\n\tldr pc, [r2, r3, lsl #2]\n\t.align 2\n{table}: {words}")
            }
            (false, true) => format!("addls pc, pc, r3, lsl #2\n\tb {end}\n\t{}", entries(&|case| format!("b {case}"))),
            (false, false) => {
                format!("ldrls pc, [pc, r3, asl #2]\n\tb {end}\n\t{}", entries(&|case| format!(".word {case}")))
            }
        });
        for case in cases.iter().filter(|&case| *case != end) {
            self.line(format!("{case}: add r2, r3, r1"));
            self.statements(2);
        }
        self.line(format!("{end}: add r2, r3, r0"));
    }
}
