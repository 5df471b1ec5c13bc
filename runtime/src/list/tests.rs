use super::*;
use crate::check::{Fault, check};
use crate::fixtures::{code, machine, random_block, random_loop, superscalar, vliw};

const LOOP: BlockId = BlockId::from_raw_unchecked(1);

const DOT_PRODUCT: &str = "loop
    a = load [p++]; b = load [q++]; c = mul a b; sum = add sum c; n = add n; jump ?n
    keep sum";

/// `source`, scheduled and checked.
fn scheduled<'m>(source: &Function<'m>) -> Function<'m> {
    let mut result = source.clone();
    schedule(&mut result).unwrap();
    check(source, &result).unwrap_or_else(|violation| panic!("{violation}\n{source}\n{result}"));
    result
}

/// The cycle of each instruction of `block`, in the order of the source.
fn cycles(function: &Function<'_>, block: BlockId) -> Vec<u32> {
    let mut insts: Vec<_> = function[block].insts.iter().collect();
    insts.sort_by_key(|inst| if let crate::code::Origin::Source(id) = inst.origin { Some(id) } else { None });
    insts.iter().map(|inst| inst.cycle).collect()
}

#[test]
fn candidates_rank_by_cost_plus_delay_and_then_by_delay() {
    let mut candidates = [('A', 1, 0), ('B', 0, 1), ('C', 2, 0), ('D', 0, 0)];
    candidates.sort_by_key(|&(_, cost, delay)| rank::Rank::default().costing(cost, delay));
    assert_eq!(candidates.map(|candidate| candidate.0), ['D', 'A', 'B', 'C']);
}

#[test]
fn the_longest_path_goes_first() {
    let machine = superscalar(8);
    let function = code(&machine, "a = load; b = load; c = mul b; d = add a c; keep d");
    assert_eq!(cycles(&scheduled(&function), Function::ENTRY), [1, 0, 3, 7]);
}

#[test]
fn look_ahead_leaves_the_only_multiplier_to_the_multiply() {
    let machine = superscalar(8);
    let function = code(&machine, "a = add; b = mul; c = load a; d = add c; e = add d; keep b e");
    let result = scheduled(&function);
    assert_eq!(cycles(&result, Function::ENTRY)[..2], [0, 0]);
    assert_eq!(result[Function::ENTRY].insts[0].class, machine.class_named("mul").unwrap());
}

#[test]
fn an_open_choice_of_unit_is_settled_afterwards() {
    let machine = machine("cpu open { exposed; unit x, y; class either { use x | y; } class only { use x; } }");
    let result = scheduled(&code(&machine, "either; only"));
    assert_eq!(result.insts().map(|inst| (inst.cycle, inst.alternative)).collect::<Vec<_>>(), [(0, 1), (0, 0)]);
}

#[test]
fn a_branch_has_five_delay_slots_and_need_not_come_last() {
    let machine = vliw();
    let result = scheduled(&code(&machine, DOT_PRODUCT));
    assert_eq!(cycles(&result, LOOP), [0, 0, 5, 7, 0, 2]);
    assert_eq!(result[LOOP].cycles, Some(8));
}

#[test]
fn a_read_four_cycles_after_a_load_sees_the_old_value() {
    let machine = vliw();
    let source = code(&machine, "a = load [p+0]; b = mul a; c = add b; keep c");
    let mut result = scheduled(&source);
    assert_eq!(cycles(&result, Function::ENTRY), [0, 5, 7]);
    result[Function::ENTRY].insts[1].cycle = 4;
    let fault = check(&source, &result).unwrap_err().fault;
    assert!(matches!(fault, Fault::WrongValue(_) | Fault::Interruptible(..)), "{fault}");
}

#[test]
fn a_shadow_is_at_its_fixed_distance_or_its_instruction_is_moved() {
    // The load may overwrite `a` only once the two slow readers are done, which share the one multiplier.
    let machine = machine(
        "cpu shadows {
            exposed;
            bank R: 32 = r0..r7;
            unit multiplier, memory;
            class mul  { use multiplier*6; }
            class load { use memory;  latency 5; }
        }",
    );
    let function = code(&machine, "b = mul a; c = mul a; a = load; keep a b c");
    let graph = Graph::unrolled(&function, &function[Function::ENTRY].insts, 1, Mode::Pipelined);
    let [pair] = *graph.shadows() else { panic!("{:?}", graph.shadows()) };
    assert_eq!((pair.lead.index(), pair.distance), (2, 4));

    let timetable = Scheduler::new(&graph).complete(&mut CriticalPath);
    assert_eq!(timetable.cycles, [0, 6, 2, 6]);
    // Dependences alone do not foresee the busy unit.
    let limits = Limits { misses: 0, last_cycle: u32::MAX, work: u64::MAX };
    assert_eq!(Scheduler::new(&graph).limit(limits).run(&mut CriticalPath).err(), Some(Failure::Misses));
}

#[test]
fn keeping_the_order_waits_for_each_instruction_in_turn() {
    let machine = superscalar(8);
    let mut function = code(&machine, "a = load; b = add a; c = load; d = load; keep b c d");
    time_function(&mut function).unwrap();
    assert_eq!(cycles(&function, Function::ENTRY), [0, 3, 3, 4]);
}

#[test]
fn random_code_passes_the_checker() {
    for (seed, machine) in (0..60).zip([superscalar(8), vliw()].iter().cycle()) {
        scheduled(&code(machine, &random_block(seed, 50)));
        scheduled(&code(machine, &random_loop(seed, seed as usize)));
    }
}
