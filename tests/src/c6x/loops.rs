//! The control flow of generated programs: every way in which people count a loop, and what they put in one.

use super::program::{Generator, MOST_TRIPS};

impl Generator<'_> {
    /// A block, a loop, a search or a nest of two loops.
    pub fn part(&mut self) {
        match self.rng.u8(..13) {
            0 => {
                self.place_cursors(false);
                let is_long = self.rng.u8(..16) == 0 && !self.is_leaf();
                let count = if is_long { self.rng.usize(100..300) } else { self.rng.usize(5..60) };
                self.body(count, true);
            }
            1 => {
                let (head, rounds) = (self.fresh("outer"), self.private("rounds"));
                self.line(&format!("MVK 2, {rounds}"));
                self.label(&head);
                self.place_cursors(true);
                self.counted_loop(false);
                self.line(&format!("SUB {rounds}, 1, {rounds}"));
                self.line(&format!("[{rounds}] B {head}"));
            }
            2..4 => {
                self.place_cursors(false);
                self.search();
            }
            kind => {
                self.place_cursors(false);
                self.counted_loop(kind == 4);
            }
        }
    }

    /// About `count` statements, at times with branches or a call among them.
    fn body(&mut self, count: usize, may_return: bool) {
        let first = self.rng.usize(..=count);
        self.statements(first);
        match self.rng.u8(..24) {
            0..4 => self.choice(),
            4 if !self.is_leaf() => {
                let (result, left, right) = (self.word(), self.word(), self.word());
                let guard = if self.rng.bool() { self.condition() } else { String::new() };
                self.line(&format!("{guard} .call {result} = g({left}, {right})"));
            }
            5 if may_return && !self.is_region && !self.makes_frames => {
                let (test, result) = (self.rarely(), self.word());
                self.line(&format!("[{test}] .return {result}"));
            }
            _ => {}
        }
        self.statements(count - first);
    }

    /// An `if`, with or without an `else`.
    fn choice(&mut self) {
        let (condition, otherwise, end) = (self.condition(), self.fresh("otherwise"), self.fresh("end"));
        let [one, other] = [self.rng.usize(1..4), self.rng.usize(..3)];
        self.line(&format!("{condition} B {otherwise}"));
        self.statements(one);
        if other > 0 {
            self.line(&format!("B {end}"));
        }
        self.label(&otherwise);
        self.statements(other);
        self.label(&end);
    }

    /// A variable that is seldom other than zero.
    fn rarely(&mut self) -> String {
        let (test, word) = (self.private("rare"), self.word());
        self.line(&format!("AND 7, {word}, {test}"));
        self.line(&format!("CMPEQ 5, {test}, {test}"));
        test
    }

    /// A short loop that ends on what it loads, or after `n` trips, when it has come to an end of its buffer.
    fn search(&mut self) {
        let (head, exit) = (self.fresh("search"), self.fresh("exit"));
        let (left, miss, more) = (self.private("left"), self.private("miss"), self.private("more"));
        let data = if self.rng.bool() { self.word() } else { self.private("found") };
        let loads = self.scanner(&data);
        self.line(&format!("MV n, {left}"));
        if self.rng.bool() {
            self.watched.push(left.clone());
        }
        self.label(&head);
        let [before, between, after] = [2, 3, 4].map(|bound| self.rng.usize(..bound));
        self.statements(before);
        loads.iter().for_each(|text| self.line(text));
        self.line(&format!("AND 15, {data}, {miss}"));
        self.statements(between);
        let has_two_exits = self.rng.bool();
        if has_two_exits {
            self.line(&format!("[!{miss}] B {exit}"));
        }
        self.statements(after);
        self.line(&format!("SUB {left}, 1, {left}"));
        if !has_two_exits {
            self.line(&format!("MIN2 {left}, {miss}, {more}"));
        }
        self.line(&format!("[{}] B {head}", if has_two_exits { left } else { more }));
        self.label(&exit);
    }

    /// A short loop of a few fixed trips, such as is written out within another.
    fn inner_loop(&mut self) {
        let (head, i, test) = (self.fresh("inner"), self.private("j"), self.private("test"));
        let (trips, count, counts_down) = (self.rng.i32(1..=4), self.rng.usize(1..5), self.rng.bool());
        self.line(&format!("MVK {}, {i}", if counts_down { trips } else { 0 }));
        self.label(&head);
        self.share_budgets(trips);
        self.statements(count);
        if counts_down {
            self.line(&format!("SUB {i}, 1, {i}\n\t[{i}] B {head}"));
        } else {
            self.line(&format!("ADD {i}, 1, {i}\n\tCMPGT {trips}, {i}, {test}\n\t[{test}] B {head}"));
        }
    }

    /// A loop that runs `n` times or a constant number of times, unless it leaves early. It may `hold_another`.
    fn counted_loop(&mut self, hold_another: bool) {
        let (head, exit) = (self.fresh("loop"), self.fresh("exit"));
        let (i, limit, test) = (self.private("i"), self.private("limit"), self.private("test"));
        let (trips, promise) = if self.rng.u8(..5) == 0 {
            let count = self.rng.usize(1..=MOST_TRIPS);
            self.line(&format!("MVK {count}, {limit}"));
            (limit.clone(), format!("{count}, {count}"))
        } else {
            let (least, factor) = self.promise;
            ("n".to_owned(), format!("{least}, {MOST_TRIPS}, {factor}"))
        };
        let shape = self.pick(&SHAPES);
        let lines = |text: &str| -> Vec<String> {
            let names = [
                ("$i", &i),
                ("$limit", &limit),
                ("$test", &test),
                ("$trips", &trips),
                ("$head", &head),
                ("$exit", &exit),
            ];
            let text = names.iter().fold(text.to_owned(), |text, (name, own)| text.replace(name, own));
            text.split_terminator("; ").map(String::from).collect()
        };
        let [before, top, step, bottom] = shape.map(lines);
        let leaves_early = self.rng.u8(..10) == 0;
        before.iter().for_each(|text| self.line(text));
        self.watched.push(i.clone());
        self.label(&head);
        let is_promised = top.is_empty() && !before.iter().any(|text| text.contains(&exit)) && self.rng.bool();
        let is_promised = is_promised && !leaves_early;
        if is_promised {
            self.line(&format!(".trip {promise}"));
        }
        top.iter().for_each(|text| self.line(text));
        let (count, later) = (self.rng.usize(1..12), self.rng.usize(..3));
        if hold_another {
            self.statements(count / 4);
            self.inner_loop();
        } else {
            self.body(count, !is_promised);
        }
        if leaves_early {
            let test = self.rarely();
            self.line(&format!("[{test}] B {exit}"));
        }
        step.iter().for_each(|text| self.line(text));
        self.statements(later);
        bottom.iter().for_each(|text| self.line(text));
        self.label(&exit);
    }
}

