//! The generic dialect on code where another order would be wrong, and under the options that restrict it.

use pipewright::code::{Function, Inst};
use pipewright::{Machine, Options, Pressure, Target};
use pipewright_mdl::compile;
use pipewright_targets::{Memory, Output, Settings, Severity};

use crate::generic::Dual;

const VIEWS: &str = r#"cpu views {
    bank X: 64 = x0..x30;
    registers W = X as w0..w30;
    alias link = x30, half = w30;
    unit u ".u";
    FORMS
    insn store = str "{d: W}, [{b: X}, {k: 0..255}]" { stores 4 at b + k; }
    insn add = add "{out d: X}, {a: X}, {b: X}";
    insn extend = sxtw "{unit} {out d: X}, {a: W}";
    time * { use u; }
    time load* { latency 3; }
}"#;
const NARROW: &str = r#"insn load_w = ldr "{out d: W}, [{b: X}, {k: 0..255}]" { loads 4 at b + k; }"#;
const WIDE: &str = r#"insn load_x = ldr "{out d: X}, [{b: X}, {k: 0..255}]" { loads 8 at b + k; }"#;

/// Makes what writes `a0` urgent.
const CHAIN: &str = "mul t4,a0,a0\nmul t4,t4,t4\nmul t4,t4,t4\n";

fn machine(description: &str) -> Machine {
    compile::text("core.mdl", description).into_machine().unwrap()
}

fn views(forms: &[&str]) -> Machine {
    machine(&VIEWS.replace("FORMS", &forms.concat()))
}

fn schedule(machine: &Machine, source: &str, choose: impl Fn(&mut Settings)) -> Output {
    let mut settings = Settings::default();
    settings.options.pressure = Pressure::Model;
    choose(&mut settings);
    let output = pipewright_targets::schedule(machine, source.as_bytes(), &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity <= Severity::Warning), "{:?}", output.messages);
    output
}

fn precedes(output: &Output, first: &str, second: &str) -> bool {
    let text = str::from_utf8(&output.text).unwrap();
    text.find(first).unwrap() < text.find(second).unwrap()
}

#[test]
fn a_second_name_chooses_its_own_form() {
    let load = |machine: &Machine, register: &str| {
        let source = format!("str w1, [x0, 4]\nldr {register}, [x0, 0]\nadd x0, x30, x30\n");
        let output = schedule(machine, &source, |_| {});
        (precedes(&output, "ldr", "str"), output.messages.len())
    };
    for machine in [views(&[NARROW, WIDE]), views(&[WIDE, NARROW])] {
        assert_eq!(["w30", "half"].map(|register| load(&machine, register)), [(true, 0); 2]);
        assert_eq!(["x30", "link"].map(|register| load(&machine, register)), [(false, 0); 2]);
    }
    assert_eq!(load(&views(&[NARROW]), "x30"), (false, 1));
    assert_eq!(load(&views(&[WIDE]), "w30"), (false, 1));
}

#[test]
fn a_second_name_is_written_as_it_was_read() {
    let machine = views(&[WIDE]);
    let text = String::from_utf8(schedule(&machine, "sxtw x1, w1\n", |_| {}).text).unwrap();
    assert_eq!(text.trim(), "sxtw .u x1, w1");

    let mut function = Function::new(&machine);
    let value =
        function.define(machine.registers.class_named("W").unwrap(), Inst::new(machine.class_named("add").unwrap()));
    function.output(value);
    let result = pipewright::schedule(&function, &Options::default()).unwrap().function;
    assert!(result.register_name(result.whole(result.outputs[0])).unwrap().starts_with('w'));
}

#[test]
fn second_names_that_no_instruction_asks_for_are_aliases() {
    let machine = machine(
        r#"cpu abi { bank X: 32 = x0..x7;  registers Arguments = x4..x7 as a0..a3;  unit u;
        insn add = add "{out d: X}, {a: X}, {b: X}" { d = a + b; }  insn push = push "{a0}";  time * { use u; } }"#,
    );
    assert_eq!(schedule(&machine, "add a0, x1, a3\npush a0\n", |_| {}).messages, []);
}

