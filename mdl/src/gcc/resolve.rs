//! Turns a port's forms into a [`Port`]: resolves names, and multiplies reservations out.

use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::error::{Error, Limit, Place, Problem};
use super::expand::{Definition, Expander};
use super::expression::Expression;
use super::forms::{Declaration, Forms, Origin, RuleKind};
use super::glob;
use super::port::{Automaton, Bypass, Class, Item, Named, Port, Rule, Selector, Unit};
use crate::{Choice, Reservation, UnitId};

const UNITS: Limit = Limit("the number of units", 4096);
const NAMES: Limit = Limit("the number of declarations of one kind", 32_768);
const NAME_LENGTH: Limit = Limit("the length of the name", 256);
const MATCHING: Limit = Limit("the work of matching the port's bypass patterns", 1 << 30);
const PAIRS: Limit = Limit("the number of pairs that the port's sets and bypasses relate", 1 << 22);

pub(super) fn resolve(forms: Forms) -> Result<Port, Error> {
    let Forms { files, declarations, .. } = forms;
    let mut resolver = Resolver::new(files);
    for phase in [Resolver::declare, Resolver::define] {
        for (origin, declaration) in &declarations {
            phase(&mut resolver, origin, declaration)
                .map_err(|problem| origin.place.error(&resolver.port.files, problem))?;
        }
    }
    let mut port = resolver.port;
    if port.units.is_empty() && port.classes.is_empty() {
        return Err(Error::in_file(&port.files[0], Problem::NoPipeline));
    }
    port.automata.retain(|automaton| !automaton.units.is_empty());
    expand(&mut port)?;
    Ok(port)
}

fn expand(port: &mut Port) -> Result<(), Error> {
    let definitions: Vec<_> = port.named.iter().map(|named| named.definition.clone()).collect();
    let mut expander = Expander::new(&definitions);
    for (index, named) in port.named.iter_mut().enumerate() {
        named.definition.overlaps = expander.named(index).map_err(|problem| named.place.error(&port.files, problem))?;
    }
    for class in &mut port.classes {
        let expanded = expander.class(&class.definition.expression, port.choice);
        (class.reservation, class.definition.overlaps) =
            expanded.map_err(|problem| class.place.error(&port.files, problem))?;
    }
    Ok(())
}

/// The names of one kind, numbered as they are declared.
#[derive(Default)]
struct Scope(FxHashMap<String, (usize, Place)>);

impl Scope {
    fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).map(|&(number, _)| number)
    }

    fn refuse(&self, name: &str, files: &[PathBuf]) -> Result<(), Problem> {
        let Some((_, first)) = self.0.get(name) else { return Ok(()) };
        Err(Problem::Duplicate(name.to_owned(), format!("{}:{}", files[first.file].display(), first.line)))
    }

    fn add(&mut self, name: &str, place: Place, files: &[PathBuf]) -> Result<(), Problem> {
        self.refuse(name, files)?;
        NAME_LENGTH.admit(name.len())?;
        self.0.insert(name.to_owned(), (self.0.len(), place));
        NAMES.admit(self.0.len())
    }
}

/// Names may be used before they are declared, so it goes over the declarations twice.
struct Resolver {
    port: Port,
    automata: Scope,
    units: Scope,
    named: Scope,
    classes: Scope,
    matching: usize,
    pairs: usize,
}

impl Resolver {
    fn new(files: Vec<PathBuf>) -> Self {
        let port = Port {
            files,
            items: Vec::new(),
            automata: Vec::new(),
            units: Vec::new(),
            named: Vec::new(),
            classes: Vec::new(),
            rules: Vec::new(),
            bypasses: Vec::new(),
            choice: Choice::FirstFit,
            collapse: false,
        };
        let [automata, units, named, classes] = Default::default();
        Self { port, automata, units, named, classes, matching: 0, pairs: 0 }
    }

    fn declare(&mut self, &Origin { place, .. }: &Origin, declaration: &Declaration) -> Result<(), Problem> {
        let files = &self.port.files;
        match declaration {
            Declaration::Automata(names) => names.iter().try_for_each(|name| self.add_automaton(name, place))?,
            Declaration::Option(option) if option == "ndfa" => self.port.choice = Choice::Open,
            Declaration::Option(option) if option == "collapse-ndfa" => self.port.collapse = true,
            Declaration::Units { names, .. } => names.iter().try_for_each(|name| {
                self.named.refuse(name, files)?;
                self.units.add(name, place, files)?;
                UNITS.admit(self.units.0.len())
            })?,
            Declaration::Named { name, .. } => {
                self.units.refuse(name, files)?;
                self.named.add(name, place, files)?;
            }
            Declaration::Class { name, .. } => self.classes.add(name, place, files)?,
            Declaration::Option(_) | Declaration::Bypass { .. } | Declaration::Rule { .. } => {}
        }
        Ok(())
    }

