//! `pipewright verify` and `compare`, and GNU assembly for the C preprocessor.

use crate::common::pipewright;

const PRODUCT: &str = "\t.global f\nf:\n\tldr x2, [x0]\n\tmul x3, x2, x2\n\tldr x4, [x1]\n\tadd x0, x3, x4\n\tret\n";

#[test]
fn verify_accepts_what_schedule_wrote_and_names_the_line_of_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let before = folder.path().join("before.s");
    std::fs::write(&before, PRODUCT).unwrap();
    let (_, after, _) = pipewright(&["schedule", "--target", "cortex-a55", "--no-alias", "-"], PRODUCT);
    assert!(
        after.starts_with(&format!("// pipewright {} --target cortex-a55 --no-alias\n", env!("CARGO_PKG_VERSION")))
    );
    let verify = |after: &str| pipewright(&["verify", "--target", "cortex-a55", before.to_str().unwrap(), "-"], after);
    assert_eq!(verify(&after).0, 0);
    let (status, _, stderr) = verify(&after.replace("[x1]", "[x1, #8]"));
    let line = after.lines().position(|line| line.contains("[x1]")).unwrap() + 1;
    assert!(status == 1 && stderr.starts_with(&format!("<stdin>:{line}: error:")), "{stderr}");
}

#[test]
fn compare_says_how_to_get_llvm_mca() {
    let (status, _, stderr) =
        pipewright(&["compare", "-t", "sifive-u74", "--mca", "sifive-u74", "--llvm-mca", "no-such-program"], "");
    assert!(status == 1 && stderr.contains("apt install llvm"), "{stderr}");
}

#[test]
#[ignore = "needs llvm-mca"]
fn compare_finds_a_latency_that_was_changed() {
    let folder = tempfile::tempdir().unwrap();
    let slow = folder.path().join("slow.mdl");
    let example = include_str!("../../targets/examples/rv32im.mdl")
        .replace("time multiply    { use B;", "time multiply    { use B*2;");
    std::fs::write(&slow, example).unwrap();
    let (status, table, stderr) = pipewright(&["compare", "-t", slow.to_str().unwrap(), "--mca", "sifive-e76"], "");
    assert!(
        status == 0 && table.lines().any(|row| row.starts_with("multiply") && row.contains("throughput")),
        "{table}{stderr}"
    );

    let code = "add a0, a1, a2\nmul a3, a4, a5\nmul a6, a4, a5\n";
    let (_, finding, _) = pipewright(&["compare", "-t", slow.to_str().unwrap(), "--mca", "sifive-e76", "-"], code);
    assert!(finding.starts_with("<stdin>:3: `mul"), "{finding}");
    let (_, finding, _) = pipewright(
        &["compare", "-t", "sifive-u74", "--mca", "sifive-u74", "-"],
        "ld a0, 0(a1)\nmul a3, a0, a0\nadd a4, a3, a3\n",
    );
    assert_eq!(finding, "all 3 instructions issue in the same cycles\n");
}

#[test]
#[ignore = "needs GCC for AArch64"]
fn a_file_for_the_preprocessor_goes_through_it_and_keeps_its_lines() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("kernel.S");
    std::fs::write(folder.path().join("names.h"), "\n\n#define RESULT x0\n").unwrap();
    std::fs::write(
        &source,
        "#include \"names.h\"\n\t.global f\nf:\n#ifdef __aarch64__\n\tmov RESULT, #STEP\n\tfrobnicate\n#endif\n\tret\n",
    )
    .unwrap();
    let flags =
        ["schedule", "-t", "cortex-a55", "--cpp", "aarch64-linux-gnu-gcc -E", "-D", "STEP=3", source.to_str().unwrap()];
    let (status, output, stderr) = pipewright(&flags, "");
    assert!(status == 0 && output.contains("x0, #3") && stderr.contains("kernel.S:6: warning"), "{output}{stderr}");
}