/// What comes before a loop, at its top, near its bottom and at its bottom.
const SHAPES: [[&str; 4]; 13] = [
    ["MV $trips, $i", "", "SUB $i, 1, $i", "[$i] B $head"],
    ["MV $trips, $i", "", "ADD -1, $i, $i", "[$i] B $head"],
    ["MV $trips, $i", "", "[$i] SUB $i, 1, $i", "[$i] B $head"],
    ["SHL $trips, 2, $i", "", "SUB $i, 4, $i", "[$i] B $head"],
    ["SUB $trips, 1, $i", "", "", "[$i] BDEC $head, $i"],
    ["SUB $trips, 2, $i", "", "", "BDEC $head, $i"],
    ["SUB $trips, 1, $i", "", "SUB $i, 1, $i", "BPOS $head, $i"],
    ["MPY 3, $trips, $i; SUB $i, 1, $i", "", "SUB $i, 3, $i; CMPGT $i, 0, $test", "[$test] B $head"],
    ["ZERO $i", "", "ADD $i, 1, $i; CMPLT $i, $trips, $test", "[$test] B $head"],
    ["ZERO $i", "", "ADD $i, 1, $i; CMPLTU $i, $trips, $test", "[$test] B $head"],
    ["MV k, $i; ADDAH k, $trips, $limit", "", "ADD $i, 2, $i; CMPEQ $i, $limit, $test", "[!$test] B $head"],
    ["SUB $trips, 1, $i; [!$i] B $exit", "", "SUB $i, 1, $i", "[$i] B $head"],
    ["MVK 1, $i", "CMPLT $i, $trips, $test; [!$test] B $exit", "ADD $i, 1, $i", "B $head"],
];
