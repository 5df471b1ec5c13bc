//! Linear assembly in, GNU assembly out.

use pipewright::Pipeline;
use pipewright_targets::{Message, Settings, Severity};
use pipewright_tests::c6x::cores;
use pipewright_tests::{corpus, judge};

pub fn quick() -> Settings {
    let mut settings = Settings::default();
    settings.options.effort = 0;
    settings
}

/// The output for the C674x and the messages, of which none may be worse than a warning.
pub fn schedule_with(source: &[u8], settings: &Settings) -> (String, Vec<Message>) {
    let output =
        pipewright_targets::schedule(cores()[1], source, settings).unwrap_or_else(|messages| panic!("{messages:#?}"));
    assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{:#?}", output.messages);
    (String::from_utf8_lossy(&output.text).into_owned(), output.messages)
}

/// The statements of `text`, without comments and with single spaces.
pub fn statements(text: &str) -> Vec<String> {
    let code =
        text.lines().map(|line| line.split(';').next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "));
    code.filter(|line| !line.is_empty()).collect()
}

pub fn code(source: &str) -> Vec<String> {
    statements(&schedule_with(source.as_bytes(), &quick()).0)
}

/// A function of `p`, `x` and `n`, whose `body` starts on line 2. A `/` between spaces starts a new line.
pub fn function(body: &str) -> String {
    format!("f: .cproc p, x, n\n {}\n .endproc\n", body.replace(" / ", "\n "))
}

/// The one statement of `code` that holds `text`.
pub fn find<'c>(code: &'c [String], text: &str) -> &'c str {
    let found: Vec<_> = code.iter().filter(|line| line.contains(text)).collect();
    assert_eq!(found.len(), 1, "`{text}` in {code:#?}");
    found[0]
}

pub fn position(code: &[String], text: &str) -> usize {
    code.iter().position(|line| line == find(code, text)).unwrap()
}

#[test]
fn the_dot_product_takes_a_cycle_an_element() {
    let (text, messages) = schedule_with(&corpus::read("c6x/kernels/dotp16.sa"), &quick());
    find(&statements(&text), "sploop 1");
    assert!(text.contains("; 11: MPY va, vb, prod"), "{text}");
    assert!(text.contains("Line 8, loop `loop`: 1 iteration every 1 cycle"), "{text}");
    assert_eq!(messages, []);
}

#[test]
fn line_ends_marks_tabs_and_letter_case_change_nothing() {
    let source = String::from_utf8(corpus::read("c6x/kernels/satmac.sa")).unwrap();
    let changed = format!("\u{feff}{}", source.replace('\n', " \r\n\r\n").replace("    ", "\t").replace("LDH", "ldh"));
    assert_eq!(code(&changed.replace(".cproc", ".CPROC")), code(&source));
}

#[test]
fn a_comment_stays_a_comment() {
    let (text, _) = schedule_with(function("STW x, *p ; one\rnop @ \"two").as_bytes(), &quick());
    assert!(text.contains("; 2: STW x, *p ; one nop @ \"two\n"), "{text}");
}

#[test]
fn operands_are_turned_round_and_constants_get_registers() {
    find(&code(&function("CMPLT x, 3, x / .return x")), "cmpgt .l1x 3, B4, A4");
    let wide = code(&function("AND x, 12345678h, x / STW 7, *+p[100] / .return x"));
    for step in ["22136,", "305419896,", " 100,", " 7,"] {
        assert!(find(&wide, step).contains("mvk"));
    }
}

#[test]
fn a_constant_is_set_before_its_loop() {
    let mut settings = quick();
    settings.options.pipeline = Pipeline::Off;
    let source = function("again: AND x, 255, x / STW x, *p++ / SUB n, 1, n / [n] B again");
    let code = statements(&schedule_with(source.as_bytes(), &settings).0);
    assert!(position(&code, "255,") < position(&code, "_again:"));
}

#[test]
fn only_the_preserved_registers_in_use_are_saved() {
    assert!(!code(&function("STW x, *p")).concat().contains("B15"));
    let code = code(&function(".map t/A12 / LDW *p, t / STW t, *x"));
    assert_eq!(code.iter().filter(|line| line.contains("*+B15")).count(), 2, "{code:#?}");
    assert!(find(&code, "*A4").ends_with("A12"));
}

#[test]
fn reserved_registers_are_left_alone() {
    let reserved: Vec<_> =
        (0..32).filter(|number| ![4, 6, 21].contains(number)).map(|number| format!("A{number}")).collect();
    let body = format!(
        ".reserve {} / .reg a, b / LDW *p, a / LDW *n, b / ADD a, b, a / STW a, *p / STW b, *n",
        reserved.join(", ")
    );
    let text = code(&function(&body)).join(" ");
    assert!(text.split(|c: char| !c.is_alphanumeric()).all(|word| !reserved.iter().any(|own| own == word)), "{text}");
}

