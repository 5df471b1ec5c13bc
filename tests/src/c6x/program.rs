//! Seeded programs of linear assembly, valid by construction, with the spec that lets the judge run them.
//!
//! Each is `f(p, q, out, k, n)`. It loads its variables, mangles them in blocks and loops that also read and write
//! through `p` and `q`, and stores them to `out`, counters and pointers included.

use fastrand::Rng;
use pipewright_mdl::{FieldKind, FormId, Machine};
use serde_json::json;

use super::forms;

/// The words in the buffers `p` and `q`. Cursors start in the middle.
const BUFFER_WORDS: usize = 512;
/// The greatest `n`.
pub(super) const MOST_TRIPS: usize = 19;
/// How far a cursor may move in one iteration, in bytes.
const STRIDE: i32 = 32;
/// The instructions that the judge cannot run.
const UNMODELLED: [&str; 7] = ["rcpsp", "rcpdp", "rsqrsp", "rsqrdp", "gmpy", "xormpy", "shfl3"];
/// Most real code is made of these, and they are what the scheduler reasons about.
const COMMON: [&str; 12] = ["add", "sub", "mv", "and", "xor", "mpy", "mpy32", "shr", "cmpgt", "mvk", "addaw", "zero"];

/// A generated program.
#[derive(Clone, Debug)]
pub struct Program {
    /// What to schedule.
    pub source: String,
    /// The same for the judge, which takes no constant that does not fit its instruction.
    pub reference: String,
    /// How to call it, in JSON.
    pub spec: String,
}

/// A pointer that walks through a buffer, and stays aligned to `size`.
pub(super) struct Cursor {
    pub name: String,
    size: i32,
    /// The bytes that it may still move in this iteration.
    budget: i32,
    /// Under `.no_mdep`, whether it is the one that stores. It then never writes a byte twice.
    only_stores: bool,
}

pub(super) struct Generator<'m> {
    machine: &'m Machine,
    pub rng: Rng,
    /// The forms that only compute: the common ones, and all.
    forms: [Vec<(u16, FormId)>; 2],
    words: Vec<String>,
    pairs: Vec<String>,
    /// What is read and stored, and written only by the code that made it: counters and pointers.
    pub watched: Vec<String>,
    pub cursors: Vec<Cursor>,
    /// Whether the program says `.no_mdep`.
    is_independent: bool,
    /// What is true of every `n`: its least value, and a factor.
    pub promise: (usize, usize),
    names: usize,
    program: Program,
}

impl Program {
    /// The program for `machine` that `seed` stands for.
    pub fn generate(machine: &Machine, seed: u64) -> Self {
        let mut generator = Generator::new(machine, Rng::with_seed(seed));
        generator.begin();
        for _ in 0..generator.rng.usize(1..=2) {
            generator.part();
        }
        generator.end()
    }
}

impl<'m> Generator<'m> {
    fn new(machine: &'m Machine, mut rng: Rng) -> Self {
        let usable = |&(mnemonic, form): &(u16, FormId)| {
            forms::computes(machine, &machine[form]) && !UNMODELLED.contains(&forms::name(machine, mnemonic))
        };
        let all: Vec<_> = forms::all(machine).filter(usable).collect();
        let common = all.iter().copied().filter(|&(mnemonic, _)| COMMON.contains(&forms::name(machine, mnemonic)));
        // Now and then there are more variables than registers, or machine registers among them.
        let count = if rng.u8(..16) == 0 { rng.usize(40..70) } else { rng.usize(3..12) };
        let mut words: Vec<_> = (0..count).map(|number| format!("v{number}")).collect();
        words.extend(["A1", "B4", "A20", "B11"].into_iter().filter(|_| rng.u8(..8) == 0).map(String::from));
        let pairs: Vec<_> = (0..rng.usize(1..4)).map(|number| format!("h{number}:l{number}")).collect();
        words.extend(pairs.iter().flat_map(|pair| pair.split(':')).map(String::from));
        let factor = [1, 1, 1, 2, 4][rng.usize(..5)];
        Self {
            machine,
            forms: [common.collect(), all],
            words,
            pairs,
            watched: vec!["k".into()],
            cursors: Vec::new(),
            is_independent: rng.bool(),
            promise: ([1, 1, 1, 2, 3, 8][rng.usize(..6)].max(factor) / factor * factor, factor),
            names: 0,
            rng,
            program: Program { source: String::new(), reference: String::new(), spec: String::new() },
        }
    }

