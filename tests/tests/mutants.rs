//! The checker can fail: it refuses every mutant of a good result that the judges refuse.
//!
//! Only the mutants that it accepts need a judge. They are made one on top of another, so that one run tries them all.

use std::collections::BTreeMap;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use pipewright::check::{Fault, Tamper, check};
use pipewright::code::{BlockId, Flow, Function, Origin, Reason, Space};
use pipewright::{Pipeline, Pressure};
use pipewright_targets::Settings;
use pipewright_tests::mutation::{Mutation, Site, loosen, sites};
use pipewright_tests::{corpus, judge};

/// How many mutants of each kind were refused, and how many accepted.
type Tally = BTreeMap<Mutation, [usize; 2]>;

fn is_linear(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "sa")
}

/// The output for `file` once `tamper` has been at each result, and what that found. `mode` chooses the algorithms.
fn tampered<T: Default + Send + 'static>(
    file: &Path,
    mode: u64,
    tamper: impl Fn(&Function<'_>, &mut Function<'_>, &mut T) + Sync + RefUnwindSafe + 'static,
) -> (Vec<u8>, T) {
    let found = Arc::new(Mutex::new(T::default()));
    let shared = found.clone();
    let hook = move |source: &Function<'_>, result: &mut Function<'_>| {
        if !result.machine.is_exposed() {
            loosen(result);
        }
        assert_eq!(check(source, result), Ok(()));
        tamper(source, result, &mut shared.lock().unwrap());
    };
    let mut settings = Settings::default();
    let spec = std::fs::read(file.with_extension("json")).ok().and_then(|text| serde_json::from_slice(&text).ok());
    settings.speculate_loads = spec.and_then(|spec: serde_json::Value| spec["padding"].as_u64()).unwrap_or(0) as u32;
    let options = &mut settings.options;
    (options.effort, options.interruptible) = (0, mode % 2 == 1);
    options.pressure = [Pressure::None, Pressure::Model, Pressure::Best][mode as usize % 3];
    options.pipeline = [Pipeline::Best, Pipeline::Iterative, Pipeline::Off, Pipeline::Backtrack][mode as usize % 4];
    options.tamper = Some(Tamper(Box::leak(Box::new(hook))));
    let machine = pipewright_targets::named(if is_linear(file) { "c674x" } else { "cortex-a8" }).unwrap();
    let output = pipewright_targets::schedule(machine, &std::fs::read(file).unwrap(), &settings).unwrap();
    (output.text, std::mem::take(&mut found.lock().unwrap()))
}

/// Up to `tries` mutants of `file`, of which the first `kept` that the checker accepts are left in the output.
fn walk(file: &Path, seed: u64, tries: usize, kept: usize) -> (Vec<u8>, Tally) {
    tampered(file, seed, move |source, result, tally: &mut Tally| {
        let (mut rng, mut accepted) = (Rng::with_seed(seed), 0);
        for mutation in Mutation::ALL.into_iter().cycle().take(tries) {
            let Some(mut mutant) = somewhere(mutation, result, &mut rng).filter(|_| accepted < kept) else { continue };
            if !mutant.machine.is_exposed() {
                loosen(&mut mutant);
            }
            let is_accepted = check(source, &mutant).is_ok();
            tally.entry(mutation).or_default()[usize::from(is_accepted)] += 1;
            if is_accepted {
                (*result, accepted) = (mutant, accepted + 1);
            }
        }
    })
}

fn somewhere<'m>(mutation: Mutation, function: &Function<'m>, rng: &mut Rng) -> Option<Function<'m>> {
    let sites = sites(function);
    (0..8).find_map(|_| mutation.apply(function, *rng.choice(&sites)?, rng))
}

fn add(total: &mut Tally, tally: Tally) {
    for (mutation, [refused, accepted]) in tally {
        let counts = total.entry(mutation).or_default();
        *counts = [counts[0] + refused, counts[1] + accepted];
    }
}

fn verdict(file: &Path, output: &[u8]) -> Result<(), String> {
    if is_linear(file) { judge::compare_c6x(file, output, "c674x") } else { judge::compare_arm(file, output) }.map(drop)
}

