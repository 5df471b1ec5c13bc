use super::moves::Sequence;
use super::*;
use crate::analysis::Cfg;
use crate::check::check;
use crate::code::BlockId;
use crate::fixtures::{code, random_block, random_loop, superscalar};
use crate::pressure::PressureCurve;
use crate::random::Random;

const EFFORT: Effort = Effort { per_inst: 3000, total: u64::MAX, seed: 1 };

fn cycles(function: &Function<'_>) -> Vec<u32> {
    crate::cost::cycles(function, &Cfg::of(function)).raw
}

#[test]
fn a_loop_is_timed_in_its_steady_state() {
    let machine = superscalar(8);
    let mut function = code(&machine, "loop; a = mul a; n = add n; jump ?n; keep a");
    list::time_function(&mut function).unwrap();
    assert_eq!(function.blocks.raw[1].cycles, Some(2));
    assert_eq!(cycles(&function), [0, 4, 0], "each trip waits for the product of the last");
}

#[test]
fn incremental_costs_equal_those_of_a_fresh_start() {
    let (machine, weight) = (superscalar(5), SpillWeight::new(2, 0));
    for seed in 0..12 {
        let is_loop = seed % 2 == 1;
        let function = code(&machine, &if is_loop { random_loop(seed, 40) } else { random_block(seed, 40) });
        let block = BlockId::new(is_loop.into());
        let fresh = |order: &[Node]| {
            let mut function = function.clone();
            list::arrange(&mut function[block].insts, order, &[]);
            let planner = Planner::of_valid(&function);
            let ranges = planner.ranges(block, &planner.graph(block));
            let load = PressureCost::new(&ranges, planner.limits(block), is_loop, weight).cost();
            (InOrderSimulator::new(&function, &function[block].insts, is_loop).cost(), load)
        };
        let planner = Planner::of_valid(&function);
        let graph = planner.graph(block);
        let ranges = planner.ranges(block, &graph);
        let mut simulator = InOrderSimulator::new(&function, &function[block].insts, is_loop);
        let mut load = PressureCost::new(&ranges, planner.limits(block), is_loop, weight);
        let (mut sequence, mut random) = (Sequence::new(&graph, std::slice::from_ref(&(0..40))), Random(seed));
        for turn in 0..200 {
            let window = sequence.step(&mut random);
            if window.is_empty() {
                continue;
            }
            let costs =
                (simulator.attempt(&sequence.order, window.clone()), load.attempt(&sequence.order, window.clone()));
            assert_eq!(costs, fresh(&sequence.order), "seed {seed}, turn {turn}");
            if turn % 3 == 0 {
                sequence.undo(window);
                simulator.reject(&sequence.order);
                load.reject();
            } else {
                simulator.accept(&sequence.order);
            }
        }
    }
}

#[test]
fn search_starts_a_product_early_for_the_sake_of_the_next_trip() {
    let machine = superscalar(8);
    let source =
        code(&machine, "loop; c = add a; b = load [p++]; store b [q++]; a = mul c; n = add n; jump ?n; keep a");
    let mut result = source.clone();
    list::time_function(&mut result).unwrap();
    improve_schedule(&mut result, Effort { per_inst: 30_000, ..EFFORT }).unwrap();
    check(&source, &result).unwrap();
    assert_eq!((cycles(&source)[1], cycles(&result)[1]), (7, 5));
}

#[test]
fn dear_registers_narrow_an_order_and_cheap_ones_widen_it() {
    let machine = superscalar(2);
    let source = code(&machine, &(0..8).map(|chain| format!("a{chain} = load; store a{chain}\n")).collect::<String>());
    let peak = |half_cycles| {
        let mut result = source.clone();
        improve_order(&mut result, SpillWeight::new(half_cycles, 0), Effort { per_inst: 100_000, ..EFFORT });
        PressureCurve::of(&result).pressures(Function::ENTRY)[0].iter().copied().max().unwrap()
    };
    assert_eq!(peak(40), 2);
    assert!(peak(0) > 2);
}
