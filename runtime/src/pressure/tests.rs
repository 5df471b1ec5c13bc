//! The pressure design, point by point.

use super::live::Live;
use super::model::Model;
use super::model::cost::{SetPressure, forgive};
use super::weighted::Weighted;
use super::*;
use crate::fixtures::{code, machine, random_block, superscalar};
use crate::list::{Candidate, Key};

const ALGORITHMS: [Algorithm; 3] = [Algorithm::None, Algorithm::Weighted, Algorithm::Model];

/// The first block of a function, as the algorithms see it.
struct Case<'a> {
    graph: Graph<'a>,
    ranges: Ranges,
    limits: Counts,
}

impl<'a> Case<'a> {
    fn of(function: &'a Function<'a>) -> Self {
        let planner = Planner::new(function).unwrap();
        let graph = planner.graph(Function::ENTRY);
        Self { ranges: planner.ranges(Function::ENTRY, &graph), limits: planner.limits(Function::ENTRY), graph }
    }

    fn weighted(&self, spill_cost: u16) -> Weighted<'_> {
        Weighted::new(&self.ranges, self.limits, spill_cost)
    }

    fn model(&self) -> Model<'_> {
        Model::new(&self.graph, &self.ranges, self.limits)
    }

    fn model_order(&self) -> Vec<Node> {
        model::schedule::build(&self.graph, Live::new(&self.ranges)).0
    }
}

fn node(index: usize) -> Node {
    Node::new(index)
}

fn plan(function: &Function<'_>, algorithm: Algorithm) -> Plan {
    Planner::new(function).unwrap().plan(Function::ENTRY, algorithm)
}

fn trace(function: &Function<'_>, algorithm: Algorithm) -> Vec<Choice> {
    Planner::new(function).unwrap().trace(Function::ENTRY, algorithm).1
}

/// The pressure at each point of `function` in `order`, counted from scratch.
fn recount(function: &Function<'_>, order: &[Node]) -> Vec<i32> {
    let mut function = function.clone();
    list::arrange(&mut function[Function::ENTRY].insts, order, &[]);
    PressureCurve::of(&function).pressures(Function::ENTRY)[0].iter().map(|&count| count as i32).collect()
}

fn peak(function: &Function<'_>, algorithm: Algorithm) -> i32 {
    recount(function, &plan(function, algorithm).order).into_iter().max().unwrap()
}

/// Independent chains of a load, an add and a store, one chain after another.
fn chains(count: usize) -> String {
    (0..count).map(|chain| format!("a{chain} = load; b{chain} = add a{chain}; store b{chain}\n")).collect()
}

/// The same, with all the loads first.
fn wide_chains(count: usize) -> String {
    let text = chains(count);
    let (loads, rest): (Vec<_>, Vec<_>) = text.split([';', '\n']).partition(|inst| inst.contains("load"));
    [loads, rest].concat().join(";")
}

#[test]
fn an_instruction_that_would_stall_is_a_candidate_at_once() {
    let machine = superscalar(8);
    let function = code(&machine, "a = load; b = add a; keep b");
    for algorithm in [Algorithm::Weighted, Algorithm::Model] {
        let user = trace(&function, algorithm).into_iter().filter(|choice| choice.node == node(1));
        assert_eq!(user.map(|it| (it.cycle, it.delay)).collect::<Vec<_>>(), [(0, 3), (1, 2), (2, 1), (3, 0)]);
    }
}

#[test]
fn weighted_knows_the_issue_rate_and_not_the_units() {
    let machine = superscalar(8);
    let function = code(&machine, "a = load; b = load; c = load; keep a b c");
    assert_eq!(plan(&function, Algorithm::Weighted).cycles, [0, 0, 1]);
}

#[test]
fn model_delays_an_instruction_that_only_a_unit_blocks() {
    let machine = superscalar(8);
    let function = code(&machine, "a = load; b = load; keep a b");
    assert_eq!(plan(&function, Algorithm::Model).cycles, [0, 1]);
    let blocked = trace(&function, Algorithm::Model)[1];
    assert_eq!((blocked.cycle, blocked.node, blocked.delay), (0, node(1), 1));
}

