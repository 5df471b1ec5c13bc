//! Random descriptions. Each has the classes that [`function`](super::function) uses, and any of the other features.

use std::fmt::Write;

use fastrand::Rng;

/// The number of opaque classes, which are called `op0`, `op1` and so on.
pub(super) const OPAQUE: usize = 4;

/// The text of the machine for `seed`.
///
/// All have the register classes `R`, `Pair` and `Low`, and the flag `Z`. Some have `Pred`, or the overlapping `Half`,
/// `D` and `Q`. On one with sides, each opaque class has the variants `op0A`, `op0B`, `op0xA` and `op0xB`.
pub fn description(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), text: String::new(), units: 0 };
    let (is_exposed, has_sides) = (writer.rng.bool(), writer.rng.u8(..4) == 0);
    writer.line("allow unused_units, dead_alternatives");
    writer.settings(is_exposed);
    writer.registers(has_sides);
    writer.classes(is_exposed, has_sides);
    format!("cpu random {{\n{}}}\n", writer.text)
}

struct Writer {
    rng: Rng,
    text: String,
    units: usize,
}

impl Writer {
    fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "    {line}{}", if line.ends_with('}') { "" } else { ";" });
    }

    fn sometimes(&mut self, line: &str) -> bool {
        self.rng.bool().then(|| self.line(line)).is_some()
    }

    fn settings(&mut self, is_exposed: bool) {
        let (width, reads) = (self.rng.u8(1..=6), self.rng.u8(3..=4));
        self.line(if is_exposed { "exposed" } else { "interlocked" });
        self.line(&format!("issue {width}"));
        if is_exposed {
            self.sometimes(&format!("read_limit {reads}"));
            if self.sometimes("loop_buffer interval 12, length 40") {
                self.line("class marker { use nothing;  provides loop_start, loop_end; }");
            }
        }
    }

    fn registers(&mut self, has_sides: bool) {
        let last = [7, 7, 9, 15, 31][self.rng.usize(..5)];
        if has_sides {
            self.line("sides s = A | B");
            self.line(&format!("bank R[s]: 32 = a0..a{last} | b0..b{last}"));
            self.line("registers Low = a0..a3, b0..b3");
        } else {
            self.line(&format!("bank R: 32 = a0..a{last}"));
            self.line("registers Low = a0..a3");
        }
        self.line("registers Pair = R by 2");
        self.line("bank Flags: 1 = Z");
        self.line("reserved Z");
        if self.sometimes(if has_sides { "registers Pred = a1..a2, b1..b2" } else { "registers Pred = a2..a4" }) {
            self.line("guards Pred");
        }
        if self.sometimes("bank D: 64 = d0..d7") {
            self.line("registers Q = D by 2 as q0..q3");
            self.line("registers Half = d0..d3 split 2 as h0..h7");
        }
    }

    fn classes(&mut self, is_exposed: bool, has_sides: bool) {
        self.units = self.rng.usize(1..=4);
        let units: Vec<_> = (0..self.units).map(|unit| format!("u{unit}")).collect();
        self.line(&format!("unit {}, port, divider", units.join(", ")));
        let delay = if is_exposed { self.rng.u8(..6) } else { self.rng.u8(..8) / 7 };
        let (load, any) = (self.rng.u8(1..=5), units.join(" | "));
        self.line(&format!("class alu {{ use {any};  provides copy, arithmetic; }}"));
        self.line(&format!("class jump {{ use u0;  delay {delay};  provides branch; }}"));
        for (class, rest) in
            [("load", format!("latency {load}, base = 1;  provides reload")), ("store", "provides spill".into())]
        {
            let reservation = self.reservation();
            self.line(&format!("class {class} {{ use {reservation};  {rest}; }}"));
        }
        if has_sides {
            self.line("unit L[s], M[s], X[s]");
        }
        for index in 0..OPAQUE {
            let timing = self.timing();
            if has_sides {
                let units = ["L[s]", "(L[s] | M[s])", "M[s]*2", "M[s] + port@1"][self.rng.usize(..4)];
                self.line(&format!("class op{index}[s] {{ use {units};  {timing} }}"));
                self.line(&format!("class op{index}x[s] {{ use {units} + X[s];  {timing} }}"));
            } else {
                let reservation = self.reservation();
                self.line(&format!("class op{index} {{ use {reservation};  {timing} }}"));
            }
        }
        self.sometimes(if is_exposed { "bypass alu -> op1* stall 1" } else { "bypass op0* -> op1*, store = 1" });
        if self.units > 2 && self.rng.u8(..4) == 0 {
            self.line("exclusion u1: u2");
        }
    }

    fn reservation(&mut self) -> String {
        let first = self.rng.usize(..self.units);
        let choices: Vec<_> = (first..self.rng.usize(first..self.units) + 1).map(|unit| format!("u{unit}")).collect();
        let issue = choices.join(if self.rng.bool() { " | " } else { " else " });
        match self.rng.u8(..8) {
            0 => format!("({issue}) + divider*{}", self.rng.u8(2..=24)),
            1 | 2 => format!("({issue}) + port@{}", self.rng.u8(..4)),
            3 => format!("u{first}*2"),
            _ => issue,
        }
    }

    fn timing(&mut self) -> String {
        let (read, write) = (self.rng.u8(..8).saturating_sub(5), [0, 0, 0, 1, 2, 3, 8][self.rng.usize(..7)]);
        match self.rng.u8(..6) {
            0 => format!("read *@0..{read};  write *@{}..{};", write + read, write + read + 1),
            _ => format!("read *@{read};  write *@{};", write + read),
        }
    }
}