    fn add_automaton(&mut self, name: &str, place: Place) -> Result<(), Problem> {
        if self.automata.get(name).is_none() {
            self.automata.add(name, place, &self.port.files)?;
            self.port.automata.push(Automaton { name: name.to_owned(), place, units: Vec::new() });
        }
        Ok(())
    }

    fn define(&mut self, origin: &Origin, declaration: &Declaration) -> Result<(), Problem> {
        let place = origin.place;
        let item = match declaration {
            Declaration::Automata(_) | Declaration::Option(_) => return Ok(()),
            Declaration::Units { names, automaton, queried } => {
                Item::Units(self.add_units(names, automaton.as_deref(), *queried, place)?)
            }
            Declaration::Named { name, expression } => {
                let definition = self.definition(name, expression)?;
                Item::Named(push(&mut self.port.named, Named { definition, place }))
            }
            &Declaration::Class { ref name, latency, ref condition, ref expression } => {
                let (definition, condition) = (self.definition(name, expression)?, condition.clone());
                let reservation = Reservation { choice: self.port.choice, alternatives: Vec::new().into() };
                Item::Class(push(&mut self.port.classes, Class { definition, place, latency, condition, reservation }))
            }
            Declaration::Bypass { latency, producers, consumers, guard } => {
                let (producers, consumers) = (self.selectors(producers)?, self.selectors(consumers)?);
                let bypass = Bypass { latency: *latency, producers, consumers, guard: guard.clone() };
                Item::Bypass(push(&mut self.port.bypasses, bypass))
            }
            Declaration::Rule { kind, units, patterns } => {
                let rule = self.rule(*kind, units, patterns)?;
                Item::Rule(push(&mut self.port.rules, rule))
            }
        };
        self.port.items.push((origin.clone(), item));
        Ok(())
    }

    fn add_units(
        &mut self,
        names: &[String],
        automaton: Option<&str>,
        queried: bool,
        place: Place,
    ) -> Result<Range<usize>, Problem> {
        if automaton.is_none() {
            self.add_automaton("default", place)?;
        }
        let name = automaton.unwrap_or("default");
        let automaton = self.automata.get(name).ok_or_else(|| Problem::Unknown("automaton", name.to_owned()))?;
        let added = self.port.units.len()..self.port.units.len() + names.len();
        self.port.automata[automaton].units.extend(added.clone().map(|unit| UnitId(unit as u16)));
        self.port.units.extend(names.iter().map(|name| Unit { name: name.clone(), place, queried }));
        Ok(added)
    }

    fn unit(&self, name: &str) -> Result<UnitId, Problem> {
        self.units.get(name).map(|unit| UnitId(unit as u16)).ok_or_else(|| Problem::Unknown("unit", name.to_owned()))
    }

    fn definition(&self, name: &str, text: &str) -> Result<Definition, Problem> {
        let leaf = |name: &str| match self.named.get(name) {
            Some(index) => Ok(Expression::Named(index)),
            None => self.unit(name).map(Expression::Unit),
        };
        Ok(Definition { name: name.to_owned(), expression: Expression::parse(text, &leaf)?, overlaps: false })
    }

    fn rule(&mut self, kind: RuleKind, units: &[String], patterns: &[String]) -> Result<Rule, Problem> {
        let pattern = |pattern: &String| match kind {
            RuleKind::Exclusion => Ok(vec![self.unit(pattern)?]),
            RuleKind::Directed { .. } => pattern.split(' ').map(|name| self.unit(name)).collect(),
        };
        let patterns: Vec<Vec<_>> = patterns.iter().map(pattern).collect::<Result<_, _>>()?;
        let units: Vec<_> = units.iter().map(|name| self.unit(name)).collect::<Result<_, _>>()?;
        self.relate(units.len().saturating_mul(patterns.iter().map(Vec::len).sum()))?;
        Ok(Rule { kind, units, patterns })
    }

    fn selectors(&mut self, texts: &[String]) -> Result<Vec<Selector>, Problem> {
        texts.iter().map(|text| Ok(Selector { text: text.clone(), classes: self.select(text)? })).collect()
    }

    fn select(&mut self, text: &str) -> Result<Vec<usize>, Problem> {
        if !glob::is_pattern(text) {
            return Ok(self.classes.get(text).into_iter().collect());
        }
        NAME_LENGTH.admit(text.len())?;
        self.matching += self.classes.0.keys().map(|name| name.len() * text.len()).sum::<usize>();
        MATCHING.admit(self.matching)?;
        let fitting = self.classes.0.iter().filter(|(name, _)| glob::matches(text, name));
        let mut classes: Vec<_> = fitting.map(|(_, &(class, _))| class).collect();
        classes.sort_unstable();
        self.relate(classes.len()).map(|()| classes)
    }

    fn relate(&mut self, pairs: usize) -> Result<(), Problem> {
        self.pairs = self.pairs.saturating_add(pairs);
        PAIRS.admit(self.pairs)
    }
}

fn push<T>(table: &mut Vec<T>, item: T) -> usize {
    table.push(item);
    table.len() - 1
}
