//! Draws automata, in Graphviz's language.

use std::collections::BTreeMap;

use crate::{Automata, ClassId, Machine};

/// Automata with more states are named but not drawn: nobody could read the picture.
const MAX_STATES: u32 = 64;
/// The class names that label one arc; the others are counted.
const MAX_NAMES: usize = 3;

/// A Graphviz graph with a cluster for each of the machine's automata.
///
/// A solid arc issues an instruction, and a dashed one moves to the next cycle. An automaton of more than 64 states
/// appears as a single box.
pub fn dot(machine: &Machine) -> String {
    let mut lines = vec![format!("digraph {:?} {{", machine.name), "  rankdir=LR; node [shape=circle];".to_owned()];
    for (index, part) in machine.automata.parts.iter().enumerate() {
        let units: Vec<_> = part.units.iter().map(|&unit| &*machine[unit].name).collect();
        lines.push(format!("  subgraph cluster_{index} {{\n    label={:?};", units.join(" ")));
        if part.states > MAX_STATES {
            lines.push(format!("    a{index} [shape=box, label=\"{} states: too many to draw\"];", part.states));
        } else {
            (0..part.states as u16).for_each(|state| draw_state(machine, index, state, &mut lines));
        }
        lines.push("  }".to_owned());
    }
    lines.join("\n") + "\n}\n"
}

fn draw_state(machine: &Machine, part: usize, state: u16, lines: &mut Vec<String>) {
    let automata = &machine.automata;
    let mut names_by_target: BTreeMap<u16, Vec<&str>> = BTreeMap::new();
    for (index, class) in machine.classes.iter().enumerate() {
        let route = automata.route(ClassId(index as u16)).as_flattened();
        if let Some(step) = route.iter().find(|step| usize::from(step.automaton) == part) {
            names_by_target.entry(automata.successor(step.column, state)).or_default().push(&class.name);
        }
    }
    names_by_target.remove(&Automata::REFUSED);

    let node = |state: u16| format!("a{part}_{state}");
    let (from, shape) = (node(state), if state == 0 { ", shape=doublecircle" } else { "" });
    lines.push(format!("    {from} [label={state}{shape}];"));
    lines.push(format!(
        "    {from} -> {} [style=dashed];",
        node(automata.successor(automata.parts[part].advance, state))
    ));
    for (target, names) in names_by_target {
        let mut label = names[..names.len().min(MAX_NAMES)].join("\n");
        if names.len() > MAX_NAMES {
            label += &format!("\nand {} more", names.len() - MAX_NAMES);
        }
        lines.push(format!("    {from} -> {} [label={label:?}];", node(target)));
    }
}
