//! Seeded programs of linear assembly, valid by construction, with the spec that lets the judge run them.
//!
//! Each is `f(p, q, out, k, n, bins, ...)`. It loads its variables, mangles them in blocks and loops that also read and write
//! through `p` and `q`, and stores them to `out`, counters and pointers included.

use fastrand::Rng;
use pipewright_mdl::{FieldKind, FormId, Machine};
use serde_json::json;

use super::forms;
use super::memory::{BINS, BUFFER_WORDS, Cursor};

/// The greatest `n`.
pub(super) const MOST_TRIPS: usize = 19;
/// The instructions that the judge cannot run.
const UNMODELLED: [&str; 7] = ["rcpsp", "rcpdp", "rsqrsp", "rsqrdp", "gmpy", "xormpy", "shfl3"];
/// Most real code is made of these, and they are what the scheduler reasons about.
const COMMON: [&str; 12] = ["add", "sub", "mv", "and", "xor", "mpy", "mpy32", "shr", "cmpgt", "mvk", "addaw", "zero"];
/// The products that bar others from their unit, and some of those others.
const PRODUCTS: [&str; 8] = ["mpydp", "mpyi", "mpyid", "mpyspdp", "mpysp2dp", "mpysp", "mpy32", "dotp2"];

/// A generated program.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// What to schedule.
    pub source: String,
    /// The same for the judge, which takes no constant that does not fit its instruction.
    pub reference: String,
    /// How to call it, in JSON.
    pub spec: String,
    /// Whether `--no-alias` is true of it.
    pub no_alias: bool,
    /// The registers that the output must not name.
    pub reserved: Vec<&'static str>,
    /// Whether they are left to `--reserve`, and not named by a `.reserve`.
    pub reserves_by_option: bool,
    /// Whether to give `--secrets`. It then needs no spills.
    pub secrets: bool,
    /// What to give `--speculate-loads`. The spec pads the buffers by as much.
    pub padding: u32,
}

pub(super) struct Generator<'m> {
    machine: &'m Machine,
    pub rng: Rng,
    /// The forms that only compute: those that this program favours, and all.
    forms: [Vec<(u16, FormId)>; 2],
    words: Vec<String>,
    pairs: Vec<String>,
    /// What is read and stored, and written only by the code that made it: counters and pointers.
    pub watched: Vec<String>,
    pub cursors: Vec<Cursor>,
    /// Whether the program says `.no_mdep`.
    pub is_independent: bool,
    /// Whether it is a `.proc`, with a return written by hand.
    pub is_region: bool,
    /// Whether it moves B15, so that the scheduler can add no frame.
    pub makes_frames: bool,
    /// How many of its variables arrive as arguments.
    passed: usize,
    /// The names of the accesses to `bins` and to its own frames.
    pub tallies: Vec<String>,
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
            if generator.makes_frames { generator.framed(Generator::part) } else { generator.part() }
        }
        generator.end()
    }

    /// The mnemonics and forms that only compute, and that the judge can run.
    pub fn computations(machine: &Machine) -> Vec<(u16, FormId)> {
        let usable = |&(mnemonic, form): &(u16, FormId)| {
            forms::computes(machine, &machine[form]) && !UNMODELLED.contains(&forms::name(machine, mnemonic))
        };
        forms::all(machine).filter(usable).collect()
    }
}

impl<'m> Generator<'m> {
    fn new(machine: &'m Machine, mut rng: Rng) -> Self {
        let all = Program::computations(machine);
        let favoured: &[&str] = if rng.u8(..5) == 0 { &PRODUCTS } else { &COMMON };
        let common = all.iter().copied().filter(|&(mnemonic, _)| favoured.contains(&forms::name(machine, mnemonic)));
        // Now and then there are more variables than registers, or machine registers among them.
        let count = if rng.u8(..16) == 0 { rng.usize(40..70) } else { rng.usize(3..12) };
        let mut words: Vec<_> = (0..count).map(|number| format!("v{number}")).collect();
        words.extend(["A1", "B4", "A20", "B11"].into_iter().filter(|_| rng.u8(..8) == 0).map(String::from));
        let pairs: Vec<_> = (0..rng.usize(1..4)).map(|number| format!("h{number}:l{number}")).collect();
        words.extend(pairs.iter().flat_map(|pair| pair.split(':')).map(String::from));
        let factor = [1, 1, 1, 2, 4][rng.usize(..5)];
        let is_region = rng.u8(..8) == 0;
        let [makes_frames, secrets] = [6, 8].map(|odds| count < 12 && rng.u8(..odds) == 0);
        let padding = if rng.bool() { 0 } else { [1, 4, 8, 12, 16, 40, 256][rng.usize(..7)] };
        Self {
            is_region,
            makes_frames,
            passed: if is_region { 0 } else { rng.usize(..=4).min(count) },
            tallies: Vec::new(),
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
            program: Program { secrets, padding, ..Program::default() },
        }
    }