#[test]
fn promises_decide_whether_a_load_can_pass_a_store() {
    let body = ".reg t / MPY32 x, x, t / STW t, *p{s} / LDW *n{l}, t / .return t";
    let passes = |promises: &str, no_alias| {
        let mut settings = quick();
        settings.no_alias = no_alias;
        let code = statements(&schedule_with(function(&format!("{promises} / {body}")).as_bytes(), &settings).0);
        position(&code, "ldw") < position(&code, "stw")
    };
    assert!(!passes("", false));
    assert!(passes("", true));
    assert!(!passes("[x] MV p, n", true));
    assert!(passes(".no_mdep", false));
    assert!(passes(".no_mdep / .mdep l, s", false));
    assert!(!passes(".no_mdep / .mdep s, l", false));
    assert!(!passes(".no_mdep / .volatile s, l", false));
}

#[test]
fn a_circular_pointer_keeps_its_register_and_its_arithmetic() {
    let body = ".circ ring/B5 / .reg t / MVC x, AMR / MV p, ring / again: LDW *ring++, t / ADD t, x, x / ADDAW ring, 2, ring \
                / SUB n, 1, n / [n] B again / ZERO t / MVC t, AMR / .return x";
    let code = code(&function(body));
    assert!(code.iter().filter(|line| line.contains("ldw")).all(|line| line.contains("*B5++")), "{code:#?}");
    assert!(code.iter().any(|line| line.ends_with("addaw .d2 B5, 2, B5")), "{code:#?}");
}

#[test]
fn the_path_round_a_loop_keeps_what_the_loop_would_replace() {
    let source = "f: .cproc p, h:l, n\n .reg c\n [!n] B done\nagain: MPY2 n, n, h:l\n LDW *p++, c\n [c] B again\n\
                  done: .return h:l\n .endproc\n";
    let (text, messages) = schedule_with(source.as_bytes(), &quick());
    assert!(text.contains("1 iteration every") && messages.is_empty(), "{messages:?}\n{text}");
}

#[test]
fn a_predicate_takes_the_side_that_has_a_register_left() {
    for (reserved, left) in [("A0, A1, A2, B0, B1", "[B2]"), ("B0, B1, B2, A0, A2", "[A1]")] {
        find(&code(&function(&format!(".reserve {reserved} / .reg c / CMPGT x, 1, c / [c] STW x, *p"))), left);
    }
}

#[test]
fn half_of_a_pair_can_be_a_predicate_when_no_pair_of_predicates_is_free() {
    let body =
        ".map x/A0, n/B1 / .reg h:l / LDDW *p, h:l / [!h] MPYLI x, n, h:l / STW x, *p / STW n, *p[1] / .return h:l";
    assert!(find(&code(&function(body)), "mpy").contains("[!"));
}

#[test]
fn a_label_on_the_line_before_names_a_procedure() {
    let code = code("f:\n; a remark\n\n .cproc x\n .return x\n .endproc\n");
    assert_eq!(find(&code, ".size"), ".size f, . - f");
}

#[test]
fn bdec_is_replaced_where_it_would_not_reach() {
    let body = |length| function(&format!("again: .loop {length} / .call g() / .endloop / BDEC again, n"));
    find(&code(&body(3)), "bdec");
    assert!(!code(&body(520)).concat().contains("bdec"));
}

const OUTSIDE: &str = "
        .def    table, size
size    .set    3
buffer  .usect  \"work\", 16h, 8
        .sect   \"tables\"
flag    .byte   1
table   .word   0FFh, flag
        .string \"ab\"
        .sect   \"code\"
entry:  add     a1, 5, a3
||      sub     b1, b2, b3
|| [b0] ldw     *a4[1], b5
        retnop  b3, 5
";

#[test]
fn what_is_outside_procedures_is_respelt_for_the_gnu_assembler() {
    insta::assert_snapshot!(schedule_with(OUTSIDE.as_bytes(), &quick()).0);
}

#[test]
fn a_substitution_drops_the_underscore() {
    assert_eq!(code(" .asg f, _f\n .def _f\n_f .cproc\n .endproc")[..2], [".global f", "f:"]);
}

