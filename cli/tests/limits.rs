//! Assembly past a limit of docs/limits.md is refused, with the limit, before the cost of scheduling it is paid.
//!
//! The limits of descriptions and of GCC ports are tested beside their readers.

use crate::common::pipewright;

#[track_caller]
fn refuses(target: &str, input: &str, message: &str) {
    let (status, stdout, stderr) = pipewright(&["schedule", "--target", target, "-"], input);
    assert!(status == 1 && stdout.is_empty() && stderr.contains(message) && stderr.len() < 1000, "{status}: {stderr}");
}

fn procedure(body: &str) -> String {
    format!("f: .cproc a\n{body} .endproc\n")
}

#[test]
fn a_file_has_a_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 32).unwrap();
    for (args, limit) in [
        (&["schedule", "--target", "cortex-a8"][..], "larger than 64 MiB"),
        (&["check"], "larger than 2 MiB"),
        (&["import-gcc"], "exceeds the limit of 33554432"),
    ] {
        let (status, _, stderr) = pipewright(&[args, &[file.path().to_str().unwrap()]].concat(), "");
        assert!(status == 1 && stderr.contains(limit), "{stderr}");
    }
}

#[test]
fn a_file_has_a_number_of_statements() {
    for (target, end) in [("c674x", "\n"), ("cortex-a8", ";")] {
        refuses(target, &format!("f:{}", end.repeat(2_000_001)), "more than 2000000 lines or statements");
    }
}

#[test]
fn a_block_has_a_length() {
    let long = "this block has more than 200000 instructions";
    refuses("cortex-a8", &format!("nop\nf:\n{}", "nop\n".repeat(200_001)), &format!(":200003: error: {long}"));
    refuses("c674x", &procedure(" .loop 200001\n X\n .endloop\n"), &format!(":3: error: {long}"));
}

#[test]
fn an_instruction_has_a_length_and_an_expression_a_depth() {
    let sum = "1+".repeat(1 << 15);
    refuses("cortex-a8", &format!("mov r0, #{sum}1\n"), ":1: error: this instruction has more than 65536 characters");
    refuses("c674x", &procedure(&format!(" MVK {sum}1, a\n")), ":2: error: this instruction has more than 65536");
    refuses("c674x", &procedure(&format!(" MVK {}1{}, a\n", "(".repeat(30_000), ")".repeat(30_000))), ":2: error:");
}

#[test]
fn a_file_that_includes_itself_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = format!(" .include \"{}\"\n", file.path().display());
    std::fs::write(file.path(), &line).unwrap();
    refuses("c674x", &line, "nested more than 32 deep");
}
