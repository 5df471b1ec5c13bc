//! What is said about a region, in words. The table and the page both show these rows.

use pipewright_targets::report::{Attempt, Bounds, Pipelined, Region, Registers};

/// The most lines of a chain that are spelt out.
const LONGEST_CHAIN: usize = 16;

/// `loop at lines 8-13`.
pub fn title(region: &Region) -> String {
    let kind = if region.is_loop { "loop" } else { "block" };
    format!("{kind} at lines {}-{}", region.first_line, region.last_line)
}

/// A heading and a text for each row. An empty heading continues the row above.
pub fn rows(region: &Region) -> Vec<(&'static str, String)> {
    let mut rows = vec![("cycles", cycles(region))];
    if let Some(bounds) = &region.bounds {
        let mark = |this: f64, other: f64| if this >= other { "  <- the bound" } else { "" };
        rows.push(("resources", resources(bounds) + mark(bounds.resource, bounds.dependence)));
        let heading = if region.is_loop { "recurrence" } else { "critical path" };
        rows.push((heading, dependences(bounds) + mark(bounds.dependence, bounds.resource)));
    }
    rows.extend(region.assumptions.clone().map(|assumptions| ("assuming", assumptions)));
    rows.extend(under("tried", region.attempts.iter().map(attempt)));
    rows.extend(under("pipelined", region.pipelined.iter().flat_map(shape)));
    if let Some(refusal) = &region.not_pipelined {
        rows.push(("not pipelined", format!("line {}: {}", refusal.line, refusal.reason)));
    }
    let help = region.not_pipelined.as_ref().and_then(|refusal| refusal.help.clone());
    rows.extend(help.or_else(|| region.bounds.as_ref()?.help.clone()).map(|help| ("help", help)));
    rows.extend(under("registers", region.registers.iter().map(registers)));
    rows
}

fn under(heading: &'static str, texts: impl Iterator<Item = String>) -> impl Iterator<Item = (&'static str, String)> {
    texts.enumerate().map(move |(position, text)| (if position == 0 { heading } else { "" }, text))
}

fn cycles(region: &Region) -> String {
    let unit = match (region.is_loop, region.has_several_paths) {
        (false, _) => "",
        (true, false) => " an iteration",
        (true, true) => " an iteration on its slowest path",
    };
    let verdict = match &region.bounds {
        Some(_) if region.is_optimal => ", which is optimal under the assumptions below".to_owned(),
        Some(bounds) => format!("; none can take less than {}", number(bounds.resource.max(bounds.dependence))),
        None => String::new(),
    };
    format!("{} -> {}{unit}{verdict}", region.cycles_before, number(region.cycles))
}

fn resources(bounds: &Bounds) -> String {
    let units = if bounds.units.is_empty() { "the issue width".to_owned() } else { bounds.units.join(", ") };
    format!("{} on {units}", number(bounds.resource))
}

fn dependences(bounds: &Bounds) -> String {
    let mut lines: Vec<String> = bounds.chain.iter().map(usize::to_string).collect();
    if lines.len() > LONGEST_CHAIN {
        lines.splice(LONGEST_CHAIN / 2..lines.len() - LONGEST_CHAIN / 2, ["...".to_owned()]);
    }
    let chain = match &lines[..] {
        [] => String::new(),
        [line] => format!(" at line {line}"),
        _ => format!(" along lines {}", lines.join(" -> ")),
    };
    format!("{}{chain}{}", number(bounds.dependence), if bounds.through_memory { ", through memory" } else { "" })
}

fn attempt(attempt: &Attempt) -> String {
    format!("interval {}: {}", attempt.interval, attempt.failure.as_deref().unwrap_or("scheduled"))
}

fn shape(shape: &Pipelined) -> Vec<String> {
    let (iterations, stages) = (count(shape.iterations, "iteration"), count(shape.stages, "stage"));
    let cycles = if shape.interval == 1 { "cycle".to_owned() } else { count(shape.interval, "cycle") };
    let place = match &*shape.algorithm {
        _ if shape.is_buffered => "in the loop buffer",
        "unrolled" => "after a plain loop for the remainder",
        _ => "with a prologue and an epilogue",
    };
    let remarks = [
        Some(format!("{iterations} every {cycles}, {stages}, {place}, by the {} scheduler", shape.algorithm)),
        (shape.copies > 0).then(|| format!("copies added to each interval: {}", shape.copies)),
        (shape.bank_stalls > 0)
            .then(|| format!("conflicts between banks of memory in each interval: {}", shape.bank_stalls)),
        (shape.least_trips > 1).then(|| format!("trip counts below {} take a plain loop", shape.least_trips)),
        shape.masks_interrupts.then(|| "interrupts are off while it runs; `--interruptible` forbids that".to_owned()),
    ];
    remarks.into_iter().flatten().collect()
}

fn registers(bank: &Registers) -> String {
    let traffic = match (bank.spills, bank.reloads) {
        (0, 0) => "no spills".to_owned(),
        (spills, reloads) => format!("{}, {}", count(spills, "spill"), count(reloads, "reload")),
    };
    format!("{}: {} -> {} of {} live, {traffic}", bank.class, bank.peak_before, bank.peak, bank.limit)
}

fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// With up to two decimals.
fn number(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}
