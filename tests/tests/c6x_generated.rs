//! Generated C6X code, on the checker, the GNU assembler and the judge.

use std::ops::Range;
use std::path::Path;

use pipewright::{Machine, Pipeline, Pressure};
use pipewright_mdl::FieldKind;
use pipewright_targets::{Settings, Severity};
use pipewright_tests::c6x::{Program, cores, forms};
use pipewright_tests::judge;

/// The options follow from the seed, so that a failure can be repeated from that alone.
fn settings(seed: u64) -> Settings {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let mut settings = Settings::default();
    let pipelines = [Pipeline::Best, Pipeline::Best, Pipeline::Iterative, Pipeline::Backtrack, Pipeline::Off];
    settings.options.pipeline = pipelines[rng.usize(..pipelines.len())];
    settings.options.pressure = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model][rng.usize(..4)];
    settings.options.interruptible = rng.u8(..4) == 0;
    settings.options.effort = 2;
    settings
}

/// The output for `source`, which the checker must have passed at the first attempt.
fn schedule(machine: &Machine, source: &str, settings: &Settings) -> Result<Vec<u8>, String> {
    let output = pipewright_targets::schedule(machine, source.as_bytes(), settings);
    let output = output.map_err(|messages| format!("{:?}", messages.iter().max_by_key(|message| message.severity)))?;
    match output.messages.iter().find(|message| message.severity > Severity::Note) {
        Some(message) => Err(format!("{message:?}")),
        None => Ok(output.text),
    }
}

/// Schedules the program of each seed, and hands it to `judge`. The programs that fail are kept in a folder.
fn try_programs(seeds: Range<u64>, judge: impl Fn(&Program, &[u8], &str) -> Result<(), String>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let fails = |&seed: &u64| {
        let machine = cores()[(seed % 2) as usize];
        let (program, settings) = (Program::generate(machine, seed), settings(seed));
        let attempt = || judge(&program, &schedule(machine, &program.source, &settings)?, &machine.name);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt));
        let Err(cause) = outcome.unwrap_or_else(|_| Err("it panicked".into())) else { return false };
        for (extension, text) in
            [("sa", &program.source), ("reference.sa", &program.reference), ("json", &program.spec)]
        {
            std::fs::write(folder.join(format!("c6x-{seed}.{extension}")), text).unwrap();
        }
        eprintln!("seed {seed}, {}, {:?}: {cause}", machine.name, settings.options);
        true
    };
    let failed: Vec<u64> = seeds.clone().filter(fails).collect();
    assert!(failed.is_empty(), "of the seeds {seeds:?}, {failed:?} failed; their programs are in {}", folder.display());
}

#[test]
fn generated_programs_pass_the_checker() {
    try_programs(0..6, |_, _, _| Ok(()));
}

/// `PIPEWRIGHT_PROGRAMS` sets how many, and `PIPEWRIGHT_SEED` the first.
#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn generated_programs_compute_what_their_source_does() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let first = setting("PIPEWRIGHT_SEED", 0);
    let seeds = first..first + setting("PIPEWRIGHT_PROGRAMS", 40);
    try_programs(seeds, |program, output, cpu| judge::compare_generated_c6x(program, output, cpu).map(drop));
}

#[test]
#[ignore = "needs the GNU assembler for the C6X"]
fn the_assembler_takes_every_form_on_every_unit() {
    for machine in cores() {
        let text = forms::every_encoding(machine).join("\n") + "\n";
        judge::assemble_c6x(text.as_bytes(), &machine.name).unwrap();
    }
}

/// Every form that a procedure can hold, with its numbers at their greatest.
#[test]
#[ignore = "needs the GNU assembler for the C6X"]
fn every_form_can_be_written_in_linear_assembly() {
    for machine in cores() {
        let mut lines = Vec::new();
        for (mnemonic, id) in forms::all(machine) {
            let form = &machine[id];
            if form.has_tag("manual") || matches!(form.control, pipewright_mdl::Control::Branch { .. }) {
                continue;
            }
            let mut names = ["x", "y", "z"].into_iter().cycle();
            let text = forms::write(machine, (mnemonic, id), 0, |kind| match kind {
                &FieldKind::Register(class, _) if machine[class].lanes > 1 => "hi:lo".into(),
                &FieldKind::Register(class, _) if machine[class].starts.len() < 16 => "B14".into(),
                FieldKind::Register(..) => names.next().unwrap().into(),
                FieldKind::Number { max, .. } => max.to_string(),
                FieldKind::Word(words) => words[words.len() - 1].to_string(),
                _ => "elsewhere".into(),
            });
            lines.push(forms::without_unit(&text));
        }
        lines.sort();
        lines.dedup();
        let procedure = |line: &String| {
            format!(" .cproc x, y, z, hi:lo\n {line}\n STW x, *y\n STW z, *y[1]\n .return hi:lo\n .endproc\n")
        };
        let source = " .ref elsewhere\n".to_owned() + &lines.iter().map(procedure).collect::<String>();
        let mut settings = Settings::default();
        settings.options.pressure = Pressure::None;
        judge::assemble_c6x(&schedule(machine, &source, &settings).unwrap(), &machine.name).unwrap();
    }
}
