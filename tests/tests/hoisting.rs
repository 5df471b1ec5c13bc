//! Instructions that move up across a branch, and those that must not.

use pipewright_targets::{Settings, named};

use crate::gnu::{function, quietly};

/// The output for a loop that waits for a load before its first exit, and then runs `work`, which leaves a result in x5.
fn search(work: &str, after: &str) -> String {
    let body = format!(
        "1:; ldr x4, [x0], #8; cbz x4, 2f; {work}; eor x5, x5, x4; str x5, [x3], #8; add x1, x1, #1; b 1b; 2:; {after}; ret\n"
    );
    quietly("cortex-a55", &function(&body.replace("; ", "\n\t")), |settings| settings.no_alias = true).0
}

fn is_before(text: &str, first: &str, second: &str) -> bool {
    text.find(first).unwrap() < text.find(second).unwrap()
}

#[test]
fn a_product_starts_while_the_test_waits() {
    let text = search("mul x5, x1, x2", "mov x0, x1");
    assert!(is_before(&text, "\tmul", "\tcbz"), "{text}");
}

#[test]
fn what_may_fault_or_set_a_flag_stays_behind_its_test() {
    for work in ["ldur x5, [x1]", "udiv x5, x1, x2", "crc32x w5, w1, x2", "fcvtzs x5, d0"] {
        let text = search(work, "mov x0, x1");
        assert!(is_before(&text, "\tcbz", &format!("\t{}", &work[..4])), "{text}");
    }
}

#[test]
fn a_result_that_the_other_path_reads_is_not_overwritten() {
    let text = search("mul x2, x1, x2; mov x5, x2", "mov x0, x2");
    assert!(is_before(&text, "\tcbz", "\tmul"), "{text}");
}

#[test]
fn a_line_number_moves_with_its_instruction() {
    let text = search(".loc 1 7 0; mul x5, x1, x2; .loc 1 8 0", "mov x0, x1");
    assert!(is_before(&text, ".loc 1 7", "\tmul") && is_before(&text, "\tmul", "\tcbz"), "{text}");
}

#[test]
fn delay_slots_are_filled_from_both_paths_and_a_load_keeps_its_condition() {
    let source = "f: .cproc p, q, c\n .reg a, b\n [c] B other\n LDW *p, a\n MPY32 a, a, a\n .return a\n\
        other: MPY32 p, q, b\n MPY32 b, q, b\n STW b, *q\n .return b\n .endproc\n";
    let output =
        pipewright_targets::schedule(named("c674x").unwrap(), source.as_bytes(), &Settings::default()).unwrap();
    assert_eq!(output.messages, []);
    let text = String::from_utf8(output.text).unwrap();
    let slots = &text[..text.find("B3").unwrap()];
    let line = |source: &str| slots.lines().find(|line| line.ends_with(source)).unwrap_or_else(|| panic!("{text}"));
    assert!(line("LDW *p, a").contains("[!") && !line("MPY32 p, q, b").contains('['), "{text}");
}

#[test]
fn a_block_does_not_wait_for_a_result_that_a_later_one_reads() {
    let body = "\tfdiv d0, d0, d1\n\tcbz x0, 1f\n\tfadd d0, d0, d1\n1:\tret\n";
    let (_, output) = quietly("cortex-a55", &function(body), |settings| settings.explain = true);
    let first = output.functions[0].regions.iter().find(|region| region.first_line == 4).unwrap();
    assert!(first.cycles <= 2.0, "{first:?}");
}
