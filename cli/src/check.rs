//! `pipewright check`: a description's errors and warnings, and the automata that it gives.

use std::io::Write;

use pipewright::{Machine, UnitId};
use pipewright_mdl::{Automaton, automata};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::{files, target};

/// Compile a description, test its expectations and show its automata
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The name of a shipped target, the path of an .mdl file, or - for standard input
    target: String,
    /// Print the sizes as JSON
    #[arg(long)]
    json: bool,
    /// Draw the automata of up to 64 states, for Graphviz
    #[arg(long, conflicts_with = "json")]
    dot: bool,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let compilation = target::description(&args.target)?;
    for diagnostic in &compilation.diagnostics {
        let _ = writeln!(anstream::stderr(), "{}\n", diagnostic.coloured());
    }
    if compilation.errors().next().is_some() {
        return Err(Failure::Reported);
    }
    let machines = compilation.machines.iter();
    files::print(if args.json {
        format!("{:#}\n", json!({ "cpus": machines.map(as_json).collect::<Vec<_>>() }))
    } else {
        machines.map(if args.dot { automata::dot } else { as_text }).collect::<Vec<_>>().join("\n")
    })
}

fn as_json(machine: &Machine) -> Value {
    let automaton = |Automaton { units, states, bytes, .. }: &Automaton| json!({ "units": names(machine, units.iter().copied()), "states": states, "bytes": bytes });
    json!({
        "name": machine.name,
        "unit_count": machine.units.len(),
        "class_count": machine.classes.len(),
        "automata": machine.automata.parts.iter().map(automaton).collect::<Vec<_>>(),
        "table_bytes": machine.automata.table_bytes(),
        "fallback_units": names(machine, machine.automata.fallback_units()),
    })
}

fn as_text(machine: &Machine) -> String {
    let (units, classes, forms) = (machine.units.len(), machine.classes.len(), machine.isa.forms.len());
    let bytes = machine.automata.table_bytes();
    let mut text =
        format!("{}\n  units {units}, classes {classes}, forms {forms}, table bytes {bytes}\n\n", machine.name);
    let mut row = |states: &str, bytes: &str, units: &str| text += &format!("  {states:>7}  {bytes:>8}  {units}\n");
    let list = |units: &[UnitId]| names(machine, units.iter().copied()).join(" ");
    row("states", "bytes", "units");
    for part in machine.automata.parts.iter() {
        row(&part.states.to_string(), &part.bytes.to_string(), &list(&part.units));
    }
    for fallback in machine.automata.fallbacks.iter() {
        row("bitsets", &fallback.bytes().to_string(), &list(&fallback.units));
    }
    if !machine.automata.fallbacks.is_empty() {
        text += "\n  note: bitsets stand in, more slowly, where a DFA would be over budget\n";
    }
    text
}

fn names(machine: &Machine, units: impl Iterator<Item = UnitId>) -> Vec<&str> {
    units.map(|unit| &*machine[unit].name).collect()
}