#[test]
fn every_kind_of_slip_is_caught_and_harmless_ones_pass() {
    let mut total = Tally::new();
    let cases = [
        ("c6x/kernels/dotp16.sa", 0),
        ("c6x/traps/cond_store.sa", 2),
        ("c6x/field/stop_at_end.sa", 0),
        ("arm/traps/cond_load.s", 0),
    ];
    for (name, seed) in cases {
        add(&mut total, walk(&corpus::path(name), seed, 15 * Mutation::ALL.len(), usize::MAX).1);
    }
    for mutation in Mutation::ALL {
        assert!(total[&mutation][0] > 0, "{total:?}");
    }
    for mutation in [Mutation::Cycle, Mutation::Wait, Mutation::Register] {
        assert!(total[&mutation][1] > 0, "{total:?}");
    }
}

#[test]
fn no_instruction_of_a_result_can_be_dropped_and_no_count_changed() {
    let mut tried = Vec::new();
    for name in ["c6x/kernels/dotp16.sa", "arm/kernels/des_round.s"] {
        let (_, origins) = tampered(&corpus::path(name), 0, move |source, result, origins: &mut Vec<Origin>| {
            for (mutation, site) in
                sites(result).into_iter().flat_map(|at| [(Mutation::Drop, at), (Mutation::Count, at)])
            {
                let Some(mutant) = mutation.apply(result, site, &mut Rng::with_seed(0)) else { continue };
                assert!(check(source, &mutant).is_err(), "{name}: {mutation:?} at {site:?} of\n{result}");
                origins.push(result[site.0].insts[site.1].origin);
            }
        });
        tried.extend(origins);
    }
    for reason in [Reason::LoopControl, Reason::Frame, Reason::Spill, Reason::Reload] {
        assert!(tried.contains(&Origin::Added(reason)), "{reason:?} is not among {tried:?}");
    }
}

#[test]
fn a_return_through_another_register_is_refused() {
    let (output, tried) = tampered(&corpus::path("arm/kernels/blend_neon.s"), 0, |source, result, tried: &mut u32| {
        let [link, other] = ["lr", "r3"].map(|name| result.machine.registers.named(name).unwrap());
        for (block, at) in sites(result).into_iter().filter(|&(block, at)| result[block].insts[at].flow == Flow::Return)
        {
            let mut mutant = result.clone();
            let operands = &result[block].insts[at].operands;
            let position = operands.iter().position(|operand| result.register(operand.part) == Some(link)).unwrap();
            let value = mutant.value_like(operands[position].part.value);
            mutant[value].register = Some(other.first);
            mutant[block].insts[at].operands[position].part.value = value;
            assert!(check(source, &mutant).is_err(), "{mutant}");
            *tried += 1;
        }
    });
    let output = String::from_utf8(output).unwrap();
    assert!(output.contains("bxle\tlr") && output.contains("pc}") && tried >= 2, "{tried} returns in {output}");
}

/// Where a pointer's last step is never used, nothing else would be wrong with it.
#[test]
fn a_number_has_to_fit_its_field() {
    let (_, misfits) = tampered(&corpus::path("c6x/traps/cond_store.sa"), 0, |source, result, misfits: &mut u32| {
        for (site, seed) in sites(result).into_iter().flat_map(|site| (0..8).map(move |seed| (site, seed))) {
            let Some(mutant) = Mutation::Count.apply(result, site, &mut Rng::with_seed(seed)) else { continue };
            let said = check(source, &mutant).err().map(|violation| violation.fault.to_string());
            *misfits += u32::from(said.as_deref() == Some("a number does not fit its instruction's encoding"));
        }
    });
    assert!(misfits > 0);
}

fn fault(source: &Function<'_>, result: &Function<'_>) -> Option<Fault> {
    check(source, result).err().map(|violation| violation.fault)
}

