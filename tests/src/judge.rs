//! Runs the judges under `tests/judges`, which share no code with the scheduler.
//!
//! They need what `tests/install-tools` installs, so every test that calls them is `#[ignore]`d. A missing tool is a
//! failure like any other.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::described::Family;

/// The folder that `tests/install-tools` fills.
pub fn tools() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".cache/pipewright-tools");
    std::env::var_os("PIPEWRIGHT_TOOLS").map_or_else(default, PathBuf::from)
}

/// The standard output of `command`, or all that it said if it failed.
pub fn run(command: &mut Command) -> Result<String, String> {
    let output = command.env("PYTHONDONTWRITEBYTECODE", "1").output();
    let output = output.map_err(|error| format!("{command:?}: {error}; run tests/install-tools"))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(format!("{command:?}: {}\n{stderr}{stdout}", output.status)) }
}

/// Assembles C6X `code` for `cpu` with the GNU assembler, which must not even warn.
pub fn assemble_c6x(code: &[u8], cpu: &str) -> Result<(), String> {
    with_file(code, |file| {
        let mut assembler = Command::new(tools().join("bin/tic6x-elf-as"));
        assembler
            .args([&format!("-march={cpu}"), "--fatal-warnings"])
            .arg(file)
            .arg("-o")
            .arg(file.with_extension("o"));
        run(&mut assembler).map(drop)
    })
}

/// Like [`compare_c6x`] on the C674x, for output in TI's syntax. There is no assembler for it, so the judge reads it strictly.
pub fn compare_c6x_for_ti(source: &Path, scheduled: &[u8]) -> Result<Value, String> {
    with_file(scheduled, |file| {
        verdict(judge("c6x", "compare", source).args(["--cpu", "c674x", "--ti-only"]).arg(source).arg(file))
    })
}

/// Assembles `scheduled` and runs it against the linear assembly at `source`, as the spec beside that says.
///
/// The verdict has `cycles` by size, and `cycles_per_n`.
pub fn compare_c6x(source: &Path, scheduled: &[u8], cpu: &str) -> Result<Value, String> {
    assemble_c6x(scheduled, cpu)?;
    with_file(scheduled, |file| {
        verdict(judge("c6x", "compare", source).args(["--cpu", cpu, "--gnu-only"]).arg(source).arg(file))
    })
}

/// Linear assembly, the spec that says how to call it, and what it was scheduled to.
#[derive(Clone, Debug)]
pub struct C6xCase {
    /// The linear assembly.
    pub source: Vec<u8>,
    /// The spec, in JSON.
    pub spec: Vec<u8>,
    /// The scheduled assembly.
    pub output: Vec<u8>,
}

/// The judge's objection to each of `cases`, if it has one. It starts once, and tries two inputs of each size.
pub fn compare_many_c6x(cases: &[C6xCase], cpu: &str) -> Vec<Option<String>> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut command = Command::new(format!("{}/judges/c6x/c6x-judge", env!("CARGO_MANIFEST_DIR")));
    command.args(["each", "--json", "--cpu", cpu, "--gnu-only", "--trials", "2"]);
    for (number, case) in cases.iter().enumerate() {
        let name = folder.path().join(number.to_string());
        for (extension, text) in [("sa", &case.source), ("json", &case.spec), ("s", &case.output)] {
            std::fs::write(name.with_extension(extension), text).expect("room in the temporary folder");
        }
        command.arg(name);
    }
    let output = command.output().expect("Python");
    let verdicts = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let objections: Vec<_> =
        verdicts.map(|verdict| (verdict["status"] != 0).then(|| verdict["message"].to_string())).collect();
    assert_eq!(objections.len(), cases.len(), "{}", String::from_utf8_lossy(&output.stderr));
    objections
}

/// Runs `scheduled` against the ARM assembly at `source` under qemu, as the spec beside that says.
pub fn compare_arm(source: &Path, scheduled: &[u8]) -> Result<Value, String> {
    with_file(scheduled, |file| verdict(judge("arm", "compare", source).arg(source).arg(file)))
}

/// Assembles ARM `code` with the GNU assembler, which must not even warn.
pub fn assemble_arm(code: &[u8]) -> Result<(), String> {
    with_file(code, |file| {
        let mut assembler = Command::new("arm-linux-gnueabihf-as");
        run(assembler.arg("--fatal-warnings").arg(file).arg("-o").arg(file.with_extension("o"))).map(drop)
    })
}

/// Runs each program against its scheduled text under qemu, all in one executable, with interrupts. An error names those at fault.
pub fn compare_generated_arm(pairs: &[(crate::arm::Program, String)]) -> Result<(), String> {
    let (mut code, mut table) = (String::new(), String::from(".data\n.align 2\n.global twins\ntwins:\n"));
    for (program, scheduled) in pairs {
        let (before, after) = (&program.name, program.name.replace("_in", "_out"));
        let scheduled = interrupted(scheduled).replace(before, &after).replace(".Lpw", &format!(".L{after}_"));
        code += &format!("# 1 \"{before}\"\n{}# 1 \"{after}\"\n{scheduled}", program.source);
        code += &format!(".section .rodata\n{before}_name: .asciz \"{before}\"\n");
        table += &format!(".word {before}_name, {before}, {after}, {}\n", u8::from(program.is_apart));
    }
    with_file(format!("{code}{table}.word 0\n.section .note.GNU-stack\n").as_bytes(), |file| {
        let twins = Path::new(env!("CARGO_MANIFEST_DIR")).join("judges/arm/twins");
        let mut gcc = Command::new("arm-linux-gnueabihf-gcc");
        gcc.args(["-O1", "-static", "-Wa,--fatal-warnings"]).args(["c", "s"].map(|kind| twins.with_extension(kind)));
        run(gcc.arg(file).arg("-o").arg(file.with_extension("")))?;
        run(Command::new("qemu-arm").arg(file.with_extension(""))).map(drop)
    })
}

