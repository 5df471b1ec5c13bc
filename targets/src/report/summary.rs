//! Reports in one line.

use std::fmt::{Display, Formatter, Result};

use super::{Region, Report};

/// The most regions that a function's line names.
const MOST_REGIONS: usize = 3;

/// The function's name and what became of its first few regions.
impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "{} ({})", self.name, self.algorithm)?;
        for (position, region) in self.regions.iter().take(MOST_REGIONS).enumerate() {
            let kind = if region.is_loop { "loop" } else { "block" };
            write!(out, "{} {kind} at line {}, {region}", if position == 0 { ':' } else { ';' }, region.first_line)?;
        }
        match self.regions.len().saturating_sub(MOST_REGIONS) {
            0 => Ok(()),
            more => write!(out, "; {more} more"),
        }
    }
}

/// Its cycles before and after, and its traffic with the frame.
impl Display for Region {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "{} -> {} cycles", self.cycles_before, (self.cycles * 100.0).round() / 100.0)?;
        match &self.pipelined {
            Some(kernel) if kernel.algorithm == "unrolled" => write!(out, ", unrolled {} times", kernel.iterations)?,
            Some(_) => out.write_str(", pipelined")?,
            None => {}
        }
        match self.registers.iter().map(|bank| bank.spills + bank.reloads).sum() {
            0_u32 => Ok(()),
            1 => out.write_str(", 1 stack access"),
            count => write!(out, ", {count} stack accesses"),
        }
    }
}