#[test]
fn bad_input_gets_its_line_a_cause_and_a_way_out() {
    let bodies = [
        "ADD x, y, x / SUB y, x, x",
        "LDW *q, x",
        "[c] MV x, n",
        "ADDSP x, x, x",
        "FROB x",
        "SHL x, n",
        "LDW *p+4, x",
        "[n] CMPYR x, x, x",
        "B nowhere",
        "B B3",
        "l: MVKL l, x",
        "l: NOP / l: NOP",
        "\nMV x, n",
        "MV x, n / || MV n, x",
        "SPLOOP 2",
        ".mdep a, b",
        ".volatile v",
        ".map x/C4",
        ".circ p/A8",
        ".reserve t",
        "l: .trip 5, 4",
        ".call x = (n)",
        ".call g(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)",
        ".word 1",
        ".reg t / STW t, *p",
        "MVK 0xFFFF, x",
        "ADD x, x, x / .trip 4 / ADD x, x, x",
    ];
    let files = [
        "f: .cproc a\n ADD a, a, a\n",
        " .proc A4\n .return A4\n .endproc A4",
        " .proc a\n .endproc",
        " .reg a",
        " add a1, b2, x",
        " mpy a1, a2, a3\n|| mpy a4, a5, a6",
        " .include \"absent.inc\"",
        " .arch armv7-a\nf: bx lr",
        "int main() { return 0; }",
    ];
    let mut report = String::new();
    for source in bodies.map(function).into_iter().chain(files.map(String::from)) {
        let outcome = pipewright_targets::schedule(cores()[0], source.as_bytes(), &quick());
        report += &format!("{}\n", source.trim_end().replace('\n', " /"));
        for Message { severity, line, text, help, .. } in
            outcome.map_or_else(|messages| messages, |output| output.messages)
        {
            report += &format!("    {}: {severity}: {text}\n", line.unwrap());
            report.extend(help.map(|help| format!("       help: {help}\n")));
        }
    }
    insta::assert_snapshot!(report);
}

#[test]
#[ignore = "needs the GNU assembler for the C6X"]
fn the_assembler_takes_what_the_judge_cannot_run() {
    let source = " .ref far\n .bss near, 4, 4\nf: .cproc hi:lo, g\n .reg t\n LDW *+DP(near), t\n MVKL far+10h, g\n MVKH far+10h, g\n \
                  [t] .call hi:lo = g(t, hi:lo, 5)\n .return hi:lo\n .endproc\n";
    judge::assemble_c6x(schedule_with([OUTSIDE, source].concat().as_bytes(), &quick()).0.as_bytes(), "c674x").unwrap();
}

/// Has the judge compare each file of `folders` with what each of `pipelines` makes of it.
fn judge_corpus(core: &str, folders: &[&str], pipelines: &[Pipeline]) {
    let machine = pipewright_targets::named(core).unwrap();
    let (mut names, mut cases) = (Vec::new(), Vec::new());
    for path in folders.iter().flat_map(|folder| corpus::files(&format!("c6x/{folder}"), "json")) {
        let [source, spec] = ["sa", "json"].map(|extension| std::fs::read(path.with_extension(extension)).unwrap());
        for &pipeline in pipelines {
            let mut settings = quick();
            settings.options.pipeline = pipeline;
            let output = match pipewright_targets::schedule(machine, &source, &settings) {
                Err(messages) if messages.iter().all(|message| message.text.contains("`c64x+` has no")) => break,
                outcome => outcome.unwrap(),
            };
            assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{path:?}");
            judge::assemble_c6x(&output.text, core).unwrap();
            names.push(format!("{}, {pipeline:?}", path.display()));
            cases.push(judge::C6xCase { source: source.clone(), spec: spec.clone(), output: output.text });
        }
    }
    for (name, objection) in names.iter().zip(judge::compare_many_c6x(&cases, core)) {
        assert_eq!(objection, None, "{name}");
    }
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn the_corpus_computes_what_its_source_does_on_c64x_plus() {
    judge_corpus("c64x+", &["habits", "traps", "field", "kernels", "blocks"], &[Pipeline::Best]);
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn the_corpus_computes_what_its_source_does_on_c674x() {
    judge_corpus("c674x", &["habits", "traps", "field", "kernels", "blocks"], &[Pipeline::Best]);
    judge_corpus("c674x", &["habits", "traps", "field"], &[Pipeline::Backtrack, Pipeline::Iterative, Pipeline::Off]);
}

/// The output for `body` under `pipeline`, of which the checker must have refused no candidate.
fn proved(body: &str, pipeline: Pipeline) -> String {
    let mut settings = quick();
    settings.options.pipeline = pipeline;
    let (text, messages) = schedule_with(function(body).as_bytes(), &settings);
    assert!(messages.iter().all(|message| message.severity == Severity::Note), "{messages:#?}");
    text
}

#[test]
fn steps_of_a_pointer_may_cancel_in_a_loop_with_a_constant_count() {
    let body = ".reg a, i / MVK 12, i / again: .trip 12, 12 / LDW *p++, a / LDW *++p[x], a / STW n, *p--[x] / \
                SUB i, 1, i / [i] B again / XOR p, a, a / .return a";
    assert!(proved(&format!(".no_mdep / {body}"), Pipeline::Iterative).contains("in the loop buffer"));
}

#[test]
fn a_pair_of_which_an_exit_wants_one_half_can_get_a_predicate() {
    let body = ".reg hi:lo, a, b / LDW *p, hi / again: LDW *p, a / [a] .return hi / ADD p, n, hi:lo / MPY32 x, lo, b / \
                AND 7, b, b / [b] B out / SUB n, 4, n / [n] B again / out: STW n, *p";
    assert!(proved(body, Pipeline::Backtrack).contains("loop control"));
}
