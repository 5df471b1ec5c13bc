//! What declarations come to in the machine.

use pipewright_mdl::*;

use crate::machine;

fn class<'m>(machine: &'m Machine, name: &str) -> &'m Class {
    &machine[machine.class_named(name).unwrap()]
}

/// The alternatives of a reservation over the units `a`, `b` and `c`, as in `a0 b1 | c0`.
fn alternatives(reservation: &str) -> String {
    let machine = machine(&format!(
        "cpu t {{ allow unused_units, dead_alternatives;  unit a, b, c;  let late(n) = c@n;  class x {{ use {reservation}; }} }}"
    ));
    let slot = |slot: &Use| format!("{}{}", machine[slot.unit].name, slot.cycle);
    let way = |way: &Alternative| way.uses.iter().map(slot).collect::<Vec<_>>().join(" ");
    class(&machine, "x").reservation.alternatives.iter().map(way).collect::<Vec<_>>().join(" | ")
}

#[test]
fn reservations_multiply_out() {
    for (written, expected) in [
        ("nothing", ""),
        ("a*3", "a0 a1 a2"),
        ("a*0, b", "b0"),
        ("a, nothing*2, b", "a0 b3"),
        ("a + b@1..2", "a0 b1 b2"),
        ("(a, b)@2, c", "a2 b3 c4"),
        ("a + late(2 + 1)", "a0 c3"),
        ("a | b + c", "a0 | b0 c0"),
        ("(a | b*2), c", "a0 c1 | b0 b1 c2"),
        ("(a | b)*2", "a0 a1 | a0 b1 | b0 a1 | b0 b1"),
        ("(a | b) + (a | c)", "a0 c0 | a0 b0 | b0 c0"),
        ("(a + b) & (a + c)", "a0 b0 c0"),
        ("a + b else a", "a0 b0 | a0"),
        ("a else a + b", "a0"),
        ("(a if 0), b", "b0"),
        ("a if 0 else b if 1 else c", "b0"),
    ] {
        assert_eq!(alternatives(written), expected, "{written}");
    }
}

#[test]
fn later_statements_and_extensions_override() {
    let machine = machine(
        "abstract cpu base {
            issue 2;  unit a, b;  const depth = 2;  let pipe = a;
            class x { use pipe;  latency depth;  read n@1, m@2; }
            class y { use a;  read n@3; }
            class z { use a; }
            unsupported y, z;
        }
        cpu t extends base {
            issue 3;  const depth = 5;  let pipe = b;
            time x { read m@4..5;  write d@6..7; }
            time y { use a;  read *@1;  also b@1; }
            time z { latency 9; }
        }",
    );
    let timing = |name, port| class(&machine, name).timing(machine.port_named(port).unwrap());
    assert_eq!(machine.issue_width, 3);
    assert_eq!(timing("x", "n"), Timing { read: 1, last_read: 1, first_ready: 5, ready: 5 });
    assert_eq!(timing("x", "m"), Timing { read: 4, last_read: 5, first_ready: 5, ready: 5 });
    assert_eq!(timing("x", "d"), Timing { read: 0, last_read: 0, first_ready: 7, ready: 8 });
    assert_eq!(timing("y", "n").read, 1);
    assert_eq!(*class(&machine, "x").reservation.alternatives[0].uses, [Use { cycle: 0, unit: UnitId(1) }]);
    assert_eq!(class(&machine, "y").reservation.alternatives[0].uses.len(), 2);
    assert_eq!(machine.class_named("z"), None);
}

#[test]
fn the_last_bypass_holds() {
    machine(
        "cpu t {
            unit a;
            class x { use a;  latency 6; }
            class y { use a;  read acc@1, n@0; }
            bypass x -> y.acc = 1;
            bypass x -> * = 3;
            bypass x -> y.n stall 2;
            expect latency x -> y.acc == 3;
            expect latency x -> y.n == 8;
            expect latency y -> x == 1;
        }",
    );
}

#[test]
fn constraints_hold_on_each_side() {
    machine(
        "cpu t {
            sides s = 1 | 2;
            unit L[s], S[s], X;
            exclusion L[s]: S[~s];
            final presence X: L1;
            class l[s] { use L[s]; }
            class s[s] { use S[s]; }
            class x { use X; }
            class both { use X + L[1]; }
            expect packet l1, s1;
            expect !packet l1, s2;
            expect !packet s1, l2;
            expect packet l1, x;
            expect !packet l2, x;
            expect packet both;
        }",
    );
}

#[test]
fn views_decide_the_units_of_a_bank() {
    let machine = machine(
        r#"cpu t {
            sides s = 1 | 2;
            registers Q = D by 2 as q0..q1;
            bank R[s]: 32 = a0..a3 | b0..b3;
            bank D: 64 = d0..d3;
            registers S = d0 split 2 as s0..s1;
            registers Pair = R by 2 written "{1}:{0}";
            alias sp = b3;
            reserved sp, q1;
        }"#,
    );
    let registers = &machine.registers;
    let place = |name| registers.named(name).map(|register| (register.first.index(), register.lanes)).unwrap();
    assert_eq!(["a1", "b3:b2", "s1", "d1", "q1"].map(place), [(1, 1), (6, 2), (9, 1), (10, 2), (12, 4)]);
    assert_eq!(registers.name(registers.named("SP").unwrap()), Some("b3"));
    assert_eq!(registers.reserved.iter().map(RegUnit::index).collect::<Vec<_>>(), [7, 12, 13, 14, 15]);
    let parts = &machine[registers.class_named("Pair").unwrap()].by_side;
    assert_eq!(parts.iter().map(|&part| &*machine[part].name).collect::<Vec<_>>(), ["Pair1", "Pair2"]);
    assert_eq!(registers.side_of(parts[1]), Some(Side(1)));
}

