//! Exact minimisation of a partial automaton, by Hopcroft's partition refinement.
//!
//! A block that splits keeps its number for the larger half, and each number is used as a splitter once, in order.
//! That takes O(arcs × log states) and never looks at a refusal, which most entries of a hazard table are. It matters:
//! refining every block in rounds would need a round for each cycle of the longest divide.

use super::explore::{Arc, Graph};

/// Which states are equivalent.
pub(super) struct Blocks {
    pub count: usize,
    /// By state. Blocks are numbered as their first states come, so the start is in block 0.
    pub of: Vec<u32>,
}

/// Merges the states that no sequence of symbols tells apart. Those of each list in `apart` stay apart from the rest.
pub(super) fn minimize(graph: &Graph, apart: &[Vec<u32>]) -> Blocks {
    let mut partition = Partition::new(graph.states);
    apart.iter().for_each(|states| partition.split(states));
    let (starts, incoming) = by_target(graph);
    let (starts, incoming) = (starts.as_slice(), incoming.as_slice());
    let mut sources: Vec<Vec<u32>> = vec![Vec::new(); graph.symbols];
    let sources = sources.as_mut_slice();
    let mut symbols = Vec::new();

    let mut splitter = 0;
    while splitter < partition.count {
        let Block { start, end, .. } = partition.blocks[splitter];
        for &state in &partition.states[start as usize..end as usize] {
            let mut arc = starts[state as usize] as usize;
            while arc < starts[state as usize + 1] as usize {
                let (symbol, from) = incoming[arc];
                if sources[symbol as usize].is_empty() {
                    symbols.push(symbol as usize);
                }
                sources[symbol as usize].push(from);
                arc += 1;
            }
        }
        while let Some(symbol) = symbols.pop() {
            partition.split(&sources[symbol]);
            sources[symbol].clear();
        }
        splitter += 1;
    }
    partition.renumbered()
}

/// The symbol and source of the arcs, sorted by target, and where each target's start.
fn by_target(graph: &Graph) -> (Vec<u32>, Vec<(u32, u32)>) {
    let (mut starts, mut incoming) = (vec![0; graph.states + 1], vec![(0, 0); graph.arcs.len()]);
    let (cursors, sorted) = (starts.as_mut_slice(), incoming.as_mut_slice());
    graph.arcs.iter().for_each(|arc| cursors[arc.to as usize] += 1);
    (0..graph.states).for_each(|state| cursors[state + 1] += cursors[state]);
    for &Arc { from, symbol, to } in &graph.arcs {
        cursors[to as usize] -= 1;
        sorted[cursors[to as usize] as usize] = (symbol, from);
    }
    (starts, incoming)
}

struct Partition {
    /// Each block is a run of these.
    states: Vec<u32>,
    places: Vec<Place>,
    blocks: Vec<Block>,
    count: usize,
    touched: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Place {
    position: u32,
    block: u32,
}

/// During a split, the states from `start` to `unmarked` are those that it names.
#[derive(Clone, Copy)]
struct Block {
    start: u32,
    unmarked: u32,
    end: u32,
}

impl Partition {
    fn new(states: usize) -> Self {
        Self {
            states: (0..states as u32).collect(),
            places: (0..states as u32).map(|position| Place { position, block: 0 }).collect(),
            blocks: vec![Block { start: 0, unmarked: 0, end: states as u32 }; states],
            count: 1,
            touched: vec![0; states],
        }
    }

    /// Separates the `marked` states, which are distinct, from the others of their blocks.
    fn split(&mut self, mut marked: &[u32]) {
        let (states, places) = (self.states.as_mut_slice(), self.places.as_mut_slice());
        let (blocks, touched, mut pending) = (self.blocks.as_mut_slice(), self.touched.as_mut_slice(), 0);
        while let [state, rest @ ..] = marked {
            marked = rest;
            let place = places[*state as usize];
            let block = &mut blocks[place.block as usize];
            if block.end - block.start == 1 {
                continue;
            }
            if block.unmarked == block.start {
                touched[pending] = place.block;
                pending += 1;
            }
            let displaced = states[block.unmarked as usize];
            (states[place.position as usize], places[displaced as usize].position) = (displaced, place.position);
            (states[block.unmarked as usize], places[*state as usize].position) = (*state, block.unmarked);
            block.unmarked += 1;
        }
        while pending > 0 {
            pending -= 1;
            let block = &mut blocks[touched[pending] as usize];
            let Block { start, unmarked, end } = *block;
            let (kept, new) = match unmarked - start <= end - unmarked {
                true => ((unmarked, end), (start, unmarked)),
                false => ((start, unmarked), (unmarked, end)),
            };
            *block = Block { start: kept.0, unmarked: kept.0, end: kept.1 };
            if new.0 < new.1 {
                blocks[self.count] = Block { start: new.0, unmarked: new.0, end: new.1 };
                for &state in &states[new.0 as usize..new.1 as usize] {
                    places[state as usize].block = self.count as u32;
                }
                self.count += 1;
            }
        }
    }

    fn renumbered(&self) -> Blocks {
        let (mut numbers, mut count) = (vec![None; self.count], 0);
        let mut number = |place: &Place| {
            *numbers[place.block as usize].get_or_insert_with(|| {
                count += 1;
                count - 1
            })
        };
        Blocks { count: self.count, of: self.places.iter().map(&mut number).collect() }
    }
}
