//! Whole loops on the C6X, from linear assembly to the text of the result.

use pipewright::Pipeline;
use pipewright_targets::{Settings, Severity};
use pipewright_tests::corpus;

/// The result for a file of the C6X corpus, with runs of blanks as one space.
fn scheduled(name: &str, change: impl FnOnce(&mut pipewright::Options)) -> String {
    let machine = pipewright_mdl::compile::shipped("c674x").into_machine().unwrap();
    let mut settings = Settings::default();
    settings.options.effort = 0;
    change(&mut settings.options);
    let output = pipewright_targets::schedule(&machine, &corpus::read(&format!("c6x/{name}.sa")), &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{:?}", output.messages);
    let text = String::from_utf8_lossy(&output.text);
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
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
        assert_has(&text, "spkernel 1, 0\n");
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
