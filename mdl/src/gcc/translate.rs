//! Writes a port as `.mdl` text, declaration by declaration.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use super::cores::Cores;
use super::expand::Definition;
use super::expression::{Expression, Operator};
use super::forms::RuleKind;
use super::glob;
use super::names::{Names, Unique, identifier};
use super::port::{Item, Port, Selector};
use super::scanner::one_line;
use crate::{Choice, ConstraintKind, UnitId};

/// The column at which lines are broken.
const WIDTH: usize = 120;

/// A port as an `.mdl` file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The file.
    pub text: String,
    /// What has no equivalent and stands in the file as a comment, and how often.
    pub omissions: BTreeMap<Omission, usize>,
}

/// Something that a port can say and a description cannot. It displays as a plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Omission {
    /// Which of GCC's instructions belong to a class.
    Condition,
    /// A bypass that applies only when a C function says so.
    GuardedBypass,
    /// A name or a pattern in a bypass that fits no class.
    UnmatchedName,
    /// That the port's C code asks whether a unit is taken.
    Query,
    /// That open choices are settled at the end of each cycle.
    Collapse,
}

impl fmt::Display for Omission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Condition => "conditions on attributes",
            Self::GuardedBypass => "bypasses with a guard in C",
            Self::UnmatchedName => "names in bypasses that fit no class",
            Self::Query => "units that C code queries",
            Self::Collapse => "`collapse-ndfa` options",
        })
    }
}

pub(super) fn translate(port: &Port) -> Translation {
    let out = Translation { text: String::new(), omissions: BTreeMap::new() };
    let mut writer = Writer { port, names: Names::new(port), indent: "", classes: Vec::new(), out };
    writer.comment(&format!("Imported from GCC's {} by `pipewright import-gcc`.", file_name(&port.files[0])));
    writer.comment("Comments that start with `GCC:` hold what has no equivalent here.");
    if port.collapse {
        writer.omit(Omission::Collapse, 1, "collapse-ndfa. Here, open choices stay open from one cycle to the next.");
    }
    let mut cpus = Unique::default();
    let mut name = |items: &[usize]| cpus.name(cpu_name(port, port.items[items[0]].0.place.file), "");
    let Cores { common, each } = Cores::of(port);
    let mut extends = String::new();
    if !common.is_empty() {
        let name = name(&common);
        writer.cpu(&format!("abstract cpu {name}"), &common);
        extends = format!(" extends {name}");
    }
    for items in each {
        writer.cpu(&format!("cpu {}{extends}", name(&items)), &items);
    }
    writer.out
}

