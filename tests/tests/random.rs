//! Random functions on random machines, in every mode: each must be scheduled, and the checker must refuse nothing.

use std::fs;
use std::ops::Range;
use std::path::Path;

use pipewright::code::Function;
use pipewright::{Machine, Options, Pipeline, Pressure};
use pipewright_tests::corpus;
use pipewright_tests::random::{self, Shape, saved};

const PRESSURES: [Pressure; 4] = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model];
const PIPELINES: [Pipeline; 4] = [Pipeline::Best, Pipeline::Backtrack, Pipeline::Iterative, Pipeline::Off];

fn compile(description: &str) -> Machine {
    pipewright_mdl::compile::text("random.mdl", description).into_machine().unwrap()
}

/// Schedules the case of `seed`. If `RANDOM_SAVE` names a folder, the case is written there first.
fn try_case(shape: Shape, seed: u64) -> Result<(), String> {
    let description = random::description(seed);
    let machine = compile(&description);
    let size = fastrand::Rng::with_seed(!seed).usize(1..if shape == Shape::Loop { 16 } else { 60 });
    let function = random::function(&machine, shape, size, seed);
    if let Some(folder) = std::env::var_os("RANDOM_SAVE") {
        let path = Path::new(&folder).join(format!("{shape:?}-{seed}").to_lowercase());
        fs::write(path.with_extension("mdl"), &description).unwrap();
        fs::write(path.with_extension("jsonl"), saved::write(&function, seed)).unwrap();
    }
    try_function(&function, seed).map_err(|fault| format!("{fault}{description}{function}"))
}

/// Schedules `function` four times, with options that are paired differently from `mode` to `mode`.
fn try_function(function: &Function<'_>, mode: u64) -> Result<(), String> {
    for (index, pressure) in PRESSURES.into_iter().enumerate() {
        let mut options = Options::default();
        (options.pressure, options.pipeline) = (pressure, PIPELINES[(index + mode as usize) % 4]);
        (options.interruptible, options.effort) = (mode.is_multiple_of(3), u16::from(mode.is_multiple_of(5)));
        let outcome = std::panic::catch_unwind(|| pipewright::schedule(function, &options));
        let fault = match outcome {
            Ok(Ok(schedule)) => schedule.refused.first().map(ToString::to_string),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("it panicked".into()),
        };
        if let Some(fault) = fault {
            return Err(format!("{fault}\n{options:?}\n"));
        }
    }
    Ok(())
}

/// The range in `RANDOM_SEEDS`, such as `0..3000`, if that is set.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("RANDOM_SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    Some(range.expect("RANDOM_SEEDS is a range"))
}

fn try_cases(shape: Shape, seeds: Range<u64>) {
    let seeds = chosen_seeds().unwrap_or(seeds);
    let announce =
        |(seed, report): &(u64, String)| eprintln!("{shape:?} {seed}: {}", report.lines().next().unwrap_or_default());
    let failures: Vec<_> =
        seeds.filter_map(|seed| Some((seed, try_case(shape, seed).err()?))).inspect(announce).collect();
    if let Some((seed, report)) = failures.iter().min_by_key(|(_, report)| report.len()) {
        panic!("{} cases failed. The shortest has the seed {seed}: {report}", failures.len());
    }
}

#[test]
fn blocks() {
    try_cases(Shape::Block, 0..60);
}

#[test]
fn loops() {
    try_cases(Shape::Loop, 100..130);
}

#[test]
fn nests() {
    try_cases(Shape::Nest, 200..215);
}

#[test]
fn a_case_is_saved_whole() {
    for seed in 0..12 {
        let machine = compile(&random::description(seed));
        let function = random::function(&machine, Shape::Nest, 40, seed);
        let (copy, mode) = saved::read(&machine, &saved::write(&function, seed));
        assert!(mode == seed && format!("{copy:?}") == format!("{function:?}"), "seed {seed}");
    }
}

/// The README beside them says what each once showed.
#[test]
fn cases_that_once_failed() {
    for path in corpus::files("random", "jsonl") {
        let machine = compile(&fs::read_to_string(path.with_extension("mdl")).unwrap());
        let (function, mode) = saved::read(&machine, &fs::read_to_string(&path).unwrap());
        try_function(&function, mode).unwrap_or_else(|fault| panic!("{}: {fault}{function}", path.display()));
    }
}
