//! Finds the smallest groups of units that can decide alone whether an instruction issues.
//!
//! Two automata that each pick an alternative for themselves agree with one that picks for both exactly when the
//! alternatives are the full product of what each sees. So `(a | b) + (c | d)` ties `a` to `b` and `c` to `d`, while
//! `(a + c) | (b + d)` ties all four. A constraint ties its units too. Any union of these *atoms* is exact as well.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::distinct;
use super::view::Demands;
use crate::{Choice, Reservation, UnitId};

/// Comparing every pair of units is given up above this many pairs times alternatives; all are tied instead.
const MAX_COMPARISONS: usize = 1 << 20;

/// The atoms, each sorted, in order of their first unit. Units that nothing takes are left out.
pub(super) fn atoms(Demands { reservations, constraints, takers }: &Demands) -> Vec<Vec<UnitId>> {
    let mut ties = Ties::new(takers.len());
    let taken: Vec<_> = takers.iter().map(|takers| !takers.is_empty()).collect();
    for reservation in *reservations {
        for factor in factors(reservation) {
            factor.iter().for_each(|unit| ties.tie(factor[0].index(), unit.index()));
        }
    }
    for constraint in constraints.iter().filter(|constraint| taken[constraint.unit.index()]) {
        let others = constraint.patterns.iter().flat_map(|pattern| pattern.iter());
        others.filter(|unit| taken[unit.index()]).for_each(|unit| ties.tie(constraint.unit.index(), unit.index()));
    }
    let groups = ties.groups().into_iter().filter(|group| taken[group[0]]);
    groups.map(|group| group.into_iter().map(|unit| UnitId(unit as u16)).collect()).collect()
}

/// Something that alternatives differ in: by alternative, which of its `count` values it has, numbered as they appear.
struct Variable {
    count: usize,
    values: Vec<usize>,
}

impl Variable {
    fn of<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Self {
        let (kinds, values) = distinct(items);
        Self { count: kinds.len(), values }
    }

    fn and(&self, other: &Self) -> Self {
        Self::of(self.values.iter().zip(&other.values))
    }
}

/// The groups of units among which the reservation chooses independently.
fn factors(reservation: &Reservation) -> Vec<Vec<UnitId>> {
    if reservation.alternatives.len() < 2 {
        return Vec::new();
    }
    let (alternatives, _) = distinct(reservation.alternatives.iter());
    let mut cycles: BTreeMap<UnitId, Vec<Vec<u16>>> = BTreeMap::new();
    for (index, alternative) in alternatives.iter().enumerate() {
        for slot in alternative.uses.iter() {
            cycles.entry(slot.unit).or_insert_with(|| vec![Vec::new(); alternatives.len()])[index].push(slot.cycle);
        }
    }
    let variables = cycles.iter().map(|(&unit, cycles)| (unit, Variable::of(cycles)));
    let (units, variables): (Vec<_>, Vec<_>) = variables.filter(|(_, variable)| variable.count > 1).unzip();
    if alternatives.len() < 4 || units.len().pow(2).saturating_mul(alternatives.len()) > MAX_COMPARISONS {
        return vec![units];
    }

    let groups = dependent_groups(&variables);
    let constant = || Variable::of(alternatives.iter().map(|_| ()));
    let jointly = |group: &Vec<usize>| group.iter().fold(constant(), |all, &index| all.and(&variables[index]));
    if !is_product(&groups.iter().map(jointly).collect::<Vec<_>>(), alternatives.len(), reservation.choice) {
        return vec![units];
    }
    groups.iter().map(|group| group.iter().map(|&index| units[index]).collect()).collect()
}

/// Ties each pair of variables that lacks some combination of values.
fn dependent_groups(variables: &[Variable]) -> Vec<Vec<usize>> {
    let mut ties = Ties::new(variables.len());
    for (second, b) in variables.iter().enumerate() {
        for (first, a) in variables[..second].iter().enumerate() {
            if ties.root(first) != ties.root(second) && a.and(b).count != a.count * b.count {
                ties.tie(first, second);
            }
        }
    }
    ties.groups()
}

/// Whether every combination of the factors is an alternative and, for a first fit, whether the whole list prefers
/// what each factor prefers.
fn is_product(factors: &[Variable], alternatives: usize, choice: Choice) -> bool {
    if factors.iter().try_fold(1_usize, |product, factor| product.checked_mul(factor.count)) != Some(alternatives) {
        return false;
    }
    let point = |index: usize| factors.iter().map(|factor| factor.values[index]).collect::<Vec<_>>();
    let ranks: FxHashMap<_, _> = (0..alternatives).map(|index| (point(index), index)).collect();
    let follows_its_betters = |(point, rank): (&Vec<usize>, &usize)| {
        (0..point.len()).filter(|&axis| point[axis] > 0).all(|axis| {
            let mut better = point.clone();
            better[axis] -= 1;
            ranks[&better] < *rank
        })
    };
    choice == Choice::Open || ranks.iter().all(follows_its_betters)
}

/// Disjoint sets, each known by its least member.
pub(crate) struct Ties(Vec<usize>);

impl Ties {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub fn tie(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }

    /// The sets, each sorted, in order of their least member.
    pub fn groups(mut self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.0.len()];
        for member in 0..self.0.len() {
            groups[self.root(member)].push(member);
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}
