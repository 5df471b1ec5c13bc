//! Lays the automata out as the flat tables that queries read.

use std::rc::Rc;

use super::distinct;
use super::explore::ADVANCE;
use super::part::Part;
use super::view::View;
use crate::{Automata, Automaton, Fallback, Lookup};

/// `reservation_of` maps each class to the reservation that `parts` and `unbuilt` know it by.
pub(super) fn pack(parts: &[Part], unbuilt: Vec<View>, reservation_of: &[usize]) -> Automata {
    let (transitions, starts) = transitions(parts);
    let offset = |part: usize, column: usize| (starts[part] + column * parts[part].dfa.states()) as u32;
    let mut by_reservation = vec![Vec::new(); reservation_of.len()];
    for (index, part) in parts.iter().enumerate() {
        for &(reservation, column) in &part.columns {
            by_reservation[reservation].push(Lookup { automaton: index as u16, column: offset(index, column) });
        }
    }
    for route in &mut by_reservation {
        if let Some(&last) = route.last() {
            route.resize(route.len().next_multiple_of(Automata::LEG), last);
        }
    }
    let (routes, route_of) = distinct(reservation_of.iter().map(|&reservation| by_reservation[reservation].as_slice()));
    let ends = routes.iter().scan(0, |end, route| {
        *end += route.len() as u32;
        Some(*end)
    });
    let automaton = |(index, part): (usize, &Part)| Automaton {
        units: part.units.clone().into(),
        states: part.dfa.states() as u32,
        bytes: part.dfa.bytes() as u32,
        advance: offset(index, ADVANCE),
    };
    Automata {
        parts: parts.iter().enumerate().map(automaton).collect(),
        fallbacks: unbuilt.into_iter().map(|view| fallback(view, reservation_of)).collect(),
        routes: route_of.into_iter().map(|route| route as u16).collect(),
        bounds: std::iter::once(0).chain(ends).collect(),
        steps: routes.concat().into(),
        transitions: transitions.into(),
    }
}

/// Every DFA's columns, and the entry at which each part's start. Mirror images start at the same one.
fn transitions(parts: &[Part]) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut starts) = (Vec::new(), Vec::new());
    for (index, part) in parts.iter().enumerate() {
        if let Some(twin) = parts[..index].iter().position(|other| Rc::ptr_eq(&other.dfa, &part.dfa)) {
            starts.push(starts[twin]);
            continue;
        }
        starts.push(bytes.len() / size_of::<u16>());
        for entry in part.dfa.columns.iter().flatten() {
            bytes.extend_from_slice(&entry.to_le_bytes());
        }
    }
    (bytes, starts)
}

fn fallback(view: View, reservation_of: &[usize]) -> Fallback {
    let mut needs = vec![view.bitsets.needs.len(); reservation_of.len()];
    view.needs.iter().for_each(|&(reservation, need)| needs[reservation] = need);
    let need = |&reservation: &usize| needs[reservation] as u16;
    Fallback { classes: reservation_of.iter().map(need).collect(), units: view.units.into(), bitsets: view.bitsets }
}