    fn begin(&mut self) {
        self.label("g");
        self.line(".cproc x, y\n\tMPY x, y, y\n\tSUB x, y, x\n\t.return x\n\t.endproc");
        self.label("f");
        self.line(".cproc p, q, out, k, n");
        self.line(&format!(".reg {}, index, big", self.pairs.join(", ")));
        if self.is_independent {
            self.line(".no_mdep");
        }
        self.line("MV p, big");
        for word in self.words.clone() {
            self.line(&format!(".reg {word}"));
            self.line(&format!("LDW *big++, {word}"));
        }
        if self.rng.u8(..8) == 0 {
            let register = self.pick(&["A0", "B1", "A7", "B6", "A12", "B20"]);
            self.line(&format!(".map v0/{register}"));
        }
        self.line("AND k, 1, index");
    }

    fn end(mut self) -> Program {
        let mut kept = [self.words.clone(), self.watched.clone()].concat();
        let share = self.rng.u8(2..=8);
        kept.retain(|_| self.rng.u8(..8) < share);
        kept.iter().for_each(|name| self.line(&format!("STW {name}, *out++")));
        let result = self.readable();
        self.line(&format!(".return {result}"));
        self.line(".endproc");

        let (least, factor) = self.promise;
        let mut sizes: Vec<_> =
            (0..4).map(|step| least + step * factor).chain([self.rng.usize(5..12), MOST_TRIPS]).collect();
        sizes.iter_mut().for_each(|size| *size = (*size).clamp(least, MOST_TRIPS) / factor * factor);
        let buffer = |name: &str, words: usize| json!({"name": name, "kind": "inout", "type": "i32", "len": words});
        let mut q = buffer("q", BUFFER_WORDS);
        if !self.is_independent && self.rng.u8(..4) > 0 {
            q["alias"] = format!("p+{}", 2 * self.rng.u8(..4)).into();
        }
        let (k, n) = (json!({"name": "k", "kind": "scalar", "type": "i32"}), json!({"name": "n", "kind": "size"}));
        let args = [buffer("p", BUFFER_WORDS), q, buffer("out", kept.len() + 1), k, n];
        let spec = json!({"function": "f", "sizes": sizes, "returns": "i32", "args": args}).to_string();
        Program { spec, ..self.program }
    }

    pub fn line(&mut self, text: &str) {
        self.differing(text, text);
    }

    fn differing(&mut self, source: &str, reference: &str) {
        self.program.source += &format!("\t{source}\n");
        self.program.reference += &format!("\t{reference}\n");
    }

