//! Runs the source: one instruction after another, each complete before the next.

use rustc_hash::FxHashMap;

use super::Fault;
use super::execute::{Context, End, Exit, Moment, Run, Runs};
use super::path::Halt;
use super::region::Region;
use super::terms::{Condition, Term, TermList};
use crate::code::{BlockId, Flow, Inst};

/// The most trips of a pipelined loop whose tests are all constant. A large constant is a symbol, and small ones count
/// a few hundred trips at most, so a loop that goes beyond this is waiting for its counter to wrap round.
const CONSTANT_TRIPS: u32 = 1024;

/// How often a path may enter a block other than a pipelined loop. Every other loop of a good result has an anchor.
const ENTRIES: u32 = 32;

/// How the source went round a region's pipelined loop.
#[derive(Debug, Default)]
pub(super) struct Rounds {
    /// The trip count; 0 if there is no such loop.
    pub trips: u32,
    /// What the loop's branch found each time, leaving out what is plainly constant.
    pub tests: Vec<Condition>,
}

/// Runs the source from the anchor of `region` to the end of the region.
pub(super) fn run<'a>(
    run: &mut Run<'a>,
    region: &Region,
    context: &mut Context<'_>,
) -> Result<(End<'a>, Rounds), Halt> {
    let function = run.function;
    let (mut block, mut rounds) = (region.anchor, Rounds::default());
    let mut entries: FxHashMap<BlockId, u32> = FxHashMap::default();
    loop {
        let is_pipelined = region.is_pipelined() && block == region.anchor;
        rounds.trips += u32::from(is_pipelined);
        if rounds.trips > region.most_trips && !rounds.tests.is_empty() {
            return Err(Halt::TooManyTrips);
        } else if rounds.trips > region.most_trips.max(CONSTANT_TRIPS) {
            return Err(Fault::TooLong.at(region.anchor, 0).into());
        }
        let entered = entries.entry(block).or_default();
        *entered += u32::from(!is_pipelined);
        if *entered > ENTRIES {
            return Err(Fault::WrongPath.at(region.anchor, 0).into());
        }
        let mut next: Option<BlockId> = function[block].next;
        for inst in &function[block].insts {
            let operands = run.operands(inst, context);
            let runs = context.runs(inst, &operands)?;
            if is_pipelined && inst.is_terminator() {
                rounds.tests.extend(tests(inst, &operands, context));
            }
            if runs == Runs::Never {
                continue;
            }
            run.complete(inst, &operands, runs.guard(), Moment::default(), context);
            match inst.flow {
                Flow::Branch { target, .. } => next = Some(target),
                Flow::Return => return Ok((End::Exit(Exit { inst: Some(inst), operands }), rounds)),
                _ => {}
            }
        }
        match next {
            None => return Ok((End::Exit(Exit { inst: None, operands: TermList::new() }), rounds)),
            Some(next) if region.ends_at(block, next) => return Ok((End::Anchor(next), rounds)),
            Some(next) => block = next,
        }
    }
}

/// What the path says of the guard and the condition of the branch `inst`.
fn tests(inst: &Inst, operands: &[Term], context: &mut Context<'_>) -> Vec<Condition> {
    let mut asked = context.conditions(inst, operands);
    asked.retain(|condition| condition.term.as_constant().is_none());
    let answer = |condition: Condition| {
        let met = context.path.decide(condition, context.terms)?;
        Some(Condition { holds: met == condition.holds, ..condition })
    };
    asked.into_iter().filter_map(answer).collect()
}
