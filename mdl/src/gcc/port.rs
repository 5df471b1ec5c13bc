//! A port's pipeline description, with its names resolved and its reservations multiplied out.

use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::error::Place;
use super::expand::Definition;
use super::forms::{Origin, RuleKind};
use crate::{Choice, Constraint, ConstraintKind, Reservation, UnitId};

/// The pipeline description of a GCC port.
#[derive(Clone, Debug)]
pub struct Port {
    pub(super) files: Vec<PathBuf>,
    /// Every declaration that has a translation, in order.
    pub(super) items: Vec<(Origin, Item)>,
    pub(super) automata: Vec<Automaton>,
    pub(super) units: Vec<Unit>,
    pub(super) named: Vec<Named>,
    pub(super) classes: Vec<Class>,
    pub(super) rules: Vec<Rule>,
    pub(super) bypasses: Vec<Bypass>,
    /// Open under the option `ndfa`.
    pub(super) choice: Choice,
    /// The option `collapse-ndfa`.
    pub(super) collapse: bool,
}

/// Positions in the tables of a [`Port`].
#[derive(Clone, Debug)]
pub(super) enum Item {
    Units(Range<usize>),
    Named(usize),
    Class(usize),
    Rule(usize),
    Bypass(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Automaton {
    pub name: String,
    pub place: Place,
    pub units: Vec<UnitId>,
}

#[derive(Clone, Debug)]
pub(super) struct Unit {
    pub name: String,
    pub place: Place,
    pub queried: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Named {
    pub definition: Definition,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(super) struct Class {
    pub definition: Definition,
    pub place: Place,
    pub latency: usize,
    pub condition: String,
    pub reservation: Reservation,
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub kind: RuleKind,
    pub units: Vec<UnitId>,
    /// Those of an exclusion have one unit each.
    pub patterns: Vec<Vec<UnitId>>,
}

#[derive(Clone, Debug)]
pub(super) struct Bypass {
    pub latency: usize,
    pub producers: Vec<Selector>,
    pub consumers: Vec<Selector>,
    pub guard: Option<String>,
}

/// A name or a pattern in a bypass, and the classes that fit it.
#[derive(Clone, Debug)]
pub(super) struct Selector {
    pub text: String,
    pub classes: Vec<usize>,
}

impl Port {
    /// The rules as the model has them. The sets of one kind on one unit pool their patterns.
    pub(super) fn constraints(&self) -> Vec<Constraint> {
        let mut pooled: Vec<Constraint> = Vec::new();
        let mut positions = FxHashMap::default();
        let mut add = |units: &[UnitId], kind, includes_own, patterns: &[Vec<UnitId>]| {
            for &unit in units {
                let key = (unit, kind == ConstraintKind::Presence, includes_own);
                let position = *positions.entry(key).or_insert(pooled.len());
                if position == pooled.len() {
                    pooled.push(Constraint { unit, kind, includes_own, patterns: Vec::new().into() });
                }
                pooled[position].patterns.to_mut().extend(patterns.iter().map(|pattern| pattern.clone().into()));
            }
        };
        for Rule { kind, units, patterns } in &self.rules {
            if let RuleKind::Directed { kind, includes_own } = *kind {
                add(units, kind, includes_own, patterns);
            } else {
                let singly: Vec<_> = units.iter().map(|&unit| vec![unit]).collect();
                add(units, ConstraintKind::Absence, false, patterns);
                add(&patterns.concat(), ConstraintKind::Absence, false, &singly);
            }
        }
        pooled
    }
}
