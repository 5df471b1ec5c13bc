//! Lays the reservations on one group of units out as [`Bitsets`].

use std::collections::BTreeMap;

use super::view::Restricted;
use crate::{Bitsets, Choice, Claim, Condition, Constraint, ConstraintKind, Mask, Need, UnitId, Use};

/// Which bit of a table stands for which unit in which cycle.
///
/// A unit has bits only from the first cycle in which anything looks at it. A port that is booked ten cycles ahead is
/// thus forgotten a cycle later, and tables that differ only in what nobody can see are never told apart.
pub(super) struct Layout<'a> {
    runs: BTreeMap<UnitId, Run>,
    rules: BTreeMap<UnitId, Vec<&'a Constraint>>,
    words: usize,
}

#[derive(Clone, Copy)]
struct Run {
    first: u16,
    last: u16,
    bit: usize,
}

impl<'a> Layout<'a> {
    /// The `watched` units keep their bits down to the present cycle.
    pub fn new<'r>(
        seen: impl Iterator<Item = &'r Restricted>,
        constraints: &'a [Constraint],
        watched: &[UnitId],
    ) -> Self {
        let mut runs = BTreeMap::new();
        for &Use { cycle, unit } in seen.flatten().flatten() {
            let run = runs.entry(unit).or_insert(Run { first: cycle, last: cycle, bit: 0 });
            (run.first, run.last) = (run.first.min(cycle), run.last.max(cycle));
        }
        let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut looks: Vec<_> = watched.iter().map(|&unit| (unit, 0)).collect();
        for constraint in constraints {
            let Some(run) = runs.get(&constraint.unit) else { continue };
            rules.entry(constraint.unit).or_default().push(constraint);
            looks.extend(constraint.patterns.iter().flat_map(|pattern| pattern.iter()).map(|&unit| (unit, run.first)));
        }
        for (unit, cycle) in looks {
            runs.entry(unit).and_modify(|run| run.first = run.first.min(cycle));
        }
        let mut bits = 0;
        for run in runs.values_mut() {
            run.bit = bits;
            bits += usize::from(run.last - run.first) + 1;
        }
        Self { runs, rules, words: bits.div_ceil(64).max(1) }
    }

    /// A bound on the masks that the needs for `seen` take.
    pub fn size(&self, seen: &[Restricted]) -> usize {
        let patterns = |rules: &Vec<&Constraint>| rules.iter().map(|rule| rule.patterns.len()).sum::<usize>();
        let by_unit: BTreeMap<_, _> = self.rules.iter().map(|(unit, rules)| (unit, patterns(rules))).collect();
        let masks = |uses: &Vec<Use>| 1 + uses.iter().filter_map(|slot| by_unit.get(&slot.unit)).sum::<usize>();
        seen.iter().flatten().map(masks).sum()
    }

    pub fn bitsets(&self, needs: Vec<Need>) -> Bitsets {
        let mut lasting = vec![u64::MAX; self.words];
        for last in self.runs.values().map(|run| run.bit + usize::from(run.last - run.first)) {
            lasting[last / 64] &= !(1 << (last % 64));
        }
        Bitsets { lasting: lasting.into(), needs: needs.into() }
    }

    pub fn need(&self, alternatives: &Restricted, choice: Choice) -> Need {
        let claims: Vec<_> = alternatives.iter().map(|uses| self.claim(uses)).collect();
        Need { open: choice == Choice::Open && claims.len() > 1, claims: claims.into() }
    }

    /// The bits of those `slots` that have one.
    pub fn mask(&self, slots: impl IntoIterator<Item = Use>) -> Mask {
        let mut words = BTreeMap::new();
        for bit in slots.into_iter().filter_map(|slot| self.bit(slot)) {
            *words.entry(bit / 64).or_default() |= 1 << (bit % 64);
        }
        words.into_iter().collect()
    }

    fn bit(&self, slot: Use) -> Option<usize> {
        let run = self.runs.get(&slot.unit)?;
        (run.first <= slot.cycle && slot.cycle <= run.last).then(|| run.bit + usize::from(slot.cycle - run.first))
    }

    fn claim(&self, uses: &[Use]) -> Claim {
        let mut conditions = Vec::new();
        for slot in uses {
            let rules = self.rules.get(&slot.unit).into_iter().flatten();
            conditions.extend(rules.map(|rule| self.condition(rule, slot.cycle, uses)));
        }
        conditions.retain(|condition| condition.present || !condition.patterns.is_empty());
        Claim { takes: self.mask(uses.iter().copied()), conditions: conditions.into() }
    }

    fn condition(&self, rule: &Constraint, cycle: u16, own: &[Use]) -> Condition {
        let mut patterns = Vec::new();
        for pattern in rule.patterns.iter() {
            let slots = pattern.iter().map(|&unit| Use { cycle, unit });
            let missing = slots.filter(|slot| !(rule.includes_own && own.binary_search(slot).is_ok()));
            // A slot without a bit is never taken, so its pattern never matches.
            if missing.clone().all(|slot| self.bit(slot).is_some()) {
                patterns.push(self.mask(missing));
            }
        }
        Condition { present: rule.kind == ConstraintKind::Presence, patterns: patterns.into() }
    }
}
