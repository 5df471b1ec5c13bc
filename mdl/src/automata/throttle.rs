//! Guesses which atom would keep an automaton small.
//!
//! A reservation that books `reach` cycles ahead and can repeat every `interval` leaves `reach / interval` marks in a
//! table, and the states are exponential in those. An atom that it holds for longer leaves fewer. One that it merely
//! shares, such as an issue slot, helps a little, by keeping different reservations out of one cycle. A wrong guess
//! costs only work, since the builder measures each join.

use std::collections::BTreeMap;

use super::view::{ByReservation, Demands, Restricted};
use crate::UnitId;

/// The part of a reservation's marks that is left by an atom that it shares but holds no longer.
const LEFT_BY_SHARING: f32 = 0.95;

/// How one reservation weighs on one atom.
#[derive(Clone, Copy)]
struct Load {
    /// The cycles from the first in which anything takes the atom to the last in which this does.
    reach: f32,
    /// Roughly, the cycles between two of these in a steady stream.
    interval: f32,
}

pub(super) struct Throttles {
    by_atom: Vec<ByReservation<Load>>,
    /// The atoms of each reservation, with its interval on them.
    by_reservation: Vec<Vec<(usize, f32)>>,
}

impl Throttles {
    pub fn new(atoms: &[Vec<UnitId>], demands: &Demands) -> Self {
        let by_atom: Vec<_> = atoms.iter().map(|units| loads(&demands.restrict(units))).collect();
        let mut by_reservation = vec![Vec::new(); demands.reservations.len()];
        for (atom, loads) in by_atom.iter().enumerate() {
            loads.iter().for_each(|&(reservation, load)| by_reservation[reservation].push((atom, load.interval)));
        }
        Self { by_atom, by_reservation }
    }

    /// The atom that removes the most marks from `group`, if any removes some.
    pub fn best(&self, group: &[usize]) -> Option<usize> {
        let mut present = BTreeMap::new();
        for &(reservation, load) in group.iter().flat_map(|&atom| &self.by_atom[atom]) {
            let all = present.entry(reservation).or_insert(load);
            *all = Load { reach: all.reach.max(load.reach), interval: all.interval.max(load.interval) };
        }
        let mut relief = vec![0.0; self.by_atom.len()];
        for (reservation, Load { reach, interval }) in present {
            for &(atom, slower) in &self.by_reservation[reservation] {
                relief[atom] += reach / interval - LEFT_BY_SHARING * reach / interval.max(slower);
            }
        }
        let helpful = (0..relief.len()).filter(|atom| relief[*atom] > 0.0 && !group.contains(atom));
        helpful.min_by(|&a, &b| relief[b].total_cmp(&relief[a]))
    }
}

fn loads(seen: &ByReservation<Restricted>) -> ByReservation<Load> {
    let first = seen.iter().flat_map(|(_, seen)| seen).flatten().map(|slot| slot.cycle).min().unwrap_or(0);
    let load = |alternatives: &Restricted| {
        let last = alternatives.iter().flatten().map(|slot| slot.cycle).max().unwrap_or(first);
        let held = alternatives[0].chunk_by(|a, b| a.cycle == b.cycle).count().max(1);
        Load { reach: f32::from(last - first), interval: held as f32 / alternatives.len() as f32 }
    };
    seen.iter().map(|(reservation, seen)| (*reservation, load(seen))).collect()
}
