//! The page's two charts, as inline SVG. Both have the cycles along the top, at the same scale.

use std::collections::HashSet;

use maud::{Markup, html};
use pipewright::Machine;
use pipewright_targets::report::{Instruction, Region, Registers};

/// The room for the names on the left, and for the cycle numbers above, in pixels.
const MARGIN: u32 = 72;
const HEADER: u32 = 18;
const ROW: u32 = 20;
/// The height of a pressure curve.
const CURVE: u32 = 56;
/// A cell shows a line number if it is this wide, and a mnemonic if it is [`WIDE`].
const NARROW: u32 = 26;
const WIDE: u32 = 64;
/// The width that a chart aims at.
const PAGE: u32 = 1040;
/// The colours that the style sheet has for stages.
const COLOURS: u32 = 8;

/// The horizontal scale of a region.
pub struct Axis {
    cycles: u32,
    cell: u32,
    /// Whether a unit held past the last cycle comes round to the first.
    wraps: bool,
}

impl Axis {
    pub fn of(region: &Region) -> Self {
        let issued = region.instructions.iter().map(|inst| inst.cycle + 1).max().unwrap_or(1);
        let cycles = match &region.pipelined {
            Some(shape) => issued.next_multiple_of(shape.interval.max(1)),
            None => issued.max(region.cycles as u32),
        };
        Self { cycles, cell: (PAGE / cycles).clamp(8, WIDE + 16), wraps: region.is_loop }
    }

    fn x(&self, cycle: u32) -> u32 {
        MARGIN + cycle * self.cell
    }

    fn width(&self) -> u32 {
        self.x(self.cycles) + MARGIN
    }
}

/// The class that colours `stage`.
pub fn colour(stage: u32) -> String {
    format!("s{}", stage % COLOURS)
}

/// Which instruction has each unit in each cycle. A unit that only shadows another, as its write port does, is left out.
pub fn units(machine: &Machine, region: &Region, axis: &Axis) -> Markup {
    let is_limit = |name: &str| region.bounds.iter().any(|bounds| bounds.units.iter().any(|own| own == name));
    let mut seen = HashSet::new();
    let is_shown = |name: &&str| {
        let takes = |inst: &Instruction| inst.units.iter().filter(|(own, _)| own == name).count();
        let users: Vec<usize> = region.instructions.iter().map(takes).collect();
        users.iter().any(|&uses| uses > 0) && (seen.insert(users) || is_limit(name))
    };
    let rows: Vec<&str> = machine.units.iter().map(|unit| &*unit.name).filter(is_shown).collect();
    let top = |row: usize| HEADER + row as u32 * ROW;
    let cells = region.instructions.iter().flat_map(|inst| inst.units.iter().map(move |taken| (inst, taken)));
    let cells = cells.filter_map(|(inst, (name, delay))| {
        let cycle = if axis.wraps { (inst.cycle + delay) % axis.cycles } else { inst.cycle + delay };
        Some((inst, axis.x(cycle), top(rows.iter().position(|own| own == name)?))).filter(|_| cycle < axis.cycles)
    });
    html! {
        svg width=(axis.width()) height=(top(rows.len())) role="img" aria-label="units by cycle" {
            @for cycle in (0..axis.cycles).step_by(if axis.cell < NARROW { 5 } else { 1 }) {
                text.tick x=(axis.x(cycle) + axis.cell / 2) y=(HEADER - 6) { (cycle) }
            }
            @for (row, name) in rows.iter().enumerate() {
                text.name.limit[is_limit(name)] x=(MARGIN - 8) y=(top(row) + 14) { (name) }
                rect.lane x=(MARGIN) y=(top(row)) width=(axis.cycles * axis.cell - 1) height=(ROW - 2) {}
            }
            @for (inst, x, y) in cells {
                g.cell.(colour(inst.stage)) data-line=[inst.line] {
                    title { (inst.text) }
                    rect x=(x) y=(y) width=(axis.cell - 1) height=(ROW - 2) rx="2" {}
                    text x=(x + axis.cell / 2) y=(y + 13) {
                        @if axis.cell >= WIDE {
                            (inst.text.split_whitespace().find(|word| !word.starts_with('[')).unwrap_or_default())
                        } @else if let (true, Some(line)) = (axis.cell >= NARROW, inst.line) {
                            (line)
                        }
                    }
                }
            }
        }
    }
}

/// The live registers of `bank` in each cycle, against its limit.
pub fn pressure(region: &Region, bank: &Registers, axis: &Axis) -> Markup {
    let most = bank.limit.max(bank.peak).max(1);
    let y = |live: u32| 8 + CURVE - live * CURVE / most;
    let entry = bank.pressure.first().copied().unwrap_or(0);
    let after = region.instructions.iter().zip(bank.pressure.iter().skip(1));
    let steps: String = after.map(|(inst, &live)| format!("H{}V{}", axis.x(inst.cycle), y(live))).collect();
    let (left, right) = (axis.x(0), axis.x(axis.cycles));
    html! {
        svg width=(axis.width()) height=(y(0) + 2) role="img" aria-label={ "live registers of " (bank.class) } {
            text.name x=(MARGIN - 8) y=(y(0) - CURVE / 2 + 4) { (bank.class) }
            path.curve d={ "M" (left) " " (y(0)) "V" (y(entry)) (steps) "H" (right) "V" (y(0)) "Z" } {}
            path.ceiling d={ "M" (left) " " (y(bank.limit)) "H" (right) } {}
            text.note x=(right + 6) y=(y(bank.limit) + 4) { (bank.peak) " of " (bank.limit) }
        }
    }
}
