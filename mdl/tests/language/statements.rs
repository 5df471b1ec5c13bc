//! Reading and printing by templates.

use pipewright_mdl::{Expression, Lexicon, Machine, RegClassId};

/// Registers are `r` and a digit, and expressions are numbers or `here`.
struct Digits;

impl Lexicon for Digits {
    type Register = usize;

    fn register<'t>(&self, text: &'t str, _: RegClassId) -> Option<(usize, &'t str)> {
        let (digit, rest) = text.strip_prefix(['r', 'R'])?.split_at_checked(1)?;
        Some((digit.parse().ok()?, rest))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        if let Some(rest) = text.strip_prefix("here") {
            return Some((Expression { text: "here".into(), value: None }, rest));
        }
        let (number, rest) = text.split_at(text.find([',', ']']).unwrap_or(text.len()));
        Some((number.trim().parse::<i64>().ok()?.into(), rest))
    }

    fn number(&self, register: &usize, _: RegClassId) -> Option<usize> {
        Some(*register)
    }

    fn numbered(&self, number: usize, _: RegClassId) -> Option<usize> {
        Some(number)
    }
}

fn toy() -> Machine {
    crate::machine(
        r#"cpu toy {
            bank R: 32 = r0..r9;
            unit L ".l", S ".s", X "x";
            insn add   = add  "{unit} {a: R | -4..4 | far: expr}, {out d: R}";
            insn load  = ldr  "{out d: R}, [{base: R}, #{0..12 step 4}]";
            insn push  = push "{list(R, 1..4)}";
            insn even  = even "{list(R, 2..3, step 2)}";
            insn fence = dmb  "" | "{words(ish, ishst)}";
            time * { use nothing; }
            time add { use (X if far) + (L | S); }
        }"#,
    )
}

/// Every reading of a line, printed for the last alternative of its reservation.
fn readings(machine: &Machine, line: &str) -> Vec<String> {
    let (mnemonic, operands) = line.split_once(' ').unwrap_or((line, ""));
    let print = |statement: &pipewright_mdl::Statement<usize>| {
        let last = machine[machine[statement.form].class].reservation.alternatives.len() - 1;
        machine.print(statement, last, |number| format!("r{number}"))
    };
    machine.read(mnemonic, operands, &Digits).iter().map(print).collect()
}

#[test]
fn a_line_has_every_reading_that_fits() {
    let machine = toy();
    let cases: [(&str, &[&str]); 22] = [
        ("add r1, r2", &[".s r1, r2"]),
        ("ADD .L\tR1 ,R2 ", &[".s r1, r2"]),
        ("add 4, r2", &[".s 4, r2", ".sx 4, r2"]),
        ("add .lx 4, r2", &[".sx 4, r2"]),
        ("add 5, r2", &[".sx 5, r2"]),
        ("add .s here, r2", &[]),
        ("add r1, r2, r3", &[]),
        ("add r1, é", &[]),
        ("sub r1, r2", &[]),
        ("ldr r0,[ r1,# 8 ]", &["r0, [r1, #8]"]),
        ("ldr r0, [r1, #6]", &[]),
        ("ldr r0, [r1, #here]", &[]),
        ("push {r1-r3, r7}", &["{r1, r2, r3, r7}"]),
        ("push { r1 }", &["{r1}"]),
        ("push {r1-r5}", &[]),
        ("push {r3-r1}", &[]),
        ("push {r2, r2}", &[]),
        ("push {}", &[]),
        ("even {r1, r3, r5}", &["{r1, r3, r5}"]),
        ("even {r1, r2}", &[]),
        ("dmb", &[""]),
        ("dmb ISHST", &["ishst"]),
    ];
    for (line, expected) in cases {
        assert_eq!(readings(&machine, line), expected, "{line}");
    }
}
