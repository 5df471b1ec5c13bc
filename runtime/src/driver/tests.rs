use pipewright_mdl::ClassId;

use super::*;
use crate::Pipeline;
use crate::code::{BlockId, Inst, Part};
use crate::fixtures::{code, machine, random_block, random_loop, superscalar, vliw};

const MODES: [Pressure; 4] = [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model];

fn options(pressure: Pressure) -> Options {
    Options { pressure, pipeline: Pipeline::Off, effort: 2, ..Options::default() }
}

fn run<'m>(function: &Function<'m>, pressure: Pressure) -> Schedule<'m> {
    let schedule = schedule(function, &options(pressure)).unwrap_or_else(|error| panic!("{error}\n{function}"));
    assert_eq!(schedule.refused, [], "{function}");
    schedule
}

#[test]
fn every_mode_gives_a_checked_result_and_best_is_the_cheapest() {
    for (seed, machine) in (0..18).zip([superscalar(6), superscalar(16), vliw()].iter().cycle()) {
        let function = code(machine, &if seed % 2 == 0 { random_block(seed, 40) } else { random_loop(seed, 40) });
        let costs = MODES.map(|pressure| run(&function, pressure).cost);
        assert_eq!(costs.iter().min(), Some(&costs[0]), "seed {seed}");
    }
}

#[test]
fn best_is_never_slower_than_code_that_has_its_registers() {
    let machine = superscalar(16);
    for seed in 0..6 {
        let mut tuned = run(&code(&machine, &random_loop(seed, 30)), Pressure::Best).function;
        tuned.values.iter_mut().for_each(|value| value.hint = value.register.take());
        tuned.blocks.iter_mut().for_each(|block| block.cycles = None);
        tuned.blocks.iter_mut().flat_map(|block| &mut block.insts).for_each(|inst| inst.cycle = 0);
        let again = schedule(&tuned, &Options { effort: 0, ..options(Pressure::Best) }).unwrap();
        assert!(Some(again.blocks[1].cycles) <= again.blocks[1].cycles_before, "seed {seed}");
    }
}

#[test]
fn the_same_input_gives_the_same_result() {
    let machine = superscalar(6);
    let function = code(&machine, &random_loop(1, 40));
    assert_eq!(
        run(&function, Pressure::Best).function.to_string(),
        run(&function, Pressure::Best).function.to_string()
    );
}

#[test]
fn the_report_gives_cycles_pressure_and_spills() {
    let machine = superscalar(3);
    let text = "a = load [p+0]; b = load [p+4]; c = load [p+8]; d = add a b; e = add d c; store e [p+0]";
    let schedule = run(&code(&machine, text), Pressure::None);
    assert_eq!(schedule.strategy.to_string(), "none");
    let [block] = &schedule.blocks[..] else { panic!() };
    let [bank] = &block.registers[..] else { panic!() };
    assert_eq!((block.cycles_before, Some(block.cycles)), (Some(7), schedule.function[block.block].cycles));
    assert_eq!((bank.limit, bank.peak_before, bank.peak(), bank.spills, bank.reloads), (3, 4, 3, 1, 1));
    assert_eq!(bank.pressure.len(), 8 + 1);
}

#[test]
fn a_value_that_is_read_before_it_is_written_becomes_an_input() {
    let machine = superscalar(4);
    let mut function = code(&machine, "c = add a b; keep c");
    function.inputs.pop();
    assert_eq!(run(&function, Pressure::Model).function.inputs.len(), 2);
}

#[test]
fn an_empty_function_takes_no_cycles() {
    let machine = superscalar(4);
    for pressure in MODES {
        assert_eq!(run(&Function::new(&machine), pressure).blocks[0].cycles, 0);
    }
}

#[test]
fn a_faulty_lowering_is_refused_and_the_next_candidate_used() {
    struct WrongSlot;
    impl Lowering for WrongSlot {
        fn reload(&self, function: &Function<'_>, to: Part, offset: u32) -> Option<Vec<Inst>> {
            Described.reload(function, to, offset + 64)
        }
    }
    let machine = superscalar(4);
    let chain = |at: usize| format!("a{at} = load [p+{at}00]; b{at} = mul a{at}; store b{at} [p+{at}00]\n");
    let function = code(&machine, &(1..9).map(chain).collect::<String>());
    assert!(schedule_with(&function, &options(Pressure::None), &WrongSlot).unwrap_err().is_internal());
    assert_eq!(schedule_with(&function, &options(Pressure::Best), &WrongSlot).unwrap().frame.spill_bytes, 0);
}

#[test]
fn misuse_is_a_typed_error() {
    let (machine, tiny) =
        (superscalar(4), machine("cpu tiny { bank R: 32 = r0..r1; unit alu; class add { use alu; } }"));
    let error = |spoil: fn(&mut Function<'_>)| {
        let mut function = code(&machine, "b = add a; keep b");
        spoil(&mut function);
        MODES.map(|pressure| schedule(&function, &options(pressure)).unwrap_err())
    };
    let is_malformed = |error: &Error| matches!(error, Error::Malformed { .. });

    let cyclic = error(|function| function[Function::ENTRY].next = Some(Function::ENTRY));
    assert_eq!(cyclic[0], Error::Layout(Function::ENTRY));
    assert!(error(|function| _ = function.push(Inst::new(ClassId(99)))).iter().all(is_malformed));
    assert!(error(|function| _ = function.push(Inst::new(ClassId(0)).read(99.into()))).iter().all(is_malformed));
    assert!(
        error(|function| _ = function.push(Inst::new(ClassId(0)).branches(BlockId::new(9)))).iter().all(is_malformed)
    );
    assert!(matches!(error(|function| _ = function.value(crate::RegClassId(9)))[0], Error::WrongClass(_)));

    for pressure in MODES {
        let crowded = schedule(&code(&tiny, "d = add a b c; keep d"), &options(pressure));
        assert_eq!(crowded.unwrap_err(), Error::TooFewRegisters("R".into()));
    }
}

#[test]
fn where_nothing_can_be_spilled_only_the_crowded_block_keeps_its_order() {
    struct NoSpills;
    impl Lowering for NoSpills {
        fn spill(&self, _: &Function<'_>, _: Part, _: u32) -> Option<Vec<Inst>> {
            None
        }
    }
    let machine = superscalar(4);
    let sums = "x = load p; s = mul s x;".repeat(8);
    let function =
        code(&machine, &format!("{sums} loop; a = load p; s = mul s a; b = load p; p = add p b; jump ?p; keep s"));
    assert_ne!(run(&function, Pressure::None).frame.spill_bytes, 0);
    for pressure in MODES {
        let schedule = schedule_with(&function, &options(pressure), &NoSpills).unwrap();
        assert_eq!((schedule.frame.spill_bytes, &schedule.refused[..]), (0, &[][..]));
        // The loop's two loads overlap, which they do not in the source.
        assert!(Some(schedule.blocks[1].cycles) < schedule.blocks[1].cycles_before, "{}", schedule.function);
        assert!(pressure == Pressure::Best || schedule.strategy.algorithm.is_some());
    }
}
