//! A client that misuses the library gets a typed error, in every mode.

use std::sync::LazyLock;

use pipewright::code::{BlockId, Flow, Function, Inst, Operand, Part, Role, Space, Value, Variant};
use pipewright::{ClassId, Error, Formula, Machine, Options, PortId, Pressure, RegClassId, RegSet, RegUnit};

static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let text = "cpu toy {
        bank R: 32 = r0..r3;  bank F: 32 = f0..f3;  unit alu;
        class add { use alu;  provides copy, spill, reload, branch, arithmetic; }
    }";
    pipewright_mdl::compile::text("toy.mdl", text).into_machine().unwrap()
});

fn class(name: &str) -> RegClassId {
    MACHINE.registers.class_named(name).unwrap()
}

fn add() -> Inst {
    Inst::new(MACHINE.class_named("add").unwrap())
}

/// The error for `sum = add word`, once `spoil` has been at it. It is the same in every mode.
#[track_caller]
fn error(spoil: impl Fn(&mut Function<'_>, Value)) -> Error {
    let mut function = Function::new(&MACHINE);
    let (word, sum) = (function.input(class("R")), function.value(class("R")));
    function.push(add().write(sum).read(word));
    function.output(sum);
    spoil(&mut function, word);
    let errors = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model].map(|pressure| {
        let mut options = Options::default();
        (options.pressure, options.effort) = (pressure, 0);
        pipewright::schedule(&function, &options).map(|schedule| schedule.function.to_string()).unwrap_err()
    });
    assert!(errors.iter().all(|error| *error == errors[0] && !error.is_internal()), "{errors:?}");
    errors[0].clone()
}

#[test]
fn blocks_that_form_a_cycle_or_lead_nowhere() {
    for next in [Function::ENTRY, BlockId::new(9)] {
        assert_eq!(error(|function, _| function[Function::ENTRY].next = Some(next)), Error::Layout(Function::ENTRY));
    }
    assert_eq!(error(|function, _| function.blocks.clear()), Error::Layout(Function::ENTRY));
}

#[test]
fn an_instruction_with_an_id_out_of_range() {
    fn changed(word: Value, change: fn(&mut Inst)) -> Inst {
        let mut inst = add().read(word);
        change(&mut inst);
        inst
    }
    fn variant(class: u16, constraint: u16) -> Option<std::sync::Arc<[Variant]>> {
        Some([Variant::new(ClassId(class), [(PortId::DEFAULT, Some(RegClassId(constraint)))])].into())
    }
    let insts: [fn(Value) -> Inst; 13] = [
        |_| Inst::new(ClassId(99)),
        |_| add().read(99.into()),
        |_| add().branches(BlockId::new(9)),
        |word| add().write(word).computes(0, Formula::operand(7)),
        |word| add().read(word).computes(7, Formula::constant(1)),
        |word| add().read(word).loads(Formula::operand(7), 4, Space::Any),
        |word| add().write(word).computes(0, Formula { steps: Vec::new().into() }),
        |word| changed(word, |inst| inst.operands[0].class = Some(RegClassId(99))),
        |word| changed(word, |inst| inst.operands[0].part = Part { lane: 1, lanes: 1, ..inst.operands[0].part }),
        |word| changed(word, |inst| inst.variants = variant(99, 0)),
        |word| changed(word, |inst| inst.variants = variant(0, 99)),
        |word| changed(word, |inst| (inst.variants, inst.variant) = (variant(0, 0), 9)),
        |word| changed(word, |inst| inst.variants = Some([].into())),
    ];
    for (position, inst) in insts.into_iter().enumerate() {
        let error = error(|function, word| _ = function.push(inst(word)));
        assert!(matches!(error, Error::Malformed { .. }), "{position}: {error}");
    }
}

#[test]
fn an_instruction_that_contradicts_itself_or_its_place() {
    let is_malformed = |error: Error| matches!(error, Error::Malformed { .. });
    assert!(is_malformed(error(|function, word| _ = function.push(add().when(word).when(word)))));
    assert!(is_malformed(error(|function, _| function[Function::ENTRY].insts[0].flow = Flow::LoopEnd)));
    assert!(is_malformed(error(|function, _| {
        function.push(add().branches(Function::ENTRY));
        function.push(add());
    })));
}

#[test]
fn a_value_of_the_wrong_class() {
    let is_wrong = |error: Error| matches!(error, Error::WrongClass(_));
    assert!(is_wrong(error(|function, _| _ = function.value(RegClassId(99)))));
    assert!(is_wrong(error(|function, _| function.output(99.into()))));
    assert!(is_wrong(error(|function, _| _ = function.fixed(class("R"), RegUnit(200)))));
    assert!(is_wrong(error(|function, word| function[word].root = 99.into())));
    assert!(is_wrong(error(|function, word| function[word].lanes = 5)));
    assert!(is_wrong(error(|function, word| {
        let (mut inst, mut operand) = (add(), Operand::new(function.whole(word), Role::Read));
        operand.class = Some(class("F"));
        inst.operands.push(operand);
        function.push(inst);
    })));
}

#[test]
fn too_few_registers() {
    let too_few = Error::TooFewRegisters("R".into());
    assert_eq!(error(|function, _| function.allocatable = RegSet::EMPTY), too_few);
    let crowded = error(|function, word| {
        let values = [(); 5].map(|()| function.value(class("R")));
        values.iter().for_each(|&value| _ = function.push(add().write(value).read(word)));
        function.push(values.into_iter().fold(add().write(word), Inst::read));
    });
    assert_eq!(crowded, too_few);
}