#[test]
fn a_class_is_named_by_its_side_and_its_labels() {
    let machine = machine(
        r#"cpu t {
            sides s = 1 | 2;
            bank R[s]: 32 = a0..a3 | b0..b3;
            unit L[s], X[s];
            insn add[s] = add "{a: R[s] | cross: R[~s] | small: 0..7}";
            insn push[2] = push "{regs: list(R, 1..2)}";
            time add { use L[s] + (X[s] if cross);  provides copy for R[s] if !cross; }
            time push { use L[s]*len(regs); }
        }"#,
    );
    let names: Vec<_> = machine.classes.iter().map(|class| &*class.name).collect();
    assert_eq!(names, ["add1", "add1_cross", "add2", "add2_cross", "push", "push_v2"]);
    let idiom = |idiom: &Idiom| (&*machine[idiom.class].name, &*machine[idiom.registers.unwrap()].name);
    assert_eq!(machine.idioms.iter().map(idiom).collect::<Vec<_>>(), [("add1", "R1"), ("add2", "R2")]);
}

/// The forms of the mnemonic `x`, in a machine with the given declarations.
fn forms(declarations: &str) -> Vec<Form> {
    let machine = machine(&format!("cpu t {{ bank R: 32 = r0..r7;  unit a;  time * {{ use a; }}  {declarations} }}"));
    let mnemonic = &machine.isa.mnemonics[usize::from(machine.isa.mnemonic("x").unwrap())];
    mnemonic.forms.iter().map(|&form| machine[form].clone()).collect()
}

fn evaluate(formula: &Formula, operands: &[i64]) -> i64 {
    let visit = |node| match node {
        Node::Operand(position) => Some(operands[usize::from(position)]),
        Node::Constant(number) => Some(number),
        Node::Apply(operator, left, right) => Some(Operator::apply(operator, left, right, 32)),
    };
    formula.fold(visit).unwrap()
}

#[test]
fn formulas_compute_what_they_say() {
    type Meaning = fn(i32, i32) -> i32;
    let cases: [(&str, Meaning); 12] = [
        ("a + b * 4 - 1", |a, b| a + b * 4 - 1),
        ("-a | b << 2 & 0xf0", |a, b| -a | (b << 2) & 0xf0),
        ("(a >> 1) + (b >>> 28)", |a, b| (a >> 1) + (b as u32 >> 28) as i32),
        ("a + (-1 >>> 28)", |a, _| a + 15),
        ("a != b", |a, b| (a != b).into()),
        ("a <= b", |a, b| (a <= b).into()),
        ("a >= b", |a, b| (a >= b).into()),
        ("a > b", |a, b| (a > b).into()),
        ("a && b", |a, b| (a != 0 && b != 0).into()),
        ("!a || b", |a, b| (a == 0 || b != 0).into()),
        ("below(a, b)", |a, b| ((a as u32) < b as u32).into()),
        ("a * bytes(b) if \"x\" else b", |a, _| a * 4),
    ];
    for (written, meaning) in cases {
        let form = &forms(&format!("insn x = x \"{{a: R}}, {{b: R}}, {{out d: R}}\" {{ d = {written}; }}"))[0];
        for (a, b) in [(0, 0), (0, 5), (5, 0), (5, 5), (-3, 7), (7, -3)] {
            assert_eq!(
                evaluate(&form.results[0].1, &[a.into(), b.into()]),
                meaning(a, b).into(),
                "{written} of {a}, {b}"
            );
        }
    }
}

#[test]
fn a_case_sees_its_own_operands_first() {
    let form = &forms(
        r#"operand Scaled = "{R}, lsl {k: 0..31}" => _ << k;
        insn x = x "{out d: R}, {n: Scaled}, {m: Scaled}" { d = n + m; }"#,
    )[0];
    assert_eq!(evaluate(&form.results[0].1, &[0, 1, 2, 1, 4]), 20);
}

#[test]
fn only_plain_operands_swap_and_only_known_values_are_results() {
    let forms = forms(
        r#"operand Second = R | "-{R}" => -_ | "{R}, rrx";
        insn x = x "{out d: R}, {n: R}, {m: Second}" { d = n + m;  swaps n, m; }"#,
    );
    let facts: Vec<_> = forms.iter().map(|form| (form.swaps, form.results.len())).collect();
    assert_eq!(facts, [(Some((1, 2)), 1), (None, 1), (None, 0)]);
}

#[test]
fn a_case_adds_its_effects() {
    let forms = forms(
        r#"operand Place(size) = "[{base: R}]" => base | "[{inout base: R}]!" => base { base = base + size;  tag update; };
        insn x = x "{out regs: list(R, 2)}, {at: Place(bytes(regs))}" { loads bytes(regs) at at;  writes r7 if update; }"#,
    );
    let [plain, update] = &forms[..] else { panic!("{forms:?}") };
    assert_eq!(plain.memory, Some(Transfer { is_store: false, address: Some(Formula::operand(1)), bytes: 8 }));
    assert_eq!((plain.fields.len(), plain.results.len()), (2, 0));
    assert_eq!(*update.results, [(1, Formula::operand(1).plus(8))]);
    assert!(update.has_tag("update") && matches!(update.fields[2].kind, FieldKind::Implied(_, Direction::Out)));
}
