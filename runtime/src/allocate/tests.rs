use pipewright_mdl::{Formula, Machine, RegSet, RegUnit};

use super::{allocate, coalesce};
use crate::check::check;
use crate::code::{BlockId, Flow, Function, Inst, Operand, Origin, Part, Reason, Role, Value};
use crate::fixtures::{code, machine, random_block, random_loop, superscalar};
use crate::{Described, Error, Frame};

/// The frame of an allocated function, and the instructions that it got.
#[derive(Debug)]
struct Allocation {
    frame: Frame,
    spills: usize,
    reloads: usize,
    copies: usize,
}

/// Four words that make two pairs, two of them predicates, and a flag that can be neither copied nor spilled.
fn overlapping() -> Machine {
    machine(
        "cpu overlapping {
            bank R: 32 = r0..r3;
            bank Flag: 1 = Z;
            registers Pair = R by 2;
            registers Pred = r0, r1;
            unit alu;
            class add   { use alu;  provides copy for R; }
            class load  { use alu;  provides reload for R; }
            class store { use alu;  provides spill for R; }
        }",
    )
}

/// `source` with its registers, once the checker has passed it.
fn allocated<'m>(source: &Function<'m>) -> (Function<'m>, Allocation) {
    let mut function = source.clone();
    let frame = allocate(&mut function, &Described).unwrap();
    let count = |reason| function.insts().filter(|inst| inst.origin == Origin::Added(reason)).count();
    let [spills, reloads, copies] = [Reason::Spill, Reason::Reload, Reason::Copy].map(count);
    check(source, &function).unwrap_or_else(|violation| panic!("{violation}\n{source}\n{function}"));
    (function, Allocation { frame, spills, reloads, copies })
}

fn coalesced<'m>(source: &Function<'m>) -> Function<'m> {
    let mut function = source.clone();
    coalesce(&mut function);
    check(source, &function).unwrap_or_else(|violation| panic!("{violation}\n{source}\n{function}"));
    function
}

/// Like [`code`], where an `add` of one operand is a copy, and one of none a constant.
fn with_copies<'m>(machine: &'m Machine, text: &str) -> Function<'m> {
    let mut function = code(machine, text);
    let add = machine.class_named("add").unwrap();
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts).filter(|inst| inst.class == add) {
        match inst.operands.len() {
            1 => inst.results.push((0, Formula::constant(7))),
            2 => inst.results.push((1, Formula::operand(0))),
            _ => {}
        }
    }
    function
}

fn copy(machine: &Machine, to: Part, from: Part) -> Inst {
    let mut copy = Inst::new(machine.class_named("add").unwrap()).computes(0, Formula::operand(1));
    copy.operands.extend([Operand::new(to, Role::Write), Operand::new(from, Role::Read)]);
    copy
}

fn added(function: &Function<'_>, block: usize, reason: Reason) -> usize {
    function[BlockId::new(block)].insts.iter().filter(|inst| inst.origin == Origin::Added(reason)).count()
}

/// The first unit of each operand of the instruction at `position`.
fn units(function: &Function<'_>, position: usize) -> Vec<usize> {
    let operands = &function.insts().nth(position).unwrap().operands;
    operands.iter().map(|operand| function.register(operand.part).unwrap().first.index()).collect()
}

#[test]
fn what_is_needed_last_is_spilled() {
    let machine = superscalar(3);
    let text = "a = mul n; b = mul a; c = mul b; d = mul c; e = mul c d; f = mul e b; g = mul f a; keep g";
    let (function, allocation) = allocated(&code(&machine, text));
    assert_eq!((allocation.spills, allocation.reloads, allocation.frame.spill_bytes), (1, 1, 4));
    assert_eq!(function.insts().nth(1).unwrap().origin, Origin::Added(Reason::Spill));
}

#[test]
fn a_constant_is_computed_again() {
    let machine = superscalar(2);
    let text = "k = add; a = mul k; b = mul a; c = mul a b; d = mul c k; keep d";
    let (function, allocation) = allocated(&with_copies(&machine, text));
    let constants = function.insts().filter(|inst| inst.operands.len() == 1).count();
    assert_eq!((constants, allocation.spills, allocation.reloads), (2, 0, 0));
}

#[test]
fn what_only_lives_through_a_loop_is_spilled_outside_it() {
    let machine = superscalar(3);
    let text = "far = mul n; loop; a = mul n; b = mul n; n = mul a b n; jump ?n; r = mul far; keep r";
    let (function, allocation) = allocated(&code(&machine, text));
    assert_eq!((allocation.spills, allocation.reloads), (1, 1));
    assert_eq!((added(&function, 0, Reason::Spill), added(&function, 2, Reason::Reload)), (1, 1));
}

#[test]
fn an_invariant_is_stored_before_the_loop_that_reloads_it() {
    let machine = superscalar(3);
    let text = "k = mul n; loop; a = mul n; b = mul n; n = mul a b n; n = mul n k; jump ?n";
    let (function, _) = allocated(&code(&machine, text));
    let counts = [(0, Reason::Spill), (1, Reason::Spill), (1, Reason::Reload)];
    assert_eq!(counts.map(|(block, reason)| added(&function, block, reason)), [1, 0, 1]);
}

#[test]
fn pairs_are_aligned_and_words_fill_the_rest() {
    let machine = overlapping();
    let (function, allocation) = allocated(&code(&machine, "a = load; p:Pair = load; b = load; store a p b"));
    let [a, pair, b] = units(&function, 3)[..] else { panic!("{function}") };
    assert_eq!((pair % 2, a / 2, allocation.spills + allocation.copies), (0, b / 2, 0));
}

