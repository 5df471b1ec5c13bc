//! The cost of a hazard query: `cargo bench -p pipewright-tests --bench hazards`.
//!
//! Each sample is a stream of random classes, with the next cycle at one step in four. A million items a second is a
//! microsecond a step.

use divan::counter::ItemsCount;
use divan::{Bencher, black_box};
use pipewright::{ClassId, Machine};

const CORES: [&str; 4] = ["cortex-a8", "cortex-a9", "c64x+", "c674x"];
/// Too many for a branch predictor to learn.
const STEPS: usize = 100_000;
/// Few enough to stay in the cache, as a scheduler's one state does.
const STATES: usize = 128;

fn main() {
    divan::main();
}

/// A class to try, or `None` for the next cycle.
fn stream(machine: &Machine) -> Vec<Option<ClassId>> {
    let mut seed = 1_u64;
    let mut below = move |bound: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % bound
    };
    (0..STEPS).map(|_| (below(4) != 0).then(|| ClassId(below(machine.classes.len()) as u16))).collect()
}

/// Issues each class if it fits.
#[divan::bench(args = CORES)]
fn step(bencher: Bencher<'_, '_>, core: &str) {
    let machine = pipewright_targets::named(core).unwrap();
    let (automata, stream) = (&machine.automata, stream(machine));
    bencher.counter(ItemsCount::new(STEPS)).bench_local(|| {
        let mut state = automata.idle();
        for &step in black_box(&stream) {
            match step {
                Some(class) => _ = black_box(automata.issue(&mut state, class)),
                None => automata.advance(&mut state),
            }
        }
        state
    });
}

/// Only asks whether each class fits, in one of the first states that the stream reaches.
#[divan::bench(args = CORES)]
fn query(bencher: Bencher<'_, '_>, core: &str) {
    let machine = pipewright_targets::named(core).unwrap();
    let (automata, stream) = (&machine.automata, stream(machine));
    let mut state = automata.idle();
    let states: [_; STATES] = std::array::from_fn(|position| {
        match stream[position] {
            Some(class) => _ = automata.issue(&mut state, class),
            None => automata.advance(&mut state),
        }
        state.clone()
    });
    let classes: Vec<ClassId> = stream.into_iter().flatten().collect();
    bencher.counter(ItemsCount::new(classes.len())).bench_local(|| {
        let queries = black_box(&classes).iter().enumerate();
        queries.filter(|&(position, &class)| automata.accepts(&states[position % STATES], class)).count()
    });
}
