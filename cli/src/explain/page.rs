//! The explanation as one self-contained page.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pipewright::Machine;
use pipewright_targets::report::{Region, Report};

use super::chart::{self, Axis};
use super::facts;

pub fn page(file: &str, machine: &Machine, source: &str, functions: &[Report]) -> Markup {
    let lines: Vec<&str> = source.trim_start_matches('\u{feff}').lines().collect();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (file) " on " (machine.name) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (file) " on " (machine.name) }
                p.aside { "Cycles are those of the processor's description. Point at an instruction to follow it." }
                @if functions.is_empty() { p { "No function was scheduled." } }
                @for function in functions {
                    h2 { (function.name) " " span.aside { "order: " (function.algorithm) } }
                    @for region in &function.regions { (section(machine, &lines, region)) }
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    }
}

fn section(machine: &Machine, lines: &[&str], region: &Region) -> Markup {
    let axis = Axis::of(region);
    html! {
        section {
            h3 { (facts::title(region)) }
            table.facts { @for (heading, text) in facts::rows(region) { tr { th { (heading) } td { (text) } } } }
            h4 {
                "Units by cycle"
                @for stage in 0..region.pipelined.as_ref().map_or(0, |shape| shape.stages) {
                    " " span.chip.(chart::colour(stage)) { "stage " (stage) }
                }
            }
            div.chart { (chart::units(machine, region, &axis)) }
            h4 { "Live registers" }
            div.chart { @for bank in &region.registers { (chart::pressure(region, bank, &axis)) } }
            div.listings { (source(lines, region)) (result(region)) }
        }
    }
}

fn source(lines: &[&str], region: &Region) -> Markup {
    let is_on_chain = |line: usize| region.bounds.iter().any(|bounds| bounds.chain.contains(&line));
    let numbered = (1..).zip(lines).take(region.last_line).skip(region.first_line.saturating_sub(1));
    html! {
        div {
            h4 { "Source " span.aside { "^ is on the " @if region.is_loop { "recurrence" } @else { "critical path" } } }
            table.code {
                @for (line, text) in numbered {
                    tr data-line=(line) { th { (line) } td.limit { @if is_on_chain(line) { "^" } } td { (text) } }
                }
            }
        }
    }
}

fn result(region: &Region) -> Markup {
    let mut instructions: Vec<_> = region.instructions.iter().collect();
    instructions.sort_by_key(|inst| inst.cycle);
    html! {
        div {
            h4 { @if region.pipelined.is_some() { "Kernel " } @else { "Result " } span.aside { "by cycle" } }
            table.code {
                @for packet in instructions.chunk_by(|one, other| one.cycle == other.cycle) {
                    @for (position, inst) in packet.iter().enumerate() {
                        tr data-line=[inst.line] {
                            th { @if position == 0 { (inst.cycle) } }
                            td { @if region.pipelined.is_some() { span.chip.(chart::colour(inst.stage)) { (inst.stage) } } }
                            td { (inst.text) }
                        }
                    }
                }
            }
        }
    }
}
