//! Loads that run ahead, and the loop buffer's test and masks: `--speculate-loads`, SPLOOPW and SPMASK.

use pipewright::Pipeline;
use pipewright_targets::{Memory, Output, Settings, Severity, Syntax, named};
use pipewright_tests::{corpus, judge};

use crate::c6x::{find, function, quick, statements};

/// The files of `corpus/c6x/searches`, each with the cycles of an iteration at each of [`PADDINGS`].
const SEARCHES: [(&str, [f64; 3]); 5] = [
    ("back", [7.0, 4.0, 2.0]),
    ("copy", [6.0, 2.0, 1.0]),
    ("energy", [6.0, 6.0, 3.0]),
    ("in_place", [7.0, 5.0, 2.0]),
    ("length", [6.0, 2.0, 1.0]),
];
const PADDINGS: [u32; 3] = [0, 4, 16];

/// Files of `corpus/c6x` whose set-up gets masks, each with the cycles that the judge counts at its largest size.
const MASKED: [(&str, u64); 3] = [("kernels/fir16", 1054), ("styles/column", 184), ("styles/median3", 150)];

fn padded(bytes: u32) -> Settings {
    let mut settings = Settings::default();
    (settings.speculate_loads, settings.explain) = (bytes, true);
    settings
}

/// The output, which the checker must have passed at the first attempt.
fn output(source: &[u8], settings: &Settings) -> Output {
    let output = pipewright_targets::schedule(named("c674x").unwrap(), source, settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity == Severity::Note), "{:?}", output.messages);
    output
}

fn read(name: &str) -> Vec<u8> {
    corpus::read(&format!("c6x/{name}.sa"))
}

fn code(source: &[u8], settings: &Settings) -> Vec<String> {
    statements(&String::from_utf8_lossy(&output(source, settings).text))
}

#[test]
fn a_search_is_as_fast_as_its_padding_allows() {
    for (name, rates) in SEARCHES {
        let rate = |padding: u32| {
            let output = output(&read(&format!("searches/{name}")), &padded(padding));
            let region = output.functions[0].regions.iter().find(|region| region.is_loop).unwrap();
            let bounds = region.bounds.as_ref().unwrap();
            assert!(region.cycles >= bounds.resource.max(bounds.dependence), "{region}");
            region.cycles
        };
        assert_eq!(PADDINGS.map(rate), rates, "{name}");
    }
}

#[test]
fn only_a_load_with_a_small_constant_stride_runs_ahead() {
    let runs_ahead = |load: &str, settings: &Settings| {
        let code = code(function(&format!(".reg v\nl: {load} / [v] B l / .return p")).as_bytes(), settings);
        code.iter().any(|line| line.trim_start_matches("|| ").starts_with("ld"))
    };
    let mut forced = padded(16);
    forced.options.pipeline = Pipeline::Iterative;
    assert!(runs_ahead("LDW *p++, v", &forced) && runs_ahead("LDW *--p[4], v", &forced));
    for load in [
        "LDW *p++[5], v",
        "LDW *p++[x], v",
        "LDW *p, v / MV v, p",
        "LDW *p, v / ADD p, 2, p",
        ".volatile / LDW *p++, v",
    ] {
        assert!(!runs_ahead(load, &forced), "{load}");
    }
    for change in [|own: &mut Settings| own.memory = Memory::Ordered, |own: &mut Settings| own.speculate_loads = 0] {
        let mut settings = forced.clone();
        change(&mut settings);
        assert!(!runs_ahead("LDW *p++, v", &settings));
    }
}

#[test]
fn a_search_runs_from_the_buffer_with_interrupts_on_unless_ilc_is_reserved() {
    let (source, mut settings) = (read("searches/length"), padded(u32::MAX));
    let buffered = code(&source, &settings);
    assert!(find(&buffered, "sploopw 1").starts_with('[') && find(&buffered, "spkernel") == "spkernel 0, 0");
    assert!(!buffered.iter().any(|line| line.contains("dint") || line.contains("ILC")), "{buffered:#?}");
    settings.reserve = vec!["ILC".into()];
    assert!(!code(&source, &settings).iter().any(|line| line.contains("sploop")));
}

#[test]
fn set_up_is_masked_for_both_assemblers() {
    for syntax in [Syntax::Gnu, Syntax::Ti] {
        let mut settings = quick();
        settings.syntax = syntax;
        let code = code(&read("styles/median3"), &settings);
        let first = code.iter().position(|line| line.starts_with("||^")).unwrap_or_else(|| panic!("{code:#?}"));
        assert_eq!(code[..first].iter().rfind(|line| !line.starts_with("||")).unwrap(), "spmask");
    }
}

#[test]
fn other_targets_say_that_they_make_no_use_of_padding() {
    let output = pipewright_targets::schedule(named("cortex-a8").unwrap(), b" bx lr\n", &padded(8)).unwrap();
    assert!(output.messages.iter().any(|message| message.text.contains("`--speculate-loads` has no effect")));
}

/// The judge's objection to each search, if it is scheduled with `settings` and its buffers have so much `padding`.
fn objections(settings: &Settings, padding: u32) -> Vec<Option<String>> {
    let case = |(name, _)| {
        let source = read(&format!("searches/{name}"));
        let mut spec: serde_json::Value =
            serde_json::from_slice(&corpus::read(&format!("c6x/searches/{name}.json"))).unwrap();
        spec["padding"] = padding.into();
        let output = output(&source, settings).text;
        judge::assemble_c6x(&output, "c674x").unwrap();
        judge::C6xCase { source, spec: spec.to_string().into(), output }
    };
    judge::compare_many_c6x(&SEARCHES.map(case), "c674x")
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn searches_stay_within_their_padding_with_the_buffer_and_without() {
    for padding in [0, 1, 4, 7, 16, 64] {
        let mut settings = padded(padding);
        assert_eq!(objections(&settings, padding), [const { None }; 5], "{padding} bytes");
        settings.reserve = vec!["ILC".into()];
        assert_eq!(objections(&settings, padding), [const { None }; 5], "{padding} bytes, without the buffer");
    }
    let broken = objections(&padded(16), 0);
    assert!(broken.iter().all(|said| said.as_ref().is_some_and(|said| said.contains("out-of-bounds"))), "{broken:?}");
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python"]
fn masks_and_tests_compute_what_their_source_does_for_both_assemblers() {
    for (name, cycles) in MASKED.into_iter().chain([("searches/length", 147)]) {
        let (path, mut settings) = (corpus::path(&format!("c6x/{name}.sa")), padded(16));
        let verdict = judge::compare_c6x(&path, &output(&read(name), &settings).text, "c674x").unwrap();
        let most = verdict["cycles"].as_object().unwrap().values().filter_map(|cycles| cycles.as_u64()).max();
        assert!(most.is_some_and(|most| most <= cycles), "{name}: {verdict}");
        settings.syntax = Syntax::Ti;
        judge::compare_c6x_for_ti(&path, &output(&read(name), &settings).text).unwrap();
    }
}
