//! Runs the user's llvm-mca.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use pipewright::Machine;
use pipewright_mdl::Mark;
use serde_json::Value;

use crate::failure::Failure;

/// The versions that are looked for, where the program has one in its name. The first with a timeline in JSON is 13.
const VERSIONS: std::ops::RangeInclusive<u32> = 13..=40;

const OPTIONS: [&str; 5] =
    ["-timeline", "-timeline-max-cycles=0", "-resource-pressure=false", "-arm-implicit-it=always", "-json"];

pub struct Mca {
    program: PathBuf,
    arguments: Vec<String>,
}

impl Mca {
    pub fn find(given: Option<&Path>, machine: &Machine, cpu: &str) -> Result<Self, Failure> {
        let help = "add a line such as `assembly llvm \"-mtriple=riscv32 -mattr=+m\";` to its `isa`";
        let architecture = machine.isa.mark(Mark::Llvm);
        let architecture = architecture.ok_or_else(|| {
            Failure::Input(format!("`{}` does not say what LLVM calls it\n  help: {help}", machine.name))
        })?;
        // A description is no script: it can choose an architecture, and nothing else.
        let is_choice = |word: &&str| word.starts_with("-mtriple=") || word.starts_with("-mattr=");
        let arguments = architecture
            .split_whitespace()
            .filter(is_choice)
            .map(str::to_owned)
            .chain([format!("-mcpu={cpu}")])
            .collect();

        let usual = VERSIONS
            .rev()
            .map(|version| format!("llvm-mca-{version}"))
            .chain(["llvm-mca".to_owned()])
            .map(PathBuf::from);
        let mut programs = given.map(Path::to_owned).into_iter().chain(usual.filter(|_| given.is_none()));
        let program = programs.find(|program| Command::new(program).arg("--version").output().is_ok());
        let help = "it is a part of LLVM: `apt install llvm`, `dnf install llvm` or `brew install llvm`; name it with `--llvm-mca`";
        Ok(Self {
            program: program.ok_or_else(|| Failure::Input(format!("llvm-mca cannot be run\n  help: {help}")))?,
            arguments,
        })
    }

    /// For each of `texts`, the cycle in which each instruction issues if they run `repeats` times over, or why that is
    /// not known.
    pub fn issue_cycles(&self, texts: &[&str], repeats: usize) -> Vec<Result<Vec<u32>, String>> {
        // Starting it takes far longer than a probe. But one text that it refuses spoils a whole run, so halve those.
        match self.run(texts, repeats) {
            Ok(all) => all.into_iter().map(Ok).collect(),
            Err(cause) if texts.len() <= 1 => vec![Err(cause)],
            Err(_) => texts.chunks(texts.len().div_ceil(2)).flat_map(|half| self.issue_cycles(half, repeats)).collect(),
        }
    }

    fn run(&self, texts: &[&str], repeats: usize) -> Result<Vec<Vec<u32>>, String> {
        let run = || {
            let mut input = tempfile::tempfile()?;
            texts.iter().try_for_each(|text| write!(input, "# LLVM-MCA-BEGIN\n{text}# LLVM-MCA-END\n"))?;
            input.rewind()?;
            let timeline = [format!("-iterations={repeats}"), format!("-timeline-max-iterations={repeats}")];
            let mut command = Command::new(&self.program);
            command.args(&self.arguments).args(timeline).args(OPTIONS).stdin(input).output()
        };
        let output = run().map_err(|cause| format!("llvm-mca cannot be run: {cause}"))?;
        let complaint = || {
            format!("llvm-mca says: {}", String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("nothing"))
        };
        let report: Value = serde_json::from_slice(&output.stdout).map_err(|_| complaint())?;
        let regions =
            report["CodeRegions"].as_array().filter(|regions| regions.len() == texts.len() && output.status.success());
        regions.and_then(|regions| regions.iter().map(cycles).collect()).ok_or_else(complaint)
    }
}

/// The issue cycles in one `region` of its report.
fn cycles(region: &Value) -> Option<Vec<u32>> {
    let (texts, times) = region["Instructions"].as_array().zip(region["TimelineView"]["TimelineInfo"].as_array())?;
    // The prefixes that it adds for Thumb's conditions are no instructions of ours.
    let is_prefix = |text: &Value| text.as_str().is_some_and(|text| text.starts_with("it"));
    let times = texts.iter().cycle().zip(times).filter(|(text, _)| !is_prefix(text));
    times.map(|(_, time)| time["CycleIssued"].as_u64()?.try_into().ok()).collect()
}
