//! One path through a region, as the answers to the questions that its branches ask.

use super::Violation;
use super::terms::{Condition, NodeId, Substitution, Term, Terms};

/// Why a run did not reach its end.
#[derive(Debug)]
pub(super) enum Halt {
    /// A branch depends on whether this term is zero, and the path does not say.
    Undecided(Term),
    /// The source goes round a pipelined loop more often than needs to be checked.
    TooManyTrips,
    Broken(Violation),
}

impl From<Violation> for Halt {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Path {
    /// What the branches on the path found.
    facts: Vec<Condition>,
    /// Numbers for a counted loop's counter and limit, and what follows from them.
    counters: Option<Substitution>,
    /// The same, with every literal as a number too.
    numbers: Substitution,
}

impl Path {
    /// This path, on which `new` turns out to be so; `None` if what it has found rules that out.
    ///
    /// The new fact may settle guards on the way to earlier branches, which then ask about simpler terms. Their answers
    /// are restated to match. Otherwise each would be asked again, and a loop's paths would double with every trip.
    pub fn with_fact(&self, new: Condition, terms: &mut Terms) -> Option<Self> {
        let mut path = Self { facts: vec![new], counters: self.counters.clone(), numbers: self.numbers.clone() };
        let mut done = Substitution::default();
        for old in &self.facts {
            let term = terms.assuming(old.term, new, &mut done);
            let fact = terms.condition(term, old.holds);
            match fact.term.as_constant().map(|number| number != 0).or_else(|| path.fact(fact.term)) {
                None => path.facts.push(fact),
                Some(truth) if truth == fact.holds => {}
                Some(_) => return None,
            }
        }
        Some(path)
    }

    /// Whether the low bits of what this path has found rule out `new`.
    pub fn rules_out(&self, new: Condition, terms: &mut Terms) -> bool {
        // What is always so stands for the case in which `new` contradicts itself.
        let always = Condition { term: Term::ZERO, holds: false };
        self.facts.iter().chain([&always]).any(|&fact| super::residues::are_contradictory(fact, new, terms))
    }

    /// This path, on which `counters` have these numbers.
    pub fn with_counters(&self, counters: &[(NodeId, Term)]) -> Self {
        let numbers: Substitution = counters.iter().copied().collect();
        Self { facts: self.facts.clone(), counters: Some(numbers.clone()), numbers }
    }

    /// Whether `condition` is met, if the path settles that.
    pub fn decide(&mut self, condition: Condition, terms: &mut Terms) -> Option<bool> {
        let number =
            if self.counters.is_some() { self.number(condition.term, terms) } else { condition.term.as_constant() };
        number.map(|number| number != 0).or_else(|| self.fact(condition.term)).map(|truth| truth == condition.holds)
    }

    fn fact(&self, term: Term) -> Option<bool> {
        self.facts.iter().find(|fact| fact.term == term).map(|fact| fact.holds)
    }

    /// `term`, as an instruction on this path sees it when it runs under `guard`.
    pub fn seen(&self, term: Term, guard: Option<Condition>, terms: &Terms) -> Term {
        terms.given(term, |asked| {
            guard.filter(|guard| guard.term == asked).map(|guard| guard.holds).or(self.fact(asked))
        })
    }

    /// The number that `term` is on this path, if it is one.
    pub fn number(&mut self, term: Term, terms: &mut Terms) -> Option<i64> {
        self.resolved(term, terms).as_constant()
    }

    /// `term` with all that is known of counters and literals put in.
    pub fn resolved(&mut self, term: Term, terms: &mut Terms) -> Term {
        terms.substitute(term, &mut self.numbers, true)
    }

    /// The form of `term` that is equal for values which are equal on this path.
    pub fn canonical(&mut self, term: Term, terms: &mut Terms) -> Term {
        let Some(counters) = &mut self.counters else { return term };
        let counted = terms.substitute(term, counters, false);
        terms.linear(counted)
    }
}
