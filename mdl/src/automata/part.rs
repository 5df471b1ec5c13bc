//! A finished DFA, and how the machine's reservations map onto it.

use std::rc::Rc;

use super::distinct;
use super::explore::{ADVANCE, Graph};
use super::minimize::minimize;
use super::view::ByReservation;
use crate::{Automata, UnitId};

/// A minimal DFA.
pub(super) struct Dfa {
    /// By state, its successor or [`Automata::REFUSED`]. They are distinct, and the first is for [`ADVANCE`].
    pub columns: Vec<Vec<u16>>,
    /// By symbol of the graph that it came from; `None` for one that never has any effect.
    column_of: Vec<Option<usize>>,
}

impl Dfa {
    /// Minimises `graph`. Fails if the states are too many to number.
    pub fn new(graph: &Graph) -> Option<Self> {
        let blocks = minimize(graph, &[]);
        let states = u16::try_from(blocks.count).ok()?;
        let mut by_symbol = vec![vec![Automata::REFUSED; blocks.count]; graph.symbols];
        let (cells, block) = (by_symbol.as_mut_slice(), blocks.of.as_slice());
        for arc in &graph.arcs {
            let column = cells[arc.symbol as usize].as_mut_slice();
            column[block[arc.from as usize] as usize] = block[arc.to as usize] as u16;
        }
        let matters = |symbol: usize| symbol == ADVANCE || !by_symbol[symbol].iter().copied().eq(0..states);
        let symbols: Vec<_> = (0..graph.symbols).filter(|&symbol| matters(symbol)).collect();
        let (columns, positions) = distinct(symbols.iter().map(|&symbol| &by_symbol[symbol]));
        let mut column_of = vec![None; graph.symbols];
        symbols.iter().zip(positions).for_each(|(&symbol, position)| column_of[symbol] = Some(position));
        Some(Self { columns: columns.into_iter().cloned().collect(), column_of })
    }

    pub fn states(&self) -> usize {
        self.columns[ADVANCE].len()
    }

    pub fn bytes(&self) -> usize {
        self.states() * self.columns.len() * size_of::<u16>()
    }
}

/// The DFA for one group of units.
pub(super) struct Part {
    pub units: Vec<UnitId>,
    /// Shared by mirror images.
    pub dfa: Rc<Dfa>,
    /// For the reservations that the DFA does not ignore.
    pub columns: ByReservation<usize>,
}

impl Part {
    /// `needs` counts the symbols of the DFA's graph from the one after [`ADVANCE`].
    pub fn new(units: Vec<UnitId>, dfa: Rc<Dfa>, needs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let column = |(reservation, need): (usize, usize)| Some((reservation, dfa.column_of[need + 1]?));
        Self { units, columns: needs.into_iter().filter_map(column).collect(), dfa }
    }
}