#[test]
fn weighted_depends_on_source_order_and_model_does_not() {
    let machine = superscalar(2);
    let (narrow, wide) = (code(&machine, &chains(4)), code(&machine, &wide_chains(4)));
    let (narrow, wide) = (Case::of(&narrow), Case::of(&wide));
    assert_eq!((narrow.weighted(20).excess_cost(node(9)), wide.weighted(20).excess_cost(node(3))), (0, 20));
    assert_eq!((narrow.model().pressures[0].unavoidable, wide.model().pressures[0].unavoidable), (1, 1));
}

#[test]
fn weighted_forecasts_no_death_for_a_value_with_two_readers() {
    let machine = superscalar(4);
    let tap = |tap: usize| format!("x{} = load; y{tap} = add x{tap} x{}; store y{tap}\n", tap + 1, tap + 1);
    let function = code(&machine, &format!("x0 = load\n{}", (0..6).map(tap).collect::<String>()));
    let case = Case::of(&function);
    let forecast: Vec<_> = (0..6).map(|tap| case.weighted(20).highest_before(0, node(3 * tap + 3))).collect();
    assert_eq!(forecast, [2, 3, 4, 5, 6, 6]);
    assert_eq!(recount(&function, &case.graph.nodes().collect::<Vec<_>>()).into_iter().max(), Some(2));
}

#[test]
fn weighted_charges_for_values_that_only_pass_through() {
    let machine = superscalar(14);
    let through: String = (0..14).map(|index| format!(" t{index}")).collect();
    let (free, crowded) = (code(&machine, &chains(4)), code(&machine, &format!("{}keep{through}", chains(4))));
    assert_eq!(peak(&free, Algorithm::Weighted), 4);
    assert_eq!(peak(&crowded, Algorithm::Weighted), 14 + 1);
    assert_eq!(peak(&crowded, Algorithm::Model), 14 + 4);
}

#[test]
fn unavoidable_pressure_is_free_in_model() {
    let machine = superscalar(2);
    let function = code(&machine, "a = load p; b = load p; p = add p; c = add a b; keep c p");
    let case = Case::of(&function);
    let mut model = case.model();
    assert_eq!((model.pressures[0].limit, model.pressures[0].unavoidable), (2, 3));
    model.issued(node(0));
    assert_eq!((model.pressures[0].current, model.base_cost(node(1))), (2, 0));
    assert_eq!(case.weighted(20).excess_cost(node(1)), 20);
}

#[test]
fn the_model_schedule_seeks_low_pressure_only() {
    let wide = "cpu wide {
        bank R: 32 = r0..r63;
        unit a, b, c;
        class add { use a | b | c; }
        class load { use a | b | c;  latency 3; }
        class store { use a | b | c; }
    }";
    let one_by_one: Vec<_> = (0..8).flat_map(|chain| [chain, 8 + 2 * chain, 9 + 2 * chain]).map(node).collect();
    for machine in [superscalar(2), superscalar(32), machine(wide)] {
        assert_eq!(Case::of(&code(&machine, &wide_chains(8))).model_order(), one_by_one);
    }
}

#[test]
fn up_to_the_peak_model_judges_against_current_pressure() {
    let pressure = SetPressure { limit: 4, unavoidable: 6, current: 4, highest: 6, peak: 10 };
    assert_eq!([pressure.cost(2, 10), pressure.cost(3, 10)], [0, 1]);
}

#[test]
fn after_the_peak_model_assumes_that_it_grows() {
    let pressure = SetPressure { limit: 4, unavoidable: 6, current: 4, highest: 7, peak: 10 };
    assert_eq!(pressure.cost(1, 11), 2);
}

