//! Instructions scheduled in a second, for Cortex-A8, by the length of their blocks.
//!
//! Each figure includes validating the function, and building the dependence graphs and the liveness that it needs.

use std::sync::LazyLock;

use divan::Bencher;
use divan::counter::ItemsCount;
use pipewright::code::{Function, Inst, Space, Value};
use pipewright::pressure::{Algorithm, Planner};
use pipewright::{Formula, Machine};

const LENGTHS: [usize; 3] = [10, 50, 200];

/// The instructions in each function.
const SIZE: usize = 2000;

static MACHINE: LazyLock<Machine> =
    LazyLock::new(|| pipewright_mdl::compile::shipped("cortex-a8").into_machine().expect("a valid description"));

fn main() {
    divan::main();
}

/// The list scheduler alone, as a compiler with its own allocator would run it.
#[divan::bench(args = LENGTHS)]
fn list(bencher: Bencher, length: usize) {
    plan(bencher, length, Algorithm::None);
}

#[divan::bench(args = LENGTHS)]
fn weighted(bencher: Bencher, length: usize) {
    plan(bencher, length, Algorithm::Weighted);
}

#[divan::bench(args = LENGTHS)]
fn model(bencher: Bencher, length: usize) {
    plan(bencher, length, Algorithm::Model);
}

/// The list scheduler, and then rewriting each block with its cycles and the names of its units.
#[divan::bench(args = LENGTHS)]
fn list_in_place(bencher: Bencher, length: usize) {
    let function = function(length);
    bencher.counter(ItemsCount::new(SIZE)).with_inputs(|| function.clone()).bench_refs(pipewright::list::schedule);
}

fn plan(bencher: Bencher, length: usize, algorithm: Algorithm) {
    let function = function(length);
    bencher.counter(ItemsCount::new(SIZE)).bench(|| {
        let planner = Planner::new(&function).expect("a valid function");
        function.layout().for_each(|block| drop(divan::black_box(planner.plan(block, algorithm))));
    });
}

/// Blocks of `length` instructions: a quarter are loads, a tenth each stores and multiplications, and the rest
/// additions. Operands are drawn from the last 12 results.
fn function(length: usize) -> Function<'static> {
    let machine = &*MACHINE;
    let inst = |mnemonic| {
        let mnemonic = &machine.isa.mnemonics[usize::from(machine.isa.mnemonic(mnemonic).expect("a mnemonic"))];
        Inst::new(machine[mnemonic.forms[0]].class)
    };
    let class = machine.registers.class_named("R").expect("the core registers");
    let mut function = Function::new(machine);
    let (source, destination) = (function.input(class), function.input(class));
    let mut values: Vec<Value> = vec![function.input(class)];
    let mut state = 1u32;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as usize % bound
    };
    for position in 0..SIZE {
        if position > 0 && position % length == 0 {
            function.block();
        }
        let [a, b] = [(); 2].map(|()| values[values.len() - 1 - below(values.len().min(12))]);
        let (result, address) = (function.value(class), Formula::operand(1).plus(4 * below(64) as i64));
        let kind = below(20);
        function.push(match kind {
            0..2 => inst("str").read(a).read(destination).stores(address, 4, Space::Object(0)),
            2..7 => inst("ldr").write(result).read(source).loads(address, 4, Space::Object(1)),
            7..9 => inst("mul").write(result).read(a).read(b),
            _ => inst("add").write(result).read(a).read(b),
        });
        values.extend((kind >= 2).then_some(result));
    }
    function
}
