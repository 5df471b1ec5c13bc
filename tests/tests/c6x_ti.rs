//! What users of TI's tools look for: its syntax, and its speed on crowded kernels, short loops and nests.

use pipewright_targets::report::Pipelined;
use pipewright_targets::{Output, Settings, Syntax, named};
use pipewright_tests::{corpus, judge};

use crate::c6x::{find, quick, statements};

/// Cases of `corpus/c6x/field`, each with the most cycles that the judge may count at its largest size.
const WHOLE_CALLS: [(&str, u64); 6] = [
    ("banks", 137),
    ("edge_rows", 208),
    ("long_skip", 62),
    ("nest_counted", 167),
    ("nest_fixed", 93),
    ("short_entry", 37),
];

fn output(name: &str, settings: &Settings) -> Output {
    let source = corpus::read(&format!("c6x/field/{name}.sa"));
    pipewright_targets::schedule(named("c674x").unwrap(), &source, settings).unwrap()
}

fn code(output: &Output) -> Vec<String> {
    statements(&String::from_utf8_lossy(&output.text))
}

fn kernels(output: &Output) -> Vec<&Pipelined> {
    output.functions[0].regions.iter().filter_map(|region| region.pipelined.as_ref()).collect()
}

fn for_ti() -> Settings {
    let mut settings = quick();
    settings.syntax = Syntax::Ti;
    settings
}

#[test]
fn output_for_the_ti_assembler_keeps_its_directives() {
    let code = code(&output("ti_data", &for_ti()));
    assert!([".sect \".const\"", ".usect", "apply: .asmfunc"].iter().all(|text| find(&code, text).contains(text)));
    assert!(!code.iter().any(|line| line.starts_with(".type") || line.starts_with(".section")), "{code:#?}");
    assert!(pipewright_targets::schedule(named("cortex-a8").unwrap(), b"", &for_ti()).is_err());
}

#[test]
#[ignore = "needs Python 3"]
fn output_for_the_ti_assembler_computes_what_its_source_does() {
    for name in ["ti_data", "ti_loop", "nest_counted"] {
        let source = corpus::path(&format!("c6x/field/{name}.sa"));
        judge::compare_c6x_for_ti(&source, &output(name, &for_ti()).text).unwrap();
    }
}

#[test]
fn an_inner_loop_of_a_few_fixed_trips_is_written_out() {
    let output = output("nest_fixed", &quick());
    assert_eq!(kernels(&output).len(), 1);
    let nest = output.functions[0].regions.iter().find(|region| region.is_loop).unwrap();
    assert!(nest.cycles_before > 4 * 15, "each trip of the inner loop counts: {nest}");
    assert!(code(&output).iter().filter(|line| line.contains("dotp2")).count() >= 4);
}

#[test]
fn a_short_loop_does_not_wait_for_its_count() {
    find(&code(&output("short_entry", &quick())), "sploopd");
}

#[test]
fn loads_from_one_bank_are_kept_apart() {
    let output = output("banks", &quick());
    assert_eq!(Vec::from_iter(kernels(&output).iter().map(|kernel| kernel.bank_stalls)), [0]);
}

#[test]
fn a_function_with_registers_to_spare_has_no_frame() {
    let code = code(&output("needless_save", &Settings::default()));
    assert!(!code.iter().any(|line| line.contains("B15")), "{code:#?}");
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python 3"]
fn whole_calls_keep_their_cycles() {
    for (name, most) in WHOLE_CALLS {
        let source = corpus::path(&format!("c6x/field/{name}.sa"));
        let verdict = judge::compare_c6x(&source, &output(name, &Settings::default()).text, "c674x").unwrap();
        let at_largest = |figure: &str| {
            let by_size = verdict[figure].as_object().unwrap().iter();
            by_size.max_by_key(|(size, _)| size.parse::<u32>().unwrap()).unwrap().1.as_f64().unwrap()
        };
        assert!(at_largest("cycles") <= most as f64, "{name}: {verdict}");
        assert!(name != "banks" || at_largest("bank_stalls") == 0.0, "{verdict}");
    }
}

#[test]
#[ignore = "needs the GNU assembler for the C6X, and Python 3"]
fn crowded_kernels_fit_a_short_interval() {
    for (name, most) in [("crowded", 11.0), ("radix4", 12.0)] {
        let source = corpus::path(&format!("c6x/field/{name}.sa"));
        let verdict = judge::compare_c6x(&source, &output(name, &Settings::default()).text, "c674x").unwrap();
        assert!(verdict["cycles_per_n"].as_f64().unwrap() <= most, "{name}: {verdict}");
    }
}