/// Scheduled ARM code in which the stack below sp is overwritten, as by an interrupt, just after sp has gone up and
/// just before it goes down. Conditional moves of sp are passed over, since nothing can be added to an `it` block.
fn interrupted(code: &str) -> String {
    const INTERRUPT: &str = "\tpush {r0-r12, lr}; push {r0-r12, lr}; add sp, sp, #112\n";
    let interrupt = |line: &str| match line.trim_start().split_once('\t').unwrap_or_default() {
        ("push" | "vpush", _) => format!("{INTERRUPT}{line}\n"),
        ("sub", operands) if operands.starts_with("sp,") => format!("{INTERRUPT}{line}\n"),
        ("pop" | "vpop", _) => format!("{line}\n{INTERRUPT}"),
        ("add", operands) if operands.starts_with("sp,") => format!("{line}\n{INTERRUPT}"),
        _ => format!("{line}\n"),
    };
    code.lines().map(interrupt).collect()
}

/// The object that the GNU assembler of `architecture`, such as `aarch64`, makes of `code`, as `objdump` shows it.
pub fn object(architecture: &str, code: &[u8]) -> Result<String, String> {
    let triple =
        if architecture == "arm" { "arm-linux-gnueabihf".to_owned() } else { format!("{architecture}-linux-gnu") };
    with_file(code, |file| {
        run(Command::new(format!("{triple}-as"))
            .arg("--fatal-warnings")
            .arg(file)
            .arg("-o")
            .arg(file.with_extension("o")))?;
        let mut dump = Command::new(format!("{triple}-objdump"));
        run(dump.args(["-s", "-r", "scheduled.o"]).current_dir(file.parent().unwrap_or(file)))
    })
}

/// Like [`compare_generated_arm`], for the programs of `family`.
pub fn compare_generated(family: &Family, pairs: &[(crate::described::Program, String)]) -> Result<(), String> {
    let (mut code, mut table) = (String::new(), String::from(".data\n.balign 8\n.global twins\ntwins:\n"));
    for (number, (program, scheduled)) in pairs.iter().enumerate() {
        let [before, after] = ["old", "new"].map(|version| format!("{version}{number}"));
        let moves_sp = |line: &str| {
            line.split_once('\t')
                .is_some_and(|(_, rest)| rest.split_once('\t').is_some_and(|own| own.1.starts_with("sp,")))
        };
        let interrupt = |line: &str| {
            if moves_sp(line) { format!("{0}\n{line}\n{0}\n", family.interrupt) } else { format!("{line}\n") }
        };
        let scheduled: String = scheduled.lines().map(interrupt).collect();
        code += &program.source.replace(&program.name, &before);
        code += &scheduled.replace(&program.name, &after).replace(".Lpw", &format!(".L{after}_pw"));
        code += &format!(".section .rodata\n{before}_name: .asciz \"{}\"\n", program.name);
        table += &format!(".quad {before}_name, {before}, {after}, {}\n", u8::from(program.is_apart));
    }
    with_file(format!("{code}{table}.quad 0\n.section .note.GNU-stack\n").as_bytes(), |file| {
        let mut gcc = Command::new(format!("{}-linux-gnu-gcc", family.architecture));
        gcc.args(["-O1", "-static", concat!(env!("CARGO_MANIFEST_DIR"), "/judges/cores/twins.c")]);
        run(gcc.arg(file).arg("-o").arg(file.with_extension("")))?;
        run(Command::new(format!("qemu-{}", family.architecture)).arg(file.with_extension(""))).map(drop)
    })
}

/// The `cycles` and `spills` of the hot loop of `scheduled`, which came from `source`.
pub fn measure_arm(source: &Path, scheduled: &[u8], cpu: &str) -> Result<Value, String> {
    with_file(scheduled, |file| verdict(judge("arm", "measure", source).args(["--cpu", cpu]).arg(file)))
}

fn judge(family: &str, action: &str, source: &Path) -> Command {
    let mut command = Command::new(format!("{}/judges/{family}/{family}-judge", env!("CARGO_MANIFEST_DIR")));
    command.args([action, "--json", "--spec"]).arg(source.with_extension("json"));
    command
}

fn verdict(command: &mut Command) -> Result<Value, String> {
    serde_json::from_str(&run(command)?).map_err(|error| error.to_string())
}

fn with_file<T>(code: &[u8], work: impl FnOnce(&Path) -> Result<T, String>) -> Result<T, String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let file = folder.path().join("scheduled.s");
    std::fs::write(&file, code).map_err(|error| error.to_string())?;
    work(&file)
}