#[test]
fn an_expectation_may_use_either_name() {
    views(&[NARROW, WIDE, r#"expect valid "add w0, x1, w2";  expect !valid "str x1, [x0, 0]";"#]);
}

#[test]
fn ordered_memory_keeps_every_access_in_its_place() {
    for other in ["lw a2,0(a3)", "sw a2,4(a1)"] {
        let source = format!("{other}\nlw a0,0(a1)\n{CHAIN}");
        assert!(precedes(&schedule(Dual::machine(), &source, |_| {}), "lw a0", other));
        let output = schedule(Dual::machine(), &source, |settings| settings.memory = Memory::Ordered);
        assert!(precedes(&output, other, "lw a0") && output.messages.is_empty());
    }
}

#[test]
fn nothing_crosses_a_write_to_a_register_that_is_reserved() {
    let source = format!("addi s1,s1,16\nlw a0,0(a1)\n{CHAIN}");
    assert!(precedes(&schedule(Dual::machine(), &source, |_| {}), "lw", "addi"));
    assert!(precedes(
        &schedule(Dual::machine(), &source, |settings| settings.reserve = vec!["x9".into()]),
        "addi",
        "lw"
    ));
}

#[test]
fn with_secrets_each_wipe_stays_and_nothing_is_added() {
    let source = format!("sw a2,0(sp)\nlw a0,0(a1)\n{CHAIN}sw zero,0(sp)\nli a0,0\nli t4,0\nret\n");
    let output = schedule(Dual::machine(), &source, |settings| settings.secrets = true);
    let sorted = |text: &str| {
        let mut lines: Vec<_> = text.lines().map(|line| line.trim().to_owned()).collect();
        lines.sort();
        lines
    };
    assert_eq!(sorted(str::from_utf8(&output.text).unwrap()), sorted(&source));
    assert!(precedes(&output, "sw a2", "sw zero") && precedes(&output, "mul t4,a0", "li a0"));
    assert_eq!(output.messages, []);
}

#[test]
fn options_for_the_assembler_get_a_note() {
    let output = schedule(Dual::machine(), "f: ret\n", |settings| {
        (settings.defines, settings.include_folders) = (vec![("N".into(), "1".into())], vec![".".into()]);
    });
    let notes: Vec<_> = output.messages.iter().map(|message| (message.severity, &message.text[..4])).collect();
    assert_eq!(notes, [(Severity::Note, "`-D`"), (Severity::Note, "`-I`")]);
}

#[test]
fn stack_probes_keep_their_order() {
    let overtakes = |pointers: &str| {
        let source = format!("{pointers}\nlw t3,0(t0)\nlw a0,0(t1)\n{CHAIN}");
        precedes(&schedule(Dual::machine(), &source, |_| {}), "lw a0", "lw t3")
    };
    assert!(overtakes("addi t1,sp,8\naddi t0,sp,16"));
    assert!(overtakes("addi t1,a1,-2048\naddi t0,t1,2000"));
    assert!(!overtakes("addi t1,sp,-2048\naddi t0,t1,2000"));
    assert!(!overtakes("sub t1,sp,a2\nsub t0,sp,a3"));
}

#[test]
fn a_label_that_a_table_may_name_stays_on_its_instruction() {
    let overtakes = |head: &str, label: &str, tail: &str| {
        let source = format!("{head}\nf: add a5,a5,a5\n{label}: lw a2,0(a3)\nlw a0,0(a1)\n{CHAIN}2: ret\n{tail}\n");
        precedes(&schedule(Dual::machine(), &source, |_| {}), "lw a0", "lw a2")
    };
    assert!(overtakes("", "1", ""));
    assert!(!overtakes("", "1", ".pushsection __ex_table\n.word 1b - ., 2b - .\n.popsection"));
    assert!(!overtakes(".macro entry\n.pushsection __ex_table\n.word 1b, 2b\n.popsection\n.endm", "1", "entry"));
    assert!(!overtakes(".macro entry n\n.data\n.word .L\\n\n.text\n.endm", ".L7", "entry 7"));
    assert!(!overtakes(".globl may_fault", "may_fault", ""));
}

#[test]
fn a_call_or_a_branch_is_known_by_its_effect() {
    let example = include_str!("../corpus/machines/rv32im-plain.mdl");
    for effect in ["call to;", "branch to when n != 0;"] {
        let declared = format!(r#"insn alu_like = go "{{inout n: X}}, {{to: expr}}" {{ {effect} }} insn system ="#);
        let machine = machine(&example.replace("insn system =", &declared));
        let output = schedule(&machine, &format!("top: add a5,a5,a5\ngo s1, top\nlw a0,0(a1)\n{CHAIN}"), |_| {});
        assert!(precedes(&output, "add", "go") && precedes(&output, "go", "lw") && output.messages.is_empty());
    }
}