#[test]
fn model_gives_credit_only_for_avoidable_pressure_moved_ahead_of_the_peak() {
    let pressure = SetPressure { limit: 4, unavoidable: 6, current: 8, highest: 9, peak: 10 };
    assert_eq!([pressure.cost(-1, 9), pressure.cost(-1, 10), pressure.cost(-3, 10)], [0, -1, -2]);
}

#[test]
fn zero_cost_is_no_guarantee() {
    let machine = superscalar(2);
    let text = "a = load; b = load; c = load; s = add a b c; t = add s; store t
        w x = load; y z = load; store w x y z";
    let function = code(&machine, text);
    let case = Case::of(&function);
    let mut model = case.model();
    assert_eq!((model.pressures[0].highest, model.base_cost(node(6))), (4, 0));
    model.issued(node(6));
    assert_eq!(model.pressures[0].highest, 5);
    assert_eq!(recount(&function, &[6, 0, 1, 2, 3, 4, 5, 7, 8].map(node)).into_iter().max(), Some(5));
}

#[test]
fn an_excess_register_costs_one_in_model_whatever_memory_costs() {
    let machine = superscalar(2);
    let function = code(&machine, &format!("{}keep t", chains(3)));
    let case = Case::of(&function);
    assert_eq!([4, 20].map(|cycles| case.weighted(cycles).excess_cost(node(3))), [4, 20]);
    assert_eq!(case.model().base_cost(node(3)), 1);

    let at = |cycles, algorithm| Planner::new(&function).unwrap().spill_cost(cycles).plan(Function::ENTRY, algorithm);
    assert_ne!(at(1, Algorithm::Weighted), at(20, Algorithm::Weighted));
    assert_eq!(at(1, Algorithm::Model), at(20, Algorithm::Model));
}

#[test]
fn high_priority_forgives_cost() {
    let candidate = |(index, cost): (usize, i32)| Candidate {
        node: node(index),
        priority: [11, 10, 13, 15][index],
        delay: 1,
        cost,
    };
    let excess = |costs: [i32; 4]| {
        let mut candidates: Vec<_> = costs.into_iter().enumerate().map(candidate).collect();
        forgive(&mut candidates);
        candidates.iter().map(|candidate| candidate.cost).collect::<Vec<_>>()
    };
    assert_eq!(excess([0, 3, 3, 3]), [0, 3, 1, 0]);
    assert_eq!(excess([-2, 3, 3, 3]), [0, 3, 3, 1], "a credit earns nothing, and raises the bar");
}

#[test]
fn the_three_algorithms_give_three_schedules() {
    let machine = superscalar(2);
    let function = code(&machine, &chains(6));
    let loads = |algorithm| plan(&function, algorithm).cycles.into_iter().step_by(3).collect::<Vec<_>>();
    assert_eq!(loads(Algorithm::None), [0, 1, 2, 3, 4, 5]);
    assert_eq!(loads(Algorithm::Weighted), [0, 0, 4, 5, 9, 10]);
    assert_eq!(loads(Algorithm::Model), [0, 1, 2, 3, 4, 6], "the sixth costs 4, of which 3 are forgiven");
    assert_eq!(crate::Options::default().pressure, crate::Pressure::Best);
}

#[test]
fn overlapping_registers_load_one_set_by_their_width() {
    let machine = machine(
        "cpu views {
            bank R: 32 = r0..r7;
            bank D: 64 = d0..d31;
            registers Q = D by 2 as q0..q15;
            registers S = d0..d15 split 2 as s0..s31;
            unit memory;
            class load { use memory; }
        }",
    );
    let function = code(&machine, "s:S = load; d:D = load; q:Q = load; r = load; keep s d q r");
    let case = Case::of(&function);
    let weights: Vec<_> = case.ranges.born.iter().map(|born| &born.0[..case.ranges.sets]).collect();
    assert_eq!(weights, [[0, 1, 1], [0, 2, 0], [0, 4, 0], [1, 0, 0]]);
    assert_eq!(case.limits.0[..3], [8, 64, 32], "the half that S can reach is counted apart too");
}

