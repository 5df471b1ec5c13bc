//! The checker: proves that a result computes what its source does, and that the machine can run it.
//!
//! It shares no logic with the passes that it checks. It knows no dependence graph and no automaton, and takes no
//! hints: it runs both programs on symbols, and reads the reservation tables.
//!
//! The two programs meet at their [anchors](crate::code::Block::is_anchor). From each anchor, both are run along every
//! path to the next one, the source an instruction at a time and the result a cycle at a time. Their effects must
//! match. Where paths join, places that hold the same term on all of them get one new symbol, and the anchors are
//! revisited until nothing changes. That is how it finds out which register holds which value, and it covers every
//! run of an ordinary loop.
//!
//! A software-pipelined loop has no such point between iterations. It is run whole, at each trip count from the
//! least promised to well past the one that fills its pipeline; beyond that the kernel only repeats. So is an unrolled
//! loop, where `residues` rules out the paths on which a test that it lacks would have ended it.

mod effects;
mod encoding;
mod execute;
mod hazards;
mod join;
mod path;
mod region;
mod residues;
mod simulate;
mod source;
mod store;
#[cfg(feature = "tamper")]
mod tamper;
mod terms;
#[cfg(test)]
mod tests;
mod trips;
mod violation;

use std::collections::{BTreeMap, BTreeSet};

use index_vec::IndexVec;
#[cfg(feature = "tamper")]
#[doc(hidden)]
pub use tamper::Tamper;
pub use violation::{Fault, Violation};

use self::join::{Arrival, State};
use self::region::Programs;
use self::terms::Terms;
use crate::analysis::Cfg;
use crate::code::{BlockId, Function, check_indices};

/// How often, on average, an anchor may be revisited. Each visit but the last splits some set of equal places.
const VISITS: usize = 200;
/// After so many changes, an anchor's state can only lose facts. Until then it may also gain them, which proves more
/// but can go round in circles where a loop has several ways in.
const FREE_CHANGES: usize = 8;

/// Checks `result` against `source`.
///
/// Blocks of `result` that are not scheduled run in order, and its values need not have registers, so this can check
/// any one pass as well as all of them together. Whatever `source` reads without writing must be among its inputs.
///
/// # Errors
///
/// The first rule found broken. That is a [`Fault::Malformed`] if either function names what it does not have.
pub fn check(source: &Function<'_>, result: &Function<'_>) -> Result<(), Violation> {
    let malformed = |error: crate::Error| Fault::Malformed(error.to_string()).at(Function::ENTRY, 0);
    check_indices(source).and_then(|()| check_indices(result)).map_err(malformed)?;
    encoding::check(source, result)?;
    let programs = Programs::new(source, result);
    let has_kernel =
        result.layout().any(|block| result[block].pipelined.is_some() || region::is_staged_kernel(result, block));
    let mut terms = Terms::new(source.machine.word_bits, has_kernel);

    // In the order of the code, each block that lies out of line would have all that follows its return visited again.
    let order = Cfg::of(result).order().to_vec();
    let mut position = index_vec::index_vec![0; result.blocks.len()];
    order.iter().enumerate().for_each(|(index, &block)| position[block] = index);
    let mut states: IndexVec<BlockId, Option<State>> = index_vec::index_vec![None; result.blocks.len()];
    let mut arrivals: IndexVec<BlockId, BTreeMap<Option<BlockId>, Vec<Arrival>>> =
        index_vec::index_vec![BTreeMap::new(); result.blocks.len()];
    arrivals[Function::ENTRY].insert(None, vec![programs.entry(&mut terms)]);

    let mut changes = index_vec::index_vec![0; result.blocks.len()];
    let mut pending = BTreeSet::from([0]);
    for _ in 0..VISITS * order.len() {
        let Some(anchor) = pending.pop_first().map(|index| order[index]) else { return Ok(()) };
        // Every circle has an anchor with two ways in. Another has to keep what was computed ahead of its branch.
        let old = states[anchor].as_ref().filter(|_| changes[anchor] >= FREE_CHANGES && arrivals[anchor].len() > 1);
        let old = old.map(|state| Arrival { state: state.clone(), ..Arrival::default() });
        let state = join::join(anchor, arrivals[anchor].values().flatten().chain(&old), &mut terms);
        if states[anchor].as_ref() == Some(&state) {
            continue;
        }
        for (target, paths) in programs.explore(anchor, &state, &mut terms)? {
            arrivals[target].insert(Some(anchor), paths);
            pending.insert(position[target]);
        }
        states[anchor] = Some(state);
        changes[anchor] += 1;
    }
    Err(Fault::Shape("the checker's analysis does not settle").at(Function::ENTRY, 0))
}