#[test]
fn a_load_may_run_ahead_by_what_is_promised_and_no_more() {
    // With and without the loop buffer, upwards and downwards.
    for (name, mode) in [("length", 0), ("energy", 0), ("back", 1), ("in_place", 3)] {
        let file = corpus::path(&format!("c6x/searches/{name}.sa"));
        let (_, needed) = tampered(&file, mode, |source, result, needed: &mut u32| {
            let mut source = source.clone();
            while fault(&source, result).is_none() {
                (*needed, source.readable_padding) = (source.readable_padding, source.readable_padding - 1);
            }
            assert!(matches!(fault(&source, result), Some(Fault::Extra(_))));
        });
        assert!((1..=16).contains(&needed), "{name}");
    }
}

#[test]
fn padding_excuses_no_volatile_load_and_no_store() {
    let (_, tried) = tampered(&corpus::path("c6x/searches/copy.sa"), 0, |source, result, tried: &mut u32| {
        let mut volatile = [source.clone(), result.clone()];
        for inst in volatile.iter_mut().flat_map(|own| &mut own.blocks).flat_map(|block| &mut block.insts) {
            inst.memory.iter_mut().filter(|access| !access.is_store).for_each(|load| load.space = Space::Volatile);
        }
        assert!(fault(&volatile[0], &volatile[1]).is_some());

        let mut mutant = result.clone();
        for inst in mutant.blocks.iter_mut().flat_map(|block| &mut block.insts) {
            if inst.memory.is_some() && inst.guard.take().is_some() {
                inst.operands.pop();
                *tried += 1;
            }
        }
        assert!(matches!(fault(source, &mutant), Some(Fault::Extra(_))), "{mutant}");
    });
    assert!(tried > 0);
}

/// The body of the one loop in the buffer.
fn buffered(function: &Function<'_>) -> BlockId {
    let is_body = |&block: &BlockId| function[block].pipelined.as_ref().is_some_and(|own| own.replay.is_some());
    function.layout().find(is_body).unwrap()
}

#[test]
fn a_buffer_that_tests_a_flag_has_to_stop_just_as_an_iteration_ends() {
    let (output, ()) = tampered(&corpus::path("c6x/searches/length.sa"), 0, |source, result, ()| {
        let body = buffered(result);
        let with_length = |change: i32| {
            let mut mutant = result.clone();
            let block = &mut mutant[body];
            block.cycles = block.cycles.and_then(|cycles| cycles.checked_add_signed(change));
            block.insts.last_mut().unwrap().cycle = block.cycles.unwrap() - 1;
            fault(source, &mutant)
        };
        let too_soon = Some(Fault::Shape("the loop buffer stops before it has read its body"));
        assert_eq!((with_length(0), with_length(1)), (None, too_soon.clone()));
        // Only an interrupt shows this one: the buffer drains before it has seen the flag, and starts again.
        assert_eq!(with_length(-1), too_soon);
    });
    assert!(String::from_utf8(output).unwrap().contains("sploopw"));
}

#[test]
fn masked_set_up_runs_once_and_in_time() {
    let (_, masked) = tampered(&corpus::path("c6x/styles/median3.sa"), 0, |source, result, masked: &mut u32| {
        let body = buffered(result);
        for position in (0..result[body].insts.len()).filter(|&at| result[body].insts[at].is_masked) {
            let dropped = Mutation::Drop.apply(result, (body, position), &mut Rng::with_seed(0)).unwrap();
            assert!(fault(source, &dropped).is_some(), "{dropped}");
            let mut late = dropped;
            let mut inst = result[body].insts[position].clone();
            inst.cycle = result[body].cycles.unwrap() - 1;
            late[body].insts.push(inst);
            assert!(matches!(fault(source, &late), Some(Fault::Shape(reason)) if reason.contains("mask")));
            *masked += 1;
        }
        for position in (0..result[body].insts.len()).filter(|&at| !result[body].insts[at].is_masked) {
            let once = Mutation::Mask.apply(result, (body, position), &mut Rng::with_seed(0)).unwrap();
            assert!(fault(source, &once).is_some(), "{once}");
        }
    });
    assert!(masked > 0);
}