#[test]
fn preserved_registers_are_free_only_in_a_hot_block() {
    let machine = superscalar(12);
    let mut function = code(&machine, "a = load; loop; n = add n a; jump ?n");
    function.preserved = (4..12).map(crate::RegUnit).collect();
    let planner = Planner::new(&function).unwrap();
    assert_eq!([0, 1].map(|block| planner.limits(BlockId::new(block)).0[0]), [4, 12]);
}

#[test]
fn tracing_changes_no_schedule() {
    let machine = superscalar(6);
    for (seed, algorithm) in (0..150).zip(ALGORITHMS.into_iter().cycle()) {
        let function = code(&machine, &random_block(seed, 40));
        let (traced, choices) = Planner::new(&function).unwrap().trace(Function::ENTRY, algorithm);
        let issued: Vec<_> = choices.iter().filter(|choice| choice.delay == 0).map(|choice| choice.node).collect();
        assert_eq!(traced, plan(&function, algorithm));
        assert_eq!(issued, traced.order);
    }
}

#[test]
fn the_trace_names_the_key_that_decided() {
    let machine = superscalar(2);
    let key = |text, algorithm, index: usize| trace(&code(&machine, text), algorithm)[index].rival.unwrap().1;
    assert_eq!(key("a = add; b = load; keep a b", Algorithm::None, 0), Key::Priority);
    assert_eq!(key("a = add; b = add; keep a b", Algorithm::None, 0), Key::SourceOrder);
    assert_eq!(key("a = add; b = add; keep a b", Algorithm::Model, 0), Key::ModelOrder);
    assert_eq!(key("a = load; store a; b = load; store b; keep t u", Algorithm::Weighted, 1), Key::Cost);

    let choice = trace(&code(&machine, "a = add; b = load; keep a b"), Algorithm::None)[0];
    assert_eq!(choice.to_string(), "cycle 0: issue n1 (cost 0, delay 0), ahead of n0 by Priority");
}

#[test]
fn incremental_pressure_equals_a_full_recount() {
    let machine = superscalar(6);
    for (seed, algorithm) in (0..45).zip(ALGORITHMS.into_iter().cycle()) {
        let function = code(&machine, &random_block(seed, 40));
        let case = Case::of(&function);
        let (mut model, mut live) = (case.model(), Live::new(&case.ranges));
        let (mut issued, mut remaining) = (Vec::new(), case.model_order());
        for node in plan(&function, algorithm).order {
            model.issued(node);
            live.place(node, |_, _| {});
            issued.push(node);
            remaining.retain(|&other| other != node);

            let ahead = recount(&function, &[&issued[..], &remaining].concat()).split_off(issued.len());
            let highest = *ahead.iter().max().unwrap();
            let first = remaining.get(ahead.iter().position(|&pressure| pressure == highest).unwrap());
            let peak = first.and_then(|&node| model.position(node)).unwrap_or(40);
            assert_eq!(live.pressure.0[0], ahead[0], "seed {seed}");
            assert_eq!(model.pressures[0], SetPressure { current: ahead[0], highest, peak, ..model.pressures[0] });
        }
    }
}

#[test]
fn the_incremental_forecast_equals_a_fresh_walk() {
    let machine = superscalar(6);
    for seed in 0..20 {
        let function = code(&machine, &random_block(seed, 40));
        let case = Case::of(&function);
        let (mut weighted, mut live) = (case.weighted(20), Live::new(&case.ranges));
        let mut unplaced: Vec<_> = case.graph.nodes().collect();
        for node in plan(&function, Algorithm::Weighted).order {
            let (mut pressure, mut highest) = (live.pressure.0[0], 0);
            for &other in &unplaced {
                highest = pressure.max(highest);
                assert_eq!(weighted.highest_before(0, other), highest, "seed {seed}");
                pressure += live.changes[other].0[0];
            }
            weighted.issued(node);
            live.place(node, |_, _| {});
            unplaced.retain(|&other| other != node);
        }
    }
}