    /// Whether it has to do without calls and long blocks, since nothing can be spilled.
    pub fn is_leaf(&self) -> bool {
        self.makes_frames || self.program.secrets
    }

    fn begin(&mut self) {
        self.label("g");
        self.line(".cproc x, y\n\tMPY x, y, y\n\tSUB x, y, x\n\t.return x\n\t.endproc");
        self.label("f");
        self.head();
        self.line(&format!(".reg {}, index, big", self.pairs.join(", ")));
        if self.is_independent {
            self.line(".no_mdep");
        }
        self.line("MV p, big");
        for word in self.words.clone().into_iter().skip(self.passed) {
            self.line(&format!(".reg {word}"));
            self.line(&format!("LDW *big++, {word}"));
        }
        if self.rng.u8(..8) == 0 {
            // A region would have to save A12 itself, and so would a function with frames of its own.
            let first = usize::from(self.is_region || self.makes_frames);
            let register = self.pick(&["A12", "A0", "B1", "A7", "B6", "B20"][first..]);
            self.differing(&format!(".map v0/{register}"), "");
        }
        self.line("AND k, 1, index");
        if self.rng.u8(..10) == 0 {
            let top = self.private("top");
            self.line(&format!("MV B15, {top}"));
            self.watched.push(top);
        }
    }

    /// Starts `f`, and names its arguments.
    fn head(&mut self) {
        const NAMES: [&str; 6] = ["p", "q", "out", "k", "n", "bins"];
        const REGISTERS: [&str; 6] = ["A4", "B4", "A6", "B6", "A8", "B8"];
        if self.is_region {
            self.line(&format!(".proc {}, B3", REGISTERS.join(", ")));
            self.line(&format!(".reg {}", NAMES.join(", ")));
            REGISTERS.iter().zip(NAMES).for_each(|(register, name)| self.line(&format!("MV {register}, {name}")));
        } else {
            let passed: String = self.words[..self.passed].iter().flat_map(|word| [", ", word]).collect();
            self.line(&format!(".cproc {}{passed}", NAMES.join(", ")));
        }
        if self.rng.u8(..8) == 0 {
            self.program.reserved = ["A2", "B2", "A9", "A13", "A16", "B17", "A31", "B31"].into();
            self.program.reserved.retain(|_| self.rng.bool());
            self.program.reserved.push("B9");
            self.program.reserves_by_option = self.rng.bool();
            if !self.program.reserves_by_option {
                self.line(&format!(".reserve {}", self.program.reserved.join(", ")));
            }
        }
    }

    fn end(mut self) -> Program {
        let mut kept = [self.words.clone(), self.watched.clone()].concat();
        let share = self.rng.u8(2..=8);
        kept.retain(|_| self.rng.u8(..8) < share);
        kept.iter().for_each(|name| self.line(&format!("STW {name}, *out++")));
        let result = self.readable();
        self.order_tallies();
        match self.is_region {
            true => self.line(&format!("MV {result}, A4\n\t.endproc A4, B3\n\tb B3\n\tnop 5")),
            false => self.line(&format!(".return {result}\n\t.endproc")),
        }

        let (least, factor) = self.promise;
        let mut sizes: Vec<_> =
            (0..4).map(|step| least + step * factor).chain([self.rng.usize(5..12), MOST_TRIPS]).collect();
        sizes.iter_mut().for_each(|size| *size = (*size).clamp(least, MOST_TRIPS) / factor * factor);
        let buffer = |name: &str, words: usize| json!({"name": name, "kind": "inout", "type": "i32", "len": words});
        let mut q = buffer("q", BUFFER_WORDS);
        if !self.is_independent && self.rng.u8(..4) > 0 {
            q["alias"] = format!("p+{}", 2 * self.rng.u8(..4)).into();
        } else {
            self.program.no_alias = self.rng.bool();
        }
        let (k, n) = (json!({"name": "k", "kind": "scalar", "type": "i32"}), json!({"name": "n", "kind": "size"}));
        let mut args = vec![buffer("p", BUFFER_WORDS), q, buffer("out", kept.len() + 1), k, n, buffer("bins", BINS)];
        args.extend(
            self.words[..self.passed].iter().map(|name| json!({"name": name, "kind": "scalar", "type": "i32"})),
        );
        let padding = self.program.padding;
        let spec =
            json!({"function": "f", "sizes": sizes, "returns": "i32", "padding": padding, "args": args}).to_string();
        Program { spec, ..self.program }
    }

    pub fn line(&mut self, text: &str) {
        self.differing(text, text);
    }

    pub fn differing(&mut self, source: &str, reference: &str) {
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

    pub fn pair(&mut self) -> String {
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

    pub fn guard(&mut self) -> String {
        if self.rng.u8(..6) == 0 { self.condition() } else { String::new() }
    }

    /// `count` random statements.
    pub fn statements(&mut self, count: usize) {
        for _ in 0..count {
            match self.rng.u8(..40) {
                0..14 => self.access(),
                14..16 => self.wide_constant(),
                16 => self.tally(),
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
}
