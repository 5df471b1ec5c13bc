//! What the pressure algorithms do to real ARM loops, after allocation. Cycles are the description's.

use pipewright::Pressure;
use pipewright_targets::{Settings, Severity};
use pipewright_tests::corpus;

#[derive(Clone, Copy, Debug)]
struct Trip {
    cycles_before: f64,
    cycles: f64,
    spills: u32,
}

/// One trip of a kernel's longest loop on Cortex-A8.
fn trip(kernel: &str, pressure: Pressure) -> Trip {
    let machine = pipewright_targets::named("cortex-a8").unwrap();
    let mut settings = Settings::default();
    (settings.options.pressure, settings.options.effort, settings.no_alias) = (pressure, 5, true);
    let source = corpus::read(&format!("arm/kernels/{kernel}.s"));
    let output = pipewright_targets::schedule(machine, &source, &settings).unwrap();
    assert!(output.messages.iter().all(|message| message.severity == Severity::Note), "{:?}", output.messages);
    let loops = output.functions[0].regions.iter().filter(|region| region.is_loop);
    let hot = loops.max_by_key(|region| region.cycles_before).unwrap();
    let spills = hot.registers.iter().map(|bank| bank.spills + bank.reloads).sum();
    Trip { cycles_before: hot.cycles_before.into(), cycles: hot.cycles, spills }
}

#[test]
fn scheduling_blind_to_pressure_goes_wide_and_spills() {
    let [none, weighted, model] = [Pressure::None, Pressure::Weighted, Pressure::Model].map(|it| trip("rgb2yiq", it));
    assert!(none.spills > 40, "{none:?}");
    assert!(2 * weighted.spills <= none.spills && 2 * model.spills <= none.spills, "{weighted:?} {model:?}");
}

#[test]
fn model_is_seldom_worse_than_paying_no_heed() {
    let ratio = |kernel| (kernel, trip(kernel, Pressure::Model).cycles / trip(kernel, Pressure::None).cycles);
    let ratios = ["fir8", "fir_neon", "des_round", "luma6", "idct8_neon", "rgb2yiq"].map(ratio);
    let losses: Vec<_> = ratios.iter().filter(|(_, ratio)| *ratio > 1.02).map(|loss| loss.0).collect();
    assert_eq!(losses, ["fir_neon", "idct8_neon"], "{ratios:?}");
    assert!(ratios.iter().map(|(_, ratio)| ratio).product::<f64>() < 1.0, "{ratios:?}");
}

#[test]
fn best_beats_the_input_and_model() {
    for kernel in ["keccak", "luma6"] {
        let (best, model) = (trip(kernel, Pressure::Best), trip(kernel, Pressure::Model));
        assert!(best.cycles < best.cycles_before && best.cycles < model.cycles, "{kernel}: {best:?} {model:?}");
    }
}

/// Each of these functions uses every register that it has, in a frame that has to stay.
#[test]
fn a_crowded_function_gets_registers_in_every_mode() {
    for path in corpus::files("arm/crowded", "s") {
        for pressure in [Pressure::Best, Pressure::Model, Pressure::Weighted, Pressure::None] {
            let mut settings = Settings::default();
            (settings.options.pressure, settings.options.effort) = (pressure, 0);
            let (machine, source) = (pipewright_targets::named("cortex-a9").unwrap(), std::fs::read(&path).unwrap());
            let output = pipewright_targets::schedule(machine, &source, &settings).unwrap();
            assert_eq!(output.messages, [], "{}, {pressure:?}", path.display());
        }
    }
}
