//! Merges small automata, since a query costs a look-up in each that its class touches.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::distinct;
use super::explore::{ADVANCE, Arc, Graph};
use super::interner::Interner;
use super::part::{Dfa, Part};
use crate::Automata;

/// The most bytes that one merge may add.
const MAX_GROWTH: usize = 1536;
/// The most bytes that all merges together may add.
const MAX_TOTAL_GROWTH: usize = 5 * 1024;
/// The automata that are considered as partners for each.
const MAX_CANDIDATES: usize = 32;
/// Those of them that are tried.
const MAX_PARTNERS: usize = 4;
/// Automata larger than this are left alone.
const MAX_BYTES: usize = 16 * 1024;

/// Takes the parts from the smallest up, and merges each with the one that the most reservations also visit.
pub(super) fn merge(mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| !part.columns.is_empty());
    parts.sort_by_key(|part| part.dfa.bytes());
    let mut spare = MAX_TOTAL_GROWTH;
    let mut merged: Vec<Part> = Vec::new();
    for part in parts {
        let mut partners: Vec<_> = (merged.len().saturating_sub(MAX_CANDIDATES)..merged.len()).collect();
        partners.retain(|&other| part.dfa.bytes() + merged[other].dfa.bytes() <= MAX_BYTES);
        partners.sort_by_cached_key(|&other| Reverse(shared(&part, &merged[other])));
        let joined = partners.into_iter().take(MAX_PARTNERS).find_map(|other| {
            let apart = part.dfa.bytes() + merged[other].dfa.bytes();
            Some((other, apart, product(&merged[other], &part, apart + spare.min(MAX_GROWTH))?))
        });
        match joined {
            Some((other, apart, product)) => {
                spare = spare + apart - product.dfa.bytes();
                merged[other] = product;
            }
            None => merged.push(part),
        }
    }
    merged.sort_by(|a, b| a.units.cmp(&b.units));
    merged
}

fn shared(a: &Part, b: &Part) -> usize {
    a.columns
        .iter()
        .filter(|(reservation, _)| b.columns.binary_search_by_key(reservation, |entry| entry.0).is_ok())
        .count()
}

/// The automaton that runs `a` and `b` together, if it takes at most `max_bytes`.
fn product(a: &Part, b: &Part, max_bytes: usize) -> Option<Part> {
    let mut both: BTreeMap<_, _> =
        a.columns.iter().map(|&(reservation, in_a)| (reservation, (Some(in_a), None))).collect();
    b.columns.iter().for_each(|&(reservation, in_b)| both.entry(reservation).or_default().1 = Some(in_b));
    let (pairs, needs) = distinct(both.values().copied());
    let symbols = std::iter::once((Some(ADVANCE), Some(ADVANCE))).chain(pairs);
    let symbols: Vec<_> = symbols.map(|(in_a, in_b)| (column(a, in_a), column(b, in_b))).collect();
    // Minimising a product of minimal automata rarely does better than this.
    let max_states = 2 * max_bytes / (symbols.len() * size_of::<u16>());

    let (mut known, mut arcs) = (Interner::new(), Vec::new());
    known.intern(&[0]);
    let mut from = 0;
    while from < known.len() {
        if known.len() > max_states {
            return None;
        }
        let pair = known.get(from)[0];
        for (symbol, (in_a, in_b)) in symbols.iter().enumerate() {
            let (to_a, to_b) = (in_a[(pair >> 16) as usize], in_b[pair as u16 as usize]);
            if to_a != Automata::REFUSED && to_b != Automata::REFUSED {
                let to = known.intern(&[u64::from(to_a) << 16 | u64::from(to_b)]);
                arcs.push(Arc { from: from as u32, symbol: symbol as u32, to });
            }
        }
        from += 1;
    }

    let dfa = Dfa::new(&Graph { states: from, symbols: symbols.len(), arcs }).filter(|dfa| dfa.bytes() <= max_bytes)?;
    let mut units = [a.units.as_slice(), &b.units].concat();
    units.sort();
    units.dedup();
    Some(Part::new(units, Rc::new(dfa), both.into_keys().zip(needs)))
}

fn column(part: &Part, column: Option<usize>) -> Vec<u16> {
    column.map_or_else(|| (0..part.dfa.states() as u16).collect(), |column| part.dfa.columns[column].clone())
}
