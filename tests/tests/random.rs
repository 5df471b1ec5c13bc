//! Random functions on random machines, in every mode: each must be scheduled, and the checker must refuse nothing.

use std::ops::Range;

use pipewright::{Options, Pipeline, Pressure};
use pipewright_tests::random::{self, Shape};

const PRESSURES: [Pressure; 4] = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model];
const PIPELINES: [Pipeline; 4] = [Pipeline::Best, Pipeline::Backtrack, Pipeline::Iterative, Pipeline::Off];

/// Schedules the case of `seed` in four modes, which pair the algorithms differently from seed to seed.
fn try_case(shape: Shape, seed: u64) -> Result<(), String> {
    let description = random::description(seed);
    let machine = pipewright_mdl::compile::text("random.mdl", &description).into_machine();
    let machine = machine.map_err(|error| error.to_string())?;
    let size = fastrand::Rng::with_seed(!seed).usize(1..if shape == Shape::Loop { 16 } else { 60 });
    let function = random::function(&machine, shape, size, seed);
    for (index, pressure) in PRESSURES.into_iter().enumerate() {
        let mut options = Options::default();
        (options.pressure, options.pipeline) = (pressure, PIPELINES[(index + seed as usize) % 4]);
        (options.interruptible, options.effort) = (seed.is_multiple_of(3), u16::from(seed.is_multiple_of(5)));
        let outcome = std::panic::catch_unwind(|| pipewright::schedule(&function, &options));
        let fault = match outcome {
            Ok(Ok(schedule)) => schedule.refused.first().map(ToString::to_string),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("it panicked".into()),
        };
        if let Some(fault) = fault {
            return Err(format!("{fault}\n{options:?}\n{description}{function}"));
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
fn a_late_read_sees_a_result_that_lands_after_the_loop_has_started() {
    [32, 36, 351].into_iter().for_each(|seed| try_case(Shape::Loop, seed).unwrap());
}

#[test]
fn an_interrupted_loop_buffer_frees_its_units_before_it_starts_again() {
    [144, 262].into_iter().for_each(|seed| try_case(Shape::Loop, seed).unwrap());
}

#[test]
fn a_loop_that_only_counts_and_copies_stays_plain() {
    [(Shape::Loop, 193), (Shape::Nest, 277)].into_iter().for_each(|(shape, seed)| try_case(shape, seed).unwrap());
}

#[test]
fn a_copy_stays_if_it_keeps_an_input_apart_from_an_early_result() {
    try_case(Shape::Loop, 1305).unwrap();
}
