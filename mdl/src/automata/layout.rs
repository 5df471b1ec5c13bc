//! Turns the reservations on one group of units into [`Bitsets`].

use std::collections::BTreeMap;

use super::distinct;
use crate::{Bitsets, Choice, Claim, Condition, Constraint, ConstraintKind, Need, Reservation, UnitId, Use};

/// What a machine looks like from one group of units.
pub(super) struct View {
    pub units: Vec<UnitId>,
    /// Its needs are distinct and sorted, so that mirror images are equal.
    pub bitsets: Bitsets,
    /// By reservation, its position among the needs; `None` if it takes none of the units.
    pub need_of: Vec<Option<usize>>,
}

impl View {
    /// `units` is sorted.
    pub fn new(units: Vec<UnitId>, reservations: &[&Reservation], constraints: &[Constraint]) -> Self {
        let seen = restrict(&units, reservations);
        let layout = Layout::new(seen.iter().flatten(), constraints, &[]);
        let need = |(seen, reservation): (&Option<Restricted>, &&Reservation)| {
            let mut need = layout.need(seen.as_ref()?, reservation.choice);
            if need.open {
                need.claims.to_mut().sort();
            }
            Some(need)
        };
        let each: Vec<_> = seen.iter().zip(reservations).map(need).collect();
        let mut needs: Vec<_> = each.iter().flatten().collect();
        needs.sort();
        needs.dedup();
        let need_of = each.iter().map(|need| needs.binary_search(&need.as_ref()?).ok()).collect();
        Self { units, bitsets: layout.bitsets(needs.into_iter().cloned().collect()), need_of }
    }
}

/// A reservation's distinct alternatives, without the units of other groups.
pub(super) type Restricted = Vec<Vec<Use>>;

/// Each reservation as `units` see it, or `None` if they see nothing of it.
pub(super) fn restrict(units: &[UnitId], reservations: &[&Reservation]) -> Vec<Option<Restricted>> {
    let mut inside = vec![false; units.last().map_or(0, |last| last.index() + 1)];
    units.iter().for_each(|unit| inside[unit.index()] = true);
    let inside = inside.as_slice();
    let visible = |slot: &&Use| (slot.unit.0 as usize) < inside.len() && inside[slot.unit.0 as usize];
    let restricted = |reservation: &&Reservation| {
        let alternatives =
            || reservation.alternatives.iter().map(|alternative| alternative.uses.iter().filter(visible));
        alternatives().flatten().next()?;
        Some(distinct(alternatives().map(|uses| uses.copied().collect())).0)
    };
    reservations.iter().map(restricted).collect()
}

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

    /// A bound on the words that the needs for `seen` take.
    pub fn size(&self, seen: &[Restricted]) -> usize {
        let patterns = |rules: &Vec<&Constraint>| rules.iter().map(|rule| rule.patterns.len()).sum::<usize>();
        let by_unit: BTreeMap<_, _> = self.rules.iter().map(|(unit, rules)| (unit, patterns(rules))).collect();
        let tables = |uses: &Vec<Use>| 1 + uses.iter().filter_map(|slot| by_unit.get(&slot.unit)).sum::<usize>();
        seen.iter().flatten().map(tables).sum::<usize>().saturating_mul(self.words)
    }

    pub fn bitsets(&self, needs: Vec<Need>) -> Bitsets {
        let lasting =
            self.runs.iter().flat_map(|(&unit, run)| (run.first..run.last).map(move |cycle| Use { cycle, unit }));
        Bitsets { lasting: self.table(lasting).into(), needs: needs.into() }
    }

    pub fn need(&self, alternatives: &Restricted, choice: Choice) -> Need {
        let claims: Vec<_> = alternatives.iter().map(|uses| self.claim(uses)).collect();
        Need { open: choice == Choice::Open && claims.len() > 1, claims: claims.into() }
    }

    /// The table in which `slots` are taken, as far as they have bits.
    pub fn table(&self, slots: impl IntoIterator<Item = Use>) -> Vec<u64> {
        let mut table = vec![0; self.words];
        for bit in slots.into_iter().filter_map(|slot| self.bit(slot)) {
            table[bit / 64] |= 1 << (bit % 64);
        }
        table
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
        Claim { takes: self.table(uses.iter().copied()).into(), conditions: conditions.into() }
    }

    fn condition(&self, rule: &Constraint, cycle: u16, own: &[Use]) -> Condition {
        let mut patterns = Vec::new();
        for pattern in rule.patterns.iter() {
            let slots = pattern.iter().map(|&unit| Use { cycle, unit });
            let missing = slots.filter(|slot| !(rule.includes_own && own.binary_search(slot).is_ok()));
            // A slot without a bit is never taken, so its pattern never matches.
            if missing.clone().all(|slot| self.bit(slot).is_some()) {
                patterns.extend(self.table(missing));
            }
        }
        Condition { present: rule.kind == ConstraintKind::Presence, patterns: patterns.into() }
    }
}
