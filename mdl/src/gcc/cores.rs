//! Finds the processors in a port.
//!
//! GCC has no word for one: all of a port's cores share a description, and conditions on `tune` keep them apart. But
//! each core has its own files, so files that use each other's units, reservations or classes are taken for one core.

use super::expand::Definition;
use super::expression::Expression;
use super::port::{Item, Port};
use crate::automata::Ties;

/// Declarations, by their positions in [`Port::items`].
pub(super) struct Cores {
    /// Those of files that take no unit, and so hold on every core.
    pub common: Vec<usize>,
    pub each: Vec<Vec<usize>>,
}

impl Cores {
    pub fn of(port: &Port) -> Self {
        let has_units = |items: &Vec<usize>| items.iter().any(|&item| matches!(port.items[item].1, Item::Units(_)));
        let (each, unitless): (Vec<_>, Vec<_>) = connected(port).into_iter().partition(has_units);
        let mut common = unitless.concat();
        common.sort_unstable();
        if each.is_empty() { Self { common: Vec::new(), each: vec![common] } } else { Self { common, each } }
    }
}

fn connected(port: &Port) -> Vec<Vec<usize>> {
    let mut ties = Ties::new(port.files.len());
    for (origin, item) in &port.items {
        mentioned_files(port, item).into_iter().for_each(|file| ties.tie(origin.place.file, file));
    }
    let mut items_by_file = vec![Vec::new(); port.files.len()];
    for (position, (origin, _)) in port.items.iter().enumerate() {
        items_by_file[origin.place.file].push(position);
    }
    let items = |files: Vec<usize>| {
        let mut items: Vec<_> = files.iter().flat_map(|&file| items_by_file[file].iter().copied()).collect();
        items.sort_unstable();
        items
    };
    ties.groups().into_iter().map(items).filter(|items| !items.is_empty()).collect()
}

fn mentioned_files(port: &Port, item: &Item) -> Vec<usize> {
    let in_definition = |definition: &Definition| {
        let file = |leaf: &Expression| match *leaf {
            Expression::Unit(unit) => Some(port.units[unit.index()].place.file),
            Expression::Named(index) => Some(port.named[index].place.file),
            _ => None,
        };
        definition.expression.leaves().into_iter().filter_map(file).collect()
    };
    match *item {
        Item::Units(_) => Vec::new(),
        Item::Named(index) => in_definition(&port.named[index].definition),
        Item::Class(index) => in_definition(&port.classes[index].definition),
        Item::Rule(index) => {
            let rule = &port.rules[index];
            let units = rule.units.iter().chain(rule.patterns.iter().flatten());
            units.map(|unit| port.units[unit.index()].place.file).collect()
        }
        Item::Bypass(index) => {
            let bypass = &port.bypasses[index];
            // A lone `*` means any instruction of the same core.
            let selectors = bypass.producers.iter().chain(&bypass.consumers).filter(|selector| selector.text != "*");
            selectors.flat_map(|selector| &selector.classes).map(|&class| port.classes[class].place.file).collect()
        }
    }
}