fn file_name(path: &Path) -> String {
    one_line(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// The name of the core's first file, after that of the port if it cannot stand alone: `cortex-a8`, `mips-24k`.
fn cpu_name(port: &Port, file: usize) -> String {
    let stem = |file: usize| port.files[file].file_stem().unwrap_or_default().to_string_lossy();
    match stem(file) {
        own if file == 0 || own.starts_with(char::is_alphabetic) => identifier(&own, '-'),
        own => identifier(&format!("{}-{own}", stem(0)), '-'),
    }
}

/// The words of `text`, but with units that are taken together kept together, as far as they fill half a line.
fn unbroken(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let spaces = text.match_indices(' ').map(|(position, _)| position);
    spaces.chain([text.len()]).filter_map(move |end| {
        let is_inside_sum = text[..end].ends_with(" +") || text[end..].starts_with(" + ");
        (!is_inside_sum || end - start > WIDTH / 2).then(|| &text[std::mem::replace(&mut start, end + 1)..end])
    })
}

struct Writer<'a> {
    port: &'a Port,
    names: Names,
    indent: &'static str,
    /// Those of the `cpu` being written, sorted.
    classes: Vec<usize>,
    out: Translation,
}

impl Writer<'_> {
    fn cpu(&mut self, heading: &str, items: &[usize]) {
        let port = self.port;
        let items = items.iter().map(|&position| &port.items[position]);
        let class = |item: &Item| if let Item::Class(class) = *item { Some(class) } else { None };
        self.classes = items.clone().filter_map(|(_, item)| class(item)).collect();
        self.out.text += &format!("\n{heading} {{\n");
        self.indent = "    ";
        self.code("allow unused_units, dead_alternatives, dead_classes;");
        let (mut file, mut last_kind) = (None, None);
        for (origin, item) in items {
            if file.replace(origin.place.file) != Some(origin.place.file) {
                self.out.text += &format!("\n    // ---- {}\n", file_name(&port.files[origin.place.file]));
                last_kind = None;
            }
            let continues = last_kind.replace(std::mem::discriminant(item)) == Some(std::mem::discriminant(item));
            if !continues || !origin.comment.is_empty() || class(item).is_some() {
                self.out.text.push('\n');
            }
            origin.comment.iter().for_each(|line| self.comment(line));
            self.item(item);
        }
        self.out.text += "}\n";
    }

    fn item(&mut self, item: &Item) {
        match *item {
            Item::Units(ref units) => self.units(units.clone()),
            Item::Named(index) => {
                let reservation = self.reservation(&self.port.named[index].definition);
                self.code(&format!("let {} = {reservation};", self.names.named[index]));
            }
            Item::Class(index) => self.class(index),
            Item::Rule(index) => self.rule(index),
            Item::Bypass(index) => self.bypass(index),
        }
    }

    fn units(&mut self, units: Range<usize>) {
        if self.port.units[units.start].queried {
            self.omit(Omission::Query, units.len(), "the port's C code queries these.");
        }
        self.code(&format!("unit {};", self.names.units[units].join(", ")));
    }

    fn class(&mut self, index: usize) {
        let class = &self.port.classes[index];
        self.omit(Omission::Condition, 1, &class.condition);
        let (name, reservation) = (&self.names.classes[index], self.reservation(&class.definition));
        let (head, uses, latency) = (format!("class {name} {{"), format!("use {reservation};"), class.latency);
        let whole = format!("{head} {uses}  latency {latency}; }}");
        if self.indent.len() + whole.len() <= WIDTH {
            return self.code(&whole);
        }
        self.code(&head);
        self.wrap("    ", "        ", &uses);
        self.code(&format!("    latency {latency};"));
        self.code("}");
    }

    fn rule(&mut self, index: usize) {
        let rule = &self.port.rules[index];
        let list = |units: &[UnitId], separator| {
            units.iter().map(|unit| self.names.units[unit.index()].as_str()).collect::<Vec<_>>().join(separator)
        };
        let patterns: Vec<_> = rule.patterns.iter().map(|pattern| list(pattern, " + ")).collect();
        let (keyword, separator) = match rule.kind {
            RuleKind::Exclusion => ("exclusion", ", "),
            RuleKind::Directed { kind: ConstraintKind::Presence, .. } => ("presence", " | "),
            RuleKind::Directed { kind: ConstraintKind::Absence, .. } => ("absence", " | "),
        };
        let own = if matches!(rule.kind, RuleKind::Directed { includes_own: true, .. }) { "final " } else { "" };
        self.code(&format!("{own}{keyword} {}: {};", list(&rule.units, ", "), patterns.join(separator)));
    }

    fn bypass(&mut self, index: usize) {
        let bypass = &self.port.bypasses[index];
        let statement = |ends: [Vec<String>; 2]| {
            format!("bypass {} -> {} = {};", ends[0].join(", "), ends[1].join(", "), bypass.latency)
        };
        let sides = [&bypass.producers, &bypass.consumers];
        let as_written = sides.map(|side| side.iter().map(|selector| selector.text.clone()).collect());
        let sets = sides.map(|side| side.iter().map(|selector| self.sets(selector)).collect::<Vec<_>>());
        let unmatched = sets.iter().flatten().filter(|sets| sets.is_empty()).count();
        let ends = sets.map(|sets| sets.concat());
        let complete = ends.iter().all(|end| !end.is_empty());
        if let Some(guard) = &bypass.guard {
            let ends = if unmatched == 0 { ends } else { as_written };
            return self.omit(Omission::GuardedBypass, 1, &format!("if {guard}: {}", statement(ends)));
        }
        if unmatched > 0 {
            self.omit(Omission::UnmatchedName, unmatched, &format!("names no class: {}", statement(as_written)));
        }
        if complete {
            self.code(&statement(ends));
        }
    }

    /// The pattern itself if it still selects the same classes, and otherwise their names.
    fn sets(&self, selector: &Selector) -> Vec<String> {
        let ours = || selector.classes.iter().copied().filter(|class| self.classes.binary_search(class).is_ok());
        let pattern = selector.text.replace('-', "_");
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "_*".contains(character);
        if pattern.contains('*') && pattern.chars().all(is_plain) && !pattern.starts_with(char::is_numeric) {
            let selected = self.classes.iter().filter(|&&class| glob::matches(&pattern, &self.names.classes[class]));
            if ours().next().is_some() && selected.copied().eq(ours()) {
                return vec![pattern];
            }
        }
        ours().map(|class| self.names.classes[class].clone()).collect()
    }

    fn reservation(&self, definition: &Definition) -> String {
        self.expression(&definition.expression, None, if definition.overlaps { " & " } else { " + " })
    }

    /// The operators have the same order in both languages. `outer` is the one that this is an operand of.
    fn expression(&self, expression: &Expression, outer: Option<Operator>, together: &str) -> String {
        match expression {
            Expression::Nothing => "nothing".to_owned(),
            Expression::Unit(unit) => self.names.units[unit.index()].clone(),
            Expression::Named(index) => self.names.named[*index].clone(),
            Expression::Repeat(operand, times) => match (&**operand, self.expression(operand, None, together)) {
                (Expression::Repeat(..) | Expression::List(..), text) => format!("({text})*{times}"),
                (_, text) => format!("{text}*{times}"),
            },
            Expression::List(operator, operands) => {
                let sign = match (operator, self.port.choice) {
                    (Operator::Then, _) => ", ",
                    (Operator::Either, Choice::Open) => " | ",
                    (Operator::Either, Choice::FirstFit) => " else ",
                    (Operator::Together, _) => together,
                };
                let operands = operands.iter().map(|operand| self.expression(operand, Some(*operator), together));
                let text = operands.collect::<Vec<_>>().join(sign);
                // Where a choice meets another operator, nobody reads it correctly without parentheses.
                let unclear = outer.is_some_and(|outer| [outer, *operator].contains(&Operator::Either));
                if outer > Some(*operator) || unclear { format!("({text})") } else { text }
            }
        }
    }

    fn omit(&mut self, omission: Omission, count: usize, text: &str) {
        *self.out.omissions.entry(omission).or_default() += count;
        self.wrap("// GCC: ", "//     ", text);
    }

    fn comment(&mut self, text: &str) {
        self.wrap("// ", "// ", text);
    }

    fn code(&mut self, text: &str) {
        self.wrap("", "    ", text);
    }

    /// Writes `text`, broken at spaces. Its first line starts with `first`, and the others with `rest`.
    fn wrap(&mut self, first: &str, rest: &str, text: &str) {
        let mut line = format!("{}{first}", self.indent);
        for (index, word) in unbroken(text).enumerate() {
            if index > 0 && line.len() + 1 + word.len() > WIDTH {
                self.end_line(&line);
                line = format!("{}{rest}", self.indent);
            } else if index > 0 {
                line.push(' ');
            }
            line += word;
        }
        self.end_line(&line);
    }

    fn end_line(&mut self, line: &str) {
        self.out.text.extend([line.trim_end(), "\n"]);
    }
}