/// Every `stride`th file of `folders` once, or all of them with each of so many `MUTANT_SEEDS`.
fn cases(folders: &[&str], extension: &str, stride: usize) -> Vec<(PathBuf, u64)> {
    let files = folders.iter().flat_map(|folder| corpus::files(folder, extension));
    let files = files.filter(|file| file.with_extension("json").exists());
    match std::env::var("MUTANT_SEEDS").map(|count| count.parse::<u64>().expect("MUTANT_SEEDS is a number")) {
        Ok(count) => {
            files.zip(0..).flat_map(|(file, at)| (at..at + count).map(move |seed| (file.clone(), seed))).collect()
        }
        Err(_) => files.step_by(stride).zip(0..).collect(),
    }
}

fn judge_survivors(cases: &[(PathBuf, u64)]) {
    const TRIES: usize = 20 * Mutation::ALL.len();
    let (mut total, mut failures) = (Tally::new(), Vec::new());
    for (file, seed) in cases {
        let (output, tally) = walk(file, *seed, TRIES, usize::MAX);
        if verdict(file, &output).is_err() {
            let outputs = |kept: usize| walk(file, *seed, TRIES, kept).0;
            let counts: Vec<usize> = (0..=tally.values().map(|counts| counts[1]).sum()).collect();
            let first = counts.partition_point(|&kept| verdict(file, &outputs(kept)).is_ok());
            let [good, bad] = [first.saturating_sub(1), first].map(|kept| String::from_utf8(outputs(kept)).unwrap());
            let only = |text: &str, other: &str| {
                text.lines().filter(|line| !other.lines().any(|own| own == *line)).collect::<Vec<_>>().join("\n")
            };
            let (said, before, after) = (verdict(file, bad.as_bytes()), only(&good, &bad), only(&bad, &good));
            println!("mutant {first} is wrong: {said:?}\nfrom\n{before}\nto\n{after}");
            failures.push((file, seed));
        }
        println!("{}, seed {seed}: {tally:?}", file.display());
        add(&mut total, tally);
    }
    println!("{} runs; refused and accepted: {total:?}", cases.len());
    assert!(failures.is_empty(), "the checker accepts a wrong mutant of {failures:?}");
}

#[test]
#[ignore = "needs the C6X assembler and Python"]
fn the_c6x_judge_passes_what_the_checker_accepts() {
    judge_survivors(&cases(&["c6x/kernels", "c6x/traps", "c6x/habits"], "sa", 7));
}

#[test]
#[ignore = "needs the C6X assembler and Python"]
fn the_c6x_judge_passes_the_searches_and_the_masks_that_the_checker_accepts() {
    let mut cases = cases(&["c6x/searches"], "sa", 1);
    let others = ["field/stop_at_end", "styles/find", "styles/column", "styles/median3"];
    cases.extend(others.map(|name| (corpus::path(&format!("c6x/{name}.sa")), 0)));
    judge_survivors(&cases);
}

#[test]
#[ignore = "needs qemu and ARM binutils"]
fn qemu_passes_what_the_checker_accepts() {
    judge_survivors(&cases(&["arm/traps", "arm/habits", "arm/kernels"], "s", 8));
}

/// Without this, the tests above would pass if no mutant were printed.
#[test]
#[ignore = "needs the judges' tools"]
fn a_mutant_is_printed_as_the_checker_saw_it() {
    for name in ["c6x/kernels/dotp16.sa", "arm/traps/wide_sum.s"] {
        let file = corpus::path(name);
        let (output, ()) = tampered(&file, 0, |_, result, ()| {
            let is_load = |&(block, at): &Site| {
                let inst = &result[block].insts[at];
                matches!(inst.origin, Origin::Source(_)) && inst.memory.as_ref().is_some_and(|access| !access.is_store)
            };
            let load = sites(result).into_iter().find(is_load).unwrap();
            *result = Mutation::Drop.apply(result, load, &mut Rng::with_seed(0)).unwrap();
        });
        // In GNU assembly the check from text to text comes first, and has the function written as it came.
        match is_linear(&file) {
            true => assert!(verdict(&file, &output).is_err_and(|said| said.contains("exit status: 1")), "{name}"),
            false => assert_eq!(output, std::fs::read(&file).unwrap()),
        }
    }
}
