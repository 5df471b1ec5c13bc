use super::*;
use crate::code::{BlockId, Flow, Function, Inst, Workload};
use crate::fixtures::superscalar;
use crate::random::Random;

/// A function with a block for each word of `text`.
///
/// `-` falls through, `3` jumps to block 3, `r` returns, and `abort` never returns. `?3` and `?r` have a condition, and
/// `?3:0.25` a probability too.
fn shaped<'m>(machine: &'m crate::Machine, text: &str) -> Function<'m> {
    let mut function = Function::new(machine);
    function.workload = Workload::Program;
    let test = function.input(machine.registers.class_named("R").unwrap());
    for (position, word) in text.split_whitespace().enumerate() {
        if position > 0 {
            function.block();
        }
        let (word, probability) = word.split_once(':').unwrap_or((word, "NaN"));
        let mut inst = Inst::new(machine.class_named("jump").unwrap()).taken(probability.parse().unwrap());
        match word.trim_start_matches('?') {
            "-" => continue,
            "r" => inst.flow = Flow::Return,
            "abort" => inst = inst.never_returns(),
            target => inst = inst.branches(BlockId::new(target.parse().unwrap())),
        }
        function.push(if word.starts_with('?') { inst.when(test) } else { inst });
    }
    function
}

#[track_caller]
fn assert_runs(text: &str, expected: &[f64]) {
    let machine = superscalar(4);
    let mut function = shaped(&machine, text);
    for stage in ["guessed", "recorded"] {
        let cfg = Cfg::of(&function);
        let runs: Vec<_> = function.layout().map(|block| cfg.frequency(block) as f64 / Cfg::ONCE as f64).collect();
        let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= 0.01 + 0.01 * expected;
        assert!(runs.len() == expected.len() && runs.iter().zip(expected).all(is_close), "{stage}: {runs:?}");
        cfg.record_guesses(&mut function);
    }
}

#[test]
fn a_branch_that_no_rule_knows_goes_either_way() {
    assert_runs("?2 3 - r", &[1.0, 0.5, 0.5, 1.0]);
}

#[test]
fn an_early_return_is_unlikely_however_it_is_written() {
    assert_runs("?r ?3 - r", &[1.0, 0.8, 0.4, 0.8]);
    assert_runs("?4 ?3 - r r", &[1.0, 0.8, 0.4, 0.8, 0.2]);
}

#[test]
fn a_path_to_a_call_that_never_returns_is_cold() {
    assert_runs("?2 r - abort", &[1.0, 1.0, 0.0, 0.0]);
}

#[test]
fn the_exits_of_a_loop_share_what_entered_it() {
    assert_runs("- ?4 ?1 r r", &[1.0, 40.0, 39.5, 0.5, 0.5]);
    assert_runs("- - ?5 ?2 ?1 r", &[1.0, 16.0, 256.0, 240.0, 16.0, 1.0]);
}

#[test]
fn a_loop_runs_longer_where_it_is_most_of_a_function_that_calls_nothing() {
    assert_runs("- ?1 r", &[1.0, 40.0, 1.0]);
    assert_runs("- ?1 3 r", &[1.0, 16.0, 1.0, 1.0]);
    assert_runs("- ?1 ?2 r", &[1.0, 16.0, 16.0, 1.0]);
}

#[test]
fn an_inner_loop_under_a_condition_is_no_hotter_than_the_loop_around_it() {
    assert_runs("- ?3 ?2 ?1 r", &[1.0, 16.0, 204.8, 16.0, 1.0]);
    assert_runs("- ?4 ?4 ?3 ?1 r", &[1.0, 16.0, 1.28, 16.4, 16.0, 1.0]);
}

#[test]
fn stated_probabilities_decide_branches_and_trips() {
    assert_runs("?2:0.9 - r", &[1.0, 0.1, 1.0]);
    assert_runs("- ?1:0.75 r", &[1.0, 4.0, 1.0]);
    assert_runs("- ?1:7 r", &[1.0, f64::from(1 << 28), 1.0]);
}

#[test]
fn dominators_and_loops_are_those_of_their_definitions() {
    let machine = superscalar(4);
    for seed in 0..300 {
        let mut random = Random(seed);
        let word = |_| format!("{}{} ", ["?", "?", "?", ""][random.below(4)], 1 + random.below(12));
        let function = shaped(&machine, &((0..12).map(word).collect::<String>() + "r"));
        let cfg = Cfg::of(&function);
        let leads = |from: BlockId, to: BlockId, avoiding: BlockId| {
            let (mut seen, mut pending) = (vec![avoiding], vec![from]);
            while let Some(block) = pending.pop() {
                if !seen.contains(&block) {
                    seen.push(block);
                    pending.extend(cfg.successors(block));
                }
            }
            seen[1..].contains(&to)
        };
        for &block in cfg.order() {
            for &by in cfg.order() {
                assert_eq!(cfg.dominates(by, block), !leads(Function::ENTRY, block, by), "seed {seed}");
            }
            for (id, natural) in cfg.loops().iter_enumerated() {
                let reaches_latch = natural.latches.iter().any(|&latch| leads(block, latch, natural.header));
                assert_eq!(cfg.contains(id, block), block == natural.header || reaches_latch, "seed {seed}");
            }
            let around = cfg.loops().indices().filter(|&id| cfg.contains(id, block)).count();
            assert_eq!(cfg.depth(block) as usize, around, "seed {seed}");
        }
    }
}

/// With a step for each pair of blocks, these would take minutes.
#[test]
fn deep_nests_and_many_branches_to_one_label_keep_their_frequencies() {
    let (machine, size) = (superscalar(4), 100_000);
    let nest: String = (1..=size).rev().map(|header| format!("?{header} ")).collect();
    let exits = format!("?{} ", size + 1).repeat(size);
    for text in [format!("- {}{nest}r", "- ".repeat(size)), format!("- {exits}r")] {
        let function = shaped(&machine, &text);
        assert_eq!(Cfg::of(&function).frequency(function.blocks.last_idx()), Cfg::ONCE);
    }
}
