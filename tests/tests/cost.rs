//! One cost chooses among all candidates, and the figures that are reported are true.

use pipewright::{Machine, Options, Pipeline, Pressure};
use pipewright_targets::report::Region;
use pipewright_targets::{Output, Settings, Severity};
use pipewright_tests::random::{self, Shape};
use pipewright_tests::{arm, c6x, corpus};

const DEFAULT: (Pressure, Pipeline) = (Pressure::Best, Pipeline::Best);
const OFF: (Pressure, Pipeline) = (Pressure::Best, Pipeline::Off);

fn options((pressure, pipeline): (Pressure, Pipeline)) -> Options {
    let mut options = Options::default();
    (options.pressure, options.pipeline, options.effort) = (pressure, pipeline, 1);
    options
}

fn run(machine: &Machine, source: impl AsRef<[u8]>, mode: (Pressure, Pipeline), explain: bool) -> Output {
    let mut settings = Settings::default();
    (settings.options, settings.explain) = (options(mode), explain);
    let output = pipewright_targets::schedule(machine, source.as_ref(), &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{:?}", output.messages);
    output
}

fn regions(output: Output) -> Vec<Region> {
    output.functions.into_iter().flat_map(|function| function.regions).collect()
}

fn explain(machine: &Machine, source: impl AsRef<[u8]>, mode: (Pressure, Pipeline)) -> Vec<Region> {
    regions(run(machine, source, mode, true))
}

fn bound(region: &Region) -> Option<f64> {
    region.bounds.as_ref().map(|bounds| bounds.resource.max(bounds.dependence))
}

/// The regions of `source` in each mode. No bound may be above its region's cycles, or depend on the mode.
fn explain_soundly<const N: usize>(
    name: &str,
    machine: &Machine,
    source: &[u8],
    modes: [(Pressure, Pipeline); N],
) -> [Vec<Region>; N] {
    let all = modes.map(|mode| explain(machine, source, mode));
    for (mode, region) in
        modes.iter().zip(&all).flat_map(|(mode, regions)| regions.iter().map(move |region| (mode, region)))
    {
        let (place, least) = (format!("{name}:{}, {mode:?}", region.first_line), bound(region));
        assert!(least <= Some(region.cycles), "{place}: {} is below {:?}", region.cycles, region.bounds);
        assert_eq!(region.is_optimal, least == Some(region.cycles), "{place}");
        if let Some(first) = all[0].iter().find(|first| first.first_line == region.first_line) {
            assert_eq!(first.cycles_before, region.cycles_before, "{place}");
            // A block has no bounds where it borders on a pipelined loop.
            if region.is_loop || (first.bounds.is_some() && region.bounds.is_some()) {
                assert_eq!(first.bounds, region.bounds, "{place}");
            }
        }
    }
    all
}

fn machine(description: &str) -> Machine {
    pipewright_mdl::compile::text("core.mdl", description).into_machine().unwrap()
}

fn rv32im() -> Machine {
    machine(include_str!("../corpus/machines/rv32im-plain.mdl"))
}

#[test]
fn on_the_c6x_corpus_the_default_lies_between_the_bound_and_both_the_plain_loop_and_the_input() {
    for file in
        ["kernels", "styles", "habits", "traps"].iter().flat_map(|folder| corpus::files(&format!("c6x/{folder}"), "sa"))
    {
        let (name, source) = (file.display().to_string(), std::fs::read(&file).unwrap());
        let modes = [DEFAULT, OFF, (Pressure::Model, Pipeline::Iterative)];
        let [best, off, _] = explain_soundly(&name, c6x::cores()[1], &source, modes);
        // On its slowest path a loop may lose, for the sake of the others.
        for region in best.iter().filter(|region| region.is_loop && !region.has_several_paths) {
            // A loop whose inner loop is written out has no counterpart.
            let plain = off.iter().find(|plain| plain.first_line == region.first_line).unwrap_or(region);
            assert!(region.cycles <= plain.cycles.min(region.cycles_before.into()), "{name}: {region}; off, {plain}");
        }
    }
}

#[test]
fn on_the_arm_corpus_the_default_lies_between_the_bound_and_the_input() {
    for (file, machine) in corpus::files("arm/kernels", "s").iter().zip(arm::cores().into_iter().cycle()) {
        let (name, source) = (file.display().to_string(), std::fs::read(file).unwrap());
        let [best, _] = explain_soundly(&name, machine, &source, [DEFAULT, (Pressure::Model, Pipeline::Best)]);
        for region in best.iter().filter(|region| region.is_loop) {
            assert!(region.cycles <= region.cycles_before.into(), "{name}: {region}");
        }
    }
}

#[test]
fn bounds_hold_for_generated_programs() {
    let (dsp, core) = (c6x::cores()[1], arm::cores()[0]);
    let shapes = arm::Shape::all(core);
    for seed in 0..12 {
        let source = c6x::Program::generate(dsp, seed).source;
        explain_soundly(
            &format!("C6X {seed}"),
            dsp,
            source.as_bytes(),
            [DEFAULT, (Pressure::None, Pipeline::Backtrack)],
        );
        let source = arm::Program::generate(core, &shapes, seed).source;
        explain_soundly(&format!("ARM {seed}"), core, source.as_bytes(), [DEFAULT, (Pressure::None, Pipeline::Best)]);
    }
}

#[test]
fn on_random_machines_the_default_is_the_cheapest_and_no_block_or_loop_beats_its_bound() {
    use pipewright::analysis::{Cfg, Liveness};
    for (seed, shape) in (0..60).zip([Shape::Block, Shape::Loop, Shape::Nest].into_iter().cycle()) {
        let machine = machine(&random::description(seed));
        let function = random::function(&machine, shape, 2 + seed as usize % 13, seed);
        let [best, off] = [DEFAULT, OFF].map(|mode| pipewright::schedule(&function, &options(mode)).unwrap());
        let (cfg, liveness) = (Cfg::of(&function), Liveness::of(&function));
        let holds = |bounds: &pipewright::modulo::Bounds, cycles: u32, iterations: u32| {
            let taken = pipewright::modulo::Ratio { cycles, iterations };
            assert!(
                !bounds.resource.exceeds(taken) && !bounds.recurrence.exceeds(taken),
                "seed {seed}: {taken:?}, {bounds:?}\n{function}"
            );
        };
        for report in off.blocks.iter().filter(|report| report.cycles_before.is_some()) {
            let bounds = match cfg.loop_of(report.block).filter(|&id| cfg.loops()[id].is_innermost) {
                None => pipewright::cost::block_bounds(&function, report.block),
                Some(id) if cfg.loops()[id].blocks.len() > 1 => None,
                Some(id) => pipewright::cost::loop_bounds(&function, &cfg, id, None).map(|(bounds, _)| bounds),
            };
            bounds.inspect(|bounds| holds(bounds, report.cycles, 1));
        }
        for (head, overlap) in
            best.loops.iter().filter_map(|report| Some((report.block, report.outcome.as_ref().ok()?)))
        {
            let bounds = pipewright::cost::loop_bounds(&function, &cfg, cfg.loop_of(head).unwrap(), Some(&liveness));
            bounds.inspect(|(bounds, _)| holds(bounds, overlap.interval, overlap.iterations));
        }
        assert!(best.cost <= off.cost, "seed {seed}");
    }
}

/// A loop that skips a long chain of products unless a sample is large.
fn skipping_loop(label: &str) -> String {
    let chain = " MPY32 t, v, t\n".repeat(18);
    format!(
        "{label}: .trip 8\n LDW *p++, v\n CMPGT v, 10, c\n [!c] B {label}_skip\n MPY32 s, v, t\n{chain} MPY32 t, t, s\n\
         {label}_skip: SUB n, 1, n\n [n] B {label}\n"
    )
}

fn procedure(body: &str) -> String {
    format!("f: .cproc p, n, s, m\n .reg v, t, c\n{body} .return s\n .endproc\n")
}

#[test]
fn a_loop_that_mostly_skips_its_work_keeps_its_branch() {
    let (core, source) = (c6x::cores()[1], procedure(&skipping_loop("next")));
    let code = |mode| {
        let text = String::from_utf8(run(core, &source, mode, false).text).unwrap();
        Vec::from_iter(text.lines().filter(|line| !line.starts_with(';')).map(str::to_owned))
    };
    assert_eq!(code(DEFAULT), code(OFF));

    let [best, forced] =
        explain_soundly("skip", core, source.as_bytes(), [DEFAULT, (Pressure::Best, Pipeline::Iterative)]);
    assert!(best[0].pipelined.is_none() && best[0].not_pipelined.is_some() && forced[0].pipelined.is_some());
    assert!(forced[0].cycles_before > 80 && !forced[0].is_optimal, "{}", forced[0]);
}

#[test]
fn of_two_loops_only_the_one_that_gains_is_pipelined() {
    let sum = "sum: .trip 8\n LDW *p++, v\n ADD s, v, s\n SUB m, 1, m\n [m] B sum\n";
    for (body, expected) in
        [(skipping_loop("next") + sum, [false, true]), (sum.to_owned() + &skipping_loop("next"), [true, false])]
    {
        let loops = explain(c6x::cores()[1], procedure(&body), DEFAULT);
        let loops = Vec::from_iter(loops.iter().filter(|region| region.is_loop));
        assert_eq!(Vec::from_iter(loops.iter().map(|region| region.pipelined.is_some())), expected);
        assert!(loops.iter().all(|region| region.pipelined.is_some() != region.not_pipelined.is_some()));
    }
}

#[test]
fn a_whole_interval_is_not_optimal_where_unrolling_reaches_a_fraction() {
    let source = corpus::read("c6x/kernels/vadd32.sa");
    let verdict = |pipeline| {
        let region = explain(c6x::cores()[1], &source, (Pressure::Best, pipeline))
            .into_iter()
            .find(|region| region.is_loop)
            .unwrap();
        (region.cycles, bound(&region), region.is_optimal)
    };
    assert_eq!([Pipeline::Iterative, Pipeline::Best].map(verdict), [(2.0, Some(1.5), false), (1.5, Some(1.5), true)]);
}

#[test]
fn a_unit_that_stays_busy_after_the_last_issue_does_not_bound_a_block() {
    let core = rv32im();
    let block = "f:\n div a0,a0,a7\n add t0,a2,a4\n mul a1,a5,a2\n mul a4,a5,a2\n mul a2,t0,a2\n add a3,a1,a4\n \
                 add t0,a1,a2\n lw t0,0(t1)\n add t0,a3,t0\n add a5,a4,a5\n ret\n";
    let [best, blind] = explain_soundly("div", &core, block.as_bytes(), [DEFAULT, (Pressure::None, Pipeline::Best)]);
    assert!(best[0].cycles < blind[0].cycles && !blind[0].is_optimal, "{} and {}", best[0], blind[0]);
    // A second division does have to wait for the first.
    let [twice] = explain_soundly("divs", &core, b"f:\n div a0,a0,a7\n div a1,a1,a7\n", [DEFAULT]);
    assert!(twice[0].is_optimal && twice[0].cycles > 60.0, "{}", twice[0]);
}

#[test]
fn the_generic_dialect_moves_only_what_gains_and_reports_the_rest_as_unchanged() {
    let stalls = "\tlw a0,0(a1)\n\tmul a2,a0,a0\n\tadd a3,a4,a5\n\tadd a6,a3,a3\n\tadd a7,a6,a6\n";
    let tight = ".Lloop:\n\tadd a0,a0,a1\n\tadd a2,a2,a1\n\tadd a3,a3,a1\n\tmul a4,a4,a1\n\tadd a5,a5,a1\n\tbnez a6,.Lloop\n\tret\n";
    let (core, source) = (rv32im(), format!("f:\n{stalls}{tight}"));
    let output = run(&core, &source, DEFAULT, false);
    let text = String::from_utf8(output.text.clone()).unwrap();
    assert!(!text.contains(stalls) && text.contains(tight), "{text}");

    let figures = |regions: Vec<Region>| {
        Vec::from_iter(regions.iter().map(|region| (f64::from(region.cycles_before), region.cycles)))
    };
    let scheduled = figures(regions(output));
    assert!(matches!(scheduled[..], [(before, after)] if before == after), "{scheduled:?}");
    assert_eq!(scheduled, figures(explain(&core, &source, DEFAULT)));
}

#[test]
fn a_block_is_reported_with_the_cycles_that_write_back_and_banks_give_it() {
    let stores = "f:\n ld a2,0(a1)\n add a3,a4,a5\n xor a6,a4,a5\n add a7,a3,a6\n sd a3,0(a0)\n add t0,a7,a2\n sd a6,8(a0)\n \
                  mul t1,t0,t0\n sd a7,16(a0)\n add t2,t1,a3\n sd t0,24(a0)\n xor t3,t2,a6\n sd t2,32(a0)\n sd t3,40(a0)\n ret\n";
    let one_bank = ".syntax unified\n.thumb\n.type f, %function\nf:\n ldr r1,[r0]\n ldr r2,[r0,#8]\n ldr r3,[r0,#16]\n \
                    ldr ip,[r0,#24]\n add r1,r1,r2\n mul r2,r1,r1\n add r3,r3,ip\n add r0,r2,r3\n bx lr\n";
    for (core, source) in [("sifive-u74", stores), ("cortex-m7", one_bank)] {
        let core = pipewright_targets::named(core).unwrap();
        let output = run(core, source, (Pressure::Model, Pipeline::Best), true);
        let reread = explain(core, &output.text, DEFAULT);
        assert_eq!(regions(output)[0].cycles, f64::from(reread[0].cycles_before), "{}", core.name);
    }
}
