//! Generated ARM code, on the checker, the GNU assembler and qemu.

use std::path::Path;

use pipewright::{Machine, Pressure};
use pipewright_targets::{Settings, Severity};
use pipewright_tests::arm::{HEAD, Program, Shape, cores};
use pipewright_tests::judge;

/// The programs in one executable.
const BATCH: usize = 100;
/// The forms in one program, where each is to be seen once.
const FORMS_PER_PROGRAM: usize = 24;

/// Is given programs with their output, and names those at fault.
type Judge = fn(&[(Program, String)]) -> Result<(), String>;

/// The output for `program`, which the checker must have passed at the first attempt. The core and the options follow
/// from the seed, so that a failure can be repeated from that alone.
fn schedule(program: &Program, seed: u64, pressures: &[Pressure], cores: &[&Machine]) -> Result<String, String> {
    let mut settings = Settings::default();
    (settings.options.pressure, settings.options.effort) = (pressures[seed as usize / 2 % pressures.len()], 1);
    settings.no_alias = program.is_apart;
    let machine = cores[seed as usize % cores.len()];
    let fail = |cause| format!("{}, {}, {:?}: {cause}", program.name, machine.name, settings.options.pressure);

    let attempt = || pipewright_targets::schedule(machine, program.source.as_bytes(), &settings);
    let output =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).map_err(|_| fail("it panicked".into()))?;
    let output = output.map_err(|messages| fail(format!("{messages:?}")))?;
    // A function may keep its registers, but only for a cause that lies in its text.
    let causes = ["`.inst", "a row of branches"];
    let is_fair = |text: &str| causes.iter().any(|cause| text.contains(cause));
    match output.messages.iter().find(|message| message.severity > Severity::Warning || !is_fair(&message.text)) {
        Some(message) => Err(fail(format!("{message:?}"))),
        None => Ok(String::from_utf8_lossy(&output.text).into_owned()),
    }
}

/// Schedules the programs, and hands them to `judge` in batches. Those that fail are kept in a folder.
fn try_programs(
    programs: impl Iterator<Item = (u64, Program)>,
    pressures: &[Pressure],
    cores: &[&Machine],
    judge: Judge,
) {
    let (folder, mut programs, mut failures) = (Path::new(env!("CARGO_TARGET_TMPDIR")), programs.peekable(), 0);
    let mut fail = |program: &Program, output: &str| {
        std::fs::write(folder.join(format!("{}.s", program.name)), &program.source).unwrap();
        std::fs::write(folder.join(format!("{}.scheduled.s", program.name)), output).unwrap();
        failures += 1;
    };
    while programs.peek().is_some() {
        let mut pairs = Vec::new();
        for (seed, program) in programs.by_ref().take(BATCH) {
            match schedule(&program, seed, pressures, cores) {
                Ok(output) => pairs.push((program, output)),
                Err(cause) => {
                    eprintln!("{cause}");
                    fail(&program, "");
                }
            }
        }
        if let Err(cause) = judge(&pairs) {
            eprintln!("{cause}");
            let is_named = |pair: &&(Program, String)| cause.contains(pair.0.name.trim_end_matches("in"));
            assert_ne!(pairs.iter().filter(is_named).map(|(program, output)| fail(program, output)).count(), 0);
        }
    }
    assert_eq!(failures, 0, "the programs that failed are in {}", folder.display());
}

fn try_seeds(seeds: std::ops::Range<u64>, judge: Judge) {
    let shapes = Shape::all(cores()[0]);
    let programs = seeds.map(|seed| (seed, Program::generate(cores()[0], &shapes, seed)));
    try_programs(programs, &[Pressure::Model, Pressure::None, Pressure::Weighted, Pressure::Best], &cores(), judge);
}

#[test]
fn generated_programs_pass_the_checker() {
    try_seeds(0..8, |_| Ok(()));
}

/// `PIPEWRIGHT_PROGRAMS` sets how many, and `PIPEWRIGHT_SEED` the first.
#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn generated_programs_compute_what_their_source_does() {
    let first = setting("PIPEWRIGHT_SEED", 0);
    try_seeds(first..first + setting("PIPEWRIGHT_PROGRAMS", 40), judge::compare_generated_arm);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// Those of the programs that are in Thumb and have no NEON.
