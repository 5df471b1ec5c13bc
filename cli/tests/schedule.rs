//! `pipewright schedule`, `explain` and `targets`, as a user runs them.

use crate::common::pipewright;
use serde_json::{Value, json};

const DOT_PRODUCT: &str = "\
dotp:   .cproc  pa, pb, n
        .reg    a, b, product, sum
        ZERO    sum
loop:   LDH     *pa++, a        ; <b>&amp;
        LDH     *pb++, b
        MPY     a, b, product
        ADD     sum, product, sum
        SUB     n, 1, n
  [n]   B       loop
        .return sum
        .endproc
";

fn schedule(input: &str) -> (i32, String, String) {
    pipewright(&["schedule", "--target", "c674x", "-"], input)
}

fn first_loop(flags: &[&str], input: &str) -> Value {
    let (status, stdout, stderr) =
        pipewright(&[&["explain", "--target", "c674x", "--json", "-"], flags].concat(), input);
    assert_eq!(status, 0, "{stderr}");
    serde_json::from_str::<Value>(&stdout).unwrap()["functions"][0]["regions"][0].take()
}

#[test]
fn the_dot_product_starts_an_iteration_every_cycle() {
    let (status, stdout, stderr) = schedule(DOT_PRODUCT);
    assert_eq!(status, 0, "{stderr}");
    assert!(stdout.lines().any(|line| line.split_whitespace().eq(["sploop", "1"])), "{stdout}");
    assert!(stderr.contains("loop at line 4, 15 -> 1 cycles, pipelined"), "{stderr}");
    assert!(first_loop(&["--pipeline", "OFF"], DOT_PRODUCT)["cycles"].as_f64().unwrap() <= 9.0);
}

#[test]
fn a_promise_of_padding_speeds_up_a_search() {
    let search = "f: .cproc p\n .reg c\nl: LDBU *p++, c\n [c] B l\n .return p\n .endproc\n";
    let cycles = |flags: &[&str]| first_loop(flags, search)["cycles"].as_f64();
    assert_eq!((cycles(&[]), cycles(&["--speculate-loads", "32"])), (Some(6.0), Some(1.0)));
    let (status, _, stderr) = pipewright(&["schedule", "--target", "c674x", "--speculate-loads=-1", "-"], "");
    assert!(status == 2 && stderr.contains("--speculate-loads"), "{stderr}");
}

#[test]
fn bad_usage_and_bad_input_have_their_own_status() {
    let (status, _, stderr) = pipewright(&["schedule", "--target", "z80", "-"], "");
    assert!(status == 2 && stderr.contains("cortex-a8"), "{stderr}");
    let (status, _, stderr) = pipewright(&["schedule", "--target", "c674x", "missing.sa"], "");
    assert!(status == 1 && stderr.contains("cannot read missing.sa"), "{stderr}");
}

#[test]
fn the_targets_are_listed() {
    let (_, stdout, _) = pipewright(&["targets"], "");
    let names: Vec<_> = stdout.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(
        names,
        ["cortex-a8", "cortex-a9", "cortex-a53", "cortex-a55", "cortex-m7", "sifive-u74", "c64x+", "c674x"]
    );
}

#[test]
fn explain_gives_the_bounds_by_unit_and_by_line() {
    let region = first_loop(&[], DOT_PRODUCT);
    let bounds = json!({ "resource": 1.0, "units": ["D1", "D2"], "dependence": 1.0, "chain": [7], "through_memory": false, "help": null });
    assert_eq!((&region["bounds"], &region["is_optimal"]), (&bounds, &json!(true)));
    assert_eq!(region["attempts"], json!([{ "interval": 1, "failure": null }]));
    assert_eq!(first_loop(&["--pipeline", "off"], DOT_PRODUCT)["is_optimal"], json!(false));
}

#[test]
fn explain_says_what_would_break_a_recurrence_through_memory() {
    let aliased = DOT_PRODUCT.replace("ADD     sum, product, sum", "STH     product, *sum++");
    let (_, stdout, _) = pipewright(&["explain", "--target", "c674x", "-"], &aliased);
    assert!(stdout.contains("through memory") && stdout.contains("`.no_mdep`"), "{stdout}");
}

#[test]
fn the_page_keeps_the_source_as_text_and_links_it_to_the_chart() {
    let (_, page, _) = pipewright(&["explain", "--target", "c674x", "--html", "-", "-"], DOT_PRODUCT);
    assert!(page.contains("; &lt;b&gt;&amp;amp;"), "{page}");
    assert!(page.contains(r#"<tr data-line="6">"#) && page.contains(r#"data-line="6"><title>mpy "#), "{page}");
}

#[test]
fn a_loop_that_is_entered_in_its_middle_has_bounds() {
    let source = "f:\n b 2f\n1: mul r0, r0, r0\n2: subs r1, r1, #1\n bne 1b\n bx lr\n";
    let (status, stdout, stderr) = pipewright(&["explain", "--target", "cortex-a8", "--json", "-"], source);
    assert_eq!(status, 0, "{stderr}");
    let region = serde_json::from_str::<Value>(&stdout).unwrap()["functions"][0]["regions"][0].take();
    assert_eq!(region["bounds"]["chain"], serde_json::json!([3]), "{region:#}");
}
