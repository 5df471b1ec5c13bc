//! The tutorial's core on what a real compiler writes: qemu says that the results stay, and llvm-mca that cycles fall.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pipewright::Target;
use pipewright_targets::{Settings, Severity};
use pipewright_tests::corpus;
use pipewright_tests::judge::run;

pipewright::machine!("../../targets/examples/rv32im.mdl");

/// The kernels that `main.c` calls. llvm-mca follows no branch, so it can only time those whose loop is one block.
const STRAIGHT: [&str; 6] = ["alias_update", "chacha", "fir8", "narrow_hash", "rgb2yiq", "sha256_rounds"];
const BRANCHING: [&str; 2] = ["bignum_mul", "luma6"];

fn gcc() -> Command {
    let mut command = Command::new("riscv64-linux-gnu-gcc");
    command.args(["-march=rv32im", "-mabi=ilp32", "-ffreestanding", "-mno-relax"]);
    command
}

fn kernel(name: &str) -> PathBuf {
    corpus::path(&format!("arm/kernels/{name}.c"))
}

fn compile(source: &Path, flags: &str) -> String {
    run(gcc().args(flags.split(' ')).args(["-S", "-o", "-"]).arg(source)).unwrap()
}

/// `code` scheduled. Every instruction must be known, and every function taken.
fn schedule(code: &str, effort: u16) -> String {
    let mut settings = Settings::default();
    settings.options.effort = effort;
    let output = pipewright_targets::schedule(Dual::machine(), code.as_bytes(), &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity == Severity::Note), "{:?}", output.messages);
    String::from_utf8(output.text).unwrap()
}

/// What the program made of `files` prints.
fn execute(files: &[String]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (program, mut link) = (folder.path().join("program"), gcc());
    for (index, code) in files.iter().enumerate() {
        let path = folder.path().join(format!("{index}.s"));
        fs::write(&path, code).unwrap();
        link.arg(path);
    }
    run(link.args(["-nostdlib", "-static", "-Wa,--fatal-warnings", "-o"]).arg(&program)).unwrap();
    run(Command::new("qemu-riscv32").arg(program)).unwrap()
}

/// The cycles of 100 trips through the longest loop of `code`.
fn cycles(code: &str) -> f64 {
    let lines: Vec<_> = code.lines().collect();
    let body = |end: usize| {
        let label = format!("{}:", lines[end].strip_prefix("\tb")?.rsplit(',').next()?.trim());
        Some(&lines[lines[..end].iter().position(|line| *line == label)?..=end])
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, (0..lines.len()).filter_map(body).max_by_key(|body| body.len()).unwrap().join("\n")).unwrap();
    let report = run(Command::new("llvm-mca-22").args(["-mtriple=riscv32", "-mcpu=sifive-e76"]).arg(file.path()));
    report.unwrap().lines().find_map(|line| line.strip_prefix("Total Cycles:")?.trim().parse().ok()).unwrap()
}

#[test]
#[ignore = "needs riscv64-linux-gnu-gcc and qemu"]
fn compiled_programs_print_the_same() {
    let sources: Vec<_> =
        STRAIGHT.into_iter().chain(BRANCHING).map(kernel).chain([corpus::path("generic/main.c")]).collect();
    for flags in ["-O2", "-O0", "-Os -g -fno-pie", "-O2 -g -fno-pie -mcmodel=medany -mexplicit-relocs"] {
        let before: Vec<_> = sources.iter().map(|source| compile(source, flags)).collect();
        let after: Vec<_> = before.iter().map(|code| schedule(code, 0)).collect();
        assert_ne!(before, after, "{flags}");
        let expected = execute(&before);
        assert_eq!(expected.lines().count(), 12);
        assert_eq!(execute(&after), expected, "{flags}");
    }
}

#[test]
#[ignore = "needs riscv64-linux-gnu-gcc and llvm-mca"]
fn loops_take_fewer_cycles() {
    let ratio = |name: &str| {
        let code = compile(&kernel(name), "-O2");
        let (before, after) = (cycles(&code), cycles(&schedule(&code, 2)));
        println!("{name}: {before} -> {after}");
        after / before
    };
    let ratios = STRAIGHT.map(ratio);
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    assert!(mean < 0.95 && ratios.iter().all(|&ratio| ratio < 1.02), "{mean}: {ratios:?}");
}
