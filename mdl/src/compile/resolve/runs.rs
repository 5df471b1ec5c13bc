//! Lists of names with ranges, such as `r0..r12, sp`.

use crate::compile::budget::Budget;
use crate::compile::diagnostic::{Outcome, Problem, Reporter};
use crate::compile::limits::MAX_CYCLES;
use crate::compile::syntax::ast::{Name, Run, Runs};

/// The names that a declaration introduces.
pub fn new_names(runs: &Runs, reporter: &Reporter, budget: &Budget<'_>) -> Outcome<Vec<Name>> {
    let mut all: Vec<Name> = Vec::new();
    for run in &runs.value {
        for name in names(run, reporter, budget)? {
            if run.removed {
                budget.spend(runs.span, all.len())?;
                all.retain(|own| own.value != name.value);
            } else {
                all.push(name);
            }
        }
    }
    Ok(all)
}

/// The names from the first of `run` to its last.
pub fn names(run: &Run, reporter: &Reporter, budget: &Budget<'_>) -> Outcome<Vec<Name>> {
    let Some(last) = &run.last else { return Ok(vec![run.first.clone()]) };
    let span = run.first.span.to(last.span);
    let refuse = |why: &str| {
        let message = format!("`{}..{}` is not a range", run.first.value, last.value);
        Err(reporter.report(Problem::error(span, message).label(why)))
    };
    let (Some((stem, first, digits)), Some((last_stem, last, _))) = (split(&run.first.value), split(&last.value))
    else {
        return refuse("both names must end in a number");
    };
    if stem != last_stem {
        return refuse("the names must differ only in their numbers");
    }
    if !(0..MAX_CYCLES).contains(&(last - first)) {
        return refuse(&format!("it must ascend, through at most {MAX_CYCLES} names"));
    }
    budget.spend(span, (last - first + 1) as usize * (16 + stem.len()))?;
    Ok((first..=last).map(|number| Name { value: format!("{stem}{number:0digits$}"), span }).collect())
}

/// The stem of `name`, the number that ends it, and how many digits that has.
fn split(name: &str) -> Option<(&str, i64, usize)> {
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let digits = Some(&name[stem.len()..]).filter(|digits| digits.len() < 10)?;
    Some((stem, digits.parse().ok()?, digits.len()))
}