#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn cortex_m7_programs_compute_what_their_source_does() {
    let (m7, shapes) = (pipewright_targets::named("cortex-m7").unwrap(), Shape::all(cores()[0]));
    let seeds = (setting("PIPEWRIGHT_SEED", 0)..).filter(|&seed| Program::suits_cortex_m(seed));
    let programs = seeds.map(|seed| (seed, Program::generate(cores()[0], &shapes, seed)));
    let programs = programs.take(setting("PIPEWRIGHT_PROGRAMS", 20) as usize);
    try_programs(programs, &[Pressure::Model, Pressure::Best], &[m7], judge::compare_generated_arm);
}

#[test]
#[ignore = "needs ARM binutils"]
fn the_assembler_takes_the_forms_that_only_cortex_m7_has() {
    let (m7, older) = (pipewright_targets::named("cortex-m7").unwrap(), Shape::all(cores()[0]));
    let mut shapes = Shape::all(m7);
    shapes.retain(|shape| older.iter().all(|old| old.mnemonic != shape.mnemonic));
    let lines: String = shapes.iter().zip(0..).map(|(shape, seed)| shape.example(m7, true, seed) + "\n").collect();
    assert!(lines.contains("vsel"));
    judge::assemble_arm(format!(".syntax unified\n.thumb\n.fpu fp-armv8\n{lines}").as_bytes()).unwrap();
}

#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn the_judge_tells_a_wrong_output_from_its_source() {
    let program = Program::generate(cores()[0], &Shape::all(cores()[0]), 1);
    let wrong = program.source.replace("r0, ror #7", "r0, ror #6");
    assert!(judge::compare_generated_arm(&[(program, wrong)]).unwrap_err().contains("p1_in: registers differ"));
}

#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn the_judge_sees_a_read_of_a_frame_that_is_gone() {
    let function =
        |body: &str| format!("{HEAD}.global p0_in\np0_in:\n\tsub\tsp, sp, #8\n\tstr\tr2, [sp]\n{body}\tbx\tlr\n");
    let source = function("\tldr\tr0, [sp]\n\tadd\tsp, sp, #8\n");
    let program = Program { name: "p0_in".into(), source: source.clone(), is_apart: true };
    let late = function("\tadd\tsp, sp, #8\n\tldr\tr0, [sp, #-8]\n");
    assert_eq!(judge::compare_generated_arm(&[(program.clone(), source)]), Ok(()));
    assert!(judge::compare_generated_arm(&[(program, late)]).unwrap_err().contains("p0_in: registers differ"));
}

#[test]
#[ignore = "needs ARM binutils"]
fn the_assembler_takes_every_form() {
    let [shapes, others] = cores().map(Shape::all);
    assert_eq!(shapes.len(), others.len(), "the cores have the same forms");
    let mut text = HEAD.to_owned();
    for (seed, shape) in (0..).zip(&shapes) {
        assert!(shape.exists(false) || shape.exists(true), "{shape:?}");
        for (is_thumb, state) in [(false, ".arm"), (true, ".thumb")].into_iter().filter(|own| shape.exists(own.0)) {
            text +=
                &format!("{state}; {}; nop; nop; .ltorg; .align 2; 1:\n", shape.example(cores()[0], is_thumb, seed));
        }
    }
    judge::assemble_arm(text.as_bytes()).unwrap_or_else(|complaints| panic!("{complaints}"));
}

/// Those that jump or move sp, and lists of nearly every core register, are left out.
#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn every_form_computes_what_it_did() {
    let mut shapes = Shape::all(cores()[0]);
    shapes.retain(Shape::is_plain);
    fastrand::Rng::with_seed(0).shuffle(&mut shapes);
    let mut by_state: [Vec<&Shape<'_>>; 2] = Default::default();
    for (position, shape) in shapes.iter().enumerate() {
        by_state[usize::from(shape.exists(true) && (position % 2 == 1 || !shape.exists(false)))].push(shape);
    }
    let states = by_state.iter().zip([false, true]);
    let chunks = states.flat_map(|(shapes, is_thumb)| shapes.chunks(FORMS_PER_PROGRAM).map(move |own| (own, is_thumb)));
    let programs =
        (0..).zip(chunks).map(|(seed, (own, is_thumb))| (seed, Program::with_each(cores()[0], own, is_thumb, seed)));
    try_programs(programs, &[Pressure::None], &cores(), judge::compare_generated_arm);
}
