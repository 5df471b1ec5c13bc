//! Gives a port's names a spelling that `.mdl` accepts.
//!
//! GCC's names may hold any character and start with a digit, and a class may have the name of a unit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::port::Port;

/// The names of a port's units, named reservations and classes, by position.
pub(super) struct Names {
    pub units: Vec<String>,
    pub named: Vec<String>,
    pub classes: Vec<String>,
}

impl Names {
    /// Classes choose first, since theirs are the names that a user of the description writes.
    pub fn new(port: &Port) -> Self {
        let mut taken = Unique::default();
        for word in ["if", "else", "nothing"] {
            taken.name(word.to_owned(), "");
        }
        let mut spell = |name: &str, role| taken.name(identifier(name, '_'), role);
        let classes = port.classes.iter().map(|class| spell(&class.definition.name, "_class")).collect();
        let units = port.units.iter().map(|unit| spell(&unit.name, "_unit")).collect();
        let named = port.named.iter().map(|named| spell(&named.definition.name, "_use")).collect();
        Self { units, named, classes }
    }
}

/// `name` in letters, digits and `_`, starting with a letter. A `-` becomes `hyphen`.
pub(super) fn identifier(name: &str, hyphen: char) -> String {
    let legal = |character: char| match character {
        '-' => hyphen,
        _ if character.is_ascii_alphanumeric() => character,
        _ => '_',
    };
    let prefix = if name.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "x" };
    prefix.chars().chain(name.chars().map(legal)).collect()
}

/// Hands out names that differ from each other.
#[derive(Default)]
pub(super) struct Unique {
    taken: FxHashSet<String>,
    clashes: FxHashMap<String, usize>,
}

impl Unique {
    /// `wanted`, or else that with `role` after it, or else with a number as well.
    pub fn name(&mut self, wanted: String, role: &str) -> String {
        let mut name = wanted.clone();
        while !self.taken.insert(name.clone()) {
            let clashes = self.clashes.entry(wanted.clone()).or_default();
            *clashes += 1;
            name = if *clashes == 1 { format!("{wanted}{role}") } else { format!("{wanted}{role}_{clashes}") };
        }
        name
    }
}
