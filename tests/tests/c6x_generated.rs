//! Generated C6X code, on the checker, the GNU assembler and the judge.

use std::collections::HashSet;
use std::path::Path;

use pipewright::{Machine, Pipeline, Pressure};
use pipewright_mdl::FieldKind;
use pipewright_targets::{Memory, Settings, Severity};
use pipewright_tests::c6x::{Program, cores, forms};
use pipewright_tests::{corpus, judge};

/// The options follow from the seed, so that a failure can be repeated from that alone.
fn settings(seed: u64) -> Settings {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let mut settings = Settings::default();
    let pipelines = [Pipeline::Best, Pipeline::Best, Pipeline::Iterative, Pipeline::Backtrack, Pipeline::Off];
    settings.options.pipeline = pipelines[rng.usize(..pipelines.len())];
    settings.options.pressure = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model][rng.usize(..4)];
    settings.options.interruptible = rng.u8(..4) == 0;
    settings.options.effort = 2;
    settings.memory = if rng.u8(..10) == 0 { Memory::Ordered } else { Memory::Relaxed };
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

/// The programs that one run of the judge takes.
const BATCH: usize = 50;

/// The output for the program of `seed`.
fn attempt(machine: &Machine, seed: u64, program: &Program) -> Result<Vec<u8>, String> {
    let mut settings = settings(seed);
    (settings.no_alias, settings.secrets) = (program.no_alias, program.secrets);
    settings.speculate_loads = program.padding;
    if program.reserves_by_option {
        settings.reserve = program.reserved.iter().map(|&name| name.into()).collect();
    }
    let run = std::panic::AssertUnwindSafe(|| schedule(machine, &program.source, &settings));
    let output = std::panic::catch_unwind(run).unwrap_or_else(|_| Err("it panicked".into()))?;
    let text = String::from_utf8_lossy(&output);
    let code = text.lines().skip_while(|&line| line != "f:").filter_map(|line| line.split(';').next());
    match code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric())).find(|word| program.reserved.contains(word))
    {
        Some(register) => Err(format!("it uses {register}, which is reserved")),
        None => Ok(output),
    }
}

/// The seeds among `seeds` whose programs are refused or come out wrong, each with the cause.
fn failures(machine: &Machine, seeds: &[u64]) -> Vec<(u64, String)> {
    let (mut assembled, mut cases, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for &seed in seeds {
        let program = Program::generate(machine, seed);
        let assemble = |output: Vec<u8>| judge::assemble_c6x(&output, &machine.name).map(|()| output);
        match attempt(machine, seed, &program).and_then(assemble) {
            Ok(output) => {
                assembled.push(seed);
                cases.push(judge::C6xCase { source: program.reference.into(), spec: program.spec.into(), output });
            }
            Err(cause) => failures.push((seed, cause)),
        }
    }
    let objections = judge::compare_many_c6x(&cases, &machine.name);
    failures.extend(assembled.into_iter().zip(objections).filter_map(|(seed, objection)| Some((seed, objection?))));
    failures
}

fn core_of(seed: u64) -> &'static Machine {
    cores()[(seed % 2) as usize]
}

fn passes_the_checker(seed: u64) {
    let outcome = attempt(core_of(seed), seed, &Program::generate(core_of(seed), seed));
    assert_eq!(outcome.err(), None, "seed {seed}");
}

#[test]
fn generated_programs_pass_the_checker() {
    (0..6).for_each(passes_the_checker);
}

/// Whether one of the first few short programs with such a `label` gets an output that `is_wanted`.
fn is_reached(label: &str, is_wanted: impl Fn(&Program, &str) -> bool) -> bool {
    let suits = |(seed, program): &(u64, Program)| {
        settings(*seed).options.pipeline == Pipeline::Best
            && program.source.lines().count() < 100
            && program.source.lines().any(|line| line.starts_with(label))
    };
    let programs = (0..).map(|seed| (seed, Program::generate(core_of(seed), seed)));
    programs.filter(suits).take(20).any(|(seed, program)| {
        is_wanted(&program, &String::from_utf8(attempt(core_of(seed), seed, &program).unwrap()).unwrap())
    })
}

#[test]
fn generated_programs_reach_each_shape_of_loop() {
    assert!(is_reached("search", |_, output| output.contains(" sploopw ")));
    assert!(is_reached("loop", |_, output| output.contains(" spmask")));
    // Each innermost loop that is left has a remark with its label.
    assert!(is_reached("inner", |_, output| !output.contains("loop `inner")));
    assert!(is_reached("search", |program, output| {
        let mut body =
            output.lines().skip_while(|line| !line.contains(" sploopw ")).take_while(|line| !line.contains("spkernel"));
        program.padding > 0 && body.any(|line| line.trim_start_matches(['|', ' ']).starts_with("ld"))
    }));
}

