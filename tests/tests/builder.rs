//! The ways in which a client builds a function and reads the result.

use pipewright::code::{BlockId, Function, Inst};
use pipewright::{Error, Operator, Options, Target, schedule};

pipewright::machine!(
    text = "cpu toy {
        exposed;
        bank R: 32 = r0..r7;
        unit alu, memory, sequencer;
        class add  { use alu;  provides copy, arithmetic; }
        class load { use memory;  latency 3; }
        class jump { use sequencer;  provides branch; }
    }"
);
use toy::Class;
use toy::RegClass::R;

#[test]
fn a_branch_can_name_a_block_that_comes_later() {
    let mut function = Function::new(Toy::machine());
    let (x, join) = (function.input(R), function.later_block());
    function.push(Inst::new(Class::Jump).branches(join).unless(x));
    let skipped = function.block();
    function.push(Inst::new(Class::Load).write(x).loads_from(x, 0, 4));
    assert!(matches!(schedule(&function, &Options::default()), Err(Error::Malformed { .. })));

    function.start(join);
    let twice = function.define(R, Inst::new(Class::Add).reads([x, x]));
    function.output(twice);
    let result = schedule(&function, &Options::default()).unwrap().function;
    assert_eq!(Vec::from_iter(result.layout()), [Function::ENTRY, skipped, join]);
    assert_eq!(Vec::from_iter(result[skipped].packets().map(<[Inst]>::len)), [1, 0, 0]);

    for misplaced in [skipped, join, BlockId::new(9)] {
        let mut function = function.clone();
        function.start(misplaced);
        assert!(matches!(schedule(&function, &Options::default()), Err(Error::Layout(_))));
    }
}

#[test]
fn a_loop_that_counts_up_is_pipelined() {
    let mut function = Function::new(Toy::machine());
    let ([p, n], [i, more]) = ([(); 2].map(|()| function.input(R)), [(); 2].map(|()| function.value(R)));
    function.push(Inst::new(Class::Add).sets(i, 0));
    let body = function.block();
    let x = function.define(R, Inst::new(Class::Load).loads_from(p, 0, 4));
    let y = function.define(R, Inst::new(Class::Load).loads_from(x, 0, 4));
    function.push(Inst::new(Class::Add).adds(p, p, 4));
    function.push(Inst::new(Class::Add).adds(i, i, 1));
    function.push(Inst::new(Class::Add).applies(more, i, Operator::Less, n));
    function.push(Inst::new(Class::Jump).branches(body).when(more));
    function.block();
    function.output(y);
    let outcome = schedule(&function, &Options::default()).unwrap().loops.remove(0).outcome;
    assert!(outcome.as_ref().is_ok_and(|overlap| overlap.interval <= 3 * overlap.iterations), "{outcome:?}");
}
