//! `pipewright check` and `pipewright import-gcc`, as a user runs them.

use crate::common::pipewright;
use serde_json::{Value, json};

fn first_cpu(target: &str, input: &str) -> Value {
    let (status, stdout, stderr) = pipewright(&["check", target, "--json"], input);
    assert_eq!(status, 0, "{stderr}");
    serde_json::from_str::<Value>(&stdout).unwrap()["cpus"][0].take()
}

const DIVIDER: &str = "cpu toy { unit divider;  class divide { use divider*64; } }";

#[test]
fn a_long_divider_is_modelled_in_full() {
    let cpu = first_cpu("-", DIVIDER);
    assert_eq!((&cpu["name"], &cpu["unit_count"], &cpu["class_count"]), (&json!("toy"), &json!(1), &json!(1)));
    assert_eq!(cpu["automata"], json!([{ "units": ["divider"], "states": 65, "bytes": 260 }]));
    assert_eq!(cpu["fallback_units"], json!([]));
    assert!(
        pipewright(&["check", "-"], DIVIDER).1.ends_with("states     bytes  units\n       65       260  divider\n")
    );
}

#[test]
fn units_that_are_left_to_bitsets_are_named() {
    let text = "cpu toy { unit port;  class early { use port; }  class late { use port@40; } }";
    let (status, stdout, _) = pipewright(&["check", "-"], text);
    assert_eq!(status, 0);
    assert!(stdout.lines().any(|row| row.starts_with("  bitsets") && row.ends_with("  port")), "{stdout}");
}

#[test]
fn shipped_tables_are_small_and_need_no_bitsets() {
    for (target, most_kib) in [("cortex-a8", 16), ("cortex-a9", 16), ("c64x+", 256), ("c674x", 1024)] {
        let cpu = first_cpu(target, "");
        assert!(cpu["table_bytes"].as_u64().unwrap() <= most_kib * 1024, "{cpu}");
        assert_eq!(cpu["fallback_units"], json!([]));
    }
}

#[test]
fn only_a_small_automaton_is_drawn() {
    let (_, small, _) = pipewright(&["check", "-", "--dot"], "cpu toy { unit alu;  class add { use alu; } }");
    let arcs: Vec<_> = small.lines().map(str::trim).filter(|line| line.contains("->")).collect();
    assert_eq!(arcs, ["a0_0 -> a0_0 [style=dashed];", "a0_0 -> a0_1 [label=\"add\"];", "a0_1 -> a0_0 [style=dashed];"]);
    assert!(pipewright(&["check", "-", "--dot"], DIVIDER).1.contains("65 states: too many to draw"));
}

#[test]
fn an_error_fails_and_a_warning_does_not() {
    let (status, stdout, stderr) = pipewright(&["check", "-"], "cpu toy { unit alu;\nclass add { use alo; } }");
    assert_eq!((status, &*stdout), (1, ""));
    assert!(stderr.starts_with("error: ") && stderr.contains("<stdin>:2:17"), "{stderr}");

    let (status, _, stderr) = pipewright(&["check", "-"], "cpu toy { unit alu, spare;  class add { use alu; } }");
    assert_eq!(status, 0);
    assert!(stderr.starts_with("warning: ") && stderr.contains("`spare`"), "{stderr}");
}

#[test]
fn an_imported_port_passes_the_check_and_its_omissions_are_counted() {
    let port = r#"
        (define_automaton "toy")
        (define_cpu_unit "alu, divider" "toy")
        (define_insn_reservation "divide" 9 (eq_attr "type" "div") "alu, divider*8")
        (define_bypass 4 "divide" "divide" "toy_early_p")"#;
    let (status, description, stderr) = pipewright(&["import-gcc", "-"], port);
    assert_eq!(status, 0);
    assert!(stderr.contains("bypasses with a guard in C: 1") && description.contains("// GCC: if toy_early_p"));
    assert_eq!(first_cpu("-", &description)["unit_count"], 2);

    let counts: Value = serde_json::from_str(&pipewright(&["import-gcc", "-", "--automata"], port).1).unwrap();
    assert_eq!(counts, json!({ "automata": [{ "name": "toy", "states": 9 }] }));
}
