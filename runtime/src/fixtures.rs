//! Small machines for tests, and a notation for code that runs on them.

use std::collections::BTreeMap;

use pipewright_mdl::{Formula, Machine};

use crate::code::{Function, Inst, Role, Space, Value};
use crate::random::Random;

/// The machine that `text` describes.
pub(crate) fn machine(text: &str) -> Machine {
    pipewright_mdl::compile::text("test.mdl", text).into_machine().unwrap_or_else(|error| panic!("{error}"))
}

/// A dual-issue, interlocked core with one memory port and so many registers.
pub(crate) fn superscalar(registers: usize) -> Machine {
    machine(&format!(
        "cpu superscalar {{
            issue 2;
            bank R: 32 = r0..r{};
            unit alu0, alu1, memory;
            class add   {{ use alu0 else alu1;  provides copy, arithmetic; }}
            class mul   {{ use alu0*2;  latency 4; }}
            class load  {{ use memory;  latency 3, base = 1;  provides reload; }}
            class store {{ use memory;  provides spill; }}
            class jump  {{ use alu0 else alu1;  provides branch; }}
        }}",
        registers - 1
    ))
}

/// An exposed VLIW whose loads take 5 cycles and multiplies 2, and whose branch has 5 delay slots.
pub(crate) fn vliw() -> Machine {
    machine(
        "cpu vliw {
            exposed;
            bank R: 32 = r0..r15;
            unit alu0, alu1, multiplier, memory0, memory1;
            class add   { use alu0 | alu1;  provides copy, arithmetic; }
            class mul   { use multiplier;  latency 2; }
            class load  { use memory0 | memory1;  latency 5, base = 1;  provides reload; }
            class store { use memory0 | memory1;  provides spill; }
            class jump  { use alu0;  delay 5;  provides branch; }
        }",
    )
}

/// The function that `text` spells, in statements that end at `;` or with their line.
///
/// | Statement or word | Meaning |
/// |---|---|
/// | `a b = class c d` | writes `a` and `b`, and reads `c` and `d`. A name that is read first is an input |
/// | `a:Q` | where `a` first appears, its register class |
/// | `?c`, `!c` | runs only if `c` is not zero; clobbers `c` |
/// | `[p+8]`, `[p++]` | a store, if it has no result, or else a load, of 4 bytes. The second then adds 4 to `p` |
/// | `keep a b` | these are outputs |
/// | `loop` … `jump ?c` | a block of its own, which repeats |
pub(crate) fn code<'m>(machine: &'m Machine, text: &str) -> Function<'m> {
    let mut reader = Reader { function: Function::new(machine), names: BTreeMap::new() };
    let mut head = Function::ENTRY;
    for statement in text.split([';', '\n']) {
        let (results, rest) = statement.split_once('=').unwrap_or(("", statement));
        let mut words = rest.split_whitespace();
        match words.next() {
            None => {}
            Some("loop") => head = reader.function.block(),
            Some("keep") => words.for_each(|word| {
                let value = reader.value(word, true);
                reader.function.output(value);
            }),
            Some("jump") => {
                let inst = reader.inst("jump", "", words).branches(head);
                reader.function.push(inst);
                reader.function.block();
            }
            Some(class) => {
                let inst = reader.inst(class, results, words);
                reader.function.push(inst);
            }
        }
    }
    reader.function
}

struct Reader<'m> {
    function: Function<'m>,
    names: BTreeMap<String, Value>,
}

impl Reader<'_> {
    fn inst<'a>(&mut self, class: &str, results: &str, words: impl Iterator<Item = &'a str>) -> Inst {
        let machine = self.function.machine;
        let mut inst = Inst::new(machine.class_named(class).unwrap());
        for word in words {
            let position = inst.operands.len() as u8;
            let access = |inst: Inst, offset: i64| {
                let access = if results.is_empty() { Inst::stores } else { Inst::loads };
                access(inst, Formula::operand(position).plus(offset), 4, Space::Any)
            };
            inst = match word.split_at(1) {
                ("?", name) => inst.when(self.value(name, true)),
                ("!", name) => inst.with(Role::Clobber, self.value(name, false)),
                ("[", address) => match address.trim_end_matches(']').split_once('+').unwrap() {
                    (base, "+") => access(inst.modify(self.value(base, true)), 0)
                        .named(machine.port_named("base").unwrap())
                        .computes(position, Formula::operand(position).plus(4)),
                    (base, offset) => access(inst.read(self.value(base, true)), offset.parse().unwrap()),
                },
                _ => inst.read(self.value(word, true)),
            };
        }
        results.split_whitespace().fold(inst, |inst, name| {
            let is_read = inst.guard.is_some();
            inst.write(self.value(name, is_read))
        })
    }

    fn value(&mut self, word: &str, is_read: bool) -> Value {
        let (name, class) = word.split_once(':').unwrap_or((word, "R"));
        *self.names.entry(name.to_owned()).or_insert_with(|| {
            let class = self.function.machine.registers.class_named(class).unwrap();
            if is_read { self.function.input(class) } else { self.function.value(class) }
        })
    }
}

/// A block of `length` instructions, with reused names, guards, moving pointers and accesses that may overlap.
pub(crate) fn random_block(seed: u64, length: usize) -> String {
    let mut random = Random(seed);
    let mut names = 2;
    let statement = |_| {
        let [a, b, old] = [(); 3].map(|()| names - 1 - random.below(names.min(10)));
        let (offset, kind) = (4 * random.below(4), random.below(12));
        let new = names;
        names += usize::from(kind < 7);
        match kind {
            0..3 => format!("v{new} = add v{a} v{b}\n"),
            3 => format!("v{new} = mul v{a} v{b}\n"),
            4..6 => format!("v{new} = load [p+{offset}]\n"),
            6 => format!("v{new} = load [p++]\n"),
            7 => format!("v{old} = add v{a} v{b}\n"),
            8 => format!("v{old} = add v{a} ?v{b}\n"),
            9 => format!("store v{a} [p+{offset}]\n"),
            _ => format!("store v{a} [q++]\n"),
        }
    };
    let text: String = (0..length).map(statement).collect();
    format!("{text}keep v{}\n", names - 1)
}

/// A loop whose body is a [`random_block`].
pub(crate) fn random_loop(seed: u64, length: usize) -> String {
    format!("loop\n{}n = add n; jump ?n", random_block(seed, length))
}
