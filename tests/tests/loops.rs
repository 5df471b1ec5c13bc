//! Whole loops on the C6X, from linear assembly to the text of the result.

use pipewright::Pipeline;
use pipewright_targets::report::Region;
use pipewright_targets::{Output, Settings, Severity};
use pipewright_tests::{corpus, judge};

/// The files of `corpus/c6x/styles`, each with the cycles that an iteration of its innermost loop takes.
const STYLES: [(&str, f64); 16] = [
    ("above", 11.0),
    ("clip", 1.5),
    ("cmul", 3.0),
    ("column", 1.25),
    ("constants", 1.0),
    ("find", 8.0),
    ("fir_nest", 17.0),
    ("iir1", 4.0),
    ("median3", 1.0),
    ("minmax", 2.0),
    ("rows", 2.0),
    ("sad16", 4.0),
    ("select", 1.5),
    ("three_exits", 11.0),
    ("track", 2.0),
    ("two_exits", 8.0),
];

/// The result on the C674x, with the least effort unless `change` asks for more.
fn output(source: &[u8], change: impl FnOnce(&mut pipewright::Options)) -> Output {
    let mut settings = Settings::default();
    (settings.options.effort, settings.explain) = (0, true);
    change(&mut settings.options);
    let output = pipewright_targets::schedule(pipewright_targets::named("c674x").unwrap(), source, &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{:?}", output.messages);
    output
}

fn read(name: &str) -> Vec<u8> {
    corpus::read(&format!("c6x/{name}.sa"))
}

/// The text of the result for a file of the corpus, with runs of blanks as one space.
fn scheduled(name: &str, change: impl FnOnce(&mut pipewright::Options)) -> String {
    let text = String::from_utf8_lossy(&output(&read(name), change).text).into_owned();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn first_loop(output: &Output) -> &Region {
    output.functions[0].regions.iter().find(|region| region.is_loop).unwrap()
}

/// A function of `p`, `q` and `n` whose loop runs `body`, from line 4 on. A `/` between spaces starts a new line.
fn counted(promise: &str, body: &str) -> Vec<u8> {
    let body = body.replace(" / ", "\n ");
    format!("f: .cproc p, q, n\n .reg a\nl: {promise}\n {body}\n SUB n, 1, n\n [n] B l\n .endproc\n").into_bytes()
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no `{wanted}` in:\n{text}");
}

#[test]
fn the_dot_product_runs_from_the_buffer_and_returns_during_its_epilogue() {
    for pipeline in [Pipeline::Best, Pipeline::Iterative, Pipeline::Backtrack] {
        let text = scheduled("kernels/dotp16", |options| options.pipeline = pipeline);
        assert_has(&text, "sploop 1\n");
        // With `spkernel 7, 0` the return would wait for the last of the eight stages.
        assert!((0..7).any(|stage| text.contains(&format!("spkernel {stage}, 0\n"))), "{text}");
        assert_eq!(text.matches(" mv ").count(), 1, "the sum stays on its side: {text}");
    }
}

#[test]
fn the_plain_dot_product_fills_its_delay_slots() {
    let output = output(&read("kernels/dotp16"), |options| options.pipeline = Pipeline::Off);
    let region = first_loop(&output);
    let branch = region.instructions.iter().find(|inst| inst.line == Some(region.last_line)).unwrap();
    assert_eq!((region.pipelined.is_none(), region.cycles, branch.cycle), (true, 8.0, 2));
}

#[test]
fn a_pointer_may_be_advanced_before_its_access_or_after_it() {
    let source = String::from_utf8(read("kernels/dotp16")).unwrap().replace("*pa++", "*++pa[1]");
    for pipeline in [Pipeline::Iterative, Pipeline::Backtrack] {
        assert_eq!(first_loop(&output(source.as_bytes(), |options| options.pipeline = pipeline)).cycles, 1.0);
    }
}

#[test]
fn strides_in_registers_opposite_predicates_invariants_and_exits_hold_nothing_back() {
    let chosen = ["above", "constants", "find", "rows", "track", "two_exits"];
    for (name, cycles) in STYLES.into_iter().filter(|(name, _)| chosen.contains(name)) {
        assert_eq!(first_loop(&output(&read(&format!("styles/{name}")), |_| {})).cycles, cycles, "{name}");
    }
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn loops_of_every_style_keep_their_rate_and_compute_what_their_source_does() {
    assert_eq!(corpus::files("c6x/styles", "sa").len(), STYLES.len());
    for (name, cycles) in STYLES {
        let path = corpus::path(&format!("c6x/styles/{name}.sa"));
        let output = output(&std::fs::read(&path).unwrap(), |options| {
            (options.effort, options.pressure) = (100, pipewright::Pressure::Model);
        });
        assert_eq!(first_loop(&output).cycles, cycles, "{name}");
        judge::compare_c6x(&path, &output.text, "c674x").unwrap();
    }
}

#[test]
fn loads_of_one_address_stay_in_order_when_iterations_are_taken_together() {
    let body = ".no_mdep / .reg b, c / LDH *p++, a / LDH *q, b / LDH *+q[1], c / MPY a, b, a / ADD a, c, a \
                / LDH *q, c / XOR a, c, a / STH a, *+p[20]";
    let output = output(&counted("", body), |options| options.effort = 20);
    assert_eq!(first_loop(&output).pipelined.as_ref().map(|kernel| kernel.iterations > 1), Some(true));
}

#[test]
fn a_loop_that_stays_plain_gets_a_line_a_reason_and_a_remedy() {
    for (promise, body, line, reason, help) in [
        ("", "LDW *p++, a / MPY32 a, a, a / STW a, *q++", 6, "may depend on the iteration before", "`.no_mdep`"),
        ("", "LDW *p++, a / .call g(a)", 5, "a call", "callee"),
        ("", "LDW *p++, a / MVC a, AMR", 5, "nothing may move across", "out of the loop"),
        (
            ".trip 1, 1",
            ".no_mdep / LDW *p++, a / MPY32 a, a, a / STW a, *q++",
            5,
            "too few times",
            "write its iterations out",
        ),
    ] {
        let output = output(&counted(promise, body), |_| {});
        let plain = first_loop(&output).not_pipelined.as_ref().unwrap_or_else(|| panic!("{body}"));
        assert_eq!(plain.line, line, "{body}");
        assert_has(&plain.reason, reason);
        assert_has(plain.help.as_ref().unwrap(), help);
        assert!(output.messages.iter().any(|note| note.help == plain.help), "{:?}", output.messages);
    }
}

#[test]
fn a_load_does_not_wait_for_the_pointer_update_of_a_store() {
    assert_has(&scheduled("kernels/lms16", |_| {}), "1 iteration every 2 cycles");
}

#[test]
fn three_accesses_share_two_units_over_two_iterations() {
    assert_has(&scheduled("kernels/vadd32", |_| {}), "2 iterations every 3 cycles");
}

#[test]
fn counters_and_branches_as_people_write_them_reach_the_buffer() {
    for name in ["habits/bdec_rows", "habits/branchy", "habits/classroom", "traps/inner_branch", "kernels/matvec"] {
        assert_has(&scheduled(name, |_| {}), "in the loop buffer");
    }
}

#[test]
fn interrupts_are_switched_off_only_with_a_comment_and_never_if_that_is_forbidden() {
    let text = scheduled("kernels/upcase", |_| {});
    assert_has(&text, "1 iteration every 9 cycles");
    assert_eq!(text.contains("dint"), text.contains("Interrupts are off"));
    assert!(!scheduled("kernels/upcase", |options| options.interruptible = true).contains("dint"));
}
