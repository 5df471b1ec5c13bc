//! Generated code for AArch64 and RISC-V, on the checker, the GNU assembler and qemu.

use std::path::Path;

use pipewright::{Machine, Pressure};
use pipewright_targets::{Settings, Severity};
use pipewright_tests::described::{AARCH64, Family, Program, RISCV64, Shape};
use pipewright_tests::judge;

const BATCH: usize = 100;

fn plain_shapes(machine: &Machine) -> Vec<Shape<'_>> {
    Shape::all(machine).into_iter().filter(|shape| shape.is_plain(machine)).collect()
}

fn settings(program: &Program, seed: u64) -> Settings {
    let mut settings = Settings::default();
    let pressures = [Pressure::Best, Pressure::Model, Pressure::Best, Pressure::Weighted, Pressure::None];
    (settings.options.pressure, settings.options.effort) = (pressures[seed as usize % pressures.len()], 2);
    settings.no_alias = program.is_apart;
    settings
}

fn keep(name: &str, text: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn schedule(machine: &Machine, program: Program, seed: u64) -> (Program, String) {
    let output = pipewright_targets::schedule(machine, program.source.as_bytes(), &settings(&program, seed));
    let messages = output.as_ref().map_or_else(|messages| messages, |output| &output.messages);
    // One algorithm by itself may need more registers than a frame that has to stay can give.
    let is_fair = |text: &str| text.contains("keeps its registers: there are too few");
    let fault = messages.iter().find(|message| message.severity != Severity::Warning || !is_fair(&message.text));
    assert!(
        fault.is_none(),
        "{} on {}, {:?}: {fault:?}",
        keep(&format!("{}.s", program.name), &program.source),
        machine.name,
        settings(&program, seed).options
    );
    (program, String::from_utf8(output.unwrap().text).unwrap())
}

fn scheduled(family: &Family, seeds: std::ops::Range<u64>) -> impl Iterator<Item = (Program, String)> {
    let shapes = [0, 1].map(|position| plain_shapes(family.core(position)));
    seeds.map(move |seed| {
        let machine = family.core(seed as usize);
        schedule(machine, Program::generate(family, machine, &shapes[seed as usize % 2], &[], seed), seed)
    })
}

fn run(family: &Family, pairs: impl Iterator<Item = (Program, String)>) {
    let mut pairs = pairs.peekable();
    while pairs.peek().is_some() {
        let batch: Vec<_> = pairs.by_ref().take(BATCH).collect();
        if let Err(cause) = judge::compare_generated(family, &batch) {
            for (program, output) in batch.iter().filter(|(program, _)| cause.contains(&program.name)) {
                eprintln!(
                    "{} {}",
                    keep(&format!("{}.s", program.name), &program.source),
                    keep(&format!("{}.scheduled.s", program.name), output)
                );
            }
            panic!("{cause}");
        }
    }
}

/// `PIPEWRIGHT_PROGRAMS` sets how many, and `PIPEWRIGHT_SEED` the first.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let first = setting("PIPEWRIGHT_SEED", 0);
    first..first + setting("PIPEWRIGHT_PROGRAMS", usual)
}

#[test]
fn generated_programs_pass_the_checker() {
    for family in [&AARCH64, &RISCV64] {
        assert!(scheduled(family, 0..4).any(|(program, output)| program.source != output));
    }
}

#[test]
#[ignore = "needs GCC for AArch64 and qemu"]
fn aarch64_programs_compute_what_their_source_does() {
    run(&AARCH64, scheduled(&AARCH64, seeds(30)));
}

#[test]
#[ignore = "needs GCC for RISC-V and qemu"]
fn riscv_programs_compute_what_their_source_does() {
    run(&RISCV64, scheduled(&RISCV64, seeds(30)));
}

#[test]
#[ignore = "needs binutils for AArch64 and RISC-V"]
fn the_assembler_takes_every_form() {
    for family in [&AARCH64, &RISCV64] {
        let machine = family.core(0);
        let example =
            |(shape, seed): (&Shape<'_>, u64)| shape.example(machine, seed).unwrap_or_else(|| panic!("{shape:?}"));
        let lines: String =
            Shape::all(machine).iter().zip(0..).map(|each| format!("{}; 1:\n", example(each))).collect();
        let text = format!("{}{lines}", family.head);
        judge::object(family.architecture, text.as_bytes())
            .unwrap_or_else(|complaints| panic!("{}: {complaints}", keep("forms.s", &text)));
    }
}

#[test]
#[ignore = "needs GCC for AArch64 and RISC-V, and qemu"]
fn every_plain_form_computes_what_it_did() {
    for family in [&AARCH64, &RISCV64] {
        let (machine, mut shapes) = (family.core(0), plain_shapes(family.core(0)));
        fastrand::Rng::with_seed(0).shuffle(&mut shapes);
        // These seeds take the model algorithm, whose result always stands.
        let programs = shapes
            .chunks(60)
            .zip((1..).step_by(5))
            .map(|(first, seed)| (Program::generate(family, machine, &shapes, first, seed), seed));
        run(family, programs.map(|(program, seed)| schedule(machine, program, seed)));
    }
}

/// Spoils each output by swapping two instructions or by dropping one. Those that `verify` still accepts have to run right.
#[test]
#[ignore = "needs GCC for AArch64 and RISC-V, and qemu"]
fn what_verify_accepts_is_right() {
    for family in [&AARCH64, &RISCV64] {
        let (mut accepted, mut refused, mut rng) = (Vec::new(), 0, fastrand::Rng::with_seed(1));
        for ((program, output), seed) in scheduled(family, seeds(8)).zip(seeds(8)) {
            for _ in 0..8 {
                let mut lines: Vec<&str> = output.lines().collect();
                let at = rng.usize(5..lines.len() - 8);
                if rng.u8(..4) == 0 {
                    _ = lines.remove(at)
                } else {
                    lines.swap(at, at + rng.usize(1..4))
                }
                let (spoilt, settings) = (lines.join("\n") + "\n", settings(&program, seed));
                match pipewright_targets::verify(
                    family.core(seed as usize),
                    (program.source.as_bytes(), &settings),
                    (spoilt.as_bytes(), &settings),
                ) {
                    Ok(_) => accepted.push((program.clone(), spoilt)),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!(refused > 0 && !accepted.is_empty());
        run(family, accepted.into_iter());
    }
}

#[test]
#[ignore = "needs GCC for AArch64 and qemu"]
fn the_judge_sees_a_changed_register_and_a_frame_that_is_gone() {
    let function = |body: &str| {
        format!("\t.text\n\t.global p0_in\np0_in:\n\tsub\tsp, sp, #16\n\tstr\tx2, [sp]\n{body}\tstr\tx3, [x0]\n\tret\n")
    };
    let right = "\tldr\tx3, [sp]\n\tadd\tsp, sp, #16\n";
    let program = Program { name: "p0_in".into(), source: function(right), is_apart: true };
    let verdict = |body: &str| judge::compare_generated(&AARCH64, &[(program.clone(), function(body))]);
    assert_eq!(verdict(right), Ok(()));
    assert!(verdict("\tadd\tsp, sp, #16\n\tldr\tx3, [sp, #-16]\n").unwrap_err().contains("results differ"));
    assert!(verdict(&format!("\tfmov\td9, xzr\n{right}")).unwrap_err().contains("preserved registers differ"));
}
