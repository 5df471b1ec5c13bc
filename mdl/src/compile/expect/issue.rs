//! Issues instructions in order, each as early as the units allow, and says what holds one up.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Examiner;
use super::subjects::Instruction;
use crate::automata::distinct;
use crate::compile::diagnostic::{Outcome, Problem, counted, some_of};
use crate::compile::resolve::gcd;
use crate::{Alternative, Occupancy, UnitId, Use};

/// How many earlier instructions, and alternatives of each, are searched for the unit to blame.
const RECENT: usize = 64;

pub struct Issuer<'i, 'e, 'a> {
    examiner: &'i Examiner<'e, 'a>,
    /// One for each choice of class for the instructions so far.
    states: Vec<Occupancy>,
    pub cycle: u32,
    /// Each with its cycle.
    pub issued: Vec<(u32, &'i Instruction)>,
}

impl<'i, 'e, 'a> Issuer<'i, 'e, 'a> {
    pub fn new(examiner: &'i Examiner<'e, 'a>) -> Self {
        Self { examiner, states: vec![examiner.machine.automata.idle()], cycle: 0, issued: Vec::new() }
    }

    /// Issues `instruction` in this cycle, if it can.
    pub fn issue(&mut self, instruction: &'i Instruction) -> Outcome<bool> {
        self.spend(instruction.classes.len())?;
        let after = |state: &Occupancy, class| {
            let mut state = state.clone();
            self.examiner.machine.automata.issue(&mut state, class).then_some(state)
        };
        let next =
            self.states.iter().flat_map(|state| instruction.classes.iter().filter_map(|&class| after(state, class)));
        let next = distinct(next).0;
        if next.is_empty() || self.is_full() {
            return Ok(false);
        }
        self.states = next;
        self.issued.push((self.cycle, instruction));
        Ok(true)
    }

    pub fn advance(&mut self) -> Outcome<()> {
        self.states.iter_mut().for_each(|state| self.examiner.machine.automata.advance(state));
        self.cycle += 1;
        self.spend(1)
    }

    /// Issues `instruction` as soon as it can. Returns the last thing that it waited for.
    pub fn wait_and_issue(&mut self, instruction: &'i Instruction) -> Outcome<Option<String>> {
        let start = self.cycle;
        while !self.issue(instruction)? {
            self.require_progress(instruction)?;
            self.advance()?;
        }
        Ok((self.cycle > start).then(|| self.obstacle_in(self.cycle - 1, self.issued.len() - 1, instruction)))
    }

    /// Repeats `sequence` until the pipeline repeats too. Returns so many repeats in so many cycles, and why not more.
    pub fn steady_state(mut self, sequence: &'i [Instruction]) -> Outcome<(u32, u32, String)> {
        let mut seen = FxHashMap::default();
        loop {
            let mut next = &sequence[self.issued.len() % sequence.len()];
            while self.issue(next)? {
                next = &sequence[self.issued.len() % sequence.len()];
            }
            self.require_progress(next)?;
            let (count, refused) = (self.issued.len(), self.cycle);
            self.advance()?;
            self.states = distinct(self.states).0;
            if let Some((cycle, before)) =
                seen.insert((self.states.clone(), count % sequence.len()), (self.cycle, count))
            {
                let (repeats, cycles) = (((count - before) / sequence.len()) as u32, self.cycle - cycle);
                let obstacle = self.wait_and_issue(next)?.unwrap_or_else(|| self.obstacle_in(refused, count, next));
                let limit = format!("`{}` has to wait: {obstacle}", next.text);
                return Ok((repeats / gcd(repeats, cycles), cycles / gcd(repeats, cycles), limit));
            }
        }
    }

    /// Why `instruction` cannot issue in this cycle.
    pub fn obstacle(&self, instruction: &Instruction) -> String {
        self.obstacle_in(self.cycle, self.issued.len(), instruction)
    }

    /// Why `instruction` could not issue in `cycle`, after the first `count` of those issued.
    fn obstacle_in(&self, cycle: u32, count: usize, instruction: &Instruction) -> String {
        let (machine, issued) = (self.examiner.machine, &self.issued[..count]);
        let ways = |instruction: &Instruction| -> Vec<&Alternative> {
            instruction.classes.iter().flat_map(|&class| machine[class].reservation.alternatives.iter()).collect()
        };
        let mut held = FxHashSet::default();
        for &(start, earlier) in issued.iter().rev().take(RECENT) {
            let uses = ways(earlier).into_iter().take(RECENT).flat_map(|way| way.uses.iter());
            let still_held =
                |slot: &Use| Some(Use { cycle: (start + u32::from(slot.cycle)).checked_sub(cycle)? as u16, ..*slot });
            held.extend(uses.filter_map(still_held));
        }
        let contested =
            |way: &Alternative| way.uses.iter().filter(|slot| held.contains(slot)).map(|slot| slot.unit).collect();
        let each: Vec<BTreeSet<UnitId>> = ways(instruction).into_iter().map(contested).collect();
        let any: BTreeSet<_> = each.iter().flatten().copied().collect();
        let always: BTreeSet<_> =
            any.iter().copied().filter(|unit| each.iter().all(|own| own.contains(unit))).collect();
        let names = |units: &BTreeSet<UnitId>| some_of(units.iter().map(|&unit| &*machine[unit].name));

        let free = ways(instruction).into_iter().zip(&each).filter(|(_, contested)| contested.is_empty());
        let wanted: BTreeSet<_> = free.flat_map(|(way, _)| way.uses.iter().map(|slot| slot.unit)).collect();
        let constrained: BTreeSet<_> =
            machine.constraints.iter().map(|rule| rule.unit).filter(|unit| wanted.contains(unit)).collect();
        let width = usize::from(machine.issue_width);
        if issued.iter().rev().take_while(|&&(start, _)| start == cycle).count() >= width {
            format!("a cycle takes only {}", counted(width, "instruction"))
        } else if !constrained.is_empty() {
            format!("a constraint on {} is not met", names(&constrained))
        } else {
            let units = if always.is_empty() { &any } else { &always };
            format!("{} {} taken", names(units), if units.len() == 1 { "is" } else { "are" })
        }
    }

    fn is_full(&self) -> bool {
        let in_cycle = self.issued.iter().rev().take_while(|&&(cycle, _)| cycle == self.cycle).count();
        in_cycle >= usize::from(self.examiner.machine.issue_width)
    }

    /// Fails if `instruction` has been refused by a pipeline that waiting will not change.
    fn require_progress(&self, instruction: &Instruction) -> Outcome<()> {
        let Examiner { scope, machine, span, .. } = *self.examiner;
        if self.is_full() || self.states.iter().any(|state| *state != machine.automata.idle()) {
            return Ok(());
        }
        let problem = Problem::error(span, format!("`{}` never issues here", instruction.text));
        Err(scope.reporter.report(problem.note(self.obstacle(instruction))))
    }

    fn spend(&self, times: usize) -> Outcome<()> {
        let Examiner { scope, machine, span, .. } = *self.examiner;
        let size = 16 + machine.automata.parts.len() + 256 * machine.automata.fallbacks.len();
        scope.budget.spend(span, times * self.states.len() * size)
    }
}
