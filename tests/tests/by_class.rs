//! Instructions that a client builds by class, without naming their operands.

use pipewright::code::{Function, Inst};
use pipewright::{Machine, Options, Target, schedule};
use pipewright_mdl::compile;
use pipewright_targets::c674x::{Class, Port, RegClass};
use pipewright_targets::{C674x, CortexA8};

/// The cycle and the registers of each instruction of the input, in its order.
fn placed(function: &Function<'_>) -> Vec<(u32, Vec<String>)> {
    let schedule = schedule(function, &Options::default()).unwrap();
    assert_eq!(schedule.refused, []);
    let result = &schedule.function;
    let mut insts: Vec<&Inst> = result.insts().filter(|inst| inst.source().is_some()).collect();
    insts.sort_by_key(|inst| inst.source());
    let names = |inst: &Inst| inst.operands.iter().map(|it| result.register_name(it.part).unwrap().into()).collect();
    insts.into_iter().map(|inst| (inst.cycle, names(inst))).collect()
}

fn sides(registers: &[String]) -> String {
    registers.iter().map(|name| &name[..1]).collect()
}

#[test]
fn operands_get_the_timing_and_the_side_of_their_class() {
    for names_result in [false, true] {
        let mut function = Function::new(C674x::machine());
        let [p, q] = [(); 2].map(|()| function.input(RegClass::R));
        let x = function.value(RegClass::R);
        let load = Inst::new(Class::Load2).loads_from(p, 0, 4).write(x);
        function.push(if names_result { load.named(Port::D) } else { load });
        let square = function.define(RegClass::R, Inst::new(Class::SingleMultiply2).reads([x, x]));
        let moved = function.define(RegClass::R, Inst::new(Class::Move1Cross).read(square));
        function.push(Inst::new(Class::Store2Far).stores_to(q, 0, 4).read(moved));
        let found: Vec<_> = placed(&function).iter().map(|(cycle, registers)| (*cycle, sides(registers))).collect();
        assert_eq!(found, [(0, "BB"), (5, "BBB"), (10, "BA"), (11, "BA")].map(|(cycle, sides)| (cycle, sides.into())));
    }
}

#[test]
fn either_source_may_cross_if_the_class_allows_it() {
    for class in [Class::Add1Cross, Class::Multiply321Cross] {
        let mut function = Function::new(C674x::machine());
        let near = function.input(RegClass::R);
        let far = function.define(RegClass::R, Inst::new(Class::Zero2));
        let sum = function.define(RegClass::R, Inst::new(class).reads([far, near]));
        function.output(sum);
        assert_eq!(sides(&placed(&function)[1].1), "BAA");
    }
}

#[test]
fn a_predicate_gets_a_register_that_can_be_one() {
    let mut function = Function::new(C674x::machine());
    let [x, y] = [(); 2].map(|()| function.input(RegClass::R));
    let test = function.define(RegClass::R, Inst::new(Class::Compare2).reads([x, y]));
    function.push(Inst::new(Class::Store2).read(x).stores_to(y, 0, 4).when(test));
    for taken in ["B0", "B1"] {
        let unit = C674x::machine().registers.named(taken).unwrap().first;
        function.allocatable = function.allocatable - [unit].into_iter().collect();
    }
    assert_eq!(placed(&function)[1].1[2], "B2");
}

#[test]
fn classes_that_no_register_suits_are_the_clients_mistake() {
    let mut function = Function::new(C674x::machine());
    let x = function.define(RegClass::R, Inst::new(Class::Zero2));
    let y = function.define(RegClass::R, Inst::new(Class::Add1).reads([x, x]));
    function.output(y);
    let error = schedule(&function, &Options::default()).unwrap_err();
    assert!(!error.is_internal(), "{error}");
}

/// The cycles from an instruction of the class `first` to one of `second` that reads its result.
fn gap(machine: &Machine, first: &str, second: &str) -> u32 {
    let (mut function, class) = (Function::new(machine), machine.registers.class_named("R").unwrap());
    let mut value = function.input(class);
    for name in [first, second] {
        value = function.define(class, Inst::new(machine.class_named(name).unwrap()).reads([value, value]));
    }
    function.output(value);
    placed(&function)[1].0
}

#[test]
fn a_class_without_instructions_allows_for_each_of_its_operands() {
    for pipeline in ["exposed", "interlocked"] {
        let text = format!(
            "cpu toy {{ {pipeline};  bank R: 32 = r0..r7;  unit alu;
                class add {{ use alu; }}  class multiply {{ use alu;  write d@3; }} }}"
        );
        assert_eq!(gap(&compile::text("toy.mdl", &text).into_machine().unwrap(), "multiply", "add"), 4);
    }
}

#[test]
fn an_interlocked_core_gives_the_latency_of_the_instruction() {
    let machine = CortexA8::machine();
    let form = &machine[machine.isa.mnemonics[usize::from(machine.isa.mnemonic("mul").unwrap())].forms[0]];
    let [result, source] = [0, 1].map(|field| (form.class, form.fields[field].port));
    let name = &machine[form.class].name;
    assert_eq!(gap(machine, name, name), machine.latency(result, source));
}
