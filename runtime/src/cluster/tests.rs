use pipewright_mdl::{Formula, Machine, PortId, RegUnit};

use super::{Effort, assign};
use crate::analysis::Cfg;
use crate::check::check;
use crate::code::{Function, Origin, Reason, Value, Variant};
use crate::fixtures::{code, machine, random_block};
use crate::{Described, Options, schedule};

const SEARCH: Effort = Effort { sweeps: 600, ..Effort::BALANCE };

/// One unit on each side, and one cross path into each. Memory serves both.
fn clustered() -> Machine {
    machine(
        "cpu clustered {
            exposed;
            sides s = A | B;
            bank R[s]: 32 = a0..a7 | b0..b7;
            unit alu[s], path[s], mover, memory;
            class add      { use mover;  provides copy; }
            class mul[s]   { use alu[s]; }
            class cross[s] { use alu[s] + path[s]; }
            class jump     { use mover; }
            class load     { use memory;  latency 2, base = 1;  provides reload; }
            class store    { use memory;  provides spill; }
        }",
    )
}

/// Like [`code`], where a `mul` runs on either side, and its first operand alone can cross.
fn sided<'m>(machine: &'m Machine, text: &str) -> Function<'m> {
    let mut function = code(machine, &text.replace("mul", "mulA"));
    let sides = ["RA", "RB"].map(|name| machine.registers.class_named(name));
    for inst in function.blocks[0].insts.iter_mut().filter(|inst| machine[inst.class].name == "mulA") {
        let variant = |(name, side, first): (&str, usize, usize)| {
            let operand = |position| (PortId::DEFAULT, sides[if position == 0 { first } else { side }]);
            Variant::new(machine.class_named(name).unwrap(), (0..inst.operands.len()).map(operand))
        };
        inst.variants = Some([("mulA", 0, 0), ("mulB", 1, 1), ("crossA", 0, 1), ("crossB", 1, 0)].map(variant).into());
    }
    function
}

fn assigned<'m>(source: &Function<'m>, effort: Effort) -> Function<'m> {
    let mut function = source.clone();
    assign(&mut function, &Described, effort).unwrap();
    check(source, &function).unwrap_or_else(|violation| panic!("{violation}\n{function}"));
    function
}

fn classes<'m>(function: &Function<'m>) -> Vec<&'m str> {
    let mut names: Vec<_> = function.insts().map(|inst| &*function.machine[inst.class].name).collect();
    names.sort_unstable();
    names
}

#[test]
fn independent_chains_take_a_side_each() {
    let machine = clustered();
    let source =
        sided(&machine, "b = mul a a; c = mul b b; d = mul c c; y = mul x x; z = mul y y; w = mul z z; keep d w");
    let function = assigned(&source, SEARCH);
    assert_eq!(classes(&function), ["mulA", "mulA", "mulA", "mulB", "mulB", "mulB"]);
    assert_eq!(function.insts().map(|inst| inst.cycle).max(), Some(2));
}

#[test]
fn an_operand_that_cannot_cross_is_copied_once() {
    let machine = clustered();
    let mut source = sided(&machine, "y = mul x x; z = mul y x; keep z");
    for (value, name) in ["RA", "RB", "RB"].into_iter().enumerate() {
        source[Value::new(value)].class = machine.registers.class_named(name).unwrap();
    }
    let function = assigned(&source, SEARCH);
    assert_eq!(function.insts().filter(|inst| inst.origin == Origin::Added(Reason::Crossing)).count(), 1);
}

#[test]
fn an_argument_stays_on_the_side_of_its_register() {
    let machine = clustered();
    let mut source = sided(&machine, "x = add argument; y = mul x x; keep y");
    source.blocks[0].insts[0].results.push((1, Formula::operand(0)));
    source[Value::new(0)].register = Some(RegUnit(12));
    source.inputs.clear();
    assert_eq!(classes(&schedule(&source, &Options::default()).unwrap().function), ["mulB"]);
}

#[test]
fn more_values_than_one_side_holds_need_no_spill() {
    let machine = clustered();
    let loads: String = (0..12).map(|index| format!("v{index} = load [p+0]; store p [p+0];")).collect();
    let sums: String = (1..12).map(|index| format!("v{index} = mul v{} v{index} last;", index - 1)).collect();
    let source = sided(&machine, &format!("{loads} last = load [p+0]; {sums} keep v11"));
    let schedule = schedule(&source, &Options { effort: 20, ..Options::default() }).unwrap();
    assert_eq!((schedule.frame.spill_bytes, schedule.refused), (0, Vec::new()));
}

#[test]
fn a_block_of_several_windows_keeps_its_meaning() {
    let machine = clustered();
    assigned(&sided(&machine, &random_block(1, 2 * super::WINDOW + 100)), Effort::BALANCE);
}

#[test]
fn moves_go_to_the_hot_block_and_a_long_function_has_a_budget() {
    let machine = clustered();
    let chain = "a = mul a a;".repeat(100);
    let shares = |text: &str| {
        let function = sided(&machine, text);
        let searches: Vec<_> = Effort::searches(&function, 100).collect();
        (searches.len(), searches[0].share_out(&function, &Cfg::of(&function)).raw)
    };
    assert_eq!(shares(&chain), (3, vec![1500]));
    assert_eq!(shares(&chain.repeat(100)), (1, vec![180]));
    assert_eq!(shares("a = mul a a").1, [Effort::BALANCE.sweeps]);
    assert_eq!(shares(&format!("{chain} loop; {chain} jump ?a")).1[..2], [187, 1500]);
}