#[test]
fn a_narrow_class_is_relieved_by_copies_before_memory() {
    let machine = overlapping();
    let mut source = code(&machine, "a = load p; b = load p; c = load p; store ?a; store ?b; store ?c");
    let guards = source.blocks[0].insts.iter_mut().flat_map(|inst| &mut inst.operands);
    guards
        .filter(|operand| operand.role == Role::Guard)
        .for_each(|guard| guard.class = machine.registers.class_named("Pred"));
    let (function, allocation) = allocated(&source);
    assert_eq!((allocation.copies, allocation.spills), (1, 0), "{function}");
    assert!(
        function.insts().filter(|inst| inst.guard.is_some()).all(|inst| function
            .register(inst.operands[0].part)
            .unwrap()
            .first
            .index()
            < 2)
    );
}

#[test]
fn a_class_that_cannot_be_spilled_is_named() {
    let machine = overlapping();
    let mut function = code(&machine, "x:Flag = load p; y:Flag = load p; store x; store y");
    assert_eq!(allocate(&mut function, &Described), Err(Error::TooFewRegisters("Flag".into())));
}

#[test]
fn an_early_result_avoids_an_input_that_dies() {
    let machine = superscalar(2);
    let mut source = code(&machine, "k = mul n; a = mul k; b = mul a; c = mul b k; keep c");
    assert_eq!(allocated(&source).1.spills, 0);
    source.blocks[0].insts[2].operands[1].is_early = true;
    assert_eq!(allocated(&source).1.spills, 1);
}

#[test]
fn a_value_crosses_a_call_in_a_preserved_register_and_others_need_no_save() {
    let machine = superscalar(4);
    let mut source = code(&machine, "a = mul; store; b = mul a; c = mul b; keep c");
    source.preserved = [2, 3].map(RegUnit).into_iter().collect();
    assert_eq!(allocated(&source).1.frame.saved, RegSet::EMPTY);
    source.blocks[0].insts[1].flow = Flow::Call(Box::new(source.allocatable - source.preserved));
    let (_, allocation) = allocated(&source);
    assert_eq!((allocation.frame.saved.len(), allocation.spills), (1, 0));
}

#[test]
fn independent_chains_get_registers_of_their_own() {
    let machine = superscalar(8);
    let (function, _) = allocated(&code(&machine, "a = load; store a; b = load; store b; c = load; store c"));
    let [a, b, c] = [0, 2, 4].map(|position| units(&function, position));
    assert!(a != b && b != c && a != c, "{function}");
}

#[test]
fn a_copy_to_a_machine_register_vanishes_even_if_its_source_is_read_later() {
    let machine = superscalar(4);
    let mut source = with_copies(&machine, "a = mul; result = add a; store a; keep result");
    source[Value::new(1)].register = Some(RegUnit(2));
    let (function, _) = allocated(&source);
    assert_eq!((function.insts().count(), units(&function, 0)), (2, vec![2]));
}

#[test]
fn a_copy_stays_only_if_its_ends_differ_while_both_are_live() {
    let machine = superscalar(8);
    let count = |text| coalesced(&with_copies(&machine, text)).insts().count();
    assert_eq!(count("b = add a; c = add b; d = mul a b c; keep d"), 1);
    assert_eq!(count("b = add a; a = mul a; d = mul a b; keep d"), 3);
    assert_eq!(count("loop; next = mul n; n = add next; jump ?n"), 2);
    assert_eq!(count("loop; next = mul n; store n; n = add next; jump ?n"), 4);
}

#[test]
fn words_become_the_halves_of_a_pair() {
    let machine = overlapping();
    let mut source = code(&machine, "low = load; high = load");
    let pair = source.value(machine.registers.class_named("Pair").unwrap());
    for lane in 0..2 {
        source.push(copy(&machine, Part { value: pair, lane, lanes: 1 }, source.whole(Value::new(lane.into()))));
    }
    source.output(pair);
    let (function, _) = allocated(&coalesced(&source));
    assert_eq!((function.insts().count(), units(&function, 0)[0] + 1), (2, units(&function, 1)[0]));
}

#[test]
fn random_code_keeps_its_meaning_with_any_number_of_registers() {
    for seed in 0..60 {
        let machine = superscalar(6 + seed as usize % 6);
        let text = if seed % 2 == 0 {
            random_block(seed, 80)
        } else {
            format!("v0 = mul; v1 = mul; {}", random_block(seed, 30))
        };
        allocated(&code(&machine, &text));
        allocated(&code(&superscalar(12), &random_loop(seed, 12)));
    }
}

/// `count` words that all have to be on side A, of two sides with four registers each, and that are all live in a loop.
fn crowded_side(count: usize) -> Allocation {
    let machine = machine(
        "cpu clustered {
            sides s = A | B;
            bank R[s]: 32 = a0..a3 | b0..b3;
            unit alu;
            class add   { use alu;  provides copy; }
            class jump  { use alu; }
            class load  { use alu;  provides reload; }
            class store { use alu;  provides spill; }
        }",
    );
    let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let loads = each(|index| format!("v{index} = load [p+{}];", 4 * index));
    let sums = each(|index| format!("v{index} = add v{index} p;"));
    let stores = each(|index| format!("store v{index} [p+{}];", 4 * index));
    let mut source = code(&machine, &format!("{loads} loop; {sums} jump ?v0; {stores}"));
    for info in &mut source.values {
        info.class = machine.registers.class_named("RA").unwrap();
    }
    allocated(&source).1
}

#[test]
fn a_full_side_spills_to_the_other_and_then_to_memory() {
    let fitting = crowded_side(5);
    assert!(fitting.frame.spill_bytes == 0 && fitting.copies > 0, "{fitting:?}");
    assert!(crowded_side(9).spills > 0);
}