/// Schedules a program of `corpus/c6x/generated`, with the algorithms that it was kept for.
fn saved_program_passes(name: &str, core: &str, (pipeline, pressure): (Pipeline, Pressure), interruptible: bool) {
    let source = String::from_utf8(corpus::read(&format!("c6x/generated/{name}.sa"))).unwrap();
    let mut settings = Settings::default();
    let options = &mut settings.options;
    (options.pipeline, options.pressure, options.interruptible, options.effort) =
        (pipeline, pressure, interruptible, 2);
    assert_eq!(schedule(pipewright_targets::named(core).unwrap(), &source, &settings).err(), None, "{name}");
}

#[test]
fn steps_of_a_pointer_may_cancel() {
    saved_program_passes("cancelling_steps", "c674x", (Pipeline::Iterative, Pressure::None), false);
}

#[test]
fn the_return_address_stays_out_of_restored_registers() {
    saved_program_passes("restored_return_address", "c674x", (Pipeline::Best, Pressure::Best), true);
}

#[test]
fn a_second_exit_does_not_double_the_checkers_paths() {
    saved_program_passes("second_exit", "c674x", (Pipeline::Iterative, Pressure::Weighted), false);
    saved_program_passes("second_exit_again", "c64x+", (Pipeline::Best, Pressure::Model), true);
}

#[test]
fn a_skipped_write_of_a_pair_leaves_no_half_undefined() {
    saved_program_passes("half_wanted_pair", "c674x", (Pipeline::Iterative, Pressure::Model), false);
}

#[test]
fn an_interrupt_outlasts_a_cross_path_stall() {
    saved_program_passes("interrupted_stall", "c64x+", (Pipeline::Iterative, Pressure::Model), true);
}

#[test]
fn a_stack_pointer_that_is_moved_to_the_other_side_allows_for_the_frame() {
    saved_program_passes("crossing_stack_pointer", "c674x", (Pipeline::Off, Pressure::Model), true);
}

#[test]
fn a_result_that_only_masked_set_up_reads_is_live() {
    saved_program_passes("masked_reader", "c674x", (Pipeline::Best, Pressure::Best), false);
}

#[test]
fn the_generator_writes_every_computation_and_every_habit() {
    let machine = cores()[1];
    let programs: Vec<_> = (0..500).map(|seed| Program::generate(machine, seed)).collect();
    let text: String = programs.iter().map(|program| [&*program.source, &program.spec].concat()).collect();
    let words: HashSet<&str> = text.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).collect();
    let computations = Program::computations(machine).into_iter().map(|(mnemonic, _)| forms::name(machine, mnemonic));
    let habits = "alias .no_mdep .mdep .volatile .trip .call .map .reserve .proc BDEC BPOS LDNDW STNDW LDBU STH B15";
    let missing: Vec<_> = computations.chain(habits.split(' ')).filter(|word| !words.contains(word)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// `PIPEWRIGHT_PROGRAMS` sets how many, and `PIPEWRIGHT_SEED` the first. Those that fail are kept in a folder.
#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn generated_programs_compute_what_their_source_does() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let first = setting("PIPEWRIGHT_SEED", 0);
    let seeds: Vec<u64> = (first..first + setting("PIPEWRIGHT_PROGRAMS", 16)).collect();
    let (folder, mut failed) = (Path::new(env!("CARGO_TARGET_TMPDIR")), Vec::new());
    for batch in seeds.chunks(2 * BATCH) {
        let halves: (Vec<u64>, Vec<u64>) = batch.iter().partition(|&seed| seed % 2 == 0);
        for (seed, cause) in
            cores().into_iter().zip(<[_; 2]>::from(halves)).flat_map(|(core, own)| failures(core, &own))
        {
            let Program { source, reference, spec, .. } = Program::generate(core_of(seed), seed);
            for (extension, text) in [("sa", source), ("reference.sa", reference), ("json", spec)] {
                std::fs::write(folder.join(format!("c6x-{seed}.{extension}")), text).unwrap();
            }
            eprintln!("seed {seed}, {}, {:?}: {cause}", core_of(seed).name, settings(seed).options);
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "the seeds {failed:?} failed; their programs are in {}", folder.display());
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

#[test]
fn a_single_algorithm_finds_sides_that_need_no_spill() {
    let source = String::from_utf8(corpus::read("c6x/generated/no_spill_allowed.sa")).unwrap();
    let mut settings = Settings::default();
    settings.options = settings.options.with_pressure(Pressure::None).with_pipeline(Pipeline::Off).with_effort(2);
    settings.secrets = true;
    assert_eq!(schedule(cores()[0], &source, &settings).err(), None);
}