    pub fn label(&mut self, name: &str) {
        for text in [&mut self.program.source, &mut self.program.reference] {
            text.extend([name, ":\n"]);
        }
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// Declares a variable that only its maker writes.
    pub fn private(&mut self, stem: &str) -> String {
        let name = self.fresh(stem);
        self.line(&format!(".reg {name}"));
        name
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn word(&mut self) -> String {
        // Early variables come up more often, which makes chains and recurrences.
        let bound = self.rng.usize(1..=self.words.len());
        self.words[if self.rng.bool() { self.rng.usize(..bound) } else { bound - 1 }].clone()
    }

    fn readable(&mut self) -> String {
        if self.rng.u8(..8) == 0 { self.pick(&self.watched.clone()) } else { self.word() }
    }

    fn pair(&mut self) -> String {
        let (high, low) = (self.word(), self.word());
        if high != low && self.rng.u8(..16) == 0 { format!("{high}:{low}") } else { self.pick(&self.pairs.clone()) }
    }

    /// A predicate that is as likely to hold as not, after the instruction that sets it.
    pub fn condition(&mut self) -> String {
        let (left, right, test) = (self.word(), self.readable(), self.word());
        match self.rng.u8(..4) {
            0 => {}
            1 => self.line(&format!("AND 1, {left}, {test}")),
            _ => self.line(&format!("CMPGT {left}, {right}, {test}")),
        }
        format!("[{}{test}]", if self.rng.bool() { "!" } else { "" })
    }

    fn guard(&mut self) -> String {
        if self.rng.u8(..6) == 0 { self.condition() } else { String::new() }
    }

    /// Starts the cursors for the next block or loop. `repeats` if that runs more than once.
    pub fn place_cursors(&mut self, repeats: bool) {
        self.cursors.clear();
        for number in 0..self.rng.usize(1..=3) {
            let only_stores = self.is_independent && number == 1;
            if only_stores && repeats {
                continue;
            }
            let (name, size) = (self.private("cursor"), self.pick(&[1, 2, 4, 4, 8]));
            if only_stores {
                // It takes over `q`, and leaves it beyond whatever it can write.
                self.line(&format!("MV q, {name}"));
                self.line(&format!("ADDK {}, q", (MOST_TRIPS as i32 + 2) * STRIDE));
            } else {
                let buffer = if self.is_independent || self.rng.bool() { "p" } else { "q" };
                self.line(&format!("MV {buffer}, {name}"));
                let start = 2 * BUFFER_WORDS as i32 + size * self.rng.i32(-2..=2);
                self.line(&format!("ADDK {start}, {name}"));
            }
            self.watched.push(name.clone());
            self.cursors.push(Cursor { name, size, budget: STRIDE, only_stores });
        }
    }

    /// `count` random statements.
    pub fn statements(&mut self, count: usize) {
        for _ in 0..count {
            match self.rng.u8(..20) {
                0..7 => self.access(),
                7 => self.wide_constant(),
                _ => self.computation(),
            }
        }
    }

    fn computation(&mut self) {
        let list = usize::from(self.rng.bool());
        let (machine, form) = (self.machine, self.forms[list][self.rng.usize(..self.forms[list].len())]);
        let guard = if machine[form.1].has_tag("unguarded") { String::new() } else { self.guard() };
        let text = forms::write(machine, form, 0, |kind| match *kind {
            FieldKind::Register(class, _) if machine[class].lanes > 1 => self.pair(),
            FieldKind::Register(_, pipewright_mdl::Direction::In) => self.readable(),
            FieldKind::Register(..) => self.word(),
            FieldKind::Number { min, max, .. } => {
                let between = self.rng.i64(min..=max);
                self.pick(&[min, max, between, between]).to_string()
            }
            _ => self.rng.i32(..).to_string(),
        });
        self.line(&format!("{guard} {}", forms::without_unit(&text)));
    }

    /// An instruction whose constant may have to be turned round, or put in a register.
    fn wide_constant(&mut self) {
        let mnemonic = self.pick(&["ADD", "SUB", "AND", "CMPLT", "CMPGTU", "MPY32", "SSUB", "MPYUS", "ADDAH"]);
        let bits = self.pick(&[5, 6, 8, 16, 32]);
        let number = self.rng.i32(..) >> (32 - bits);
        let (guard, source, to, is_first) = (self.guard(), self.word(), self.word(), self.rng.bool());
        let with = |constant: &str| match is_first {
            true => format!("{guard} {mnemonic} {constant}, {source}, {to}"),
            false => format!("{guard} {mnemonic} {source}, {constant}, {to}"),
        };
        self.differing(
            &with(&number.to_string()),
            &format!("MVKL {number}, big\n\tMVKH {number}, big\n\t{}", with("big")),
        );
    }

    fn access(&mut self) {
        let position = self.rng.usize(..self.cursors.len());
        let Cursor { ref name, size, budget, only_stores } = self.cursors[position];
        let (name, count) = (name.clone(), self.rng.i32(1..=2));
        let is_store = if self.is_independent { only_stores } else { self.rng.u8(..5) < 2 };
        let (address, moved) = match if only_stores { 0 } else { self.rng.u8(..12) } {
            0..4 => (format!("*{name}++"), 1),
            4 => (format!("*{name}--[{count}]"), count),
            5 => (format!("*++{name}[{count}]"), count),
            6 => (format!("*{name}++[index]"), 1),
            7 => (format!("*+{name}[index]"), 0),
            8 => (format!("*-{name}({})", count * size), 0),
            9 => (format!("*+{name}[{}]", self.rng.u8(..8)), 0),
            10 if budget >= count * size => {
                self.cursors[position].budget -= count * size;
                let operation = self.pick(&["ADD", "SUB"]);
                return self.line(&format!("{operation} {name}, {}, {name}", count * size));
            }
            _ => (format!("*{name}"), 0),
        };
        if moved * size > budget {
            return;
        }
        self.cursors[position].budget -= moved * size;
        let width = match size {
            1 => self.pick(if is_store { &["B"][..] } else { &["B", "BU"] }),
            2 => self.pick(if is_store { &["H"][..] } else { &["H", "HU"] }),
            4 => self.pick(&["W", "W", "W", "NW"]),
            _ => self.pick(&["DW", "DW", "NDW"]),
        };
        let (guard, data) = (self.guard(), if size == 8 { self.pair() } else { self.word() });
        match is_store {
            true => self.line(&format!("{guard} ST{width} {data}, {address}")),
            false => self.line(&format!("{guard} LD{width} {address}, {data}")),
        }
    }
}
